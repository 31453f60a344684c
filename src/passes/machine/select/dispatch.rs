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

/// A phi that only one instruction reads.
struct Phi {
    /// The copy at the head of its block.
    head: InstId,
    /// The copy in each predecessor, with what it passes.
    inputs: Vec<(InstId, Source)>,
}

#[derive(Clone, Copy)]
enum Source {
    /// An operation, with its operands.
    Operation(InstId, [ExprId; 2]),
    /// Another phi, by its place in the list, such as that of a block that gathers the back edges.
    Phi(usize),
}

/// The phi `root` and those that feed it, if all their other inputs are made by `op` for them alone.
fn find_phis(func: &Function, chains: &Chains, root: Reg, op: Op) -> Option<Vec<Phi>> {
    let has_one_user = |value: ValueId| chains.users(value).len() == 1;
    let (mut regs, mut phis) = (vec![root], Vec::new());
    while let Some(&reg) = regs.get(phis.len()) {
        let merge = chains.merge_behind(func, reg).filter(|&merge| has_one_user(merge))?;
        let head = chains.def_inst(reg).filter(|&head| func[head].as_plain_set().is_some())?;
        let mut inputs = Vec::new();
        for &value in chains.merge_inputs(merge) {
            let Def::Inst(copy) = chains[value].def else { return None };
            let passed = func.as_reg(func[copy].as_plain_set()?.1)?;
            let definition = chains.def_inst(passed)?;
            let (_, src) = func[definition].as_plain_set()?;
            if passed == root || !has_one_user(value) || !has_one_user(chains.ssa_value(passed)?) {
                return None;
            } else if func[src].op != op {
                inputs.push((copy, Source::Phi(regs.len())));
                regs.push(passed);
                continue;
            }
            let operands: [ExprId; 2] = func[src].operands().try_into().ok()?;
            if !operands.iter().all(|&operand| func[operand].is_leaf()) || !chains.is_ssa_tree(func, src) {
                return None;
            }
            inputs.push((copy, Source::Operation(definition, operands)));
        }
        phis.push(Phi { head, inputs });
    }
    Some(phis)
}

/// Turns a phi of operations that share a constant into one operation on a phi of the other operands, which it returns.
fn factor(func: &mut Function, chains: &Chains, root: Reg, op: Op) -> Option<Reg> {
    let phis = find_phis(func, chains, root, op)?;
    let operands_of = |&(_, source): &(InstId, Source)| match source {
        Source::Operation(_, operands) => Some(operands),
        Source::Phi(_) => None,
    };
    let all = || phis.iter().flat_map(|phi| &phi.inputs).filter_map(operands_of);
    let mut operands = all().next()?;
    let is_shared = |side: usize| !func.has_register(operands[side]) && all().all(|each| each[side] == operands[side]);
    let varying = 1 - (0..2).find(|&side| is_shared(side))?;
    let mode = func[operands[varying]].mode;
    let results: Vec<Reg> = phis.iter().map(|_| func.new_reg(mode)).collect();
    let mut edits = EditCursor::default();
    for (phi, &result) in phis.iter().zip(&results) {
        let passed = func.new_reg(mode);
        for &(copy, source) in &phi.inputs {
            let value = match source {
                Source::Operation(operation, operands) => {
                    edits.remove(operation);
                    operands[varying]
                }
                Source::Phi(index) => func.reg(results[index]),
            };
            edits.set(func, copy, passed, value);
        }
        edits.set(func, phi.head, result, func.reg(passed));
    }
    operands[varying] = func.reg(results[0]);
    let whole = func.binary(op, operands[0], operands[1]);
    edits.insert_after(func, phis[0].head, Inst::set(root, whole));
    edits.apply(func);
    Some(results[0])
}
