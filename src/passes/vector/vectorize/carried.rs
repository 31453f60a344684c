//! What each value that one trip hands to the next becomes when trips run side by side.

use super::body::{CarriedValue, LoopBody};
use super::graph::{Graph, Kind, NodeId};
use crate::analysis::facts::Interval;
use crate::analysis::induction::Recurrence;
use crate::rtl::{Cond, Expr, Flags, Function, HashMap, Mode, Op};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// `next = op(value, term)`, for an operation that may be regrouped.
    Reduction(Reduction),
    /// `next` does not depend on the value itself, so each lane takes it from the lane before.
    Previous,
    /// Each lane keeps one of its own, and the [`Contest`] with this index picks a lane at the end.
    Contender(usize),
    /// Anything else: scalar code works through the lanes in order.
    Serial,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Reduction {
    pub(super) op: Op,
    pub(super) flags: Flags,
    pub(super) term: NodeId,
}

/// Values that are all replaced on the trips that meet some condition, as `best` and `index` are in
/// `if (x < best) { best = x; index = i; }`.
pub(super) struct Contest {
    /// The carried value that the condition compares with, and the condition under which a value beats
    /// another. Without one, the last trip that met the condition wins.
    pub(super) leader: Option<(usize, Cond)>,
    /// The carried value that says how late each lane was last replaced. A lone leader needs none if
    /// equal values are identical.
    pub(super) clock: Option<usize>,
    /// Whether the first of equals wins.
    pub(super) keeps_first: bool,
}

pub(super) struct Roles {
    pub(super) of_carried: Vec<Role>,
    pub(super) contests: Vec<Contest>,
    /// A bit for each carried value that is serial.
    pub(super) serial: u32,
    /// Whether a clock counts the trips in 32 bits.
    pub(super) counts_trips: bool,
}

/// A carried value that is kept or replaced: `next = blend(mask, new, value)`, or the other way round.
#[derive(Clone, Copy)]
struct Choice {
    mask: NodeId,
    new: NodeId,
    replaces_where_set: bool,
    gate: Option<Gate>,
    /// Whether the gate counts only where `mask` lets it, and so may be poison elsewhere.
    is_gate_last: bool,
}

/// A further condition of a choice, which reads no carried value: a mask, and whether it must be set.
type Gate = (NodeId, bool);

impl Choice {
    fn is_on_same_trips(self, other: Choice) -> bool {
        (self.mask, self.replaces_where_set, self.gate) == (other.mask, other.replaces_where_set, other.gate)
    }
}

impl Roles {
    /// `observed` has a bit for each carried value that an access depends on. Adds the carried values that
    /// contests need.
    pub(super) fn new(func: &mut Function, body: &mut LoopBody, observed: u32) -> Roles {
        let count = body.carried.len();
        let mut roles =
            Roles { of_carried: vec![Role::Serial; count], contests: Vec::new(), serial: 0, counts_trips: false };
        let needs = transitive_needs(body);
        let readers =
            |index: usize| (0..count).filter(|&other| other != index && needs[other] >> index & 1 != 0).collect();
        let readers: Vec<Vec<usize>> = (0..count).map(readers).collect();
        // A leader takes its followers along, so it comes first.
        let (leaders, others): (Vec<usize>, Vec<usize>) = (0..count).partition(|&index| !readers[index].is_empty());
        for index in leaders.into_iter().chain(others) {
            let is_private = observed >> index & 1 == 0;
            if needs[index] >> index & 1 == 0 {
                roles.of_carried[index] = Role::Previous;
            } else if !is_private || roles.of_carried[index] != Role::Serial {
                continue;
            } else if readers[index].is_empty()
                && let Some(reduction) = find_reduction(func, body, index)
            {
                roles.of_carried[index] = Role::Reduction(reduction);
            } else if readers[index].iter().all(|&other| observed >> other & 1 == 0 && readers[other].is_empty()) {
                roles.find_contest(func, body, index, &readers[index]);
            }
        }
        // What needs a serial value is serial, and so is a contest that has such a member.
        let serial =
            (0..count).filter(|&index| roles.of_carried[index] == Role::Serial).fold(0, |all, index| all | 1 << index);
        let spoilt: Vec<Role> =
            (0..count).filter(|&index| needs[index] & serial != 0).map(|index| roles.of_carried[index]).collect();
        for (index, role) in roles.of_carried.iter_mut().enumerate() {
            let is_in_spoilt_contest = matches!(role, Role::Contender(_)) && spoilt.contains(role);
            if is_in_spoilt_contest || needs.get(index).is_some_and(|needs| needs & serial != 0) {
                *role = Role::Serial;
            }
            roles.serial |= u32::from(*role == Role::Serial) << index;
        }
        roles
    }

