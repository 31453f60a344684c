//! Generated arguments and memory for one run of a function.
//!
//! Pointer arguments lead into buffers, which they may share unless one is `no_alias`. What memory
//! holds is found by trial: each load that a run makes gets a value that suits it, an address of a
//! further buffer if it is used as one, and the run is tried again.

use std::ops::Range;

use super::mock::Mock;
use super::pointers::Pointers;
use super::{Baseline, Program};
use crate::check::random::Random;
use crate::interp::{Area, Event, Interpreter, Memory, Stop, Touch, Value};
use crate::rtl::{HashSet, Mode, PassingKind, SymbolKind};

const BUFFER_SIZE: u64 = 4096;
/// How far into its buffer a pointer leads, so that there is room to walk backwards.
const LEAD: u64 = 1024;
const MOST_BUFFERS: usize = 32;
const MOST_EXPOSED_DATA: usize = 16;
/// How many of the numbers that a run loads are variables.
const MOST_LOADED_VARIABLES: usize = 6;
/// A buffer repeats after this many values.
const PERIOD: usize = 37;

#[derive(Clone, Debug)]
struct Buffer {
    base: u64,
    bytes: Vec<u8>,
    /// The mode of the values that fill it, once it has been read.
    filled: Option<Mode>,
    /// How far its contents have been shifted. Messages count from where they began.
    shift: i64,
}

/// All that a run starts from.
#[derive(Clone, Debug, Default)]
pub(super) struct Input {
    pub(super) arguments: Vec<Value>,
    pub(super) mock: Mock,
    /// See [`Options::unspecified`](crate::interp::Options::unspecified).
    pub(super) unspecified: u64,
    buffers: Vec<Buffer>,
    /// Values that replace what buffers and data hold.
    patches: Vec<(u64, Value)>,
}

/// A number in an input that can be changed on its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Variable {
    place: Place,
    pub(super) mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Argument(usize),
    Memory(u64),
}

impl Input {
    /// One buffer, whose address is the only argument.
    #[cfg(feature = "cli")]
    pub(super) fn of_buffer(base: u64, bytes: Vec<u8>) -> Input {
        let buffers = vec![Buffer { base, bytes, filled: None, shift: 0 }];
        Input { arguments: vec![Value::from_bits(Mode::I64, base)], buffers, ..Input::default() }
    }

    #[cfg(feature = "cli")]
    pub(super) fn drop_patches(&mut self) {
        self.patches.clear();
    }

