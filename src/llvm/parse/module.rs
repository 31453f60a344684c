//! The top level of a file: the target, types, globals and attribute groups.

use super::Parser;
use super::attributes::Trailer;
use super::constant::starts_constant;
use crate::llvm::aliases::Alias;
use crate::llvm::attributes::{Attribute, Requests};
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::lexer::{Kind, Token, unescape_text};
use crate::llvm::linkage::{Prefix, section_attribute};
use crate::llvm::machine::Machine;
use crate::llvm::metadata::Node;
use crate::llvm::refusals::Refusals;
use crate::llvm::syntax::{Operand, Value};
use crate::llvm::types::{Ty, Type};
use crate::llvm::unit::Structor;
use crate::llvm::{Fault, MAX_OBJECT_SIZE, Result, data};
use crate::rtl::{Data, Linkage, SymbolAlias, SymbolId, SymbolKind, TlsModel};

/// Where the statements are that must wait for the target, the types or the attribute groups.
#[derive(Default)]
struct Outline<'a> {
    triple: Option<Token<'a>>,
    layout: Option<Token<'a>>,
    flags: Option<u32>,
    globals: Vec<u32>,
    functions: Vec<u32>,
}

impl<'a> Parser<'a> {
    /// Reads all but the function bodies, and gives the symbol and offset of each of those.
    pub(in crate::llvm) fn module(&mut self, refusals: &mut Refusals) -> Result<Vec<(SymbolId, u32)>> {
        let mut outline = Outline::default();
        while self.lexer.token.kind != Kind::End {
            let offset = self.lexer.token.offset;
            if let Err(fault) = self.top_level(&mut outline) {
                refusals.note(fault, offset)?;
                self.restart_at(offset);
                self.lexer.skip_statement()?;
            }
        }
        let Outline { triple, layout, flags, globals, functions } = outline;
        self.unit.types.machine = Machine::new(triple.map(|token| token.text), layout.map(|token| token.text))
            .map_err(|fault| fault.at(triple.or(layout).map_or(0, |token| token.offset)))?;
        self.unit.requests = Requests::new(self.unit.types.machine);
        for flag in flags.map_or(Ok(Vec::new()), |offset| self.unit.metadata.module_flags(offset))? {
            self.unit.requests.add(flag).or_else(|fault| refusals.note(fault, flag.offset))?;
        }
        for offset in globals {
            self.restart_at(offset);
            self.global().or_else(|fault| refusals.note(fault, offset))?;
        }
        let mut definitions = Vec::new();
        for offset in functions {
            match self.declaration(offset) {
                Ok(defined) => definitions.extend(defined.map(|symbol| (symbol, offset))),
                Err(fault) => {
                    refusals.note(fault, offset)?;
                    self.survey(offset, refusals);
                }
            }
        }
        self.unit.resolve_aliases(definitions.iter().map(|definition| definition.0))?;
        Ok(definitions)
    }

    fn top_level(&mut self, outline: &mut Outline<'a>) -> Result<()> {
        let token = self.lexer.token;
        match (token.kind, token.text) {
            (Kind::Metadata, _) => {
                self.lexer.advance();
                self.lexer.expect(b'=')?;
                if let Some(number) = token.number() {
                    self.unit.metadata.define(Node(number), self.lexer.token.offset);
                } else if token.text == "llvm.module.flags" {
                    outline.flags = Some(self.lexer.token.offset);
                }
            }
            (Kind::Global, _) => outline.globals.push(token.offset),
            (Kind::Word, "declare") => outline.functions.push(token.offset),
            (Kind::Word, "define") => {
                outline.functions.push(token.offset);
                self.lexer.skip_statement()?;
                return self.lexer.skip_group(b'{');
            }
            (Kind::Local, name) => {
                self.lexer.advance();
                self.lexer.expect(b'=')?;
                self.lexer.expect_word("type")?;
                let (named, definition) = (self.unit.types.named(name), self.ty()?);
                return self.unit.types.define(named, definition);
            }
            (Kind::Word, "attributes") => {
                self.lexer.advance();
                let number = self.lexer.token.number().ok_or_else(|| self.lexer.expected("a group such as `#0`"))?;
                self.lexer.advance();
                self.lexer.expect(b'=')?;
                if self.attribute_groups.insert(number, self.lexer.token.offset).is_some() {
                    return Err(Fault::new("this attribute group is defined twice"));
                }
                return self.lexer.skip_group(b'{');
            }
            (Kind::Word, "target") => {
                self.lexer.advance();
                let is_triple = self.lexer.eat_word("triple");
                if !is_triple {
                    self.lexer.expect_word("datalayout")?;
                }
                self.lexer.expect(b'=')?;
                let value = self.lexer.expect_kind(Kind::String, "a string")?;
                *(if is_triple { &mut outline.triple } else { &mut outline.layout }) = Some(value);
                return Ok(());
            }
            (Kind::Word, "module") => return self.module_assembly(),
            (Kind::Comdat, _) => return self.comdat(),
            (Kind::Word, "source_filename") => {}
            (Kind::Mark(b'^'), _) => {}
            _ => return Err(self.lexer.expected("LLVM IR, such as `define`, `declare` or a global")),
        }
        self.lexer.skip_statement()
    }