    /// Makes a contest of a carried value and those that read it, if they are one.
    fn find_contest(
        &mut self,
        func: &mut Function,
        body: &mut LoopBody,
        index: usize,
        followers: &[usize],
    ) -> Option<()> {
        let own = 1 << index;
        let members = || std::iter::once(&index).chain(followers).copied();
        let group = members().fold(0, |all, member| all | 1 << member);
        let choices: Vec<Choice> =
            followers.iter().map(|&follower| as_choice(body, follower)).collect::<Option<_>>()?;
        let choice = choices.first().copied().or_else(|| as_choice(body, index))?;
        let agrees = |other: &Choice| other.is_on_same_trips(choice) && body.graph[other.new].carried & group == 0;
        if !choices.iter().all(agrees) || body.graph[choice.mask].carried & group & !own != 0 {
            return None;
        }
        let (leader, keeps_first) = if body.graph[choice.mask].carried & own != 0 {
            let (beats, is_strict) = leading_comparison(body, index, choice)?;
            (Some((index, beats)), is_strict)
        } else if followers.is_empty() && body.graph[choice.new].carried & own == 0 {
            (None, false)
        } else {
            return None;
        };
        // A member that is set from a rising counter tells the time already.
        let timekeeper =
            members().find(|&member| leader.is_none_or(|leader| leader.0 != member) && keeps_time(func, body, member));
        let needs_clock = !followers.is_empty()
            || leader.is_none_or(|(_, beats)| zeros_may_tie(func, body, index, beats, keeps_first));
        let choice = Choice { gate: freeze_gate(body, members(), choice.gate), ..choice };
        let mut clock = timekeeper;
        if clock.is_none() && needs_clock {
            self.counts_trips = true;
            self.of_carried.push(Role::Serial);
            clock = Some(add_clock(func, body, choice));
        }
        members().chain(clock).for_each(|member| self.of_carried[member] = Role::Contender(self.contests.len()));
        self.contests.push(Contest { leader, clock, keeps_first });
        Some(())
    }
}

/// For each carried value, a bit for each that its next value depends on, over any number of trips.
fn transitive_needs(body: &LoopBody) -> Vec<u32> {
    let mut needs: Vec<u32> = body.carried.iter().map(|carried| body.graph[carried.next].carried).collect();
    for through in 0..needs.len() {
        let further = needs[through];
        needs.iter_mut().filter(|needs| **needs >> through & 1 != 0).for_each(|needs| *needs |= further);
    }
    needs
}

fn as_blend(graph: &Graph, next: NodeId, old: NodeId) -> Option<Choice> {
    let (mask, new, replaces_where_set) = match graph.operands_of(next, Kind::Blend)? {
        [mask, new, kept] if kept == old => (mask, new, true),
        [mask, kept, new] if kept == old => (mask, new, false),
        _ => return None,
    };
    Some(Choice { mask, new, replaces_where_set, gate: None, is_gate_last: false })
}

