//! Runs several trips of an outer loop at once, one in each lane of a vector.
//!
//! ```text
//! for j in 0..n:                      for j in 0..n, 16 at a time:
//!     s = 0                               s0, s1 = 0                          ; 8 lanes each
//!     for k in 0..p:                      for k in 0..p:
//!         s += a[k] * b[k][j]                 s0 += splat(a[k]) * b[k][j..j + 8]
//!     c[j] = s                                s1 += splat(a[k]) * b[k][j + 8..j + 16]
//!                                         c[j..j + 16] = s0, s1
//!                                     the same with one vector, and then the nest as it was
//! ```
//!
//! Each lane meets the terms of its sum in the source's order, so floats come out bit for bit the same. The
//! lanes go through the inner loops in [step](crate::passes::nests::lockstep), and each segment becomes a graph
//! and then vector code just as the body of an innermost loop does.

mod segment;

use self::segment::{SegmentCode, SegmentStudy};
use super::{Obstacle, masked};
use crate::analysis::induction::{Atoms, Induction};
use crate::analysis::memory::Alias;
use crate::passes::claim::Reordering;
use crate::passes::loops::split::Split;
use crate::passes::nests::Shape;
use crate::passes::nests::choice::{self, Choice, Kind, SHARE_OF_ORIGINAL, Transformation};
use crate::passes::nests::lockstep::{Ending, GroupEmitter, LaneArrays, Relation};
use crate::passes::{Changed, Context, Pass, Remark, Setting};
use crate::rtl::{BlockId, Function, HashMap, Inst, Mem, Reg};

pub(crate) const PASS: Pass =
    Pass::new("vectorize-outer", "runs several trips of an outer loop at once, in SIMD registers", run)
        .in_family(super::PASS.name)
        .for_loops()
        .assuming_single_return()
        .with_settings(&[WIDTH]);

pub(crate) const WIDTH: Setting = Setting::number(
    "vectorize-outer.width",
    0,
    64,
    "this many trips at once, whatever the price; 0 lets the price decide",
);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if cx.allows_simd(func) { choice::run::<OuterVectors>(func, cx) } else { Changed::Nothing }
}

/// A loop of groups of one width.
struct Stage {
    width: u32,
    domain: u32,
    facts: Vec<Vec<Mem>>,
    /// The vectors that hold each register that segments hand on.
    homes: HashMap<Reg, Vec<Reg>>,
    /// For each segment, unless it has no work or runs lane after lane.
    code: Vec<Option<SegmentCode>>,
}

struct OuterVectors {
    emitter: GroupEmitter,
    split: Split,
    /// The widest first.
    stages: Vec<Stage>,
}

impl Transformation for OuterVectors {
    const KIND: Kind = Kind::Vectors;

    fn forced_lanes(cx: &Context<'_>) -> u32 {
        cx.setting(&WIDTH) as u32
    }

