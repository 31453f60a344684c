//! Lowers instructions on vectors, which are kept as [chunks or lanes](crate::llvm::vector).
//!
//! An element-wise instruction becomes a SIMD operation on each chunk, if RTL has one. Otherwise its operands are
//! taken apart, and the code for scalars does each lane. `select` later replaces what the machine lacks.
//!
//! Intrinsics are written in terms of simpler LLVM instructions, through [`Lowering::operate`], so that they need
//! not know how their vectors are kept.

mod across;
mod bitcast;
mod chunks;
mod elementwise;
mod instructions;
mod machine;
mod masks;
mod memory;
mod passing;
mod shuffle;

use smallvec::{SmallVec, smallvec};

use super::Lowering;
use super::emit::Parts;
use crate::llvm::syntax::{Instruction, Opcode, Operand, Span, Value};
use crate::llvm::types::{Ty, Type};
use crate::llvm::vector::Vector;
use crate::llvm::{Fault, Result};
use crate::rtl::{Cond, ExprId, Flags, Mode, Op};

/// With more lanes than this, one at a varying index is read through memory.
const MOST_SELECTED_LANES: u32 = 4;

impl Lowering<'_, '_> {
    /// The result, if the instruction needs more than the code for scalars and aggregates can do.
    #[inline]
    pub(super) fn vector_operation(
        &mut self,
        instruction: &Instruction,
        operands: &[Operand],
    ) -> Result<Option<Parts>> {
        let (&Instruction { opcode, ty, .. }, types) = (instruction, &self.unit.types);
        if !types.has_vectors {
            return Ok(None);
        }
        let is_vector = |ty: Ty| matches!(types[ty], Type::Vector(..));
        let result = match opcode {
            Opcode::ExtractElement => self.extract_element(operands[0], operands[1])?,
            Opcode::InsertElement => self.insert_element(operands[0], operands[1], operands[2])?,
            Opcode::Shuffle(picks) => self.shuffle(operands, &self.body.picks[picks.range()])?,
            Opcode::Cast(Op::Bitcast) if ty != operands[0].ty && (is_vector(ty) || is_vector(operands[0].ty)) => {
                self.bitcast_vector(operands[0], ty)?
            }
            Opcode::Freeze if is_vector(ty) && types.element(ty) == Ty::I1 => self.freeze_mask(operands[0])?,
            // One mask serves every chunk, and can leave a loop.
            Opcode::Select if operands[0].ty == Ty::I1 => {
                let Some(Vector { count, chunk: Some(_), .. }) = types.vector(ty) else { return Ok(None) };
                let mask = self.splat(operands[0], count)?;
                self.choose(mask, operands[1], operands[2])?
            }
            _ if opcode.is_elementwise() && is_vector(self.results_of(ty)[0]) => {
                return self.elementwise(instruction, operands).map(Some);
            }
            _ => return Ok(None),
        };
        self.value(result).map(Some)
    }

    /// The fields of a struct that an intrinsic gives, or else the type itself.
    fn results_of(&self, ty: Ty) -> SmallVec<[Ty; 2]> {
        match &self.unit.types[ty] {
            Type::Struct { fields, .. } if !fields.is_empty() => fields[..].into(),
            _ => smallvec![ty],
        }
    }

    fn integer(&mut self, bits: u32) -> Ty {
        self.unit.types.intern(Type::Int(bits))
    }

    fn shape(&self, ty: Ty) -> Result<Vector> {
        self.unit.types.vector(ty).ok_or_else(|| Fault::new("this needs a vector"))
    }

    /// An operand for a value that has no name in the input.
    pub(super) fn operand(&mut self, ty: Ty, parts: &[ExprId]) -> Result<Operand> {
        self.check_type(ty, parts)?;
        let start = self.parts.len();
        self.parts.extend_from_slice(parts);
        Ok(Operand { ty, value: Value::Leaves(Span::new(start..self.parts.len())) })
    }

    /// Lowers an instruction that is not in the input.
    fn operate_with(&mut self, opcode: Opcode, flags: Flags, ty: Ty, operands: &[Operand]) -> Result<Operand> {
        let instruction =
            Instruction { opcode, ty, result: None, operands: Span::default(), flags, offset: 0, location: None };
        let (parts, _) = self.compute(&instruction, operands)?;
        self.operand(ty, &parts)
    }

    pub(super) fn operate(&mut self, opcode: Opcode, ty: Ty, operands: &[Operand]) -> Result<Operand> {
        self.operate_with(opcode, Flags::NONE, ty, operands)
    }

    /// A binary operation on two values of one type.
    fn combine(&mut self, opcode: Opcode, flags: Flags, left: Operand, right: Operand) -> Result<Operand> {
        same_type(left.ty, right.ty)?;
        self.operate_with(opcode, flags, left.ty, &[left, right])
    }

    pub(super) fn int_op(&mut self, op: Op, left: Operand, right: Operand) -> Result<Operand> {
        self.combine(Opcode::IntBinary(op), Flags::NONE, left, right)
    }

