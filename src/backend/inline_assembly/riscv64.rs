//! Constraints, modifiers and register names of RISC-V.

use regalloc2::{PReg, RegClass};

use super::{Code, Dialect, Shown, numbered};
use crate::backend::Unit;
use crate::rtl::{Features, InlineAssembly, Mode};

pub(super) const DIALECT: Dialect = Dialect {
    code,
    register,
    is_untracked,
    has_direct_addresses: false,
    restriction: |_| None,
    spell,
    copy,
    set: |unit, register, number| format!("li {}, {number}", unit.registers.word_name(register)),
    finish,
    surround,
    comment: "#",
};

/// In the order of their numbers.
const INTEGERS: &str =
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";
const FLOATS: &str = "ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 \
    fs2 fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11 ft8 ft9 ft10 ft11";

/// The features beyond RV64GC that the assembler must be told of.
const EXTENSIONS: &str =
    "v zba zbb zbc zbs zbkb zbkc zbkx zknd zkne zknh zksed zksh zfh zicbom zicbop zicboz zihintpause";

fn code(code: &str) -> Option<Code> {
    Some(match code {
        "f" => Code::Register(RegClass::Float),
        "cr" => Code::Among("s0 s1 a0 a1 a2 a3 a4 a5"),
        "cf" => Code::Among("fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5"),
        "A" => Code::Memory,
        "I" => Code::Integer(|value| (-2048..2048).contains(&value)),
        "J" => Code::Integer(|value| value == 0),
        "K" => Code::Integer(|value| (0..32).contains(&value)),
        "S" => Code::Symbol,
        _ => return None,
    })
}

fn register(name: &str) -> Option<String> {
    let by_number = |prefix, names: &'static str| names.split(' ').nth(numbered(name, prefix, 32)?.into());
    let usual = if name == "fp" { "s0" } else { name };
    Some(by_number("x", INTEGERS).or(by_number("f", FLOATS)).unwrap_or(usual).into())
}

fn is_untracked(name: &str) -> bool {
    matches!(name, "fflags" | "frm" | "fcsr" | "vl" | "vtype" | "vxrm" | "vxsat" | "zero" | "x0")
        || numbered(name, "v", 32).is_some()
}

fn spell(unit: &Unit<'_>, shown: Shown<'_>, modifier: Option<char>, _: bool) -> Option<String> {
    Some(match (shown, modifier) {
        (Shown::Register(register, _), None | Some('z')) => unit.registers.word_name(register).into(),
        (Shown::Register(register, _), Some('N')) => {
            let names = if register.class() == RegClass::Int { INTEGERS } else { FLOATS };
            names.split(' ').position(|name| name == unit.registers.word_name(register))?.to_string()
        }
        (Shown::Register(..), Some('i')) => String::new(),
        (Shown::Integer(_) | Shown::Symbol(_), Some('i')) => "i".into(),
        (Shown::Integer(0), Some('z')) => "zero".into(),
        (Shown::Integer(value), None | Some('z')) => value.to_string(),
        (Shown::Symbol(name), None) => name.into(),
        (Shown::Memory(base, _), None) => format!("0({})", unit.registers.word_name(base)),
        _ => return None,
    })
}

fn copy(unit: &Unit<'_>, to: PReg, from: PReg, mode: Mode) -> String {
    let mnemonic = match (to.class(), from.class(), mode.bits()) {
        (RegClass::Int, RegClass::Int, _) => "mv",
        (RegClass::Int, _, 64) => "fmv.x.d",
        (RegClass::Int, _, _) => "fmv.x.w",
        (_, _, 64) => "fmv.d.x",
        _ => "fmv.w.x",
    };
    format!("{mnemonic} {}, {}", unit.registers.word_name(to), unit.registers.word_name(from))
}

/// Our code keeps an `i32` extended by its sign, and assembly need not.
fn finish(unit: &Unit<'_>, register: PReg, mode: Mode, _: Option<&str>) -> Option<String> {
    (mode == Mode::I32).then(|| format!("sext.w {0}, {0}", unit.registers.word_name(register)))
}

fn surround(_: &InlineAssembly, features: &Features) -> [Vec<String>; 2] {
    let wanted = EXTENSIONS.split(' ').filter(|name| features.get(name) == Some(true));
    [wanted.map(|name| format!(".option arch, +{name}")).collect(), Vec::new()]
}
