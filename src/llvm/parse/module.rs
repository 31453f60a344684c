//! The top level of a file: the target, types, globals and attribute groups.

use super::Parser;
use crate::llvm::attributes::{Attribute, Requests};
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::lexer::{Kind, Token};
use crate::llvm::machine::Machine;
use crate::llvm::metadata::Node;
use crate::llvm::syntax::{Operand, Value};
use crate::llvm::unit::Alias;
use crate::llvm::{Fault, MAX_OBJECT_SIZE, Result, data};
use crate::rtl::{Data, Linkage, SymbolId, SymbolKind};

/// The keywords before the type of a global or a function.
#[derive(Default)]
pub(super) struct Prefix {
    linkage: Linkage,
    /// It is declared without an initialiser.
    external: bool,
    /// What is written here is only a copy of the definition.
    pub defined_elsewhere: bool,
    dso_local: bool,
    hidden: bool,
    thread_local: bool,
    address_is_insignificant: bool,
}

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
    pub(in crate::llvm) fn module(&mut self) -> Result<Vec<(SymbolId, u32)>> {
        let mut outline = Outline::default();
        while self.lexer.token.kind != Kind::End {
            let offset = self.lexer.token.offset;
            self.top_level(&mut outline).map_err(|fault| fault.at(offset))?;
        }
        let Outline { triple, layout, flags, globals, functions } = outline;
        self.unit.types.machine = Machine::new(triple.map(|token| token.text), layout.map(|token| token.text))
            .map_err(|fault| fault.at(triple.or(layout).map_or(0, |token| token.offset)))?;
        self.unit.requests = Requests::new(self.unit.types.machine);
        for flag in flags.map_or(Ok(Vec::new()), |offset| self.unit.metadata.module_flags(offset))? {
            self.unit.requests.add(flag)?;
        }
        for offset in globals {
            self.restart_at(offset);
            self.global().map_err(|fault| fault.at(offset))?;
        }
        let mut definitions = Vec::new();
        for offset in functions {
            definitions.extend(self.declaration(offset)?.map(|symbol| (symbol, offset)));
        }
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
            (Kind::Word, "module") => return Err(Fault::unsupported("assembly at file scope", BUILD_ELSEWHERE)),
            // The members of a comdat have weak linkage, which has the same effect.
            (Kind::Comdat, _) | (Kind::Word, "source_filename") => {}
            (Kind::Mark(b'^'), _) => {}
            _ => return Err(self.lexer.expected("LLVM IR, such as `define`, `declare` or a global")),
        }
        self.lexer.skip_statement()
    }

    pub(super) fn prefix(&mut self) -> Result<Prefix> {
        let mut prefix = Prefix::default();
        loop {
            match self.lexer.word() {
                "private" | "internal" => prefix.linkage = Linkage::Internal,
                "weak" | "weak_odr" | "linkonce" | "linkonce_odr" | "common" => prefix.linkage = Linkage::Weak,
                "extern_weak" => (prefix.linkage, prefix.external) = (Linkage::Weak, true),
                "external" => prefix.external = true,
                "available_externally" => prefix.defined_elsewhere = true,
                "dso_local" | "protected" => prefix.dso_local = true,
                "hidden" => prefix.hidden = true,
                "thread_local" => prefix.thread_local = true,
                "unnamed_addr" => prefix.address_is_insignificant = true,
                "appending" | "default" | "dso_preemptable" | "local_unnamed_addr" | "externally_initialized" => {}
                // Only Windows gives these a meaning.
                "dllimport" | "dllexport" => {}
                _ => return Ok(prefix),
            }
            self.lexer.advance();
            self.lexer.skip_group(b'(')?;
        }
    }

    pub(super) fn declare(&mut self, symbol: SymbolId, prefix: &Prefix, kind: SymbolKind, defined: bool) -> Result<()> {
        let entry = &mut self.unit.globals[symbol];
        if self.unit.facts[symbol].undeclared_at.take().is_none() {
            return Err(Fault::new(format!("{} is declared twice", quoted(entry.name()))));
        }
        entry.kind = kind;
        (entry.linkage, entry.hidden, entry.thread_local) = (prefix.linkage, prefix.hidden, prefix.thread_local);
        // IR made without `-fPIE` calls everything local, but the output must link as PIE.
        let surely_present = defined || prefix.linkage != Linkage::Weak;
        entry.dso_local = (prefix.dso_local && defined) || (prefix.hidden && surely_present);
        Ok(())
    }

    fn global(&mut self) -> Result<()> {
        let name = self.lexer.take();
        self.lexer.expect(b'=')?;
        let prefix = self.prefix()?;
        let constant = match self.lexer.word() {
            "global" => false,
            "constant" => true,
            "alias" if prefix.address_is_insignificant => return self.alias(name, &prefix),
            "alias" | "ifunc" => return Err(Alias::refusal()),
            "addrspace" => return Err(Fault::unsupported("an address space", BUILD_ELSEWHERE)),
            _ => return Err(self.lexer.expected("`global` or `constant`")),
        };
        self.lexer.advance();
        let ty = self.ty()?;
        let initialiser = if prefix.external { None } else { Some(self.nested(|parser| parser.value(ty))?) };
        if let Some(special) = name.text.strip_prefix("llvm.") {
            return initialiser.map_or(Ok(()), |list| self.special_global(special, list));
        }
        let symbol = self.symbol(name)?;
        self.unit.facts[symbol].constant = constant;
        let trailer = self.global_attributes()?;
        self.requests(&trailer)?;
        self.unit.facts[symbol].variable = trailer.variable;
        self.unit.globals[symbol].section = trailer.find("section").map(Attribute::text);
        let Some(initialiser) = initialiser.filter(|_| !prefix.defined_elsewhere) else {
            return self.declare(symbol, &prefix, SymbolKind::ExternalData, false);
        };
        let layout = self.unit.types.layout(ty)?;
        if layout.size > MAX_OBJECT_SIZE {
            return Err(Fault::new(format!("{} is over the limit of {MAX_OBJECT_SIZE} bytes", quoted(name.text))));
        }
        self.unit.requests.check_datum(layout.size)?;
        let mut data = Data { constant, ..Data::zeroed(layout.size, trailer.align.unwrap_or(layout.align)) };
        data::write(&mut self.unit, &self.body, &mut data, 0, initialiser)?;
        self.declare(symbol, &prefix, SymbolKind::Data(data), true)
    }

    fn alias(&mut self, name: Token<'a>, prefix: &Prefix) -> Result<()> {
        self.lexer.advance();
        self.ty()?;
        self.lexer.expect(b',')?;
        let Ok(Operand { value: Value::Address(function, 0), .. }) = self.operand() else {
            return Err(Alias::refusal());
        };
        let symbol = self.symbol(name)?;
        self.unit.aliases.push(Alias { name: symbol, function, offset: name.offset });
        self.declare(symbol, prefix, SymbolKind::Function, true)
    }

    /// Of the `llvm.*` globals only the lists of constructors and destructors affect the program.
    fn special_global(&mut self, name: &str, list: Operand) -> Result<()> {
        let functions = match name {
            "global_ctors" => &mut self.unit.globals.constructors,
            "global_dtors" => &mut self.unit.globals.destructors,
            _ => return Ok(()),
        };
        let members = |operand: Operand| match operand.value {
            Value::Aggregate(members) => &self.body.operands[members.range()],
            _ => &[],
        };
        for &entry in members(list) {
            match members(entry) {
                [
                    Operand { value: Value::Int(priority), .. },
                    Operand { value: Value::Address(function, 0), .. },
                    ..,
                ] => {
                    functions.push((*priority as u32, *function));
                }
                _ => return Err(Fault::new("each entry must hold a priority and a function")),
            }
        }
        Ok(())
    }
}
