//! Makes room for inner loops. Left to itself, an allocator may keep a counter of the loop around in a
//! register, as its life is short, and reload on every inner trip an input whose life is long.

use smallvec::SmallVec;

use super::choose::Policy;
use super::weigh::Summary;
use super::{Motion, Scope};
use crate::analysis::pressure::{PerClass, class_of};
use crate::cfg::LoopId;
use crate::dataflow::User;
use crate::rtl::Reg;

/// A value with more readers than this is not worth looking at.
const MOST_READERS: usize = 16;

const DISPLACED: &str = "an inner loop needs its register, so it waits on the stack";

impl Motion<'_, '_> {
    /// Of the loop's own values that are `passing` an inner loop, those for which it leaves no register.
    pub(super) fn displaced(
        &self,
        scope: Scope,
        inner: LoopId,
        summary: &Summary,
        passing: &[Reg],
    ) -> SmallVec<[(Reg, LoopId); 4]> {
        let (func, target) = (&*self.func, self.cx.target);
        if self.facts.policy != Policy::Cut || self.cx.for_size {
            return SmallVec::new();
        }
        let mut needed: PerClass<u32> = summary.demand.iter().map(|demand| demand.peak).collect();
        needed.resize(target.classes().len(), 0);
        let live = summary.inputs.iter().chain(passing);
        live.filter_map(|&reg| class_of(func, target, reg)).for_each(|class| needed[class] += 1);
        let mut ranked: SmallVec<[(usize, Reg); 8]> =
            passing.iter().filter_map(|&reg| Some((self.later_reads(scope, inner, reg)?, reg))).collect();
        ranked.sort_unstable();
        let mut is_over = |class: usize| {
            let is_over = needed[class] > target.classes()[class].allocatable && target.classes()[class].can_spill;
            needed[class] -= u32::from(is_over);
            is_over
        };
        let regs = ranked.into_iter().map(|(_, reg)| reg);
        regs.filter(|&reg| class_of(func, target, reg).is_some_and(&mut is_over)).map(|reg| (reg, inner)).collect()
    }

    /// How often a stable register is read after an inner loop, if only the loop's own blocks do so.
    fn later_reads(&self, scope: Scope, inner: LoopId, reg: Reg) -> Option<usize> {
        let (chains, loops) = (self.facts.chains, &self.facts.flow.loops);
        let users = Some(chains.users(chains.stable_value(reg)?)).filter(|users| users.len() <= MOST_READERS)?;
        users.iter().try_fold(0, |count, &user| {
            let User::Inst(user) = user else { return None };
            let block = self.places.block(user)?;
            if loops.place(block) < loops.place(loops.header(inner)) {
                return Some(count);
            }
            (loops.loop_of(block) == Some(scope.id)).then_some(count + 1)
        })
    }

    /// Has what follows an inner loop read each of its `displaced` values from the frame.
    pub(super) fn displace(&mut self, scope: Scope, displaced: &[(Reg, LoopId)]) {
        let loops = &self.facts.flow.loops;
        let mut pending = Vec::new();
        for &(reg, inner) in displaced {
            if let Some(recipe) = self.stored_recipe(reg) {
                self.report_undone(scope, reg, "reloaded", DISPLACED);
                pending.push((loops.place(loops.header(inner)), recipe));
            }
        }
        let (mut pending, mut recipes) = (pending.into_iter().peekable(), Vec::new());
        for block in loops.own_blocks(scope.id) {
            while let Some((_, recipe)) = pending.next_if(|&(place, _)| place < loops.place(block)) {
                if let Err(index) = recipes.binary_search_by_key(&recipe.reg, |known: &super::undo::Recipe| known.reg) {
                    recipes.insert(index, recipe);
                }
            }
            self.supply_block(scope, block, &recipes);
        }
    }
}
