//! Loop-invariant code motion, inner loops first, in four steps: [`detect`] the invariants, [`merge`]
//! equal ones, [`choose`] a set, and [`hoist`] it. After `select`, [`undo`] also brings back into a
//! loop what would be spilled across it.
//!
//! One set of analyses serves the whole function. An instruction that leaves a loop lands among the
//! own blocks of the loop around it, and is looked at again there.

mod ceiling;
mod choose;
mod detect;
mod graph;
mod hoist;
mod inner;
mod merge;
mod parts;
mod places;
mod report;
mod room;
mod undo;
mod values;
mod weigh;

use std::cell::OnceCell;
use std::sync::Arc;

use self::choose::Policy;
use self::places::Places;
use crate::analysis::Frequencies;
use crate::analysis::memory::{Alias, MemoryIndex};
use crate::analysis::must_execute::Certainty;
use crate::cfg::{Flow, LoopForm, LoopId};
use crate::dataflow::{Chains, Liveness};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{BlockId, Function};

const POLICY: Setting =
    Setting::choice("licm.policy", &["cut", "greedy", "all"], "how the invariants to hoist are chosen");

pub(crate) const PASS: Pass = Pass::new("licm", "hoists loop invariants, as far as registers allow", run)
    .with_settings(&[POLICY])
    .for_loops()
    .assuming_single_return()
    .keeping_legal();

/// The analyses of the function. Those made on demand do not depend on the edits made before then.
struct Facts<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    alias: Alias<'a>,
    memory: OnceCell<MemoryIndex<'a>>,
    frequencies: Arc<Frequencies>,
    certainty: OnceCell<Certainty>,
    /// Only where pressure or clobbers matter.
    liveness: Option<Liveness>,
    policy: Policy,
}

/// The loop in hand.
#[derive(Clone, Copy)]
struct Scope {
    id: LoopId,
    header: BlockId,
    preheader: BlockId,
}

/// The work on one function.
struct Motion<'a, 'cx> {
    func: &'a mut Function,
    cx: &'a mut Context<'cx>,
    facts: &'a Facts<'a>,
    places: Places<'a>,
}

impl<'a> Motion<'a, '_> {
    fn memory(&self) -> &'a MemoryIndex<'a> {
        self.facts.memory.get_or_init(|| MemoryIndex::new(self.func, self.facts.alias))
    }

    fn frequencies(&self) -> &'a Frequencies {
        &self.facts.frequencies
    }

    fn certainty(&self) -> &'a Certainty {
        self.facts.certainty.get_or_init(|| Certainty::new(self.func, self.facts.flow))
    }
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let chains = cx.chains(func);
    let policy = match cx.setting(&POLICY) {
        0 if func.selected => Policy::Cut,
        0 => Policy::Free,
        1 => Policy::Greedy,
        _ => Policy::All,
    };
    let facts = Facts {
        flow: &flow,
        chains: &chains,
        alias: cx.alias(&flow, &chains),
        memory: OnceCell::new(),
        frequencies: cx.frequencies(func),
        certainty: OnceCell::new(),
        liveness: (policy == Policy::Cut || func.has_hard_regs() || cx.wants_remarks())
            .then(|| Liveness::new(func, &flow)),
        policy,
    };
    let mut ceiling = ceiling::Ceiling::new(func, cx.target, &flow, &chains);
    let mut scales = weigh::Scales::new(func);
    let mut graph = graph::Graph::default();
    let mut motion = Motion { places: Places::new(func, &flow, &chains), func, cx, facts: &facts };
    for id in flow.loops.all().rev() {
        let header = flow.loops.header(id);
        let Some(preheader) = flow.loops.preheader(motion.func, &flow.cfg, id) else {
            let why = "the loop is entered by an indirect jump, so there is no place before it";
            motion.cx.remark(motion.func, || Remark::declined("no-preheader", why).in_loop(motion.func, header));
            continue;
        };
        let scope = Scope { id, header, preheader };
        motion.detect(scope, &mut graph);
        let mut plan = motion.plan(scope, &graph, &mut scales);
        ceiling.iter_mut().for_each(|ceiling| ceiling.enforce(id, &graph, &mut plan));
        motion.report(scope, &graph, &plan);
        let results = motion.hoist(scope, &graph, &plan.hoisted);
        motion.undo(scope, &plan.undone, &plan.spilled_registers(&results));
        motion.displace(scope, &plan.displaced);
        motion.summarise(scope, &plan, &mut scales);
    }
    Changed::Instructions.when(motion.places.finish(motion.func))
}
