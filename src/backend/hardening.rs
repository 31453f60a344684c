//! What a machine has to protect control flow and the stack, and the refusal of what it lacks.

use super::data::{Output, Value};
use super::probes::SHORTEST_INTERVAL;
use super::sections::{Kind, Section};
use super::{Refusal, Unit};
use crate::rtl::{FunctionAttributes, Protections, Scope, StackGuard};

/// The most `nop`s before or after a function's entry. Real requests are for a few.
const MOST_NOPS: u32 = 65535;
/// The type of an ELF note that holds GNU properties.
const PROPERTY_NOTE: u32 = 5;

pub(super) struct Hardening {
    /// The type of the GNU property that tells the linker and the loader which protections all code is fit for.
    pub(super) property: u32,
    /// For each protection that the machine has, its bit in that property.
    pub(super) landing_pads: Option<u32>,
    pub(super) shadow_stack: Option<u32>,
    pub(super) signed_returns: Option<u32>,
    /// The registers from which a thread's stack guard may be addressed.
    pub(super) guard_registers: &'static [&'static str],
    /// Whether a call can come before the prologue, as it does not overwrite the return address.
    pub(super) has_fentry: bool,
}

/// How control comes to a landing pad.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    Call,
    Jump,
}

impl Hardening {
    /// The value of the module's property.
    pub(super) fn property_bits(&self, asked: Protections) -> Result<u32, Refusal> {
        let each = [
            (asked.landing_pads, self.landing_pads, "landing_pads"),
            (asked.shadow_stack, self.shadow_stack, "shadow_stack"),
            (asked.signed_returns, self.signed_returns, "signed_returns"),
        ];
        let wanted = each.into_iter().filter(|protection| protection.0);
        wanted.map(|(_, bit, name)| bit.ok_or_else(|| format!("it has no protection `{name}`"))).sum()
    }

    pub(super) fn guard_register(&self, name: &str) -> Option<&'static str> {
        self.guard_registers.iter().copied().find(|&known| known == name)
    }

    /// Refuses what a function asks for and cannot have.
    pub(super) fn check(&self, attributes: &FunctionAttributes) -> Result<(), Refusal> {
        let lacking = [
            (attributes.landing_pads && self.landing_pads.is_none(), "landing_pads"),
            (attributes.sign_return_address != Scope::Never && self.signed_returns.is_none(), "sign_return_address"),
            (attributes.fentry && !self.has_fentry, "fentry"),
        ];
        if let Some((_, name)) = lacking.into_iter().find(|attribute| attribute.0) {
            return Err(format!("this machine cannot honour the attribute `{name}`"));
        }
        if let Some(protector) = &attributes.stack_protector
            && let StackGuard::Thread { register, .. } = &protector.guard
            && self.guard_register(register).is_none()
        {
            let known = self.guard_registers.join(", ");
            return Err(format!("the guard of `stack_protector` cannot be at {register:?}, only at {known}"));
        }
        if attributes.probe_stack.is_some_and(|interval| interval < SHORTEST_INTERVAL) {
            return Err(format!("the interval of `probe_stack` is below {SHORTEST_INTERVAL} bytes"));
        }
        if attributes.patchable_entry.max(attributes.patchable_prefix) > Some(MOST_NOPS) {
            return Err(format!("`patchable_entry` or `patchable_prefix` asks for more than {MOST_NOPS} instructions"));
        }
        Ok(())
    }
}

/// The linker keeps a protection only if every object file has it in this note.
pub(super) fn write_property_note(out: &mut impl Output, unit: &Unit<'_>) {
    if unit.property_bits != 0 {
        out.enter(Section::new(".note.gnu.property", Kind::default()));
        out.align(8);
        // The sizes of the owner's name and of the property; then its type, the size of its value, that, and padding.
        out.values(4, &[4, 16, PROPERTY_NOTE.into()].map(Value::Int));
        out.c_string("GNU");
        let property = Value::Bits(unit.machine.hardening().property.into());
        out.values(4, &[property, Value::Int(4), Value::Int(unit.property_bits.into()), Value::Int(0)]);
    }
}
