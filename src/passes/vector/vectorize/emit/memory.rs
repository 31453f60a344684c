//! Loads and stores: whole vectors where trips touch neighbours, and shuffles for the fields of structures.

use super::{Computed, Emitter, Parts};
use crate::analysis::induction::Recurrence;
use crate::passes::vector::lower::beside_scratch;
use crate::passes::vector::vectorize::accesses::{Shape, with_other_bytes};
use crate::passes::vector::vectorize::graph::{Kind, NodeId};
use crate::passes::vector::vectorize::{Obstacle, masked};
use crate::rtl::{ExprId, Mem, Mode, Op};
use crate::target::Cost;

/// Addresses.
impl Emitter<'_> {
    /// The address of an affine access on the group's first trip, plus some bytes.
    pub(in crate::passes::vector) fn address(&mut self, index: usize, plus: i64) -> ExprId {
        let reference = &self.dependences.references[index];
        let base = self.dependences.spans[reference.span].base.as_ref().expect("the access is affine");
        let base = self.counter(base, self.builder.mode_of(reference.access.address));
        self.builder.func.with_offset(base, reference.offset + plus)
    }

    /// The value of a recurrence in one lane.
    pub(super) fn affine_lane(&mut self, recurrence: &Recurrence, mode: Mode, lane: u32) -> ExprId {
        let (first, step) =
            (self.counter(recurrence, mode), self.invariant(&recurrence.step.scaled(lane.into()), mode));
        self.builder.binary(Op::Add, first, step)
    }

    fn lane_address(&mut self, index: usize, lane: u32) -> ExprId {
        let reference = &self.dependences.references[index];
        let (span, mode) = (&self.dependences.spans[reference.span], self.builder.mode_of(reference.access.address));
        let (base, offset) = match (self.body.accesses[index].address, span.step(), &span.base) {
            (None, Some(step), _) => return self.address(index, step.wrapping_mul(lane.into())),
            (None, None, Some(base)) => (self.affine_lane(base, mode, lane), reference.offset),
            (address, ..) => (self.lane_as(address.expect("it is not affine"), lane, mode), 0),
        };
        self.builder.func.with_offset(base, offset)
    }

    /// The address of each part of a consecutive access, with its mask if it has one, in the order of lanes.
    fn part_addresses(&mut self, index: usize, part: Mode) -> Parts {
        let (size, lanes) = (i64::from(part.bytes()), i64::from(part.count()));
        let is_reversed = self.plan.shapes[index] == Shape::Consecutive { is_reversed: true };
        let masks = self.body.accesses[index].mask.map(|mask| self.value(mask, part.element().as_integers()));
        let count = i64::from(self.width) / lanes;
        let address_of = |place: i64| {
            let back = if self.is_mirrored { count - place } else { place + 1 };
            let address = self.address(index, if is_reversed { size / lanes - back * size } else { place * size });
            let Some(masks) = &masks else { return address };
            let mask = self.in_memory_order(index, masks[place as usize]);
            self.builder.func.binary(Op::Masked, address, mask)
        };
        (0..count).map(address_of).collect()
    }

    /// A part as memory has it, from the order of its lanes, or the other way round.
    fn in_memory_order(&mut self, index: usize, part: ExprId) -> ExprId {
        if self.is_mirrored || self.plan.shapes[index] != (Shape::Consecutive { is_reversed: true }) {
            return part;
        }
        let count = u64::from(self.builder.mode_of(part).count());
        self.permute(part, |place| count - 1 - place)
    }

    fn permute(&mut self, part: ExprId, source_of: impl Fn(u64) -> u64) -> ExprId {
        let mode = self.builder.mode_of(part);
        let order: Vec<u64> = (0..mode.count().into()).map(source_of).collect();
        let order = self.builder.func.elements(mode.as_integers(), &order);
        self.builder.binary(Op::Permute, part, order)
    }

    fn mem(&self, index: usize) -> Mem {
        let mem = self.plan.mems[index];
        let reads_ahead = self.is_speculative && self.plan.shapes[index] != Shape::Uniform;
        if reads_ahead { Mem { speculative: true, ..with_other_bytes(mem) } } else { mem }
    }
}

