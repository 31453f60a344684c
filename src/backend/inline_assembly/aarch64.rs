//! Constraints, modifiers and register names of AArch64.

use regalloc2::{PReg, RegClass};

use super::{Code, Dialect, Shown, numbered};
use crate::backend::Unit;
use crate::rtl::{Features, InlineAssembly, Mode};
use crate::target::is_bitmask;

pub(super) const DIALECT: Dialect = Dialect {
    code,
    register,
    is_untracked,
    has_direct_addresses: false,
    restriction: |_| None,
    spell,
    copy,
    set: |unit, register, number| format!("mov {}, #{number}", unit.registers.word_name(register)),
    finish: |unit, register, _, flag| Some(format!("cset {}, {}", unit.registers.word_name(register), flag?)),
    surround,
    comment: "//",
};

const CONDITIONS: &str = "eq ne cs hs cc lo mi pl vs vc hi ls ge lt gt le";

/// LLVM's features that the assembler must be told of. A second word is its own name for one.
const EXTENSIONS: &str = "crc,lse,aes,sha2,sha3,sm4,dotprod,rdm,rcpc,fullfp16 fp16,fp16fml,bf16,i8mm,sve,sve2,\
    rand rng,mte memtag,pauth,flagm,sb,ssbs,predres,ls64,mops";

fn code(code: &str) -> Option<Code> {
    if let Some(condition) = code.strip_prefix("{@cc").and_then(|rest| rest.strip_suffix('}')) {
        return CONDITIONS.split(' ').find(|&known| known == condition).map(Code::Flag);
    }
    Some(match code {
        "w" => Code::Register(RegClass::Float),
        "x" => Code::Among("d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 d10 d11 d12 d13 d14 d15"),
        "y" => Code::Among("d0 d1 d2 d3 d4 d5 d6 d7"),
        "Q" => Code::Memory,
        "I" => Code::Integer(suits_add),
        "J" => Code::Integer(|value| suits_add(value.wrapping_neg())),
        "K" => Code::Integer(|value| u32::try_from(value).is_ok() && is_bitmask(value, Mode::I32)),
        "L" => Code::Integer(|value| is_bitmask(value, Mode::I64)),
        "M" => Code::Integer(|value| u32::try_from(value).is_ok() && suits_move(value, Mode::I32)),
        "N" => Code::Integer(|value| suits_move(value, Mode::I64)),
        "Z" | "z" => Code::Integer(|value| value == 0),
        "S" => Code::Symbol,
        _ => return None,
    })
}

fn suits_add(value: i64) -> bool {
    value & !0xfff == 0 || value & !0xff_f000 == 0
}

fn suits_move(value: i64, mode: Mode) -> bool {
    let is_one_half = |value: i64| (0..4).any(|half| mode.unsigned(value) & !(0xffff << (16 * half)) == 0);
    is_one_half(value) || is_one_half(!value) || is_bitmask(value, mode)
}

fn register(name: &str) -> Option<String> {
    let with_any = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| numbered(name, prefix, 32));
    match name {
        "fp" => Some("x29".into()),
        "lr" => Some("x30".into()),
        _ if let Some(number) = with_any(&["x", "w", "r"]) => Some(format!("x{number}")),
        _ => Some(format!("d{}", with_any(&["b", "h", "s", "d", "q", "v", "z"])?)),
    }
}

fn is_untracked(name: &str) -> bool {
    matches!(name, "nzcv" | "fpcr" | "fpsr" | "ffr" | "xzr" | "wzr") || numbered(name, "p", 16).is_some()
}

/// Without a modifier, a register is shown whole whatever its value's size.
fn spell(unit: &Unit<'_>, shown: Shown<'_>, modifier: Option<char>, _: bool) -> Option<String> {
    Some(match (shown, modifier) {
        (Shown::Register(register, _), _) => {
            let letter = match (register.class(), modifier) {
                (RegClass::Int, None) => 'x',
                (RegClass::Float, None) => 'v',
                (RegClass::Int, Some(letter @ ('w' | 'x'))) => letter,
                (RegClass::Float, Some(letter @ ('b' | 'h' | 's' | 'd' | 'q' | 'z'))) => letter,
                _ => return None,
            };
            format!("{letter}{}", unit.registers.number(register))
        }
        (Shown::Memory(base, _), None | Some('a')) => format!("[{}]", unit.registers.word_name(base)),
        (Shown::Integer(0), Some(letter @ ('w' | 'x'))) => format!("{letter}zr"),
        (Shown::Integer(value), None | Some('w' | 'x')) => value.to_string(),
        (Shown::Symbol(name), None) => name.into(),
        _ => return None,
    })
}

fn copy(unit: &Unit<'_>, to: PReg, from: PReg, _: Mode) -> String {
    let mnemonic = if to.class() == from.class() { "mov" } else { "fmov" };
    format!("{mnemonic} {}, {}", unit.registers.word_name(to), unit.registers.word_name(from))
}

/// An extension is left on afterwards, which allows more instructions and changes none.
fn surround(_: &InlineAssembly, features: &Features) -> [Vec<String>; 2] {
    let names = EXTENSIONS.split(',').map(|entry| entry.split_once(' ').unwrap_or((entry, entry)));
    let wanted = names.filter(|(feature, _)| features.get(feature) == Some(true));
    [wanted.map(|(_, extension)| format!(".arch_extension {extension}")).collect(), Vec::new()]
}
