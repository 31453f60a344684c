//! What the honoured attributes and module flags ask for, gathered in one place.

use super::frames::FrameRequests;
use super::{Attribute, Place, Treatment};
use crate::llvm::Result;
use crate::llvm::machine::Machine;
use crate::rtl::{
    ExprId, Features, FrameOp, Function, FunctionAttributes, InstKind, Op, Protections, is_block_function,
};

const USUAL_MODEL: &str = "compile for the usual ABI and code model, or build this file with another compiler";

/// On x86-64 the medium code model differs from the small one only for data above this size.
const LARGE_DATA: u64 = 65536;

/// The module's flags fill one of these. Each function adds its own attributes to a copy.
#[derive(Clone, Debug, Default)]
pub(in crate::llvm) struct Requests<'a> {
    pub(super) machine: Machine,
    /// What goes on to the passes and the backend.
    pub code: FunctionAttributes,
    pub(super) frames: FrameRequests<'a>,
    pub protections: Protections,
    pub is_pic: bool,
    pub is_pie: bool,
    pub semantic_interposition: bool,
    /// Address 0 may be that of an object.
    pub null_is_valid: bool,
    /// What says that the machine has no float registers.
    without_floats: Option<Attribute<'a>>,
    /// What says that large data may be out of the reach of our addressing.
    far_data: Option<Attribute<'a>>,
}

impl<'a> Requests<'a> {
    pub fn new(machine: Machine) -> Requests<'a> {
        let mut requests = Requests { machine, ..Requests::default() };
        // RISC-V allows a misaligned access to fault, or to be very slow, unless a feature says otherwise.
        requests.code.strict_align = machine.name == Some("riscv64");
        requests
    }

    /// Records what an attribute asks for, or refuses it.
    pub fn add(&mut self, attribute: Attribute<'a>) -> Result<()> {
        match attribute.treatment()? {
            Treatment::Honoured(record) if !record(self, attribute) => return Err(attribute.refusal(USUAL_MODEL)),
            _ => attribute.admit()?,
        }
        if attribute.name == "target-features" && self.machine.has_backend() {
            self.add_features(attribute)?;
        }
        Ok(())
    }

    /// Each feature has a row of its own.
    fn add_features(&mut self, list: Attribute<'a>) -> Result<()> {
        let features = self.code.features.clone();
        let implied = self.machine.implied_features(&features);
        for entry in list.value.split(',').chain(implied.iter().copied()) {
            let Some((sign, name)) = entry.split_at_checked(1) else { continue };
            let is_overridden = features.get(name).is_some_and(|is_on| is_on != (sign == "+"));
            if !is_overridden {
                self.add(Attribute::new(Place::Feature, entry, list.offset))?;
            }
        }
        let implied = implied.iter().map(|entry| (&entry[1..], entry.starts_with('+')));
        // For RISC-V, clang names hundreds of extensions that are off, and that no processor implies.
        let is_riscv = self.machine.name == Some("riscv64");
        let matters = |&(name, is_on): &(&str, bool)| is_on || !is_riscv || matches!(name, "c" | "relax");
        self.code.features = implied.chain(features.iter()).filter(matters).collect();
        Ok(())
    }

    pub(super) fn set_features(&mut self, list: Attribute<'a>) -> bool {
        Features::parse(list.value).map(|features| self.code.features = features).is_some()
    }

    pub(super) fn set_type_hash(&mut self, hash: Attribute<'a>) -> bool {
        self.code.type_hash = hash.value.parse::<i32>().ok().map(i32::cast_unsigned);
        self.code.type_hash.is_some()
    }

    /// Of single functions, only those that a pass may bring in or expand matter.
    pub(super) fn forbid_builtins(&mut self, attribute: Attribute<'a>) -> bool {
        self.code.no_builtins |= attribute.name.strip_prefix("no-builtin-").is_none_or(is_block_function);
        true
    }

    pub(super) fn forbid_floats(&mut self, attribute: Attribute<'a>) -> bool {
        if attribute.is_on() && self.machine.has_backend() {
            self.code.no_implicit_float = true;
            self.without_floats = Some(attribute);
        }
        true
    }

    /// Our code is that of the small model, which also serves for the tiny one and RISC-V's `medany`.
    pub(super) fn set_code_model(&mut self, flag: Attribute<'a>) -> bool {
        let [tiny, small, medium] = ["0", "1", "3"];
        if flag.value == medium && self.machine.name != Some("riscv64") {
            self.far_data = Some(flag);
        }
        [tiny, small, medium].contains(&flag.value)
    }

    /// Refuses a datum that the code model would put out of reach.
    pub fn check_datum(&self, size: u64) -> Result<()> {
        match self.far_data {
            Some(flag) if size > LARGE_DATA => Err(flag.refusal(USUAL_MODEL)),
            _ => Ok(()),
        }
    }

    /// Refuses a function that needs registers that its machine lacks.
    pub fn check_function(&self, func: &Function) -> Result<()> {
        let Some(attribute) = self.without_floats else { return Ok(()) };
        let is_float_code = |tree: ExprId| {
            let expr = &func[tree];
            let counts_in_vector = expr.op == Op::Popcount && self.machine.name == Some("aarch64");
            counts_in_vector || expr.mode.is_float() || expr.operands().iter().any(|&each| func[each].mode.is_float())
        };
        let needs_floats = func.regs().any(|reg| func[reg].mode().is_float())
            || func.has_float_format(|_| true)
            || func.has_simd()
            || func.all_insts().any(|(_, id)| {
                // `va_start` saves the float registers that may hold arguments.
                matches!(func[id].kind, InstKind::Frame(FrameOp::VaStart(_))) || func[id].any_tree(is_float_code)
            });
        if needs_floats {
            let help = "this function needs float or vector registers: allow them, or build it with another compiler";
            return Err(attribute.refusal(help));
        }
        Ok(())
    }
}
