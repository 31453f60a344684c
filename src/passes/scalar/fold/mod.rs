//! Folds constants, applies identities and puts operations in canonical form.
//!
//! ```text
//! %a = add %x, 1          %a = add %x, 1
//! %b = add %a, 2    =>    %b = add %x, 3
//! %c = mul 8, %b          %c = shl %b, 3
//! ```
//!
//! One sweep visits definitions before their uses, so each rule sees its operands already
//! simplified. A rule looks through an SSA register at the operation that set it. Rules keep flat
//! code flat, and leave what they make dead to `dce`. Each has a [name](crate::passes::rule), and needs a case in
//! `check::algebra` that applies it.

mod arithmetic;
mod bitwise;
mod compare;
mod counters;
mod known_bits;
mod memory;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use self::known_bits::KnownBits;
use super::constant;
use crate::cfg::{EditCursor, Flow, LoopId};
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::rule::{Named, Rewrite, rule, sub_rule};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Cond, Dest, Expr, ExprId, Flags, Function, Globals, IdMap, Inst, InstId, InstKind, Mode, Op, Reg};
use crate::target::Target;

pub(crate) const PASS: Pass = Pass::new("fold", "folds constants and applies algebraic identities", run);

/// Larger trees are left alone, so that no rule takes one past what the verifier allows.
const LARGEST_TREE: usize = 64;
/// The most rules applied for one instruction. It bounds the depth to which they call each other.
const FUEL: u32 = 64;

#[derive(Clone, Copy, Default)]
struct RegFacts {
    /// For an SSA register, one speculatable operation on SSA leaves that could stand in its place.
    definition: Option<ExprId>,
    /// The innermost loop around that definition.
    home: Option<LoopId>,
    /// For a register that is not SSA, of the value that the current instruction reads.
    known: KnownBits,
    uses: u32,
    address_uses: u32,
    /// The mode of one access at this address.
    access: Option<Mode>,
    /// Whether it is copied to a phi register inside a loop.
    feeds_phi: bool,
    /// Whether this pass made it, and so sets it once.
    temporary: bool,
}

struct Folder<'a> {
    func: &'a mut Function,
    target: &'a Target,
    globals: &'a Globals,
    flow: &'a Flow,
    chains: &'a Chains,
    regs: IdMap<Reg, RegFacts>,
    /// What is known of the values of registers that are not SSA.
    values: IdMap<ValueId, KnownBits>,
    /// Instructions that must come before the current one.
    temporaries: Vec<Inst>,
    current_loop: Option<LoopId>,
    fuel: u32,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut folder = Folder {
        regs: count_uses(func, &flow, &chains),
        values: IdMap::filled(chains.values().len(), KnownBits::NONE),
        func,
        target: cx.target,
        globals: cx.globals,
        flow: &flow,
        chains: &chains,
        temporaries: Vec::new(),
        current_loop: None,
        fuel: 0,
    };
    let mut edits = EditCursor::default();
    for &block in flow.loops.order() {
        folder.current_loop = flow.loops.loop_of(block);
        for place in 0..folder.func[block].insts.len() {
            let id = folder.func[block].insts[place];
            if matches!(folder.func[id].kind, InstKind::Jump(_)) || cx.transformations_left == 0 {
                continue;
            }
            folder.recall_reads(id);
            if let Some(simpler) = folder.fold(id)
                && cx.allow("instructions")
            {
                edits.replace(folder.func, id, simpler);
            }
            for temporary in folder.temporaries.drain(..) {
                edits.insert_before(folder.func, id, temporary);
            }
            folder.record(id);
        }
    }
    cx.finish(func, edits)
}

fn count_uses(func: &Function, flow: &Flow, chains: &Chains) -> IdMap<Reg, RegFacts> {
    let mut regs = IdMap::filled(func.reg_bound(), RegFacts::default());
    chains.all_uses().iter().for_each(|read| regs[read.reg].uses += 1);
    for &block in flow.loops.order() {
        let in_loop = flow.loops.loop_of(block).is_some();
        for &id in &func[block].insts {
            let (address, mode) = match func[id].kind {
                InstKind::Set { dest: Dest::Mem { address, .. }, src } => (address, func[src].mode),
                InstKind::Set { dest: Dest::Reg(dest), src } => match func[src].op {
                    Op::Load(_) => (func[src].operand(0), func[src].mode),
                    Op::Reg(reg) => {
                        regs[reg].feeds_phi |= in_loop && !chains.is_ssa(dest);
                        continue;
                    }
                    _ => continue,
                },
                _ => continue,
            };
            if let Some(base) = func.as_reg(func.split_offset(address).0) {
                regs[base].address_uses += 1;
                regs[base].access = Some(mode);
            }
        }
    }
    regs
}

