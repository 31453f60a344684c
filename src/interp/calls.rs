//! The call stack, which is a list and never Rust's own, and every step that works on it.

use std::rc::Rc;

use super::code::{Action, Code, Operand};
use super::decode::decode;
use super::execute::{Running, defined};
use super::host::{arbitrary_value, digest};
use super::library::{self, Reply, Search};
use super::memory::Area;
use super::value::{Cell, cell_count, lane_mode};
use super::varargs::{Layout, address_in};
use super::{Callee, Cause, Effect, Interpreter, Request, State, Stop, Value};
use crate::rtl::{Atomic, Builtin, BulkOp, Effects, Mode, Passing, PassingKind};

const CAME_BACK: &str = "a call that never returns has returned";

/// One call of a defined function.
pub(super) struct Frame {
    pub(super) code: Rc<Code>,
    pub(super) function: usize,
    /// The next step.
    pub(super) next: usize,
    /// Where its cells start.
    pub(super) base: usize,
    /// The height of the stack before the call, and after it had its slots.
    marks: [u64; 2],
    /// The address of its unnamed arguments.
    unnamed: u64,
    /// Tells it from earlier calls at the same depth.
    serial: u64,
    /// The `qsort` or `bsearch` that it has called, which waits for a comparison.
    pub(super) search: Option<Box<Search>>,
}

/// The place that `setjmp` has saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Landing {
    depth: usize,
    serial: u64,
    next: usize,
    mark: u64,
}

