//! Spells out the calling convention as RTL, so that only arguments in registers are left.
//!
//! Stack arguments become accesses to two slots that the frame puts in the right places. Most
//! functions need none of this, and are not copied.

mod float_formats;
mod tail_calls;

use std::borrow::Cow;

use regalloc2::{PReg, RegClass};
use smallvec::SmallVec;

use super::code::StackMap;
use super::convention::{Assigner, Location, VECTOR_ARGUMENT, VaList};
use super::frame::{LARGEST_FRAME, STACK_ALIGN, too_large};
use super::registers::{WORD, class_of};
use super::{Refusal, Unit};
use crate::cfg::Flow;
use crate::dataflow::Liveness;
use crate::rtl::{
    Argument, BlockId, Builtin, BulkOp, Call, Effects, ExprId, Extension, FrameOp, Function, HashMap, IdMap, Inst,
    InstId, InstKind, Mem, Mode, Op, Opaque, PassingKind, Reg, Root, SlotId,
};
use crate::target::LARGEST_ADDEND;

/// The largest struct that is copied without calling `memcpy`.
const LARGEST_INLINE_COPY: u32 = 256;

/// A function in which every argument and parameter has a register. An opaque instruction that this step adds is a
/// call to the C library function of that name.
pub(super) struct Prepared<'a> {
    pub(super) func: Cow<'a, Function>,
    pub(super) params: Vec<(Reg, PReg)>,
    /// For each call, the register of each argument.
    pub(super) arguments: IdMap<InstId, u32>,
    pub(super) argument_registers: Vec<PReg>,
    /// The slot at the bottom of the frame, for the stack arguments of calls.
    pub(super) outgoing: Option<SlotId>,
    /// The slot just above the frame, which holds this function's stack arguments.
    pub(super) incoming: Option<SlotId>,
    /// Where each safepoint keeps its roots.
    pub(super) stack_maps: HashMap<InstId, StackMap>,
    /// The stack protector's slot.
    pub(super) canary: Option<SlotId>,
    /// How many bytes just below `incoming` hold saved argument registers.
    pub(super) below_incoming: u64,
    /// The float registers that may hold unnamed arguments: the index of each, and its slot and offset.
    pub(super) vector_arguments: Vec<(usize, SlotId, i64)>,
}

struct Preparer<'a, 'f> {
    unit: &'a Unit<'a>,
    out: Prepared<'f>,
    /// What goes before the instruction at hand, and what goes after it.
    before: Vec<Inst>,
    after: Vec<Inst>,
    /// The parameters, once they are all placed.
    named: Assigner<'a>,
    saved_arguments: Option<SlotId>,
    struct_address: Option<Reg>,
    float_scratch: Option<SlotId>,
    refusal: Option<Refusal>,
}