    /// `$name = comdat any`.
    fn comdat(&mut self) -> Result<()> {
        let name = self.lexer.take().text;
        self.lexer.expect(b'=')?;
        self.lexer.expect_word("comdat")?;
        let is_deduplicated = match self.lexer.expect_kind(Kind::Word, "a way to choose among comdats")?.text {
            "any" => true,
            "nodeduplicate" => false,
            other => {
                return Err(Fault::unsupported(
                    format_args!("a comdat of kind {}", quoted(other)),
                    "ELF has only `any`",
                ));
            }
        };
        self.comdats.insert(comdat_name(name), is_deduplicated);
        Ok(())
    }

    pub(super) fn prefix(&mut self) -> Result<Prefix> {
        let mut prefix = Prefix::default();
        loop {
            match self.lexer.word() {
                "private" | "internal" => prefix.linkage = Linkage::Internal,
                word @ ("weak" | "weak_odr" | "linkonce" | "linkonce_odr") => {
                    prefix.linkage = Linkage::Weak;
                    (prefix.one_definition, prefix.discardable) = (word.ends_with("odr"), word.starts_with("link"));
                }
                "common" => (prefix.linkage, prefix.common) = (Linkage::Weak, true),
                "extern_weak" => (prefix.linkage, prefix.external) = (Linkage::Weak, true),
                "external" => prefix.external = true,
                "available_externally" => prefix.defined_elsewhere = true,
                "appending" => prefix.appending = true,
                "dso_local" => prefix.dso_local = true,
                "hidden" => prefix.hidden = true,
                "protected" => prefix.protected = true,
                "thread_local" => {
                    prefix.thread_local = Some(self.tls_model()?);
                    continue;
                }
                "unnamed_addr" => prefix.address_is_insignificant = true,
                "externally_initialized" => prefix.externally_initialised = true,
                // Only Windows gives the last two a meaning.
                "default" | "dso_preemptable" | "local_unnamed_addr" | "dllimport" | "dllexport" => {}
                _ => return Ok(prefix),
            }
            self.lexer.advance();
        }
    }

    /// `thread_local` or `thread_local(initialexec)`.
    fn tls_model(&mut self) -> Result<TlsModel> {
        self.lexer.advance();
        if !self.lexer.eat(b'(') {
            return Ok(TlsModel::GeneralDynamic);
        }
        let model = match self.lexer.word() {
            "localdynamic" => TlsModel::LocalDynamic,
            "initialexec" => TlsModel::InitialExec,
            "localexec" => TlsModel::LocalExec,
            _ => return Err(self.lexer.expected("`localdynamic`, `initialexec` or `localexec`")),
        };
        self.lexer.advance();
        self.lexer.expect(b')')?;
        Ok(model)
    }

    /// Says what a symbol is, where it goes and how it is linked.
    pub(super) fn declare(
        &mut self,
        id: SymbolId,
        prefix: &Prefix,
        trailer: &Trailer<'a>,
        mut kind: SymbolKind,
        is_defined: bool,
    ) -> Result<()> {
        let symbol = &mut self.unit.globals[id];
        if self.unit.facts[id].undeclared_at.take().is_none() {
            return Err(Fault::new(format!("{} is declared twice", quoted(symbol.name()))));
        }
        let by_pragma = match &kind {
            SymbolKind::Data(data) if prefix.thread_local.is_none() => trailer.find(section_attribute(data)),
            _ => trailer.find("implicit-section-name"),
        };
        let section = trailer.find("section").or(by_pragma).filter(|section| !section.value.is_empty());
        if let SymbolKind::Data(data) = &mut kind {
            data.bss = section.is_some_and(|section| section.name == "bss-section");
        }
        (symbol.kind, symbol.section) = (kind, section.map(Attribute::text));
        prefix.apply(symbol, is_defined, &self.unit.requests);

        // What is to live as long as something else is kept for good.
        symbol.retained |= trailer.find("associated").is_some();
        if is_defined && let Some(comdat) = trailer.find("comdat") {
            let name = if comdat.value.is_empty() { symbol.name().to_owned() } else { comdat_name(comdat.value) };
            match self.comdats.get(&name) {
                Some(true) => symbol.comdat = Some(name),
                Some(false) => symbol.retained = true,
                None => {
                    return Err(Fault::new(format!("the comdat {} is never defined", quoted(&name))).at(comdat.offset));
                }
            }
        }
        Ok(())
    }