/// The gate behind which a carried value is updated, if any, and its next value behind that.
fn behind_gate(body: &LoopBody, index: usize) -> (Option<Gate>, NodeId) {
    let (graph, carried) = (&body.graph, &body.carried[index]);
    match as_blend(graph, carried.next, carried.node) {
        Some(outer) if graph[outer.mask].carried == 0 && graph[outer.new].carried >> index & 1 != 0 => {
            (Some((outer.mask, outer.replaces_where_set)), outer.new)
        }
        _ => (None, carried.next),
    }
}

fn as_choice(body: &LoopBody, index: usize) -> Option<Choice> {
    let (graph, (gate, next)) = (&body.graph, behind_gate(body, index));
    let choice = Choice { gate, ..as_blend(graph, next, body.carried[index].node)? };
    // The gate may also be one half of the mask.
    let is_none = |mask: NodeId| graph.as_constant(mask) == Some(0);
    let halves = match (graph[choice.mask].kind, &graph[choice.mask].operands[..]) {
        _ if gate.is_some() || !choice.replaces_where_set => return Some(choice),
        (Kind::Ring(Op::And), &[a, b]) => [(a, true), (b, true)],
        (Kind::Blend, &[a, b, none]) if is_none(none) => [(a, true), (b, true)],
        (Kind::Blend, &[a, none, b]) if is_none(none) => [(a, false), (b, true)],
        _ => return Some(choice),
    };
    let [mut gate, mut own] = halves.map(|(mask, is_set)| match graph.operands_of(mask, Kind::Ring(Op::Not)) {
        Some([inverse]) => (inverse, !is_set),
        None => (mask, is_set),
    });
    let is_gate_last = graph[gate.0].carried != 0 && graph[choice.mask].kind == Kind::Blend;
    if graph[gate.0].carried != 0 {
        std::mem::swap(&mut gate, &mut own);
    }
    let is_gated = graph[gate.0].carried == 0 && graph[own.0].carried != 0;
    let gated = Choice { mask: own.0, replaces_where_set: own.1, gate: Some(gate), is_gate_last, ..choice };
    Some(if is_gated { gated } else { choice })
}

/// A lane's best lags behind the loop's, so in `x > best && gate` a lane consults the gate on trips on which
/// the loop does not. Any answer will do there, as such an `x` has lost already, but poison will not.
/// Gives such members a frozen gate, and returns the gate that the contest then has.
fn freeze_gate(body: &mut LoopBody, members: impl Iterator<Item = usize>, mut gate: Option<Gate>) -> Option<Gate> {
    for member in members {
        if let Some(choice @ Choice { gate: Some((mask, is_set)), is_gate_last: true, .. }) = as_choice(body, member)
            && !body.graph[mask].is_defined
        {
            let (graph, carried) = (&mut body.graph, &mut body.carried[member]);
            let mask = frozen_mask(graph, mask);
            gate = Some((mask, is_set));
            let [own, open] = [(choice.mask, choice.replaces_where_set), (mask, is_set)]
                .map(|(mask, is_set)| if is_set { mask } else { graph.not(mask) });
            let both = graph.combine(Op::And, own, open);
            let next = graph.blend(graph[carried.node].mode, both, choice.new, carried.node);
            body.of_reg.values_mut().filter(|node| **node == carried.next).for_each(|node| *node = next);
            carried.next = next;
        }
    }
    gate
}

/// A mask that is never poison. A comparison has its operands frozen, so that it keeps their width.
fn frozen_mask(graph: &mut Graph, mask: NodeId) -> NodeId {
    let (node, zero) = (graph[mask].clone(), graph.constant(0));
    let is_signed = |id: &NodeId| graph[*id].range.is_within(Interval::of(node.mode, true));
    let (cond, mode, operands) = match (node.kind, &node.operands[..]) {
        (Kind::Machine(Op::Cmp(cond), _), &[a, b]) => (cond, node.mode, [a, b]),
        (Kind::Ordered(Op::Cmp(cond)), &[a, b]) if [a, b].iter().all(is_signed) => (cond, node.mode, [a, b]),
        (Kind::Ordered(Op::Cmp(Cond::Lt)), &[a, b]) => (Cond::Ltu, node.mode, [a, b]),
        _ => (Cond::Lt, Mode::I32, [mask, zero]),
    };
    let freeze = Expr::new(Op::Freeze, mode, &[]);
    let frozen = operands.map(|id| if graph[id].is_defined { id } else { graph.operation(&freeze, mode, &[id]) });
    graph.comparison(cond, Flags::NONE, mode, frozen)
}

