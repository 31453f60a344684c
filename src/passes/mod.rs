//! The passes, and what one needs in order to be written: a [`Pass`] constant or an
//! [`OwnPass`](crate::pipeline::OwnPass), its [`Setting`]s, and a [`Context`] for analyses, statistics and [`Remark`]s.

pub(crate) mod collector;
mod framework;
pub(crate) mod idiom;
pub(crate) mod lanes;
pub(crate) mod loops;
pub(crate) mod machine;
pub(crate) mod module;
pub(crate) mod motion;
pub(crate) mod nests;
pub(crate) mod scalar;
pub(crate) mod switches;
pub(crate) mod vector;

pub(crate) use framework::claim;
pub(crate) use framework::context::Work;
pub use framework::context::{Context, Statistics};
pub use framework::queries::{Dependence, Overlap};
pub use framework::remark::{Choice, ChoiceNode, ClassPressure, InstSite, LoopSite, Remark, Verdict};
pub(crate) use framework::rule;
pub use framework::setting::{Setting, SettingKind, Settings};
pub use loops::body::Refusal;
pub use loops::{peel, unroll, unswitch};

use crate::rtl::Function;

/// What a pass changed, and so which analyses still hold. A pass reports this by returning it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Changed {
    /// Every analysis holds.
    Nothing,
    /// The blocks and edges are as they were.
    Instructions,
    /// No analysis holds.
    ControlFlow,
}

impl Changed {
    /// This, if `happened`; else nothing.
    #[must_use]
    pub fn when(self, happened: bool) -> Changed {
        if happened { self } else { Changed::Nothing }
    }
}

/// A transformation of one function.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// Its name on the command line.
    pub name: &'static str,
    /// One line about it.
    pub summary: &'static str,
    /// Disabling this name disables the pass too.
    pub family: &'static str,
    /// The options that it reads.
    pub settings: &'static [Setting],
    /// Whether it works on loops only, and so is skipped where there is none.
    pub on_loops: bool,
    /// Whether it works on four-lane registers only, and so is skipped where there is none.
    pub on_lanes: bool,
    /// Whether it needs the whole module. The driver then runs it at its own time, before the functions go their
    /// separate ways, and [`run`](Pass::run) does nothing.
    pub on_module: bool,
    /// Whether it trusts registers to keep their values across calls. It is then skipped in a function with
    /// a call that returns twice, as `setjmp` does, along an edge that no analysis sees.
    pub assumes_single_return: bool,
    /// The passes whose work it does in one sweep. If one is disabled, the others run in its place.
    pub parts: &'static [Pass],
    /// Whether it keeps a [selected](Function::selected) function legal. If not, a change by it
    /// clears that mark.
    pub keeps_legal: bool,
    /// Does the work, on any function that verifies.
    pub run: fn(&mut Function, &mut Context<'_>) -> Changed,
}

impl Pass {
    /// A pass with no settings that may make instructions illegal.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        run: fn(&mut Function, &mut Context<'_>) -> Changed,
    ) -> Pass {
        Pass {
            name,
            summary,
            family: name,
            settings: &[],
            on_loops: false,
            on_lanes: false,
            on_module: false,
            assumes_single_return: false,
            parts: &[],
            keeps_legal: false,
            run,
        }
    }

    /// The name of a pass [on the whole module](Pass::on_module).
    pub(crate) const fn of_module(name: &'static str, summary: &'static str) -> Pass {
        Pass { on_module: true, ..Pass::new(name, summary, |_, _| Changed::Nothing) }
    }

    /// The same pass with these settings.
    #[must_use]
    pub const fn with_settings(self, settings: &'static [Setting]) -> Pass {
        Pass { settings, ..self }
    }

    /// The same pass as a member of a [family](Pass::family).
    #[must_use]
    pub const fn in_family(self, family: &'static str) -> Pass {
        Pass { family, ..self }
    }

    /// The same pass, [for loops only](Pass::on_loops).
    #[must_use]
    pub const fn for_loops(self) -> Pass {
        Pass { on_loops: true, ..self }
    }

    /// The same pass, [assuming that calls return once](Pass::assumes_single_return).
    #[must_use]
    pub const fn assuming_single_return(self) -> Pass {
        Pass { assumes_single_return: true, ..self }
    }

    /// The same pass, [keeping instructions legal](Pass::keeps_legal).
    #[must_use]
    pub const fn keeping_legal(self) -> Pass {
        Pass { keeps_legal: true, ..self }
    }
}
