//! Runs once what `licm` cannot move: invariant regions, such as whole inner loops, and invariants that may fail
//! and stand behind a test.
//!
//! ```text
//! loop:  branch (odd %x), then, next      search:  branch (odd %x), first, skip
//! then:  %k = load [%p]                   skip:    branch (more), search, done
//!        %s = add %s, %k                  first:   %k = load [%p]
//! next:  branch (more), loop, done        loop:    branch (odd %x), then, next
//!                                         then:    %s = add %s, %k
//!                                         next:    branch (more), loop, done
//! ```
//!
//! [`parts`] finds the candidates, and [`plan`] picks the first that applies of the three ways in [`rewrite`]:
//!
//! 1. A division gets a divisor that cannot fail, and is simply hoisted.
//! 2. If a trip has no effect before it gets to the part, it can be begun again. The part then runs before the loop,
//!    after a search for the first trip that needs it, as above. The search is no loop if every trip does.
//! 3. Otherwise the part stays where it is, and a flag skips it after the first time.
//!
//! The last two run nothing that the program would not have, so they need no proof of safety.

mod accumulator;
mod parts;
mod plan;
mod rewrite;

use self::parts::Part;
use self::plan::Planner;
use crate::analysis::induction::Emitter;
use crate::cfg::LoopForm;
use crate::passes::loops::body::{Body, finish_copying};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Function, IdMap, Inst, InstId, Reg};

pub(crate) const REGIONS: Pass =
    Pass::new("hoist-regions", "runs invariant inner loops once", |func, cx| run(func, cx, Scope::InnerLoops))
        .for_loops()
        .assuming_single_return();

pub(crate) const FIRST_NEED: Pass =
    Pass::new("first-need", "computes guarded invariants once, safely", |func, cx| run(func, cx, Scope::All))
        .for_loops()
        .assuming_single_return();

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    InnerLoops,
    All,
}

/// A part, with what is needed to price and rewrite it.
struct Site {
    /// The block that holds it, or that it follows.
    block: BlockId,
    part: Part,
    /// The instruction that remarks name.
    subject: InstId,
    /// The registers that it sets for the rest of the trip.
    results: Vec<Reg>,
    /// How often it runs each time that the loop is entered, and what one run costs.
    runs: f64,
    cost: f64,
}

/// What is to be done to one loop.
enum Treatment {
    /// Each division, with the preheader that it goes to.
    MakeSafe(Vec<(InstId, BlockId)>),
    Move {
        site: Box<Site>,
        body: Body,
        search: Vec<BlockId>,
    },
    Flag {
        sites: Vec<Site>,
        preheader: BlockId,
    },
}

fn run(func: &mut Function, cx: &mut Context<'_>, scope: Scope) -> Changed {
    let loops = &cx.flow(func).loops;
    if scope == Scope::InnerLoops && loops.all().all(|id| loops.is_innermost(id)) {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let (chains, frequencies, loops) = (cx.chains(func), cx.frequencies(func), &flow.loops);
    let mut planner = Planner::new(func, cx, &flow, &chains, &frequencies);
    // Rewriting a loop outdates the blocks of those around it and in it, which wait for the next run.
    let mut is_taken = IdMap::filled(loops.len(), false);
    let mut treatments = Vec::new();
    for id in loops.all().rev() {
        if !is_taken[id]
            && !loops.holds_irreducible(id)
            && (scope == Scope::All || !loops.is_innermost(id))
            && let Some(treatment) = planner.treat(cx, id, scope)
        {
            loops.ancestors(Some(id)).for_each(|outer| is_taken[outer] = true);
            treatments.push(treatment);
        }
    }
    if treatments.is_empty() {
        return Changed::Nothing;
    }
    treatments.into_iter().for_each(|treatment| treatment.carry_out(func));
    finish_copying(func, cx);
    Changed::ControlFlow
}

impl Treatment {
    fn carry_out(self, func: &mut Function) {
        match self {
            Treatment::MakeSafe(divisions) => {
                for (inst, preheader) in divisions {
                    let Some((dest, division)) = func[inst].as_set() else { continue };
                    let mut emitter = Emitter::new(func[inst].origin);
                    let result = rewrite::safe_division(func, &mut emitter, division);
                    emitter.code.into_iter().for_each(|inst| _ = func.push_before_terminator(preheader, inst));
                    func[inst].kind = Inst::set(dest, result).kind;
                }
            }
            Treatment::Move { site, body, search } => rewrite::move_before_loop(func, &site, &body, &search),
            Treatment::Flag { sites, preheader } => {
                for site in sites.iter().rev() {
                    for inst in rewrite::skip_when_ready(func, site) {
                        func.push_before_terminator(preheader, inst);
                    }
                }
            }
        }
    }
}
