//! Taking SIMD values apart and putting them together: the last resort, which works on any target.

use super::SimdBuilder;
use crate::rtl::{Cond, Expr, ExprId, Flags, Mem, Mode, Op, ScalarCode, by_elements};

impl SimdBuilder<'_> {
    pub(super) fn scalarise(&mut self, expr: Expr) -> ExprId {
        let operands: Vec<Vec<ExprId>> = expr.operands().iter().map(|&operand| self.elements(operand)).collect();
        let modes = [expr.mode, self.mode_of(expr.operand(0))];
        let elements = by_elements(self, expr.op, expr.flags, modes, &operands);
        self.assemble(expr.mode, &elements)
    }

    /// Every element of a value; a scalar has one.
    pub(crate) fn elements(&mut self, value: ExprId) -> Vec<ExprId> {
        (0..self.mode_of(value).count()).map(|index| self.element(value, index)).collect()
    }

    pub(crate) fn element(&mut self, value: ExprId, index: u32) -> ExprId {
        let (mode, place) = (self.mode_of(value), self.func.int(Mode::I32, index.into()));
        if !mode.is_simd() {
            return value;
        }
        self.try_op(Op::Element, mode.element(), &[value, place]).unwrap_or_else(|| {
            let buffer = self.buffer_address();
            self.store(buffer, Mem::default(), value);
            let address = self.func.with_offset(buffer, (index * mode.element().bytes()).into());
            self.load(mode.element(), address, Mem::default())
        })
    }

    /// The value with these elements.
    pub(crate) fn assemble(&mut self, mode: Mode, elements: &[ExprId]) -> ExprId {
        if !mode.is_simd() {
            return elements[0];
        }
        self.or_roll_back(|builder| builder.assemble_in_registers(mode, elements)).unwrap_or_else(|| {
            let buffer = self.buffer_address();
            for (index, &element) in (0..).zip(elements) {
                let address = self.func.with_offset(buffer, index * i64::from(mode.element().bytes()));
                self.store(address, Mem::default(), element);
            }
            self.load(mode, buffer, Mem::default())
        })
    }

    fn assemble_in_registers(&mut self, mode: Mode, elements: &[ExprId]) -> Option<ExprId> {
        if elements.iter().all(|&element| element == elements[0])
            && let Some(splat) = self.try_op(Op::Splat, mode, &elements[..1])
        {
            return Some(splat);
        }
        let known: Vec<Option<u64>> = elements.iter().map(|&element| self.known(element)).collect();
        let mut value = self.func.elements(mode, &known.iter().map(|bits| bits.unwrap_or(0)).collect::<Vec<_>>());
        let last = self.func.int(Mode::I32, elements.len() as i64 - 1);
        if mode.count() > 2 && !self.is_native(Expr::new(Op::Insert, mode, &[value, elements[0], last])) {
            let (half, (low, high)) = (mode.element().times(mode.count() / 2)?, elements.split_at(elements.len() / 2));
            let halves = [self.assemble_in_registers(half, low)?, self.assemble_in_registers(half, high)?];
            return self.try_op(Op::Concat, mode, &halves);
        }
        for (index, &element) in elements.iter().enumerate().filter(|(index, _)| known[*index].is_none()) {
            let place = self.func.int(Mode::I32, index as i64);
            value = self.try_op(Op::Insert, mode, &[value, element, place])?;
        }
        Some(value)
    }

    fn buffer_address(&mut self) -> ExprId {
        let slot = *self.buffer.get_or_insert_with(|| self.func.new_slot(Mode::WIDEST.into(), 16));
        self.func.slot_address(self.target.pointer_mode(), slot)
    }

    /// `address` if an element of a mask is set, else that of memory which does not matter. A masked
    /// access thus needs no branch.
    pub(crate) fn address_or_scratch(&mut self, address: ExprId, mask_element: ExprId) -> ExprId {
        let (mode, zero) = (self.mode_of(address), self.func.int(self.mode_of(mask_element), 0));
        let is_set = self.op(Op::Cmp(Cond::Ne), Mode::I32, &[mask_element, zero]);
        let slot = *self.scratch.get_or_insert_with(|| self.func.new_scratch_slot(Mode::I64.bytes().into(), 16));
        let scratch = self.func.slot_address(self.target.pointer_mode(), slot);
        self.op(Op::Select, mode, &[is_set, address, scratch])
    }
}

/// What holds of an access that may go to scratch memory instead. It must still name its object: one that
/// is private or unescaped is taken to be out of reach of any access that does not.
pub(crate) fn beside_scratch(mem: Mem) -> Mem {
    Mem { volatile: mem.volatile, object: mem.object, ..Mem::default() }
}

impl ScalarCode for SimdBuilder<'_> {
    type Value = ExprId;

    fn constant(&mut self, mode: Mode, bits: u64) -> ExprId {
        self.func.constant(mode, bits)
    }

    fn known(&self, value: ExprId) -> Option<u64> {
        self.constant_elements(value).map(|bits| bits[0])
    }

    fn apply(&mut self, op: Op, flags: Flags, [mode, _]: [Mode; 2], operands: &[ExprId]) -> ExprId {
        self.build(Expr::new(op, mode, operands).with_flags(flags))
    }
}
