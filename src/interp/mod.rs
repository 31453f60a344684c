//! The interpreter: the reference for what RTL means, and the judge of every pass.
//!
//! It checks every access against the bounds of its object, follows poison by the lane and the
//! byte, counts instructions and their cost on a target, and records effects. It provides the common
//! functions of the C library; a [`Host`] can provide more. The module must verify.
//! `docs/interpreter.md` has the details.

mod atomic;
mod calls;
mod code;
mod collector;
mod coverage;
mod cycle;
mod decode;
mod execute;
mod host;
mod library;
mod memory;
mod profile;
mod stop;
mod unwind;
mod value;
mod varargs;

use std::io::Write;
use std::rc::Rc;

pub use collector::MovingCollector;
pub(crate) use coverage::{Approach, Coverage, Site, ordinal};
pub use host::{Effect, Host, Request, Stream, Trace};
pub(crate) use host::{Event, Touch, arbitrary_value, digest};
pub use memory::Memory;
pub(crate) use memory::{Allocation, Area, CODE_START};
pub(crate) use profile::Profile;
pub use stop::{Cause, Fault, Stop};
pub use value::Value;
pub(crate) use value::cell_count;

use crate::rtl::{Function, Globals, HashMap, IdMap, Linkage, Mode, Module, Op, SlotId, SymbolId, SymbolKind};
use crate::target::{FloatRules, Target};

/// The distance between the addresses of two functions or labels.
const CODE_SPACING: u64 = 16;

/// The limits of a run, and its choices where the meaning of RTL leaves one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The most instructions to run. The C library's work uses fuel too.
    pub fuel: u64,
    /// The most bytes of data, heap, stack and kept output.
    pub memory: u64,
    /// The deepest nesting of calls.
    pub depth: usize,
    /// How many effects the trace keeps.
    pub trace_length: usize,
    /// Picks what unset registers, fresh memory and frozen poison hold. With 0 they are zero.
    pub unspecified: u64,
    /// The size of each datum that the module declares and does not define; it starts as zeros.
    pub external_size: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            fuel: 10_000_000_000,
            memory: 1 << 30,
            depth: 200_000,
            trace_length: 0,
            unspecified: 0,
            external_size: 0,
        }
    }
}

/// How much a run has executed, without the work of the C library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Instructions.
    pub instructions: u64,
    /// The sum of their speed costs on the target.
    pub cost: u64,
}

/// Whether the interpreter's C library has this function.
#[cfg(feature = "cli")]
pub(crate) fn provides(name: &str) -> bool {
    library::find(name).is_some()
}

/// What a call leads to.
#[derive(Clone, Copy)]
enum Callee {
    Defined(usize),
    Library(library::Routine),
    Unknown(SymbolId),
}

/// All that a run changes, but for its frames.
pub(crate) struct State {
    options: Options,
    pub(crate) pointer_mode: Mode,
    fuel: u64,
    counts: Counts,
    /// How many unspecified values have been picked.
    choices: u64,
    calls: u64,
    landings: Vec<calls::Landing>,
    /// The type of each exception that has been caught, by its address.
    exception_kinds: HashMap<u64, Option<SymbolId>>,
    library: library::Private,
    pub(crate) memory: Memory,
    pub(crate) trace: Trace,
    pub(crate) output: [Vec<u8>; 2],
    /// Set this to have blocks and accesses logged.
    pub(crate) log: Option<Vec<Event>>,
    /// If a logged run has been stopped because it would never end, where the part of the log starts that repeats.
    pub(crate) cycle: Option<usize>,
    /// Set this to have branches and comparisons recorded.
    pub(crate) coverage: Option<Coverage>,
    visits: Option<profile::Visits>,
    pub(crate) outermost_slots: IdMap<SlotId, u64>,
    /// Set this when the run is to be compared with another.
    pub(crate) watch_floats: Option<FloatRules>,
    /// The run depended on bits of a float that a pass may change.
    pub(crate) doubtful: bool,
    /// A poll gave zero only because it was skipped, as a machine need not do.
    pub(crate) skipped_poll: bool,
    /// The program called `exit`.
    pub(crate) exited: bool,
}

