//! Union-find.

use crate::rtl::{Id, IdMap};

/// Disjoint sets of identifiers, each named by one of its members. At first each is alone.
pub(crate) struct DisjointSets<K>(IdMap<K, Option<K>>);

impl<K: Id + PartialEq> DisjointSets<K> {
    pub(crate) fn new() -> Self {
        DisjointSets(IdMap::default())
    }

    pub(crate) fn find(&mut self, mut member: K) -> K {
        while let Some(parent) = self.0[member] {
            self.0[member] = self.0[parent].or(Some(parent));
            member = parent;
        }
        member
    }

    /// Makes two sets one, which keeps the name of the first.
    pub(crate) fn join(&mut self, first: K, second: K) {
        let (first, second) = (self.find(first), self.find(second));
        if first != second {
            self.0[second] = Some(first);
        }
    }
}