impl<'f> Prepared<'f> {
    pub(super) fn new(
        unit: &Unit<'_>,
        func: &'f Function,
        flow: &Flow,
        canary: Option<SlotId>,
    ) -> Result<Self, Refusal> {
        if !func.references.is_empty() {
            return Err("its references are not listed at its safepoints; run the pipeline on it".into());
        }
        float_formats::check(unit, func)?;
        let out = Prepared {
            func: Cow::Borrowed(func),
            params: Vec::new(),
            arguments: IdMap::filled(func.inst_bound(), 0),
            argument_registers: Vec::new(),
            outgoing: None,
            incoming: None,
            stack_maps: HashMap::default(),
            canary,
            below_incoming: 0,
            vector_arguments: Vec::new(),
        };
        let (before, after, named) =
            (Vec::new(), Vec::new(), Assigner::new(unit, func.signature.convention, func.signature.variadic));
        let mut this = Preparer {
            unit,
            out,
            before,
            after,
            named,
            saved_arguments: None,
            struct_address: None,
            float_scratch: None,
            refusal: None,
        };
        let liveness = func.calls_returns_twice().then(|| Liveness::new(func, flow));
        this.parameters(func);
        if this.named.stack_size() > LARGEST_FRAME {
            return Err(too_large("its parameters take"));
        }
        for &block in flow.loops.order() {
            let mut list: Option<Vec<InstId>> = None;
            for (place, &id) in func[block].insts.iter().enumerate() {
                this.instruction(func, id);
                if let Some(liveness) = &liveness
                    && func[id].effects().is_some_and(|does| does.returns_twice)
                {
                    let mut live = live_across(func, flow, liveness, block, place);
                    live.extend(this.struct_address);
                    this.save_across(live);
                }
                if !this.before.is_empty() || !this.after.is_empty() {
                    let (list, new) =
                        (list.get_or_insert_with(|| func[block].insts[..place].to_vec()), this.out.func.to_mut());
                    list.extend(this.before.drain(..).map(|inst| new.new_inst(inst)));
                    list.push(id);
                    list.extend(this.after.drain(..).map(|inst| new.new_inst(inst)));
                } else if let Some(list) = &mut list {
                    list.push(id);
                }
            }
            if let Some(list) = list {
                this.func()[block].insts = list;
            }
        }
        let allocates = |(_, id): (_, InstId)| matches!(func[id].kind, InstKind::Frame(FrameOp::Allocate { .. }));
        let is_overaligned = |slot: SlotId| u64::from(this.out.func[slot].align) > STACK_ALIGN;
        if this.out.outgoing.is_some_and(is_overaligned) && func.all_insts().any(allocates) {
            return Err("it both allocates on the stack and passes by value what is aligned above 16 bytes".into());
        }
        this.refusal.map_or(Ok(this.out), Err)
    }
}

/// The registers whose values pass the instruction at `place`, in a fixed order.
fn live_across(func: &Function, flow: &Flow, liveness: &Liveness, block: BlockId, place: usize) -> Vec<Reg> {
    let mut live: std::collections::BTreeSet<Reg> = liveness.live_out(flow, block).map(|live| live.0).collect();
    for (index, &id) in func[block].insts.iter().enumerate().skip(place).rev() {
        func.for_each_def(&func[id], |reg, _| _ = live.remove(&reg));
        if index > place {
            func.for_each_use(&func[id], |reg, _| _ = live.insert(reg));
        }
    }
    live.into_iter().collect()
}

/// Building instructions, each of which every machine has.
impl Preparer<'_, '_> {
    fn func(&mut self) -> &mut Function {
        self.out.func.to_mut()
    }

    fn mode_of(&self, tree: ExprId) -> Mode {
        self.out.func[tree].mode
    }

    fn in_register(&mut self, tree: ExprId) -> ExprId {
        if self.out.func.as_reg(tree).is_some() {
            return tree;
        }
        let mode = self.mode_of(tree);
        let reg = self.func().new_reg(mode);
        self.before.push(Inst::set(reg, tree));
        self.out.func.reg(reg)
    }

    fn convert(&mut self, op: Op, mode: Mode, leaf: ExprId) -> ExprId {
        let operand = self.in_register(leaf);
        let converted = self.func().convert(op, mode, operand);
        self.in_register(converted)
    }

    fn extend(&mut self, leaf: ExprId, extension: Extension) -> ExprId {
        let (from, to) = (self.mode_of(leaf), self.unit.machine.convention().extends_to);
        let op = if extension == Extension::Sign { Op::SExt } else { Op::ZExt };
        let is_done = extension == Extension::None || from >= to || self.unit.target.converts_in_place(op, to, from);
        match self.out.func.as_int(leaf) {
            _ if is_done => leaf,
            Some(value) => self.func().int(to, if op == Op::SExt { value } else { from.unsigned(value) as i64 }),
            None => self.convert(op, to, leaf),
        }
    }

    fn address(&mut self, slot: SlotId, offset: i64) -> ExprId {
        let base = self.func().slot_address(Mode::I64, slot);
        if offset < LARGEST_ADDEND {
            return self.func().with_offset(base, offset);
        }
        let offset = self.func().int(Mode::I64, offset);
        let (base, offset) = (self.in_register(base), self.in_register(offset));
        let sum = self.func().binary(Op::Add, base, offset);
        self.in_register(sum)
    }

