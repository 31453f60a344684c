//! What unrolling saves on each trip, in instructions.

use crate::analysis::induction::{Induction, Reading};
use crate::analysis::size::inst_size;
use crate::cfg::LoopId;
use crate::dataflow::Def;
use crate::passes::loops::body::Body;
use crate::rtl::{ExprId, Function, Globals, HashMap, HashSet, InstKind, LaneMask, Object, Op, Reg};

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
    /// Counters with a constant step. In a partly unrolled loop each is raised once per round.
    pub(super) increments: usize,
    /// Addresses that are a fixed base plus such a counter. Copies share each, at different offsets.
    pub(super) streams: usize,
    /// The size of one copy in a fully unrolled loop.
    pub(super) full_copy: usize,
    /// Whether it calls, or touches volatile memory. Either dwarfs what unrolling saves.
    pub(super) is_slow: bool,
    /// Whether it takes the low bits of a counter that starts from a constant. They are constant in
    /// each copy if the remainder comes last.
    pub(super) masks_counter: bool,
}

impl Estimate {
    pub(super) fn new(
        func: &Function,
        globals: &Globals,
        induction: &mut Induction<'_>,
        id: LoopId,
        body: &Body,
    ) -> Self {
        let mut estimate = Estimate::default();
        let mut values: HashMap<Reg, Becomes> = HashMap::default();
        for reg in induction.header_registers(func, id) {
            let counter = induction.counter(func, id, reg, Reading::Wrapping);
            if let Some(counter) = counter.filter(|counter| counter.step.as_constant().is_some()) {
                estimate.increments += 1;
                values.insert(reg, counter.start.as_constant().map_or(Becomes::Offset, |_| Becomes::Constant));
            }
        }
        let (flow, chains) = (induction.flow, induction.chains);
        let counters: HashSet<Reg> = values.keys().copied().collect();
        let is_counter = |leaf: ExprId| {
            let source = func[chains.expand(func, leaf)];
            let unscaled = if source.op == Op::Shl { source.operand(0) } else { leaf };
            func.as_reg(unscaled).is_some_and(|reg| counters.contains(&reg))
        };
        let mut streams = HashSet::default();
        for inst in body.insts(func) {
            func.for_each_access(inst, |access| {
                let sum = chains.expand(func, func.split_offset(access.address).0);
                let is_indexed = |&[left, right]: &[ExprId; 2]| {
                    is_counter(left) != is_counter(right) && func.as_int(right).is_none()
                };
                if func[sum].op == Op::Add && func[sum].operands().first_chunk().is_some_and(is_indexed) {
                    estimate.streams += usize::from(streams.insert(sum));
                }
            });
            estimate.is_slow |= matches!(inst.kind, InstKind::Call(_)) || inst.any_tree(|tree| func.has_volatile(tree));
            estimate.is_slow |= func.store_of(inst).is_some_and(|(store, _)| func[store.mem].volatile);
            let of_reg = |reg: Reg| match chains.stable_value(reg) {
                Some(value) if !chains.is_defined_in(flow, value, id) => Becomes::Offset,
                _ => values.get(&reg).copied().unwrap_or(Becomes::Computed),
            };
            let of_tree = |tree: ExprId| {
                let (mut worst, mut bases) = (Becomes::Constant, 0);
                func.for_each_read(tree, LaneMask::ALL, &mut |reg, _| {
                    worst = worst.max(of_reg(reg));
                    bases += usize::from(of_reg(reg) == Becomes::Offset);
                });
                match func[tree].op {
                    Op::Load(mem) => match func[mem].object {
                        Object::Symbol(symbol) if worst == Becomes::Constant => {
                            let is_constant = globals[symbol].final_data().is_some_and(|data| data.constant);
                            if is_constant { worst } else { Becomes::Computed }
                        }
                        _ => Becomes::Computed,
                    },
                    op if bases == 0 || (bases == 1 && matches!(op, Op::Add | Op::SExt | Op::ZExt | Op::Shl)) => worst,
                    _ => Becomes::Computed,
                }
            };
            let becomes = match (inst.as_plain_set(), &inst.kind) {
                (Some((_, src)), _) => of_tree(src),
                (_, &InstKind::Branch { condition, .. }) => of_tree(condition),
                _ => Becomes::Computed,
            };
            if becomes == Becomes::Computed {
                estimate.full_copy += inst_size(func, inst);
            } else if let Some((dest, src)) = inst.as_set().filter(|set| chains.is_stable(set.0)) {
                let is_low_mask = |mask: ExprId| matches!(func.as_int(mask), Some(1 | 3 | 7));
                estimate.masks_counter |=
                    becomes == Becomes::Constant && func[src].op == Op::And && is_low_mask(func[src].operand(1));
                values.insert(dest, becomes);
            }
        }
        estimate
    }
}

/// Whether a counter starts where the loop's last run left it, so that all its runs share one range.
pub(super) fn resumes(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> bool {
    let (flow, chains) = (induction.flow, induction.chains);
    induction.header_registers(func, id).into_iter().any(|reg| {
        let start = induction.counter(func, id, reg, Reading::Wrapping).and(induction.merged_leaves(func, id, reg));
        let start = start.and_then(|[(start, _), _]| chains.stable_value(func.as_reg(start)?));
        let mut traced = Vec::from_iter(start);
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
