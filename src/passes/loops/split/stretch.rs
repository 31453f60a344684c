//! Code of the client's own, in front of a counted loop, that makes as many of its trips as it likes.
//!
//! ```text
//! let stretch = split.stretch(func, atoms, 8, [false; 2], predicates);   // for loops of 8 trips or more
//! func.push(stretch.entry, ..);                                  // leads to `stretch.exit`, and adds to `stretch.made`
//! stretch.finish(func, atoms);
//! ```
//!
//! The original loop makes the rest, and all trips if they are few or a predicate fails. It is not marked as a
//! remainder, since the loops inside it may still do most of the work. The client's code must leave each
//! [wanted](Split::wanted) register as the last trip that it makes would.

use super::groups::Resumption;
use super::{ENOUGH_ODDS, Split, weighed_branch};
use crate::analysis::induction::{Atoms, Emitter};
use crate::passes::loops::guard::Predicates;
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, InstKind, Mode, Reg};

#[must_use = "the original loop resumes rightly only after `finish`"]
pub(crate) struct Stretch {
    /// It is reached when the predicates hold, before any trip is made.
    pub(crate) passed: BlockId,
    /// It has no terminator yet.
    pub(crate) entry: BlockId,
    pub(crate) exit: BlockId,
    /// The number of the last trip that the client may make, and the trips made so far. Both have 64 bits.
    pub(crate) back_edges: ExprId,
    pub(crate) made: Reg,
    rest: BlockId,
    keeps_last: bool,
    split: Split,
}

impl Split {
    /// The loop must be able to have an [empty tail](super::Tail::MayBeEmpty), and the target 64-bit integers.
    /// It can keep its first and its last trip from the client, who then has at least `least_trips` others.
    pub(crate) fn stretch(
        self,
        func: &mut Function,
        atoms: &Atoms,
        least_trips: u32,
        [keeps_first, keeps_last]: [bool; 2],
        predicates: Predicates,
    ) -> Stretch {
        let original = &self.body;
        let mut emitter = Emitter::new(original.origin(func));
        let mut back_edges = emitter.form(func, atoms, &self.count.back_edges, Mode::I64);
        if self.count.may_be_poison {
            back_edges = emitter.frozen(func, back_edges);
        }
        original.push_before(func, emitter.code);

        let (made, first) = (func.named_reg(Mode::I64, "made"), func.int(Mode::I64, keeps_first.into()));
        let rest = original.new_block(func, "rest", [Inst::jump(original.header)]);
        let exit = original.new_block(func, "stretched", [Inst::jump(rest)]);
        let mut emitter = Emitter::new(original.origin(func));
        let last = emitter.offset(func, back_edges, -i64::from(keeps_last));
        let entry = original.new_block(func, "stretch", emitter.code.into_iter().chain([Inst::set(made, first)]));
        let goes_on = [(self.count.exit.block, self.count.exit.inside)];
        let first_trip = original.copy_trips(func, keeps_first.into(), &goes_on, entry);
        let passed = original.new_block(func, "passed", [Inst::jump(first_trip)]);
        let first_test = predicates.emit(func, passed, rest);
        let least = func.int(Mode::I64, i64::from(least_trips) + i64::from(keeps_first) + i64::from(keeps_last) - 1);
        let is_long = weighed_branch(func.cmp(Cond::Ge, back_edges, least), [first_test, rest], ENOUGH_ODDS);
        let start = original.new_block(func, "enough", [is_long]);
        original.enter_at(func, start);
        Stretch { passed, entry, exit, back_edges: last, made, rest, keeps_last, split: self }
    }
}

impl Stretch {
    /// Resumes the original loop. With no `odds` that trips remain, the client has made all that it may.
    pub(crate) fn finish(self, func: &mut Function, atoms: &Atoms, odds: Option<[u32; 2]>) {
        let odds = if self.keeps_last { Some([1, 0]) } else { odds };
        let mut emitter = Emitter::new(self.split.body.origin(func));
        let made = emitter.resized(func, func.reg(self.made), self.split.count.mode, false);
        let resumption = Resumption { exit: self.exit, rest: self.rest, emitter, made, odds: odds.or(Some([0, 1])) };
        self.split.resume(func, atoms, resumption, |func, reg| func.reg(reg));
        let terminator = func.terminator(self.exit);
        if let (None, InstKind::Branch { targets: [_, done], .. }) = (odds, &func[terminator].kind) {
            func[terminator].kind = InstKind::Jump(*done);
        }
    }
}
