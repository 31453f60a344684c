//! Nodes as vectors, each in the narrowest element that its range and its readers allow.

use super::{Computed, Emitter, Parts};
use crate::analysis::facts::Interval;
use crate::passes::vector::vectorize::demand::ALL_BITS;
use crate::passes::vector::vectorize::graph::{Kind, Node, NodeId, bits_for, hull, mode_for, signed_bits};
use crate::rtl::{Cond, Flags, Mode, Op};

/// The operation of RTL for an ordered one, on integers that are signed or are not.
pub(super) fn ordered_op(op: Op, is_signed: bool) -> Op {
    match op {
        _ if is_signed => op,
        Op::SMin => Op::UMin,
        Op::SMax => Op::UMax,
        Op::Cmp(Cond::Lt) => Op::Cmp(Cond::Ltu),
        _ => op,
    }
}

impl Emitter<'_> {
    /// A node in this element, right in the bits that are wanted of it.
    pub(in crate::passes::vector) fn value(&mut self, id: NodeId, element: Mode) -> Parts {
        if let Some(known) = self.resized.get(&(id, element)) {
            return known.clone();
        }
        let node = &self.body.graph[id];
        let parts = match node.kind {
            Kind::Constant | Kind::Invariant(_) => {
                let scalar = self.lane_as(id, 0, element);
                self.splat(scalar)
            }
            Kind::Counter(index) if element <= node.mode => self.vector_counter(index, element),
            _ => self.extended_load(id, element).unwrap_or_else(|| {
                let computed = self.computed(id);
                if node.is_float() { computed.parts } else { self.resize(&computed, node.range, element) }
            }),
        };
        self.resized.insert((id, element), parts.clone());
        parts
    }

    pub(super) fn computed(&mut self, id: NodeId) -> Computed {
        if let Some(known) = self.computed.get(&id) {
            return known.clone();
        }
        let node = &self.body.graph[id];
        let outer = std::mem::replace(&mut self.builder.origin, node.origin);
        let exact = |parts| Computed { parts, is_exact: true };
        let computed = match node.kind {
            _ if self.is_serial(id) => exact(self.gathered(id, node.mode)),
            Kind::Constant => exact(self.value(id, mode_for(bits_for(node.range)))),
            Kind::Invariant(_) | Kind::Counter(_) => exact(self.value(id, node.mode)),
            Kind::Load(index) => exact(self.load(index)),
            Kind::Carried(index) => exact(self.carried_value(index)),
            Kind::Input(index) => {
                exact(self.inputs[index].clone().into_iter().map(|reg| self.builder.read(reg)).collect())
            }
            Kind::Blend if node.is_float() => exact(self.blend(node, node.mode)),
            Kind::Ring(_) | Kind::Blend => self.low_bits_operation(id),
            Kind::Wrap => {
                let element = mode_for(self.demand.bits[id].min(node.mode.bits()));
                Computed {
                    parts: self.value(node.operands[0], element),
                    is_exact: element == node.mode && self.demand.bits[id] >= element.bits(),
                }
            }
            Kind::ShiftRight(count) => self.shift_right(id, count),
            Kind::Ordered(op) => exact(self.ordered(op, &node.operands)),
            Kind::Saturate(short, is_signed) => exact(self.saturate(id, short, is_signed)),
            Kind::Machine(op, flags) => {
                let operands: Vec<Parts> =
                    node.operands.iter().map(|&operand| self.value(operand, node.mode)).collect();
                let element = if node.is_float() { node.mode } else { node.mode.as_integers() };
                exact(self.map(op, flags, element, &operands.iter().map(Vec::as_slice).collect::<Vec<_>>()))
            }
            Kind::Convert(op) => exact(self.conversion(op, node)),
        };
        self.builder.origin = outer;
        self.computed.insert(id, computed.clone());
        computed
    }

    /// The element that a node is at hand in, unless any is as good.
    fn natural_element(&mut self, id: NodeId) -> Option<Mode> {
        if self.body.graph[id].is_flexible() {
            return None;
        }
        let parts = self.computed(id).parts;
        Some(self.element_of(&parts))
    }

    /// The element for an operation that needs `least`. Operands that are wider stay so if narrowing each
    /// would cost more than narrowing the result, or if that is wanted wide anyway.
    fn working_element(&mut self, id: NodeId, least: Mode, operands: &[NodeId]) -> Mode {
        let at_hand: Vec<Mode> = operands.iter().filter_map(|&operand| self.natural_element(operand)).collect();
        let wanted = mode_for(self.demand.bits[id]).min(self.body.graph[id].mode);
        match at_hand[..] {
            [] => least.max(wanted),
            [only] => least.max(only.min(wanted)),
            _ => least.max(at_hand.iter().copied().min().unwrap_or(least)),
        }
    }

    /// Whether a node, as its readers get it, is the whole number in any element that holds its range.
    fn is_exact(&mut self, id: NodeId) -> bool {
        self.body.graph[id].is_flexible() || self.computed(id).is_exact
    }

    fn low_bits_operation(&mut self, id: NodeId) -> Computed {
        let (graph, wanted) = (&self.body.graph, self.demand.bits[id]);
        let node = &graph[id];
        let least = mode_for(wanted.min(bits_for(node.range)));
        let (parts, data) = match node.kind {
            Kind::Ring(op) => {
                let element = self.working_element(id, least, &node.operands);
                let constant =
                    node.operands.get(1).and_then(|&operand| graph.as_constant(operand)).map(|value| value as i64);
                // A shift must leave something of the element.
                let least = mode_for(if op == Op::Shl { constant.unwrap_or(0) as u32 + 1 } else { 0 }).max(element);
                let element = self.workable_element(op, least, constant);
                let operands: Vec<Parts> = node.operands.iter().map(|&operand| self.value(operand, element)).collect();
                (
                    self.map(op, Flags::NONE, element, &operands.iter().map(Vec::as_slice).collect::<Vec<_>>()),
                    &node.operands[..],
                )
            }
            _ => {
                let arms = &node.operands[1..];
                let are_flexible = arms.iter().all(|&arm| graph[arm].is_flexible());
                let element = match self.natural_element(node.operands[0]) {
                    Some(mask) if are_flexible => least.max(mask.min(mode_for(wanted))),
                    Some(mask) if graph.is_mask(id) => self.working_element(id, least, arms).min(mask),
                    _ => self.working_element(id, least, arms),
                };
                (self.blend(node, element), arms)
            }
        };
        let element = self.element_of(&parts);
        if node.wraps && element > node.mode {
            let parts = self.resize(&Computed { parts, is_exact: false }, node.range, node.mode);
            return Computed { parts, is_exact: wanted >= node.mode.bits() };
        }
        let has_right_bits = wanted >= element.bits() || data.iter().all(|&operand| self.is_exact(operand));
        Computed { parts, is_exact: has_right_bits && bits_for(node.range) <= element.bits() }
    }

    fn blend(&mut self, node: &Node, element: Mode) -> Parts {
        let mask = self.value(node.operands[0], element.as_integers());
        let [then, otherwise] = [1, 2].map(|place| self.value(node.operands[place], element));
        self.map(Op::Blend, Flags::NONE, element, &[&mask, &then, &otherwise])
    }

    fn shift_right(&mut self, id: NodeId, count: u32) -> Computed {
        let shifted = self.body.graph[id].operands[0];
        let (operand, wanted) = (&self.body.graph[shifted], (self.demand.bits[id] + count).min(ALL_BITS));
        let least = mode_for(wanted.min(bits_for(operand.range)).max(count + 1));
        let element = self.working_element(id, least, &[shifted]);
        // Bits that come in from the top matter only if they are wanted.
        let op = if operand.is_signed() && wanted > element.bits() { Op::AShr } else { Op::LShr };
        let element = self.workable_element(op, element, Some(count.into()));
        let value = self.value(shifted, element);
        let parts = value.into_iter().map(|part| self.builder.with_int(op, part, count.into())).collect();
        let has_right_bits = wanted >= element.bits() || self.is_exact(shifted);
        let is_whole = bits_for(operand.range) <= element.bits() && (op == Op::AShr || !operand.is_signed());
        Computed { parts, is_exact: has_right_bits && is_whole }
    }

    /// Does an operation in an element that holds all of its operands, as signed or as unsigned.
    fn ordered(&mut self, op: Op, operands: &[NodeId]) -> Parts {
        let graph = &self.body.graph;
        let all = operands.iter().map(|&operand| graph[operand].range).reduce(hull).unwrap_or(Interval::point(0));
        let at_hand = operands.iter().filter_map(|&operand| self.natural_element(operand)).min();
        let least = mode_for(bits_for(all)).max(at_hand.unwrap_or(Mode::I8));
        let mut options = Vec::new();
        for &element in Mode::INTEGERS.iter().filter(|&&element| element >= least) {
            for is_signed in [true, false] {
                let op = ordered_op(op, is_signed);
                if all.is_within(Interval::of(element, is_signed))
                    && let Some(cost) = self.sample_cost(op, element, None)
                {
                    options.push((cost, op, element));
                }
            }
            if !options.is_empty() {
                break;
            }
        }
        let otherwise = (0, ordered_op(op, signed_bits(all) <= least.bits()), least);
        let (_, op, element) = options.into_iter().min_by_key(|option| option.0).unwrap_or(otherwise);
        let operands: Vec<Parts> = operands.iter().map(|&operand| self.value(operand, element)).collect();
        self.map(op, Flags::NONE, element, &operands.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    /// A clamp is free on the way to a narrower element, and else a minimum and a maximum.
    fn saturate(&mut self, id: NodeId, short: Mode, is_signed: bool) -> Parts {
        let (node, graph) = (&self.body.graph[id], &self.body.graph);
        let (operand, unclamped) = (node.operands[0], graph[node.operands[0]].range);
        let element = mode_for(signed_bits(unclamped)).max(self.natural_element(operand).unwrap_or(Mode::I8));
        let mut parts = self.value(operand, element.min(Mode::I32));
        if self.demand.bits[id] <= short.bits() {
            while self.element_of(&parts) > short {
                let is_last = self.element_of(&parts).bits() == 2 * short.bits();
                parts = self.halve(&parts, &[if is_last && !is_signed { Op::UPack } else { Op::SPack }]);
            }
            if element > short {
                return parts;
            }
        }
        for (op, bound, is_idle) in [
            (Op::SMax, node.range.least, node.range.least == unclamped.least),
            (Op::SMin, node.range.most, node.range.most == unclamped.most),
        ] {
            if !is_idle {
                parts = parts.into_iter().map(|part| self.builder.with_int(op, part, bound as i64)).collect();
            }
        }
        parts
    }

    fn conversion(&mut self, op: Op, node: &Node) -> Parts {
        let operand = &self.body.graph[node.operands[0]];
        let (op, from, to) = match op {
            Op::SToF => {
                let from = mode_for(signed_bits(operand.range)).max(Mode::I32);
                let fits_unsigned = from > Mode::I32 && operand.range.is_within(Interval::of(Mode::I32, false));
                match signed_bits(operand.range) {
                    _ if fits_unsigned => (Op::UToF, Mode::I32, node.mode),
                    ..=64 => (Op::SToF, from, node.mode),
                    _ => (Op::UToF, from, node.mode),
                }
            }
            Op::FToS => {
                let to = node.mode.max(Mode::I32);
                (if signed_bits(node.range) <= to.bits() { Op::FToS } else { Op::FToU }, operand.mode, to)
            }
            Op::Bitcast if node.is_float() => (op, node.mode.as_integers(), node.mode),
            _ => (op, operand.mode, node.mode),
        };
        let parts = self.value(node.operands[0], from);
        self.convert(op, to, parts)
    }
}
