//! Loops that only count the bits of a word become `clz`, `ctz` or `popcount`.
//!
//! ```text
//! loop:  %x = lshr %x, 4                            %bits = sub 32, (clz (or %x, 8))
//!        %n = add %n, 1                     =>      %n = add %n, (lshr (add %bits, 3), 2)
//!        branch (ne %x, 0), loop, done              %x = 0
//! ```
//!
//! [`shifts`] describes the values that move by some bits on each trip, and [`count`] solves an exit test of
//! one for the number of trips. That gives every phi its value on the [last trip](super::last_trip).

mod count;
mod shifts;

use self::count::BitCount;
use self::shifts::{Shifting, Shifts};
use super::last_trip::{Phi, SimpleLoop};
use crate::analysis::induction::{Atoms, Emitter, Form, Induction, Reading, Recurrence};
use crate::analysis::size::block_size;
use crate::cfg::{LoopForm, LoopId};
use crate::passes::loops::body::{Refusal, finish_copying};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, ExprId, Function, Inst, Mode, Op};
use crate::target::Cost;

pub(crate) const PASS: Pass =
    Pass::new("bit-count", "turns loops that count the bits of a word into single operations", run)
        .for_loops()
        .in_family("idiom");

/// The instructions that turn a count of bits into a loop's results.
const ADJUSTMENTS: u32 = 3;

enum Count {
    Bits(BitCount),
    /// A counter ends the loop.
    Known(Form),
}

/// What a phi does from trip to trip.
enum Role {
    Counter(Recurrence),
    Shifted(Shifting),
    /// It flips these bits.
    Toggled(i64),
    /// It loses its lowest bit until it has none, and only the exit test looks at it.
    Emptied,
    /// It adds, or with `xor` flips by, the lowest bit of a shifting word.
    Tally(Op, Shifting),
}

struct CountPlan {
    simple: SimpleLoop,
    count: Count,
    most_back_edges: u64,
    roles: Vec<(Phi, Role)>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.flow(func);
    let has_promise = |func: &Function, block: BlockId| {
        let sources = || func[block].insts.iter().filter_map(|&inst| func[inst].as_set()).map(|(_, src)| src);
        let works_on_bits = |src: ExprId| matches!(func[src].op, Op::Shl | Op::LShr | Op::AShr | Op::And);
        let only_computes = sources().count() + 1 == func[block].insts.len();
        only_computes && sources().all(|src| func.is_speculatable(src)) && sources().any(works_on_bits)
    };
    if !flow.loops.all().any(|id| matches!(*flow.loops.blocks(id), [only] if has_promise(func, only))) {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let chains = cx.chains(func);
    let (mut induction, mut plans) = (cx.induction(func, &flow, &chains), Vec::new());
    for id in flow.loops.all().filter(|&id| has_promise(func, flow.loops.header(id))) {
        let Some(simple) = SimpleLoop::new(func, &flow, id) else { continue };
        let header = simple.body.header;
        match CountPlan::new(func, &mut induction, id, simple).map(|plan| plan.and_then(|it| it.priced(func, cx))) {
            Some(Ok(plan)) if cx.allow("loops") => {
                let names: Vec<String> = plan.operations(func).map(|(op, _)| format!("`{}`", op.name())).collect();
                let message = format!("it only counts bits, as {} does", names.join(" with "));
                cx.remark(func, || Remark::done("bit-count", message).in_loop(func, header));
                plans.push(plan);
            }
            Some(Err(refusal)) => cx.remark(func, || refusal.remark(func, header)),
            _ => {}
        }
    }
    if plans.is_empty() {
        return Changed::Nothing;
    }
    for plan in &plans {
        plan.carry_out(func, &induction.atoms);
    }
    drop(induction);
    finish_copying(func, cx);
    Changed::ControlFlow
}

impl CountPlan {
    /// `None` for a loop that is not about bits at all.
    fn new(
        func: &Function,
        induction: &mut Induction<'_>,
        id: LoopId,
        simple: SimpleLoop,
    ) -> Option<Result<CountPlan, Refusal>> {
        if !simple.work(func).all(|inst| inst.as_plain_set().is_some_and(|(dest, _)| !func[dest].is_hard())) {
            return None;
        }
        let phis = simple.phis(func, induction, id)?;
        let mut shifts = Shifts { func, induction, id, phis: &phis };
        let bits = BitCount::new(&mut shifts, &simple);
        let roles: Vec<Option<Role>> = phis.iter().map(|&phi| role_of(&mut shifts, phi, bits.as_ref())).collect();
        let (count, most_back_edges) = match bits {
            Some(bits) if bits.may_not_end && !func[simple.body.header].hints.must_progress => {
                return Some(Err(Refusal::new("may-not-end", "it counts bits, but for some words it never ends")));
            }
            Some(bits) => (Count::Bits(bits), bits.most_back_edges(func)),
            None if roles.iter().any(|role| matches!(role, Some(Role::Tally(..)))) => {
                let trips = induction.trips(func, id);
                let exit = trips.only_exit()?;
                (Count::Known(exit.exact.clone().filter(|count| !induction.is_expensive(count))?), exit.max)
            }
            None => return None,
        };
        let Some(roles) = roles.into_iter().collect::<Option<Vec<Role>>>() else {
            return Some(Err(Refusal::new("other-work", "it counts bits, but computes more beside")));
        };
        let plan = CountPlan { simple, count, most_back_edges, roles: phis.into_iter().zip(roles).collect() };
        // An arithmetic shift brings in copies of the sign, which are no bits of the word.
        let reads_only_word = |word: &Shifting| {
            let last_bit = most_back_edges.saturating_add(word.offset.into());
            word.op == Op::LShr || last_bit < func[word.base].mode.bits().into() || plan.empties(word)
        };
        let is_exact = plan.tallies().all(reads_only_word);
        is_exact.then_some(Ok(plan))
    }

