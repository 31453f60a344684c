//! Leaves only SIMD operations that the target has, in modes that its registers hold.
//!
//! On a machine with registers of 16 bytes:
//!
//! ```text
//! %v:i32x8 = add load.i32x8 [%p], 1        %v0:i32x4 = load [%p]
//!                                     =>   %v1:i32x4 = load [%p + 16]
//!                                          %v0 = add %v0, 1
//!                                          %v1 = add %v1, 1
//! ```
//!
//! A value becomes *parts*: as few registers as hold it, which are scalars on a machine without SIMD.

use super::lower::{SimdBuilder, beside_scratch};
use crate::passes::Context;
use crate::rtl::{
    Dest, Expr, ExprId, Function, HashMap, Inst, InstId, InstKind, Mem, MemId, Mode, Op, Reg, by_elements,
};

type Parts = Vec<ExprId>;

struct Legaliser<'a> {
    builder: SimdBuilder<'a>,
    /// The registers that stand for each one that is too wide.
    split: HashMap<Reg, Vec<Reg>>,
    /// Whether the function may use no vector at all, as it could not be sure to align one.
    is_scalar_only: bool,
}

/// Returns whether anything changed.
pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) -> bool {
    if !func.has_simd() {
        return false;
    }
    let is_scalar_only = cx.globals[func.symbol].attributes.strict_align;
    if let Some(mode) = passed_modes(func).into_iter().find(|&mode| is_scalar_only || !cx.target.holds(mode)) {
        let advice = "pass its address, or compile for a processor whose registers hold it, as AVX2 does 32 bytes";
        cx.fail(format!("a value of mode `{mode}` cannot be an argument or a result on this target; {advice}"));
        return false;
    }
    let mut this =
        Legaliser { is_scalar_only, builder: SimdBuilder::new(func, cx.target, cx.globals), split: HashMap::default() };
    let mut changed = false;
    for block in this.builder.func.layout().to_vec() {
        let mut insts = Vec::new();
        for id in std::mem::take(&mut this.builder.func[block].insts) {
            if this.is_done(id, cx) {
                insts.push(id);
                continue;
            }
            let mut kept = this.instruction(id);
            let mut code = this.builder.take_code();
            let func = &mut *this.builder.func;
            let is_precise = func[id].precise;
            // The last step can write straight to the destination.
            if let (Some(InstKind::Set { dest: Dest::Reg(_), src }), Some((reg, tree))) =
                (&mut kept, code.last().and_then(|last| last.inst.as_set()))
                && *src == func.reg(reg)
            {
                *src = tree;
                code.pop();
            }
            for mut each in code {
                let may_fail =
                    func.store_of(&each.inst).is_some() || each.inst.any_tree(|tree| !func.is_speculatable(tree));
                each.inst.precise = is_precise && may_fail;
                insts.push(func.new_inst(each.inst));
            }
            match kept {
                Some(kind) => {
                    func[id].kind = kind;
                    insts.push(id);
                }
                None => func.free_inst(id),
            }
            changed = true;
        }
        this.builder.func[block].insts = insts;
    }
    changed
}

/// The SIMD modes that cross the bounds of the function, where no parts can stand in for them.
fn passed_modes(func: &Function) -> Vec<Mode> {
    let mut modes: Vec<Mode> = func.signature.params.iter().map(|param| func[param.reg].mode()).collect();
    for (_, id) in func.all_insts() {
        if matches!(func[id].kind, InstKind::Call(_) | InstKind::Opaque(_) | InstKind::Return(_)) {
            func[id].for_each_tree(|tree| modes.push(func[tree].mode));
            func.for_each_def(&func[id], |reg, _| modes.push(func[reg].mode()));
        }
    }
    modes.retain(|mode| mode.is_simd());
    modes
}

fn has_simd(func: &Function, tree: ExprId) -> bool {
    func[tree].mode.is_simd() || func[tree].operands().iter().any(|&operand| has_simd(func, operand))
}

