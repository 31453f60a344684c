//! Instructions: what they set, and where control goes.

use super::{BlockId, BulkOp, Call, ClobberSet, Effects, ExprId, LaneMask, MemId, NameId, Opaque, Reg, Root};

/// Where an instruction puts a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dest {
    /// A whole register, of the value's mode.
    Reg(Reg),
    /// The low bits of a wider integer register. The rest stay, so this also reads the register.
    Low(Reg),
    /// Some lanes of a four-lane register. The others stay.
    Lanes {
        /// The register.
        reg: Reg,
        /// The lanes written.
        mask: LaneMask,
        /// Whether each is first clamped to `[0, 1]`; NaN becomes 0.
        saturate: bool,
    },
    /// As many bytes of memory as the value's mode has.
    Mem {
        /// The first byte.
        address: ExprId,
        /// What is known about the access.
        mem: MemId,
    },
}

impl Dest {
    /// The register that is written, wholly or in part.
    #[inline]
    pub fn reg(self) -> Option<Reg> {
        match self {
            Dest::Reg(reg) | Dest::Low(reg) | Dest::Lanes { reg, .. } => Some(reg),
            Dest::Mem { .. } => None,
        }
    }

    fn reg_mut(&mut self) -> Option<&mut Reg> {
        match self {
            Dest::Reg(reg) | Dest::Low(reg) | Dest::Lanes { reg, .. } => Some(reg),
            Dest::Mem { .. } => None,
        }
    }
}

/// An operation on the stack frame. Each is an effect and stays in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FrameOp {
    /// Takes fresh memory, which lasts until the function returns or restores an earlier mark.
    Allocate {
        /// Gets the address.
        dest: Reg,
        /// In bytes, in the mode of the address.
        size: ExprId,
        /// A power of two.
        align: u32,
    },
    /// Puts a mark of the stack's height in a register.
    Save(Reg),
    /// Gives back all that was allocated since this mark.
    Restore(ExprId),
    /// Fills the `va_list` at this address, as the target's ABI lays it out.
    VaStart(ExprId),
}

/// A branch on the value of an integer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Switch {
    /// The value tested.
    pub value: ExprId,
    /// Distinct constants, sign-extended from the value's mode, and where each leads.
    pub cases: Vec<(i64, BlockId)>,
    /// Where every other value leads.
    pub default: BlockId,
    /// Relative frequencies: one per case and then the default's, or none.
    pub weights: Vec<u32>,
}

impl Switch {
    /// A switch without weights.
    pub fn new(value: ExprId, cases: Vec<(i64, BlockId)>, default: BlockId) -> Switch {
        Switch { value, cases, default, weights: Vec::new() }
    }
}

/// What an instruction does. It reads all of its inputs, then clobbers, then writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstKind {
    /// Sets a register or memory.
    Set {
        /// Where the value goes.
        dest: Dest,
        /// The value.
        src: ExprId,
    },
    /// Several sets at once, of different registers and at most one piece of memory.
    Parallel(Box<[(Dest, ExprId)]>),
    /// Calls a function.
    Call(Box<Call>),
    /// An embedder's own instruction.
    Opaque(Box<Opaque>),
    /// Works on the stack frame.
    Frame(FrameOp),
    /// Goes to a block.
    Jump(BlockId),
    /// Goes one of two ways.
    Branch {
        /// An integer.
        condition: ExprId,
        /// Where control goes if it is not zero, and where if it is.
        targets: [BlockId; 2],
        /// The relative frequency of each way.
        weights: Option<[u32; 2]>,
    },
    /// Goes one of many ways.
    Switch(Box<Switch>),
    /// Goes through a jump table. An index past its end is an error.
    Table {
        /// An unsigned integer.
        index: ExprId,
        /// The table.
        targets: Box<[BlockId]>,
    },
    /// Goes to the block whose label has this address. Its edges cannot be split or redirected.
    IndirectJump {
        /// The address of a label.
        address: ExprId,
        /// Every block that it may be.
        targets: Box<[BlockId]>,
    },
    /// Leaves the function with these results.
    Return(Box<[ExprId]>),
    /// Reaching this is an error.
    Unreachable,
}

/// Where an instruction came from. Moved and copied instructions keep it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The source file.
    pub file: Option<NameId>,
    /// From 1; 0 when unknown.
    pub line: u32,
    /// From 1; 0 when unknown.
    pub column: u32,
    /// The source's words for what is read, written or computed, such as `p->width`.
    pub subject: Option<NameId>,
    /// The embedder's own number; 0 when there is none.
    pub tag: u32,
    /// One more than the index of its [inlined calls](super::Function::inlined_calls) in its function; 0 for none.
    pub(crate) inlined: u32,
}

/// An instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Inst {
    /// What it does.
    pub kind: InstKind,
    /// The hard registers that hold poison afterwards, unless it also sets them.
    pub clobbers: ClobberSet,
    /// Whether its failure is a trap that the program can observe, and so an effect.
    pub precise: bool,
    /// Where it came from.
    pub origin: Origin,
    /// Whether it is a branch that [has a fallback](Inst::fallback). Text leaves this out, which is safe.
    pub(crate) has_fallback: bool,
}

