//! A load after a join, of a cell that the ways into the join may have read, written or spoilt.

use super::Scene;
use crate::check::generate::memory::Array;
use crate::rtl::{ExprId, Inst, Mem, Mode, Op, Reg};

impl Scene<'_, '_> {
    /// Outside a loop or in one. Each way chooses the address that is read after the join.
    pub(super) fn reload_after_join(&mut self) {
        if self.generator.random.percent(50) {
            let any = self.generator.any_argument(Mode::I32);
            self.join_on(any);
        } else {
            self.repeat(true, Scene::join_on);
        }
    }

    fn join_on(&mut self, value: ExprId) {
        let address = self.variable(self.own);
        self.touch_cell(address);
        let generator = &mut *self.generator;
        let [then, otherwise, join] = [(); 3].map(|()| generator.func.new_block());
        let odd = generator.func.binary_int(Op::And, value, 1);
        generator.branch(odd, then, otherwise);
        generator.block = then;
        for next in [otherwise, join] {
            let known = self.generator.known.len();
            for _ in 0..self.generator.random.between(0, 3) {
                self.touch_cell(address);
            }
            self.generator.known.truncate(known);
            self.generator.jump(join, next);
        }
        if self.generator.random.percent(25) {
            self.touch_cell(address);
        }
        let value = self.read(word_at(self.generator.func.reg(address)));
        self.generator.accumulate(value);
    }

    /// Reads or writes the cell at an address, writes near it under another name, or moves the address.
    fn touch_cell(&mut self, address: Reg) {
        let (cell, offset) = (word_at(self.generator.func.reg(address)), self.generator.random.pick(&[0, 2, 4, 8]));
        let value = self.generator.any_argument(Mode::I32);
        match self.generator.random.between(0, 9) {
            0..=3 => {
                let old = self.read(cell);
                self.generator.accumulate(old);
            }
            4..=6 => self.write(cell, value),
            7 => {
                let other_name = self.disguised(offset);
                self.write(word_at(other_name), value);
            }
            _ => {
                let moved = self.generator.func.with_offset(self.own, offset);
                self.generator.push(Inst::set(address, moved));
            }
        }
    }
}

fn word_at(base: ExprId) -> Array {
    Array { base, mode: Mode::I32, mem: Mem::default(), length: None }
}
