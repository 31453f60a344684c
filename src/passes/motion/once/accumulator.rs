//! Regions that are invariant but for the value that they accumulate onto.
//!
//! ```text
//! outer:  %t = ...                    outer:  %t = ...
//! inner:  %t = add %t, load [%v]  =>          %u = 0
//!         branch .., inner, next      inner:  %u = add %u, load [%v]     ; now invariant as a whole
//!                                             branch .., inner, next
//!                                     next:   %t = add %u, %t
//! ```

use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, User, ValueId};
use crate::rtl::{BlockId, Expr, ExprId, Function, HashSet, Inst, InstId, Op, Reg};

/// The one varying input of a region, which only passes through integer operations of one associative kind.
pub(super) struct Accumulator {
    seed: ExprId,
    op: Op,
    /// The copies by which the seed enters the region.
    entries: Vec<InstId>,
    steps: Vec<InstId>,
    /// The registers that hold the seed, with something added, when the region ends.
    results: Vec<Reg>,
}

/// A region, as in [`Part::Region`](super::parts::Part::Region).
pub(super) struct Region<'a> {
    pub(super) entry: BlockId,
    pub(super) blocks: &'a [BlockId],
    pub(super) inside: &'a HashSet<BlockId>,
    pub(super) join: BlockId,
    pub(super) written: &'a HashSet<Reg>,
}

impl Accumulator {
    /// Follows `seed`, an SSA register, through a region of the loop `id`.
    pub(super) fn trace(
        func: &Function,
        Flow { cfg, loops, .. }: &Flow,
        chains: &Chains,
        (region, id): (&Region<'_>, LoopId),
        seed: Reg,
    ) -> Option<Accumulator> {
        let is_member = |block: BlockId| block == region.entry || region.inside.contains(&block);
        let members = || region.blocks.iter().copied().chain([region.entry]);
        // Another way out would miss the seed.
        let leaves = members().any(|block| cfg.succs(block).iter().any(|&next| !loops.contains(id, next)));
        if leaves || !func[seed].mode().is_int() {
            return None;
        }
        let mut entries = Vec::new();
        for (block, inst) in members().flat_map(|block| func[block].insts.iter().map(move |&inst| (block, inst))) {
            if func[inst]
                .as_plain_set()
                .is_some_and(|(dest, src)| src == func.reg(seed) && region.written.contains(&dest))
            {
                entries.push(inst);
            } else if (block != region.entry || func[inst].is_terminator())
                && func.regs_used(&func[inst]).contains(&seed)
            {
                return None;
            }
        }

        // The values that hold the seed, and all that reads them.
        let mut holders: Vec<ValueId> = entries.iter().flat_map(|&inst| chains.defs(inst)).collect();
        let mut holds: HashSet<ValueId> = holders.iter().copied().collect();
        let (mut readers, mut merges, mut done) = (Vec::new(), Vec::new(), 0);
        while let Some(&value) = holders.get(done) {
            done += 1;
            for &user in chains.users(value) {
                match user {
                    User::Inst(inst) if region.inside.contains(&chains.block_of(inst)?) => {
                        readers.push(inst);
                        holders.extend(chains.defs(inst).filter(|&def| holds.insert(def)));
                    }
                    User::Inst(inst) if chains.block_of(inst) == Some(region.entry) => return None,
                    User::Merge(merge) if region.inside.contains(&chains[merge].block) => {
                        merges.push(merge);
                        holders.extend(holds.insert(merge).then_some(merge));
                    }
                    User::Merge(merge) if chains[merge].block == region.join => merges.push(merge),
                    User::Inst(_) | User::Merge(_) => {}
                }
            }
        }
        // Every path must hold the seed exactly once.
        let inputs = |merge: ValueId| chains.merge_inputs(merge).iter().zip(cfg.preds(chains[merge].block));
        if !merges
            .iter()
            .flat_map(|&merge| inputs(merge))
            .all(|(input, &pred)| !is_member(pred) || holds.contains(input))
        {
            return None;
        }
        let (mut op, mut steps) = (None, Vec::new());
        for inst in readers {
            let src = func[func[inst].as_plain_set()?.1];
            let holding = |&operand: &ExprId| {
                func.as_reg(operand)
                    .and_then(|reg| chains.value_read(inst, reg))
                    .is_some_and(|value| holds.contains(&value))
            };
            let pattern: Vec<bool> = src.operands().iter().map(holding).collect();
            let reads = chains.uses(inst).iter().filter(|read| holds.contains(&read.value)).count();
            let kind = match (src.op, &pattern[..], reads) {
                (Op::Reg(_), ..) | (Op::Select, [false, true, true], 2) => continue,
                (Op::Sub, [true, false], 1) => Op::Add,
                (kind, [true, false] | [false, true], 1) if identity(kind, &src).is_some() => kind,
                _ => return None,
            };
            if *op.get_or_insert(kind) != kind {
                return None;
            }
            steps.push(inst);
        }

        // A register that holds the seed anywhere must do so wherever the region sets it.
        let mut results: Vec<Reg> = holders.iter().map(|&value| chains[value].reg).collect();
        results.sort_unstable();
        results.dedup();
        let defs = region.blocks.iter().flat_map(|&block| &func[block].insts).flat_map(|&inst| chains.defs(inst));
        let mut others = defs.filter(|def| !holds.contains(def));
        if others.any(|def| results.binary_search(&chains[def].reg).is_ok()) {
            return None;
        }
        Some(Accumulator { seed: func.reg(seed), op: op?, entries, steps, results })
    }

    /// Makes the region start from nothing. Its sums are then others, which may overflow.
    pub(super) fn take_seed_out(&self, func: &mut Function) {
        let nothing = identity(self.op, &func[self.seed]).expect("the operation was chosen for having one");
        let nothing = func.int(func[self.seed].mode, nothing);
        for &inst in &self.entries {
            func.map_inst_trees(inst, |_, _| nothing);
        }
        for &inst in &self.steps {
            func.map_inst_trees(inst, |func, step| {
                func.intern(Expr::new(func[step].op, func[step].mode, func[step].operands()))
            });
        }
    }

    /// Sets a result of the region, given what that is without the seed.
    pub(super) fn put_seed_back(&self, func: &mut Function, result: Reg, without: ExprId) -> Inst {
        Inst::set(
            result,
            if self.results.contains(&result) { func.binary(self.op, without, self.seed) } else { without },
        )
    }
}

/// The operand that an associative and commutative operation ignores, in the mode of `like`.
fn identity(op: Op, like: &Expr) -> Option<i64> {
    match op {
        Op::Add | Op::Or | Op::Xor | Op::UMax => Some(0),
        Op::Mul => Some(1),
        Op::And | Op::UMin => Some(-1),
        Op::SMax => Some(like.mode.signed_min()),
        Op::SMin => Some(like.mode.signed_max()),
        _ => None,
    }
}
