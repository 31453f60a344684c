//! How each load and store of a loop moves its elements, and in which order they run.

use super::Obstacle;
use super::body::{LoopBody, is_same_share};
use super::carried::{Role, Roles};
use super::graph::{Kind, NodeId};
use crate::analysis::dependence::{Dependences, Reference};
use crate::analysis::memory::Alias;
use crate::rtl::{Function, Id, Mem, Object, Op, TypeTag};

/// The most fields in a structure whose elements are shuffled, not moved one by one.
const MOST_FIELDS: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// One address for all trips.
    Uniform,
    /// Each trip takes the next element, or the one before.
    Consecutive { is_reversed: bool },
    /// A field of the [`Group`] with this index.
    Field { group: usize, place: usize },
    /// Each lane has a scalar access of its own.
    Scattered,
    /// A store whose value and mask are now part of a later one's.
    Merged { into: usize },
}

/// Loads, or stores, of the fields of consecutive structures, which are done as one.
pub(super) struct Group {
    /// An access for each field, unless it is a gap.
    pub(super) fields: Vec<Option<usize>>,
    pub(super) mem: Mem,
}

impl Group {
    pub(super) fn first(&self) -> usize {
        self.fields[0].expect("a group starts at a field")
    }
}

/// All lists have an entry for each reference of the loop's dependences.
pub(super) struct AccessPlan {
    pub(super) shapes: Vec<Shape>,
    pub(super) mems: Vec<Mem>,
    pub(super) groups: Vec<Group>,
    /// When each runs. A load and a store never have the same number.
    pub(super) runs_at: Vec<usize>,
}

impl AccessPlan {
    /// Also simplifies the accesses of `body`: it merges stores, and drops masks that loads do not need.
    pub(super) fn new(
        func: &Function,
        alias: Alias<'_>,
        dependences: &Dependences<'_>,
        body: &mut LoopBody,
    ) -> AccessPlan {
        let references = &dependences.references;
        let shape_of = |reference: &Reference| {
            let (span, size) = (&dependences.spans[reference.span], i64::from(reference.access.mode.bytes()));
            match span.step().filter(|_| !span.is_table) {
                Some(0) if !reference.access.is_store => Shape::Uniform,
                Some(step) if step.abs() == size => Shape::Consecutive { is_reversed: step < 0 },
                _ => Shape::Scattered,
            }
        };
        let mut plan = AccessPlan {
            shapes: references.iter().map(shape_of).collect(),
            mems: references.iter().map(|reference| widened(func[reference.access.mem])).collect(),
            groups: Vec::new(),
            runs_at: references
                .iter()
                .enumerate()
                .map(|(index, each)| 2 * index + usize::from(each.access.is_store))
                .collect(),
        };
        plan.unmask_safe_loads(func, alias, dependences, body);
        plan.merge_stores(dependences, body);
        plan
    }

    /// A load needs no mask if every trip touches its bytes one way or another, or if they are always there.
    fn unmask_safe_loads(
        &mut self,
        func: &Function,
        alias: Alias<'_>,
        dependences: &Dependences<'_>,
        body: &mut LoopBody,
    ) {
        let references = &dependences.references;
        for (index, load) in references.iter().enumerate().filter(|(_, each)| !each.access.is_store) {
            if body.accesses[index].mask.is_none() {
                continue;
            }
            let mut covering = Vec::new();
            for (other, access) in references.iter().zip(&body.accesses) {
                let covers = dependences.gap(load, other) == Some(0) && other.extent >= load.extent;
                if covers && is_same_share(access.paths.share, 1.0) {
                    covering = vec![access.paths];
                } else if covers && covering.iter().all(|known| access.paths.excludes(*known)) {
                    covering.push(access.paths);
                }
            }
            let is_touched = is_same_share(covering.iter().map(|paths| paths.share).sum(), 1.0);
            let is_there =
                self.shapes[index] == Shape::Uniform && alias.always_readable(func, &load.location).is_some();
            if is_touched || is_there {
                body.accesses[index].mask = None;
                // Nothing is known of the bytes on the trips that did not read them.
                self.mems[index] = Mem { object: self.mems[index].object, ..Mem::default() };
            }
        }
    }

