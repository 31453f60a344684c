//! Runs several trips of an innermost loop at once, one in each lane of a vector.
//!
//! ```text
//! loop:  %x = load.f32 [%a + 4*%i]        group:  %v = load.f32x8 [%a + 4*%i]
//!        %y = fmul %x, %k                         %w = fmul %v, %ks          ; %ks = splat %k
//!        store [%b + 4*%i], %y                    store [%b + 4*%i], %w
//!        %i = add %i, 1                           %i = add %i, 8
//!                                         loop:   as it was, for the last trips, or if %b is just after %a
//! ```
//!
//! | Step | File |
//! |---|---|
//! | one trip as a graph of values, with masks for branches | `body/`, `graph/` |
//! | sums, minima and other carried values | `carried.rs` |
//! | the shape and the order of the accesses | `accesses.rs` |
//! | the bits that matter | `demand.rs` |
//! | code for each likely width, and its price | `emit/`, `arrange.rs`, `scalar_time.rs` |
//! | masked loads where the machine has none | `masked.rs` |
//! | the choice, and the new loop | `counted.rs`, or `search.rs` if it may leave early |
//! | the same for a loop with loops inside it | `outer/` |
//! | the sum of lanes, once for the loop around | `outer_sum.rs` |

mod accesses;
mod arrange;
mod body;
mod carried;
mod counted;
mod demand;
mod emit;
mod graph;
mod masked;
mod obstacle;
pub(crate) mod outer;
mod outer_sum;
mod scalar_time;
mod search;
mod study;

pub(crate) use self::accesses::in_common;
use self::counted::Groups;
use self::obstacle::Obstacle;
use self::search::Search;
use self::study::Study;
use crate::analysis::induction::Induction;
use crate::analysis::memory::Alias;
use crate::analysis::trips::Hotness;
use crate::cfg::{LoopForm, LoopId};
use crate::passes::loops::body::finish_copying;
use crate::passes::loops::split::Split;
use crate::passes::scalar::copy_prop;
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{BlockId, Function, HashMap, VectorHint};

pub(crate) const PASS: Pass = Pass::new("vectorize", "runs several trips of a loop at once, in SIMD registers", run)
    .for_loops()
    .with_settings(&[WIDTH]);

pub(crate) const WIDTH: Setting =
    Setting::number("vectorize.width", 0, 64, "this many trips at once, whatever the price; 0 lets the price decide");

/// The instructions that vector loops may add to a function, beyond as many as it has.
const BASE_GROWTH: usize = 1500;
/// Groups this wide leave so many trips over that narrower groups follow them.
const LEAST_WITH_SECOND_GROUPS: u32 = 16;

enum VectorLoop {
    Groups(Box<Groups>),
    Search(Box<Search>),
}

/// What a round leaves to be done.
#[derive(Default)]
struct LeftOver {
    /// The headers of the loops that narrower groups may take, each with the most trips in such a group.
    remainders: HashMap<BlockId, u32>,
    /// Whether one group makes all trips of an inner loop that has a sum.
    has_lone_sum: bool,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if !cx.allows_simd(func) {
        return Changed::Nothing;
    }
    let mut growth_left = BASE_GROWTH + func.inst_count();
    let LeftOver { remainders, has_lone_sum } = round(func, cx, None, &mut growth_left);
    if !remainders.is_empty() {
        let changed = (copy_prop::PASS.run)(func, cx);
        cx.invalidate(changed);
        round(func, cx, Some(&remainders), &mut growth_left);
    }
    if has_lone_sum {
        outer_sum::run(func, cx);
    }
    cx.reported()
}

/// Vectorises the loops that are worth it, or else just `remainders`.
fn round(
    func: &mut Function,
    cx: &mut Context<'_>,
    remainders: Option<&HashMap<BlockId, u32>>,
    growth_left: &mut usize,
) -> LeftOver {
    let (flow, globals) = (cx.loops_in_form(func, LoopForm::SingleLatch), cx.globals);
    let (loops, hotness) = (&flow.loops, cx.hotness(func));
    let mut candidates: Vec<(LoopId, u32)> = Vec::new();
    for id in loops.all().filter(|&id| loops.is_innermost(id) && !loops.holds_irreducible(id)) {
        let header = loops.header(id);
        match (remainders, unwanted(func, cx, &hotness, id, header)) {
            (Some(remainders), _) => candidates.extend(remainders.get(&header).map(|&widest| (id, widest))),
            (None, _) if func[header].hints.secondary => {}
            (None, Some(obstacle)) => cx.remark(func, || obstacle.remark(func, globals, header)),
            (None, None) => candidates.push((id, u32::MAX)),
        }
    }
    let mut left_over = LeftOver::default();
    if candidates.is_empty() {
        return left_over;
    }
    // The hottest loops get the budget first.
    candidates.sort_by(|a, b| hotness.importance(b.0).total_cmp(&hotness.importance(a.0)));

    let chains = cx.chains(func);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let mut planned = Vec::new();
    for (id, widest) in candidates {
        let header = loops.header(id);
        let vector_loop =
            match plan(func, cx, &mut induction, alias, id, widest).and_then(|plan| plan.afford(func, growth_left)) {
                Ok(vector_loop) => vector_loop,
                Err(_) if remainders.is_some() => continue,
                Err(obstacle) => {
                    cx.remark(func, || obstacle.remark(func, globals, header));
                    continue;
                }
            };
        if !cx.allow(if remainders.is_some() { "remainders" } else { "loops" }) {
            continue;
        }
        cx.remark(func, || vector_loop.remark(remainders.is_some()).in_loop(func, header));
        if let VectorLoop::Groups(groups) = &vector_loop {
            if groups.width >= LEAST_WITH_SECOND_GROUPS && !groups.makes_all_trips() {
                left_over.remainders.insert(header, groups.width / 4);
            }
            left_over.has_lone_sum |= groups.is_lone_sum() && loops.parent(id).is_some();
        }
        planned.push(vector_loop);
    }
    let has_changed = !planned.is_empty();
    let install = |vector_loop| match vector_loop {
        VectorLoop::Groups(groups) => groups.install(func, cx, &induction.atoms),
        VectorLoop::Search(search) => search.install(func, &induction.atoms, cx.target.pointer_mode()),
    };
    let claims = planned.into_iter().map(install).collect();
    cx.claim(func, claims);
    drop(induction);
    if has_changed {
        finish_copying(func, cx);
    }
    left_over
}

