//! Runs of the interpreter, written down so that machine code can be held to them.

use std::collections::BTreeMap;

use super::input::Input;
use super::{Baseline, CheckOptions, Comparison, Program, STACK_SHIFT, portable};
use crate::interp::{Allocation, Area, Effect, Event, Interpreter, Stop, Value};
use crate::rtl::{Data, Mode, Module, Symbol, SymbolId, SymbolKind};
use crate::target::Target;

/// How many other choices of the unspecified values are tried before a difference is believed.
const SEEDS: u64 = 12;
/// A run may read only some bits of a datum's address, so these moves change high and low ones.
const DATA_SHIFTS: [u64; 4] = [1, 0x8888, 0x0155_5555, 0x02aa_aaaa];

/// One conclusive run of a function.
pub(crate) struct Recording {
    input: Input,
    /// The data that can change, and then the buffers.
    pub(crate) objects: Vec<RecordedObject>,
    /// `None` if the program ended in a call. Memory then does not count.
    pub(crate) results: Option<Vec<Value>>,
    /// A digest of the observable calls of the mock.
    pub(crate) trace: u64,
}

/// The bytes of a datum or a buffer before and after a run.
pub(crate) struct RecordedObject {
    /// `None` for a buffer.
    pub(crate) symbol: Option<SymbolId>,
    pub(crate) base: u64,
    pub(crate) start: Vec<u8>,
    pub(crate) end: Vec<u8>,
    /// By offset, the bits that may end as anything: poison, and the sign and payload of a NaN.
    pub(crate) open_bits: BTreeMap<usize, u8>,
}

impl Recording {
    /// The runs that [`compare`](super::compare) would make of a function, less those that no machine need repeat.
    pub(crate) fn of_function(
        module: &Module,
        function: usize,
        target: &Target,
        options: &CheckOptions,
    ) -> (Vec<Recording>, Comparison) {
        let program = Program::of(module);
        let baseline = Baseline::of_function(&program, function, target, options);
        let mut recordings = Vec::new();
        if let Ok(mut interpreter) = baseline.load(&program) {
            recordings.extend(baseline.runs.iter().filter_map(|(input, _)| {
                baseline.prepare(&mut interpreter, input, input.unspecified, baseline.fuel, None).ok()?;
                baseline.record(&mut interpreter, input)
            }));
        }
        let runs = baseline.inconclusive.runs + baseline.runs.len() as u32;
        let comparison = Comparison { runs, conclusive: recordings.len() as u32, ..baseline.inconclusive };
        (recordings, comparison)
    }

    /// The run of a module's first function on one buffer, whose address is its argument.
    pub(crate) fn on_buffer(module: &Module, target: &Target, bytes: Vec<u8>) -> Option<Recording> {
        let (program, name) = (Program::of(module), module.globals[module.functions[0].symbol].name());
        let baseline = Baseline::empty(&program, name, false, target, CheckOptions::default().fuel);
        let mut interpreter = baseline.load(&program).ok()?;
        let input = Input::of_buffer(interpreter.memory_mut().add(Area::Buffer, 0, 1).ok()?, bytes);
        baseline.prepare(&mut interpreter, &input, 0, baseline.fuel, None).ok()?;
        baseline.record(&mut interpreter, &input)
    }

    pub(crate) fn arguments(&self) -> &[Value] {
        &self.input.arguments
    }

    /// A value in words; an address is given by its buffer.
    pub(crate) fn describe(&self, value: Value) -> String {
        self.input.describe(value)
    }

    /// Whether the run ends otherwise with other unspecified values, or with its objects elsewhere, as on a machine.
    pub(crate) fn depends_on_machine(&self, module: &Module, function: usize, target: &Target, fuel: u64) -> bool {
        DATA_SHIFTS.into_iter().any(|shift| self.differs_when_moved(module, function, target, fuel, shift))
    }

