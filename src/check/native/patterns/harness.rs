//! Wraps a sample of a pattern in a function that runs it on a table of values.
//!
//! ```text
//! loop:  %a = load [%row]              the operands
//!        %b = load [%row + 8]
//!        %r = add %a, (shl %b, 3)      the sample
//!        store [%row + 16], %r
//!        %row = add %row, 24
//!        branch (ne %row, %end), loop, done
//! ```
//!
//! The function is built as selected, so the backend meets the sample just as it is written.

use super::values::{COUNT, Column, Role};
use crate::rtl::{
    BlockId, Cond, Data, Expr, ExprId, Function, Globals, Inst, InstKind, Linkage, Mem, Mode, Module, Op, Param, Reg,
    Symbol, SymbolKind, verify,
};
use crate::target::{Action, Sample, Target, Tree, TreeKind};

const PAGE: usize = 4096;
/// A datum or slot has room for a pair of the widest accesses at this offset.
const OFFSET: i64 = 32;
const OBJECT_SIZE: u64 = 128;
/// Each row starts as this, so that narrow integers have noise above them.
const FILLER: u8 = 0xa7;

/// A function of one argument, and the table that this must point to.
pub(super) struct Harness {
    pub(super) module: Module,
    pub(super) table: Vec<u8>,
    /// The sample's instruction, or the first of a pair.
    pub(super) inst: Inst,
}

/// An operand that is read from the table.
#[derive(Clone, Copy)]
struct Field {
    offset: i64,
    mode: Mode,
    role: Role,
    /// `None` for the memory that the sample accesses.
    reg: Option<Reg>,
    is_tied: bool,
}

/// The memory that the sample accesses.
#[derive(Clone, Copy)]
struct Cell {
    address: ExprId,
    field: Field,
    /// Whether it is in a datum or a slot, and so is copied from the table and back.
    is_elsewhere: bool,
}

struct Builder {
    globals: Globals,
    func: Function,
    block: BlockId,
    row: Reg,
    row_size: i64,
    fields: Vec<Field>,
    cell: Option<Cell>,
    /// How many neighbouring values the sample accesses.
    accesses: i64,
    /// The letters of the shape that is being built.
    names: Vec<(u8, ExprId)>,
    constant: Option<(Mode, i64)>,
    offsets_thread_locals: bool,
}

/// `None` if the sample is no valid RTL, or has an address that cannot be aimed at anything.
///
/// With `keeps_operands` they live on, as do the flags of an earlier comparison, and a branch is laid out the other way
/// round. Without it they die, so the result may take their registers.
pub(super) fn harness(target: &Target, sample: &Sample, keeps_operands: bool) -> Option<Harness> {
    let mut globals = Globals::default();
    let mut func = Function::new(globals.declare(Symbol::new("sample", SymbolKind::Function)));
    let [entry, header, body] = [(); 3].map(|()| func.new_block());
    let [row, end] = ["row", "end"].map(|name| func.named_reg(Mode::I64, name));
    func.signature.params.push(Param::new(row));
    let accesses = sample.len() as i64;
    let (fields, names) = Default::default();
    let mut builder = Builder {
        globals,
        func,
        block: body,
        row,
        row_size: 0,
        fields,
        cell: None,
        accesses,
        names,
        constant: None,
        offsets_thread_locals: target.grammar.offsets_thread_locals,
    };

    let insts =
        sample.iter().map(|action| builder.instruction(action, keeps_operands)).collect::<Option<Vec<Inst>>>()?;
    builder.perform(target, &insts, end, keeps_operands);
    let size = builder.close([entry, header, body], end);
    let table = builder.table(size);
    builder.func.selected = true;
    let module = Module { globals: builder.globals, functions: vec![builder.func] };
    verify(&module).ok()?;
    let func = &module.functions[0];
    let is_legal = func.all_insts().all(|(_, id)| target.is_legal(func, &module.globals, &func[id]));
    is_legal.then(|| Harness { table, inst: insts[0].clone(), module })
}

