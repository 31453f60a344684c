//! The `preserve_none` convention, as LLVM has it on x86-64 and AArch64.
//!
//! Only arguments that all fit in registers are taken. LLVM places the others, and integers narrower than 32 bits, by
//! falling back on C's rules halfway, which no document promises.

use regalloc2::{PReg, PRegSet};

use super::code::Code;
use super::{Refusal, Unit};
use crate::rtl::{CallingConvention, Function, InstKind, Mode, Passing, PassingKind};
use crate::target::Abi;

/// The registers for integer arguments, less the last two, one of which we need for an indirect callee; and the registers
/// that C keeps and this convention does not.
fn names(unit: &Unit<'_>) -> Option<[&'static str; 2]> {
    match unit.target.abi()? {
        Abi::SysV => Some(["r12 r13 r14 r15 rdi rsi rdx rcx r8 r9", "rbx r12 r13 r14 r15"]),
        Abi::Aapcs64 => Some([
            "x20 x21 x22 x23 x24 x25 x26 x27 x28 x0 x1 x2 x3 x4 x5 x6 x7 x10 x11 x12 x13 x14",
            "x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 d8 d9 d10 d11 d12 d13 d14 d15",
        ]),
        Abi::Lp64d => None,
    }
}

/// The register of the integer argument with this index.
pub(super) fn argument(unit: &Unit<'_>, index: usize) -> Option<PReg> {
    unit.registers.named(unit.target, names(unit)?[0].split(' ').nth(index)?)
}

/// The registers to allocate that a function with this convention keeps for its caller.
pub(super) fn kept(unit: &Unit<'_>, convention: CallingConvention) -> PRegSet {
    match convention {
        CallingConvention::C => unit.registers.preserved,
        CallingConvention::PreserveNone => {
            unit.registers.preserved & PRegSet::empty().with(unit.registers.frame_pointer)
        }
    }
}

/// The registers to allocate that a call with this convention may change.
pub(super) fn clobbered(unit: &Unit<'_>, convention: CallingConvention) -> PRegSet {
    let mut all = unit.registers.volatile | unit.registers.preserved;
    kept(unit, convention).into_iter().for_each(|register| all.remove(register));
    all
}

/// Refuses what the convention cannot do here, in the function's signature and in its calls.
pub(super) fn check(unit: &Unit<'_>, func: &Function) -> Result<(), Refusal> {
    let signature = &func.signature;
    if signature.convention == CallingConvention::PreserveNone {
        let params = signature.params.iter().map(|param| (func[param.reg].mode(), param.passing));
        check_arguments(unit, params, signature.variadic)?;
    }
    for (_, id) in func.all_insts() {
        if let InstKind::Call(call) = &func[id].kind
            && call.convention == CallingConvention::PreserveNone
        {
            let arguments = call.arguments.iter().map(|argument| (func[argument.value].mode, argument.passing));
            check_arguments(unit, arguments, call.named_arguments.is_some())?;
        }
    }
    Ok(())
}

fn check_arguments(
    unit: &Unit<'_>,
    arguments: impl Iterator<Item = (Mode, Passing)>,
    is_variadic: bool,
) -> Result<(), Refusal> {
    let Some([integers, lost]) = names(unit) else { return Err("this machine has no `preserve_none`".into()) };
    let registers = &unit.registers;
    let is_allocated = |name| {
        registers.named(unit.target, name).is_some_and(|it| (registers.volatile | registers.preserved).contains(it))
    };
    if !integers.split(' ').chain(lost.split(' ')).all(is_allocated) {
        return Err("`preserve_none` needs all of the machine's registers".into());
    }
    let most = [integers.split(' ').count(), registers.arguments[1].len()];
    let (mut counts, mut are_plain) = ([0; 2], !is_variadic);
    for (mode, passing) in arguments {
        counts[usize::from(mode.is_float())] += 1;
        are_plain &= matches!(mode, Mode::I32 | Mode::I64 | Mode::F32 | Mode::F64)
            && passing.format.is_none()
            && !matches!(passing.kind, PassingKind::ByValue { .. });
    }
    if !are_plain || counts[0] > most[0] || counts[1] > most[1] {
        let [integers, floats] = most;
        return Err(format!(
            "`preserve_none` takes only named arguments of 32 or 64 bits: up to {integers} integers and {floats} floats"
        ));
    }
    Ok(())
}

/// Refuses a base pointer that the convention would overwrite, or that holds an argument.
pub(super) fn check_base_pointer(code: &Code, func: &Function, base: Option<PReg>) -> Result<(), Refusal> {
    let Some(base) = base else { return Ok(()) };
    if func.signature.convention != CallingConvention::C || code.clobber_sets.iter().any(|set| set.contains(base)) {
        return Err("it uses `preserve_none`, and has a frame that both grows and is over-aligned".into());
    }
    Ok(())
}
