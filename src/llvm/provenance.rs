//! Which object each pointer points into, and which objects nothing else can reach.
//!
//! A pointer's object flows through address arithmetic, phis, selects and cells. Where two objects
//! meet, the result is unknown. An object *escapes* when a pointer to it meets another, or is used
//! for anything but such flow, an access or a comparison. So an access of unknown object can only
//! touch objects that have escaped.

use super::flow::Flow;
use super::frame::{Frame, Home};
use super::intrinsic::Intrinsic;
use super::syntax::{Body, Header, Instruction, Local, Opcode, Operand, Value};
use super::types::Ty;
use super::unit::Unit;
use super::unwritten::Holder;
use crate::rtl::{Id, IdLists, Linkage, Mem, Object, Op, SymbolId, SymbolKind};

/// An object that this function gets a first pointer to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Root {
    pub pointer: Local,
    pub object: Object,
    /// There is no way to its written bytes but through this pointer.
    pub exclusive: bool,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    /// Null, or nothing yet.
    Nothing,
    Root(u32),
    Symbol(SymbolId),
    Unknown,
}

impl Source {
    fn join(self, other: Source) -> Source {
        match (self, other) {
            (Source::Nothing, only) | (only, Source::Nothing) => only,
            _ if self == other => self,
            _ => Source::Unknown,
        }
    }
}

#[derive(Default)]
pub(super) struct Provenance {
    /// For each local, and then for each cell as if it were a further local.
    sources: Vec<Source>,
    roots: Vec<Root>,
    /// Null may be the address of some object.
    null_is_valid: bool,
}

/// What the instructions do with pointers.
#[derive(Default)]
struct Uses {
    flows: Vec<(Value, Local)>,
    escapes: Vec<Value>,
    /// The arguments of direct calls, each with the parameter that takes it.
    loans: Vec<(Value, Holder)>,
    /// The addresses of stores, and of volatile loads.
    written: Vec<Value>,
}

impl Provenance {
    /// Follows every pointer, given the parameters. Marks the symbols that escape in `unit`.
    pub fn new(
        (header, body): (&Header, &Body),
        flow: &Flow,
        frame: &Frame,
        params: Vec<Root>,
        null_is_valid: bool,
        unit: &mut Unit,
    ) -> Provenance {
        let sources = vec![Source::Nothing; body.locals.len() + frame.cells.len()];
        let mut this = Provenance { sources, roots: params, null_is_valid };
        let mut uses = Uses::default();
        for instruction in flow.instructions(body) {
            this.classify(body, frame, instruction, &mut uses);
        }
        let returns_twice = body.calls_returns_twice();
        for (root, index) in this.roots.iter_mut().zip(0..) {
            this.sources[root.pointer.index()] = Source::Root(index);
            root.exclusive &= !returns_twice;
        }
        this.propagate(&uses.flows);
        for &(from, to) in &uses.flows {
            if this.sources[to.index()] == Source::Unknown {
                uses.escapes.push(from);
            }
        }
        this.note_loans(header, &uses, unit);
        for pointer in uses.escapes {
            match this.source(pointer) {
                Source::Root(index) => this.roots[index as usize].exclusive = false,
                Source::Symbol(symbol) => unit.facts[symbol].escapes = true,
                Source::Nothing | Source::Unknown => {}
            }
        }
        this
    }

    /// Tells `unit` which data and parameters are written through, and which are passed on.
    fn note_loans(&mut self, header: &Header, uses: &Uses, unit: &mut Unit) {
        let mut params = vec![None; self.roots.len()];
        for (index, param) in header.params.iter().enumerate() {
            if let Source::Root(root) = self.sources[param.local.index()] {
                params[root as usize] = Some(Holder::Param(header.symbol, index));
            }
        }
        for &(pointer, param) in &uses.loans {
            match self.source(pointer) {
                Source::Root(root) => {
                    self.roots[root as usize].exclusive = false;
                    params[root as usize].into_iter().for_each(|own| unit.loans.lend(own, param));
                }
                Source::Symbol(symbol) => {
                    unit.facts[symbol].is_lent = true;
                    unit.loans.lend(Holder::Datum(symbol), param);
                }
                Source::Nothing | Source::Unknown => {}
            }
        }
        for &pointer in uses.written.iter().chain(&uses.escapes) {
            match self.source(pointer) {
                Source::Root(root) => params[root as usize] = None,
                Source::Symbol(symbol) => unit.facts[symbol].is_written = true,
                Source::Nothing | Source::Unknown => {}
            }
        }
        // Any other body may give way to another.
        if unit.globals[header.symbol].linkage == Linkage::Internal {
            params.into_iter().flatten().for_each(|param| unit.loans.add_reader(param));
        }
    }

