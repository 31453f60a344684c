//! One trip of a loop as a graph of values with no control flow.
//!
//! An integer node stands for a whole number, not for bits: it has a range, and only a [`Kind::Wrap`] or
//! an operation that [wraps](Node::wraps) ever cuts it down. So extensions are no nodes at all, signed and
//! unsigned operations are one, and a node can be computed in any element that holds its range. A
//! condition is a *mask*, an integer that is -1 or 0.

mod idioms;
mod operations;

use std::ops::Index;

use smallvec::SmallVec;

use crate::analysis::facts::Interval;
use crate::rtl::{Cond, ExprId, Flags, HashMap, Id, Mode, Op, Origin, dense_id};

dense_id! {
    /// The operands of a node have lower numbers than it has.
    pub(super) NodeId;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The one integer in its range.
    Constant,
    /// A leaf whose value is the same on every trip.
    Invariant(ExprId),
    /// These three have an index into the body's counters, accesses or carried values. The operand of a
    /// load, if it has one, is an address that is not affine.
    Counter(usize),
    Load(usize),
    Carried(usize),
    /// With an index into the body's inputs.
    Input(usize),
    /// An operation whose low bits depend only on those of its operands, such as a sum.
    Ring(Op),
    /// The second operand where the first, a mask, is set, and else the third.
    Blend,
    /// The low bits of the operand, as many as the node's mode has, read as its range says.
    Wrap,
    /// The operand divided by two to this power, rounded down.
    ShiftRight(u32),
    /// `smin`, `smax`, `abs`, `lt` or `eq`, which need all of their operands' bits.
    Ordered(Op),
    /// The operand, clamped to the signed or unsigned range of this mode.
    Saturate(Mode, bool),
    /// An operation of RTL on operands that have the node's mode.
    Machine(Op, Flags),
    /// A conversion from or to a float.
    Convert(Op),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) kind: Kind,
    /// The mode in which scalar code computes it; for a comparison, that of its operands.
    pub(super) mode: Mode,
    pub(super) operands: SmallVec<[NodeId; 3]>,
    /// Of an integer that is not poison.
    pub(super) range: Interval,
    /// Whether it is cut down to its mode, and so cannot be computed in a wider one.
    pub(super) wraps: bool,
    /// Whether its vector code is certain not to give poison.
    pub(super) is_defined: bool,
    /// A bit for each carried value that it depends on.
    pub(super) carried: u32,
    pub(super) origin: Origin,
}

impl Node {
    pub(super) fn is_float(&self) -> bool {
        self.mode.is_float() && !matches!(self.kind, Kind::Machine(Op::Cmp(_), _))
    }

    pub(super) fn is_signed(&self) -> bool {
        self.range.least < 0
    }

    /// Whether it is as cheap in one width as in another.
    pub(super) fn is_flexible(&self) -> bool {
        matches!(self.kind, Kind::Constant | Kind::Invariant(_) | Kind::Counter(_))
    }
}

pub(super) const MASK: Interval = Interval { least: -1, most: 0 };

/// The fewest bits that hold a range: as unsigned, unless it has a negative number.
pub(super) fn bits_for(range: Interval) -> u32 {
    if range.least < 0 { signed_bits(range) } else { (128 - range.most.leading_zeros()).max(1) }
}

pub(super) fn signed_bits(range: Interval) -> u32 {
    129 - range.most.max(0).max(!range.least.min(-1)).leading_zeros()
}

/// The narrowest integer mode with so many bits.
pub(super) fn mode_for(bits: u32) -> Mode {
    Mode::INTEGERS.iter().copied().find(|mode| mode.bits() >= bits).unwrap_or(Mode::I64)
}

pub(super) fn hull(a: Interval, b: Interval) -> Interval {
    Interval::new(a.least.min(b.least), a.most.max(b.most))
}

type Key = (Kind, Mode, SmallVec<[NodeId; 3]>, i128, i128);

