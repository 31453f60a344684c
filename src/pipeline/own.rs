//! An embedder's own passes, and their places in the schedule.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::driver::{Compilation, Observer, Run, Stop};
use super::{Error, Form, Level, Options, PASSES, SCHEDULE, Stage};
use crate::passes::machine::select;
use crate::passes::scalar::{copy_prop, flatten};
use crate::passes::{Changed, Context, Pass, Setting};
use crate::rtl::{Function, Module};

type Work = dyn Fn(&mut Function, &mut Context<'_>) -> Changed + Send + Sync;

/// A pass of your own, which may hold state. [`Options::add_pass`] gives it a place.
///
/// Its clones share the state. With [several threads](Options::threads) it runs on several functions at once, in no
/// fixed order, so what it changes goes in a `Mutex` or an atomic.
///
/// ```
/// use std::sync::{Arc, Mutex};
///
/// use loophoist::passes::Changed;
/// use loophoist::pipeline::{Anchor, OwnPass};
/// use loophoist::prelude::*;
///
/// let sizes = Arc::new(Mutex::new(Vec::new()));
/// let seen = sizes.clone();
/// let measure = OwnPass::new("measure", "notes the size of each function", move |func, _| {
///     seen.lock().unwrap().push(func.inst_count());
///     Changed::Nothing
/// });
/// let mut options = Options::default();
/// options.add_pass(Anchor::after("licm"), measure)?;
///
/// let mut module = loophoist::rtl::parse("rtl 1\nfunction @f(%x:i32) -> i32 {\n  return %x\n}")?;
/// optimise(&mut module, &Target::builtin("x86_64")?, &options)?;
/// assert_eq!(*sizes.lock().unwrap(), [1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct OwnPass {
    pass: Pass,
    work: Arc<Work>,
}

// The options may be used across `catch_unwind`, whatever passes they hold.
impl UnwindSafe for OwnPass {}
impl RefUnwindSafe for OwnPass {}

impl fmt::Debug for OwnPass {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("OwnPass").field(&self.pass.name).finish()
    }
}

impl OwnPass {
    /// A pass that runs `work` on each function. That must take any function that verifies, leave one that does, and
    /// return what it changed.
    pub fn new(
        name: &'static str,
        summary: &'static str,
        work: impl Fn(&mut Function, &mut Context<'_>) -> Changed + Send + Sync + 'static,
    ) -> OwnPass {
        // The driver finds the work by the name, so this runs only if the pass is taken out of its options.
        let stray = |_: &mut Function, cx: &mut Context<'_>| {
            cx.fail("it runs only under the options that it was added to");
            Changed::Nothing
        };
        OwnPass { pass: Pass::new(name, summary, stray), work: Arc::new(work) }
    }

    /// The same pass with these [settings](Pass::settings), which [`Options::set`] then knows.
    #[must_use]
    pub fn with_settings(self, settings: &'static [Setting]) -> OwnPass {
        OwnPass { pass: self.pass.with_settings(settings), ..self }
    }

    /// The same pass, [for loops only](Pass::on_loops).
    #[must_use]
    pub fn for_loops(self) -> OwnPass {
        OwnPass { pass: self.pass.for_loops(), ..self }
    }

    /// The same pass, [assuming that calls return once](Pass::assumes_single_return).
    #[must_use]
    pub fn assuming_single_return(self) -> OwnPass {
        OwnPass { pass: self.pass.assuming_single_return(), ..self }
    }

    /// The same pass, [keeping instructions legal](Pass::keeps_legal).
    #[must_use]
    pub fn keeping_legal(self) -> OwnPass {
        OwnPass { pass: self.pass.keeping_legal(), ..self }
    }
}

impl From<Pass> for OwnPass {
    fn from(pass: Pass) -> OwnPass {
        OwnPass { pass, work: Arc::new(pass.run) }
    }
}

/// A place for an [`OwnPass`]. The pass runs there once on each function, at every level, even where the stage beside
/// it is skipped or disabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor(Spot);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spot {
    Start,
    Beside { name: &'static str, is_after: bool, skip: usize },
    End,
}

impl Anchor {
    /// On the functions as they were given, before inlining, and before anything is inferred from their bodies. So
    /// only here may a pass add effects, as one does that lowers or instruments.
    pub const START: Anchor = Anchor(Spot::Start);
    /// After all else. If [a backend follows](Options::select), the function is selected before, and again if need be.
    pub const END: Anchor = Anchor(Spot::End);

    /// Before the first [stage](Stage) that has the pass with this name among its [passes](Stage::passes).
    pub const fn before(name: &'static str) -> Anchor {
        Anchor(Spot::Beside { name, is_after: false, skip: 0 })
    }

    /// After that stage, and its follow-up. After a pass on the whole module, such as `inline`, is after them all.
    pub const fn after(name: &'static str) -> Anchor {
        Anchor(Spot::Beside { name, is_after: true, skip: 0 })
    }

    /// The same beside a later stage that has the pass, with the first as 0. It does not move the start or the end.
    #[must_use]
    pub const fn nth(self, skip: usize) -> Anchor {
        match self.0 {
            Spot::Beside { name, is_after, .. } => Anchor(Spot::Beside { name, is_after, skip }),
            _ => self,
        }
    }