impl State {
    fn new(options: Options, target: &Target) -> State {
        let fill = if options.unspecified == 2 { u8::MAX } else { options.unspecified as u8 };
        State {
            pointer_mode: target.pointer_mode(),
            fuel: options.fuel,
            counts: Counts::default(),
            choices: 0,
            calls: 0,
            landings: Vec::new(),
            exception_kinds: HashMap::default(),
            library: library::Private::default(),
            memory: Memory::new(options.memory, fill),
            trace: Trace::default(),
            output: Default::default(),
            log: None,
            cycle: None,
            coverage: None,
            visits: None,
            outermost_slots: IdMap::default(),
            watch_floats: None,
            doubtful: false,
            skipped_poll: false,
            exited: false,
            options,
        }
    }

    pub(crate) fn fuel_used(&self) -> u64 {
        self.options.fuel - self.fuel
    }
}

/// A module, loaded and ready to run. Memory, counts and output carry over from call to call.
pub struct Interpreter<'a> {
    globals: &'a Globals,
    functions: Vec<&'a Function>,
    target: &'a Target,
    host: Box<dyn Host + 'a>,
    streams: Option<[Box<dyn Write + 'a>; 2]>,
    /// By name, so that addresses do not depend on the order of declaration.
    symbols: Vec<SymbolId>,
    addresses: IdMap<SymbolId, u64>,
    /// For each function, the address of each of its pools.
    pools: Vec<Vec<u64>>,
    /// What is at each code address; nothing for a label.
    callees: Vec<Option<Callee>>,
    code: Vec<Option<Rc<code::Code>>>,
    frames: Vec<calls::Frame>,
    cells: Vec<value::Cell>,
    pub(crate) state: State,
}

impl<'a> Interpreter<'a> {
    /// Loads a module. It fails if the data need more memory than the options allow.
    pub fn new(module: &'a Module, target: &'a Target, options: Options) -> Result<Self, Stop> {
        Self::from_parts(&module.globals, module.functions.iter().collect(), target, options)
    }

    pub(crate) fn from_parts(
        globals: &'a Globals,
        functions: Vec<&'a Function>,
        target: &'a Target,
        options: Options,
    ) -> Result<Self, Stop> {
        let mut symbols: Vec<SymbolId> = globals.symbols().collect();
        symbols.sort_unstable_by_key(|&symbol| globals[symbol].name());
        let mut interpreter = Interpreter {
            globals,
            target,
            host: Box::new(host::NoHost),
            streams: None,
            symbols,
            addresses: IdMap::default(),
            pools: Vec::new(),
            callees: Vec::new(),
            code: vec![None; functions.len()],
            functions,
            frames: Vec::new(),
            cells: Vec::new(),
            state: State::new(options, target),
        };
        interpreter.place_code();
        interpreter.place_data()?;
        Ok(interpreter)
    }

    /// Goes back to the state just after loading, with other options. Decoded functions are kept.
    pub fn reset(&mut self, options: Options) -> Result<(), Stop> {
        if options.external_size != self.state.options.external_size {
            // Decoded functions hold the addresses of data.
            self.code.fill(None);
        }
        self.state = State::new(options, self.target);
        self.place_data()
    }

    /// Lets `host` carry out opaque instructions and calls of unknown functions.
    pub fn set_host(&mut self, host: impl Host + 'a) {
        self.host = Box::new(host);
    }

    /// Sends the program's output to these writers. Otherwise it is kept for [`Interpreter::output`].
    pub fn stream_to(&mut self, out: impl Write + 'a, error: impl Write + 'a) {
        self.streams = Some([Box::new(out), Box::new(error)]);
    }

    /// Runs the constructors, `main` and what is to run at exit, and returns the exit status. The
    /// first argument is the program's name.
    pub fn run_main<T: AsRef<[u8]>>(&mut self, arguments: &[T]) -> Result<i32, Stop> {
        let status = match self.start(arguments) {
            Ok(status) => self.finish(status),
            Err(Stop::Exit(status)) => {
                self.state.exited = true;
                self.finish(status)
            }
            Err(stop) => Err(stop),
        };
        let flushed = self.flush();
        status.and_then(|status| flushed.map(|()| status))
    }

    /// Calls the function with this name, which the module defines, and returns its results.
    pub fn call(&mut self, name: &str, arguments: &[Value]) -> Result<Vec<Value>, Stop> {
        match self.address_of(name).map(|address| self.callee_at(address)) {
            Some(Ok(Callee::Defined(function))) => self.run(function, arguments),
            _ => Err(Stop::UnknownFunction(name.to_owned())),
        }
    }

