//! Guesses which integers of a function are addresses, so that generated inputs can point at
//! something. A wrong guess only makes a run inconclusive.

use crate::rtl::{Dest, ExprId, Function, IdMap, Inst, InstKind, Mode, Object, Op, PassingKind, Reg};

/// How many sweeps a guess may take; longer chains of copies against the layout are missed.
const SWEEPS: usize = 6;

pub(super) struct Pointers<'a> {
    func: &'a Function,
    mode: Mode,
    /// Registers that may hold an address, by where their values come from.
    possible: IdMap<Reg, bool>,
    /// Those of them that are used as one.
    used: IdMap<Reg, bool>,
    /// Those that are handed to a call.
    passed: IdMap<Reg, bool>,
    /// Those that are compared with zero.
    tested: IdMap<Reg, bool>,
    changed: bool,
}

impl<'a> Pointers<'a> {
    pub(super) fn new(func: &'a Function, mode: Mode) -> Pointers<'a> {
        let (possible, used, passed, tested) = Default::default();
        let mut guess = Pointers { func, mode, possible, used, passed, tested, changed: false };
        for param in &func.signature.params {
            let in_memory = matches!(param.passing.kind, PassingKind::ByValue { .. } | PassingKind::StructReturn);
            guess.possible[param.reg] = func[param.reg].mode() == mode;
            guess.used[param.reg] = param.no_alias || param.dereferenceable > 0 || in_memory;
        }
        let insts: Vec<&Inst> = func.all_insts().map(|(_, inst)| &func[inst]).collect();
        guess.sweep(|guess| insts.iter().for_each(|inst| guess.follow_sources(inst)));
        guess.sweep(|guess| insts.iter().rev().for_each(|inst| guess.follow_uses(inst)));
        guess
    }

    pub(super) fn is_used_as_address(&self, reg: Reg) -> bool {
        self.used[reg]
    }

    pub(super) fn is_passed_on(&self, reg: Reg) -> bool {
        self.passed[reg]
    }

    pub(super) fn is_tested_for_null(&self, reg: Reg) -> bool {
        self.tested[reg]
    }

    /// Whether what this instruction loads in the pointer mode is an address.
    pub(super) fn loads_address(&self, inst: &Inst) -> bool {
        let mut nested = false;
        self.func.for_each_access(inst, |access| nested |= self.func.has_load(access.address));
        nested || inst.as_set().is_some_and(|(reg, _)| self.used[reg])
    }

    fn sweep(&mut self, mut visit: impl FnMut(&mut Self)) {
        for _ in 0..SWEEPS {
            self.changed = false;
            visit(self);
            if !self.changed {
                break;
            }
        }
    }

    fn may_be_address(&self, tree: ExprId) -> bool {
        let expr = &self.func[tree];
        match (expr.op, expr.operands()) {
            (Op::Reg(reg), _) => self.possible[reg],
            (Op::Symbol(_) | Op::Slot(_) | Op::Load(_), _) => expr.mode == self.mode,
            (Op::Add | Op::Select, &[.., left, right]) => self.may_be_address(left) || self.may_be_address(right),
            (Op::Sub | Op::Freeze | Op::Or, &[first, ..]) => self.may_be_address(first),
            _ => false,
        }
    }

    fn follow_sources(&mut self, inst: &Inst) {
        inst.for_each_dest(|dest| {
            let Dest::Reg(reg) = dest else { return };
            let possible = inst.as_set().map_or(self.func[reg].mode() == self.mode, |set| self.may_be_address(set.1));
            self.changed |= possible && !self.possible[reg];
            self.possible[reg] |= possible;
        });
    }

    fn follow_uses(&mut self, inst: &Inst) {
        let func = self.func;
        func.for_each_access(inst, |access| {
            self.mark(access.address);
            if let Object::Argument(index) = func[access.mem].object {
                self.mark(func.reg(func.signature.params[index as usize].reg));
            }
        });
        if let Some((_, src)) = inst.as_set().filter(|set| self.used[set.0]) {
            self.mark(src);
        }
        inst.for_each_tree(|tree| {
            let tested = match (func[tree].op, func[tree].operands()) {
                (Op::Cmp(_), &[left, right]) if func.as_int(left) == Some(0) => Some(right),
                (Op::Cmp(_), &[left, right]) if func.as_int(right) == Some(0) => Some(left),
                _ => matches!(inst.kind, InstKind::Branch { .. }).then_some(tree),
            };
            tested.and_then(|tree| func.as_reg(tree)).into_iter().for_each(|reg| self.tested[reg] = true);
        });
        // What is compared with an address is one too, such as the end of an array.
        inst.for_each_tree(|tree| {
            if let (Op::Cmp(_), &[left, right]) = (func[tree].op, func[tree].operands())
                && [left, right].iter().any(|&side| func.as_reg(side).is_some_and(|reg| self.used[reg]))
            {
                self.mark(left);
                self.mark(right);
            }
        });
        if let InstKind::Call(call) = &inst.kind {
            let regs = call.arguments.iter().filter_map(|argument| func.as_reg(argument.value));
            regs.for_each(|reg| self.passed[reg] = self.possible[reg]);
        }
    }

    /// Notes that a tree is used as an address.
    fn mark(&mut self, tree: ExprId) {
        let expr = &self.func[tree];
        let is_fixed = |side: ExprId| matches!(self.func[side].op, Op::Symbol(_) | Op::Slot(_));
        match (expr.op, expr.operands()) {
            (Op::Reg(reg), _) if self.possible[reg] => self.changed |= !std::mem::replace(&mut self.used[reg], true),
            (Op::Add, &[left, right]) if !is_fixed(right) => {
                self.mark(if self.may_be_address(left) { left } else { right })
            }
            (Op::Select, &[_, then, otherwise]) => [then, otherwise].into_iter().for_each(|arm| self.mark(arm)),
            (Op::Sub | Op::Freeze | Op::Or, &[first, ..]) => self.mark(first),
            _ => {}
        }
    }
}
