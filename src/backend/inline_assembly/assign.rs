//! Turns operands into the allocator's.
//!
//! regalloc2 chooses freely if each operand takes any register of its class. It has no subsets, no second tie, and no
//! way to keep inputs out of clobbered registers. So for any other statement each operand gets its register here, and to
//! regalloc2 the statement looks like a call.

use regalloc2::{OperandConstraint, OperandKind, PReg, PRegSet, RegClass};

use super::{Form, Operand};
use crate::backend::{Refusal, Unit};
use crate::rtl::Function;

/// The most operands that are left to regalloc2, which cannot always tell that it has too few registers.
const MOST_FREE: usize = 6;

/// The registers that an operand may be given, the best first. The frame may turn out to need the last two.
pub(super) fn pool(unit: &Unit<'_>, func: &Function) -> Vec<PReg> {
    let (registers, attributes) = (&unit.registers, &unit.globals[func.symbol].attributes);
    let reserved: PRegSet =
        attributes.reserved_registers.iter().filter_map(|it| registers.named(unit.target, it)).collect();
    let mut pool: Vec<PReg> = registers.volatile.into_iter().chain(registers.preserved).collect();
    pool.retain(|&register| !reserved.contains(register));
    pool.sort_by_key(|&register| (register == registers.frame_pointer, register == registers.base_pointer));
    pool
}

pub(super) fn is_written(operand: &regalloc2::Operand) -> bool {
    operand.kind() == OperandKind::Def
}

/// The registers to which the operands that pass a test are fixed.
pub(super) fn fixed(operands: &[regalloc2::Operand], test: impl Fn(&regalloc2::Operand) -> bool) -> PRegSet {
    let register = |operand: &regalloc2::Operand| match operand.constraint() {
        OperandConstraint::FixedReg(register) => Some(register),
        _ => None,
    };
    operands.iter().filter(|operand| test(operand)).filter_map(register).collect()
}

/// Notes in each operand where it will be, and adds to `clobbered` the registers that values are copied through.
pub(super) fn assign(
    operands: &mut [Operand],
    clobbered: &mut PRegSet,
    pool: &[PReg],
) -> Result<Vec<regalloc2::Operand>, Refusal> {
    let mut count = 0;
    for index in 0..operands.len() {
        match operands[index].shares {
            Some(shared) if operands[index].form == Form::Pointer => {
                (operands[index].allocated, operands[index].value) = (operands[shared].allocated, None);
            }
            _ if operands[index].value.is_some() => (operands[index].allocated, count) = (count, count + 1),
            _ => {}
        }
    }
    if *clobbered == PRegSet::empty() && is_simple(operands, pool) {
        Ok(free(operands))
    } else {
        Assigner { clobbered: *clobbered, read: PRegSet::empty(), written: PRegSet::empty() }
            .fix(operands, clobbered, pool)
    }
}

fn is_simple(operands: &[Operand], pool: &[PReg]) -> bool {
    let in_registers = || operands.iter().filter_map(|operand| Some((operand, operand.value?.class())));
    let count = in_registers().count();
    let is_free = |(operand, class): (&Operand, RegClass)| {
        // Two may go to the frame and base pointers.
        operand.candidates.len() >= count + 2
            && operand.candidates.iter().eq(pool.iter().filter(|register| register.class() == class))
            && operand.shares.is_none_or(|shared| !operands[shared].is_exclusive)
    };
    count <= MOST_FREE && in_registers().all(is_free) && in_registers().filter(|it| it.0.shares.is_some()).count() <= 1
}

fn free(operands: &[Operand]) -> Vec<regalloc2::Operand> {
    let translate = |(index, operand): (usize, &Operand)| {
        let value = operand.value?;
        Some(match (operand.is_result, operand.is_exclusive) {
            (true, _) if let Some(tied) = operands.iter().find(|other| other.shares == Some(index)) => {
                regalloc2::Operand::reg_reuse_def(value, tied.allocated)
            }
            (true, true) => regalloc2::Operand::reg_def_at_start(value),
            (true, false) => regalloc2::Operand::reg_def(value),
            (false, true) => regalloc2::Operand::reg_use_at_end(value),
            (false, false) => regalloc2::Operand::reg_use(value),
        })
    };
    operands.iter().enumerate().filter_map(translate).collect()
}

