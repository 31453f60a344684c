//! Where each piece of a function's code came from, for line tables and for a JIT's table of addresses.

use regalloc2::Inst;

use super::assembly::{Assembly, Item};
use super::code::Code;
use crate::rtl::{Function, Origin};

/// What code keeps of the RTL instruction that it was made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) origin: Origin,
    /// Whether the code is that of a [precise](crate::rtl::Inst::precise) instruction, and not a move on its behalf.
    pub(crate) may_trap: bool,
}

impl Source {
    pub(super) fn of(func: &Function, code: &Code, inst: Inst) -> Source {
        let source = code.insts[inst.index()].source;
        source.map(|id| Source { origin: func[id].origin, may_trap: func[id].precise }).unwrap_or_default()
    }
}

impl Assembly<'_> {
    /// Says where the items that follow come from. A function without origins gains no item.
    #[inline]
    pub(super) fn come_from(&mut self, source: Source) {
        if std::mem::replace(&mut self.source, source) != source {
            self.items.push(Item::Source(source));
        }
    }

    /// The index of each item whose code has another source than the code before it, with that source. What comes
    /// before the first, such as the prologue, has the default one.
    #[cfg(feature = "obj")]
    pub(super) fn sources(&self) -> impl Iterator<Item = (usize, Source)> {
        let (mut stated, mut current) = (Source::default(), Source::default());
        self.items.iter().enumerate().filter_map(move |(index, item)| {
            if let Item::Source(source) = *item {
                stated = source;
            }
            (item.is_code() && std::mem::replace(&mut current, stated) != stated).then_some((index, stated))
        })
    }
}

impl Item {
    pub(super) fn is_code(&self) -> bool {
        matches!(
            self,
            Item::Pattern { .. } | Item::Setup { .. } | Item::Inst { .. } | Item::Text { .. } | Item::Jump(_)
        )
    }
}
