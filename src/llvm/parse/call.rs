//! Calls: of functions, of intrinsics and of inline assembly.

use super::Parser;
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::lexer::Kind;
use crate::llvm::metadata::Node;
use crate::llvm::syntax::{CallSite, Instruction, Opcode, Operand, Span, Value};
use crate::llvm::types::{Ty, Type};
use crate::llvm::vector::MachineIntrinsic;
use crate::llvm::{Fault, Result};

enum Callee {
    Function(Operand),
    /// With the number of arguments that it needs.
    Intrinsic(Intrinsic, usize),
}

impl Parser<'_> {
    /// Reads a call from its first word. Calls that only carry debug information give no instruction.
    pub(super) fn call(&mut self) -> Result<Option<Instruction>> {
        let offset = self.lexer.token.offset;
        let must_tail = self.lexer.eat_word("musttail");
        let no_tail = !self.lexer.eat_word("tail") && self.lexer.eat_word("notail");
        let has_labels = self.lexer.eat_word("callbr");
        if !has_labels && !self.lexer.eat_word("invoke") {
            self.lexer.expect_word("call")?;
        }
        let flags = self.flags()?;
        let (result, _) = self.value_attributes()?;
        let written = self.ty()?;
        let (ty, named_arguments) = match self.unit.types[written] {
            Type::Function { result, params, variadic } => (result, variadic.then_some(params)),
            _ => (written, None),
        };
        let token = self.lexer.token;
        let intrinsic = if token.kind == Kind::Global { token.text.strip_prefix("llvm.") } else { None };
        let mut callee = match intrinsic {
            Some(name) if name.starts_with("dbg.") => {
                self.lexer.advance();
                return self.debug_record(name.ends_with("declare")).map(|()| None);
            }
            Some(name) => self.intrinsic(name)?,
            None if self.lexer.eat_word("asm") => {
                let (assembly, needed) = self.inline_assembly(ty)?;
                Callee::Intrinsic(assembly, needed)
            }
            None => Callee::Function(self.value(Ty::POINTER)?),
        };

        let (first, first_attributes) = (self.pending.len(), self.body.argument_attributes.len());
        let (align, metadata) = self.arguments()?;
        let arguments = Span::new(first_attributes..self.body.argument_attributes.len());
        let trailer = self.function_attributes()?;
        let mut promises = trailer.promises;
        self.operand_bundles(&callee)?;
        if let (Callee::Intrinsic(Intrinsic::Trap | Intrinsic::DebugTrap, _), Some(handler)) =
            (&callee, trailer.find("trap-func-name"))
        {
            let handler = self.unit.library_function(&handler.text());
            callee = Callee::Function(Operand { ty: Ty::POINTER, value: Value::Address(handler, 0) });
        }
        let opcode = match callee {
            Callee::Intrinsic(_, needed) if self.pending.len() - first < needed => {
                return Err(Fault::new(format!("this call needs {needed} arguments")));
            }
            Callee::Intrinsic(mut intrinsic, _) => {
                if let Intrinsic::MemCopy { align: known, .. } | Intrinsic::MemSet { align: known, .. } = &mut intrinsic
                {
                    *known = align;
                } else if let Intrinsic::DeclareScopes(list) = &mut intrinsic {
                    *list = Some(metadata.ok_or_else(|| Fault::new("this needs the number of a list of scopes"))?);
                }
                Opcode::Intrinsic(intrinsic)
            }
            Callee::Function(callee) => {
                if let Value::Address(symbol, 0) = callee.value {
                    promises = promises.and(self.unit.facts[symbol].promises);
                }
                promises.allocates |= result.no_alias;
                self.pending.push(callee);
                let [no_track, no_inline, always_inline] =
                    ["nocf_check", "noinline", "alwaysinline"].map(|name| trailer.find(name).is_some());
                self.body.calls.push(CallSite {
                    promises,
                    named_arguments,
                    no_tail,
                    must_tail,
                    no_track,
                    no_inline,
                    always_inline,
                    invoked_in: None,
                    result,
                    arguments,
                });
                Opcode::Call(self.body.calls.len() as u32 - 1)
            }
        };
        let opcode = if has_labels { self.assembly_labels(opcode)? } else { opcode };
        Ok(Some(Instruction { opcode, ty, result: None, operands: self.commit(first), flags, offset, location: None }))
    }

    /// On `llvm.assume` a bundle is a promise. On any other call it asks for something.
    fn operand_bundles(&mut self, callee: &Callee) -> Result<()> {
        if matches!(callee, Callee::Intrinsic(Intrinsic::Ignored, _)) || !self.lexer.eat(b'[') {
            return self.lexer.skip_group(b'[');
        }
        let tag = self.lexer.expect_kind(Kind::String, "the tag of an operand bundle")?;
        Err(Fault::unsupported(format_args!("the operand bundle {}", quoted(tag.text)), BUILD_ELSEWHERE).at(tag.offset))
    }

    fn intrinsic(&mut self, name: &str) -> Result<Callee> {
        let token = self.lexer.take();
        let machine = self.unit.types.machine.name.unwrap_or("x86_64");
        let is_for_this_machine = MachineIntrinsic::target_of(name).is_none_or(|owner| owner == machine);
        let known = if is_for_this_machine { Intrinsic::named(name) } else { None };
        let (intrinsic, needed) = known.ok_or_else(|| {
            Fault::unsupported(format_args!("the intrinsic {}", quoted(token.text)), BUILD_ELSEWHERE).at(token.offset)
        })?;
        let is_dropped = intrinsic == Intrinsic::Prefetch && !self.keeps_prefetches;
        Ok(Callee::Intrinsic(if is_dropped { Intrinsic::Ignored } else { intrinsic }, needed))
    }

    /// Reads the arguments, and gives the least alignment that is promised for a pointer among them, and the last
    /// that is metadata.
    fn arguments(&mut self) -> Result<(u32, Option<Node>)> {
        let (mut least_align, mut metadata) = (None, None);
        self.lexer.expect(b'(')?;
        self.list(b')', |parser| {
            // A `musttail` call passes on the unnamed arguments of its function.
            if parser.lexer.eat_word("...") {
                return Ok(());
            }
            let ty = parser.ty()?;
            if ty == Ty::METADATA {
                return parser.metadata_reference().map(|node| metadata = node);
            }
            let (attributes, align) = parser.value_attributes()?;
            if ty == Ty::POINTER {
                least_align = Some(align.min(least_align.unwrap_or(align)));
            }
            parser.body.argument_attributes.push(attributes);
            parser.value(ty).map(|argument| parser.pending.push(argument))
        })?;
        Ok((least_align.unwrap_or(1), metadata))
    }
}
