//! Register allocation and assembly output for selected functions.
//!
//! Instructions are printed from the target file's templates; only calling conventions and frames
//! have code per machine. `docs/backend.md` describes the steps and the output.

mod allocate;
mod assembly;
mod atomics;
#[cfg(feature = "obj")]
pub(crate) mod binary;
mod builtins;
mod code;
mod colouring;
mod convention;
mod data;
mod directives;
mod emit;
mod exceptions;
mod flags;
mod float_steps;
mod frame;
mod hardening;
mod inline_assembly;
mod instrument;
mod layout;
mod lines;
mod listing;
mod long_lives;
mod lower;
mod machines;
mod moves;
mod names;
mod opaque;
mod operands;
mod origins;
mod pairs;
mod pointers;
mod prepare;
mod preserve_none;
mod print;
mod probes;
mod prologue;
mod queries;
mod redundant_moves;
mod registers;
mod relax;
mod sections;
mod shrink_wrap;
mod simd;
mod spills;
mod tail_calls;
mod tails;
mod traps;
mod values;
mod walk;

use std::cell::RefCell;
use std::sync::Arc;

use self::assembly::Assembly;
#[cfg(feature = "obj")]
pub use self::binary::compile_object;
use self::pointers::Pointers;
use crate::analysis::Frequencies;
use crate::cfg::Flow;
use crate::dataflow::Chains;
use crate::rtl::{Function, Globals, Handler, Module, SymbolId};
use crate::target::Target;

/// How to make assembly.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BackendOptions {
    /// Prove each register allocation right with regalloc2's checker, which is slow.
    pub check_allocation: bool,
    /// How many functions to compile at once, under feature `parallel`. The output is the same for any number.
    pub threads: usize,
    /// Neither copy code nor pad it for speed.
    pub for_size: bool,
}

/// Why there is no assembly, or no object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BackendError {
    /// The target has no calling convention.
    #[error("target `{target}` has no backend; it serves the optimiser and the interpreter only")]
    NoBackend {
        /// Its name.
        target: String,
    },
    /// The target file does not suit its calling convention.
    #[error("target `{target}` cannot be compiled for: {cause}")]
    Target {
        /// Its name.
        target: String,
        /// What it lacks.
        cause: String,
    },
    /// An assembler cannot be given this symbol.
    #[error("symbol {name:?} cannot be written in assembly: {cause}")]
    Symbol {
        /// Its name.
        name: String,
        /// What is wrong with it.
        cause: &'static str,
    },
    /// A function cannot be compiled.
    #[error("cannot compile function {name:?}: {cause}")]
    Function {
        /// Its name.
        name: String,
        /// What stands in the way.
        cause: String,
    },
    /// The module as a whole cannot be made into machine code without an assembler.
    #[error("cannot write an object: {cause}")]
    Object {
        /// What stands in the way.
        cause: String,
    },
}

/// Why a function cannot be compiled.
type Refusal = String;

/// What the functions of a module share.
#[derive(Clone)]
pub(crate) struct Unit<'a> {
    target: &'a Target,
    globals: &'a Globals,
    options: &'a BackendOptions,
    machine: &'static dyn machines::Machine,
    registers: Arc<registers::Registers<'a>>,
    names: Arc<names::Names>,
    sections: Arc<sections::Sections<'a>>,
    /// The module's protections, as its object file's note has them.
    property_bits: u32,
}

/// The assembly of one function, and the pool constants and undefined symbols that it names.
pub(crate) struct Compiled {
    text: String,
    lines: Option<lines::Lines>,
    constants: Vec<data::Constant>,
    imports: Vec<SymbolId>,
    /// The personality and the types that its exception table names.
    references: Vec<SymbolId>,
    /// The patterns and alternatives of forms that it was printed from.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the check of patterns asks"))]
    pub(crate) rules: Vec<crate::target::RuleId>,
}

