//! What unrolling saves on each trip, in instructions.

use crate::analysis::induction::{Induction, Reading};
use crate::analysis::size::inst_size;
use crate::cfg::LoopId;
use crate::dataflow::{Chains, Def, User};
use crate::passes::loops::body::Body;
use crate::rtl::{
    Access, ExprId, Function, Globals, HashMap, HashSet, Inst, InstKind, LaneMask, Mode, Object, Op, Reg,
};

/// The most values through which a counter's start is traced.
const MOST_TRACED: usize = 32;

/// What a value of the loop is in one copy, once the loop is fully unrolled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Becomes {
    Constant,
    /// A value from before the loop plus a constant, which an address takes for nothing.
    Offset,
    Computed,
}

#[derive(Default)]
pub(super) struct Estimate {
    /// The instructions of a trip now.
    pub(super) size: usize,
    /// Counters with a constant step. In a partly unrolled loop each is raised once per round.
    pub(super) increments: usize,
    /// Addresses that are a fixed base plus such a counter. Copies share each, at different offsets.
    pub(super) streams: usize,
    /// The size of one copy in a fully unrolled loop.
    pub(super) full_copy: usize,
    /// Whether it calls, or touches volatile memory other than to poll. Either dwarfs what unrolling saves.
    pub(super) is_slow: bool,
    /// Whether it takes the low bits of a counter that starts from a constant. They are constant in
    /// each copy if the remainder comes last.
    pub(super) masks_counter: bool,
    /// Whether it reads constant data by a counter.
    pub(super) is_led_by_table: bool,
    /// How long each trip waits for a hash that `shorten` could make of several trips at once.
    pub(super) hash_cycles: f64,
}

impl Estimate {
    /// `size` is more than that of the body if loops inside it are to be unrolled first.
    pub(super) fn new(
        func: &Function,
        globals: &Globals,
        induction: &mut Induction<'_>,
        id: LoopId,
        body: &Body,
        size: usize,
    ) -> Self {
        let (flow, chains) = (induction.flow, induction.chains);
        let mut values: HashMap<Reg, Becomes> = HashMap::default();
        for reg in induction.header_registers(func, id) {
            let Some(counter) = induction.counter(func, id, reg, Reading::Wrapping) else { continue };
            if counter.step.as_constant().is_some() {
                values.insert(
                    reg,
                    if counter.start.as_constant().is_some() { Becomes::Constant } else { Becomes::Offset },
                );
            }
        }
        let streams = count_streams(func, chains, body, |reg| values.contains_key(&reg));
        let mut estimate = Estimate { size, increments: values.len(), streams, full_copy: size, ..Estimate::default() };
        for inst in body.insts(func) {
            estimate.is_slow |= inst.makes_call()
                || inst.any_tree(|tree| func.has_volatile(tree)) && !is_poll(func, chains, inst)
                || func.store_of(inst).is_some_and(|(store, _)| func[store.mem].volatile);
            let tree = match (inst.as_plain_set(), &inst.kind) {
                (Some((_, tree)), _) | (_, &InstKind::Branch { condition: tree, .. }) => tree,
                _ => continue,
            };
            let becomes = in_one_copy(func, globals, tree, |reg| match chains.ssa_value(reg) {
                Some(value) if !chains.is_defined_in(flow, value, id) => Becomes::Offset,
                _ => values.get(&reg).copied().unwrap_or(Becomes::Computed),
            });
            if becomes == Becomes::Computed {
                continue;
            }
            estimate.is_led_by_table |= func.has_load(tree);
            estimate.full_copy = estimate.full_copy.saturating_sub(inst_size(func, inst));
            if let Some((dest, _)) = inst.as_set().filter(|&(dest, _)| chains.is_ssa(dest)) {
                let is_low_mask =
                    func[tree].op == Op::And && matches!(func.as_int(func[tree].operand(1)), Some(1 | 3 | 7));
                estimate.masks_counter |= becomes == Becomes::Constant && is_low_mask;
                values.insert(dest, becomes);
            }
        }
        estimate
    }
}

