//! Atomic operations and fences.
//!
//! Each is an opaque instruction, so passes know it only by [`Atomic::effects`]: that is the memory model's one definition.

use std::fmt;

use super::{Builtin, Dest, Effects, ExprId, Function, Inst, InstKind, Mode, Op, Opaque, Reg};

/// How an atomic operation orders the other accesses of its thread, as in C11.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryOrder {
    /// Not at all.
    Relaxed,
    /// No later access comes before it.
    Acquire,
    /// No earlier access comes after it.
    Release,
    /// Both.
    AcqRel,
    /// Both, and all threads see such operations in one order.
    SeqCst,
}

impl MemoryOrder {
    /// Each with its word in RTL text.
    pub(crate) const WORDS: [(MemoryOrder, &str); 5] = [
        (MemoryOrder::Relaxed, "relaxed"),
        (MemoryOrder::Acquire, "acquire"),
        (MemoryOrder::Release, "release"),
        (MemoryOrder::AcqRel, "acq_rel"),
        (MemoryOrder::SeqCst, "seq_cst"),
    ];

    /// Whether later accesses wait for it.
    pub fn acquires(self) -> bool {
        !matches!(self, MemoryOrder::Relaxed | MemoryOrder::Release)
    }

    /// Whether it waits for earlier accesses.
    pub fn releases(self) -> bool {
        !matches!(self, MemoryOrder::Relaxed | MemoryOrder::Acquire)
    }

    pub(crate) fn word(self) -> &'static str {
        MemoryOrder::WORDS[self as usize].1
    }
}

/// What an atomic instruction does. But for a fence, its first input is an address that is a multiple of the size
/// accessed. From [`Exchange`](AtomicOp::Exchange) on, it combines its second input into memory and gives what was there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AtomicOp {
    /// Orders accesses as other threads see them.
    Fence,
    /// Orders them only as the thread's own signal handlers do, which takes no instruction.
    SignalFence,
    /// Gives the value in memory.
    Load,
    /// Stores its second input.
    Store,
    /// Stores its third input if memory holds its second, and gives what was there. It never fails spuriously.
    CompareExchange,
    /// The same for 16 bytes. Each of the three values is two `i64`s, the low one first.
    CompareExchangePair,
    /// The input alone.
    Exchange,
    /// The sum.
    Add,
    /// What was there, less the input.
    Sub,
    /// Bitwise and.
    And,
    /// The complement of that.
    Nand,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// The signed minimum.
    SMin,
    /// The signed maximum.
    SMax,
    /// The unsigned minimum.
    UMin,
    /// The unsigned maximum.
    UMax,
}

impl AtomicOp {
    /// Each with its word in RTL text.
    pub(crate) const WORDS: [(AtomicOp, &str); 17] = [
        (AtomicOp::Fence, "fence"),
        (AtomicOp::SignalFence, "signal_fence"),
        (AtomicOp::Load, "load"),
        (AtomicOp::Store, "store"),
        (AtomicOp::CompareExchange, "compare_exchange"),
        (AtomicOp::CompareExchangePair, "compare_exchange_pair"),
        (AtomicOp::Exchange, "exchange"),
        (AtomicOp::Add, "add"),
        (AtomicOp::Sub, "sub"),
        (AtomicOp::And, "and"),
        (AtomicOp::Nand, "nand"),
        (AtomicOp::Or, "or"),
        (AtomicOp::Xor, "xor"),
        (AtomicOp::SMin, "smin"),
        (AtomicOp::SMax, "smax"),
        (AtomicOp::UMin, "umin"),
        (AtomicOp::UMax, "umax"),
    ];

    pub(crate) fn word(self) -> &'static str {
        AtomicOp::WORDS[self as usize].1
    }

    pub(crate) fn is_fence(self) -> bool {
        matches!(self, AtomicOp::Fence | AtomicOp::SignalFence)
    }

    /// How it combines memory with its input. For `Nand` the complement follows.
    pub(crate) fn arithmetic(self) -> Option<Op> {
        Some(match self {
            AtomicOp::Add => Op::Add,
            AtomicOp::Sub => Op::Sub,
            AtomicOp::And | AtomicOp::Nand => Op::And,
            AtomicOp::Or => Op::Or,
            AtomicOp::Xor => Op::Xor,
            AtomicOp::SMin => Op::SMin,
            AtomicOp::SMax => Op::SMax,
            AtomicOp::UMin => Op::UMin,
            AtomicOp::UMax => Op::UMax,
            _ => return None,
        })
    }

    /// How many inputs it has, and how many outputs.
    pub(crate) fn arity(self) -> (usize, usize) {
        match self {
            AtomicOp::Fence | AtomicOp::SignalFence => (0, 0),
            AtomicOp::Load => (1, 1),
            AtomicOp::Store => (2, 0),
            AtomicOp::CompareExchange => (3, 1),
            AtomicOp::CompareExchangePair => (5, 2),
            _ => (2, 1),
        }
    }
}

