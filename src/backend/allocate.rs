//! Runs regalloc2.

use regalloc2::checker::Checker;
use regalloc2::{Algorithm, Ctx, MachineEnv, PRegSet, RegClass, RegallocOptions};

use super::code::Code;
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
    let by_class = |registers: PRegSet| {
        [RegClass::Int, RegClass::Float, RegClass::Vector].map(|class| {
            let usable = |register: &_| !pointers.withheld.contains(*register);
            registers.into_iter().filter(|register| register.class() == class).filter(usable).collect()
        })
    };
    // A preserved register costs a save and a restore, so it is the second choice.
    let environment = MachineEnv {
        preferred_regs_by_class: by_class(unit.registers.volatile),
        non_preferred_regs_by_class: by_class(unit.registers.preserved),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let is_checked = unit.options.check_allocation;
    let options = RegallocOptions { verbose_log: false, validate_ssa: is_checked, algorithm: Algorithm::Ion };
    regalloc2::run_with_ctx(code, &environment, &options, context)
        .map_err(|error| format!("register allocation failed: {error}"))?;
    let output = &mut context.output;
    super::redundant_moves::eliminate(code, output);
    if is_checked {
        let mut checker = Checker::new(code, &environment);
        checker.prepare(output);
        checker.run().map_err(|errors| format!("the register allocation is wrong: {errors:?}"))?;
    }
    homes.add_moves(code, output);
    Ok(Spills::new(code, output))
}
