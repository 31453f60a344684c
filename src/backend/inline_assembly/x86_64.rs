//! Constraints, modifiers and register names of x86-64.

use regalloc2::{PReg, RegClass};

use super::{Code, Dialect, Shown, numbered};
use crate::backend::Unit;
use crate::rtl::{Features, InlineAssembly, Mode};

pub(super) const DIALECT: Dialect = Dialect {
    code,
    register,
    is_untracked,
    has_direct_addresses: true,
    restriction: |modifier| (modifier == 'h').then_some(WITH_HIGH_BYTE),
    spell,
    copy,
    set: |unit, register, number| format!("movl ${number}, {}", unit.registers.name(register, Mode::I32)),
    finish,
    surround,
    comment: "#",
};

const WITH_HIGH_BYTE: &str = "rax rcx rdx rbx";
const CONDITIONS: &str = "a ae b be c e g ge l le na nae nb nbe nc ne ng nge nl nle no np ns nz o p pe po s z";

fn code(code: &str) -> Option<Code> {
    if let Some(condition) = code.strip_prefix("{@cc").and_then(|rest| rest.strip_suffix('}')) {
        return CONDITIONS.split(' ').find(|&known| known == condition).map(Code::Flag);
    }
    Some(match code {
        "q" | "l" => Code::Register(RegClass::Int),
        "x" | "v" | "Yi" | "Yt" | "Y2" => Code::Register(RegClass::Float),
        "a" => Code::Among("rax"),
        "b" => Code::Among("rbx"),
        "c" => Code::Among("rcx"),
        "d" => Code::Among("rdx"),
        "S" => Code::Among("rsi"),
        "D" => Code::Among("rdi"),
        "A" => Code::Among("rax rdx"),
        "Q" => Code::Among(WITH_HIGH_BYTE),
        "R" => Code::Among("rax rcx rdx rbx rsi rdi rbp"),
        "Yz" | "Y0" => Code::Among("xmm0"),
        // A value is always in the low bits of its register.
        "{ah}" | "{bh}" | "{ch}" | "{dh}" => Code::Among(""),
        "I" => Code::Integer(|value| (0..32).contains(&value)),
        "J" => Code::Integer(|value| (0..64).contains(&value)),
        "K" => Code::Integer(|value| i8::try_from(value).is_ok()),
        "L" => Code::Integer(|value| matches!(value, 0xff | 0xffff | 0xffff_ffff)),
        "M" => Code::Integer(|value| (0..4).contains(&value)),
        "N" => Code::Integer(|value| u8::try_from(value).is_ok()),
        "O" => Code::Integer(|value| (0..128).contains(&value)),
        "e" => Code::Integer(|value| i32::try_from(value).is_ok()),
        "Z" => Code::Integer(|value| u32::try_from(value).is_ok()),
        "Ws" => Code::Symbol,
        _ => return None,
    })
}

fn vector_number(name: &str) -> Option<u8> {
    ["xmm", "ymm", "zmm"].into_iter().find_map(|prefix| numbered(name, prefix, 32))
}

fn register(name: &str) -> Option<String> {
    if let Some(number) = vector_number(name) {
        return Some(format!("xmm{number}"));
    } else if let Some(number) = numbered(name.trim_end_matches(['d', 'w', 'b']), "r", 16) {
        return Some(format!("r{number}"));
    }
    Some(match name.trim_start_matches(['r', 'e']).as_bytes() {
        &[letter @ b'a'..=b'd', b'x' | b'l' | b'h'] => format!("r{}x", char::from(letter)),
        &[first, second] | &[first, second, b'l'] => format!("r{}{}", char::from(first), char::from(second)),
        _ => return None,
    })
}

fn is_untracked(name: &str) -> bool {
    matches!(
        name,
        "flags" | "eflags" | "rflags" | "dirflag" | "df" | "fpsr" | "fpsw" | "fpcr" | "fpcw" | "mxcsr" | "st"
    ) || ["st(", "st", "mm", "k", "tmm"].iter().any(|it| numbered(name.trim_end_matches(')'), it, 8).is_some())
        || vector_number(name).is_some_and(|number| number >= 16)
}

