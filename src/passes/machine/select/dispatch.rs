//! Moves the indexing of an interpreter's table from each handler to their indirect jump, where it folds into the
//! address. The backend then copies that jump into each handler.
//!
//! ```text
//! add:  %entry = add @table, (shl %a, 3)        add:  %index = %a
//!       jump hub                                      jump hub
//! sub:  %entry = add @table, (shl %b, 3)   =>   sub:  %index = %b
//!       jump hub                                      jump hub
//! hub:  indirect load [%entry]                  hub:  indirect load [@table + %index * 8]
//! ```

use crate::cfg::EditCursor;
use crate::dataflow::{Chains, Def, ValueId};
use crate::passes::{Changed, Context};
use crate::rtl::{ExprId, Function, Inst, InstId, InstKind, Op, Reg};

pub(super) fn factor_indexing(func: &mut Function, cx: &mut Context<'_>) {
    let mut jumps = func.layout().iter().filter_map(|&block| match func[func.terminator(block)].kind {
        InstKind::IndirectJump { address, .. } => Some(address),
        _ => None,
    });
    let (Some(address), None, Some(_)) = (jumps.next(), jumps.next(), cx.target.abi()) else { return };
    let chains = cx.chains(func);
    let loaded = func.as_reg(address).and_then(|reg| func[chains.def_inst(reg)?].as_set()).map(|(_, src)| func[src]);
    let mut phi = loaded.filter(|load| matches!(load.op, Op::Load(_))).and_then(|load| func.as_reg(load.operand(0)));
    for op in [Op::Add, Op::Shl] {
        let (Some(reg), chains) = (phi, cx.chains(func)) else { return };
        phi = factor(func, &chains, reg, op);
        cx.invalidate(Changed::Instructions.when(phi.is_some()));
    }
}

/// What one predecessor hands to a phi: the copy, the operation whose result only that reads, and its operands.
struct Input {
    copy: InstId,
    operation: InstId,
    operands: [ExprId; 2],
}

fn input_of(func: &Function, chains: &Chains, value: ValueId, op: Op) -> Option<Input> {
    let Def::Inst(copy) = chains[value].def else { return None };
    let result = func.as_reg(func[copy].as_plain_set()?.1)?;
    let operation = chains.def_inst(result)?;
    let (_, src) = func[operation].as_plain_set()?;
    let operands: [ExprId; 2] = func[src].operands().try_into().ok()?;
    let is_private = chains.users(value).len() == 1 && chains.users(chains.ssa_value(result)?).len() == 1;
    let is_flat = operands.iter().all(|&operand| func[operand].is_leaf()) && chains.is_ssa_tree(func, src);
    (func[src].op == op && is_private && is_flat).then_some(Input { copy, operation, operands })
}

/// Turns a phi of operations that share an operand into one operation on a phi of the others, which it returns.
fn factor(func: &mut Function, chains: &Chains, phi: Reg, op: Op) -> Option<Reg> {
    let merge = chains.merge_behind(func, phi).filter(|&merge| chains.users(merge).len() == 1)?;
    let head = chains.def_inst(phi).filter(|&head| func[head].as_plain_set().is_some())?;
    let inputs = chains.merge_inputs(merge).iter().map(|&value| input_of(func, chains, value, op));
    let inputs: Vec<Input> = inputs.collect::<Option<_>>()?;
    let mut operands = inputs.first()?.operands;
    let shared = (0..2).find(|&side| inputs.iter().all(|input| input.operands[side] == operands[side]))?;
    let [passed, varying] = [(); 2].map(|()| func.new_reg(func[operands[1 - shared]].mode));
    let mut edits = EditCursor::default();
    for input in &inputs {
        edits.set(func, input.copy, passed, input.operands[1 - shared]);
        edits.remove(input.operation);
    }
    edits.insert_before(func, head, Inst::set(varying, func.reg(passed)));
    operands[1 - shared] = func.reg(varying);
    let result = func.binary(op, operands[0], operands[1]);
    edits.set(func, head, phi, result);
    edits.apply(func);
    Some(varying)
}
