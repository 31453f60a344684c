//! What is known about the whole module while its functions are translated.

use super::aliases::Alias;
use super::attributes::Requests;
use super::fault::{BUILD_ELSEWHERE, quoted};
use super::lexer::Token;
use super::metadata::{Metadata, Node};
use super::source_types::SourceTypes;
use super::syntax::{Operand, Promises, Value};
use super::types::Types;
use super::unwritten::{Holder, Loans};
use super::vector::Processors;
use super::{Fault, Result};
use crate::rtl::{
    Call, Effects, Function, Globals, HashMap, IdMap, InstKind, Linkage, Module, NameId, Origin, Symbol, SymbolId,
    SymbolKind,
};

/// A function that the reader adds to a module that needs it.
#[derive(Clone, Copy)]
pub(super) enum Helper {
    /// It does nothing, and is called where the optimiser must assume that anything happens.
    Barrier,
    /// It runs the machine's trap instruction.
    Trap,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SymbolFacts {
    /// Where it was first used, until its declaration is seen.
    pub undeclared_at: Option<u32>,
    pub promises: Promises,
    pub constant: bool,
    /// Its address reaches a place where it is not followed.
    pub escapes: bool,
    /// Its address is an argument of a direct call. Only [`Loans`] follows it from there.
    pub is_lent: bool,
    /// Some function stores to it, or reads it as volatile.
    pub is_written: bool,
    /// It is listed in `llvm.compiler.used`.
    pub is_used: bool,
    /// For an alias that is certain to be this symbol plus this offset, which code then names instead.
    pub stands_for: Option<(SymbolId, i64)>,
    /// Its `!dbg`.
    pub variable: Option<Node>,
}

/// An entry in the list of constructors or of destructors.
pub(super) struct Structor {
    pub is_destructor: bool,
    pub priority: u32,
    pub function: SymbolId,
    /// It runs only if the linker keeps this module's copy of this.
    pub datum: Option<SymbolId>,
    pub offset: u32,
}

/// Where each line of the text starts.
pub(super) struct Lines {
    file: NameId,
    starts: Vec<u32>,
}

impl Lines {
    pub fn new(text: &str, file: NameId) -> Lines {
        let ends = text.match_indices(['\n', '\r']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
        let later = ends.map(|(at, _)| at as u32 + 1);
        Lines { file, starts: [0].into_iter().chain(later).collect() }
    }

    pub fn origin(&self, offset: u32) -> Origin {
        Origin {
            file: Some(self.file),
            line: self.starts.partition_point(|&start| start <= offset) as u32,
            ..Origin::default()
        }
    }
}

pub(super) struct Unit<'a> {
    pub text: &'a str,
    pub types: Types<'a>,
    /// What the module's flags ask for.
    pub requests: Requests<'a>,
    pub globals: Globals,
    pub facts: IdMap<SymbolId, SymbolFacts>,
    pub metadata: Metadata<'a>,
    pub source_types: SourceTypes,
    /// For functions without debug information, if they are to be placed in the text itself.
    pub lines: Option<Lines>,
    /// See [`Options::builtins`](super::Options::builtins).
    pub keeps_builtins: bool,
    pub aliases: Vec<Alias>,
    pub structors: Vec<Structor>,
    /// For each function, the `blockaddress` symbols still to be bound, with the blocks' names.
    pub wanted_labels: HashMap<SymbolId, Vec<(Token<'a>, SymbolId)>>,
    pub initialised_bytes: u64,
    /// The functions with an atomic operation that orders other accesses, with repeats.
    pub synchronising: Vec<SymbolId>,
    pub processors: Processors,
    pub loans: Loans,
    helpers: [Option<SymbolId>; 2],
}

impl<'a> Unit<'a> {
    pub fn new(text: &'a str) -> Unit<'a> {
        Unit {
            text,
            types: Types::new(),
            requests: Requests::default(),
            globals: Globals::default(),
            facts: IdMap::default(),
            metadata: Metadata::new(text),
            source_types: SourceTypes::default(),
            lines: None,
            keeps_builtins: false,
            aliases: Vec::new(),
            structors: Vec::new(),
            wanted_labels: HashMap::default(),
            initialised_bytes: 0,
            synchronising: Vec::new(),
            processors: Processors::default(),
            loans: Loans::default(),
            helpers: [None; 2],
        }
    }

    /// The symbol with this name, which must be declared somewhere in the file.
    pub fn mention(&mut self, name: &str, offset: u32) -> SymbolId {
        self.globals.find(name).unwrap_or_else(|| {
            let symbol = self.globals.declare(Symbol::new(name, SymbolKind::ExternalData));
            self.facts[symbol].undeclared_at = Some(offset);
            symbol
        })
    }

    /// A function of the C library or of the compiler's support library.
    pub fn library_function(&mut self, name: &str) -> SymbolId {
        self.globals.find(name).unwrap_or_else(|| {
            let mut symbol = Symbol::new(name, SymbolKind::Function);
            symbol.attributes.no_plt = self.requests.code.no_plt;
            self.globals.declare(symbol)
        })
    }

    /// The type of exceptions that a clause names. Null stands for any.
    pub fn exception_type(&mut self, operand: Operand) -> Result<Option<SymbolId>> {
        match operand.value {
            Value::Zero => Ok(None),
            Value::Address(symbol, 0) => {
                self.globals.add_exception_type(symbol);
                self.facts[symbol].escapes = true;
                Ok(Some(symbol))
            }
            _ => Err(Fault::new("the type of an exception must be a global or null")),
        }
    }

    pub fn helper(&mut self, helper: Helper) -> SymbolId {
        *self.helpers[helper as usize].get_or_insert_with(|| {
            let name = ["loophoist.barrier", "loophoist.trap"][helper as usize];
            let symbol = self.globals.declare(Symbol::new(name, SymbolKind::Function));
            // Nothing may be inferred from the body of a weak function.
            (self.globals[symbol].linkage, self.globals[symbol].hidden) = (Linkage::Weak, true);
            symbol
        })
    }

    pub fn finish(mut self, mut functions: Vec<Function>) -> Result<Module> {
        let written = std::mem::take(&mut self.loans).written();
        for symbol in self.globals.symbols() {
            let (facts, entry) = (self.facts[symbol], &mut self.globals[symbol]);
            if let Some(offset) = facts.undeclared_at {
                return Err(Fault::new(format!("{} is used but never declared", quoted(entry.name()))).at(offset));
            }
            if let SymbolKind::Data(data) = &mut entry.kind {
                data.unescaped = entry.linkage == Linkage::Internal && entry.section.is_none() && !facts.escapes;
                // Assembly may name it.
                data.unescaped &= !facts.is_used && !entry.retained;
                let is_only_read = !facts.is_written && !written.contains(&Holder::Datum(symbol));
                // Zeros would take room in the object file if they were constant.
                data.constant |=
                    data.unescaped && facts.is_lent && is_only_read && !data.is_zero() && !entry.thread_local;
                data.unescaped &= !facts.is_lent;
            }
        }
        if let Some(offset) = self.wanted_labels.values().flatten().map(|(block, _)| block.offset).min() {
            return Err(Fault::unsupported("the address of a block of another function", BUILD_ELSEWHERE).at(offset));
        }
        if !self.keeps_builtins {
            self.copy_aliased(&mut functions);
        }
        self.list_structors(&mut functions)?;
        let synchronising = std::mem::take(&mut self.synchronising);
        super::atomic::widen_synchronising_calls(&mut functions, self.globals.symbols().len(), synchronising);
        // The IR does not say whether `-ffunction-sections` or `-fdata-sections` was given, so both are assumed.
        self.globals.separate_sections = !self.globals.symbols().any(|symbol| self.holds_foreign_distance(symbol));
        for (symbol, body) in self.helpers.into_iter().zip([InstKind::Return(Box::default()), InstKind::Unreachable]) {
            let Some(mut helper) = symbol.map(Function::new) else { continue };
            let entry = helper.new_block();
            helper.push(entry, body.into());
            functions.push(helper);
        }
        self.globals.protections = self.requests.protections;
        self.globals.target = self.types.machine.name.map(String::from);
        Ok(Module { globals: self.globals, functions })
    }

    /// Whether a datum holds the distance from another symbol, which an assembler can only work out
    /// within one section.
    fn holds_foreign_distance(&self, id: SymbolId) -> bool {
        let SymbolKind::Data(data) = &self.globals[id].kind else { return false };
        let mut starts = data.relocations.iter().filter_map(|relocation| relocation.minus);
        starts.any(|start| start != id && self.globals[start].kind != SymbolKind::Label)
    }

    /// In RTL an entry is discarded with the comdat of its function. One that must go with another
    /// comdat gets a function there, which calls the first.
    fn list_structors(&mut self, functions: &mut Vec<Function>) -> Result<()> {
        for (index, mut entry) in std::mem::take(&mut self.structors).into_iter().enumerate() {
            let comdat = entry.datum.and_then(|datum| self.globals[datum].comdat.clone());
            if comdat != self.globals[entry.function].comdat {
                let mut symbol = Symbol::new(format!("loophoist.structor.{index}"), SymbolKind::Function);
                if self.globals.find(symbol.name()).is_some() {
                    return Err(Fault::new(format!("the name {} is reserved", quoted(symbol.name()))).at(entry.offset));
                }
                (symbol.linkage, symbol.comdat) = (Linkage::Internal, comdat);
                symbol.attributes = self.globals[entry.function].attributes.clone();
                let mut caller = Function::new(self.globals.declare(symbol));
                let (block, callee) =
                    (caller.new_block(), caller.symbol_address(self.types.machine.pointer, entry.function));
                caller.push(block, InstKind::Call(Box::new(Call::new(callee, &[], &[], Effects::UNKNOWN))).into());
                caller.push(block, InstKind::Return(Box::default()).into());
                entry.function = caller.symbol;
                functions.push(caller);
            }
            let list = if entry.is_destructor { &mut self.globals.destructors } else { &mut self.globals.constructors };
            list.push((entry.priority, entry.function));
        }
        Ok(())
    }
}
