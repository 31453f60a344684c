//! Finds what keeps an instruction on lanes from being one that the machine has. An instruction is
//! legal when it has no flaw; its cost counts the mending of each, and `lane-select` mends them.
//!
//! A legal instruction has one operation. Each four-lane operand is a native swizzle of a register,
//! a constant, a load or, where the machine has that, `1 - x`. An address has at most one register.

use smallvec::SmallVec;

use super::rules::{Groups, LaneRules, group_lanes};
use crate::rtl::{Dest, ExprId, Function, Inst, InstKind, Lane, LaneMask, Mode, Op, Pick, Swizzle};

/// One reason why an instruction is not legal.
#[derive(Clone, Debug)]
pub(crate) enum Flaw {
    /// Part of the instruction must be computed beforehand.
    Operand {
        /// Which of the instruction's trees, and then which operand at each level.
        path: SmallVec<[u32; 4]>,
        tree: ExprId,
        /// The lanes of it to compute.
        lanes: LaneMask,
        /// Whether the other lanes must read as zero.
        padded: bool,
    },
    /// Each of these sets of lanes needs an instruction of its own.
    Lanes(Groups),
}

pub(crate) type Flaws = SmallVec<[Flaw; 2]>;

/// Whether a tree is `1 - x` in the form that an operand can have.
pub(crate) fn is_presubtraction(func: &Function, tree: ExprId) -> bool {
    let expr = &func[tree];
    let (Op::FSub, &[left, right]) = (expr.op, expr.operands()) else { return false };
    matches!(func[left].op, Op::Vector(id) if func.vector_lanes(id) == [1.0; 4])
        && match func[right].op {
            Op::Load(_) => !func.has_volatile(right) && index_terms(func, func[right].operand(0)) <= 1,
            op => matches!(op, Op::Reg(_)),
        }
}

/// How many address registers an address needs; more than one if it has any other shape.
fn index_terms(func: &Function, address: ExprId) -> u32 {
    let expr = &func[address];
    let is_scaled = |reg, by, scale| func.as_reg(reg).is_some() && func.as_int(by) == Some(scale);
    match (expr.op, expr.operands()) {
        (Op::Int(_) | Op::Symbol(_) | Op::Slot(_), _) => 0,
        (Op::Reg(_), _) => 1,
        (Op::Add, &[left, right]) => index_terms(func, left) + index_terms(func, right),
        (Op::Mul, &[reg, by]) if is_scaled(reg, by, Mode::V4F32.bytes().into()) => 1,
        (Op::Shl, &[reg, by]) if is_scaled(reg, by, Mode::V4F32.bytes().ilog2().into()) => 1,
        _ => 2,
    }
}

impl LaneRules {
    /// The flaws of an instruction, in the order of evaluation. A parallel set and a precise trap
    /// cannot be taken apart, so they have none.
    pub(crate) fn flaws(&self, func: &Function, inst: &Inst) -> Flaws {
        let mut inspector = Inspector::new(self, func);
        match &inst.kind {
            _ if inst.precise => {}
            InstKind::Parallel(_) => {}
            // Mending the address must not move a volatile read in it ahead of one in the value.
            &InstKind::Set { dest: Dest::Mem { address, .. }, src } => {
                inspector.at(0, |at| {
                    if func.has_volatile(src) { at.pull(src, LaneMask::ALL) } else { at.value(src, LaneMask::ALL) }
                });
                inspector.at(1, |at| at.address(address));
            }
            InstKind::Set { dest, src } => inspector.at(0, |at| at.value(*src, dest.lanes())),
            kind => {
                let takes_operands = matches!(kind, InstKind::Opaque(opaque) if !self.is_plain_reader(&opaque.name));
                let mut index = 0;
                inst.for_each_tree(|tree| {
                    inspector.at(index, |at| at.input(tree, takes_operands, matches!(kind, InstKind::Opaque(_))));
                    index += 1;
                });
            }
        }
        inspector.flaws
    }

    /// The flaws of an instruction that would set these lanes of a register from a tree.
    pub(super) fn flaws_of_value(&self, func: &Function, tree: ExprId, lanes: LaneMask) -> Flaws {
        let mut inspector = Inspector::new(self, func);
        inspector.value(tree, lanes);
        inspector.flaws
    }
}

struct Inspector<'a> {
    rules: &'a LaneRules,
    func: &'a Function,
    path: SmallVec<[u32; 4]>,
    /// What is in the instruction's one presubtract slot.
    presubtraction: Option<ExprId>,
    flaws: Flaws,
}

impl<'a> Inspector<'a> {
    fn new(rules: &'a LaneRules, func: &'a Function) -> Self {
        Inspector { rules, func, path: SmallVec::new(), presubtraction: None, flaws: Flaws::new() }
    }

    fn at(&mut self, index: usize, inspect: impl FnOnce(&mut Self)) {
        self.path.push(index as u32);
        inspect(self);
        self.path.pop();
    }

