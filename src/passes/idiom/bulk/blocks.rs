//! A loop's stores as whole blocks of memory. The stores of a block lie side by side, and one trip's end
//! where the next trip's begin.
//!
//! ```text
//! store.i32 [%p + 8*%i], 0        \  one block, filled with zeros
//! store.f32 [%p + 8*%i + 4], 0.0  /
//! store.i8 [%q + %i], %x             another, copied from where %x was loaded
//! ```

use crate::analysis::dependence::{Dependence, Dependences, OverlapTest, Reference};
use crate::analysis::induction::{Form, Induction};
use crate::analysis::invariance::is_set_outside;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::{Chains, User};
use crate::passes::idiom::last_trip::SimpleLoop;
use crate::passes::loops::body::Refusal;
use crate::rtl::{BulkOp, ClobberSet, ExprId, Function, Inst, InstId, InstKind, Mode, Op};

const NOT_CONTIGUOUS: Refusal = Refusal::new("not-contiguous", "its accesses do not cover whole blocks");
const OVERLAP: Refusal = Refusal::new("overlap", "a trip may read or overwrite what another has written");

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    Constant(u8),
    /// An invariant byte.
    Register(ExprId),
    /// `from` is the first byte that the first trip reads.
    Memory {
        from: Form,
        overlap: Overlap,
    },
}

/// How the two sides of a copy lie.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlap {
    Never,
    /// The stores trail the loads, so each byte is read before it is overwritten.
    Trailing,
    /// A test must show one of those. Stores that run ahead would repeat a pattern, as no `memmove` does.
    Unknown,
}

pub(super) struct Block {
    /// The first byte that the first trip writes.
    pub(super) to: Form,
    /// The bytes of one trip, negative if the loop falls.
    pub(super) step: i64,
    pub(super) source: Source,
    pub(super) store: InstId,
}

impl Block {
    pub(super) fn op(&self) -> BulkOp {
        match self.source {
            Source::Memory { overlap: Overlap::Never, .. } => BulkOp::Copy,
            Source::Memory { .. } => BulkOp::Move,
            _ => BulkOp::Fill,
        }
    }

    pub(super) fn length(&self, back_edges: &Form) -> Form {
        back_edges.offset(1).scaled(self.step.abs())
    }

    /// By how much the stores are ahead of the loads, if that must be shown to be no less than the length.
    pub(super) fn untested_lead(&self) -> Option<Form> {
        let Source::Memory { from, overlap: Overlap::Unknown } = &self.source else { return None };
        Some(self.to.minus(from).scaled(self.step.signum()))
    }
}

pub(super) struct Blocks {
    pub(super) blocks: Vec<Block>,
    /// How many stores a trip makes.
    pub(super) stores: u64,
    /// Those under which the blocks can be done one after another.
    pub(super) tests: Vec<OverlapTest>,
}

/// The byte that a constant repeats.
fn repeated_byte(func: &Function, value: ExprId) -> Option<u8> {
    let bits = match func[value].op {
        Op::Int(value) => value as u64,
        Op::Float(bits) => bits,
        _ => return None,
    };
    ((bits ^ u64::from_le_bytes([bits as u8; 8])) & func[value].mode.mask() == 0).then_some(bits as u8)
}

/// Whether a loop's only effects are stores of one byte over and over, or of what it loads for nothing else.
pub(super) fn only_moves(func: &Function, flow: &Flow, chains: &Chains, id: LoopId, simple: &SimpleLoop) -> bool {
    let is_loaded = |value: ExprId| {
        let load = func.as_reg(value).and_then(|reg| chains.def_inst(reg));
        let load = load.filter(|&load| chains.block_of(load) == Some(simple.body.header));
        load.and_then(|load| func[load].as_set()).is_some_and(|(_, src)| func.has_load(src))
    };
    let is_stored_by = |user: &User, loaded| match *user {
        User::Inst(inst) if chains.block_of(inst) == Some(simple.body.header) => {
            func.store_of(&func[inst]).is_some_and(|(store, _)| !func.regs_read(store.address).contains(&loaded))
        }
        _ => false,
    };
    let is_move = |inst: &Inst| match (inst.as_plain_set(), func.store_of(inst)) {
        (Some((_, src)), _) if !func.has_load(src) => true,
        (Some((dest, src)), _) => {
            let is_plain = matches!(func[src].op, Op::Load(_)) && func.is_speculatable(func[src].operand(0));
            let users = chains.ssa_value(dest).map_or(&[][..], |value| chains.users(value));
            is_plain && !func.has_volatile(src) && !users.is_empty() && users.iter().all(|it| is_stored_by(it, dest))
        }
        (_, Some((store, value))) => {
            let is_plain = matches!(inst.kind, InstKind::Set { .. }) && inst.clobbers == ClobberSet::EMPTY;
            let is_safe = !inst.precise && !func[store.mem].volatile && func.is_speculatable(store.address);
            let is_byte =
                store.mode == Mode::I8 && func[value].is_leaf() && is_set_outside(func, flow, chains, value, id);
            is_plain && is_safe && (is_byte || repeated_byte(func, value).is_some() || is_loaded(value))
        }
        _ => false,
    };
    simple.work(func).any(|inst| func.store_of(inst).is_some()) && simple.work(func).all(is_move)
}

