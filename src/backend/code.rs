//! Machine instructions over virtual registers: what the allocator works on.

use std::ops::Range;

use regalloc2::{Block, Inst, InstRange, Operand, PRegSet, RegClass, VReg};

use super::float_steps::FloatStep;
use crate::rtl::{BlockId, Builtin, Function, InstId, Mode, PoolId, SlotId, SymbolId};
use crate::target::RuleId;

/// A part of one of the lists of a [`Code`].
pub(super) type Span = Range<u32>;

#[inline]
pub(super) fn part<'a, T>(list: &'a [T], span: &Span) -> &'a [T] {
    &list[span.start as usize..span.end as usize]
}

/// The items of a list from `start` on.
pub(super) fn since<T>(start: usize, list: &[T]) -> Span {
    start as u32..list.len() as u32
}

/// What a letter in a template stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// The instruction's operand with this index.
    Operand(u16),
    /// For a SIMD mode, in every element.
    Constant(i64),
    /// A SIMD constant, by its index in [`Code::elements`].
    Elements(u32),
    Symbol(SymbolId, i32),
    Pool(PoolId),
    /// A slot, an offset in it, and the size of the access, or 0 if its address is all that is wanted.
    Slot(SlotId, i32, u8),
    /// An alternative of a form, whose own arguments are the next `len`.
    Form {
        rule: RuleId,
        len: u16,
    },
}

/// One argument of a template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Arg<M = Meaning> {
    pub(super) name: u8,
    pub(super) mode: Mode,
    pub(super) meaning: M,
}

/// What is called.
#[derive(Clone, Debug)]
pub(super) enum Callee {
    Symbol(SymbolId),
    /// A function of the C library.
    Library(Box<str>),
    /// The loader's routine that gives the address of this thread-local symbol.
    ThreadLocal(SymbolId),
    /// The address in the operand with this index.
    Indirect(u16),
    /// The same, where that address may have no landing pad.
    Untracked(u16),
}

/// The roots of a safepoint: so many words, this far above the stack pointer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StackMap {
    pub(crate) offset: u32,
    pub(crate) count: u32,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// Defines parameters or unset registers, and is no code.
    Define,
    Pattern {
        rule: RuleId,
        args: Span,
        reads_memory: bool,
    },
    /// For a variadic callee, `floats` counts the float registers that hold arguments.
    Call {
        callee: Callee,
        floats: Option<u8>,
        returns_twice: bool,
        stack_map: Option<StackMap>,
    },
    /// Leaves the frame and jumps to a function, which returns to this one's caller.
    TailCall {
        callee: Callee,
    },
    Allocate {
        align: u32,
    },
    /// Loads the stack protector's guard from the thread's memory.
    ThreadGuard {
        register: &'static str,
        offset: i32,
    },
    Builtin(Builtin),
    Assembly(std::rc::Rc<super::inline_assembly::Statement>),
    FloatStep(FloatStep),
    Atomic(super::atomics::Sequence),
    SaveStack,
    RestoreStack,
    Jump,
    Return,
    Trap,
}

#[derive(Clone, Debug)]
pub(super) struct MachineInst {
    pub(super) kind: Kind,
    pub(super) operands: Span,
    /// An index into [`Code::clobber_sets`].
    pub(super) clobbers: u32,
    pub(super) is_branch: bool,
    /// The RTL instruction that it is made for.
    pub(super) source: Option<InstId>,
}

impl MachineInst {
    /// One that is no code, and only has these operands for the allocator.
    pub(super) fn define(operands: Span) -> MachineInst {
        MachineInst { kind: Kind::Define, operands, clobbers: 0, is_branch: false, source: None }
    }
}

/// How a block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Exit {
    #[default]
    Jump,
    /// To its first target if the condition holds, else to its second.
    Branch,
    Table,
    Indirect,
    /// To its second target, unless its last call, which has the handler with this number, unwinds to the first.
    Unwind {
        handler: usize,
    },
    /// By a return, a tail call or a trap.
    Leave,
}

