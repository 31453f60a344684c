//! The record of a decision. The log, `--remarks`, `explain` and the report all read these.

use std::fmt;

use crate::rtl::{BlockId, Function, Globals, InlinedCall, InstId, Origin};

/// What became of a chance to optimise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It was taken.
    Done,
    /// It was not.
    Declined,
    /// This is a finding, not a decision.
    Note,
}

/// A loop, as it was when a remark was made.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoopSite {
    /// Its header, which a later pass may delete.
    pub header: BlockId,
    /// The header's name.
    pub name: String,
    /// The first source position in the header.
    pub origin: Origin,
    /// The [calls](Function::inlined_calls) that brought that position into the function.
    pub inlined: Vec<InlinedCall>,
}

/// An instruction, as it was when a remark was made.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InstSite {
    /// The instruction, which a later pass may delete.
    pub id: InstId,
    /// Its RTL text.
    pub text: String,
    /// Where it came from.
    pub origin: Origin,
    /// The [calls](Function::inlined_calls) that brought it into the function.
    pub inlined: Vec<InlinedCall>,
}

impl InstSite {
    /// Records an instruction as it is now.
    pub fn new(func: &Function, globals: &Globals, id: InstId) -> InstSite {
        let origin = func[id].origin;
        InstSite { id, text: func.show(globals, id).to_string(), origin, inlined: func.inlined_calls(origin).to_vec() }
    }
}

/// One invariant in a [`Choice`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChoiceNode {
    /// The instruction.
    pub inst: InstSite,
    /// Cost per trip that hoisting it saves.
    pub saving: f64,
    /// The nodes that it needs.
    pub dependencies: Vec<usize>,
    /// Whether it left the loop.
    pub hoisted: bool,
}

/// The registers of one class that a loop needs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClassPressure {
    /// The class's name.
    pub class: String,
    /// How many it has.
    pub available: u32,
    /// How many the loop needed before.
    pub before: u32,
    /// How many it needs now.
    pub after: u32,
}

/// What `licm` weighed in one loop.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// The dependence graph of the invariants.
    pub nodes: Vec<ChoiceNode>,
    /// Pressure per class.
    pub pressure: Vec<ClassPressure>,
}

/// One decision of one pass, with its reason.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remark {
    /// The pass.
    pub pass: &'static str,
    /// The function's name.
    pub function: String,
    /// Whether instructions had been selected.
    pub late: bool,
    /// What became of it.
    pub verdict: Verdict,
    /// The kind of action or reason, for programs: `hoisted`, `may-alias`.
    pub code: &'static str,
    /// The action or reason, for people.
    pub message: String,
    /// The loop concerned.
    pub site: Option<LoopSite>,
    /// The instruction concerned.
    pub inst: Option<InstSite>,
    /// The instruction that stood in the way.
    pub culprit: Option<InstSite>,
    /// Named numbers behind the decision, such as `gain` and `price`.
    pub figures: Vec<(&'static str, f64)>,
    /// The graph and pressure behind a choice of invariants.
    pub choice: Option<Box<Choice>>,
}

impl Remark {
    fn new(verdict: Verdict, code: &'static str, message: String) -> Remark {
        Remark {
            pass: "",
            function: String::new(),
            late: false,
            verdict,
            code,
            message,
            site: None,
            inst: None,
            culprit: None,
            figures: Vec::new(),
            choice: None,
        }
    }

    /// Says what was done.
    pub fn done(code: &'static str, message: impl Into<String>) -> Remark {
        Remark::new(Verdict::Done, code, message.into())
    }

    /// Says why something was not done.
    pub fn declined(code: &'static str, message: impl Into<String>) -> Remark {
        Remark::new(Verdict::Declined, code, message.into())
    }

    /// Says what was found.
    pub fn note(code: &'static str, message: impl Into<String>) -> Remark {
        Remark::new(Verdict::Note, code, message.into())
    }

    /// Names the loop, by its header.
    #[must_use]
    pub fn in_loop(self, func: &Function, header: BlockId) -> Remark {
        let origin = func[header].insts.iter().map(|&inst| func[inst].origin).find(|origin| origin.line != 0);
        let name = func[header].name.as_deref().unwrap_or_default().to_owned();
        let origin = origin.unwrap_or_default();
        Remark { site: Some(LoopSite { header, name, origin, inlined: func.inlined_calls(origin).to_vec() }), ..self }
    }

    /// Names the instruction concerned.
    #[must_use]
    pub fn about(self, func: &Function, globals: &Globals, inst: InstId) -> Remark {
        Remark { inst: Some(InstSite::new(func, globals, inst)), ..self }
    }

    /// Names the instruction that stood in the way.
    #[must_use]
    pub fn blaming(self, func: &Function, globals: &Globals, culprit: InstId) -> Remark {
        Remark { culprit: Some(InstSite::new(func, globals, culprit)), ..self }
    }

    /// Adds a named number.
    #[must_use]
    pub fn figure(mut self, name: &'static str, value: impl Into<f64>) -> Remark {
        self.figures.push((name, value.into()));
        self
    }
}

impl fmt::Display for Remark {
    /// One line, as in the log.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.pass, self.function.escape_debug())?;
        if let Some(site) = &self.site {
            write!(out, ", loop {}", site.name.escape_debug())?;
        }
        write!(out, ": {}", self.code)?;
        if let Some(inst) = &self.inst {
            write!(out, " `{}`", inst.text)?;
        }
        write!(out, ": {}", self.message)?;
        if let Some(culprit) = &self.culprit {
            write!(out, " (`{}`)", culprit.text)?;
        }
        self.figures.iter().try_for_each(|(name, value)| write!(out, ", {name} {}", (value * 100.0).round() / 100.0))
    }
}
