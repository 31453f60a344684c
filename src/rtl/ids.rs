//! Typed identifiers, and the side tables that they index.

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::ops::{Index, IndexMut};

use slotmap::{DefaultKey, Key, KeyData};

// A fixed hasher, so that the same input gives the same output on every run.
pub(crate) type HashMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
/// For large entries: they lie in the order of insertion, so recent ones stay in the cache.
pub(crate) type IndexMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
pub(crate) type HashSet<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;

/// An identifier with a small index, which side tables use.
pub trait Id: Copy {
    /// The position in a side table.
    fn index(self) -> usize;
}

macro_rules! dense_id {
    ($($(#[$doc:meta])* $vis:vis $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        $vis struct $name(pub(crate) u32);

        impl $name {
            #[inline]
            pub(crate) fn new(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl $crate::rtl::Id for $name {
            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}
pub(crate) use dense_id;

dense_id! {
    /// A pseudo or hard register of one function.
    pub Reg;
    /// An interned expression tree of one function.
    pub ExprId;
    /// An interned description of a memory access.
    pub MemId;
    /// An interned four-lane constant.
    pub VectorId;
    /// An interned SIMD constant.
    pub ElementsId;
    /// An interned constant pool.
    pub PoolId;
    /// An interned set of clobbered hard registers.
    pub ClobberSet;
    /// A stack slot of one function.
    pub SlotId;
    /// A function, datum or label of a module.
    pub SymbolId;
    /// A source-language type, for type-based aliasing.
    pub TypeId;
    /// An interned string of a module.
    pub NameId;
}

impl ClobberSet {
    /// No register.
    pub const EMPTY: ClobberSet = ClobberSet(0);
}

/// A key of an arena, as one number: code that handles it is shorter than for an index and a version.
macro_rules! arena_id {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(NonZeroU64);

        impl $name {
            #[inline]
            pub(super) fn of(key: DefaultKey) -> Self {
                Self(NonZeroU64::new(key.data().as_ffi()).unwrap_or(NonZeroU64::MAX))
            }

            #[inline]
            pub(super) fn key(self) -> DefaultKey {
                KeyData::from_ffi(self.0.get()).into()
            }
        }

        impl Id for $name {
            #[inline]
            fn index(self) -> usize {
                self.0.get() as u32 as usize
            }
        }

        /// The default names nothing.
        impl Default for $name {
            fn default() -> Self {
                Self::of(DefaultKey::null())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(out, "{}({:?})", stringify!($name), self.key().data())
            }
        }
    )*};
}

arena_id! {
    /// An instruction. The order of keys reflects edit history, so never decide by it.
    InstId;
    /// A basic block. The order of keys reflects edit history, so never decide by it.
    BlockId;
}

/// A side table with a value for every identifier. Unwritten entries read as the default, so
/// registers and instructions made after the table need no care.
#[derive(Clone, Debug)]
pub struct IdMap<K, V> {
    values: Vec<V>,
    default: V,
    key: PhantomData<K>,
}

impl<K: Id, V: Clone> IdMap<K, V> {
    /// A table that holds `default` everywhere, with room for `len` entries.
    pub fn filled(len: usize, default: V) -> Self {
        IdMap { values: vec![default.clone(); len], default, key: PhantomData }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, index: usize) -> &mut V {
        self.values.resize(index + index / 2 + 16, self.default.clone());
        &mut self.values[index]
    }
}

impl<K: Id, V: Clone + Default> Default for IdMap<K, V> {
    fn default() -> Self {
        Self::filled(0, V::default())
    }
}

impl<K: Id, V> Index<K> for IdMap<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, key: K) -> &V {
        self.values.get(key.index()).unwrap_or(&self.default)
    }
}

impl<K: Id, V: Clone> IndexMut<K> for IdMap<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        let index = key.index();
        if index < self.values.len() { &mut self.values[index] } else { self.grow(index) }
    }
}

/// A fixed list per identifier, all in one allocation.
#[derive(Clone, Debug)]
pub(crate) struct IdLists<K, V> {
    starts: Vec<u32>,
    items: Vec<V>,
    key: PhantomData<K>,
}

impl<K: Id, V: Copy> IdLists<K, V> {
    /// Groups pairs by key, keeping their order. Every key's index is below `bound`.
    pub(crate) fn group(bound: usize, pairs: impl Iterator<Item = (K, V)> + Clone) -> Self {
        match pairs.clone().next() {
            Some((_, filler)) => Self::group_counted(bound, pairs.clone().map(|pair| pair.0), filler, pairs),
            None => IdLists { starts: Vec::new(), items: Vec::new(), key: PhantomData },
        }
    }

    /// As [`IdLists::group`], given the keys of the pairs in any order, and any value.
    #[inline]
    pub(crate) fn group_counted(
        bound: usize,
        keys: impl Iterator<Item = K>,
        filler: V,
        pairs: impl Iterator<Item = (K, V)>,
    ) -> Self {
        let mut starts = vec![0u32; bound + 2];
        keys.for_each(|key| starts[key.index() + 2] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut items = vec![filler; total as usize];
        pairs.for_each(|(key, value)| {
            let next = &mut starts[key.index() + 1];
            items[*next as usize] = value;
            *next += 1;
        });
        IdLists { starts, items, key: PhantomData }
    }
}

impl<K: Id, V> Index<K> for IdLists<K, V> {
    type Output = [V];

    #[inline]
    fn index(&self, key: K) -> &[V] {
        match self.starts.get(key.index()..key.index() + 2) {
            Some(&[start, end]) => &self.items[start as usize..end as usize],
            _ => &[],
        }
    }
}
