//! Runs the pipeline, and gathers its remarks and the measures of the code by the input's loops.

use std::ops::ControlFlow;

use super::finding::{self, Finding, Wording};
use super::lineage::Lineage;
use super::{heat, leftovers, printable};
use crate::analysis::{Frequencies, Pressure};
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Liveness;
use crate::passes::{Remark, Verdict};
use crate::pipeline::{Compilation, Error, Options, Phase, Step};
use crate::rtl::{BlockId, Function, Globals, HashMap, Id, IdMap, Module, Origin, VectorHint};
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
}

pub(super) struct FunctionStory {
    pub name: String,
    pub before: Function,
    pub after: Function,
    pub lineage: Lineage,
    pub remarks: Vec<Remark>,
    /// By the index of the input's loop: outer loops come before those inside them.
    pub loops: Vec<LoopStory>,
    /// What belongs to no loop.
    pub findings: Vec<Finding>,
}

pub(super) struct LoopStory {
    pub id: LoopId,
    /// Its source position, or else its header's name.
    pub place: String,
    /// Its estimated share of the time in all loops, from 0 to 1, without its inner loops.
    pub share: f64,
    pub before: Measures,
    /// Of the version that does most of the work, if one is left.
    pub after: Option<Measures>,
    /// How many loops it has become, remainders and fallbacks included.
    pub versions: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone)]
pub(super) struct Measures {
    /// Of one trip of the input's loop, without inner loops.
    pub cost: f64,
    /// The cost per call of the function.
    load: f64,
    pub registers: Vec<ClassNeed>,
}

#[derive(Clone)]
pub(super) struct ClassNeed {
    pub class: String,
    pub needed: u32,
    pub available: u32,
}

impl LoopStory {
    /// Each class that the loop uses, with the number of registers that it needs afterwards.
    pub fn registers(&self) -> impl Iterator<Item = (&ClassNeed, u32)> {
        let after = |index: usize| self.after.as_ref().map_or(0, |after| after.registers[index].needed);
        let classes = self.before.registers.iter().enumerate().map(move |(index, before)| (before, after(index)));
        classes.filter(|&(before, after)| before.needed.max(after) > 0)
    }
}

impl Explanation {
    /// Optimises a module to see what the passes decide. The loops that it tells of are those that the module stage
    /// leaves, so a loop that was inlined is found in each of its callers.
    pub fn new(mut module: Module, target: &Target, options: &Options) -> Result<Explanation, Error> {
        crate::rtl::verify(&module).map_err(Error::InvalidInput)?;
        let options = Options { remarks: true, ..options.clone() };
        let mut compilation = Compilation::new(target, &options);
        compilation.module_stage(&mut module)?;
        let mut lineages: Vec<Lineage> = module.functions.iter_mut().map(Lineage::new).collect();
        retag(&mut compilation.outcome.remarks, &module);
        let frequencies: Vec<_> = module
            .functions
            .iter()
            .zip(&lineages)
            .map(|(func, lineage)| Frequencies::new(func, &lineage.flow))
            .collect();
        let (calls, inputs) = (heat::calls(&module, &frequencies), module.functions.clone());

        let mut observe = |step: Step<'_>| {
            lineages[step.index].observe(step.after);
            ControlFlow::Continue(())
        };
        _ = compilation.run(Phase::Functions, &mut module, Some(&mut observe))?;
        let mut remarks: HashMap<String, Vec<Remark>> = HashMap::default();
        for remark in compilation.outcome.remarks {
            remarks.entry_ref(&remark.function).or_default().push(remark);
        }

