//! Register allocation and assembly output for selected functions.
//!
//! Instructions are printed from the target file's templates; only calling conventions and frames
//! have code per machine. `docs/backend.md` describes the steps and the output.

mod allocate;
mod code;
mod convention;
mod data;
mod emit;
mod frame;
mod layout;
mod listing;
mod lower;
mod machines;
mod names;
mod operands;
mod pairs;
mod prepare;
mod print;
mod registers;
mod tidy;
mod values;

use std::collections::BTreeSet;

use crate::analysis::Frequencies;
use crate::cfg::Flow;
use crate::dataflow::Chains;
use crate::rtl::{Function, Globals, Module};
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

/// Why there is no assembly.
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
}

/// Why a function cannot be compiled.
type Refusal = String;

/// What the functions of a module share.
struct Unit<'a> {
    target: &'a Target,
    globals: &'a Globals,
    options: &'a BackendOptions,
    machine: &'static dyn machines::Machine,
    registers: registers::Registers<'a>,
    names: names::Names,
}

/// The assembly of one function, and the pool constants that it names.
struct Compiled {
    text: String,
    constants: Vec<data::Constant>,
}

/// GNU assembler text for a module whose functions have all been through `select`. It links as a
/// position-independent executable. For a four-lane machine it is a listing.
pub fn compile(module: &Module, target: &Target, options: &BackendOptions) -> Result<String, BackendError> {
    if let Some(rules) = target.lanes().filter(|_| target.abi().is_none()) {
        return listing::write(module, target, rules);
    }
    let name = || target.name().to_owned();
    let machine = machines::for_abi(target.abi().ok_or_else(|| BackendError::NoBackend { target: name() })?);
    let registers = registers::Registers::new(target, machine.convention())
        .map_err(|cause| BackendError::Target { target: name(), cause })?;
    let globals = &module.globals;
    let unit = Unit { target, globals, options, machine, registers, names: names::Names::new(module)? };

    let functions = unit.compile_all(&module.functions)?;
    let mut text = String::with_capacity(functions.iter().map(|func| func.text.len()).sum::<usize>() + 4096);
    text.push_str(machine.syntax().header);
    text.extend(functions.iter().map(|func| func.text.as_str()));
    let constants: BTreeSet<_> = functions.iter().flat_map(|func| &func.constants).copied().collect();
    data::write(&mut text, &unit, &constants);
    Ok(text)
}

impl Unit<'_> {
    fn compile_all(&self, functions: &[Function]) -> Result<Vec<Compiled>, BackendError> {
        let each = |context: &mut regalloc2::Ctx, (number, func): (usize, &Function)| {
            let name = || self.globals[func.symbol].name().to_owned();
            self.compile_function(context, number, func).map_err(|cause| BackendError::Function { name: name(), cause })
        };
        #[cfg(feature = "parallel")]
        if self.options.threads > 1
            && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(self.options.threads).build()
        {
            use rayon::prelude::*;
            let all = || functions.par_iter().enumerate().map_init(regalloc2::Ctx::default, each).collect::<Vec<_>>();
            return pool.install(all).into_iter().collect();
        }
        let mut context = regalloc2::Ctx::default();
        functions.iter().enumerate().map(|func| each(&mut context, func)).collect()
    }

    fn compile_function(
        &self,
        context: &mut regalloc2::Ctx,
        number: usize,
        func: &Function,
    ) -> Result<Compiled, Refusal> {
        let flow = Flow::new(func);
        let prepared = prepare::Prepared::new(self, func, &flow)?;
        let func = &*prepared.func;
        let (chains, frequencies) = (Chains::new(func, &flow), Frequencies::new(func, &flow));
        let values = values::Values::new(self.target, func, &flow, &chains);
        let code = lower::lower(self, &prepared, &values, &frequencies)?;
        let pointers = frame::Pointers::needed(self, func, &code);
        let allocation = allocate::allocate(self, context, &code, pointers)?;
        let frame = frame::Frame::new(self, &prepared, &code, allocation, pointers)?;
        Ok(emit::emit(self, number, func, &code, allocation, &frame))
    }
}
