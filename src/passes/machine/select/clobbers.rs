//! Lists on each instruction the hard registers that its pattern destroys, for an embedder's backend.
//!
//! A register that is live after the instruction is left off the list: the input said that the
//! instruction leaves it alone, and whoever emits the code must see to that.

use super::fold::Vantage;
use crate::passes::Context;
use crate::rtl::{Dest, Function, InstId, Mode, Reg};
use crate::target::{HardRegister, Matcher, Role};

/// Returns whether anything changed.
pub(super) fn run(func: &mut Function, cx: &mut Context<'_>) -> bool {
    // Our own backend allocates the registers that its patterns need.
    if cx.target.abi().is_some() || !cx.target.grammar.has_clobbers() {
        return false;
    }
    let flow = cx.flow(func);
    let liveness = cx.liveness(func);
    let mut changed = false;
    for &block in flow.loops.order() {
        let mut live: Vec<Reg> = liveness.live_out(&flow, block).map(|live| live.0).collect();
        live.retain(|&reg| func[reg].is_hard());
        for place in (0..func[block].insts.len()).rev() {
            let id = func[block].insts[place];
            let mut clobbers = func[func[id].clobbers].to_vec();
            for hard in destroyed_by(func, cx, id) {
                let class = &cx.target.classes()[hard.class];
                let mode = if class.modes().contains(&Mode::Flags) { Mode::Flags } else { cx.target.pointer_mode() };
                let reg = func.hard_reg(mode, &class.registers[hard.index].name);
                clobbers.extend(Some(reg).filter(|reg| !live.contains(reg)));
            }
            let clobbers = func.clobber_set(&clobbers);
            changed |= std::mem::replace(&mut func[id].clobbers, clobbers) != clobbers;
            func[id].for_each_dest(|dest| live.retain(|&reg| dest != Dest::Reg(reg)));
            func.for_each_use(&func[id], |reg, _| {
                if func[reg].is_hard() && !live.contains(&reg) {
                    live.push(reg);
                }
            });
        }
    }
    changed
}

fn destroyed_by(func: &Function, cx: &Context<'_>, id: InstId) -> Vec<HardRegister> {
    let Some(action) = func[id].action() else {
        return cx.target.selection(func, cx.globals, &func[id]).map_or(Vec::new(), |selection| selection.clobbers());
    };
    let (grammar, view, actions) = (&cx.target.grammar, Vantage::new(func, cx, None), [action]);
    let mut matcher = Matcher::new(grammar, &view, &actions);
    let Some((rule, _)) = matcher.run() else { return Vec::new() };
    let forms = matcher
        .bindings
        .iter()
        .filter_map(|each| if let Role::Form { rule, .. } = each.role { Some(rule) } else { None });
    forms.chain([rule]).flat_map(|rule| grammar.rule(rule).notes.clobbers.iter().copied()).collect()
}
