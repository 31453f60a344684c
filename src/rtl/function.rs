//! Functions: registers, slots, blocks and the arenas that hold them.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slotmap::{DefaultKey, SlotMap};

use super::expr::{Interner, Summary};
use super::{
    BlockId, ClobberSet, Expr, ExprId, HashMap, Id, Inst, InstId, Mem, Mode, Reg, Signature, SlotId, SymbolId,
};

/// What a register is.
#[derive(Clone, Debug)]
pub struct RegInfo {
    mode: Mode,
    hard: bool,
    name: Option<Arc<str>>,
    pub(super) node: ExprId,
}

impl RegInfo {
    /// The mode of its value.
    #[inline]
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether it is one of the machine's own. Its name is then the target file's name for it.
    #[inline]
    pub fn is_hard(&self) -> bool {
        self.hard
    }

    /// Its name. Those of pseudo registers are for people and need not be unique.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// Memory in the stack frame, fresh at each call of the function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slot {
    /// In bytes.
    pub size: u64,
    /// A power of two.
    pub align: u32,
    /// It holds an array, which may overflow, so it goes above the other slots and next to a stack protector's canary.
    pub array: bool,
    /// An access that is not wanted may be sent here, while its facts stay those of the one that would be.
    pub scratch: bool,
}

/// What the source asks of the unroller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnrollHint {
    /// Nothing.
    #[default]
    None,
    /// Leave the loop rolled. The unroller also puts this on its own results.
    Disable,
    /// Unroll it, by any factor.
    Enable,
    /// Unroll it fully.
    Full,
    /// Unroll it by this factor.
    Count(u32),
}

/// What the source asks of the vectoriser.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum VectorHint {
    /// Nothing.
    #[default]
    None,
    /// Leave the loop scalar.
    Disable,
    /// Run it in vectors wherever that is right, whatever the price.
    Enable,
    /// The same, with this many trips in a vector.
    Width(u32),
}

/// What is known or asked about a loop. It sits on the loop's header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopHints {
    /// How to unroll it.
    pub unroll: UnrollHint,
    /// Whether to run it in vectors.
    pub vectorize: VectorHint,
    /// Do not unroll it by a count known only at run time.
    pub no_runtime_unroll: bool,
    /// Running for ever without an effect is an error, as in C.
    pub must_progress: bool,
    /// It is a remainder or a fallback, and not worth more code.
    pub secondary: bool,
    /// It has been peeled already.
    pub peeled: bool,
    /// The [`AliasGroup`](super::AliasGroup)s of this domain hold during each execution of it.
    pub alias_domain: Option<u32>,
}

/// A basic block.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Block {
    /// Its instructions. The last, and only that, is a terminator.
    pub insts: Vec<InstId>,
    /// For people; it need not be unique.
    pub name: Option<Arc<str>>,
    /// The symbol for its address, if that is taken. Such a block is never cloned or removed.
    pub label: Option<SymbolId>,
    /// About the loop that it heads.
    pub hints: LoopHints,
    /// The block that a pass made it from. It tells the prover where to look, and nothing relies on it.
    pub(crate) copy_of: Option<BlockId>,
}

/// A function body. Index it with a [`BlockId`], [`InstId`], [`ExprId`], [`Reg`], [`SlotId`],
/// [`MemId`](super::MemId) or [`ClobberSet`] of its own.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name and linkage.
    pub symbol: SymbolId,
    /// What it takes and gives.
    pub signature: Signature,
    /// Whether `select` has made every instruction one that the target has.
    pub selected: bool,
    /// Whether it is expected to be called once in a run, as a program's entry point is. This only
    /// guides what is worth more code.
    pub runs_once: bool,
    /// How often a profile saw it called. Only explanations use this.
    pub entry_count: Option<u64>,
    /// Where its body starts in the source, which line tables give as the position of its prologue.
    pub origin: super::Origin,
    /// The registers that hold references to a collector's objects, or null. The pipeline starts by listing those that
    /// live across each [safepoint](super::Call::safepoint) at that call, which empties this.
    pub references: Vec<Reg>,
    pub(super) exprs: Interner<Expr>,
    pub(super) summaries: Vec<Summary>,
    pub(super) mems: Interner<Mem>,
    pub(super) vectors: Interner<[u32; 4]>,
    pub(super) simd_constants: Interner<Vec<u64>>,
    pub(super) pools: Interner<Vec<ExprId>>,
    pub(super) inlined: Interner<Vec<super::InlinedCall>>,
    pub(super) clobber_sets: Interner<Vec<Reg>>,
    regs: Vec<RegInfo>,
    hard_regs: HashMap<Arc<str>, Reg>,
    slots: Vec<Slot>,
    insts: SlotMap<DefaultKey, Inst>,
    blocks: SlotMap<DefaultKey, Block>,
    layout: Vec<BlockId>,
    inst_bound: usize,
    block_bound: usize,
    has_lane_regs: bool,
    /// Whether a call that had a handler has been added.
    pub(super) has_handlers: bool,
    pub(super) has_simd: bool,
    /// Above the domain of every interned alias group.
    pub(super) alias_domain_bound: u32,
}

