//! Factored use-def and def-use chains: the SSA view of a function that is not in SSA form.
//!
//! Each use of a lane leads to one [`Value`]: a definition, a *merge* (a phi that no instruction spells) at a block
//! head, or what the register held on entry. Merges stand only where the lane is live.
//! Unreachable code has no chains.

use std::sync::OnceLock;

use crate::cfg::{Flow, LoopId};
use crate::rtl::{BlockId, ExprId, Function, Id, IdLists, IdMap, InstId, LaneMask, Reg, dense_id};

dense_id! {
    /// One life of one lane of a register.
    pub ValueId;
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Def {
    /// It is a parameter, or the register is unset.
    Entry,
    /// This instruction sets or clobbers it.
    Inst(InstId),
    /// Values from several predecessors meet at the head of the value's block.
    Merge,
}

/// What is known about a value.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Value {
    /// The register that holds it.
    pub reg: Reg,
    /// 0 for a scalar.
    pub lane: u8,
    /// Where it comes from.
    pub def: Def,
    /// The block of that definition or merge, or the entry block.
    pub block: BlockId,
}

/// One read of one lane.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Use {
    /// The register read.
    pub reg: Reg,
    /// 0 for a scalar.
    pub lane: u8,
    /// The value that it sees.
    pub value: ValueId,
}

/// What reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// An instruction.
    Inst(InstId),
    /// A merge.
    Merge(ValueId),
}

/// An instruction, and where its uses and values start; the next row says where they end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub(super) inst: InstId,
    pub(super) block: BlockId,
    pub(super) first_use: u32,
    pub(super) first_value: u32,
}

pub(super) const NO_ROW: u32 = u32::MAX;

/// The chains of one function. They describe it as it was: an instruction made later has no uses
/// here, and a register made later is not SSA.
#[derive(Clone, Debug)]
pub struct Chains {
    /// In the loop forest's order, with one more at the end.
    pub(super) rows: Vec<Row>,
    pub(super) row_of: IdMap<InstId, u32>,
    pub(super) uses: Vec<Use>,
    /// Those of instructions first, in order.
    pub(super) values: Vec<Value>,
    /// For each value after those of instructions, where its inputs start; one more at the end.
    pub(super) input_starts: Vec<u32>,
    pub(super) inputs: Vec<ValueId>,
    pub(super) merges: IdLists<BlockId, ValueId>,
    pub(super) ssa: IdMap<Reg, Option<ValueId>>,
    pub(super) returns_twice: bool,
    pub(super) users: OnceLock<IdLists<ValueId, User>>,
}

impl Chains {
    #[inline]
    fn rows_around(&self, inst: InstId) -> Option<(&Row, &Row)> {
        let row = self.row_of[inst] as usize;
        Some((self.rows.get(row)?, self.rows.get(row + 1)?))
    }

