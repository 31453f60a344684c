//! AArch64, with the exclusive loads and stores that every Armv8-A has. The scratch register takes the status of a store.

use regalloc2::PReg;

use super::{Needs, Places, Sequence, Sequences, label_here, memory_at};
use crate::backend::Refusal;
use crate::backend::assembly::Operand::{self, Immediate, Named, Register};
use crate::backend::assembly::{Assembly, Item, Label};
use crate::rtl::{AtomicOp, MemoryOrder, Mode};

pub(super) const SEQUENCES: Sequences = Sequences { needs, access, fence };

/// Without and with ordering, and then by size.
type Mnemonics = [[&'static str; 4]; 2];

const LOAD: Mnemonics = [["ldrb", "ldrh", "ldr", "ldr"], ["ldarb", "ldarh", "ldar", "ldar"]];
const STORE: Mnemonics = [["strb", "strh", "str", "str"], ["stlrb", "stlrh", "stlr", "stlr"]];
const LOAD_EXCLUSIVE: Mnemonics = [["ldxrb", "ldxrh", "ldxr", "ldxr"], ["ldaxrb", "ldaxrh", "ldaxr", "ldaxr"]];
const STORE_EXCLUSIVE: Mnemonics = [["stxrb", "stxrh", "stxr", "stxr"], ["stlxrb", "stlxrh", "stlxr", "stlxr"]];

fn needs(sequence: Sequence) -> Result<Needs, Refusal> {
    let temporaries = match sequence.op {
        AtomicOp::CompareExchangePair => 2,
        op => usize::from(op.arithmetic().is_some()),
    };
    Ok(Needs { temporaries, ..Needs::default() })
}

fn access(out: &mut Assembly<'_>, sequence: Sequence, places: &Places<'_>) {
    let &Places { values, results, temporaries, .. } = places;
    let (memory, sized) = (|| memory_at(places.address), |register| Register(register, sequence.mode));
    let load = |table: Mnemonics| table[usize::from(sequence.order.acquires())][sequence.size_index()];
    let store = |table: Mnemonics| table[usize::from(sequence.order.releases())][sequence.size_index()];
    match sequence.op {
        AtomicOp::Load => return out.inst(load(LOAD), [sized(results[0]), memory()]),
        AtomicOp::Store => return out.inst(store(STORE), [sized(values[0]), memory()]),
        AtomicOp::CompareExchangePair => return compare_exchange_pair(out, sequence.order, places),
        _ => {}
    }
    let (again, done) = (label_here(out), out.new_label());
    out.inst(load(LOAD_EXCLUSIVE), [sized(results[0]), memory()]);
    let new = match sequence.op {
        AtomicOp::Exchange => values[0],
        AtomicOp::CompareExchange => {
            compare(out, sequence.mode, [results[0], values[0]], ["uxtb", "uxth"]);
            out.inst("b.ne", [Operand::Label(done)]);
            values[1]
        }
        _ => {
            combine(out, sequence, temporaries[0], [results[0], values[0]]);
            temporaries[0]
        }
    };
    out.inst(store(STORE_EXCLUSIVE), [status(out), sized(new), memory()]);
    retry(out, again);
    if sequence.op == AtomicOp::CompareExchange {
        out.items.push(Item::Label(done));
    }
}

fn status(out: &Assembly<'_>) -> Operand {
    Register(out.registers.scratch, Mode::I32)
}

fn retry(out: &mut Assembly<'_>, again: Label) {
    out.inst("cbnz", [status(out), Operand::Label(again)]);
}

/// The left side is extended already. The bits above a narrow right side may be anything.
fn compare(out: &mut Assembly<'_>, mode: Mode, sides: [PReg; 2], extensions: [&'static str; 2]) {
    let extension = extensions.get(mode.bytes().ilog2() as usize).map(|&name| Named(name));
    out.inst("cmp", sides.map(|side| Register(side, mode)).into_iter().chain(extension));
}

fn combine(out: &mut Assembly<'_>, sequence: Sequence, new: PReg, [old, input]: [PReg; 2]) {
    let (mode, sized) = (sequence.mode, |register| Register(register, sequence.mode));
    let (mnemonic, keeps_old) = match sequence.op {
        AtomicOp::Add => ("add", None),
        AtomicOp::Sub => ("sub", None),
        AtomicOp::And | AtomicOp::Nand => ("and", None),
        AtomicOp::Or => ("orr", None),
        AtomicOp::Xor => ("eor", None),
        AtomicOp::SMin => ("csel", Some("lt")),
        AtomicOp::SMax => ("csel", Some("gt")),
        AtomicOp::UMin => ("csel", Some("lo")),
        _ => ("csel", Some("hi")),
    };
    if matches!(sequence.op, AtomicOp::SMin | AtomicOp::SMax) && mode < Mode::I32 {
        let extensions = ["sxtb", "sxth"];
        out.inst(extensions[sequence.size_index()], [sized(new), sized(old)]);
        compare(out, mode, [new, input], extensions);
    } else if keeps_old.is_some() {
        compare(out, mode, [old, input], ["uxtb", "uxth"]);
    }
    out.inst(mnemonic, [new, old, input].map(sized).into_iter().chain(keeps_old.map(Named)));
    if sequence.op == AtomicOp::Nand {
        out.inst("mvn", [sized(new), sized(new)]);
    }
}

/// A pair is known to have been read at once only if a store then succeeds, so a mismatch writes it back.
fn compare_exchange_pair(out: &mut Assembly<'_>, order: MemoryOrder, places: &Places<'_>) {
    let &Places { address, values, results: old, temporaries: stored } = places;
    let (expected, new) = values.split_at(2);
    let again = label_here(out);
    out.inst(if order.acquires() { "ldaxp" } else { "ldxp" }, [old[0].into(), old[1].into(), memory_at(address)]);
    out.inst("cmp", [old[0].into(), expected[0].into()]);
    out.inst("ccmp", [old[1].into(), expected[1].into(), Immediate(0), Named("eq")]);
    for half in 0..2 {
        out.inst("csel", [stored[half].into(), new[half].into(), old[half].into(), Named("eq")]);
    }
    let operands = [status(out), stored[0].into(), stored[1].into(), memory_at(address)];
    out.inst(if order.releases() { "stlxp" } else { "stxp" }, operands);
    retry(out, again);
}

fn fence(out: &mut Assembly<'_>, order: MemoryOrder) {
    out.inst("dmb", [Named(if order == MemoryOrder::Acquire { "ishld" } else { "ish" })]);
}
