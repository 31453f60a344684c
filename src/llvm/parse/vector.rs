//! The instructions that only vectors have.

use super::Parser;
use crate::llvm::syntax::{Opcode, Operand, Span, Value};
use crate::llvm::types::Ty;
use crate::llvm::vector::Vector;
use crate::llvm::{Fault, Result};

impl Parser<'_> {
    fn vector_shape(&self, ty: Ty) -> Result<Vector> {
        self.unit.types.vector(ty).ok_or_else(|| Fault::new("this needs a vector"))
    }

    /// `extractelement` or `insertelement`.
    pub(super) fn vector_element(&mut self, insert: bool) -> Result<(Opcode, Ty)> {
        let whole = self.push_operand()?.ty;
        let element = self.vector_shape(whole)?.element;
        if insert {
            self.push_next(element)?;
        }
        self.lexer.expect(b',')?;
        self.push_operand()?;
        Ok(if insert { (Opcode::InsertElement, whole) } else { (Opcode::ExtractElement, element) })
    }

    pub(super) fn shuffle(&mut self) -> Result<(Opcode, Ty)> {
        let source = self.push_pair(true)?.ty;
        let source = self.vector_shape(source)?;
        self.lexer.expect(b',')?;
        let mask = self.ty()?;
        let count = self.vector_shape(mask)?.count;
        let mut picks = Vec::new();
        if self.lexer.eat(b'<') {
            self.list(b'>', |parser| parser.typed_pick().map(|pick| picks.push(pick)))?;
        } else if self.lexer.eat_word("splat") {
            self.lexer.expect(b'(')?;
            picks.resize(count as usize, self.typed_pick()?);
            self.lexer.expect(b')')?;
        } else {
            picks.resize(count as usize, self.pick()?);
        }
        if picks.len() != count as usize || picks.iter().flatten().any(|&pick| pick >= 2 * source.count) {
            return Err(Fault::new("this mask does not pick one lane of the operands for each lane of the result"));
        }
        let start = self.body.picks.len();
        self.body.picks.extend(picks);
        let ty = self.unit.types.vector_of(count, source.element);
        Ok((Opcode::Shuffle(Span::new(start..self.body.picks.len())), ty))
    }

    fn typed_pick(&mut self) -> Result<Option<u32>> {
        self.lexer.expect_word("i32")?;
        self.pick()
    }

    /// Any lane will do for `undef` and `poison`.
    fn pick(&mut self) -> Result<Option<u32>> {
        if self.lexer.eat_word("undef") || self.lexer.eat_word("poison") {
            return Ok(None);
        }
        let lane = if self.lexer.eat_word("zeroinitializer") { 0 } else { self.lexer.unsigned()? };
        Ok(Some(u32::try_from(lane).unwrap_or(u32::MAX)))
    }

    /// The value of an integer constant, or of every lane of a vector constant.
    pub(super) fn uniform_int(&self, operand: Operand) -> Option<i64> {
        match operand.value {
            Value::Zero if self.unit.types.vector(operand.ty).is_some() => Some(0),
            Value::Aggregate(members) if self.unit.types.vector(operand.ty).is_some() => {
                let (first, rest) = self.body.operands[members.range()].split_first()?;
                first.as_int().filter(|_| rest.iter().all(|member| member.value == first.value))
            }
            _ => operand.as_int(),
        }
    }
}
