//! Copies an image into fresh pages, and fills in its addresses.

use super::layout::{Layout, WORD};
use super::symbols::{Linker, THREAD_LOCAL};
use super::sys::{Pages, WritablePages};
use super::{CodeMap, Error};
use crate::backend::binary::Reach;
use crate::backend::binary::image::{FunctionCode, Image, Location, Referent, Relocation};
use crate::rtl::{Data, Globals, HashMap, IndexMap, Linkage, SymbolKind};

/// Code that jumps to the address in the word after it. It changes only a register that a linker's stubs may.
const STUB: &[u32] = if cfg!(target_arch = "aarch64") {
    // ldr x16, .+8; br x16
    &[0x5800_0050, 0xd61f_0200]
} else if cfg!(target_arch = "riscv64") {
    // auipc t3, 0; ld t3, 16(t3); jr t3; nop
    &[0x0000_0e17, 0x010e_3e03, 0x000e_0067, 0x0000_0013]
} else {
    // jmp *2(%rip); ud2
    &[0x0002_25ff, 0x0b0f_0000]
};
const STUB_CODE_SIZE: usize = size_of_val(STUB);

/// So many zeros end the entries of `.eh_frame`.
const END_OF_UNWIND_TABLE: u64 = 4;

const TOO_FAR: &str = "its address, or the distance to it, does not fit in the field that refers to it";

/// A module in memory, ready to run.
pub(super) struct Linked {
    pub(super) pages: Pages,
    pub(super) map: CodeMap,
    pub(super) exports: IndexMap<Box<str>, usize>,
    /// In the order in which they run.
    pub(super) constructors: Vec<usize>,
    pub(super) destructors: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Place {
    Inside(Location),
    Outside(usize),
}

/// What the relocations of an image need besides its sections.
struct Needs<'a> {
    image: &'a Image,
    globals: &'a Globals,
    /// All that is not where the image defines it. `None` is what nothing defines.
    imports: HashMap<Referent, Option<Place>>,
    /// The words of the global offset table, and the stubs, each with its offset in the `extra` bytes.
    words: IndexMap<Referent, usize>,
    stubs: IndexMap<Referent, usize>,
    extra: usize,
}

pub(super) fn link(
    mut image: Image,
    globals: &Globals,
    linker: &mut Linker<'_>,
    wants_unwind_tables: bool,
) -> Result<Linked, Error> {
    // It is known by its index, as the module may have named a section `.eh_frame` itself.
    let unwind_section = image.sections.len();
    if wants_unwind_tables || image.functions.iter().any(FunctionCode::is_walked) {
        image.add_unwind_tables()?;
    }
    if let Some(table) = image.sections.get_mut(unwind_section) {
        table.size += END_OF_UNWIND_TABLE;
    }
    let image = &image;
    let needs = Needs::find(image, globals, linker)?;
    let layout = Layout::new(image, globals, needs.extra)?;
    let mut pages = WritablePages::new(layout.size, layout.align).map_err(Error::system("map memory"))?;
    let placed = Placed { image, needs, layout, base: pages.address() };
    placed.fill(pages.bytes())?;

    let mut exports = IndexMap::default();
    for id in globals.symbols() {
        let symbol = &globals[id];
        if let SymbolKind::Data(data) = &symbol.kind {
            placed.check_differences(data)?;
        }
        if let Some(definition) = image.definitions[id]
            && symbol.linkage != Linkage::Internal
            && symbol.kind != SymbolKind::Label
        {
            exports.insert(symbol.name().into(), linker.replacement(id).unwrap_or(placed.address(definition.at)));
        }
    }
    let map = CodeMap::new(image.functions.iter().map(|func| (placed.address(func.entry), func)).collect(), globals);
    let [early, usual, mut destructors] =
        [".preinit_array", ".init_array", ".fini_array"].map(|name| placed.array(name, pages.bytes()));
    destructors.reverse();

    let Placed { layout, .. } = placed;
    let unwind_table = (unwind_section < image.sections.len()).then(|| layout.section(image, unwind_section).start);
    let pages = pages.seal(layout.code, layout.constants, unwind_table).map_err(Error::system("protect memory"))?;
    Ok(Linked { pages, map, exports, constructors: [early, usual].concat(), destructors })
}

