//! Runs the pipeline, and the program if that is asked for, and has each function's story told.

use std::io;
use std::ops::ControlFlow;

use super::heat::{Basis, OtherCalls};
use super::lineage::Lineage;
use super::story::{Allocation, FunctionStory, Heat, LoopStory};
use crate::interp::{self, Interpreter, Profile, Stop};
use crate::passes::machine::coalesce;
use crate::passes::scalar::dce;
use crate::passes::{Context, Remark};
use crate::pipeline::{Compilation, Error, Options, Phase, Step};
use crate::rtl::{Function, Globals, HashMap, Module};
use crate::target::Target;

/// What became of each loop of a module, and why. [`Display`](std::fmt::Display) gives it as text,
/// hottest loop first.
///
/// ```
/// use loophoist::{pipeline::Options, report::Explanation, rtl, target::Target};
///
/// let module = rtl::parse(
///     "rtl 1
///      function @fill(%p:i64, %end:i64, %k:i64) {
///      entry:
///        jump head
///      head:
///        %square = mul %k, %k
///        store.i64 [%p], %square
///        %p = add %p, 8
///        branch (ltu %p, %end), head, exit
///      exit:
///        return
///      }",
/// )?;
/// let explanation = Explanation::new(module, &Target::builtin("x86_64")?, &Options::default())?;
/// assert!(explanation.to_string().contains("moved before the loop"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Explanation {
    pub(super) globals: Globals,
    #[cfg_attr(not(feature = "report"), expect(dead_code, reason = "only the page shows it"))]
    pub(super) target: String,
    pub(super) functions: Vec<FunctionStory>,
    pub(super) basis: Basis,
    /// The share of the cost that is in no loop.
    pub(super) outside: f64,
}

/// Why there is no explanation of a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The module could not be optimised.
    #[error(transparent)]
    Pipeline(#[from] Error),
    /// The interpreter could not take the program to its end.
    #[error("{0}")]
    Stopped(Stop),
}

/// A module after the pipeline, with what was seen on the way.
struct Optimised {
    module: Module,
    /// Its functions as the module stage left them.
    inputs: Vec<Function>,
    lineages: Vec<Lineage>,
    calls: Vec<f64>,
    remarks: Vec<Remark>,
}

impl Optimised {
    fn new(mut module: Module, target: &Target, options: &Options) -> Result<Optimised, Error> {
        crate::rtl::verify(&module).map_err(Error::InvalidInput)?;
        let other_calls = OtherCalls::new(&module);
        let options = Options { remarks: true, ..options.clone() };
        let mut compilation = Compilation::new(target, &options);
        compilation.module_stage(&mut module)?;
        let mut lineages: Vec<Lineage> = module.functions.iter_mut().map(Lineage::new).collect();
        retag(&mut compilation.outcome.remarks, &module);
        let (calls, inputs) = (other_calls.calls(&module), module.functions.clone());

        let mut observe = |step: Step<'_>| {
            lineages[step.index].observe(step.after);
            ControlFlow::Continue(())
        };
        _ = compilation.run(Phase::Functions, &mut module, Some(&mut observe))?;
        Ok(Optimised { module, inputs, lineages, calls, remarks: compilation.outcome.remarks })
    }

    /// `profiles` has one for each function if the basis is a run.
    fn explain(self, target: &Target, options: &Options, basis: Basis, profiles: &[Profile]) -> Explanation {
        let mut remarks: HashMap<String, Vec<Remark>> = HashMap::default();
        for remark in self.remarks {
            remarks.entry_ref(&remark.function).or_default().push(remark);
        }
        let mut allocations = allocate(&self.module, target, options).into_iter().flatten();
        let Module { globals, functions: outputs } = self.module;
        let (mut functions, mut outside) = (Vec::with_capacity(outputs.len()), 0.0);
        for (index, ((before, mut after), lineage)) in
            self.inputs.into_iter().zip(outputs).zip(self.lineages).enumerate()
        {
            let allocated = allocations.next().map(|allocation| (after.clone(), allocation));
            if allocated.is_some() {
                // The backend does this work on its way. Neither pass changes a block or an edge.
                let own = target.for_function(&after, &globals).unwrap_or(target);
                let mut cx = Context::new(own, &globals, &options.settings);
                for pass in [dce::PASS, coalesce::PASS] {
                    cx.run(&pass, &mut after);
                }
            }
            let estimate = Heat::Calls { calls: self.calls[index], is_profiled: basis == Basis::Profile };
            let name = globals[before.symbol].name().to_owned();
            let (remarks, loops, findings) = (remarks.remove(&name).unwrap_or_default(), Vec::new(), Vec::new());
            let mut story = FunctionStory { name, before, after, allocated, lineage, remarks, loops, findings };
            outside += story.tell(&globals, target, profiles.get(index).map_or(estimate, Heat::Run));
            functions.push(story);
        }
        let in_loops: f64 = functions.iter().flat_map(|function| &function.loops).map(|story| story.share).sum();
        let total = (in_loops + outside).max(f64::MIN_POSITIVE);
        functions.iter_mut().flat_map(|function| &mut function.loops).for_each(|story| story.share /= total);
        Explanation { globals, target: target.name().to_owned(), functions, basis, outside: outside / total }
    }
}

