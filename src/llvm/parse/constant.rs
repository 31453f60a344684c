//! Operands: locals, literals, aggregates and constant expressions.

use super::Parser;
use crate::llvm::encoding::literal_bits;
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::lexer::{Kind, Token, unescape};
use crate::llvm::syntax::{Opcode, Operand, Span, Value};
use crate::llvm::types::{Scalar, Ty, Type};
use crate::llvm::{Fault, Result};
use crate::rtl::{FloatFormat, Linkage, Mode, Op, Symbol, SymbolKind};

/// Whether a word after a type starts the value, rather than being an attribute.
pub(super) fn starts_constant(word: &str) -> bool {
    matches!(word, "true" | "false" | "null" | "undef" | "poison" | "zeroinitializer" | "none" | "c" | "splat")
        || matches!(word, "blockaddress" | "dso_local_equivalent" | "no_cfi" | "asm" | "...")
        || starts_expression(word)
}

fn starts_expression(word: &str) -> bool {
    matches!(word, "getelementptr" | "icmp" | "fcmp" | "select" | "addrspacecast")
        || super::instruction::operator(word).is_some()
}

impl<'a> Parser<'a> {
    /// A type and a value.
    #[inline]
    pub(super) fn operand(&mut self) -> Result<Operand> {
        let ty = self.ty()?;
        self.value(ty)
    }

    #[inline]
    pub(super) fn value(&mut self, ty: Ty) -> Result<Operand> {
        let token = self.lexer.token;
        let value = if token.kind == Kind::Local && self.depth == 0 {
            self.lexer.advance();
            Value::Local(self.use_local(token, ty)?)
        } else {
            self.constant(ty).map_err(|fault| fault.at(token.offset))?
        };
        Ok(Operand { ty, value })
    }

    fn constant(&mut self, ty: Ty) -> Result<Value> {
        match self.lexer.token.kind {
            Kind::Number => {
                let text = self.lexer.take().text;
                let value = match self.unit.types.scalar(ty)? {
                    _ if let Some(format) = self.unit.types.float_format(ty) => self.formatted_float(text, format),
                    Scalar::Int(bits) if ty != Ty::POINTER => self.integer(text, bits),
                    Scalar::Int(_) | Scalar::Simd(_) => None,
                    Scalar::Float(mode) => float_bits(text, mode).map(Value::Float),
                };
                value.ok_or_else(|| Fault::new(format!("{} is not a number of this type", quoted(text))))
            }
            Kind::Global if ty == Ty::POINTER => {
                let token = self.lexer.take();
                let symbol = self.symbol(token)?;
                let (symbol, offset) = self.unit.facts[symbol].stands_for.unwrap_or((symbol, 0));
                Ok(Value::Address(symbol, offset))
            }
            Kind::Mark(b'[' | b'{' | b'<') => self.nested(|parser| parser.aggregate(ty)),
            Kind::Word if ty != Ty::LABEL => self.nested(|parser| parser.keyword_constant(ty)),
            _ => Err(self.lexer.expected("a value of this type")),
        }
    }

    fn integer(&mut self, text: &str, bits: u32) -> Option<Value> {
        let from_width = |value: i64| Value::Int(value << 64u32.saturating_sub(bits) >> 64u32.saturating_sub(bits));
        if let Ok(value) = text.parse() {
            return Some(from_width(value));
        }
        let digits = text.strip_prefix('-').unwrap_or(text);
        let mut limbs = vec![0u64; bits.div_ceil(64) as usize];
        let multiply_add = |limbs: &mut [u64], factor: u128, addend: u128| {
            limbs.iter_mut().fold(addend, |carry, limb| {
                let product = u128::from(*limb) * factor + carry;
                *limb = product as u64;
                product >> 64
            })
        };
        for digit in digits.chars() {
            if multiply_add(&mut limbs, 10, digit.to_digit(10)?.into()) != 0 {
                return None;
            }
        }
        if digits.len() < text.len() {
            limbs.iter_mut().for_each(|limb| *limb = !*limb);
            multiply_add(&mut limbs, 1, 1);
        }
        if let [only] = limbs[..] {
            return (!digits.is_empty()).then(|| from_width(only as i64));
        }
        let start = self.body.limbs.len();
        self.body.limbs.extend(limbs);
        Some(Value::Wide(Span::new(start..self.body.limbs.len())))
    }

    /// The integer of its bits.
    fn formatted_float(&mut self, text: &str, format: FloatFormat) -> Option<Value> {
        let (bits, start) = (literal_bits(text, format)?, self.body.limbs.len());
        if !format.is_wide() {
            return Some(Value::Int((bits as i16).into()));
        }
        self.body.limbs.extend([bits as u64, (bits >> 64) as u64]);
        Some(Value::Wide(Span::new(start..self.body.limbs.len())))
    }

