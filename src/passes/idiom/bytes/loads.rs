//! Follows each byte of a value back through shifts, masks and `or`s to the register that it came from. A
//! value whose bytes are those of neighbouring loads is one load, and one that has a register's bytes
//! in reverse is a byte swap.

use super::{Merger, Piece, Whole, whole_bytes};
use crate::rtl::{Expr, ExprId, Function, HashMap, HashSet, InstId, Mode, Op, Reg};

/// Where a byte comes from: a register and a place in it. `None` is zero.
type Byte = Option<(Reg, u8)>;
/// The lowest first, and zeros past the value's width.
type Word = [Byte; 8];

fn own_bytes(func: &Function, reg: Reg) -> Word {
    std::array::from_fn(|place| (place < func[reg].mode().bytes() as usize).then_some((reg, place as u8)))
}

/// The bytes of `dest`, if some are zero or come from elsewhere. `known` has the same for earlier registers.
fn trace(func: &Function, known: &HashMap<Reg, Word>, dest: Reg, expr: &Expr) -> Option<Word> {
    let first = func.as_reg(*expr.operands().first()?).filter(|&reg| func[reg].mode().is_int())?;
    let (width, from) = (expr.mode.bytes() as usize, func[first].mode().bytes() as usize);
    let amount = || whole_bytes(func, expr.operand(1)).filter(|&amount| amount < width);
    let source = |place: usize| known.get(&first).map_or(Some((first, place as u8)), |word| word[place]);
    let own = |place: usize| Some((dest, place as u8));
    let each = |byte: &dyn Fn(usize) -> Byte| {
        Some(std::array::from_fn(|place| if place < width { byte(place) } else { None }))
    };
    match expr.op {
        Op::ZExt | Op::Trunc => each(&|place| if place < from { source(place) } else { None }),
        Op::SExt => each(&|place| if place < from { source(place) } else { own(place) }),
        Op::Bswap => each(&|place| source(width - 1 - place)),
        Op::Shl if let Some(amount) = amount() => each(&|place| source(place.checked_sub(amount)?)),
        Op::LShr | Op::AShr if let Some(amount) = amount() => each(&|place| match place + amount {
            within if within < width => source(within),
            _ if expr.op == Op::AShr => own(place),
            _ => None,
        }),
        Op::RotL if let Some(amount) = amount() => each(&|place| source((place + width - amount) % width)),
        Op::RotR if let Some(amount) = amount() => each(&|place| source((place + amount) % width)),
        Op::And if let Some(mask) = func.as_int(expr.operand(1)) => each(&|place| match mask.to_le_bytes()[place] {
            0 => None,
            0xff => source(place),
            _ => own(place),
        }),
        Op::Or | Op::Xor | Op::Add => {
            let (left, right) = (known.get(&first)?, known.get(&func.as_reg(expr.operand(1))?)?);
            let are_apart = left.iter().zip(right).all(|(left, right)| left.is_none() || right.is_none());
            if are_apart { each(&|place| left[place].or(right[place])) } else { None }
        }
        _ => None,
    }
}

/// Whether numbers fall by one, if they all do that or all rise by one.
fn falls(numbers: &[i64]) -> Option<bool> {
    let steps_by = |step: i64| numbers.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step);
    if steps_by(1) { Some(false) } else { steps_by(-1).then_some(true) }
}

impl Merger<'_, '_> {
    pub(super) fn merge_loads(&mut self) {
        let (func, chains) = (&*self.func, self.chains);
        let (mut known, mut roots) = (HashMap::default(), Vec::new());
        for inst in chains.insts() {
            let Some((dest, src)) = func[inst].as_plain_set() else { continue };
            if func[src].mode.is_int()
                && let Some(word) = trace(func, &known, dest, &func[src])
                && chains.is_ssa(dest)
                && chains.is_ssa_tree(func, src)
                && word != own_bytes(func, dest)
            {
                known.insert(dest, word);
                if matches!(func[src].op, Op::Or | Op::Xor | Op::Add | Op::Trunc) {
                    roots.push((inst, dest, word));
                }
            }
        }
        // The widest words come last, and make the narrower ones in them dead.
        let mut dead = HashSet::default();
        for (root, dest, word) in roots.into_iter().rev() {
            if !dead.contains(&root) {
                dead.extend(self.merge_word(root, dest, &word, &known).unwrap_or_default());
            }
        }
    }

