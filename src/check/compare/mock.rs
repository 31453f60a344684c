//! Stands in for opaque instructions and unknown functions, and does all that their stated effects
//! allow, so that a pass which overlooks one of them changes the run.

use std::cell::Cell;
use std::rc::Rc;

use crate::interp::{CODE_START, Cause, Host, Memory, MovingCollector, Request, Stop, arbitrary_value, digest};
use crate::rtl::{Mode, SymbolId};

/// How much of each object is looked at.
const REACH: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(super) struct Mock {
    /// The objects that any call can reach.
    pub(super) exposed: Vec<u64>,
    /// The objects that alias facts put out of every call's reach.
    pub(super) hidden: Vec<u64>,
    /// The mode of the inputs that may be addresses.
    pub(super) pointer: Option<Mode>,
    /// Whether it writes memory where it may.
    pub(super) writes: bool,
    /// Whether it fails, throws or ends the program where it may, if its first input is zero.
    pub(super) harsh: bool,
    /// How many chances to end the program it has had in this run, and the one that it takes.
    pub(super) chances_to_end: Rc<Cell<u64>>,
    pub(super) ends_at: Option<u64>,
    /// Those of the module. It throws these, and one more.
    pub(super) exception_types: Vec<SymbolId>,
    pub(super) collector: MovingCollector,
}

impl Mock {
    fn reachable(&self, request: &Request<'_>) -> Vec<u64> {
        let passed = request.inputs.iter().filter(|input| Some(input.mode()) == self.pointer);
        let passed = passed.filter_map(|input| Some(request.memory.object(input.bits()?)?.base));
        let everywhere = if request.effects.only_arguments { &[][..] } else { &self.exposed };
        passed.chain(everywhere.iter().copied()).filter(|base| !self.hidden.contains(base)).collect()
    }
}

/// Changes the numbers in an object a little, and leaves what may be addresses.
fn disturb(memory: &mut Memory, base: u64, seed: u64) {
    let Some(object) = memory.object_mut(base).filter(|object| !object.constant) else { return };
    let change = 1 + seed % 3;
    let length = object.bytes.len().min(REACH);
    let (words, rest) = object.bytes[..length].as_chunks_mut::<8>();
    for word in words {
        let old = u64::from_le_bytes(*word);
        if !(CODE_START..1 << 32).contains(&old) {
            *word = (old ^ change ^ if old >> 32 == 0 { 0 } else { change << 32 }).to_le_bytes();
        }
    }
    rest.iter_mut().take(1).for_each(|byte| *byte ^= change as u8);
}

impl Host for Mock {
    fn opaque(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
        let effects = request.effects;
        let reachable =
            if effects.reads_memory || effects.writes_memory { self.reachable(request) } else { Vec::new() };
        if effects.reads_memory {
            for &base in &reachable {
                let size = request.memory.object(base).map_or(0, |object| object.bytes.len().min(REACH));
                request.observed = digest((request.observed, request.memory.read(base, size as u64)?));
            }
            for output in request.outputs.iter_mut() {
                *output = arbitrary_value(output.mode(), digest((*output, request.observed)));
            }
        }
        if !effects.falls_through() {
            self.chances_to_end.set(self.chances_to_end.get() + 1);
        }
        let must_end = !effects.falls_through() && self.ends_at == Some(self.chances_to_end.get());
        if must_end
            || effects.never_returns
            || self.harsh && request.inputs.first().is_none_or(|input| input.bits() == Some(0))
        {
            if effects.may_throw {
                let which = digest((request.name, request.inputs)) as usize % (self.exception_types.len() + 1);
                return Err(Stop::exception(1 + which as u64, self.exception_types.get(which).copied()));
            } else if !effects.always_returns || effects.never_returns {
                return Err(Stop::Exit(0));
            } else if effects.may_fail && !effects.is_observable() {
                return Err(Cause::Other("an operation that may fail does so").into());
            }
        }
        if effects.writes_memory && self.writes {
            let seed = digest((request.inputs, request.observed));
            reachable.into_iter().for_each(|base| disturb(request.memory, base, seed));
        }
        Ok(())
    }

    fn call(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
        if self.collector.serve(request)? {
            return Ok(());
        }
        #[cfg(feature = "cli")]
        if request.name == super::portable::NAME {
            return super::portable::serve(request);
        }
        self.opaque(request)
    }
}