    pub(super) fn buffer_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.buffers.iter().map(|buffer| buffer.base..buffer.base + buffer.bytes.len() as u64)
    }

    /// The same input with the contents of each buffer, and all pointers into it, moved by its distance.
    pub(super) fn shifted(&self, distances: &[i64], pointer: Mode) -> Input {
        let moved =
            |address: u64| self.buffer_at(address).map_or(address, |at| address.wrapping_add_signed(distances[at]));
        let follow = |value: Value| match value.bits() {
            Some(address) if value.mode() == pointer => Value::from_bits(pointer, moved(address)),
            _ => value,
        };
        let mut shifted = self.clone();
        shifted.arguments.iter_mut().for_each(|argument| *argument = follow(*argument));
        for (buffer, distance) in shifted.buffers.iter_mut().zip(distances) {
            let length = buffer.bytes.len() as i64;
            buffer.bytes.rotate_right(distance.rem_euclid(length) as usize);
            buffer.shift += distance;
        }
        shifted.patches.retain_mut(|(address, value)| {
            let home = self.buffer_at(*address);
            (*address, *value) = (moved(*address), follow(*value));
            [0, u64::from(value.mode().bytes()) - 1].iter().all(|byte| self.buffer_at(*address + byte) == home)
        });
        shifted
    }

    /// The same input with another value for one variable.
    pub(super) fn with(&self, variable: Variable, value: Value) -> Input {
        let mut changed = self.clone();
        changed.mock.ends_at = None;
        match variable.place {
            Place::Argument(index) => changed.arguments[index] = value,
            Place::Memory(address) => changed.patches.push((address, value)),
        }
        changed
    }

    /// After a run that got to `unreachable`, has the last unknown call that need not return end the
    /// program, as the report of a failed check does. Returns whether that changes the input.
    pub(super) fn end_at_last_call(&mut self) -> bool {
        let last = self.mock.chances_to_end.get();
        last > 0 && self.mock.ends_at.replace(last) != Some(last)
    }

    /// The bits of a variable at the start of a run, unless they are an address.
    pub(super) fn value_of(
        &self,
        variable: Variable,
        baseline: &Baseline<'_>,
        spare: &mut Interpreter<'_>,
    ) -> Option<u64> {
        let value = match variable.place {
            Place::Argument(index) => self.arguments[index],
            Place::Memory(address) => {
                spare.reset(baseline.options(self.unspecified, 0)).and_then(|()| self.load(spare)).ok()?;
                spare.memory().load(address, variable.mode).ok()?
            }
        };
        value.bits().filter(|&bits| self.buffer_at(bits).is_none())
    }

    /// Sets up a freshly reset interpreter.
    pub(super) fn load(&self, interpreter: &mut Interpreter<'_>) -> Result<(), Stop> {
        self.mock.chances_to_end.set(0);
        // Two versions of a module may number their symbols differently.
        let exception_types = interpreter.globals().exception_types().collect();
        let pointer = Some(interpreter.state.pointer_mode);
        interpreter.set_host(Mock { pointer, exception_types, ..self.mock.clone() });
        let memory = interpreter.memory_mut();
        self.buffers.iter().try_for_each(|buffer| memory.allocate(&buffer.bytes).map(drop))?;
        Ok(self.patches.iter().try_for_each(|&(address, value)| memory.store(address, value))?)
    }

    fn buffer_at(&self, address: u64) -> Option<usize> {
        self.buffers.iter().position(|buffer| address.wrapping_sub(buffer.base) < buffer.bytes.len() as u64)
    }

    /// A value in words; an address is given by its buffer.
    pub(super) fn describe(&self, value: Value) -> String {
        let address = if value.mode().is_int() { value.bits() } else { None };
        address.and_then(|address| self.describe_address(address)).unwrap_or_else(|| value.to_string())
    }

    pub(super) fn describe_address(&self, address: u64) -> Option<String> {
        let index = self.buffer_at(address)?;
        let Buffer { base, shift, .. } = self.buffers[index];
        Some(format!("buffer{index}{:+}", address.wrapping_sub(base + LEAD) as i64 - shift))
    }
}

fn is_writable_datum(touch: &Touch, memory: &Memory) -> bool {
    let data = memory.objects(Area::Data);
    data.binary_search_by_key(&touch.object, |object| object.base).is_ok_and(|index| !data[index].constant)
}

/// Makes the inputs of one function.
pub(super) struct Maker<'a> {
    program: &'a Program<'a>,
    pointer: Mode,
    guesses: Vec<Option<Pointers<'a>>>,
    random: Random,
    wild: bool,
    /// Whether writable data get values too, or keep their initial ones.
    patch_data: bool,
    /// The four-byte words whose values have been chosen.
    settled: HashSet<u64>,
    pub(super) input: Input,
}