fn spell(unit: &Unit<'_>, shown: Shown<'_>, modifier: Option<char>, is_intel: bool) -> Option<String> {
    let prefix = if is_intel { "" } else { "%" };
    let is_size = matches!(modifier, None | Some('b' | 'h' | 'w' | 'k' | 'q' | 'x' | 't' | 'g'));
    let is_bare = matches!(modifier, Some('P' | 'p'));
    let memory = |base: &str, displacement: &str| match (is_intel, displacement) {
        (true, "") => format!("[{base}]"),
        (true, _) => format!("[{base} + {displacement}]"),
        (false, _) => format!("{displacement}(%{base})"),
    };
    Some(match (shown, modifier) {
        (Shown::Register(register, mode), Some('V')) => bare_name(unit, register, mode, None)?,
        (Shown::Register(register, _), Some('A')) if !is_intel => format!("*{}", unit.registers.word_name(register)),
        (Shown::Register(register, mode), _) => {
            format!("{prefix}{}", bare_name(unit, register, mode, if is_bare { None } else { modifier })?)
        }
        (Shown::Memory(base, offset), _) if is_size || is_bare || modifier == Some('H') => {
            let offset = if modifier == Some('H') { offset + 8 } else { offset };
            let displacement = if offset == 0 { String::new() } else { offset.to_string() };
            memory(&bare_name(unit, base, Mode::I64, None)?, &displacement)
        }
        (Shown::Global(name) | Shown::Symbol(name), _) if is_bare => name.into(),
        (Shown::Global(name), Some('H')) => memory("rip", &format!("{name}+8")),
        (Shown::Global(name), _) if is_size => memory("rip", name),
        (Shown::Symbol(name), Some('a')) => memory("rip", name),
        (Shown::Symbol(name), _) if is_size => format!("{}{name}", if is_intel { "offset " } else { "$" }),
        (Shown::Integer(value), _) if is_bare || modifier == Some('a') || is_size && is_intel => value.to_string(),
        (Shown::Integer(value), _) if is_size => format!("${value}"),
        _ => return None,
    })
}

/// Without its `%`.
fn bare_name(unit: &Unit<'_>, register: PReg, mode: Mode, modifier: Option<char>) -> Option<String> {
    let in_mode = |mode| unit.registers.name(register, mode).trim_start_matches('%').to_owned();
    let vector = |letter: char| format!("{letter}mm{}", unit.registers.number(register));
    Some(match (register.class(), modifier) {
        (RegClass::Int, None) => in_mode(Mode::int_with_bits(mode.bits())?),
        (RegClass::Int, Some('b')) => in_mode(Mode::I8),
        (RegClass::Int, Some('w')) => in_mode(Mode::I16),
        (RegClass::Int, Some('k')) => in_mode(Mode::I32),
        (RegClass::Int, Some('q')) => in_mode(Mode::I64),
        (RegClass::Int, Some('h')) => format!("{}h", in_mode(Mode::I16).strip_suffix('x')?),
        (RegClass::Float, None) if mode.bytes() > 16 => vector('y'),
        (RegClass::Float, None | Some('x')) => vector('x'),
        (RegClass::Float, Some('t')) => vector('y'),
        (RegClass::Float, Some('g')) => vector('z'),
        _ => return None,
    })
}

fn copy(unit: &Unit<'_>, to: PReg, from: PReg, _: Mode) -> String {
    let mnemonic = if unit.target.uses_vex && to.class() != from.class() { "vmovq" } else { "movq" };
    format!("{mnemonic} {}, {}", unit.registers.word_name(from), unit.registers.word_name(to))
}

fn finish(unit: &Unit<'_>, register: PReg, _: Mode, flag: Option<&str>) -> Option<String> {
    let [byte, word] = [Mode::I8, Mode::I32].map(|mode| unit.registers.name(register, mode));
    Some(format!("set{} {byte}\n\tmovzbl {byte}, {word}", flag?))
}

fn surround(assembly: &InlineAssembly, _: &Features) -> [Vec<String>; 2] {
    if assembly.intel_syntax {
        [".intel_syntax noprefix", ".att_syntax"].map(|it| vec![it.into()])
    } else {
        Default::default()
    }
}
