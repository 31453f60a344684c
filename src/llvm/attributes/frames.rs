//! The attributes and module flags that shape frames, entries and exits. As in the table, a method that records one
//! tells whether its value can be met.

use super::{Attribute, Place, Requests};
use crate::llvm::Result;
use crate::llvm::unit::Unit;
use crate::rtl::{FrameOp, Function, InstKind, Scope, StackGuard, StackProtector, Symbol, SymbolId, SymbolKind};

const OTHER_GUARD: &str = "compile with the usual guard, or with `-mstack-protector-guard=global`";

/// LLVM's defaults for `stack-probe-size` and `stack-protector-buffer-size`.
const PROBE_INTERVAL: u32 = 4096;
const PROTECTED_ARRAY: u64 = 8;
/// Where the C libraries of x86-64 keep the guard, from the start of the thread's control block.
const X86_GUARD_OFFSET: i32 = 40;
/// RISC-V's integer registers, by number.
const RISCV_REGISTERS: &str =
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";

/// Which functions get a stack protector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Protect {
    #[default]
    None,
    /// Those with a large array, or that allocate at run time.
    LargeArrays,
    /// Those with any variable in memory.
    Strong,
    All,
}

/// What does not go straight into the attributes of RTL: it depends on the body, on another attribute, or on a symbol.
#[derive(Clone, Debug, Default)]
pub(super) struct FrameRequests<'a> {
    protect: Protect,
    protected_array: Option<u64>,
    guard_kind: Option<Attribute<'a>>,
    guard_register: Option<Attribute<'a>>,
    guard_symbol: Option<Attribute<'a>>,
    guard_offset: Option<i32>,
    probes: bool,
    probe_interval: Option<u32>,
    hooks: Vec<Attribute<'a>>,
    /// Set by the module flags of older LLVM, for functions that do not say otherwise.
    signs_by_default: bool,
    signs_leaves_by_default: bool,
}

impl<'a> Requests<'a> {
    fn is_for(&self, machines: &[&str]) -> bool {
        // A module that names no machine is checked by the backend, and i386 has none.
        self.machine.name.is_none_or(|name| machines.contains(&name) || !self.machine.has_backend())
    }

    pub(super) fn set_frame_pointer(&mut self, attribute: Attribute<'a>) -> bool {
        (self.code.frame_pointer, self.code.reserve_frame_pointer) = match attribute.value {
            "none" | "0" => (Scope::Never, false),
            "non-leaf" | "1" => (Scope::NonLeaf, true),
            "all" | "2" => (Scope::All, false),
            "reserved" | "3" => (Scope::Never, true),
            "non-leaf-no-reserve" | "4" => (Scope::NonLeaf, false),
            _ => return false,
        };
        true
    }

    pub(super) fn set_probes(&mut self, attribute: Attribute<'a>) -> bool {
        self.frames.probes = true;
        // Older versions of rustc name a function of theirs, which does no more than probe.
        matches!(attribute.value, "inline-asm" | "__rust_probestack")
    }

    pub(super) fn set_probe_interval(&mut self, attribute: Attribute<'a>) -> bool {
        set_number(&mut self.frames.probe_interval, attribute)
    }

    pub(super) fn protect(&mut self, level: Protect) -> bool {
        self.frames.protect = self.frames.protect.max(level);
        true
    }

    pub(super) fn set_protected_array(&mut self, attribute: Attribute<'a>) -> bool {
        set_number(&mut self.frames.protected_array, attribute)
    }

    pub(super) fn set_guard(&mut self, flag: Attribute<'a>) -> bool {
        match flag.name {
            "stack-protector-guard" => self.frames.guard_kind = Some(flag),
            "stack-protector-guard-reg" => self.frames.guard_register = Some(flag),
            "stack-protector-guard-symbol" => self.frames.guard_symbol = Some(flag),
            _ => return set_number(&mut self.frames.guard_offset, flag),
        }
        true
    }