/// The sample.
impl Builder {
    fn instruction(&mut self, action: &Action<Tree>, is_true_rare: bool) -> Option<Inst> {
        Some(match action {
            Action::Value(tree) => {
                let value = self.tree(tree, Role::Any)?;
                if self.names_object(value) {
                    self.aim(value, Mode::I64, Role::Any)?;
                }
                Inst::set(self.func.new_reg(tree.mode), value)
            }
            Action::Store(address, value) => {
                let address = self.address(address, value.mode, Role::Any)?;
                Inst::store(address, self.func.intern_mem(Mem::default()), self.tree(value, Role::Any)?)
            }
            Action::Branch(condition) => {
                let weights = Some(if is_true_rare { [1, 9] } else { [9, 1] });
                let condition = self.tree(condition, Role::Any)?;
                InstKind::Branch { condition, targets: [(); 2].map(|()| self.func.new_block()), weights }.into()
            }
            Action::Table(index) => {
                let index = self.tree(index, Role::Below(3))?;
                InstKind::Table { index, targets: [(); 3].map(|()| self.func.new_block()).into() }.into()
            }
            Action::Goto(address) => {
                let choice = self.tree(address, Role::Below(2)).filter(|&choice| self.func[choice].is_leaf())?;
                let targets = [(); 2].map(|()| self.func.new_block());
                let [first, second] = [0, 1].map(|index| self.label(targets[index], index));
                let chosen = self.func.select(choice, first, second);
                let address = self.compute(chosen);
                InstKind::IndirectJump { address, targets: targets.into() }.into()
            }
        })
    }

    fn label(&mut self, block: BlockId, number: usize) -> ExprId {
        let mut label = Symbol::new(format!("label{number}"), SymbolKind::Label);
        label.linkage = Linkage::Internal;
        let label = *self.func[block].label.insert(self.globals.declare(label));
        let address = self.func.symbol_address(Mode::I64, label);
        self.compute(address)
    }

    fn tree(&mut self, tree: &Tree, role: Role) -> Option<ExprId> {
        let mode = tree.mode;
        let built = match tree.kind {
            TreeKind::Op(Op::Load(_), ref operands) => {
                let address = self.address(&operands[0], mode, role)?;
                self.func.load(mode, address, Mem::default())
            }
            TreeKind::Op(op, ref operands) => {
                let built = operands.iter().enumerate();
                let built = built.map(|(place, each)| self.tree(each, role.of_operand(op, place, [mode, each.mode])));
                let operands = built.collect::<Option<Vec<ExprId>>>()?;
                self.func.intern(Expr::new(op, mode, &operands))
            }
            TreeKind::Register { is_tied } => {
                let (reg, offset) = (self.func.new_reg(mode), self.reserve(mode.bytes().into()));
                self.fields.push(Field { offset, mode, role, reg: Some(reg), is_tied });
                self.func.reg(reg)
            }
            TreeKind::Constant(value) => {
                if role == Role::Any {
                    self.constant = Some((mode.element(), value));
                }
                self.func.constant(mode, value as u64)
            }
            TreeKind::Elements => {
                let (column, lanes) = (Column::new(mode.element(), role, 1, None), mode.count() as usize);
                // No row of the table is so far on, and with a step of five no two neighbours are alike.
                let bits: Vec<u64> = (0..lanes).map(|lane| column.bits(COUNT * COUNT, 5 * lane + 3, lanes)).collect();
                self.func.elements(mode, &bits)
            }
            TreeKind::Symbol { is_near, thread_local } => {
                let mut symbol = Symbol::new("datum", SymbolKind::Data(Data::zeroed(OBJECT_SIZE, OFFSET as u32)));
                (symbol.dso_local, symbol.thread_local) = (is_near, thread_local);
                let address = self.func.symbol_address(mode, self.globals.declare(symbol));
                let takes_offset = is_near && (!thread_local || self.offsets_thread_locals);
                self.func.with_offset(address, if takes_offset { OFFSET } else { 0 })
            }
            TreeKind::Slot => {
                let slot = self.func.new_slot(OBJECT_SIZE, 16);
                let address = self.func.slot_address(mode, slot);
                self.func.with_offset(address, OFFSET)
            }
            TreeKind::Form(_, ref inner) => {
                let outer = std::mem::take(&mut self.names);
                let built = self.tree(inner, role)?;
                self.names = outer;
                built
            }
            TreeKind::Same => self.names.iter().find(|named| named.0 == tree.name)?.1,
            TreeKind::Next => {
                let cell = self.cell?;
                let (base, offset) = self.func.split_offset(cell.address);
                self.func.with_offset(base, offset + i64::from(cell.field.mode.bytes()))
            }
        };
        self.names.push((tree.name, built));
        (self.func[built].mode == mode).then_some(built)
    }

    fn address(&mut self, tree: &Tree, access: Mode, role: Role) -> Option<ExprId> {
        let address = self.tree(tree, Role::Any)?;
        if !matches!(tree.kind, TreeKind::Same | TreeKind::Next) {
            self.aim(self.func.split_mask(address).map_or(address, |(plain, _)| plain), access, role)?;
        }
        Some(address)
    }