/// GNU assembler text for a module whose functions have all been through `select`. It links as a
/// position-independent executable. For a four-lane machine it is a listing.
pub fn compile(module: &Module, target: &Target, options: &BackendOptions) -> Result<String, BackendError> {
    if let (Some(rules), None) = (target.lanes(), target.abi()) {
        if !module.globals.assembly.is_empty() {
            return Err(BackendError::Target { target: target.name().into(), cause: "it takes no assembly".into() });
        }
        return listing::write(module, target, rules);
    }
    let unit = Unit::new(&module.globals, module.functions.iter().map(|func| func.symbol), target, options)?;
    Ok(unit.join(&unit.compile_all(&module.functions, |number, func| unit.compile(number, func))?))
}

/// What makes text or bytes of a function's last form.
trait Finish<T>: FnOnce(&Unit<'_>, &Function, &Assembly<'_>, &[Handler]) -> Result<T, Refusal> {}

impl<T, F: FnOnce(&Unit<'_>, &Function, &Assembly<'_>, &[Handler]) -> Result<T, Refusal>> Finish<T> for F {}

thread_local! {
    /// The allocator's tables, which one function leaves for the next.
    static ALLOCATOR: RefCell<regalloc2::Ctx> = RefCell::default();
}

impl<'a> Unit<'a> {
    /// For a module that defines these functions.
    pub(crate) fn new(
        globals: &'a Globals,
        defined: impl Iterator<Item = SymbolId>,
        target: &'a Target,
        options: &'a BackendOptions,
    ) -> Result<Unit<'a>, BackendError> {
        let unit = Unit::with_any_names(globals, defined, target, options)?;
        unit.names.check()?;
        Ok(unit)
    }

    /// The same for code that stays in memory, whose names neither an assembler nor a linker will read.
    fn with_any_names(
        globals: &'a Globals,
        defined: impl Iterator<Item = SymbolId>,
        target: &'a Target,
        options: &'a BackendOptions,
    ) -> Result<Unit<'a>, BackendError> {
        let name = || target.name().to_owned();
        let abi = target.abi().ok_or_else(|| BackendError::NoBackend { target: name() })?;
        let machine = machines::for_abi(abi, target.uses_vex);
        let registers = registers::Registers::new(target, machine.convention())
            .map_err(|cause| BackendError::Target { target: name(), cause })?;
        let names = names::Names::new(globals, defined, target);
        let sections = sections::Sections::new(globals, &names)?;
        let property_bits = machine.hardening().property_bits(globals.protections);
        let property_bits = property_bits.map_err(|cause| BackendError::Target { target: name(), cause })?;
        let (registers, names, sections) = (Arc::new(registers), Arc::new(names), Arc::new(sections));
        Ok(Unit { target, globals, options, machine, registers, names, sections, property_bits })
    }

    /// The whole file.
    pub(crate) fn join(&self, functions: &[Compiled]) -> String {
        let size = functions.iter().map(|func| func.text.len()).sum::<usize>() + 4096;
        let mut printer = print::Printer::new(self, 0, size);
        printer.header();
        inline_assembly::write_module_level(&mut printer.out, self);
        lines::text::write_functions(&mut printer, functions);
        let constants = functions.iter().flat_map(|func| &func.constants).copied();
        let references = functions.iter().flat_map(|func| &func.references).copied();
        let imports = functions.iter().flat_map(|func| &func.imports).copied();
        printer.imports(imports.chain(references.clone()));
        data::write_module(&mut printer, self, constants.collect(), references.collect());
        printer.trailer();
        printer.out
    }

    /// The function with this place in the module.
    pub(crate) fn compile(&self, number: usize, func: &Function) -> Result<Compiled, BackendError> {
        self.compile_with(func, |unit, func, assembly, handlers| {
            Ok(print::print(unit, number, func, assembly, handlers))
        })
    }

    /// Brings a function to its last form, of which `finish` makes text or bytes.
    fn compile_with<T>(&self, func: &Function, finish: impl Finish<T>) -> Result<T, BackendError> {
        let compiled = self.for_function(func).and_then(|unit| {
            ALLOCATOR.with_borrow_mut(|context| unit.compile_function(context, func, &mut |_, _, _| (), finish))
        });
        compiled.map_err(|cause| BackendError::Function { name: self.globals[func.symbol].name().to_owned(), cause })
    }

    /// Whether any function's features rule this one out.
    fn forbids(&self, feature: &str) -> bool {
        self.globals.symbols().any(|id| self.globals[id].attributes.features.get(feature) == Some(false))
    }

    /// In bytes.
    fn function_align(&self, function: SymbolId) -> u32 {
        let usual = self.machine.syntax().function_align[usize::from(self.options.for_size)];
        self.globals[function].function_align.max(usual)
    }

    /// The hash that goes before a function's entry, after the zeros that keep the entry aligned: how many, and it.
    fn type_hash(&self, function: SymbolId) -> Option<(u32, u32)> {
        let symbol = &self.globals[function];
        Some((symbol.function_align.saturating_sub(8), symbol.attributes.type_hash?))
    }

    /// The same unit with the instructions of a function's CPU.
    fn for_function(&self, func: &Function) -> Result<Unit<'a>, Refusal> {
        let target = self.target.for_function(func, self.globals).map_err(|error| error.to_string())?;
        let machine = target.abi().map_or(self.machine, |abi| machines::for_abi(abi, target.uses_vex));
        Ok(Unit { target, machine, ..self.clone() })
    }

    fn compile_all<T: Send>(
        &self,
        functions: &[Function],
        compile: impl Fn(usize, &Function) -> Result<T, BackendError> + Sync,
    ) -> Result<Vec<T>, BackendError> {
        let each = |(number, func): (usize, &Function)| compile(number, func);
        #[cfg(feature = "parallel")]
        if self.options.threads > 1 {
            use rayon::prelude::*;
            let all = || functions.par_iter().enumerate().map(each).collect::<Vec<_>>();
            if let Some(results) = crate::threads::on_threads(self.options.threads, all) {
                return results.into_iter().collect();
            }
        }
        functions.iter().enumerate().map(each).collect()
    }

    fn compile_function<T>(
        &self,
        context: &mut regalloc2::Ctx,
        func: &Function,
        inspect: &mut dyn FnMut(&Chains, &code::Code, &regalloc2::Output),
        finish: impl Finish<T>,
    ) -> Result<T, Refusal> {
        self.machine.hardening().check(&self.globals[func.symbol].attributes)?;
        preserve_none::check(self, func)?;
        let func = tail_calls::isolate(func)?;
        let (mut func, canary) = instrument::instrument(self, &func)?;
        traps::add_tests(self, &mut func);
        let handlers = exceptions::Handlers::make_pads(&mut func)?;
        let flow = Flow::new(&func);
        let prepared = prepare::Prepared::new(self, &func, &flow, canary)?;
        let func = &*prepared.func;
        let (chains, frequencies) = (Chains::new(func, &flow), Frequencies::new(func, &flow));
        let values = values::Values::new(self.target, func, &flow, &chains);
        let mut code = lower::lower(self, &prepared, &handlers, &values, &frequencies)?;
        let homes = long_lives::Homes::assign(&mut code);
        let mut pointers = Pointers::needed(self, func, &code, frame::STACK_ALIGN)?;
        let mut spills = allocate::allocate(self, context, &code, &homes, pointers)?;
        if spills.align > pointers.realign.unwrap_or(frame::STACK_ALIGN) {
            // The frame must be realigned for a wide spill slot, and that takes a register from the allocator.
            let widest = code.modes.iter().map(|mode| u64::from(mode.bytes())).fold(0, u64::max);
            pointers = Pointers::needed(self, func, &code, widest)?;
            spills = allocate::allocate(self, context, &code, &homes, pointers)?;
        }
        let allocation = &context.output;
        inspect(&chains, &code, allocation);
        let frame = frame::Frame::new(self, &prepared, &code, allocation, pointers, spills)?;
        let mut assembly = emit::emit(self, func, &code, allocation, &frame);
        relax::relax(self, &mut assembly);
        finish(self, func, &assembly, &handlers.list)
    }
}