    pub(super) fn align_stack(&mut self, attribute: Attribute<'a>) -> bool {
        // `stackrealign` asks for the alignment of the ABI, which is the least that the backend gives.
        let align = if attribute.name == "stackrealign" { Some(16) } else { attribute.value.parse().ok() };
        if attribute.is_on() {
            self.code.align_stack = self.code.align_stack.max(align);
        }
        !attribute.is_on() || align.is_some_and(u32::is_power_of_two)
    }

    pub(super) fn reserve_register(&mut self, feature: Attribute<'a>) -> bool {
        let name = match (&feature.name["+reserve-".len()..], self.machine.name) {
            // The link register is never allocated.
            ("lr-for-ra", _) => return true,
            (numbered, Some("riscv64")) => {
                let number = numbered.strip_prefix('x').and_then(|digits| digits.parse().ok());
                number.and_then(|number| RISCV_REGISTERS.split(' ').nth(number))
            }
            (name, _) => Some(name),
        };
        self.code.reserved_registers.extend(name.map(String::from));
        name.is_some()
    }

    pub(super) fn add_hook(&mut self, attribute: Attribute<'a>) -> bool {
        self.frames.hooks.push(attribute);
        hook_kind(attribute).is_some()
    }

    pub(super) fn set_fentry(&mut self, attribute: Attribute<'a>) -> bool {
        self.code.fentry = attribute.is_on();
        !attribute.is_on() || self.is_for(&["x86_64"])
    }

    /// x86-64's `-fcf-protection`.
    pub(super) fn protect_control_flow(&mut self, flag: Attribute<'a>) -> bool {
        match flag.name {
            "cf-protection-branch" => self.protections.landing_pads = flag.is_on(),
            _ => self.protections.shadow_stack = flag.is_on(),
        }
        !flag.is_on() || self.is_for(&["x86_64"])
    }

    /// AArch64's `-mbranch-protection`.
    pub(super) fn protect_branches(&mut self, attribute: Attribute<'a>) -> bool {
        let is_on = attribute.is_on();
        // With the value 2, a flag only marks the module, and each function has attributes of its own.
        let is_default = attribute.value == "1";
        match (attribute.place, attribute.name, attribute.value) {
            (Place::Flag, "branch-target-enforcement", _) => self.protections.landing_pads = is_on,
            (Place::Flag, "guarded-control-stack", _) => self.protections.shadow_stack = is_on,
            (Place::Flag, "sign-return-address", _) => {
                (self.protections.signed_returns, self.frames.signs_by_default) = (is_on, is_default);
            }
            (Place::Flag, "sign-return-address-all", _) => self.frames.signs_leaves_by_default = is_default,
            (Place::Flag, "sign-return-address-with-bkey", _) => self.code.sign_with_b_key = is_default,
            (_, "branch-target-enforcement", _) => self.code.landing_pads = is_on,
            (_, "sign-return-address", "none") => self.code.sign_return_address = Scope::Never,
            (_, "sign-return-address", "non-leaf") => self.code.sign_return_address = Scope::NonLeaf,
            (_, "sign-return-address", "all") => self.code.sign_return_address = Scope::All,
            (_, "sign-return-address-key", key @ ("a_key" | "b_key")) => self.code.sign_with_b_key = key == "b_key",
            // Our calls and returns always pair up, which is all that a shadow stack needs.
            (_, "guarded-control-stack", _) => {}
            _ => return false,
        }
        if attribute.place == Place::Flag && self.frames.signs_by_default {
            let signs_leaves = self.frames.signs_leaves_by_default;
            self.code.sign_return_address = if signs_leaves { Scope::All } else { Scope::NonLeaf };
        }
        !is_on || self.is_for(&["aarch64"])
    }