    /// Makes an address lead to a field of the row. A register that is a term of its sum makes up for all the rest,
    /// so indexes and offsets can have any value.
    fn aim(&mut self, address: ExprId, mode: Mode, role: Role) -> Option<()> {
        let offset = self.reserve(self.accesses * i64::from(mode.bytes()));
        let (field, term) = (Field { offset, mode, role, reg: None, is_tied: false }, self.register_term(address));
        if self.cell.replace(Cell { address, field, is_elsewhere: term.is_none() }).is_some() {
            return None;
        }
        self.fields.push(field);
        let Some(term) = term else {
            let is_fixed = !self.func.has_register(address) && self.names_object(address);
            return is_fixed.then(|| self.copy_cell(true));
        };
        self.fields.retain(|field| field.reg != Some(term));
        let zero = self.func.int(Mode::I64, 0);
        let rest = self.func.substitute(address, &mut |reg| (reg == term).then_some(zero));
        let (rest, wanted) = (self.flattened(rest), self.field_address(offset));
        let wanted = self.compute(wanted);
        let difference = self.func.binary(Op::Sub, wanted, rest);
        self.push(Inst::set(term, difference));
        Some(())
    }

    fn register_term(&self, sum: ExprId) -> Option<Reg> {
        match self.func[sum].op {
            Op::Reg(reg) => Some(reg),
            Op::Add => self.func[sum].operands().iter().find_map(|&term| self.register_term(term)),
            _ => None,
        }
    }

    /// Whether a tree is made from the address of a datum or a slot, which differs from the interpreter's.
    fn names_object(&self, tree: ExprId) -> bool {
        match self.func[tree].op {
            Op::Symbol(_) | Op::Slot(_) => true,
            Op::Load(_) => false,
            _ => self.func[tree].operands().iter().any(|&operand| self.names_object(operand)),
        }
    }

    /// Runs the sample's instructions, and stores all that shows what they did.
    fn perform(&mut self, target: &Target, insts: &[Inst], end: Reg, keeps_operands: bool) {
        let goes_on = self.func.cmp(Cond::Ltu, self.func.reg(self.row), self.func.reg(end));
        let mut shown = Vec::new();
        if keeps_operands {
            shown.push(self.compute(goes_on));
        }
        insts.iter().filter(|inst| !inst.is_terminator()).for_each(|inst| self.push(inst.clone()));
        let results: Vec<(Reg, ExprId)> = insts.iter().filter_map(Inst::as_set).collect();
        // The backend leaves out these comparisons if the pattern says that the flags hold them already.
        if keeps_operands {
            shown.push(self.compute(goes_on));
        } else if let [(result, value)] = results[..]
            && self.func[result].mode().is_int()
            && !self.names_object(value)
            && !insts[0].is_terminator()
        {
            let zero = self.func.int(self.func[result].mode(), 0);
            for cond in [Cond::Eq, Cond::Lt] {
                let test = self.func.cmp(cond, self.func.reg(result), zero);
                if target.is_legal(&self.func, &self.globals, &Inst::set(end, test)) {
                    shown.push(self.compute(test));
                }
            }
        }
        if insts[0].is_terminator() {
            self.follow(&insts[0]);
        }
        for (result, value) in results {
            shown.extend(self.views(result, value));
        }
        let kept = self.fields.iter().filter(|field| keeps_operands && !field.is_tied).filter_map(|field| field.reg);
        shown.extend(kept.map(|reg| self.func.reg(reg)));
        self.copy_cell(false);
        for value in shown {
            let offset = self.reserve(self.func[value].mode.bytes().into());
            let address = self.field_address(offset);
            self.store(address, value);
        }
    }

    /// Ends the block with a jump whose ways each store their number.
    fn follow(&mut self, jump: &Inst) {
        let (join, offset, mut ways) = (self.func.new_block(), self.reserve(8), Vec::new());
        jump.for_each_target(|way| ways.push(way));
        self.push(jump.clone());
        for (number, way) in (1..).zip(ways) {
            self.block = way;
            let (number, address) = (self.func.int(Mode::I64, number), self.field_address(offset));
            let number = self.compute(number);
            self.store(address, number);
            self.push(Inst::jump(join));
        }
        self.block = join;
    }

    /// What shows a result. The backend drops an extension if the pattern should have left the upper bits so.
    fn views(&mut self, result: Reg, value: ExprId) -> Vec<ExprId> {
        let (mode, result) = (self.func[result].mode(), self.func.reg(result));
        let views = if self.names_object(value) {
            vec![self.func.load(Mode::I64, result, Mem::default())]
        } else if mode < Mode::I64 {
            [Op::ZExt, Op::SExt].map(|op| self.func.convert(op, Mode::I64, result)).to_vec()
        } else {
            return vec![result];
        };
        views.into_iter().map(|view| self.compute(view)).collect()
    }
}

