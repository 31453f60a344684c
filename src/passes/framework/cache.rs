//! The analyses of one function: each is built when a pass first asks, and kept until a change outdates it.
//!
//! Those that borrow `flow` and `chains` must be given the context's current ones.

use std::sync::Arc;

use crate::analysis::Frequencies;
use crate::analysis::facts::{FactTables, Facts};
use crate::analysis::induction::{CachedInduction, InductionMemo};
use crate::analysis::memory::{Alias, MemorySsa, MemoryTables};
use crate::analysis::trips::Hotness;
use crate::cfg::{EditCursor, Flow, LoopId};
use crate::dataflow::{Chains, Liveness};
use crate::passes::loops::body::{Outline, outline_loops};
use crate::passes::{Changed, Context};
use crate::rtl::{Function, HashSet, IdMap, InstId};

#[derive(Debug, Default)]
pub(super) struct Cache {
    flow: Option<Arc<Flow>>,
    frequencies: Option<Arc<Frequencies>>,
    of_insts: InstructionAnalyses,
}

/// What any change to an instruction outdates.
#[derive(Debug, Default)]
struct InstructionAnalyses {
    chains: Option<Arc<Chains>>,
    /// The instructions that the pass has rewritten in place, if the chains can follow its edits.
    rewritten: Option<Vec<InstId>>,
    liveness: Option<Arc<Liveness>>,
    facts: Option<Arc<FactTables>>,
    memory: Option<Arc<MemoryTables>>,
    induction: InductionMemo,
    outlines: Option<Arc<IdMap<LoopId, Outline>>>,
    hotness: Option<Arc<Hotness>>,
    hopeless_nests: HashSet<LoopId>,
}

impl Cache {
    pub(super) fn invalidate(&mut self, changed: Changed) {
        match changed {
            Changed::Nothing => {}
            Changed::Instructions => self.of_insts = InstructionAnalyses::default(),
            Changed::ControlFlow => *self = Cache::default(),
        }
    }

    /// Drops what a pass has outdated, but for chains that can be brought up to date.
    pub(super) fn end_pass(&mut self, func: &Function, reported: Changed) {
        let rewritten = self.of_insts.rewritten.take();
        if reported == Changed::Instructions
            && let Some(rewritten) = rewritten
            && let Some(chains) = std::mem::take(&mut self.of_insts).chains
        {
            self.of_insts.chains = Arc::unwrap_or_clone(chains).updated(func, rewritten).map(Arc::new);
        } else {
            self.invalidate(reported);
        }
    }
}

impl<'a> Context<'a> {
    /// Ends a pass that made all its edits through a cursor: carries them out, and gives what the
    /// pass is to return. The chains stay cached if they can follow the edits.
    pub(crate) fn finish(&mut self, func: &mut Function, edits: EditCursor) -> Changed {
        let changed = if edits.moves_edges() { Changed::ControlFlow } else { Changed::Instructions };
        self.cache.of_insts.rewritten = edits.rewritten_only().map(<[InstId]>::to_vec);
        changed.when(edits.apply(func))
    }

    /// The control-flow analyses, built if need be.
    pub fn flow(&mut self, func: &Function) -> Arc<Flow> {
        self.cache.flow.get_or_insert_with(|| Arc::new(Flow::new(func))).clone()
    }

    /// The chains, built if need be.
    pub fn chains(&mut self, func: &Function) -> Arc<Chains> {
        let flow = self.flow(func);
        self.cache.of_insts.chains.get_or_insert_with(|| Arc::new(Chains::new(func, &flow))).clone()
    }

    /// The chains, if they are built already.
    pub(crate) fn cached_chains(&self) -> Option<&Chains> {
        self.cache.of_insts.chains.as_deref()
    }

    /// What is live at the ends of each block, found if need be.
    pub fn liveness(&mut self, func: &Function) -> Arc<Liveness> {
        let flow = self.flow(func);
        self.cache.of_insts.liveness.get_or_insert_with(|| Arc::new(Liveness::new(func, &flow))).clone()
    }

