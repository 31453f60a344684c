//! Compares one of our objects with the GNU assembler's.
//!
//! Their code and data must be the same byte for byte, and so disassemble to the same instructions. What is set aside
//! is only what a linker would make equal: whether a relocation names a local symbol or its section, and whether a
//! call of a local function has been resolved already or could go through a stub.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use object::elf::{self, RelocationType};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionKind, SymbolKind,
};

use crate::stdout_of;

/// How the name of a section of constants starts. Their size follows.
const POOL: &str = ".rodata.cst";
/// Constants are compared where code refers to them. Unwind, exception and line tables have tests of their own.
const LEFT_OUT: [&str; 6] = [POOL, ".eh_frame", ".gcc_except_table", ".debug", ".riscv.attributes", ".group"];

/// A section's name, and how many before it have the same.
type SectionName = (String, usize);

type Sections = BTreeMap<SectionName, Contents>;

#[derive(Debug, PartialEq)]
enum Referent {
    /// A symbol that other objects can see, and the addend.
    Global(String, i64),
    /// An offset in a section.
    Local(SectionName, i64),
    /// A pooled constant, and the addend.
    Constant(Vec<u8>, i64),
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    relocations: BTreeMap<(u64, u32), Referent>,
}

/// Panics at the first difference, with both objects' instructions around it.
pub(super) fn assert_same(machine: &str, assembly: &str, object: &[u8], name: &str) {
    let folder = tempfile::tempdir().unwrap();
    let [source, theirs, ours] = ["gnu.s", "gnu.o", "ours.o"].map(|name| folder.path().join(name));
    fs::write(&source, if machine == "x86_64" { with_far_tail_calls(assembly) } else { assembly.to_owned() }).unwrap();
    let mut assembler = Command::new(format!("{machine}-linux-gnu-gcc"));
    stdout_of(
        assembler.args((machine == "riscv64").then_some("-mno-relax")).arg("-c").arg(&source).arg("-o").arg(&theirs),
    );

    let [mut expected, mut found] = [&fs::read(&theirs).unwrap(), object].map(sections);
    assert!(expected.keys().eq(found.keys()), "{name}: sections {:?}, not {:?}", found.keys(), expected.keys());
    fs::write(&ours, object).unwrap();
    // A RISC-V branch may reach its label only if it is itself compressed. We find that, and the assembler does not.
    let size = |sections: &Sections| sections.values().map(|contents| contents.bytes.len()).sum::<usize>();
    if machine == "riscv64" && size(&found) < size(&expected) {
        disassemble(machine, &theirs, &mut expected);
        disassemble(machine, &ours, &mut found);
    }
    for ((section, expected), found) in expected.iter().zip(found.values()) {
        let Some((offset, what)) = difference(expected, found) else { continue };
        let [theirs, ours] = [&theirs, &ours].map(|path| excerpt(machine, path, &section.0, offset));
        panic!("{name}: at {offset:#x} of {section:?}, {what}\nGNU as:\n{theirs}\nours:\n{ours}");
    }
}

/// The assembler shortens a jump to a function that happens to be near. We do not, since the JIT places each apart.
fn with_far_tail_calls(assembly: &str) -> String {
    let line = |line: &str| match line.strip_prefix("\tjmp ") {
        Some(to) if !to.starts_with(|first: char| first == '*' || first.is_ascii_digit()) && !is_label(to) => {
            format!("\t{{disp32}} jmp {to}\n")
        }
        _ => format!("{line}\n"),
    };
    assembly.lines().map(line).collect()
}

fn is_label(name: &str) -> bool {
    name.strip_prefix(".L").is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
}

fn difference(expected: &Contents, found: &Contents) -> Option<(u64, String)> {
    if expected.bytes != found.bytes {
        let same = expected.bytes.iter().zip(&found.bytes).take_while(|(left, right)| left == right).count();
        return Some((same as u64, "the bytes differ".into()));
    }
    let keys = expected.relocations.keys().chain(found.relocations.keys());
    let key = keys.filter(|key| expected.relocations.get(key) != found.relocations.get(key)).min()?;
    let [expected, found] = [expected, found].map(|contents| contents.relocations.get(key));
    Some((key.0, format!("the relocation of type {} is {found:?}, not {expected:?}", key.1)))
}

/// Replaces the bytes of code by its disassembly, and every offset in code by a count of instructions.
fn disassemble(machine: &str, object: &Path, sections: &mut Sections) {
    let mut objdump = Command::new(format!("{machine}-linux-gnu-objdump"));
    let listing = stdout_of(objdump.args(["-dz", "--no-show-raw-insn"]).arg(object));
    let hex = |digits: &str| i64::from_str_radix(digits.trim(), 16).ok();
    let mut starts = BTreeMap::<SectionName, Vec<i64>>::new();
    let count_before = |starts: &[i64], offset: i64| starts.partition_point(|&start| start < offset);
    for part in listing.split("Disassembly of section ").skip(1) {
        let (name, lines) = part.split_once(":\n").unwrap();
        let name = (name.to_owned(), starts.keys().filter(|known| known.0 == name).count());
        let lines = lines.lines().filter_map(|line| line.split_once(":\t")).filter(|line| line.1 != "nop");
        let (own, texts): (Vec<i64>, Vec<&str>) = lines.map(|(start, text)| (hex(start).unwrap(), text)).unzip();
        let without_addresses = |text: &&str| {
            let text = text.split(" #").next().unwrap();
            match text.split_once(" <").and_then(|(branch, _)| branch.rsplit_once([',', '\t'])) {
                Some((branch, to)) => format!("{branch} {}\n", count_before(&own, hex(to).unwrap())),
                None => format!("{text}\n"),
            }
        };
        sections.get_mut(&name).unwrap().bytes = texts.iter().map(without_addresses).collect::<String>().into();
        starts.insert(name, own);
    }
    let counted =
        |name: &SectionName, offset: i64| starts.get(name).map_or(offset, |own| count_before(own, offset) as i64);
    for (name, contents) in sections {
        for ((offset, kind), mut referent) in std::mem::take(&mut contents.relocations) {
            if let Referent::Local(section, offset) = &mut referent {
                *offset = counted(section, *offset);
            }
            contents.relocations.insert((counted(name, offset as i64) as u64, kind), referent);
        }
    }
}