/// If a carried value becomes the least or greatest so far on just the trips that `choice` replaces on:
/// the condition under which one value beats another, and whether an equal one fails to.
fn leading_comparison(body: &LoopBody, index: usize, choice: Choice) -> Option<(Cond, bool)> {
    let (graph, carried) = (&body.graph, &body.carried[index]);
    let (mask, mode) = (&graph[choice.mask], graph[carried.node].mode);
    let (mut cond, flags) = match mask.kind {
        Kind::Ordered(Op::Cmp(Cond::Lt)) => (Cond::Lt, Flags::NONE),
        Kind::Machine(Op::Cmp(cond @ (Cond::FLt | Cond::FLe)), flags) => (cond, flags),
        _ => return None,
    };
    // An unsigned comparison sees both sides through a wrap.
    let unwrapped =
        |id: NodeId| if graph[id].kind == Kind::Wrap && graph[id].mode == mode { graph[id].operands[0] } else { id };
    let place = mask.operands.iter().position(|&operand| unwrapped(operand) == carried.node)?;
    let (old, challenger) = (mask.operands[place], mask.operands[1 - place]);
    let fits = mode.is_float() || graph[challenger].range.is_within(graph[old].range);
    if graph[challenger].carried >> index & 1 != 0 || !fits {
        return None;
    }
    // From here on, the value is replaced where `challenger cond old` holds.
    cond = if place == 0 { cond.swapped() } else { cond };
    cond = if choice.replaces_where_set { cond } else { cond.inverse() };
    let (beats, is_strict) = match (cond, old != carried.node, flags.contains(Flags::NNAN)) {
        (Cond::Lt | Cond::Le, is_unsigned, _) => (if is_unsigned { Cond::Ltu } else { Cond::Lt }, cond == Cond::Lt),
        (Cond::Gt | Cond::Ge, is_unsigned, _) => (if is_unsigned { Cond::Gtu } else { Cond::Gt }, cond == Cond::Gt),
        (Cond::FLt | Cond::FLe, ..) | (Cond::FUlt | Cond::FUle, _, true) => {
            (Cond::FLt, matches!(cond, Cond::FLt | Cond::FUlt))
        }
        (Cond::FGt | Cond::FGe, ..) | (Cond::FUgt | Cond::FUge, _, true) => {
            (Cond::FGt, matches!(cond, Cond::FGt | Cond::FUgt))
        }
        _ => return None,
    };
    let extreme = Kind::Ordered(if matches!(beats, Cond::Lt | Cond::Ltu) { Op::SMin } else { Op::SMax });
    let (gate, next) = behind_gate(body, index);
    let is_extreme = gate == choice.gate
        && graph
            .operands_of(unwrapped(next), extreme)
            .is_some_and(|pair| pair == [old, challenger] || pair == [challenger, old]);
    let is_chosen = as_choice(body, index)
        .is_some_and(|own| own.is_on_same_trips(choice) && unwrapped(own.new) == unwrapped(challenger));
    (is_extreme || is_chosen).then_some((beats, is_strict))
}

/// Whether a carried value is only ever set from a counter that rises, and starts above its first value.
fn keeps_time(func: &Function, body: &LoopBody, index: usize) -> bool {
    let Some(new) = as_choice(body, index).map(|choice| &body.graph[choice.new]) else { return false };
    let (Kind::Counter(counter), Some(first)) = (new.kind, func.as_int(body.carried[index].first)) else {
        return false;
    };
    let (step, all) = (body.counters[counter].step.as_constant().unwrap_or(0), Interval::of(new.mode, true));
    // A step past the top would come back in below the range.
    let cannot_wrap = new.range.most + i128::from(step) - (1 << new.mode.bits()) < new.range.least;
    let has_same_mode = new.mode == body.graph[body.carried[index].node].mode;
    step > 0 && cannot_wrap && has_same_mode && (all.least + 1..new.range.least).contains(&first.into())
}