    fn turn(self, stages: &[Stage]) -> Result<Turn, String> {
        let Spot::Beside { name, is_after, skip } = self.0 else {
            return Ok(if self == Anchor::START { Turn::Start } else { Turn::End });
        };
        if skip == 0 && PASSES.iter().any(|pass| pass.on_module && pass.name == name) {
            return Ok(if is_after { Turn::AfterModule } else { Turn::Start });
        }
        let hosts = (0..stages.len()).filter(|&index| stages[index].passes.iter().any(|pass| pass.name == name));
        match (hosts.clone().nth(skip), hosts.count()) {
            (Some(index), _) => Ok(if is_after { Turn::After(index) } else { Turn::Before(index) }),
            (None, 0) => Err(format!("no stage has `{name}`")),
            (None, count) => Err(format!("the stages that have `{name}` are numbered 0 to {}", count - 1)),
        }
    }
}

/// An anchor in one schedule.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    Start,
    AfterModule,
    Before(usize),
    After(usize),
    End,
}

/// The passes that are to run, each at its turn.
pub(super) type Turns<'a> = [(Turn, &'a Pass)];

/// Passes of your own.
impl Options {
    /// Adds a pass, after any that are at this anchor already. A clone of it may be added at another.
    ///
    /// From then on these options know its name, as do file tests and checks that are given them. If
    /// [`Options::passes`] lists the passes, it runs only where [`Options::only`] has put it among them.
    pub fn add_pass(&mut self, anchor: Anchor, pass: impl Into<OwnPass>) -> Result<(), Error> {
        let own = pass.into();
        let name = own.pass.name;
        let is_clone = self.own_pass(name).is_some_and(|other| Arc::ptr_eq(&other.work, &own.work));
        if !is_clone && self.known_passes().any(|pass| pass.name == name) {
            return Err(Error::OwnPass { name, cause: "another pass has that name".into() });
        }
        if let Spot::Beside { name, .. } = anchor.0
            && !self.stages().iter().flat_map(|stage| stage.passes).any(|pass| pass.name == name)
        {
            self.find_pass(name)?;
        }
        anchor.turn(self.stages()).map_err(|cause| Error::OwnPass { name, cause })?;
        self.own.push((anchor, own));
        Ok(())
    }

    /// The passes that were added, with repeats.
    pub(crate) fn own_passes(&self) -> impl Iterator<Item = &Pass> + Clone {
        self.own.iter().map(|(_, own)| &own.pass)
    }

    pub(crate) fn known_passes(&self) -> impl Iterator<Item = &Pass> + Clone {
        PASSES.iter().chain(self.own_passes())
    }

    /// The passes that may run.
    pub(crate) fn candidates(&self) -> impl Iterator<Item = &Pass> {
        let unlisted = self.passes.is_none().then(|| self.known_passes());
        self.passes.iter().flatten().chain(unlisted.into_iter().flatten())
    }

    pub(super) fn stages(&self) -> &[Stage] {
        self.schedule.as_deref().unwrap_or(SCHEDULE)
    }

    /// Runs a pass's own function, or the closure that was added under its name.
    pub(super) fn work(&self, pass: &Pass, func: &mut Function, cx: &mut Context<'_>) -> Changed {
        match self.own_pass(pass.name) {
            Some(own) => (own.work)(func, cx),
            None => (pass.run)(func, cx),
        }
    }

    fn own_pass(&self, name: &str) -> Option<&OwnPass> {
        self.own.iter().map(|(_, own)| own).find(|own| own.pass.name == name)
    }

    /// It fails if the schedule has lost an anchor since its pass was added.
    pub(super) fn turns(&self) -> Result<Vec<(Turn, &Pass)>, Stop> {
        let enabled = self.own.iter().filter(|(_, own)| self.passes.is_none() && !self.disables(&own.pass));
        let turns = enabled.map(|(anchor, OwnPass { pass, .. })| match anchor.turn(self.stages()) {
            Ok(turn) => Ok((turn, pass)),
            Err(cause) => Err(Stop::Failed(Error::OwnPass { name: pass.name, cause })),
        });
        turns.collect()
    }
}

impl Compilation<'_> {
    pub(super) fn own_passes_at_start(
        &mut self,
        module: &mut Module,
        observer: &mut Option<Observer<'_>>,
    ) -> Result<(), Stop> {
        let turns = self.options.turns()?;
        if turns.iter().all(|&(turn, _)| turn != Turn::Start) {
            return Ok(());
        }
        module.functions.iter_mut().enumerate().try_for_each(|(index, func)| {
            self.on_function(&module.globals, index, func, observer, |run| {
                run.own_passes(&turns, Turn::Start, Form::Any)
            })
        })
    }
}

impl Run<'_, '_> {
    /// Runs those whose turn it is, between stages that keep this form. Their state may have changed, so they run even
    /// on a function that is as they left it.
    pub(super) fn own_passes(&mut self, turns: &Turns<'_>, now: Turn, form: Form) -> Result<(), Stop> {
        for (_, pass) in turns.iter().filter(|&&(turn, _)| turn == now) {
            // At the lower levels the stage that selects is skipped.
            if form == Form::Selected && self.options.select && !self.func.selected {
                self.pass(&select::PASS)?;
            }
            if self.pass(pass)? && self.options.level > Level::O0 {
                self.passes(match form {
                    Form::Flat => &[flatten::PASS],
                    Form::Split => &[flatten::PASS, copy_prop::PASS],
                    Form::Any | Form::Selected => &[],
                })?;
            }
        }
        Ok(())
    }
}