    /// Rewrites `root` if that pays, and gives the instructions that then die.
    fn merge_word(&mut self, root: InstId, dest: Reg, word: &Word, known: &HashMap<Reg, Word>) -> Option<Vec<InstId>> {
        let zeros_below = word.iter().position(Option::is_some)?;
        let bytes: Vec<(Reg, u8)> = word[zeros_below..].iter().map_while(|&byte| byte).collect();
        let mode = Mode::int_with_bits(8 * bytes.len() as u32).filter(|&mode| mode > Mode::I8)?;
        if word[zeros_below + bytes.len()..].iter().any(Option::is_some) {
            return None;
        }
        let placing = usize::from(zeros_below > 0);
        let value;
        let dead = if bytes.iter().all(|byte| byte.0 == bytes[0].0) {
            let places: Vec<i64> = bytes.iter().map(|byte| byte.1.into()).collect();
            let (source, first) = (bytes[0].0, usize::from(bytes[bytes.len() - 1].1));
            let is_swap = falls(&places)? && source != dest && self.cx.target.has_op(Op::Bswap, mode);
            let dead = self.dying_with(root, |reg| reg != source && known.contains_key(&reg));
            if !is_swap || self.work_of(&dead) <= 1 + placing + usize::from(first > 0) || !self.cx.allow("swaps") {
                return None;
            }
            self.remark_done(root, "swapped", "no more than a move", mode, true);
            value = self.bytes_of(root, self.func.reg(source), first, mode, true);
            dead
        } else {
            let pieces: Vec<Piece> = bytes.iter().map(|byte| self.load_of(byte.0, root)).collect::<Option<_>>()?;
            let offsets = pieces.iter().zip(&bytes).map(|(piece, byte)| piece.place.offset.wrapping_add(byte.1.into()));
            let is_swapped = falls(&offsets.collect::<Vec<_>>())?;
            let lowest = if is_swapped { bytes.len() - 1 } else { 0 };
            let whole = Whole { mode, lowest: pieces[lowest], skipped: bytes[lowest].1.into(), is_swapped };
            let dead = self.dying_with(root, |reg| known.contains_key(&reg) || bytes.iter().any(|byte| byte.0 == reg));
            // Where a word may take several instructions, it pays only if all its pieces go.
            let is_strict = self.cx.globals[self.func.symbol].attributes.strict_align;
            let keeps_piece = pieces.iter().any(|piece| !dead.contains(&piece.inst));
            if self.work_of(&dead) <= 1 + placing + usize::from(is_swapped) || is_strict && keeps_piece {
                return None;
            }
            value = self.load_whole(root, &whole, &pieces)?;
            dead
        };
        let wide = self.func[dest].mode();
        let mut tree = if mode == wide { value } else { self.func.convert(Op::ZExt, wide, value) };
        if zeros_below > 0 {
            let extended = self.compute(root, tree);
            tree = self.func.binary_int(Op::Shl, extended, 8 * zeros_below as i64);
        }
        self.edits.set(self.func, root, dest, tree);
        Some(dead)
    }

    /// The load that sets a register, if it is in the same loop as `root`.
    fn load_of(&mut self, reg: Reg, root: InstId) -> Option<Piece> {
        let inst = self.chains.def_inst(reg)?;
        let (_, src) = self.func[inst].as_set()?;
        let mut access = None;
        self.func.for_each_load(src, &mut |load| access = Some(load));
        let loop_of = |inst| self.chains.block_of(inst).map(|block| self.flow.loops.loop_of(block));
        if !matches!(self.func[src].op, Op::Load(_)) || loop_of(inst) != loop_of(root) {
            return None;
        }
        self.piece(inst, access?)
    }

    /// Loads the word where the last of its pieces is loaded, so that no byte is read sooner than it was.
    fn load_whole(&mut self, root: InstId, whole: &Whole, pieces: &[Piece]) -> Option<ExprId> {
        if !pieces.iter().all(|piece| piece.place.shares_base(whole.lowest.place)) {
            return None;
        }
        let last = pieces.iter().map(|piece| piece.inst).max_by_key(|&inst| self.chains.position(inst))?;
        let (func, memory) = (&*self.func, self.cx.memory(self.func, self.flow, self.chains));
        let is_overwritten = |piece: &Piece| {
            let at = memory.alias.locate(func, piece.access).untyped();
            piece.inst != last && memory.is_written_between(func, &at, piece.inst, last)
        };
        if pieces.iter().any(is_overwritten) {
            return None;
        }
        let (address, mem) = self.access_for(whole, pieces, root)?;
        if !self.cx.allow("loads") {
            return None;
        }
        self.remark_done(root, "merged-loads", "one load", whole.mode, whole.is_swapped);
        let load = self.func.load(whole.mode, address, mem);
        let loaded = self.compute(last, load);
        Some(self.bytes_of(root, loaded, 0, whole.mode, whole.is_swapped))
    }

    /// `root`, and the definitions of the registers that `may_die` which nothing else needs.
    fn dying_with(&self, root: InstId, may_die: impl Fn(Reg) -> bool) -> Vec<InstId> {
        /// Eight bytes take no more, however they are spelt.
        const MOST_INSTRUCTIONS: usize = 64;
        let chains = self.chains;
        let (mut dead, mut reads) = (vec![root], HashMap::default());
        let mut done = 0;
        while let Some(&inst) = dead.get(done).filter(|_| done < MOST_INSTRUCTIONS) {
            done += 1;
            for read in chains.uses(inst).iter().filter(|read| may_die(read.reg)) {
                let count = reads.entry(read.reg).or_insert(0);
                *count += 1;
                if *count == chains.users(read.value).len() {
                    dead.extend(chains.def_inst(read.reg));
                }
            }
        }
        dead
    }

    /// How many machine instructions these are. Conversions mostly go with a load or cost nothing.
    fn work_of(&self, insts: &[InstId]) -> usize {
        let sources = insts.iter().filter_map(|&inst| self.func[inst].as_set());
        sources.filter(|&(_, src)| !matches!(self.func[src].op, Op::ZExt | Op::SExt | Op::Trunc)).count()
    }
}