impl Function {
    /// A function with no block yet.
    pub fn new(symbol: SymbolId) -> Function {
        let mut clobber_sets = Interner::default();
        clobber_sets.intern(Vec::new());
        Function {
            symbol,
            signature: Signature::default(),
            selected: false,
            runs_once: false,
            entry_count: None,
            origin: super::Origin::default(),
            references: Vec::new(),
            exprs: Interner::default(),
            summaries: Vec::new(),
            mems: Interner::default(),
            vectors: Interner::default(),
            simd_constants: Interner::default(),
            pools: Interner::default(),
            inlined: Interner::default(),
            clobber_sets,
            regs: Vec::new(),
            hard_regs: HashMap::default(),
            slots: Vec::new(),
            insts: SlotMap::new(),
            blocks: SlotMap::new(),
            layout: Vec::new(),
            inst_bound: 0,
            block_bound: 0,
            has_lane_regs: false,
            has_handlers: false,
            has_simd: false,
            alias_domain_bound: 0,
        }
    }

    /// Makes room for about this many more instructions, as growing the tables bit by bit is slow.
    #[cfg(feature = "llvm")]
    pub(crate) fn reserve(&mut self, insts: usize) {
        // Passes will add more. Pages that stay untouched cost nothing, so large tables get room for that too.
        let room = if insts > 100 { insts * 3 } else { insts };
        self.insts.reserve(room);
        self.regs.reserve(room);
        self.exprs.reserve(room * 2, insts * 2);
        self.summaries.reserve(room * 2);
    }

    fn add_reg(&mut self, mode: Mode, hard: bool, name: Option<Arc<str>>) -> Reg {
        let reg = Reg::new(self.regs.len());
        let node = self.add_register_node(reg, mode);
        self.has_lane_regs |= mode == Mode::V4F32;
        self.has_simd |= mode.is_simd();
        self.regs.push(RegInfo { mode, hard, name, node });
        reg
    }

    /// A fresh pseudo register.
    pub fn new_reg(&mut self, mode: Mode) -> Reg {
        self.add_reg(mode, false, None)
    }

    /// A fresh pseudo register with a name for people.
    pub fn named_reg(&mut self, mode: Mode, name: &str) -> Reg {
        self.add_reg(mode, false, Some(name.into()))
    }

    /// A fresh pseudo register with the mode of `model`, and its name if that is a pseudo too.
    pub fn new_reg_like(&mut self, model: Reg) -> Reg {
        let RegInfo { mode, hard, ref name, .. } = self[model];
        self.add_reg(mode, false, name.clone().filter(|_| !hard))
    }

    /// A fresh pseudo register like `model`, which is a pseudo of another function.
    pub(crate) fn new_reg_from(&mut self, model: &RegInfo) -> Reg {
        let reg = self.add_reg(model.mode, false, None);
        self.regs[reg.index()] = RegInfo { node: self[reg].node, ..model.clone() };
        reg
    }

    /// The hard register with this name. It keeps the mode that it was first asked for in.
    ///
    /// Hard registers belong to one call of the function: they are unset on entry, and only results
    /// and memory are seen after it.
    pub fn hard_reg(&mut self, mode: Mode, name: &str) -> Reg {
        self.find_hard_reg(name).unwrap_or_else(|| {
            let name: Arc<str> = name.into();
            let reg = self.add_reg(mode, true, Some(name.clone()));
            self.hard_regs.insert(name, reg);
            reg
        })
    }

    /// The hard register with this name, if the function has asked for it.
    pub fn find_hard_reg(&self, name: &str) -> Option<Reg> {
        self.hard_regs.get(name).copied()
    }

    /// Whether the function has asked for any hard register.
    pub fn has_hard_regs(&self) -> bool {
        !self.hard_regs.is_empty()
    }

    /// Whether the function has made any four-lane register.
    pub fn has_lane_regs(&self) -> bool {
        self.has_lane_regs
    }

    /// Whether the function has made any load a [poll](Mem::poll).
    pub(crate) fn has_polls(&self) -> bool {
        self.mems.values.iter().any(|mem| mem.poll.is_some())
    }

    /// Every register ever made, used or not.
    pub fn regs(&self) -> impl ExactSizeIterator<Item = Reg> + Clone + use<> {
        (0..self.regs.len()).map(Reg::new)
    }

    /// The identifier of this set of hard registers.
    pub fn clobber_set(&mut self, regs: &[Reg]) -> ClobberSet {
        let mut regs = regs.to_vec();
        regs.sort_unstable();
        regs.dedup();
        ClobberSet::new(self.clobber_sets.intern(regs))
    }

    /// A domain that no [`AliasGroup`](super::AliasGroup) of this function has yet.
    pub fn new_alias_domain(&mut self) -> u32 {
        let domain = self.alias_domain_bound;
        self.alias_domain_bound = domain.saturating_add(1);
        domain
    }

    /// A fresh stack slot.
    pub fn new_slot(&mut self, size: u64, align: u32) -> SlotId {
        self.slots.push(Slot { size, align, array: false, scratch: false });
        SlotId::new(self.slots.len() - 1)
    }

