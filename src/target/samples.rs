//! Instructions that fit a pattern's shape, so that each pattern can be tried on a machine.
//!
//! The samples of a pattern take every choice of modes. For each they vary one operand at a time: a constant through
//! the ends of its set, and a form through some of its alternatives. An alternative is sampled in the same way,
//! inside a pattern that uses its form.

use std::cell::RefCell;
use std::rc::Rc;

use super::Target;
use super::pattern::{Accepts, Action, PAIRS, Place, Reach, Rule, RuleId};
use super::template::Piece;
use crate::rtl::{HashMap, Mode, Op, modes_suit};

/// A form with more alternatives than this shows each of its users only the first and the last.
const FEW_ALTERNATIVES: usize = 4;

/// An expression that one node of a shape accepts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tree {
    pub(crate) mode: Mode,
    /// The letter by which its shape knows it.
    pub(crate) name: u8,
    pub(crate) kind: TreeKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TreeKind {
    Op(Op, Rc<[Tree]>),
    Register {
        is_tied: bool,
    },
    /// A float counts by its bits.
    Constant(i64),
    /// Any SIMD constant.
    Elements,
    Symbol {
        is_near: bool,
        thread_local: bool,
    },
    Slot,
    /// An alternative of a form, whose letters are its own.
    Form(RuleId, Rc<Tree>),
    /// The tree that has this letter already.
    Same,
    /// The address after that of the first access.
    Next,
}

/// What one instruction does, or a pair.
pub(crate) type Sample = Vec<Action<Tree>>;

/// Which of the trees that fit a node are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Plainest,
    Varied,
    /// Those that hold this alternative, which is varied.
    Through(RuleId),
}

/// A node of a shape, its mode, and what a constant there must be below.
type Position = (u8, Mode, Option<i64>);

pub(crate) struct Sampler<'a> {
    target: &'a Target,
    modes: Vec<Mode>,
    /// For an operation and the mode of its result, the modes that its operands may have.
    signatures: RefCell<HashMap<(Op, Mode), Signatures>>,
}

type Signatures = Rc<[Vec<Mode>]>;

impl Tree {
    /// The part that is this alternative of a form.
    pub(crate) fn find(&self, alternative: RuleId) -> Option<&Tree> {
        match &self.kind {
            TreeKind::Form(rule, inner) if *rule == alternative => Some(inner),
            TreeKind::Form(_, inner) => inner.find(alternative),
            TreeKind::Op(_, operands) => operands.iter().find_map(|operand| operand.find(alternative)),
            _ => None,
        }
    }
}

impl Rule {
    pub(crate) fn is_alternative(&self) -> bool {
        self.form > PAIRS
    }

    pub(crate) fn is_branch(&self) -> bool {
        matches!(self.actions[0], Action::Branch(_))
    }

    /// Whether it has another text for when its condition is inverted.
    pub(crate) fn can_invert(&self) -> bool {
        self.text.iter().any(|piece| matches!(piece, Piece::Choice(_)))
    }
}

impl Target {
    /// Every pattern and alternative of a form, in the order of the files.
    pub(crate) fn rule_ids(&self) -> impl Iterator<Item = RuleId> + use<> {
        (0..self.grammar.rules.len()).map(RuleId::new)
    }

    /// Its shape, with the name of its form if it is an alternative of one.
    pub(crate) fn describe_rule(&self, id: RuleId) -> String {
        let rule = self.grammar.rule(id);
        match rule.is_alternative() {
            true => format!(
                "`{}` of the form `{}`",
                rule.shape.escape_debug(),
                self.grammar.forms[rule.form].name.escape_debug()
            ),
            false => format!("`{}`", rule.shape.escape_debug()),
        }
    }
}