    pub(super) fn int_op_with(&mut self, op: Op, left: Operand, right: i64) -> Result<Operand> {
        let right = self.uniform(left.ty, right)?;
        self.int_op(op, left, right)
    }

    pub(super) fn compare(&mut self, cond: Cond, left: Operand, right: Operand) -> Result<Operand> {
        same_type(left.ty, right.ty)?;
        let ty = self.unit.types.shaped_like(left.ty, Ty::I1);
        self.operate(Opcode::Compare(cond), ty, &[left, right])
    }

    fn compare_with(&mut self, cond: Cond, left: Operand, right: i64) -> Result<Operand> {
        let right = self.uniform(left.ty, right)?;
        self.compare(cond, left, right)
    }

    pub(super) fn choose(&mut self, condition: Operand, then: Operand, otherwise: Operand) -> Result<Operand> {
        same_type(then.ty, otherwise.ty)?;
        same_type(self.unit.types.element(condition.ty), Ty::I1)?;
        self.operate(Opcode::Select, then.ty, &[condition, then, otherwise])
    }

    /// Converts a scalar, or each lane of a vector, to `element`.
    fn convert(&mut self, op: Op, source: Operand, element: Ty) -> Result<Operand> {
        let ty = self.unit.types.shaped_like(source.ty, element);
        if ty == source.ty { Ok(source) } else { self.operate(Opcode::Cast(op), ty, &[source]) }
    }

    /// The same bits as another type.
    fn reinterpret(&mut self, source: Operand, ty: Ty) -> Result<Operand> {
        self.operate(Opcode::Cast(Op::Bitcast), ty, &[source])
    }

    /// An integer constant, in every lane if the type is a vector.
    pub(super) fn uniform(&mut self, ty: Ty, value: i64) -> Result<Operand> {
        let lane = Operand { ty: self.unit.types.element(ty), value: Value::Int(value) };
        self.int_bits(lane.ty)?;
        match self.unit.types.vector(ty) {
            Some(vector) => self.splat(lane, vector.count),
            None => Ok(lane),
        }
    }

    fn splat(&mut self, lane: Operand, count: u32) -> Result<Operand> {
        self.vector_from(&vec![lane; count as usize])
    }

    /// The vector with these lanes, which have one type.
    pub(super) fn vector_from(&mut self, lanes: &[Operand]) -> Result<Operand> {
        let definition = self.unit.types.checked_vector(lanes.len() as u64, lanes[0].ty)?;
        let (ty, mut parts) = (self.unit.types.intern(definition), Parts::new());
        for &lane in lanes {
            same_type(lane.ty, lanes[0].ty)?;
            parts.extend(self.value(lane)?);
        }
        self.vector_in(ty, &parts)
    }

    /// The vector that is now in these lanes, or in these chunks of any length.
    fn vector_in(&mut self, ty: Ty, parts: &[ExprId]) -> Result<Operand> {
        let vector = self.shape(ty)?;
        let parts = match vector.chunk {
            _ if vector.is_mask() => self.out.usual_mask(parts, vector.chunk.unwrap_or(Mode::I32)),
            chunk => self.out.regroup(parts, chunk.map_or(1, Mode::count)),
        };
        self.operand(ty, &parts)
    }

    /// Every lane of a vector. Those that nothing reads are swept away.
    fn lanes(&mut self, operand: Operand) -> Result<Vec<Operand>> {
        let vector = self.shape(operand.ty)?;
        if let Value::Aggregate(members) = operand.value {
            return Ok(self.body.operands[members.range()].to_vec());
        }
        let parts = self.stored_parts(operand)?;
        let parts = if vector.is_mask() { self.out.mask_in(&parts, Mode::I32) } else { self.out.regroup(&parts, 1) };
        parts.chunks(parts.len() / vector.count as usize).map(|lane| self.operand(vector.element, lane)).collect()
    }

    /// The lanes of a vector that must have so many. A scalar stands in every lane.
    fn lanes_or_repeats(&mut self, operand: Operand, count: u32) -> Result<Vec<Operand>> {
        match self.unit.types.vector(operand.ty) {
            Some(vector) if vector.count == count => self.lanes(operand),
            Some(_) => Err(Fault::new("these vectors must have one length")),
            None => Ok(vec![operand; count as usize]),
        }
    }

    /// The chunks or lanes in which a vector was computed.
    fn stored_parts(&mut self, operand: Operand) -> Result<Parts> {
        let parts = self.value(operand)?;
        Ok(if self.unit.types.element(operand.ty) == Ty::I1 { self.out.original_mask(parts) } else { parts })
    }

    fn elementwise(&mut self, instruction: &Instruction, operands: &[Operand]) -> Result<Parts> {
        match self.chunk_by_chunk(instruction, operands)? {
            Some(parts) => self.vector_in(instruction.ty, &parts).and_then(|result| self.value(result)),
            None => self.lane_by_lane(instruction, operands),
        }
    }

