//! Turns each switch into a balanced tree of comparisons, with jump tables where cases are dense, and tests of
//! the bits of a word where they are close and lead to few blocks.

use crate::passes::Context;
use crate::rtl::{
    BlockId, Cond, Expr, ExprId, Flags, Function, HashMap, IndexMap, Inst, InstKind, Mode, Op, Origin, Switch,
};

/// A table may have this many entries for each run of cases in it.
const SPARSEST_TABLE: i128 = 10;
/// This many clusters are tested one after another rather than halved.
const LONGEST_CHAIN: usize = 3;
/// A table starts at 0 if that wastes no more entries than this, which saves a subtraction.
const MOST_PADDING: i64 = 64;

/// For one, two and three targets, the fewest runs that are quicker as tests of bits than as comparisons.
const FEWEST_RUNS_FOR_BITS: [usize; 3] = [3, 5, 6];

/// Consecutive values that lead to one block.
#[derive(Clone, Copy)]
struct Run {
    first: i64,
    last: i64,
    target: BlockId,
    weight: u64,
}

/// One run, or the runs of one table or of one word of bits.
type Cluster<'a> = &'a [Run];

/// Returns whether the function had a switch.
pub(super) fn lower(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let (mut changed, mut estimates) = (false, None);
    for place in 0..func.layout().len() {
        let block = func.layout()[place];
        let id = func.terminator(block);
        let InstKind::Switch(switch) = &func[id].kind else { continue };
        let mut switch = switch.clone();
        // The first switch is met before anything is edited.
        let (flow, frequencies) = estimates.get_or_insert_with(|| (cx.flow(func), cx.frequencies(func)));
        if switch.weights.is_empty() {
            switch.weights = estimated_weights(&switch, flow.cfg.succs(block), frequencies.probabilities(block));
        }
        let default_is_dead = func.is_dead_end(switch.default);

        // The switch becomes the set of its value, so that its clobbers and its trap stay in place.
        let (mode, origin) = (func[switch.value].mode, func[id].origin);
        let wide = mode.max(Mode::I32);
        let src = if mode == wide { switch.value } else { func.convert(Op::ZExt, wide, switch.value) };
        let value = if func.as_reg(src).is_some() && func[func[id].clobbers].is_empty() {
            func.retain_insts(block, |inst, _| inst != id);
            src
        } else {
            let reg = func.new_reg(wide);
            func[id].kind = Inst::set(reg, src).kind;
            func.reg(reg)
        };
        let runs = runs_of(&switch, mode);
        let default_weight = switch.weights.last().map_or(1, |&weight| weight.into());
        let word = cx.target.widest_int();
        let word = [Op::LShr, Op::And].iter().all(|&op| cx.target.has_op(op, word)).then_some(word);
        let has_tables = !cx.globals[func.symbol].attributes.no_jump_tables && cx.target.grammar.has_tables();
        let fewest = has_tables.then(|| cx.target.limits().min_jump_table_cases.max(2) as usize);
        let mut tree = Tree { func, value, origin, default: switch.default, default_weight, default_is_dead, word };
        tree.build(block, &clusters_of(&runs, fewest, word));
        cx.count("switches", 1);
        changed = true;
    }
    changed
}

/// Weights by which the branches keep the chances that the switch had of going to its successors.
fn estimated_weights(switch: &Switch, successors: &[BlockId], chances: &[f64]) -> Vec<u32> {
    const WHOLE: f64 = 1024.0;
    let mut shares: HashMap<BlockId, (f64, f64)> =
        successors.iter().zip(chances).map(|(&to, &chance)| (to, (chance, 0.0))).collect();
    // Cases that go where the default does are not tested.
    let targets = switch.cases.iter().map(|case| case.1);
    for target in targets.clone().filter(|&target| target != switch.default).chain([switch.default]) {
        shares.entry(target).or_default().1 += 1.0;
    }
    targets
        .chain([switch.default])
        .map(|target| (WHOLE * shares[&target].0 / shares[&target].1).ceil() as u32)
        .collect()
}