/// Whether a loop only sums up rows of bytes or shorts that fill a vector, which the vectoriser does better than
/// `slp` would with its copies. That is not so if the loop around it moves along the same rows, as in a filter.
pub(super) fn sums_narrow_rows(func: &Function, induction: &mut Induction<'_>, id: LoopId, trips: u64) -> bool {
    const LEAST_TRIPS: u64 = 8;
    let loops = &induction.flow.loops;
    let (&[block], true) = (loops.blocks(id), trips.is_multiple_of(LEAST_TRIPS)) else { return false };
    let mut accesses = Vec::new();
    func[block].insts.iter().for_each(|&inst| func.for_each_access(&func[inst], |access| accesses.push(access)));
    let is_row = |access: &Access| {
        let size = i64::from(access.mode.bytes());
        let Some(address) = induction.recurrence(func, id, access.address, block, Reading::Wrapping) else {
            return false;
        };
        let outer = loops.parent(id).and_then(|outer| induction.over_loop(func, outer, &address.start, None));
        !access.is_store
            && matches!(access.mode, Mode::I8 | Mode::I16)
            && address.step.as_constant() == Some(size)
            && outer.is_none_or(|outer| outer.step.as_constant() != Some(size))
    };
    if accesses.is_empty() || !accesses.iter().all(is_row) {
        return false;
    }
    induction.header_registers(func, id).into_iter().all(|phi| {
        let next =
            induction.merged_leaves(func, id, phi).map(|[_, (next, _)]| func[induction.chains.expand(func, next)]);
        next.is_some_and(|next| next.op == Op::Add && next.operands().contains(&func.reg(phi)))
    })
}

pub(super) fn is_load_of_constant(func: &Function, globals: &Globals, tree: ExprId) -> bool {
    let Op::Load(mem) = func[tree].op else { return false };
    matches!(func[mem].object, Object::Symbol(symbol) if globals[symbol].final_data().is_some_and(|data| data.constant))
}

/// What a tree becomes, given what its registers do.
fn in_one_copy(func: &Function, globals: &Globals, tree: ExprId, of_reg: impl Fn(Reg) -> Becomes) -> Becomes {
    let (mut worst, mut bases) = (Becomes::Constant, 0);
    func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| {
        worst = worst.max(of_reg(reg));
        bases += usize::from(of_reg(reg) == Becomes::Offset);
    });
    let folds = match func[tree].op {
        Op::Load(_) => worst == Becomes::Constant && is_load_of_constant(func, globals, tree),
        // The sum of a SIMD value and a constant is no address.
        Op::Add | Op::SExt | Op::ZExt | Op::Shl if func[tree].mode.is_int() => bases <= 1,
        _ => bases == 0,
    };
    if folds { worst } else { Becomes::Computed }
}

/// How many different addresses are a counter, perhaps shifted, plus a register that is none.
fn count_streams(func: &Function, chains: &Chains, body: &Body, is_counter: impl Fn(Reg) -> bool) -> usize {
    let is_index = |leaf: ExprId| {
        let source = func[chains.expand(func, leaf)];
        let unscaled = if source.op == Op::Shl { source.operand(0) } else { leaf };
        func.as_reg(unscaled).is_some_and(&is_counter)
    };
    let mut streams = HashSet::default();
    for inst in body.insts(func) {
        func.for_each_access(inst, |access| {
            let sum = chains.expand(func, func.split_offset(access.address).0);
            if let (Op::Add, &[left, right]) = (func[sum].op, func[sum].operands())
                && is_index(left) != is_index(right)
                && func.as_int(right).is_none()
            {
                streams.insert(sum);
            }
        });
    }
    streams.len()
}

/// Whether an instruction loads a flag that only a branch reads, and that is therefore likely to be in the cache.
fn is_poll(func: &Function, chains: &Chains, inst: &Inst) -> bool {
    let is_branch = |user: &User| matches!(*user, User::Inst(user) if func[user].is_terminator());
    inst.as_set()
        .and_then(|(reg, _)| chains.ssa_value(reg))
        .is_some_and(|flag| chains.users(flag).iter().all(is_branch))
}

/// Whether a counter starts where the loop's last run left it, so that all its runs share one range.
pub(super) fn resumes(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> bool {
    let (flow, chains) = (induction.flow, induction.chains);
    induction.header_registers(func, id).into_iter().any(|reg| {
        let Some([(start, _), _]) = induction.merged_leaves(func, id, reg) else { return false };
        if induction.counter(func, id, reg, Reading::Wrapping).is_none() {
            return false;
        }
        let mut traced = Vec::from_iter(func.as_reg(start).and_then(|start| chains.ssa_value(start)));
        for place in 0..MOST_TRACED {
            let Some(&value) = traced.get(place) else { break };
            if chains.is_defined_in(flow, value, id) {
                return true;
            }
            let copied = match chains[value].def {
                Def::Inst(inst) => func[inst].as_set().and_then(|(_, src)| {
                    let is_conversion = matches!(func[src].op, Op::SExt | Op::ZExt | Op::Trunc);
                    let moved = if is_conversion { func[src].operand(0) } else { func.split_offset(src).0 };
                    chains.value_read(inst, func.as_reg(moved)?)
                }),
                _ => None,
            };
            for &source in chains.merge_inputs(value).iter().take(MOST_TRACED).chain(&copied) {
                if !traced.contains(&source) {
                    traced.push(source);
                }
            }
        }
        false
    })
}
