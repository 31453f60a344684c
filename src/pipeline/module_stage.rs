//! The module stage: what is done across calls, before each function goes through its own passes. It runs on one thread.

use super::driver::{Compilation, Observer, Run, Stop};
use super::{Form, Level, Stage};
use crate::analysis::call_graph::CallGraph;
use crate::passes::module::arguments::{self, Fate};
use crate::passes::module::inline::{self, Inliner};
use crate::passes::module::{dead_functions, object_size, private, tail_recursion};
use crate::passes::scalar::copy_prop::TIDY;
use crate::passes::scalar::{const_prop, cse, flatten, fold, short_copies, simplify_cfg, split_slots};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BulkOp, Function, Id, InstId, Module, Symbol};

/// Inlining may make more calls direct, or give them constants. This many rounds follow that up in one function.
const MOST_ROUNDS: usize = 5;
/// A callee of up to this many instructions is tidied even if nothing was inlined into it, so that its size is known.
const SMALL: usize = 200;

const AFTER_SLOTS: &[Pass] = &[TIDY, const_prop::PASS, fold::PASS];

/// What follows each change to a function. No pass here moves an access, since the marks of lifetimes would not stop it.
#[rustfmt::skip]
const CLEAN_UP: &[Stage] = &[
    Stage::scalar(Form::Any, &[flatten::PASS, const_prop::PASS, simplify_cfg::EARLY, TIDY, fold::PASS]),
    Stage::scalar(Form::Any, &[short_copies::PASS, split_slots::PASS]).then(AFTER_SLOTS),
    // The slots that have gone may have held the addresses of others.
    Stage::scalar(Form::Any, &[split_slots::PASS]).then(AFTER_SLOTS),
    Stage::scalar(Form::Any, &[private::PASS, cse::PASS, simplify_cfg::EARLY, TIDY]),
    Stage::scalar(Form::Any, &[tail_recursion::PASS]),
];

