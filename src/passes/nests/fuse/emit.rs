//! The fused loop. It is made of copies, and the originals run when a test fails.
//!
//! ```text
//! enough:  branch (the trips are worth the tests), GUARD, apart
//! GUARD:   branch .., fused, apart
//! fused:   THE EARLY CODE
//! header:  BODY OF THE FIRST LOOP               ; without its exit test
//!          BODY OF THE LAST LOOP
//!          branch .., header, done
//! done:    THE LATE CODE
//! ```

use super::plan::Fusion;
use crate::analysis::dependence::nest::Prologue;
use crate::analysis::induction::{Atoms, Emitter};
use crate::cfg::{clone_blocks, redirect};
use crate::passes::claim::{Reordering, Turn};
use crate::passes::loops::body::settle;
use crate::passes::loops::guard::Predicates;
use crate::passes::loops::split::weighed_branch;
use crate::rtl::{BlockId, Cond, Function, HashMap, Inst, InstId, LoopHints, Mem, Mode};

/// Overlap tests are made only for so many trips. The weights of that keep the originals worth optimising,
/// since arrays may well be the same.
const LEAST_TESTED_TRIPS: i64 = 8;
const TESTED_ODDS: [u32; 2] = [7, 1];

impl Fusion {
    pub(super) fn install(self, func: &mut Function, atoms: &Atoms) -> Reordering {
        let fused = self.fused_loop(func);
        let start = self.guard(func, atoms, fused);
        self.bodies[0].enter_at(func, start);
        Reordering { guard: Some(fused), ..self.claim(func) }
    }

    /// Equal trips of the loops go together, and each keeps the order of its accesses.
    fn claim(&self, func: &Function) -> Reordering {
        let mut claim = Reordering::new(self.bodies.iter().map(|body| body.header).collect(), 1);
        let is_between = |block: &BlockId| self.bodies.iter().all(|body| !body.blocks.contains(block));
        claim.blocks = self.nest.blocks.iter().copied().filter(is_between).collect();
        for step in &self.nest.prologue {
            if let Prologue::Compute(inst) = *step {
                claim.add(func, inst, Turn::First);
            }
        }
        claim.turns.extend(self.nest.accesses.iter().map(|each| (each.inst, each.access, Turn::at(0, 0))));
        claim
    }

    /// Makes the loop, with the code before and after it, and gives the first block.
    fn fused_loop(&self, func: &mut Function) -> BlockId {
        let Fusion { nest, order, roots, bodies, .. } = self;
        let (first, domain) = (&bodies[0], func.new_alias_domain());
        let facts = order.alias_groups(func, nest, domain, 1);
        let blocks: Vec<BlockId> =
            bodies.iter().flat_map(|body| &body.blocks).copied().filter(|block| nest.blocks.contains(block)).collect();
        let cloned = clone_blocks(func, &blocks, None);
        for &block in &blocks {
            self.adapt_copy(func, block, cloned.of(block), &facts);
            if let Some(&way) = nest.settled.get(&block) {
                settle(func, cloned.of(block), cloned.of(way));
            }
        }

        let (header, last) = (cloned.of(first.header), &nest.loops[roots[roots.len() - 1]].exit);
        func[header].hints.alias_domain = Some(domain);
        for (&earlier, later) in roots.iter().zip(&bodies[1..]) {
            settle(func, cloned.of(nest.loops[earlier].exit.block), cloned.of(later.header));
            (func[cloned.of(later.header)].name, func[cloned.of(later.header)].hints) = (None, LoopHints::default());
        }
        let then = |func: &Function, insts: &[InstId], next: BlockId| -> Vec<Inst> {
            insts.iter().map(|&inst| func[inst].clone()).chain([Inst::jump(next)]).collect()
        };
        let (entry, exit) = (then(func, &self.early, header), then(func, &self.late, last.outside));
        let (entry, exit) = (first.new_block(func, "fused", entry), first.new_block(func, "done", exit));
        redirect(func, cloned.of(last.block), last.outside, exit);
        redirect(func, cloned.of(last.block), cloned.of(last.inside), header);
        entry
    }

    /// Takes the prologue out of the copy of a block, and gives it the new alias groups and the first loop's counters.
    fn adapt_copy(&self, func: &mut Function, block: BlockId, copy: BlockId, facts: &[Vec<Mem>]) {
        let nest = &self.nest;
        let original_of: HashMap<InstId, InstId> =
            func[copy].insts.iter().copied().zip(func[block].insts.iter().copied()).collect();
        let is_in_prologue =
            |inst: InstId| nest.prologue.iter().any(|step| matches!(step, Prologue::Compute(own) if *own == inst));
        func.retain_insts(copy, |id, _| !is_in_prologue(original_of[&id]));
        for inst in func[copy].insts.clone() {
            func.map_mems(inst, |func, access| {
                let known = nest.place_of_access(original_of[&inst], access);
                func.intern_mem(known.map_or(func[access.mem].outside_its_loop(), |place| facts[place][0]))
            });
            if let Some(&counter) = self.same_counters.get(&original_of[&inst]) {
                func.map_inst_trees(inst, |func, _| func.reg(counter));
            }
        }
        func[copy].hints.alias_domain = None;
    }

    /// The first of the tests that lead to `entry`, or else to the originals.
    fn guard(&self, func: &mut Function, atoms: &Atoms, entry: BlockId) -> BlockId {
        let (nest, order, first) = (&self.nest, &self.order, &self.bodies[0]);
        let originals = first.new_block(func, "apart", [Inst::jump(first.header)]);
        let mut predicates = Predicates::new(first.origin(func));
        predicates.require_for_nest(func, atoms, nest, &order.conditions);
        let mut start = predicates.emit(func, entry, originals);
        if let (1.., Some(count)) = (order.tests(), &nest.loops[0].exit.exact) {
            let mut emitter = Emitter::new(first.origin(func));
            let (count, least) =
                (emitter.form(func, atoms, count, Mode::I64), func.int(Mode::I64, LEAST_TESTED_TRIPS - 1));
            let is_long = weighed_branch(func.cmp(Cond::Geu, count, least), [start, originals], TESTED_ODDS);
            start = first.new_block(func, "enough", emitter.code.into_iter().chain([is_long]));
        }
        start
    }
}