/// The sweep.
impl Folder<'_> {
    /// Notes what is known of each register that the instruction reads and that is not SSA. A
    /// value that comes over a back edge has not been seen yet, so nothing is known of it.
    fn recall_reads(&mut self, id: InstId) {
        let chains = self.chains;
        for read in chains.uses(id).iter().filter(|read| !chains.is_ssa(read.reg)) {
            let inputs = chains.merge_inputs(read.value);
            if chains[read.value].def == Def::Merge && inputs.len() <= 8 {
                let all = inputs.iter().map(|&input| self.values[input]).reduce(KnownBits::either);
                self.values[read.value] = self.counter_bits(read.value).or(all).unwrap_or_default();
            }
            self.regs[read.reg].known = self.values[read.value];
        }
    }

    /// A simpler form of an instruction.
    fn fold(&mut self, id: InstId) -> Option<InstKind> {
        let inst = &self.func[id];
        if inst.precise || inst.any_tree(|tree| self.func.tree_size(tree) > LARGEST_TREE) {
            return None;
        }
        self.fuel = FUEL;
        match inst.kind {
            InstKind::Set { dest: old_dest, src: old_src } => {
                let (mut dest, mut src) = (old_dest, self.simplify(old_src));
                match &mut dest {
                    Dest::Mem { address, .. } => *address = self.address(*address, self.func[src].mode),
                    Dest::Reg(reg) if self.func.as_reg(src).is_some() => {
                        src = self.trailing_counter(id, *reg).map_or(src, Named::apply)
                    }
                    Dest::Reg(reg) if self.regs[*reg].address_uses > 0 => {
                        src = self.expose_offset(*reg, src).map_or(src, Named::apply);
                    }
                    _ => {}
                }
                (src != old_src || dest != old_dest).then_some(InstKind::Set { dest, src })
            }
            InstKind::Branch { condition: old, targets, weights } => {
                let condition = self.condition(old);
                (condition != old).then_some(InstKind::Branch { condition, targets, weights })
            }
            _ => {
                // Calls are large and seldom change, so one is copied only then.
                let mut trees = SmallVec::<[ExprId; 8]>::new();
                inst.for_each_tree(|tree| trees.push(tree));
                let simpler: SmallVec<[ExprId; 8]> = trees.iter().map(|&tree| self.simplify(tree)).collect();
                if simpler == trees {
                    return None;
                }
                let (mut inst, mut simpler) = (self.func[id].clone(), simpler.into_iter());
                inst.map_trees(|tree| simpler.next().unwrap_or(tree));
                Some(inst.kind)
            }
        }
    }

    fn record(&mut self, id: InstId) {
        let Some((reg, src)) = self.func[id].as_set() else { return };
        if self.chains.is_ssa(reg) {
            self.define(reg, src);
        } else if let Some(value) = self.chains.defs(id).next_back() {
            self.values[value] = self.known(src);
        }
    }

    fn define(&mut self, reg: Reg, src: ExprId) {
        let (known, definition) = (self.known(src), Some(src).filter(|&src| self.is_definition(src)));
        if let Some(source) = definition.and_then(|src| self.func.as_reg(src)) {
            let (copy, source) = (self.regs[reg], &mut self.regs[source]);
            source.uses = (source.uses + copy.uses).saturating_sub(1);
            source.feeds_phi |= copy.feeds_phi;
        }
        self.regs[reg] = RegFacts { definition, known, home: self.current_loop, ..self.regs[reg] };
    }

    fn is_definition(&self, tree: ExprId) -> bool {
        let is_ssa_leaf = |&leaf: &ExprId| match self.func[leaf].op {
            Op::Reg(reg) => self.chains.is_ssa(reg) || self.regs[reg].temporary,
            _ => self.func[leaf].is_leaf(),
        };
        let expr = &self.func[tree];
        let has_ssa_operands = match (expr.op, expr.operands()) {
            (_, []) => is_ssa_leaf(&tree),
            (Op::Select, [test, arms @ ..]) if matches!(self.func[*test].op, Op::Cmp(_)) => {
                self.func[*test].operands().iter().chain(arms).all(is_ssa_leaf)
            }
            (_, operands) => operands.iter().all(is_ssa_leaf),
        };
        has_ssa_operands && self.func.is_speculatable(tree) && (expr.mode.is_int() || expr.mode.is_float())
    }

    fn simplify(&mut self, tree: ExprId) -> ExprId {
        let old = self.func[tree];
        if old.is_leaf() {
            let definition = self.definition(tree);
            return if self.func[definition].is_leaf() { definition } else { tree };
        }
        if !old.mode.is_int() && !old.mode.is_float() {
            return self.fixed_addresses(tree);
        }
        let mut expr = old;
        for (index, operand) in expr.operands_mut().iter_mut().enumerate() {
            *operand = match (old.op, index) {
                (Op::Load(_), _) => self.address(*operand, old.mode),
                (Op::Select, 0) => self.condition(*operand),
                _ => self.simplify(*operand),
            };
        }
        match self.apply_rules(&mut expr) {
            Some(simpler) => simpler.apply(),
            None if expr == old => tree,
            None => self.func.intern(expr),
        }
    }

    /// A four-lane tree is left to the lane passes, all but the addresses that have become constant.
    fn fixed_addresses(&mut self, tree: ExprId) -> ExprId {
        if !self.func.has_load(tree) {
            return tree;
        }
        let mut expr = self.func[tree];
        let is_load = matches!(expr.op, Op::Load(_));
        for operand in expr.operands_mut() {
            *operand = match is_load && !self.func.has_register(*operand) {
                true => self.simplify(*operand),
                false => self.fixed_addresses(*operand),
            };
        }
        self.func.intern(expr)
    }

    /// A condition as a constant or a comparison.
    fn condition(&mut self, tree: ExprId) -> ExprId {
        let simpler = self.simplify(tree);
        if self.func.as_reg(simpler).is_none() {
            return simpler;
        }
        let zero = self.func.int(self.func[simpler].mode, 0);
        self.build(Expr::new(Op::Cmp(Cond::Ne), Mode::I32, &[simpler, zero]))
    }

    /// The simplest tree for a node whose operands are simplified.
    fn build(&mut self, mut expr: Expr) -> ExprId {
        self.apply_rules(&mut expr).map_or_else(|| self.func.intern(expr), Named::apply)
    }

    /// Puts the node's operands in order, and gives a simpler tree if a rule finds one.
    fn apply_rules(&mut self, expr: &mut Expr) -> Rewrite {
        self.fuel = self.fuel.checked_sub(1)?;
        let mut bits = [0; 3];
        let mut constants = [false; 3];
        for (index, &operand) in expr.operands().iter().enumerate() {
            let node = &self.func[operand];
            match node.op {
                Op::Int(value) => (bits[index], constants[index]) = (node.mode.unsigned(value), true),
                Op::Float(value) => (bits[index], constants[index]) = (value, true),
                _ if self.func.has_volatile(operand) => return None,
                _ => {}
            }
        }
        let arity = expr.operands().len();
        if let Op::Load(mem) = expr.op {
            return self.load_constant(*expr, mem);
        } else if constants[..arity].iter().all(|&constant| constant) && expr.op != Op::Select {
            let bits = constant::apply(self.func, expr, &bits[..arity])?;
            return rule("constant operands", self.func.constant(expr.mode, bits));
        } else if constants[0] && (expr.op.is_commutative() || matches!(expr.op, Op::Cmp(_))) {
            sub_rule("a constant goes to the right", expr.operands_mut()).swap(0, 1);
            expr.op = if let Op::Cmp(cond) = expr.op { Op::Cmp(cond.swapped()) } else { expr.op };
        }

        let expr = *expr;
        let simpler = match expr.op {
            Op::Add => self.add(expr),
            Op::Sub => self.subtract(expr),
            Op::Mul => self.multiply(expr),
            Op::SDiv | Op::UDiv | Op::SRem | Op::URem => self.divide(expr),
            Op::And | Op::Or | Op::Xor => self.logic(expr),
            Op::Shl | Op::LShr | Op::AShr => self.shift(expr),
            Op::RotL | Op::RotR if self.int(expr.operand(1)) == Some(0) => rule("rotation by 0", expr.operand(0)),
            Op::SMin | Op::SMax | Op::UMin | Op::UMax => self.extremum(expr),
            Op::Neg | Op::Not | Op::Abs | Op::Bswap => self.integer_unary(expr),
            Op::SExt | Op::ZExt | Op::Trunc | Op::Bitcast | Op::FNarrow | Op::UToF => self.convert(expr),
            Op::FAdd | Op::FSub | Op::FMul | Op::FDiv => self.float_binary(expr),
            Op::FNeg | Op::FAbs => self.float_unary(expr),
            Op::Cmp(cond) => self.compare(expr, cond),
            Op::Select => self.select(expr),
            op if op.tests_overflow() => self.overflow(expr),
            _ => None,
        };
        simpler.or_else(|| {
            let loses_bits =
                matches!(expr.op, Op::And | Op::Mul | Op::Shl | Op::LShr | Op::AShr | Op::Trunc | Op::URem);
            let bits = loses_bits.then(|| self.known_of(&expr))?.as_constant(expr.mode)?;
            rule("every bit is known", self.func.constant(expr.mode, bits))
        })
    }
}

