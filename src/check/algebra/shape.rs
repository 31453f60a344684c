//! Trees with holes, and the functions that are made from them.

use super::Random;
use crate::rtl::{
    self, Cond, Expr, ExprId, Flags, Function, Globals, HashMap, Inst, InstKind, Mode, Op, Param, Reg, Symbol,
    SymbolKind, allowed_flags, modes_suit,
};

/// The registers with these names stand for constants.
const HOLES: [&str; 5] = ["c", "d", "e", "k", "l"];
/// A shape that can have more flags than this gets a sample of their sets.
const MOST_FLAGS: usize = 6;

/// One operation with the modes of its result and of its operands.
pub(super) struct Operation {
    pub(super) op: Op,
    pub(super) mode: Mode,
    pub(super) operands: Vec<Mode>,
}

/// A tree whose registers are variables, or holes for constants.
pub(crate) struct Shape {
    pub(super) globals: Globals,
    /// Holds the tree.
    func: Function,
    tree: ExprId,
    is_precise: bool,
    holes: Vec<Reg>,
    /// Each flag that a node can have.
    flags: Vec<(ExprId, Flags)>,
}

/// The texts that arise when each `{a b c}` is replaced by one of its words. `_` is no word at all.
pub(super) fn alternatives(text: &str) -> Vec<String> {
    let group = text.match_indices('{').find(|&(start, _)| !text[start + 1..].starts_with('\n'));
    let Some((start, _)) = group else { return vec![text.to_owned()] };
    let (words, rest) = text[start + 1..].split_once('}').unwrap();
    let with = |word: &str| alternatives(&format!("{}{}{rest}", &text[..start], word.trim_matches('_')));
    words.split(' ').flat_map(with).collect()
}

impl Shape {
    /// The shapes that an RTL expression with [`alternatives`] stands for.
    ///
    /// `%x`, `%y` and `%z` are variables of the mode `N`, and `%c`, `%d` and `%e` are constants. `%u` and `%v`, and
    /// `%k` and `%l`, are the same for the mode `W`. `%m` is a mask. `BITS` is the width of `N`, and `TOP` one less.
    pub(crate) fn parse(template: &str, [narrow, wide]: [Mode; 2]) -> Vec<Shape> {
        let text = format!(
            "rtl 1\nfunction @f() {{\nregs %x:N, %y:N, %z:N, %c:N, %d:N, %e:N, %u:W, %v:W, %k:W, %l:W, %m:{}\n\
             %r = {template}\nreturn\n}}\n",
            narrow.as_integers()
        );
        let text = text.replace("BITS", &narrow.bits().to_string()).replace("TOP", &(narrow.bits() - 1).to_string());
        let shape = |text: String| {
            let mut module = rtl::parse(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
            let func = module.functions.remove(0);
            let inst = &func[func[func.entry()].insts[0]];
            let (tree, is_precise) = (inst.as_set().unwrap().1, inst.precise);
            Shape { is_precise, ..Shape::new(module.globals, func, tree) }
        };
        alternatives(&text.replace('N', narrow.name()).replace('W', wide.name())).into_iter().map(shape).collect()
    }

    /// The shape whose tree `build` makes.
    pub(super) fn build(build: impl FnOnce(&mut Function) -> ExprId) -> Shape {
        let mut globals = Globals::default();
        let mut func = Function::new(globals.declare(Symbol::new("f", SymbolKind::Function)));
        let tree = build(&mut func);
        Shape::new(globals, func, tree)
    }

    /// Every operation whose result and operands have these modes. A new one is thus checked as soon as it exists.
    pub(super) fn operations(modes: &[Mode]) -> Vec<Operation> {
        let mut all = Vec::new();
        let ops = Op::PLAIN.iter().copied().chain(Cond::ALL.iter().map(|&cond| Op::Cmp(cond)));
        for op in ops.filter(|&op| op != Op::Masked) {
            for (&mode, &first) in modes.iter().flat_map(|mode| modes.iter().map(move |first| (mode, first))) {
                let operands = match op {
                    Op::Element => [first, Mode::I32, mode],
                    Op::Insert => [first, mode.element(), Mode::I32],
                    Op::Permute => [first, mode.as_integers(), mode],
                    Op::Select | Op::Blend => [first, mode, mode],
                    _ if op.arity() == 1 => [first, mode, mode],
                    _ => [first, first, mode],
                };
                if modes_suit(op, mode, operands) {
                    all.push(Operation { op, mode, operands: operands[..op.arity()].to_vec() });
                }
            }
        }
        all
    }

    /// One operation on variables, but for the operand at `hole`. An index is that of the last element.
    pub(super) fn of_operation(operation: &Operation, hole: Option<usize>) -> Shape {
        let Operation { op, mode, ref operands } = *operation;
        Shape::build(|func| {
            let mut leaves = Vec::new();
            for (index, &operand) in operands.iter().enumerate() {
                let name = match (op, index) {
                    (Op::Element, 1) | (Op::Insert, 2) => {
                        leaves.push(func.int(operand, i64::from(operands[0].count()) - 1));
                        continue;
                    }
                    _ if hole == Some(index) => "c",
                    (Op::Blend | Op::MaskBits | Op::Any, 0) => "m",
                    _ => ["x", "y", "z"][index],
                };
                leaves.push(variable(func, operand, name));
            }
            func.intern(Expr::new(op, mode, &leaves))
        })
    }

    fn new(globals: Globals, func: Function, tree: ExprId) -> Shape {
        let mut shape = Shape { globals, func, tree, is_precise: false, holes: Vec::new(), flags: Vec::new() };
        shape.survey(tree);
        shape
    }

    fn survey(&mut self, tree: ExprId) {
        let expr = self.func[tree];
        if let Op::Reg(reg) = expr.op
            && self.func[reg].name().is_some_and(|name| HOLES.contains(&name))
            && !self.holes.contains(&reg)
        {
            self.holes.push(reg);
        }
        if expr.is_leaf() || self.flags.iter().any(|flag| flag.0 == tree) {
            return;
        }
        // These two allow other results only in a run of operations, which is for other passes to find.
        let allowed = allowed_flags(&expr, self.func[expr.operand(0)].mode).without(Flags::REASSOC | Flags::CONTRACT);
        self.flags.extend(Flags::NAMED.iter().filter(|flag| allowed.contains(flag.0)).map(|flag| (tree, flag.0)));
        expr.operands().iter().for_each(|&operand| self.survey(operand));
    }

    pub(super) fn hole_modes(&self) -> Vec<Mode> {
        self.holes.iter().map(|&reg| self.func[reg].mode()).collect()
    }

    /// Sets of flags, each after those that it holds.
    pub(super) fn flag_sets(&self, random: &mut Random) -> Vec<u32> {
        let all = (1u32 << self.flags.len()) - 1;
        if self.flags.len() <= MOST_FLAGS {
            return (0..=all).collect();
        }
        let mut sets: Vec<u32> = (0..30).map(|_| random.bits() as u32 & all).chain([0, all]).collect();
        sets.sort_unstable();
        sets
    }

    /// The flat function with these constants and this set of flags. Equal subtrees become one register.
    pub(super) fn case(&self, constants: &[u64], flags: u32) -> Function {
        let mut func = Function::new(self.func.symbol);
        let entry = func.new_block();
        let mut case = Case { shape: self, constants, flags, func, leaves: HashMap::default() };
        let result = case.leaf(self.tree);
        let mut func = case.func;
        if let Some(&last) = func[entry].insts.last() {
            func[last].precise = self.is_precise;
        }
        func.signature.results.push((func[result].mode, Default::default()));
        func.push(entry, InstKind::Return([result].into()).into());
        func
    }
}

pub(super) fn variable(func: &mut Function, mode: Mode, name: &str) -> ExprId {
    let reg = func.named_reg(mode, name);
    func.reg(reg)
}

struct Case<'a> {
    shape: &'a Shape,
    constants: &'a [u64],
    flags: u32,
    func: Function,
    /// For each tree of the shape.
    leaves: HashMap<ExprId, ExprId>,
}

