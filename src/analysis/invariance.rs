//! Loop invariance: the innermost loop in which each value varies.
//!
//! ```text
//! outer:  %i = ...               ; varies in `outer`, as its values merge at that header
//! inner:  %j = ...               ; varies in `inner`
//!         %x = mul %a, %b        ; varies in no loop
//!         %y = add %x, %i        ; varies in `outer`, so it is invariant in `inner`
//!         %z = add %y, %j        ; varies in `inner`
//! ```
//!
//! It is a problem for the [sparse solver](sparse). The facts of a value form a chain from "in no loop"
//! inwards to the loop that holds its definition. A merge varies in its own loop, and so does the
//! result of an instruction that is not pure. A pure one varies wherever an operand does.

use crate::cfg::{Flow, LoopForest, LoopId};
use crate::dataflow::sparse::{self, Facts, Problem};
use crate::dataflow::{Chains, ValueId};
use crate::rtl::{BlockId, ExprId, Function, Inst, InstId, InstKind, LaneMask};

/// Where the values of a function vary. Moving an instruction does not change the answers.
pub(crate) struct Invariance<'a> {
    loops: &'a LoopForest,
    chains: &'a Chains,
    varies_in: Facts<Option<LoopId>>,
}

impl<'a> Invariance<'a> {
    /// `is_pure` says whether to take an instruction's results as a function of the registers that it
    /// reads. A client that accepts loads must itself ask what writes their memory.
    pub(crate) fn new(func: &Function, flow: &'a Flow, chains: &'a Chains, is_pure: impl Fn(&Inst) -> bool) -> Self {
        let mut problem = Variation { func, loops: &flow.loops, chains, is_pure };
        Invariance { loops: &flow.loops, chains, varies_in: sparse::solve(&mut problem, func, flow, chains).facts }
    }

    /// Whether a value is the same on every trip of one execution of the loop.
    #[inline]
    pub(crate) fn is_invariant(&self, value: ValueId, id: LoopId) -> bool {
        self.varies_in[value].is_none_or(|inner| !self.loops.encloses(id, inner))
    }

    /// Whether the instruction reads a value that varies in the loop. One that is newer than the chains reads none.
    #[inline]
    pub(crate) fn has_varying_operand(&self, inst: InstId, id: LoopId) -> bool {
        self.chains.uses(inst).iter().any(|read| !self.is_invariant(read.value, id))
    }

    /// Of the loops around a block that reads the value, the innermost in which the value varies.
    pub(crate) fn varies_around(&self, value: ValueId, block: BlockId) -> Option<LoopId> {
        common_loop(self.loops, self.varies_in[value], block)
    }
}

/// Whether a tree reads only SSA registers that are set outside the loop. It is then invariant, loads
/// aside, and can be computed before the loop with nothing hoisted first.
pub(crate) fn is_set_outside(func: &Function, flow: &Flow, chains: &Chains, tree: ExprId, id: LoopId) -> bool {
    let mut is_outside = true;
    func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| {
        is_outside &= chains.ssa_value(reg).is_some_and(|value| !chains.is_defined_in(flow, value, id));
    });
    is_outside
}

/// The outermost loop before which a tree can be computed, given that it [is set outside](is_set_outside) the
/// loop `id`. It has a preheader, if that one has.
pub(crate) fn outermost_fixed(func: &Function, flow: &Flow, chains: &Chains, tree: ExprId, id: LoopId) -> LoopId {
    let around = flow.loops.ancestors(flow.loops.parent(id));
    let allows = |&outer: &LoopId| {
        is_set_outside(func, flow, chains, tree, outer) && flow.loops.preheader(func, &flow.cfg, outer).is_some()
    };
    around.take_while(allows).last().unwrap_or(id)
}

/// The innermost loop that holds both `inner` and the block.
fn common_loop(loops: &LoopForest, inner: Option<LoopId>, block: BlockId) -> Option<LoopId> {
    loops.ancestors(inner).find(|&id| loops.contains(id, block))
}

struct Variation<'a, F> {
    func: &'a Function,
    loops: &'a LoopForest,
    chains: &'a Chains,
    is_pure: F,
}

impl<F: Fn(&Inst) -> bool> Problem for Variation<'_, F> {
    type Fact = Option<LoopId>;

    fn bottom(&self) -> Self::Fact {
        None
    }

    fn entry(&mut self, _value: ValueId) -> Self::Fact {
        None
    }

    fn transfer(&mut self, inst: InstId, value: ValueId, facts: &Facts<Self::Fact>) -> Self::Fact {
        let (result, uses) = (&self.chains[value], self.chains.uses(inst));
        let own_loop = self.loops.loop_of(result.block)?;
        if !(self.is_pure)(&self.func[inst]) {
            return Some(own_loop);
        }
        // Loops are numbered outer before inner, so the greatest is the innermost.
        let varies_in = |operand: ValueId| common_loop(self.loops, facts[operand], result.block);
        match self.func[inst].kind {
            // One lane of a result depends on only some lanes of the operands.
            InstKind::Set { src, .. } if self.func[result.reg].mode().lanes() > 1 => {
                let mut innermost = None;
                self.func.for_each_read(src, LaneMask::single(result.lane), &mut |reg, lanes| {
                    for read in uses.iter().filter(|read| read.reg == reg && lanes.contains(read.lane)) {
                        innermost = innermost.max(varies_in(read.value));
                    }
                });
                innermost
            }
            _ => uses.iter().filter_map(|read| varies_in(read.value)).max(),
        }
    }

    fn join(&mut self, merge: ValueId, _known: &Self::Fact, _incoming: &Self::Fact) -> Self::Fact {
        // Even if its inputs are invariant, each trip may come by another edge.
        self.loops.loop_of(self.chains[merge].block)
    }

    fn skips(&self, block: BlockId) -> bool {
        self.loops.loop_of(block).is_none()
    }
}