impl Explanation {
    /// Optimises a module to see what the passes decide. The loops that it tells of are those that the module stage
    /// leaves, so a loop that was inlined is found in each of its callers.
    ///
    /// Loops are ranked by the [entry counts](Function::entry_count) and branch weights of the input, or else by
    /// estimate. With [`Options::select`] and a target that has a backend, it also allocates registers, and tells of
    /// spills and copies.
    pub fn new(module: Module, target: &Target, options: &Options) -> Result<Explanation, Error> {
        let has_counts = module.functions.iter().any(|func| func.entry_count.is_some());
        let basis = if has_counts { Basis::Profile } else { Basis::Estimate };
        Ok(Optimised::new(module, target, options)?.explain(target, options, basis, &[]))
    }

    /// As [`Explanation::new`], but ranks loops by the counts of a run of the optimised `main` in the interpreter. The
    /// first argument is the program's name. Its output is dropped. A run that uses up its fuel counts as far as it got.
    pub fn of_run<T: AsRef<[u8]>>(
        module: Module,
        target: &Target,
        options: &Options,
        arguments: &[T],
        limits: interp::Options,
    ) -> Result<Explanation, RunError> {
        let optimised = Optimised::new(module, target, options)?;
        let mut interpreter = Interpreter::new(&optimised.module, target, limits).map_err(RunError::Stopped)?;
        interpreter.stream_to(io::sink(), io::sink());
        interpreter.start_profile();
        let is_complete = match interpreter.run_main(arguments) {
            Ok(_) => true,
            Err(Stop::OutOfFuel) => false,
            Err(stop) => return Err(RunError::Stopped(stop)),
        };
        let basis = Basis::Run { instructions: interpreter.counts().instructions, is_complete };
        let profiles = interpreter.profiles();
        drop(interpreter);
        Ok(optimised.explain(target, options, basis, &profiles))
    }

    /// Keeps only the functions whose names pass the test.
    pub fn retain_functions(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.functions.retain(|function| keep(&function.name));
    }

    /// The symbols and strings that the remarks' origins refer to.
    pub fn globals(&self) -> &Globals {
        &self.globals
    }

    /// The records that the explanation is made from, in the order of the decisions. Those of each function
    /// end with notes that give the share and the spills of each loop.
    pub fn remarks(&self) -> Vec<Remark> {
        let untagged = |function: &FunctionStory, mut remark: Remark| {
            let nodes = remark.choice.iter_mut().flat_map(|choice| &mut choice.nodes).map(|node| &mut node.inst);
            let origins = remark.inst.iter_mut().chain(&mut remark.culprit).chain(nodes).map(|site| &mut site.origin);
            for origin in origins.chain(remark.site.as_mut().map(|site| &mut site.origin)) {
                *origin = function.lineage.untagged(*origin);
            }
            remark
        };
        let mut all = Vec::new();
        for function in &self.functions {
            let remarks = function.remarks.iter().cloned().chain(function.notes(&self.globals, self.basis));
            all.extend(remarks.map(|remark| untagged(function, remark)));
        }
        all
    }

    /// Every loop with the index of its function, hottest first.
    pub(super) fn ranked(&self) -> Vec<(usize, &LoopStory)> {
        let all = self
            .functions
            .iter()
            .enumerate()
            .flat_map(|(index, function)| function.loops.iter().map(move |story| (index, story)));
        let mut loops: Vec<_> = all.collect();
        loops.sort_by(|(_, a), (_, b)| b.share.total_cmp(&a.share));
        loops
    }
}

/// Allocates each function as `compile` does, if the options say that our backend follows.
#[cfg(feature = "backend")]
fn allocate(module: &Module, target: &Target, options: &Options) -> Option<Vec<Allocation>> {
    use crate::backend::{BackendOptions, Unit};
    if !options.select || target.abi().is_none() {
        return None;
    }
    let backend = BackendOptions { for_size: options.level == crate::pipeline::Level::Os, ..BackendOptions::default() };
    let unit = Unit::new(&module.globals, module.functions.iter().map(|func| func.symbol), target, &backend);
    Some(module.functions.iter().map(|func| unit.as_ref().map_err(ToString::to_string)?.moves(func)).collect())
}

#[cfg(not(feature = "backend"))]
fn allocate(_: &Module, _: &Target, _: &Options) -> Option<Vec<Allocation>> {
    None
}

/// Gives the remarks of the module stage the tags that their instructions have since been given, or none.
fn retag(remarks: &mut [Remark], module: &Module) {
    let functions: HashMap<&str, &Function> =
        module.functions.iter().map(|func| (module.globals[func.symbol].name(), func)).collect();
    for remark in remarks {
        let func = functions.get(remark.function.as_str());
        for site in remark.inst.iter_mut().chain(&mut remark.culprit) {
            site.origin.tag = func.filter(|func| func.has_inst(site.id)).map_or(0, |func| func[site.id].origin.tag);
        }
        remark.site.iter_mut().for_each(|site| site.origin.tag = 0);
    }
}
