//! The functions through loophoist's builder.

use loophoist::rtl::{Builder, Cond, Effects, InstKind, Mem, Mode, Module, Op, Operand, Reg};

use crate::kernels::{Emit, Kernel, Type};

pub fn module(kernel: Kernel) -> Module {
    let mut module = Module::default();
    let mut builder = Builder::new(&mut module, kernel.name(), &[Mode::I64]);
    let parameters = ["a", "b", "c", "n"].map(|name| builder.param(Mode::I64, name).into());
    let result = kernel.emit(&mut builder, parameters);
    builder.ret(&[result]);
    builder.finish().expect("the function is valid");
    module
}

fn mode(ty: Type) -> Mode {
    match ty {
        Type::U8 => Mode::I8,
        Type::I32 => Mode::I32,
        Type::I64 => Mode::I64,
        Type::F32 => Mode::F32,
        Type::F64 => Mode::F64,
    }
}

fn aligned(ty: Type) -> Mem {
    let mut mem = Mem::default();
    mem.align = ty.bytes() as u32;
    mem
}

impl Emit for Builder<'_> {
    type Value = Operand;
    type Variable = Reg;

    fn constant(&mut self, ty: Type, value: i64) -> Operand {
        Builder::constant(self, mode(ty), value).into()
    }

    fn variable(&mut self, ty: Type, first: Operand) -> Reg {
        let variable = self.func().new_reg(mode(ty));
        Builder::set(self, variable, first);
        variable
    }

    fn get(&mut self, variable: Reg) -> Operand {
        variable.into()
    }

    fn set(&mut self, variable: Reg, value: Operand) {
        Builder::set(self, variable, value);
    }

    fn add(&mut self, ty: Type, left: Operand, right: Operand) -> Operand {
        self.binary(if ty.is_float() { Op::FAdd } else { Op::Add }, left, right).into()
    }

    fn mul(&mut self, ty: Type, left: Operand, right: Operand) -> Operand {
        self.binary(if ty.is_float() { Op::FMul } else { Op::Mul }, left, right).into()
    }

    fn widen(&mut self, value: Operand) -> Operand {
        self.convert(Op::ZExt, Mode::I64, value).into()
    }

    fn load(&mut self, ty: Type, address: Operand) -> Operand {
        let value = Builder::load(self, mode(ty), address, aligned(ty));
        self.compute(value).into()
    }

    fn store(&mut self, ty: Type, address: Operand, value: Operand) {
        Builder::store(self, address, aligned(ty), value);
    }

    fn check(&mut self, index: Operand, length: Operand) {
        let (failure, next) = (self.block("failure"), self.block("ok"));
        let is_outside = self.cmp(Cond::Geu, index, length);
        self.branch(is_outside, failure, next);
        self.switch_to(failure);
        let callee = self.address_of(Mode::I64, "out_of_bounds");
        self.call(callee, &[index, length], &[], Effects::NEVER_RETURNS);
        self.push(InstKind::Unreachable);
        self.switch_to(next);
    }

    fn repeat(&mut self, end: Operand, body: impl FnOnce(&mut Self, Operand)) {
        let counter = self.func().new_reg(Mode::I64);
        let open = self.begin_counted_loop(counter, 0, end);
        body(self, counter.into());
        self.end_loop(open);
    }
}