    fn plan<'a>(
        func: &mut Function,
        cx: &Context<'_>,
        (induction, alias): (&mut Induction<'a>, Alias<'a>),
        choice: Choice,
    ) -> Result<Self, Obstacle> {
        let Choice { lockstep, split, order, shape, model, ends_in_order } = choice;
        let mut widths = match shape {
            Shape::Vectors { count, lanes } => vec![count * lanes, lanes],
            _ => vec![shape.lanes()],
        };
        widths.dedup();
        let emitter = GroupEmitter::new(func, induction, lockstep, order)?;
        let mut stages: Vec<Stage> = widths.into_iter().map(|width| Stage::new(func, &emitter, width)).collect();
        let (last, mut cycles) = (emitter.lockstep.last_segment(), 0.0);
        for place in (0..=last).filter(|&place| emitter.has_work(place) && !(place == last && ends_in_order)) {
            let code = SegmentStudy::new(func, induction, alias, &emitter, place).and_then(|mut study| {
                stages.iter_mut().map(|stage| study.emit(func, cx, stage)).collect::<Result<Vec<_>, _>>()
            });
            match code {
                Ok(code) => {
                    cycles += code[0].cycles(func) * model.trips(emitter.lockstep.segments[place].in_loop);
                    stages.iter_mut().zip(code).for_each(|(stage, code)| stage.code[place] = Some(code));
                }
                // Nothing comes after the last, so it can as well run lane after lane.
                Err(_) if place == last => {}
                Err(obstacle) => return Err(obstacle),
            }
        }
        // The model takes each operation to be one instruction, which on this CPU it may not be.
        let (scalar, vector) = (model.cycles(None), cycles / f64::from(stages[0].width));
        if vector > SHARE_OF_ORIGINAL * scalar && Self::forced_lanes(cx) == 0 {
            return Err(Obstacle::no_gain(false, [scalar, vector]));
        }
        Ok(OuterVectors { emitter, split, stages })
    }

    fn remark(&self) -> Remark {
        let width = self.stages[0].width;
        Remark::done("vectorized", format!("it runs {width} trips at a time, through its inner loops"))
            .figure("width", width)
    }

    fn install(self, func: &mut Function, cx: &Context<'_>, atoms: &Atoms) -> Reordering {
        let (can_repeat, narrowest) = (self.can_repeat_trips(), self.stages[self.stages.len() - 1].width);
        let OuterVectors { emitter, split, stages } = self;
        let stretch = emitter.begin(func, atoms, split, narrowest);
        // Narrower groups lie within those that the widest would have made.
        let ranks: Vec<_> = stages[0].code.iter().flatten().flat_map(|code| &code.ranks).copied().collect();
        let claim = Reordering { repeats: can_repeat, ..emitter.claim(func, &stretch, stages[0].width, &ranks) };
        let (mut first, mut vector_blocks) = (stretch.exit, Vec::new());
        for mut stage in stages.into_iter().rev() {
            let ending = if can_repeat && stage.width == narrowest { Ending::Overlap } else { Ending::Leave };
            first = emitter.groups(
                func,
                (atoms, &stretch),
                (stage.width, ending, stage.domain),
                first,
                |func, place, last_lane, next| {
                    if let Some(code) = stage.code[place].take() {
                        let insts = code.into_insts(func, atoms, emitter.origin);
                        vector_blocks.push(emitter.block(func, insts.into_iter().chain([Inst::jump(next)])));
                        vector_blocks[vector_blocks.len() - 1]
                    } else if emitter.has_work(place) {
                        let (arrays, stores) = stage.spill(func, &emitter.lockstep.segments[place].inputs);
                        let lanes: BlockId =
                            emitter.lane_loop(func, (atoms, &arrays), place, &stage.facts, last_lane, next);
                        emitter.block(func, stores.into_iter().chain([Inst::jump(lanes)]))
                    } else {
                        next
                    }
                },
            );
        }
        func.push(stretch.entry, Inst::jump(first).at(emitter.origin));
        stretch.finish(func, atoms, (!can_repeat).then_some([narrowest - 1, 1]));
        emitter.retire_original(func);
        vector_blocks.into_iter().for_each(|block| masked::expand(func, cx, block));
        claim
    }
}

impl OuterVectors {
    /// Whether making the last trips twice changes nothing: no trip reads what any trip writes.
    fn can_repeat_trips(&self) -> bool {
        let (lockstep, order) = (&self.emitter.lockstep, &self.emitter.order);
        let is_store = |place: usize| lockstep.nest.accesses[place].access.is_store;
        let is_harmless = |(a, b, relation)| {
            (is_store(a) && is_store(b)) || matches!(relation, Relation::Unaliased | Relation::Never)
        };
        !lockstep.ends_in_order && order.relations().all(is_harmless)
    }
}

impl Stage {
    fn new(func: &mut Function, emitter: &GroupEmitter, width: u32) -> Stage {
        let domain = func.new_alias_domain();
        let facts = emitter.order.alias_groups(func, &emitter.lockstep.nest, domain, 1);
        Stage {
            width,
            domain,
            facts,
            homes: HashMap::default(),
            code: emitter.lockstep.segments.iter().map(|_| None).collect(),
        }
    }

    /// An array for each register, and the stores that put its vectors there.
    fn spill(&self, func: &mut Function, regs: &[Reg]) -> (LaneArrays, Vec<Inst>) {
        let sets: Vec<Vec<Reg>> = regs.iter().map(|&reg| vec![reg]).collect();
        let (arrays, mut stores) = (LaneArrays::new(func, &sets, self.width), Vec::new());
        for &reg in regs {
            let (array, mem) = arrays.array(func, reg);
            for (place, &part) in (0..).zip(self.homes.get(&reg).into_iter().flatten()) {
                let address = func.with_offset(array, place * i64::from(func[part].mode().bytes()));
                stores.push(Inst::store(address, func.intern_mem(mem), func.reg(part)));
            }
        }
        (arrays, stores)
    }
}
