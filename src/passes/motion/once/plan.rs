//! Prices the invariant parts of a loop, and chooses how to make them run once.

use super::parts::{Obstacle, Part, PartFinder, is_repeatable, leading_insts};
use super::{Scope, Site, Treatment};
use crate::analysis::Frequencies;
use crate::analysis::invariance::{is_set_outside, outermost_fixed};
use crate::analysis::size::block_size;
use crate::analysis::trips::Hotness;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::passes::loops::body::Body;
use crate::passes::{Context, Remark};
use crate::rtl::{BlockId, ExprId, Function, HashMap, HashSet, InstId, Reg};
use crate::target::Cost;

/// A part must be expected to run this often each time that its loop is entered.
const LEAST_RUNS: f64 = 2.0;
/// A flag costs a test, a branch and a register, so what it skips must cost more than this.
const FLAG_COST: f64 = 5.0 * Cost::SIMPLE.speed as f64;
/// For a part that costs less, the least share of the loop's work that is worth a search.
const LEAST_SHARE: f64 = 0.05;

/// A block, how often it runs each time that its loop is entered, and its invariant instructions.
type InvariantInsts = (BlockId, f64, Vec<InstId>);

pub(super) struct Planner<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: &'a Chains,
    frequencies: &'a Frequencies,
    finder: PartFinder<'a>,
    hotness: Option<Hotness>,
}

impl<'a> Planner<'a> {
    pub(super) fn new<'cx: 'a>(
        func: &'a Function,
        cx: &mut Context<'cx>,
        flow: &'a Flow,
        chains: &'a Chains,
        frequencies: &'a Frequencies,
    ) -> Self {
        let finder = PartFinder::new(func, flow, chains, cx.memory(func, flow, chains));
        Planner { func, flow, chains, frequencies, finder, hotness: None }
    }

    /// What to do to a loop, if anything. It is reported and paid for.
    pub(super) fn treat(&mut self, cx: &mut Context<'_>, id: LoopId, scope: Scope) -> Option<Treatment> {
        let (func, flow) = (self.func, self.flow);
        let preheader = flow.loops.preheader(func, &flow.cfg, id)?;
        let (mut invariants, mut regions, mut in_region) = (Vec::new(), Vec::new(), HashSet::default());
        for block in flow.loops.own_blocks(id) {
            if in_region.contains(&block) {
                continue;
            }
            let insts = self.finder.invariant_insts(block, id);
            let runs = self.frequencies.block(block) / self.frequencies.block(preheader);
            if runs < LEAST_RUNS {
                continue;
            } else if scope == Scope::All && !insts.is_empty() {
                invariants.push((block, runs, insts));
            }
            if let Some(site) = self.region_site(cx, id, block, runs, scope) {
                if let Part::Region { blocks, .. } = &site.part {
                    in_region.extend(blocks.iter().copied());
                }
                regions.push(site);
            }
        }
        if invariants.is_empty() && regions.is_empty() {
            return None;
        }
        self.make_safe(cx, id, &invariants)
            .or_else(|| self.move_best(cx, id, &invariants, &mut regions))
            .or_else(|| self.flag_costly(cx, id, &invariants, regions, preheader))
    }

    fn report(&self, cx: &mut Context<'_>, id: LoopId, inst: InstId, remark: impl FnOnce() -> Remark) {
        let (func, globals) = (self.func, cx.globals);
        cx.remark(func, || remark().in_loop(func, self.flow.loops.header(id)).about(func, globals, inst));
    }

    fn cost(&self, cx: &Context<'_>, inst: InstId) -> f64 {
        match self.func[inst].as_set() {
            Some((_, src)) if self.func[src].is_leaf() => 0.0,
            _ => cx.target.inst_cost(self.func, cx.globals, &self.func[inst]).speed.into(),
        }
    }

    /// Whether a register's value can be kept in another.
    fn can_keep(&self, cx: &Context<'_>, reg: Reg) -> bool {
        let mode = self.func[reg].mode();
        (mode.is_int() || mode.is_float()) && cx.target.can_copy(mode)
    }

    fn region_site(&self, cx: &mut Context<'_>, id: LoopId, block: BlockId, runs: f64, scope: Scope) -> Option<Site> {
        let (func, flow, chains) = (self.func, self.flow, self.chains);
        let part = match self.finder.region_after(block, id) {
            Ok(part) => part,
            Err(Obstacle::MayAlias(reader, writer)) if scope == Scope::InnerLoops => {
                let (code, reason) = writer.describe(func);
                let message = || format!("the code round it would be the same on each trip, but {reason}");
                self.report(cx, id, reader, || Remark::declined(code, message()));
                return None;
            }
            Err(_) => return None,
        };
        let Part::Region { blocks, join, .. } = &part else { return None };
        let inner = blocks.iter().rev().find(|&&inner| flow.loops.loop_of(inner) != Some(id));
        let insts = || blocks.iter().flat_map(|&inner| func[inner].insts.iter().map(move |&inst| (inner, inst)));
        let work: f64 = insts().map(|(inner, inst)| self.cost(cx, inst) * self.frequencies.block(inner)).sum();
        let cost = work / self.frequencies.block(block);
        if cost <= FLAG_COST || scope == Scope::InnerLoops && inner.is_none() {
            return None;
        }
        let liveness = cx.liveness(func);
        let mut results: Vec<Reg> =
            insts().flat_map(|(_, inst)| chains.defs(inst)).map(|def| chains[def].reg).collect();
        results.sort_unstable();
        results.dedup();
        results.retain(|&reg| liveness.is_live_in(flow, *join, reg));
        let subject = func.terminator(*inner.unwrap_or(&block));
        results.iter().all(|&reg| self.can_keep(cx, reg)).then_some(Site { block, part, subject, results, runs, cost })
    }