    /// The address of the symbol with this name.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.globals.find(name).map(|symbol| self.addresses[symbol])
    }

    pub(crate) fn globals(&self) -> &Globals {
        self.globals
    }

    pub(crate) fn addresses(&self) -> &IdMap<SymbolId, u64> {
        &self.addresses
    }

    /// For each function, whether it has been called since the module was loaded.
    pub(crate) fn called(&self) -> impl Iterator<Item = bool> {
        self.code.iter().map(Option::is_some)
    }

    /// The program's memory.
    pub fn memory(&self) -> &Memory {
        &self.state.memory
    }

    /// The program's memory, for setting up arguments.
    pub fn memory_mut(&mut self) -> &mut Memory {
        &mut self.state.memory
    }

    /// How much has run so far.
    pub fn counts(&self) -> Counts {
        self.state.counts
    }

    /// The effects so far.
    pub fn trace(&self) -> &Trace {
        &self.state.trace
    }

    /// What the program has written to a stream, unless that went to a writer.
    pub fn output(&self, stream: Stream) -> &[u8] {
        &self.state.output[stream as usize]
    }

    fn place_code(&mut self) {
        let mut defined = IdMap::default();
        self.functions.iter().enumerate().for_each(|(index, func)| defined[func.symbol] = Some(index));
        for &id in &self.symbols {
            let symbol = &self.globals[id];
            let callee = match (&symbol.kind, defined[id]) {
                (SymbolKind::Function, Some(function)) => Some(Callee::Defined(function)),
                (SymbolKind::Function, None) => match library::find(symbol.name()) {
                    Some(routine) => Some(Callee::Library(routine)),
                    None if symbol.linkage == Linkage::Weak => continue,
                    None => Some(Callee::Unknown(id)),
                },
                (SymbolKind::Label, _) => None,
                (SymbolKind::Indirect(_), _) => Some(Callee::Unknown(id)),
                _ => continue,
            };
            self.addresses[id] = CODE_START + CODE_SPACING * self.callees.len() as u64;
            self.callees.push(callee);
        }
    }

    fn callee_at(&self, address: u64) -> Result<Callee, Cause> {
        let offset = address.checked_sub(CODE_START).filter(|offset| offset % CODE_SPACING == 0);
        let callee = offset.and_then(|offset| *self.callees.get(usize::try_from(offset / CODE_SPACING).ok()?)?);
        callee.ok_or(Cause::Other("a call of something that is not a function"))
    }

    fn place_data(&mut self) -> Result<(), Stop> {
        let State { memory, pointer_mode, options, .. } = &mut self.state;
        for &id in &self.symbols {
            let symbol = &self.globals[id];
            self.addresses[id] = match (&symbol.kind, library::stream_handle(symbol.name())) {
                (SymbolKind::Data(data), _) => memory.add(Area::Data, data.size, data.align)?,
                (SymbolKind::ExternalData, Some(handle)) => {
                    let address = memory.add(Area::Data, 8, 8)?;
                    memory.store(address, Value::from_bits(*pointer_mode, handle))?;
                    address
                }
                (SymbolKind::ExternalData, None) if symbol.linkage != Linkage::Weak => {
                    memory.add(Area::Data, options.external_size, 1)?
                }
                _ => continue,
            };
        }
        for &id in &self.symbols {
            if let SymbolKind::Alias(alias) = self.globals[id].kind {
                self.addresses[id] = self.addresses[alias.target].wrapping_add_signed(alias.offset);
            }
        }
        for &id in &self.symbols {
            let SymbolKind::Data(data) = &self.globals[id].kind else { continue };
            let base = self.addresses[id];
            memory.write(base, &data.bytes)?;
            for relocation in &data.relocations {
                let minus = relocation.minus.map_or(0, |symbol| self.addresses[symbol]);
                let bits = self.addresses[relocation.symbol].wrapping_add_signed(relocation.addend).wrapping_sub(minus);
                memory.store(base.wrapping_add(relocation.offset), Value::from_bits(relocation.mode, bits))?;
            }
            memory.object_mut(base).into_iter().for_each(|object| object.constant = data.constant);
        }
        self.place_pools()
    }

    /// Pools come after all data, so that a pass which adds one moves no datum.
    fn place_pools(&mut self) -> Result<(), Stop> {
        let memory = &mut self.state.memory;
        self.pools = vec![Vec::new(); self.functions.len()];
        for (func, addresses) in self.functions.iter().zip(&mut self.pools) {
            for entries in func.pools().map(|id| func.pool(id)) {
                let mode = func[entries[0]].mode;
                let base = memory.add(Area::Data, u64::from(mode.bytes()) * entries.len() as u64, mode.bytes())?;
                for (address, &entry) in (base..).step_by(mode.bytes() as usize).zip(entries) {
                    let bits = match (func[entry].op, func.as_symbol_offset(entry)) {
                        (_, Some((symbol, offset))) => self.addresses[symbol].wrapping_add_signed(offset),
                        (Op::Float(bits), _) => bits,
                        _ => func.as_int(entry).unwrap_or_default() as u64,
                    };
                    memory.store(address, Value::from_bits(mode, bits))?;
                }
                memory.object_mut(base).into_iter().for_each(|object| object.constant = true);
                addresses.push(base);
            }
        }
        Ok(())
    }

    fn start<T: AsRef<[u8]>>(&mut self, arguments: &[T]) -> Result<i32, Stop> {
        let pointer = self.state.pointer_mode;
        let width = pointer.bytes() as usize;
        let mut vector = Vec::new();
        for argument in arguments {
            let address = self.state.memory.allocate(&[argument.as_ref(), &[0]].concat())?;
            vector.extend_from_slice(&address.to_le_bytes()[..width]);
        }
        // The null pointer that ends the arguments, and the one that is the empty environment.
        vector.resize(vector.len() + 2 * width, 0);
        let argv = self.state.memory.allocate(&vector)?;
        let environment = argv + (vector.len() - width) as u64;
        let count = Value::int(Mode::I32, arguments.len() as i64);
        let values = [count, Value::from_bits(pointer, argv), Value::from_bits(pointer, environment)];
        self.resolve_indirect_functions()?;
        self.state.library.at_exit = self.by_priority(&self.globals.destructors);
        for constructor in self.by_priority(&self.globals.constructors) {
            self.run_address(constructor, &values)?;
        }
        let status = self.call("main", &values)?.first().map_or(Some(0), |status| status.bits());
        Ok(status.ok_or(Cause::Poison("the exit status"))? as i32)
    }

    /// Calls each resolver as a loader would, on a processor without any optional feature.
    fn resolve_indirect_functions(&mut self) -> Result<(), Stop> {
        let globals = self.globals;
        for id in globals.symbols() {
            let SymbolKind::Indirect(resolver) = globals[id].kind else { continue };
            let results = self.call(globals[resolver].name(), &[Value::from_bits(self.state.pointer_mode, 0); 3])?;
            let address = results.first().and_then(|result| result.bits()).ok_or(Cause::Poison("an address"))?;
            let index = (self.addresses[id] - CODE_START) / CODE_SPACING;
            self.callees[index as usize] = Some(self.callee_at(address)?);
        }
        Ok(())
    }

    fn by_priority(&self, functions: &[(u32, SymbolId)]) -> Vec<u64> {
        let mut functions = functions.to_vec();
        functions.sort_by_key(|&(priority, _)| priority);
        functions.into_iter().map(|(_, symbol)| self.addresses[symbol]).collect()
    }

    fn finish(&mut self, mut status: i32) -> Result<i32, Stop> {
        while let Some(handler) = self.state.library.at_exit.pop() {
            match self.run_address(handler, &[]) {
                Err(Stop::Exit(new)) => status = new,
                result => result?,
            }
        }
        Ok(status)
    }

    fn run_address(&mut self, address: u64, arguments: &[Value]) -> Result<(), Stop> {
        match self.callee_at(address)? {
            Callee::Defined(function) => self.run(function, arguments).map(drop),
            Callee::Library(routine) => library::call(routine, self, arguments).map(drop),
            Callee::Unknown(symbol) => Err(Stop::UnknownFunction(self.globals[symbol].name().to_owned())),
        }
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Stop> {
        let state = &mut self.state;
        state.trace.record(state.options.trace_length, || Effect::Output(stream, bytes.len()));
        state.burn(bytes.len() as u64)?;
        if let Some(streams) = &mut self.streams {
            return streams[stream as usize].write_all(bytes).map_err(|error| Stop::Output(error.kind()));
        }
        state.memory.charge(bytes.len() as u64)?;
        state.output[stream as usize].extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Stop> {
        self.streams.iter_mut().flatten().try_for_each(Write::flush).map_err(|error| Stop::Output(error.kind()))
    }
}
