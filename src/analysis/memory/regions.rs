//! What each function of a module reads and writes, more finely than its effects say: by object and by type.
//!
//! ```text
//! function @largest(%table, %n)                  loop: %m = call @largest(%t, %n)
//!   ... load.i32 [...] {in argument 0, type !int}      store.f32 [%out + %i * 4] {type !float}, ...
//! ```
//!
//! `@largest` reads only `int`s of its first argument's object, so the store cannot feed it, and the call is invariant.

use super::{Alias, Touch, reads_unnamed, writes_unnamed};
use crate::rtl::{Call, Function, Globals, Inst, InstKind, Mem, Object, Op, PassingKind, Region, Regions};

/// A function that touches more regions than this is taken to touch anything, which bounds the time of a query.
const MOST_REGIONS: usize = 16;

impl Regions {
    fn side(&self, touch: Touch) -> Option<&[Region]> {
        if touch == Touch::Write { self.writes.as_deref() } else { self.reads.as_deref() }
    }
}

fn add(side: &mut Option<Vec<Region>>, region: Region) {
    match side {
        Some(regions) if regions.contains(&region) => {}
        Some(regions) if regions.len() < MOST_REGIONS => regions.push(region),
        _ => *side = None,
    }
}

/// The regions of a function, given those of its callees.
pub(super) fn infer(func: &Function, globals: &Globals) -> Regions {
    let mut own = Regions { reads: Some(Vec::new()), writes: Some(Vec::new()) };
    for (_, id) in func.all_insts() {
        let inst = &func[id];
        func.for_each_access(inst, |access| {
            let Mem { object, type_tag, volatile, .. } = func[access.mem];
            let object = if let Object::Allocation(_) = object { Object::Unknown } else { object };
            if volatile {
                own = Regions::default();
            } else if !matches!(object, Object::Slot(_)) {
                add(if access.is_store { &mut own.writes } else { &mut own.reads }, Region { object, type_tag });
            }
        });
        for (touch, side) in [(Touch::Read, &mut own.reads), (Touch::Write, &mut own.writes)] {
            if side.is_some() && if touch == Touch::Write { writes_unnamed(inst) } else { reads_unnamed(inst) } {
                add_call(side, func, globals, inst, touch);
            }
        }
        if own == Regions::default() {
            return own;
        }
    }
    add_unescaped(&mut own, func, globals);
    own
}

/// An unknown object is apart from an `unescaped` datum, yet an access may name that by its address alone.
fn add_unescaped(own: &mut Regions, func: &Function, globals: &Globals) {
    let has_unknown = |regions: &Vec<Region>| regions.iter().any(|region| region.object == Object::Unknown);
    for side in [&mut own.reads, &mut own.writes].into_iter().filter(|side| side.as_ref().is_some_and(has_unknown)) {
        for (_, id) in func.all_insts() {
            func.for_each_leaf(&func[id], |leaf| {
                if let Op::Symbol(symbol) = leaf
                    && globals[symbol].final_data().is_some_and(|data| data.unescaped && !data.constant)
                {
                    add(side, Region { object: Object::Symbol(symbol), type_tag: None });
                }
            });
        }
    }
}

fn add_call(side: &mut Option<Vec<Region>>, func: &Function, globals: &Globals, inst: &Inst, touch: Touch) {
    let (InstKind::Call(call), Some(regions)) = (&inst.kind, of_call(func, globals, inst, touch)) else {
        *side = None;
        return;
    };
    for Region { object, type_tag } in regions {
        let object = match object {
            Object::Argument(index) => match func[func.split_offset(call.arguments[index as usize].value).0].op {
                Op::Slot(_) => continue,
                Op::Symbol(symbol) => globals.object_of(symbol),
                _ => Object::Unknown,
            },
            object => object,
        };
        add(side, Region { object, type_tag });
    }
}

/// All that a call may read or write, with arguments by their index in the call, if its callee's regions are known.
fn of_call<'a>(
    func: &Function,
    globals: &'a Globals,
    inst: &'a Inst,
    touch: Touch,
) -> Option<impl Iterator<Item = Region> + use<'a>> {
    let InstKind::Call(call) = &inst.kind else { return None };
    // At a safepoint the collector may touch anything, and no store may sink past a call that must be a jump.
    if call.safepoint.is_some() || call.must_tail {
        return None;
    }
    let regions = globals.regions[func.direct_callee(inst)?].side(touch)?;
    let is_passed =
        |region: &Region| !matches!(region.object, Object::Argument(index) if index as usize >= call.arguments.len());
    regions
        .iter()
        .all(is_passed)
        .then(|| regions.iter().copied().chain(copies(call).filter(move |_| touch == Touch::Read)))
}

/// What is read in order to pass arguments by value.
fn copies(call: &Call) -> impl Iterator<Item = Region> {
    let by_value = (0..).zip(&call.arguments).filter(|(_, it)| matches!(it.passing.kind, PassingKind::ByValue { .. }));
    by_value.map(|(index, _)| Region { object: Object::Argument(index), type_tag: None })
}

impl<'a> Alias<'a> {
    /// The facts, in the caller's terms, of accesses that between them stand for all that a call reads or writes.
    pub(super) fn regions_of(
        &self,
        func: &'a Function,
        inst: &'a Inst,
        touch: Touch,
    ) -> Option<impl Iterator<Item = Mem> + use<'a>> {
        let InstKind::Call(call) = &inst.kind else { return None };
        let alias = *self;
        Some(of_call(func, self.globals, inst, touch)?.map(move |Region { object, type_tag }| {
            let object = match object {
                Object::Argument(index) => alias.object_of(func, call.arguments[index as usize].value),
                object => object,
            };
            let type_tag = type_tag.filter(|_| alias.use_types);
            Mem { object, type_tag, ..Mem::default() }
        }))
    }
}
