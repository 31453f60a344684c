//! Marks of where the contents of a stack slot start and cease to matter.
//!
//! A mark is an opaque instruction whose one input is the slot's address. It does nothing, and exists only until the
//! module stage ends, so no loop pass and no backend meets one.

use super::{Effects, ExprId, Function, Inst, InstKind, Opaque};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// The slot is fresh from here on. One that has such a mark is not in use before it.
    Start,
    /// The slot is not in use until it starts again.
    End,
}

impl Lifetime {
    fn name(self) -> &'static str {
        match self {
            Lifetime::Start => "loophoist.lifetime.start",
            Lifetime::End => "loophoist.lifetime.end",
        }
    }

    /// The mark for the slot at this address.
    pub(crate) fn mark(self, address: ExprId) -> Inst {
        let effects = Effects { hint: true, ..Effects::NONE };
        InstKind::Opaque(Box::new(Opaque::new(self.name(), &[address], &[], effects, 0))).into()
    }

    /// What an instruction marks, and the address, if it is a mark.
    #[inline]
    pub(crate) fn marked_by(inst: &Inst) -> Option<(Lifetime, ExprId)> {
        let InstKind::Opaque(opaque) = &inst.kind else { return None };
        let (&[address], []) = (&opaque.inputs[..], &opaque.outputs[..]) else { return None };
        let kind = [Lifetime::Start, Lifetime::End].into_iter().find(|kind| kind.name() == opaque.name)?;
        Some((kind, address))
    }
}

/// Lifetimes.
impl Function {
    /// Whether any slot has a mark.
    pub(crate) fn has_lifetimes(&self) -> bool {
        self.slots().len() > 0 && self.all_insts().any(|(_, id)| Lifetime::marked_by(&self[id]).is_some())
    }

    /// Removes every mark, and returns whether there was one.
    pub(crate) fn remove_lifetimes(&mut self) -> bool {
        let before = self.inst_count();
        for place in 0..self.layout().len() {
            self.retain_insts(self.layout()[place], |_, inst| Lifetime::marked_by(inst).is_none());
        }
        self.inst_count() < before
    }
}