    fn tallies(&self) -> impl Iterator<Item = &Shifting> {
        self.roles.iter().filter_map(|(_, role)| if let Role::Tally(_, word) = role { Some(word) } else { None })
    }

    /// Whether the loop runs until a tally has seen every set bit of its word.
    fn empties(&self, word: &Shifting) -> bool {
        matches!(&self.count, Count::Bits(bits) if bits.outlasts(word))
    }

    /// The counting operations that replace the loop.
    fn operations<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = (Op, Mode)> + 'a {
        // A count that only tallies need is dead.
        let is_needed = self.roles.iter().any(|(_, role)| matches!(role, Role::Counter(_) | Role::Toggled(_)))
            || self.tallies().next().is_none()
            || !self.tallies().all(|word| self.empties(word));
        let own = match &self.count {
            Count::Bits(bits) if is_needed => Some((bits.operation(), func[bits.word].mode)),
            _ => None,
        };
        own.into_iter().chain(self.tallies().map(|word| (Op::Popcount, func[word.base].mode)))
    }

    /// An instruction always pays, as the loop's last branch is hard to predict. An expansion must be shorter
    /// than a usual run of the loop.
    fn priced(self, func: &Function, cx: &Context<'_>) -> Result<CountPlan, Refusal> {
        let operations = || self.operations(func).map(|(op, mode)| (op, mode.max(Mode::I32)));
        // Some machines count the ones of a word in a vector register.
        if cx.globals[func.symbol].attributes.no_implicit_float && operations().any(|(op, _)| op == Op::Popcount) {
            return Err(Refusal::new(
                "no-instruction",
                "it counts bits, which may take registers that it must not use",
            ));
        } else if operations().all(|(op, mode)| cx.target.has_op(op, mode)) {
            return Ok(self);
        }
        let usual_trips = match &self.count {
            Count::Bits(bits) => bits.usual_trips(func),
            Count::Known(_) => self.most_back_edges.min(Mode::I32.bits().into()) + 1,
        };
        let looping = usual_trips * block_size(func, self.simple.body.header) as u64 * u64::from(Cost::SIMPLE.speed);
        let expansions: u32 = operations().map(|(op, mode)| cx.target.op_cost(op, mode).speed).sum();
        let counting = expansions + ADJUSTMENTS * Cost::SIMPLE.speed;
        if !cx.backend_follows || cx.for_size || u64::from(counting) > looping {
            return Err(Refusal::new("no-instruction", "it counts bits, but the machine has no quicker way"));
        }
        Ok(self)
    }