impl From<InstKind> for Inst {
    fn from(kind: InstKind) -> Inst {
        Inst { kind, clobbers: ClobberSet::EMPTY, precise: false, origin: Origin::default(), has_fallback: false }
    }
}

/// Visits the operand trees of an `&InstKind` or an `&mut InstKind`, in the order of evaluation.
macro_rules! visit_trees {
    ($kind:expr, $visit:ident, $iter:ident $(, $mutable:tt)?) => {
        match $kind {
            InstKind::Set { dest, src } => {
                $visit(src);
                if let Dest::Mem { address, .. } = dest {
                    $visit(address);
                }
            }
            InstKind::Parallel(sets) => {
                for (dest, src) in sets.$iter() {
                    $visit(src);
                    if let Dest::Mem { address, .. } = dest {
                        $visit(address);
                    }
                }
            }
            InstKind::Call(call) => {
                $visit(&$($mutable)? call.callee);
                call.arguments.$iter().for_each(|argument| $visit(&$($mutable)? argument.value));
                call.safepoint.$iter().flatten().for_each(|root| $visit(&$($mutable)? root.before));
            }
            InstKind::Opaque(opaque) => opaque.inputs.$iter().for_each($visit),
            InstKind::Switch(switch) => $visit(&$($mutable)? switch.value),
            InstKind::Return(values) => values.$iter().for_each($visit),
            InstKind::Frame(FrameOp::Allocate { size: tree, .. } | FrameOp::Restore(tree) | FrameOp::VaStart(tree))
            | InstKind::Branch { condition: tree, .. }
            | InstKind::Table { index: tree, .. }
            | InstKind::IndirectJump { address: tree, .. } => $visit(tree),
            InstKind::Frame(FrameOp::Save(_)) | InstKind::Jump(_) | InstKind::Unreachable => {}
        }
    };
}

impl Inst {
    /// Sets a whole register.
    pub fn set(reg: Reg, src: ExprId) -> Inst {
        InstKind::Set { dest: Dest::Reg(reg), src }.into()
    }

    /// Sets memory.
    pub fn store(address: ExprId, mem: MemId, src: ExprId) -> Inst {
        InstKind::Set { dest: Dest::Mem { address, mem }, src }.into()
    }

    /// Goes to a block.
    pub fn jump(target: BlockId) -> Inst {
        InstKind::Jump(target).into()
    }

    /// Goes to `then` if `condition` is not zero, else to `otherwise`.
    pub fn branch(condition: ExprId, then: BlockId, otherwise: BlockId) -> Inst {
        InstKind::Branch { condition, targets: [then, otherwise], weights: None }.into()
    }

    /// The same instruction with this origin.
    #[must_use]
    pub fn at(self, origin: Origin) -> Inst {
        Inst { origin, ..self }
    }

    /// The register and value, if all that this does is set one whole register: it clobbers
    /// nothing and is no precise trap.
    #[inline]
    pub fn as_plain_set(&self) -> Option<(Reg, ExprId)> {
        if self.clobbers == ClobberSet::EMPTY && !self.precise { self.as_set() } else { None }
    }

    /// The register and value, if this sets one whole register, whatever it clobbers.
    #[inline]
    pub fn as_set(&self) -> Option<(Reg, ExprId)> {
        if let InstKind::Set { dest: Dest::Reg(reg), src } = self.kind { Some((reg, src)) } else { None }
    }

    /// For a test that only chooses faster code, its unlikely target, which is right whatever the outcome.
    /// So that this stays true, nothing may be concluded from getting there.
    pub(crate) fn fallback(&self) -> Option<BlockId> {
        match self.kind {
            InstKind::Branch { targets, weights: Some([first, second]), .. }
                if self.has_fallback && first != second =>
            {
                Some(targets[usize::from(first > second)])
            }
            _ => None,
        }
    }

    /// The effects of a call or an opaque instruction. A call with a handler comes back even if its callee never does.
    #[inline]
    pub fn effects(&self) -> Option<Effects> {
        match &self.kind {
            InstKind::Call(call) if call.handler.is_some() => Some(Effects { never_returns: false, ..call.effects }),
            InstKind::Call(call) => Some(call.effects),
            InstKind::Opaque(opaque) => Some(opaque.effects),
            _ => None,
        }
    }

    /// Whether its machine code is a call, which destroys the registers that a callee need not keep.
    #[inline]
    pub(crate) fn makes_call(&self) -> bool {
        matches!(self.kind, InstKind::Call(_)) || self.bulk_addresses().is_some()
    }

    /// If it is a fill or a copy, the start of each block that it touches.
    #[inline]
    pub(crate) fn bulk_addresses(&self) -> Option<&[ExprId]> {
        let InstKind::Opaque(opaque) = &self.kind else { return None };
        opaque.inputs.get(..if BulkOp::of_opaque(&opaque.name)? == BulkOp::Fill { 1 } else { 2 })
    }