/// An atomic operation on an integer in memory, or a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Atomic {
    /// What it does.
    pub op: AtomicOp,
    /// What it orders.
    pub order: MemoryOrder,
}

impl Atomic {
    /// An operation with this order.
    pub fn new(op: AtomicOp, order: MemoryOrder) -> Atomic {
        Atomic { op, order }
    }

    /// What passes must assume. Even a load counts as a write, since another thread's writes appear there: so none is
    /// invariant, merged or deleted, and all stay in order. One that synchronises stands for whatever other threads
    /// may read and write. A relaxed one concerns only its own object.
    pub fn effects(self) -> Effects {
        let only_arguments = !self.synchronises();
        Effects { reads_memory: true, writes_memory: true, only_arguments, may_fail: true, ..Effects::NONE }
    }

    pub(crate) fn synchronises(self) -> bool {
        self.order != MemoryOrder::Relaxed
    }

    /// In the target's units of speed.
    pub(crate) fn cost(self) -> u32 {
        match self.op {
            AtomicOp::SignalFence => 0,
            AtomicOp::Load | AtomicOp::Store => 8,
            _ => 80,
        }
    }

    /// The instruction.
    pub fn inst(self, inputs: &[ExprId], outputs: &[Reg]) -> Inst {
        let opaque = Opaque::new(Builtin::Atomic(self).to_string(), inputs, outputs, self.effects(), self.cost());
        InstKind::Opaque(Box::new(opaque)).into()
    }

    /// Reads what it displays as.
    pub(super) fn named(name: &str) -> Option<Atomic> {
        let (op, order) = name.split_once('.')?;
        let op = AtomicOp::WORDS.into_iter().find(|entry| entry.1 == op)?.0;
        let order = MemoryOrder::WORDS.into_iter().find(|entry| entry.1 == order)?.0;
        Some(Atomic { op, order })
    }

    /// Why the operation cannot have its order, if it cannot.
    pub(crate) fn check_order(self) -> Result<(), &'static str> {
        match (self.op, self.order) {
            (AtomicOp::Load, MemoryOrder::Release | MemoryOrder::AcqRel) => Err("an atomic load cannot release"),
            (AtomicOp::Store, MemoryOrder::Acquire | MemoryOrder::AcqRel) => Err("an atomic store cannot acquire"),
            (op, MemoryOrder::Relaxed) if op.is_fence() => Err("a fence cannot be relaxed"),
            _ => Ok(()),
        }
    }

    /// The verifier's rules, for an instruction that has the right numbers of inputs and outputs.
    pub(super) fn check(self, func: &Function, opaque: &Opaque) -> Result<(), &'static str> {
        self.check_order()?;
        if opaque.effects != self.effects() {
            return Err("the effects of an atomic operation cannot be changed");
        }
        let Some((&address, values)) = opaque.inputs.split_first() else { return Ok(()) };
        let mut modes: Vec<Mode> = values.iter().map(|&value| func[value].mode).collect();
        for &output in &opaque.outputs {
            let Dest::Reg(reg) = output else { return Err("an atomic operation sets only whole registers") };
            modes.push(func[reg].mode());
        }
        if !func[address].mode.is_int() || modes.iter().any(|&mode| !mode.is_int() || mode != modes[0]) {
            Err("an atomic operation needs an address, and integers of one mode")
        } else if self.op == AtomicOp::CompareExchangePair && modes[0] != Mode::I64 {
            Err("the halves of an atomic pair must have mode i64")
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Atomic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.op.word(), self.order.word())
    }
}

impl Opaque {
    /// The atomic operation or fence that it is, if it is one.
    pub fn atomic(&self) -> Option<Atomic> {
        if let Some(Builtin::Atomic(atomic)) = Builtin::named(&self.name) { Some(atomic) } else { None }
    }
}
