//! `invoke`, `landingpad` and personalities.

use super::Parser;
use crate::llvm::fault::{USUAL_EXCEPTIONS, quoted};
use crate::llvm::syntax::{Instruction, Opcode, Operand, Span, Value};
use crate::llvm::types::Ty;
use crate::llvm::{Fault, Result};
use crate::rtl::{Clause, Flags, SymbolId};

impl Parser<'_> {
    /// An `invoke` is read as two instructions: a call, and this, which ends the block. Its operands are the block in
    /// which a return goes on, and the landing pad.
    pub(super) fn invoke_targets(&mut self, call: &Instruction) -> Result<Instruction> {
        let first = self.pending.len();
        for word in ["to", "unwind"] {
            self.lexer.expect_word(word)?;
            self.lexer.expect_word("label")?;
            let label = self.value(Ty::LABEL)?;
            self.pending.push(label);
        }
        if let Opcode::Call(site) = call.opcode {
            self.body.calls[site as usize].invoked_in = Some(self.body.blocks.len());
        }
        let operands = self.commit(first);
        Ok(Instruction { opcode: Opcode::Invoke, ty: Ty::VOID, result: None, operands, flags: Flags::NONE, ..*call })
    }

    pub(super) fn landing_pad(&mut self) -> Result<(Opcode, Ty)> {
        let (ty, mut clauses) = (self.ty()?, Vec::new());
        if self.lexer.eat_word("cleanup") {
            clauses.push(Clause::Cleanup);
        }
        loop {
            if self.lexer.eat_word("catch") {
                let operand = self.operand()?;
                clauses.push(self.unit.exception_type(operand)?.map_or(Clause::CatchAll, Clause::Catch));
            } else if self.lexer.eat_word("filter") {
                clauses.extend(self.filter()?);
            } else {
                break;
            }
        }
        if clauses.is_empty() {
            return Err(self.lexer.expected("`cleanup`, `catch` or `filter`, with a clause that can match"));
        }
        self.body.landing_pads.push(clauses);
        Ok((Opcode::LandingPad(self.body.landing_pads.len() as u32 - 1), ty))
    }

    /// A filter that lists null lets every exception pass, and so gives no clause.
    fn filter(&mut self) -> Result<Option<Clause>> {
        let array = self.operand()?;
        let members = match (array.value, self.unit.types.member_count(array.ty)) {
            (Value::Aggregate(members), _) => members,
            (Value::Zero, Some(0)) => Span::default(),
            (Value::Zero, Some(_)) => return Ok(None),
            _ => return Err(Fault::new("a filter must be an array of types")),
        };
        let types = self.body.operands[members.range()].iter().map(|&member| self.unit.exception_type(member));
        Ok(types.collect::<Result<Option<Vec<_>>>>()?.map(Clause::Filter))
    }

    pub(super) fn personality(&mut self) -> Result<Option<SymbolId>> {
        let offset = self.lexer.token.offset;
        let Operand { value: Value::Address(symbol, 0), .. } = self.operand()? else { return Ok(None) };
        let name = self.unit.globals[symbol].name();
        // These find their handlers through `setjmp`, or through Windows' tables.
        if name.ends_with("_sj0") || name.ends_with("_seh0") {
            return Err(
                Fault::unsupported(format_args!("the personality {}", quoted(name)), USUAL_EXCEPTIONS).at(offset)
            );
        }
        Ok(Some(symbol))
    }
}
