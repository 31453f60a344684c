//! Fuses a product into the sum that reads it, where both allow that and the machine has the instruction.
//!
//! ```text
//! %p = fmul.contract %a, %b
//! %s = fadd.contract %p, %c     =>    %s = fma %a, %b, %c
//! ```
//!
//! The result is rounded once, and so may differ in its last bit. It runs after the vectorisers, so that a
//! vector loop and its scalar tail are fused alike.

use crate::cfg::EditCursor;
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Expr, ExprId, Flags, Function, Inst, InstId, MAX_TREE_SIZE, Op};

pub(crate) const PASS: Pass = Pass::new("contract", "fuses products and sums that may be rounded once", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let may_fuse =
        |&(_, id): &(_, InstId)| func[id].as_plain_set().is_some_and(|(_, src)| is_contractible_sum(&func[src]));
    let sums: Vec<InstId> = func.all_insts().filter(may_fuse).map(|(_, id)| id).collect();
    if sums.is_empty() || !cx.has_chosen_cpu {
        return Changed::Nothing;
    }
    let (chains, globals) = (cx.chains(func), cx.globals);
    let mut edits = EditCursor::default();
    for id in sums {
        let Some((dest, src)) = func[id].as_plain_set() else { continue };
        let sum = func[src];
        let Some((place, product)) =
            (0..2).find_map(|place| Some((place, lone_product(func, &chains, id, sum.operand(place))?)))
        else {
            continue;
        };
        let fits = func.tree_size(src) + product.operands().iter().map(|&factor| func.tree_size(factor)).sum::<usize>()
            <= MAX_TREE_SIZE;
        if !fits || !cx.target.has_op(Op::Fma, sum.mode) || !cx.allow("fused") {
            continue;
        }
        cx.remark(func, || {
            Remark::done("fused", "a product and this sum are one instruction").about(func, globals, id)
        });
        let mut operands = [product.operand(0), product.operand(1), sum.operand(1 - place)];
        if sum.op == Op::FSub {
            // `a * b - c` negates the addend, and `c - a * b` a factor.
            let (negated, reg) = (&mut operands[if place == 0 { 2 } else { 0 }], func.new_reg(sum.mode));
            let negation = Inst::set(reg, func.unary(Op::FNeg, *negated)).at(func[id].origin);
            edits.insert_before(func, id, negation);
            *negated = func.reg(reg);
        }
        let fused = func.intern(Expr::new(Op::Fma, sum.mode, &operands).with_flags(sum.flags & product.flags));
        edits.replace(func, id, Inst::set(dest, fused).kind);
    }
    cx.finish(func, edits)
}

fn is_contractible_sum(expr: &Expr) -> bool {
    matches!(expr.op, Op::FAdd | Op::FSub) && expr.flags.contains(Flags::CONTRACT)
}

/// The product in a register that only `reader` reads. One from another block may have been hoisted.
fn lone_product(func: &Function, chains: &Chains, reader: InstId, leaf: ExprId) -> Option<Expr> {
    let reg = func.as_reg(leaf)?;
    let (definition, value) = (chains.def_inst(reg)?, chains.ssa_value(reg)?);
    let (_, src) = func[definition].as_plain_set()?;
    let is_product = func[src].op == Op::FMul && func[src].flags.contains(Flags::CONTRACT);
    let is_near = chains.block_of(definition) == chains.block_of(reader) && chains.users(value).len() == 1;
    (is_product && is_near && func.is_speculatable(src) && chains.is_ssa_tree(func, src)).then(|| func[src])
}
