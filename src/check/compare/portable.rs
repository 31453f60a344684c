//! A stand-in for unknown functions that machine code can call too. `native/runner.c` has its twin.
//!
//! ```text
//! %r = call @poke(%n)    =>    %r = call @loophoist.mock(DESCRIPTOR, @cell, (zext.i64 %n))
//! ```
//!
//! The result is a hash of the descriptor and the inputs. A call that may write anything also sets the first
//! byte of one datum. It reads no memory, since the bits of a NaN or of poison differ between machines.

use crate::interp::{self, MovingCollector, Request, Stop, Value, digest};
use crate::rtl::{Argument, Call, ExprId, Function, InstId, InstKind, Mode, Module, Op, Symbol, SymbolId, SymbolKind};

pub(super) const NAME: &str = "loophoist.mock";

/// The descriptor has the number of inputs in its low bits, then these flags, and then a hash of the name.
const COUNT: u64 = 0xf;
const IS_OBSERVABLE: u64 = 0x10;
const ENDS: u64 = 0x20;
const ENDS_AT_ZERO: u64 = 0x40;
const NAME_BITS: u64 = 0x7f00;
const MOST_INPUTS: usize = 10;

/// The module with each call of an unknown function turned into one of the mock.
pub(crate) fn with_portable_calls(module: &Module) -> Module {
    let mut changed = module.clone();
    let is_unknown = |name: &str| {
        module.function(name).is_none() && !interp::provides(name) && name != NAME && name != MovingCollector::NEW
    };
    let written = written_datum(module);
    for func in &mut changed.functions {
        let insts: Vec<InstId> = func.all_insts().map(|(_, id)| id).collect();
        for id in insts {
            let (Some(callee), InstKind::Call(call)) = (func.direct_callee(&func[id]), &func[id].kind) else {
                continue;
            };
            let (name, mut call) = (module.globals[callee].name(), call.clone());
            if is_unknown(name)
                && !call.resumes
                && call.results.len() <= 1
                && call.results.iter().all(|&reg| func[reg].mode().is_int())
            {
                let mock = changed.globals.declare(Symbol::new(NAME, SymbolKind::Function));
                call.arguments = arguments(func, &call, name, written);
                (call.callee, call.named_arguments) = (func.symbol_address(Mode::I64, mock), None);
                call.result_extension = Default::default();
                func[id].kind = InstKind::Call(call);
            }
        }
    }
    changed
}

/// The smallest datum that any call may write. A poll is taken to read zero, so then nothing is written.
fn written_datum(module: &Module) -> Option<SymbolId> {
    if module.functions.iter().any(Function::has_polls) {
        return None;
    }
    let size = |id: SymbolId| {
        let data = module.globals[id].final_data()?;
        (data.size > 0 && !data.constant && !data.unescaped).then_some((data.size, id))
    };
    module.globals.symbols().filter_map(size).min_by_key(|&(size, _)| size).map(|(_, id)| id)
}

fn arguments(func: &mut Function, call: &Call, name: &str, written: Option<SymbolId>) -> Vec<Argument> {
    let effects = call.effects;
    // Addresses differ between machines, so they are passed last, and not hashed.
    let is_number = |&value: &ExprId| {
        let mode = func[value].mode;
        mode.is_int() && !(effects.only_arguments && mode == Mode::I64)
    };
    let (mut inputs, others): (Vec<_>, Vec<_>) = call.arguments.iter().map(|each| each.value).partition(is_number);
    inputs.truncate(MOST_INPUTS);
    let mut descriptor = inputs.len() as u64 | digest(name) & NAME_BITS;
    if effects.is_observable() {
        descriptor |= IS_OBSERVABLE;
    }
    if effects.never_returns {
        descriptor |= ENDS;
    } else if !effects.falls_through() && !effects.writes_memory {
        descriptor |= ENDS_AT_ZERO;
    }
    let target = match written {
        Some(datum) if effects.writes_memory && !effects.only_arguments => func.symbol_address(Mode::I64, datum),
        _ => func.int(Mode::I64, 0),
    };
    let mut values = vec![func.constant(Mode::I32, descriptor), target];
    for input in inputs {
        values.push(if func[input].mode == Mode::I64 { input } else { func.convert(Op::ZExt, Mode::I64, input) });
    }
    values.into_iter().chain(others).map(|value| Argument { value, passing: Default::default() }).collect()
}

fn mix(hash: u64, word: u64) -> u64 {
    let mixed = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

fn word(arguments: &[Value], index: usize) -> u64 {
    arguments.get(index).and_then(|argument| argument.bits()).unwrap_or(0)
}

fn hash(arguments: &[Value]) -> u64 {
    let descriptor = word(arguments, 0);
    (0..(descriptor & COUNT) as usize).fold(mix(0, descriptor), |hash, index| mix(hash, word(arguments, 2 + index)))
}

/// The digest of the observable calls so far, with one more.
pub(super) fn traced(trace: u64, arguments: &[Value]) -> u64 {
    mix(trace, hash(arguments))
}

pub(super) fn serve(request: &mut Request<'_>) -> Result<(), Stop> {
    let [descriptor, target, first] = [0, 1, 2].map(|index| word(request.inputs, index));
    if descriptor & ENDS != 0 || descriptor & ENDS_AT_ZERO != 0 && descriptor & COUNT != 0 && first == 0 {
        return Err(Stop::Exit(0));
    }
    let hash = hash(request.inputs);
    if target != 0 {
        request.memory.write(target, &[hash as u8 & 15])?;
    }
    // The low half is small. The high half is noise, which a caller that asked for less must ignore.
    let result = hash << 32 | u64::from((hash % 251) as u32).wrapping_sub(25) & 0xffff_ffff;
    request.outputs.iter_mut().for_each(|output| *output = Value::from_bits(output.mode(), result));
    Ok(())
}
