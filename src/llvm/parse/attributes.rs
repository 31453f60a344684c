//! Attributes of values and of functions. Unknown ones only promise more, so they are skipped.

use super::constant::starts_constant;
use super::{Parser, is_type};
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::lexer::Kind;
use crate::llvm::metadata::Node;
use crate::llvm::syntax::{Promises, Touch, ValueAttributes};
use crate::llvm::{Fault, MAX_OBJECT_SIZE, Result};
use crate::rtl::{Extension, PassingKind};

/// What follows the parameters of a function or the arguments of a call.
#[derive(Default)]
pub(super) struct Trailer<'a> {
    pub promises: Promises,
    pub section: Option<&'a str>,
    pub align: Option<u32>,
}

impl<'a> Parser<'a> {
    /// Reads attributes up to a type or a value. Gives them, and the alignment that they promise.
    pub(super) fn value_attributes(&mut self) -> Result<(ValueAttributes, u32)> {
        let (mut attributes, mut align, mut by_value) = (ValueAttributes::default(), None, None);
        loop {
            if self.lexer.token.kind == Kind::String {
                self.skip_string_attribute();
                continue;
            }
            let (word, offset) = (self.lexer.word(), self.lexer.token.offset);
            if word.is_empty() || (word != "noundef" && (is_type(word) || starts_constant(word))) {
                break;
            }
            self.lexer.advance();
            match word {
                "signext" => attributes.passing.extension = Extension::Sign,
                "zeroext" => attributes.passing.extension = Extension::Zero,
                "noalias" => attributes.no_alias = true,
                "readonly" => attributes.read_only = true,
                "sret" => attributes.passing.kind = PassingKind::StructReturn,
                "align" if !self.lexer.is_at(b'(') => align = Some(self.lexer.alignment()?),
                "alignstack" => {
                    attributes.stack_align = self.in_brackets(|parser| parser.lexer.alignment())?.min(128) as u8
                }
                "dereferenceable" => attributes.dereferenceable = self.in_brackets(|parser| parser.lexer.unsigned())?,
                "byval" => by_value = Some(self.in_brackets(Self::ty)?),
                // On the supported machines these pass values as C does, or only between local functions.
                "ccc" | "fastcc" | "coldcc" | "x86_64_sysvcc" => {}
                _ if word.ends_with("cc")
                    || word.ends_with("_pcs")
                    || matches!(word, "inalloca" | "preallocated" | "nest" | "swiftself" | "swifterror") =>
                {
                    let construct = format!("the calling convention {}", quoted(word));
                    return Err(Fault::unsupported(construct, BUILD_ELSEWHERE).at(offset));
                }
                _ => {}
            }
            self.lexer.skip_group(b'(')?;
        }
        if let Some(ty) = by_value {
            let layout = self.unit.types.layout(ty)?;
            if layout.size > MAX_OBJECT_SIZE {
                return Err(Fault::new(format!("an argument is over the limit of {MAX_OBJECT_SIZE} bytes")));
            }
            attributes.passing.kind =
                PassingKind::ByValue { size: layout.size as u32, align: align.unwrap_or(layout.align) };
            (attributes.no_alias, attributes.dereferenceable) = (true, layout.size);
        }
        Ok((attributes, align.unwrap_or(1)))
    }

