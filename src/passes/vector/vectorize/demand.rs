//! Which nodes are wanted as vectors, and how many of their low bits matter.
//!
//! `(uint8_t)((a * b + 128) >> 8)` wants 8 bits of the shift and so 16 of the product, which then fits
//! twice as many lanes as the `int` that the source computes it in.

use super::accesses::{AccessPlan, Shape};
use super::body::LoopBody;
use super::carried::{Role, Roles};
use super::graph::{Kind, NodeId, bits_for};
use crate::analysis::dependence::Dependences;
use crate::rtl::{IdMap, Mode, Op};

/// Every bit of a whole number, its sign included.
pub(super) const ALL_BITS: u32 = 128;

pub(super) struct Demand {
    /// 0 for a node that no vector code reads.
    pub(super) bits: IdMap<NodeId, u32>,
    /// Whether scalar code reads it, lane by lane.
    pub(super) by_lanes: IdMap<NodeId, bool>,
}

struct Walk<'a> {
    body: &'a LoopBody,
    roles: &'a Roles,
    plan: &'a AccessPlan,
    pointer: Mode,
    demand: Demand,
}

impl Demand {
    /// `wanted` are further nodes all of whose bits are read.
    pub(super) fn new(
        body: &LoopBody,
        roles: &Roles,
        plan: &AccessPlan,
        dependences: &Dependences<'_>,
        wanted: &[NodeId],
    ) -> Demand {
        let count = body.graph.ids().len();
        let demand = Demand { bits: IdMap::filled(count, 0), by_lanes: IdMap::filled(count, false) };
        let address = body.accesses.iter().find_map(|access| access.address);
        let pointer = address.map_or(Mode::I64, |address| body.graph[address].mode);
        let mut walk = Walk { body, roles, plan, pointer, demand };
        wanted.iter().for_each(|&id| walk.need(id, ALL_BITS));
        for ((access, reference), shape) in body.accesses.iter().zip(&dependences.references).zip(&plan.shapes) {
            match shape {
                _ if !reference.access.is_store => continue,
                Shape::Merged { .. } => continue,
                Shape::Scattered => walk.need_lanes(access.value),
                _ => walk.need(access.value, reference.access.mode.bits()),
            }
            access.mask.into_iter().for_each(|mask| walk.need(mask, ALL_BITS));
            access.address.into_iter().for_each(|address| walk.need_lanes(address));
        }
        for (carried, role) in body.carried.iter().zip(&roles.of_carried) {
            let bits = body.graph[carried.node].mode.bits();
            match role {
                Role::Reduction(reduction) => walk.need(reduction.term, bits),
                Role::Serial => walk.need_lanes(carried.next),
                Role::Previous | Role::Contender(_) => walk.need(carried.next, bits),
            }
        }
        walk.demand
    }
}

impl Walk<'_> {
    fn is_serial(&self, id: NodeId) -> bool {
        self.body.graph[id].carried & self.roles.serial != 0
    }

    fn need(&mut self, id: NodeId, bits: u32) {
        if self.is_serial(id) {
            return self.need_lanes(id);
        } else if self.demand.bits[id] >= bits {
            return;
        }
        self.demand.bits[id] = bits;
        let (graph, node) = (&self.body.graph, &self.body.graph[id]);
        let within_mode = if node.wraps || node.kind == Kind::Wrap { bits.min(node.mode.bits()) } else { bits };
        for (place, &operand) in node.operands.iter().enumerate() {
            let wanted = match node.kind {
                Kind::Load(_) => {
                    self.need_lanes(operand);
                    continue;
                }
                Kind::Ring(Op::And)
                    if !graph[node.operands[1 - place]].is_signed()
                        && graph[node.operands[1 - place]].is_flexible() =>
                {
                    bits.min(bits_for(graph[node.operands[1 - place]].range))
                }
                Kind::Ring(_) | Kind::Wrap => within_mode,
                Kind::Blend if place > 0 => bits,
                Kind::ShiftRight(count) => (bits + count).min(ALL_BITS),
                Kind::Machine(..) => node.mode.bits(),
                _ => ALL_BITS,
            };
            self.need(operand, wanted);
        }
        if let Kind::Load(index) = node.kind {
            self.body.accesses[index].mask.into_iter().for_each(|mask| self.need(mask, ALL_BITS));
        }
    }

    /// Scalar code does for itself what is cheap there, as addressing is, and takes the rest out of vectors.
    fn need_lanes(&mut self, id: NodeId) {
        if std::mem::replace(&mut self.demand.by_lanes[id], true) {
            return;
        }
        let (graph, node) = (&self.body.graph, &self.body.graph[id]);
        let is_scalar = match node.kind {
            _ if self.is_serial(id) || node.is_flexible() => true,
            Kind::Load(index) => {
                self.body.accesses[index].mask.is_none() && !matches!(self.plan.shapes[index], Shape::Field { .. })
            }
            Kind::Wrap => true,
            Kind::Ring(Op::Add | Op::Shl | Op::Mul) => {
                node.mode == self.pointer && node.operands.iter().any(|&operand| graph[operand].is_flexible())
            }
            _ => false,
        };
        if is_scalar {
            node.operands.iter().for_each(|&operand| self.need_lanes(operand));
        } else {
            self.need(id, ALL_BITS);
        }
    }
}