#[derive(Clone, Debug, Default)]
pub(super) struct CodeBlock {
    pub(super) insts: Span,
    pub(super) exit: Exit,
    /// In [`Code::blocks_listed`]: its targets with repeats, the same without, and its predecessors.
    pub(super) targets: Span,
    pub(super) succs: Span,
    pub(super) preds: Span,
    /// In [`Code::vregs_listed`]: the values merged here, and those that its jump passes on.
    pub(super) params: Span,
    pub(super) passed: Span,
    pub(super) frequency: f64,
    /// The chance that its branch goes to the first target.
    pub(super) taken: f64,
    pub(super) is_cold: bool,
    pub(super) loop_depth: u32,
    pub(super) in_innermost_loop: bool,
    pub(super) label: Option<SymbolId>,
    /// The block of the RTL that it is, or the two ends of the edge that it is on.
    pub(super) source: Option<(BlockId, Option<BlockId>)>,
}

/// One function. Its blocks keep each loop contiguous, as regalloc2 wants.
#[derive(Clone, Debug)]
pub(super) struct Code {
    pub(super) blocks: Vec<CodeBlock>,
    pub(super) insts: Vec<MachineInst>,
    pub(super) operands: Vec<Operand>,
    pub(super) args: Vec<Arg>,
    pub(super) elements: Vec<Vec<u64>>,
    pub(super) blocks_listed: Vec<Block>,
    pub(super) vregs_listed: Vec<VReg>,
    /// The first is empty.
    pub(super) clobber_sets: Vec<PRegSet>,
    /// For each virtual register.
    pub(super) modes: Vec<Mode>,
}

impl Code {
    /// No code yet, but room for about as much as the function will make.
    pub(super) fn new(func: &Function, modes: Vec<Mode>) -> Code {
        let (insts, blocks) = (func.inst_count(), func.layout().len() * 2);
        Code {
            blocks: Vec::with_capacity(blocks),
            insts: Vec::with_capacity(insts + blocks),
            operands: Vec::with_capacity(insts * 2),
            args: Vec::with_capacity(insts * 4),
            elements: Vec::new(),
            blocks_listed: Vec::with_capacity(blocks * 4),
            vregs_listed: Vec::new(),
            clobber_sets: vec![PRegSet::empty()],
            modes,
        }
    }

    pub(super) fn targets(&self, block: usize) -> &[Block] {
        part(&self.blocks_listed, &self.blocks[block].targets)
    }

    pub(super) fn has(&self, test: impl Fn(&Kind) -> bool) -> bool {
        self.insts.iter().any(|inst| test(&inst.kind))
    }

    pub(super) fn calls(&self) -> bool {
        self.has(|kind| matches!(kind, Kind::Call { .. }) || matches!(kind, Kind::Assembly(it) if it.is_like_call))
    }

    /// Whether a block has inline assembly, which may be of any size and may define labels.
    pub(super) fn has_assembly(&self, block: usize) -> bool {
        part(&self.insts, &self.blocks[block].insts).iter().any(|inst| matches!(inst.kind, Kind::Assembly(_)))
    }

    /// Whether an instruction calls, or touches the stack.
    pub(super) fn needs_frame(&self, inst: Inst) -> bool {
        match &self.insts[inst.index()].kind {
            Kind::Pattern { args, .. } => {
                part(&self.args, args).iter().any(|arg| matches!(arg.meaning, Meaning::Slot(..)))
            }
            Kind::Atomic(_) => false,
            kind => !matches!(kind, Kind::Define | Kind::TailCall { .. } | Kind::Jump | Kind::Return | Kind::Trap),
        }
    }

    /// The slots that instructions name, with repeats.
    pub(super) fn slots(&self) -> impl Iterator<Item = SlotId> {
        self.args.iter().filter_map(|arg| if let Meaning::Slot(slot, ..) = arg.meaning { Some(slot) } else { None })
    }
}

impl regalloc2::Function for Code {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start as usize), Inst::new(insts.end as usize))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        part(&self.blocks_listed, &self.blocks[block.index()].succs)
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        part(&self.blocks_listed, &self.blocks[block.index()].preds)
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        part(&self.vregs_listed, &self.blocks[block.index()].params)
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.insts[inst.index()].kind, Kind::Return | Kind::Trap | Kind::TailCall { .. })
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.insts[inst.index()].is_branch
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        part(&self.vregs_listed, &self.blocks[block.index()].passed)
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        part(&self.operands, &self.insts[inst.index()].operands)
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobber_sets[self.insts[inst.index()].clobbers as usize]
    }

    fn num_vregs(&self) -> usize {
        self.modes.len()
    }

    /// A slot is only a number here; [`super::spills`] gives it a size.
    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].is_cold
    }
}
