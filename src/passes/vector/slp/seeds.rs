//! Where trees start: runs of stores to adjacent bytes, and integer reductions.

use super::address::{Place, Stream};
use super::order::is_barrier;
use crate::dataflow::Chains;
use crate::rtl::{Access, BlockId, ExprId, Function, HashMap, HashSet, Inst, Mode, Op};

/// Reducing a vector takes several steps, which fewer terms than this never pay for.
pub(super) const FEWEST_TERMS: usize = 4;

/// A scalar store that may become a lane of a vector store.
#[derive(Clone, Copy)]
pub(super) struct Store {
    /// Its index in the block.
    pub(super) position: usize,
    pub(super) access: Access,
    pub(super) place: Place,
    pub(super) value: ExprId,
}

/// A tree of one associative operation, of which only the root has readers outside it.
pub(super) struct Reduction {
    pub(super) op: Op,
    pub(super) mode: Mode,
    /// The position of the root.
    pub(super) root: usize,
    /// The operands that are no part of it, from left to right.
    pub(super) terms: Vec<ExprId>,
    /// The positions of its other operations.
    pub(super) steps: Vec<usize>,
}

pub(super) fn is_element(mode: Mode) -> bool {
    mode.is_int() || mode.is_float()
}

/// The operation that reduces a vector by `op`.
pub(super) fn reducer(op: Op) -> Option<Op> {
    match op {
        Op::Add => Some(Op::ReduceAdd),
        Op::SMin => Some(Op::ReduceSMin),
        Op::SMax => Some(Op::ReduceSMax),
        Op::UMin => Some(Op::ReduceUMin),
        Op::UMax => Some(Op::ReduceUMax),
        _ => None,
    }
}

/// A test that needs no analysis: the block has two stores, or a chain of reducing steps and loads to feed it.
pub(super) fn may_have_any(func: &Function, block: BlockId) -> bool {
    let (mut stores, mut loads, mut steps) = (0, 0, 0);
    for inst in func[block].insts.iter().map(|&id| &func[id]) {
        match inst.as_set().map(|(_, src)| &func[src]) {
            Some(expr) if matches!(expr.op, Op::Load(_)) => loads += usize::from(is_element(expr.mode)),
            Some(expr) => steps += usize::from(reducer(expr.op).is_some() && func.as_int(expr.operand(1)).is_none()),
            None => stores += usize::from(func.store_of(inst).is_some_and(|(store, _)| is_element(store.mode))),
        }
    }
    stores >= 2 || loads >= FEWEST_TERMS && steps + 1 >= FEWEST_TERMS
}

/// The runs of two stores or more, each by rising address, in the order in which they start.
pub(super) fn store_runs(func: &mut Function, chains: &Chains, block: BlockId) -> Vec<Vec<Store>> {
    // A group is the stores of one stream, up to a barrier or a second store to one place.
    let mut groups: Vec<Vec<Store>> = Vec::new();
    let mut open: HashMap<Stream, usize> = HashMap::default();
    let mut filled: HashSet<(usize, i64)> = HashSet::default();
    let mut first_open = 0;
    for position in 0..func[block].insts.len() {
        let inst = &func[func[block].insts[position]];
        if is_barrier(func, inst) {
            first_open = groups.len();
            continue;
        }
        let Some((access, value)) = func.store_of(inst) else { continue };
        if !is_element(access.mode) || !func[value].is_leaf() || !chains.is_ssa_tree(func, value) {
            continue;
        }
        let Some(place) = Place::of(func, chains, access) else { continue };
        let group = match open.get(&place.stream) {
            Some(&group) if group >= first_open && !filled.contains(&(group, place.offset)) => group,
            _ => {
                groups.push(Vec::new());
                groups.len() - 1
            }
        };
        open.insert(place.stream, group);
        filled.insert((group, place.offset));
        groups[group].push(Store { position, access, place, value });
    }
    let mut runs = Vec::new();
    for mut group in groups {
        group.sort_by_key(|store| store.place.offset);
        let adjacent = group.chunk_by(|store, next| store.place.advanced(1) == next.place);
        runs.extend(adjacent.filter(|run| run.len() >= 2).map(<[Store]>::to_vec));
    }
    runs
}

/// The operation and operands of an instruction that could be a step of a reduction.
fn as_step(func: &Function, chains: &Chains, inst: &Inst) -> Option<(Op, [ExprId; 2])> {
    let (dest, src) = inst.as_plain_set()?;
    let expr = &func[src];
    reducer(expr.op)?;
    let is_flat = expr.operands().iter().all(|&operand| func[operand].is_leaf());
    let is_ssa = chains.is_ssa(dest) && chains.is_ssa_tree(func, src);
    (expr.mode.is_int() && is_flat && is_ssa).then(|| (expr.op, [expr.operand(0), expr.operand(1)]))
}

/// The reductions with enough terms, in the order of their roots.
pub(super) fn reductions(func: &Function, chains: &Chains, block: BlockId) -> Vec<Reduction> {
    let insts = &func[block].insts;
    let first_row = chains.position(insts[0]);
    let inner_step = |op: Op, operand: ExprId| {
        let reg = func.as_reg(operand)?;
        let definition = chains.def_inst(reg).filter(|&id| chains.block_of(id) == Some(block))?;
        let (_, operands) = as_step(func, chains, &func[definition]).filter(|step| step.0 == op)?;
        let has_one_reader = chains.users(chains.ssa_value(reg)?).len() == 1;
        has_one_reader.then(|| ((chains.position(definition) - first_row) as usize, operands))
    };
    let mut is_inner = vec![false; insts.len()];
    let mut found = Vec::new();
    for root in (0..insts.len()).rev() {
        let Some((op, [left, right])) = as_step(func, chains, &func[insts[root]]) else { continue };
        if is_inner[root] {
            continue;
        }
        let mut reduction = Reduction { op, mode: func[left].mode, root, terms: Vec::new(), steps: Vec::new() };
        let mut pending = vec![right, left];
        while let Some(operand) = pending.pop() {
            if let Some((position, [left, right])) = inner_step(op, operand) {
                is_inner[position] = true;
                reduction.steps.push(position);
                pending.extend([right, left]);
            } else {
                reduction.terms.push(operand);
            }
        }
        if reduction.terms.len() >= FEWEST_TERMS {
            found.push(reduction);
        }
    }
    found.reverse();
    found
}