    fn load(&mut self, mode: Mode, address: ExprId) -> ExprId {
        self.func().load(mode, address, Mem::default())
    }

    fn store(&mut self, address: ExprId, value: ExprId) {
        let (value, mem) = (self.in_register(value), self.func().intern_mem(Mem::default()));
        self.before.push(Inst::store(address, mem, value));
    }

    fn incoming(&mut self, offset: i64) -> ExprId {
        let slot = self.out.incoming.unwrap_or_else(|| self.func().new_slot(0, 16));
        self.out.incoming = Some(slot);
        self.address(slot, offset)
    }

    fn outgoing(&mut self, offset: u64, size: u32) -> ExprId {
        let slot = self.out.outgoing.unwrap_or_else(|| self.func().new_slot(0, 16));
        self.out.outgoing = Some(slot);
        let room = &mut self.func()[slot].size;
        *room = (*room).max(offset + u64::from(size));
        self.address(slot, offset as i64)
    }

    fn align_outgoing(&mut self, align: u32) {
        if let Some(slot) = self.out.outgoing {
            self.func()[slot].align = self.out.func[slot].align.max(align);
        }
    }

    /// A register in which a value arrives, and what must then set `reg` from it.
    fn receive(&mut self, reg: Reg, register: PReg, is_extended: bool) -> (Reg, Option<Inst>) {
        let mode = self.out.func[reg].mode();
        let (arrives_as, op) = match mode {
            Mode::F32 | Mode::F64 if register.class() == RegClass::Int => (same_size_integer(mode), Op::Bitcast),
            Mode::I32 if !is_extended && self.unit.target.upper_bits == Extension::Sign => (Mode::I64, Op::Trunc),
            _ => return (reg, None),
        };
        let func = self.func();
        let raw = func.new_reg(arrives_as);
        let converted = func.convert(op, mode, func.reg(raw));
        (raw, Some(Inst::set(reg, converted)))
    }
}

fn same_size_integer(mode: Mode) -> Mode {
    if mode == Mode::F32 { Mode::I32 } else { Mode::I64 }
}

/// The convention.
impl Preparer<'_, '_> {
    fn parameters(&mut self, func: &Function) {
        for (index, param) in func.signature.params.iter().enumerate() {
            if self.float_parameter(&func.signature.params, index) {
                continue;
            }
            let mode = func[param.reg].mode();
            match self.named.place(mode, param.passing, true) {
                Location::Register(register) => {
                    let is_extended = param.passing.extension == Extension::Sign;
                    let (reg, conversion) = self.receive(param.reg, register, is_extended);
                    self.out.params.push((reg, register));
                    self.before.extend(conversion);
                }
                Location::Stack(offset) => {
                    let address = self.incoming(offset as i64);
                    let is_copy = matches!(param.passing.kind, PassingKind::ByValue { .. });
                    let value = if is_copy { address } else { self.load(mode, address) };
                    self.before.push(Inst::set(param.reg, value));
                }
            }
            let gives_back = self.unit.machine.convention().returns_struct_address && func.signature.results.is_empty();
            if param.passing.kind == PassingKind::StructReturn && gives_back {
                let copy = self.func().new_reg(mode);
                self.before.push(Inst::set(copy, func.reg(param.reg)));
                self.struct_address = Some(copy);
            }
        }
        if func.all_insts().any(|(_, id)| matches!(func[id].kind, InstKind::Frame(FrameOp::VaStart(_)))) {
            self.save_unnamed_arguments();
        }
    }

    /// Where the float registers start among the saved arguments, and where they end.
    fn saved_floats(&self) -> [usize; 2] {
        let [integers, floats] = &self.unit.registers.arguments;
        [8 * integers.len(), 8 * integers.len() + VECTOR_ARGUMENT * floats.len()]
    }