    fn global(&mut self) -> Result<()> {
        let name = self.lexer.take();
        self.lexer.expect(b'=')?;
        let prefix = self.prefix()?;
        let constant = match self.lexer.word() {
            "global" => false,
            "constant" => !prefix.externally_initialised,
            "alias" | "ifunc" => return self.alias(name, &prefix),
            "addrspace" => return Err(Fault::unsupported("an address space", BUILD_ELSEWHERE)),
            _ => return Err(self.lexer.expected("`global` or `constant`")),
        };
        self.lexer.advance();
        let ty = self.ty()?;
        let initialiser = if prefix.external { None } else { Some(self.nested(|parser| parser.value(ty))?) };
        let trailer = self.global_attributes()?;
        self.requests(&trailer)?;
        if let (Some(list), true) = (initialiser, prefix.appending) {
            return self.special_global(name, list);
        }
        let symbol = self.symbol(name)?;
        let facts = &mut self.unit.facts[symbol];
        (facts.constant, facts.variable) = (constant, trailer.variable);
        facts.escapes |= prefix.externally_initialised;
        let (Some(initialiser), false) = (initialiser, prefix.defined_elsewhere) else {
            return self.declare(symbol, &prefix, &trailer, SymbolKind::ExternalData, false);
        };
        let layout = self.unit.types.layout(ty)?;
        if layout.size > MAX_OBJECT_SIZE {
            return Err(Fault::new(format!("{} is over the limit of {MAX_OBJECT_SIZE} bytes", quoted(name.text))));
        }
        self.unit.requests.check_datum(layout.size)?;
        let mut data = Data { constant, ..Data::zeroed(layout.size, trailer.align.unwrap_or(layout.align)) };
        data::write(&mut self.unit, &self.body, &mut data, 0, initialiser)?;
        self.declare(symbol, &prefix, &trailer, SymbolKind::Data(data), true)
    }

    /// An `alias` or an `ifunc`.
    fn alias(&mut self, name: Token<'a>, prefix: &Prefix) -> Result<()> {
        let is_indirect = self.lexer.take().text == "ifunc";
        let ty = self.ty()?;
        self.lexer.expect(b',')?;
        // A constant expression stands here without its type.
        let written = if starts_constant(self.lexer.word()) { Ty::POINTER } else { self.ty()? };
        let kind = match self.nested(|parser| parser.value(written))?.value {
            Value::Address(resolver, 0) if is_indirect => SymbolKind::Indirect(resolver),
            Value::Address(target, offset) if !is_indirect => {
                let has_size = !matches!(self.unit.types[ty], Type::Function { .. } | Type::Unsized(_));
                let size = if has_size { Some(self.unit.types.layout(ty)?.size) } else { None };
                SymbolKind::Alias(SymbolAlias { target, offset, size })
            }
            _ => {
                return Err(Fault::unsupported(
                    "an alias of what is no symbol",
                    "name a symbol, with an offset if need be",
                ));
            }
        };
        let trailer = self.global_attributes()?;
        self.requests(&trailer)?;
        let symbol = self.symbol(name)?;
        let address_is_insignificant = prefix.address_is_insignificant;
        self.unit.aliases.push(Alias { name: symbol, address_is_insignificant, offset: name.offset });
        self.declare(symbol, prefix, &trailer, kind, true)
    }

    /// The lists by which a module speaks to the compiler and the linker.
    fn special_global(&mut self, name: Token<'a>, list: Operand) -> Result<()> {
        let members = |operand: Operand| match operand.value {
            Value::Aggregate(members) => &self.body.operands[members.range()],
            _ => &[],
        };
        let symbol_of =
            |operand: &Operand| if let Value::Address(symbol, 0) = operand.value { Some(symbol) } else { None };
        match name.text {
            "llvm.global_ctors" | "llvm.global_dtors" => {
                for &entry in members(list) {
                    let fields = members(entry);
                    let priority = fields.first().and_then(|priority| priority.as_int());
                    let (Some(priority), Some(function)) = (priority, fields.get(1).and_then(symbol_of)) else {
                        return Err(Fault::new("each entry must hold a priority and a function"));
                    };
                    self.unit.structors.push(Structor {
                        is_destructor: name.text == "llvm.global_dtors",
                        priority: priority as u32,
                        function,
                        datum: fields.get(2).and_then(symbol_of),
                        offset: name.offset,
                    });
                }
            }
            "llvm.used" => {
                members(list).iter().filter_map(symbol_of).for_each(|used| self.unit.globals[used].retained = true);
            }
            "llvm.compiler.used" => {
                members(list).iter().filter_map(symbol_of).for_each(|used| self.unit.facts[used].is_used = true);
            }
            // Annotations are for other tools.
            "llvm.global.annotations" => {}
            _ => return Err(Fault::unsupported("`appending` linkage", "put the entries in a named section")),
        }
        Ok(())
    }
}

/// A leading byte 1 only says that the name is final.
fn comdat_name(written: &str) -> String {
    unescape_text(written.strip_prefix("\\01").unwrap_or(written)).into_owned()
}