impl<'a> Maker<'a> {
    pub(super) fn new(program: &'a Program<'a>, pointer: Mode) -> Maker<'a> {
        Maker {
            program,
            pointer,
            guesses: program.functions.iter().map(|_| None).collect(),
            random: Random::new(0, 0),
            wild: false,
            patch_data: false,
            settled: HashSet::default(),
            input: Input::default(),
        }
    }

    fn guess(&mut self, function: usize) -> &Pointers<'a> {
        self.guesses[function].get_or_insert_with(|| Pointers::new(self.program.functions[function], self.pointer))
    }

    /// Starts input number `run`, in a freshly reset interpreter.
    pub(super) fn start(
        &mut self,
        function: usize,
        seed: u64,
        run: u32,
        fresh: &mut Interpreter<'_>,
    ) -> Result<(), Stop> {
        self.random = Random::new(seed, run.into());
        (self.wild, self.patch_data) = (run % 3 == 2, !run.is_multiple_of(4));
        self.settled.clear();
        let globals = self.program.globals;
        let exposed = globals.symbols().filter(|&symbol| match &globals[symbol].kind {
            SymbolKind::Data(data) => !data.constant && !data.unescaped,
            kind => *kind == SymbolKind::ExternalData && !matches!(globals[symbol].name(), "stdout" | "stderr"),
        });
        let exposed = exposed.take(MOST_EXPOSED_DATA).map(|symbol| fresh.addresses()[symbol]).collect();
        let mock = Mock { exposed, writes: true, harsh: run % 4 == 3, ..Mock::default() };
        self.input =
            Input { mock, unspecified: if run.is_multiple_of(2) { 0 } else { u64::from(run) + 2 }, ..Input::default() };
        let func = self.program.functions[function];
        let mut shared: Option<u64> = None;
        for (index, param) in func.signature.params.iter().enumerate() {
            let guess = self.guess(function);
            let (used, passed) = (guess.is_used_as_address(param.reg), guess.is_passed_on(param.reg));
            let null_chance = if guess.is_tested_for_null(param.reg) { 30 } else { 2 };
            let mode = func[param.reg].mode();
            if !(used || passed && self.random.percent(50)) {
                // Zero and odd negative numbers are too important to leave to chance, so they have turns.
                let is_zero = run % 2 == 1 && run as usize / 2 % func.signature.params.len().max(3) == index;
                self.input.arguments.push(if is_zero {
                    Value::from_bits(mode, 0)
                } else if run % 16 == 14 && mode.is_int() {
                    Value::from_bits(mode, mode.unsigned(-3))
                } else {
                    self.random.value(mode, self.wild)
                });
                continue;
            }
            let copied = if let PassingKind::ByValue { size, .. } = param.passing.kind { size.into() } else { 0 };
            let needed = param.dereferenceable.max(copied);
            let may_share = !param.no_alias && needed <= LEAD && param.passing.kind == PassingKind::Plain;
            let address = match shared {
                _ if needed == 0 && self.random.percent(null_chance) => 0,
                Some(other) if may_share && run % 2 == 1 && self.random.percent(75) => {
                    other.wrapping_add_signed(self.random.pick(&[0, 0, 8, -8, 16, -16, 32, 64, 4, -4]))
                }
                _ => self.new_buffer(needed, !may_share, fresh.memory_mut())?,
            };
            if may_share && address != 0 {
                shared.get_or_insert(address);
            }
            self.input.arguments.push(Value::from_bits(mode, address));
        }
        Ok(())
    }

    /// Goes on with an input that was made earlier.
    pub(super) fn resume(&mut self, input: Input) {
        let words =
            |&(address, value): &(u64, Value)| address / 4..(address + u64::from(value.mode().bytes())).div_ceil(4);
        self.settled = input.patches.iter().flat_map(words).collect();
        self.input = input;
    }

    /// The scalar arguments of the input, and the first few scalars that its run loaded from what it provides.
    pub(super) fn variables(&self, log: &[Event], memory: &Memory) -> Vec<Variable> {
        let is_scalar = |mode: Mode| mode.is_int() || matches!(mode, Mode::F32 | Mode::F64);
        let arguments = self.input.arguments.iter().enumerate();
        let mut variables: Vec<Variable> =
            arguments.map(|(index, value)| Variable { place: Place::Argument(index), mode: value.mode() }).collect();
        let most = variables.len() + MOST_LOADED_VARIABLES;
        for event in log {
            let Event::Access(touch) = event else { continue };
            let variable = Variable { place: Place::Memory(touch.address), mode: touch.mode };
            let is_provided = || self.input.buffer_at(touch.address).is_some() || is_writable_datum(touch, memory);
            if variables.len() < most && !touch.is_store && !variables.contains(&variable) && is_provided() {
                variables.push(variable);
            }
        }
        variables.retain(|variable| is_scalar(variable.mode));
        variables
    }

    /// Adds a buffer, and returns a pointer into it. `memory` has all earlier buffers, so the new
    /// one gets the address that it will have in every run.
    fn new_buffer(&mut self, needed: u64, hidden: bool, memory: &mut Memory) -> Result<u64, Stop> {
        let bytes = vec![0; needed.clamp(BUFFER_SIZE - LEAD, 1 << 24) as usize + LEAD as usize];
        let base = memory.allocate(&bytes)?;
        self.input.buffers.push(Buffer { base, bytes, filled: None, shift: 0 });
        if hidden { &mut self.input.mock.hidden } else { &mut self.input.mock.exposed }.push(base);
        Ok(base + LEAD)
    }

    /// Adds to the input what a run of it has shown to be needed, and returns whether there was any.
    pub(super) fn refine(&mut self, log: &[Event], memory: &mut Memory) -> Result<bool, Stop> {
        let mut changed = false;
        for event in log {
            let Event::Access(touch) = event else { continue };
            let mem = self.program.functions[touch.function][touch.mem];
            if (mem.read_only || mem.private) && !self.input.mock.hidden.contains(&touch.object) {
                self.input.mock.hidden.push(touch.object);
                changed = true;
            }
            if !touch.is_store {
                changed |= self.provide(touch, memory)?;
            }
        }
        Ok(changed)
    }

    fn provide(&mut self, touch: &Touch, memory: &mut Memory) -> Result<bool, Stop> {
        let buffer = self.input.buffer_at(touch.address);
        if buffer.is_none() && !(self.patch_data && is_writable_datum(touch, memory)) {
            return Ok(false);
        }
        let inst = &self.program.functions[touch.function][touch.inst];
        let is_address = touch.mode == self.pointer && self.guess(touch.function).loads_address(inst);
        match buffer.map(|index| (index, self.input.buffers[index].filled)) {
            _ if is_address => {}
            Some((_, Some(mode))) if mode == touch.mode => return Ok(false),
            Some((index, None)) => {
                self.fill(index, touch.mode);
                return Ok(true);
            }
            _ => {}
        }
        let words = touch.address / 4..(touch.address + u64::from(touch.mode.bytes())).div_ceil(4);
        if words.clone().any(|word| self.settled.contains(&word)) {
            return Ok(false);
        }
        self.settled.extend(words);
        let value = if !is_address {
            self.random.value(touch.mode, self.wild)
        } else if self.input.buffers.len() >= MOST_BUFFERS || self.random.percent(2 * self.input.buffers.len()) {
            Value::from_bits(touch.mode, 0)
        } else {
            Value::from_bits(touch.mode, self.new_buffer(0, false, memory)?)
        };
        self.input.patches.push((touch.address, value));
        Ok(true)
    }

    fn fill(&mut self, index: usize, mode: Mode) {
        let lane_bytes = (mode.bytes() / u32::from(crate::interp::cell_count(mode))) as usize;
        let mut pattern = Vec::new();
        for _ in 0..PERIOD {
            let wild = self.wild && self.random.percent(30);
            let value = self.random.value(mode, wild);
            for bits in (0..crate::interp::cell_count(mode)).filter_map(|lane| value.lane(lane)) {
                pattern.extend_from_slice(&bits.to_le_bytes()[..lane_bytes]);
            }
        }
        let buffer = &mut self.input.buffers[index];
        buffer.filled = Some(mode);
        buffer.bytes.chunks_mut(pattern.len()).for_each(|chunk| chunk.copy_from_slice(&pattern[..chunk.len()]));
    }
}
