//! The memory of a generated function, and statements that use it.

use super::Generator;
use super::expr::ANY;
use crate::rtl::{AliasType, Cond, Data, ExprId, Flags, Mem, Mode, Object, Op, TypeTag};

/// The most bytes in an element.
const WIDEST: i64 = 8;
/// Data have room for indexes this far on either side of their base.
const REACH: i64 = 256;

/// Elements of one mode, with facts that are true of them.
#[derive(Clone, Copy)]
pub(super) struct Array {
    pub(super) base: ExprId,
    pub(super) mode: Mode,
    pub(super) mem: Mem,
    /// Only this many elements from `base` on exist, a power of two; `None` for plenty on each side.
    pub(super) length: Option<i64>,
}

impl Generator<'_> {
    pub(super) fn declare_memory(&mut self) {
        let tags = self.type_tags();
        let states_objects = self.random.percent(75);
        let facts = |mode: Mode, object| Mem {
            align: mode.bytes().min(4),
            object: if states_objects { object } else { Object::Unknown },
            type_tag: tags.map(|tags| tags[mode as usize]),
            ..Mem::default()
        };
        let shared = self.element_mode();
        // `p` and `q` may overlap. Another width in the same bytes rules out type tags.
        let other = if tags.is_none() && shared.is_int() && self.random.percent(30) {
            self.random.pick(&self.ints)
        } else {
            shared
        };
        let own = self.element_mode();
        for (name, mode) in [("p", shared), ("q", other), ("r", own)] {
            let index = self.func.signature.params.len();
            let reg = self.param(self.pointer, name);
            let (mut mem, base) = (facts(mode, Object::Argument(index as u32)), self.func.reg(reg));
            let param = &mut self.func.signature.params[index];
            param.dereferenceable = if self.random.percent(30) { 16 } else { 0 };
            if name == "r" {
                param.no_alias = true;
                mem.private = states_objects && self.random.percent(40);
                mem.read_only = !mem.private && self.random.percent(30);
            }
            self.arrays.push(Array { base, mode, mem, length: None });
            let base = self.func.with_offset(base, i64::from(mode.bytes()) * self.random.between(0, 2));
            self.cells.push(Array { base, mode, mem, length: Some(1) });
        }
        self.nullable = Some(self.param(self.pointer, "maybe"));
        self.func.signature.params.last_mut().into_iter().for_each(|param| param.no_alias = true);

        let mode = self.element_mode();
        let array = self.data("array", mode, 2 * REACH * WIDEST, |_| {});
        let middle = self.func.with_offset(array.base, REACH * WIDEST);
        self.arrays.push(Array { base: middle, mem: facts(mode, array.mem.object), length: None, ..array });
        let mut table = self.data("table", Mode::I32, 32, |data| {
            data.constant = true;
            data.bytes = [3i32, 1, 4, -1, 5, 0, 2, 6].iter().flat_map(|entry| entry.to_le_bytes()).collect();
        });
        table.mem.read_only = self.random.percent(50);
        self.arrays.push(Array { length: Some(8), ..table });
        let cell = self.data("cell", Mode::I32, 4, |_| {});
        self.cells.push(Array { mem: facts(Mode::I32, cell.mem.object), ..cell });
        let hidden = self.hidden_cell();
        self.cells.push(hidden);
        if self.random.percent(40) {
            self.declare_slot();
        }
    }

    /// A cell that only this module can reach.
    pub(super) fn hidden_cell(&mut self) -> Array {
        self.data("hidden", Mode::I32, 4, |data| data.unescaped = true)
    }

    /// A tag for each mode, or none at all.
    fn type_tags(&mut self) -> Option<[TypeTag; Mode::ALL.len()]> {
        self.random.percent(40).then(|| {
            let root = self.globals.add_type(AliasType::new("root", Vec::new()));
            let byte = self.globals.add_type(AliasType::new("char", vec![(0, root)]));
            let mut own = |mode: Mode| self.globals.add_type(AliasType::new(mode.name(), vec![(0, byte)]));
            std::array::from_fn(|index| {
                let id = if (1..=Mode::F64 as usize).contains(&index) { own(Mode::ALL[index]) } else { byte };
                TypeTag { base: id, access: id, offset: 0 }
            })
        })
    }

    fn element_mode(&mut self) -> Mode {
        let is_float = !self.floats.is_empty() && self.random.percent(20);
        self.random.pick(if is_float { &self.floats } else { &self.ints })
    }

    fn data(&mut self, name: &str, mode: Mode, size: i64, adjust: fn(&mut Data)) -> Array {
        let mut data = Data::zeroed(size as u64, 8);
        adjust(&mut data);
        let symbol = self.datum(name, data);
        let mem = Mem { align: mode.bytes(), object: Object::Symbol(symbol), ..Mem::default() };
        Array { base: self.func.symbol_address(self.pointer, symbol), mode, mem, length: Some(1) }
    }

    fn declare_slot(&mut self) {
        let slot = self.func.new_slot(16, 4);
        let mem = Mem { align: 4, object: Object::Slot(slot), private: self.random.percent(50), ..Mem::default() };
        let array = Array { base: self.func.slot_address(self.pointer, slot), mode: Mode::I32, mem, length: Some(4) };
        for index in 0..4 {
            let (address, value) = (self.func.with_offset(array.base, 4 * index), self.leaf(Mode::I32, 0));
            self.store(address, mem, value);
        }
        self.arrays.push(array);
        self.cells.push(Array { length: Some(1), ..array });
    }

    /// A small index: a counter or an argument, alone or as C would combine them.
    pub(super) fn index(&mut self, within: usize) -> ExprId {
        let depth = self.depth().min(within);
        let innermost =
            self.find(|known, _| known.is_index && known.varies_at == depth).filter(|_| self.random.percent(85));
        let Some(index) = innermost.or_else(|| self.find(|known, _| known.is_index && known.varies_at <= within))
        else {
            return self.func.int(Mode::I32, 0);
        };
        let mode = self.func[index].mode;
        if mode < Mode::I32 {
            return index;
        }
        let flags = if self.random.percent(85) { Flags::NSW } else { Flags::NONE };
        let (small, other) = (
            self.func.int(mode, self.random.between(-2, 4)),
            self.find(|known, expr| known.is_index && known.varies_at < depth && expr.mode == mode),
        );
        match (self.random.below(10), other) {
            (0 | 1, _) => self.func.flagged(Op::Add, flags, index, small),
            (2, _) => self.func.flagged(Op::Mul, flags, index, small),
            (3, Some(other)) => self.func.flagged(Op::Sub, flags, other, index),
            (4, Some(other)) => {
                let row = self.func.flagged(Op::Mul, flags, other, small);
                self.func.flagged(Op::Add, flags, row, index)
            }
            (5, Some(other)) => self.func.flagged(Op::Mul, flags, index, other),
            _ => index,
        }
    }

    /// The address of the element at an index, which is signed unless `unsigned`.
    pub(super) fn element_at(&mut self, array: Array, index: ExprId, unsigned: bool) -> ExprId {
        let op = if unsigned { Op::ZExt } else { Op::SExt };
        let mode = self.func[index].mode;
        let mut offset = index;
        if mode != self.pointer {
            offset = self.func.convert(if mode < self.pointer { op } else { Op::Trunc }, self.pointer, index);
        }
        let size = i64::from(array.mode.bytes());
        if size > 1 {
            let (op, by) = if self.random.percent(50) { (Op::Mul, size) } else { (Op::Shl, size.ilog2().into()) };
            let (by, flags) = (self.func.int(self.pointer, by), self.random.pick(&[Flags::NONE, Flags::NSW]));
            offset = self.func.flagged(op, flags, offset, by);
        }
        self.func.binary(Op::Add, array.base, offset)
    }

    fn element(&mut self, array: Array, within: usize) -> ExprId {
        if array.length == Some(1) {
            return array.base;
        }
        if array.length.is_none() && self.random.percent(85) {
            let index = self.index(within);
            let unsigned = self.func[index].mode == Mode::I8 && self.random.percent(60);
            return self.element_at(array, index, unsigned);
        }
        let any = self.register(Mode::I32, within);
        let masked = self.func.binary_int(Op::And, any, array.length.unwrap_or(8) - 1);
        let unsigned = self.random.percent(50);
        self.element_at(array, masked, unsigned)
    }

    /// One of the arrays, or of the cells; those that walks have added last are likeliest.
    pub(super) fn place(&mut self, cell: bool, writable: bool) -> Array {
        let list = if cell { &self.cells } else { &self.arrays };
        let is_table = |array: &Array| array.length == Some(8);
        let list: Vec<Array> =
            list.iter().copied().filter(|array| !(writable && (array.mem.read_only || is_table(array)))).collect();
        match self.random.below(10) {
            0..4 => self.random.pick(&list[..2]),
            4..7 => list[list.len() - 1],
            _ => self.random.pick(&list),
        }
    }

    /// A load as a value of any scalar mode.
    pub(super) fn load(&mut self, cell: bool, mode: Mode, within: usize) -> ExprId {
        let array = self.place(cell, false);
        let address = self.element(array, within);
        let load = self.func.load(array.mode, address, array.mem);
        let load = if self.random.percent(50) { self.compute(load) } else { load };
        self.converted(load, mode)
    }

    /// `left` combined with `right`, as an accumulation would.
    pub(super) fn combined(&mut self, left: ExprId, right: ExprId) -> ExprId {
        let is_int = self.func[left].mode.is_int();
        let op = self.random.pick(if is_int { &[Op::Add, Op::Add, Op::Xor, Op::Sub] } else { &[Op::FAdd, Op::FSub] });
        self.func.binary(op, left, right)
    }

    /// `a[i] = b[j] op *cell`, the loop that an overlap test frees.
    pub(super) fn map_element(&mut self) {
        let array = self.place(false, true);
        let element = self.load(false, array.mode, ANY);
        let other =
            if self.random.percent(75) { self.load(true, array.mode, 0) } else { self.expr(array.mode, 2, ANY) };
        let (value, address) = (self.combined(element, other), self.element(array, ANY));
        self.store(address, array.mem, value);
    }

    /// `*cell op= ...`, which can live in a register.
    pub(super) fn update_cell(&mut self) {
        let cell = self.place(true, true);
        let change =
            if self.random.percent(60) { self.load(false, cell.mode, ANY) } else { self.expr(cell.mode, 1, ANY) };
        let old = self.func.load(cell.mode, cell.base, cell.mem);
        let value = if self.random.percent(80) { self.combined(old, change) } else { change };
        self.store(cell.base, cell.mem, value);
    }

    pub(super) fn store_anywhere(&mut self) {
        let (cell, within) = (self.random.percent(30), if self.random.percent(30) { self.outer() } else { ANY });
        let array = self.place(cell, true);
        let (value, address) = (self.expr(array.mode, 2, within), self.element(array, within));
        self.store(address, array.mem, value);
        if self.random.percent(30) {
            let again = self.func.load(array.mode, address, array.mem);
            self.simple_statement();
            self.accumulate(again);
        }
    }

    pub(super) fn accumulate_load(&mut self) {
        let (cell, within) = (self.random.percent(35), if self.random.percent(25) { self.outer() } else { ANY });
        let load = self.load(cell, Mode::I32, within);
        self.accumulate(load);
    }

    /// An invariant load that is safe only behind its test.
    pub(super) fn guarded_load(&mut self) {
        let (guard, load) = match self.nullable {
            Some(pointer) if self.random.percent(50) => {
                let (pointer, null) = (self.func.reg(pointer), self.func.int(self.pointer, 0));
                (self.func.cmp(Cond::Ne, pointer, null), self.func.load(Mode::I32, pointer, Mem::default()))
            }
            _ => {
                let Some(&table) = self.arrays.iter().find(|array| array.length == Some(8)) else { return };
                let (index, length) = (self.register(Mode::I32, 0), self.func.int(Mode::I32, 8));
                let address = self.element_at(table, index, false);
                (self.func.cmp(Cond::Ltu, index, length), self.func.load(Mode::I32, address, table.mem))
            }
        };
        self.guarded(guard, |generator| generator.accumulate(load));
    }

    /// A store to constant memory that never runs, and so must not be made to.
    pub(super) fn impossible_store(&mut self) {
        let Some(&table) = self.arrays.iter().find(|array| array.length == Some(8)) else { return };
        let mem = Mem { read_only: false, ..table.mem };
        let old = self.func.load(Mode::I32, table.base, mem);
        let (any, mark) = (self.register(Mode::I32, ANY), self.func.int(Mode::I32, 0x1357_9bdf));
        let sum = self.func.binary(Op::Add, old, any);
        let never = self.func.cmp(Cond::Eq, sum, mark);
        self.when(never, |generator| generator.store(table.base, mem, any));
    }

    pub(super) fn volatile_access(&mut self) {
        let is_store = self.random.percent(40);
        let is_cell = self.random.percent(60);
        let array = self.place(is_cell, is_store);
        let (address, mem) = (self.element(array, 0), Mem { volatile: true, ..array.mem });
        for _ in 0..self.random.between(1, 2) {
            if is_store {
                let value = self.leaf(array.mode, 0);
                self.store(address, mem, value);
            } else {
                let load = self.func.load(array.mode, address, mem);
                let value = self.compute(load);
                if self.random.percent(70) {
                    self.accumulate(value);
                }
            }
        }
    }
}