    fn pull(&mut self, tree: ExprId, lanes: LaneMask) {
        // Even a value of which no lane is read has to be somewhere.
        let lanes = if lanes.is_empty() { LaneMask::X } else { lanes };
        self.flaws.push(Flaw::Operand { path: self.path.clone(), tree, lanes, padded: false });
    }

    /// The source of a set.
    fn value(&mut self, tree: ExprId, wanted: LaneMask) {
        let (func, rules) = (self.func, self.rules);
        let expr = &func[tree];
        let groups = match expr.op {
            Op::Load(_) => return self.at(0, |at| at.address(expr.operand(0))),
            Op::Swizzle(swizzle) => {
                self.source(tree, wanted);
                group_lanes(wanted, |lanes| rules.is_native(swizzle, lanes))
            }
            op => {
                let read = expr.lanes_read(wanted);
                for (index, &operand) in expr.operands().iter().enumerate() {
                    self.at(index, |at| match func[operand].mode {
                        Mode::V4F32 if rules.is_one_lane(op) => at.source(operand, read),
                        Mode::V4F32 => at.operand(operand, read),
                        _ => at.scalar(operand, op == Op::Select),
                    });
                }
                let all_agree = |lanes| expr.operands().iter().all(|&operand| is_uniform(func, operand, lanes));
                group_lanes(wanted, |lanes| !rules.is_one_lane(op) || all_agree(lanes))
            }
        };
        if groups.len() > 1 {
            self.flaws.push(Flaw::Lanes(groups));
        }
    }

    fn operand(&mut self, tree: ExprId, wanted: LaneMask) {
        match self.func[tree].op {
            Op::Swizzle(swizzle) if !self.rules.is_native(swizzle, wanted) => self.pull(tree, wanted),
            _ => self.source(tree, wanted),
        }
    }

    /// What is under an operand's swizzle.
    fn source(&mut self, tree: ExprId, wanted: LaneMask) {
        match self.func.split_swizzle(tree) {
            (base, _) if base == tree => self.base(base, wanted),
            (base, swizzle) => self.at(0, |at| at.base(base, swizzle.reads(wanted))),
        }
    }

    fn base(&mut self, tree: ExprId, wanted: LaneMask) {
        let expr = &self.func[tree];
        match expr.op {
            Op::Reg(_) | Op::Vector(_) => {}
            Op::Load(mem) if !self.func[mem].volatile => self.at(0, |at| at.address(expr.operand(0))),
            _ if self.rules.presubtract
                && is_presubtraction(self.func, tree)
                && *self.presubtraction.get_or_insert(tree) == tree => {}
            _ => self.pull(tree, wanted),
        }
    }

    fn scalar(&mut self, tree: ExprId, may_compare: bool) {
        let expr = &self.func[tree];
        let compares_leaves =
            matches!(expr.op, Op::Cmp(_) | Op::Test(_)) && self.func.tree_size(tree) <= expr.op.arity() + 1;
        if !(expr.is_leaf() || may_compare && compares_leaves) {
            self.pull(tree, LaneMask::ALL);
        }
    }

    fn address(&mut self, tree: ExprId) {
        let terms = |tree| index_terms(self.func, tree);
        match (self.func[tree].op, self.func[tree].operands()) {
            _ if terms(tree) <= 1 => {}
            (Op::Add, &[left, right]) if terms(left) == 0 => self.at(1, |at| at.address(right)),
            (Op::Add, &[left, right]) if terms(right) == 0 => self.at(0, |at| at.address(left)),
            _ => self.pull(tree, LaneMask::ALL),
        }
    }

    /// What a call, a return or an opaque instruction reads. The last may leave lanes unread by
    /// swizzling zeros into them, as in the coordinate `%uv.xy00`.
    fn input(&mut self, tree: ExprId, takes_operands: bool, may_pad: bool) {
        let (base, swizzle) = self.func.split_swizzle(tree);
        let given = LaneMask::those(|lane| !may_pad || swizzle.pick(lane) != Pick::plain(Lane::Zero));
        let is_in_place = given.iter().all(|lane| swizzle.pick(lane) == Swizzle::IDENTITY.pick(lane));
        if self.func[tree].mode != Mode::V4F32 {
            self.scalar(tree, false);
        } else if takes_operands {
            self.operand(tree, LaneMask::ALL);
        } else if given.is_empty() {
            self.pull(tree, LaneMask::ALL);
        } else if !is_in_place || self.func.as_reg(base).is_none() {
            self.flaws.push(Flaw::Operand { path: self.path.clone(), tree, lanes: given, padded: true });
        }
    }
}

/// Whether an operand plainly has one value in all of these lanes.
fn is_uniform(func: &Function, operand: ExprId, lanes: LaneMask) -> bool {
    let (_, swizzle) = func.split_swizzle(operand);
    lanes.iter().all(|lane| lanes.iter().all(|other| swizzle.pick(lane) == swizzle.pick(other)))
}