    /// Every value.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = ValueId> + ExactSizeIterator + Clone + use<> {
        (0..self.values.len()).map(ValueId::new)
    }

    /// Every reachable instruction, in the loop forest's order.
    pub fn insts(&self) -> impl DoubleEndedIterator<Item = InstId> + ExactSizeIterator + Clone {
        self.rows[..self.rows.len() - 1].iter().map(|row| row.inst)
    }

    /// Every reachable instruction with its [reads](Chains::uses), quicker than asking for each.
    #[inline]
    pub(crate) fn insts_with_uses(&self) -> impl DoubleEndedIterator<Item = (InstId, &[Use])> {
        self.rows
            .array_windows()
            .map(|[row, next]| (row.inst, &self.uses[row.first_use as usize..next.first_use as usize]))
    }

    /// Every read in the function.
    pub(crate) fn all_uses(&self) -> &[Use] {
        &self.uses
    }

    /// Whether a reachable call may return twice, along an edge that the chains do not know.
    pub(crate) fn calls_returns_twice(&self) -> bool {
        self.returns_twice
    }

    /// The block of a reachable instruction.
    #[inline]
    pub fn block_of(&self, inst: InstId) -> Option<BlockId> {
        self.rows_around(inst).map(|rows| rows.0.block)
    }

    /// An instruction's place in [`Chains::insts`]; `u32::MAX` if it has none.
    #[inline]
    pub fn position(&self, inst: InstId) -> u32 {
        self.row_of[inst]
    }

    /// The reads of an instruction, in the order of [`Function::for_each_use`], repeats included.
    #[inline]
    pub fn uses(&self, inst: InstId) -> &[Use] {
        self.rows_around(inst).map_or(&[], |(row, next)| &self.uses[row.first_use as usize..next.first_use as usize])
    }

    /// The value that an instruction reads from a register; of several lanes, the first.
    #[inline]
    pub fn value_read(&self, inst: InstId, reg: Reg) -> Option<ValueId> {
        self.uses(inst).iter().find(|read| read.reg == reg).map(|read| read.value)
    }

    /// The values that an instruction makes: those of its clobbers, then those that it sets.
    #[inline]
    pub fn defs(&self, inst: InstId) -> impl DoubleEndedIterator<Item = ValueId> + ExactSizeIterator + Clone + use<> {
        self.rows_around(inst).map_or(0..0, |(row, next)| row.first_value..next.first_value).map(ValueId)
    }

    /// The merges at the head of a block.
    #[inline]
    pub fn merges(&self, block: BlockId) -> &[ValueId] {
        &self.merges[block]
    }

    /// What a merge gets from each of its block's [predecessors](crate::cfg::Cfg::preds); nothing
    /// for any other value.
    #[inline]
    pub fn merge_inputs(&self, value: ValueId) -> &[ValueId] {
        let first_other = self.values.len() + 1 - self.input_starts.len();
        value
            .index()
            .checked_sub(first_other)
            .map_or(&[], |index| &self.inputs[self.input_starts[index] as usize..self.input_starts[index + 1] as usize])
    }

    /// All that reads a value, once per read. The first call takes time for the whole function.
    pub fn users(&self, value: ValueId) -> &[User] {
        let lists = self.users.get_or_init(|| {
            let reads = self
                .insts_with_uses()
                .flat_map(|(inst, uses)| uses.iter().map(move |read| (read.value, User::Inst(inst))));
            let merges = self.values().rev().take(self.input_starts.len() - 1);
            let inputs =
                merges.flat_map(|merge| self.merge_inputs(merge).iter().map(move |&input| (input, User::Merge(merge))));
            let values = self.uses.iter().map(|read| read.value).chain(self.inputs.iter().copied());
            IdLists::group_counted(self.values.len(), values, User::Merge(ValueId(0)), reads.chain(inputs))
        });
        &lists[value]
    }

    /// The value of an *SSA register*: a pseudo that is never set, or set once, whole, by an
    /// instruction that dominates all its uses. It may be read wherever its definition dominates.
    /// For a four-lane register this is its first lane.
    #[inline]
    pub fn ssa_value(&self, reg: Reg) -> Option<ValueId> {
        self.ssa[reg]
    }

    /// Whether it is an [SSA register](Chains::ssa_value).
    #[inline]
    pub fn is_ssa(&self, reg: Reg) -> bool {
        self.ssa[reg].is_some()
    }

    /// The instruction that sets an SSA register.
    #[inline]
    pub fn def_inst(&self, reg: Reg) -> Option<InstId> {
        if let Def::Inst(inst) = self[self.ssa[reg]?].def { Some(inst) } else { None }
    }

    /// Whether every register in the tree is SSA, so that it means the same wherever their
    /// definitions dominate, loads aside.
    #[inline]
    pub fn is_ssa_tree(&self, func: &Function, tree: ExprId) -> bool {
        let mut is_ssa = true;
        func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| is_ssa &= self.is_ssa(reg));
        is_ssa
    }

    /// If `leaf` is an SSA register set from a speculatable tree of SSA registers, that tree, which
    /// could stand in its place. Otherwise `leaf` itself.
    #[inline]
    pub fn expand(&self, func: &Function, leaf: ExprId) -> ExprId {
        let source = func.as_reg(leaf).and_then(|reg| func[self.def_inst(reg)?].as_set()).map(|(_, src)| src);
        source.filter(|&src| func.is_speculatable(src) && self.is_ssa_tree(func, src)).unwrap_or(leaf)
    }

    /// The merge that an SSA register is a copy of: in split form, what SSA calls a phi.
    pub fn merge_behind(&self, func: &Function, reg: Reg) -> Option<ValueId> {
        let inst = self.def_inst(reg)?;
        let merge = self.value_read(inst, func.as_reg(func[inst].as_set()?.1)?)?;
        (self[merge].def == Def::Merge && self.block_of(inst) == Some(self[merge].block)).then_some(merge)
    }

    /// The constant or SSA register that a value, such as an input of a merge, is a copy of.
    pub fn leaf_behind(&self, func: &Function, value: ValueId) -> Option<ExprId> {
        let Def::Inst(inst) = self[value].def else { return None };
        let (_, src) = func[inst].as_set().filter(|&(dest, _)| dest == self[value].reg)?;
        (func[src].is_leaf() && self.is_ssa_tree(func, src)).then_some(src)
    }

    /// Whether `first` runs before `second` on every path, and is another instruction.
    pub fn precedes(&self, flow: &Flow, first: InstId, second: InstId) -> bool {
        let blocks = self.block_of(first).zip(self.block_of(second));
        self.position(first) < self.position(second) && blocks.is_some_and(|(a, b)| flow.doms.dominates(a, b))
    }

    /// Whether the value is made inside the loop.
    #[inline]
    pub fn is_defined_in(&self, flow: &Flow, value: ValueId, id: LoopId) -> bool {
        flow.loops.contains(id, self[value].block)
    }

    /// Whether the value's register is certain to still hold it just before `at`. For a register
    /// that is not SSA this searches backwards, and says no if that takes too long.
    pub fn is_available(&self, func: &Function, flow: &Flow, value: ValueId, at: InstId) -> bool {
        const SEARCH_LIMIT: usize = 256;
        let Value { reg, lane, def, block: home } = self[value];
        let Some(block) = self.block_of(at) else { return false };
        let dominates = match def {
            Def::Inst(inst) => self.precedes(flow, inst, at),
            Def::Entry | Def::Merge => flow.doms.dominates(home, block),
        };
        if !dominates || self.is_ssa(reg) {
            return dominates;
        }
        let first_row = self.position(func[block].insts[0]);
        let mut pending = vec![(block, self.position(at).wrapping_sub(first_row) as usize)];
        let (mut seen, mut work) = (Vec::new(), 0);
        'paths: while let Some((block, end)) = pending.pop() {
            for &inst in func[block].insts.iter().take(end).rev() {
                work += 1;
                match self.defs(inst).rfind(|&made| (self[made].reg, self[made].lane) == (reg, lane)) {
                    Some(made) if made == value => continue 'paths,
                    None if work < SEARCH_LIMIT => {}
                    _ => return false,
                }
            }
            if block == home {
                continue;
            }
            for &pred in flow.cfg.preds(block) {
                if seen.len() >= SEARCH_LIMIT {
                    return false;
                } else if !seen.contains(&pred) {
                    seen.push(pred);
                    pending.push((pred, usize::MAX));
                }
            }
        }
        true
    }
}

/// Other names.
impl Chains {
    /// The same as [`Chains::ssa_value`].
    pub fn stable_value(&self, reg: Reg) -> Option<ValueId> {
        self.ssa_value(reg)
    }

    /// The same as [`Chains::is_ssa`].
    pub fn is_stable(&self, reg: Reg) -> bool {
        self.is_ssa(reg)
    }

    /// The same as [`Chains::is_ssa_tree`].
    pub fn is_stable_tree(&self, func: &Function, tree: ExprId) -> bool {
        self.is_ssa_tree(func, tree)
    }
}

impl std::ops::Index<ValueId> for Chains {
    type Output = Value;

    #[inline]
    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.index()]
    }
}