    /// A fresh [scratch](Slot::scratch) slot.
    pub(crate) fn new_scratch_slot(&mut self, size: u64, align: u32) -> SlotId {
        let slot = self.new_slot(size, align);
        self[slot].scratch = true;
        slot
    }

    /// Every slot ever made, used or not.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = SlotId> + use<> {
        (0..self.slots.len()).map(SlotId::new)
    }

    /// A fresh, empty block at the end of the layout. The first is the entry, which no edge may lead to.
    pub fn new_block(&mut self) -> BlockId {
        let block = BlockId::of(self.blocks.insert(Block::default()));
        self.block_bound = self.block_bound.max(block.index() + 1);
        self.layout.push(block);
        block
    }

    /// The block that runs first. There must be one.
    #[inline]
    pub fn entry(&self) -> BlockId {
        self.layout[0]
    }

    /// Every block, in the order in which they are printed.
    #[inline]
    pub fn layout(&self) -> &[BlockId] {
        &self.layout
    }

    /// Puts the blocks in this order, the entry first, and deletes those left out.
    pub fn set_layout(&mut self, layout: Vec<BlockId>) {
        let mut kept = vec![false; self.block_bound];
        layout.iter().for_each(|block| kept[block.index()] = true);
        for block in std::mem::replace(&mut self.layout, layout) {
            if !kept[block.index()] {
                for inst in self.blocks.remove(block.key()).into_iter().flat_map(|block| block.insts) {
                    self.insts.remove(inst.key());
                }
            }
        }
    }

    /// Whether the block still exists.
    pub fn has_block(&self, block: BlockId) -> bool {
        self.blocks.contains_key(block.key())
    }

    /// Whether the instruction still exists.
    pub fn has_inst(&self, inst: InstId) -> bool {
        self.insts.contains_key(inst.key())
    }

    /// Stores an instruction, which the caller then lists in one block.
    pub fn new_inst(&mut self, inst: Inst) -> InstId {
        self.has_handlers |= inst.handler().is_some();
        let id = InstId::of(self.insts.insert(inst));
        self.inst_bound = self.inst_bound.max(id.index() + 1);
        id
    }

    /// Frees an instruction, which the caller takes off its block's list. A later instruction may
    /// get the same [`Id::index`].
    pub fn free_inst(&mut self, inst: InstId) {
        self.insts.remove(inst.key());
    }

    /// Adds an instruction at the very end of a block.
    pub fn push(&mut self, block: BlockId, inst: Inst) -> InstId {
        let id = self.new_inst(inst);
        self[block].insts.push(id);
        id
    }

    /// Adds an instruction just before a block's terminator.
    pub fn push_before_terminator(&mut self, block: BlockId, inst: Inst) -> InstId {
        let id = self.new_inst(inst);
        let insts = &mut self[block].insts;
        insts.insert(insts.len().saturating_sub(1), id);
        id
    }

    /// Deletes the instructions of a block that fail the test.
    pub fn retain_insts(&mut self, block: BlockId, mut keep: impl FnMut(InstId, &Inst) -> bool) {
        let insts = &mut self.insts;
        self.blocks[block.key()].insts.retain(|&id| keep(id, &insts[id.key()]) || insts.remove(id.key()).is_none());
    }

    /// The last instruction of a block, which must be complete.
    #[inline]
    pub fn terminator(&self, block: BlockId) -> InstId {
        let insts = &self[block].insts;
        insts[insts.len() - 1]
    }

    /// Every instruction with its block, in layout order.
    pub fn all_insts(&self) -> impl Iterator<Item = (BlockId, InstId)> + Clone {
        self.layout.iter().flat_map(|&block| self[block].insts.iter().map(move |&inst| (block, inst)))
    }

    /// How many instructions there are.
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    /// One more than the largest index of an instruction: the size for a side table.
    pub fn inst_bound(&self) -> usize {
        self.inst_bound
    }

    /// One more than the largest index of a block.
    pub fn block_bound(&self) -> usize {
        self.block_bound
    }

    /// One more than the largest index of a register.
    pub fn reg_bound(&self) -> usize {
        self.regs.len()
    }
}

macro_rules! index_by {
    ($($id:ident => $output:ty, |$this:ident, $key:ident| $place:expr $(, $mutable:ident)?;)*) => {$(
        impl Index<$id> for Function {
            type Output = $output;

            #[inline]
            fn index(&self, $key: $id) -> &$output {
                let $this = self;
                &$place
            }
        }

        $(impl $mutable<$id> for Function {
            #[inline]
            fn index_mut(&mut self, $key: $id) -> &mut $output {
                let $this = self;
                &mut $place
            }
        })?
    )*};
}

index_by! {
    BlockId => Block, |func, id| func.blocks[id.key()], IndexMut;
    InstId => Inst, |func, id| func.insts[id.key()], IndexMut;
    SlotId => Slot, |func, id| func.slots[id.index()], IndexMut;
    Reg => RegInfo, |func, id| func.regs[id.index()];
    ClobberSet => [Reg], |func, id| func.clobber_sets.values[id.index()];
}