    fn save_unnamed_arguments(&mut self) {
        let ([integers, floats], [floats_start, size]) = (&self.unit.registers.arguments, self.saved_floats());
        let is_below_stack = self.unit.machine.convention().va_list == VaList::Pointer;
        let slot = self.func().new_slot(size as u64, VECTOR_ARGUMENT as u32);
        self.saved_arguments = Some(slot);
        for (index, &register) in integers.iter().enumerate().skip(self.named.taken[0]) {
            let offset = WORD as i64 * index as i64;
            let address = if is_below_stack {
                let depth = floats_start as i64 - offset;
                self.out.below_incoming = self.out.below_incoming.max(depth as u64);
                self.incoming(-depth)
            } else {
                self.address(slot, offset)
            };
            let reg = self.func().new_reg(Mode::I64);
            self.out.params.push((reg, register));
            self.store(address, self.out.func.reg(reg));
        }
        if !is_below_stack {
            let place = |index| (index, slot, (floats_start + VECTOR_ARGUMENT * index) as i64);
            self.out.vector_arguments = (self.named.taken[1]..floats.len()).map(place).collect();
        }
    }

    fn va_start(&mut self, list: ExprId) {
        let [floats_start, end] = self.saved_floats().map(|offset| offset as i64);
        let next_integer = (8 * self.named.taken[0] as i64).min(floats_start);
        let next_float = (floats_start + (VECTOR_ARGUMENT * self.named.taken[1]) as i64).min(end);
        let Some(saved) = self.saved_arguments else { return };
        let stack = self.named.stack_size() as i64 - self.out.below_incoming as i64;
        let stack = self.incoming(stack);
        let int = |this: &mut Self, value| this.func().int(Mode::I32, value);
        let fields = match self.unit.machine.convention().va_list {
            VaList::Pointer => vec![stack],
            VaList::Offsets => vec![int(self, next_integer), int(self, next_float), stack, self.address(saved, 0)],
            VaList::Tops => {
                let tops = [floats_start, end].map(|top| self.address(saved, top));
                vec![stack, tops[0], tops[1], int(self, next_integer - floats_start), int(self, next_float - end)]
            }
        };
        let mut offset = 0;
        for field in fields {
            let address = self.func().with_offset(list, offset);
            self.store(address, field);
            offset += i64::from(self.mode_of(field).bytes());
        }
    }

    fn instruction(&mut self, func: &Function, id: InstId) {
        match &func[id].kind {
            InstKind::Call(call) if call.must_tail => self.must_tail_call(id, call),
            InstKind::Call(call) => self.call(id, call),
            InstKind::Frame(FrameOp::VaStart(list)) => self.va_start(*list),
            InstKind::Opaque(opaque) if let Some(Builtin::X87(op)) = Builtin::named(&opaque.name) => {
                self.x87_operation(id, op, opaque);
            }
            InstKind::Return(values) => {
                let results = values.iter().zip(&func.signature.results);
                let mut new: SmallVec<[ExprId; 4]> =
                    results.map(|(&value, result)| self.extend(value, result.1)).collect();
                self.return_floats(&mut new, &func.signature.result_formats);
                new.extend(self.struct_address.map(|reg| self.out.func.reg(reg)));
                if new[..] != values[..] {
                    self.func()[id].kind = InstKind::Return(new[..].into());
                }
            }
            _ => {}
        }
    }

