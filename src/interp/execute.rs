//! The inner loop: every step that needs only the cells of one frame and memory.

use super::code::{Code, Place, Step};
use super::cycle::Landmark;
use super::host::{Event, Touch, digest};
use super::value::{Cell, float_value};
use super::{Cause, Effect, State, Stop, Value};
use crate::rtl::{Evaluated, Flags, Mode, Op, evaluate, saturate};

/// The call that the steps belong to.
pub(super) struct Running<'a> {
    pub(super) code: &'a Code,
    pub(super) function: usize,
    pub(super) outermost: bool,
}

impl State {
    /// Runs steps from `*next` up to an action, whose index it returns. Afterwards, also on an
    /// error, `*next` is just past the last step that was started.
    pub(super) fn execute(&mut self, call: &Running<'_>, cells: &mut [Cell], next: &mut usize) -> Result<u32, Stop> {
        let steps = &call.code.steps[..];
        let watching = self.log.is_some() || self.watch_floats.is_some();
        let covering = self.coverage.is_some();
        let (mut earlier, mut landmark) = (next.wrapping_sub(1), Landmark::default());
        loop {
            let step = &steps[*next];
            *next += 1;
            match *step {
                Step::Charge { insts, cost, block } => {
                    self.burn(insts.into())?;
                    self.counts.instructions += u64::from(insts);
                    self.counts.cost = self.counts.cost.saturating_add(cost);
                    if let Some(log) = self.log.as_mut().filter(|_| call.outermost) {
                        log.push(Event::Block(block));
                        if self.has_come_round(&mut landmark, *next, cells) {
                            return Err(Stop::OutOfFuel);
                        }
                    }
                    if let Some(visits) = &mut self.visits {
                        *visits.entry((call.function, earlier, *next - 1)).or_default() += 1;
                        earlier = *next - 1;
                    }
                }
                Step::Copy { to, from } => cells[to as usize] = cells[from as usize],
                Step::Add { to, a, b, mode, nsw } => {
                    let (a, b) = (cells[a as usize], cells[b as usize]);
                    let bits = a.bits.wrapping_add(b.bits) & mode.mask();
                    let overflows = ((a.bits ^ bits) & (b.bits ^ bits)) >> (mode.bits() - 1) != 0;
                    cells[to as usize] = Cell { bits, poison: a.poison | b.poison | nsw & overflows };
                }
                Step::Eval { to, operands, arity, op, flags, mode, from } => {
                    let [a, b, c] = operands.map(|at| cells[at as usize]);
                    let operands = &[a.bits, b.bits, c.bits][..arity as usize];
                    cells[to as usize] = if a.poison | (b.poison & (arity > 1)) | (c.poison & (arity > 2)) {
                        poisoned(op, mode, b)?
                    } else {
                        let result = evaluate(op, flags, mode, from, operands);
                        if watching {
                            self.watch_operation(op, flags, [mode, from], operands, result);
                            if matches!(op, Op::Cmp(_) | Op::Compare) {
                                let is_unsigned = matches!(op, Op::Cmp(cond) if cond.is_unsigned());
                                self.note_comparison(
                                    (call.function, *next - 1, 0),
                                    from,
                                    is_unsigned,
                                    [a.bits, b.bits],
                                );
                            }
                        }
                        match result {
                            Evaluated::Value(bits) => Cell::of(bits),
                            Evaluated::Poison => Cell::POISON,
                            Evaluated::Error => return Err(Cause::Division.into()),
                        }
                    };
                }
                Step::Select { to, condition, arms } => {
                    let condition = cells[condition as usize];
                    let picked = cells[arms[usize::from(condition.bits == 0)] as usize];
                    cells[to as usize] = if condition.poison { Cell::POISON } else { picked };
                }
                Step::Freeze { to, from, mode } => {
                    let cell = cells[from as usize];
                    cells[to as usize] = if cell.poison { self.unspecified_cell(mode) } else { cell };
                }
                Step::Saturate { to, from } => {
                    let cell = cells[from as usize];
                    self.watch_float(Mode::F32, cell.bits);
                    cells[to as usize] = Cell { bits: saturate(cell.bits as u32).into(), ..cell };
                }
                Step::SetLow { to, from, mode } => {
                    let (old, low) = (cells[to as usize], cells[from as usize]);
                    let bits = old.bits & !mode.mask() | low.bits;
                    cells[to as usize] = Cell { bits, poison: old.poison | low.poison };
                }
                Step::Load { to, ref place } => {
                    let address = self.address(place, cells)?;
                    cells[to as usize] = self.memory.load_cell(address, place.mode)?;
                    if watching {
                        // Storing these bits back would change them, and a pass may drop such a store.
                        let cell = cells[to as usize];
                        let is_usual = self.shown(place.mode, cell).bits == cell.bits;
                        self.doubtful |= !is_usual;
                    }
                    if watching | place.volatile {
                        self.note_access(call, *next - 1, place, address, None);
                    }
                }
                Step::Store { from, ref place } => {
                    let address = self.address(place, cells)?;
                    let cell = cells[from as usize];
                    let cell = if watching { self.shown(place.mode, cell) } else { cell };
                    self.memory.store_cell(address, place.mode, cell)?;
                    if watching | place.volatile {
                        self.note_access(call, *next - 1, place, address, Some(cell));
                    }
                }
                Step::Poll { to, ref place } => {
                    let cell = self.memory.load_cell(self.address(place, cells)?, place.mode)?;
                    self.skipped_poll |= watching && cell.bits != 0;
                    cells[to as usize] = if watching { Cell::of(0) } else { cell };
                }
                Step::LoadAhead { to, ref place } => {
                    cells[to as usize] = self.memory.load_ahead(self.address(place, cells)?, place.mode)?;
                }
                Step::LoadAround { to, ref place } => {
                    cells[to as usize] = self.memory.load_around(self.address(place, cells)?, place.mode)?;
                }
                Step::SkipUnless(mask) => *next += usize::from(defined(cells[mask as usize], "a mask")? == 0),
                Step::Require { to, from, checked, mode, bias, bound } => {
                    let checked = cells[checked as usize];
                    let holds = !checked.poison && checked.bits.wrapping_add(bias.into()) & mode.mask() < bound.into();
                    cells[to as usize] = if holds { cells[from as usize] } else { Cell::POISON };
                }
                Step::Jump(target) => *next = target as usize,
                Step::Branch { cond, mode, a, b, targets } => {
                    let (a, b) = (cells[a as usize], cells[b as usize]);
                    if a.poison | b.poison {
                        return Err(Cause::Poison("a branch condition").into());
                    }
                    let target = if cond.holds(mode, a.bits, b.bits) { targets[0] } else { targets[1] } as usize;
                    if covering {
                        self.note_branch(call, *next - 1, [a.bits, b.bits], target);
                    }
                    *next = target;
                }
                Step::Dispatch { value, table, default } => {
                    let value = defined(cells[value as usize], "a branch condition")?;
                    let table = &call.code.tables[table as usize];
                    let found = table.binary_search_by_key(&value, |entry| entry.0).ok().map(|index| table[index].1);
                    let target =
                        found.or(default).ok_or(Cause::Other("a jump to a place that is not listed"))? as usize;
                    if covering {
                        self.note_branch(call, *next - 1, [value, 0], target);
                    }
                    *next = target;
                }
                Step::Unreachable => return Err(Cause::Unreachable.into()),
                Step::Act(action) => return Ok(action),
            }
        }
    }