/// A new carried value: the number of the last trip on which `choice` replaced, or -1.
fn add_clock(func: &mut Function, body: &mut LoopBody, choice: Choice) -> usize {
    let (index, graph) = (body.carried.len(), &mut body.graph);
    body.counters.push(Recurrence { start: 0.into(), step: 1.into() });
    let now = graph.any(Kind::Counter(body.counters.len() - 1), Mode::I32, &[]);
    let node = graph.any(Kind::Carried(index), Mode::I32, &[]);
    let conditions = [(choice.mask, choice.replaces_where_set)].into_iter().chain(choice.gate);
    let next = conditions.fold(now, |new, (mask, where_set)| {
        let [then, otherwise] = if where_set { [new, node] } else { [node, new] };
        graph.blend(Mode::I32, mask, then, otherwise)
    });
    body.carried.push(CarriedValue { node, first: func.int(Mode::I32, -1), next });
    index
}

fn find_reduction(func: &mut Function, body: &mut LoopBody, index: usize) -> Option<Reduction> {
    let (node, next) = (body.carried[index].node, body.carried[index].next);
    let mode = body.graph[node].mode;
    let ops: &[Op] = if mode.is_float() {
        &[Op::FAdd, Op::FMul, Op::FMin, Op::FMax]
    } else {
        &[Op::Add, Op::Mul, Op::And, Op::Or, Op::Xor, Op::SMin, Op::SMax, Op::UMin, Op::UMax]
    };
    ops.iter().find_map(|&op| {
        let graph = &mut body.graph;
        let identity = match identity_of(op, mode) {
            bits if mode.is_float() => graph.any(Kind::Invariant(func.constant(mode, bits)), mode, &[]),
            bits if matches!(op, Op::UMin | Op::UMax) => graph.constant(bits.into()),
            bits => graph.constant(mode.wrap(bits as i64).into()),
        };
        let mut splitter = TermSplitter { graph, index, mode, op, identity, flags: None, terms: HashMap::default() };
        let term = splitter.term(next)?;
        Some(Reduction { op, flags: splitter.flags.unwrap_or_default(), term })
    })
}

/// Whether a leader may have to choose between +0 and -0, which are equal and yet differ.
fn zeros_may_tie(func: &Function, body: &LoopBody, index: usize, beats: Cond, is_strict: bool) -> bool {
    let Some(choice) = as_choice(body, index) else { return false };
    let Kind::Machine(_, flags) = body.graph[choice.mask].kind else { return false };
    let first = func[body.carried[index].first];
    let beats_zero = matches!(first.op, Op::Float(bits) if beats.holds(first.mode, bits, 0));
    let has_one_sign = is_strict && matches!(body.graph[choice.new].kind, Kind::Machine(Op::FAbs, _));
    !(flags.contains(Flags::NSZ) || beats_zero || has_one_sign)
}

/// The bits of the value that changes nothing.
pub(super) fn identity_of(op: Op, mode: Mode) -> u64 {
    let float = |value: f64| if mode == Mode::F32 { (value as f32).to_bits().into() } else { value.to_bits() };
    match op {
        Op::FAdd => float(-0.0),
        Op::FMul => float(1.0),
        Op::FMin | Op::FMax => float(f64::NAN),
        Op::Mul => 1,
        Op::And | Op::UMin => mode.mask(),
        Op::SMin => mode.unsigned(mode.signed_max()),
        Op::SMax => mode.unsigned(mode.signed_min()),
        _ => 0,
    }
}