impl<'a> Needs<'a> {
    fn find(image: &'a Image, globals: &'a Globals, linker: &mut Linker<'_>) -> Result<Needs<'a>, Error> {
        let (imports, words, stubs) = Default::default();
        let mut needs = Needs { image, globals, imports, words, stubs, extra: 0 };
        for &Relocation { kind, target, .. } in image.sections.iter().flat_map(|contents| &contents.relocations) {
            let is_import = needs.look_up(target, linker);
            let (table, size) = match image.reach(kind) {
                Reach::ThreadLocal => return Err(Error::symbol(needs.name(target), THREAD_LOCAL)),
                Reach::Got => (&mut needs.words, WORD),
                // Whether the call can do without is known only once the code has an address.
                Reach::Call if is_import => (&mut needs.stubs, STUB_CODE_SIZE + WORD),
                _ => continue,
            };
            table.entry(target).or_insert_with(|| {
                needs.extra += size;
                needs.extra - size
            });
        }
        let undefined = needs.imports.iter().filter(|(_, place)| place.is_none());
        let mut names: Vec<String> = undefined.map(|(&target, _)| needs.name(target).into()).collect();
        names.sort();
        if names.is_empty() { Ok(needs) } else { Err(Error::Undefined { names }) }
    }

    /// Asks the linker, at most once, for what the image does not define. Returns whether the target is such.
    fn look_up(&mut self, target: Referent, linker: &mut Linker<'_>) -> bool {
        if self.imports.contains_key(&target) {
            return true;
        }
        let place = match target {
            Referent::At(_) => return false,
            Referent::Symbol(id) if let Some(address) = linker.replacement(id) => Some(Place::Outside(address)),
            Referent::Symbol(id) if self.image.definitions[id].is_some() => return false,
            Referent::Symbol(id) => match self.end_of_section(self.globals[id].name()) {
                Some(location) => Some(Place::Inside(location)),
                None => linker.import(self.globals, id).map(Place::Outside),
            },
            Referent::Library(index) => linker.library(&self.image.libraries[index]).map(Place::Outside),
        };
        self.imports.insert(target, place);
        true
    }

    /// As with the system's linker, `__start_NAME` and `__stop_NAME` are the two ends of the sections of that name.
    fn end_of_section(&self, symbol: &str) -> Option<Location> {
        let sections = &self.image.sections;
        if let Some(name) = symbol.strip_prefix("__start_") {
            return Some(Location { section: sections.iter().position(|each| each.section.name == name)?, offset: 0 });
        }
        let name = symbol.strip_prefix("__stop_")?;
        let section = sections.iter().rposition(|each| each.section.name == name)?;
        Some(Location { section, offset: sections[section].size })
    }

    fn place(&self, target: Referent) -> Place {
        let definition = || match target {
            Referent::At(location) => Some(location),
            Referent::Symbol(id) => self.image.definitions[id].map(|definition| definition.at),
            Referent::Library(_) => None,
        };
        let import = self.imports.get(&target).copied().flatten();
        import.or_else(|| definition().map(Place::Inside)).expect("every target was looked up")
    }

    fn name(&self, target: Referent) -> &'a str {
        match target {
            Referent::Symbol(id) => self.globals[id].name(),
            Referent::Library(index) => &self.image.libraries[index],
            Referent::At(location) => &self.image.sections[location.section].section.name,
        }
    }
}

/// An image that has its addresses.
struct Placed<'a> {
    image: &'a Image,
    needs: Needs<'a>,
    layout: Layout,
    base: usize,
}

