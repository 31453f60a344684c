//! Whether a call is worth inlining: the code that it adds, against a limit that grows with what it opens.

use super::callee::{COLD, Callee, Size};
use super::{ONLY_CALL, Refusal, SIZE};
use crate::analysis::size::{block_size, inst_size};
use crate::passes::{Context, Remark};
use crate::rtl::{BlockId, Function, Globals, InstId, InstKind, Object, Op};

/// How many times the usual limit holds for a call in a loop, which is likely to be hot.
const IN_LOOP: usize = 2;
/// The same if the callee is free of calls and loops. The loop around it may then be so too, and only such a loop has its
/// loads hoisted, its cells promoted and its trips vectorised.
const OPENS_LOOP: usize = 4;
/// The same for a callee that the source marks as one to inline, in halves.
const HINTED_HALVES: usize = 3;
/// A call in a loop counts as hot if it runs on this share of the trips.
const MOST_TRIPS: f64 = 0.2;
/// Otherwise, the part of the limit that is left for a callee with calls of its own, which saves only one call of several.
const STILL_CALLS: f64 = 0.6;
/// With more calls of a callee than this, the limit also falls with the root of their number, down to the next part.
const FEW_CALLS: f64 = 8.0;
const LEAST_FOR_MANY_CALLS: f64 = 0.25;
/// Constants are propagated through a callee only if it is at most this many times over the limit.
const HOPEFUL: usize = 5;
/// A caller may grow by this many instructions, and by this many times its own size.
const BASE_GROWTH: usize = 2000;
const GROWTH_FACTOR: usize = 2;
/// No caller grows past this size unless that is asked for, and none past the next.
const LARGEST_CALLER: usize = 10_000;
const LARGEST_FORCED: usize = 200_000;
/// The bytes that may be added to the frame of a recursive function, of which there may be thousands at once.
const RECURSIVE_FRAME: u64 = 256;
/// A callee with a larger frame is inlined only where most calls of the caller would have needed that frame anyway.
const LARGE_FRAME: u64 = 1024;
const MOST_CALLS: f64 = 0.5;

/// A call that might be inlined.
pub(super) struct Site {
    pub call: InstId,
    /// The callee's place in the module.
    pub callee: usize,
    /// For each call of the caller.
    pub frequency: f64,
    /// Of the innermost loop around it.
    pub header: Option<BlockId>,
    /// Its frequency for each trip of that loop.
    pub share: f64,
    /// How many calls of the callee the module is likely to have.
    pub calls: usize,
    pub is_forced: bool,
    pub is_hinted: bool,
    /// Whether the callee goes once this call has.
    pub is_only_call: bool,
}

impl Site {
    pub fn remark(&self, remark: Remark, func: &Function, globals: &Globals, estimate: Option<&Estimate>) -> Remark {
        let mut remark = remark.about(func, globals, self.call);
        if let Some(header) = self.header {
            remark = remark.in_loop(func, header);
        }
        match estimate {
            Some(it) => remark.figure("growth", it.growth as u32).figure("limit", it.limit as u32),
            None => remark,
        }
    }
}

pub(super) struct Estimate {
    /// The instructions that inlining adds to the caller.
    growth: usize,
    /// The most that it may add, by how much it gains.
    limit: usize,
    size: Size,
}

pub(super) fn estimate(
    func: &Function,
    cx: &mut Context<'_>,
    site: &Site,
    callee: &mut Callee,
    body: &Function,
) -> Estimate {
    let usual = cx.setting(&SIZE) as usize;
    let (mut size, mut saved) = (callee.size, inst_size(func, &func[site.call]));
    if let InstKind::Call(call) = &func[site.call].kind
        && (saved..=usual * OPENS_LOOP * HOPEFUL).contains(&size.insts)
    {
        let (flow, chains) = (cx.flow(func), cx.chains(func));
        let (alias, mut given) = (cx.alias(&flow, &chains), Vec::new());
        for (index, (argument, param)) in call.arguments.iter().zip(&body.signature.params).enumerate() {
            let (base, offset) = alias.split(func, argument.value);
            match base.map(|base| func[base].op) {
                Some(Op::Int(value)) => {
                    given.push((param.reg, func[argument.value].mode.unsigned(value.wrapping_add(offset))));
                }
                Some(Op::Float(bits)) => given.push((param.reg, bits)),
                // Accesses to the caller's slot may become registers.
                _ if matches!(alias.object_of(func, argument.value), Object::Slot(_)) => {
                    saved += callee.accesses[index]
                }
                _ => {}
            }
        }
        if !given.is_empty() {
            size = callee.size_given(body, given);
        }
    }
    let is_specialised = size.insts < callee.size.insts || saved > inst_size(func, &func[site.call]);
    let limit = match site.header {
        _ if site.frequency < COLD => 0,
        Some(_) if !size.has_call && !size.has_loop => usual * OPENS_LOOP,
        Some(_) if size.has_loop && !is_specialised && site.share < MOST_TRIPS => usual,
        Some(_) => usual * IN_LOOP,
        None if func.runs_once => 0,
        // One call is nothing beside the trips of a loop, so only what the caller knows could make it pay.
        None if size.has_loop && !is_specialised && !site.is_hinted => 0,
        None => usual,
    };
    let limit = if site.is_hinted { limit * HINTED_HALVES / 2 } else { limit };
    // What a loop calls on most of its trips is hot, however many others call it too.
    let is_hot = site.header.is_some() && site.share >= MOST_TRIPS;
    let limit = if is_hot { limit } else { (limit as f64 * thrift(site, size)) as usize };
    Estimate { growth: size.insts.saturating_sub(saved), limit, size }
}