    fn keyword_constant(&mut self, ty: Ty) -> Result<Value> {
        let word = self.lexer.word();
        if starts_expression(word) {
            return self.expression(ty);
        }
        let mismatch = self.lexer.clone();
        self.lexer.advance();
        match (word, &self.unit.types[ty]) {
            ("true" | "false", Type::Int(1)) => Ok(Value::Int(-i64::from(word == "true"))),
            ("undef" | "poison" | "zeroinitializer", Type::Int(_)) => Ok(Value::Int(0)),
            ("undef" | "poison" | "zeroinitializer", _) | ("null", Type::Pointer) => Ok(Value::Zero),
            ("c", &Type::Array(length, Ty::I8)) => {
                let token = self.lexer.expect_kind(Kind::String, "a string")?;
                if unescape(token.text).len() as u64 != length {
                    return Err(Fault::new(format!("this string does not have the {length} bytes that its type says")));
                }
                let start = token.offset as usize + 1;
                Ok(Value::Bytes(Span::new(start..start + token.text.len())))
            }
            ("splat", &Type::Vector(count, _)) => {
                self.lexer.expect(b'(')?;
                let (first, member) = (self.pending.len(), self.operand()?);
                self.lexer.expect(b')')?;
                self.pending.extend(std::iter::repeat_n(member, count as usize));
                self.finish_aggregate(ty, first)
            }
            ("blockaddress", Type::Pointer) => self.block_address(),
            ("dso_local_equivalent" | "no_cfi", Type::Pointer) => self.constant(ty),
            _ => Err(mismatch.expected("a value of this type")),
        }
    }

    fn aggregate(&mut self, ty: Ty) -> Result<Value> {
        let open = self.lexer.take().kind;
        let packed = open == Kind::Mark(b'<') && self.lexer.eat(b'{');
        let close = match open {
            Kind::Mark(b'[') => b']',
            Kind::Mark(b'<') if !packed => b'>',
            _ => b'}',
        };
        let first = self.pending.len();
        self.list(close, |parser| parser.operand().map(|member| parser.pending.push(member)))?;
        if packed {
            self.lexer.expect(b'>')?;
        }
        self.finish_aggregate(ty, first)
    }

    fn finish_aggregate(&mut self, ty: Ty, first: usize) -> Result<Value> {
        let members = &self.pending[first..];
        let fits = match &self.unit.types[ty] {
            &Type::Array(count, element) | &Type::Vector(count, element) => {
                count == members.len() as u64 && members.iter().all(|member| member.ty == element)
            }
            Type::Struct { fields, .. } => fields.iter().copied().eq(members.iter().map(|member| member.ty)),
            _ => false,
        };
        if !fits {
            return Err(Fault::new("the members of this constant do not match its type"));
        }
        let members = self.commit(first);
        self.let_addresses_escape(members);
        Ok(Value::Aggregate(members))
    }

    /// An address inside a larger constant is not followed any further.
    fn let_addresses_escape(&mut self, operands: Span) {
        for operand in &self.body.operands[operands.range()] {
            if let Value::Address(symbol, _) = operand.value {
                self.unit.facts[symbol].escapes = true;
            }
        }
    }

    fn expression(&mut self, ty: Ty) -> Result<Value> {
        let expression = self.operation(true)?;
        if expression.ty != ty {
            return Err(Fault::new("this constant expression does not have the type written before it"));
        }
        Ok(match (expression.opcode, self.body.operands_of(&expression)) {
            (Opcode::Cast(Op::Bitcast), &[source]) if source.ty == ty => source.value,
            (Opcode::Address { offset }, &[Operand { value: Value::Address(symbol, start), .. }]) => {
                Value::Address(symbol, start.wrapping_add(offset))
            }
            _ => {
                self.let_addresses_escape(expression.operands);
                self.body.constants.push(expression);
                Value::Expression(self.body.constants.len() as u32 - 1)
            }
        })
    }

    fn block_address(&mut self) -> Result<Value> {
        self.lexer.expect(b'(')?;
        let function = self.lexer.expect_kind(Kind::Global, "a function")?;
        self.lexer.expect(b',')?;
        let block: Token<'a> = self.lexer.expect_kind(Kind::Local, "a block")?;
        self.lexer.expect(b')')?;
        let function = self.symbol(function)?;
        let name = format!("{}.label.{}", self.unit.globals[function].name(), block.text);
        let label = self.unit.globals.find(&name).unwrap_or_else(|| {
            let label = self.unit.globals.declare(Symbol::new(name, SymbolKind::Label));
            self.unit.globals[label].linkage = Linkage::Internal;
            self.unit.wanted_labels.entry(function).or_default().push((block, label));
            label
        });
        if self.unit.globals[label].kind != SymbolKind::Label {
            let construct =
                format!("a global named {} beside this block address", quoted(self.unit.globals[label].name()));
            return Err(Fault::unsupported(construct, BUILD_ELSEWHERE));
        }
        Ok(Value::Address(label, 0))
    }
}

/// Hexadecimal literals are the bits of a double, whatever the type.
fn float_bits(text: &str, mode: Mode) -> Option<u64> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => f64::from_bits(u64::from_str_radix(digits, 16).ok()?),
        None => text.parse().ok()?,
    };
    let bits = value.to_bits();
    Some(match mode {
        // A conversion would make a signalling NaN quiet.
        Mode::F32 if value.is_nan() => (bits >> 63 << 31) | 0x7f80_0000 | (bits >> 29 & 0x7f_ffff).max(1),
        Mode::F32 => (value as f32).to_bits().into(),
        _ => bits,
    })
}