impl Interpreter<'_> {
    /// Runs a defined function to its end.
    pub(super) fn run(&mut self, function: usize, arguments: &[Value]) -> Result<Vec<Value>, Stop> {
        let mark = self.state.memory.stack_mark();
        let result = self.enter(function, arguments, &[]).and_then(|()| self.run_frames());
        let result = result.map_err(|stop| self.locate(stop));
        self.unwind(0);
        self.state.memory.release_stack(mark);
        result
    }

    fn run_frames(&mut self) -> Result<Vec<Value>, Stop> {
        let mut values = Vec::new();
        loop {
            let outermost = self.frames.len() == 1;
            let Some(frame) = self.frames.last_mut() else { return Ok(values) };
            let code = Rc::clone(&frame.code);
            let (cells, mut next) = (&mut self.cells[frame.base..], frame.next);
            let running = Running { code: &code, function: frame.function, outermost };
            let action = self.state.execute(&running, cells, &mut next);
            frame.next = next;
            let action = &code.actions[action? as usize];
            if let Action::Call { arguments: list, .. } | Action::Opaque { inputs: list, .. } | Action::Return(list) =
                action
            {
                values.clear();
                values.extend(list.iter().map(|operand| operand.read(cells)));
            }
            let memory = &mut self.state.memory;
            match *action {
                Action::Call { callee, ref passing, ref results, effects, must_tail, .. } => {
                    let callee = defined(cells[callee as usize], "the address of a call")?;
                    if !must_tail || !self.jump_to(callee, &values, passing)? {
                        self.call_address(callee, &mut values, passing, results, effects)
                            .or_else(|stop| self.catch(stop))?;
                    }
                }
                Action::Resume(exception) => {
                    let exception = exception.read(cells);
                    self.catch(self.resumed(exception))?;
                }
                Action::Opaque { ref name, .. } if let Some(op) = BulkOp::of_opaque(name) => self.bulk(op, &values)?,
                Action::Opaque { ref name, ref outputs, .. }
                    if let Some(Builtin::Atomic(atomic)) = Builtin::named(name) =>
                {
                    self.atomic(name, atomic, &mut values, outputs)?;
                }
                Action::Opaque { ref name, ref outputs, effects, .. } => {
                    self.ask_host(name, false, &mut values, outputs, effects).or_else(|stop| self.catch(stop))?;
                }
                Action::Allocate { to, size, align } => {
                    let size = defined(cells[size as usize], "the size of an allocation")?;
                    self.state.burn(size / 64)?;
                    cells[to as usize] = Cell::of(self.state.memory.add(Area::Stack, size, align)?);
                }
                Action::Save(to) => cells[to as usize] = Cell::of(memory.stack_mark()),
                Action::Restore(mark) => {
                    let mark = defined(cells[mark as usize], "a mark of the stack")?;
                    if !(frame.marks[1]..=memory.stack_mark()).contains(&mark) {
                        return Err(Cause::Other("the stack is restored to a mark that is gone").into());
                    }
                    memory.release_stack(mark);
                }
                Action::VaStart(list) => {
                    let list = defined(cells[list as usize], "an address")?;
                    Layout::of(self.target).start(memory, list, frame.unnamed)?;
                }
                Action::Return(_) => {
                    self.unwind(self.frames.len() - 1);
                    self.resume(&values)?;
                }
            }
        }
    }

    /// Says where an error happened, and makes it a trap if the instruction is precise.
    fn locate(&self, stop: Stop) -> Stop {
        let (Stop::Error(fault), Some(frame)) = (&stop, self.frames.last()) else { return stop };
        let (func, mut fault) = (self.functions[frame.function], fault.clone());
        let inst = frame.code.insts[frame.next.saturating_sub(1)];
        fault.function = self.globals[func.symbol].name().to_owned();
        (fault.inst, fault.line) = (Some(inst), func[inst].origin.line);
        let traps = func[inst].precise && !matches!(fault.cause, Cause::Poison(_));
        if traps { Stop::Trap(fault) } else { Stop::Error(fault) }
    }

    fn enter(&mut self, function: usize, arguments: &[Value], passing: &[Passing]) -> Result<(), Stop> {
        let func = self.functions[function];
        let params = &func.signature.params;
        if self.frames.len() >= self.state.options.depth {
            return Err(Stop::TooDeep);
        }
        if arguments.len() < params.len() {
            return Err(Cause::Other("a call has too few arguments").into());
        }
        let decoded = || Rc::new(decode(func, self.globals, self.target, &self.addresses, &self.pools[function]));
        let code = Rc::clone(self.code[function].get_or_insert_with(decoded));
        let state = &mut self.state;
        let (base, mark) = (self.cells.len(), state.memory.stack_mark());
        self.cells.extend_from_slice(&code.cells);
        let cells = &mut self.cells[base..];
        if state.options.unspecified != 0 {
            code.registers.iter().for_each(|&(at, mode)| cells[at as usize] = state.unspecified_cell(mode));
        }
        for ((param, operand), &argument) in params.iter().zip(&code.params).zip(arguments) {
            operand.write(cells, argument);
            if let PassingKind::ByValue { size, align } = param.passing.kind {
                let copy = state.memory.add(Area::Stack, size.into(), align)?;
                state.memory.copy(copy, address_in(argument)?, size.into())?;
                cells[operand.cells[0] as usize] = Cell::of(copy);
            }
        }
        // Unused slots get their place too, so that no address moves when a pass drops a last use.
        for slot in func.slots() {
            let address = state.memory.add(Area::Stack, func[slot].size, func[slot].align)?;
            code.slots[slot].into_iter().for_each(|at| cells[at as usize] = Cell::of(address));
            if self.frames.is_empty() {
                state.outermost_slots[slot] = address;
            }
        }
        let mut unnamed = 0;
        if func.signature.variadic {
            let passing = passing.get(params.len()..).unwrap_or_default();
            unnamed = Layout::of(self.target).spill(&mut state.memory, &arguments[params.len()..], passing)?;
        }
        state.memory.charge(size_of_val(&code.cells[..]) as u64)?;
        state.calls += 1;
        let marks = [mark, state.memory.stack_mark()];
        self.frames.push(Frame { code, function, next: 0, base, marks, unnamed, serial: state.calls, search: None });
        Ok(())
    }

    /// Ends calls until `depth` are left.
    pub(super) fn unwind(&mut self, depth: usize) {
        for frame in self.frames.drain(depth..).rev() {
            self.cells.truncate(frame.base);
            self.state.memory.refund(size_of_val(&frame.code.cells[..]) as u64);
            self.state.memory.release_stack(frame.marks[0]);
        }
    }

    /// Hands the results of a call to whatever in the top frame waits for them.
    fn resume(&mut self, values: &[Value]) -> Result<(), Stop> {
        let Some(frame) = self.frames.last_mut() else { return Ok(()) };
        if let Some(search) = frame.search.take() {
            let order = values.first().and_then(|value| value.as_int()).ok_or(Cause::Poison("a comparison"))?;
            return self.continue_search(search, Some(order));
        }
        if frame.code.never_returns_before(frame.next) {
            return Err(Cause::Other(CAME_BACK).into());
        }
        let results = frame.code.results_before(frame.next);
        if results.len() > values.len() {
            return Err(Cause::Other("a call expects more results than the function gives").into());
        }
        results.iter().zip(values).for_each(|(result, &value)| result.write(&mut self.cells[frame.base..], value));
        Ok(())
    }

    fn resume_with_bits(&mut self, [low, high]: [u64; 2]) -> Result<(), Stop> {
        self.resume(&[Value::from_bits(Mode::I64, low), Value::from_bits(Mode::I64, high)])
    }

    fn continue_search(&mut self, mut search: Box<Search>, mut order: Option<i64>) -> Result<(), Stop> {
        while let Some(pair) = search.advance(&mut self.state.memory, order)? {
            let pair = pair.map(|address| Value::from_bits(self.state.pointer_mode, address));
            match self.callee_at(search.compare)? {
                Callee::Defined(function) => {
                    if let Some(frame) = self.frames.last_mut() {
                        frame.search = Some(search);
                    }
                    return self.enter(function, &pair, &[]);
                }
                Callee::Library(routine) => match library::call(routine, self, &pair)? {
                    Reply::Bits([bits, _]) => order = Some((bits as i32).into()),
                    _ => return Err(Cause::Other("this library function cannot compare").into()),
                },
                Callee::Unknown(symbol) => return Err(Stop::UnknownFunction(self.globals[symbol].name().to_owned())),
            }
        }
        self.resume_with_bits([search.found, 0])
    }

    fn call_address(
        &mut self,
        address: u64,
        arguments: &mut [Value],
        passing: &[Passing],
        results: &[Operand],
        effects: Effects,
    ) -> Result<(), Stop> {
        match self.callee_at(address)? {
            Callee::Defined(function) => self.enter(function, arguments, passing),
            Callee::Unknown(symbol) => self.ask_host(self.globals[symbol].name(), true, arguments, results, effects),
            Callee::Library(routine) => {
                self.show(arguments);
                match library::call(routine, self, arguments)? {
                    Reply::Bits(bits) => self.resume_with_bits(bits),
                    Reply::Poison => self.resume(&[Value::poison(Mode::I64); 2]),
                    Reply::Search(search) => self.continue_search(search, None),
                    Reply::SetJump(buffer) => self.set_jump(buffer),
                    Reply::LongJump(buffer, value) => self.long_jump(buffer, value),
                }
            }
        }
    }

    /// Makes a call that must be a jump, unless an ordinary call serves. The frame stays if arguments are in it, or if it is
    /// the outermost, which the checker watches.
    fn jump_to(&mut self, address: u64, arguments: &[Value], passing: &[Passing]) -> Result<bool, Stop> {
        let depth = self.frames.len() - 1;
        let Frame { function, unnamed, .. } = self.frames[depth];
        let is_variadic = self.functions[function].signature.variadic;
        let callee = match self.callee_at(address)? {
            Callee::Defined(callee) => callee,
            _ if is_variadic => {
                return Err(Cause::Other("unnamed arguments are passed on to a library function").into());
            }
            _ => return Ok(false),
        };
        if depth > 0 && !is_variadic && !passing.iter().any(|each| matches!(each.kind, PassingKind::ByValue { .. })) {
            self.unwind(depth);
        }
        self.enter(callee, arguments, passing)?;
        if is_variadic {
            self.frames[depth + 1].unnamed = unnamed;
        }
        Ok(true)
    }

    fn bulk(&mut self, op: BulkOp, inputs: &[Value]) -> Result<(), Stop> {
        let &[to, source, size] = inputs else { return Err(Cause::Other("a fill or copy needs three inputs").into()) };
        let (to, size) = (address_in(to)?, size.bits().ok_or(Cause::Poison("a length"))?);
        let memory = &mut self.state.memory;
        match op {
            BulkOp::Fill => {
                memory.overwrite(to, size)?.fill(source.bits().unwrap_or(0) as u8);
                if source.is_poison() {
                    (to..to + size).try_for_each(|address| memory.store(address, Value::poison(Mode::I8)))?;
                }
            }
            BulkOp::Copy if to.abs_diff(address_in(source)?) < size => {
                return Err(Cause::Other("the blocks of a copy overlap").into());
            }
            BulkOp::Copy | BulkOp::Move => memory.copy(to, address_in(source)?, size)?,
        }
        self.state.burn(size / 64)
    }

    /// The host hears of it first, with its address, and may do what other threads would have done by then.
    fn atomic(&mut self, name: &str, atomic: Atomic, inputs: &mut [Value], results: &[Operand]) -> Result<(), Stop> {
        if atomic.op.is_fence() {
            return self.ask_host(name, false, inputs, &[], atomic.effects());
        }
        self.ask_host(name, false, &mut inputs[..1], &[], atomic.effects())?;
        let mode = results.first().map_or_else(|| inputs[1].mode(), |result| result.mode);
        let old = super::atomic::perform(&mut self.state.memory, atomic.op, mode, inputs)?;
        if let Some(frame) = self.frames.last() {
            results.iter().zip(old).for_each(|(result, value)| result.write(&mut self.cells[frame.base..], value));
        }
        Ok(())
    }

    /// Brings floats into the form in which they leave the module.
    fn show(&mut self, values: &mut [Value]) {
        for value in values.iter_mut().filter(|value| !value.mode().is_int()) {
            let mode = value.mode();
            let cells: Vec<Cell> =
                (0..cell_count(mode)).map(|lane| self.state.shown(lane_mode(mode), value.cell(lane, mode))).collect();
            *value = Value::from_cells(mode, |lane| cells[lane]);
        }
    }

    /// A `jmp_buf` holds the index of its landing, so that a copy of it works too.
    fn set_jump(&mut self, buffer: u64) -> Result<(), Stop> {
        let State { landings, memory, .. } = &mut self.state;
        if let Some(&Frame { serial, next, .. }) = self.frames.last() {
            let landing = Landing { depth: self.frames.len(), serial, next, mark: memory.stack_mark() };
            if landings.last() != Some(&landing) {
                memory.charge(size_of::<Landing>() as u64)?;
                landings.push(landing);
            }
            memory.store(buffer, Value::from_bits(Mode::I64, landings.len() as u64))?;
        }
        self.resume_with_bits([0, 0])
    }

    fn long_jump(&mut self, buffer: u64, value: i32) -> Result<(), Stop> {
        let number = self.state.memory.load(buffer, Mode::I64)?.bits().unwrap_or(0) as usize;
        let is_live =
            |landing: &Landing| self.frames.get(landing.depth - 1).is_some_and(|to| to.serial == landing.serial);
        let landing = self.state.landings.get(number.wrapping_sub(1)).copied().filter(is_live);
        let landing = landing.ok_or(Cause::Other("`longjmp` to a call that has ended or never was"))?;
        self.unwind(landing.depth);
        self.state.memory.release_stack(landing.mark);
        let frame = &mut self.frames[landing.depth - 1];
        (frame.next, frame.search) = (landing.next, None);
        self.resume_with_bits([if value == 0 { 1 } else { value as u64 }, 0])
    }

    /// The cells with the roots of all frames, unless some are not listed.
    fn root_cells(&self) -> Option<Vec<usize>> {
        let mut found = Vec::new();
        for frame in &self.frames {
            if !self.functions[frame.function].references.is_empty() {
                return None;
            }
            let cells = frame.code.roots_before(frame.next).unwrap_or_default().iter();
            found.extend(cells.map(|&at| frame.base + at as usize).filter(|&at| !self.cells[at].poison));
        }
        Some(found)
    }

    fn ask_host(
        &mut self,
        name: &str,
        is_call: bool,
        inputs: &mut [Value],
        results: &[Operand],
        effects: Effects,
    ) -> Result<(), Stop> {
        self.show(inputs);
        let inputs = &*inputs;
        let is_safepoint = self.frames.last().is_some_and(|frame| frame.code.roots_before(frame.next).is_some());
        let root_cells = if is_safepoint { self.root_cells() } else { None };
        let mut moved: Vec<u64> = root_cells.iter().flatten().map(|&at| self.cells[at].bits).collect();
        let state = &mut self.state;
        let mut outputs: Vec<Value> = results.iter().map(|result| Value::poison(result.mode)).collect();
        if !inputs.iter().any(|input| input.is_poison()) {
            // Only something that writes can give other outputs for the same inputs.
            let seed = digest((name, inputs, effects.writes_memory.then_some(state.trace.count)));
            for (index, output) in (0..).zip(&mut outputs) {
                *output = arbitrary_value(output.mode(), seed.wrapping_add(index));
            }
            let memory = &mut state.memory;
            let (outputs, roots) = (&mut outputs, root_cells.is_some().then_some(&mut moved[..]));
            let mut request = Request { name, inputs, outputs, effects, memory, observed: 0, is_safepoint, roots };
            let result = if is_call { self.host.call(&mut request) } else { self.host.opaque(&mut request) };
            let observed = request.observed;
            if effects.is_observable() {
                let effect = || Effect::Request { name: name.to_owned(), inputs: inputs.to_vec(), observed };
                state.trace.record(state.options.trace_length, effect);
            }
            // A handler finds the roots moved too.
            root_cells.into_iter().flatten().zip(moved).for_each(|(at, moved)| self.cells[at].bits = moved);
            result?;
            if effects.never_returns {
                return Err(Cause::Other(CAME_BACK).into());
            }
        } else if effects.is_observable() || effects.may_fail {
            return Err(Cause::Poison("an input of an effect").into());
        }
        if let Some(frame) = self.frames.last() {
            results.iter().zip(outputs).for_each(|(result, value)| result.write(&mut self.cells[frame.base..], value));
        }
        Ok(())
    }
}