    fn call(&mut self, id: InstId, call: &Call) {
        self.out.arguments[id] = self.out.argument_registers.len() as u32;
        let mut assigner = Assigner::new(self.unit, call.convention, call.named_arguments.is_some());
        let mut in_registers: SmallVec<[Argument; 8]> = SmallVec::new();
        for (index, &Argument { value, passing }) in call.arguments.iter().enumerate() {
            if self.float_argument(call, index, &mut assigner, &mut in_registers) {
                continue;
            }
            let (mode, is_named) =
                (self.mode_of(value), call.named_arguments.is_none_or(|named| index < named as usize));
            let mut value = self.extend(value, passing.extension);
            match (assigner.place(mode, passing, is_named), passing.kind) {
                (Location::Register(register), _) => {
                    if register.class() != class_of(mode) {
                        value = self.convert(Op::Bitcast, same_size_integer(mode), value);
                    }
                    in_registers.push(Argument { value, passing });
                    self.out.argument_registers.push(register);
                }
                (Location::Stack(offset), PassingKind::ByValue { size, align }) => {
                    self.copy_to_stack(offset, value, size, align);
                    self.align_outgoing(align);
                }
                (Location::Stack(offset), _) => {
                    if mode == Mode::I32
                        && self.unit.target.upper_bits == Extension::Sign
                        && self.mode_of(value) == mode
                    {
                        value = self.convert(Op::SExt, Mode::I64, value);
                    }
                    let address = self.outgoing(offset, mode.bytes().max(8));
                    self.store(address, value);
                    self.align_outgoing(mode.bytes());
                }
            }
        }
        if call.must_tail {
            self.check_room(call, &assigner);
        }
        // Only a lone result is ever widened.
        let is_extended = call.results.len() == 1 && call.result_extension == Extension::Sign;
        let register = self.unit.registers.results[0][0];
        let mut results = self.float_results(call);
        for result in &mut results {
            if !is_extended && self.out.func[*result].mode() == Mode::I32 {
                let (raw, conversion) = self.receive(*result, register, false);
                *result = raw;
                self.after.extend(conversion);
            }
        }
        if let Some(roots) = &call.safepoint {
            self.show_roots(id, roots, assigner.stack_size().next_multiple_of(WORD));
        }
        if in_registers[..] != call.arguments[..] || results[..] != call.results[..] || call.safepoint.is_some() {
            let (arguments, results) = (in_registers.to_vec(), results.to_vec());
            // The collector must find this frame, and so the call is no jump.
            let no_tail = call.no_tail || call.safepoint.is_some();
            let new = Call { arguments, results, no_tail, safepoint: None, ..call.clone() };
            self.func()[id].kind = InstKind::Call(Box::new(new));
        }
    }

    /// Keeps the roots just above the call's stack arguments, where the stack pointer alone leads to them.
    fn show_roots(&mut self, id: InstId, roots: &[Root], start: u64) {
        for (root, offset) in roots.iter().zip((start..).step_by(WORD as usize)) {
            let mode = self.mode_of(root.before);
            let word = if mode == Mode::I64 { root.before } else { self.convert(Op::ZExt, Mode::I64, root.before) };
            let address = self.outgoing(offset, WORD as u32);
            self.store(address, word);
            let moved = self.load(mode, address);
            self.after.push(Inst::set(root.after, moved));
        }
        self.out.stack_maps.insert(id, StackMap { offset: start as u32, count: roots.len() as u32 });
    }

    fn copy_to_stack(&mut self, offset: u64, source: ExprId, size: u32, align: u32) {
        let source = self.in_register(source);
        if size > LARGEST_INLINE_COPY {
            let (address, size) = (self.outgoing(offset, size), self.func().int(Mode::I64, size.into()));
            let inputs = [self.in_register(address), source, size];
            let copy = Opaque::new(Builtin::Bulk(BulkOp::Copy).to_string(), &inputs, &[], Effects::UNKNOWN, 0);
            return self.before.push(InstKind::Opaque(Box::new(copy)).into());
        }
        let mut done = 0;
        let is_strict = self.unit.globals[self.out.func.symbol].attributes.strict_align;
        for &mode in Mode::INTEGERS.iter().rev().filter(|mode| !is_strict || mode.bytes() <= align) {
            while size - done >= mode.bytes() {
                let from = self.func().with_offset(source, done.into());
                let (value, to) = (self.load(mode, from), self.outgoing(offset + u64::from(done), mode.bytes()));
                self.store(to, value);
                done += mode.bytes();
            }
        }
    }

    /// A spill slot may be reused before a call returns again, so each value gets a slot of its own.
    fn save_across(&mut self, live: Vec<Reg>) {
        for reg in live {
            let mode = self.out.func[reg].mode();
            let slot = self.func().new_slot(mode.bytes().into(), mode.bytes());
            let address = self.address(slot, 0);
            self.store(address, self.out.func.reg(reg));
            let saved = self.load(mode, address);
            self.after.insert(0, Inst::set(reg, saved));
        }
    }
}
