//! Runs regalloc2.

use regalloc2::checker::Checker;
use regalloc2::{Algorithm, Ctx, MachineEnv, PRegSet, RegClass, RegallocOptions};

use super::code::Code;
use super::long_lives::Homes;
use super::pinning::{self, Allocatable};
use super::pointers::Pointers;
use super::spills::Spills;
use super::{Refusal, Unit};

/// Leaves the allocation in `context.output`.
pub(super) fn allocate(
    unit: &Unit<'_>,
    context: &mut Ctx,
    code: &Code,
    homes: &Homes,
    pointers: Pointers,
) -> Result<Spills, Refusal> {
    let usable = |set: PRegSet| without(set, pointers.withheld);
    let registers =
        Allocatable { volatile: usable(unit.registers.volatile), preserved: usable(unit.registers.preserved) };
    let (environment, is_checked) = (environment_of(registers, PRegSet::empty()), unit.options.check_allocation);
    let options = RegallocOptions { verbose_log: false, validate_ssa: is_checked, algorithm: Algorithm::Ion };
    let experiment = std::env::var("RA").unwrap_or_default();
    let own = super::colouring::Allocatable { volatile: registers.volatile, preserved: registers.preserved };
    let own = if experiment.is_empty() || experiment == "tidy" { super::colouring::allocate(code, own) } else { None };
    if let Some(mut own) = own {
        if experiment == "tidy" { own.stats.splits = 1; super::redundant_moves::eliminate(code, &mut own); }
        context.output = own;
    } else {
    if experiment.is_empty() { eprintln!("FALLBACK"); }
    regalloc2::run_with_ctx(code, &environment, &options, context)
        .map_err(|error| format!("register allocation failed: {error}"))?;
    let mut best = std::mem::take(&mut context.output);
    super::redundant_moves::eliminate(code, &mut best);
    pinning::improve(code, registers, &mut best, |rest, pinned| {
        // With fewer registers it may fail, and the usual allocation then stands.
        regalloc2::run_with_ctx(rest, &environment_of(registers, pinned), &options, context).ok()?;
        Some(std::mem::take(&mut context.output))
    });
    context.output = best;
    }
    let output = &mut context.output;
    if is_checked {
        let mut checker = Checker::new(code, &environment);
        checker.prepare(output);
        checker.run().map_err(|errors| format!("the register allocation is wrong: {errors:?}"))?;
    }
    homes.add_moves(code, output);
    Ok(Spills::new(code, output))
}

fn without(set: PRegSet, excluded: PRegSet) -> PRegSet {
    set.into_iter().filter(|&register| !excluded.contains(register)).collect()
}

fn environment_of(registers: Allocatable, pinned: PRegSet) -> MachineEnv {
    let by_class = |set: PRegSet| {
        [RegClass::Int, RegClass::Float, RegClass::Vector]
            .map(|class| without(set, pinned).into_iter().filter(|register| register.class() == class).collect())
    };
    // A preserved register costs a save and a restore, so it is the second choice.
    MachineEnv {
        preferred_regs_by_class: by_class(registers.volatile),
        non_preferred_regs_by_class: by_class(registers.preserved),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