#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    known: HashMap<Key, NodeId>,
    /// For the nodes made from here on.
    pub(super) origin: Origin,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Graph {
    pub(super) fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + ExactSizeIterator + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    /// Equal nodes are one. The range of a float is ignored.
    pub(super) fn node(&mut self, kind: Kind, mode: Mode, operands: &[NodeId], range: Interval) -> NodeId {
        let is_leaf = matches!(kind, Kind::Constant | Kind::Load(_) | Kind::Carried(_));
        if mode.is_int() && range.least == range.most && !is_leaf {
            return self.constant(range.least);
        }
        let own = if let Kind::Carried(index) = kind { 1 << index } else { 0 };
        let carried = operands.iter().fold(own, |all, &operand| all | self[operand].carried);
        let is_defined = match kind {
            Kind::Constant | Kind::Machine(Op::Freeze, _) => true,
            Kind::Ring(_) | Kind::Blend | Kind::Wrap | Kind::Ordered(_) | Kind::Machine(Op::Cmp(_), Flags::NONE) => {
                operands.iter().all(|&operand| self[operand].is_defined)
            }
            _ => false,
        };
        let (nodes, origin) = (&mut self.nodes, self.origin);
        *self.known.entry((kind, mode, operands.into(), range.least, range.most)).or_insert_with(|| {
            nodes.push(Node {
                kind,
                mode,
                operands: operands.into(),
                range,
                wraps: false,
                is_defined,
                carried,
                origin,
            });
            NodeId::new(nodes.len() - 1)
        })
    }

    /// A node about whose value nothing is known.
    pub(super) fn any(&mut self, kind: Kind, mode: Mode, operands: &[NodeId]) -> NodeId {
        self.node(kind, mode, operands, Interval::of(mode.as_integers(), true))
    }

    pub(super) fn constant(&mut self, value: i128) -> NodeId {
        self.node(Kind::Constant, Mode::I64, &[], Interval::point(value))
    }

    pub(super) fn as_constant(&self, id: NodeId) -> Option<i128> {
        (self[id].kind == Kind::Constant).then(|| self[id].range.least)
    }

    /// The operands of a node of this kind that does not wrap.
    pub(super) fn operands_of<const N: usize>(&self, id: NodeId, kind: Kind) -> Option<[NodeId; N]> {
        let node = &self[id];
        if node.kind == kind && !node.wraps { node.operands[..].try_into().ok() } else { None }
    }

    pub(super) fn is_mask(&self, id: NodeId) -> bool {
        !self[id].is_float() && self[id].range.is_within(MASK)
    }

    /// The low bits of an integer, read as signed or as unsigned.
    pub(super) fn wrap(&mut self, id: NodeId, mode: Mode, is_signed: bool) -> NodeId {
        let (node, all) = (&self[id], Interval::of(mode, is_signed));
        match node.kind {
            _ if node.range.is_within(all) => id,
            Kind::Constant => {
                let bits = node.range.least as i64;
                self.constant(if is_signed { mode.wrap(bits).into() } else { mode.unsigned(bits).into() })
            }
            Kind::Wrap if node.mode >= mode => self.wrap(node.operands[0], mode, is_signed),
            _ => self.node(Kind::Wrap, mode, &[id], all),
        }
    }

    /// An operation on whole numbers, cut down to `mode` unless that is promised to hold the result.
    pub(super) fn ring(&mut self, op: Op, mode: Mode, cannot_wrap: bool, operands: &[NodeId]) -> NodeId {
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let [a, b] = [first, last].map(|id| self[id].range);
        match (op, self.as_constant(last)) {
            _ if op.is_commutative() && self.as_constant(first).is_some() && self.as_constant(last).is_none() => {
                return self.ring(op, mode, cannot_wrap, &[last, first]);
            }
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl, Some(0)) | (Op::Mul, Some(1)) | (Op::And, Some(-1)) => {
                return self.wrap(first, mode, true);
            }
            (Op::Xor, Some(-1)) => return self.not(first),
            (Op::Mul, Some(factor @ 2..)) if factor.count_ones() == 1 => {
                let count = self.constant(factor.ilog2().into());
                return self.ring(Op::Shl, mode, cannot_wrap, &[first, count]);
            }
            _ => {}
        }
        let ideal = match op {
            Op::Add => self.weighted_mean_range(first, last).unwrap_or(a.plus(b)),
            Op::Sub => a.plus(b.negated()),
            Op::Neg => a.negated(),
            Op::Not => Interval::new(!a.most, !a.least),
            Op::Mul => a.times(b),
            Op::Shl => a.times(Interval::point(1 << b.least)),
            _ => bitwise_range(op, a, b),
        };
        let all = Interval::of(mode, true);
        if cannot_wrap || ideal.is_within(all) {
            return self.node(Kind::Ring(op), mode, operands, ideal.meet(all));
        }
        let id = self.node(Kind::Ring(op), mode, operands, all);
        self.nodes[id.index()].wraps = true;
        id
    }

    pub(super) fn not(&mut self, id: NodeId) -> NodeId {
        match self.operands_of(id, Kind::Ring(Op::Not)) {
            Some([inverse]) => inverse,
            None => {
                // The complement of an unsigned number needs a bit more than its mode has.
                let holding = mode_for(signed_bits(self[id].range)).max(Mode::I32);
                self.ring(Op::Not, self[id].mode.as_integers().max(holding), true, &[id])
            }
        }
    }

    /// `and`, `or` or `xor` of two masks. Most machines have no `not`, so one of each side moves outwards.
    pub(super) fn combine(&mut self, op: Op, a: NodeId, b: NodeId) -> NodeId {
        match [a, b].map(|mask| self.operands_of(mask, Kind::Ring(Op::Not))) {
            [Some([a]), Some([b])] if op != Op::Xor => {
                let inverse = self.combine(if op == Op::And { Op::Or } else { Op::And }, a, b);
                self.not(inverse)
            }
            _ => self.ring(op, Mode::I32, true, &[a, b]),
        }
    }

    pub(super) fn blend(&mut self, mode: Mode, mask: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        if let Some([inverse]) = self.operands_of(mask, Kind::Ring(Op::Not)) {
            return self.blend(mode, inverse, otherwise, then);
        }
        match [mask, then, otherwise].map(|id| self.as_constant(id)) {
            [Some(0), ..] => return otherwise,
            [Some(_), ..] => return then,
            _ if then == otherwise => return then,
            [_, Some(-1), Some(0)] => return mask,
            [_, Some(0), Some(-1)] => return self.not(mask),
            _ => {}
        }
        if let (Some(then), Some(otherwise)) = (self.truth_mask(then), self.truth_mask(otherwise)) {
            let both = self.blend(Mode::I32, mask, then, otherwise);
            return self.truth(both);
        }
        let range = hull(self[then].range, self[otherwise].range);
        self.clamp_from_blend(mode, mask, then, otherwise)
            .unwrap_or_else(|| self.node(Kind::Blend, mode, &[mask, then, otherwise], range))
    }

    /// The mask of a comparison of two whole numbers that `mode` holds, by a signed condition.
    pub(super) fn compare(&mut self, cond: Cond, mode: Mode, a: NodeId, b: NodeId) -> NodeId {
        if let Some(holds) = self[a].range.compare(cond, self[b].range) {
            return self.constant(-i128::from(holds));
        }
        match (cond, self.as_constant(b), self.truth_mask(a)) {
            (Cond::Eq, Some(0), Some(mask)) => self.not(mask),
            (Cond::Eq | Cond::Lt, ..) => self.node(Kind::Ordered(Op::Cmp(cond)), mode, &[a, b], MASK),
            (Cond::Gt, ..) => self.compare(Cond::Lt, mode, b, a),
            _ => {
                let inverse = self.compare(cond.inverse(), mode, a, b);
                self.not(inverse)
            }
        }
    }

    /// 1 where a mask is set, else 0.
    pub(super) fn truth(&mut self, mask: NodeId) -> NodeId {
        self.ring(Op::Neg, Mode::I32, true, &[mask])
    }

    /// The mask behind a value that is 1 or 0.
    fn truth_mask(&mut self, id: NodeId) -> Option<NodeId> {
        match (self.as_constant(id), self.operands_of(id, Kind::Ring(Op::Neg))) {
            (Some(value @ (0 | 1)), _) => Some(self.constant(-value)),
            (_, Some([mask])) if self.is_mask(mask) => Some(mask),
            _ => None,
        }
    }

    /// The mask of where an integer of this mode is not zero.
    pub(super) fn nonzero(&mut self, mode: Mode, id: NodeId) -> NodeId {
        if self.is_mask(id) {
            return id;
        }
        let zero = self.constant(0);
        self.compare(Cond::Ne, mode, id, zero)
    }
}

fn bitwise_range(op: Op, a: Interval, b: Interval) -> Interval {
    let both = hull(a, b);
    match (op, a.least >= 0, b.least >= 0) {
        _ if a.least == a.most && b.least == b.most => Interval::point(match op {
            Op::And => a.least & b.least,
            Op::Or => a.least | b.least,
            _ => a.least ^ b.least,
        }),
        (Op::And, true, true) => Interval::new(0, a.most.min(b.most)),
        (Op::And, true, false) => Interval::new(0, a.most),
        (Op::And, false, true) => Interval::new(0, b.most),
        (_, true, true) => Interval::new(0, (1 << bits_for(both)) - 1),
        _ => Interval::new(-1 << (signed_bits(both) - 1), (1 << (signed_bits(both) - 1)) - 1),
    }
}
