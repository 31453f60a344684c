//! Coalescing. A *web* is a set of values that are never live together, and that merge with each other or are tied to
//! each other: what the source called a variable. Its values share a slot, and where they can, a register.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use regalloc2::{Block, Function as _, OperandConstraint};

use super::lives::{Lives, terminator};
use super::{BlockNumber, Value, Weight};
use crate::backend::code::Code;
use crate::dataflow::DisjointSets;
use crate::rtl::{HashMap, HashSet, IdMap};

/// Disjoint ranges of points, each from its first to one past its last.
#[derive(Default)]
pub(super) struct Ranges(BTreeMap<u32, u32>);

impl Ranges {
    pub(super) fn overlaps(&self, (start, end): (u32, u32)) -> bool {
        self.0.range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start)
    }

    pub(super) fn extend(&mut self, ranges: impl Iterator<Item = (u32, u32)>) {
        self.0.extend(ranges);
    }
}

pub(super) struct Webs {
    leaders: IdMap<Value, Value>,
}

impl Webs {
    /// The copies that would run most often have the first pick.
    pub(super) fn new(code: &Code, lives: &Lives, weights: &IdMap<BlockNumber, Weight>) -> Webs {
        let mut copies = Vec::new();
        for index in 0..code.blocks.len() {
            let (block, number) = (Block::new(index), BlockNumber::new(index));
            if let &[next] = code.block_succs(block) {
                let passed = code.branch_blockparams(block, terminator(code, number), 0);
                copies
                    .extend(passed.iter().zip(code.block_params(next)).map(|(&from, &to)| (weights[number], from, to)));
            }
            for operands in code.block_insns(block).iter().map(|inst| code.inst_operands(inst)) {
                for result in operands {
                    if let OperandConstraint::Reuse(input) = result.constraint() {
                        copies.push((weights[number] - 1, operands[input].vreg(), result.vreg()));
                    }
                }
            }
        }
        copies.sort_by_key(|copy| Reverse(copy.0));

        let mut sets = DisjointSets::new();
        // The life of each web that has been compared.
        let mut joined: HashMap<Value, Ranges> = HashMap::default();
        // Webs only grow, so two that interfere need not be compared again.
        let mut interfering = HashSet::default();
        for (_, from, to) in copies {
            let ends = [from, to].map(|vreg| sets.find(Value::of(vreg)));
            let length = |web: &Value| joined.get(web).map_or(lives.of(*web).len(), |life| life.0.len());
            let [small, large] = if length(&ends[0]) < length(&ends[1]) { ends } else { [ends[1], ends[0]] };
            let pair = (small.min(large), small.max(large));
            if small == large || length(&small) == 0 || interfering.contains(&pair) {
                continue;
            }
            let own = |value: Value| lives.of(value).iter().map(|stretch| (stretch.start, stretch.end));
            let [small_life, mut life] =
                [small, large].map(|web| joined.remove(&web).unwrap_or_else(|| Ranges(own(web).collect())));
            if small_life.0.iter().any(|(&start, &end)| life.overlaps((start, end))) {
                interfering.insert(pair);
                joined.insert(small, small_life);
            } else {
                life.extend(small_life.0.into_iter());
                sets.join(large, small);
            }
            joined.insert(large, life);
        }
        let mut leaders = IdMap::filled(code.num_vregs(), Value::new(0));
        (0..code.num_vregs()).map(Value::new).for_each(|value| leaders[value] = sets.find(value));
        Webs { leaders }
    }

    /// The value that names the web of another.
    pub(super) fn of(&self, value: Value) -> Value {
        self.leaders[value]
    }
}
