//! Gathers the remarks and the measures of one function by the input's loops.

use super::finding::{self, Finding};
use super::heat::Weights;
use super::leftovers;
use super::lineage::Lineage;
use super::wording::{Wording, position};
use super::work::{ClassNeed, Measures, Priced, Traffic};
use crate::analysis::Frequencies;
use crate::analysis::moves::Move;
use crate::cfg::{Flow, LoopId};
use crate::interp::Profile;
use crate::passes::{Remark, Verdict};
use crate::rtl::{BlockId, Function, Globals, Id, IdMap, Origin, VectorHint};
use crate::target::Target;

/// The moves of a function, or why the backend refuses it.
pub(super) type Allocation = Result<Vec<Move>, String>;

pub(super) struct FunctionStory {
    pub name: String,
    pub before: Function,
    pub after: Function,
    /// What the backend was given, if it follows. `after` is the same without the copies that stand for phis.
    pub allocated: Option<(Function, Allocation)>,
    pub lineage: Lineage,
    pub remarks: Vec<Remark>,
    /// By the index of the input's loop: outer loops come before those inside them.
    pub loops: Vec<LoopStory>,
    /// What belongs to no loop.
    pub findings: Vec<Finding>,
}

pub(super) struct LoopStory {
    pub id: LoopId,
    pub origin: Origin,
    /// Its source position, or else its header's name.
    pub place: String,
    /// Its share of the whole cost, from 0 to 1, without its inner loops.
    pub share: f64,
    /// In a run: the part of that which went to remainders and fallbacks.
    pub secondary_part: f64,
    /// In a run, if a loop is left: those of the loops that it has become.
    pub trips: Option<f64>,
    pub before: Measures,
    /// Of the version that is meant to do most of the work, if one is left.
    pub after: Option<Measures>,
    /// If registers were allocated, and a loop is left.
    pub traffic: Option<Traffic>,
    /// How many loops it has become, remainders and fallbacks included.
    pub versions: usize,
    pub findings: Vec<Finding>,
}

/// How often a function runs.
#[derive(Clone, Copy)]
pub(super) enum Heat<'a> {
    Calls { calls: f64, is_profiled: bool },
    Run(&'a Profile),
}

/// One of the loops that a loop of the input has become.
struct Version {
    id: LoopId,
    header: BlockId,
    is_secondary: bool,
    /// How many of the input's trips one of its own makes.
    factor: f64,
    measures: Measures,
}

impl LoopStory {
    /// Each class that the loop uses, with the number of registers that it needs afterwards.
    pub fn registers(&self) -> impl Iterator<Item = (&ClassNeed, u32)> {
        let after = |index: usize| self.after.as_ref().map_or(0, |after| after.registers[index].needed);
        let classes = self.before.registers.iter().enumerate().map(move |(index, before)| (before, after(index)));
        classes.filter(|&(before, after)| before.needed.max(after) > 0)
    }
}

impl FunctionStory {
    pub fn wording<'w>(&'w self, globals: &'w Globals) -> Wording<'w> {
        let allocated = self.allocated.as_ref().map(|(func, _)| func);
        Wording::new(globals, &self.before, &self.after, allocated, &self.lineage)
    }