/// The part of its limit that a call gets if nothing says that it is hot.
fn thrift(site: &Site, size: Size) -> f64 {
    let for_calls = if size.has_call { STILL_CALLS } else { 1.0 };
    let for_copies = (FEW_CALLS / site.calls as f64).sqrt().clamp(LEAST_FOR_MANY_CALLS, 1.0);
    for_calls * for_copies
}

/// How much more one caller may take in, over all rounds.
pub(super) struct Budget {
    size: usize,
    /// For calls whose callees stay, so that the module grows.
    growth_left: usize,
    /// For a recursive caller, the bytes that its frame may still gain.
    frame_left: Option<u64>,
    returns_twice: bool,
    runs_once: bool,
}

impl Budget {
    pub fn new(func: &Function, is_recursive: bool, may_grow: bool) -> Budget {
        let size = func.layout().iter().map(|&block| block_size(func, block)).sum();
        Budget {
            size,
            growth_left: if may_grow { BASE_GROWTH + GROWTH_FACTOR * size } else { 0 },
            frame_left: is_recursive.then_some(RECURSIVE_FRAME),
            returns_twice: func.calls_returns_twice(),
            runs_once: func.runs_once,
        }
    }

    /// Decides for one call, and gives the reason either way.
    pub fn spend(
        &mut self,
        cx: &Context<'_>,
        site: &Site,
        callee: &Callee,
        estimate: &Estimate,
    ) -> Result<&'static str, Refusal> {
        // The whole body is copied, however much of it folds away afterwards.
        let size = self.size + callee.size.insts;
        let why = if site.is_forced && size <= LARGEST_FORCED {
            "it is inlined, as the source asks"
        } else {
            self.check_frame(site, callee)?;
            if estimate.growth == 0 && size <= LARGEST_FORCED {
                "it is inlined, being no larger than its call"
            } else if size > LARGEST_CALLER {
                return Err(("budget", "the caller is too large already"));
            } else if site.is_only_call && self.wants_only_call(cx, site, estimate) {
                "it is inlined, as nothing else calls it"
            } else {
                self.grow(site, estimate)?
            }
        };
        self.size = size;
        self.frame_left = self.frame_left.map(|left| left.saturating_sub(callee.frame));
        Ok(why)
    }

    fn check_frame(&self, site: &Site, callee: &Callee) -> Result<(), Refusal> {
        let is_too_large = match self.frame_left {
            Some(left) => callee.frame > left,
            None => callee.frame > LARGE_FRAME && site.frequency < MOST_CALLS,
        };
        if self.returns_twice {
            Err(("returns-twice", "the caller has a call that may return twice, and so is hardly optimised"))
        } else if callee.allocates {
            Err(("frame", "the callee takes stack memory as it goes"))
        } else if is_too_large {
            Err(("frame", "every call of the caller would take the callee's stack memory"))
        } else {
            Ok(())
        }
    }

    /// Inlining an only call adds no code, but a large callee takes registers from its caller's own paths. That is a loss
    /// if it is cold, or if it runs once, and its loops would then be taken for ones that only set things up.
    fn wants_only_call(&self, cx: &Context<'_>, site: &Site, estimate: &Estimate) -> bool {
        let sets_up = self.runs_once && site.header.is_none() && estimate.size.has_loop;
        let limit = if site.frequency < COLD { cx.setting(&SIZE) } else { cx.setting(&ONLY_CALL) };
        estimate.growth as u64 <= limit && !sets_up
    }

    fn grow(&mut self, site: &Site, estimate: &Estimate) -> Result<&'static str, Refusal> {
        if estimate.limit == 0 {
            return Err(("cold", "it is not inlined, as the call takes little of the time"));
        } else if estimate.growth > estimate.limit {
            return Err(("too-large", "the callee is too large to inline"));
        }
        let left = self.growth_left.checked_sub(estimate.growth);
        self.growth_left = left.ok_or(("budget", "the caller may grow no further"))?;
        Ok(if site.header.is_some() { "it is inlined into the loop" } else { "it is inlined, being small" })
    }
}
