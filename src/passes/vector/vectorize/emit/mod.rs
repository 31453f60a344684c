//! The code for one group of trips, at one width. It goes into no block: it is priced first, and most of
//! it is thrown away.
//!
//! A node becomes *parts*: as many registers as its lanes need at the element that it is computed in.
//! With 16-byte registers and 16 trips, bytes are one part and `i32`s are four.

mod carried;
mod lanes;
mod memory;
mod parts;
mod values;

use super::accesses::{AccessPlan, Shape};
use super::body::LoopBody;
use super::carried::Roles;
use super::demand::Demand;
use super::graph::NodeId;
use super::{Obstacle, Study};
use crate::analysis::dependence::Dependences;
use crate::analysis::induction::{Form, Recurrence};
use crate::passes::vector::lower::{Priced, SimdBuilder};
use crate::rtl::{ExprId, HashMap, Mode, Reg};

type Parts = Vec<ExprId>;

/// A node's parts, in the element that it was computed in.
#[derive(Clone)]
struct Computed {
    parts: Parts,
    /// Whether they hold the whole number, and not just the low bits that are wanted.
    is_exact: bool,
}

/// Code for a group, and what it needs from the loop that it goes into.
#[derive(Default)]
pub(super) struct GroupCode {
    /// What runs for each group, the invariant parts included.
    pub(super) body: Vec<Priced>,
    /// What runs after the last.
    pub(super) after: Vec<Priced>,
    pub(super) carried: Vec<CarriedRegister>,
    /// Registers that must be given a recurrence's value on the group's first trip, or an invariant's.
    pub(super) counters: Vec<(Recurrence, Reg)>,
    pub(super) invariants: Vec<(Form, Reg)>,
    /// The leaves that are read afterwards.
    pub(super) results: Vec<ExprId>,
}

/// A register that one group hands to the next.
pub(super) struct CarriedRegister {
    pub(super) reg: Reg,
    pub(super) first: ExprId,
    pub(super) next: ExprId,
}

pub(super) struct Emitter<'a> {
    pub(super) builder: SimdBuilder<'a>,
    body: &'a LoopBody,
    roles: &'a Roles,
    plan: &'a AccessPlan,
    demand: &'a Demand,
    dependences: &'a Dependences<'a>,
    /// How many trips a group makes.
    width: u32,
    /// Whether loads may go past the end of their objects.
    pub(super) is_speculative: bool,
    /// Whether the first lane makes the group's last trip, which saves a loop that runs backwards its permutations.
    pub(super) is_mirrored: bool,
    /// Whether no other group comes before or after it.
    pub(super) is_only_group: bool,
    /// A bit for each carried sum whose register has zeros in all but its first element.
    padded_sums: u32,
    pub(super) code: GroupCode,
    /// The registers that hold the parts of each of the body's inputs.
    pub(super) inputs: Vec<Vec<Reg>>,
    computed: HashMap<NodeId, Computed>,
    resized: HashMap<(NodeId, Mode), Parts>,
    lanes: HashMap<(NodeId, u32), ExprId>,
    /// For each carried value that has any: where its registers start in `code.carried`, and their values.
    registers: HashMap<usize, (usize, Parts)>,
    /// When the latest store ran, by [`AccessPlan::runs_at`].
    last_store: usize,
    /// The first thing that the target lacks.
    obstacle: Option<Obstacle>,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(builder: SimdBuilder<'a>, study: &'a Study<'a>, demand: &'a Demand, width: u32) -> Emitter<'a> {
        let Study { body, roles, plan, dependences, .. } = study;
        let (code, inputs, computed, resized, lanes, registers) = Default::default();
        let (is_speculative, last_store, obstacle) = (false, 0, None);
        Emitter {
            builder,
            body,
            roles,
            plan,
            demand,
            dependences,
            width,
            is_speculative,
            is_mirrored: false,
            is_only_group: false,
            padded_sums: 0,
            code,
            inputs,
            computed,
            resized,
            lanes,
            registers,
            last_store,
            obstacle,
        }
    }

    /// Emits the accesses in their order, and then what the carried values need.
    pub(super) fn group(&mut self) {
        let (plan, references) = (self.plan, &self.dependences.references);
        let mut in_order: Vec<usize> = (0..references.len()).collect();
        in_order.sort_by_key(|&index| plan.runs_at[index]);
        for index in in_order {
            match plan.shapes[index] {
                _ if !references[index].access.is_store => self.run_load(index),
                Shape::Merged { .. } => {}
                _ => self.store(index),
            }
        }
        self.advance_carried();
    }

    /// Ends the group's own code, and emits the value that each node had on the last trip.
    pub(super) fn finish(mut self, wanted: &[(NodeId, Mode)]) -> Result<GroupCode, Obstacle> {
        for &(id, _) in wanted {
            self.prepare_last_value(id);
        }
        self.end_body();
        self.code.results = wanted.iter().map(|&(id, mode)| self.last_value(id, mode)).collect();
        self.into_code()
    }

    pub(super) fn end_body(&mut self) {
        self.code.body = self.builder.take_code();
    }

    pub(super) fn into_code(mut self) -> Result<GroupCode, Obstacle> {
        self.code.after = self.builder.take_code();
        if self.builder.has_used_stack() {
            self.lacks(Obstacle::NO_INSTRUCTION);
        }
        self.obstacle.map_or(Ok(self.code), Err)
    }

    /// New registers for the parts of a value of a scalar register's mode.
    pub(super) fn registers_like(&mut self, model: Reg) -> Vec<Reg> {
        let element = self.builder.func[model].mode();
        let (mode, count) = (self.part_mode(element), self.part_count(element));
        (0..count).map(|_| self.builder.func.new_reg(mode)).collect()
    }

    fn lacks(&mut self, obstacle: Obstacle) {
        self.obstacle.get_or_insert(obstacle);
    }

    /// A scalar that has a recurrence's value on the first trip of the group.
    pub(super) fn counter(&mut self, recurrence: &Recurrence, mode: Mode) -> ExprId {
        if recurrence.step.is_zero() {
            return self.invariant(&recurrence.start, mode);
        }
        let func = &mut *self.builder.func;
        let known = self.code.counters.iter().find(|known| known.0 == *recurrence && func[known.1].mode() == mode);
        let reg = known.map(|known| known.1).unwrap_or_else(|| {
            let reg = func.new_reg(mode);
            self.code.counters.push((recurrence.clone(), reg));
            reg
        });
        func.reg(reg)
    }

    fn invariant(&mut self, form: &Form, mode: Mode) -> ExprId {
        let func = &mut *self.builder.func;
        if let Some(value) = form.as_constant() {
            return func.int(mode, value);
        }
        let known = self.code.invariants.iter().find(|known| known.0 == *form && func[known.1].mode() == mode);
        let reg = known.map(|known| known.1).unwrap_or_else(|| {
            let reg = func.new_reg(mode);
            self.code.invariants.push((form.clone(), reg));
            reg
        });
        func.reg(reg)
    }
}