/// Writes a node as `op(carried value, term)`.
struct TermSplitter<'a> {
    graph: &'a mut Graph,
    index: usize,
    mode: Mode,
    op: Op,
    identity: NodeId,
    /// Those that all the float operations on the way have.
    flags: Option<Flags>,
    /// Both arms of a blend lead to the same earlier nodes, which must not be split once for each way.
    terms: HashMap<NodeId, NodeId>,
}

impl TermSplitter<'_> {
    fn depends(&self, id: NodeId) -> bool {
        self.graph[id].carried >> self.index & 1 != 0
    }

    fn term(&mut self, id: NodeId) -> Option<NodeId> {
        if let Some(&known) = self.terms.get(&id) {
            return Some(known);
        }
        let term = self.split(id)?;
        self.terms.insert(id, term);
        Some(term)
    }

    fn split(&mut self, id: NodeId) -> Option<NodeId> {
        let (node, mode) = (self.graph[id].clone(), self.mode);
        let (is_ordered, is_unsigned) =
            (matches!(self.op, Op::SMin | Op::SMax), matches!(self.op, Op::UMin | Op::UMax));
        let op = match (node.kind, &node.operands[..]) {
            (Kind::Carried(index), _) if index == self.index => return Some(self.identity),
            (Kind::Wrap, &[inner])
                if node.mode == mode && !is_ordered || node.mode > mode && !is_ordered && !is_unsigned =>
            {
                return self.term(inner);
            }
            // A NaN that stands for no change would break the promise that there is none.
            (Kind::Blend, &[mask, then, otherwise])
                if !self.depends(mask) && !matches!(self.op, Op::FMin | Op::FMax) =>
            {
                let (then, otherwise) = (self.term(then)?, self.term(otherwise)?);
                return Some(self.graph.blend(mode, mask, then, otherwise));
            }
            (Kind::Ring(op), [_, _]) if node.mode >= mode => op,
            (Kind::Machine(op, flags), [_, _])
                if flags.contains(Flags::REASSOC) || matches!(op, Op::FMin | Op::FMax) =>
            {
                self.flags = Some(self.flags.map_or(flags, |known| known & flags));
                op
            }
            // Both sides must be read as the reduction reads them.
            (Kind::Ordered(op), [_, _])
                if node
                    .operands
                    .iter()
                    .all(|&each| self.graph[each].range.is_within(Interval::of(mode, is_ordered))) =>
            {
                match (op, is_unsigned) {
                    (Op::SMin, true) => Op::UMin,
                    (Op::SMax, true) => Op::UMax,
                    _ => op,
                }
            }
            _ => return None,
        };
        let is_difference = matches!((op, self.op), (Op::Sub, Op::Add) | (Op::FSub, Op::FAdd));
        let (inner, other) = match node.operands[..] {
            [a, b] if !self.depends(b) && (op == self.op || is_difference) => (a, b),
            [a, b] if !self.depends(a) && op == self.op => (b, a),
            _ => return None,
        };
        let so_far = self.term(inner)?;
        Some(self.join(op, so_far, other))
    }

    fn join(&mut self, op: Op, so_far: NodeId, other: NodeId) -> NodeId {
        let (mode, flags) = (self.mode, self.flags.unwrap_or_default());
        match op {
            Op::Sub if so_far == self.identity => self.graph.ring(Op::Neg, mode, false, &[other]),
            Op::FSub if so_far == self.identity => self.graph.any(Kind::Machine(Op::FNeg, flags), mode, &[other]),
            _ if so_far == self.identity => other,
            _ if mode.is_float() => self.graph.any(Kind::Machine(op, flags), mode, &[so_far, other]),
            Op::SMin | Op::UMin => self.graph.extreme(Op::SMin, mode, so_far, other),
            Op::SMax | Op::UMax => self.graph.extreme(Op::SMax, mode, so_far, other),
            _ => self.graph.ring(op, mode, false, &[so_far, other]),
        }
    }
}