/// The registers that are spoken for.
struct Assigner {
    clobbered: PRegSet,
    /// By inputs and what must stay apart from them; and the same for results.
    read: PRegSet,
    written: PRegSet,
}

impl Assigner {
    fn fix(
        mut self,
        operands: &mut [Operand],
        clobbered: &mut PRegSet,
        pool: &[PReg],
    ) -> Result<Vec<regalloc2::Operand>, Refusal> {
        let shown = self.registers_shown(operands)?;
        let mut allocated = Vec::new();
        for (operand, shown) in operands.iter_mut().zip(shown) {
            let (Some(value), Some(mut register)) = (operand.value, shown) else { continue };
            if register.class() != value.class() || !pool.contains(&register) {
                clobbered.add(register);
                operand.shown_in = Some(register);
                let of_class: Vec<PReg> = pool.iter().copied().filter(|it| it.class() == value.class()).collect();
                register = self.take(&of_class, true, true).ok_or(TOO_MANY)?;
            }
            let fix =
                if operand.is_result { regalloc2::Operand::reg_fixed_def } else { regalloc2::Operand::reg_fixed_use };
            allocated.push(fix(value, register));
        }
        Ok(allocated)
    }

    /// The register that the template gets for each operand. Those with the least choice pick first.
    fn registers_shown(&mut self, operands: &[Operand]) -> Result<Vec<Option<PReg>>, Refusal> {
        let sides = |index: usize| {
            let is_tied = operands.iter().any(|other| other.shares == Some(index));
            (!operands[index].is_result || is_tied, operands[index].is_result)
        };
        let picks = |&index: &usize| operands[index].value.is_some() && operands[index].shares.is_none();
        let (named, mut others): (Vec<usize>, Vec<usize>) =
            (0..operands.len()).filter(picks).partition(|&index| operands[index].candidates.len() == 1);
        let mut shown = vec![None; operands.len()];
        // Operands that name their register get it, whether it is clobbered or written early.
        for &index in &named {
            let (register, (reads, writes)) = (operands[index].candidates[0], sides(index));
            if reads && self.read.contains(register) || writes && self.written.contains(register) {
                return Err(format!("wants operand {index} in a register that another has"));
            }
            self.mark(register, reads, writes);
            shown[index] = Some(register);
        }
        for index in named.into_iter().filter(|&index| operands[index].is_exclusive) {
            self.mark(operands[index].candidates[0], true, true);
        }
        others.sort_by_key(|&index| operands[index].candidates.len());
        for index in others {
            let (Operand { candidates, is_exclusive, .. }, (reads, writes)) = (&operands[index], sides(index));
            shown[index] =
                Some(self.take(candidates, reads || *is_exclusive, writes || *is_exclusive).ok_or(TOO_MANY)?);
        }
        Ok((0..operands.len()).map(|index| shown[operands[index].shares.unwrap_or(index)]).collect())
    }

    /// A register that is free on the sides asked for. Sharing one leaves more for others, so that is preferred.
    fn take(&mut self, candidates: &[PReg], reads: bool, writes: bool) -> Option<PReg> {
        let is_free = |&it: &PReg| {
            !(self.clobbered.contains(it) || reads && self.read.contains(it) || writes && self.written.contains(it))
        };
        let free = candidates.iter().copied().filter(is_free);
        let register = free.min_by_key(|&register| !(self.read | self.written).contains(register))?;
        self.mark(register, reads, writes);
        Some(register)
    }

    fn mark(&mut self, register: PReg, reads: bool, writes: bool) {
        if reads {
            self.read.add(register);
        }
        if writes {
            self.written.add(register);
        }
    }
}

const TOO_MANY: &str = "needs more registers than there are";
