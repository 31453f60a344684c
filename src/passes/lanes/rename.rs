//! Gives each web of a four-lane register a register of its own. A web is the values that some
//! instruction sets or reads together, or that meet at a block's head. Shader front ends reuse a few
//! temporaries, which would otherwise hide copies and invariants.
//!
//! ```text
//! %t = fmul %a, %b          %t = fmul %a, %b
//! %r = fadd %t, %c    =>    %r = fadd %t, %c
//! %t = fmul %r, %r          %u = fmul %r, %r
//! ```

use super::lane_pass;
use crate::cfg::EditCursor;
use crate::dataflow::{Chains, Def, DisjointSets, ValueId};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, IdMap, Inst, Mode, Reg};

pub(crate) const PASS: Pass =
    lane_pass("lane-rename", "gives unrelated lives of a four-lane register their own registers", run)
        .assuming_single_return()
        .keeping_legal();

type Webs = DisjointSets<ValueId>;

fn find_webs(chains: &Chains, is_renamed: impl Fn(Reg) -> bool) -> Webs {
    let mut webs = Webs::new();
    let mut first_of: IdMap<Reg, Option<ValueId>> = IdMap::default();
    let mut join_by_register = |webs: &mut Webs, values: &[ValueId]| {
        values.iter().for_each(|&value| webs.join(*first_of[chains[value].reg].get_or_insert(value), value));
        values.iter().for_each(|&value| first_of[chains[value].reg] = None);
    };
    let is_wanted = |&value: &ValueId| is_renamed(chains[value].reg);
    let on_entry = chains.values().filter(|&value| chains[value].def == Def::Entry).filter(is_wanted);
    join_by_register(&mut webs, &on_entry.collect::<Vec<_>>());

    let mut read = Vec::new();
    for inst in chains.insts() {
        join_by_register(&mut webs, &chains.defs(inst).filter(is_wanted).collect::<Vec<_>>());
        let start = read.len();
        read.extend(chains.uses(inst).iter().map(|each| each.value).filter(is_wanted));
        join_by_register(&mut webs, &read[start..]);
    }
    // Only merges that something reads tie their inputs together.
    let mut seen = IdMap::filled(chains.values().len(), false);
    while let Some(value) = read.pop() {
        if !std::mem::replace(&mut seen[value], true) {
            chains.merge_inputs(value).iter().for_each(|&input| webs.join(value, input));
            read.extend(chains.merge_inputs(value));
        }
    }
    webs
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let chains = cx.chains(func);
    let is_renamed = |func: &Function, reg: Reg| func[reg].mode() == Mode::V4F32 && !func[reg].is_hard();
    let mut webs = find_webs(&chains, |reg| is_renamed(func, reg));

    let mut homes: IdMap<ValueId, Option<Reg>> = IdMap::default();
    let mut is_taken = IdMap::filled(func.reg_bound(), false);
    let on_entry = chains.values().filter(|&value| chains[value].def == Def::Entry);

    // An input cannot be set, so a web that starts in one and is set later starts with a copy of it.
    let mut is_set = IdMap::filled(chains.values().len(), false);
    chains.insts().flat_map(|inst| chains.defs(inst)).for_each(|value| is_set[webs.find(value)] = true);
    let mut edits = EditCursor::default();
    for value in on_entry.clone() {
        let (reg, web) = (chains[value].reg, webs.find(value));
        if is_renamed(func, reg)
            && cx.target.is_input(func, reg)
            && is_set[web]
            && homes[web].is_none()
            && cx.allow("webs")
        {
            let copy = func.new_reg_like(reg);
            edits.prepend(func, func.entry(), Inst::set(copy, func.reg(reg)));
            (homes[web], is_taken[reg]) = (Some(copy), true);
        }
    }

    // The web that a register has on entry keeps it, and failing that the first.
    for value in on_entry.chain(chains.insts().flat_map(|inst| chains.defs(inst))) {
        let reg = chains[value].reg;
        if is_renamed(func, reg) {
            homes[webs.find(value)].get_or_insert_with(|| {
                let is_set_input = chains[value].def != Def::Entry && cx.target.is_input(func, reg);
                let moves = (std::mem::replace(&mut is_taken[reg], true) || is_set_input) && cx.allow("webs");
                if moves { func.new_reg_like(reg) } else { reg }
            });
        }
    }
    for inst in chains.insts() {
        let mut home = |value: Option<ValueId>, reg| value.and_then(|value| homes[webs.find(value)]).unwrap_or(reg);
        edits.rename_dests(func, inst, |reg| home(chains.defs(inst).find(|&value| chains[value].reg == reg), reg));
        edits.map_trees(func, inst, |func, tree| {
            func.rewrite(tree, &mut |func, node| {
                func.as_reg(node).map_or(node, |reg| func.reg(home(chains.value_read(inst, reg), reg)))
            })
        });
    }
    cx.finish(func, edits)
}
