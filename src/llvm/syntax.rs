//! One parsed function: instructions and operands in flat lists, whose memory the next one reuses.

use std::ops::{BitAnd, Range};

use super::assembly::AssemblySite;
use super::atomic::AtomicAccess;
use super::intrinsic::Intrinsic;
use super::metadata::Node;
use super::types::Ty;
use crate::rtl::{CallingConvention, Clause, Cond, Effects, Flags, Id, Op, Passing, SymbolId, dense_id};

dense_id! {
    /// A value or a block of one function.
    pub(super) Local;
}

/// A run of entries in one of the lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub fn new(range: Range<usize>) -> Span {
        Span { start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Local(Local),
    /// Leaves of RTL that hold a value with no name, such as one lane of a vector. Only lowering makes these.
    Leaves(Span),
    /// Sign-extended from the width of its type.
    Int(i64),
    /// An integer that needs more than 64 bits, in [`Body::limbs`].
    Wide(Span),
    /// In the format of its type.
    Float(u64),
    /// A null pointer or an aggregate of zeros. `undef` and `poison` are read as zero too.
    Zero,
    Address(SymbolId, i64),
    /// Members, in [`Body::operands`].
    Aggregate(Span),
    /// The escaped text of `c"..."`, in the source.
    Bytes(Span),
    /// A constant expression, in [`Body::constants`].
    Expression(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub ty: Ty,
    pub value: Value,
}

impl Operand {
    pub fn int(value: i64) -> Operand {
        Operand { ty: Ty::I64, value: Value::Int(value) }
    }

    #[inline]
    pub fn as_int(self) -> Option<i64> {
        if let Value::Int(value) = self.value { Some(value) } else { None }
    }

    #[inline]
    pub fn as_local(self) -> Option<Local> {
        if let Value::Local(local) = self.value { Some(local) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    pub align: u32,
    pub volatile: bool,
    pub invariant: bool,
    pub type_tag: Option<Node>,
    pub scopes: ScopeLists,
}

impl Access {
    /// One without metadata.
    pub fn new(align: u32, volatile: bool) -> Access {
        Access { align, volatile, invariant: false, type_tag: None, scopes: ScopeLists::default() }
    }
}

/// The `!alias.scope` and the `!noalias` of an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ScopeLists {
    pub inside: Option<Node>,
    pub apart_from: Option<Node>,
}

/// What an instruction does. The comments give the operands, where LLVM's order is not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opcode {
    IntBinary(Op),
    /// A float operation whose operands and result have one type.
    Float(Op),
    FloatRemainder,
    Compare(Cond),
    /// `fcmp true` or `fcmp false`.
    Truth(bool),
    /// A conversion. `ptrtoint` and `inttoptr` are [`Op::ZExt`], which here may also narrow.
    Cast(Op),
    Select,
    Freeze,
    /// Pairs of a value and a block.
    Phi,
    /// The number of elements.
    Alloca {
        has_array: bool,
        element_size: u64,
        align: u32,
    },
    Load(Access),
    Store(Access),
    Atomic(AtomicAccess),
    /// The base, then pairs of an index and its constant scale.
    Address {
        offset: i64,
    },
    /// The member that starts at this register of the aggregate.
    Extract(u32),
    Insert(u32),
    ExtractElement,
    InsertElement,
    /// Two vectors; the lanes of the result are in [`Body::picks`].
    Shuffle(Span),
    /// The arguments, then the callee. The rest is in [`Body::calls`].
    Call(u32),
    Intrinsic(Intrinsic),
    /// Its clauses are in [`Body::landing_pads`].
    LandingPad(u32),
    /// What follows the call of an `invoke`: the block to return to, and the block to unwind to.
    Invoke,
    Resume,
    Return,
    /// A block, or a condition and two blocks.
    Branch,
    /// The value, the default block, then pairs of a constant and a block.
    Switch,
    IndirectBranch,
    /// The arguments, the next block, then the labels. The rest is in [`Body::assemblies`].
    AssemblyGoto(u32),
    Unreachable,
}

impl Opcode {
    /// Whether, on vectors, it works on each lane by itself.
    pub fn is_elementwise(self) -> bool {
        use Opcode::*;
        match self {
            Intrinsic(intrinsic) => intrinsic.is_elementwise(),
            Cast(op) => op != Op::Bitcast,
            Address { .. } => true,
            _ => matches!(self, IntBinary(_) | Float(_) | FloatRemainder | Compare(_) | Truth(_) | Select),
        }
    }

    pub fn is_terminator(self) -> bool {
        matches!(self, Opcode::Return | Opcode::Branch | Opcode::Switch | Opcode::IndirectBranch | Opcode::Unreachable)
            || matches!(self, Opcode::Invoke | Opcode::Resume | Opcode::AssemblyGoto(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub opcode: Opcode,
    /// Of the result.
    pub ty: Ty,
    pub result: Option<Local>,
    pub operands: Span,
    pub flags: Flags,
    /// In the source.
    pub offset: u32,
    pub location: Option<Node>,
}

/// Whether some kind of memory is read and whether it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Touch {
    pub reads: bool,
    pub writes: bool,
}

impl Touch {
    pub const NONE: Touch = Touch { reads: false, writes: false };
    pub const READ: Touch = Touch { reads: true, writes: false };
    pub const WRITE: Touch = Touch { reads: false, writes: true };
    pub const ANY: Touch = Touch { reads: true, writes: true };
}

impl Default for Touch {
    fn default() -> Touch {
        Touch::ANY
    }
}

impl BitAnd for Touch {
    type Output = Touch;

    fn bitand(self, other: Touch) -> Touch {
        Touch { reads: self.reads && other.reads, writes: self.writes && other.writes }
    }
}

/// What the attributes of a function or a call promise.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Promises {
    pub argument_memory: Touch,
    pub other_memory: Touch,
    pub will_return: bool,
    pub no_return: bool,
    pub no_unwind: bool,
    pub speculatable: bool,
    pub must_progress: bool,
    pub returns_twice: bool,
    pub convergent: bool,
    /// The result points to memory that nothing else points to.
    pub allocates: bool,
}

impl Promises {
    /// What holds when both sets of attributes do.
    pub fn and(self, other: Promises) -> Promises {
        Promises {
            argument_memory: self.argument_memory & other.argument_memory,
            other_memory: self.other_memory & other.other_memory,
            will_return: self.will_return || other.will_return,
            no_return: self.no_return || other.no_return,
            no_unwind: self.no_unwind || other.no_unwind,
            speculatable: self.speculatable || other.speculatable,
            must_progress: self.must_progress || other.must_progress,
            returns_twice: self.returns_twice || other.returns_twice,
            convergent: self.convergent || other.convergent,
            allocates: self.allocates || other.allocates,
        }
    }

    pub fn effects(self) -> Effects {
        Effects {
            reads_memory: self.argument_memory.reads || self.other_memory.reads,
            writes_memory: self.argument_memory.writes || self.other_memory.writes,
            only_arguments: self.other_memory == Touch::NONE && self.argument_memory != Touch::NONE,
            always_returns: self.will_return && !self.no_return,
            never_returns: self.no_return,
            may_throw: !self.no_unwind,
            returns_twice: self.returns_twice,
            convergent: self.convergent,
            may_fail: !self.speculatable,
            hint: false,
        }
    }
}

/// The attributes of a parameter, an argument or a result.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ValueAttributes {
    pub passing: Passing,
    pub stack_align: u8,
    /// That of a function or a call, which stands among the attributes of its result.
    pub convention: CallingConvention,
    pub no_alias: bool,
    pub read_only: bool,
    pub dereferenceable: u64,
    pub element_type: Option<Ty>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct CallSite {
    /// Those of the call and of its callee.
    pub promises: Promises,
    pub named_arguments: Option<u32>,
    pub no_tail: bool,
    pub must_tail: bool,
    pub no_track: bool,
    pub no_inline: bool,
    pub always_inline: bool,
    /// The block that it ends, if it is an `invoke`.
    pub invoked_in: Option<usize>,
    pub result: ValueAttributes,
    /// In [`Body::argument_attributes`].
    pub arguments: Span,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Parameter {
    pub local: Local,
    pub ty: Ty,
    pub attributes: ValueAttributes,
}

#[derive(Clone, Debug)]
pub(super) struct Header {
    pub symbol: SymbolId,
    pub offset: u32,
    pub result: Ty,
    pub result_attributes: ValueAttributes,
    pub params: Vec<Parameter>,
    pub variadic: bool,
    pub personality: Option<SymbolId>,
    pub promises: Promises,
    /// Its `!prof`.
    pub profile: Option<Node>,
    /// Its `!dbg`.
    pub subprogram: Option<Node>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BasicBlock {
    pub label: Local,
    pub instructions: Span,
    /// The terminator's `!prof`.
    pub weights: Option<Node>,
    /// The terminator's `!llvm.loop`.
    pub loop_hints: Option<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Definition {
    /// Only used so far, first at this offset in the source.
    Missing(u32),
    Parameter,
    Instruction(u32),
    Block(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LocalInfo<'a> {
    /// Empty for a numbered one.
    pub name: &'a str,
    pub ty: Ty,
    pub definition: Definition,
    pub is_used: bool,
}

/// Debug information's word that a local is a source variable, or the address of one.
#[derive(Clone, Copy, Debug)]
pub(super) struct VariableNote {
    pub local: Local,
    pub variable: Node,
    pub is_address: bool,
}

#[derive(Debug, Default)]
pub(super) struct Body<'a> {
    /// Its machine faults on a misaligned access.
    pub strict_align: bool,
    pub blocks: Vec<BasicBlock>,
    pub instructions: Vec<Instruction>,
    pub constants: Vec<Instruction>,
    pub operands: Vec<Operand>,
    pub limbs: Vec<u64>,
    /// The masks of shuffles. Any lane will do where there is none.
    pub picks: Vec<Option<u32>>,
    pub calls: Vec<CallSite>,
    pub landing_pads: Vec<Vec<Clause>>,
    pub assemblies: Vec<AssemblySite>,
    pub argument_attributes: Vec<ValueAttributes>,
    pub locals: Vec<LocalInfo<'a>>,
    pub variables: Vec<VariableNote>,
    /// The blocks whose address is taken, with their symbols.
    pub labels: Vec<(Local, SymbolId)>,
}

impl<'a> Body<'a> {
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.instructions.clear();
        self.constants.clear();
        self.operands.clear();
        self.limbs.clear();
        self.picks.clear();
        self.calls.clear();
        self.landing_pads.clear();
        self.assemblies.clear();
        self.argument_attributes.clear();
        self.locals.clear();
        self.variables.clear();
        self.labels.clear();
    }

    #[inline]
    pub fn operands_of(&self, instruction: &Instruction) -> &[Operand] {
        &self.operands[instruction.operands.range()]
    }

    #[inline]
    pub fn instructions_of(&self, block: usize) -> &[Instruction] {
        &self.instructions[self.blocks[block].instructions.range()]
    }

    #[inline]
    pub fn info(&self, local: Local) -> &LocalInfo<'a> {
        &self.locals[local.index()]
    }

    pub fn calls_returns_twice(&self) -> bool {
        self.calls.iter().any(|site| site.promises.returns_twice)
    }

    /// The instruction whose result this is.
    pub fn producer(&self, operand: Operand) -> Option<&Instruction> {
        match self.info(operand.as_local()?).definition {
            Definition::Instruction(index) => Some(&self.instructions[index as usize]),
            _ => None,
        }
    }

    /// Whether an instruction of this block defines a local.
    pub fn defines(&self, block: usize, local: Local) -> bool {
        let range = self.blocks[block].instructions.range();
        matches!(self.info(local).definition, Definition::Instruction(index) if range.contains(&(index as usize)))
    }

    /// The index of the block that an operand names, if it is a label.
    #[inline]
    pub fn block_named(&self, operand: Operand) -> Option<usize> {
        match self.info(operand.as_local()?).definition {
            Definition::Block(index) => Some(index as usize),
            _ => None,
        }
    }

    /// The operands of a block's terminator, among which are its successors.
    pub fn exits(&self, block: usize) -> &[Operand] {
        self.instructions_of(block).last().map_or(&[], |terminator| self.operands_of(terminator))
    }

    /// The bits of one 64-bit limb of an integer constant.
    pub fn limb(&self, value: Value, index: usize) -> Option<u64> {
        match value {
            Value::Int(value) => Some(if index == 0 { value } else { value >> 63 } as u64),
            Value::Wide(limbs) => self.limbs[limbs.range()].get(index).copied(),
            _ => None,
        }
    }
}