    fn carry_out(&self, func: &mut Function, atoms: &Atoms) {
        let emitter = &mut Emitter::new(self.simple.body.origin(func));
        let back_edges = match &self.count {
            Count::Bits(bits) => bits.back_edges(func, emitter),
            Count::Known(count) => emitter.form(func, atoms, count, Mode::I64),
        };
        let (mut last_values, mut totals) = (Vec::new(), Vec::new());
        for (phi, role) in &self.roles {
            let last = match role {
                Role::Counter(counter) => phi.counted(func, emitter, atoms, counter, back_edges),
                Role::Shifted(word) => word.after(func, emitter, back_edges, self.most_back_edges),
                Role::Toggled(bits) => {
                    let count = emitter.resized(func, back_edges, func[phi.reg].mode(), false);
                    let is_odd = shifts::with_int(func, emitter, Op::And, count, 1);
                    let flipped = emitter.scaled(func, is_odd, *bits);
                    emitter.binary(func, Op::Xor, flipped, phi.first)
                }
                Role::Emptied => func.int(func[phi.reg].mode(), 0),
                Role::Tally(op, word) => {
                    totals.push((phi.next, self.total(func, emitter, *phi, *op, word, back_edges)));
                    phi.first
                }
            };
            last_values.push(Inst::set(phi.incoming, last));
        }
        emitter.code.append(&mut last_values);
        let block = self.simple.last_trip(func, std::mem::take(&mut emitter.code));
        // A tally is simpler for all trips than for all but the last.
        for inst in func[block].insts.clone() {
            let Some((dest, _)) = func[inst].as_set() else { continue };
            if let Some(&(_, total)) = totals.iter().find(|(next, _)| *next == func.reg(dest)) {
                func[inst].kind = Inst::set(dest, total).kind;
            }
        }
        self.simple.body.enter_at(func, block);
    }

    /// What a tally comes to once the loop has ended.
    fn total(
        &self,
        func: &mut Function,
        emitter: &mut Emitter,
        phi: Phi,
        op: Op,
        word: &Shifting,
        back_edges: ExprId,
    ) -> ExprId {
        let mut bits = word.on_first_trip(func, emitter);
        if !self.empties(word) {
            let above_first = Shifting { base: func.int(func[bits].mode, -2), op: Op::Shl, stride: 1, offset: 0 };
            let unseen = above_first.after(func, emitter, back_edges, self.most_back_edges);
            let seen = shifts::unary(func, emitter, Op::Not, unseen);
            bits = emitter.binary(func, Op::And, bits, seen);
        }
        let bits = emitter.resized(func, bits, func[bits].mode.max(Mode::I32), false);
        let mut count = shifts::unary(func, emitter, Op::Popcount, bits);
        if op == Op::Xor {
            count = shifts::with_int(func, emitter, Op::And, count, 1);
        }
        let count = emitter.resized(func, count, func[phi.reg].mode(), false);
        emitter.binary(func, op, count, phi.first)
    }
}

fn role_of(shifts: &mut Shifts<'_, '_>, phi: Phi, count: Option<&BitCount>) -> Option<Role> {
    if let Some(counter) = shifts.induction.counter(shifts.func, shifts.id, phi.reg, Reading::Wrapping) {
        Some(Role::Counter(counter))
    } else if let Some(word) = shifts.of_phi(phi) {
        Some(Role::Shifted(word))
    } else if let Some(bits) = shifts.toggled_bits(phi) {
        Some(Role::Toggled(bits))
    } else if count.is_some_and(|count| count.empties(phi)) {
        Some(Role::Emptied)
    } else {
        shifts.tally(phi).map(|(op, word)| Role::Tally(op, word))
    }
}