    /// Does an element-wise instruction with the code for scalars. It may give a struct of vectors.
    fn lane_by_lane(&mut self, instruction: &Instruction, operands: &[Operand]) -> Result<Parts> {
        let results = self.results_of(instruction.ty);
        let count = self.shape(results[0])?.count;
        let fields: Box<[Ty]> = results.iter().map(|&result| self.unit.types.element(result)).collect();
        let ty = match self.unit.types[instruction.ty] {
            Type::Struct { packed, .. } => self.unit.types.intern(Type::Struct { fields: fields.clone(), packed }),
            _ => fields[0],
        };
        let mut inputs = Vec::with_capacity(operands.len());
        for &operand in operands {
            inputs.push(self.lanes_or_repeats(operand, count)?);
        }
        let mut outputs = vec![Vec::new(); fields.len()];
        for lane in 0..count as usize {
            let operands: Vec<Operand> = inputs.iter().map(|lanes| lanes[lane]).collect();
            let (parts, _) = self.compute(&Instruction { ty, ..*instruction }, &operands)?;
            self.check_type(ty, &parts)?;
            let mut rest = &parts[..];
            for (&field, output) in fields.iter().zip(&mut outputs) {
                let (own, later) = rest.split_at(self.unit.types.scalar(field)?.parts());
                output.push(self.operand(field, own)?);
                rest = later;
            }
        }
        let mut parts = Parts::new();
        for lanes in outputs {
            let result = self.vector_from(&lanes)?;
            parts.extend(self.value(result)?);
        }
        Ok(parts)
    }

    /// A constant index, as unsigned. One that is out of range gives poison, for which the last lane stands.
    fn constant_lane(&self, index: Operand, count: u32) -> Result<Option<u32>> {
        let unused = 64u32.saturating_sub(self.int_bits(index.ty)?);
        Ok(index.as_int().map(|index| ((index as u64) << unused >> unused).min(u64::from(count) - 1) as u32))
    }

    fn extract_element(&mut self, operand: Operand, index: Operand) -> Result<Operand> {
        let vector = self.shape(operand.ty)?;
        match (self.constant_lane(index, vector.count)?, vector.chunk) {
            (Some(lane), Some(chunk)) if !vector.is_mask() => {
                let source = self.value(operand)?[(lane / chunk.count()) as usize];
                let element = self.out.element(source, lane % chunk.count());
                self.operand(vector.element, &[element])
            }
            (Some(lane), _) => Ok(self.lanes(operand)?[lane as usize]),
            _ if vector.count > MOST_SELECTED_LANES && !self.unit.types.is_bit_packed(operand.ty) => {
                self.extract_through_memory(operand, index)
            }
            _ => {
                let (lanes, index) = (self.lanes(operand)?, self.convert(Op::ZExt, index, Ty::I32)?);
                let mut picked = lanes[0];
                for (number, &lane) in (0..).zip(&lanes).skip(1) {
                    let is_here = self.compare_with(Cond::Eq, index, number)?;
                    picked = self.choose(is_here, lane, picked)?;
                }
                Ok(picked)
            }
        }
    }

    fn insert_element(&mut self, operand: Operand, element: Operand, index: Operand) -> Result<Operand> {
        let vector = self.shape(operand.ty)?;
        same_type(vector.element, element.ty)?;
        match (self.constant_lane(index, vector.count)?, vector.chunk) {
            (Some(lane), Some(chunk)) if !vector.is_mask() => {
                let (mut parts, element) = (self.value(operand)?, self.value(element)?[0]);
                let changed = &mut parts[(lane / chunk.count()) as usize];
                *changed = self.out.insert(*changed, element, lane % chunk.count());
                self.operand(operand.ty, &parts)
            }
            (Some(lane), _) => {
                let mut lanes = self.lanes(operand)?;
                lanes[lane as usize] = element;
                self.vector_from(&lanes)
            }
            (None, chunk) => {
                // Numbers as wide as the elements give a mask that fits them.
                let is_wide_enough = |bits: &u32| *bits > 8 || vector.count <= 256;
                let bits = chunk.map(|chunk| chunk.element().bits()).filter(is_wide_enough).unwrap_or(32);
                let number = self.integer(bits);
                let (index, numbers) = (self.convert(Op::ZExt, index, number)?, self.step(number, vector.count)?);
                let (indices, elements) = (self.splat(index, vector.count)?, self.splat(element, vector.count)?);
                let is_here = self.compare(Cond::Eq, indices, numbers)?;
                self.choose(is_here, elements, operand)
            }
        }
    }

    /// The vector 0, 1, 2 and so on.
    fn step(&mut self, element: Ty, count: u32) -> Result<Operand> {
        let lanes = (0..count).map(|lane| self.uniform(element, lane.into())).collect::<Result<Vec<_>>>()?;
        self.vector_from(&lanes)
    }
}

fn same_type(left: Ty, right: Ty) -> Result<()> {
    if left == right { Ok(()) } else { Err(Fault::new("these operands must have one type")) }
}
