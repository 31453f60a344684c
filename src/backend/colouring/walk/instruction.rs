//! Finds places for the operands of one instruction, and for the values that those displace.

use std::cmp::Reverse;

use regalloc2::{Allocation, Function as _, Inst, Operand, OperandConstraint, OperandKind, OperandPos};
use smallvec::SmallVec;

use super::Walk;
use crate::backend::colouring::lives::{early, late};
use crate::backend::colouring::parallel_moves::sequence;
use crate::backend::colouring::{Mask, Value, members};
use crate::rtl::Id;

/// A register that is not the planned one is checked against the plan for this many points ahead.
const LOOK_AHEAD: u32 = 64;

/// What has been decided about the registers at one instruction.
#[derive(Default)]
struct Claims {
    /// What must be in which register just before it.
    inputs: SmallVec<[(usize, Value); 8]>,
    /// Those registers, and the ones that it writes early.
    early: Mask,
    /// Those that it still reads when it writes its results.
    read_late: Mask,
    written: Mask,
}

impl Claims {
    fn read(&mut self, register: usize, value: Value) {
        if !self.inputs.contains(&(register, value)) {
            self.inputs.push((register, value));
        }
        self.early |= 1 << register;
    }

    /// The registers in which a value cannot be just before the instruction.
    fn closed_to(&self, value: Value) -> Mask {
        let own = self.inputs.iter().filter(|input| input.1 == value).fold(0, |own, input| own | 1 << input.0);
        self.early & !own
    }

    fn write(&mut self, register: usize, result: Operand) {
        self.written |= 1 << register;
        if result.pos() == OperandPos::Early {
            self.early |= 1 << register;
        }
    }
}

