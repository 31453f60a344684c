//! Inline assembly that is not empty, and `asm goto`.
//!
//! In RTL an operand with `*` is always in memory, and one without is never. So an indirect output that must be in a
//! register becomes a result and a store, and a value that must be in memory gets a slot.

use super::Lowering;
use super::emit::Parts;
use crate::llvm::assembly::AssemblySite;
use crate::llvm::fault::{BUILD_ELSEWHERE, quoted};
use crate::llvm::syntax::{Instruction, Operand};
use crate::llvm::types::Ty;
use crate::llvm::{Fault, Result};
use crate::rtl::{
    Constraint, Constraints, Effects, ExprId, Extension, InlineAssembly, Inst, InstKind, Mem, Reg, Role, Switch,
};
use crate::rtl::{Mode, Object};

/// The codes that mean memory on every machine.
const MEMORY: [&str; 5] = ["m", "o", "V", "<", ">"];
/// Those that do on some.
const MAYBE_MEMORY: [&str; 3] = ["Q", "A", "X"];

/// The operands in RTL's terms.
#[derive(Default)]
struct Translation {
    constraints: Vec<String>,
    inputs: Vec<ExprId>,
    results: Vec<Reg>,
    /// The results that stand for indirect outputs, each with its pointer.
    stores: Vec<(Reg, Operand)>,
    reads_memory: bool,
    writes_memory: bool,
}

impl Lowering<'_, '_> {
    pub(super) fn machine_assembly(&mut self, site: u32, ty: Ty, arguments: &[Operand]) -> Result<Parts> {
        self.assembly_with_labels(&self.body.assemblies[site as usize], ty, arguments, None)
    }

    /// Lowers all of a `callbr` but the choice of the next block, and gives the terminator that makes that.
    pub(super) fn assembly_goto(&mut self, site: u32, instruction: &Instruction) -> Result<InstKind> {
        let (site, operands) = (&self.body.assemblies[site as usize], self.body.operands_of(instruction));
        let (arguments, labels) = operands.split_at(operands.iter().take_while(|it| it.ty != Ty::LABEL).count());
        let selector = self.out.new_reg(Mode::I32);
        let parts = self.assembly_with_labels(site, instruction.ty, arguments, Some((selector, labels.len() - 1)))?;
        if let Some(result) = instruction.result {
            self.define(result, &parts, None)?;
        }
        let cases =
            (1..).zip(&labels[1..]).map(|(case, &label)| Ok((case, self.target(label)?))).collect::<Result<_>>()?;
        Ok(InstKind::Switch(Box::new(Switch::new(self.out.func.reg(selector), cases, self.target(labels[0])?))))
    }

    /// `labels` has the register that says where the assembly went, and how many labels there are.
    fn assembly_with_labels(
        &mut self,
        site: &AssemblySite,
        ty: Ty,
        arguments: &[Operand],
        labels: Option<(Reg, usize)>,
    ) -> Result<Parts> {
        let (constraints, _) = site.assembly.parse().map_err(Fault::new)?;
        if labels.map(|labels| labels.1) != Some(constraints.count(|role| role == Role::Label)).filter(|&it| it > 0) {
            let help = "use clang 15 or later, which gives each label of a `callbr` the constraint `!i`";
            return Err(Fault::unsupported("assembly whose labels and constraints do not match", help));
        } else if arguments.len() != constraints.count(Role::takes_input) {
            return Err(Fault::new("the assembly needs one argument for each constraint that is no result"));
        }
        let returned = self.arrival_regs(ty)?;
        if returned.len() != constraints.count(|role| role == Role::Result) {
            return Err(Fault::unsupported("an output of assembly that is not one register", BUILD_ELSEWHERE));
        }
        let mut operands = self.translate_operands(site, &constraints, arguments, &returned)?;
        operands.results.extend(labels.map(|labels| labels.0));
        operands.constraints.extend(constraints.clobbers.iter().map(|name| format!("~{{{name}}}")));

        let effects =
            if site.has_side_effect || labels.is_some() || !constraints.operands.iter().any(Constraint::is_output) {
                InlineAssembly::VOLATILE
            } else if constraints.clobbers.contains(&"memory") {
                Effects { reads_memory: true, writes_memory: true, may_fail: true, ..Effects::NONE }
            } else {
                let Translation { reads_memory, writes_memory, .. } = operands;
                Effects { reads_memory, writes_memory, only_arguments: reads_memory, may_fail: true, ..Effects::NONE }
            };
        let assembly = InlineAssembly { constraints: operands.constraints.join(","), ..site.assembly.clone() };
        self.out.push(assembly.inst(&operands.inputs, &operands.results, effects));
        for (result, pointer) in operands.stores {
            let (address, mem) = (self.word(pointer)?, self.out.func.intern_mem(Mem::default()));
            self.out.push(Inst::store(address, mem, self.out.func.reg(result)));
        }
        self.receive(ty, Extension::None, &returned)
    }

    fn translate_operands(
        &mut self,
        site: &AssemblySite,
        constraints: &Constraints<'_>,
        arguments: &[Operand],
        returned: &[Reg],
    ) -> Result<Translation> {
        let (mut out, mut arguments_used, mut returned) = (Translation::default(), 0, returned.iter());
        for (index, constraint) in constraints.operands.iter().enumerate() {
            let mut text = constraint.text.to_owned();
            if !constraint.role.takes_input() {
                out.results.extend(if constraint.role == Role::Result { returned.next() } else { None });
                out.constraints.push(text);
                continue;
            }
            let argument = arguments[arguments_used];
            let element = self.body.argument_attributes[site.first_argument + arguments_used].element_type;
            arguments_used += 1;
            let is_tied = constraints.operands.iter().any(|other| other.ties().any(|tie| tie == index));
            let may_be_memory =
                constraint.all_codes().any(|code| MEMORY.contains(&code) || MAYBE_MEMORY.contains(&code));
            match constraint.role {
                Role::Memory { is_written: true } if is_tied || !may_be_memory => {
                    let regs = self.arrival_regs(element.ok_or_else(|| Fault::new("this needs an `elementtype`"))?)?;
                    let &[result] = &regs[..] else { return Err(too_wide(constraint)) };
                    out.results.push(result);
                    out.stores.push((result, argument));
                    text = text.replacen('*', "", 1);
                }
                Role::Memory { is_written } => {
                    out.inputs.push(self.word(argument)?);
                    (out.reads_memory, out.writes_memory) = (true, out.writes_memory || is_written);
                }
                _ => {
                    let &[value] = &self.send(argument, Extension::Zero)?[..] else { return Err(too_wide(constraint)) };
                    if constraint.all_codes().all(|code| MEMORY.contains(&code)) {
                        out.inputs.push(self.in_new_slot(value));
                        out.reads_memory = true;
                        text.insert(0, '*');
                    } else {
                        out.inputs.push(value);
                    }
                }
            }
            out.constraints.push(text);
        }
        Ok(out)
    }

    /// The address of a copy of the value.
    fn in_new_slot(&mut self, value: ExprId) -> ExprId {
        let size = self.out.mode(value).bytes();
        let slot = self.out.func.new_slot(size.into(), size);
        let mem = self.out.func.intern_mem(Mem { align: size, object: Object::Slot(slot), ..Mem::default() });
        let address = self.out.func.slot_address(self.pointer, slot);
        self.out.push(Inst::store(address, mem, value));
        address
    }
}

fn too_wide(constraint: &Constraint<'_>) -> Fault {
    let construct = format_args!("an operand of assembly, for {}, that is not one register", quoted(constraint.text));
    Fault::unsupported(construct, "pass its parts as separate operands")
}
