//! From addresses in code back to functions, tags, traps and roots.

use std::ops::Range;
use std::sync::Arc;

use crate::backend::binary::image::FunctionCode;
use crate::rtl::{Globals, HashMap, NameId};

/// What is at each address of one addition's code. Its lists are in the order of their addresses.
///
/// No method locks or allocates, so a signal handler may call them.
#[derive(Clone, Debug, Default)]
pub struct CodeMap {
    functions: Vec<FunctionRange>,
    sites: Vec<Site>,
    stack_maps: Vec<StackMap>,
}

/// The code of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionRange {
    /// The function's name.
    pub name: String,
    /// From its entry to its end.
    pub addresses: Range<usize>,
}

/// Machine instructions that have one origin. Code with no tag, no position and no trap has no site.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// Where they are.
    pub addresses: Range<usize>,
    /// What [`Builder::set_tag`](crate::rtl::Builder::set_tag) was given; 0 for none.
    pub tag: u32,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// From 1; 0 when unknown.
    pub line: u32,
    /// From 1; 0 when unknown.
    pub column: u32,
    /// They are a [`precise`](crate::rtl::Inst::precise) instruction, so a fault here is a trap of the program.
    pub is_trap: bool,
}

/// Where the references are during the call of a safepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackMap {
    /// That of the call.
    pub return_address: usize,
    /// The first root is this many bytes above the stack pointer as it was at the call.
    pub offset: u32,
    /// How many words hold roots.
    pub count: u32,
}

impl StackMap {
    /// The words that hold the roots.
    pub fn roots(&self, stack_pointer: usize) -> impl Iterator<Item = *mut usize> + use<> {
        let first = std::ptr::with_exposed_provenance_mut::<usize>(stack_pointer.wrapping_add(self.offset as usize));
        (0..self.count as usize).map(move |index| first.wrapping_add(index))
    }
}

impl CodeMap {
    /// For functions, each with the address of its entry.
    pub(super) fn new(mut functions: Vec<(usize, &FunctionCode)>, globals: &Globals) -> CodeMap {
        functions.sort_by_key(|&(entry, _)| entry);
        let mut map = CodeMap::default();
        let mut files: HashMap<NameId, Arc<str>> = HashMap::default();
        for (entry, func) in functions {
            let at = |offset: u32| entry + offset as usize;
            let name = globals[func.symbol].name().into();
            map.functions.push(FunctionRange { name, addresses: entry..at(func.size) });
            let ends = func.origins.iter().skip(1).map(|row| row.0).chain([func.size]);
            for (&(start, origin, is_trap), end) in func.origins.iter().zip(ends) {
                if start < end && (origin.tag != 0 || origin.line != 0 || is_trap) {
                    let file = origin.file.map(|id| files.entry(id).or_insert_with(|| globals[id].into()).clone());
                    let (tag, line, column) = (origin.tag, origin.line, origin.column);
                    map.sites.push(Site { addresses: at(start)..at(end), tag, file, line, column, is_trap });
                }
            }
            for &(after_call, roots) in &func.stack_maps {
                map.stack_maps.push(StackMap {
                    return_address: at(after_call),
                    offset: roots.offset,
                    count: roots.count,
                });
            }
        }
        map.stack_maps.sort_by_key(|each| each.return_address);
        map
    }

    /// From the first function's entry to the last one's end.
    pub(super) fn span(&self) -> Option<Range<usize>> {
        Some(self.functions.first()?.addresses.start..self.functions.last()?.addresses.end)
    }

    /// Every function that has code, internal ones too.
    pub fn functions(&self) -> &[FunctionRange] {
        &self.functions
    }

    /// Every site. An instruction that a pass has copied has several, and one that it has removed has none.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The map of every safepoint.
    pub fn stack_maps(&self) -> &[StackMap] {
        &self.stack_maps
    }

    /// The function that holds this address.
    pub fn function(&self, address: usize) -> Option<&FunctionRange> {
        holding(&self.functions, address, |func| &func.addresses)
    }

    /// The site that holds this address. That of a call holds its return address less one.
    pub fn site(&self, address: usize) -> Option<&Site> {
        holding(&self.sites, address, |site| &site.addresses)
    }

    /// The site that holds this address, if a fault there is a trap of the program.
    pub fn trap(&self, address: usize) -> Option<&Site> {
        self.site(address).filter(|site| site.is_trap)
    }

    /// The map of the safepoint that returns to this address.
    pub fn stack_map(&self, return_address: usize) -> Option<&StackMap> {
        let found = self.stack_maps.binary_search_by_key(&return_address, |map| map.return_address);
        found.ok().map(|index| &self.stack_maps[index])
    }
}

fn holding<T>(sorted: &[T], address: usize, range: fn(&T) -> &Range<usize>) -> Option<&T> {
    let first_after = sorted.partition_point(|each| range(each).end <= address);
    sorted.get(first_after).filter(|each| range(each).contains(&address))
}