/// For each of these counted loops that the pass would vectorise, how many times as fast it would then be.
pub(crate) fn speedups(func: &mut Function, cx: &mut Context<'_>, headers: &[BlockId]) -> HashMap<BlockId, f64> {
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let (chains, hotness) = (cx.chains(func), cx.hotness(func));
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let of_header = |&header: &BlockId| {
        Some((header, speedup(func, cx, &mut induction, alias, &hotness, flow.loops.headed_by(header)?)?))
    };
    headers.iter().filter_map(of_header).collect()
}

/// As [`speedups`], for one loop, in time that does not grow with the function.
pub(crate) fn speedup<'a>(
    func: &mut Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'a>,
    alias: Alias<'a>,
    hotness: &Hotness,
    id: LoopId,
) -> Option<f64> {
    if unwanted(func, cx, hotness, id, induction.flow.loops.header(id)).is_some() {
        return None;
    }
    match plan(func, cx, induction, alias, id, u32::MAX) {
        Ok(VectorLoop::Groups(groups)) => Some(groups.speedup),
        _ => None,
    }
}

/// Why a loop is not even looked at.
fn unwanted(func: &Function, cx: &Context<'_>, hotness: &Hotness, id: LoopId, header: BlockId) -> Option<Obstacle> {
    match func[header].hints.vectorize {
        VectorHint::Disable => Some(Obstacle::new("hint", "the source asks that it stay scalar")),
        VectorHint::None if cx.for_size => Some(Obstacle::new("for-size", "code must not grow")),
        VectorHint::None if hotness.importance(id) == 0.0 && cx.setting(&WIDTH) == 0 => {
            Some(Obstacle::new("cold", "it runs too rarely to be worth more code"))
        }
        _ => None,
    }
}

fn plan<'a>(
    func: &mut Function,
    cx: &mut Context<'_>,
    induction: &mut Induction<'a>,
    alias: Alias<'a>,
    id: LoopId,
    widest: u32,
) -> Result<VectorLoop, Obstacle> {
    let mut study = Study::new(func, cx, induction, alias, id)?;
    let mut trips = induction.trips(func, id);
    if let Some(bound) = study.dependences.bound.as_ref().filter(|bound| bound.is_reached) {
        // It may rest on tests before the loop.
        trips.exits = vec![bound.exit.clone()];
    }
    if trips.only_exit().is_some_and(|exit| exit.exact.is_some()) {
        let split = Split::new(func, induction, id, &trips)?;
        Ok(VectorLoop::Groups(Box::new(Groups::new(func, cx, induction, &study, split, widest)?)))
    } else {
        Ok(VectorLoop::Search(Box::new(Search::new(func, cx, induction, &mut study)?)))
    }
}

impl VectorLoop {
    fn afford(self, func: &Function, growth_left: &mut usize) -> Result<VectorLoop, Obstacle> {
        let size = match &self {
            VectorLoop::Groups(groups) => groups.size(),
            VectorLoop::Search(search) => search.size(func),
        };
        *growth_left =
            growth_left.checked_sub(size).ok_or(Obstacle::new("no-budget", "the function may not grow that much"))?;
        Ok(self)
    }

    fn remark(&self, is_remainder: bool) -> Remark {
        let (width, tests, speedup) = match self {
            VectorLoop::Groups(groups) => (groups.width, groups.tests(), groups.speedup),
            VectorLoop::Search(search) => (search.width, 0, search.speedup),
        };
        let remark = match self {
            _ if is_remainder => Remark::done("remainder", format!("the trips left over run {width} at a time")),
            VectorLoop::Groups(_) => Remark::done("vectorized", format!("it runs {width} trips at a time")),
            VectorLoop::Search(_) => Remark::done("vectorized", format!("it searches {width} trips at a time")),
        };
        remark.figure("width", width).figure("tests", tests as u32).figure("speedup", speedup)
    }
}