/// Loads.
impl Emitter<'_> {
    /// Makes a load now, if anything reads it, since a later store may change its bytes.
    pub(super) fn run_load(&mut self, index: usize) {
        let node = self.body.accesses[index].value;
        if self.demand.bits[node] > 0 {
            self.computed(node);
        }
        if self.demand.by_lanes[node] {
            (0..self.width).for_each(|lane| _ = self.lane(node, lane));
        }
    }

    /// Whether scalar code is better off with loads of its own than with taking a vector apart.
    pub(super) fn is_loaded_by_lanes(&self, index: usize) -> bool {
        let (is_at_hand, shape) = (self.last_store <= self.plan.runs_at[index], self.plan.shapes[index]);
        is_at_hand
            && (self.body.accesses[index].mask.is_none() || shape == Shape::Uniform)
            && !matches!(shape, Shape::Field { .. })
    }

    pub(super) fn load_lane(&mut self, index: usize, lane: u32) -> ExprId {
        if self.plan.shapes[index] == Shape::Uniform && lane > 0 {
            return self.lane(self.body.accesses[index].value, 0);
        }
        let (address, mode) = (self.lane_address(index, lane), self.dependences.references[index].access.mode);
        let Some(mask) = self.body.accesses[index].mask else {
            return self.builder.load(mode, address, self.mem(index));
        };
        // It is uniform, and may be unreadable if no trip wants it.
        let masks = self.computed(mask).parts;
        let all = self.fold_parts(masks, |builder, a, b| builder.binary(Op::Or, a, b));
        let is_wanted = self.builder.op(Op::Any, Mode::I32, &[all]);
        let address = masked::address_or_spare(self.builder.func, address, is_wanted, mode);
        let address = self.builder.define(address, Cost::SIMPLE * 2);
        self.builder.load(mode, address, beside_scratch(self.mem(index)))
    }

    pub(super) fn load(&mut self, index: usize) -> Parts {
        let (node, element) = (self.body.accesses[index].value, self.dependences.references[index].access.mode);
        match self.plan.shapes[index] {
            Shape::Uniform => {
                let scalar = self.lane(node, 0);
                self.splat(scalar)
            }
            Shape::Consecutive { .. } => {
                let part = self.part_mode(element);
                let addresses = self.part_addresses(index, part);
                let load = |address| {
                    let loaded = self.load_part(index, part, address, self.mem(index));
                    self.in_memory_order(index, loaded)
                };
                addresses.into_iter().map(load).collect()
            }
            Shape::Field { group, place } => self.load_fields(group, place),
            _ => self.gathered(node, element),
        }
    }

    fn load_part(&mut self, index: usize, part: Mode, address: ExprId, mem: Mem) -> ExprId {
        let tree = self.builder.func.load(part, address, mem);
        self.builder.try_load(tree).unwrap_or_else(|| {
            let cost = self.cost_without_pattern(index, part);
            self.builder.define(tree, cost)
        })
    }

    /// Only a masked access can do without a pattern, and only in a counted loop.
    fn cost_without_pattern(&mut self, index: usize, part: Mode) -> Cost {
        let reference = &self.dependences.references[index];
        if self.body.accesses[index].mask.is_none() {
            self.lacks(Obstacle::NO_INSTRUCTION.about(reference.inst));
        } else if self.is_speculative {
            self.lacks(Obstacle::CONDITIONAL_ACCESS.about(reference.inst));
        }
        masked::cost(self.builder.target, part, reference.access.is_store)
    }

    /// Loads all fields of a group, and gives one of them.
    fn load_fields(&mut self, group: usize, wanted: usize) -> Parts {
        let group = &self.plan.groups[group];
        let (first, count) = (group.first(), group.fields.len());
        let part = self.part_mode(self.dependences.references[first].access.mode);
        let mut fields = vec![Parts::new(); count];
        for start in (0..self.part_count(part.element()) * count).step_by(count) {
            let mut loaded = Parts::new();
            for place in start..start + count {
                let address = self.address(first, place as i64 * i64::from(part.bytes()));
                loaded.push(self.load_part(first, part, address, group.mem));
            }
            fields.iter_mut().zip(self.deinterleave(&loaded)).for_each(|(field, part)| field.push(part));
        }
        for (&index, parts) in
            group.fields.iter().zip(&fields).filter_map(|(index, parts)| Some((index.as_ref()?, parts)))
        {
            self.computed.insert(self.body.accesses[index].value, Computed { parts: parts.clone(), is_exact: true });
        }
        fields.swap_remove(wanted)
    }

    /// An integer load, or its unsigned reading, in a wider element, if memory can give it so directly.
    pub(super) fn extended_load(&mut self, id: NodeId, element: Mode) -> Option<Parts> {
        let (graph, node) = (&self.body.graph, &self.body.graph[id]);
        let load =
            if node.kind == Kind::Wrap && graph[node.operands[0]].mode == node.mode { node.operands[0] } else { id };
        let Kind::Load(index) = graph[load].kind else { return None };
        let is_at_hand = self.last_store <= self.plan.runs_at[index] && self.body.accesses[index].mask.is_none();
        if !is_at_hand || !node.mode.is_int() || element <= node.mode {
            return None;
        }
        let part = self.part_mode(element);
        match self.plan.shapes[index] {
            Shape::Consecutive { .. } => {
                let (narrow, op) = (node.mode.times(part.count())?, if node.is_signed() { Op::SExt } else { Op::ZExt });
                let mut parts = Parts::new();
                for address in self.part_addresses(index, narrow) {
                    let loaded = self.builder.func.load(narrow, address, self.mem(index));
                    let extended = self.builder.func.convert(op, part, loaded);
                    let extended = self.builder.try_load(extended)?;
                    parts.push(self.in_memory_order(index, extended));
                }
                Some(parts)
            }
            Shape::Field { group, place } => self.field_from_whole(group, place, element, node.is_signed()),
            _ => None,
        }
    }

    /// Where a structure is as wide as the element, a field is a shift away.
    fn field_from_whole(&mut self, group: usize, place: usize, element: Mode, is_signed: bool) -> Option<Parts> {
        let (group, part) = (&self.plan.groups[group], self.part_mode(element));
        let field = self.dependences.references[group.first()].access.mode;
        if field.bytes() as usize * group.fields.len() != element.bytes() as usize
            || (is_signed && element == Mode::I64)
        {
            return None;
        }
        let below = place as i64 * i64::from(field.bits());
        let above = i64::from(element.bits() - field.bits()) - below;
        let count = i64::from(self.width / part.count());
        let take_field = |index: i64| {
            let address = self.address(group.first(), index * i64::from(part.bytes()));
            let whole = self.builder.reuse_load(part, address, Mem { type_tag: None, ..group.mem });
            // Poison in one field must not reach the others.
            let whole = self.builder.op(Op::Freeze, part, &[whole]);
            if is_signed {
                let on_top = self.builder.with_int(Op::Shl, whole, above);
                return self.builder.with_int(Op::AShr, on_top, above + below);
            }
            let at_bottom = self.builder.with_int(Op::LShr, whole, below);
            self.builder.with_int(Op::And, at_bottom, if above == 0 { -1 } else { field.mask() as i64 })
        };
        Some((0..count).map(take_field).collect())
    }
}

