//! Inline assembly: the callee of a `call` or a `callbr`, and lines at module level.

use super::Parser;
use crate::llvm::assembly::{Assembly, AssemblySite};
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::lexer::{Kind, unescape};
use crate::llvm::syntax::Opcode;
use crate::llvm::types::Ty;
use crate::llvm::{Fault, Result};
use crate::rtl::{InlineAssembly, Role};

impl Parser<'_> {
    /// Reads what follows `asm`. Also gives the number of arguments that it needs.
    pub(super) fn inline_assembly(&mut self, result: Ty) -> Result<(Intrinsic, usize)> {
        let [has_side_effect, uses_stack, intel_syntax] =
            ["sideeffect", "alignstack", "inteldialect"].map(|word| self.lexer.eat_word(word));
        if self.lexer.token.kind == Kind::Word {
            let construct = format_args!("assembly that is marked {}", quoted(self.lexer.word()));
            return Err(Fault::unsupported(construct, BUILD_ELSEWHERE));
        }
        let template = self.assembly_text("assembly text")?;
        self.lexer.expect(b',')?;
        let constraints = self.assembly_text("constraints")?;
        let assembly = InlineAssembly { intel_syntax, uses_stack, ..InlineAssembly::new(template, constraints) };
        let (constraints, _) = assembly.parse().map_err(Fault::new)?;
        let (arguments, labels) = (constraints.count(Role::takes_input), constraints.count(|role| role == Role::Label));
        // Empty assembly only hides a value from the optimiser, or is a barrier to it. Any machine can do that.
        if assembly.template.trim().is_empty()
            && labels == 0
            && let Some(empty) = Assembly::new(&assembly.constraints, result != Ty::VOID, has_side_effect)
        {
            return Ok((Intrinsic::Assembly(empty), arguments.max(empty.arguments.into())));
        }
        let first_argument = self.body.argument_attributes.len();
        self.body.assemblies.push(AssemblySite { assembly, has_side_effect, first_argument });
        Ok((Intrinsic::MachineAssembly(self.body.assemblies.len() as u32 - 1), arguments))
    }

    /// Reads `to label %next [label %first, ...]` after the rest of a `callbr`, which has this opcode so far.
    pub(super) fn assembly_labels(&mut self, opcode: Opcode) -> Result<Opcode> {
        let Opcode::Intrinsic(Intrinsic::MachineAssembly(site)) = opcode else {
            return Err(Fault::unsupported("a `callbr` of anything but assembly with labels", BUILD_ELSEWHERE));
        };
        self.lexer.expect_word("to")?;
        self.push_typed(Ty::LABEL)?;
        self.lexer.expect(b'[')?;
        self.list(b']', |parser| parser.push_typed(Ty::LABEL).map(drop))?;
        Ok(Opcode::AssemblyGoto(site))
    }

    /// `module asm "text"`.
    pub(super) fn module_assembly(&mut self) -> Result<()> {
        self.lexer.advance();
        self.lexer.expect_word("asm")?;
        let line = self.assembly_text("assembly text")?;
        self.unit.globals.assembly.push(line);
        Ok(())
    }

    fn assembly_text(&mut self, what: &str) -> Result<String> {
        let token = self.lexer.expect_kind(Kind::String, what)?;
        String::from_utf8(unescape(token.text).into_owned()).map_err(|_| {
            Fault::unsupported("assembly that is not UTF-8", "write those bytes as escapes").at(token.offset)
        })
    }
}
