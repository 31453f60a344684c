//! LLVM's atomic instructions as they are parsed, and what they mean for the callers of their functions.

use super::intrinsic::Intrinsic;
use super::syntax::Opcode;
use crate::rtl::{AtomicOp, Function, IdLists, IdMap, InstKind, MemoryOrder, Op, SymbolId};

/// Its operands are the address and then its values. A fence has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AtomicAccess {
    pub update: Update,
    pub order: MemoryOrder,
    /// By default, the size.
    pub align: Option<u32>,
}

/// What it does. RTL has only the first kind; the others become loops that compare and exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Update {
    Native(AtomicOp),
    Float(Op),
    NanPropagating(Op),
    /// Counts up to the input, and then from zero again.
    IncrementWrapping,
    /// Counts down to zero, and then from the input again.
    DecrementWrapping,
    /// Subtracts the input unless that is larger.
    SubtractIfAble,
    SubtractSaturating,
}

impl Update {
    /// An operation of `atomicrmw`.
    pub fn named(word: &str) -> Option<Update> {
        use Update::*;
        Some(match word {
            "xchg" => Native(AtomicOp::Exchange),
            "add" => Native(AtomicOp::Add),
            "sub" => Native(AtomicOp::Sub),
            "and" => Native(AtomicOp::And),
            "nand" => Native(AtomicOp::Nand),
            "or" => Native(AtomicOp::Or),
            "xor" => Native(AtomicOp::Xor),
            "min" => Native(AtomicOp::SMin),
            "max" => Native(AtomicOp::SMax),
            "umin" => Native(AtomicOp::UMin),
            "umax" => Native(AtomicOp::UMax),
            "fadd" => Float(Op::FAdd),
            "fsub" => Float(Op::FSub),
            "fmin" | "fminimumnum" => Float(Op::FMin),
            "fmax" | "fmaximumnum" => Float(Op::FMax),
            "fminimum" => NanPropagating(Op::FMin),
            "fmaximum" => NanPropagating(Op::FMax),
            "uinc_wrap" => IncrementWrapping,
            "udec_wrap" => DecrementWrapping,
            "usub_cond" => SubtractIfAble,
            "usub_sat" => SubtractSaturating,
            _ => return None,
        })
    }

    /// The ordinary instruction that does the same to two floats.
    pub fn on_floats(self) -> Option<Opcode> {
        match self {
            Update::Float(op @ (Op::FAdd | Op::FSub)) => Some(Opcode::Float(op)),
            Update::Float(op) => Some(Opcode::Intrinsic(Intrinsic::Float(op))),
            Update::NanPropagating(op) => Some(Opcode::Intrinsic(Intrinsic::NanPropagating(op))),
            _ => None,
        }
    }
}

/// LLVM says that a function which only takes a lock that it is passed touches only its arguments. Yet across a call
/// of it other threads may read and write anything, so such calls lose what was promised about memory.
pub(super) fn widen_synchronising_calls(functions: &mut [Function], symbol_count: usize, direct: Vec<SymbolId>) {
    if direct.is_empty() {
        return;
    }
    let mut calls = Vec::new();
    for (place, func) in functions.iter().enumerate() {
        calls.extend(func.all_insts().filter_map(|(_, id)| Some((func.direct_callee(&func[id])?, (place, id)))));
    }
    let calls_of = IdLists::group(symbol_count, calls.iter().copied());
    let (mut is_done, mut pending) = (IdMap::filled(symbol_count, false), direct);
    while let Some(callee) = pending.pop() {
        if std::mem::replace(&mut is_done[callee], true) {
            continue;
        }
        for &(place, id) in &calls_of[callee] {
            // LLVM never infers that such a call writes nothing. If the source says so, it is taken at its word.
            if let InstKind::Call(call) = &mut functions[place][id].kind
                && call.effects.writes_memory
            {
                (call.effects.reads_memory, call.effects.only_arguments) = (true, false);
                pending.push(functions[place].symbol);
            }
        }
    }
}