/// The cases in rising order. Those of a narrow mode are zero-extended.
fn runs_of(switch: &Switch, mode: Mode) -> Vec<Run> {
    let run = |(index, &(value, target)): (usize, &(i64, BlockId))| {
        let value = if mode < Mode::I32 { mode.unsigned(value) as i64 } else { value };
        Run { first: value, last: value, target, weight: switch.weights.get(index).map_or(1, |&weight| weight.into()) }
    };
    let mut runs: Vec<Run> =
        switch.cases.iter().enumerate().map(run).filter(|run| run.target != switch.default).collect();
    runs.sort_by_key(|run| run.first);
    runs.dedup_by(|next, run| {
        let continues = run.target == next.target && run.last + 1 == next.first;
        if continues {
            (run.last, run.weight) = (next.last, run.weight + next.weight);
        }
        continues
    });
    runs
}

/// A table needs the `fewest` runs, if there may be any. Bits are tested in the mode `word`, if they may be.
fn clusters_of(mut runs: &[Run], fewest: Option<usize>, word: Option<Mode>) -> Vec<Cluster<'_>> {
    let mut clusters = Vec::new();
    while !runs.is_empty() {
        let in_table = fewest.map_or(0, |fewest| runs_in_table(runs, fewest));
        let (cluster, rest) = runs.split_at(in_table.max(runs_in_word(runs, word)).max(1));
        clusters.push(cluster);
        runs = rest;
    }
    clusters
}

/// How many of the first runs make a table; 0 if they make none.
fn runs_in_table(runs: &[Run], fewest: usize) -> usize {
    // The first few runs are allowed the room of a whole table, as dense ones may follow.
    let is_dense = |&(index, run): &(usize, &Run)| {
        i128::from(run.last) - i128::from(runs[0].first) < SPARSEST_TABLE * (index + 1).max(2 * fewest) as i128
    };
    let dense = runs.iter().enumerate().take_while(is_dense).count();
    if dense >= fewest { dense } else { 0 }
}

/// The same for a word of bits.
fn runs_in_word(runs: &[Run], word: Option<Mode>) -> usize {
    let width = word.map_or(0, |word| i128::from(word.bits()));
    let (mut targets, mut best) = (Vec::new(), 0);
    for (index, run) in runs.iter().enumerate() {
        if !targets.contains(&run.target) {
            targets.push(run.target);
        }
        let Some(&fewest) = FEWEST_RUNS_FOR_BITS.get(targets.len() - 1) else { break };
        if i128::from(run.last) - i128::from(runs[0].first) >= width {
            break;
        } else if index + 1 >= fewest {
            best = index + 1;
        }
    }
    best
}

fn weight_of(clusters: &[Cluster<'_>]) -> u64 {
    clusters.iter().copied().flatten().map(|run| run.weight).sum()
}

struct Tree<'a> {
    func: &'a mut Function,
    value: ExprId,
    origin: Origin,
    default: BlockId,
    default_weight: u64,
    default_is_dead: bool,
    word: Option<Mode>,
}

