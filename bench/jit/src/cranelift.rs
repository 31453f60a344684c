//! The functions through Cranelift, set up as a production JIT has it.

use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AbiParam, FuncRef, InstBuilder, MemFlagsData, TrapCode, Value, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};

use crate::Result;
use crate::kernels::{Emit, Kernel, Type};

/// Its contexts are kept from one function to the next, as its manual advises.
pub struct Cranelift {
    module: JITModule,
    context: Context,
    builder_context: FunctionBuilderContext,
    out_of_bounds: FuncId,
}

impl Cranelift {
    /// For the host's CPU.
    pub fn new() -> Result<Cranelift> {
        let flags = [("opt_level", "speed"), ("enable_verifier", "false")];
        let mut builder = JITBuilder::with_flags(&flags, default_libcall_names())?;
        builder.symbol("out_of_bounds", crate::out_of_bounds as *const u8);
        let mut module = JITModule::new(builder);
        let mut signature = module.make_signature();
        signature.params.extend([AbiParam::new(types::I64); 2]);
        let out_of_bounds = module.declare_function("out_of_bounds", Linkage::Import, &signature)?;
        let (context, builder_context) = (module.make_context(), FunctionBuilderContext::new());
        Ok(Cranelift { module, context, builder_context, out_of_bounds })
    }

    pub fn compile(&mut self, kernel: Kernel) -> Result<*const u8> {
        let func = &mut self.context.func;
        func.signature.params.extend([AbiParam::new(types::I64); 4]);
        func.signature.returns.push(AbiParam::new(types::I64));
        let id = self.module.declare_anonymous_function(&func.signature)?;
        let out_of_bounds = self.module.declare_func_in_func(self.out_of_bounds, func);

        let mut builder = FunctionBuilder::new(func, &mut self.builder_context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        builder.seal_block(entry);
        let parameters = builder.block_params(entry).try_into()?;
        let mut lowering = Lowering { builder, out_of_bounds };
        let result = kernel.emit(&mut lowering, parameters);
        lowering.builder.ins().return_(&[result]);
        lowering.builder.finalize(self.module.target_config());

        self.module.define_function(id, &mut self.context)?;
        self.module.clear_context(&mut self.context);
        self.module.finalize_definitions()?;
        Ok(self.module.get_finalized_function(id))
    }
}

struct Lowering<'a> {
    builder: FunctionBuilder<'a>,
    out_of_bounds: FuncRef,
}

fn clif(ty: Type) -> ir::Type {
    match ty {
        Type::U8 => types::I8,
        Type::I32 => types::I32,
        Type::I64 => types::I64,
        Type::F32 => types::F32,
        Type::F64 => types::F64,
    }
}

impl Emit for Lowering<'_> {
    type Value = Value;
    type Variable = Variable;

    fn constant(&mut self, ty: Type, value: i64) -> Value {
        match ty {
            Type::F32 => self.builder.ins().f32const(value as f32),
            Type::F64 => self.builder.ins().f64const(value as f64),
            _ => self.builder.ins().iconst(clif(ty), value),
        }
    }

    fn variable(&mut self, ty: Type, first: Value) -> Variable {
        let variable = self.builder.declare_var(clif(ty));
        self.set(variable, first);
        variable
    }

    fn get(&mut self, variable: Variable) -> Value {
        self.builder.use_var(variable)
    }

    fn set(&mut self, variable: Variable, value: Value) {
        self.builder.def_var(variable, value);
    }

    fn add(&mut self, ty: Type, left: Value, right: Value) -> Value {
        if ty.is_float() { self.builder.ins().fadd(left, right) } else { self.builder.ins().iadd(left, right) }
    }

    fn mul(&mut self, ty: Type, left: Value, right: Value) -> Value {
        if ty.is_float() { self.builder.ins().fmul(left, right) } else { self.builder.ins().imul(left, right) }
    }

    fn widen(&mut self, value: Value) -> Value {
        self.builder.ins().uextend(types::I64, value)
    }

    fn load(&mut self, ty: Type, address: Value) -> Value {
        self.builder.ins().load(clif(ty), MemFlagsData::trusted(), address, 0)
    }

    fn store(&mut self, _: Type, address: Value, value: Value) {
        self.builder.ins().store(MemFlagsData::trusted(), value, address, 0);
    }

    fn check(&mut self, index: Value, length: Value) {
        let builder = &mut self.builder;
        let (failure, next) = (builder.create_block(), builder.create_block());
        let is_outside = builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, length);
        builder.ins().brif(is_outside, failure, &[], next, &[]);
        builder.seal_block(failure);
        builder.seal_block(next);
        builder.set_cold_block(failure);
        builder.switch_to_block(failure);
        builder.ins().call(self.out_of_bounds, &[index, length]);
        builder.ins().trap(TrapCode::unwrap_user(1));
        builder.switch_to_block(next);
    }

    fn repeat(&mut self, end: Value, body: impl FnOnce(&mut Self, Value)) {
        let zero = self.constant(Type::I64, 0);
        let counter = self.variable(Type::I64, zero);
        let [header, inside, exit] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().jump(header, &[]);
        self.builder.switch_to_block(header);
        let index = self.get(counter);
        let is_inside = self.builder.ins().icmp(IntCC::SignedLessThan, index, end);
        self.builder.ins().brif(is_inside, inside, &[], exit, &[]);
        self.builder.seal_block(inside);
        self.builder.seal_block(exit);
        self.builder.switch_to_block(inside);
        body(self, index);
        let next = self.plus(index, 1);
        self.set(counter, next);
        self.builder.ins().jump(header, &[]);
        self.builder.seal_block(header);
        self.builder.switch_to_block(exit);
    }
}