    fn classify(&mut self, body: &Body, frame: &Frame, instruction: &Instruction, uses: &mut Uses) {
        let operands = body.operands_of(instruction);
        let cell = |address| frame.cell(address).map(|cell| Local::new(body.locals.len() + cell));
        let result = if instruction.ty == Ty::POINTER { instruction.result } else { None };
        let mut allocate =
            |pointer, object| self.roots.push(Root { pointer, object, exclusive: true, read_only: false });
        match instruction.opcode {
            Opcode::Store(_) => uses.written.push(operands[1].value),
            Opcode::Load(access) if access.volatile => uses.written.push(operands[0].value),
            // A copy may be volatile too, so its source counts.
            Opcode::Intrinsic(Intrinsic::MemCopy { .. } | Intrinsic::MemSet { .. }) => {
                uses.written.extend(pointers(operands))
            }
            _ => {}
        }
        match (instruction.opcode, result) {
            // Arithmetic on null makes an address out of an integer.
            (Opcode::Address { .. }, _) if operands[0].value == Value::Zero => {}
            // The pointer in a vector of one is not followed.
            (Opcode::Cast(Op::Bitcast), _) if operands[0].ty != Ty::POINTER => {}
            (Opcode::Address { .. }, Some(result)) => return uses.flows.push((operands[0].value, result)),
            (Opcode::Phi | Opcode::Select | Opcode::Freeze | Opcode::Cast(Op::Bitcast), Some(result))
            | (Opcode::Intrinsic(Intrinsic::Identity | Intrinsic::PointerMask), Some(result)) => {
                return uses.flows.extend(pointers(operands).map(|pointer| (pointer, result)));
            }
            (Opcode::Load(_), Some(result)) if let Some(cell) = cell(operands[0]) => {
                return uses.flows.push((Value::Local(cell), result));
            }
            (Opcode::Store(_), _) => match cell(operands[1]) {
                Some(cell) => uses.flows.extend(pointers(&operands[..1]).map(|pointer| (pointer, cell))),
                None => uses.escapes.extend(pointers(&operands[..1])),
            },
            (Opcode::Alloca { .. }, Some(result)) => {
                return match frame.home(result) {
                    Home::Slot(slot) => allocate(result, Object::Slot(slot)),
                    Home::Elsewhere => allocate(result, Object::Allocation(result.0)),
                    Home::Registers(_) => {}
                };
            }
            (Opcode::Call(site), Some(result)) if body.calls[site as usize].promises.allocates => {
                allocate(result, Object::Allocation(result.0));
                return uses.escapes.extend(pointers(operands));
            }
            (Opcode::Call(_), _)
                if let [arguments @ .., Operand { value: Value::Address(callee, 0), .. }] = operands =>
            {
                let passed = arguments.iter().enumerate().filter(|(_, argument)| argument.ty == Ty::POINTER);
                uses.loans.extend(passed.map(|(index, argument)| (argument.value, Holder::Param(*callee, index))));
                uses.escapes.push(Value::Address(*callee, 0));
            }
            (
                Opcode::Load(_)
                | Opcode::Compare(_)
                | Opcode::Intrinsic(Intrinsic::Ignored | Intrinsic::Lifetime(_) | Intrinsic::Prefetch),
                _,
            ) => {}
            (Opcode::Intrinsic(intrinsic), _) if intrinsic.inline_length(operands, body.strict_align).is_some() => {}
            _ => uses.escapes.extend(pointers(operands)),
        }
        if let Some(result) = result {
            self.sources[result.index()] = Source::Unknown;
        }
    }

    /// Each source changes at most twice, so this is linear.
    fn propagate(&mut self, flows: &[(Value, Local)]) {
        let between_locals = flows.iter().filter_map(|&(from, to)| match from {
            Value::Local(from) => Some((from, to)),
            _ => None,
        });
        let users = IdLists::group(self.sources.len(), between_locals);
        let mut work = Vec::new();
        for &first in flows {
            work.push(first);
            while let Some((from, to)) = work.pop() {
                let joined = self.sources[to.index()].join(self.source(from));
                if std::mem::replace(&mut self.sources[to.index()], joined) != joined {
                    work.extend(users[to].iter().map(|&user| (Value::Local(to), user)));
                }
            }
        }
    }

    fn source(&self, pointer: Value) -> Source {
        match pointer {
            Value::Local(local) => self.sources[local.index()],
            Value::Address(symbol, _) => Source::Symbol(symbol),
            Value::Zero if !self.null_is_valid => Source::Nothing,
            _ => Source::Unknown,
        }
    }

    /// What is known about an access through this pointer, from the pointer alone.
    pub fn access(&self, pointer: Operand, unit: &Unit) -> Mem {
        match self.source(pointer.value) {
            Source::Root(index) => {
                let Root { object, exclusive, read_only, .. } = self.roots[index as usize];
                Mem { object, private: exclusive, read_only, ..Mem::default() }
            }
            Source::Symbol(symbol)
                if matches!(unit.globals[symbol].kind, SymbolKind::Data(_) | SymbolKind::ExternalData) =>
            {
                Mem { object: Object::Symbol(symbol), read_only: unit.facts[symbol].constant, ..Mem::default() }
            }
            _ => Mem::default(),
        }
    }
}

fn pointers(operands: &[Operand]) -> impl Iterator<Item = Value> {
    operands.iter().filter(|operand| operand.ty == Ty::POINTER).map(|operand| operand.value)
}