    #[inline]
    pub(super) fn burn(&mut self, fuel: u64) -> Result<(), Stop> {
        match self.fuel.checked_sub(fuel) {
            Some(left) => self.fuel = left,
            None => return Err(Stop::OutOfFuel),
        }
        Ok(())
    }

    #[inline]
    fn address(&self, place: &Place, cells: &[Cell]) -> Result<u64, Cause> {
        let base = defined(cells[place.base as usize], "an address")?;
        Ok(base.wrapping_add_signed(place.offset.into()) & self.pointer_mode.mask())
    }

    /// What an unset register or frozen poison holds. With a seed above 2, each time another value.
    pub(super) fn unspecified_cell(&mut self, mode: Mode) -> Cell {
        self.choices += 1;
        let bits = match self.options.unspecified {
            seed @ (0 | 1) => seed,
            2 => u64::MAX,
            seed => digest((seed, self.choices)),
        };
        Cell::of(bits & mode.mask())
    }

    fn note_access(&mut self, call: &Running<'_>, step: usize, place: &Place, address: u64, stored: Option<Cell>) {
        let Place { mode, mem, within, .. } = *place;
        if place.volatile {
            self.trace.record(self.options.trace_length, || match stored {
                Some(cell) => Effect::Store { address, value: Value::from_cells(mode, |_| cell) },
                None => Effect::Load { address, mode },
            });
        }
        let Some(log) = &mut self.log else { return };
        if let Some(Event::Access(first_lane)) = log.last_mut().filter(|_| place.continues) {
            first_lane.mode = Mode::V4F32;
            return;
        }
        let object = self.memory.object(address).map_or(0, |object| object.base);
        let (function, outermost, inst) = (call.function, call.outermost, call.code.insts[step]);
        let is_store = stored.is_some();
        let stores_nan = stored.and_then(|cell| float_value(mode, cell.bits)).is_some_and(f64::is_nan);
        let touch = Touch { address, within, object, mode, is_store, stores_nan, outermost, function, inst, mem };
        log.push(Event::Access(touch));
    }
}

