//! Atomic operations. A run has one thread, so each is plain loads and stores.

use super::varargs::address_in;
use super::{Cause, Memory, Stop, Value};
use crate::rtl::{AtomicOp, Evaluated, Flags, Mode, evaluate};

/// Carries out an operation on `mode` that is no fence. Gives what was in memory, in one or two parts.
pub(super) fn perform(memory: &mut Memory, op: AtomicOp, mode: Mode, inputs: &[Value]) -> Result<Vec<Value>, Stop> {
    let (address, values) = (address_in(inputs[0])?, &inputs[1..]);
    let parts = if op == AtomicOp::CompareExchangePair { 2 } else { 1 };
    let size = u64::from(mode.bytes());
    if address % (size * parts as u64) != 0 {
        return Err(Cause::Other("the address of an atomic operation is misaligned").into());
    }
    let addresses = (0..parts as u64).map(|part| address + part * size);
    let old: Vec<Value> = addresses.clone().map(|at| memory.load(at, mode)).collect::<Result<_, _>>()?;
    match op {
        AtomicOp::Load => {}
        AtomicOp::CompareExchange | AtomicOp::CompareExchangePair => {
            let (expected, new) = values.split_at(parts);
            if old.iter().chain(expected).any(|value| value.is_poison()) {
                return Err(Cause::Poison("a value that an atomic operation compares").into());
            }
            if old.iter().zip(expected).all(|(old, expected)| old.bits() == expected.bits()) {
                addresses.zip(new).try_for_each(|(at, &value)| memory.store(at, value))?;
            }
        }
        _ => memory.store(address, combine(op, old[0], values[0]))?,
    }
    Ok(old)
}

fn combine(op: AtomicOp, old: Value, input: Value) -> Value {
    let (Some(arithmetic), mode) = (op.arithmetic(), input.mode()) else { return input };
    let (Some(old), Some(input)) = (old.bits(), input.bits()) else { return Value::poison(mode) };
    match evaluate(arithmetic, Flags::NONE, mode, mode, &[old, input]) {
        Evaluated::Value(bits) if op == AtomicOp::Nand => Value::from_bits(mode, !bits & mode.mask()),
        Evaluated::Value(bits) => Value::from_bits(mode, bits),
        Evaluated::Poison | Evaluated::Error => Value::poison(mode),
    }
}
