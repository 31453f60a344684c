//! The syntax of attributes. What each one means is in `llvm::attributes`.

use std::rc::Rc;

use super::constant::starts_constant;
use super::{Parser, is_type};
use crate::llvm::attributes::{Attribute, Place, Requests, Treatment};
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::lexer::{Kind, Lexer};
use crate::llvm::metadata::Node;
use crate::llvm::syntax::{Promises, Touch, ValueAttributes};
use crate::llvm::{Fault, MAX_OBJECT_SIZE, Result};
use crate::rtl::{CallingConvention, Extension, PassingKind, SymbolId};

/// What follows the parameters of a function, the arguments of a call or the value of a global, or
/// stands in an attribute group.
#[derive(Default)]
pub(super) struct Trailer<'a> {
    pub promises: Promises,
    pub align: Option<u32>,
    pub personality: Option<SymbolId>,
    /// The `!dbg` of a global.
    pub variable: Option<Node>,
    /// The `!prof` of a function.
    pub profile: Option<Node>,
    /// Those that ask for something.
    pub attributes: Vec<Attribute<'a>>,
}

impl<'a> Trailer<'a> {
    pub fn find(&self, name: &str) -> Option<&Attribute<'a>> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    fn add(&mut self, attribute: Attribute<'a>) -> Result<()> {
        if matches!(attribute.treatment()?, Treatment::Promise | Treatment::Met) {
            return Ok(());
        }
        self.attributes.retain(|earlier| earlier.name != attribute.name);
        self.attributes.push(attribute);
        if self.attributes.len() > MAX_REQUESTS {
            return Err(
                Fault::new(format!("more than {MAX_REQUESTS} attributes ask for something")).at(attribute.offset)
            );
        }
        Ok(())
    }
}

/// Far more than a front end writes. A group is copied for each use, so its size must be bounded.
const MAX_REQUESTS: usize = 64;

impl<'a> Parser<'a> {
    /// Reads attributes up to a type or a value. Gives them, and the alignment that they promise.
    pub(super) fn value_attributes(&mut self) -> Result<(ValueAttributes, u32)> {
        let (mut attributes, mut align, mut by_value) = (ValueAttributes::default(), None, None);
        loop {
            if self.lexer.token.kind == Kind::String {
                self.string_attribute(Place::Value)?.admit()?;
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
                "preserve_nonecc" => attributes.convention = CallingConvention::PreserveNone,
                "elementtype" => attributes.element_type = Some(self.in_brackets(Self::ty)?),
                "noundef" => {}
                _ => Attribute::new(Place::Value, word, offset).admit().map_err(|fault| {
                    if !word.ends_with("cc") && !word.ends_with("_pcs") {
                        return fault;
                    }
                    let construct = format!("the calling convention {}", quoted(word));
                    Fault::unsupported(construct, BUILD_ELSEWHERE).at(offset)
                })?,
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

    /// `"name"` or `"name"="value"`.
    fn string_attribute(&mut self, place: Place) -> Result<Attribute<'a>> {
        let name = self.lexer.take();
        let value = if self.lexer.eat(b'=') { self.lexer.expect_kind(Kind::String, "a string")?.text } else { "" };
        Ok(Attribute { value, ..Attribute::new(place, name.text, name.offset) })
    }

    /// Reads the attributes of a function or a call, up to the end of the line or a mark.
    pub(super) fn function_attributes(&mut self) -> Result<Trailer<'a>> {
        let mut trailer = Trailer::default();
        while !self.lexer.token.starts_line
            && self.lexer.word() != "to"
            && self.attribute(Place::Function, &mut trailer)?
        {}
        Ok(trailer)
    }

    /// Reads what follows the value of a global.
    pub(super) fn global_attributes(&mut self) -> Result<Trailer<'a>> {
        let mut trailer = Trailer::default();
        while self.lexer.eat(b',') || !self.lexer.token.starts_line {
            if !self.attribute(Place::Global, &mut trailer)? {
                return Err(self.lexer.expected("an attribute or the end of the line"));
            }
        }
        Ok(trailer)
    }