/// One store, and the load that feeds it, by their places among the references.
struct Move {
    store: usize,
    load: Option<usize>,
    /// The same for this store alone.
    block: Block,
}

impl Move {
    fn new(func: &Function, chains: &Chains, dependences: &Dependences<'_>, store: usize) -> Option<Move> {
        let references = &dependences.references;
        let start_and_step = |reference: &Reference| {
            let is_plain = func[reference.access.address].mode == Mode::I64 && !reference.access.mode.is_simd();
            let address = dependences.address(reference).filter(|_| is_plain)?;
            Some((address.start, address.step.as_constant()?))
        };
        let (inst, (to, step)) = (references[store].inst, start_and_step(&references[store])?);
        let (_, value) = func.store_of(&func[inst])?;
        let definition = func.as_reg(value).and_then(|reg| chains.def_inst(reg));
        let load = references.iter().position(|reference| Some(reference.inst) == definition);
        let source = match load {
            Some(load) => {
                let (from, _) = start_and_step(&references[load]).filter(|address| address.1 == step)?;
                Source::Memory { from, overlap: Overlap::Never }
            }
            None => repeated_byte(func, value).map_or(Source::Register(value), Source::Constant),
        };
        Some(Move { store, load, block: Block { to, step, source, store: inst } })
    }

    /// Whether this store is the part of a block that is `offset` bytes from its start.
    fn continues(&self, block: &Block, offset: i64) -> bool {
        let source = match &block.source {
            Source::Memory { from, overlap } => Source::Memory { from: from.offset(offset), overlap: *overlap },
            fill => fill.clone(),
        };
        self.block.step == block.step && self.block.to == block.to.offset(offset) && self.block.source == source
    }
}

impl Blocks {
    /// For a loop that [only moves](only_moves).
    pub(super) fn new(
        func: &Function,
        induction: &Induction<'_>,
        dependences: &Dependences<'_>,
    ) -> Result<Blocks, Refusal> {
        let references = &dependences.references;
        let stores = (0..references.len()).filter(|&place| references[place].access.is_store);
        let moves = stores.map(|store| Move::new(func, induction.chains, dependences, store));
        let mut moves: Vec<Move> = moves.collect::<Option<_>>().ok_or(NOT_CONTIGUOUS)?;
        moves.sort_by_key(|each| std::cmp::Reverse(each.block.to.constant));
        let mut found = Blocks { blocks: Vec::new(), stores: moves.len() as u64, tests: Vec::new() };

        // For each store its block, and for each load the blocks that it feeds.
        let mut owners = vec![Vec::new(); references.len()];
        while let Some(mut part) = moves.pop() {
            let block = Block { to: part.block.to.clone(), source: part.block.source.clone(), ..part.block };
            let mut covered = 0;
            loop {
                part.load.into_iter().chain([part.store]).for_each(|place| owners[place].push(found.blocks.len()));
                covered += references[part.store].extent;
                if covered as u64 == block.step.unsigned_abs() {
                    break;
                }
                let next = moves.iter().position(|other| other.continues(&block, covered));
                part = moves.remove(next.ok_or(NOT_CONTIGUOUS)?);
            }
            found.blocks.push(block);
        }

        for (first, earlier) in references.iter().enumerate() {
            for (second, later) in references.iter().enumerate().skip(first + 1) {
                let has_store = earlier.access.is_store || later.access.is_store;
                if !has_store || dependences.between(func, induction, earlier, later) == Dependence::Independent {
                    continue;
                }
                match (&owners[first][..], &owners[second][..]) {
                    // The stores of one block tile it.
                    ([one], [other]) if one == other && earlier.access.is_store && later.access.is_store => {}
                    ([one], [other]) if one == other => found.blocks[*one].allow_overlap(earlier.access.is_store)?,
                    _ => {
                        let test = dependences
                            .disjoint_test(func, induction, earlier, later)
                            .filter(|_| earlier.span != later.span);
                        let test = test.ok_or(OVERLAP)?;
                        if !found.tests.contains(&test) {
                            found.tests.push(test);
                        }
                    }
                }
            }
        }
        Ok(found)
    }

    pub(super) fn test_count(&self) -> usize {
        self.tests.len() + self.blocks.iter().filter(|block| block.untested_lead().is_some()).count()
    }
}

impl Block {
    /// Takes into account that a load and a store of this copy may meet.
    fn allow_overlap(&mut self, store_comes_first: bool) -> Result<(), Refusal> {
        let Source::Memory { from, overlap } = &mut self.source else { return Err(OVERLAP) };
        let lead = self.to.minus(from).scaled(self.step.signum()).as_constant();
        // A store that comes before a load of its own trip must trail by that whole trip.
        let least_lag = if store_comes_first { self.step.abs() } else { 0 };
        *overlap = match lead {
            Some(lead) if lead <= -least_lag => Overlap::Trailing,
            None if !store_comes_first => Overlap::Unknown,
            _ => return Err(OVERLAP),
        };
        Ok(())
    }
}