/// Instructions.
impl Legaliser<'_> {
    fn is_done(&self, id: InstId, cx: &Context<'_>) -> bool {
        let (func, inst) = (&*self.builder.func, &self.builder.func[id]);
        let is_one_pattern = |action| cx.target.cost_on_leaves(func, cx.globals, action).is_some();
        let is_held_copy = inst.as_set().is_some_and(|(_, src)| func[src].is_leaf() && cx.target.holds(func[src].mode));
        // What a store or a branch computes may be split off later, and would then need a pattern of its own.
        let is_flat = |tree: ExprId| match inst.as_set() {
            Some(_) if matches!(func[tree].op, Op::Load(_)) => true,
            Some(_) => func[tree].operands().iter().all(|&operand| func[operand].is_leaf()),
            None => func[tree].is_leaf(),
        };
        !inst.any_tree(|tree| has_simd(func, tree))
            || !self.is_scalar_only
                && (is_held_copy
                    || inst.action().is_some_and(|action| is_flat(action.subject()) && is_one_pattern(action)))
    }

    /// Builds the code for an instruction, and gives what is left of it.
    fn instruction(&mut self, id: InstId) -> Option<InstKind> {
        let mut inst: Inst = self.builder.func[id].clone();
        self.builder.origin = inst.origin;
        let sets = match &inst.kind {
            &InstKind::Set { dest, src } => vec![(dest, src)],
            InstKind::Parallel(sets) => sets.to_vec(),
            _ => {
                inst.map_trees(|tree| self.parts(tree)[0]);
                return Some(inst.kind);
            }
        };
        // Every input is read before anything is written.
        let mut writes: Vec<(Dest, ExprId)> = Vec::new();
        for (dest, src) in sets {
            let (mode, parts) = (self.builder.mode_of(src), self.parts(src));
            match dest {
                Dest::Mem { address, mem } if mode.is_simd() => self.store(address, mem, &parts),
                Dest::Mem { address, mem } => {
                    writes.push((Dest::Mem { address: self.parts(address)[0], mem }, parts[0]))
                }
                Dest::Reg(reg) => writes.extend(self.registers(reg).into_iter().map(Dest::Reg).zip(parts)),
                _ => writes.push((dest, parts[0])),
            }
        }
        match writes[..] {
            [] => None,
            [(dest, src)] => Some(InstKind::Set { dest, src }),
            _ => Some(InstKind::Parallel(writes.into())),
        }
    }

    fn store(&mut self, address: ExprId, mem: MemId, parts: &[ExprId]) {
        let part = self.builder.mode_of(parts[0]);
        let (places, mem) = (self.places(address, part, parts.len()), self.part_mem(mem, part));
        for (&value, (address, mask)) in parts.iter().zip(places) {
            let Some(mask) = mask else {
                self.builder.store(address, mem, value);
                continue;
            };
            if part.is_simd() {
                let masked = self.builder.func.binary(Op::Masked, address, mask);
                if self.builder.try_store(masked, mem, value).is_some() {
                    continue;
                }
            }
            let elements = self.builder.elements(value);
            for (element, address) in elements.into_iter().zip(self.guarded_addresses(address, mask)) {
                self.builder.store(address, beside_scratch(mem), element);
            }
        }
    }

    fn load(&mut self, mode: Mode, address: ExprId, mem: MemId) -> Parts {
        let part = self.part_mode(mode);
        let (places, mem) =
            (self.places(address, part, (mode.count() / part.count()) as usize), self.part_mem(mem, part));
        places.into_iter().map(|(address, mask)| self.load_part(part, address, mask, mem)).collect()
    }

    fn load_part(&mut self, part: Mode, address: ExprId, mask: Option<ExprId>, mem: Mem) -> ExprId {
        let Some(mask) = mask else { return self.builder.load(part, address, mem) };
        if part.is_simd() {
            let masked = self.builder.func.binary(Op::Masked, address, mask);
            let tree = self.builder.func.load(part, masked, mem);
            if let Some(value) = self.builder.try_load(tree) {
                return value;
            }
        }
        let mem = beside_scratch(mem);
        let addresses = self.guarded_addresses(address, mask);
        let elements: Parts =
            addresses.into_iter().map(|address| self.builder.load(part.element(), address, mem)).collect();
        self.builder.assemble(part, &elements)
    }

    /// The address of each part of an access, and its part of the mask.
    fn places(&mut self, address: ExprId, part: Mode, count: usize) -> Vec<(ExprId, Option<ExprId>)> {
        let (plain, masks) = match self.builder.func.split_mask(address) {
            Some((plain, mask)) => (plain, self.parts_of_mode(mask, part.as_integers())),
            None => (address, Parts::new()),
        };
        let (base, offset) = self.builder.func.split_offset(plain);
        let mut base = self.parts(base)[0];
        if !self.builder.func[base].is_leaf() {
            let reg = self.builder.func.new_reg(self.builder.mode_of(base));
            self.builder.copy(reg, base);
            base = self.builder.func.reg(reg);
        }
        let place = |index: usize| {
            let distance = offset.wrapping_add(index as i64 * i64::from(part.bytes()));
            (self.builder.func.with_offset(base, distance), masks.get(index).copied())
        };
        (0..count).map(place).collect()
    }

    fn guarded_addresses(&mut self, address: ExprId, mask: ExprId) -> Parts {
        let (base, offset) = self.builder.func.split_offset(address);
        let size = i64::from(self.builder.mode_of(mask).element().bytes());
        let guard = |(index, is_set): (i64, ExprId), builder: &mut SimdBuilder<'_>| {
            let address = builder.with_int(Op::Add, base, offset.wrapping_add(index * size));
            builder.address_or_scratch(address, is_set)
        };
        (0..).zip(self.builder.elements(mask)).map(|each| guard(each, &mut self.builder)).collect()
    }

    fn part_mem(&self, mem: MemId, part: Mode) -> Mem {
        let whole = self.builder.func[mem];
        // A tag with an offset is that of the first byte.
        Mem {
            align: whole.align.min(part.bytes()),
            type_tag: whole.type_tag.filter(|tag| tag.base == tag.access),
            ..whole
        }
    }
}

