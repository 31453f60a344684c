//! Global copy propagation, by giving every value a register of its own.
//!
//! ```text
//!       %t = %a
//!       %i = 0                               %phi = 0
//! loop:                          =>    loop: %i = %phi
//!       %i = add %i, %t                      %next = add %i, %a
//!                                            %phi = %next
//!       branch %i, loop, exit                branch %next, loop, exit
//! ```
//!
//! Once no register is overwritten, a copy's source is available wherever the copy is, so every
//! copy goes. Where different values meet, a *phi register* is set at the end of each predecessor and
//! copied out at the head of the block. The result is the *split form* that other passes work best
//! on; `coalesce` takes the phi registers out again.

use crate::cfg::{EditCursor, Flow};
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Dest, ExprId, Function, IdMap, Inst, InstId, Mode, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("copy-prop", "removes copies, and gives each value its own register", |func, cx| run(func, cx, false))
        .keeping_legal();

pub(crate) const TIDY: Pass = Pass {
    parts: &[PASS, super::dce::PASS],
    ..Pass::new("tidy", "does `copy-prop` and `dce` in one sweep", |func, cx| run(func, cx, true)).keeping_legal()
};

/// Merges that only become trivial after more rounds than this stay, which is harmless.
const MOST_ROUNDS: usize = 6;

/// What a value equals.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Value(ValueId),
    Constant(ExprId),
}

struct Propagation<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    /// Registers that keep their name: hard, written in part, or of a mode that cannot be copied.
    pinned: IdMap<Reg, bool>,
    /// `None` for a value that equals no other.
    source: IdMap<ValueId, Option<Source>>,
    is_copy: IdMap<InstId, bool>,
    /// Those that are to go, unless they turn out to be part of a phi.
    copies: Vec<InstId>,
    /// For a merge whose phi register is already in split form, the copy that reads it.
    head_copy: IdMap<ValueId, Option<InstId>>,
    /// The register of each value that equals no other and is needed.
    home: IdMap<ValueId, Option<Reg>>,
    unbuilt_merges: Vec<(ValueId, Reg)>,
}

fn run(func: &mut Function, cx: &mut Context<'_>, drops_dead: bool) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let values = chains.values().len();
    let mut pass = Propagation {
        flow: &flow,
        chains: &chains,
        pinned: IdMap::filled(func.reg_bound(), false),
        source: IdMap::filled(values, None),
        is_copy: IdMap::filled(func.inst_bound(), false),
        copies: Vec::with_capacity(func.inst_count() / 2),
        head_copy: IdMap::filled(values, None),
        home: IdMap::filled(values, None),
        unbuilt_merges: Vec::new(),
    };
    pass.pin_registers(func, cx);
    pass.follow_copies(func);
    pass.drop_trivial_merges();
    pass.find_intact_phis(func);
    // Renaming is all or nothing, so it counts as one transformation.
    if cx.transformations_left == 0 {
        return Changed::Nothing;
    }
    let before = func.inst_count();
    let needed = drops_dead.then(|| super::dce::find_needed(func, cx.target, &chains));
    let edits = pass.rewrite(func, needed.as_ref());
    let changed = cx.finish(func, edits);
    if changed != Changed::Nothing {
        cx.allow("renamings");
    }
    cx.count(if drops_dead { "removed" } else { "copies removed" }, before.saturating_sub(func.inst_count()) as u64);
    changed
}

