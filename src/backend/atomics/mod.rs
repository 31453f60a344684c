//! Atomic operations and fences.
//!
//! Each is one instruction to the allocator, and is spelt out afterwards. So no spill can come between a load-reserved
//! and its store-conditional, where it might make that fail for ever.

mod aarch64;
mod riscv64;
mod x86_64;

use regalloc2::{Allocation, Operand, PReg, VReg};

use super::assembly::{self, Address, Assembly, Item, Label};
use super::code::Kind;
use super::lower::Lowering;
use super::{Refusal, Unit};
use crate::rtl::{Atomic, AtomicOp, InstId, MemoryOrder, Mode, Opaque};
use crate::target::Abi;

/// An operation, with what the choice of its instructions depends on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sequence {
    op: AtomicOp,
    order: MemoryOrder,
    mode: Mode,
    /// Whether anything reads its result.
    is_read: bool,
}

/// What a sequence asks of the allocator. Unless its register is named, a result is apart from every input.
#[derive(Default)]
struct Needs {
    /// By place, the names of the registers for those that have one. Others have an empty name, or none.
    inputs: &'static [&'static str],
    results: &'static [&'static str],
    /// Whether the named results are written while inputs are still needed.
    writes_early: bool,
    temporaries: usize,
}

/// The registers that a sequence got.
struct Places<'a> {
    address: PReg,
    values: &'a [PReg],
    results: &'a [PReg],
    temporaries: &'a [PReg],
}

/// How one machine does these.
struct Sequences {
    needs: fn(Sequence) -> Result<Needs, Refusal>,
    access: fn(&mut Assembly<'_>, Sequence, &Places<'_>),
    fence: fn(&mut Assembly<'_>, MemoryOrder),
}

fn sequences(unit: &Unit<'_>) -> &'static Sequences {
    match unit.target.abi().expect("a unit has a calling convention") {
        Abi::SysV => &x86_64::SEQUENCES,
        Abi::Aapcs64 => &aarch64::SEQUENCES,
        Abi::Lp64d => &riscv64::SEQUENCES,
    }
}

impl Lowering<'_> {
    pub(super) fn atomic(&mut self, id: InstId, Atomic { op, order }: Atomic, opaque: &Opaque) -> Result<(), Refusal> {
        let (unit, values) = (self.unit, self.values);
        let inputs: Vec<VReg> = opaque.inputs.iter().map(|&input| self.leaf(id, input)).collect::<Result<_, _>>()?;
        let results: Vec<VReg> = values.outputs(id).map(|value| self.vreg(value)).collect();
        if opaque.inputs.first().is_some_and(|&address| self.func[address].mode != Mode::I64) {
            return Err(self.no_instruction(id));
        }
        // An input may be a narrow view of a wider register, so its own mode is the tree's.
        let mode = match results.first() {
            Some(result) => self.code.modes[result.vreg()],
            None => opaque.inputs.last().map_or(Mode::I64, |&value| self.func[value].mode),
        };
        let sequence = Sequence { op, order, mode, is_read: values.outputs(id).any(|it| values.read_count(it) > 0) };
        let needs = if op.is_fence() { Needs::default() } else { (sequences(unit).needs)(sequence)? };

        let allocatable = unit.registers.volatile | unit.registers.preserved;
        let fixed = |names: &[&str], place: usize| match names.get(place) {
            None | Some(&"") => Ok(None),
            Some(name) => match unit.registers.named(unit.target, name) {
                Some(register) if allocatable.contains(register) => Ok(Some(register)),
                _ => Err(format!("an atomic operation needs the register `{name}`, which may not be allocated")),
            },
        };
        let mut operands = Vec::new();
        for (place, &input) in inputs.iter().enumerate() {
            operands.push(match fixed(needs.inputs, place)? {
                Some(register) => Operand::reg_fixed_use(input, register),
                None => Operand::reg_use(input),
            });
        }
        for (place, &result) in results.iter().enumerate() {
            operands.push(match fixed(needs.results, place)? {
                Some(register) if needs.writes_early => Operand::reg_fixed_def_at_start(result, register),
                Some(register) => Operand::reg_fixed_def(result, register),
                None if op == AtomicOp::Load => Operand::reg_def(result),
                None => Operand::reg_def_at_start(result),
            });
        }
        operands.extend((0..needs.temporaries).map(|_| Operand::reg_temp(self.new_vreg(Mode::I64))));
        self.simple(Kind::Atomic(sequence), &operands);
        Ok(())
    }
}

/// Writes the instructions of a sequence whose operands are in these places.
pub(super) fn emit(unit: &Unit<'_>, out: &mut Assembly<'_>, sequence: Sequence, allocated: &[Allocation]) {
    match sequence.op {
        AtomicOp::SignalFence => {}
        AtomicOp::Fence => (sequences(unit).fence)(out, sequence.order),
        op => {
            let registers: Vec<PReg> = allocated.iter().filter_map(|place| place.as_reg()).collect();
            let (inputs, rest) = registers.split_at(op.arity().0);
            let (results, temporaries) = rest.split_at(op.arity().1);
            let places = Places { address: inputs[0], values: &inputs[1..], results, temporaries };
            (sequences(unit).access)(out, sequence, &places);
        }
    }
}

impl Sequence {
    /// 0 for a byte, up to 3 for eight.
    fn size_index(self) -> usize {
        self.mode.bytes().ilog2() as usize
    }
}

fn memory_at(base: PReg) -> assembly::Operand {
    assembly::Operand::Memory(Address { base, offset: 0 })
}

fn label_here(out: &mut Assembly<'_>) -> Label {
    let label = out.new_label();
    out.items.push(Item::Label(label));
    label
}