impl Compilation<'_> {
    /// Inlines, callees first. Each function keeps its meaning.
    pub(super) fn inline(&mut self, module: &mut Module, observer: &mut Option<Observer<'_>>) -> Result<(), Stop> {
        let Some(mut graph) = self.graph.take_if(|_| self.options.enables(&inline::PASS)) else { return Ok(()) };
        let mut inliner = Inliner::new(module.functions.len(), self.options.level == Level::O2);
        for place in graph.callees_first().to_vec() {
            let Module { globals, functions } = module;
            let is_callee = graph.calls(place) > 0 && Inliner::may_want(&functions[place], globals);
            let wants_tidying = is_callee && functions[place].inst_count() <= SMALL;
            if wants_tidying || graph.edges(place).iter().any(|edge| edge.is_call) {
                let mut func = take(&mut functions[place]);
                let mut has_inlined = false;
                let result = self.on_function(globals, place, &mut func, observer, |run| {
                    for _ in 0..MOST_ROUNDS {
                        let round =
                            &mut |func: &mut Function, cx: &mut Context<'_>| inliner.round(func, cx, functions, &graph);
                        if !run.pass_as(&inline::PASS, round)? {
                            break;
                        }
                        has_inlined = true;
                        clean_up(run)?;
                        update(&mut graph, place, run.func);
                    }
                    if wants_tidying && !has_inlined {
                        clean_up(run)?;
                        update(&mut graph, place, run.func);
                    }
                    Ok(())
                });
                functions[place] = func;
                self.has_stale_effects |= has_inlined;
                result?;
            }
            inliner.finish(place);
        }
        self.graph = Some(graph);
        Ok(())
    }

    /// Drops the bodies that were only there for the inliner, whether or not it has run.
    pub(super) fn drop_inline_only(&mut self, module: &mut Module) {
        let is_kept: Vec<bool> =
            module.functions.iter().map(|func| !module.globals[func.symbol].attributes.inline_only).collect();
        if is_kept.contains(&false) {
            self.keep_only(module, is_kept, Symbol::forget_inline_copy);
            self.graph = self.call_graph(module);
        }
    }

    /// Any answer that is true will do, so this has no meaning to keep, and no observer.
    pub(super) fn answer_object_sizes(&mut self, Module { globals, functions }: &mut Module) -> Result<(), Stop> {
        for (place, func) in functions.iter_mut().enumerate().filter(|(_, func)| object_size::has_query(func)) {
            self.on_function(globals, place, func, &mut None, |run| {
                run.pass_as(&inline::PASS, &mut object_size::answer)?;
                if run.options.level > Level::O0 {
                    clean_up(run)?;
                    run.pass_as(&inline::PASS, &mut object_size::drop_passing_checks)?;
                    clean_up(run)?;
                }
                Ok(())
            })?;
            if let Some(graph) = &mut self.graph {
                graph.update(place, func);
            }
        }
        Ok(())
    }

    fn keep_only(&mut self, module: &mut Module, is_kept: Vec<bool>, make_declaration: fn(&mut Symbol)) {
        let places = (0..is_kept.len()).filter(|&place| is_kept[place]);
        self.input_places = places.map(|place| self.input_places.get(place).copied().unwrap_or(place)).collect();
        let mut is_kept = is_kept.into_iter();
        for func in module.functions.extract_if(.., |_| is_kept.next() == Some(false)) {
            make_declaration(&mut module.globals[func.symbol]);
        }
    }

    /// Drops functions and changes parameters. The module keeps its meaning, but an internal function need not.
    pub(super) fn change_interfaces(
        &mut self,
        module: &mut Module,
        observer: &mut Option<Observer<'_>>,
    ) -> Result<(), Stop> {
        let [drops, specialises] = [dead_functions::PASS, arguments::PASS].map(|pass| self.options.enables(&pass));
        let Some(mut graph) = self.graph.take() else { return Ok(()) };
        graph.recount();
        if specialises {
            // The calls in a dead function are left out only if it is certain to go.
            let is_live = dead_functions::find_live(module, &graph);
            let ignored: Vec<bool> =
                is_live.into_iter().map(|is_live| !is_live && drops && self.is_unlimited()).collect();
            self.pass_arguments(module, &mut graph, &ignored, observer)?;
        }
        if drops {
            self.drop_dead(module, &graph)?;
        }
        Ok(())
    }

    fn pass_arguments(
        &mut self,
        Module { globals, functions }: &mut Module,
        graph: &mut CallGraph,
        ignored: &[bool],
        observer: &mut Option<Observer<'_>>,
    ) -> Result<(), Stop> {
        let may_change = |place: usize| {
            !ignored[place]
                && graph.is_only_called(place)
                && graph.cycle_size(place) <= 1
                && arguments::may_change(&functions[place], globals)
        };
        let is_candidate: Vec<bool> = (0..functions.len()).map(may_change).collect();
        // For each candidate, the calls in the functions that have had their turn.
        let mut calls: Vec<Vec<(usize, InstId)>> = vec![Vec::new(); functions.len()];
        let mut fates: Vec<Option<Vec<Fate>>> = vec![None; globals.symbols().len()];
        let order: Vec<usize> = graph.callees_first().iter().rev().copied().filter(|&place| !ignored[place]).collect();
        for &place in &order {
            if is_candidate[place] {
                let mut func = take(&mut functions[place]);
                let result = self.on_function(globals, place, &mut func, observer, |run| {
                    let specialise = &mut |func: &mut Function, cx: &mut Context<'_>| {
                        let own = direct_calls(func, graph).filter(|call| call.0 == place).map(|call| (&*func, call.1));
                        let all: Vec<_> =
                            calls[place].iter().map(|&(at, id)| (&functions[at], id)).chain(own).collect();
                        let Some(plan) = arguments::plan(func, cx, &all) else { return Changed::Nothing };
                        let changed = arguments::rewrite_callee(func, cx, &plan);
                        fates[func.symbol.index()] = Some(plan);
                        changed
                    };
                    // A function that calls itself is right again only when those calls have been rewritten too.
                    if run.pass_as(&arguments::PASS, specialise)? && graph.cycle_size(place) == 0 {
                        clean_up(run)?;
                    }
                    Ok(())
                });
                functions[place] = func;
                result?;
            }
            if graph.edges(place).iter().any(|edge| is_candidate[edge.to]) {
                direct_calls(&functions[place], graph).for_each(|(callee, id)| calls[callee].push((place, id)));
            }
        }
        for place in order {
            let has_changed = |place: usize| fates[functions[place].symbol.index()].is_some();
            let (is_changed, calls_changed) =
                (has_changed(place), graph.edges(place).iter().any(|edge| has_changed(edge.to)));
            if calls_changed {
                self.on_function(globals, place, &mut functions[place], observer, |run| {
                    run.pass_as(&arguments::PASS, &mut |func, cx| arguments::rewrite_calls(func, cx, &fates)).map(drop)
                })?;
            }
            if is_changed || calls_changed {
                self.has_stale_effects = true;
                graph.update(place, &functions[place]);
            }
        }
        Ok(())
    }

    fn drop_dead(&mut self, module: &mut Module, graph: &CallGraph) -> Result<(), Stop> {
        let mut is_live = dead_functions::find_live(module, graph);
        let Module { globals, functions } = module;
        let Some(first) = is_live.iter().position(|is_live| !is_live) else { return Ok(()) };
        // Dead functions may call one another, so they go as one transformation.
        let mut is_allowed = false;
        for place in (first..functions.len()).filter(|&place| !is_live[place]) {
            self.on_function(globals, place, &mut functions[place], &mut None, |run| {
                let report = &mut |func: &mut Function, cx: &mut Context<'_>| {
                    is_allowed = is_allowed || cx.allow("sweeps");
                    if is_allowed {
                        cx.count("dropped", 1);
                        cx.remark(func, || Remark::note("dropped", "nothing needs the function"));
                    }
                    Changed::Nothing
                };
                run.pass_as(&dead_functions::PASS, report).map(drop)
            })?;
        }
        if !is_allowed {
            is_live.fill(true);
        }
        self.keep_only(module, is_live, dead_functions::make_declaration);
        Ok(())
    }

    /// The graph of the input, if a pass will need it.
    pub(super) fn call_graph(&self, module: &Module) -> Option<CallGraph> {
        let passes = [inline::PASS, arguments::PASS, dead_functions::PASS];
        let mut graph = passes.iter().any(|pass| self.options.enables(pass)).then(|| CallGraph::new(module))?;
        let is_closed = self.options.passes.is_some() || self.options.settings.get(&dead_functions::CLOSED) != 0;
        let mut stems: Vec<&str> = BulkOp::ALL.map(BulkOp::library_name).into();
        stems.extend(self.target.library_stems());
        for (place, func) in module.functions.iter().enumerate() {
            // The backend calls these by name, perhaps with a letter for the mode.
            let name = module.globals[func.symbol].name();
            let is_library = stems.iter().any(|stem| name.strip_prefix(stem).is_some_and(|rest| rest.len() <= 1));
            // An embedder may look up any function. Even one who promises not to needs those that no other mentions.
            let own = graph.edges(place).iter().filter(|edge| edge.to == place).count();
            let is_looked_up = !self.options.simd && (!is_closed || graph.mentions(place) == own);
            if is_library || is_looked_up {
                graph.add_root(place);
            }
        }
        Some(graph)
    }
}

/// Takes a function out of its module while it changes, so that the others can be read meanwhile.
fn take(func: &mut Function) -> Function {
    std::mem::replace(func, Function::new(func.symbol))
}

fn clean_up(run: &mut Run<'_, '_>) -> Result<(), Stop> {
    // Whoever lists the passes gets only those.
    if run.options.passes.is_some() {
        return Ok(());
    }
    run.doubt_progress();
    run.stages(CLEAN_UP, &[])
}

/// Reads a function's edges afresh, and forgets those of the callees that it no longer needs.
fn update(graph: &mut CallGraph, place: usize, func: &Function) {
    let old: Vec<usize> = graph.edges(place).iter().map(|edge| edge.to).collect();
    graph.update(place, func);
    for callee in old {
        if graph.mentions(callee) == 0 && !graph.is_root(callee) {
            graph.discount(callee);
        }
    }
}

/// The place of the callee, and the call.
fn direct_calls<'a>(func: &'a Function, graph: &'a CallGraph) -> impl Iterator<Item = (usize, InstId)> + 'a {
    func.all_insts().filter_map(|(_, id)| Some((graph.place_of(func.direct_callee(&func[id])?)?, id)))
}