/// Stores.
impl Emitter<'_> {
    pub(super) fn store(&mut self, index: usize) {
        let (reference, value) = (&self.dependences.references[index], self.body.accesses[index].value);
        let element = reference.access.mode;
        self.builder.origin = self.builder.func[reference.inst].origin;
        let (mut mem, mut writes) = (self.mem(index), Vec::new());
        match self.plan.shapes[index] {
            Shape::Consecutive { .. } => {
                let (parts, part) = (self.value(value, element), self.part_mode(element));
                for (address, part) in self.part_addresses(index, part).into_iter().zip(parts) {
                    writes.push((address, self.in_memory_order(index, part)));
                }
            }
            Shape::Field { group, place: 0 } => (mem, writes) = (self.plan.groups[group].mem, self.store_fields(group)),
            Shape::Field { .. } => return,
            _ => {
                for lane in 0..self.width {
                    writes.push((self.lane_address(index, lane), self.lane_as(value, lane, element)));
                }
            }
        }
        // Every load that goes before this store has been made by now.
        self.last_store = self.plan.runs_at[index];
        self.builder.forget_loads();
        for (address, value) in writes {
            if !self.builder.mode_of(value).is_simd() {
                self.builder.store(address, mem, value);
            } else if self.builder.try_store(address, mem, value).is_none() {
                let cost = self.cost_without_pattern(index, self.builder.mode_of(value));
                self.builder.store_at_cost(address, mem, value, cost);
            }
        }
    }

    fn store_fields(&mut self, group: usize) -> Vec<(ExprId, ExprId)> {
        let group = &self.plan.groups[group];
        let element = self.dependences.references[group.first()].access.mode;
        let fields: Vec<Parts> =
            group.fields.iter().flatten().map(|&index| self.value(self.body.accesses[index].value, element)).collect();
        let mut stored = Parts::new();
        for place in 0..fields[0].len() {
            stored.extend(self.interleave(&fields.iter().map(|parts| parts[place]).collect::<Parts>()));
        }
        let size = i64::from(self.part_mode(element).bytes());
        (0..).zip(stored).map(|(place, part)| (self.address(group.first(), place * size), part)).collect()
    }
}

