//! Turns a function into steps, once, so that running it needs no tree walk and no look-up.

mod simd;

use super::code::{Action, At, Code, Operand, Place, Step};
use super::value::{Cell, cell_count, lane_mode};
use crate::rtl::{
    BlockId, Cond, Dest, ExprId, Flags, FrameOp, Function, Globals, Handler, HashMap, Id, IdMap, Inst, InstId,
    InstKind, Lane, LaneMask, MemId, Mode, Op, Reg, Root, Swizzle, SymbolId,
};
use crate::target::Target;

struct Decoder<'a> {
    func: &'a Function,
    addresses: &'a IdMap<SymbolId, u64>,
    pools: &'a [u64],
    code: Code,
    inst: InstId,
    registers: IdMap<Reg, Option<At>>,
    constants: HashMap<u64, At>,
    temporaries: Vec<At>,
    temporaries_used: usize,
    numbers: IdMap<BlockId, u32>,
    poison: At,
}

pub(super) fn decode(
    func: &Function,
    globals: &Globals,
    target: &Target,
    addresses: &IdMap<SymbolId, u64>,
    pools: &[u64],
) -> Code {
    let target = target.for_function(func, globals).unwrap_or(target);
    let mut decoder = Decoder {
        func,
        addresses,
        pools,
        code: Code { cells: vec![Cell::POISON], ..Code::default() },
        inst: InstId::default(),
        registers: IdMap::filled(func.reg_bound(), None),
        constants: HashMap::default(),
        temporaries: Vec::new(),
        temporaries_used: 0,
        numbers: IdMap::filled(func.block_bound(), 0),
        poison: 0,
    };
    decoder.code.params = func.signature.params.iter().map(|param| decoder.register(param.reg)).collect();
    for (number, &block) in func.layout().iter().enumerate() {
        decoder.numbers[block] = number as u32;
    }
    let mut starts = Vec::with_capacity(func.layout().len());
    for &block in func.layout() {
        starts.push(decoder.code.steps.len() as u32);
        for run in func[block].insts.split_inclusive(|&inst| func[inst].effects().is_some()) {
            let cost = run.iter().map(|&inst| u64::from(target.inst_cost(func, globals, &func[inst]).speed)).sum();
            decoder.inst = run[0];
            decoder.emit(Step::Charge { insts: run.len() as u32, cost, block });
            run.iter().for_each(|&inst| decoder.instruction(inst));
        }
    }
    let mut code = decoder.code;
    let resolve = |target: &mut u32| *target = starts[*target as usize];
    for step in &mut code.steps {
        match step {
            Step::Jump(target) | Step::Dispatch { default: Some(target), .. } => resolve(target),
            Step::Branch { targets, .. } => targets.iter_mut().for_each(resolve),
            _ => {}
        }
    }
    code.tables.iter_mut().flatten().for_each(|(_, target)| resolve(target));
    code
}

/// The cells of a value that these lanes stand for. A SIMD value is one lane.
fn cells_of(mode: Mode, lanes: LaneMask) -> impl Iterator<Item = usize> {
    let each = mode.count() as usize;
    lanes.iter().flat_map(move |lane| usize::from(lane) * each..usize::from(lane + 1) * each)
}

