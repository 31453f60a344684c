//! In a `strict_align` function, replaces each access that may be misaligned with accesses that are not.
//!
//! ```text
//! %x = load.i32 [%p] {align 2}   =>   %x = or (zext (load.i16 [%p])), (shl (zext (load.i16 [%p + 2])), 16)
//!
//! %x = load.i64 [%p]             =>   %x = or (lshr (load.i64 [and %p, -8]), 8*%p),
//!                                             (shl (load.i64 [and (add %p, 7), -8]), -8*%p)
//! ```
//!
//! The second way reads the aligned words that hold the first and the last byte, which are one word if the
//! address is aligned after all. It takes one operation in each instruction, and leaves trees for
//! [`super::legalise`] to take apart again.

use crate::analysis::memory::known_align;
use crate::passes::Context;
use crate::rtl::{Dest, ExprId, Flags, Function, IdMap, Inst, InstId, InstKind, Mem, MemId, Mode, Op, Origin};

/// From so many pieces on, two words and their shifts are no more instructions.
const FEWEST_PIECES_FOR_WORDS: u32 = 4;
/// How many straddles are kept for later loads of the block.
const MOST_STRADDLES: usize = 16;

/// What the loads of one mode share whose addresses are `base + remainder` and a multiple of their size.
#[derive(Clone, Copy)]
struct Straddle {
    key: (ExprId, i64, Mode),
    /// The addresses of the lower and the upper word, and the amounts by which they are shifted.
    words: [ExprId; 2],
    shifts: [ExprId; 2],
}

struct Splitter<'a> {
    func: &'a mut Function,
    /// The instructions of the block so far.
    out: Vec<InstId>,
    straddles: Vec<Straddle>,
    may_read_around: bool,
}

/// Whether a load of this mode and alignment may be made from the words around it.
pub(crate) fn reads_two_words(cx: &Context<'_>, mode: Mode, align: u32) -> bool {
    may_read_around(cx) && mode.bytes() / align >= FEWEST_PIECES_FOR_WORDS
}

fn may_read_around(cx: &Context<'_>) -> bool {
    cx.backend_follows && u64::from(cx.target.limits().page_size) >= Mem::PAGE
}

/// Returns whether anything changed.
pub(super) fn split(func: &mut Function, cx: &Context<'_>, aligns: &IdMap<InstId, u32>) -> bool {
    let mut this = Splitter { func, out: Vec::new(), straddles: Vec::new(), may_read_around: may_read_around(cx) };
    let mut changed = false;
    for place in 0..this.func.layout().len() {
        let block = this.func.layout()[place];
        this.straddles.clear();
        for id in std::mem::take(&mut this.func[block].insts) {
            changed |= this.access(id, aligns[id]);
            this.out.push(id);
            let Splitter { func, straddles, .. } = &mut this;
            func.for_each_write(&func[id], |reg, _| straddles.retain(|it| !func.regs_read(it.key.0).contains(&reg)));
        }
        this.func[block].insts = std::mem::take(&mut this.out);
    }
    changed
}

/// For each access, what is known to divide its address. `None` unless the function needs that.
pub(super) fn alignments(func: &Function, cx: &mut Context<'_>) -> Option<IdMap<InstId, u32>> {
    if !cx.globals[func.symbol].attributes.strict_align {
        return None;
    }
    let mut aligns = IdMap::default();
    for (_, id) in func.all_insts() {
        let Some((address, mem, mode)) = access_of(func, id) else { continue };
        aligns[id] = func[mem].align;
        if aligns[id] < mode.bytes() {
            aligns[id] = known_align(func, cx.globals, &cx.chains(func), address, mem);
        }
    }
    Some(aligns)
}

fn access_of(func: &Function, id: InstId) -> Option<(ExprId, MemId, Mode)> {
    let InstKind::Set { dest, src } = func[id].kind else { return None };
    match (dest, func[src].op) {
        (Dest::Mem { address, mem }, _) => Some((address, mem, func[src].mode)),
        (_, Op::Load(mem)) => Some((func[src].operand(0), mem, func[src].mode)),
        _ => None,
    }
}

