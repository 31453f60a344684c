//! What each way out of a switch does, if that is only to give constants to the phis of one block.

use crate::cfg::Flow;
use crate::dataflow::Chains;
use crate::rtl::{BlockId, ClobberSet, ExprId, Function, Globals, HashMap, IndexMap, InstKind, Mode, Reg, Switch};

/// The most instructions in an arm, and the most that are searched before the switch for what it leaves in a phi.
const LONGEST_ARM: usize = 16;

/// The constant for each of [`Arms::regs`].
pub(super) type Row = Vec<ExprId>;

pub(super) struct Arms {
    /// Where most of them meet.
    pub(super) join: BlockId,
    /// The registers that they set, each with the value that they all add their constants to.
    pub(super) regs: Vec<(Reg, Option<ExprId>)>,
    rows: HashMap<BlockId, Row>,
}

/// One way out, up to where it meets others.
struct Arm {
    join: BlockId,
    /// The leaves that it gives to registers that are not SSA.
    sets: Vec<(Reg, ExprId)>,
    /// Its own sums of an SSA leaf and a constant.
    sums: Vec<(Reg, ExprId)>,
}

impl Arm {
    /// A block that does more than that is where the way ends.
    fn new(func: &Function, flow: &Flow, chains: &Chains, start: BlockId) -> Arm {
        Arm::through(func, flow, chains, start).unwrap_or(Arm { join: start, sets: Vec::new(), sums: Vec::new() })
    }

    fn through(func: &Function, flow: &Flow, chains: &Chains, block: BlockId) -> Option<Arm> {
        let (&last, body) = func[block].insts.split_last()?;
        let InstKind::Jump(join) = func[last].kind else { return None };
        // What a block defines could be read beyond it if it dominated the join.
        if body.len() > LONGEST_ARM || func[last].clobbers != ClobberSet::EMPTY || flow.doms.dominates(block, join) {
            return None;
        }
        let mut arm = Arm { join, sets: Vec::new(), sums: Vec::new() };
        for &inst in body {
            let (dest, src) = func[inst].as_plain_set()?;
            let (base, _) = func.split_offset(src);
            let is_own = func.as_reg(base).is_some_and(|reg| arm.sums.iter().any(|sum| sum.0 == reg));
            if !func[base].is_leaf() || !chains.is_ssa_tree(func, src) || func[dest].is_hard() {
                return None;
            } else if !chains.is_ssa(dest) && base == src {
                arm.sets.push((dest, src));
            } else if chains.is_ssa(dest) && !is_own {
                arm.sums.push((dest, src));
            } else {
                return None;
            }
        }
        Some(arm)
    }

    /// What the arm leaves in a register: a leaf or a sum.
    fn value(&self, func: &Function, chains: &Chains, switch_block: BlockId, reg: Reg) -> ExprId {
        if let Some(&(_, leaf)) = self.sets.iter().rfind(|set| set.0 == reg) {
            return self.sums.iter().find(|sum| func.reg(sum.0) == leaf).map_or(leaf, |sum| sum.1);
        }
        let mut before = func[switch_block].insts.iter().rev().take(LONGEST_ARM);
        let last_set = before.find(|&&inst| chains.defs(inst).any(|value| chains[value].reg == reg));
        let leaf = last_set.and_then(|&inst| func[inst].as_plain_set()).map(|(_, src)| src);
        leaf.filter(|&leaf| func[leaf].is_leaf() && chains.is_ssa_tree(func, leaf)).unwrap_or(func.reg(reg))
    }
}

/// The key with the most cases, and of those the first.
fn commonest<K: std::hash::Hash + Eq>(keys: impl Iterator<Item = K>) -> Option<K> {
    let mut counts: IndexMap<K, usize> = IndexMap::default();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts.into_iter().rev().max_by_key(|entry| entry.1).map(|entry| entry.0)
}

impl Arms {
    /// `None` unless some cases pick different constants.
    pub(super) fn new(
        func: &mut Function,
        globals: &Globals,
        flow: &Flow,
        chains: &Chains,
        block: BlockId,
        switch: &Switch,
    ) -> Option<Arms> {
        let succs = flow.cfg.succs(block).iter();
        let mut arms: IndexMap<BlockId, Arm> = succs.map(|&to| (to, Arm::new(func, flow, chains, to))).collect();
        let join = commonest(switch.cases.iter().map(|case| arms[&case.1].join))?;
        arms.retain(|_, arm| arm.join == join);
        let mut regs: Vec<Reg> = arms.values().flat_map(|arm| &arm.sets).map(|set| set.0).collect();
        regs.sort_unstable();
        regs.dedup();
        if regs.len() > LONGEST_ARM {
            return None;
        }

        let mut picks: HashMap<BlockId, (Vec<Option<ExprId>>, Row)> = HashMap::default();
        for (&start, arm) in &arms {
            let values: Vec<ExprId> = regs.iter().map(|&reg| arm.value(func, chains, block, reg)).collect();
            picks.insert(start, values.into_iter().map(|value| base_and_constant(func, globals, value)).unzip());
        }
        let bases = commonest(switch.cases.iter().filter_map(|case| Some(&picks.get(&case.1)?.0)))?.clone();
        let alike = picks.into_iter().filter(|(_, pick)| pick.0 == bases);
        let rows: HashMap<BlockId, Row> = alike.map(|(start, pick)| (start, pick.1)).collect();
        let any = rows.values().next()?;
        let differ = rows.values().any(|row| row != any);
        differ.then(|| Arms { join, regs: regs.into_iter().zip(bases).collect(), rows })
    }

    /// How many of them pick constants.
    pub(super) fn count(&self) -> usize {
        self.rows.len()
    }

    /// The constants that an edge to this block picks.
    pub(super) fn row(&self, target: BlockId) -> Option<&Row> {
        self.rows.get(&target)
    }
}

/// Splits a value into what cannot be in a table and what can.
fn base_and_constant(func: &mut Function, globals: &Globals, value: ExprId) -> (Option<ExprId>, ExprId) {
    let is_shared = func.as_symbol_offset(value).is_none_or(|(symbol, _)| !globals[symbol].thread_local);
    if func.is_pool_entry(value) && is_shared {
        return (None, value);
    }
    let (base, offset) = func.split_offset(value);
    // Only an integer has an offset, so for anything else all arms have the same stand-in.
    let mode = if func[base].mode.is_int() { func[base].mode } else { Mode::I32 };
    (Some(base), func.int(mode, offset))
}
