//! x86-64. Its plain loads acquire and its plain stores release, and a locked instruction is a full fence.

use super::{Needs, Places, Sequence, Sequences, label_here, memory_at};
use crate::backend::Refusal;
use crate::backend::assembly::Assembly;
use crate::backend::assembly::Operand::{Label, Register};
use crate::rtl::{AtomicOp, MemoryOrder, Mode};

pub(super) const SEQUENCES: Sequences = Sequences { needs, access, fence };

/// The one instruction that does it all, if the old value is not wanted.
fn without_result(sequence: Sequence) -> Option<&'static str> {
    match sequence.op {
        _ if sequence.is_read => None,
        AtomicOp::Add => Some("lock add"),
        AtomicOp::Sub => Some("lock sub"),
        AtomicOp::And => Some("lock and"),
        AtomicOp::Or => Some("lock or"),
        AtomicOp::Xor => Some("lock xor"),
        _ => None,
    }
}

fn needs(sequence: Sequence) -> Result<Needs, Refusal> {
    let nothing = Needs::default();
    Ok(match sequence.op {
        AtomicOp::Store if sequence.order == MemoryOrder::SeqCst => Needs { temporaries: 1, ..nothing },
        AtomicOp::Load | AtomicOp::Store | AtomicOp::Exchange | AtomicOp::Add | AtomicOp::Sub => nothing,
        AtomicOp::CompareExchange => Needs { inputs: &["", "rax"], results: &["rax"], ..nothing },
        AtomicOp::CompareExchangePair => {
            Needs { inputs: &["", "rax", "rdx", "rbx", "rcx"], results: &["rax", "rdx"], ..nothing }
        }
        _ if without_result(sequence).is_some() => nothing,
        _ => Needs { results: &["rax"], writes_early: true, temporaries: 1, ..nothing },
    })
}

fn access(out: &mut Assembly<'_>, sequence: Sequence, places: &Places<'_>) {
    let &Places { values, results, temporaries, .. } = places;
    let (memory, sized) = (memory_at(places.address), |register| Register(register, sequence.mode));
    match sequence.op {
        _ if let Some(mnemonic) = without_result(sequence) => out.inst(mnemonic, [sized(values[0]), memory]),
        AtomicOp::Load => load(out, sequence, places),
        AtomicOp::Store if sequence.order != MemoryOrder::SeqCst => out.inst("mov", [sized(values[0]), memory]),
        AtomicOp::Store | AtomicOp::Exchange | AtomicOp::Add | AtomicOp::Sub => {
            let swapped = if sequence.op == AtomicOp::Store { temporaries[0] } else { results[0] };
            out.inst("movq", [values[0].into(), swapped.into()]);
            if sequence.op == AtomicOp::Sub {
                out.inst("negq", [swapped.into()]);
            }
            let mnemonic = if sequence.op.arithmetic().is_some() { "lock xadd" } else { "xchg" };
            out.inst(mnemonic, [sized(swapped), memory]);
        }
        AtomicOp::CompareExchange => out.inst("lock cmpxchg", [sized(values[1]), memory]),
        AtomicOp::CompareExchangePair => out.inst("lock cmpxchg16b", [memory]),
        _ => compare_exchange_loop(out, sequence, places),
    }
}

fn load(out: &mut Assembly<'_>, sequence: Sequence, places: &Places<'_>) {
    let mnemonic = ["movzbl", "movzwl", "movl", "movq"][sequence.size_index()];
    out.inst(mnemonic, [memory_at(places.address), Register(places.results[0], sequence.mode.max(Mode::I32))]);
}

/// A `cmpxchg` that fails leaves what it found in `rax`, ready for the next try.
fn compare_exchange_loop(out: &mut Assembly<'_>, sequence: Sequence, places: &Places<'_>) {
    let (old, input, new) = (places.results[0], places.values[0], places.temporaries[0]);
    let sized = |register| Register(register, sequence.mode);
    load(out, sequence, places);
    let again = label_here(out);
    out.inst("movq", [old.into(), new.into()]);
    let mnemonic = match sequence.op {
        AtomicOp::And | AtomicOp::Nand => "andq",
        AtomicOp::Or => "orq",
        AtomicOp::Xor => "xorq",
        AtomicOp::SMin => "cmovg",
        AtomicOp::SMax => "cmovl",
        AtomicOp::UMin => "cmova",
        _ => "cmovb",
    };
    if mnemonic.starts_with("cmov") {
        out.inst("cmp", [sized(input), sized(old)]);
    }
    out.inst(mnemonic, [input.into(), new.into()]);
    if sequence.op == AtomicOp::Nand {
        out.inst("notq", [new.into()]);
    }
    out.inst("lock cmpxchg", [sized(new), memory_at(places.address)]);
    out.inst("jne", [Label(again)]);
}

fn fence(out: &mut Assembly<'_>, order: MemoryOrder) {
    if order == MemoryOrder::SeqCst {
        out.inst("mfence", []);
    }
}