/// Shuffles between two, three or four vectors of structures and a vector for each field.
impl Emitter<'_> {
    fn pair(&mut self, ops: [Op; 2], a: ExprId, b: ExprId) -> [ExprId; 2] {
        ops.map(|op| self.builder.binary(op, a, b))
    }

    fn deinterleave(&mut self, loaded: &[ExprId]) -> Parts {
        const UNZIP: [Op; 2] = [Op::Even, Op::Odd];
        match *loaded {
            [a, b] => self.pair(UNZIP, a, b).to_vec(),
            [a, b, c, d] => {
                let ([xz, yw], [more_xz, more_yw]) = (self.pair(UNZIP, a, b), self.pair(UNZIP, c, d));
                let ([x, z], [y, w]) = (self.pair(UNZIP, xz, more_xz), self.pair(UNZIP, yw, more_yw));
                vec![x, y, z, w]
            }
            // A power of two and three have no common factor, so the elements of a field are all in
            // different lanes: blend them into one vector, and then put them in order.
            _ => {
                let count = u64::from(self.builder.mode_of(loaded[0]).count());
                let take_field = |field: u64| {
                    let mixed = self.blend_three(loaded, |lane| {
                        (0..3).find(|part| (part * count + lane) % 3 == field).unwrap_or(0)
                    });
                    self.permute(mixed, |trip| (3 * trip + field) % count)
                };
                (0..3).map(take_field).collect()
            }
        }
    }

    fn interleave(&mut self, fields: &[ExprId]) -> Parts {
        const ZIP: [Op; 2] = [Op::ZipLow, Op::ZipHigh];
        match *fields {
            [x, y] => self.pair(ZIP, x, y).to_vec(),
            [x, y, z, w] => {
                let ([xz, more_xz], [yw, more_yw]) = (self.pair(ZIP, x, z), self.pair(ZIP, y, w));
                [self.pair(ZIP, xz, yw), self.pair(ZIP, more_xz, more_yw)].concat()
            }
            _ => {
                let count = u64::from(self.builder.mode_of(fields[0]).count());
                let trip_at =
                    |field: u64, lane: u64| (0..count).find(|trip| (3 * trip + field) % count == lane).unwrap_or(0);
                let placed: Parts =
                    (0..).zip(fields).map(|(field, &part)| self.permute(part, |lane| trip_at(field, lane))).collect();
                (0..3).map(|part| self.blend_three(&placed, |lane| (part * count + lane) % 3)).collect()
            }
        }
    }

    /// Each lane from the one of three vectors that `source_of` names.
    fn blend_three(&mut self, sources: &[ExprId], source_of: impl Fn(u64) -> u64) -> ExprId {
        let mode = self.builder.mode_of(sources[0]);
        (1..3).fold(sources[0], |blended, source| {
            let mask: Vec<u64> =
                (0..mode.count().into()).map(|lane| if source_of(lane) == source { u64::MAX } else { 0 }).collect();
            let mask = self.builder.func.elements(mode.as_integers(), &mask);
            self.builder.op(Op::Blend, mode, &[mask, sources[source as usize], blended])
        })
    }
}
