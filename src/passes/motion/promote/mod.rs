//! Keeps a memory cell in a register through a loop: one load before it, and one store on each
//! exit. Where a store on an exit could be seen, the stores stay and only the loads go.

mod plan;

use self::plan::{Plan, Planner};
use crate::analysis::memory::{Alias, Overlap};
use crate::cfg::{ExitEdits, InstEdits, LoopForm};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Access, Cond, Dest, Expr, ExprId, Function, IdMap, Inst, InstId, InstKind, Mode, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("promote", "keeps memory cells in registers through loops", run).for_loops().assuming_single_return();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let chains = cx.chains(func);
    let alias = cx.alias(&flow, &chains);
    let mut plans = Planner::plans(func, cx, &flow, &chains);
    plans.retain(|_| cx.allow("promoted"));

    let (mut edits, mut on_exits, globals) = (InstEdits::default(), ExitEdits::default(), cx.globals);
    for plan in &plans {
        let (code, what) = match plan.exits {
            Some(_) => ("promoted", "kept in a register, and stored when the loop ends"),
            None => ("promoted-loads", "read from a register; its stores stay"),
        };
        let header = flow.loops.header(plan.id);
        cx.remark(func, || Remark::done(code, what).in_loop(func, header).about(func, globals, plan.stores[0]));
    }
    let mut guards = IdMap::default();
    // Loads go first, as the value of one cell's store may read another cell.
    let regs: Vec<Reg> = plans.iter().map(|plan| replace_loads(func, alias, plan)).collect();
    for (plan, reg) in plans.iter().zip(regs) {
        let (value, origin) = (func.reg(reg), func[plan.stores[0]].origin);
        let address = func.with_offset(plan.base, plan.cell.offset);
        if plan.loads_first {
            let load = func.load(plan.mode, address, plan.outside);
            edits.append(func, plan.preheader, Inst::set(reg, load).at(origin));
        }
        let first = plan.if_changed.then(|| func.new_reg_like(reg));
        if let Some(first) = first {
            edits.append(func, plan.preheader, Inst::set(first, value).at(origin));
        }
        for &edge in plan.exits.iter().flatten() {
            let mem = func.intern_mem(plan.outside);
            let store = func.new_inst(Inst::store(address, mem, value).at(origin));
            guards[store] = first.map(|first| [reg, first]);
            on_exits.push(edge, store);
        }
        for &store in &plan.stores {
            let InstKind::Set { dest, src } = &mut func[store].kind else { continue };
            if plan.exits.is_some() {
                *dest = Dest::Reg(reg);
            } else {
                let set = Inst::set(reg, std::mem::replace(src, value)).at(func[store].origin);
                edits.insert_before(func, store, set);
            }
        }
    }
    edits.apply(func);
    let mut added_blocks = on_exits.apply(func, &flow.cfg);
    if plans.iter().any(|plan| plan.if_changed) {
        guard_stores(func, &guards);
        added_blocks = true;
    }
    Changed::ControlFlow.when(added_blocks).max(Changed::Instructions.when(!plans.is_empty()))
}

/// Makes each store that has a pair of registers run only if their bits differ.
fn guard_stores(func: &mut Function, guards: &IdMap<InstId, Option<[Reg; 2]>>) {
    for block in func.layout().to_vec() {
        for index in (0..func[block].insts.len()).rev() {
            let store = func[block].insts[index];
            let Some(pair) = guards[store] else { continue };
            let (then, rest, origin) = (func.new_block(), func.new_block(), func[store].origin);
            func[rest].insts = func[block].insts.split_off(index + 1);
            func[then].insts = func[block].insts.split_off(index);
            func.push(then, Inst::jump(rest).at(origin));
            let mode = Mode::int_with_bits(func[pair[0]].mode().bits()).unwrap_or(Mode::I64);
            let emit = |func: &mut Function, op: Op, operands: &[ExprId]| {
                let (reg, tree) = (func.new_reg(mode), func.intern(Expr::new(op, mode, operands)));
                func.push(block, Inst::set(reg, tree).at(origin));
                func.reg(reg)
            };
            let bits = pair.map(|reg| {
                let value = func.reg(reg);
                if func[reg].mode() == mode { value } else { emit(func, Op::Bitcast, &[value]) }
            });
            let difference = emit(func, Op::Xor, &bits);
            let (frozen, zero) = (emit(func, Op::Freeze, &[difference]), func.int(mode, 0));
            let differs = func.cmp(Cond::Ne, frozen, zero);
            func.push(block, Inst::branch(differs, then, rest).at(origin));
        }
    }
}

/// Makes a register for the cell, and has the loop read that instead.
fn replace_loads(func: &mut Function, alias: Alias<'_>, plan: &Plan) -> Reg {
    let reg = func.named_reg(plan.mode, "cell");
    let mut replace = |func: &mut Function, node: ExprId| {
        let Op::Load(mem) = func[node].op else { return node };
        let load = Access { address: func[node].operand(0), mem, mode: func[node].mode, is_store: false };
        let is_cell = alias.overlap(func, &alias.locate(func, load), &plan.cell, None) == Overlap::Exact;
        if is_cell { func.reg(reg) } else { node }
    };
    for &inst in &plan.loads {
        func.map_inst_trees(inst, |func, tree| func.rewrite(tree, &mut replace));
    }
    reg
}