    fn insts_site(&self, cx: &Context<'_>, block: BlockId, runs: f64, insts: Vec<InstId>) -> Option<Site> {
        let (func, chains) = (self.func, self.chains);
        // Mere arithmetic is for `licm` to weigh.
        if insts.iter().all(|&inst| func[inst].as_plain_set().is_some_and(|(_, src)| func.is_speculatable(src))) {
            return None;
        }
        let results: Vec<Reg> = insts.iter().flat_map(|&inst| chains.defs(inst)).map(|def| chains[def].reg).collect();
        let subject = *insts.iter().max_by(|&&a, &&b| self.cost(cx, a).total_cmp(&self.cost(cx, b)))?;
        let cost = insts.iter().map(|&inst| self.cost(cx, inst)).sum();
        let can_keep = results.iter().all(|&reg| self.can_keep(cx, reg));
        can_keep.then_some(Site { block, part: Part::Insts(insts), subject, results, runs, cost })
    }

    /// The divisions whose operands are at hand before the loop. Each leaves as many loops as it can.
    fn make_safe(&self, cx: &mut Context<'_>, id: LoopId, invariants: &[InvariantInsts]) -> Option<Treatment> {
        let (func, flow, chains) = (self.func, self.flow, self.chains);
        let mut divisions = Vec::new();
        for &inst in invariants.iter().flat_map(|(_, _, insts)| insts) {
            if let Some((_, src)) = func[inst].as_plain_set()
                && func[src].op.is_division()
                && func[src].mode.is_int()
                && func.has_unsafe_division(src)
                && func[src].operands().iter().all(|&operand| func[operand].is_leaf())
                && is_set_outside(func, flow, chains, src, id)
                && !cx.for_size
                && let Some(preheader) =
                    flow.loops.preheader(func, &flow.cfg, outermost_fixed(func, flow, chains, src, id))
                && cx.allow("made safe")
            {
                self.report(cx, id, inst, || {
                    Remark::done("made-safe", "moved before the loop, in a form that cannot fail")
                });
                divisions.push((inst, preheader));
            }
        }
        (!divisions.is_empty()).then_some(Treatment::MakeSafe(divisions))
    }

    /// Moves the part that saves most before the loop, if a search for its first need is possible and pays.
    fn move_best(
        &mut self,
        cx: &mut Context<'_>,
        id: LoopId,
        invariants: &[InvariantInsts],
        regions: &mut Vec<Site>,
    ) -> Option<Treatment> {
        let (func, flow, frequencies) = (self.func, self.flow, self.frequencies);
        let header = flow.loops.header(id);
        let hotness = self.hotness.get_or_insert_with(|| Hotness::new(func, flow, frequencies));
        if func[header].hints.secondary || hotness.importance(id) == 0.0 {
            return None;
        }
        let work = hotness.work(id) * f64::from(Cost::SIMPLE.speed) * frequencies.trips(id) / frequencies.block(header);

        // Once one load of an address has run, `licm` can hoist the others too.
        let source = |inst: InstId| func[inst].as_set().map(|(_, src)| src);
        let mut all_runs: HashMap<ExprId, f64> = HashMap::default();
        for (_, runs, insts) in invariants {
            insts.iter().filter_map(|&inst| source(inst)).for_each(|src| *all_runs.entry(src).or_default() += runs);
        }
        let saving = |site: &Site| match &site.part {
            Part::Region { .. } => site.cost * site.runs,
            Part::Insts(insts) => insts
                .iter()
                .map(|&inst| self.cost(cx, inst) * source(inst).map_or(site.runs, |src| all_runs[&src]))
                .sum(),
        };
        let slices = invariants
            .iter()
            .filter_map(|(block, runs, insts)| self.insts_site(cx, *block, *runs, leading_insts(func, *block, insts)));
        let mut slices: Vec<Site> = slices.collect();
        let is_worthwhile = |site: &Site| site.cost > FLAG_COST || saving(site) >= LEAST_SHARE * work;
        let repeatable = self.repeatable_blocks(id);
        let can_restart = |site: &Site| self.can_restart(id, site, &repeatable);
        let sites =
            regions.iter().chain(&slices).enumerate().filter(|(_, site)| is_worthwhile(site) && can_restart(site));
        // Of equals the first is best, as the search for it is the shortest.
        let (best, _) = sites.min_by(|a, b| saving(b.1).total_cmp(&saving(a.1)))?;

        let site = regions.iter().chain(&slices).nth(best)?;
        let (body, search) = (Body::new(func, flow, id).ok()?, self.search_blocks(id, site.block)?);
        let size = search.iter().map(|&block| block_size(func, block)).sum();
        if body.is_convergent(func)
            || size > cx.target.limits().unswitch_size as usize
            || !cx.spend_growth(func, size)
            || !cx.allow("moved")
        {
            return None;
        }
        self.report(cx, id, site.subject, || match site.part {
            Part::Region { .. } => Remark::done("region-hoisted", "its whole region now runs once, before the loop"),
            Part::Insts(_) => Remark::done("first-need", "moved before the first trip that needs it"),
        });
        let site =
            if best < regions.len() { regions.swap_remove(best) } else { slices.swap_remove(best - regions.len()) };
        Some(Treatment::Move { site: Box::new(site), body, search })
    }