impl Placed<'_> {
    fn address(&self, location: Location) -> usize {
        self.base.wrapping_add(self.layout.offset(location))
    }

    fn address_of(&self, target: Referent) -> usize {
        match self.needs.place(target) {
            Place::Inside(location) => self.address(location),
            Place::Outside(address) => address,
        }
    }

    fn fill(&self, memory: &mut [u8]) -> Result<(), Error> {
        let mut put = |offset: usize, bytes: &[u8]| {
            memory[self.layout.extra + offset..][..bytes.len()].copy_from_slice(bytes);
        };
        for (&target, &offset) in &self.needs.words {
            put(offset, &self.address_of(target).to_le_bytes());
        }
        for (&target, &offset) in &self.needs.stubs {
            (offset..).step_by(4).zip(STUB).for_each(|(offset, part)| put(offset, &part.to_le_bytes()));
            put(offset + STUB_CODE_SIZE, &self.address_of(target).to_le_bytes());
        }
        for (index, contents) in self.image.sections.iter().enumerate() {
            let bytes = &mut memory[self.layout.section(self.image, index)];
            bytes[..contents.bytes.len()].copy_from_slice(&contents.bytes);
            for relocation in &contents.relocations {
                self.relocate(index, relocation, &mut bytes[relocation.offset as usize..])?;
            }
        }
        Ok(())
    }

    /// `bytes` start at the relocation's field.
    fn relocate(&self, section: usize, relocation: &Relocation, bytes: &mut [u8]) -> Result<(), Error> {
        let (at, source) = match (self.image.reach(relocation.kind), relocation.target) {
            (Reach::LowHalf, Referent::At(label)) => (label, self.high_half(label)),
            _ => (Location { section, offset: relocation.offset }, relocation),
        };
        let mut patch = |address: usize| {
            let target = (address as u64).wrapping_add_signed(source.addend);
            self.image.patch(relocation.kind, bytes, self.address(at) as u64, target)
        };
        let in_extra = |table: &IndexMap<Referent, usize>| self.base + self.layout.extra + table[&source.target];
        let result = match self.image.reach(source.kind) {
            Reach::Got => patch(in_extra(&self.needs.words)),
            Reach::Call if self.needs.stubs.contains_key(&source.target) => {
                patch(self.address_of(source.target)).or_else(|_| patch(in_extra(&self.needs.stubs)))
            }
            _ => patch(self.address_of(source.target)),
        };
        result.map_err(|_| Error::symbol(self.needs.name(source.target), TOO_FAR))
    }

    /// RISC-V's relocations make a difference in two steps, each of which wraps, so they cannot tell that it does not fit.
    fn check_differences(&self, data: &Data) -> Result<(), Error> {
        for relocation in &data.relocations {
            let Some(minus) = relocation.minus else { continue };
            let ends = [relocation.symbol, minus].map(Referent::Symbol);
            let Some(&import) = ends.iter().find(|&end| self.needs.imports.contains_key(end)) else { continue };
            let [to, from] = ends.map(|end| self.address_of(end) as i64);
            let difference = to.wrapping_sub(from).wrapping_add(relocation.addend);
            if relocation.mode.wrap(difference) != difference {
                return Err(Error::symbol(self.needs.name(import), TOO_FAR));
            }
        }
        Ok(())
    }

    /// The relocation of the `auipc` at a label.
    fn high_half(&self, label: Location) -> &Relocation {
        let relocations = &self.image.sections[label.section].relocations;
        &relocations[relocations.partition_point(|each| each.offset < label.offset)]
    }

    /// The addresses in the sections `NAME.PRIORITY`, by rising priority, and then those in `NAME`.
    fn array(&self, name: &str, memory: &[u8]) -> Vec<usize> {
        let priority = |index: usize| match self.image.sections[index].section.name.strip_prefix(name)? {
            "" => Some((u32::MAX, index)),
            suffix => Some((suffix.strip_prefix('.')?.parse().unwrap_or(u32::MAX), index)),
        };
        let mut parts: Vec<(u32, usize)> = (0..self.image.sections.len()).filter_map(priority).collect();
        parts.sort_unstable();
        let words = parts.iter().flat_map(|&(_, index)| memory[self.layout.section(self.image, index)].as_chunks().0);
        words.map(|&word| usize::from_le_bytes(word)).collect()
    }
}