    /// How often blocks run, as estimated when the control flow last changed.
    pub(crate) fn frequencies(&mut self, func: &Function) -> Arc<Frequencies> {
        let flow = self.flow(func);
        self.cache.frequencies.get_or_insert_with(|| Arc::new(Frequencies::new(func, &flow))).clone()
    }

    /// The size of each loop, and whether it is secondary.
    pub(crate) fn outlines(&mut self, func: &Function) -> Arc<IdMap<LoopId, Outline>> {
        let flow = self.flow(func);
        self.cache.of_insts.outlines.get_or_insert_with(|| Arc::new(outline_loops(func, &flow))).clone()
    }

    /// How much each loop matters.
    pub(crate) fn hotness(&mut self, func: &Function) -> Arc<Hotness> {
        let (flow, frequencies) = (self.flow(func), self.frequencies(func));
        self.cache.of_insts.hotness.get_or_insert_with(|| Arc::new(Hotness::new(func, &flow, &frequencies))).clone()
    }

    /// Facts of integers, and the outcomes of comparisons.
    pub(crate) fn facts<'b>(&mut self, func: &Function, flow: &'b Flow, chains: &'b Chains) -> Facts<'b> {
        let tables = self.cache.of_insts.facts.get_or_insert_with(|| Arc::new(FactTables::new(func, flow, chains)));
        Facts::with_tables(flow, chains, tables.clone())
    }

    /// Induction variables and trip counts, with all that earlier passes have found out.
    pub(crate) fn induction<'b>(&mut self, func: &Function, flow: &'b Flow, chains: &'b Chains) -> CachedInduction<'b> {
        let facts = self.facts(func, flow, chains);
        self.cache.of_insts.induction.resume(facts, self.target.widest_int())
    }

    /// The outer loops that gain from no shape, so that the later passes on nests need not study them again.
    pub(crate) fn hopeless_nests(&mut self) -> &mut HashSet<LoopId> {
        &mut self.cache.of_insts.hopeless_nests
    }

    /// What may have written each location.
    pub(crate) fn memory<'b>(&mut self, func: &Function, flow: &'b Flow, chains: &'b Chains) -> MemorySsa<'b>
    where
        'a: 'b,
    {
        let alias = self.alias(flow, chains);
        let tables = self.cache.of_insts.memory.get_or_insert_with(|| Arc::new(MemoryTables::new(func, flow, chains)));
        MemorySsa::new(alias, tables.clone())
    }

    /// Alias analysis, as the settings ask. It has no tables of its own.
    pub(crate) fn alias<'b>(&self, flow: &'b Flow, chains: &'b Chains) -> Alias<'b>
    where
        'a: 'b,
    {
        Alias::new(self.globals, flow, chains, self.flag(&Self::ALIAS_TYPES))
    }
}

#[cfg(test)]
mod tests {
    use crate::passes::scalar::{cse, dce, dse};
    use crate::passes::{Changed, Context, Settings};
    use crate::target::Target;

    #[test]
    fn the_chains_follow_rewrites_and_removed_stores_only() {
        let text = "rtl 1\nfunction @f(%p:i64, %a:i32) -> i32 {
            %x = add %a, 1
            %y = add %a, 1
            store.i32 [%p], %x
            store.i32 [%p], %y
            return %y
        }";
        let mut module = crate::rtl::parse(text).unwrap();
        let (target, settings) = (Target::builtin("tiny").unwrap(), Settings::default());
        let (mut cx, func) = (Context::new(&target, &module.globals, &settings), &mut module.functions[0]);
        let [x, y] = [0, 1].map(|place| func[func[func.entry()].insts[place]].as_set().unwrap().0);
        for (pass, expected) in [(cse::PASS, Some([4, 0])), (dse::PASS, Some([3, 0])), (dce::PASS, None)] {
            assert_eq!(cx.run(&pass, func), Changed::Instructions);
            let readers =
                cx.cached_chains().map(|kept| [x, y].map(|reg| kept.users(kept.ssa_value(reg).unwrap()).len()));
            assert_eq!(readers, expected, "after {}", pass.name);
        }
    }
}