    /// Fills in the loops, with their costs in the place of their shares. Returns the cost outside loops.
    pub fn tell(&mut self, globals: &Globals, target: &Target, heat: Heat<'_>) -> f64 {
        let (lineage, flow) = (&self.lineage, Flow::new(&self.after));
        if self.allocated.is_none() {
            let copies = leftovers::invariant_copies(&self.after, &flow, globals, &self.remarks);
            self.remarks.extend(copies);
        }
        let mut by_loop: IdMap<LoopId, Vec<&Remark>> = IdMap::default();
        let mut homeless = Vec::new();
        for remark in &self.remarks {
            lineage.loop_of(remark).map_or(&mut homeless, |id| &mut by_loop[id]).push(remark);
        }
        let frequencies = [Frequencies::new(&self.before, &lineage.flow), Frequencies::new(&self.after, &flow)];
        let priced = |func, flow, frequencies| Priced {
            func,
            flow,
            frequencies,
            globals,
            target: target.for_function(func, globals).unwrap_or(target),
        };
        let (input, output) =
            (priced(&self.before, &lineage.flow, &frequencies[0]), priced(&self.after, &flow, &frequencies[1]));
        let versions = versions(output, lineage, &by_loop);
        let moves = self.allocated.as_ref().and_then(|(_, allocation)| allocation.as_deref().ok());
        let mut moves_in: IdMap<LoopId, Vec<&Move>> = IdMap::default();
        for each in moves.unwrap_or_default() {
            output.loop_of(each).into_iter().for_each(|id| moves_in[id].push(each));
        }
        let spent = match heat {
            Heat::Run(profile) => output.spent(lineage, Weights::Counted(profile), moves),
            Heat::Calls { .. } => Default::default(),
        };

        let wording = self.wording(globals);
        let (findings, mut loops) = (finding::gather(&wording, &homeless, &[], 0), Vec::new());
        for (id, before) in lineage.flow.loops.all().zip(input.measures()) {
            let versions = &versions[id.index()][..];
            let main = versions
                .iter()
                .max_by(|a, b| b.is_secondary.cmp(&a.is_secondary).then(a.measures.load.total_cmp(&b.measures.load)));
            let after = main.map(|main| Measures { cost: main.measures.cost / main.factor, ..main.measures.clone() });
            let trips_of = |versions: &[Version], weights: Weights<'_>| {
                versions.iter().map(|version| weights.of(version.header, None)).sum::<f64>()
            };
            // A run knows which versions did the work. Without one, it is taken to be the main one.
            let (working, weights) = match heat {
                Heat::Run(profile) if trips_of(versions, Weights::Counted(profile)) > 0.0 => {
                    (versions, Weights::Counted(profile))
                }
                _ => (main.map_or(&[][..], std::slice::from_ref), Weights::Estimated(&frequencies[1], &flow)),
            };
            let traffic = (moves.is_some() && main.is_some()).then(|| {
                let moves = working.iter().flat_map(|version| &moves_in[version.id]).copied();
                Traffic::new(&self.after, moves, weights, trips_of(working, weights))
            });
            let (share, trips) = match heat {
                Heat::Run(profile) => (spent.loops[id][0], main.map(|_| trips_of(versions, Weights::Counted(profile)))),
                Heat::Calls { calls, is_profiled } => {
                    let added = traffic.as_ref().zip(main).map_or(0.0, |(traffic, main)| traffic.cost() / main.factor);
                    // With the few trips that an estimate assumes, a well optimised loop would rank below its own set-up.
                    let cost = after.as_ref().filter(|_| is_profiled).unwrap_or(&before).cost + added;
                    (calls * before.trips * cost, None)
                }
            };

            let origin = loop_origin(&self.before, &lineage.flow, id);
            let depth = self.before.inlined_calls(origin).len();
            let secondary: Vec<BlockId> =
                versions.iter().filter(|each| each.is_secondary).map(|each| each.header).collect();
            let mut findings = traffic.as_ref().map_or_else(Vec::new, |traffic| wording.spills(traffic));
            findings.extend(finding::gather(&wording, &by_loop[id], &secondary, depth));
            let header = lineage.flow.loops.header(id);
            let place = match origin.line {
                0 => format!("block {}", self.before.show(globals, header)),
                line => position(globals, origin.file, line),
            };
            let secondary_part = spent.loops[id][1] / spent.loops[id][0].max(f64::MIN_POSITIVE);
            debug_assert_eq!(id.index(), loops.len());
            let versions = versions.len();
            loops.push(LoopStory {
                id,
                origin,
                place,
                share,
                secondary_part,
                trips,
                before,
                after,
                traffic,
                versions,
                findings,
            });
        }
        let forest = &lineage.flow.loops;
        let outside = match heat {
            Heat::Run(_) => spent.outside,
            Heat::Calls { calls, .. } => {
                calls * input.load(forest.order().iter().copied().filter(|&at| forest.loop_of(at).is_none()))
            }
        };
        (self.findings, self.loops) = (findings, loops);
        outside
    }
}

