//! Nodes as scalars, one lane at a time: for addresses that are not affine, and for serial values.

use std::cmp::Ordering;

use super::values::ordered_op;
use super::{Emitter, Parts};
use crate::analysis::facts::Interval;
use crate::passes::vector::vectorize::graph::{Kind, Node, NodeId, signed_bits};
use crate::rtl::{Cond, Expr, ExprId, Mode, Op};

impl Emitter<'_> {
    pub(super) fn is_serial(&self, id: NodeId) -> bool {
        self.body.graph[id].carried & self.roles.serial != 0
    }

    /// A node's value in one lane, as a scalar of this mode.
    pub(super) fn lane_as(&mut self, id: NodeId, lane: u32, mode: Mode) -> ExprId {
        if let Some(value) = self.body.graph.as_constant(id) {
            return self.builder.func.int(mode, value as i64);
        }
        let value = self.lane(id, lane);
        self.resize_scalar(value, self.body.graph[id].is_signed(), mode)
    }

    pub(super) fn resize_scalar(&mut self, value: ExprId, is_signed: bool, mode: Mode) -> ExprId {
        match mode.cmp(&self.builder.mode_of(value)) {
            Ordering::Equal => value,
            Ordering::Less => self.builder.op(Op::Trunc, mode, &[value]),
            Ordering::Greater => self.builder.op(if is_signed { Op::SExt } else { Op::ZExt }, mode, &[value]),
        }
    }

    /// A vector from the lanes of a node.
    pub(super) fn gathered(&mut self, id: NodeId, element: Mode) -> Parts {
        let element = if self.body.graph[id].is_float() { element } else { element.as_integers() };
        let (lanes, mode): (Parts, Mode) =
            ((0..self.width).map(|lane| self.lane_as(id, lane, element)).collect(), self.part_mode(element));
        lanes.chunks(mode.count() as usize).map(|lanes| self.builder.assemble(mode, lanes)).collect()
    }

    pub(super) fn extract(&mut self, parts: &[ExprId], lane: u32) -> ExprId {
        let count = self.builder.mode_of(parts[0]).count();
        self.builder.element(parts[(lane / count) as usize], lane % count)
    }

    /// The whole number, in some mode that holds it as its range says.
    pub(super) fn lane(&mut self, id: NodeId, lane: u32) -> ExprId {
        if let Some(&known) = self.lanes.get(&(id, lane)) {
            return known;
        }
        let node = &self.body.graph[id];
        let outer = std::mem::replace(&mut self.builder.origin, node.origin);
        let is_vector = self.demand.bits[id] > 0 && !self.is_serial(id);
        let value = match node.kind {
            Kind::Constant => self.lane_as(id, lane, node.mode),
            Kind::Invariant(leaf) => leaf,
            Kind::Counter(index) => self.affine_lane(&self.body.counters[index], node.mode, lane),
            Kind::Load(index) if !is_vector || self.is_loaded_by_lanes(index) => self.load_lane(index, lane),
            _ if is_vector && self.is_exact_vector(id) => {
                let parts = self.computed(id).parts;
                self.extract(&parts, lane)
            }
            Kind::Carried(index) if lane > 0 => self.lane_as(self.body.carried[index].next, lane - 1, node.mode),
            Kind::Carried(index) => self.scalar_register(index),
            _ => self.scalar_operation(node, lane),
        };
        self.builder.origin = outer;
        self.lanes.insert((id, lane), value);
        value
    }

    /// Addressing is done in scalars even where a vector has the result, as that may be cut short.
    fn is_exact_vector(&mut self, id: NodeId) -> bool {
        let node = &self.body.graph[id];
        let has_scalar_operands =
            !node.operands.is_empty() && node.operands.iter().all(|&operand| self.demand.by_lanes[operand]);
        !(has_scalar_operands && matches!(node.kind, Kind::Wrap | Kind::Ring(_)))
    }

    fn scalar_operation(&mut self, node: &Node, lane: u32) -> ExprId {
        let (graph, mode) = (&self.body.graph, node.mode);
        let first = &graph[node.operands[0]];
        let operands = |this: &mut Self, mode: Mode| {
            node.operands.iter().map(|&each| this.lane_as(each, lane, mode)).collect::<Parts>()
        };
        let are_signed =
            node.operands.iter().all(|&each| graph[each].range.is_within(Interval::of(mode.as_integers(), true)));
        let (op, operands) = match node.kind {
            Kind::Wrap => return self.lane_as(node.operands[0], lane, mode),
            Kind::Ring(op) | Kind::Machine(op, _) => (op, operands(self, mode)),
            Kind::Ordered(op) => (ordered_op(op, are_signed), operands(self, mode)),
            Kind::ShiftRight(count) => {
                let value = self.lane_as(node.operands[0], lane, mode);
                return self.builder.with_int(if first.is_signed() { Op::AShr } else { Op::LShr }, value, count.into());
            }
            Kind::Blend => {
                let (mask, zero) =
                    (self.lane_as(node.operands[0], lane, Mode::I32), self.builder.func.int(Mode::I32, 0));
                let is_set = self.builder.op(Op::Cmp(Cond::Ne), Mode::I32, &[mask, zero]);
                (
                    Op::Select,
                    vec![
                        is_set,
                        self.lane_as(node.operands[1], lane, mode),
                        self.lane_as(node.operands[2], lane, mode),
                    ],
                )
            }
            Kind::Convert(Op::SToF) if signed_bits(first.range) <= 32 => (Op::SToF, operands(self, Mode::I32)),
            Kind::Convert(Op::SToF) if signed_bits(first.range) <= 64 && first.mode == Mode::I64 => {
                (Op::SToF, operands(self, Mode::I64))
            }
            Kind::Convert(Op::SToF) => (Op::UToF, operands(self, first.mode)),
            Kind::Convert(Op::FToS) => (if node.is_signed() { Op::FToS } else { Op::FToU }, operands(self, first.mode)),
            Kind::Convert(Op::Bitcast) if node.is_float() => (Op::Bitcast, operands(self, mode.as_integers())),
            Kind::Convert(op) => (op, operands(self, first.mode)),
            _ => unreachable!("a leaf has no operation, and a clamp is never serial"),
        };
        let flags = if let Kind::Machine(_, flags) = node.kind { flags } else { Default::default() };
        let result = if node.is_float() { mode } else { mode.as_integers() };
        let value = self.builder.build(Expr::new(op, result, &operands).with_flags(flags));
        if let Op::Cmp(_) = op { self.builder.op(Op::Neg, result, &[value]) } else { value }
    }
}
