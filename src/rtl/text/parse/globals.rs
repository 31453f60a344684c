//! Reads what stands outside functions: the target, types, symbols and data.

use super::cursor::{list, suggest};
use super::literal::magnitude;
use super::{Parsed, Parser};
use crate::rtl::text::spelling::unescape;
use crate::rtl::text::token::Kind;
use crate::rtl::{
    AliasType, Data, Features, Linkage, Mode, Relocation, SourceUnit, Symbol, SymbolAlias, SymbolId, SymbolKind,
    TlsModel, TypeId,
};
use crate::source::MAX_FILE_SIZE;

const KEYWORDS: [&str; 16] = [
    "asm",
    "function",
    "declare",
    "data",
    "extern",
    "alias",
    "ifunc",
    "label",
    "type",
    "exception",
    "target",
    "constructor",
    "destructor",
    "separate_sections",
    "protection",
    "source",
];
const DEFAULT_PRIORITY: u32 = 65535;
const DEFAULT_DATA_ALIGN: u32 = 16;
const SPARE_BYTES: usize = 64;
const FEWER_ZEROS: &str = "zeros at the end of a datum need only its `size`";

impl Parser<'_> {
    /// Declares every symbol, so that it may be used above its declaration. A function that is
    /// called by name needs no declaration.
    pub(super) fn declare_symbols(&mut self) -> Parsed<()> {
        for calls in [false, true] {
            for pair in self.cursor.rest().windows(2).filter(|pair| pair[1].kind == Kind::Symbol) {
                let kind = match pair[0].text {
                    "call" if calls => SymbolKind::Function,
                    "function" | "declare" if !calls => SymbolKind::Function,
                    "data" | "extern" | "alias" | "ifunc" if !calls => SymbolKind::ExternalData,
                    "label" if !calls => SymbolKind::Label,
                    _ => continue,
                };
                self.globals.declare(Symbol::new(self.cursor.name_of(pair[1])?, kind));
            }
        }
        Ok(())
    }

    /// Adds up the `zero` items before any takes memory, since a short text can ask for a great deal.
    pub(super) fn limit_zeros(&self) -> Parsed<()> {
        let mut zeros: u64 = 0;
        for pair in self.cursor.rest().windows(2).filter(|pair| pair[1].kind == Kind::Integer && pair[0].text == "zero")
        {
            zeros = zeros.saturating_add(magnitude(pair[1].text).unwrap_or(u64::MAX));
            if zeros > MAX_FILE_SIZE as u64 {
                let message = format!("the module's runs of zeros are over the limit of {} MiB", MAX_FILE_SIZE >> 20);
                return Err(self.cursor.error_at(pair[0].offset, message).with_help(FEWER_ZEROS));
            }
        }
        Ok(())
    }

    /// A use of a symbol.
    pub(super) fn symbol(&mut self) -> Parsed<SymbolId> {
        let token = self.cursor.take(Kind::Symbol, "a symbol such as `@name`")?;
        let name = self.cursor.name_of(token)?;
        self.globals.find(&name).ok_or_else(|| {
            let known = self.globals.symbols().map(|symbol| self.globals[symbol].name());
            suggest(self.cursor.error_about(token, "is not declared"), &name, known)
        })
    }

    /// The one declaration of a symbol.
    pub(super) fn new_symbol(&mut self) -> Parsed<SymbolId> {
        let token = self.cursor.peek();
        let symbol = self.symbol()?;
        match self.declared_at[symbol].replace(token.offset) {
            Some(_) => Err(self.cursor.error_about(token, "is declared twice")),
            None => Ok(symbol),
        }
    }

    pub(super) fn alias_type(&mut self) -> Parsed<TypeId> {
        let token = self.cursor.take(Kind::Type, "a type such as `!int`")?;
        self.types.get(token.text).copied().ok_or_else(|| self.cursor.error_about(token, "is not declared above"))
    }

    pub(super) fn declaration(&mut self) -> Parsed<()> {
        if !KEYWORDS.contains(&self.cursor.peek().text) {
            return Err(self.cursor.unknown("a function or a declaration", KEYWORDS));
        }
        match self.cursor.next().text {
            "target" => self.globals.target = Some(self.cursor.name("a target's name")?.into_owned()),
            "separate_sections" => self.globals.separate_sections = true,
            "asm" => self.globals.assembly.push(self.cursor.string()?.into_owned()),
            "source" => self.source()?,
            "protection" => self.protection()?,
            "type" => self.type_declaration()?,
            "data" => self.data()?,
            keyword @ ("alias" | "ifunc") => self.alias(keyword == "ifunc")?,
            "exception" => {
                let symbol = self.symbol()?;
                self.globals.add_exception_type(symbol);
            }
            keyword @ ("constructor" | "destructor") => {
                let symbol = self.symbol()?;
                let priority = if self.cursor.eat("priority") { self.cursor.unsigned()? } else { DEFAULT_PRIORITY };
                let globals = &mut self.globals;
                let list = if keyword == "constructor" { &mut globals.constructors } else { &mut globals.destructors };
                list.push((priority, symbol));
            }
            _ => {
                let symbol = self.new_symbol()?;
                while self.symbol_attribute(symbol)? {}
            }
        }
        Ok(())
    }

    /// The first names the main file and the unit's directory, and any other a file that starts elsewhere.
    fn source(&mut self) -> Parsed<()> {
        let file = self.cursor.string()?;
        let directory = if self.cursor.eat("in") { self.cursor.string()? } else { "".into() };
        self.globals.source = Some(match self.globals.source.take() {
            None => SourceUnit::new(file, directory),
            Some(mut source) => {
                source.set_directory_of(self.globals.intern_name(&file), directory);
                source
            }
        });
        Ok(())
    }

    fn type_declaration(&mut self) -> Parsed<()> {
        let token = self.cursor.take(Kind::Type, "a type such as `!int`")?;
        let name = if self.cursor.peek().kind == Kind::String { self.cursor.string()? } else { token.text[1..].into() };
        let mut members = Vec::new();
        if self.cursor.eat("[") {
            members = list!(self.cursor, "]", {
                let offset: u64 = self.cursor.unsigned()?;
                self.cursor.expect(":")?;
                (offset, self.alias_type()?)
            });
        }
        if !members.is_sorted_by_key(|member| member.0) {
            return Err(self.cursor.error_about(token, "must list its members by rising offset"));
        }
        match self.types.insert(token.text, self.globals.add_type(AliasType::new(name, members))) {
            Some(_) => Err(self.cursor.error_about(token, "is declared twice")),
            None => Ok(()),
        }
    }

    /// Takes one attribute of a symbol, if one is next.
    pub(super) fn symbol_attribute(&mut self, id: SymbolId) -> Parsed<bool> {
        let symbol = &mut self.globals[id];
        match self.cursor.peek().text {
            "internal" => symbol.linkage = Linkage::Internal,
            "weak" => symbol.linkage = Linkage::Weak,
            "dso_local" => symbol.dso_local = true,
            "hidden" => symbol.hidden = true,
            "protected" => symbol.protected = true,
            "interposable" => symbol.interposable = true,
            "common" => (symbol.linkage, symbol.common) = (Linkage::Weak, true),
            "retained" => symbol.retained = true,
            "thread_local" => symbol.thread_local = true,
            word if let Some(&(model, _)) = TlsModel::WORDS.iter().find(|known| known.1 == word) => {
                (symbol.thread_local, symbol.tls_model) = (true, Some(model));
            }
            "align" if symbol.kind == SymbolKind::Function => {
                symbol.function_align = self.cursor.keyed("align")?;
                return Ok(true);
            }
            key @ ("section" | "comdat" | "cpu") => {
                self.cursor.next();
                let field = match key {
                    "section" => &mut symbol.section,
                    "comdat" => &mut symbol.comdat,
                    _ => &mut symbol.attributes.cpu,
                };
                *field = Some(self.cursor.string()?.into_owned());
                return Ok(true);
            }
            "features" => {
                self.cursor.next();
                let token = self.cursor.peek();
                let features = Features::parse(&self.cursor.string()?);
                symbol.attributes.features =
                    features.ok_or_else(|| self.cursor.error_about(token, "needs `+` or `-` before each feature"))?;
                return Ok(true);
            }
            word => {
                let switch = symbol.attributes.switches().find(|switch| switch.0 == word);
                let Some((_, is_on)) = switch else { return self.frame_attribute(id) };
                *is_on = true;
            }
        }
        self.cursor.next();
        Ok(true)
    }

    fn alias(&mut self, is_indirect: bool) -> Parsed<()> {
        let symbol = self.new_symbol()?;
        while self.symbol_attribute(symbol)? {}
        self.cursor.expect("=")?;
        let target = self.symbol()?;
        if is_indirect {
            self.globals[symbol].kind = SymbolKind::Indirect(target);
            return Ok(());
        }
        let offset = if self.cursor.eat("+") { self.cursor.integer(Mode::I64)? } else { 0 };
        let size = if self.cursor.eat("size") { Some(self.cursor.unsigned()?) } else { None };
        self.globals[symbol].kind = SymbolKind::Alias(SymbolAlias { target, offset, size });
        Ok(())
    }

    fn data(&mut self) -> Parsed<()> {
        let symbol = self.new_symbol()?;
        let mut data = Data::zeroed(0, DEFAULT_DATA_ALIGN);
        let mut size = None;
        loop {
            if self.cursor.eat("constant") {
                data.constant = true;
            } else if self.cursor.eat("unescaped") {
                data.unescaped = true;
            } else if self.cursor.eat("bss") {
                data.bss = true;
            } else if self.cursor.eat("size") {
                size = Some(self.cursor.unsigned()?);
            } else if self.cursor.eat("align") {
                data.align = self.cursor.unsigned()?;
            } else if !self.symbol_attribute(symbol)? {
                break;
            }
        }
        if self.cursor.eat("=") {
            self.cursor.expect("[")?;
            let mut mode = Mode::I32;
            list!(self.cursor, "]", self.data_item(&mut data, &mut mode)?);
        }
        data.size = size.unwrap_or(data.bytes.len() as u64);
        data.relocations.sort_by_key(|relocation| relocation.offset);
        self.globals[symbol].kind = SymbolKind::Data(data);
        Ok(())
    }

    /// A number or address has the `mode` last written in its list.
    fn data_item(&mut self, data: &mut Data, mode: &mut Mode) -> Parsed<()> {
        let token = self.cursor.peek();
        if token.kind == Kind::String {
            data.bytes.extend(unescape(self.cursor.next().text).ok_or_else(|| self.cursor.bad_escape(token))?);
            return Ok(());
        }
        if self.cursor.eat("zero") {
            let count: usize = self.cursor.unsigned()?;
            // The spare room is for the items that follow, which would otherwise double the allocation.
            if data.bytes.try_reserve(count + SPARE_BYTES).is_err() {
                let error = self.cursor.error_at(token.offset, format!("there is no memory for {count} zeros"));
                return Err(error.with_help(FEWER_ZEROS));
            }
            data.bytes.resize(data.bytes.len() + count, 0);
            return Ok(());
        }
        let at = if self.cursor.eat("at") { Some(self.cursor.unsigned()?) } else { None };
        if Mode::from_name(self.cursor.peek().text).is_some() {
            *mode = self.cursor.mode()?;
        }
        let bits = if at.is_some() || self.cursor.peek().kind == Kind::Symbol {
            data.relocations.push(self.relocation(at.unwrap_or(data.bytes.len() as u64), *mode)?);
            0
        } else {
            let literal = self.cursor.literal()?;
            self.cursor.bits_of(literal, *mode)?
        };
        if at.is_none() {
            data.bytes.extend(bits.to_le_bytes().into_iter().take(mode.bytes() as usize));
        }
        Ok(())
    }

    fn relocation(&mut self, offset: u64, mode: Mode) -> Parsed<Relocation> {
        let symbol = self.symbol()?;
        let has_addend = self.cursor.eat("+") || self.cursor.at_literal();
        let addend = if has_addend { self.cursor.integer(Mode::I64)? } else { 0 };
        let minus = if self.cursor.eat("-") { Some(self.symbol()?) } else { None };
        Ok(Relocation { offset, mode, symbol, addend, minus })
    }
}
