//! Copies a callee's blocks into its caller, and restates what is known about memory in the caller's terms.

use super::callee::allocates;
use super::handlers::push_under;
use crate::cfg::{UnwindEdge, split_unwind_edges};
use crate::passes::Context;
use crate::passes::module::beyond_one_call;
use crate::rtl::{
    AliasGroup, BlockId, Call, Dest, Expr, ExprId, FrameOp, Function, Globals, Handler, HashMap, IdMap, InlinedCall,
    Inst, InstId, InstKind, Lifetime, Mem, MemId, Mode, Object, Op, Origin, PassingKind, Reg, Root, SlotId, pieces,
};

/// Inlines each call, given with its callee's body, in one sweep over the function.
pub(super) fn inline_all(func: &mut Function, cx: &mut Context<'_>, calls: Vec<(InstId, &Function)>) {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let alias = cx.alias(&flow, &chains);
    let (mut plans, mut hides_allocator) = (HashMap::default(), false);
    for (id, callee) in calls {
        let InstKind::Call(call) = &func[id].kind else { continue };
        let objects: Vec<Object> =
            call.arguments.iter().map(|argument| alias.object_of(func, argument.value)).collect();
        hides_allocator |= call.results.iter().any(|&reg| func[reg].mode() == cx.target.pointer_mode())
            && callee.all_insts().any(|(_, id)| !callee[id].is_terminator() && callee.has_effect(&callee[id]));
        plans.insert(id, (callee, call.clone(), objects));
    }
    let mut next_allocation = first_free_allocation(func);
    if hides_allocator && next_allocation > 0 {
        // The call may be an allocation site, whose memory is fresh only to those who cannot see where it comes from.
        func.map_all_mems(|mem| match mem.object {
            Object::Allocation(_) => Mem { object: Object::Unknown, private: false, read_only: false, ..mem },
            _ => mem,
        });
        // Arguments that hold loads have changed too.
        for (id, (_, call, _)) in &mut plans {
            if let InstKind::Call(fresh) = &func[*id].kind {
                call.clone_from(fresh);
            }
        }
    }
    let edges = split_unwind_edges(func, |id| plans.contains_key(&id));
    let edges: HashMap<InstId, UnwindEdge> = edges.into_iter().map(|edge| (edge.call, edge)).collect();
    let mut layout = Vec::new();
    for mut block in func.layout().to_vec() {
        layout.push(block);
        for id in std::mem::take(&mut func[block].insts) {
            let Some((callee, call, objects)) = plans.remove(&id) else {
                func[block].insts.push(id);
                continue;
            };
            let (origin, first_new) = (func[id].origin, func.layout().len());
            func.free_inst(id);
            let mut copier = Copier::new(func, callee, cx, objects, origin, next_allocation);
            block = copier.inline(block, &call, edges.get(&id));
            next_allocation = copier.next_allocation;
            layout.extend_from_slice(&func.layout()[first_new..]);
        }
    }
    func.set_layout(layout);
}

fn first_free_allocation(func: &Function) -> u64 {
    let mut free = 0;
    for (_, id) in func.all_insts() {
        func.for_each_access(&func[id], |access| {
            if let Object::Allocation(site) = func[access.mem].object {
                free = free.max(u64::from(site) + 1);
            }
        });
    }
    free
}

/// Makes one copy of a callee. Each table gives the caller's identifier for one of the callee's.
struct Copier<'a> {
    func: &'a mut Function,
    callee: &'a Function,
    globals: &'a Globals,
    pointer: Mode,
    /// What each argument points into.
    objects: Vec<Object>,
    /// That of the call.
    origin: Origin,
    next_allocation: u64,
    /// Those of the call.
    roots: Vec<Root>,
    /// Whether the call must be a jump. If not, the caller's frame outlasts the copy's last calls as it would have the callee's.
    must_tail: bool,
    regs: IdMap<Reg, Option<Reg>>,
    slots: IdMap<SlotId, Option<SlotId>>,
    mems: IdMap<MemId, Option<MemId>>,
    domains: HashMap<u32, u32>,
    allocations: HashMap<u32, Object>,
    inlined: HashMap<u32, u32>,
}

