//! The parser: its state, names, and types. The other files each add one part of the grammar.

mod assembly;
mod atomic;
mod attributes;
mod call;
mod constant;
mod exceptions;
mod function;
mod instruction;
mod module;
mod survey;
mod vector;

use std::borrow::Cow;
use std::rc::Rc;

use super::attributes::{Place, Requests};
use super::fault::{BUILD_ELSEWHERE, quoted};
use super::lexer::{Kind, Lexer, Token, unescape};
use super::syntax::{Body, Definition, Local, LocalInfo, Operand, Span};
use super::types::{Ty, Type};
use super::unit::Unit;
use super::{Fault, MAX_NESTING, Result};
use crate::rtl::{HashMap, Id, SymbolId};

use attributes::Trailer;

pub(super) struct Parser<'a> {
    pub unit: Unit<'a>,
    pub body: Body<'a>,
    lexer: Lexer<'a>,
    /// Where each attribute group starts, by its number.
    attribute_groups: HashMap<u32, u32>,
    read_groups: HashMap<(Place, u32), Rc<Trailer<'a>>>,
    /// By the offsets of the attributes that they come from.
    known_requests: HashMap<Vec<u32>, Rc<Requests<'a>>>,
    /// For each comdat, whether the linker keeps only one of its name.
    comdats: HashMap<String, bool>,
    /// Whether the function at hand keeps its prefetches.
    keeps_prefetches: bool,
    named_locals: HashMap<&'a str, Local>,
    /// Numbered locals, by number. One that is far ahead of the others waits in `sparse_locals`.
    numbered_locals: Vec<Option<Local>>,
    sparse_locals: HashMap<u32, Local>,
    /// The number that the next unnamed value or block gets.
    next_number: u32,
    /// Operands of unfinished instructions and constants, the innermost last.
    pending: Vec<Operand>,
    depth: u32,
}

impl<'a> Parser<'a> {
    pub fn new(unit: Unit<'a>) -> Parser<'a> {
        Parser {
            lexer: Lexer::new(unit.text, 0),
            unit,
            body: Body::default(),
            attribute_groups: HashMap::default(),
            read_groups: HashMap::default(),
            known_requests: HashMap::default(),
            comdats: HashMap::default(),
            keeps_prefetches: false,
            named_locals: HashMap::default(),
            numbered_locals: Vec::new(),
            sparse_locals: HashMap::default(),
            next_number: 0,
            pending: Vec::new(),
            depth: 0,
        }
    }

    /// Forgets the last function, and goes to an offset in the source.
    fn restart_at(&mut self, offset: u32) {
        self.lexer = Lexer::new(self.unit.text, offset);
        self.body.clear();
        self.named_locals = HashMap::default();
        self.sparse_locals = HashMap::default();
        self.numbered_locals.clear();
        self.next_number = 0;
    }

    /// Runs a rule that may contain itself.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            let message = format!("types or constants nest more than {MAX_NESTING} deep");
            return Err(Fault::new(message).at(self.lexer.token.offset));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    /// Reads items with commas between them, and the bracket after them.
    fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.lexer.eat(close) {
            return Ok(());
        }
        item(self)?;
        while self.lexer.eat(b',') {
            item(self)?;
        }
        self.lexer.expect(close)
    }

    /// Stores the pending operands from `first` on.
    #[inline]
    fn commit(&mut self, first: usize) -> Span {
        let start = self.body.operands.len();
        self.body.operands.extend_from_slice(&self.pending[first..]);
        self.pending.truncate(first);
        Span::new(start..self.body.operands.len())
    }

    /// The local with this name or number. Its first mention, as use or definition, gives its type.
    #[inline]
    fn local(&mut self, name: &'a str, number: Option<u32>, ty: Ty, offset: u32) -> Result<Local> {
        let fresh = Local::new(self.body.locals.len());
        let local = match number {
            Some(number) if (number as usize) < 2 * self.body.locals.len() + 1024 => {
                let table = &mut self.numbered_locals;
                if table.len() <= number as usize {
                    table.resize(number as usize + 1, None);
                }
                let early = || self.sparse_locals.get(&number).copied().unwrap_or(fresh);
                *table[number as usize].get_or_insert_with(early)
            }
            Some(number) => *self.sparse_locals.entry(number).or_insert(fresh),
            None => *self.named_locals.entry(name).or_insert(fresh),
        };
        if local == fresh {
            let name = if number.is_some() { "" } else { name };
            self.body.locals.push(LocalInfo { name, ty, definition: Definition::Missing(offset), is_used: false });
        } else if self.body.info(local).ty != ty {
            return Err(Fault::new(format!("{} has another type where it first appears", quoted(name))).at(offset));
        }
        Ok(local)
    }

    #[inline]
    fn use_local(&mut self, token: Token<'a>, ty: Ty) -> Result<Local> {
        let local = self.local(token.text, token.number(), ty, token.offset)?;
        self.body.locals[local.index()].is_used = true;
        Ok(local)
    }

    /// Defines a local. One without a name takes the next number.
    #[inline]
    fn define_local(&mut self, name: Option<Token<'a>>, ty: Ty, definition: Definition) -> Result<Local> {
        let (text, number, offset) = match name {
            Some(token) => (token.text, token.number(), token.offset),
            None => ("this unnamed value", Some(self.next_number), self.lexer.token.offset),
        };
        self.next_number = number.map_or(self.next_number, |number| number + 1);
        let local = self.local(text, number, ty, offset)?;
        match std::mem::replace(&mut self.body.locals[local.index()].definition, definition) {
            Definition::Missing(_) => Ok(local),
            _ => Err(Fault::new(format!("{} is defined twice", quoted(text))).at(offset)),
        }
    }

