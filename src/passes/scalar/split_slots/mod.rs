//! Scalar replacement of aggregates: a slot that does not escape, and is accessed only at constant offsets, becomes one
//! register for each of its *cells*.
//!
//! ```text
//! %both = load.i64 [%p]                %x = load.f32 [%p]
//! store.i64 [#point], %both     =>     %y = load.f32 [%p + 4]
//! %a = load.f32 [#point]               %a = %x
//! %b = load.f32 [#point + 4]           %b = %y
//! ```
//!
//! A load whose value is only stored is a *copy*, and is cut into the cells of both its sides, as above. Any other
//! access to several cells puts them together, or takes them apart, with shifts.

mod cells;

use self::cells::{Cell, Layouts, Place};
use crate::analysis::memory::Pointers;
use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass, Setting};
use crate::rtl::{Access, ClobberSet, Dest, ExprId, Flags, Function, Inst, InstId, InstKind, Lifetime, Mode, Op};

const MOST_CELLS: Setting = Setting::number("split-slots.cells", 32, 1024, "the most registers that one slot becomes");

pub(crate) const PASS: Pass = Pass::new("split-slots", "keeps the parts of small stack slots in registers", run)
    .with_settings(&[MOST_CELLS])
    .assuming_single_return();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if func.used_slots().is_empty() {
        return Changed::Nothing;
    }
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let pointers = Pointers::new(func, &flow, &chains);
    let layouts = Layouts::plan(func, cx, &chains, &pointers);
    if layouts.is_empty() {
        return Changed::Nothing;
    }
    let mut rewriter = Rewriter { func, layouts: &layouts, edits: EditCursor::default(), anchor: InstId::default() };
    for inst in chains.insts() {
        rewriter.anchor = inst;
        rewriter.visit(inst);
    }
    let edits = rewriter.edits;
    cx.finish(func, edits)
}

struct Rewriter<'a> {
    func: &'a mut Function,
    layouts: &'a Layouts,
    edits: EditCursor,
    /// New instructions go before this one.
    anchor: InstId,
}