    /// The references that live across it, if it is a [safepoint](Call::safepoint).
    #[inline]
    pub fn roots(&self) -> Option<&[Root]> {
        if let InstKind::Call(call) = &self.kind { call.safepoint.as_deref() } else { None }
    }

    pub(crate) fn roots_mut(&mut self) -> Option<&mut Vec<Root>> {
        if let InstKind::Call(call) = &mut self.kind { call.safepoint.as_mut() } else { None }
    }

    /// Whether it ends a block.
    #[inline]
    pub fn is_terminator(&self) -> bool {
        use InstKind::{Call, Frame, Opaque, Parallel, Set};
        !matches!(self.kind, Set { .. } | Parallel(_) | Call(_) | Opaque(_) | Frame(_))
    }

    /// Visits each tree that it evaluates, store addresses included.
    #[inline]
    pub fn for_each_tree(&self, mut visit: impl FnMut(ExprId)) {
        let mut visit = |tree: &ExprId| visit(*tree);
        visit_trees!(&self.kind, visit, iter);
    }

    /// Replaces each tree that it evaluates, store addresses included.
    #[inline]
    pub fn map_trees(&mut self, mut replace: impl FnMut(ExprId) -> ExprId) {
        let mut visit = |tree: &mut ExprId| *tree = replace(*tree);
        visit_trees!(&mut self.kind, visit, iter_mut, mut);
    }

    /// Whether any tree that it evaluates passes the test.
    #[inline]
    pub fn any_tree(&self, mut test: impl FnMut(ExprId) -> bool) -> bool {
        let mut found = false;
        self.for_each_tree(|tree| found = found || test(tree));
        found
    }

    /// Visits each place that it sets; clobbers are not among them.
    #[inline]
    pub fn for_each_dest(&self, mut visit: impl FnMut(Dest)) {
        match &self.kind {
            InstKind::Set { dest, .. } => visit(*dest),
            InstKind::Parallel(sets) => sets.iter().for_each(|&(dest, _)| visit(dest)),
            InstKind::Call(call) => {
                call.results.iter().for_each(|&reg| visit(Dest::Reg(reg)));
                call.safepoint.iter().flatten().for_each(|root| visit(Dest::Reg(root.after)));
                call.handler.iter().flat_map(|handler| handler.regs()).for_each(|reg| visit(Dest::Reg(reg)));
            }
            InstKind::Opaque(opaque) => opaque.outputs.iter().copied().for_each(visit),
            InstKind::Frame(FrameOp::Allocate { dest, .. } | FrameOp::Save(dest)) => visit(Dest::Reg(*dest)),
            _ => {}
        }
    }

    /// Replaces each register that it sets, wholly or in part.
    pub fn map_dest_regs(&mut self, mut replace: impl FnMut(Reg) -> Reg) {
        let visit = |reg: &mut Reg| *reg = replace(*reg);
        match &mut self.kind {
            InstKind::Set { dest, .. } => dest.reg_mut().into_iter().for_each(visit),
            InstKind::Parallel(sets) => sets.iter_mut().filter_map(|(dest, _)| dest.reg_mut()).for_each(visit),
            InstKind::Call(call) => {
                let moved = call.safepoint.iter_mut().flatten().map(|root| &mut root.after);
                let caught = call.handler.iter_mut().flat_map(|handler| handler.regs_mut());
                call.results.iter_mut().chain(moved).chain(caught).for_each(visit);
            }
            InstKind::Opaque(opaque) => opaque.outputs.iter_mut().filter_map(Dest::reg_mut).for_each(visit),
            InstKind::Frame(FrameOp::Allocate { dest, .. } | FrameOp::Save(dest)) => *dest = replace(*dest),
            _ => {}
        }
    }

    /// Visits each block that it may go to, with repeats; a switch's default comes last.
    #[inline]
    pub fn for_each_target(&self, mut visit: impl FnMut(BlockId)) {
        match &self.kind {
            InstKind::Jump(target) => visit(*target),
            InstKind::Branch { targets, .. } => targets.iter().copied().for_each(visit),
            InstKind::Switch(switch) => switch.cases.iter().map(|case| case.1).chain([switch.default]).for_each(visit),
            InstKind::Table { targets, .. } | InstKind::IndirectJump { targets, .. } => {
                targets.iter().copied().for_each(visit);
            }
            _ => {}
        }
    }

    /// Replaces each block that it may go to.
    pub fn map_targets(&mut self, mut replace: impl FnMut(BlockId) -> BlockId) {
        let mut visit = |target: &mut BlockId| *target = replace(*target);
        match &mut self.kind {
            InstKind::Jump(target) => visit(target),
            InstKind::Branch { targets, .. } => targets.iter_mut().for_each(visit),
            InstKind::Switch(switch) => {
                switch.cases.iter_mut().map(|case| &mut case.1).chain([&mut switch.default]).for_each(visit);
            }
            InstKind::Table { targets, .. } | InstKind::IndirectJump { targets, .. } => {
                targets.iter_mut().for_each(visit);
            }
            _ => {}
        }
    }
}
