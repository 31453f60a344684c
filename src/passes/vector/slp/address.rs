//! Addresses as a base and a constant, so that `a[i + 1]` is seen to follow `a[i]`.

use crate::dataflow::Chains;
use crate::rtl::{Access, ExprId, Flags, Function, Mode, Object, Op};

/// How many operations deep a constant is looked for.
const DEEPEST_CONSTANT: usize = 5;

/// What the scalar accesses that may become one vector access have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stream {
    /// A tree of SSA registers. It serves as a name, and is never evaluated.
    pub(super) base: ExprId,
    pub(super) mode: Mode,
    object: Object,
    private: bool,
}

/// The bytes of one access.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(super) stream: Stream,
    pub(crate) offset: i64,
}

impl Place {
    /// `None` if the address reads memory, or a register that may change.
    pub(crate) fn of(func: &mut Function, chains: &Chains, access: Access) -> Option<Place> {
        if !func.is_total(access.address) || !chains.is_ssa_tree(func, access.address) {
            return None;
        }
        let (base, offset) = split(func, chains, access.address, Flags::NONE, DEEPEST_CONSTANT);
        let mem = func[access.mem];
        let stream = Stream { base, mode: access.mode, object: mem.object, private: mem.private };
        Some(Place { stream, offset: func[base].mode.wrap(offset) })
    }

    pub(crate) fn base(self) -> ExprId {
        self.stream.base
    }

    /// Whether the offsets of the two count from one address in one object, whatever their modes.
    pub(crate) fn shares_base(self, other: Place) -> bool {
        Stream { mode: other.stream.mode, ..self.stream } == other.stream
    }

    pub(super) fn size(self) -> i64 {
        self.stream.mode.bytes().into()
    }

    /// The place that is `count` elements further on.
    pub(super) fn advanced(self, count: i64) -> Place {
        Place { offset: self.offset.wrapping_add(count * self.size()), ..self }
    }

    /// How many elements further on `other` is, if it is one of the same stream.
    pub(super) fn elements_to(self, other: Place) -> Option<i64> {
        let bytes = other.offset.wrapping_sub(self.offset);
        (self.stream == other.stream && bytes % self.size() == 0).then(|| bytes / self.size())
    }
}

/// A tree and a constant whose wrapping sum is `value`. Under an extension only a sum that cannot wrap
/// may be taken apart, and `no_wrap` is the flag that says so.
fn split(func: &mut Function, chains: &Chains, value: ExprId, no_wrap: Flags, depth: usize) -> (ExprId, i64) {
    let source = chains.expand(func, value);
    let expr = func[source];
    if depth == 0 || expr.is_leaf() {
        return (source, 0);
    }
    let (first, last) = (expr.operand(0), expr.operand(expr.operands().len() - 1));
    let is_sum = match expr.op {
        Op::Add => expr.flags.contains(no_wrap),
        Op::Or => expr.flags.contains(Flags::DISJOINT),
        _ => false,
    };
    match (expr.op, func.as_int(last)) {
        (_, Some(constant)) if is_sum => {
            let constant = if no_wrap == Flags::NUW { expr.mode.unsigned(constant) as i64 } else { constant };
            let (base, offset) = split(func, chains, first, no_wrap, depth - 1);
            (base, offset.wrapping_add(constant))
        }
        _ if !no_wrap.is_empty() => (value, 0),
        _ if is_sum => {
            let [left, right] = [first, last].map(|operand| split(func, chains, operand, no_wrap, depth - 1));
            (func.binary(Op::Add, left.0, right.0), left.1.wrapping_add(right.1))
        }
        (Op::Mul, Some(factor)) => {
            let (base, offset) = split(func, chains, first, no_wrap, depth - 1);
            (func.binary(Op::Mul, base, last), offset.wrapping_mul(factor))
        }
        (Op::Shl, Some(count)) if (0..expr.mode.bits().into()).contains(&count) => {
            let (base, offset) = split(func, chains, first, no_wrap, depth - 1);
            (func.binary(Op::Shl, base, last), offset << count)
        }
        (Op::SExt | Op::ZExt, _) => {
            let is_signed = expr.op == Op::SExt || expr.flags.contains(Flags::NNEG);
            let (extension, no_wrap) = if is_signed { (Op::SExt, Flags::NSW) } else { (Op::ZExt, Flags::NUW) };
            let (base, offset) = split(func, chains, first, no_wrap, depth - 1);
            (func.convert(extension, expr.mode, base), offset)
        }
        _ => (value, 0),
    }
}
