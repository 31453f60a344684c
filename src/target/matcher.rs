//! Finding the cheapest pattern for an instruction.
//!
//! One matcher serves legality, costs, selection and printing. They differ in their [`View`]: which
//! registers may be replaced by their definitions, and what it costs to have a tree in a register.

use super::Cost;
use super::index::Keys;
use super::pattern::{Accepts, Action, Grammar, Node, OpKey, PAIRS, Place, Reach, Rule, RuleId};
use crate::rtl::{Dest, Expr, ExprId, Inst, InstKind, Linkage, Op, Reg, Symbol, SymbolId, SymbolKind, TlsModel};

/// A cost as one number, in which size only breaks ties. It is negative for a saving.
pub(crate) type Price = i64;

impl Cost {
    #[inline]
    pub(crate) const fn price(self) -> Price {
        ((self.speed as Price) << 16) + ((self.size as Price) << 4)
    }
}

/// The largest offset from a symbol or a slot that counts as part of its address.
pub(crate) const LARGEST_ADDEND: i64 = 1 << 24;

/// The definition of a register, offered for folding into its user.
#[derive(Clone, Copy)]
pub(crate) struct Unfolding {
    pub(crate) tree: ExprId,
    /// What this user saves by it.
    pub(crate) gain: Price,
    /// How many users must fold it before it is gone.
    pub(crate) share: u32,
}

/// The trees to match, as one client sees them.
pub(crate) trait View {
    /// Whether [`View::register_price`] accepts trees that are not registers.
    const SPLITS: bool = false;
    /// Whether [`View::unfold`] offers anything, so that an operand may have a negative price.
    const FOLDS: bool = false;

    fn expr(&self, id: ExprId) -> &Expr;

    fn symbol(&self, id: SymbolId) -> Option<&Symbol>;

    /// The definition that may stand in for a register, inside a tree that `share` users fold.
    #[inline]
    fn unfold(&self, _reg: Reg, _share: u32) -> Option<Unfolding> {
        None
    }

    /// The price of having this tree in a register, if it may be put in one.
    #[inline]
    fn register_price(&self, id: ExprId, _place: Place) -> Option<Price> {
        matches!(self.expr(id).op, Op::Reg(_)).then_some(0)
    }
}

/// Where a node is in an instruction, with definitions unfolded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Path(u32);

impl Path {
    /// A value, or the operand of a jump.
    pub(crate) const SUBJECT: Path = Path(1);
    /// The address of a store.
    pub(crate) const ADDRESS: Path = Path(2);

    #[inline]
    pub(crate) fn operand(self, index: usize) -> Path {
        Path(self.0.wrapping_mul(3).wrapping_add(index as u32))
    }
}

/// What a tree has been matched as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Register(Place),
    Constant,
    /// A symbol or a slot, and what is added to it.
    Address(i32),
    /// An alternative of a form, whose own bindings are the next `len`.
    Form {
        rule: RuleId,
        len: u16,
    },
    /// A register that its definition replaces.
    Unfolded,
    /// A repeat of the tree at this path.
    Same(Path),
}

/// One operand of a match.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    pub(crate) name: u8,
    pub(crate) role: Role,
    pub(crate) tree: ExprId,
    pub(crate) path: Path,
}

/// The operands of a match, each form before its own.
pub(crate) type Bindings = Vec<Binding>;

impl Inst {
    /// What patterns see of this instruction; nothing if no pattern can describe it.
    #[inline]
    pub(crate) fn action(&self) -> Option<Action<ExprId>> {
        match self.kind {
            InstKind::Set { dest, src } => Action::of_set(dest, src),
            InstKind::Branch { condition, .. } => Some(Action::Branch(condition)),
            InstKind::Table { index, .. } => Some(Action::Table(index)),
            InstKind::IndirectJump { address, .. } => Some(Action::Goto(address)),
            _ => None,
        }
    }
}

impl Action<ExprId> {
    #[inline]
    pub(super) fn of_set(dest: Dest, src: ExprId) -> Option<Self> {
        match dest {
            Dest::Reg(_) => Some(Action::Value(src)),
            Dest::Mem { address, .. } => Some(Action::Store(address, src)),
            _ => None,
        }
    }
}

/// A tree, and how the matcher came to it.
#[derive(Clone, Copy)]
struct At {
    tree: ExprId,
    path: Path,
    share: u32,
}

/// Matches instructions, and keeps the bindings of the last.
pub(crate) struct Matcher<'a, V> {
    grammar: &'a Grammar,
    view: &'a V,
    actions: &'a [Action<ExprId>],
    pub(crate) bindings: Bindings,
}