    /// `if (c) *p = a; else *p = b;` is one store of a blend.
    fn merge_stores(&mut self, dependences: &Dependences<'_>, body: &mut LoopBody) {
        let references = &dependences.references;
        let mut covered: Vec<Vec<_>> = body.accesses.iter().map(|access| vec![access.paths]).collect();
        for (later, store) in references.iter().enumerate().filter(|(_, each)| each.access.is_store) {
            let is_same_place = |other: &Reference| dependences.gap(store, other) == Some(0);
            let Some(earlier) = references[..later].iter().rposition(is_same_place) else { continue };
            let (first, second) = (&body.accesses[earlier], &body.accesses[later]);
            let is_alike = references[earlier].access.is_store && references[earlier].access.mode == store.access.mode;
            if !is_alike || (first.mask.is_none() && second.mask.is_none()) {
                continue;
            }
            let (graph, mut mask) = (&mut body.graph, None);
            let value = second
                .mask
                .map_or(second.value, |mask| graph.blend(store.access.mode, mask, second.value, first.value));
            if let (Some(first_mask), Some(second_mask)) = (first.mask, second.mask) {
                let apart: Vec<_> =
                    covered[earlier].iter().copied().filter(|paths| paths.excludes(second.paths)).collect();
                covered[later].extend(apart);
                if !is_same_share(covered[later].iter().map(|paths| paths.share).sum(), 1.0) {
                    mask = Some(graph.combine(Op::Or, first_mask, second_mask));
                }
            }
            (body.accesses[later].value, body.accesses[later].mask) = (value, mask);
            self.mems[later] = in_common(self.mems[later], self.mems[earlier]);
            self.shapes[earlier] = Shape::Merged { into: later };
        }
    }

    /// A bit for each carried value that some access depends on.
    pub(super) fn observed(&self, body: &LoopBody) -> u32 {
        let inputs = body.accesses.iter().flat_map(|access| [Some(access.value), access.address, access.mask]);
        inputs.flatten().fold(0, |all, node| all | body.graph[node].carried)
    }

    /// Settles the shapes and the order, once it is known which values are serial.
    pub(super) fn finish(
        &mut self,
        dependences: &Dependences<'_>,
        body: &LoopBody,
        roles: &Roles,
    ) -> Result<(), Obstacle> {
        let references = &dependences.references;
        let is_serial = |node: NodeId| body.graph[node].carried & roles.serial != 0;
        let mut stays_scalar = vec![false; references.len()];
        for (index, (access, reference)) in body.accesses.iter().zip(references).enumerate() {
            if !reference.access.is_store && is_serial(access.value) {
                return Err(Obstacle::new("chain", "each trip loads from an address that the trip before found")
                    .about(reference.inst));
            } else if matches!(self.shapes[index], Shape::Merged { .. }) {
                continue;
            } else if is_serial(access.value) {
                (self.shapes[index], stays_scalar[index]) = (Shape::Scattered, true);
            }
            let can_have_mask = matches!(self.shapes[index], Shape::Consecutive { .. } | Shape::Uniform);
            if access.mask.is_some_and(|mask| !can_have_mask || is_serial(mask)) {
                return Err(Obstacle::CONDITIONAL_ACCESS.about(reference.inst));
            }
        }
        self.form_groups(dependences, &stays_scalar);
        self.order(dependences, body, roles);
        Ok(())
    }

