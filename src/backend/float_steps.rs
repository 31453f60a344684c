//! The instructions for floats that have no mode. Each step works on the memory at the address in its first operand,
//! so the allocator never meets the x87 stack, and a `quad` needs no pattern of the target file.

use regalloc2::{Operand, PReg};

use super::Refusal;
use super::assembly::{self, Address, Assembly};
use super::code::Kind;
use super::lower::Lowering;
use super::machines::Machine;
use crate::rtl::{Builtin, InstId, Mode, X87Op};

/// The mode that stands for a whole float register.
pub(super) const QUAD: Mode = Mode::I64X2;
/// Where an x87 operation finds its second operand. The first, and the result, are at the address itself.
const SECOND: i64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FloatStep {
    X87(X87Op),
    /// Puts a result on the x87 stack, or takes one from it.
    Push,
    Pop,
    /// Sets its output, a float register.
    LoadQuad,
    /// Stores its second input, a float register.
    StoreQuad,
}

impl FloatStep {
    /// The name of its opaque instruction, which only [`super::prepare`] makes.
    pub(super) fn name(self) -> String {
        match self {
            FloatStep::X87(op) => Builtin::X87(op).to_string(),
            other => format!("loophoist.{other:?}"),
        }
    }

    pub(super) fn named(name: &str) -> Option<FloatStep> {
        match (name, Builtin::named(name)) {
            (_, Some(Builtin::X87(op))) => Some(FloatStep::X87(op)),
            ("loophoist.Push", _) => Some(FloatStep::Push),
            ("loophoist.Pop", _) => Some(FloatStep::Pop),
            ("loophoist.LoadQuad", _) => Some(FloatStep::LoadQuad),
            ("loophoist.StoreQuad", _) => Some(FloatStep::StoreQuad),
            _ => None,
        }
    }

    /// `register` gives the register of each operand.
    pub(super) fn emit(self, out: &mut Assembly<'_>, machine: &dyn Machine, register: impl Fn(usize) -> PReg) {
        let address = Address { base: register(0), offset: 0 };
        match self {
            FloatStep::X87(op) => x87(out, op, address),
            FloatStep::Push => access(out, "fldt", address),
            FloatStep::Pop => access(out, "fstpt", address),
            FloatStep::LoadQuad => machine.load(out, register(1), address, QUAD),
            FloatStep::StoreQuad => machine.store(out, address, register(1), QUAD),
        }
    }
}

fn access(out: &mut Assembly<'_>, mnemonic: &'static str, address: Address) {
    out.inst(mnemonic, [assembly::Operand::Memory(address)]);
}

fn x87(out: &mut Assembly<'_>, op: X87Op, address: Address) {
    // Assemblers disagree on which operand the popping forms subtract from, so these do not pop.
    let (load, operation, store) = match op {
        X87Op::Add => ("fldt", Some("fadd %st(1), %st"), "fstpt"),
        X87Op::Subtract => ("fldt", Some("fsub %st(1), %st"), "fstpt"),
        X87Op::Multiply => ("fldt", Some("fmul %st(1), %st"), "fstpt"),
        X87Op::Divide => ("fldt", Some("fdiv %st(1), %st"), "fstpt"),
        X87Op::SquareRoot => ("fldt", Some("fsqrt"), "fstpt"),
        X87Op::FromF32 => ("flds", None, "fstpt"),
        X87Op::FromF64 => ("fldl", None, "fstpt"),
        X87Op::ToF32 => ("fldt", None, "fstps"),
        X87Op::ToF64 => ("fldt", None, "fstpl"),
    };
    let is_binary = op.inputs() == X87Op::Add.inputs();
    if is_binary {
        access(out, load, address.plus(SECOND));
    }
    access(out, load, address);
    operation.into_iter().for_each(|operation| out.inst(operation, []));
    access(out, store, address);
    if is_binary {
        out.inst("fstp %st(0)", []);
    }
}

impl Lowering<'_> {
    pub(super) fn float_step(&mut self, id: InstId, step: FloatStep) -> Result<(), Refusal> {
        let (mut inputs, mut operands) = (Vec::new(), Vec::new());
        self.func[id].for_each_tree(|input| inputs.push(input));
        for input in inputs {
            operands.push(Operand::reg_use(self.leaf(id, input)?));
        }
        operands.extend(self.values.outputs(id).map(|value| Operand::reg_def(self.vreg(value))));
        self.simple(Kind::FloatStep(step), &operands);
        Ok(())
    }
}
