//! Links many programs into one, runs it, and compares each call with the interpreter's.
//!
//! `runner.c` is the other end of the requests and replies.

use std::fmt::Write;

use super::machine::{Machine, ToolError};
use super::program::{FLOATS, INTEGERS, Program};
use crate::check::compare::{RecordedObject, Recording};
use crate::interp::Value;
use crate::rtl::{Extension, Id};

/// What a register holds above an argument that says nothing of those bits.
const NOISE: u64 = 0xa5c3_96e1_d2b4_8778;

/// An address within this distance of a buffer's start is described by that buffer.
const NEAR: u64 = 1 << 15;

/// The words of a reply: its status, a signal, an address or the index of an object, the result, and the trace.
const REPLY_BYTES: usize = 5 * 8;
const RETURNED: u64 = 0;
const ENDED: u64 = 1;
const SIGNALLED: u64 = 2;
const CLOBBERED: u64 = 3;
const STRAYED: u64 = 4;

const BUFFER: u64 = 0;
const DATUM: u64 = 1;
const THREAD_LOCAL: u64 = 2;
const UNGUARDED: u64 = 3;

/// How a program fared.
pub(super) enum Verdict {
    /// What the assembler or the linker says against it.
    Rejected(String),
    /// Each run that ends otherwise than in the interpreter, by its index, and how.
    Ran(Vec<(usize, String)>),
}

/// A verdict for each program.
pub(super) fn run(machine: &Machine, programs: &[Program]) -> Result<Vec<Verdict>, ToolError> {
    if programs.is_empty() {
        return Ok(Vec::new());
    }
    let mut requests = Requests::default();
    programs.iter().for_each(|program| requests.add(program));
    if let Err(message) = machine.link(&requests.assembly(programs))? {
        if programs.len() > 1 {
            let (first, second) = programs.split_at(programs.len() / 2);
            return Ok([run(machine, first)?, run(machine, second)?].into_iter().flatten().collect());
        }
        // The program is to blame only if the tools work without it.
        machine
            .link(&Requests::default().assembly(&[]))?
            .map_err(|said| machine.compiler_error("link the runner", said))?;
        return Ok(vec![Verdict::Rejected(message)]);
    }
    let replies = machine.run(&requests.bytes)?;
    let (mut rest, mut verdicts) = (&replies[..], Vec::new());
    for (place, program) in programs.iter().enumerate() {
        let mut differences = Vec::new();
        for (index, recording) in program.runs.iter().enumerate() {
            let length = REPLY_BYTES + recording.objects.iter().map(|object| object.end.len()).sum::<usize>();
            let Some(reply) = rest.split_off(..length) else {
                differences.push((index, "the machine code kills its process".to_owned()));
                verdicts.push(Verdict::Ran(differences));
                verdicts.extend(run(machine, &programs[place + 1..])?);
                return Ok(verdicts);
            };
            differences.extend(difference(program, recording, reply).map(|what| (index, what)));
        }
        verdicts.push(Verdict::Ran(differences));
    }
    Ok(verdicts)
}

#[derive(Default)]
struct Requests {
    bytes: Vec<u8>,
    /// The symbols that requests name by index.
    addresses: Vec<String>,
}

impl Requests {
    fn assembly(&self, programs: &[Program]) -> String {
        let mut text: String = programs.iter().map(|program| program.assembly.as_str()).collect();
        text += ".data\n.balign 8\n.globl loophoist_addresses, loophoist_guarded\nloophoist_addresses:\n";
        self.addresses.iter().for_each(|name| _ = writeln!(text, ".8byte {name}"));
        text += "loophoist_guarded:\n";
        text.extend(programs.iter().map(|program| program.guards.as_str()));
        text + ".8byte 0\n.section .note.GNU-stack,\"\",@progbits\n"
    }