    fn form_groups(&mut self, dependences: &Dependences<'_>, stays_scalar: &[bool]) {
        let references = &dependences.references;
        let mut by_offset: Vec<usize> = (0..references.len()).filter(|&index| !stays_scalar[index]).collect();
        by_offset.sort_by_key(|&index| references[index].offset);
        for &start in &by_offset {
            let (first, span) = (&references[start], &dependences.spans[references[start].span]);
            let (size, step) = (i64::from(first.access.mode.bytes()), span.step().unwrap_or(0));
            if self.shapes[start] != Shape::Scattered
                || span.is_table
                || step % size != 0
                || !(2..=MOST_FIELDS).contains(&(step / size))
            {
                continue;
            }
            let is_field = |index: usize, place: i64| {
                let other = &references[index];
                let is_alike = (other.span, other.access.mode, other.access.is_store)
                    == (first.span, first.access.mode, first.access.is_store);
                is_alike && other.offset == first.offset + place * size && self.shapes[index] == Shape::Scattered
            };
            let fields: Vec<Option<usize>> =
                (0..step / size).map(|place| by_offset.iter().copied().find(|&index| is_field(index, place))).collect();
            // A store must not write a gap.
            if first.access.is_store && fields.contains(&None) {
                continue;
            }
            // The last trip shows that the gap before it is there only if it gets as far as its own load.
            let is_read_on_last_trip = fields.iter().flatten().any(|&index| references[index].must_execute);
            if fields.last() == Some(&None) && !is_read_on_last_trip {
                continue;
            }
            let mut mem =
                fields.iter().flatten().fold(self.mems[start], |all, &index| in_common(all, self.mems[index]));
            if fields.contains(&None) {
                mem = with_other_bytes(mem);
            }
            for (place, index) in fields.iter().enumerate().filter_map(|(place, index)| Some((place, (*index)?))) {
                self.shapes[index] = Shape::Field { group: self.groups.len(), place };
            }
            self.groups.push(Group { fields, mem });
        }
    }

    /// Whether a group reads bytes after its last field, which only a further trip shows to be there.
    pub(super) fn reads_past_last_field(&self) -> bool {
        self.groups.iter().any(|group| group.fields.last() == Some(&None))
    }

    /// Stores wait for the last of their group, and loads move up to whatever needs them first.
    fn order(&mut self, dependences: &Dependences<'_>, body: &LoopBody, roles: &Roles) {
        let is_store = |index: usize| dependences.references[index].access.is_store;
        for group in self.groups.iter().filter(|group| is_store(group.first())) {
            let last = group.fields.iter().flatten().map(|&index| self.runs_at[index]).max().unwrap_or(0);
            group.fields.iter().flatten().for_each(|&index| self.runs_at[index] = last);
        }
        for index in (0..self.shapes.len()).rev() {
            if let Shape::Merged { into } = self.shapes[index] {
                self.runs_at[index] = self.runs_at[into];
            }
        }
        let mut in_order: Vec<usize> = (0..self.shapes.len()).collect();
        in_order.sort_by_key(|&index| self.runs_at[index]);
        let mut is_seen = vec![false; body.graph.ids().len()];
        for index in in_order {
            let (access, now) = (&body.accesses[index], self.runs_at[index] & !1);
            let mut stack: Vec<NodeId> =
                [Some(access.value), access.address, access.mask].into_iter().flatten().collect();
            while let Some(id) = stack.pop() {
                if std::mem::replace(&mut is_seen[id.index()], true) {
                    continue;
                }
                stack.extend(&body.graph[id].operands);
                match body.graph[id].kind {
                    Kind::Carried(carried) if matches!(roles.of_carried[carried], Role::Previous | Role::Serial) => {
                        stack.push(body.carried[carried].next);
                    }
                    Kind::Load(load) => {
                        self.runs_at[load] = self.runs_at[load].min(now);
                        stack.extend(body.accesses[load].mask);
                        if let Shape::Field { group, .. } = self.shapes[load] {
                            stack.extend(
                                self.groups[group].fields.iter().flatten().map(|&field| body.accesses[field].value),
                            );
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}

/// What still holds of an access when it takes in the elements of other trips, in a loop of its own.
fn widened(mem: Mem) -> Mem {
    let type_tag = mem.type_tag.map(|tag| TypeTag { base: tag.access, access: tag.access, offset: 0 });
    Mem { type_tag, group: None, ..mem }
}

/// What still holds of a load when it takes in bytes that the loop does not read.
pub(super) fn with_other_bytes(mem: Mem) -> Mem {
    Mem { align: mem.align, object: mem.object, ..Mem::default() }
}

/// What holds of one access that stands for two. It must still name their object: a private or unescaped
/// one is taken to be out of reach of any access that does not.
pub(crate) fn in_common(a: Mem, b: Mem) -> Mem {
    let align = a.align.min(b.align);
    if (Mem { align, ..a }) == (Mem { align, ..b }) {
        return Mem { align, ..a };
    }
    let object = if a.object == b.object { a.object } else { Object::Unknown };
    Mem { align, object, ..Mem::default() }
}
