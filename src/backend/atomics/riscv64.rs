//! RISC-V, with the A extension and the psABI's mapping of orders. A byte or a half is changed within its aligned word.

use regalloc2::PReg;

use super::{Needs, Places, Sequence, Sequences, label_here, memory_at};
use crate::backend::Refusal;
use crate::backend::assembly::Operand::{self, Immediate, Named};
use crate::backend::assembly::{Assembly, Item, Label};
use crate::rtl::{AtomicOp, MemoryOrder, Mode};

pub(super) const SEQUENCES: Sequences = Sequences { needs, access, fence };

/// For a word and a doubleword, and then by the bits that acquire and release.
type Mnemonics = [[&'static str; 4]; 2];

macro_rules! mnemonics {
    ($stem:literal) => {
        [mnemonics!($stem, ".w"), mnemonics!($stem, ".d")]
    };
    ($stem:literal, $size:literal) => {
        [
            concat!($stem, $size),
            concat!($stem, $size, ".aq"),
            concat!($stem, $size, ".rl"),
            concat!($stem, $size, ".aqrl"),
        ]
    };
}

fn spelt(mnemonics: Mnemonics, mode: Mode, acquires: bool, releases: bool) -> &'static str {
    mnemonics[usize::from(mode == Mode::I64)][usize::from(acquires) + 2 * usize::from(releases)]
}

fn needs(sequence: Sequence) -> Result<Needs, Refusal> {
    let temporaries = match sequence.op {
        AtomicOp::CompareExchangePair => return Err("RISC-V has no atomic operation on 16 bytes".into()),
        AtomicOp::Load | AtomicOp::Store => 0,
        _ if sequence.mode >= Mode::I32 => 0,
        op if keeps_old(op).is_some() => 6,
        AtomicOp::CompareExchange => 5,
        _ => 4,
    };
    Ok(Needs { temporaries, ..Needs::default() })
}

/// For a minimum or a maximum, the branch that is taken if its first operand wins.
fn keeps_old(op: AtomicOp) -> Option<&'static str> {
    match op {
        AtomicOp::SMin => Some("ble"),
        AtomicOp::SMax => Some("bge"),
        AtomicOp::UMin => Some("bleu"),
        AtomicOp::UMax => Some("bgeu"),
        _ => None,
    }
}

fn on_registers<const N: usize>(out: &mut Assembly<'_>, mnemonic: &'static str, registers: [PReg; N]) {
    out.inst(mnemonic, registers.map(Operand::from));
}

fn barrier(out: &mut Assembly<'_>, before: &'static str, after: &'static str) {
    out.inst("fence", [Named(before), Named(after)]);
}

fn access(out: &mut Assembly<'_>, sequence: Sequence, places: &Places<'_>) {
    let (order, memory) = (sequence.order, memory_at(places.address));
    match sequence.op {
        AtomicOp::Load => {
            if order == MemoryOrder::SeqCst {
                barrier(out, "rw", "rw");
            }
            out.inst(["lbu", "lhu", "lw", "ld"][sequence.size_index()], [places.results[0].into(), memory]);
            if order.acquires() {
                barrier(out, "r", "rw");
            }
        }
        AtomicOp::Store => {
            if order.releases() {
                barrier(out, "rw", "w");
            }
            out.inst(["sb", "sh", "sw", "sd"][sequence.size_index()], [places.values[0].into(), memory]);
            if order == MemoryOrder::SeqCst {
                barrier(out, "rw", "rw");
            }
        }
        _ if sequence.mode >= Mode::I32 => whole_word(out, sequence, places),
        _ => part_of_word(out, sequence, places),
    }
}

fn load_reserved(out: &mut Assembly<'_>, Sequence { order, mode, .. }: Sequence, to: PReg, address: PReg) -> Label {
    let again = label_here(out);
    let mnemonic = spelt(mnemonics!("lr"), mode, order.acquires(), order == MemoryOrder::SeqCst);
    out.inst(mnemonic, [to.into(), memory_at(address)]);
    again
}

fn store_conditional(out: &mut Assembly<'_>, sequence: Sequence, value: PReg, address: PReg, again: Label) {
    let (mnemonic, status) =
        (spelt(mnemonics!("sc"), sequence.mode, false, sequence.order.releases()), out.registers.scratch);
    out.inst(mnemonic, [status.into(), value.into(), memory_at(address)]);
    out.inst("bnez", [status.into(), Operand::Label(again)]);
}

