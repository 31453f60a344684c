//! A `switch` that only picks constants computes them, or reads them from a table.
//!
//! ```text
//!        switch %c, [1: one, 2: two, 3: three, default: other]
//! one:   %w = 30                          %index = umin (add %c, -1), 3
//!        jump join                 =>     %w = zext (load.i8 [pool.i8 [30, 11, 57, 0] + %index])
//! two:   %w = 11                          jump join
//!        ...
//! ```
//!
//! The cases may also add their constants to one value. [`arms`] finds what each case picks, and [`column`]
//! the cheapest way to get one register's values from the index.

mod arms;
mod column;

use self::arms::{Arms, Row};
use self::column::Column;
use crate::analysis::facts::Interval;
use crate::analysis::induction::Emitter;
use crate::cfg::remove_unreachable;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{BlockId, ClobberSet, Cond, ExprId, Function, HashSet, Inst, InstKind, Mode, Op, Switch};

pub(crate) const PASS: Pass =
    Pass::new("switch-table", "turns switches that pick constants into tables", |func, cx| run(func, cx, false));

/// Before the vectoriser, which can make a short switch quicker than any table.
pub(crate) const EARLY_PASS: Pass =
    Pass::new("switch-table-early", "the same, but for switches that may run in vectors", |func, cx| {
        run(func, cx, true)
    })
    .in_family("switch-table");

/// Fewer cases are quicker as comparisons.
const FEWEST_CASES: usize = 3;
/// Cases that are further apart than this do not share a table.
const WIDEST_GAP: i128 = 64;
/// A table may always have as many entries as a byte has values, and beyond that so many for each case.
const SMALL_TABLE: i128 = 256;
const SPARSEST_TABLE: i128 = 10;
/// Each case that a table leaves out is still tested before it.
const MOST_OTHER_CASES: usize = 2;

/// How the values that have no entry are kept away from the table.
#[derive(Clone, Copy, PartialEq)]
enum Bounds {
    /// There are none.
    Covered,
    /// They all get one more entry at the end.
    Clamped,
    /// A comparison sends them to the default.
    Tested,
    /// The switch stays, and leads to the table in place of many blocks.
    Switched,
}

struct LookupPlan {
    block: BlockId,
    join: BlockId,
    /// The value of the first entry, and whether that is its signed reading.
    first: i128,
    is_signed: bool,
    entries: usize,
    /// The cases that have entries.
    covered: HashSet<i64>,
    bounds: Bounds,
    columns: Vec<Column>,
}

fn run(func: &mut Function, cx: &mut Context<'_>, is_early: bool) -> Changed {
    let is_candidate = |&block: &BlockId| {
        let last = &func[func.terminator(block)];
        let is_plain = last.clobbers == ClobberSet::EMPTY && !last.precise;
        is_plain
            && matches!(&last.kind, InstKind::Switch(it) if it.cases.len() >= FEWEST_CASES && func.as_reg(it.value).is_some())
    };
    let blocks: Vec<BlockId> = func.layout().iter().copied().filter(is_candidate).collect();
    if blocks.is_empty() || cx.target.lanes().is_some() {
        return Changed::Nothing;
    }
    let (flow, chains, globals) = (cx.flow(func), cx.chains(func), cx.globals);
    let (facts, mut plans) = (cx.facts(func, &flow, &chains), Vec::new());
    for block in blocks.into_iter().filter(|&block| flow.cfg.is_reachable(block)) {
        let inst = func.terminator(block);
        let InstKind::Switch(switch) = func[inst].kind.clone() else { continue };
        // An arm could set any other register before the last use of the index.
        if !chains.is_ssa_tree(func, switch.value) {
            continue;
        }
        let Some(arms) = Arms::new(func, globals, &flow, &chains, block, &switch) else { continue };
        let range = facts.at(func, switch.value, block);
        let in_loop = flow.loops.loop_of(block).is_some();
        let may_be_vectorised =
            is_early && cx.allows_simd(func) && flow.loops.loop_of(block).is_some_and(|id| flow.loops.is_innermost(id));
        match LookupPlan::new(func, cx, block, &switch, &arms, [range.read(false), range.read(true)], in_loop) {
            Ok(plan) if may_be_vectorised && plan.loses_to_vectors(func, cx, &switch, &arms) => {}
            Ok(plan) if cx.allow("switches") => {
                cx.remark(func, || plan.remark().about(func, globals, inst));
                plans.push(plan);
            }
            Ok(_) => {}
            // The later run says why.
            Err(_) if is_early => {}
            Err((code, why)) => cx.remark(func, || Remark::declined(code, why).about(func, globals, inst)),
        }
    }
    if plans.is_empty() {
        return Changed::Nothing;
    }
    plans.iter().for_each(|plan| plan.carry_out(func, cx.target.pointer_mode()));
    cx.invalidate(Changed::ControlFlow);
    remove_unreachable(func, &cx.flow(func).cfg);
    Changed::ControlFlow
}

