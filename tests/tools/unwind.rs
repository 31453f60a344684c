//! Unwind tables, checked at every instruction that a program runs. qemu gives the registers before each
//! instruction, and `readelf` the row of the table that an unwinder would use there.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use super::backend::{build, from_c};
use super::{MACHINES, stdout_of};

pub(super) const FRAMES: &str = "tests/tools/data/frames.c";

/// A register's value by its name in lower case.
type State = HashMap<String, u64>;

/// For the CFA and each register: a rule as `readelf` spells it, such as `sp+16`, `c-8` or `u`.
type Row = HashMap<String, String>;

struct Machine {
    pc: &'static str,
    stack: &'static str,
    /// What `readelf` calls the column of the return address, and the register that brings it.
    link: Option<(&'static str, &'static str)>,
    preserved: Vec<String>,
}

fn machine_named(name: &str) -> Machine {
    let numbered = |prefix: &str, numbers: std::ops::Range<u32>| numbers.map(|n| format!("{prefix}{n}")).collect();
    match name {
        "x86_64" => {
            let preserved = ["rbx", "rbp", "r12", "r13", "r14", "r15"].map(String::from).into();
            Machine { pc: "rip", stack: "rsp", link: None, preserved }
        }
        "aarch64" => Machine { pc: "pc", stack: "sp", link: Some(("ra", "x30")), preserved: numbered("x", 19..30) },
        _ => Machine { pc: "pc", stack: "sp", link: Some(("ra", "ra")), preserved: numbered("s", 0..12) },
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

/// The start and size of each function that the assembly defines.
fn functions(machine: &str, program: &Path, assembly: &Path) -> BTreeMap<u64, u64> {
    let assembly = std::fs::read_to_string(assembly).unwrap();
    let symbols = stdout_of(Command::new(format!("{machine}-linux-gnu-nm")).arg("-S").arg(program));
    let ours = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [start, size, "T", name] if assembly.contains(&format!("\n{name}:")) => hex(start).zip(hex(size)),
        _ => None,
    };
    symbols.lines().filter_map(ours).collect()
}

/// The rows by the address at which each starts to hold.
fn table(machine: &str, program: &Path) -> BTreeMap<u64, Row> {
    let text = stdout_of(Command::new(format!("{machine}-linux-gnu-readelf")).arg("-wF").arg(program));
    let (mut rows, mut columns, mut first_row, mut in_common_entry) = (BTreeMap::new(), Vec::new(), Row::new(), false);
    for words in text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        match words[..] {
            [_, _, _, "CIE", ..] => in_common_entry = true,
            [_, _, _, "FDE", _, range] => {
                in_common_entry = false;
                rows.insert(hex(&range["pc=".len()..][..16]).unwrap(), first_row.clone());
            }
            ["LOC", ref names @ ..] => columns = names.to_vec(),
            [address, ref rules @ ..] if address.len() == 16 => {
                let row = columns.iter().zip(rules).map(|(name, rule)| (name.to_string(), rule.to_string())).collect();
                if in_common_entry { first_row = row } else { _ = rows.insert(hex(address).unwrap(), row) }
            }
            _ => {}
        }
    }
    rows
}

/// The registers before each instruction that runs in these functions.
fn trace(machine: &str, program: &Path, functions: &BTreeMap<u64, u64>) -> Vec<State> {
    let log = program.with_extension("log");
    let ranges: Vec<String> = functions.iter().map(|(start, size)| format!("{start:#x}+{size:#x}")).collect();
    let mut qemu = Command::new(format!("qemu-{machine}"));
    qemu.envs([("QEMU_SINGLESTEP", "1"), ("QEMU_ONE_INSN_PER_TB", "1")]);
    stdout_of(qemu.args(["-d", "cpu,nochain", "-dfilter", &ranges.join(","), "-D"]).arg(&log).arg(program));
    let text = std::fs::read_to_string(log).unwrap().to_lowercase().replace('=', " ");
    let words: Vec<&str> = text.split_whitespace().collect();
    let first_register = if machine == "x86_64" { "rax" } else { "pc" };
    let mut states: Vec<State> = Vec::new();
    for pair in words.windows(2).filter(|pair| pair[1].len() == 16) {
        if pair[0] == first_register {
            states.push(State::new());
        }
        // RISC-V's are written as `x2/sp`.
        let name = pair[0].rsplit('/').next().unwrap().to_owned();
        states.last_mut().unwrap().extend(hex(pair[1]).map(|value| (name, value)));
    }
    states
}

/// Panics if the table is wrong at any instruction that runs.
fn check(name: &str, assembly: &Path) {
    let (machine, program) = (machine_named(name), build(name, &[assembly]));
    let (functions, rows) = (functions(name, &program, assembly), table(name, &program));
    let states = trace(name, &program, &functions);
    let pushed = if machine.link.is_none() { 8 } else { 0 };
    // The state on entry to each call that has not returned.
    let mut calls: Vec<&State> = Vec::new();
    let mut entered = std::collections::BTreeSet::new();
    for (index, state) in states.iter().enumerate() {
        let (pc, stack) = (state[machine.pc], state[machine.stack]);
        let function_at = |pc| functions.range(..=pc).next_back().map(|function| *function.0);
        if functions.contains_key(&pc) {
            // A tail call takes the place of its caller.
            calls.pop_if(|caller| caller[machine.stack] == stack);
            calls.push(state);
            entered.insert(pc);
        } else if function_at(states[index - 1][machine.pc]) != function_at(pc) {
            calls.pop();
        }
        let (entry, row) = (calls[calls.len() - 1], rows.range(..=pc).next_back().unwrap().1);
        let place = format!("{name}, at {pc:#x} in {}, where the row is {row:?}", program.display());
        let (base, offset) = row["CFA"].split_once('+').unwrap();
        let cfa = state[base] + offset.parse::<u64>().unwrap();
        assert_eq!(cfa, entry[machine.stack] + pushed, "the CFA is wrong on {place}");
        let preserved = machine.preserved.iter().map(|name| (name.as_str(), name.as_str()));
        for (column, register) in preserved.chain(machine.link) {
            match row.get(column).and_then(|rule| rule.strip_prefix("c-")) {
                Some(depth) => {
                    assert!(cfa - depth.parse::<u64>().unwrap() >= stack, "{register} is below the stack on {place}");
                }
                // A signature takes the top sixteen bits of a return address.
                None if column == "ra" => assert_eq!(state[register] << 16, entry[register] << 16, "on {place}"),
                None => assert_eq!(state[register], entry[register], "{register} is lost on {place}"),
            }
        }
    }
    assert_eq!(entered.len(), functions.len());
    assert!(functions.len() >= 15, "{functions:?}");
}

#[test]
fn unwind_tables_are_right_at_every_instruction() {
    let folder = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        let protection = match machine {
            "x86_64" => "-fcf-protection",
            "aarch64" => "-mbranch-protection=pac-ret+leaf+b-key+bti",
            _ => "-fno-optimize-sibling-calls",
        };
        let variants = [
            &["-fomit-frame-pointer"][..],
            &["-fomit-frame-pointer", "-fstack-clash-protection", "-fstack-protector-strong", protection],
            &["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-fstack-clash-protection"],
            &["-fno-omit-frame-pointer", "-mstackrealign", "-fpatchable-function-entry=3,1"],
        ];
        for flags in variants {
            check(machine, &from_c(folder.path(), machine, Path::new(FRAMES), flags));
        }
    }
}
