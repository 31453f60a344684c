//! One module's assembly, made fit to be linked with many others, and the runs that it must repeat.
//!
//! Each datum gets pages of its own between two guard pages, and lies flush against one of them. That leaves out
//! thread-local data, and those that ask for a section.

use std::fmt::Write;

use crate::backend::{BackendError, BackendOptions, Unit};
use crate::check::compare::Recording;
use crate::rtl::{
    Extension, Function, Id, Inst, InstKind, Linkage, Mode, Module, PassingKind, Symbol, SymbolId, SymbolKind,
};
use crate::target::{RuleId, Target};

const PAGE: u64 = 4096;
/// What the rest of a datum's pages hold.
const FILLER: u8 = 0x5a;
/// How many arguments of each kind the runner passes.
pub(super) const INTEGERS: usize = 16;
pub(super) const FLOATS: usize = 8;

/// Which of its guard pages each datum touches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    AtStart,
    AtEnd,
}

pub(super) struct Program {
    /// It tells this program's names from those of all others in a batch.
    number: usize,
    pub(super) assembly: String,
    /// The rows that it adds to the runner's table of guarded data.
    pub(super) guards: String,
    pub(super) entry: SymbolId,
    pub(super) extensions: Vec<Extension>,
    /// The symbols as they were before they were renamed.
    pub(super) symbols: Vec<Symbol>,
    /// The patterns and alternatives of forms that the code uses.
    pub(super) rules: Vec<RuleId>,
    pub(super) runs: Vec<Recording>,
}

/// Whether the runner can pass a function's arguments and take its result.
pub(super) fn is_callable(func: &Function) -> bool {
    let signature = &func.signature;
    let count =
        |is_wanted: fn(Mode) -> bool| signature.params.iter().filter(|param| is_wanted(func[param.reg].mode())).count();
    let (integers, floats) = (count(Mode::is_int), count(|mode| matches!(mode, Mode::F32 | Mode::F64)));
    integers <= INTEGERS
        && floats <= FLOATS
        && integers + floats == signature.params.len()
        && signature.params.iter().all(|param| param.passing.kind == PassingKind::Plain)
        && !signature.variadic
        && signature.results.len() <= 1
        && signature.results.iter().all(|result| result.0.is_int())
}

impl Program {
    /// Compiles a module whose functions are all selected. It has no runs yet.
    pub(super) fn new(
        number: usize,
        mut module: Module,
        entry: SymbolId,
        placement: Placement,
        target: &Target,
        options: &BackendOptions,
    ) -> Result<Program, BackendError> {
        let params =
            module.functions.iter().filter(|func| func.symbol == entry).flat_map(|func| &func.signature.params);
        let mut program = Program {
            number,
            assembly: String::new(),
            guards: String::new(),
            entry,
            extensions: params.map(|param| param.passing.extension).collect(),
            symbols: module.globals.symbols().map(|id| module.globals[id].clone()).collect(),
            rules: Vec::new(),
            runs: Vec::new(),
        };
        let mut after = String::new();
        for id in module.globals.symbols() {
            let is_datum = matches!(module.globals[id].kind, SymbolKind::Data(_));
            if is_datum || module.functions.iter().any(|func| func.symbol == id) {
                module.globals.rename(id, program.name(id));
            }
            if is_datum && module.globals[id].thread_local {
                program.add_accessor(&mut module, id);
            } else if let Some(section) = &mut module.globals[id].section {
                // What it holds, and so its flags, must not depend on the batch.
                _ = write!(section, ".{number}");
            } else {
                program.guard(&mut module.globals[id], id, placement, &mut after);
            }
        }
        // The mock never throws, so any routine that links will do.
        for personality in module.functions.iter().filter_map(Function::personality) {
            if module.functions.iter().all(|func| func.symbol != personality) {
                module.globals.rename(personality, "abort".to_owned());
            }
        }
        let unit = Unit::new(&module.globals, module.functions.iter().map(|func| func.symbol), target, options)?;
        let compiled = module.functions.iter().enumerate().map(|(place, func)| unit.compile(place, func));
        let compiled = compiled.collect::<Result<Vec<_>, _>>()?;
        program.rules = compiled.iter().flat_map(|func| &func.rules).copied().collect();
        program.add_with_own_labels(&unit.join(&compiled));
        program.assembly += &after;
        Ok(program)
    }

    /// What is in all of its own names and labels, and in no other program's.
    pub(super) fn stem(&self) -> String {
        format!("case{}_", self.number)
    }

    /// The name that a function or a datum has in the batch.
    pub(super) fn name(&self, id: SymbolId) -> String {
        format!("{}{}", self.stem(), id.index())
    }

    /// The name of the function that gives the address of a thread-local datum.
    pub(super) fn accessor(&self, id: SymbolId) -> String {
        self.name(id) + "_address"
    }

    fn add_accessor(&self, module: &mut Module, datum: SymbolId) {
        let mut symbol = Symbol::new(self.accessor(datum), SymbolKind::Function);
        symbol.linkage = Linkage::Internal;
        let mut func = Function::new(module.globals.declare(symbol));
        let (block, result, address) =
            (func.new_block(), func.new_reg(Mode::I64), func.symbol_address(Mode::I64, datum));
        func.push(block, Inst::set(result, address));
        func.push(block, InstKind::Return([func.reg(result)].into()).into());
        (func.signature.results, func.selected) = (vec![(Mode::I64, Extension::None)], true);
        module.functions.push(func);
    }

    /// Sends a datum to a section of its own, and writes what comes before and `after` it there.
    fn guard(&mut self, symbol: &mut Symbol, id: SymbolId, placement: Placement, after: &mut String) {
        let SymbolKind::Data(data) = &mut symbol.kind else { return };
        let name = self.name(id);
        let section = format!(".data.{name}");
        let gap = if placement == Placement::AtStart { 0 } else { data.size.next_multiple_of(PAGE) - data.size };
        let padding = gap - gap % u64::from(data.align);
        let enter = format!(".section {section},\"aw\",@progbits\n.balign {PAGE}, {FILLER}");
        _ = writeln!(self.assembly, "{enter}\n.skip {PAGE}\n{name}_start:\n.fill {padding}, 1, {FILLER}");
        _ = writeln!(after, "{enter}\n{name}_end:\n.skip {PAGE}");
        _ = writeln!(self.guards, ".8byte {name}_start, {name}_end, {}", u8::from(data.constant));
        // The runner protects it instead.
        (data.constant, data.bss) = (false, false);
        (symbol.section, symbol.comdat, symbol.common, symbol.retained) = (Some(section), None, false, false);
    }

    /// Every module calls its local labels the same. Strings, which may hold any text, have lines to themselves.
    fn add_with_own_labels(&mut self, assembly: &str) {
        let own = format!(".L{}", self.stem());
        for line in assembly.split_inclusive('\n') {
            if line.contains(".L") && !line.trim_start().starts_with(".ascii") {
                self.assembly += &line.replace(".L", &own);
            } else {
                self.assembly += line;
            }
        }
    }
}