fn reading(mode: Mode, value: i64, is_signed: bool) -> i128 {
    if is_signed { value.into() } else { mode.unsigned(value).into() }
}

/// The most cases that lie close together, by rising value, and whether they do so as signed numbers.
fn densest<'a>(mode: Mode, cases: &[(i64, &'a Row)]) -> (Vec<(i128, &'a Row)>, bool) {
    let cluster = |is_signed: bool| {
        let mut sorted: Vec<_> = cases.iter().map(|&(value, row)| (reading(mode, value, is_signed), row)).collect();
        sorted.sort_by_key(|case| case.0);
        let clusters = sorted.chunk_by(|a, b| b.0 - a.0 <= WIDEST_GAP);
        (clusters.max_by_key(|cluster| cluster.len()).unwrap_or_default().to_vec(), is_signed)
    };
    let (unsigned, signed) = (cluster(false), cluster(true));
    if signed.0.len() > unsigned.0.len() { signed } else { unsigned }
}

impl LookupPlan {
    /// `ranges` has the unsigned and the signed values that the switch may see.
    fn new(
        func: &mut Function,
        cx: &Context<'_>,
        block: BlockId,
        switch: &Switch,
        arms: &Arms,
        ranges: [Interval; 2],
        in_loop: bool,
    ) -> Result<LookupPlan, (&'static str, &'static str)> {
        let mode = func[switch.value].mode;
        let picking: Vec<(i64, &Row)> =
            switch.cases.iter().filter_map(|&(value, target)| Some((value, arms.row(target)?))).collect();
        let (cases, is_signed) = densest(mode, &picking);
        let (first, last) = (cases[0].0, cases[cases.len() - 1].0);
        let (span, others) = (last - first + 1, switch.cases.len() - cases.len());
        let room = (SPARSEST_TABLE * cases.len() as i128).max(if cx.for_size { 0 } else { SMALL_TABLE });
        if cases.len() < FEWEST_CASES + others || span > room {
            return Err(("sparse", "its cases are too far apart for a table"));
        } else if others > MOST_OTHER_CASES {
            return Err(("other-cases", "too many of its cases do more than pick constants"));
        }

        let default_is_dead = func.is_dead_end(switch.default);
        let (default, range) = (arms.row(switch.default), ranges[usize::from(is_signed)]);
        let (has_holes, own) = (span > cases.len() as i128, Interval::new(first, last));
        let fills_holes = default.is_some() || default_is_dead || !has_holes;
        let row_of = |value: i128| match cases.binary_search_by_key(&value, |case| case.0) {
            Ok(place) => Some(cases[place].1),
            Err(_) => default,
        };
        let mut plan = |bounds: Bounds, values: Interval| {
            // A hole that the switch keeps away may hold anything.
            let rows = (values.least..=values.most).map(row_of);
            let rows: Vec<Option<&Row>> = rows.chain((bounds == Bounds::Clamped).then_some(default)).collect();
            let columns = (0..arms.regs.len()).map(|place| Column::new(func, cx, arms, place, &rows));
            let (columns, entries) =
                (columns.collect::<Option<Vec<Column>>>()?, (values.most - values.least + 1) as usize);
            let covered = cases.iter().map(|case| mode.wrap(case.0 as i64)).collect();
            Some(LookupPlan {
                block,
                join: arms.join,
                first: values.least,
                is_signed,
                entries,
                covered,
                bounds,
                columns,
            })
        };

        let no_table = ("no-table", "its constants need a table, which is not allowed here");
        if others > 0 || !fills_holes {
            // A word of bits tells the holes from the cases. More of them would take a jump table.
            let runs = cases.chunk_by(|a, b| b.0 - a.0 == 1).count();
            if span > cx.target.widest_int().bits().into() && runs > FEWEST_CASES {
                return Err(("holes", "its default does more than pick constants, and fills too many holes"));
            }
            return plan(Bounds::Switched, own).ok_or(no_table);
        } else if default_is_dead || range.is_within(own) {
            return plan(Bounds::Covered, own).ok_or(no_table);
        }
        let tested = plan(Bounds::Tested, own).ok_or(no_table)?;
        if default.is_none() {
            return Ok(tested);
        }
        // In a loop, a larger table is worth it if it saves the test.
        let width = range.most - range.least + 1;
        let may_cover = own.is_within(range) && (width <= 2 * span || in_loop && !cx.for_size && width <= SMALL_TABLE);
        if may_cover && let Some(covered) = plan(Bounds::Covered, range) {
            return Ok(covered);
        }
        let is_linear = tested.columns.iter().all(Column::is_linear);
        let can_clamp = !is_linear && cx.target.has_op(Op::Select, mode.max(Mode::I32));
        Ok(if can_clamp { plan(Bounds::Clamped, own).unwrap_or(tested) } else { tested })
    }

    /// A vector takes a comparison for each case, and about two operations for each arm's constants. A table takes
    /// about as long for each element as one such operation does for a vector of them.
    fn loses_to_vectors(&self, func: &Function, cx: &Context<'_>, switch: &Switch, arms: &Arms) -> bool {
        let tested = func[switch.value].mode.bytes() as usize;
        let picked: usize = self.columns.iter().map(|column| column.entry_bytes(func).max(tested)).sum();
        let bytes = switch.cases.len() * tested + 2 * (arms.count() - 1) * picked;
        !self.columns.iter().all(Column::is_linear) && bytes <= cx.target.simd_bytes() as usize
    }

    fn remark(&self) -> Remark {
        let mut ways: Vec<&str> = self.columns.iter().filter_map(Column::describe).collect();
        ways.sort_unstable();
        ways.dedup();
        let message = format!("it only picks constants, which now come from {}", ways.join(" and "));
        Remark::done("lookup", message)
            .figure("cases", self.covered.len() as u32)
            .figure("entries", self.entries as u32)
    }

    fn carry_out(&self, func: &mut Function, pointer: Mode) {
        let inst = func.terminator(self.block);
        let InstKind::Switch(mut switch) = func[inst].kind.clone() else { return };
        let (lookup, origin) = (func.new_block(), func[inst].origin);
        let emitter = &mut Emitter::new(origin);
        let wide = emitter.resized(func, switch.value, func[switch.value].mode.max(Mode::I32), self.is_signed);
        let mut index: ExprId = emitter.offset(func, wide, (self.first as i64).wrapping_neg());
        let count = func.int(func[index].mode, self.entries as i64);
        func[inst].kind = match self.bounds {
            Bounds::Covered => InstKind::Jump(lookup),
            Bounds::Clamped => {
                index = emitter.binary(func, Op::UMin, index, count);
                InstKind::Jump(lookup)
            }
            Bounds::Tested => {
                for code in std::mem::take(&mut emitter.code) {
                    func.push_before_terminator(self.block, code);
                }
                let weights = switch.weights.split_last().map(|(&default, cases)| {
                    [cases.iter().fold(0u32, |sum, &weight| sum.saturating_add(weight)), default]
                });
                let weights = weights.or(Some([self.covered.len() as u32, 1]));
                InstKind::Branch {
                    condition: func.cmp(Cond::Ltu, index, count),
                    targets: [lookup, switch.default],
                    weights,
                }
            }
            Bounds::Switched => {
                switch.cases.iter_mut().filter(|case| self.covered.contains(&case.0)).for_each(|case| case.1 = lookup);
                InstKind::Switch(switch)
            }
        };
        // Every value is worked out before any register is set, as an arm may add to one of those.
        let sets: Vec<Inst> = self.columns.iter().map(|column| column.emit(func, emitter, index, pointer)).collect();
        for code in emitter.code.drain(..).chain(sets).chain([Inst::jump(self.join)]) {
            func.push(lookup, code.at(origin));
        }
    }
}
