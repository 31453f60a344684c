//! Allocates registers: by [`colouring`], or with regalloc2 where that declines.

use regalloc2::checker::Checker;
use regalloc2::{Algorithm, Ctx, MachineEnv, PRegSet, RegClass, RegallocOptions};

use super::code::Code;
use super::colouring::{self, Allocatable};
use super::long_lives::Homes;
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
    let (environment, is_checked) = (environment_of(registers), unit.options.check_allocation);
    if let Some(output) = colouring::allocate(code, registers) {
        context.output = output;
    } else {
        log::debug!("the function is left to regalloc2");
        let options = RegallocOptions { verbose_log: false, validate_ssa: is_checked, algorithm: Algorithm::Ion };
        regalloc2::run_with_ctx(code, &environment, &options, context)
            .map_err(|error| format!("register allocation failed: {error}"))?;
        super::redundant_moves::eliminate(code, &mut context.output);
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

fn environment_of(registers: Allocatable) -> MachineEnv {
    let by_class = |set: PRegSet| {
        [RegClass::Int, RegClass::Float, RegClass::Vector]
            .map(|class| set.into_iter().filter(|register| register.class() == class).collect())
    };
    // A preserved register costs a save and a restore, so it is the second choice.
    MachineEnv {
        preferred_regs_by_class: by_class(registers.volatile),
        non_preferred_regs_by_class: by_class(registers.preserved),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