/// What rules ask, and how they make their results.
impl Folder<'_> {
    fn facts(&self, tree: ExprId) -> Option<&RegFacts> {
        self.func.as_reg(tree).map(|reg| &self.regs[reg])
    }

    /// The tree that defines a register, or else the tree itself.
    fn definition(&self, tree: ExprId) -> ExprId {
        self.facts(tree).and_then(|facts| facts.definition).unwrap_or(tree)
    }

    /// The operation that gives an operand its value.
    fn view(&self, tree: ExprId) -> Expr {
        self.func[self.definition(tree)]
    }

    fn int(&self, tree: ExprId) -> Option<i64> {
        self.func.as_int(tree)
    }

    fn float(&self, tree: ExprId) -> Option<f64> {
        match (self.func[tree].op, self.func[tree].mode) {
            (Op::Float(bits), Mode::F32) => Some(f32::from_bits(bits as u32).into()),
            (Op::Float(bits), _) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    fn known(&self, tree: ExprId) -> KnownBits {
        let expr = &self.func[tree];
        match expr.op {
            _ if !expr.mode.is_int() => KnownBits::NONE,
            Op::Reg(reg) => self.regs[reg].known,
            Op::Int(value) => KnownBits::constant(expr.mode, value),
            Op::Symbol(_) | Op::Slot(_) | Op::Pool(_) | Op::Load(_) => KnownBits::NONE,
            _ => self.known_of(expr),
        }
    }

    fn known_of(&self, expr: &Expr) -> KnownBits {
        let mut operands = [KnownBits::NONE; 3];
        if !matches!(expr.op, Op::Cmp(_)) {
            let skipped = usize::from(expr.op == Op::Select);
            for (known, &operand) in operands.iter_mut().zip(expr.operands()).skip(skipped) {
                *known = self.known(operand);
            }
        }
        KnownBits::of(expr, self.func[expr.operand(0)].mode, operands)
    }

    fn is_non_negative(&self, tree: ExprId) -> bool {
        self.known(tree).is_non_negative(self.func[tree].mode)
    }

    fn has_one_use(&self, tree: ExprId) -> bool {
        self.facts(tree).is_none_or(|facts| facts.uses <= 1)
    }

    /// Whether this is the next value of a counter. Reading the old value after it is made would
    /// keep both alive, and cost a copy on every trip.
    fn is_increment(&self, tree: ExprId) -> bool {
        self.facts(tree).is_some_and(|facts| facts.feeds_phi)
    }

    fn is_in_this_loop(&self, tree: ExprId) -> bool {
        self.facts(tree).is_none_or(|facts| facts.home == self.current_loop)
    }

    /// Whether an operand's operation may be done again here, without bringing it into a loop.
    fn is_worth_repeating(&self, tree: ExprId) -> bool {
        !self.is_increment(tree) && self.is_in_this_loop(tree) || self.is_cheap_test(tree)
    }

    /// Whether this is a comparison of an integer with a constant, which a branch does for no more
    /// than it takes to test the result.
    fn is_cheap_test(&self, tree: ExprId) -> bool {
        let expr = self.view(tree);
        matches!(expr.op, Op::Cmp(_)) && (self.int(expr.operand(1)).is_some() || self.is_in_this_loop(tree))
    }

    /// A leaf with the value of a tree, set just before the current instruction.
    fn leaf(&mut self, tree: ExprId) -> ExprId {
        if self.func[tree].is_leaf() {
            return tree;
        }
        let reg = self.func.new_reg(self.func[tree].mode);
        self.regs[reg] = RegFacts { uses: 1, temporary: true, ..RegFacts::default() };
        self.define(reg, tree);
        self.temporaries.push(Inst::set(reg, tree));
        self.func.reg(reg)
    }

    fn unary(&mut self, op: Op, mode: Mode, operand: ExprId) -> ExprId {
        self.build(Expr::new(op, mode, &[operand]))
    }

    fn binary(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        self.build(Expr::new(op, self.func[left].mode, &[left, right]))
    }

    fn with_int(&mut self, op: Op, flags: Flags, left: ExprId, right: i64) -> ExprId {
        let mode = self.func[left].mode;
        let right = self.func.int(mode, right);
        self.build(Expr::new(op, mode, &[left, right]).with_flags(flags))
    }
}