/// For each loop of the input.
fn versions(output: Priced<'_>, lineage: &Lineage, remarks: &IdMap<LoopId, Vec<&Remark>>) -> Vec<Vec<Version>> {
    let mut versions: Vec<Vec<Version>> = lineage.flow.loops.all().map(|_| Vec::new()).collect();
    for (id, measures) in output.flow.loops.all().zip(output.measures()) {
        let header = output.flow.loops.header(id);
        let Some(original) = lineage.original(header) else { continue };
        let hints = output.func[header].hints;
        let lanes = if hints.secondary { 1.0 } else { lanes_in_step(output, lineage, remarks, id) };
        let remarks = &remarks[original];
        let is_here = |remark: &&&Remark| remark.site.as_ref().is_some_and(|site| site.header == header);
        let unrolled: f64 = remarks.iter().filter(is_here).filter_map(|remark| unroll_factor(remark)).product();
        // The remark is about the loop that the groups now stand in front of.
        let is_groups = hints.vectorize == VectorHint::Disable && !hints.secondary;
        let width = remarks.iter().find_map(|remark| vector_width(remark)).filter(|_| is_groups);
        let factor = unrolled * width.unwrap_or(1.0) * lanes;
        versions[original.index()].push(Version { id, header, is_secondary: hints.secondary, factor, measures });
    }
    versions
}

/// How many trips of the loops around it, or of itself, a loop serves at once because they were jammed or vectorised.
fn lanes_in_step(output: Priced<'_>, lineage: &Lineage, remarks: &IdMap<LoopId, Vec<&Remark>>, id: LoopId) -> f64 {
    let loops = &output.flow.loops;
    // The nest that is left for the last trips has these hints too, but no domain.
    let makes_groups = |&header: &BlockId| {
        let hints = output.func[header].hints;
        hints.vectorize == VectorHint::Disable && hints.alias_domain.is_some()
    };
    let headers = loops.ancestors(Some(id)).map(|around| loops.header(around)).filter(makes_groups);
    let mut originals: Vec<LoopId> = headers.filter_map(|header| lineage.original(header)).collect();
    originals.dedup();
    let lanes = |remark: &&Remark| match (remark.pass, remark.code) {
        ("jam", "jammed") => figure(remark, "factor"),
        ("vectorize-outer", "vectorized") => figure(remark, "width"),
        _ => None,
    };
    originals.into_iter().filter_map(|original| remarks[original].iter().find_map(lanes)).product()
}

fn figure(remark: &Remark, wanted: &str) -> Option<f64> {
    remark.figures.iter().find(|&&(name, _)| name == wanted).map(|&(_, value)| value)
}

fn unroll_factor(remark: &Remark) -> Option<f64> {
    if remark.verdict == Verdict::Done && remark.pass != "jam" { figure(remark, "factor") } else { None }
}

fn vector_width(remark: &Remark) -> Option<f64> {
    if (remark.pass, remark.code) == ("vectorize", "vectorized") { figure(remark, "width") } else { None }
}

/// Compilers place a loop's back edge at its `for` or `while`. Code that was inlined into the loop is passed over.
fn loop_origin(func: &Function, flow: &Flow, id: LoopId) -> Origin {
    let latches = flow.loops.latches(&flow.cfg, id).map(|latch| func.terminator(latch));
    let branches = flow.loops.own_blocks(id).map(|block| func.terminator(block));
    let insts = latches.chain(func[flow.loops.header(id)].insts.iter().copied()).chain(branches);
    let origins = insts.map(|inst| func[inst].origin).filter(|origin| origin.line != 0);
    origins.min_by_key(|&origin| func.inlined_calls(origin).len()).unwrap_or_default()
}
