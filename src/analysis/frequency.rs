//! How often blocks run, from branch weights or static heuristics, after Wu and Larus ("Static
//! Branch Frequency and Program Profile Analysis", 1994). Irreducible cycles count as one trip.

use crate::cfg::{Cfg, Flow, LoopId};
use crate::rtl::{BlockId, Cond, Function, IdLists, IdMap, InstKind, Op};

/// How many times likelier a guard is to enter its loop than to skip it.
const ENTER_ODDS: f64 = 4.0;
/// How many times likelier two values are to differ than to be equal.
const DIFFER_ODDS: f64 = 1.6;
/// A switch with so few cases picks out special values, and its default is this many times likelier than each.
const FEW_CASES: usize = 3;
const DEFAULT_ODDS: f64 = 3.0;
/// The weight of an edge that leads only to the abnormal end of the program.
const DOOMED: f64 = 1.0 / 65536.0;
const MAX_TRIPS: f64 = 1e6;
/// Inside loops this hot, further loops count two trips at most, so that deep nests stay finite.
const DAMPING_FROM: f64 = 1e100;
const LEAST: f64 = 1e-30;
const MOST: f64 = 1e250;

/// Estimated executions of each block for one call of the function.
#[derive(Clone, Debug)]
pub struct Frequencies {
    blocks: IdMap<BlockId, f64>,
    /// In the order of each block's successors.
    probabilities: IdLists<BlockId, f64>,
    trips: IdMap<LoopId, f64>,
}

impl Frequencies {
    /// How many times likelier it is to stay in a loop than to take one of its exits.
    pub(crate) const STAY_ODDS: u32 = 10;

    /// Estimates every reachable block, in about linear time.
    pub fn new(func: &Function, flow: &Flow) -> Frequencies {
        let mut this = Frequencies {
            blocks: IdMap::filled(func.block_bound(), 0.0),
            probabilities: probabilities(func, flow),
            trips: IdMap::filled(flow.loops.len(), 1.0),
        };
        let entries = this.distribute(func, flow);
        let loops = &flow.loops;
        for &block in loops.order() {
            let scale = |id: Option<LoopId>| id.map_or(1.0, |id| this.blocks[loops.header(id)]);
            let frequency = match loops.headed_by(block) {
                Some(id) => {
                    let entered = entries[id] * scale(loops.parent(id));
                    entered * if entered > DAMPING_FROM { this.trips[id].min(2.0) } else { this.trips[id] }
                }
                None => this.blocks[block] * scale(loops.loop_of(block)),
            };
            this.blocks[block] = frequency.clamp(LEAST, MOST);
        }
        this
    }

    /// Gives each block its share of one trip of its innermost loop, and returns for each loop its
    /// entries per trip of the loop around it.
    fn distribute(&mut self, func: &Function, Flow { cfg, loops, .. }: &Flow) -> IdMap<LoopId, f64> {
        let mut entries = IdMap::filled(loops.len(), 0.0);
        // For each open loop, where the trip ends: at its header again, or outside.
        let mut open: Vec<(LoopId, Vec<(BlockId, f64)>)> = Vec::new();
        let mut sent = Vec::new();
        self.blocks[func.entry()] = 1.0;
        for &block in loops.order() {
            if let Some(id) = loops.headed_by(block) {
                entries[id] = std::mem::replace(&mut self.blocks[block], 1.0);
                open.push((id, Vec::new()));
            }
            let shares = self.probabilities[block].iter().map(|probability| probability * self.blocks[block]);
            sent.extend(cfg.succs(block).iter().copied().zip(shares));
            loop {
                for (target, share) in sent.drain(..) {
                    match open.last_mut() {
                        Some((id, ends)) if !loops.contains(*id, target) || loops.header(*id) == target => {
                            ends.push((target, share));
                        }
                        _ if loops.place(target) > loops.place(block) => self.blocks[target] += share,
                        _ => {}
                    }
                }
                let Some((id, mut ends)) = open.pop_if(|(id, _)| loops.blocks(*id).last() == Some(&block)) else {
                    break;
                };
                ends.retain(|end| end.0 != loops.header(id));
                let leaving = ends.iter().map(|end| end.1).sum::<f64>().max(LEAST);
                self.trips[id] = (1.0 / leaving).clamp(1.0, MAX_TRIPS);
                ends.sort_by_key(|end| loops.place(end.0));
                for same in ends.chunk_by(|a, b| a.0 == b.0) {
                    sent.push((same[0].0, same.iter().map(|end| end.1).sum::<f64>() / leaving * entries[id]));
                }
            }
        }
        entries
    }

    /// How often the block runs: positive and finite, or 0 if it is unreachable.
    #[inline]
    pub fn block(&self, block: BlockId) -> f64 {
        self.blocks[block]
    }

    /// The chance of going to each of the block's [successors](crate::cfg::Cfg::succs).
    pub fn probabilities(&self, block: BlockId) -> &[f64] {
        &self.probabilities[block]
    }

