//! Makes every four-lane instruction one that the target has, by mending the flaws that the target
//! finds in it: operands are computed beforehand, and lanes that cannot go together are set apart.
//!
//! ```text
//! %r.xy = rcp %a    =>    %r.x = rcp %a
//!                         %r.y = rcp %a
//! ```

use super::sets::lane_dest;
use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Dest, ExprId, Function, Inst, InstId, InstKind, Lane, LaneMask, Mode, Op, Swizzle};
use crate::target::{Flaw, LaneRules, Target};

pub(crate) const PASS: Pass =
    Pass::new("lane-select", "makes every four-lane instruction legal; part of `select`", run);

pub(crate) fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let Some(rules) = cx.target.lanes() else { return Changed::Nothing };
    let is_illegal =
        |&id: &InstId| Target::has_lanes(func, &func[id]) && !cx.target.is_legal(func, cx.globals, &func[id]);
    let illegal: Vec<InstId> = func.all_insts().map(|pair| pair.1).filter(is_illegal).collect();
    let mut edits = EditCursor::default();
    for id in illegal {
        let mut mender = Mender { rules, done: Vec::new() };
        mender.mend(func, func[id].clone());
        let on_lanes = mender.done.iter().filter(|inst| Target::has_lanes(func, inst));
        if let Some(op) = on_lanes.filter_map(|inst| rules.lacks(func, inst)).next() {
            cx.fail(format!("target `{}` has no `{}` on four lanes", cx.target.name().escape_debug(), op.name()));
        }
        cx.count("instructions added", mender.done.len() as u64 - 1);
        let Some(last) = mender.done.pop() else { continue };
        for inst in mender.done {
            edits.insert_before(func, id, inst);
        }
        edits.replace(func, id, last.kind);
    }
    cx.finish(func, edits)
}

struct Mender<'a> {
    rules: &'a LaneRules,
    done: Vec<Inst>,
}

impl Mender<'_> {
    /// It recurses only into smaller trees or fewer lanes.
    fn mend(&mut self, func: &mut Function, mut inst: Inst) {
        while Target::has_lanes(func, &inst)
            && let Some(flaw) = self.rules.flaws(func, &inst).into_iter().next()
        {
            match (flaw, inst.kind.clone()) {
                (Flaw::Operand { path, tree, lanes, padded }, _) => {
                    let mut value = self.compute(func, &inst, tree, &[lanes]);
                    if padded && lanes != LaneMask::ALL {
                        let picks = [0, 1, 2, 3].map(|lane| {
                            if lanes.contains(lane) { Swizzle::IDENTITY.lanes[lane as usize] } else { Lane::Zero }
                        });
                        value = func.unary(Op::Swizzle(Swizzle::new(picks)), value);
                    }
                    let mut index = 0..;
                    inst.map_trees(|root| {
                        if index.next() == Some(path[0]) { replace_at(func, root, &path[1..], value) } else { root }
                    });
                }
                (Flaw::Lanes(groups), InstKind::Set { dest, src }) => {
                    if let Some(reg) = dest.reg()
                        && can_set_in_parts(func, &inst, dest)
                    {
                        let part = |mask| InstKind::Set { dest: lane_dest(reg, mask, dest.saturates()), src };
                        return groups.iter().for_each(|&mask| self.mend(func, Inst::from(part(mask)).at(inst.origin)));
                    }
                    inst.kind = InstKind::Set { dest, src: self.compute(func, &inst, src, &groups) };
                }
                (Flaw::Lanes(_), _) => break,
            }
        }
        self.done.push(inst);
    }

    /// Sets a fresh register from a tree, with an instruction for each group of lanes.
    fn compute(&mut self, func: &mut Function, user: &Inst, src: ExprId, groups: &[LaneMask]) -> ExprId {
        let reg = func.new_reg(func[src].mode);
        for &mask in groups {
            let dest = if func[src].mode == Mode::V4F32 { lane_dest(reg, mask, false) } else { Dest::Reg(reg) };
            self.mend(func, Inst::from(InstKind::Set { dest, src }).at(user.origin));
        }
        func.reg(reg)
    }
}

/// Whether no part would overwrite what a later part reads.
fn can_set_in_parts(func: &Function, inst: &Inst, dest: Dest) -> bool {
    let mut is_read = false;
    func.for_each_use(inst, |reg, lanes| is_read |= Some(reg) == dest.reg() && !(lanes & dest.lanes()).is_empty());
    !is_read && func[inst.clobbers].is_empty()
}

fn replace_at(func: &mut Function, tree: ExprId, path: &[u32], new: ExprId) -> ExprId {
    let Some((&first, rest)) = path.split_first() else { return new };
    let mut index = 0..;
    func.map_operands(
        tree,
        |func, operand| if index.next() == Some(first) { replace_at(func, operand, rest, new) } else { operand },
    )
}
