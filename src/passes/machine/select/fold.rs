//! Covers the instructions with the cheapest patterns, by folding definitions into their users.
//!
//! Going forwards, each instruction takes the pattern with the lowest *net* price: its own, less the
//! net prices of the definitions that it swallows. For trees that is the optimal cover. A definition
//! with several users offers each a share of its price; if one of them leaves it be, the rest choose
//! again without it (Koes and Goldstein, "Near-optimal instruction selection on DAGs").

use std::cell::Cell;
use std::ops::Range;

use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::passes::Context;
use crate::rtl::{BlockId, Expr, ExprId, Function, Globals, Id, IdMap, Inst, InstId, Op, Reg, Symbol, SymbolId};
use crate::target::{Action, Cost, Matcher, Place, Price, Role, Target, Unfolding, View};

/// What folding an offset from outside the loop gains: no time, but perhaps a register.
const OFFSET_GAIN: Price = Cost { speed: 0, size: 16 }.price();
/// How much less a constant costs in a loop, from which it will probably be hoisted.
const HOISTING_DISCOUNT: Price = 3;

pub(super) struct Folded {
    pub(super) changed: bool,
    /// The instructions whose pattern needs in a register something that is not in one yet.
    pub(super) incomplete: IdMap<InstId, bool>,
    /// Some instruction matches no pattern, whatever is put in registers.
    pub(super) has_unmatched: bool,
}

/// A definition that users may swallow.
#[derive(Clone, Copy)]
struct Candidate {
    tree: ExprId,
    block: BlockId,
    /// The last position in its block at which the tree still has the same value.
    holds_until: u32,
    /// It has that value in every block that it dominates.
    is_portable: bool,
    uses: u32,
    net: Price,
}

/// The function as seen from one instruction.
#[derive(Clone, Copy)]
pub(super) struct Vantage<'a> {
    func: &'a Function,
    globals: &'a Globals,
    target: &'a Target,
    /// For each leaf, the price of setting a register to it, once that is known.
    leaf_prices: &'a [Cell<Option<Price>>],
    in_loop: Option<LoopId>,
    folding: Option<(&'a Folder<'a>, BlockId, u32)>,
}

impl<'a> Vantage<'a> {
    /// A view in which no definition can be folded.
    pub(super) fn new(func: &'a Function, cx: &Context<'a>, in_loop: Option<LoopId>) -> Self {
        Vantage { func, globals: cx.globals, target: cx.target, leaf_prices: &[], in_loop, folding: None }
    }

    fn price_of(&self, tree: ExprId) -> Option<Price> {
        let view = Vantage { folding: None, ..*self };
        Matcher::new(&self.target.grammar, &view, &[Action::Value(tree)]).run().map(|found| found.1)
    }
}

impl View for Vantage<'_> {
    const SPLITS: bool = true;
    const FOLDS: bool = true;

    #[inline]
    fn expr(&self, id: ExprId) -> &Expr {
        &self.func[id]
    }

    fn symbol(&self, id: SymbolId) -> Option<&Symbol> {
        Some(&self.globals[id])
    }

    #[inline(always)]
    fn unfold(&self, reg: Reg, share: u32) -> Option<Unfolding> {
        let (folder, block, position) = self.folding?;
        let Candidate { tree, block: home, holds_until, is_portable, uses, net } = *folder.candidates[reg].as_ref()?;
        let share = share.saturating_mul(uses);
        let holds = if home == block { position <= holds_until } else { is_portable };
        if !holds || folder.kept[reg] || (share > 1 && self.func.has_load(tree)) {
            None
        } else if home == block || folder.flow.loops.loop_of(home) == self.in_loop {
            Some(Unfolding { tree, gain: if share == 1 { net } else { net / Price::from(share) }, share })
        } else {
            let is_offset = self.func[self.func.split_offset(tree).0].is_leaf();
            is_offset.then_some(Unfolding { tree, gain: OFFSET_GAIN, share })
        }
    }

    #[inline(always)]
    fn register_price(&self, id: ExprId, place: Place) -> Option<Price> {
        if matches!(self.func[id].op, Op::Reg(_)) { Some(0) } else { self.loading_price(id, place) }
    }
}