    fn push(&mut self, words: &[u64]) {
        self.bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    fn add(&mut self, program: &Program) {
        let entry = self.addresses.len() as u64;
        self.addresses.push(program.name(program.entry));
        // Every run has the same data, in the same order.
        for id in program.runs.iter().take(1).flat_map(|run| &run.objects).filter_map(|object| object.symbol) {
            let is_thread_local = program.symbols[id.index()].thread_local;
            self.addresses.push(if is_thread_local { program.accessor(id) } else { program.name(id) });
        }
        for (index, run) in program.runs.iter().enumerate() {
            self.push(&[entry]);
            self.push(&registers(run.arguments(), &program.extensions));
            self.push(&[run.objects.len() as u64]);
            for (place, object) in (entry + 1..).zip(&run.objects) {
                let symbol = object.symbol.map(|id| &program.symbols[id.index()]);
                let (kind, place) = match symbol {
                    None => (BUFFER, object.base),
                    Some(symbol) if symbol.thread_local => (THREAD_LOCAL, place),
                    Some(symbol) if symbol.section.is_some() => (UNGUARDED, place),
                    Some(_) => (DATUM, place),
                };
                // Where it can, the first run relies on the data as the backend has written them.
                let data = symbol.and_then(|symbol| symbol.final_data());
                let is_as_written = index == 0 && data.is_some_and(|data| is_padded(&object.start, &data.bytes));
                self.push(&[kind, place, object.start.len() as u64, u64::from(!is_as_written)]);
                if !is_as_written {
                    self.bytes.extend_from_slice(&object.start);
                }
            }
        }
    }
}

fn is_padded(bytes: &[u8], start: &[u8]) -> bool {
    bytes.strip_prefix(start).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

/// The integer arguments and then the floats, as whole registers.
fn registers(arguments: &[Value], extensions: &[Extension]) -> Vec<u64> {
    let (mut integers, mut floats) = (Vec::new(), Vec::new());
    for (argument, extension) in arguments.iter().zip(extensions) {
        let (mode, bits) = (argument.mode(), argument.bits().unwrap_or(0));
        match extension {
            // RISC-V takes a single with anything but ones above it for a NaN.
            _ if !mode.is_int() => floats.push(bits | !mode.mask()),
            Extension::None => integers.push(bits | NOISE & !mode.mask()),
            Extension::Sign => integers.push(mode.wrap(bits as i64) as u64),
            Extension::Zero => integers.push(bits),
        }
    }
    integers.resize(INTEGERS, NOISE);
    floats.resize(FLOATS, NOISE);
    [integers, floats].concat()
}

fn contrast(interpreted: impl std::fmt::Display, native: impl std::fmt::Display) -> String {
    format!("interpreted, {interpreted}; as machine code, {native}")
}

/// The first way in which a reply is not what the interpreter allows.
fn difference(program: &Program, run: &Recording, reply: &[u8]) -> Option<String> {
    let (words, mut memory) = reply.split_at(REPLY_BYTES);
    let [status, signal, detail, result, trace] =
        std::array::from_fn(|index| u64::from_le_bytes(words.as_chunks().0[index]));
    let ending = |returns: bool| if returns { "it returns" } else { "a call ends the program" };
    match status {
        RETURNED if !detail.is_multiple_of(program.symbols[program.entry.index()].function_align.into()) => {
            return Some(format!("the function is at {detail:#x}, which is not aligned as it asks"));
        }
        RETURNED | ENDED => {}
        SIGNALLED => return Some(format!("the machine code {}", crash(run, signal, detail))),
        CLOBBERED => return Some("the machine code does not preserve its caller's registers".to_owned()),
        STRAYED => {
            let object = run.objects.get(detail as usize).map(|object| object_name(program, run, object));
            return Some(format!("the machine code writes beside {}", object.unwrap_or_default()));
        }
        // An earlier run has hung.
        _ => return None,
    }
    if run.results.is_some() != (status == RETURNED) {
        return Some(contrast(ending(run.results.is_some()), ending(status == RETURNED)));
    }
    if trace != run.trace {
        return Some("the machine code makes other calls, or passes other arguments".to_owned());
    }
    if let Some(&expected) = run.results.as_ref()?.first().filter(|expected| !expected.is_poison()) {
        let found = Value::from_bits(expected.mode(), result);
        if found != expected {
            return Some(contrast(format_args!("it returns {}", run.describe(expected)), run.describe(found)));
        }
    }
    run.objects.iter().find_map(|object| {
        let found = memory.split_off(..object.end.len()).filter(|found| **found != *object.end)?;
        let differs = |&at: &usize| (found[at] ^ object.end[at]) & !object.open_bits.get(&at).unwrap_or(&0) != 0;
        let at = (0..found.len()).filter(|&at| found[at] != object.end[at]).find(differs)? & !7;
        let word = |bytes: &[u8]| bytes[at..].iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let expected =
            format!("the word at byte {at} of {} ends as {:#x}", object_name(program, run, object), word(&object.end));
        Some(contrast(expected, format_args!("{:#x}", word(found))))
    })
}

fn object_name(program: &Program, run: &Recording, object: &RecordedObject) -> String {
    match object.symbol {
        Some(id) => format!("@{}", program.symbols[id.index()].name().escape_debug()),
        None => format!(
            "buffer{}",
            run.objects.iter().filter(|each| each.symbol.is_none() && each.base < object.base).count()
        ),
    }
}

/// The three machines number these signals alike.
fn crash(run: &Recording, signal: u64, address: u64) -> String {
    match signal {
        4 => "runs an illegal instruction".to_owned(),
        7 | 11 => {
            let buffers = run.objects.iter().filter(|object| object.symbol.is_none());
            let offsets = buffers.map(|buffer| address.wrapping_sub(buffer.base) as i64);
            match offsets.enumerate().find(|(_, offset)| offset.unsigned_abs() < NEAR) {
                Some((index, offset)) => format!("touches a guard page, at byte {offset} of buffer{index}"),
                None => format!("touches a guard page or other memory that it may not, at {address:#x}"),
            }
        }
        8 => "fails in a division".to_owned(),
        26 => "does not end".to_owned(),
        _ => format!("gets signal {signal}"),
    }
}