/// The disassembly of a section, from a few lines before an offset to a few after.
fn excerpt(machine: &str, object: &Path, section: &str, offset: u64) -> String {
    let mut objdump = Command::new(format!("{machine}-linux-gnu-objdump"));
    let listing = stdout_of(objdump.args(["-Dr", "-j", section]).arg(object));
    let is_past = |line: &str| {
        let address = line.split_once(":\t").and_then(|(address, _)| u64::from_str_radix(address.trim(), 16).ok());
        address.is_some_and(|address| address > offset)
    };
    let before = listing.lines().take_while(|line| !is_past(line)).count();
    listing.lines().skip(before.saturating_sub(6)).take(10).collect::<Vec<_>>().join("\n")
}

fn sections(object: &[u8]) -> Sections {
    let file = object::File::parse(object).unwrap();
    let (mut names, mut counts) = (BTreeMap::new(), BTreeMap::<&str, usize>::new());
    for section in file.sections().filter(|section| section.size() > 0) {
        let name = section.name().unwrap();
        names.insert(
            section.index().0,
            (name.to_owned(), *counts.entry(name).and_modify(|count| *count += 1).or_default()),
        );
    }
    let is_compared = |section: &object::Section<'_, '_>| {
        let is_left_out = LEFT_OUT.iter().any(|start| section.name().unwrap().starts_with(start));
        section.size() > 0 && section.kind() != SectionKind::Metadata && !is_left_out
    };
    let read = |section: object::Section<'_, '_>| {
        let own = &names[&section.index().0];
        let mut contents = Contents { bytes: section.data().unwrap().to_vec(), ..Contents::default() };
        for (offset, relocation) in section.relocations() {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { panic!("{relocation:?}") };
            let RelocationTarget::Symbol(symbol) = relocation.target() else { panic!("{relocation:?}") };
            let referent = referent(&file, &names, &file.symbol_by_index(symbol).unwrap(), relocation.addend());
            let is_resolved = matches!(referent, Referent::Local(ref name, to) if name == own
                && resolve(file.architecture(), r_type, &mut contents.bytes[offset as usize..], to - offset as i64));
            if !is_resolved {
                let is_local_call = file.architecture() == Architecture::X86_64
                    && r_type == elf::R_X86_64_PLT32
                    && matches!(referent, Referent::Local(..));
                let kind = if is_local_call { elf::R_X86_64_PC32 } else { r_type };
                contents.relocations.insert((offset, kind.0), referent);
            }
        }
        (own.clone(), contents)
    };
    file.sections().filter(is_compared).map(read).collect()
}

fn referent(
    file: &object::File<'_>,
    names: &BTreeMap<usize, SectionName>,
    symbol: &object::Symbol<'_, '_>,
    addend: i64,
) -> Referent {
    let Some(index) = symbol.section_index().filter(|_| symbol.is_local()) else {
        return Referent::Global(symbol.name().unwrap().to_owned(), addend);
    };
    let (name, offset) = (names.get(&index.0).cloned().unwrap_or_default(), symbol.address() as i64);
    let Some(size) = name.0.strip_prefix(POOL) else { return Referent::Local(name, offset + addend) };
    // The linker moves these about. After a section's symbol the addend picks one, and after another it does not.
    let (offset, addend) = if symbol.kind() == SymbolKind::Section { (offset + addend, 0) } else { (offset, addend) };
    let pool = file.section_by_index(index).unwrap().data().unwrap();
    Referent::Constant(pool[offset as usize..][..size.parse().unwrap()].to_vec(), addend)
}

/// Fills in a relocation to a place in its own section, if it is of a kind that either object may have resolved.
fn resolve(architecture: Architecture, kind: RelocationType, bytes: &mut [u8], distance: i64) -> bool {
    let field = match (architecture, kind) {
        (Architecture::X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) => distance as u32,
        (Architecture::Aarch64, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26) => (distance >> 2) as u32 & 0x03ff_ffff,
        (Architecture::Riscv64, elf::R_RISCV_CALL_PLT) => {
            let low = (distance as u32) << 20;
            bytes[4..].iter_mut().zip(low.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
            (distance + 0x800) as u32 & !0xfff
        }
        // The assembler fills these in and keeps them as well.
        (
            Architecture::Riscv64,
            elf::R_RISCV_BRANCH | elf::R_RISCV_JAL | elf::R_RISCV_RVC_BRANCH | elf::R_RISCV_RVC_JUMP,
        ) => 0,
        _ => return false,
    };
    bytes.iter_mut().zip(field.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
    true
}
