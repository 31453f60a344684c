//! Loop-invariant code motion: computes once, before a loop, what every trip would compute again.
//!
//! ```text
//!       jump loop                         %x = mul %a, %b
//! loop: %x = mul %a, %b                   jump loop
//!       %y = mul %b, %a        =>   loop: %s = add %s, %x
//!       %s = add %s, %x                   %t = xor %t, %x
//!       %t = xor %t, %y
//! ```
//!
//! Each loop goes through four steps:
//!
//! 1. [`detect`] the instructions that are [invariant](Invariance) and [legal](legality) to move;
//! 2. [`merge`] those that compute the same value;
//! 3. [`choose`] which of them leave;
//! 4. [`hoist`] them to the preheader.
//!
//! The pass runs early, before `select`, and then hoists all that is hotter than the preheader, so that
//! other passes see invariant bounds and bases. It runs again late, when costs are real. A hoisted value
//! needs a register throughout the loop, so the late run weighs [`pressure`], and brings back into the
//! loop what would be spilled.
//!
//! Inner loops come first. What leaves one lands in the loop around it, and is looked at again there.
//! One set of analyses serves all loops, and [`placement`] records what has moved since they were made.

mod choose;
mod detect;
mod hoist;
mod invariants;
mod legality;
mod merge;
mod placement;
mod pressure;
mod register_limit;
mod report;
mod subtrees;

use std::cell::OnceCell;
use std::sync::Arc;

use self::choose::Policy;
use self::invariants::Invariants;
use self::placement::Placement;
use self::pressure::Weigher;
use self::register_limit::RegisterLimit;
use crate::analysis::Frequencies;
use crate::analysis::invariance::Invariance;
use crate::analysis::memory::{MemoryIndex, MemorySsa};
use crate::analysis::must_execute::MustExecute;
use crate::cfg::{Flow, LoopForm, LoopId};
use crate::dataflow::{Chains, Liveness};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{BlockId, Function, Inst};
use crate::target::Target;

const POLICY: Setting =
    Setting::choice("licm.policy", &["cut", "greedy", "all"], "how the invariants to hoist are chosen");

pub(crate) const PASS: Pass = Pass::new("licm", "hoists loop invariants, as far as registers allow", run)
    .with_settings(&[POLICY])
    .for_loops()
    .assuming_single_return()
    .keeping_legal();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let chains = cx.chains(func);
    let loops = loops_inner_first(func, cx, &flow);
    let Some(&first) = loops.first() else { return Changed::Nothing };

    let mut licm = Licm::new(func, cx, &flow, &chains, first);
    let mut limit = RegisterLimit::new(&mut licm);
    let mut weigher = Weigher::if_needed(&mut licm);
    let mut invariants = Invariants::default();
    for current in loops {
        licm.current = current;
        licm.detect_and_merge(&mut invariants);
        if let Some(weigher) = &mut weigher {
            let mut plan = weigher.choose(&mut licm, &invariants);
            limit.enforce(&licm, &invariants, plan.hoisted_mut());
            plan.report(&mut licm, &invariants);
            let results = licm.hoist(&invariants, plan.hoisted());
            weigher.relieve_pressure(&mut licm, &plan, &results);
        } else {
            let mut chosen = licm.choose_ignoring_pressure(&invariants);
            limit.enforce(&licm, &invariants, &mut chosen);
            licm.hoist(&invariants, &chosen);
        }
    }
    Changed::Instructions.when(licm.placement.finish(licm.func))
}

/// A loop with a preheader: the one block that leads into it.
#[derive(Clone, Copy)]
struct Loop {
    id: LoopId,
    header: BlockId,
    preheader: BlockId,
}

fn loops_inner_first(func: &Function, cx: &mut Context<'_>, flow: &Flow) -> Vec<Loop> {
    let mut found = Vec::new();
    for id in flow.loops.all().rev() {
        let header = flow.loops.header(id);
        if let Some(preheader) = flow.loops.preheader(func, &flow.cfg, id) {
            found.push(Loop { id, header, preheader });
        } else {
            let why = "the loop is entered by an indirect jump, so there is no place before it";
            cx.remark(func, || Remark::declined("no-preheader", why).in_loop(func, header));
        }
    }
    found
}

/// One run of the pass on one function.
struct Licm<'a, 'cx> {
    func: &'a mut Function,
    cx: &'a mut Context<'cx>,
    target: &'a Target,
    policy: Policy,
    /// The loop that every step is about.
    current: Loop,
    placement: Placement<'a>,
    flow: &'a Flow,
    chains: &'a Chains,
    invariance: Invariance<'a>,
    frequencies: Arc<Frequencies>,
    /// Only if the function has hard registers, which an instruction can clobber.
    liveness: Option<Arc<Liveness>>,
    memory_ssa: MemorySsa<'a>,
    /// These two are made on demand. The edits made before then do not affect them.
    memory: OnceCell<MemoryIndex<'a>>,
    must_execute: OnceCell<MustExecute>,
}

impl<'a, 'cx> Licm<'a, 'cx> {
    fn new(func: &'a mut Function, cx: &'a mut Context<'cx>, flow: &'a Flow, chains: &'a Chains, first: Loop) -> Self {
        // Loads and quiet calls count as pure here. `legality` asks what writes their memory.
        let is_pure = |inst: &Inst| inst.effects().is_none_or(|effects| !effects.is_observable());
        Licm {
            target: cx.target,
            policy: Policy::new(cx.setting(&POLICY), func.selected),
            current: first,
            placement: Placement::new(flow, chains),
            flow,
            chains,
            invariance: Invariance::new(func, flow, chains, is_pure),
            frequencies: cx.frequencies(func),
            liveness: func.has_hard_regs().then(|| cx.liveness(func)),
            memory_ssa: cx.memory(func, flow, chains),
            memory: OnceCell::new(),
            must_execute: OnceCell::new(),
            func,
            cx,
        }
    }

    fn memory(&self) -> &MemoryIndex<'a> {
        self.memory.get_or_init(|| self.memory_ssa.index(self.func))
    }

    fn must_execute(&self) -> &MustExecute {
        self.must_execute.get_or_init(|| MustExecute::new(self.func, self.flow))
    }

    /// The blocks of the loop that are in no inner loop.
    fn own_blocks(&self) -> impl Iterator<Item = BlockId> + use<'a> {
        self.flow.loops.own_blocks(self.current.id)
    }

    fn cost(&self, inst: &Inst) -> u32 {
        self.target.inst_cost(self.func, self.cx.globals, inst).speed
    }

    /// Whether the function may hold this instruction: after `select`, whether the target has it.
    fn is_legal(&self, inst: &Inst) -> bool {
        !self.func.selected || self.target.is_legal(self.func, self.cx.globals, inst)
    }
}