    /// Reads a group, whose contents start at `offset`, when it is first used in this place.
    fn attribute_group(&mut self, place: Place, offset: u32) -> Result<Rc<Trailer<'a>>> {
        if let Some(group) = self.read_groups.get(&(place, offset)) {
            return Ok(group.clone());
        }
        let user = std::mem::replace(&mut self.lexer, Lexer::new(self.unit.text, offset));
        let mut group = Trailer::default();
        self.lexer.expect(b'{')?;
        while self.lexer.token.kind != Kind::Hash && self.attribute(place, &mut group)? {}
        self.lexer.expect(b'}')?;
        self.lexer = user;
        Ok(self.read_groups.entry((place, offset)).or_insert(Rc::new(group)).clone())
    }

    /// Reads one attribute, or the number of a group, if one is next.
    fn attribute(&mut self, place: Place, trailer: &mut Trailer<'a>) -> Result<bool> {
        let token = self.lexer.token;
        match token.kind {
            Kind::Hash => {
                let offset = token.number().and_then(|number| self.attribute_groups.get(&number).copied());
                let missing = || Fault::new("this attribute group is never defined").at(token.offset);
                let group = self.attribute_group(place, offset.ok_or_else(missing)?)?;
                trailer.promises = trailer.promises.and(group.promises);
                trailer.align = trailer.align.max(group.align);
                group.attributes.iter().try_for_each(|&attribute| trailer.add(attribute))?;
                self.lexer.advance();
            }
            Kind::String => trailer.add(self.string_attribute(place)?)?,
            Kind::Metadata => {
                let mut attribute = Attribute::new(Place::Attachment, token.text, token.offset);
                match self.attachment()? {
                    ("dbg", node) => trailer.variable = node,
                    ("prof", node) => trailer.profile = node,
                    ("func_sanitize", Some(node)) => attribute.value = self.unit.metadata.type_hash(node),
                    _ => {}
                }
                trailer.add(attribute)?;
            }
            Kind::Word => {
                let attribute = self.keyword_attribute(place, trailer)?;
                trailer.add(attribute)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// What the module's flags and these attributes ask of a function's code.
    pub(super) fn requests(&mut self, trailer: &Trailer<'a>) -> Result<Rc<Requests<'a>>> {
        // Most functions share a group, whose list of features is long.
        let attributes = || trailer.attributes.iter().filter(|each| !matches!(each.treatment(), Ok(Treatment::Parsed)));
        let key: Vec<u32> = attributes().map(|attribute| attribute.offset).collect();
        if let Some(known) = self.known_requests.get(&key) {
            return Ok(known.clone());
        }
        let mut requests = self.unit.requests.clone();
        attributes().try_for_each(|&attribute| requests.add(attribute))?;
        Ok(self.known_requests.entry(key).or_insert(Rc::new(requests)).clone())
    }

    fn keyword_attribute(&mut self, place: Place, trailer: &mut Trailer<'a>) -> Result<Attribute<'a>> {
        let (token, promises) = (self.lexer.take(), &mut trailer.promises);
        let mut attribute = Attribute::new(place, token.text, token.offset);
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
            "noreturn" => promises.no_return = true,
            "nounwind" => promises.no_unwind = true,
            "speculatable" => promises.speculatable = true,
            "mustprogress" => promises.must_progress = true,
            "returns_twice" => promises.returns_twice = true,
            // A convergent call is only copied where each copy runs for the same threads.
            "convergent" | "noduplicate" => promises.convergent = true,
            "section" | "partition" | "code_model" | "gc" => {
                attribute.value = self.lexer.expect_kind(Kind::String, "a string")?.text;
            }
            "align" => {
                self.lexer.eat(b'=');
                trailer.align = Some(self.lexer.alignment()?);
            }
            "comdat" if self.lexer.eat(b'(') => {
                attribute.value = self.lexer.expect_kind(Kind::Comdat, "a comdat such as `$name`")?.text;
                self.lexer.expect(b')')?;
            }
            "alignstack" if self.lexer.is_at(b'(') => {
                attribute.value = self.in_brackets(|parser| parser.lexer.expect_kind(Kind::Number, "a number"))?.text;
            }
            "personality" => trailer.personality = self.personality()?,
            // These take a constant, which is not worth reading.
            "prefix" | "prologue" => attribute.admit()?,
            _ if self.lexer.eat(b'=') => attribute.value = self.lexer.take().text,
            _ => self.lexer.skip_group(b'(')?,
        }
        Ok(attribute)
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