        let Module { globals, functions: outputs } = module;
        let mut functions = Vec::with_capacity(outputs.len());
        for (((before, after), lineage), calls) in inputs.into_iter().zip(outputs).zip(lineages).zip(calls) {
            let name = globals[before.symbol].name().to_owned();
            let remarks = remarks.remove(&name).unwrap_or_default();
            let mut story =
                FunctionStory { name, before, after, lineage, remarks, loops: Vec::new(), findings: Vec::new() };
            story.tell(&globals, target, calls);
            functions.push(story);
        }
        let total: f64 = functions.iter().flat_map(|function| &function.loops).map(|story| story.share).sum();
        functions
            .iter_mut()
            .flat_map(|function| &mut function.loops)
            .for_each(|story| story.share /= total.max(f64::MIN_POSITIVE));
        Ok(Explanation { globals, target: target.name().to_owned(), functions })
    }

    /// Keeps only the functions whose names pass the test.
    pub fn retain_functions(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.functions.retain(|function| keep(&function.name));
    }

    /// The symbols and strings that the remarks' origins refer to.
    pub fn globals(&self) -> &Globals {
        &self.globals
    }

    /// The records that the explanation is made from, in the order of the decisions.
    pub fn remarks(&self) -> Vec<Remark> {
        let untagged = |function: &FunctionStory, mut remark: Remark| {
            let nodes = remark.choice.iter_mut().flat_map(|choice| &mut choice.nodes).map(|node| &mut node.inst);
            let origins = remark.inst.iter_mut().chain(&mut remark.culprit).chain(nodes).map(|site| &mut site.origin);
            for origin in origins.chain(remark.site.as_mut().map(|site| &mut site.origin)) {
                *origin = function.lineage.untagged(*origin);
            }
            remark
        };
        self.functions
            .iter()
            .flat_map(|function| function.remarks.iter().map(move |remark| untagged(function, remark.clone())))
            .collect()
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

impl FunctionStory {
    fn tell(&mut self, globals: &Globals, target: &Target, calls: f64) {
        let (lineage, flow) = (&self.lineage, Flow::new(&self.after));
        let copies = leftovers::invariant_copies(&self.after, &flow, globals, &self.remarks);
        self.remarks.extend(copies);
        let mut by_loop: IdMap<LoopId, Vec<&Remark>> = IdMap::default();
        let mut homeless = Vec::new();
        for remark in &self.remarks {
            lineage.loop_of(remark).map_or(&mut homeless, |id| &mut by_loop[id]).push(remark);
        }
        let mut versions: IdMap<LoopId, Vec<(LoopId, Measures)>> = IdMap::default();
        for (id, measures) in flow.loops.all().zip(measure(&self.after, &flow, globals, target)) {
            if let Some(original) = lineage.original(flow.loops.header(id)) {
                versions[original].push((id, measures));
            }
        }

        let wording = Wording { globals, input: &self.before, output: &self.after, lineage };
        self.findings = finding::gather(&wording, &homeless, &[]);
        for (id, before) in lineage.flow.loops.all().zip(measure(&self.before, &lineage.flow, globals, target)) {
            let is_main = |version: LoopId| !self.after[flow.loops.header(version)].hints.secondary;
            let main =
                versions[id].iter().max_by(|a, b| is_main(a.0).cmp(&is_main(b.0)).then(a.1.load.total_cmp(&b.1.load)));
            let after = main.map(|(version, measures)| {
                let is_here = |remark: &&&Remark| {
                    remark.site.as_ref().is_some_and(|site| site.header == flow.loops.header(*version))
                };
                let factor: f64 =
                    by_loop[id].iter().filter(is_here).filter_map(|remark| unroll_factor(remark)).product();
                // The remark is about the loop that the groups now stand in front of.
                let is_groups = self.after[flow.loops.header(*version)].hints.vectorize == VectorHint::Disable;
                let width = by_loop[id].iter().find_map(|remark| vector_width(remark)).filter(|_| is_groups);
                Measures { cost: measures.cost / factor / width.unwrap_or(1.0), ..measures.clone() }
            });
            let secondary = versions[id].iter().map(|&(version, _)| version).filter(|&version| !is_main(version));
            let secondary: Vec<BlockId> = secondary.map(|version| flow.loops.header(version)).collect();
            debug_assert_eq!(id.index(), self.loops.len());
            self.loops.push(LoopStory {
                id,
                place: place(&self.before, &lineage.flow, id, globals),
                share: before.load * calls,
                findings: finding::gather(&wording, &by_loop[id], &secondary),
                versions: versions[id].len(),
                before,
                after,
            });
        }
    }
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

fn unroll_factor(remark: &Remark) -> Option<f64> {
    let factor = remark.figures.iter().find(|&&(name, _)| name == "factor")?.1;
    (remark.verdict == Verdict::Done).then_some(factor)
}

fn vector_width(remark: &Remark) -> Option<f64> {
    let width = remark.figures.iter().find(|&&(name, _)| name == "width")?.1;
    ((remark.pass, remark.code) == ("vectorize", "vectorized")).then_some(width)
}

fn measure(func: &Function, flow: &Flow, globals: &Globals, target: &Target) -> Vec<Measures> {
    if flow.loops.is_empty() {
        return Vec::new();
    }
    let frequencies = Frequencies::new(func, flow);
    let target = target.for_function(func, globals).unwrap_or(target);
    let pressure = Pressure::new(func, flow, &Liveness::new(func, flow), target);
    let measures = flow.loops.all().map(|id| {
        let cost = |block: BlockId| {
            func[block]
                .insts
                .iter()
                .map(|&inst| f64::from(target.inst_cost(func, globals, &func[inst]).speed))
                .sum::<f64>()
        };
        let load: f64 = flow.loops.own_blocks(id).map(|block| frequencies.block(block) * cost(block)).sum();
        let registers = target.classes().iter().zip(pressure.of(id)).map(|(class, pressure)| ClassNeed {
            class: class.name.clone(),
            needed: pressure.needed(),
            available: class.allocatable,
        });
        Measures {
            cost: load / frequencies.block(flow.loops.header(id)).max(f64::MIN_POSITIVE),
            load,
            registers: registers.collect(),
        }
    });
    measures.collect()
}

/// Compilers place a loop's back edge at its `for` or `while`.
fn place(func: &Function, flow: &Flow, id: LoopId, globals: &Globals) -> String {
    let header = flow.loops.header(id);
    let ends = flow.loops.latches(&flow.cfg, id).map(|latch| func.terminator(latch));
    let mut origins = ends.chain(func[header].insts.iter().copied()).map(|inst| func[inst].origin);
    match origins.find(|origin| origin.line != 0) {
        Some(Origin { file: Some(file), line, .. }) => {
            format!("{}:{line}", printable(globals[file].rsplit('/').next().unwrap_or_default()))
        }
        Some(Origin { line, .. }) => format!("line {line}"),
        None => format!("block {}", func.show(globals, header)),
    }
}