    /// The chance that `from` goes to `to`. Takes time in proportion to its successors.
    pub fn probability(&self, flow: &Flow, from: BlockId, to: BlockId) -> f64 {
        flow.cfg.succs(from).iter().position(|&next| next == to).map_or(0.0, |index| self.probabilities[from][index])
    }

    /// How often the loop's header runs each time that the loop is entered; at least 1.
    pub fn trips(&self, id: LoopId) -> f64 {
        self.trips[id]
    }
}

/// The *doomed* blocks: those from which every path ends in `unreachable`, as the report of a failure does.
/// `simplify-cfg` puts that after each call that never returns. One that has a handler counts as an end too. A
/// `resume` does not: it is the usual end of a clean-up, whose loops would otherwise seem endless.
pub(crate) fn doomed_blocks(func: &Function, cfg: &Cfg) -> IdMap<BlockId, bool> {
    let mut doomed = IdMap::filled(func.block_bound(), false);
    for &block in cfg.rpo().iter().rev() {
        let succs = cfg.succs(block);
        let ends_here = func[func.terminator(block)].kind == InstKind::Unreachable && !func.resumes_in(block);
        doomed[block] =
            ends_here || func.throws_in(block) || !succs.is_empty() && succs.iter().all(|&next| doomed[next]);
    }
    doomed
}

/// Whether a few jumps lead from a block to `unreachable`. This finds most [doomed](doomed_blocks) blocks,
/// and needs no analysis.
pub(crate) fn is_failure(func: &Function, block: BlockId) -> bool {
    const MOST_JUMPS: usize = 4;
    let end = |block: BlockId| &func[func.terminator(block)].kind;
    let onward = |&block: &BlockId| if let InstKind::Jump(next) = *end(block) { Some(next) } else { None };
    let fails = |block: BlockId| *end(block) == InstKind::Unreachable || func.throws_in(block);
    std::iter::successors(Some(block), onward).take(1 + MOST_JUMPS).any(fails)
}

/// How many times likelier the weights of a block's branch make its other side than `to`, if it has weights.
pub(crate) fn odds_against(func: &Function, from: BlockId, to: BlockId) -> Option<f64> {
    let InstKind::Branch { targets, weights: Some(weights), .. } = func[func.terminator(from)].kind else {
        return None;
    };
    let side = targets.iter().position(|&target| target == to)?;
    Some(f64::from(weights[1 - side]) / f64::from(weights[side]).max(DOOMED))
}

fn probabilities(func: &Function, flow: &Flow) -> IdLists<BlockId, f64> {
    let Flow { cfg, loops, .. } = flow;
    let doomed = doomed_blocks(func, cfg);
    let mut weight_of = IdMap::filled(func.block_bound(), 0.0);
    let mut pairs = Vec::with_capacity(cfg.rpo().len() * 2);
    for &block in cfg.rpo() {
        let succs = cfg.succs(block);
        if let [_] = succs {
            pairs.push((block, 1.0));
            continue;
        }
        let terminator = &func[func.terminator(block)];
        let given: &[u32] = match &terminator.kind {
            InstKind::Branch { weights: Some(weights), .. } => weights,
            InstKind::Switch(switch) => &switch.weights,
            _ => &[],
        };
        let mut index = 0;
        terminator.for_each_target(|target| {
            weight_of[target] += match given.get(index) {
                Some(&weight) => f64::from(weight).max(DOOMED),
                None if doomed[target] => DOOMED,
                None if loops.loop_of(block).is_some_and(|id| !loops.contains(id, target)) => {
                    1.0 / f64::from(Frequencies::STAY_ODDS)
                }
                None => match terminator.kind {
                    InstKind::Branch { .. } if enters_loop(flow, block, target) => ENTER_ODDS,
                    InstKind::Branch { condition, .. } if is_inequality(func[condition].op, index == 0) => DIFFER_ODDS,
                    // The default comes last.
                    InstKind::Switch(ref switch) if index == switch.cases.len() && index <= FEW_CASES => DEFAULT_ODDS,
                    _ => 1.0,
                },
            };
            index += 1;
        });
        let total: f64 = succs.iter().map(|&next| weight_of[next]).sum();
        pairs.extend(succs.iter().map(|&next| (block, std::mem::take(&mut weight_of[next]) / total)));
    }
    IdLists::group(func.block_bound(), pairs.iter().copied())
}

/// Whether the edge leads to a new loop, at once or through its preheader.
fn enters_loop(Flow { cfg, loops, .. }: &Flow, from: BlockId, to: BlockId) -> bool {
    let is_new_header = |block: BlockId| loops.headed_by(block).is_some_and(|id| !loops.contains(id, from));
    is_new_header(to) || cfg.preds(to).len() == 1 && matches!(*cfg.succs(to), [next] if is_new_header(next))
}

/// Whether this outcome of the condition means that two values differ.
fn is_inequality(condition: Op, outcome: bool) -> bool {
    match condition {
        Op::Cmp(cond) | Op::Test(cond) => matches!(if outcome { cond } else { cond.inverse() }, Cond::Ne | Cond::FUne),
        _ => false,
    }
}
