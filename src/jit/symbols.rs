//! Finds the addresses that a module does not define.

use std::sync::Arc;

use super::code::{Found, Loaded, Registry};
use super::{Error, sys};
use crate::rtl::{Globals, HashMap, HashSet, Linkage, Module, SymbolId, SymbolKind};

pub(super) type Resolver = dyn Fn(&str) -> Option<*const u8> + Send + Sync;

pub(super) const THREAD_LOCAL: &str =
    "it is thread-local, and only the system's loader can give each thread a copy; call a function for its address";

/// The search for one module's symbols.
pub(super) struct Linker<'a> {
    registry: &'a Registry,
    resolver: Option<&'a Resolver>,
    /// The weak definitions that give way to an earlier one, each with the address of that.
    replaced: HashMap<SymbolId, usize>,
    used: Vec<Arc<Loaded>>,
}

impl<'a> Linker<'a> {
    /// Settles which symbols will be near the module's code: just those that it defines. Code reaches all others through
    /// a table, so they may be anywhere. This comes before `select`, which chooses between the two.
    pub(super) fn new(
        registry: &'a Registry,
        resolver: Option<&'a Resolver>,
        module: &mut Module,
    ) -> Result<Linker<'a>, Error> {
        let mut linker = Linker { registry, resolver, replaced: HashMap::default(), used: Vec::new() };
        let Module { globals, functions } = module;
        let bodies: HashSet<SymbolId> = functions.iter().map(|func| func.symbol).collect();
        functions.iter_mut().for_each(|func| func.selected = false);
        for id in globals.symbols() {
            let symbol = &mut globals[id];
            let is_defined = match symbol.kind {
                SymbolKind::Function => bodies.contains(&id) && !symbol.attributes.inline_only,
                SymbolKind::ExternalData => false,
                SymbolKind::Indirect(_) => {
                    return Err(Error::symbol(symbol.name(), "it is an `ifunc`, and adding code runs none of it"));
                }
                _ if symbol.thread_local => return Err(Error::symbol(symbol.name(), THREAD_LOCAL)),
                _ => true,
            };
            (symbol.dso_local, symbol.interposable, symbol.common) = (is_defined, false, false);
            if is_defined
                && symbol.linkage == Linkage::Weak
                && let Some(earlier) = registry.find(symbol.name())
            {
                symbol.dso_local = false;
                let address = linker.keep(earlier);
                linker.replaced.insert(id, address);
            }
        }
        Ok(linker)
    }

    fn keep(&mut self, found: Found) -> usize {
        self.used.extend(found.owner);
        found.address
    }

    /// The address that takes the place of a weak definition.
    pub(super) fn replacement(&self, symbol: SymbolId) -> Option<usize> {
        self.replaced.get(&symbol).copied()
    }

    /// The address of a symbol that the module only declares.
    pub(super) fn import(&mut self, globals: &Globals, id: SymbolId) -> Option<usize> {
        let symbol = &globals[id];
        match self.registry.find(symbol.name()) {
            Some(found) => Some(self.keep(found)),
            None => self.fallback(symbol.name()).or((symbol.linkage == Linkage::Weak).then_some(0)),
        }
    }

    /// The address of a library function that stands for an instruction. The `floor` of an earlier addition is none.
    pub(super) fn library(&self, name: &str) -> Option<usize> {
        self.registry.bound(name).or_else(|| self.fallback(name))
    }

    fn fallback(&self, name: &str) -> Option<usize> {
        let resolved = self.resolver.and_then(|resolver| resolver(name));
        resolved.or_else(|| sys::support_function(name)).map(|address| address.expose_provenance())
    }

    /// The earlier additions whose addresses have been given out.
    pub(super) fn into_used(mut self) -> Vec<Arc<Loaded>> {
        self.used.sort_by_key(Arc::as_ptr);
        self.used.dedup_by_key(|used| Arc::as_ptr(used));
        self.used
    }
}
