//! Lists each rule under the operations that its root may be, with a test that rules out most of
//! those without matching them.

use super::pattern::{Accepts, Grammar, ModeSet, Node, OpKey, PAIRS, Rule, RuleId};
use crate::rtl::{Cond, ElementsId, Op, PoolId, SlotId, SymbolId};

/// A set of operations, and perhaps "something in a register". The last operations, which are all about
/// SIMD, share one bit: that only lets a few more rules be tried.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Keys(u128);

impl Keys {
    pub(super) const NONE: Keys = Keys(0);
    pub(super) const ALL: Keys = Keys(u128::MAX);
    pub(super) const REGISTER: Keys = Keys(1 << 127);
    const SHARED_BIT: usize = 126;

    #[inline]
    fn of(key: usize) -> Keys {
        Keys(1 << key.min(Keys::SHARED_BIT))
    }

    #[inline]
    pub(super) fn with(self, op: Op) -> Keys {
        self.or(Keys::of(OpKey::of(op).index()))
    }

    /// The operations that the root of a matching tree may have. Any may be put in a register.
    fn roots(self) -> impl Iterator<Item = usize> {
        let mut left = if self.meets(Keys::REGISTER) { Keys::REGISTER.0 - 1 } else { self.0 };
        let sharing = if left >> Keys::SHARED_BIT != 0 { Keys::SHARED_BIT + 1..OpKey::COUNT } else { 0..0 };
        let own = std::iter::from_fn(move || {
            let key = (left != 0).then(|| left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(key)
        });
        own.chain(sharing)
    }

    #[inline]
    fn or(self, other: Keys) -> Keys {
        Keys(self.0 | other.0)
    }

    #[inline]
    pub(super) fn meets(self, other: Keys) -> bool {
        self.0 & other.0 != 0
    }
}

/// A rule, and what a tree needs in order to have a chance with it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Listed {
    pub(super) rule: RuleId,
    pub(super) modes: ModeSet,
    /// For the first two operands of the root.
    operands: [Keys; 2],
    /// Whether those may be exchanged.
    commutes: bool,
}

impl Listed {
    /// Whether operands that could be matched as these have a chance.
    #[inline]
    pub(super) fn admits(&self, first: Keys, second: Keys) -> bool {
        let [left, right] = self.operands;
        first.meets(left) && second.meets(right) || self.commutes && first.meets(right) && second.meets(left)
    }
}

impl Grammar {
    /// A form uses only earlier ones, and the built-in ones use any.
    pub(super) fn index(&mut self) {
        let commuting = Op::PLAIN.iter().filter(|op| op.is_commutative()).fold(Keys::NONE, |all, &op| all.with(op));
        for form in (PAIRS + 1..self.forms.len()).chain(0..=PAIRS) {
            let (mut by_key, mut all) = (vec![Vec::new(); OpKey::COUNT], Keys::NONE);
            for (id, rule) in self.rules.iter().enumerate().filter(|(_, rule)| rule.form == form) {
                let root = rule.nodes[usize::from(rule.actions[0].subject())];
                let keys = self.keys_of(root);
                all = all.or(keys);
                let is_other =
                    |key| matches!(root.accepts, Accepts::Op(own, _) if key >= Keys::SHARED_BIT && own.index() != key);
                for key in keys.roots().filter(|&key| !is_other(key)) {
                    let operands = self.operand_keys(rule, root, key);
                    let commutes = key < Cond::ALL.len() || commuting.meets(Keys::of(key));
                    by_key[key].push(Listed { rule: RuleId::new(id), modes: root.modes, operands, commutes });
                }
            }
            (self.forms[form].by_key, self.forms[form].keys) = (by_key, all);
        }
    }

    fn keys_of(&self, node: Node) -> Keys {
        match node.accepts {
            Accepts::Op(key, _) => match Cond::ALL.get(key.index()) {
                Some(&cond) => Keys::NONE.with(Op::Cmp(cond)).with(Op::Cmp(cond.swapped())),
                None => Keys::of(key.index()),
            },
            Accepts::Immediate(_) | Accepts::Literal(_) => {
                Keys::NONE.with(Op::Int(0)).with(Op::Float(0)).with(Op::Uniform(0))
            }
            Accepts::Elements => Keys::NONE.with(Op::Uniform(0)).with(Op::Elements(ElementsId::new(0))),
            Accepts::Symbol(_) | Accepts::Aligned => {
                Keys::NONE.with(Op::Symbol(SymbolId::new(0))).with(Op::Pool(PoolId::new(0))).with(Op::Add)
            }
            Accepts::Slot => Keys::NONE.with(Op::Slot(SlotId::new(0))).with(Op::Add),
            Accepts::Form(form) => self.forms[usize::from(form)].keys,
            Accepts::Register(_) => Keys::REGISTER,
            Accepts::Same | Accepts::Next => Keys::ALL,
        }
    }

    fn operand_keys(&self, rule: &Rule, root: Node, key: usize) -> [Keys; 2] {
        match root.accepts {
            // The second of a unary operation is never looked at.
            Accepts::Op(_, operands) => [0, 1].map(|index| self.keys_of(rule.nodes[usize::from(operands[index])])),
            Accepts::Form(form) => {
                let alternatives = self.forms[usize::from(form)].by_key[key].iter().map(|listed| listed.operands);
                alternatives.fold([Keys::NONE; 2], |all, each| [all[0].or(each[0]), all[1].or(each[1])])
            }
            Accepts::Symbol(_) | Accepts::Aligned | Accepts::Slot => [self.keys_of(root), Keys::NONE.with(Op::Int(0))],
            _ => [Keys::ALL; 2],
        }
    }
}
