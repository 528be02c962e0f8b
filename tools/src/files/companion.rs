//! The companion file: a whole dump, tied to one `gmon.out` and checksummed. `docs/formats.md` has the layout.

use super::store::Companion;
use anyhow::{Result, bail, ensure};
use crc::{CRC_64_XZ, Crc, Table};
use guprof::profile::Profile;

/// The first bytes of every companion.
pub const MAGIC: [u8; 8] = *b"\x89guprof\n";

/// The largest dump that is taken from a kernel.
pub const MAX_DUMP_BYTES: usize = 256 << 20;

/// The largest that is saved or read, which may hold many runs.
pub const MAX_SAVED_BYTES: usize = 2 << 30;

pub(super) const MAX_FILE_BYTES: usize = HEADER_BYTES + MAX_SAVED_BYTES + size_of::<u64>();

const VERSION: u64 = 1;
/// The magic, the version, the length and checksum of `gmon.out`, and the dump's length.
const HEADER_BYTES: usize = 40;
const REMEDY: &str = "dump the profile again, or delete this file to use what gmon.out alone holds";

static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_XZ);

/// The companion of the `gmon.out` whose contents are `gmon`.
pub fn encode(gmon: &[u8], dump: &[u8]) -> Vec<u8> {
    let mut file = MAGIC.to_vec();
    let fields = [VERSION, gmon.len() as u64, CRC.checksum(gmon), dump.len() as u64];
    file.extend(fields.into_iter().flat_map(u64::to_le_bytes));
    file.extend_from_slice(dump);
    file.extend(CRC.checksum(&file).to_le_bytes());
    file
}

/// Reads a companion that lies beside the `gmon.out` whose contents are `gmon`.
pub fn decode(file: &[u8], gmon: &[u8]) -> Result<Companion> {
    let parts = file.split_last_chunk().and_then(|(body, sum)| Some((body, body.split_at_checked(HEADER_BYTES)?, sum)));
    let Some((body, (header, dump), sum)) = parts else { bail!("the companion file is damaged (cut short); {REMEDY}") };
    ensure!(header.starts_with(&MAGIC), "the companion file is damaged (it does not begin as one); {REMEDY}");
    ensure!(
        CRC.checksum(body) == u64::from_le_bytes(*sum),
        "the companion file is damaged (cut short or changed: its checksum is wrong); {REMEDY}"
    );
    let [_, version, gmon_len, gmon_sum, dump_len] =
        std::array::from_fn(|field| u64::from_le_bytes(header.as_chunks().0[field]));
    ensure!(
        version == VERSION,
        "the companion file has version {version}, and this guprof reads up to {VERSION}; install newer tools"
    );
    ensure!(dump_len == dump.len() as u64, "the companion file is damaged (its length is wrong); {REMEDY}");
    if gmon_len != gmon.len() as u64 || gmon_sum != CRC.checksum(gmon) {
        return Ok(Companion::Stale);
    }
    Ok(Companion::Found(Box::new(Profile::decode(dump)?)))
}
