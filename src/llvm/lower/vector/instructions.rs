//! The machine intrinsics that become inline assembly.
//!
//! ```text
//! call <16 x i8> @llvm.x86.ssse3.pshuf.b.128(%a, %b)    =>    asm "pshufb $2, $0", "=x,0,x"(%a, %b)
//! ```

use super::machine::wrong_arguments;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::Parts;
use crate::llvm::syntax::Operand;
use crate::llvm::types::Ty;
use crate::llvm::vector::{Fixed, NeonForm, SIMD_BYTES, X86Form};
use crate::llvm::{Fault, Result};
use crate::rtl::{Effects, Extension, InlineAssembly, Op, Role};

impl Lowering<'_, '_> {
    /// Each operand, and the result if there is one, must take one register.
    fn assemble(&mut self, assembly: InlineAssembly, effects: Effects, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let (mut inputs, results) = (Parts::new(), self.arrival_regs(ty)?);
        for &operand in operands {
            inputs.extend(self.send(operand, Extension::Zero)?);
        }
        let (constraints, _) = assembly.parse().map_err(|_| wrong_arguments())?;
        let wanted = [constraints.count(Role::takes_input), constraints.count(|role| role == Role::Result)];
        if [inputs.len(), results.len()] != wanted || inputs.len() != operands.len() {
            return Err(wrong_arguments());
        }
        self.out.push(assembly.inst(&inputs, &results, effects));
        self.receive(ty, Extension::None, &results)
    }

    pub(super) fn fixed_assembly(&mut self, fixed: &Fixed, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let effects = if fixed.is_pure { Effects::NONE } else { InlineAssembly::VOLATILE };
        self.assemble(InlineAssembly::new(fixed.template, fixed.constraints), effects, ty, operands)
    }

    /// The operands that go in registers, and the constant byte that follows vectors.
    fn split_immediate<'o>(&self, operands: &'o [Operand]) -> Result<(&'o [Operand], Option<u8>)> {
        let is_vector = |operand: &Operand| self.unit.types.vector(operand.ty).is_some();
        match operands {
            [vectors @ .., last] if !is_vector(last) && vectors.iter().any(is_vector) => {
                Ok((vectors, Some(last.as_int().ok_or_else(wrong_arguments)? as u8)))
            }
            _ => Ok((operands, None)),
        }
    }

    pub(super) fn x86_instruction(&mut self, name: &str, form: X86Form, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let (sources, immediate) = self.split_immediate(operands)?;
        // Mixing the older encodings with AVX is slow.
        let has_avx = self.unit.types.vector_unit.argument_bytes > SIMD_BYTES;
        let result = if self.unit.types.vector(ty).is_some() { "=x" } else { "=r" };
        let (sources, registers, inputs): (&[Operand], _, _) = match (form, sources) {
            (X86Form::Integer, &[_, _]) => (sources, "$2, $1, $0", "r,r,~{flags}"),
            (X86Form::Separate, &[_]) => (sources, "$1, $0", "x"),
            (X86Form::Swapped, &[first, second]) => (&[second, first], "$2, $1, $0", "x,x"),
            (X86Form::Destructive, &[_]) if has_avx => (sources, "$1, $1, $0", "x"),
            (X86Form::Destructive, &[_]) => (sources, "$0, $0", "0"),
            (X86Form::Destructive, &[_, _]) if has_avx => (sources, "$2, $1, $0", "x,x"),
            (X86Form::Destructive | X86Form::Legacy, &[_, _]) => (sources, "$2, $0", "0,x"),
            _ => return Err(wrong_arguments()),
        };
        let prefix = if has_avx && !matches!(form, X86Form::Integer | X86Form::Legacy) { "v" } else { "" };
        let immediate = immediate.map_or_else(String::new, |byte| format!("$${byte}, "));
        let assembly =
            InlineAssembly::new(format!("{prefix}{name} {immediate}{registers}"), format!("{result},{inputs}"));
        self.assemble(assembly, Effects::NONE, ty, sources)
    }

    /// How a register with a value of this type is written: `${1}.4s`, or `${1:d}` if the instruction is on scalars.
    fn neon_register(&self, number: usize, ty: Ty, on_scalars: bool) -> Result<String> {
        let (count, bits) =
            (self.unit.types.vector(ty).map_or(1, |vector| vector.count), self.unit.types.total_bits(ty)?);
        let sizes = [(8, 'b'), (16, 'h'), (32, 's'), (64, 'd')];
        let (_, letter) = sizes.into_iter().find(|size| size.0 == bits / count).ok_or_else(wrong_arguments)?;
        Ok(if on_scalars { format!("${{{number}:{letter}}}") } else { format!("${{{number}}}.{count}{letter}") })
    }

    pub(super) fn neon_instruction(
        &mut self,
        name: &str,
        form: NeonForm,
        ty: Ty,
        operands: &[Operand],
    ) -> Result<Parts> {
        let (sources, immediate) = self.split_immediate(operands)?;
        if self.unit.types.vector(ty).is_none() {
            let construct = format!("NEON's `{name}` on a scalar");
            return Err(Fault::unsupported(construct, "use the intrinsic for vectors, and take one lane"));
        }
        let on_scalars = sources.iter().all(|source| self.unit.types.member_count(source.ty) == Some(1));
        let (mut written, mut constraints) = (vec![self.neon_register(0, ty, on_scalars)?], vec!["=w"]);
        for (number, source) in (1..).zip(sources) {
            if form == NeonForm::Accumulating && number == 1 {
                constraints.push("0");
            } else {
                constraints.push("w");
                written.push(self.neon_register(number, source.ty, on_scalars)?);
            }
        }
        written.extend(immediate.map(|byte| format!("#{byte}")));
        let assembly = InlineAssembly::new(format!("{name} {}", written.join(", ")), constraints.join(","));
        self.assemble(assembly, Effects::NONE, ty, sources)
    }

    /// A longer table would need neighbouring registers. Each of its vectors gives zero for the indices of the others.
    pub(super) fn look_up(&mut self, table: &[Operand], indices: Operand) -> Result<Operand> {
        let (ty, mut found) = (indices.ty, None);
        let template =
            format!("tbl {}, {{${{1}}.16b}}, {}", self.neon_register(0, ty, false)?, self.neon_register(2, ty, false)?);
        for (&part, start) in table.iter().zip((0..).step_by(SIMD_BYTES as usize)) {
            let within = if start == 0 { indices } else { self.int_op_with(Op::Sub, indices, start)? };
            let own = self.assemble(InlineAssembly::new(&template, "=w,w,w"), Effects::NONE, ty, &[part, within])?;
            let own = self.operand(ty, &own)?;
            found = Some(found.map_or(Ok(own), |earlier| self.int_op(Op::Or, earlier, own))?);
        }
        found.ok_or_else(wrong_arguments)
    }
}