impl Vantage<'_> {
    /// The price of putting in a register a tree that is not in one.
    fn loading_price(&self, id: ExprId, place: Place) -> Option<Price> {
        let expr = &self.func[id];
        if !expr.is_leaf() {
            // An offset or a comparison, which nearly always stays in its user: an estimate will do.
            let own = self.target.op_cost(expr.op, self.func[expr.operand(0)].mode).price();
            return expr
                .operands()
                .iter()
                .try_fold(own, |sum, &operand| Some(sum + self.register_price(operand, Place::Register)?));
        }
        let known = self.leaf_prices.get(id.index());
        let price = known.and_then(Cell::get).or_else(|| self.price_of(id))?;
        known.inspect(|known| known.set(Some(price)));
        Some(if self.in_loop.is_some() && place != Place::Tied { price / HOISTING_DISCOUNT } else { price })
    }
}

struct Folder<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    candidates: IdMap<Reg, Option<Candidate>>,
    /// Shared definitions that stay whatever their other users do.
    kept: IdMap<Reg, bool>,
    /// For each instruction, the part of `swallowed` that lists the registers that it folds.
    choices: IdMap<InstId, Range<u32>>,
    swallowed: Vec<Reg>,
    incomplete: IdMap<InstId, bool>,
    has_unmatched: bool,
}

pub(super) fn run(func: &mut Function, cx: &mut Context<'_>) -> Folded {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut folder = Folder {
        flow: &flow,
        chains: &chains,
        candidates: IdMap::filled(func.reg_bound(), None),
        kept: IdMap::filled(func.reg_bound(), false),
        choices: IdMap::filled(func.inst_bound(), 0..0),
        swallowed: Vec::new(),
        incomplete: IdMap::filled(func.inst_bound(), false),
        has_unmatched: false,
    };
    folder.find_candidates(func);
    let leaf_prices = vec![Cell::new(None); func.expr_bound()];
    let view = Vantage { leaf_prices: &leaf_prices, ..Vantage::new(func, cx, None) };
    chains.insts().for_each(|id| folder.choose(view, id));

    let needed = folder.find_needed(func, |_, _| {});
    func.regs()
        .for_each(|reg| folder.kept[reg] |= needed[reg] && folder.candidates[reg].is_some_and(|def| def.uses > 1));
    let needed = folder.find_needed(func, |folder, id| {
        if folder.swallowed_by(id).iter().any(|&reg| folder.kept[reg]) {
            folder.choose(view, id);
        }
    });
    let before = func.inst_count();
    let changed = folder.apply(func, &needed);
    cx.count("folded", (before - func.inst_count()) as u64);
    Folded { changed, incomplete: folder.incomplete, has_unmatched: folder.has_unmatched }
}

