//! Calls that must be jumps.
//!
//! Such a call is followed by the return of its results, as any call at the end of a function is, so passes need no new
//! kind of exit. They only have to put no effect after it, and none has a reason to: it may touch any memory, and it is in
//! no loop. The verifier checks this.

use super::{BlockId, Function, Inst, InstKind, Lifetime};

/// The most jumps on the way from such a call to its return.
const MOST_JUMPS: usize = 64;

impl Inst {
    /// Whether it is a call that [must be a jump](super::Call::must_tail).
    #[inline]
    pub fn must_tail(&self) -> bool {
        matches!(&self.kind, InstKind::Call(call) if call.must_tail)
    }
}

impl Function {
    /// The block of each call that must be a jump, and its place there.
    pub(crate) fn must_tail_calls(&self) -> impl Iterator<Item = (BlockId, usize)> {
        self.layout().iter().flat_map(move |&block| {
            let places = self[block].insts.iter().enumerate();
            places.filter(move |&(_, &id)| self[id].must_tail()).map(move |(place, _)| (block, place))
        })
    }

    pub(crate) fn has_must_tail(&self) -> bool {
        self.must_tail_calls().next().is_some()
    }

    /// Whether the instruction at this place is followed by no effect and no choice until the function ends.
    pub(crate) fn only_returns_after(&self, block: BlockId, place: usize) -> bool {
        let mut rest = &self[block].insts[place + 1..];
        for _ in 0..=MOST_JUMPS {
            let mut insts = rest.iter().map(|&id| &self[id]);
            let next = insts.find(|inst| self.has_effect(inst) && Lifetime::marked_by(inst).is_none());
            match next.map(|inst| &inst.kind) {
                Some(&InstKind::Jump(to)) => rest = &self[to].insts,
                kind => return matches!(kind, Some(InstKind::Return(_) | InstKind::Unreachable)),
            }
        }
        false
    }

    /// What is wrong with the call that must be a jump at this place, if anything.
    pub(crate) fn check_must_tail(&self, block: BlockId, place: usize) -> Result<(), &'static str> {
        let (InstKind::Call(call), signature) = (&self[self[block].insts[place]].kind, &self.signature) else {
            return Ok(());
        };
        let results = call.results.iter().map(|&reg| self[reg].mode());
        if !results.eq(signature.results.iter().map(|result| result.0))
            || call.result_formats != signature.result_formats
        {
            Err("have the results of its function")
        } else if call.convention != signature.convention {
            Err("have the calling convention of its function")
        } else if call.named_arguments != signature.variadic.then_some(call.arguments.len() as u32) {
            Err("end its arguments with `...` just if its function is variadic")
        } else if !call.effects.writes_memory || call.effects.returns_twice || call.safepoint.is_some() {
            Err("have the effect `writes`, return at most once, and be no safepoint")
        } else if !self.only_returns_after(block, place) {
            Err("be followed only by the return of its results")
        } else {
            Ok(())
        }
    }
}