impl Case<'_> {
    fn leaf(&mut self, tree: ExprId) -> ExprId {
        if let Some(&known) = self.leaves.get(&tree) {
            return known;
        }
        let mut leaf = self.flat(tree);
        if !self.func[leaf].is_leaf() {
            let reg = self.func.new_reg(self.func[leaf].mode);
            self.func.push(self.func.entry(), Inst::set(reg, leaf));
            leaf = self.func.reg(reg);
        }
        self.leaves.insert(tree, leaf);
        leaf
    }

    fn flat(&mut self, tree: ExprId) -> ExprId {
        let (shape, source) = (self.shape, &self.shape.func);
        let mut expr = source[tree];
        match &mut expr.op {
            Op::Reg(reg) => {
                if let Some(hole) = shape.holes.iter().position(|hole| hole == reg) {
                    return self.func.constant(expr.mode, self.constants[hole]);
                }
                *reg = self.func.new_reg_from(&source[*reg]);
                self.func.signature.params.push(Param::new(*reg));
            }
            Op::Elements(_) => return self.func.elements(expr.mode, &source.as_elements(tree).unwrap()),
            Op::Load(mem) => *mem = self.func.intern_mem(source[*mem]),
            _ => {}
        }
        let op = expr.op;
        for (index, operand) in expr.operands_mut().iter_mut().enumerate() {
            let stays_inside = match (op, source[*operand].op) {
                (Op::Select, Op::Cmp(_)) => index == 0,
                (Op::Load(_), Op::Add) => {
                    source.as_reg(source[*operand].operand(1)).is_some_and(|reg| shape.holes.contains(&reg))
                }
                _ => false,
            };
            *operand = if stays_inside { self.flat(*operand) } else { self.leaf(*operand) };
        }
        for (bit, &(node, flag)) in shape.flags.iter().enumerate() {
            if node == tree && self.flags >> bit & 1 != 0 {
                expr.flags = expr.flags | flag;
            }
        }
        self.func.intern(expr)
    }
}