fn whole_word(out: &mut Assembly<'_>, sequence: Sequence, places: &Places<'_>) {
    let (address, old, scratch) = (places.address, places.results[0], out.registers.scratch);
    let mut input = places.values[0];
    let mnemonics = match sequence.op {
        AtomicOp::CompareExchange => {
            let (again, done) = (load_reserved(out, sequence, old, address), out.new_label());
            out.inst("bne", [old.into(), input.into(), Operand::Label(done)]);
            store_conditional(out, sequence, places.values[1], address, again);
            return out.items.push(Item::Label(done));
        }
        AtomicOp::Nand => {
            let again = load_reserved(out, sequence, old, address);
            on_registers(out, "and", [scratch, old, input]);
            on_registers(out, "not", [scratch, scratch]);
            return store_conditional(out, sequence, scratch, address, again);
        }
        AtomicOp::Sub => {
            on_registers(out, "neg", [scratch, input]);
            input = scratch;
            mnemonics!("amoadd")
        }
        AtomicOp::Add => mnemonics!("amoadd"),
        AtomicOp::And => mnemonics!("amoand"),
        AtomicOp::Or => mnemonics!("amoor"),
        AtomicOp::Xor => mnemonics!("amoxor"),
        AtomicOp::SMin => mnemonics!("amomin"),
        AtomicOp::SMax => mnemonics!("amomax"),
        AtomicOp::UMin => mnemonics!("amominu"),
        AtomicOp::UMax => mnemonics!("amomaxu"),
        _ => mnemonics!("amoswap"),
    };
    let mnemonic = spelt(mnemonics, sequence.mode, sequence.order.acquires(), sequence.order.releases());
    out.inst(mnemonic, [old.into(), input.into(), memory_at(address)]);
}

/// The loop works out a whole new word, and takes from it only the bits under the mask.
fn part_of_word(out: &mut Assembly<'_>, sequence: Sequence, places: &Places<'_>) {
    let &Places { address, values, temporaries, .. } = places;
    let [word, shift, mask, input] = [0, 1, 2, 3].map(|index| temporaries[index]);
    let (op, old, new) = (sequence.op, places.results[0], out.registers.scratch);
    let to_top = || Immediate((64 - sequence.mode.bits()).into());
    out.inst("andi", [word.into(), address.into(), Immediate(-4)]);
    // A shift of a word reads five bits of its count.
    out.inst("slli", [shift.into(), address.into(), Immediate(3)]);
    out.inst("li", [mask.into(), Immediate(sequence.mode.mask() as i64)]);
    on_registers(out, "sllw", [mask, mask, shift]);
    on_registers(out, "sllw", [input, values[values.len() - 1], shift]);
    if op == AtomicOp::CompareExchange {
        on_registers(out, "sllw", [temporaries[4], values[0], shift]);
    } else if keeps_old(op).is_some() {
        out.inst("slli", [temporaries[4].into(), values[0].into(), to_top()]);
    }

    let (again, done) = (load_reserved(out, sequence, old, word), out.new_label());
    match op {
        AtomicOp::CompareExchange => {
            on_registers(out, "xor", [new, old, temporaries[4]]);
            on_registers(out, "and", [new, new, mask]);
            out.inst("bnez", [new.into(), Operand::Label(done)]);
            on_registers(out, "mv", [new, input]);
        }
        // At the top of a register, both sides compare as they would at their own width.
        _ if let Some(branch) = keeps_old(op) => {
            let (theirs, ours, chosen) = (temporaries[4], temporaries[5], out.new_label());
            on_registers(out, "srlw", [ours, old, shift]);
            out.inst("slli", [ours.into(), ours.into(), to_top()]);
            on_registers(out, "mv", [new, old]);
            out.inst(branch, [ours.into(), theirs.into(), Operand::Label(chosen)]);
            on_registers(out, "mv", [new, input]);
            out.items.push(Item::Label(chosen));
        }
        AtomicOp::Add => on_registers(out, "add", [new, old, input]),
        AtomicOp::Sub => on_registers(out, "sub", [new, old, input]),
        AtomicOp::And | AtomicOp::Nand => on_registers(out, "and", [new, old, input]),
        AtomicOp::Or => on_registers(out, "or", [new, old, input]),
        AtomicOp::Xor => on_registers(out, "xor", [new, old, input]),
        _ => on_registers(out, "mv", [new, input]),
    }
    if op == AtomicOp::Nand {
        on_registers(out, "not", [new, new]);
    }
    on_registers(out, "xor", [new, new, old]);
    on_registers(out, "and", [new, new, mask]);
    on_registers(out, "xor", [new, new, old]);
    store_conditional(out, sequence, new, word, again);
    out.items.push(Item::Label(done));
    on_registers(out, "srlw", [old, old, shift]);
}

fn fence(out: &mut Assembly<'_>, order: MemoryOrder) {
    match order {
        MemoryOrder::Acquire => barrier(out, "r", "rw"),
        MemoryOrder::Release => barrier(out, "rw", "w"),
        MemoryOrder::AcqRel => out.inst("fence.tso", []),
        _ => barrier(out, "rw", "rw"),
    }
}