/// Passes may change the bits of a NaN, and whatever else the target's float rules leave open. When
/// runs are to be compared, these methods hide such changes or mark the run as doubtful.
impl State {
    fn watch_operation(&mut self, op: Op, flags: Flags, [mode, from]: [Mode; 2], operands: &[u64], result: Evaluated) {
        let Some(rules) = self.watch_floats.filter(|_| mode.is_float() || from.is_float()) else { return };
        operands.iter().for_each(|&bits| self.watch_float(from, bits));
        self.doubtful |= !(flags & (Flags::REASSOC | Flags::CONTRACT)).is_empty();
        if let (Op::Bitcast | Op::CopySign, Some(&shown)) = (op, operands.last()) {
            let value = float_value(from, shown).unwrap_or(1.0);
            self.doubtful |= value.is_nan() || rules.ignore_signed_zero && value == 0.0;
        }
        if let Evaluated::Value(bits) = result {
            self.watch_float(mode, bits);
            self.doubtful |= flags.contains(Flags::NSZ) && float_value(mode, bits) == Some(0.0);
        }
    }

    fn watch_float(&mut self, mode: Mode, bits: u64) {
        if let (Some(rules), Some(value)) = (self.watch_floats, float_value(mode, bits)) {
            self.doubtful |= rules.ignore_nan && value.is_nan() || rules.ignore_infinity && value.is_infinite();
        }
    }

    /// The one form in which a float goes to memory or to the host.
    pub(super) fn shown(&mut self, mode: Mode, cell: Cell) -> Cell {
        let (Some(rules), Some(value)) = (self.watch_floats, float_value(mode, cell.bits)) else { return cell };
        let sign = 1 << (mode.bits() - 1);
        if !cell.poison && value.is_nan() {
            let usual = if mode == Mode::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 };
            self.doubtful |= cell.bits & !sign != usual;
            return Cell::of(usual);
        }
        if rules.ignore_signed_zero && value == 0.0 { Cell { bits: 0, ..cell } } else { cell }
    }
}

/// The result of an operation with a poison operand: poison, unless it divides and might fail.
#[cold]
fn poisoned(op: Op, mode: Mode, divisor: Cell) -> Result<Cell, Cause> {
    let may_overflow = matches!(op, Op::SDiv | Op::SRem) && divisor.bits == mode.mask();
    match op.is_division() {
        true if divisor.poison || may_overflow => Err(Cause::Poison("an operand of a division")),
        true if divisor.bits == 0 => Err(Cause::Division),
        _ => Ok(Cell::POISON),
    }
}

/// The bits of a cell that must not be poison in this `role`.
#[inline]
pub(super) fn defined(cell: Cell, role: &'static str) -> Result<u64, Cause> {
    if cell.poison { Err(Cause::Poison(role)) } else { Ok(cell.bits) }
}