impl Decoder<'_> {
    fn emit(&mut self, step: Step) {
        self.code.steps.push(step);
        self.code.insts.push(self.inst);
    }

    fn load(&mut self, to: At, place: Place) {
        self.emit(if self.func[place.mem].speculative {
            Step::LoadAhead { to, place }
        } else {
            Step::Load { to, place }
        });
    }

    fn act(&mut self, action: Action) {
        self.emit(Step::Act(self.code.actions.len() as u32));
        self.code.actions.push(action);
    }

    fn new_cell(&mut self, bits: u64) -> At {
        self.code.cells.push(Cell::of(bits));
        self.code.cells.len() as At - 1
    }

    fn constant(&mut self, bits: u64) -> At {
        self.constants.get(&bits).copied().unwrap_or_else(|| {
            let cell = self.new_cell(bits);
            self.constants.insert(bits, cell);
            cell
        })
    }

    /// A cell that lasts to the end of the instruction.
    fn temporary(&mut self) -> At {
        if self.temporaries_used == self.temporaries.len() {
            let cell = self.new_cell(0);
            self.temporaries.push(cell);
        }
        self.temporaries_used += 1;
        self.temporaries[self.temporaries_used - 1]
    }

    fn snapshot(&mut self, from: At) -> At {
        let to = self.temporary();
        self.emit(Step::Copy { to, from });
        to
    }

    fn register(&mut self, reg: Reg) -> Operand {
        let mode = self.func[reg].mode();
        let first = self.registers[reg].unwrap_or_else(|| {
            let first = self.code.cells.len() as At;
            for _ in 0..cell_count(mode) {
                let cell = self.new_cell(0);
                self.code.registers.push((cell, lane_mode(mode)));
            }
            first
        });
        self.registers[reg] = Some(first);
        Operand { mode, cells: std::array::from_fn(|lane| first + lane as At) }
    }

    fn instruction(&mut self, id: InstId) {
        let (func, inst) = (self.func, &self.func[id]);
        self.inst = id;
        self.temporaries_used = 0;
        match &inst.kind {
            &InstKind::Set { dest: Dest::Reg(reg), src } if cell_count(func[src].mode) == 1 => {
                let to = self.register(reg).cells[0];
                let from = self.scalar_into(src, Some(to));
                if from != to {
                    self.emit(Step::Copy { to, from });
                }
            }
            &InstKind::Set { dest: dest @ Dest::Mem { .. }, src } => {
                let value = self.operand(src, LaneMask::ALL);
                self.write(dest, value);
            }
            &InstKind::Set { dest, src } => self.parallel(&[(dest, src)]),
            InstKind::Parallel(sets) => self.parallel(sets),
            InstKind::Call(call) if call.resumes => {
                let arguments = self.operands(call.arguments.iter().map(|argument| argument.value));
                self.act(Action::Resume(arguments[0]));
            }
            InstKind::Call(call) => {
                let action = Action::Call {
                    callee: self.scalar(call.callee),
                    arguments: self.operands(call.arguments.iter().map(|argument| argument.value)),
                    passing: call.arguments.iter().map(|argument| argument.passing).collect(),
                    results: call.results.iter().map(|&reg| self.register(reg)).collect(),
                    effects: call.effects,
                    must_tail: call.must_tail,
                };
                match &call.safepoint {
                    Some(roots) => self.safepoint(action, roots, inst.handler()),
                    None => self.call(action, inst.handler()),
                }
            }
            InstKind::Opaque(opaque) => {
                let inputs = self.operands(opaque.inputs.iter().copied());
                let outputs: Vec<Operand> = opaque.outputs.iter().map(|&dest| self.opaque_output(dest)).collect();
                let name = opaque.name.clone();
                self.act(Action::Opaque { name, inputs, outputs: outputs.clone(), effects: opaque.effects });
                opaque.outputs.iter().zip(outputs).for_each(|(&dest, value)| self.write(dest, value));
            }
            &InstKind::Frame(op) => {
                let action = match op {
                    FrameOp::Allocate { dest, size, align } => {
                        Action::Allocate { size: self.scalar(size), to: self.register(dest).cells[0], align }
                    }
                    FrameOp::Save(dest) => Action::Save(self.register(dest).cells[0]),
                    FrameOp::Restore(mark) => Action::Restore(self.scalar(mark)),
                    FrameOp::VaStart(list) => Action::VaStart(self.scalar(list)),
                };
                self.act(action);
            }
            _ => return self.terminator(inst),
        }
        self.clobber(inst);
    }

    fn call(&mut self, call: Action, handler: Option<&Handler>) {
        let Some(handler) = handler else { return self.act(call) };
        // They start as a return leaves them.
        let cells = [self.constant(0), self.poison, self.poison].map(|from| self.snapshot(from));
        self.code.handlers.insert(self.code.steps.len(), cells);
        self.act(call);
        for (reg, from) in handler.regs().into_iter().zip(cells) {
            let to = self.register(reg).cells[0];
            self.emit(Step::Copy { to, from });
        }
    }

    fn safepoint(&mut self, call: Action, roots: &[Root], handler: Option<&Handler>) {
        let mut cells = Vec::new();
        for root in roots {
            let before = self.scalar(root.before);
            cells.push(self.snapshot(before));
        }
        self.code.roots.insert(self.code.actions.len() as u32, cells.clone());
        self.call(call, handler);
        for (root, from) in roots.iter().zip(cells) {
            let to = self.register(root.after).cells[0];
            self.emit(Step::Copy { to, from });
        }
    }

    /// An opaque write to the low bits of a register has no stated width; it is taken as one byte.
    fn opaque_output(&mut self, dest: Dest) -> Operand {
        let mode = match dest {
            Dest::Reg(reg) | Dest::Lanes { reg, .. } => self.func[reg].mode(),
            Dest::Low(_) | Dest::Mem { .. } => Mode::I8,
        };
        let cells: Vec<At> = (0..cell_count(mode)).map(|_| self.temporary()).collect();
        Operand::new(mode, &cells)
    }

    /// Poisons what the instruction clobbers and does not set.
    fn clobber(&mut self, inst: &Inst) {
        for &reg in &self.func[inst.clobbers] {
            let mut lanes = LaneMask::of(self.func[reg].mode());
            self.func.for_each_def(inst, |set, written| lanes = if set == reg { lanes & !written } else { lanes });
            for lane in cells_of(self.func[reg].mode(), lanes) {
                let to = self.register(reg).cells[lane];
                self.emit(Step::Copy { to, from: self.poison });
            }
        }
    }

    fn terminator(&mut self, inst: &Inst) {
        let func = self.func;
        let input = |decoder: &mut Self, tree| {
            let cell = decoder.scalar(tree);
            if func[inst.clobbers].is_empty() { cell } else { decoder.snapshot(cell) }
        };
        let step = match &inst.kind {
            &InstKind::Jump(target) => Step::Jump(self.numbers[target]),
            &InstKind::Branch { condition, targets, .. } => {
                let (expr, targets) = (func[condition], targets.map(|target| self.numbers[target]));
                match (expr.op, expr.operands()) {
                    (Op::Cmp(cond), &[a, b]) if !cond.is_float() => {
                        Step::Branch { cond, mode: func[a].mode, a: input(self, a), b: input(self, b), targets }
                    }
                    _ => {
                        let (a, b) = (input(self, condition), self.constant(0));
                        Step::Branch { cond: Cond::Ne, mode: expr.mode, a, b, targets }
                    }
                }
            }
            InstKind::Switch(switch) => {
                let mode = func[switch.value].mode;
                let table = self.table(switch.cases.iter().map(|&(value, target)| (mode.unsigned(value), target)));
                Step::Dispatch { value: input(self, switch.value), table, default: Some(self.numbers[switch.default]) }
            }
            InstKind::Table { index, targets } => {
                let table = self.table((0..).zip(targets.iter().copied()));
                Step::Dispatch { value: input(self, *index), table, default: None }
            }
            InstKind::IndirectJump { address, targets } => {
                let addresses = self.addresses;
                let table = self.table(targets.iter().filter_map(|&to| Some((addresses[func[to].label?], to))));
                Step::Dispatch { value: input(self, *address), table, default: None }
            }
            InstKind::Return(values) => {
                let values = self.operands(values.iter().copied());
                return self.act(Action::Return(values));
            }
            _ => Step::Unreachable,
        };
        self.clobber(inst);
        self.emit(step);
    }

    fn table(&mut self, entries: impl Iterator<Item = (u64, BlockId)>) -> u32 {
        let mut table: Vec<_> = entries.map(|(value, target)| (value, self.numbers[target])).collect();
        table.sort_unstable();
        self.code.tables.push(table);
        self.code.tables.len() as u32 - 1
    }

    /// Reads everything before it writes any register. The store goes first for that reason.
    fn parallel(&mut self, sets: &[(Dest, ExprId)]) {
        let mut writes = Vec::with_capacity(sets.len());
        for &(dest, src) in sets {
            let wanted = if let Dest::Lanes { mask, .. } = dest { mask } else { LaneMask::of(self.func[src].mode) };
            let mut value = self.operand(src, wanted);
            cells_of(value.mode, wanted).for_each(|lane| value.cells[lane] = self.snapshot(value.cells[lane]));
            writes.push((dest, value));
        }
        writes.sort_by_key(|(dest, _)| dest.reg().is_some());
        writes.into_iter().for_each(|(dest, value)| self.write(dest, value));
    }

    fn write(&mut self, dest: Dest, value: Operand) {
        let (reg, mask, saturate) = match dest {
            Dest::Reg(reg) => (reg, LaneMask::of(value.mode), false),
            Dest::Lanes { reg, mask, saturate } => (reg, mask, saturate),
            Dest::Low(reg) => {
                let to = self.register(reg).cells[0];
                return self.emit(Step::SetLow { to, from: value.cells[0], mode: value.mode });
            }
            Dest::Mem { address, mem } if value.mode.is_simd() => return self.store_elements(address, mem, value),
            Dest::Mem { address, mem } => {
                let place = self.place(address, mem, value.mode);
                for lane in 0..value.mode.lanes() {
                    self.emit(Step::Store { from: value.cells[lane as usize], place: place.lane(lane) });
                }
                return;
            }
        };
        let cells = self.register(reg).cells;
        for lane in cells_of(value.mode, mask) {
            let (to, from) = (cells[lane], value.cells[lane]);
            self.emit(if saturate { Step::Saturate { to, from } } else { Step::Copy { to, from } });
        }
    }

    fn place(&mut self, address: ExprId, mem: MemId, mode: Mode) -> Place {
        let (base, offset) = match self.func.split_offset(address) {
            (base, offset) if self.func[address].flags.is_empty() && offset.unsigned_abs() < 1 << 30 => (base, offset),
            _ => (address, 0),
        };
        let (base, volatile) = (self.scalar(base), self.func[mem].volatile);
        Place { base, offset: offset as i32, mode: lane_mode(mode), volatile, continues: false, within: 0, mem }
    }

    fn operands(&mut self, trees: impl Iterator<Item = ExprId>) -> Vec<Operand> {
        trees.map(|tree| self.operand(tree, LaneMask::ALL)).collect()
    }

    fn operand(&mut self, tree: ExprId, wanted: LaneMask) -> Operand {
        let mode = self.func[tree].mode;
        match mode {
            Mode::V4F32 => Operand::new(mode, &self.vector(tree, wanted)),
            _ => Operand::new(mode, &self.elements(tree)),
        }
    }

    fn scalar(&mut self, tree: ExprId) -> At {
        self.scalar_into(tree, None)
    }

    /// The cell that holds a scalar tree: `to`, if that is given and a step is needed.
    fn scalar_into(&mut self, tree: ExprId, to: Option<At>) -> At {
        let expr = self.func[tree];
        match expr.op {
            Op::Reg(reg) => self.register(reg).cells[0],
            Op::Int(value) => self.constant(expr.mode.unsigned(value)),
            Op::Float(bits) => self.constant(bits),
            Op::Symbol(symbol) => self.constant(self.addresses[symbol] & expr.mode.mask()),
            Op::Pool(pool) => self.constant(self.pools[pool.index()] & expr.mode.mask()),
            Op::Slot(slot) => {
                let cell = self.code.slots[slot].unwrap_or_else(|| self.new_cell(0));
                *self.code.slots[slot].insert(cell)
            }
            Op::Extract(lane) => self.vector(expr.operand(0), LaneMask::single(lane))[lane as usize & 3],
            Op::Load(mem) => {
                let place = self.place(expr.operand(0), mem, expr.mode);
                let to = to.unwrap_or_else(|| self.temporary());
                self.emit(if self.func[mem].speculative {
                    Step::LoadAround { to, place }
                } else if self.func[mem].poll.is_some() {
                    Step::Poll { to, place }
                } else {
                    Step::Load { to, place }
                });
                to
            }
            op if op.is_simd_only() => self.operation_by_elements(tree)[0],
            op => {
                let mut operands = [0; 3];
                for (cell, &operand) in operands.iter_mut().zip(expr.operands()) {
                    *cell = self.scalar(operand);
                }
                self.apply(op, expr.flags, [expr.mode, self.func[expr.operand(0)].mode], operands, to)
            }
        }
    }

    /// One scalar operation; `modes` are those of its result and its first operand.
    fn apply(&mut self, op: Op, flags: Flags, [mode, from]: [Mode; 2], operands: [At; 3], to: Option<At>) -> At {
        let to = to.unwrap_or_else(|| self.temporary());
        let [a, b, c] = operands;
        self.emit(match op {
            Op::Add if Flags::NSW.contains(flags) => Step::Add { to, a, b, mode, nsw: !flags.is_empty() },
            Op::Select => Step::Select { to, condition: a, arms: [b, c] },
            Op::Freeze => Step::Freeze { to, from: a, mode },
            _ => Step::Eval { to, operands, arity: op.arity() as u8, op, flags, mode, from },
        });
        to
    }

    fn apply_to_lane(&mut self, op: Op, flags: Flags, operands: [At; 3]) -> At {
        self.apply(op, flags, [Mode::F32; 2], operands, None)
    }

    /// The cells that hold the `wanted` lanes of a four-lane tree.
    fn vector(&mut self, tree: ExprId, wanted: LaneMask) -> [At; 4] {
        let expr = self.func[tree];
        match expr.op {
            Op::Reg(reg) => std::array::from_fn(|lane| self.register(reg).cells[lane]),
            Op::Vector(id) => self.func.vector_lanes(id).map(|lane| self.constant(lane.to_bits().into())),
            Op::Splat => [self.scalar(expr.operand(0)); 4],
            Op::Swizzle(swizzle) => self.swizzle(swizzle, expr.operand(0), wanted),
            Op::Load(mem) => {
                let place = self.place(expr.operand(0), mem, expr.mode);
                [0, 1, 2, 3].map(|lane| {
                    let to = self.temporary();
                    self.emit(Step::Load { to, place: place.lane(lane) });
                    to
                })
            }
            Op::Dot3 | Op::Dot4 => {
                let lanes = if expr.op == Op::Dot3 { LaneMask::XYZ } else { LaneMask::ALL };
                let [a, b] = [0, 1].map(|index| self.vector(expr.operand(index), lanes));
                let mut sum = self.apply_to_lane(Op::FMul, expr.flags, [a[0], b[0], 0]);
                for lane in lanes.iter().skip(1).map(usize::from) {
                    sum = self.apply_to_lane(Op::Mad, expr.flags, [a[lane], b[lane], sum]);
                }
                [sum; 4]
            }
            op => {
                let mut operands = [[0; 4]; 3];
                for (cells, &operand) in operands.iter_mut().zip(expr.operands()) {
                    cells.copy_from_slice(&self.operand(operand, wanted).cells[..4]);
                }
                let mut cells = [self.poison; 4];
                for lane in wanted.iter().map(usize::from) {
                    cells[lane] = self.apply_to_lane(op, expr.flags, operands.map(|cells| cells[lane]));
                }
                cells
            }
        }
    }

    fn swizzle(&mut self, swizzle: Swizzle, operand: ExprId, wanted: LaneMask) -> [At; 4] {
        let source = self.vector(operand, swizzle.reads(wanted));
        let mut cells = [self.poison; 4];
        for lane in wanted.iter() {
            let mut cell = match swizzle.lanes[lane as usize] {
                Lane::Zero => self.constant(0),
                Lane::One => self.constant(1f32.to_bits().into()),
                Lane::Half => self.constant(0.5f32.to_bits().into()),
                picked => source[picked as usize],
            };
            for (op, lanes) in [(Op::FAbs, swizzle.absolute), (Op::FNeg, swizzle.negate)] {
                if lanes.contains(lane) {
                    cell = self.apply_to_lane(op, Flags::NONE, [cell, 0, 0]);
                }
            }
            cells[lane as usize] = cell;
        }
        cells
    }
}