impl<'a> Sampler<'a> {
    pub(crate) fn new(target: &'a Target) -> Sampler<'a> {
        let is_number = |mode: Mode| mode.element().is_int() || mode.element().is_float();
        let modes = Mode::ALL.iter().copied().filter(|&mode| is_number(mode) && target.holds(mode)).collect();
        Sampler { target, modes, signatures: RefCell::default() }
    }

    /// Samples of a pattern. Some may not verify, and a cheaper pattern may match others.
    pub(crate) fn samples(&self, pattern: RuleId) -> Vec<Sample> {
        self.actions(self.target.grammar.rule(pattern), Wanted::Varied)
    }

    /// Samples of an alternative as an operand of a pattern; none if the pattern does not use its form.
    pub(crate) fn samples_through(&self, pattern: RuleId, alternative: RuleId) -> Vec<Sample> {
        let grammar = &self.target.grammar;
        if !self.uses(grammar.rule(pattern), grammar.rule(alternative).form) {
            return Vec::new();
        }
        self.actions(grammar.rule(pattern), Wanted::Through(alternative))
    }

    fn uses(&self, rule: &Rule, form: usize) -> bool {
        rule.nodes.iter().any(|node| match node.accepts {
            Accepts::Form(own) if usize::from(own) == form => true,
            // A form uses only earlier ones.
            Accepts::Form(own) if usize::from(own) > form => self.alternatives(own).any(|each| self.uses(each.1, form)),
            _ => false,
        })
    }

    fn alternatives(&self, form: u16) -> impl Iterator<Item = (RuleId, &'a Rule)> + use<'a> {
        let rules = self.target.rule_ids().zip(&self.target.grammar.rules);
        rules.filter(move |(_, rule)| rule.form == usize::from(form))
    }

    fn actions(&self, rule: &Rule, wanted: Wanted) -> Vec<Sample> {
        let pointer = self.target.pointer_mode();
        let mut choices: Vec<Vec<Position>> = vec![Vec::new()];
        for &action in &rule.actions {
            if let Action::Store(address, _) = action {
                choices.iter_mut().for_each(|choice| choice.push((address, pointer, None)));
            }
            let suits = |mode: &&Mode| match action {
                Action::Value(_) | Action::Store(..) => true,
                Action::Branch(_) => mode.is_int(),
                Action::Table(_) | Action::Goto(_) => **mode == pointer,
            };
            let node = action.subject();
            let modes =
                || self.modes.iter().filter(suits).filter(|&&mode| rule.nodes[usize::from(node)].modes.contains(mode));
            let extended = |choice: &Vec<Position>| {
                modes().map(|&mode| [&choice[..], &[(node, mode, None)]].concat()).collect::<Vec<_>>()
            };
            choices = choices.iter().flat_map(extended).collect();
        }
        let sample = |trees: Vec<Tree>| {
            let mut trees = trees.into_iter();
            let mut next = || trees.next().expect("each action has its trees");
            let filled = rule.actions.iter().map(|action| match action {
                Action::Value(_) => Action::Value(next()),
                Action::Store(..) => Action::Store(next(), next()),
                Action::Branch(_) => Action::Branch(next()),
                Action::Table(_) => Action::Table(next()),
                Action::Goto(_) => Action::Goto(next()),
            });
            filled.collect()
        };
        choices.iter().flat_map(|positions| self.combinations(rule, positions, wanted)).map(sample).collect()
    }

    /// Lists with a tree for each position, in which all but one are the plainest.
    fn combinations(&self, rule: &Rule, positions: &[Position], wanted: Wanted) -> Vec<Vec<Tree>> {
        let plainest =
            positions.iter().map(|&position| self.trees(rule, position, Wanted::Plainest).into_iter().next());
        let Some(plainest) = plainest.collect::<Option<Vec<Tree>>>() else { return Vec::new() };
        let mut lists = if matches!(wanted, Wanted::Through(_)) { Vec::new() } else { vec![plainest.clone()] };
        if wanted == Wanted::Plainest {
            return lists;
        }
        for (index, &position) in positions.iter().enumerate() {
            for tree in self.trees(rule, position, wanted) {
                if wanted != Wanted::Varied || tree != plainest[index] {
                    lists.push([&plainest[..index], &[tree], &plainest[index + 1..]].concat());
                }
            }
        }
        lists
    }

    /// The plainest comes first.
    fn trees(&self, rule: &Rule, (index, mode, limit): Position, wanted: Wanted) -> Vec<Tree> {
        let node = rule.nodes[usize::from(index)];
        let is_pointer = mode == self.target.pointer_mode();
        let kinds = match node.accepts {
            _ if !node.modes.contains(mode) => Vec::new(),
            Accepts::Op(_, operands) => self.operations(rule, index, operands, mode, wanted),
            Accepts::Form(form) => self.forms(form, mode, limit, wanted),
            _ if matches!(wanted, Wanted::Through(_)) => Vec::new(),
            Accepts::Register(place) => vec![TreeKind::Register { is_tied: place == Place::Tied }],
            Accepts::Immediate(set) => {
                let values = self.target.grammar.immediates[usize::from(set)].1.boundaries(mode.element(), limit);
                values.into_iter().map(TreeKind::Constant).collect()
            }
            Accepts::Literal(value) => vec![TreeKind::Constant(value)],
            Accepts::Elements if mode.is_simd() => vec![TreeKind::Elements],
            Accepts::Symbol(reach) if is_pointer => vec![TreeKind::Symbol {
                is_near: matches!(reach, Reach::Near | Reach::NearThreadLocal),
                thread_local: matches!(reach, Reach::NearThreadLocal | Reach::FarThreadLocal),
            }],
            Accepts::Aligned if is_pointer => vec![TreeKind::Symbol { is_near: true, thread_local: false }],
            Accepts::Slot if is_pointer => vec![TreeKind::Slot],
            Accepts::Same => vec![TreeKind::Same],
            Accepts::Next => vec![TreeKind::Next],
            _ => Vec::new(),
        };
        kinds.into_iter().map(|kind| Tree { mode, name: node.name, kind }).collect()
    }

    fn operations(&self, rule: &Rule, index: u8, operands: [u8; 3], mode: Mode, wanted: Wanted) -> Vec<TreeKind> {
        let Some(op) = rule.operation(index) else { return Vec::new() };
        let mut kinds = Vec::new();
        for modes in self.signatures(op, mode).iter() {
            let limit = |place: usize| match (op, place) {
                (Op::Shl | Op::LShr | Op::AShr | Op::RotL | Op::RotR, 1) => Some(mode.element().bits().into()),
                (Op::Element, 1) | (Op::Insert, 2) => Some(modes[0].count().into()),
                _ => None,
            };
            let positions: Vec<Position> =
                (0..modes.len()).map(|place| (operands[place], modes[place], limit(place))).collect();
            kinds.extend(
                self.combinations(rule, &positions, wanted).into_iter().map(|list| TreeKind::Op(op, list.into())),
            );
            if wanted == Wanted::Plainest && !kinds.is_empty() {
                break;
            }
        }
        kinds
    }

    fn forms(&self, form: u16, mode: Mode, limit: Option<i64>, wanted: Wanted) -> Vec<TreeKind> {
        let mut kinds = Vec::new();
        for (id, rule) in self.alternatives(form) {
            let (wanted_there, most) = match wanted {
                Wanted::Through(alternative) if alternative == id => (Wanted::Varied, usize::MAX),
                Wanted::Through(_) => (wanted, usize::MAX),
                _ => (Wanted::Plainest, 1),
            };
            let trees = self.trees(rule, (rule.actions[0].subject(), mode, limit), wanted_there);
            kinds.extend(trees.into_iter().take(most).map(|tree| TreeKind::Form(id, tree.into())));
            if wanted == Wanted::Plainest && !kinds.is_empty() {
                break;
            }
        }
        if wanted == Wanted::Varied && kinds.len() > FEW_ALTERNATIVES {
            kinds.drain(1..kinds.len() - 1);
        }
        kinds
    }

    fn signatures(&self, op: Op, result: Mode) -> Signatures {
        let make = || {
            let mut lists = vec![Vec::new()];
            for place in 0..op.arity() {
                // The verifier takes any integer mode for these, and no pattern cares which.
                let modes = match (op, place) {
                    (Op::Load(_), 0) => &[self.target.pointer_mode()][..],
                    (Op::Element, 1) | (Op::Insert, 2) => &[Mode::I32],
                    _ => &self.modes,
                };
                lists = lists.iter().flat_map(|list| modes.iter().map(|&mode| [&list[..], &[mode]].concat())).collect();
            }
            let padded = |list: &Vec<Mode>| std::array::from_fn(|place| list.get(place).copied().unwrap_or(result));
            lists.into_iter().filter(|list| modes_suit(op, result, padded(list))).collect()
        };
        self.signatures.borrow_mut().entry((op, result)).or_insert_with(make).clone()
    }
}
