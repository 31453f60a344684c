//! What a run shows to the world, and the hook through which an embedder answers it.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::{Cause, Memory, Stop, Value};
use crate::rtl::{BlockId, Builtin, Effects, InlineAssembly, InstId, MemId, Mode};

/// An opaque instruction, or a call of a function that is not defined, for a [`Host`] to carry out.
#[non_exhaustive]
pub struct Request<'a> {
    /// The opcode or the function.
    pub name: &'a str,
    /// What it reads.
    pub inputs: &'a [Value],
    /// What it gives. They start as a fixed function of the name and the inputs.
    pub outputs: &'a mut [Value],
    /// What it may do.
    pub effects: Effects,
    /// The memory of the run.
    pub memory: &'a mut Memory,
    /// A digest of whatever else it has looked at. This goes in the trace.
    pub observed: u64,
    /// Whether the call is a safepoint.
    pub is_safepoint: bool,
    /// At a safepoint, the roots of every call under way, outermost first, for a collector to update. `None` if
    /// some function has references that the pipeline has not listed yet: nothing may move then.
    pub roots: Option<&'a mut [u64]>,
}

/// Gives meaning to what the module and the C library leave open.
pub trait Host {
    /// Carries out an opaque instruction. By default it only gives its outputs, which for `loophoist.asm`
    /// are its inputs; other inline assembly, or an operation of the x87 unit, stops the run.
    fn opaque(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
        if request.name.starts_with(InlineAssembly::NAME) {
            return Err(Cause::Other("the interpreter cannot run inline assembly").into());
        }
        if matches!(Builtin::named(request.name), Some(Builtin::X87(_))) {
            return Err(Cause::Other("the interpreter cannot compute with `long double`, which is used").into());
        }
        if Builtin::named(request.name) == Some(Builtin::Assembly) {
            let pairs = request.outputs.iter_mut().zip(request.inputs);
            pairs.filter(|(output, input)| output.mode() == input.mode()).for_each(|(output, input)| *output = *input);
        }
        Ok(())
    }

    /// Carries out a call of a function that is not defined. By default that stops the run.
    fn call(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
        Err(Stop::UnknownFunction(request.name.to_owned()))
    }
}

/// The host that keeps to the defaults.
pub(super) struct NoHost;

impl Host for NoHost {}

/// One of the program's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Error,
}

/// Something that a run did, which no pass may add, drop or reorder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// A volatile read.
    Load {
        /// The first byte.
        address: u64,
        /// The mode read.
        mode: Mode,
    },
    /// A volatile write.
    Store {
        /// The first byte.
        address: u64,
        /// What was written.
        value: Value,
    },
    /// An observable opaque instruction, or an observable call that the host carried out.
    Request {
        /// The opcode or the function.
        name: String,
        /// What it read.
        inputs: Vec<Value>,
        /// See [`Request::observed`].
        observed: u64,
    },
    /// Output of so many bytes.
    Output(Stream, usize),
}

impl fmt::Display for Effect {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Effect::Load { address, mode } => write!(out, "a volatile load of {mode} at {address:#x}"),
            Effect::Store { address, value } => write!(out, "a volatile store of {value} at {address:#x}"),
            Effect::Request { name, inputs, observed } => {
                let inputs: Vec<String> = inputs.iter().map(Value::to_string).collect();
                write!(out, "`{}({})`", name.escape_debug(), inputs.join(", "))?;
                if *observed == 0 { Ok(()) } else { write!(out, " seeing memory with digest {:04x}", observed >> 48) }
            }
            Effect::Output(_, length) => write!(out, "output of {length} bytes"),
        }
    }
}

/// The effects of a run, in order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trace {
    /// The first ones, as many as [`Options::trace_length`](super::Options::trace_length) allows.
    pub effects: Vec<Effect>,
    /// How many there were in all.
    pub count: u64,
}

impl Trace {
    pub(super) fn record(&mut self, limit: usize, effect: impl FnOnce() -> Effect) {
        self.count += 1;
        if self.effects.len() < limit {
            self.effects.push(effect());
        }
    }
}

/// An entry in the log from which the checker tells whether a run kept to its alias facts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    /// The outermost call entered a block.
    Block(BlockId),
    Access(Touch),
}

/// One load or store that ran.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch {
    pub(crate) address: u64,
    /// For an element of a vector, the bytes of that before it.
    pub(crate) within: u8,
    /// The address of the object that it was in.
    pub(crate) object: u64,
    pub(crate) mode: Mode,
    pub(crate) is_store: bool,
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only runs of machine code ask"))]
    pub(crate) stores_nan: bool,
    /// Whether the outermost call made it.
    pub(crate) outermost: bool,
    pub(crate) function: usize,
    pub(crate) inst: InstId,
    pub(crate) mem: MemId,
}

/// A hash that is the same on every run and whose bits are all well mixed.
pub(crate) fn digest(what: impl Hash) -> u64 {
    let mixed = FxBuildHasher.hash_one(what);
    let mixed = (mixed ^ mixed >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

/// A small number of this mode that depends only on the seed.
pub(crate) fn arbitrary_value(mode: Mode, seed: u64) -> Value {
    Value::from_lanes(mode, |lane| {
        let number = (digest((seed, lane)) % 251) as i64 - 25;
        match mode {
            Mode::Flags => Some(number as u64 & 7),
            _ if mode.is_int() => Some(number as u64),
            _ => Value::float(mode, number as f64 / 8.0).bits(),
        }
    })
}