/// Values.
impl Legaliser<'_> {
    /// The widest mode that a register holds and that this one is a multiple of.
    fn part_mode(&self, mode: Mode) -> Mode {
        let counts = std::iter::successors(Some(mode.count()), |&count| (count > 2).then_some(count / 2));
        let mut modes = counts.filter_map(|count| mode.element().times(count));
        modes.find(|&part| !self.is_scalar_only && self.builder.target.holds(part)).unwrap_or(mode.element())
    }

    fn registers(&mut self, reg: Reg) -> Vec<Reg> {
        let mode = self.builder.func[reg].mode();
        let (part, func) = (self.part_mode(mode), &mut *self.builder.func);
        if part == mode {
            return vec![reg];
        }
        let count = mode.count() / part.count();
        self.split.entry(reg).or_insert_with(|| (0..count).map(|_| func.new_reg(part)).collect()).clone()
    }

    /// The parts of a SIMD tree, as leaves. A scalar tree is one part, with no SIMD left in it.
    fn parts(&mut self, tree: ExprId) -> Parts {
        let expr = self.builder.func[tree];
        let part = self.part_mode(expr.mode);
        if let Some(bits) = self.builder.func.as_elements(tree) {
            return bits.chunks(part.count() as usize).map(|bits| self.builder.func.elements(part, bits)).collect();
        }
        match expr.op {
            _ if !has_simd(self.builder.func, tree) => vec![tree],
            Op::Reg(reg) => self.registers(reg).into_iter().map(|reg| self.builder.func.reg(reg)).collect(),
            Op::Load(mem) if expr.mode.is_simd() => self.load(expr.mode, expr.operand(0), mem),
            _ if !expr.mode.is_simd() && !expr.op.is_simd_only() => {
                let mut rebuilt = expr;
                rebuilt.operands_mut().iter_mut().for_each(|operand| *operand = self.parts(*operand)[0]);
                vec![self.builder.func.intern(rebuilt)]
            }
            _ => self.operation(expr, part),
        }
    }

    fn leaves(&mut self, tree: ExprId) -> Parts {
        let parts = self.parts(tree);
        if self.builder.func[parts[0]].is_leaf() {
            return parts;
        }
        let reg = self.builder.func.new_reg(self.builder.mode_of(tree));
        self.builder.copy(reg, parts[0]);
        vec![self.builder.func.reg(reg)]
    }

    fn parts_of_mode(&mut self, tree: ExprId, part: Mode) -> Parts {
        let parts = self.leaves(tree);
        if self.builder.mode_of(parts[0]) == part {
            return parts;
        }
        let elements = self.elements(&parts);
        self.regroup(part, &elements)
    }

    fn elements(&mut self, parts: &[ExprId]) -> Parts {
        parts.iter().flat_map(|&part| self.builder.elements(part)).collect()
    }

    fn regroup(&mut self, part: Mode, elements: &[ExprId]) -> Parts {
        elements.chunks(part.count() as usize).map(|elements| self.builder.assemble(part, elements)).collect()
    }

    fn operation(&mut self, expr: Expr, part: Mode) -> Parts {
        let operands: Vec<Parts> = expr.operands().iter().map(|&operand| self.leaves(operand)).collect();
        let count = (expr.mode.count() / part.count()) as usize;
        let is_elementwise = !expr.op.is_simd_only() || expr.op == Op::Blend;
        let lines_up = |(&operand, parts): (&ExprId, &Parts)| {
            let is_split_alike = parts.len() == count && self.builder.mode_of(parts[0]).is_simd();
            is_split_alike || !self.builder.mode_of(operand).is_simd()
        };
        let is_by_parts = (count == 1 || is_elementwise) && (part.is_simd() || !expr.mode.is_simd());
        if is_by_parts && expr.operands().iter().zip(&operands).all(lines_up) {
            let build = |index: usize| {
                let operands: Parts = operands.iter().map(|parts| parts[index % parts.len()]).collect();
                self.builder.build(Expr::new(expr.op, part, &operands).with_flags(expr.flags))
            };
            return (0..count).map(build).collect();
        }
        let operands: Vec<Parts> = operands.iter().map(|parts| self.elements(parts)).collect();
        let modes = [expr.mode, self.builder.mode_of(expr.operand(0))];
        let elements = by_elements(&mut self.builder, expr.op, expr.flags, modes, &operands);
        self.regroup(part, &elements)
    }
}
