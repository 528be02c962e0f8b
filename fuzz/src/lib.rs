//! What the fuzz targets share: ways past checksums, damage to sound images, and every report of what was read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use guprof_tools::files::Data;
use guprof_tools::model::{Model, Naming, Recording, Selection};
use guprof_tools::reports;
use guprof_tools::symbols::Executable;
use std::io::sink;

/// Where the text of the tests' fixtures starts.
pub const TEXT: u64 = 0x10_0000;

/// Turns each line that starts with a 1 byte and a letter into a frame, as a fuzzer would never find its checksum.
pub fn with_frames(input: &[u8]) -> Vec<u8> {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
    let lines = input.split(|&byte| byte == b'\n').map(|line| match line {
        [1, summed @ ..] if let [letter, payload @ ..] = summed => {
            let digits = STANDARD_NO_PAD.encode([payload, &CRC.checksum(summed).to_le_bytes()].concat());
            [&[b'@', *letter], digits.as_bytes()].concat()
        }
        _ => line.to_vec(),
    });
    lines.collect::<Vec<_>>().join(&b'\n')
}

/// Reads `input` as changes to an image: each is a choice among `places`, and four bytes to put there.
pub fn changes<'a>(input: &'a [u8], places: &'a [usize]) -> impl Iterator<Item = (usize, [u8; 4])> + 'a {
    let change = |&[low, high, ref bytes @ ..]: &[u8; 6]| {
        (places[usize::from(u16::from_le_bytes([low, high])) % places.len()], *bytes)
    };
    input.as_chunks().0.iter().map(change)
}

/// Writes every report, since whatever a reader accepts must be safe to use.
pub fn report(data: Data) {
    let functions: String = (0..8).map(|n| format!("{:016x} T f{n}\n", TEXT + 0x20 * n)).collect();
    let listing = functions + "0000000000200000 R guprof_anchor\n";
    let kernel = Executable::parse("kernel", listing.into()).expect("the listing is sound");
    let recording = Recording { name: "profile".into(), data, doubts: Vec::new() };
    let Ok(model) = Model::new(kernel, recording, &Naming::default()) else { return };
    let (view, out, options, all) =
        (&model.view(None), &mut sink(), &reports::Options::default(), &Selection::default());
    let sections = reports::text::Sections { flat: Some(Default::default()), graph: Some(Default::default()) };
    // A refusal is as good as a report.
    _ = reports::text::write(out, view, &sections, options);
    _ = reports::tree::write(out, view, Default::default(), options);
    _ = reports::json::write(out, view, all, options);
    _ = reports::folded::write(out, view);
    _ = reports::callgrind::write(out, view);
    _ = reports::svg::write(out, view);
    _ = reports::svg::write_off_cpu(out, view);
    for question in reports::answers::Question::ALL {
        _ = reports::answers::text::write(out, question, view, options);
    }
    _ = reports::chrome::write(out, view);
    _ = reports::replay::write(out, view, None, None, options);
    _ = reports::latency::write(out, view, |_| true, options);
    _ = reports::gnu::write(out, view, None);
    _ = reports::pprof::write(out, view);
    _ = reports::html::write(out, view, &[]);
}
