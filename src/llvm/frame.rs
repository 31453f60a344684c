//! Decides where each `alloca` lives: in a stack slot, or in registers.
//!
//! One whose address is only ever loaded from and stored to, at constant offsets and with one type
//! at each, is split into *cells*. A cell is a register that is set many times, which RTL allows.

use super::flow::Flow;
use super::intrinsic::Intrinsic;
use super::syntax::{Body, Instruction, Local, Opcode, Operand};
use super::types::{Ty, Types};
use super::{Fault, MAX_OBJECT_SIZE, Result};
use crate::rtl::{Function, IdMap, Op, SlotId};

/// What a local points to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Home {
    #[default]
    Elsewhere,
    /// It is an `alloca` with this slot.
    Slot(SlotId),
    /// It points into a variable that lives in registers, at this cell if anything there is accessed.
    Registers(Option<u32>),
}

#[derive(Default)]
pub(super) struct Frame {
    homes: IdMap<Local, Home>,
    /// The type of each cell, and the `alloca` that it is part of.
    pub cells: Vec<(Ty, Local)>,
}

struct Variable {
    local: Local,
    size: u64,
    align: u32,
    has_array: bool,
    in_memory: bool,
}

/// A variable, by index, and an offset in it.
type Place = (usize, i64);

impl Frame {
    pub fn plan(body: &Body, flow: &Flow, types: &mut Types, func: &mut Function) -> Result<Frame> {
        let mut variables = fixed_variables(body)?;
        let mut frame = Frame::default();
        if variables.is_empty() {
            return Ok(frame);
        }
        let places = places(body, flow, &variables);
        let mut accesses = accesses(body, flow, &places, &mut variables);
        accesses.sort_unstable();
        accesses.dedup();
        let mut previous = (usize::MAX, 0);
        for &((index, offset), ty) in &accesses {
            // A type that has no registers is refused later, at the access.
            let end = u64::try_from(offset).ok().zip(types.extent(ty).ok()).map(|(start, size)| start + size.max(1));
            let overlaps = previous.0 == index && (offset as u64) < previous.1;
            variables[index].in_memory |= overlaps || end.is_none_or(|end| end > variables[index].size);
            previous = (index, end.unwrap_or(0));
        }
        accesses.retain(|&((index, _), _)| !variables[index].in_memory);
        frame.cells = accesses.iter().map(|&((index, _), ty)| (ty, variables[index].local)).collect();
        for local in (0..body.locals.len()).map(Local::new) {
            if let Some(place) = places[local].filter(|&(index, _)| !variables[index].in_memory) {
                let cell = accesses.binary_search_by_key(&place, |&(place, _)| place).ok();
                frame.homes[local] = Home::Registers(cell.map(|cell| cell as u32));
            }
        }
        for variable in variables.iter().filter(|variable| variable.in_memory) {
            let slot = func.new_slot(variable.size, variable.align);
            func[slot].array = variable.has_array;
            frame.homes[variable.local] = Home::Slot(slot);
        }
        Ok(frame)
    }

    #[inline]
    pub fn home(&self, local: Local) -> Home {
        self.homes[local]
    }

    /// The cell that a load or store at this address means.
    #[inline]
    pub fn cell(&self, address: Operand) -> Option<usize> {
        match self.homes[address.as_local()?] {
            Home::Registers(cell) => cell.map(|cell| cell as usize),
            _ => None,
        }
    }
}

/// The `alloca`s that run once, with a constant size.
fn fixed_variables(body: &Body) -> Result<Vec<Variable>> {
    // After a second return from `setjmp`, only memory is sure to hold its latest value.
    let in_memory = body.calls_returns_twice();
    let mut variables = Vec::new();
    for instruction in body.instructions_of(0) {
        if let (Opcode::Alloca { element_size, align, has_array }, Some(local)) =
            (instruction.opcode, instruction.result)
            && let Some(count) = body.operands_of(instruction)[0].as_int()
        {
            let too_large = || Fault::new(format!("this variable is over the limit of {MAX_OBJECT_SIZE} bytes"));
            let size = element_size.checked_mul(count as u64).filter(|&size| size <= MAX_OBJECT_SIZE);
            variables.push(Variable {
                local,
                size: size.ok_or_else(|| too_large().at(instruction.offset))?,
                align,
                has_array: has_array || count != 1,
                in_memory,
            });
        }
    }
    Ok(variables)
}

/// The constant that an instruction adds to a pointer, if that is all it does.
fn step(instruction: &Instruction, operands: &[Operand]) -> Option<i64> {
    match (instruction.opcode, operands) {
        (Opcode::Address { offset }, [_]) => Some(offset),
        (Opcode::Cast(Op::Bitcast), _) if instruction.ty == Ty::POINTER => Some(0),
        _ => None,
    }
}

fn places(body: &Body, flow: &Flow, variables: &[Variable]) -> IdMap<Local, Option<Place>> {
    let mut places = IdMap::filled(body.locals.len(), None);
    variables.iter().enumerate().for_each(|(index, variable)| places[variable.local] = Some((index, 0i64)));
    for instruction in flow.instructions(body) {
        let operands = body.operands_of(instruction);
        if let (Some(step), Some(result)) = (step(instruction, operands), instruction.result) {
            let base = operands[0].as_local().and_then(|base| places[base]);
            places[result] = base.map(|(index, offset)| (index, offset.wrapping_add(step)));
        }
    }
    places
}

/// Lists the plain loads and stores of variables, and sends those with any other use to memory.
fn accesses(
    body: &Body,
    flow: &Flow,
    places: &IdMap<Local, Option<Place>>,
    variables: &mut [Variable],
) -> Vec<(Place, Ty)> {
    let mut accesses = Vec::new();
    for instruction in flow.instructions(body) {
        let operands = body.operands_of(instruction);
        for (position, operand) in operands.iter().enumerate() {
            let Some(place) = operand.as_local().and_then(|local| places[local]) else { continue };
            match instruction.opcode {
                Opcode::Load(access) if !access.volatile => accesses.push((place, instruction.ty)),
                Opcode::Store(access) if !access.volatile && position == 1 => accesses.push((place, operands[0].ty)),
                Opcode::Intrinsic(Intrinsic::Ignored | Intrinsic::Lifetime(_)) => {}
                _ => variables[place.0].in_memory |= step(instruction, operands).is_none(),
            }
        }
    }
    accesses
}