/// The loop and its table.
impl Builder {
    fn push(&mut self, inst: Inst) {
        self.func.push(self.block, inst);
    }

    fn compute(&mut self, tree: ExprId) -> ExprId {
        let reg = self.func.new_reg(self.func[tree].mode);
        self.push(Inst::set(reg, tree));
        self.func.reg(reg)
    }

    /// Computes a tree one operation at a time, on registers, as every machine can.
    fn flattened(&mut self, tree: ExprId) -> ExprId {
        let mut expr = self.func[tree];
        expr.operands_mut().iter_mut().for_each(|operand| *operand = self.flattened(*operand));
        let flat = self.func.intern(expr);
        self.compute(flat)
    }

    fn store(&mut self, address: ExprId, value: ExprId) {
        let mem = self.func.intern_mem(Mem::default());
        self.push(Inst::store(address, mem, value));
    }

    fn reserve(&mut self, bytes: i64) -> i64 {
        let offset = self.row_size;
        self.row_size += (bytes + 7) & !7;
        offset
    }

    fn field_address(&mut self, offset: i64) -> ExprId {
        self.func.with_offset(self.func.reg(self.row), offset)
    }

    /// Copies the values that the sample accesses from the row to their datum or slot, or back.
    fn copy_cell(&mut self, is_outward: bool) {
        let Some(Cell { address, field, is_elsewhere: true }) = self.cell else { return };
        let base = self.compute(address);
        for offset in (0..self.accesses).map(|index| index * i64::from(field.mode.bytes())) {
            let ends = [self.field_address(field.offset + offset), self.func.with_offset(base, offset)];
            let load = self.func.load(field.mode, ends[usize::from(!is_outward)], Mem::default());
            let value = self.compute(load);
            self.store(ends[usize::from(is_outward)], value);
        }
    }

    /// Enough for any two operands to take every pair of their values, in some element.
    fn trips(&self) -> usize {
        let lanes = self.fields.iter().map(|field| field.mode.count() as usize).max().unwrap_or(1);
        if self.fields.len() > 1 { (COUNT * COUNT).div_ceil(lanes).max(COUNT) } else { COUNT }
    }

    /// Adds the latch, the entry, and a header that loads the operands. Returns the size of the table.
    fn close(&mut self, [entry, header, body]: [BlockId; 3], end: Reg) -> usize {
        let (row, done) = (self.func.reg(self.row), self.func.new_block());
        let (next, goes_on) = (self.field_address(self.row_size), self.func.cmp(Cond::Ne, row, self.func.reg(end)));
        self.push(Inst::set(self.row, next));
        self.push(Inst::branch(goes_on, header, done));
        self.func.push(done, InstKind::Return(Box::default()).into());

        self.block = entry;
        let size = self.row_size * self.trips() as i64;
        let length = self.func.int(Mode::I64, size);
        let length = self.compute(length);
        let sum = self.func.binary(Op::Add, row, length);
        self.push(Inst::set(end, sum));
        self.push(Inst::jump(header));

        self.block = header;
        for Field { offset, mode, reg, .. } in self.fields.clone() {
            let Some(reg) = reg else { continue };
            let address = self.field_address(offset);
            let mut value = self.func.load(mode.max(Mode::I64), address, Mem::default());
            if mode < Mode::I64 {
                let wide = self.compute(value);
                value = self.func.convert(Op::Trunc, mode, wide);
            }
            self.push(Inst::set(reg, value));
        }
        self.push(Inst::jump(body));
        size as usize
    }

    fn table(&self, size: usize) -> Vec<u8> {
        let mut table = vec![FILLER; size.next_multiple_of(PAGE)];
        for (number, field) in self.fields.iter().enumerate() {
            let element = field.mode.element();
            let constant = self.constant.filter(|constant| constant.0 == element).map(|constant| constant.1);
            let (column, width) = (Column::new(element, field.role, number, constant), element.bytes() as usize);
            let lanes = field.mode.count() as usize * if field.reg.is_none() { self.accesses as usize } else { 1 };
            for (trip, row) in table[..size].chunks_mut(self.row_size as usize).enumerate() {
                for (lane, bytes) in row[field.offset as usize..].chunks_mut(width).take(lanes).enumerate() {
                    bytes.copy_from_slice(&column.bits(trip, lane, lanes).to_le_bytes()[..width]);
                }
            }
        }
        table
    }
}