impl Splitter<'_> {
    fn access(&mut self, id: InstId, align: u32) -> bool {
        let (InstKind::Set { dest, src }, Some((address, mem, mode))) =
            (self.func[id].kind.clone(), access_of(self.func, id))
        else {
            return false;
        };
        let Some(whole) = Mode::int_with_bits(mode.bits()) else { return false };
        let Some(piece) = Mode::INTEGERS.iter().copied().find(|&piece| piece < whole && piece.bytes() == align) else {
            return false;
        };
        // A type tag describes the whole scalar.
        let mem = Mem { align, type_tag: None, ..self.func[mem] };
        if matches!(dest, Dest::Mem { .. }) {
            let bits = as_mode(self.func, src, whole);
            self.store_pieces(id, address, mem, piece, bits);
            return true;
        }
        let is_plain = !mem.volatile && !mem.speculative && !self.func[id].precise;
        let bits = if self.may_read_around && is_plain && whole.bytes() / align >= FEWEST_PIECES_FOR_WORDS {
            self.load_words(address, mem, whole, self.func[id].origin)
        } else {
            self.load_pieces(address, mem, piece, whole)
        };
        self.func[id].kind = InstKind::Set { dest, src: as_mode(self.func, bits, mode) };
        true
    }

    /// The address of each piece, and the position of its lowest bit in the value.
    fn pieces(&mut self, address: ExprId, piece: Mode, whole: Mode) -> Vec<(ExprId, i64)> {
        let (base, start) = self.func.split_offset(address);
        let place = |offset: i64| (self.func.with_offset(base, start.wrapping_add(offset)), 8 * offset);
        (0..whole.bytes().into()).step_by(piece.bytes() as usize).map(place).collect()
    }

    /// The store becomes the last of its pieces.
    fn store_pieces(&mut self, id: InstId, address: ExprId, mem: Mem, piece: Mode, bits: ExprId) {
        let pieces = self.pieces(address, piece, self.func[bits].mode);
        let (mem, func) = (self.func.intern_mem(mem), &mut *self.func);
        for (index, &(address, shift)) in pieces.iter().enumerate() {
            let shifted = if shift == 0 { bits } else { func.binary_int(Op::LShr, bits, shift) };
            let store = Inst::store(address, mem, func.convert(Op::Trunc, piece, shifted));
            if index + 1 == pieces.len() {
                func[id].kind = store.kind;
            } else {
                self.out.push(func.new_inst(Inst { precise: func[id].precise, ..store.at(func[id].origin) }));
            }
        }
    }

    fn load_pieces(&mut self, address: ExprId, mem: Mem, piece: Mode, whole: Mode) -> ExprId {
        let (pieces, func) = (self.pieces(address, piece, whole), &mut *self.func);
        let mut bits = None;
        for (address, shift) in pieces {
            let loaded = func.load(piece, address, mem);
            let extended = func.convert(Op::ZExt, whole, loaded);
            bits = Some(match bits {
                None => extended,
                Some(lower) => {
                    let shifted = func.binary_int(Op::Shl, extended, shift);
                    func.flagged(Op::Or, Flags::DISJOINT, lower, shifted)
                }
            });
        }
        bits.expect("there are two pieces at least")
    }

    fn load_words(&mut self, address: ExprId, mem: Mem, mode: Mode, origin: Origin) -> ExprId {
        let (base, offset) = self.func.split_offset(address);
        let remainder = offset.rem_euclid(mode.bytes().into());
        let Straddle { words, shifts, .. } = self.straddle((base, remainder, mode), origin);
        let mem = Mem { align: mode.bytes(), speculative: true, object: mem.object, ..Mem::default() };
        let [low, high] = [(0, Op::LShr), (1, Op::Shl)].map(|(side, op)| {
            let address = self.func.with_offset(words[side], offset.wrapping_sub(remainder));
            let word = self.func.load(mode, address, mem);
            let amount = self.func.binary_int(Op::And, shifts[side], (mode.bits() - 1).into());
            self.func.binary(op, word, amount)
        });
        self.func.binary(Op::Or, low, high)
    }

    fn straddle(&mut self, key: (ExprId, i64, Mode), origin: Origin) -> Straddle {
        if let Some(&known) = self.straddles.iter().find(|straddle| straddle.key == key) {
            return known;
        }
        let (func, out, (base, remainder, mode)) = (&mut *self.func, &mut self.out, key);
        let mut compute = |func: &mut Function, tree: ExprId| {
            if func.as_reg(tree).is_some() {
                return tree;
            }
            let reg = func.new_reg(func[tree].mode);
            out.push(func.new_inst(Inst::set(reg, tree).at(origin)));
            func.reg(reg)
        };
        let size = i64::from(mode.bytes());
        let [first, last] = [0, size - 1].map(|byte| {
            let address = func.with_offset(base, remainder + byte);
            compute(func, address)
        });
        let words = [first, last].map(|byte| {
            let word = func.binary_int(Op::And, byte, -size);
            compute(func, word)
        });
        let narrow = if func[first].mode == mode { first } else { func.convert(Op::Trunc, mode, first) };
        let down = func.binary_int(Op::Shl, narrow, 3);
        let down = compute(func, down);
        let up = func.unary(Op::Neg, down);
        let straddle = Straddle { key, words, shifts: [down, compute(func, up)] };
        if self.straddles.len() == MOST_STRADDLES {
            self.straddles.remove(0);
        }
        self.straddles.push(straddle);
        straddle
    }
}

fn as_mode(func: &mut Function, value: ExprId, mode: Mode) -> ExprId {
    if func[value].mode == mode { value } else { func.convert(Op::Bitcast, mode, value) }
}
