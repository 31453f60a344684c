//! Scalar promotion: keeps a memory cell in a register through a loop, with one load before it and one
//! store on each exit. Where a store on an exit could be seen, the stores stay and only the loads go.
//!
//! ```text
//!                                         %cell = load %p
//! loop: %old = load %p              loop: %old = %cell
//!       %new = add %old, %x    =>         %new = add %old, %x
//!       store %p, %new                    %cell = %new
//! done:                             done: store %p, %cell
//! ```

mod plan;

use self::plan::{Promotion, promotions};
use crate::analysis::memory::{Alias, Overlap};
use crate::cfg::{EditCursor, ExitEdits, LoopForm};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Access, Cond, Expr, ExprId, Function, IdMap, Inst, InstId, InstKind, Mode, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("promote", "keeps memory cells in registers through loops", run).for_loops().assuming_single_return();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.loops_in_form(func, LoopForm::Preheader);
    let chains = cx.chains(func);
    let alias = cx.alias(&flow, &chains);
    let mut promotions = promotions(func, cx, &flow, &chains);
    promotions.retain(|_| cx.allow("promoted"));
    for promotion in &promotions {
        let remark = match promotion.exits {
            Some(_) => Remark::done("promoted", "kept in a register, and stored when the loop ends"),
            None => Remark::done("promoted-loads", "read from a register; its stores stay"),
        };
        let (header, globals) = (flow.loops.header(promotion.id), cx.globals);
        cx.remark(func, || remark.in_loop(func, header).about(func, globals, promotion.stores[0]));
    }

    // Loads go first, as the value of one cell's store may read another cell.
    let regs: Vec<Reg> = promotions.iter().map(|promotion| replace_loads(func, alias, promotion)).collect();
    let (mut edits, mut on_exits, mut guards) = (EditCursor::default(), ExitEdits::default(), IdMap::default());
    for (promotion, reg) in promotions.iter().zip(regs) {
        let (value, origin) = (func.reg(reg), func[promotion.stores[0]].origin);
        let address = func.with_offset(promotion.base, promotion.cell.offset);
        if promotion.loads_first {
            let load = func.load(promotion.mode, address, promotion.outside);
            edits.append(func, promotion.preheader, Inst::set(reg, load).at(origin));
        }
        let on_entry = promotion.if_changed.then(|| func.new_reg_like(reg));
        if let Some(on_entry) = on_entry {
            edits.append(func, promotion.preheader, Inst::set(on_entry, value).at(origin));
        }
        for &edge in promotion.exits.iter().flatten() {
            let mem = func.intern_mem(promotion.outside);
            let store = func.new_inst(Inst::store(address, mem, value).at(origin));
            guards[store] = on_entry.map(|on_entry| [reg, on_entry]);
            on_exits.push(edge, store);
        }
        for &store in &promotion.stores {
            let InstKind::Set { dest, src } = func[store].kind else { continue };
            if promotion.exits.is_some() {
                edits.set(func, store, reg, src);
            } else {
                edits.insert_before(func, store, Inst::set(reg, src));
                edits.replace(func, store, InstKind::Set { dest, src: value });
            }
        }
    }
    let changed = Changed::Instructions.when(edits.apply(func));
    let splits_edges = on_exits.apply(func, &flow.cfg);
    let has_guards = promotions.iter().any(|promotion| promotion.if_changed);
    if has_guards {
        guard_stores(func, &guards);
    }
    if splits_edges || has_guards { Changed::ControlFlow } else { changed }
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
            // Either value may be poison, and a branch on poison is an error.
            let difference = emit(func, Op::Xor, &bits);
            let (frozen, zero) = (emit(func, Op::Freeze, &[difference]), func.int(mode, 0));
            let differs = func.cmp(Cond::Ne, frozen, zero);
            func.push(block, Inst::branch(differs, then, rest).at(origin));
        }
    }
}

/// Makes a register for the cell, and has the loop read that instead.
fn replace_loads(func: &mut Function, alias: Alias<'_>, promotion: &Promotion) -> Reg {
    let reg = func.named_reg(promotion.mode, "cell");
    let mut replace = |func: &mut Function, node: ExprId| {
        let Op::Load(mem) = func[node].op else { return node };
        let load = Access { address: func[node].operand(0), mem, mode: func[node].mode, is_store: false };
        let is_cell = alias.overlap(func, &alias.locate(func, load), &promotion.cell, None) == Overlap::Exact;
        if is_cell { func.reg(reg) } else { node }
    };
    for &inst in &promotion.loads {
        func.map_inst_trees(inst, |func, tree| func.rewrite(tree, &mut replace));
    }
    reg
}
