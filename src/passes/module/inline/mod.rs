//! Inlining: puts a copy of the callee's body in the place of a call.
//!
//! ```text
//! loop: %n = call @length(%a)               loop: %p = %a
//!       branch (lt %i, %n), body, done  =>        %n = load.i64 [%p + 8]
//!                                                 branch (lt %i, %n), body, done
//! ```
//!
//! The load can now leave the loop. Callees come first, so each is copied with its own calls already inlined and tidied.
//! One run of the pass is one *round*: it decides for the calls that the function has, and not for those that it gains.

mod callee;
mod cost;
mod handlers;
mod splice;

use self::callee::Callee;
use self::cost::{Budget, Site};
use crate::analysis::call_graph::CallGraph;
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{Function, Globals, InstKind};

const SIZE: Setting =
    Setting::number("inline.size", 40, 100_000, "the most instructions that one call outside loops may become");
const ONLY_CALL: Setting =
    Setting::number("inline.only-call", 1000, 100_000, "the same for the only call of an internal function");

pub(crate) const PASS: Pass = Pass::of_module("inline", "puts the bodies of functions in the place of their calls")
    .with_settings(&[SIZE, ONLY_CALL]);

/// Why a call stays: a code, and words.
type Refusal = (&'static str, &'static str);

/// What the inliner keeps from one function to the next.
pub(crate) struct Inliner {
    is_finished: Vec<bool>,
    /// What is known about each finished function, once a call of it has been looked at.
    callees: Vec<Option<Callee>>,
    /// If not, only what is asked for or saves code is inlined.
    may_grow: bool,
    /// That of the function whose rounds are under way.
    budget: Option<Budget>,
}

impl Inliner {
    pub(crate) fn new(functions: usize, may_grow: bool) -> Inliner {
        let callees = std::iter::repeat_with(|| None).take(functions).collect();
        Inliner { is_finished: vec![false; functions], callees, may_grow, budget: None }
    }

    /// Says that a function will not change again, and so may be inlined.
    pub(crate) fn finish(&mut self, place: usize) {
        self.is_finished[place] = true;
        self.budget = None;
    }

    /// Whether it is worth tidying a function for its callers' sake.
    pub(crate) fn may_want(func: &Function, globals: &Globals) -> bool {
        !globals[func.symbol].attributes.no_inline && super::has_known_body(func, globals)
    }

    /// One round in a function. Its own place in `functions` is not looked at.
    pub(crate) fn round(
        &mut self,
        func: &mut Function,
        cx: &mut Context<'_>,
        functions: &[Function],
        graph: &CallGraph,
    ) -> Changed {
        let (mut sites, globals) = (self.sites(func, cx, graph), cx.globals);
        if sites.is_empty() {
            return Changed::Nothing;
        }
        // The hottest calls get the budget first.
        sites.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
        let is_recursive = graph.place_of(func.symbol).is_some_and(|place| graph.cycle_size(place) > 0);
        let budget = self.budget.get_or_insert_with(|| Budget::new(func, is_recursive, self.may_grow));
        let (mut chosen, mut refused) = (Vec::new(), Vec::new());
        let mut personality = func.personality();
        for site in sites {
            let body = &functions[site.callee];
            if !self.is_finished[site.callee] {
                refused.push((site, ("recursive", "it closes a cycle of calls"), None));
                continue;
            }
            let callee = self.callees[site.callee].get_or_insert_with(|| Callee::new(body, globals, cx.target));
            let checked = callee.check_call(body, func, site.call, globals);
            if let Err(why) = checked.and_then(|()| callee.throws.check_call(&func[site.call], personality)) {
                refused.push((site, why, None));
                continue;
            }
            let estimate = cost::estimate(func, cx, &site, callee, body);
            match budget.spend(cx, &site, callee, &estimate) {
                Ok(why) if cx.allow("calls") => {
                    cx.remark(func, || site.remark(Remark::done("inlined", why), func, globals, Some(&estimate)));
                    personality = personality.or(callee.throws.personality);
                    chosen.push(site);
                }
                Ok(_) => {}
                Err(why) => refused.push((site, why, Some(estimate))),
            }
        }
        if chosen.is_empty() {
            // Until now another round might have taken them.
            for (site, (code, why), estimate) in refused {
                cx.remark(func, || site.remark(Remark::declined(code, why), func, globals, estimate.as_ref()));
            }
            return Changed::Nothing;
        }
        let with_callee = |site: &Site| {
            let callee = self.callees[site.callee].as_ref()?;
            Some((site.call, callee.body(&functions[site.callee])))
        };
        splice::inline_all(func, cx, chosen.iter().filter_map(with_callee).collect());
        Changed::ControlFlow
    }

    /// The reachable direct calls of functions that have a body.
    fn sites(&self, func: &Function, cx: &mut Context<'_>, graph: &CallGraph) -> Vec<Site> {
        // The calls in a body that each caller will copy are not the only ones.
        let is_template = cx.globals[func.symbol].attributes.always_inline;
        let copies = graph.place_of(func.symbol).filter(|_| is_template).map_or(1, |place| graph.calls(place).max(1));
        let mut sites = Vec::new();
        for (block, call) in func.all_insts() {
            let Some(symbol) = func.direct_callee(&func[call]) else { continue };
            let (Some(callee), InstKind::Call(details)) = (graph.place_of(symbol), &func[call].kind) else { continue };
            let attributes = &cx.globals[symbol].attributes;
            // Most calls in optimised input end here, before any analysis is made.
            if attributes.no_inline && !cx.wants_remarks() || !cx.flow(func).cfg.is_reachable(block) {
                continue;
            }
            let flow = cx.flow(func);
            let frequencies = cx.frequencies(func);
            let header = flow.loops.loop_of(block).map(|id| flow.loops.header(id));
            sites.push(Site {
                call,
                callee,
                frequency: frequencies.block(block),
                header,
                share: frequencies.block(block) / header.map_or(1.0, |header| frequencies.block(header)),
                calls: graph.calls(callee) * copies,
                is_forced: details.always_inline || attributes.always_inline,
                is_hinted: attributes.inline_hint,
                is_only_call: !is_template && graph.is_only_called(callee) && graph.calls(callee) == 1,
            });
        }
        sites
    }
}
