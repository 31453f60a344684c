//! Lowers an embedder's opaque instruction by the pattern that the target has for it.

use regalloc2::{Function as _, Inst, OperandConstraint, PRegSet};
use smallvec::SmallVec;

use super::Refusal;
use super::lower::Lowering;
use super::operands::Match;
use crate::rtl::{Effects, InstId, Mode, Opaque, Reg};
use crate::target::Role;

impl Lowering<'_> {
    pub(super) fn opaque(&mut self, id: InstId, opaque: &Opaque) -> Result<(), Refusal> {
        let (func, unit) = (self.func, self.unit);
        let is_flags = |reg: Reg| func[reg].mode() == Mode::Flags;
        let sets_flags = opaque.outputs.iter().any(|dest| dest.reg().is_some_and(is_flags));
        let Some((rule, bindings)) = unit.target.match_opaque(func, unit.globals, opaque).filter(|_| !sets_flags)
        else {
            let (name, shown) = (&opaque.name, func.show(unit.globals, id));
            let place = func[id].origin.phrase(unit.globals);
            return Err(format!("no pattern of opaque instruction {name:?} has the operands of `{shown}`{place}"));
        };
        let mut loaded = SmallVec::<[_; 4]>::new();
        for binding in bindings.iter().filter(|binding| matches!(binding.role, Role::Register(_))) {
            loaded.push((binding.tree, self.leaf(id, binding.tree)?));
        }
        let result = |value| (self.vreg(value), func[self.values.chains[value].reg].mode());
        let results: SmallVec<[_; 2]> = self.values.outputs(id).map(result).collect();
        let reads_memory = opaque.effects != Effects::NONE;
        let found = Match { rule, bindings: &bindings, loaded: &loaded, access_size: 0, reads_memory };
        if !self.apply(found, &[id], &results) {
            return Err(self.no_instruction(id));
        }
        // The frame saves only registers that are allocated.
        let allocated = unit.registers.volatile | unit.registers.preserved;
        match self.named_registers().into_iter().find(|&register| !allocated.contains(register)) {
            Some(register) => {
                let (name, register) = (&opaque.name, unit.registers.word_name(register));
                Err(format!("opaque instruction {name:?} needs `{register}`, which the limit on registers gives up"))
            }
            None => Ok(()),
        }
    }

    /// Those that the last instruction destroys, or must have an operand in.
    fn named_registers(&self) -> PRegSet {
        let last = Inst::new(self.code.insts.len() - 1);
        let mut named = self.code.inst_clobbers(last);
        for operand in self.code.inst_operands(last) {
            if let OperandConstraint::FixedReg(register) = operand.constraint() {
                named.add(register);
            }
        }
        named
    }
}