impl Folder<'_> {
    fn find_candidates(&mut self, func: &Function) {
        let chains = self.chains;
        let mut uses = IdMap::filled(func.reg_bound(), 0u32);
        // Positions only fall, so a write in a later block never limits anything in this one.
        let mut next_write = IdMap::filled(func.reg_bound(), u32::MAX);
        let mut next_effect = u32::MAX;
        for id in chains.insts().rev() {
            let (inst, position) = (&func[id], chains.position(id));
            chains.defs(id).for_each(|value| next_write[chains[value].reg] = position);
            if let Some((reg, tree)) = inst.as_plain_set()
                && let Some(block) = chains.block_of(id)
                && chains.is_ssa(reg)
                && func.as_reg(tree).is_none()
                && !func.has_volatile(tree)
                && !func.has_freeze(tree)
                && !Target::has_lanes(func, inst)
            {
                let reads = chains.uses(id);
                let memory = if func.is_speculatable(tree) { u32::MAX } else { next_effect };
                let holds_until = reads.iter().map(|read| next_write[read.reg]).fold(memory, u32::min);
                let is_portable = func.is_speculatable(tree) && reads.iter().all(|read| chains.is_ssa(read.reg));
                self.candidates[reg] =
                    Some(Candidate { tree, block, holds_until, is_portable, uses: uses[reg], net: 0 });
            } else if func.has_effect(inst) {
                next_effect = position;
            }
            chains.uses(id).iter().for_each(|read| uses[read.reg] += 1);
        }
    }

    /// Picks the pattern for one instruction, and notes what it swallows.
    fn choose(&mut self, view: Vantage<'_>, id: InstId) {
        let (func, inst) = (view.func, &view.func[id]);
        let (Some(action), Some(block)) = (inst.action(), self.chains.block_of(id)) else { return };
        if is_copy(func, inst) {
            return;
        }
        let folding = (!inst.precise).then_some((&*self, block, self.chains.position(id)));
        let seen = Vantage { in_loop: self.flow.loops.loop_of(block), folding, ..view };
        let actions = [action];
        let mut matcher = Matcher::new(&view.target.grammar, &seen, &actions);
        let found = matcher.run();
        let bindings = matcher.bindings;
        self.has_unmatched |= found.is_none();

        let is_operand = |tree| bindings.iter().any(|each| each.tree == tree && matches!(each.role, Role::Register(_)));
        let start = self.swallowed.len() as u32;
        self.incomplete[id] = false;
        for binding in &bindings {
            match (binding.role, func.as_reg(binding.tree)) {
                (Role::Unfolded, Some(reg)) if is_operand(binding.tree) => {
                    self.kept[reg] = true;
                    return self.choose(view, id);
                }
                (Role::Unfolded, Some(reg)) => self.swallowed.push(reg),
                (Role::Register(_), None) => self.incomplete[id] = true,
                _ => {}
            }
        }
        self.choices[id] = start..self.swallowed.len() as u32;
        if let Some((reg, _)) = inst.as_set() {
            self.candidates[reg] = found.zip(self.candidates[reg]).map(|((_, net), def)| Candidate { net, ..def });
        }
    }

    fn swallowed_by(&self, id: InstId) -> &[Reg] {
        let range = &self.choices[id];
        &self.swallowed[range.start as usize..range.end as usize]
    }

    fn is_gone(&self, inst: &Inst, needed: &IdMap<Reg, bool>) -> bool {
        inst.as_set().is_some_and(|(reg, _)| !needed[reg] && self.candidates[reg].is_some())
    }

    /// The registers that are still read once all is folded. Each instruction that stays is first
    /// shown to `review`. The uses of a candidate all come after it, so one sweep is enough.
    fn find_needed(&mut self, func: &Function, mut review: impl FnMut(&mut Self, InstId)) -> IdMap<Reg, bool> {
        let mut needed = IdMap::filled(func.reg_bound(), false);
        for id in self.chains.insts().rev() {
            if self.is_gone(&func[id], &needed) {
                continue;
            }
            review(self, id);
            let swallowed = self.swallowed_by(id);
            let inner = swallowed.iter().filter_map(|&reg| self.chains.def_inst(reg));
            for reader in inner.chain([id]) {
                self.chains.uses(reader).iter().for_each(|read| needed[read.reg] |= !swallowed.contains(&read.reg));
            }
        }
        needed
    }

    fn apply(&self, func: &mut Function, needed: &IdMap<Reg, bool>) -> bool {
        let before = func.inst_count();
        for &block in self.flow.loops.order() {
            func.retain_insts(block, |_, inst| !self.is_gone(inst, needed));
            for place in 0..func[block].insts.len() {
                let id = func[block].insts[place];
                let swallowed = self.swallowed_by(id);
                if !swallowed.is_empty() {
                    func.map_inst_trees(id, |func, tree| self.unfolded(func, tree, swallowed));
                }
            }
        }
        func.inst_count() != before || !self.swallowed.is_empty()
    }

    fn unfolded(&self, func: &mut Function, tree: ExprId, swallowed: &[Reg]) -> ExprId {
        match func.as_reg(tree).filter(|reg| swallowed.contains(reg)).and_then(|reg| self.candidates[reg]) {
            Some(def) => self.unfolded(func, def.tree, swallowed),
            None => func.map_operands(tree, |func, operand| self.unfolded(func, operand, swallowed)),
        }
    }
}

fn is_copy(func: &Function, inst: &Inst) -> bool {
    inst.as_set().is_some_and(|(_, src)| func.as_reg(src).is_some())
}