    /// Gives a lowered function the attributes that had to wait for its body.
    pub fn finish_frame(&self, unit: &mut Unit<'a>, func: &mut Function) -> Result<()> {
        let frames = &self.frames;
        let stack_protector = if self.needs_protector(func) {
            Some(StackProtector { guard: self.guard(unit)?, on_failure: unit.library_function("__stack_chk_fail") })
        } else {
            // Only a protector cares which slots hold arrays.
            func.slots().for_each(|slot| func[slot].array = false);
            None
        };
        for &attribute in &frames.hooks {
            // A name that starts with this byte is not to be mangled, and ELF mangles none.
            let hook = unit.library_function(attribute.text().trim_start_matches('\u{1}'));
            let attributes = &mut unit.globals[func.symbol].attributes;
            match hook_kind(attribute) {
                Some(Hook::Mcount) => attributes.mcount = Some(hook),
                Some(Hook::Entry) => attributes.entry_hooks.push(hook),
                _ => attributes.exit_hooks.push(hook),
            }
        }
        let attributes = &mut unit.globals[func.symbol].attributes;
        attributes.stack_protector = stack_protector;
        attributes.probe_stack = frames.probes.then(|| frames.probe_interval.unwrap_or(PROBE_INTERVAL));
        Ok(())
    }

    /// This protects a few more functions than LLVM does: any large array counts, not only one of bytes.
    fn needs_protector(&self, func: &Function) -> bool {
        let allocates =
            || func.all_insts().any(|(_, id)| matches!(func[id].kind, InstKind::Frame(FrameOp::Allocate { .. })));
        let least_size = self.frames.protected_array.unwrap_or(PROTECTED_ARRAY);
        match self.frames.protect {
            Protect::None => false,
            Protect::LargeArrays => {
                func.slots().any(|slot| func[slot].array && func[slot].size >= least_size) || allocates()
            }
            Protect::Strong => func.slots().len() > 0 || allocates(),
            Protect::All => true,
        }
    }

    fn guard(&self, unit: &mut Unit<'a>) -> Result<StackGuard> {
        let FrameRequests { guard_kind, guard_register, guard_symbol, guard_offset, .. } = self.frames;
        let (register, offset) = match (guard_kind, self.machine.name) {
            (Some(Attribute { value: "global", .. }), _) | (None, Some("aarch64" | "riscv64")) => {
                let name = guard_symbol.map_or("__stack_chk_guard".into(), |symbol| symbol.text());
                return Ok(StackGuard::Symbol(external_datum(unit, &name)));
            }
            (Some(flag), _) if !matches!(flag.value, "tls" | "sysreg") => return Err(flag.refusal(OTHER_GUARD)),
            (_, Some("aarch64")) => ("tpidr_el0", 0),
            (_, Some("riscv64")) => ("tp", 0),
            _ => ("fs", X86_GUARD_OFFSET),
        };
        if let Some(flag) = guard_symbol {
            return Err(flag.refusal(OTHER_GUARD));
        }
        let register = guard_register.map_or(register.into(), |flag| flag.text());
        Ok(StackGuard::Thread { register, offset: guard_offset.unwrap_or(offset) })
    }
}

pub(super) fn set_number<T: std::str::FromStr>(field: &mut Option<T>, attribute: Attribute<'_>) -> bool {
    *field = attribute.value.parse().ok();
    field.is_some()
}

fn external_datum(unit: &mut Unit<'_>, name: &str) -> SymbolId {
    let symbol = unit.globals.declare(Symbol::new(name, SymbolKind::ExternalData));
    // If the module defines it, the protector reads it behind the optimiser's back.
    unit.facts[symbol].escapes = true;
    symbol
}

enum Hook {
    Mcount,
    Entry,
    Exit,
}

/// The name of a hook decides which arguments it takes, so only known ones can be called.
fn hook_kind(attribute: Attribute<'_>) -> Option<Hook> {
    let is_exit = attribute.name.starts_with("instrument-function-exit");
    match attribute.text().trim_start_matches('\u{1}') {
        "mcount" | "_mcount" | "__mcount" if !is_exit => Some(Hook::Mcount),
        "__cyg_profile_func_enter" | "__cyg_profile_func_enter_bare" if !is_exit => Some(Hook::Entry),
        "__cyg_profile_func_exit" if is_exit => Some(Hook::Exit),
        _ => None,
    }
}