impl Propagation<'_> {
    fn pin_registers(&mut self, func: &Function, cx: &Context<'_>) {
        let chains = self.chains;
        for value in chains.values().map(|value| chains[value]).filter(|value| !chains.is_ssa(value.reg)) {
            let mode = func[value.reg].mode();
            self.pinned[value.reg] |= func[value.reg].is_hard() || mode == Mode::V4F32 || !cx.target.can_copy(mode);
            if let Def::Inst(inst) = value.def {
                func[inst].for_each_dest(|dest| self.pinned[value.reg] |= dest == Dest::Low(value.reg));
            }
        }
    }

    /// The value that an instruction reads from a register that is not pinned. All lanes of a
    /// four-lane register go together, under its first.
    fn value_read(&self, inst: InstId, reg: Reg) -> Option<ValueId> {
        if self.pinned[reg] { None } else { self.chains.ssa_value(reg).or_else(|| self.chains.value_read(inst, reg)) }
    }

    fn follow_copies(&mut self, func: &Function) {
        for inst in self.chains.insts() {
            let is_plain_copy = |&(dest, src): &(Reg, ExprId)| func[src].is_leaf() && !self.pinned[dest];
            let Some((dest, src)) = func[inst].as_plain_set().filter(is_plain_copy) else { continue };
            let source = match func[src].op {
                Op::Reg(reg) if func[dest].mode() != Mode::Flags => self.value_read(inst, reg).map(Source::Value),
                // After `select`, a constant in a register is there because its user needs that.
                Op::Int(_) | Op::Float(_) | Op::Symbol(_) | Op::Slot(_) | Op::Pool(_) if !func.selected => {
                    Some(Source::Constant(src))
                }
                _ => None,
            };
            if let (Some(source), Some(value)) = (source, self.chains.defs(inst).next()) {
                self.source[value] = Some(source);
                self.is_copy[inst] = true;
                self.copies.push(inst);
            }
        }
    }

    /// What a value equals in the end. The path to it is shortened on the way.
    fn resolve(&mut self, value: ValueId) -> Source {
        let mut end = Source::Value(value);
        while let Source::Value(at) = end
            && let Some(next) = self.source[at]
        {
            end = next;
        }
        let mut at = Source::Value(value);
        while let Source::Value(step) = at
            && at != end
        {
            at = self.source[step].replace(end).unwrap_or(end);
        }
        end
    }

    /// A merge of one value with itself is that value. Sweeps alternate in direction, since a run
    /// of branches settles forwards and a nest of loops settles from the inside.
    fn drop_trivial_merges(&mut self) {
        let chains = self.chains;
        let all = self.flow.loops.order().iter().flat_map(|&block| chains.merges(block));
        let mut open: Vec<ValueId> = all.copied().filter(|&merge| !self.pinned[chains[merge].reg]).collect();
        for _ in 0..MOST_ROUNDS {
            let before = open.len();
            open.retain(|&merge| {
                let inputs = chains.merge_inputs(merge).iter().map(|&input| self.resolve(input));
                let mut others = inputs.filter(|&source| source != Source::Value(merge));
                let only = others.next().filter(|&first| others.all(|other| other == first));
                self.source[merge] = only;
                only.is_none()
            });
            if open.len() == before {
                break;
            }
            open.reverse();
        }
    }

    /// Finds the phi registers that need no rebuilding: set only by copies that all feed one merge, which
    /// one copy in the merge's block reads. Keeping them makes a second run change nothing.
    fn find_intact_phis(&mut self, func: &Function) {
        let chains = self.chains;
        let mut reads = IdMap::filled(func.reg_bound(), 0u8);
        chains.all_uses().iter().for_each(|read| reads[read.reg] = reads[read.reg].saturating_add(1));
        for &head in &self.copies {
            let (&[read], Some((dest, _))) = (chains.uses(head), func[head].as_set()) else { continue };
            let is_copied = |&input: &ValueId| matches!(chains[input].def, Def::Inst(inst) if self.is_copy[inst]);
            let is_intact = chains[read.value].def == Def::Merge
                && reads[read.reg] == 1
                && chains.block_of(head) == Some(chains[read.value].block)
                && chains.is_ssa(dest)
                && chains.merge_inputs(read.value).iter().all(is_copied);
            if is_intact {
                self.head_copy[read.value] = Some(head);
            }
        }
    }

    /// The leaf that holds a value once the function is rewritten.
    fn leaf_of(&mut self, func: &mut Function, value: ValueId) -> ExprId {
        match self.resolve(value) {
            Source::Constant(constant) => constant,
            Source::Value(root) => {
                let reg = self.home_of(func, root);
                func.reg(reg)
            }
        }
    }

    fn home_of(&mut self, func: &mut Function, value: ValueId) -> Reg {
        if let Some(reg) = self.home[value] {
            return reg;
        }
        let (old, def) = (self.chains[value].reg, self.chains[value].def);
        let reg = match self.head_copy[value].and_then(|head| func[head].as_set()) {
            Some((copied_to, _)) => copied_to,
            None if def == Def::Entry || self.chains.is_ssa(old) => old,
            None => func.new_reg_like(old),
        };
        if def == Def::Merge {
            self.unbuilt_merges.push((value, reg));
        }
        self.home[value] = Some(reg);
        reg
    }

    fn rewrite(&mut self, func: &mut Function, needed: Option<&IdMap<InstId, bool>>) -> EditCursor {
        let chains = self.chains;
        let mut edits = EditCursor::default();
        let mut replacements = Vec::new();
        for (inst, uses) in chains.insts_with_uses() {
            if self.is_copy[inst] {
                continue;
            } else if needed.is_some_and(|needed| !needed[inst]) {
                edits.remove(inst);
                continue;
            }
            replacements.clear();
            let mut note = |reg: Reg| {
                if chains.ssa_value(reg).is_none_or(|value| self.source[value].is_some()) {
                    replacements.extend(self.value_read(inst, reg).map(|value| (reg, value, None)));
                }
            };
            if func.has_lane_regs() {
                // A register of which no lane is read has no use, but its name must stay defined.
                func.for_each_use(&func[inst], |reg, _| note(reg));
            } else {
                uses.iter().for_each(|read| note(read.reg));
            }
            if !replacements.is_empty() {
                replacements.iter_mut().for_each(|row| row.2 = Some(self.leaf_of(func, row.1)));
                edits.substitute(func, inst, |reg| replacements.iter().find(|row| row.0 == reg)?.2);
            }
            if func[inst].as_set().is_some_and(|(dest, _)| chains.is_ssa(dest)) {
                continue;
            }
            for value in chains.defs(inst) {
                let old = chains[value].reg;
                if !self.pinned[old] && !chains.is_ssa(old) {
                    let new = self.home_of(func, value);
                    edits.rename_dests(func, inst, |reg| if reg == old { new } else { reg });
                }
            }
        }

        while let Some((merge, reg)) = self.unbuilt_merges.pop() {
            self.build_merge(func, &mut edits, merge, reg);
        }
        self.copies.iter().filter(|&&inst| self.is_copy[inst]).for_each(|&inst| edits.remove(inst));
        edits
    }

    /// Makes or keeps the copies that bring a merge into `reg`.
    fn build_merge(&mut self, func: &mut Function, edits: &mut EditCursor, merge: ValueId, reg: Reg) {
        let (chains, block) = (self.chains, self.chains[merge].block);
        if let Some(head) = self.head_copy[merge] {
            self.is_copy[head] = false;
            for &input in chains.merge_inputs(merge) {
                let Def::Inst(copy) = chains[input].def else { continue };
                let leaf = self.leaf_of(func, input);
                edits.map_trees(func, copy, |_, _| leaf);
                self.is_copy[copy] = false;
            }
            return;
        }
        let phi = func.new_reg_like(reg);
        for (&input, &pred) in chains.merge_inputs(merge).iter().zip(self.flow.cfg.preds(block)) {
            let copy = Inst::set(phi, self.leaf_of(func, input));
            edits.append(func, pred, copy);
        }
        edits.prepend(func, block, Inst::set(reg, func.reg(phi)));
    }
}