impl<'a, V: View> Matcher<'a, V> {
    /// A matcher for one action, or for a pair.
    #[inline]
    pub(crate) fn new(grammar: &'a Grammar, view: &'a V, actions: &'a [Action<ExprId>]) -> Self {
        Matcher { grammar, view, actions, bindings: Bindings::with_capacity(32) }
    }

    /// The cheapest pattern and its price; the first in the file among equals.
    pub(crate) fn run(&mut self) -> Option<(RuleId, Price)> {
        let actions = self.actions;
        let form = if actions.len() == 2 { PAIRS } else { actions[0].form() };
        let root = |tree, path| At { tree, path, share: 1 };
        self.cheapest(form, root(actions[0].subject(), Path::SUBJECT), |matcher, rule| {
            let (mut price, frame) = (0, matcher.bindings.len());
            for (&shape, &action) in rule.actions.iter().zip(actions) {
                if let (Action::Store(node, _), Action::Store(address, _)) = (shape, action) {
                    price += matcher.node(rule, node, root(address, Path::ADDRESS), frame)?;
                } else if shape.form() != action.form() {
                    return None;
                }
                price += matcher.node(rule, shape.subject(), root(action.subject(), Path::SUBJECT), frame)?;
            }
            Some(price)
        })
    }

    /// Matches the first nodes of a rule to the inputs of an opaque instruction, which has no actions.
    pub(super) fn inputs(&mut self, rule: &Rule, inputs: &[ExprId]) -> Option<Price> {
        let mut price = rule.cost.price();
        for (node, &tree) in (0..).zip(inputs) {
            price += self.node(rule, node, At { tree, path: Path::SUBJECT.operand(node.into()), share: 1 }, 0)?;
        }
        Some(price)
    }

    /// The cost of the last match, whose pattern is `rule`.
    pub(crate) fn cost(&self, rule: RuleId) -> Cost {
        self.bindings.iter().fold(self.grammar.rule(rule).cost, |sum, binding| match binding.role {
            Role::Form { rule, .. } => sum + self.grammar.rule(rule).cost,
            _ => sum,
        })
    }

    #[inline]
    fn cheapest(
        &mut self,
        form: usize,
        at: At,
        attempt: impl Fn(&mut Self, &Rule) -> Option<Price>,
    ) -> Option<(RuleId, Price)> {
        let root = self.peek(at.tree, at.share);
        let listed = &self.grammar.forms[form].by_key[OpKey::of(root.op).index()];
        if listed.is_empty() {
            return None;
        }
        let keys_at = |index: usize| root.operands().get(index).map_or(Keys::ALL, |&operand| self.keys_of(operand));
        let (first, second) = (keys_at(0), keys_at(1));
        let (grammar, start) = (self.grammar, self.bindings.len());
        let mut best: Option<(RuleId, Price)> = None;
        for listed in listed.iter().filter(|listed| listed.modes.contains(root.mode) && listed.admits(first, second)) {
            let id = listed.rule;
            let (rule, middle) = (grammar.rule(id), self.bindings.len());
            if !V::FOLDS && best.is_some_and(|best| best.1 <= rule.cost.price()) {
                continue;
            }
            let price = attempt(self, rule).map(|price| price + rule.cost.price());
            if self.keep_cheaper(start, middle, best.map(|best| best.1), price) {
                best = price.map(|price| (id, price));
            }
        }
        best
    }