impl Walk<'_> {
    /// Writes the place of each of the class's operands to `places`.
    pub(super) fn instruction(&mut self, inst: Inst, places: &mut [Allocation]) -> Option<()> {
        let (code, lives, class) = (self.problem.code, self.problem.lives, self.problem.class);
        let operands = code.inst_operands(inst);
        let own = || operands.iter().copied().enumerate().filter(|(_, operand)| operand.class() == class);
        let results = || own().filter(|(_, operand)| operand.kind() == OperandKind::Def);
        let written = self.clobber_sets[code.insts[inst.index()].clobbers as usize];
        let forks = code.is_branch(inst) && code.blocks[self.block.index()].succs.len() > 1;
        if own().next().is_none() && written & self.occupied == 0 && !forks {
            return Some(());
        }
        for value in results().map(|(_, result)| Value::of(result.vreg())) {
            self.values[value].stretch = lives.index_in(value, self.block) as u32;
        }
        let mut claims = Claims { written, ..Claims::default() };
        self.place_operands(inst, &mut claims, places)?;
        if forks {
            self.settle(inst, &mut claims);
        }
        self.rescue_displaced(inst, &mut claims);
        self.fetch_inputs(inst, &claims);

        self.vacate(claims.written);
        for (index, result) in results() {
            let (value, register) = (Value::of(result.vreg()), places[index].as_reg()?.hw_enc());
            self.occupy(register, value);
            self.values[value].is_stored = false;
            self.values[value].earliest_store = (!code.is_branch(inst)).then(|| (inst.next(), register as u8));
        }
        for value in own().map(|(_, operand)| Value::of(operand.vreg())) {
            if !self.outlives(value, inst) {
                self.vacate(self.values[value].registers);
            }
        }
        Some(())
    }

    fn outlives(&self, value: Value, inst: Inst) -> bool {
        let end = self.problem.lives.stretches[self.values[value].stretch as usize].end;
        end > late(inst) + 1 || end > late(inst) && self.problem.code.is_branch(inst)
    }

    fn planned(&self, value: Value, point: u32) -> Mask {
        self.plan(value, point).and_then(|segment| segment.register).map_or(0, |register| 1 << register)
    }

    /// Those with the least choice go first.
    fn place_operands(&self, inst: Inst, claims: &mut Claims, places: &mut [Allocation]) -> Option<()> {
        let problem = self.problem;
        let operands = problem.code.inst_operands(inst);
        let own = || operands.iter().copied().enumerate().filter(|(_, operand)| operand.class() == problem.class);
        let mut ties: SmallVec<[(usize, usize); 1]> = SmallVec::new();
        for (index, operand) in own() {
            match operand.constraint() {
                OperandConstraint::Reuse(input) => ties.push((index, input)),
                OperandConstraint::FixedReg(register) => {
                    let (number, value) = (register.hw_enc(), Value::of(operand.vreg()));
                    let is_early = operand.pos() == OperandPos::Early;
                    if is_early && claims.closed_to(value) & 1 << number != 0 {
                        return None;
                    } else if operand.kind() == OperandKind::Def {
                        claims.write(number, operand);
                    } else {
                        claims.read(number, value);
                        claims.read_late |= Mask::from(!is_early) << number;
                    }
                    places[index] = Allocation::reg(register);
                }
                _ => {}
            }
        }

        // A template may write its tied register before it has read the other inputs.
        let is_read_late = |operand: Operand| {
            operand.pos() == OperandPos::Late || ties.iter().any(|tie| operands[tie.1].vreg() != operand.vreg())
        };
        let inputs =
            || own().filter(|&(index, it)| it.kind() == OperandKind::Use && ties.iter().all(|tie| tie.1 != index));
        let closed = |claims: &Claims, input: Operand| {
            claims.closed_to(Value::of(input.vreg())) | if is_read_late(input) { claims.written } else { 0 }
        };
        let read = |claims: &mut Claims, input: Operand, register: usize| {
            claims.read(register, Value::of(input.vreg()));
            claims.read_late |= Mask::from(is_read_late(input)) << register;
            problem.register(register)
        };
        for (index, input) in inputs() {
            let value = Value::of(input.vreg());
            let holding = self.values[value].registers & !closed(claims, input);
            if places[index].is_none() && holding != 0 {
                let planned = if holding.is_power_of_two() { 0 } else { holding & self.planned(value, early(inst)) };
                places[index] = read(claims, input, members(planned).chain(members(holding)).next()?);
            }
        }
        for &(result, input) in &ties {
            let [value, source] = [result, input].map(|index| Value::of(operands[index].vreg()));
            let open = !(claims.closed_to(source) | claims.read_late | claims.written);
            let in_place = if self.outlives(source, inst) { 0 } else { self.values[source].registers };
            let mut choices = members(self.planned(value, late(inst)) & open).chain(members(in_place & open));
            let register = choices.next().or_else(|| self.pick(value, inst, late(inst), open))?;
            claims.read(register, source);
            claims.write(register, operands[result]);
            (places[result], places[input]) = (problem.register(register), problem.register(register));
        }
        for (index, input) in inputs() {
            if places[index].is_some() {
                continue;
            }
            let (value, open) = (Value::of(input.vreg()), !closed(claims, input));
            let loaded = claims.inputs.iter().find(|it| it.1 == value && open & 1 << it.0 != 0).map(|it| it.0);
            let is_worth_loading = self.outlives(value, inst) && self.planned(value, late(inst)) & open != 0;
            let may_stay = input.constraint() == OperandConstraint::Any && self.values[value].registers == 0;
            places[index] = match loaded {
                Some(register) => read(claims, input, register),
                None if may_stay && !is_worth_loading => problem.slot(value),
                None => {
                    let point = if may_stay { late(inst) } else { early(inst) };
                    read(claims, input, self.pick(value, inst, point, open)?)
                }
            };
        }
        for (index, result) in own() {
            if places[index].is_none() {
                let read = if result.pos() == OperandPos::Early { claims.early } else { claims.read_late };
                let register = self.pick(Value::of(result.vreg()), inst, late(inst), !(read | claims.written))?;
                claims.write(register, result);
                places[index] = problem.register(register);
            }
        }
        Some(())
    }

    /// The planned register if it is open, or else the open one whose value is missed least.
    fn pick(&self, value: Value, inst: Inst, point: u32, open: Mask) -> Option<usize> {
        if let Some(planned) = members(self.planned(value, point) & open).next() {
            return Some(planned);
        }
        let promised = self.promised(value, point);
        let loss = |&register: &usize| {
            let (bit, holder) = (1 << register, self.holders[register]);
            let status = self.values[holder];
            if self.occupied & bit == 0 || !self.outlives(holder, inst) || status.registers != bit {
                return (self.opened & bit == 0, false, promised & bit != 0, Reverse(u32::MAX));
            }
            let plan = self.plan(holder, late(inst));
            let (is_resident, next_use) = plan.map_or((false, 0), |segment| (segment.is_resident, segment.end));
            (is_resident, true, !status.is_stored, Reverse(next_use))
        };
        members(open & self.problem.usable).min_by_key(loss)
    }

    /// The registers that the plan has other uses for, while a value stays live in this block.
    fn promised(&self, value: Value, point: u32) -> Mask {
        let end = self.problem.lives.stretches[self.values[value].stretch as usize].end;
        let ahead = point as usize..end.clamp(point, point + LOOK_AHEAD) as usize;
        ahead.fold(0, |all, point| all | self.segments.taken[point] | self.segments.fixed_inputs[point])
    }

    /// Puts values in their planned registers before a branch, so that its successors need not each do that.
    fn settle(&self, inst: Inst, claims: &mut Claims) {
        for value in members(self.occupied).map(|register| self.holders[register]) {
            let open = !(self.values[value].registers | claims.early | claims.written);
            if self.outlives(value, inst)
                && let Some(register) = members(self.planned(value, late(inst)) & open).next()
            {
                claims.read(register, value);
            }
        }
    }

    /// Moves or stores each value that is wanted later, and that the claims would leave in no register.
    fn rescue_displaced(&mut self, inst: Inst, claims: &mut Claims) {
        let mut seen = 0;
        while let Some(register) = members(self.occupied & (claims.early | claims.written) & !seen).next() {
            seen |= 1 << register;
            let value = self.holders[register];
            let closed = claims.closed_to(value);
            let holding = self.values[value].registers & !closed | claims.early & !closed;
            if holding & !claims.written != 0 || !self.outlives(value, inst) {
                continue;
            }
            let open = !(claims.early | claims.written);
            let mut refuge = members(self.planned(value, late(inst)) & open).next();
            if refuge.is_none() && self.plan(value, late(inst)).is_some_and(|segment| segment.is_resident) {
                let empty = open & self.opened & !self.occupied;
                refuge = members(empty & !self.promised(value, late(inst))).chain(members(empty)).next();
            }
            match refuge {
                Some(refuge) => claims.read(refuge, value),
                None => self.store(value, inst),
            }
        }
    }

    /// Makes the moves that put each claimed value in its register.
    fn fetch_inputs(&mut self, inst: Inst, claims: &Claims) {
        let problem = self.problem;
        for &(register, value) in &claims.inputs {
            let status = &mut self.values[value];
            if status.registers & 1 << register == 0 {
                status.is_stored |= status.registers == 0;
                let from = members(status.registers).next().map_or(problem.slot(value), |it| problem.register(it));
                self.transfers.push((from, problem.register(register)));
            }
        }
        if !self.transfers.is_empty() {
            sequence(problem, inst, &mut self.transfers, self.opened & !self.occupied, &mut self.moves);
            claims.inputs.iter().for_each(|&(register, value)| self.occupy(register, value));
        }
    }
}