impl Tree<'_> {
    /// Ends `block` with the tests for these clusters. It recurses on halves, so not deeply.
    fn build(&mut self, mut block: BlockId, clusters: &[Cluster<'_>]) {
        if clusters.len() > LONGEST_CHAIN {
            let (low, high) = clusters.split_at(clusters.len() / 2);
            let sides = [self.func.new_block(), self.func.new_block()];
            let is_low = self.compare(Cond::Lt, self.value, high[0][0].first);
            self.branch(block, is_low, sides, [weight_of(low), weight_of(high)]);
            self.build(sides[0], low);
            return self.build(sides[1], high);
        }
        if clusters.is_empty() {
            self.func.push(block, Inst::jump(self.default).at(self.origin));
        }
        let mut chain = clusters.to_vec();
        chain.sort_by_key(|&cluster| std::cmp::Reverse(weight_of(&[cluster])));
        for (index, cluster) in chain.iter().enumerate() {
            let rest = &chain[index + 1..];
            let next = if rest.is_empty() { self.default } else { self.func.new_block() };
            let miss = (!rest.is_empty() || !self.default_is_dead).then_some(next);
            self.test(block, cluster, miss, weight_of(rest) + self.default_weight);
            block = next;
        }
    }

    /// Ends `block` with the test for one cluster. Without a block for a `miss`, there is none.
    fn test(&mut self, block: BlockId, cluster: Cluster<'_>, miss: Option<BlockId>, miss_weight: u64) {
        let (mut first, last) = (cluster[0].first, cluster[cluster.len() - 1].last);
        let is_table = cluster.len() > 1;
        let word = self.word.filter(|_| runs_in_word(cluster, self.word) == cluster.len());
        let may_pad = (0..=MOST_PADDING).contains(&first) && word.is_none_or(|word| last < word.bits().into());
        if is_table && may_pad && miss.is_none_or(|miss| miss == self.default) {
            first = 0;
        }
        let offset = if first == 0 || first == last { self.value } else { self.offset_from(block, first) };
        let hit = match word {
            Some(word) => self.bit_tests(offset, cluster, first, word),
            None if is_table => self.table(offset, cluster, first),
            None => cluster[0].target,
        };
        let Some(miss) = miss else {
            self.func.push(block, Inst::jump(hit).at(self.origin));
            return;
        };
        let is_hit = if first == last {
            self.compare(Cond::Eq, offset, first)
        } else {
            self.compare(Cond::Ltu, offset, last - first + 1)
        };
        self.branch(block, is_hit, [hit, miss], [weight_of(&[cluster]), miss_weight]);
    }

    fn offset_from(&mut self, block: BlockId, first: i64) -> ExprId {
        let offset = self.func.new_reg(self.func[self.value].mode);
        let difference = self.func.binary_int(Op::Add, self.value, first.wrapping_neg());
        self.func.push(block, Inst::set(offset, difference).at(self.origin));
        self.func.reg(offset)
    }

    fn table(&mut self, offset: ExprId, cluster: Cluster<'_>, first: i64) -> BlockId {
        let mut targets = Vec::new();
        for run in cluster {
            targets.resize((run.first - first) as usize, self.default);
            targets.resize((run.last - first) as usize + 1, run.target);
        }
        let index = if self.func[offset].mode == Mode::I64 {
            offset
        } else {
            self.func.intern(Expr::new(Op::ZExt, Mode::I64, &[offset]).with_flags(Flags::NNEG))
        };
        let block = self.func.new_block();
        self.func.push(block, Inst::from(InstKind::Table { index, targets: targets.into() }).at(self.origin));
        block
    }

    /// Each target gets a constant with a bit for each of its cases, the likeliest first.
    fn bit_tests(&mut self, offset: ExprId, cluster: Cluster<'_>, first: i64, widest: Mode) -> BlockId {
        let mut masks: IndexMap<BlockId, (u64, u64)> = IndexMap::default();
        for run in cluster {
            let (bits, weight) = masks.entry(run.target).or_default();
            *bits |= (run.first..=run.last).fold(0, |bits, value| bits | 1 << (value - first));
            *weight += run.weight;
        }
        masks.sort_by_cached_key(|_, &(_, weight)| std::cmp::Reverse(weight));
        let mode = self.func[offset].mode;
        let word = if cluster[cluster.len() - 1].last - first < mode.bits().into() { mode } else { widest };
        let amount = if word == mode {
            offset
        } else {
            self.func.intern(Expr::new(Op::ZExt, word, &[offset]).with_flags(Flags::NNEG))
        };
        let (mut next, mut later_weight) = (self.default, self.default_weight);
        for (place, (&target, &(bits, weight))) in masks.iter().enumerate().rev() {
            if self.default_is_dead && place + 1 == masks.len() {
                (next, later_weight) = (target, weight);
                continue;
            }
            let (block, bits) = (self.func.new_block(), self.func.constant(word, bits));
            let shifted = self.func.binary(Op::LShr, bits, amount);
            let bit = self.func.binary_int(Op::And, shifted, 1);
            let is_set = self.compare(Cond::Ne, bit, 0);
            self.branch(block, is_set, [target, next], [weight, later_weight]);
            (next, later_weight) = (block, later_weight + weight);
        }
        next
    }

    fn compare(&mut self, cond: Cond, left: ExprId, right: i64) -> ExprId {
        let right = self.func.int(self.func[left].mode, right);
        self.func.cmp(cond, left, right)
    }

    fn branch(&mut self, block: BlockId, condition: ExprId, targets: [BlockId; 2], weights: [u64; 2]) {
        let excess = (weights[0] | weights[1] | 1).ilog2().saturating_sub(31);
        let weights = Some(weights.map(|weight| (weight >> excess) as u32));
        self.func.push(block, Inst::from(InstKind::Branch { condition, targets, weights }).at(self.origin));
    }
}
