//! Turns a call of the function itself, after which it only returns, into a jump back to its start. If the result is
//! first combined with another value by an associative operation, that value goes into an *accumulator*.
//!
//! ```text
//!                                                     %sum = 0
//!       branch (eq %n, 0), base, more         start:  branch (eq %n, 0), base, more
//! more: %m = sub %n, 1                        more:   %m = sub %n, 1
//!       %rest = call @f(%m)            =>             %sum = add %sum, %n
//!       %all = add %rest, %n                          %n = %m
//!       return %all                                   jump start
//! base: return 7                              base:   return add %sum, 7
//! ```

use super::{beyond_one_call, has_known_body, is_instrumented, suits};
use crate::analysis::memory::{Pointers, Root};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{
    BlockId, Builtin, Call, ClobberSet, ExprId, Function, Inst, InstId, InstKind, Lifetime, Mem, Mode, Object, Op,
    PassingKind, Reg,
};

pub(crate) const PASS: Pass =
    Pass::new("tail-recursion", "turns a function's last calls of itself into a loop", run).assuming_single_return();

/// The most instructions between a call and its return. They are copied.
const LONGEST_TAIL: usize = 32;

/// A call, and what happens between it and the return.
struct TailCall {
    block: BlockId,
    call: InstId,
    /// The instructions that do not need the result, and so can come first.
    prelude: Vec<Inst>,
    /// The operation that combines the result, the other operand, and how much of the prelude comes before it.
    combination: Option<(Op, ExprId, usize)>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let places = func.layout().iter().flat_map(|&block| (0..func[block].insts.len()).map(move |place| (block, place)));
    let calls: Vec<_> = places.filter(|&(block, place)| is_recursive(func, &func[func[block].insts[place]])).collect();
    if calls.is_empty() {
        return Changed::Nothing;
    }
    let (flow, globals) = (cx.flow(func), cx.globals);
    let only_reads = only_reads(func) && flow.loops.is_empty() && !flow.loops.has_irreducible();
    let mut tails: Vec<TailCall> =
        calls.iter().filter_map(|&(block, place)| follow(func, block, place, only_reads)).collect();
    if func.has_must_tail() {
        // An accumulator would be applied after such a call.
        tails.retain(|tail| tail.combination.is_none());
    }
    let Some(first) = tails.first().map(|tail| tail.call) else { return Changed::Nothing };
    if let Err(why) = check_frame(func, cx) {
        cx.remark(func, || Remark::declined("needs-frame", why).about(func, globals, first));
        return Changed::Nothing;
    }
    // One accumulator serves all calls.
    let op = tails.iter().find_map(|tail| tail.combination).map(|combination| combination.0);
    tails.retain(|tail| tail.combination.is_none_or(|combination| Some(combination.0) == op) && cx.allow("calls"));
    if tails.is_empty() {
        return Changed::Nothing;
    }
    for tail in &tails {
        cx.remark(func, || {
            Remark::done("looped", "it became a jump back to the start").about(func, globals, tail.call)
        });
    }
    weaken_facts(func, cx, &tails);
    make_loop(func, tails, op);
    Changed::ControlFlow
}

fn is_recursive(func: &Function, inst: &Inst) -> bool {
    func.direct_callee(inst) == Some(func.symbol)
}

/// Whether a call of the function changes nothing. If it also has no loop in which to get stuck, a load after it may come
/// before it.
fn only_reads(func: &Function) -> bool {
    let has_effect = |inst: &Inst| !inst.is_terminator() && !is_recursive(func, inst) && func.has_effect(inst);
    func.all_insts().all(|(_, id)| !func[id].precise && !has_effect(&func[id]))
}

