//! The bytes of DWARF: uncompressed, relocated, and from the files that were split off.

use crate::symbols::binary::{self, Binary};
use anyhow::Result;
use gimli::{Dwarf, DwarfPackage, EndianArcSlice, LittleEndian, Unit};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationKind};
use object::{RelocationTarget, elf};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(super) type Bytes = EndianArcSlice<LittleEndian>;

/// The unit that a skeleton stands for, or else the name of the file that should hold it.
pub(super) type Whole = Result<(Dwarf<Bytes>, Unit<Bytes>), String>;

/// Variables' places are most of what is not needed.
fn is_needed(name: &str) -> bool {
    !name.starts_with(".debug_loc") && !name.starts_with(".debug_mac")
}

pub(super) fn section(binary: &Binary, name: Option<&str>) -> Result<Bytes> {
    let mut bytes = std::borrow::Cow::default();
    if let Some(section) = name.filter(|name| is_needed(name)).and_then(|name| binary.file.section_by_name(name)) {
        bytes = section.uncompressed_data()?;
        for (offset, relocation) in binary.is_module().then(|| section.relocations()).into_iter().flatten() {
            if let Some(place) = bytes.to_mut().get_mut(offset as usize..) {
                relocate(binary, place, &relocation);
            }
        }
    }
    Ok(Bytes::new(bytes.into(), LittleEndian))
}

/// Does what a linker would. RISC-V's assembler leaves even the distances between labels to it.
fn relocate(binary: &Binary, place: &mut [u8], relocation: &Relocation) -> Option<()> {
    const R_RISCV_SET_ULEB128: u32 = 60;
    const R_RISCV_SUB_ULEB128: u32 = 61;
    let RelocationTarget::Symbol(index) = relocation.target() else { return None };
    let symbol = binary.file.symbol_by_index(index).ok().filter(|symbol| symbol.section_index().is_some())?;
    let value = binary.symbol_address(&symbol).wrapping_add_signed(relocation.addend());
    let is_riscv = matches!(binary.file.architecture(), Architecture::Riscv32 | Architecture::Riscv64);
    // The field's length, how many bits of each byte it has, whether it is added to, and the amount.
    let leb_len = || Some(place.iter().take(9).position(|byte| byte & 0x80 == 0)? + 1);
    let (len, bits, adds, value) = match relocation.flags() {
        _ if relocation.kind() == RelocationKind::Absolute => {
            (usize::from(relocation.size() / 8), 8, relocation.has_implicit_addend(), value)
        }
        RelocationFlags::Elf { r_type } if is_riscv => match r_type {
            elf::R_RISCV_ADD8..=elf::R_RISCV_ADD64 => (1 << (r_type - elf::R_RISCV_ADD8), 8, true, value),
            elf::R_RISCV_SUB8..=elf::R_RISCV_SUB64 => {
                (1 << (r_type - elf::R_RISCV_SUB8), 8, true, value.wrapping_neg())
            }
            elf::R_RISCV_SET8..=elf::R_RISCV_SET32 => (1 << (r_type - elf::R_RISCV_SET8), 8, false, value),
            R_RISCV_SET_ULEB128 => (leb_len()?, 7, false, value),
            R_RISCV_SUB_ULEB128 => (leb_len()?, 7, true, value.wrapping_neg()),
            _ => return None,
        },
        _ => return None,
    };
    let (field, mask) = (place.get_mut(..len)?, u8::MAX >> (8 - bits));
    let old = field.iter().rev().fold(0, |old: u64, byte| old << bits | u64::from(byte & mask));
    let mut new = value.wrapping_add(if adds { old } else { 0 });
    for byte in field {
        (*byte, new) = (*byte & !mask | new as u8 & mask, new >> bits);
    }
    Some(())
}

/// Finds the units that `-gsplit-dwarf` left in `.dwo` files, or that were packed into a `.dwp` file.
pub(super) struct Split {
    /// The file with the skeletons.
    path: PathBuf,
    package: OnceLock<Option<DwarfPackage<Bytes>>>,
}

impl Split {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), package: OnceLock::new() }
    }

    pub fn unit(&self, parent: &Dwarf<Bytes>, skeleton: &Unit<Bytes>) -> Whole {
        let path = |bytes: Option<Bytes>| PathBuf::from(OsStr::from_bytes(bytes.as_deref().unwrap_or_default()));
        let name = path(skeleton.dwo_name().ok().flatten().and_then(|name| parent.attr_string(skeleton, name).ok()));
        let recorded = path(skeleton.comp_dir.clone()).join(&name);
        let beside = [self.path.with_file_name(&name), self.path.with_file_name(name.file_name().unwrap_or_default())];
        let read = |path: &PathBuf| {
            let bytes = crate::files::file(path).ok()?;
            let binary = binary::parse(&bytes).ok()?;
            let mut dwarf = Dwarf::load(|id| section(&binary, id.dwo_name())).ok()?;
            dwarf.make_dwo(parent);
            Some(dwarf)
        };
        let own_unit = |dwarf: Dwarf<Bytes>| {
            let mut headers = dwarf.units();
            let units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok());
            let mut unit = units.into_iter().find(|unit| unit.dwo_id == skeleton.dwo_id)?;
            unit.copy_relocated_attributes(skeleton);
            Some((dwarf, unit))
        };
        let packed = self.package().zip(skeleton.dwo_id).and_then(|(package, id)| package.find_cu(id, parent).ok()?);
        let loose = [&recorded].into_iter().chain(&beside).filter(|path| path.is_file()).filter_map(read);
        packed.into_iter().chain(loose).find_map(own_unit).ok_or_else(|| recorded.display().to_string())
    }

    fn package(&self) -> Option<&DwarfPackage<Bytes>> {
        let read = || {
            let bytes =
                crate::files::file(&Some(self.path.with_added_extension("dwp")).filter(|it| it.is_file())?).ok()?;
            let binary = binary::parse(&bytes).ok()?;
            DwarfPackage::load(|id| section(&binary, id.dwo_name()), section(&binary, None).ok()?).ok()
        };
        self.package.get_or_init(read).as_ref()
    }
}
