//! Who owns loaded code, and how long its names and its memory last.
//!
//! An addition's names are known while its [`Code`] lives. Its memory is shared with the later additions that use it.
//! An addition can only use earlier ones, so there is no cycle, and counting references frees everything.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::link::Linked;
use super::sys::Pages;
use super::{CodeMap, Error};
use crate::rtl::{HashMap, IndexMap};

/// One addition to a [`Jit`](super::Jit), which it may outlive.
///
/// Dropping it withdraws its names. Its memory is freed once no later addition that uses it is left.
#[must_use = "dropping it frees the code"]
pub struct Code {
    loaded: Arc<Loaded>,
    /// Later additions have higher numbers.
    number: u64,
    exports: IndexMap<Box<str>, usize>,
    pub(super) constructors: Vec<usize>,
    pub(super) destructors: Vec<usize>,
}

/// A function pointer that borrows its [`Code`]. Call it as it is.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a, F> {
    pub(super) pointer: F,
    pub(super) code: PhantomData<&'a Code>,
}

impl<F> Deref for Function<'_, F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.pointer
    }
}

/// The memory of an addition.
pub(super) struct Loaded {
    registry: Arc<Registry>,
    map: Arc<CodeMap>,
    _pages: Pages,
    /// The additions whose addresses it holds.
    used: Vec<Arc<Loaded>>,
}

/// An address, and the addition that must stay for it to be good.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) address: usize,
    pub(super) owner: Option<Arc<Loaded>>,
}

/// What a JIT and its additions share.
#[derive(Default)]
pub(super) struct Registry {
    names: RwLock<Names>,
    /// By their first addresses.
    maps: RwLock<BTreeMap<usize, Arc<CodeMap>>>,
}

#[derive(Default)]
struct Names {
    bound: HashMap<Box<str>, usize>,
    /// Each definition of a name, by the number of its addition.
    defined: HashMap<Box<str>, BTreeMap<u64, Found>>,
    additions: u64,
}

// No edit of the tables can stop half way, so a poisoned lock means nothing.
fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    pub(super) fn bind(&self, name: &str, address: usize) {
        write(&self.names).bound.insert(name.into(), address);
    }

    pub(super) fn bound(&self, name: &str) -> Option<usize> {
        read(&self.names).bound.get(name).copied()
    }

    /// The newest definition, or else the binding.
    pub(super) fn find(&self, name: &str) -> Option<Found> {
        let names = read(&self.names);
        match names.defined.get(name) {
            Some(definitions) => definitions.values().next_back().cloned(),
            None => names.bound.get(name).map(|&address| Found { address, owner: None }),
        }
    }

    pub(super) fn map_at(&self, address: usize) -> Option<Arc<CodeMap>> {
        let maps = read(&self.maps);
        let (_, map) = maps.range(..=address).next_back()?;
        map.span()?.contains(&address).then(|| map.clone())
    }
}

impl Code {
    pub(super) fn new(registry: &Arc<Registry>, linked: Linked, used: Vec<Arc<Loaded>>) -> Code {
        let Linked { pages, map, exports, constructors, destructors } = linked;
        let loaded = Arc::new(Loaded { registry: registry.clone(), map: Arc::new(map), _pages: pages, used });
        if let Some(span) = loaded.map.span() {
            write(&registry.maps).insert(span.start, loaded.map.clone());
        }
        let mut names = write(&registry.names);
        names.additions += 1;
        let number = names.additions;
        for (name, &address) in &exports {
            let found = Found { address, owner: Some(loaded.clone()) };
            names.defined.entry(name.clone()).or_default().insert(number, found);
        }
        Code { loaded, number, exports, constructors, destructors }
    }

    /// The address of a function or datum that it defines, and that is not internal. It is good while this lives.
    pub fn address(&self, name: &str) -> Result<*const u8, Error> {
        let address = self.exports.get(name).ok_or_else(|| Error::Undefined { names: vec![name.into()] })?;
        Ok(std::ptr::with_exposed_provenance(*address))
    }

    /// Its tags, trap sites and stack maps.
    pub fn map(&self) -> &Arc<CodeMap> {
        &self.loaded.map
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        let mut names = write(&self.loaded.registry.names);
        for name in self.exports.keys() {
            let Some(definitions) = names.defined.get_mut(name) else { continue };
            definitions.remove(&self.number);
            if definitions.is_empty() {
                names.defined.remove(name);
            }
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if let Some(span) = self.map.span() {
            write(&self.registry.maps).remove(&span.start);
        }
        // A long chain of additions would overflow the stack if each dropped the next.
        while let Some(used) = self.used.pop() {
            if let Some(mut last) = Arc::into_inner(used) {
                self.used.append(&mut last.used);
            }
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Code {:x?}", self.exports)
    }
}