    fn symbol(&mut self, token: Token<'a>) -> Result<SymbolId> {
        let bytes = unescape(token.text);
        let name = match token.number() {
            Some(number) => Cow::Owned(format!(".unnamed.{number}")),
            // A leading byte 1 only says that the name is final.
            None => Cow::Borrowed(
                str::from_utf8(bytes.strip_prefix(&[1]).unwrap_or(&bytes))
                    .ok()
                    .filter(|name| !name.is_empty())
                    .ok_or_else(|| Fault::new("a symbol's name must be UTF-8 and not empty").at(token.offset))?,
            ),
        };
        Ok(self.unit.mention(&name, token.offset))
    }

    #[inline]
    fn ty(&mut self) -> Result<Ty> {
        let mut ty = match common_type(self.lexer.word()) {
            Some(ty) => {
                self.lexer.advance();
                ty
            }
            None => self.nested(Self::other_type)?,
        };
        loop {
            ty = match self.lexer.token.kind {
                Kind::Mark(b'*') => {
                    self.lexer.advance();
                    Ty::POINTER
                }
                Kind::Mark(b'(') => self.nested(|parser| parser.function_type(ty))?,
                Kind::Word if self.lexer.token.text == "addrspace" => {
                    return Err(Fault::unsupported("an address space", BUILD_ELSEWHERE).at(self.lexer.token.offset));
                }
                _ => return Ok(ty),
            };
        }
    }

    fn other_type(&mut self) -> Result<Ty> {
        let definition = match self.lexer.token.kind {
            Kind::Local => return Ok(self.unit.types.named(self.lexer.take().text)),
            Kind::Mark(b'{') => self.struct_type(false)?,
            Kind::Mark(b'[') => {
                self.lexer.advance();
                let (count, element) = self.sequence_type(b']')?;
                Type::Array(count, element)
            }
            Kind::Mark(b'<') => {
                self.lexer.advance();
                if self.lexer.is_at(b'{') {
                    let packed = self.struct_type(true)?;
                    self.lexer.expect(b'>')?;
                    packed
                } else {
                    let (count, element) = self.sequence_type(b'>')?;
                    self.unit.types.checked_vector(count, element)?
                }
            }
            _ => {
                let definition = rare_type(self.lexer.word()).ok_or_else(|| self.lexer.expected("a type"))?;
                self.lexer.advance();
                definition
            }
        };
        Ok(self.unit.types.intern(definition))
    }

    fn sequence_type(&mut self, close: u8) -> Result<(u64, Ty)> {
        if self.lexer.word() == "vscale" {
            let help = "compile without SVE or RISC-V's V extension, or build this file with another compiler";
            return Err(Fault::unsupported("a scalable vector", help).at(self.lexer.token.offset));
        }
        let count = self.lexer.unsigned()?;
        self.lexer.expect_word("x")?;
        let element = self.ty()?;
        self.lexer.expect(close)?;
        Ok((count, element))
    }

    fn struct_type(&mut self, packed: bool) -> Result<Type> {
        self.lexer.expect(b'{')?;
        let mut fields = Vec::new();
        self.list(b'}', |parser| parser.ty().map(|field| fields.push(field)))?;
        Ok(Type::Struct { fields: fields.into(), packed })
    }

    fn function_type(&mut self, result: Ty) -> Result<Ty> {
        self.lexer.expect(b'(')?;
        let (mut params, mut variadic) = (0, false);
        self.list(b')', |parser| {
            variadic = parser.lexer.eat_word("...");
            if variadic { Ok(()) } else { parser.ty().map(|_| params += 1) }
        })?;
        Ok(self.unit.types.intern(Type::Function { result, params, variadic }))
    }
}

#[inline]
fn common_type(word: &str) -> Option<Ty> {
    Some(match word {
        "ptr" => Ty::POINTER,
        "i32" => Ty::I32,
        "i64" => Ty::I64,
        "i16" => Ty::I16,
        "i8" => Ty::I8,
        "i1" => Ty::I1,
        "void" => Ty::VOID,
        "label" => Ty::LABEL,
        "float" => Ty::FLOAT,
        "double" => Ty::DOUBLE,
        "metadata" => Ty::METADATA,
        _ => return None,
    })
}

fn rare_type(word: &str) -> Option<Type> {
    const FLOATS: [(&str, u32); 5] =
        [("half", 16), ("bfloat", 16), ("x86_fp80", 80), ("fp128", 128), ("ppc_fp128", 128)];
    if let Some(bits) = word.strip_prefix('i').and_then(|bits| bits.parse().ok()) {
        return (bits > 0).then_some(Type::Int(bits));
    }
    let float = FLOATS.into_iter().find(|&(name, _)| name == word).map(|(name, bits)| Type::Float { name, bits });
    float
        .or_else(|| ["opaque", "token", "x86_mmx", "x86_amx"].into_iter().find(|&name| name == word).map(Type::Unsized))
}

fn is_type(word: &str) -> bool {
    common_type(word).is_some() || rare_type(word).is_some()
}