    fn differs_when_moved(&self, module: &Module, function: usize, target: &Target, fuel: u64, shift: u64) -> bool {
        // Addresses follow the order of names, so these move all the others.
        let mut globals = module.globals.clone();
        let padding = Data { constant: true, ..Data::zeroed(shift, 1) };
        globals.declare(Symbol::new("\0code", SymbolKind::Label));
        globals.declare(Symbol::new("\0data", SymbolKind::Data(padding)));
        let program = Program { globals: &globals, ..Program::of(module) };
        let baseline =
            Baseline::empty(&program, globals[module.functions[function].symbol].name(), false, target, fuel);
        let Ok(mut interpreter) = baseline.load(&program) else { return false };
        let mut input = self.input.clone();
        let mut rerun = |seed: u64| {
            input.drop_patches();
            baseline.prepare(&mut interpreter, &input, seed, fuel, None).ok()?;
            for object in &self.objects {
                let base = object.symbol.map_or(object.base, |symbol| interpreter.addresses()[symbol]);
                interpreter.memory_mut().write(base, &object.start).ok()?;
            }
            for area in [Area::Stack, Area::Heap] {
                interpreter.memory_mut().add(area, STACK_SHIFT * seed, 1).ok()?;
            }
            baseline.record(&mut interpreter, &input)
        };
        (0..SEEDS).any(|seed| rerun(seed).is_none_or(|other| !self.ends_like(&other)))
    }

    fn ends_like(&self, other: &Recording) -> bool {
        (&self.results, self.trace) == (&other.results, other.trace)
            && self.objects.iter().zip(&other.objects).all(|(own, others)| own.end == others.end)
    }
}

impl Baseline<'_> {
    /// Runs a prepared interpreter. A trap gives `None`, as RTL does not say how a machine shows one.
    fn record(&self, interpreter: &mut Interpreter<'_>, input: &Input) -> Option<Recording> {
        let (globals, memory) = (self.program.globals, interpreter.memory());
        let recorded = |object: &Allocation, symbol| RecordedObject {
            symbol,
            base: object.base,
            start: object.bytes.clone(),
            end: Vec::new(),
            open_bits: BTreeMap::new(),
        };
        let mut objects = Vec::new();
        for symbol in globals.symbols().filter(|&id| globals[id].final_data().is_some_and(|data| !data.constant)) {
            objects.push(recorded(memory.object(interpreter.addresses()[symbol])?, Some(symbol)));
        }
        objects.extend(memory.objects(Area::Buffer).iter().map(|buffer| recorded(buffer, None)));

        let results = match self.start(interpreter, input) {
            Ok(results) => Some(results),
            Err(Stop::Exit(_)) => None,
            Err(_) => return None,
        };
        let state = &interpreter.state;
        if state.doubtful || state.skipped_poll || state.trace.count != state.trace.effects.len() as u64 {
            return None;
        }
        let nans = nan_bytes(state.log.as_deref()?)?;
        for object in &mut objects {
            let after = state.memory.object(object.base)?;
            object.end.clone_from(&after.bytes);
            for (&address, nan) in nans.range(object.base..object.base + object.end.len() as u64) {
                object.open_bits.insert((address - object.base) as usize, nan.open_bits(address));
            }
            let poison = after.poison.iter().enumerate().filter(|(_, is_poison)| **is_poison);
            object.open_bits.extend(poison.map(|(offset, _)| (offset, u8::MAX)));
        }
        let trace = state.trace.effects.iter().fold(0, |trace, effect| match effect {
            Effect::Request { name, inputs, .. } if name == portable::NAME => portable::traced(trace, inputs),
            _ => trace,
        });
        Some(Recording { input: input.clone(), objects, results, trace })
    }
}

/// A NaN in memory.
#[derive(Clone, Copy, PartialEq)]
struct StoredNan {
    address: u64,
    mode: Mode,
}

impl StoredNan {
    /// All but the exponent and the bit that makes it quiet.
    fn open_bits(self, byte_address: u64) -> u8 {
        let fixed = Value::float(self.mode, f64::NAN).bits().unwrap_or(0) & self.mode.mask() >> 1;
        !(fixed >> (8 * (byte_address - self.address))) as u8
    }
}

/// The bytes that a run leaves as part of a NaN; `None` if it reads such a byte as anything but that float.
fn nan_bytes(log: &[Event]) -> Option<BTreeMap<u64, StoredNan>> {
    let mut bytes = BTreeMap::new();
    for event in log {
        let Event::Access(touch) = event else { continue };
        let own = StoredNan { address: touch.address, mode: touch.mode };
        let touched = touch.address..touch.address + u64::from(touch.mode.bytes());
        if touch.stores_nan {
            bytes.extend(touched.map(|address| (address, own)));
        } else if touch.is_store {
            bytes.extract_if(touched, |_, _| true).for_each(drop);
        } else {
            let is_whole = || touched.clone().all(|address| bytes.get(&address) == Some(&own));
            if bytes.range(touched.clone()).next().is_some() && !is_whole() {
                return None;
            }
        }
    }
    Some(bytes)
}
