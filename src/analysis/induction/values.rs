//! The form of each value, from its definition.

use super::{Atom, Form, Induction, Reading};
use crate::analysis::facts::Interval;
use crate::rtl::{BlockId, ExprId, Flags, Function, InstId, Mode, Op, Reg};

/// Definitions further back than this stay atoms, which bounds the recursion.
const DEEPEST_DEFINITION: u32 = 24;

impl Induction<'_> {
    /// The form of an integer tree that is evaluated in `block`. An SSA leaf always has one.
    pub(crate) fn form(&mut self, func: &Function, tree: ExprId, block: BlockId, reading: Reading) -> Option<Form> {
        self.form_within(func, tree, block, reading, DEEPEST_DEFINITION)
    }

    fn form_within(
        &mut self,
        func: &Function,
        tree: ExprId,
        block: BlockId,
        reading: Reading,
        depth: u32,
    ) -> Option<Form> {
        let mode = func[tree].mode;
        match func[tree].op {
            _ if !mode.is_int() => None,
            // As a form it would be negative, and an exact reading must be the number itself.
            Op::Int(..0) if reading == Reading::Unsigned && mode == Mode::I64 => {
                Some(self.atoms.compound(Atom::Leaf { leaf: tree, signed: false }))
            }
            Op::Int(value) if reading == Reading::Unsigned => Some((mode.unsigned(value) as i64).into()),
            Op::Int(value) => Some(value.into()),
            Op::Symbol(_) | Op::Slot(_) | Op::Pool(_) => {
                Some(self.atoms.compound(Atom::Leaf { leaf: tree, signed: reading != Reading::Unsigned }))
            }
            Op::Reg(reg) => {
                // What a finished loop left is an atom, so that no form keeps that loop's counters alive.
                let home = self.chains[self.chains.ssa_value(reg)?].block;
                if self.flow.loops.loop_of(home).is_some_and(|id| !self.flow.loops.contains(id, block)) {
                    Some(self.register_atom(func, reg, home, reading))
                } else {
                    Some(self.register_form(func, reg, home, reading, depth))
                }
            }
            _ => self.operation_form(func, tree, block, reading, depth).filter(|form| !form.is_too_large()),
        }
    }

    fn register_form(&mut self, func: &Function, reg: Reg, home: BlockId, reading: Reading, depth: u32) -> Form {
        if let Some(known) = self.known.forms.get(&(reg, reading)) {
            return known.clone();
        }
        let derived = if depth > 0 { self.definition_form(func, reg, home, reading, depth - 1) } else { None };
        let form = derived.unwrap_or_else(|| self.register_atom(func, reg, home, reading));
        self.known.forms.insert((reg, reading), form.clone());
        form
    }

    fn definition_form(
        &mut self,
        func: &Function,
        reg: Reg,
        home: BlockId,
        reading: Reading,
        depth: u32,
    ) -> Option<Form> {
        let inst = self.chains.def_inst(reg)?;
        let (_, src) = func[inst].as_set()?;
        match self.fixed_loads.get(&inst) {
            Some(&load) => self.cell_form(func, load, reading, depth),
            None if Self::is_transparent(func, src) => self.form_within(func, src, home, reading, depth),
            None => None,
        }
    }

    fn register_atom(&mut self, func: &Function, reg: Reg, home: BlockId, reading: Reading) -> Form {
        let leaf = func.reg(reg);
        // One atom serves both readings of a value that is never negative.
        let signed = reading != Reading::Unsigned || self.facts.anywhere(func, leaf).read(true).least >= 0;
        let place = if self.invariants.contains(&reg) { 0 } else { self.flow.loops.place(home) };
        self.atoms.intern_at(Atom::Leaf { leaf, signed }, place).into()
    }

    fn cell_form(&mut self, func: &Function, load: InstId, reading: Reading, depth: u32) -> Option<Form> {
        let (expr, block) = (func[func[load].as_set()?.1], self.chains.block_of(load)?);
        let Op::Load(mem) = expr.op else { return None };
        let address = self.form_within(func, expr.operand(0), block, Reading::Wrapping, depth)?;
        let (address_mode, signed) = (func[expr.operand(0)].mode, reading != Reading::Unsigned);
        Some(self.atoms.compound(Atom::Cell { address, address_mode, mode: expr.mode, mem, signed }))
    }

    fn operation_form(
        &mut self,
        func: &Function,
        tree: ExprId,
        block: BlockId,
        reading: Reading,
        depth: u32,
    ) -> Option<Form> {
        let expr = func[tree];
        let operand =
            |this: &mut Self, index: usize, reading| this.form_within(func, expr.operand(index), block, reading, depth);
        let signed = reading == Reading::Signed;
        let is_natural = |this: &Self| this.facts.at(func, expr.operand(0), block).read(true).least >= 0;
        match expr.op {
            Op::SExt if reading == Reading::Unsigned && !is_natural(self) => return None,
            Op::SExt => return operand(self, 0, Reading::Signed),
            Op::ZExt if expr.flags.contains(Flags::NNEG) || is_natural(self) => {
                let source = self.chains.expand(func, expr.operand(0));
                let only_unsigned = func[source].flags & (Flags::NSW | Flags::NUW) == Flags::NUW;
                return operand(self, 0, Reading::exact(!only_unsigned));
            }
            Op::ZExt => return operand(self, 0, Reading::Unsigned),
            Op::Or if !expr.flags.contains(Flags::DISJOINT) => return None,
            Op::Not if reading == Reading::Unsigned => return None,
            Op::Not => return Some(Form::from(-1).minus(&operand(self, 0, reading)?)),
            _ if !Self::is_transparent(func, tree) => return None,
            _ => {}
        }
        if reading != Reading::Wrapping && !self.facts.cannot_wrap(func, tree, block, signed) {
            // Adding a negative constant wraps as unsigned, but is a subtraction that does not.
            if signed || expr.op != Op::Add {
                return None;
            }
            let by = func.as_int(expr.operand(1))?;
            let ideal = self.facts.at(func, expr.operand(0), block).read(false).plus(Interval::point(by.into()));
            if !ideal.is_within(Interval::of(expr.mode, false)) {
                return None;
            }
            let left = operand(self, 0, reading)?;
            return left.is_tame_with(&by.into()).then(|| left.offset(by));
        }
        let left = operand(self, 0, reading)?;
        let right = match expr.op {
            Op::Shl => {
                let by =
                    func.as_int(expr.operand(1)).filter(|&by| (0..expr.mode.bits().min(63).into()).contains(&by))?;
                Form::from(1 << by)
            }
            Op::Neg => Form::from(-1),
            Op::Trunc => Form::from(1),
            _ => operand(self, 1, reading)?,
        };
        match expr.op {
            _ if reading != Reading::Wrapping && !left.is_tame_with(&right) => None,
            Op::Add | Op::Or => Some(left.plus(&right)),
            Op::Sub => Some(left.minus(&right)),
            _ => self.atoms.multiply(&left, &right),
        }
    }
}