    fn in_brackets<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.lexer.expect(b'(')?;
        let result = rule(self)?;
        self.lexer.expect(b')')?;
        Ok(result)
    }

    fn skip_string_attribute(&mut self) {
        self.lexer.advance();
        if self.lexer.eat(b'=') {
            self.lexer.advance();
        }
    }

    /// Reads the attributes of a function or a call, up to a mark or, if `one_line`, the line's end.
    pub(super) fn function_attributes(&mut self, one_line: bool) -> Result<Trailer<'a>> {
        let mut trailer = Trailer::default();
        while !(one_line && self.lexer.token.starts_line) {
            let token = self.lexer.token;
            match token.kind {
                Kind::Hash => {
                    let group = token.number().and_then(|number| self.attribute_groups.get(&number));
                    let missing = || Fault::new("this attribute group is never defined").at(token.offset);
                    trailer.promises = trailer.promises.and(*group.ok_or_else(missing)?);
                    self.lexer.advance();
                }
                Kind::String if matches!(token.text, "interrupt" | "no_caller_saved_registers") => {
                    let construct = format!("the function attribute `{}`", token.text);
                    return Err(Fault::unsupported(construct, BUILD_ELSEWHERE).at(token.offset));
                }
                Kind::String => self.skip_string_attribute(),
                Kind::Metadata => _ = self.attachment()?,
                Kind::Word => self.function_attribute(&mut trailer)?,
                _ => break,
            }
        }
        Ok(trailer)
    }

    fn function_attribute(&mut self, trailer: &mut Trailer<'a>) -> Result<()> {
        let (token, promises) = (self.lexer.take(), &mut trailer.promises);
        let mut limit = |argument_memory, other_memory| {
            *promises = promises.and(Promises { argument_memory, other_memory, ..Promises::default() });
        };
        match token.text {
            "readnone" => limit(Touch::NONE, Touch::NONE),
            "readonly" => limit(Touch::READ, Touch::READ),
            "writeonly" => limit(Touch::WRITE, Touch::WRITE),
            "argmemonly" => limit(Touch::ANY, Touch::NONE),
            "memory" => {
                let (arguments, other) = self.memory_attribute()?;
                limit(arguments, other);
            }
            "willreturn" => promises.will_return = true,
            "nounwind" => promises.no_unwind = true,
            "speculatable" => promises.speculatable = true,
            "mustprogress" => promises.must_progress = true,
            "returns_twice" => promises.returns_twice = true,
            "convergent" => promises.convergent = true,
            "section" => trailer.section = Some(self.lexer.expect_kind(Kind::String, "a section name")?.text),
            "align" if self.lexer.token.kind == Kind::Number => trailer.align = Some(self.lexer.alignment()?),
            "personality" => self.skip_personality()?,
            "naked" | "prefix" | "prologue" | "gc" => {
                let construct = format!("the function attribute `{}`", token.text);
                return Err(Fault::unsupported(construct, BUILD_ELSEWHERE).at(token.offset));
            }
            _ if self.lexer.eat(b'=') => self.lexer.advance(),
            _ => self.lexer.skip_group(b'(')?,
        }
        Ok(())
    }

    /// Without landing pads, the personality routine is never called.
    fn skip_personality(&mut self) -> Result<()> {
        self.ty()?;
        self.lexer.advance();
        self.lexer.skip_group(b'(')
    }

    /// `memory(read, argmem: readwrite)`: what it allows on the arguments' memory and on all the rest.
    fn memory_attribute(&mut self) -> Result<(Touch, Touch)> {
        let (mut arguments, mut default, mut other) = (None, Touch::NONE, Touch::NONE);
        self.lexer.expect(b'(')?;
        self.list(b')', |parser| {
            let place = (parser.lexer.token.kind == Kind::Label).then(|| parser.lexer.take().text);
            let touch = match parser.lexer.expect_kind(Kind::Word, "a kind of access")?.text {
                "none" => Touch::NONE,
                "read" => Touch::READ,
                "write" => Touch::WRITE,
                _ => Touch::ANY,
            };
            match place {
                Some("argmem") => arguments = Some(touch),
                _ => other = Touch { reads: other.reads || touch.reads, writes: other.writes || touch.writes },
            }
            default = if place.is_none() { touch } else { default };
            Ok(())
        })?;
        Ok((arguments.unwrap_or(default), other))
    }

    /// `!name !12`. A node written in place has no number.
    pub(super) fn attachment(&mut self) -> Result<(&'a str, Option<Node>)> {
        let name = self.lexer.expect_kind(Kind::Metadata, "metadata")?.text;
        Ok((name, self.metadata_reference()?))
    }

    pub(super) fn metadata_reference(&mut self) -> Result<Option<Node>> {
        let token = self.lexer.expect_kind(Kind::Metadata, "a metadata node")?;
        let node = token.number().map(Node);
        if node.is_none() && !token.quoted {
            self.lexer.skip_group(if token.text.is_empty() { b'{' } else { b'(' })?;
        }
        Ok(node)
    }
}