    /// The node that a tree has at its root, or would have if its definition were folded.
    #[inline(always)]
    fn peek(&self, tree: ExprId, share: u32) -> &'a Expr {
        let expr = self.view.expr(tree);
        let Op::Reg(reg) = expr.op else { return expr };
        self.view.unfold(reg, share).map_or(expr, |unfolding| self.view.expr(unfolding.tree))
    }

    /// All that a tree could be matched as.
    #[inline(always)]
    fn keys_of(&self, tree: ExprId) -> Keys {
        let may_be_register = V::SPLITS || matches!(self.view.expr(tree).op, Op::Reg(_));
        (if may_be_register { Keys::REGISTER } else { Keys::NONE }).with(self.peek(tree, 1).op)
    }

    /// Of two attempts, whose bindings begin at `start` and `middle`, keeps the cheaper one's.
    /// Returns whether that is the second.
    #[inline]
    fn keep_cheaper(&mut self, start: usize, middle: usize, first: Option<Price>, second: Option<Price>) -> bool {
        let is_second = second.is_some_and(|second| first.is_none_or(|first| second < first));
        if !is_second {
            self.bindings.truncate(middle);
        } else if middle > start {
            let len = self.bindings.len();
            self.bindings.copy_within(middle.., start);
            self.bindings.truncate(len - (middle - start));
        }
        is_second
    }

    #[inline]
    fn bind(&mut self, name: u8, role: Role, at: At) {
        self.bindings.push(Binding { name, role, tree: at.tree, path: at.path });
    }

    /// Matches one node of a rule whose bindings begin at `frame`. Most are registers, or cannot match.
    #[inline(always)]
    fn node(&mut self, rule: &Rule, index: u8, at: At, frame: usize) -> Option<Price> {
        let node = &rule.nodes[usize::from(index)];
        if !node.modes.contains(self.view.expr(at.tree).mode) {
            return None;
        }
        match node.accepts {
            Accepts::Register(place) => {
                // An instruction cannot take the very value that it computes as an operand.
                if at.path == Path::SUBJECT && matches!(self.actions, [Action::Value(_)]) {
                    return None;
                }
                // Nor can a register hold a masked address.
                if V::SPLITS && self.view.expr(at.tree).op == Op::Masked {
                    return None;
                }
                let price = self.view.register_price(at.tree, place)?;
                self.bind(node.name, Role::Register(place), at);
                Some(price)
            }
            Accepts::Form(form) => self.form(node.name, form.into(), at),
            _ => self.other_node(rule, node, at, frame),
        }
    }

    fn other_node(&mut self, rule: &Rule, node: &Node, at: At, frame: usize) -> Option<Price> {
        match node.accepts {
            Accepts::Same => {
                let first = *find_binding(&self.bindings[frame..], node.name)?;
                (first.tree == at.tree).then(|| self.bind(0, Role::Same(first.path), at)).map(|()| 0)
            }
            Accepts::Next if self.actions.is_empty() => None,
            Accepts::Next => self.is_next_address(at.tree).then_some(0),
            _ => {
                let (at, price) = self.open(at)?;
                Some(price + self.opened(rule, node, at, frame)?)
            }
        }
    }

    /// Steps from a register to its definition.
    #[inline(always)]
    fn open(&mut self, at: At) -> Option<(At, Price)> {
        let Op::Reg(reg) = self.view.expr(at.tree).op else { return Some((at, 0)) };
        let Unfolding { tree, gain, share } = self.view.unfold(reg, at.share)?;
        self.bind(0, Role::Unfolded, at);
        Some((At { tree, share, ..at }, -gain))
    }

    #[inline]
    fn opened(&mut self, rule: &Rule, node: &Node, at: At, frame: usize) -> Option<Price> {
        let expr = self.view.expr(at.tree);
        match node.accepts {
            Accepts::Op(key, operands) => self.operation(rule, key, operands, at, frame),
            Accepts::Literal(value) => (bits_of(expr)? == value).then_some(0),
            Accepts::Immediate(set) => {
                let fits = self.grammar.immediates[usize::from(set)].1.contains(bits_of(expr)?, expr.mode.element());
                fits.then(|| self.bind(node.name, Role::Constant, at)).map(|()| 0)
            }
            Accepts::Elements => {
                matches!(expr.op, Op::Uniform(_) | Op::Elements(_))
                    .then(|| self.bind(node.name, Role::Constant, at))?;
                Some(0)
            }
            _ => self.address(node, at),
        }
    }

    fn form(&mut self, name: u8, form: usize, at: At) -> Option<Price> {
        let header = self.bindings.len();
        self.bind(name, Role::Constant, at);
        let attempt = |matcher: &mut Self, rule: &Rule| {
            let frame = matcher.bindings.len();
            matcher.node(rule, rule.actions[0].subject(), at, frame)
        };
        let (rule, price) = self.cheapest(form, at, attempt)?;
        self.bindings[header].role = Role::Form { rule, len: (self.bindings.len() - header - 1) as u16 };
        Some(price)
    }

    fn operation(&mut self, rule: &Rule, key: OpKey, nodes: [u8; 3], at: At, frame: usize) -> Option<Price> {
        let expr = self.view.expr(at.tree);
        let is_straight = OpKey::of(expr.op) == key;
        let is_swapped = match expr.op {
            Op::Cmp(cond) => OpKey::of(Op::Cmp(cond.swapped())) == key,
            op => is_straight && op.is_commutative(),
        };
        if !is_straight && !is_swapped {
            return None;
        }
        let attempt = |matcher: &mut Self, swap: usize| {
            let mut price = 0;
            for (index, &node) in nodes.iter().enumerate().take(expr.operands().len()) {
                let operand = At { tree: expr.operand(index ^ swap), path: at.path.operand(index ^ swap), ..at };
                price += matcher.node(rule, node, operand, frame)?;
            }
            Some(price)
        };
        let start = self.bindings.len();
        let straight = if is_straight { attempt(self, 0) } else { None };
        // Patterns have their constants on the right, so one that is there already is best left there.
        if !is_swapped || (is_straight && matches!(self.view.expr(expr.operand(1)).op, Op::Int(_))) {
            return straight;
        }
        if !V::FOLDS && straight == Some(0) {
            return straight;
        } else if straight.is_none() {
            self.bindings.truncate(start);
        }
        let middle = self.bindings.len();
        let swapped = attempt(self, 1);
        if self.keep_cheaper(start, middle, straight, swapped) { swapped } else { straight }
    }

    /// Matches a symbol or a slot, with any constants that are added to it.
    fn address(&mut self, node: &Node, mut at: At) -> Option<Price> {
        let (mut addend, mut price) = (0i64, 0);
        for _ in 0..2 {
            let (base, offset) = self.split_offset(at.tree);
            if base != at.tree {
                let (opened, opening) = self.open(At { tree: base, path: at.path.operand(0), ..at })?;
                (at, addend, price) = (opened, addend.saturating_add(offset), price + opening);
            }
        }
        let fits = match (node.accepts, self.view.expr(at.tree).op) {
            // Which offsets these may have depends on the size of the access, which only an action tells.
            (Accepts::Slot | Accepts::Aligned, _) if self.actions.is_empty() => false,
            (Accepts::Slot, Op::Slot(_)) => true,
            (Accepts::Symbol(Reach::Near), Op::Pool(_)) => addend == 0,
            (Accepts::Symbol(wanted), Op::Symbol(symbol)) => {
                let reach = reach_of(self.view.symbol(symbol)?);
                // Some machines' offsets from the thread pointer have no sign.
                let is_thread_offset = reach == Reach::NearThreadLocal && self.grammar.offsets_thread_locals;
                reach == wanted && (addend == 0 || reach == Reach::Near || is_thread_offset && addend > 0)
            }
            (Accepts::Aligned, Op::Symbol(symbol)) => {
                let (symbol, size) =
                    (self.view.symbol(symbol)?, self.view.expr(self.actions[0].subject()).mode.bytes());
                let is_aligned = symbol.final_data().is_some_and(|data| data.align >= size);
                is_aligned && reach_of(symbol) == Reach::Near && addend % i64::from(size) == 0
            }
            _ => false,
        };
        let fits = fits && (-LARGEST_ADDEND..LARGEST_ADDEND).contains(&addend);
        fits.then(|| self.bind(node.name, Role::Address(addend as i32), at)).map(|()| price)
    }

    fn split_offset(&self, tree: ExprId) -> (ExprId, i64) {
        let expr = self.view.expr(tree);
        match (expr.op, expr.operands()) {
            (Op::Add, &[base, offset]) => bits_of(self.view.expr(offset)).map_or((tree, 0), |offset| (base, offset)),
            _ => (tree, 0),
        }
    }

    fn is_next_address(&self, address: ExprId) -> bool {
        let accessed = self.view.expr(self.actions[0].subject());
        let first = match self.actions[0] {
            Action::Store(first, _) => first,
            _ if matches!(accessed.op, Op::Load(_)) => accessed.operand(0),
            _ => return false,
        };
        let (base, offset) = self.split_offset(first);
        self.split_offset(address) == (base, offset.wrapping_add(accessed.mode.bytes().into()))
    }
}

/// The binding with this name among those of one rule, whose forms' own are passed over.
fn find_binding(mut bindings: &[Binding], name: u8) -> Option<&Binding> {
    loop {
        let (first, rest) = bindings.split_first()?;
        if first.name == name {
            return Some(first);
        }
        bindings = if let Role::Form { len, .. } = first.role { &rest[len.into()..] } else { rest };
    }
}

#[inline]
fn bits_of(expr: &Expr) -> Option<i64> {
    match expr.op {
        Op::Int(value) | Op::Uniform(value) => Some(value),
        Op::Float(bits) => Some(bits as i64),
        _ => None,
    }
}

fn reach_of(symbol: &Symbol) -> Reach {
    match symbol.thread_local_model() {
        Some(TlsModel::LocalExec) => Reach::NearThreadLocal,
        Some(_) => Reach::FarThreadLocal,
        None => {
            let may_be_missing = symbol.linkage == Linkage::Weak && !matches!(symbol.kind, SymbolKind::Data(_));
            if symbol.is_near() && !may_be_missing { Reach::Near } else { Reach::Far }
        }
    }
}
