//! Vectors of two elements, which are lowered one lane at a time.
//!
//! x86-64 passes a struct of two floats as `<2 x float>`. Even with its vectorisers off, LLVM then
//! compares, converts and selects both lanes at once.

use smallvec::{SmallVec, smallvec};

use super::Lowering;
use super::emit::Parts;
use super::integer::Int;
use crate::llvm::syntax::{Instruction, Operand, Value};
use crate::llvm::types::{Scalar, Ty};
use crate::llvm::{Fault, Result};
use crate::rtl::{Flags, Op};

impl Lowering<'_, '_> {
    /// Does an element-wise instruction on each lane of its operands.
    pub(super) fn lane_by_lane(&mut self, instruction: &Instruction, element: Ty) -> Result<Parts> {
        let mut parts = Parts::new();
        for lane in 0..2 {
            let operands = self.body.operands_of(instruction).iter().map(|&operand| self.lane(operand, lane));
            let operands: SmallVec<[Operand; 3]> = operands.collect::<Result<_>>()?;
            parts.extend(self.compute(&Instruction { ty: element, ..*instruction }, &operands)?.0);
        }
        Ok(parts)
    }

    /// One lane of a pair. Any other operand is the same for both lanes.
    fn lane(&self, operand: Operand, lane: u8) -> Result<Operand> {
        let Some(ty) = self.unit.types.pair_element(operand.ty) else { return Ok(operand) };
        let value = match operand.value {
            Value::Local(local) => Value::Lane(local, lane),
            Value::Aggregate(members) => self.body.operands[members.range()][usize::from(lane)].value,
            Value::Zero => Value::Zero,
            _ => return Err(self.unit.types.refusal(operand.ty)),
        };
        Ok(Operand { ty, value })
    }

    /// A `bitcast` from or to a pair, whose first lane is in the low bits.
    pub(super) fn bitcast_pair(&mut self, source: Operand, ty: Ty) -> Result<Parts> {
        let (from, to) = (self.lanes_of(source.ty)?, self.lanes_of(ty)?);
        let bits: u32 = from.iter().map(|scalar| scalar.bits()).sum();
        if bits != to.iter().map(|scalar| scalar.bits()).sum::<u32>() {
            return Err(Fault::new("a `bitcast` needs two types of one size"));
        }
        let (parts, mut whole) = (self.value(source)?, self.out.int(bits, 0));
        for ((scalar, limbs), index) in from.iter().zip(parts.chunks(from[0].parts())).zip(0..) {
            let mode = Scalar::Int(scalar.bits()).mode();
            let limbs = limbs.iter().map(|&limb| self.out.reinterpret(limb, mode)).collect();
            let extended = self.out.extend(&Int { bits: scalar.bits(), limbs }, bits, false);
            let shifted = self.out.combine_int(Op::Shl, &extended, index * scalar.bits());
            whole = self.out.arithmetic(Op::Or, Flags::DISJOINT, &whole, &shifted);
        }
        let mut parts = Parts::new();
        for (scalar, index) in to.iter().zip(0..) {
            let shifted = self.out.combine_int(Op::LShr, &whole, index * scalar.bits());
            let lane = self.out.extend(&shifted, scalar.bits(), false);
            parts.extend(lane.limbs.into_iter().map(|limb| self.out.reinterpret(limb, scalar.mode())));
        }
        Ok(parts)
    }

    /// The two lanes of a pair, or the one of a scalar.
    fn lanes_of(&self, ty: Ty) -> Result<SmallVec<[Scalar; 2]>> {
        Ok(match self.unit.types.pair_element(ty) {
            Some(element) => smallvec![self.unit.types.scalar(element)?; 2],
            None => smallvec![self.unit.types.scalar(ty)?],
        })
    }
}