impl Rewriter<'_> {
    fn visit(&mut self, inst: InstId) {
        let layouts = self.layouts;
        if let Some((mark, address)) = Lifetime::marked_by(&self.func[inst]) {
            let Op::Slot(slot) = self.func[address].op else { return };
            let Some(cells) = layouts.cells_of(slot) else { return };
            // Otherwise a cell that some path leaves unset would be live around the loops outside.
            for cell in cells.iter().filter(|_| mark == Lifetime::Start) {
                let zero = self.func.constant(cell.mode, 0);
                self.push(Inst::set(cell.reg, zero));
            }
        } else if let Some(store) = layouts.store_of_copy(inst) {
            self.copy(inst, store);
        } else if layouts.ends_copy(inst) {
            // Its pieces were placed along with those of its load.
        } else if let Some(place) = layouts.place_of(inst) {
            if let Some((dest, load)) = self.func[inst].as_set() {
                let value = self.read(place, self.func[load].mode);
                self.push(Inst::set(dest, value));
            } else if let Some((_, value)) = self.func.store_of(&self.func[inst]) {
                self.write(place, value);
            }
        } else {
            return;
        }
        self.edits.remove(inst);
    }

    fn push(&mut self, inst: Inst) {
        self.edits.insert_before(self.func, self.anchor, inst);
    }

    fn compute(&mut self, tree: ExprId) -> ExprId {
        let reg = self.func.new_reg(self.func[tree].mode);
        self.push(Inst::set(reg, tree));
        self.func.reg(reg)
    }

    /// A leaf in another mode: with the same bits if it has their size, and else an integer of another width.
    fn converted(&mut self, value: ExprId, mode: Mode) -> ExprId {
        let op = match self.func[value].mode {
            from if from == mode => return value,
            from if from.bytes() == mode.bytes() => Op::Bitcast,
            from if from.bytes() < mode.bytes() => Op::ZExt,
            _ => Op::Trunc,
        };
        let tree = self.func.convert(op, mode, value);
        self.compute(tree)
    }

    fn shifted(&mut self, op: Op, value: ExprId, bytes: u64) -> ExprId {
        if bytes == 0 {
            return value;
        }
        let tree = self.func.binary_int(op, value, bytes as i64 * 8);
        self.compute(tree)
    }

    fn read(&mut self, place: Place, mode: Mode) -> ExprId {
        let cells = self.layouts.cells_in(place, mode);
        if let [Cell { reg, .. }] = *cells {
            return self.converted(self.func.reg(reg), mode);
        }
        let mut whole = self.func.int(mode.as_integers(), 0);
        for cell in cells {
            let bits = self.converted(self.func.reg(cell.reg), cell.mode.as_integers());
            let wide = self.converted(bits, mode.as_integers());
            let placed = self.shifted(Op::Shl, wide, cell.offset - place.offset);
            let joined = self.func.flagged(Op::Or, Flags::DISJOINT, whole, placed);
            whole = if cell.offset == place.offset { placed } else { self.compute(joined) };
        }
        self.converted(whole, mode)
    }

    fn write(&mut self, place: Place, value: ExprId) {
        let mode = self.func[value].mode;
        let cells = self.layouts.cells_in(place, mode);
        let whole = if cells.len() == 1 { value } else { self.converted(value, mode.as_integers()) };
        for cell in cells {
            let mut part = whole;
            if cells.len() > 1 {
                part = self.shifted(Op::LShr, whole, cell.offset - place.offset);
                part = self.converted(part, cell.mode.as_integers());
            }
            part = self.converted(part, cell.mode);
            self.push(Inst::set(cell.reg, part));
        }
    }

    /// Reads the pieces of a copy where its load was, and writes them where its store was.
    fn copy(&mut self, load: InstId, store: InstId) {
        let [from, to] = [load, store].map(|inst| self.layouts.place_of(inst));
        let [source, destination] = [load, store].map(|inst| only_access(self.func, inst));
        let Some(((source, destination), guide)) = source.zip(destination).zip(from.or(to)) else { return };
        for cell in self.layouts.cells_in(guide, source.mode) {
            let offset = cell.offset - guide.offset;
            self.anchor = load;
            let value = match from {
                Some(_) => self.func.reg(cell.reg),
                None => {
                    let address = self.further(source.address, offset);
                    self.func.load(cell.mode, address, self.func[source.mem].at_offset(offset))
                }
            };
            let value = self.compute(value);
            self.anchor = store;
            match to {
                Some(place) => self.write(Place { offset: place.offset + offset, ..place }, value),
                None => {
                    let address = self.further(destination.address, offset);
                    let mem = self.func.intern_mem(self.func[destination.mem].at_offset(offset));
                    self.push(Inst::store(address, mem, value));
                }
            }
        }
    }

    fn further(&mut self, address: ExprId, distance: u64) -> ExprId {
        let (base, offset) = self.func.split_offset(address);
        self.func.with_offset(base, offset.wrapping_add(distance as i64))
    }
}

/// The access of an instruction that is just one plain load of a scalar, or just one plain store of a scalar leaf.
pub(super) fn only_access(func: &Function, id: InstId) -> Option<Access> {
    let Inst { kind: InstKind::Set { dest, src }, clobbers: ClobberSet::EMPTY, precise: false, .. } = func[id] else {
        return None;
    };
    let mode = func[src].mode;
    let access = match (dest, func[src].op) {
        (Dest::Reg(_), Op::Load(mem)) => Access { address: func[src].operand(0), mem, mode, is_store: false },
        (Dest::Mem { address, mem }, _) if func[src].is_leaf() => Access { address, mem, mode, is_store: true },
        _ => return None,
    };
    let is_flat = func[func.split_offset(access.address).0].is_leaf();
    let is_plain = !func[access.mem].volatile && !func[access.mem].speculative;
    (is_flat && is_plain && (mode.is_int() || mode.is_float())).then_some(access)
}