impl<'a> Copier<'a> {
    fn new(
        func: &'a mut Function,
        callee: &'a Function,
        cx: &Context<'a>,
        objects: Vec<Object>,
        origin: Origin,
        next_allocation: u64,
    ) -> Copier<'a> {
        Copier {
            func,
            callee,
            globals: cx.globals,
            pointer: cx.target.pointer_mode(),
            objects,
            origin,
            next_allocation,
            roots: Vec::new(),
            must_tail: false,
            regs: IdMap::default(),
            slots: IdMap::default(),
            mems: IdMap::default(),
            domains: HashMap::default(),
            allocations: HashMap::default(),
            inlined: HashMap::default(),
        }
    }

    /// Ends `block` with the way into a copy of the callee, and gives the block in which the caller goes on.
    fn inline(&mut self, block: BlockId, call: &Call, edge: Option<&UnwindEdge>) -> BlockId {
        let callee = self.callee;
        self.must_tail = call.must_tail;
        let mut slots = self.pass_arguments(block, call);
        // The caller's references live across every safepoint of the copy.
        let mut moved = Vec::new();
        for root in call.safepoint.iter().flatten() {
            let held = self.func.new_reg_like(root.after);
            self.push(block, Inst::set(held, root.before));
            self.roots.push(Root::new(self.func.reg(held), held));
            moved.push(Inst::set(root.after, self.func.reg(held)));
        }
        let mut has_start: IdMap<SlotId, bool> = IdMap::default();
        for (_, id) in callee.all_insts() {
            if let Some((Lifetime::Start, address)) = Lifetime::marked_by(&callee[id])
                && let Op::Slot(slot) = callee[address].op
            {
                has_start[slot] = true;
            }
        }
        for slot in callee.used_slots() {
            let copy = self.slot(slot);
            slots.push(copy);
            if !has_start[slot] {
                self.mark(block, Lifetime::Start, copy);
            }
        }
        let height = allocates(callee).then(|| self.func.new_reg(self.pointer));
        height.into_iter().for_each(|height| self.push(block, InstKind::Frame(FrameOp::Save(height)).into()));

        let mut blocks: IdMap<BlockId, BlockId> = IdMap::default();
        callee.layout().iter().for_each(|&old| blocks[old] = self.func.new_block());
        let rest = self.func.new_block();
        self.push(block, Inst::jump(blocks[callee.entry()]));
        let outer = edge.map(|edge| (&edge.handler, self.func.new_block()));
        for &old in callee.layout() {
            self.copy_block(old, &blocks, &call.results, rest, outer);
        }

        // The call ends in the same way whether it returns or unwinds.
        for end in [rest].into_iter().chain(outer.map(|(_, unwound)| unwound)) {
            moved.iter().for_each(|copy| self.push(end, copy.clone()));
            if let Some(height) = height {
                self.push(end, InstKind::Frame(FrameOp::Restore(self.func.reg(height))).into());
            }
            slots.iter().for_each(|&slot| self.mark(end, Lifetime::End, slot));
        }
        if let (Some(edge), Some((_, unwound))) = (edge, outer) {
            self.push(unwound, Inst::jump(edge.thrown));
        }
        rest
    }

    fn placed(&self, inst: Inst) -> Inst {
        if inst.origin == Origin::default() { inst.at(self.origin) } else { inst }
    }

    fn push(&mut self, block: BlockId, inst: Inst) {
        self.func.push(block, self.placed(inst));
    }

    fn mark(&mut self, block: BlockId, mark: Lifetime, slot: SlotId) {
        let address = self.func.slot_address(self.pointer, slot);
        self.push(block, mark.mark(address));
    }

    /// Sets the parameters, and gives the slots of those that are passed by value.
    fn pass_arguments(&mut self, block: BlockId, call: &Call) -> Vec<SlotId> {
        let mut copies = Vec::new();
        for (index, (param, argument)) in self.callee.signature.params.iter().zip(&call.arguments).enumerate() {
            let reg = self.reg(param.reg);
            self.push(block, Inst::set(reg, argument.value));
            let PassingKind::ByValue { size, align } = param.passing.kind else { continue };
            let slot = self.func.new_slot(size.into(), align);
            let base = self.func.slot_address(self.func[reg].mode(), slot);
            let source = std::mem::replace(&mut self.objects[index], Object::Slot(slot));
            self.mark(block, Lifetime::Start, slot);
            for (offset, mode) in pieces(size.into(), self.pointer) {
                let from = self.func.with_offset(self.func.reg(reg), offset as i64);
                let value = self.func.load(mode, from, Mem { object: source, ..Mem::default() });
                let to = self.func.with_offset(base, offset as i64);
                let mem = Mem { object: Object::Slot(slot), align, ..Mem::default() }.at_offset(offset);
                let mem = self.func.intern_mem(mem);
                self.push(block, Inst::store(to, mem, value));
            }
            self.push(block, Inst::set(reg, base));
            copies.push(slot);
        }
        copies
    }

    /// `outer` is the handler of the call, and the block to which the callee's exceptions then lead.
    fn copy_block(
        &mut self,
        old: BlockId,
        blocks: &IdMap<BlockId, BlockId>,
        results: &[Reg],
        rest: BlockId,
        outer: Option<(&Handler, BlockId)>,
    ) {
        let (callee, mut new) = (self.callee, blocks[old]);
        (self.func[new].name, self.func[new].hints) = (callee[old].name.clone(), callee[old].hints);
        self.func[new].hints.alias_domain = callee[old].hints.alias_domain.map(|domain| self.domain(domain));
        for &id in &callee[old].insts {
            // A slot that nothing else mentions is not copied.
            if let Some((_, address)) = Lifetime::marked_by(&callee[id])
                && matches!(callee[address].op, Op::Slot(slot) if self.slots[slot].is_none())
            {
                continue;
            }
            let mut inst = self.inst(&callee[id]);
            inst.map_targets(|target| blocks[target]);
            if let InstKind::Return(values) = &inst.kind {
                for (index, &value) in values.iter().enumerate() {
                    // A result that is not wanted may still be a volatile load.
                    let mode = self.func[value].mode;
                    let result = results.get(index).copied().unwrap_or_else(|| self.func.new_reg(mode));
                    self.push(new, Inst { kind: Inst::set(result, value).kind, ..inst.clone() });
                }
                inst = Inst::jump(rest).at(inst.origin);
            }
            let inst = self.placed(inst);
            match outer {
                Some((handler, unwound)) => new = push_under(self.func, new, inst, handler, unwound),
                None => self.push(new, inst),
            }
        }
    }

    fn inst(&mut self, original: &Inst) -> Inst {
        let mut inst = original.clone().at(self.origin_of(original.origin));
        inst.map_trees(|tree| self.tree(tree));
        inst.map_dest_regs(|reg| self.reg(reg));
        if let Some(roots) = inst.roots_mut() {
            roots.extend(&self.roots);
        }
        let keeps_calls = self.globals[self.callee.symbol].attributes.no_tail_calls;
        let mut restate = |dest: &mut Dest| {
            if let Dest::Mem { mem, .. } = dest {
                *mem = self.mem(*mem);
            }
        };
        match &mut inst.kind {
            InstKind::Set { dest, .. } => restate(dest),
            InstKind::Parallel(sets) => sets.iter_mut().for_each(|(dest, _)| restate(dest)),
            InstKind::Call(call) => {
                call.no_tail |= keeps_calls;
                call.must_tail &= self.must_tail;
            }
            _ => {}
        }
        inst
    }

    /// Adds this call to those through which an instruction came.
    fn origin_of(&mut self, origin: Origin) -> Origin {
        if origin.line == 0 {
            return Origin { inlined: 0, ..origin };
        }
        let inlined = *self.inlined.entry(origin.inlined).or_insert_with(|| {
            let own = [InlinedCall::new(self.globals[self.callee.symbol].name(), self.origin)];
            let calls = [self.callee.inlined_calls(origin), &own, self.func.inlined_calls(self.origin)].concat();
            self.func.with_inlined_calls(origin, calls).inlined
        });
        Origin { inlined, ..origin }
    }

    fn tree(&mut self, tree: ExprId) -> ExprId {
        let callee = self.callee;
        let mut expr: Expr = callee[tree];
        match &mut expr.op {
            Op::Reg(reg) => *reg = self.reg(*reg),
            Op::Slot(slot) => *slot = self.slot(*slot),
            Op::Load(mem) => *mem = self.mem(*mem),
            Op::Vector(id) => return self.func.vector(callee.vector_lanes(*id)),
            Op::Pool(pool) => {
                let entries: Vec<ExprId> = callee.pool(*pool).iter().map(|&entry| self.tree(entry)).collect();
                return self.func.pool_address(expr.mode, &entries);
            }
            Op::Elements(_) => return self.func.elements(expr.mode, &callee.as_elements(tree).unwrap_or_default()),
            _ => {}
        }
        expr.operands_mut().iter_mut().for_each(|operand| *operand = self.tree(*operand));
        self.func.intern(expr)
    }

    fn reg(&mut self, reg: Reg) -> Reg {
        *self.regs[reg].get_or_insert_with(|| self.func.new_reg_from(&self.callee[reg]))
    }

    fn slot(&mut self, slot: SlotId) -> SlotId {
        *self.slots[slot].get_or_insert_with(|| {
            let copy = self.func.new_slot(0, 1);
            self.func[copy] = self.callee[slot].clone();
            copy
        })
    }

    fn domain(&mut self, domain: u32) -> u32 {
        *self.domains.entry(domain).or_insert_with(|| self.func.new_alias_domain())
    }

    fn mem(&mut self, id: MemId) -> MemId {
        if let Some(known) = self.mems[id] {
            return known;
        }
        let mut mem = beyond_one_call(self.callee[id], self.globals);
        mem.object = match mem.object {
            Object::Argument(index) => self.objects[index as usize],
            Object::Slot(slot) => Object::Slot(self.slot(slot)),
            Object::Allocation(site) => *self.allocations.entry(site).or_insert_with(|| {
                self.next_allocation += 1;
                u32::try_from(self.next_allocation - 1).map_or(Object::Unknown, Object::Allocation)
            }),
            object @ (Object::Symbol(_) | Object::Unknown) => object,
        };
        mem.private &= mem.object != Object::Unknown;
        mem.group = mem.group.map(|group| AliasGroup { domain: self.domain(group.domain), ..group });
        *self.mems[id].insert(self.func.intern_mem(mem))
    }
}