    /// Whether the instruction leaves a trip as it found it, so that the trip can be begun again.
    fn leaves_no_trace(&self, inst: InstId, carried: &HashSet<Reg>) -> bool {
        let sets_carried = self.chains.defs(inst).any(|def| carried.contains(&self.chains[def].reg));
        !sets_carried && is_repeatable(self.func, &self.func[inst])
    }

    /// The registers that the loop carries from trip to trip, and its own blocks that are reached only through
    /// instructions that [leave no trace](Planner::leaves_no_trace).
    fn repeatable_blocks(&self, id: LoopId) -> (HashSet<Reg>, HashSet<BlockId>) {
        let (func, Flow { cfg, loops, .. }, header) = (self.func, self.flow, self.flow.loops.header(id));
        let carried = self.chains.merges(header).iter().map(|&merge| self.chains[merge].reg).collect();
        let (mut reached, mut passed) = (HashSet::default(), HashSet::default());
        for block in loops.own_blocks(id) {
            if block == header || cfg.preds(block).iter().all(|pred| passed.contains(pred)) {
                reached.insert(block);
                if func[block].insts.iter().all(|&inst| self.leaves_no_trace(inst, &carried)) {
                    passed.insert(block);
                }
            }
        }
        (carried, reached)
    }

    /// Whether a trip can be begun again once it has run the part.
    fn can_restart(&self, id: LoopId, site: &Site, (carried, reached): &(HashSet<Reg>, HashSet<BlockId>)) -> bool {
        let (own, header) = (&self.func[site.block].insts, self.flow.loops.header(id));
        let leaves_no_trace = |&inst: &InstId| self.leaves_no_trace(inst, carried);
        reached.contains(&site.block)
            && match &site.part {
                Part::Insts(_) => site.block != header,
                Part::Region { blocks, .. } => {
                    own.iter().chain(blocks.iter().flat_map(|&block| &self.func[block].insts)).all(leaves_no_trace)
                }
            }
    }

    /// The blocks that a trip can get to without leaving `last`, if they hold no inner loop.
    fn search_blocks(&self, id: LoopId, last: BlockId) -> Option<Vec<BlockId>> {
        let Flow { cfg, loops, .. } = self.flow;
        let mut is_reached: HashSet<BlockId> = [loops.header(id)].into_iter().collect();
        let mut blocks = Vec::new();
        for &block in loops.blocks(id) {
            if !is_reached.contains(&block) {
                continue;
            } else if loops.loop_of(block) != Some(id) {
                return None;
            } else if block != last {
                is_reached.extend(cfg.succs(block).iter().copied());
            }
            blocks.push(block);
        }
        Some(blocks)
    }

    /// Puts a flag on each region, and on each run of adjacent instructions, that costs more than the flag.
    fn flag_costly(
        &self,
        cx: &mut Context<'_>,
        id: LoopId,
        invariants: &[InvariantInsts],
        regions: Vec<Site>,
        preheader: BlockId,
    ) -> Option<Treatment> {
        let are_adjacent = |a: &InstId, b: &InstId| self.chains.position(*a) + 1 == self.chains.position(*b);
        let mut sites = Vec::new();
        for (block, runs, insts) in invariants {
            sites.extend(
                insts.chunk_by(are_adjacent).filter_map(|run| self.insts_site(cx, *block, *runs, run.to_vec())),
            );
        }
        sites.retain(|site| site.cost > FLAG_COST);
        sites.extend(regions);
        sites.retain(|_| !cx.for_size && cx.allow("flagged"));
        for site in &sites {
            self.report(cx, id, site.subject, || match site.part {
                Part::Region { .. } => {
                    Remark::done("region-kept", "its whole region now runs only on the first trip that needs it")
                }
                Part::Insts(_) => Remark::done("kept", "it is now computed at first need, and kept for later trips"),
            });
        }
        (!sites.is_empty()).then_some(Treatment::Flag { sites, preheader })
    }
}
