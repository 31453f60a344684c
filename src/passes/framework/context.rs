//! What a pass is given besides its function: the target, settings, cached analyses, and places
//! for statistics and remarks.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cache::Cache;
use super::claim::{Claims, Reordering};
use crate::cfg::{Flow, LoopForm, canonicalise_loops};
use crate::dataflow::Chains;
use crate::passes::{Changed, Pass, Remark, Setting, Settings};
use crate::rtl::{Function, Globals};
use crate::target::Target;

/// How often each pass made each kind of transformation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    counts: BTreeMap<(&'static str, &'static str), u64>,
}

impl Statistics {
    /// The pass, kind and count of each row, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
        self.counts.iter().map(|(&(pass, kind), &count)| (pass, kind, count))
    }

    /// How many transformations of any kind a pass made.
    pub fn total(&self, pass: &str) -> u64 {
        self.iter().filter(|row| row.0 == pass).map(|row| row.2).sum()
    }

    pub(crate) fn add(&mut self, pass: &'static str, kind: &'static str, count: u64) {
        *self.counts.entry((pass, kind)).or_default() += count;
    }
}

/// What a pass does to one function, with whatever it knows of the module.
pub(crate) type Work<'a> = &'a mut dyn FnMut(&mut Function, &mut Context<'_>) -> Changed;

/// The surroundings of the passes on one function.
#[derive(Debug)]
pub struct Context<'a> {
    /// The machine.
    pub target: &'a Target,
    /// The module's symbols and types.
    pub globals: &'a Globals,
    /// Whether code must not grow, as under `-Os`.
    pub for_size: bool,
    settings: &'a Settings,
    pass: &'static str,
    pub(super) cache: Cache,
    /// What the running pass has changed, and how much of that was more than giving loops their form.
    changed: Changed,
    reported: Changed,
    tally: Vec<(&'static str, u64)>,
    growth_left: Option<usize>,
    pub(crate) transformations_left: u64,
    pub(crate) keeps_remarks: bool,
    /// Whether whoever gets the result has asked for all that the target can do: SIMD, and fused arithmetic.
    pub(crate) has_chosen_cpu: bool,
    /// Whether the result is for our own backend, which takes pools and calls of the C library.
    pub(crate) backend_follows: bool,
    /// Whether the module defines one of the library's functions on blocks of memory, which any function may serve.
    pub(crate) defines_library: bool,
    pub(crate) remarks: Vec<Remark>,
    /// Those of the latest pass, if anyone is watching.
    pub(crate) claims: Option<Vec<Claims>>,
    pub(crate) statistics: Statistics,
    pub(crate) failure: Option<String>,
}

impl<'a> Context<'a> {
    /// The most by which the cloning passes together may grow a function.
    pub(crate) const GROWTH: Setting =
        Setting::number("growth", 10, 100_000, "by how many percent cloning may grow a function, beyond a small base");

    /// Whether type tags may tell accesses apart.
    pub(crate) const ALIAS_TYPES: Setting = Setting::flag("alias.types", true, "let type tags tell accesses apart");

    /// A context for one function.
    pub fn new(target: &'a Target, globals: &'a Globals, settings: &'a Settings) -> Context<'a> {
        Context {
            target,
            globals,
            for_size: false,
            settings,
            pass: "",
            cache: Cache::default(),
            changed: Changed::Nothing,
            reported: Changed::Nothing,
            tally: Vec::new(),
            growth_left: None,
            transformations_left: u64::MAX,
            keeps_remarks: false,
            has_chosen_cpu: true,
            backend_follows: false,
            defines_library: false,
            remarks: Vec::new(),
            claims: None,
            statistics: Statistics::default(),
            failure: None,
        }
    }

    /// A context for trying edits on a copy of the function. What it records is thrown away.
    pub(crate) fn scratch(&self) -> Context<'a> {
        Context {
            for_size: self.for_size,
            has_chosen_cpu: self.has_chosen_cpu,
            ..Context::new(self.target, self.globals, self.settings)
        }
    }

    /// Runs a pass if it applies to the function, and drops the analyses that it outdates.
    pub fn run(&mut self, pass: &Pass, func: &mut Function) -> Changed {
        self.run_as(pass, func, &mut |func, cx| (pass.run)(func, cx))
    }

    /// The same, with `work` in place of the pass's own function.
    pub(crate) fn run_as(&mut self, pass: &Pass, func: &mut Function, work: Work<'_>) -> Changed {
        (self.pass, self.changed, self.reported) = (pass.name, Changed::Nothing, Changed::Nothing);
        if !self.applies(pass, func) {
            return Changed::Nothing;
        }
        let reported = work(func, self);
        self.reported = self.reported.max(reported);
        self.changed = self.changed.max(reported);
        self.cache.end_pass(func, reported);
        func.selected &= pass.keeps_legal || self.changed == Changed::Nothing;
        for (kind, count) in self.tally.drain(..) {
            self.statistics.add(pass.name, kind, count);
        }
        self.changed
    }

    fn applies(&mut self, pass: &Pass, func: &Function) -> bool {
        if pass.on_lanes && !func.has_lane_regs() || pass.on_loops && self.flow(func).loops.is_empty() {
            return false;
        }
        // The chains know without a search.
        let returns_twice =
            || self.cached_chains().map_or_else(|| func.calls_returns_twice(), Chains::calls_returns_twice);
        if pass.assumes_single_return && returns_twice() {
            self.remark(func, || Remark::declined("returns-twice", "the function has a call that may return twice"));
            return false;
        }
        true
    }

    /// What the latest pass has reported so far. A pass of several steps ends by returning this.
    pub(crate) fn reported(&self) -> Changed {
        self.reported
    }

    /// Reports a change in the middle of a pass, so that analyses asked for later are fresh. It counts
    /// as part of what the pass returns.
    pub fn invalidate(&mut self, changed: Changed) {
        self.reported = self.reported.max(changed);
        self.changed = self.changed.max(changed);
        self.cache.invalidate(changed);
    }

    /// The control-flow analyses, once loops have been given this form where they can have it.
    pub(crate) fn loops_in_form(&mut self, func: &mut Function, form: LoopForm) -> Arc<Flow> {
        let flow = self.flow(func);
        if canonicalise_loops(func, &flow, form) {
            self.changed = Changed::ControlFlow;
            self.cache.invalidate(Changed::ControlFlow);
        }
        self.flow(func)
    }

    /// Whether a pass may bring SIMD values into this function.
    pub(crate) fn allows_simd(&self, func: &Function) -> bool {
        let attributes = &self.globals[func.symbol].attributes;
        // A vector is aligned only as its elements are.
        self.has_chosen_cpu && self.target.simd_bytes() > 0 && !attributes.no_implicit_float && !attributes.strict_align
    }

    /// The value of a setting; for a choice, the index of its word.
    pub fn setting(&self, setting: &Setting) -> u64 {
        self.settings.get(setting)
    }

    /// Whether a flag is on.
    pub fn flag(&self, setting: &Setting) -> bool {
        self.setting(setting) != 0
    }

    /// Call just before each transformation, and leave it out on `false`. This counts it in the
    /// statistics and against `limit`.
    #[inline]
    pub fn allow(&mut self, kind: &'static str) -> bool {
        let allowed = self.transformations_left > 0;
        if allowed {
            self.transformations_left -= 1;
            self.count(kind, 1);
        }
        allowed
    }

    /// Counts work that `limit` must not stop, or the parts of one transformation.
    pub fn count(&mut self, kind: &'static str, count: u64) {
        match self.tally.iter_mut().find(|row| row.0 == kind) {
            Some(row) => row.1 += count,
            None if count > 0 => self.tally.push((kind, count)),
            None => {}
        }
    }

    /// How many more instructions cloning may add to this function.
    pub fn growth_left(&mut self, func: &Function) -> usize {
        const BASE: usize = 400;
        // Past this size a function gains no more room, which bounds compile time.
        const LARGEST_COUNTED: usize = 2500;
        let percent = self.setting(&Self::GROWTH) as usize;
        let share = func.inst_count().min(LARGEST_COUNTED) * percent / 100;
        *self.growth_left.get_or_insert(if self.for_size || percent == 0 { 0 } else { BASE + share })
    }

    /// Takes `added` instructions from the growth budget, if it has that many.
    pub fn spend_growth(&mut self, func: &Function, added: usize) -> bool {
        let left = self.growth_left(func).checked_sub(added);
        self.growth_left = left.or(self.growth_left);
        left.is_some()
    }

    /// Whether remarks are kept or logged.
    #[inline]
    pub fn wants_remarks(&self) -> bool {
        self.keeps_remarks || log::max_level() >= log::Level::Debug
    }

    /// Records and logs a decision. `make` runs only if remarks are wanted.
    #[inline]
    pub fn remark(&mut self, func: &Function, make: impl FnOnce() -> Remark) {
        if self.wants_remarks() {
            self.record(func, make());
        }
    }

    #[cold]
    fn record(&mut self, func: &Function, mut remark: Remark) {
        remark.pass = self.pass;
        remark.function = self.globals[func.symbol].name().to_owned();
        remark.late = func.selected;
        log::debug!(target: &format!("loophoist::passes::{}", self.pass.replace('-', "_")), "{remark}");
        if self.keeps_remarks {
            self.remarks.push(remark);
        }
    }

    /// Hands over claims about a function that has their guards, and still has the code that they reorder.
    pub(crate) fn claim(&mut self, func: &Function, reorderings: Vec<Reordering>) {
        if let Some(claims) = &mut self.claims
            && !reorderings.is_empty()
        {
            claims.push(Claims { func: func.clone(), reorderings });
        }
    }

    /// Says that the function cannot be compiled, and why. The pipeline stops after this pass.
    pub fn fail(&mut self, cause: impl Into<String>) {
        self.failure.get_or_insert(cause.into());
    }
}
