//! Decodes SIMD operations and accesses into one step for each element.

use super::Decoder;
use crate::interp::code::{At, Operand, Place, Step};
use crate::rtl::{ExprId, Flags, MemId, Mode, Op, ScalarCode, by_elements};

impl Decoder<'_> {
    /// The cells that hold the elements of a SIMD tree, or the one that holds a scalar.
    pub(super) fn elements(&mut self, tree: ExprId) -> Vec<At> {
        let expr = self.func[tree];
        if let Some(constant) = self.func.as_elements(tree) {
            return constant.into_iter().map(|bits| self.constant(bits)).collect();
        }
        match expr.op {
            _ if !expr.mode.is_simd() => vec![self.scalar(tree)],
            Op::Reg(reg) => self.register(reg).cells[..expr.mode.count() as usize].to_vec(),
            Op::Load(mem) => self.load_elements(expr.operand(0), mem, expr.mode),
            _ => self.operation_by_elements(tree),
        }
    }

    pub(super) fn operation_by_elements(&mut self, tree: ExprId) -> Vec<At> {
        let expr = self.func[tree];
        let operands: Vec<Vec<At>> = expr.operands().iter().map(|&operand| self.elements(operand)).collect();
        by_elements(self, expr.op, expr.flags, [expr.mode, self.func[expr.operand(0)].mode], &operands)
    }

    /// The place of the first element of an access, and its mask, which is empty if it has none.
    fn masked_place(&mut self, address: ExprId, mem: MemId, mode: Mode) -> (Place, Vec<At>) {
        match self.func.split_mask(address) {
            Some((plain, mask)) => (self.place(plain, mem, mode), self.elements(mask)),
            None => (self.place(address, mem, mode), Vec::new()),
        }
    }

    fn load_elements(&mut self, address: ExprId, mem: MemId, mode: Mode) -> Vec<At> {
        let (first, mask) = self.masked_place(address, mem, mode);
        let mut cells = Vec::new();
        for index in 0..mode.count() as u8 {
            let (to, place) = (self.temporary(), first.element(index));
            if let Some(&is_read) = mask.get(usize::from(index)) {
                self.emit(Step::Copy { to, from: self.poison });
                self.emit(Step::SkipUnless(is_read));
            }
            self.load(to, place);
            cells.push(to);
        }
        cells
    }

    pub(super) fn store_elements(&mut self, address: ExprId, mem: MemId, value: Operand) {
        let (first, mask) = self.masked_place(address, mem, value.mode);
        for index in 0..value.mode.count() as u8 {
            if let Some(&is_written) = mask.get(usize::from(index)) {
                self.emit(Step::SkipUnless(is_written));
            }
            self.emit(Step::Store { from: value.cells[usize::from(index)], place: first.element(index) });
        }
    }
}

impl ScalarCode for Decoder<'_> {
    type Value = At;

    fn constant(&mut self, _: Mode, bits: u64) -> At {
        Decoder::constant(self, bits)
    }

    fn known(&self, cell: At) -> Option<u64> {
        let bits = self.code.cells[cell as usize].bits;
        (self.constants.get(&bits) == Some(&cell)).then_some(bits)
    }

    fn apply(&mut self, op: Op, flags: Flags, modes: [Mode; 2], operands: &[At]) -> At {
        let operands = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0));
        Decoder::apply(self, op, flags, modes, operands, None)
    }

    fn require(&mut self, from: At, (mode, checked): (Mode, At), bias: u64, bound: u64) -> At {
        let to = self.temporary();
        self.emit(Step::Require { to, from, checked, mode, bias: bias as u8, bound: bound as u8 });
        to
    }
}