/// Checks that one frame can serve all calls.
fn check_frame(func: &Function, cx: &mut Context<'_>) -> Result<(), &'static str> {
    let attributes = &cx.globals[func.symbol].attributes;
    let knows_frame = |inst: &Inst| match &inst.kind {
        InstKind::Opaque(opaque) => Builtin::named(&opaque.name).is_some_and(Builtin::knows_frame),
        kind => matches!(kind, InstKind::Frame(_)),
    };
    let is_copied = |kind: PassingKind| matches!(kind, PassingKind::ByValue { .. });
    if !has_known_body(func, cx.globals) {
        return Err("another definition may replace the function");
    } else if attributes.no_tail_calls || is_instrumented(attributes) {
        return Err("the function's attributes ask for every call");
    } else if func.has_hard_regs()
        || func.signature.params.iter().any(|param| is_copied(param.passing.kind))
        || func.all_insts().any(|(_, id)| knows_frame(&func[id]))
    {
        return Err("each call needs a frame of its own");
    }
    let slots = func.used_slots();
    if !slots.is_empty() {
        let pointers = Pointers::new(func, &cx.flow(func), &cx.chains(func));
        if slots.into_iter().any(|slot| pointers.escapes(Root::Slot(slot))) {
            return Err("the next call may use the address of a slot");
        }
    }
    Ok(())
}

/// Follows the way from a call to a return, if there is just one and all on it can be done first.
fn follow(func: &Function, block: BlockId, place: usize, moves_loads: bool) -> Option<TailCall> {
    let (&id, mut rest) = func[block].insts[place..].split_first()?;
    let Inst { kind: InstKind::Call(call), clobbers: ClobberSet::EMPTY, precise: false, .. } = &func[id] else {
        return None;
    };
    if call.no_tail
        || call.handler.is_some()
        || func[id].roots().is_some_and(|roots| !roots.is_empty())
        || !suits(func, call, func)
    {
        return None;
    }
    let mut tail = TailCall { block, call: id, prelude: Vec::new(), combination: None };
    // The registers that hold a result now, each with its index; or with none, if it has been combined since.
    let mut holders: Vec<(Reg, Option<usize>)> = call.results.iter().copied().zip((0..).map(Some)).collect();
    for _ in 0..LONGEST_TAIL {
        let inst = &func[*rest.split_off_first()?];
        let held = |tree: ExprId| holders.iter().find(|holder| Some(holder.0) == func.as_reg(tree))?.1;
        let needs_result = |tree: ExprId| holders.iter().any(|holder| func.regs_read(tree).contains(&holder.0));
        let can_move = |tree: ExprId| {
            !needs_result(tree) && (func.is_speculatable(tree) || moves_loads && !func.has_volatile(tree))
        };
        match &inst.kind {
            InstKind::Jump(next) => rest = &func[*next].insts,
            InstKind::Return(values) => {
                return values.iter().enumerate().all(|(index, &value)| held(value) == Some(index)).then_some(tail);
            }
            _ if Lifetime::marked_by(inst).is_some() => {}
            _ => {
                let (dest, src) = inst.as_plain_set()?;
                let (expr, mut result) = (&func[src], held(src));
                if can_move(src) {
                    tail.prelude.push(inst.clone());
                } else if result.is_none() {
                    let &[left, right] = expr.operands() else { return None };
                    let (own, other) = if needs_result(left) { (left, right) } else { (right, left) };
                    let is_only = tail.combination.is_none() && func.signature.results.len() == 1;
                    if !is_only || held(own).is_none() || !can_move(other) || identity(expr.op, expr.mode).is_none() {
                        return None;
                    }
                    tail.combination = Some((expr.op, other, tail.prelude.len()));
                    holders.iter_mut().for_each(|holder| holder.1 = None);
                    result = Some(0);
                }
                holders.retain(|holder| holder.0 != dest);
                holders.extend(result.map(|index| (dest, Some(index))));
            }
        }
    }
    None
}

/// The value that changes nothing, if the operation is associative and commutative.
fn identity(op: Op, mode: Mode) -> Option<i64> {
    let greatest = if mode.is_int() { (mode.mask() >> 1) as i64 } else { return None };
    match op {
        Op::Add | Op::Or | Op::Xor | Op::UMax => Some(0),
        Op::Mul => Some(1),
        Op::And | Op::UMin => Some(-1),
        Op::SMin => Some(greatest),
        Op::SMax => Some(!greatest),
        _ => None,
    }
}

fn call_of(func: &Function, id: InstId) -> Option<&Call> {
    if let InstKind::Call(call) = &func[id].kind { Some(call) } else { None }
}

/// What was true of each call need not be of all together, and a parameter may now point into several objects.
fn weaken_facts(func: &mut Function, cx: &mut Context<'_>, tails: &[TailCall]) {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let alias = cx.alias(&flow, &chains);
    let keeps_object = |index: usize| {
        let mut calls = tails.iter().filter_map(|tail| call_of(func, tail.call));
        calls.all(|call| alias.object_of(func, call.arguments[index].value) == Object::Argument(index as u32))
    };
    let kept: Vec<bool> = (0..func.signature.params.len()).map(keeps_object).collect();
    func.map_all_mems(|mem| match beyond_one_call(mem, cx.globals) {
        mem @ Mem { object: Object::Argument(index), .. } if !kept[index as usize] => {
            Mem { object: Object::Unknown, ..mem }
        }
        mem => mem,
    });
}

fn make_loop(func: &mut Function, tails: Vec<TailCall>, op: Option<Op>) {
    let (start, entry) = (func.entry(), func.new_block());
    let mut layout = func.layout().to_vec();
    layout.rotate_right(1);
    func.set_layout(layout);
    let origin = func[tails[0].call].origin;
    let mut accumulator = None;
    if let (Some(op), &[(mode, _)]) = (op, &func.signature.results[..]) {
        let (reg, first) = (func.named_reg(mode, "accumulator"), func.int(mode, identity(op, mode).unwrap_or(0)));
        func.push(entry, Inst::set(reg, first).at(origin));
        accumulator = Some((op, reg));
    }
    func.push(entry, Inst::jump(start).at(origin));
    tails.into_iter().for_each(|tail| jump_back(func, tail, start, accumulator));
    let Some((op, reg)) = accumulator else { return };
    for block in func.layout().to_vec() {
        let end = func.terminator(block);
        if let InstKind::Return(values) = &func[end].kind {
            let (last, origin) = (values[0], func[end].origin);
            let whole = func.binary(op, func.reg(reg), last);
            func.push_before_terminator(block, Inst { kind: Inst::set(reg, whole).kind, ..func[end].clone() });
            func[end] = Inst::from(InstKind::Return([func.reg(reg)].into())).at(origin);
        }
    }
}

/// Replaces a call and the rest of its block.
fn jump_back(func: &mut Function, mut tail: TailCall, start: BlockId, accumulator: Option<(Op, Reg)>) {
    let Some(place) = func[tail.block].insts.iter().position(|&id| id == tail.call) else { return };
    let (arguments, origin) = (call_of(func, tail.call).map(|call| call.arguments.clone()), func[tail.call].origin);
    if let (Some((_, other, before)), Some((op, reg))) = (tail.combination, accumulator) {
        // The terms are regrouped, so the operation loses its flags.
        tail.prelude.insert(before, Inst::set(reg, func.binary(op, func.reg(reg), other)).at(origin));
    }
    func[tail.block].insts.split_off(place).into_iter().for_each(|id| func.free_inst(id));
    let params: Vec<Reg> = func.signature.params.iter().map(|param| param.reg).collect();
    let next: Vec<Reg> = params.iter().map(|&param| func.new_reg_like(param)).collect();
    let evaluations = next.iter().zip(arguments.into_iter().flatten());
    let mut insts: Vec<Inst> = evaluations.map(|(&reg, argument)| Inst::set(reg, argument.value).at(origin)).collect();
    insts.append(&mut tail.prelude);
    insts.extend(params.iter().zip(next).map(|(&param, reg)| Inst::set(param, func.reg(reg)).at(origin)));
    insts.push(Inst::jump(start).at(origin));
    insts.into_iter().for_each(|inst| _ = func.push(tail.block, inst));
}
