//! Changes the parameters of an internal function whose every call is known. One that is always the same constant, or is
//! never read, goes. An aggregate that is passed by value, and only accessed field by field, becomes those fields.
//!
//! ```text
//! function @f(%k, %p by_value 64) {               function @f(%field) {
//!   %x = load.i32 [%p + 8]                          %k = 3
//!   return mul %x, %k                               ...
//! }                                       =>      }
//! %r = call @f(3, %s by_value 64)                 %t = load.i32 [%s + 8]
//!                                                 %r = call @f(%t)
//! ```
//!
//! Callers come first, so that a constant is passed on down a chain of calls.

use super::{is_instrumented, suits};
use crate::analysis::memory::{Pointers, Root};
use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{
    Argument, Call, Expr, ExprId, FloatFormat, Function, Globals, Id, IdMap, Inst, InstId, InstKind, Linkage, Mem,
    Mode, Object, Op, Param, Passing, PassingKind, Reg,
};

pub(crate) const PASS: Pass =
    Pass::of_module("arguments", "passes constants and by-value aggregates to internal functions more cheaply");

/// More fields than this would not all travel in registers.
const MOST_FIELDS: usize = 6;

/// What becomes of one parameter.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fate {
    Kept,
    Unused,
    /// A leaf that means the same in every function.
    Constant(Expr),
    /// The offset and mode of each field that is read.
    Fields(Vec<(i64, Mode)>),
}

/// Whether a function's signature is this module's own affair, given that it is only called directly.
pub(crate) fn may_change(func: &Function, globals: &Globals) -> bool {
    let symbol = &globals[func.symbol];
    let is_grouped = |param: &Param| {
        matches!(param.passing.kind, PassingKind::Group { .. })
            || param.passing.format.is_some_and(FloatFormat::is_wide)
    };
    symbol.linkage == Linkage::Internal
        && !is_instrumented(&symbol.attributes)
        && !func.selected
        && !func.has_hard_regs()
        && !func.has_must_tail()
        && !func.signature.params.is_empty()
        && !func.signature.params.iter().any(is_grouped)
}

/// The fate of each parameter, given every call of the function and its caller, unless all are kept.
pub(crate) fn plan(func: &Function, cx: &mut Context<'_>, calls: &[(&Function, InstId)]) -> Option<Vec<Fate>> {
    let calls: Vec<(&Function, &Call)> = calls.iter().map(|&call| plain_call(call, func)).collect::<Option<_>>()?;
    let (mut is_read, mut is_set) = (IdMap::<Reg, bool>::default(), IdMap::<Reg, bool>::default());
    for (_, id) in func.all_insts() {
        func.for_each_use(&func[id], |reg, _| is_read[reg] = true);
        func.for_each_def(&func[id], |reg, _| is_set[reg] = true);
    }
    let fate = |(index, param): (usize, &Param)| {
        let passes_itself = |caller: &Function, value| {
            caller.symbol == func.symbol && caller.as_reg(value) == Some(param.reg) && !is_set[param.reg]
        };
        let values = calls.iter().map(|&(caller, call)| (caller, call.arguments[index].value));
        let values = values.filter(|&(caller, value)| !passes_itself(caller, value));
        let mut values = values.map(|(caller, value)| caller[value]);
        let is_constant = |expr: &Expr| matches!(expr.op, Op::Int(_) | Op::Float(_) | Op::Symbol(_));
        let fate = match param.passing.kind {
            PassingKind::StructReturn => Fate::Kept,
            _ if !is_read[param.reg] => Fate::Unused,
            PassingKind::ByValue { .. } if !cx.target.has_slots() => Fate::Kept,
            PassingKind::ByValue { size, .. } => fields(func, cx, index, size).map_or(Fate::Kept, Fate::Fields),
            // The promise is worth more than the constant.
            _ if param.no_alias => Fate::Kept,
            _ => match values.next().filter(is_constant) {
                Some(first) if values.all(|other| other == first) => Fate::Constant(first),
                _ => Fate::Kept,
            },
        };
        if fate == Fate::Kept || cx.transformations_left == 0 { Fate::Kept } else { fate }
    };
    let fates: Vec<Fate> = func.signature.params.iter().enumerate().map(fate).collect();
    fates.iter().any(|fate| *fate != Fate::Kept).then_some(fates)
}

/// A call whose arguments can be dropped or read apart without losing an effect.
fn plain_call<'a>((caller, id): (&'a Function, InstId), callee: &Function) -> Option<(&'a Function, &'a Call)> {
    let Inst { kind: InstKind::Call(call), precise: false, .. } = &caller[id] else { return None };
    let is_plain =
        !caller.selected && !caller[id].any_tree(|tree| caller.has_volatile(tree) || caller.has_freeze(tree));
    (is_plain && !call.must_tail && suits(caller, call, callee)).then_some((caller, call))
}

/// The fields of a by-value parameter that the function reads, if they are few, and it needs no more than them.
fn fields(func: &Function, cx: &mut Context<'_>, index: usize, size: u32) -> Option<Vec<(i64, Mode)>> {
    let (pointers, root) = (Pointers::new(func, &cx.flow(func), &cx.chains(func)), Root::Param(index as u32));
    let mut fields = Vec::new();
    for read in pointers.accesses.iter().filter(|each| each.root == root && !each.access.is_store) {
        let (offset, mode) = (read.offset?, read.access.mode);
        let is_inside = (0..=i64::from(size) - i64::from(mode.bytes())).contains(&offset);
        (is_inside && (mode.is_int() || mode.is_float())).then_some(())?;
        fields.push((offset, mode));
    }
    fields.sort_unstable();
    fields.dedup();
    // Where fields overlap, one poisoned byte would spread to the others.
    let are_apart = fields.windows(2).all(|pair| pair[0].0 + i64::from(pair[0].1.bytes()) <= pair[1].0);
    let allows_mode = |mode: Mode| mode.is_int() || !cx.globals[func.symbol].attributes.no_implicit_float;
    let fits = fields.len() <= MOST_FIELDS && fields.iter().all(|field| allows_mode(field.1));
    (!pointers.escapes(root) && are_apart && fits).then_some(fields)
}

/// Gives a function its new parameters.
pub(crate) fn rewrite_callee(func: &mut Function, cx: &mut Context<'_>, fates: &[Fate]) -> Changed {
    let (mut edits, entry) = (EditCursor::default(), func.entry());
    let mut objects = Vec::new();
    cx.allow("functions");
    for (index, (param, fate)) in std::mem::take(&mut func.signature.params).into_iter().zip(fates).enumerate() {
        let mut object = Object::Unknown;
        let (code, what) = match (fate, param.passing.kind) {
            (Fate::Constant(leaf), _) => {
                let value = func.intern(*leaf);
                edits.prepend(func, entry, Inst::set(param.reg, value));
                if let Op::Symbol(symbol) = leaf.op {
                    object = cx.globals.object_of(symbol);
                }
                ("constant", "is the same constant in every call")
            }
            (Fate::Fields(fields), PassingKind::ByValue { size, align }) => {
                object = rebuild_aggregate(func, &mut edits, param.reg, (size, align), fields);
                ("fields", "is passed as the fields that are read")
            }
            (Fate::Unused, _) => ("unused", "is never read"),
            _ => {
                objects.push(Object::Argument(func.signature.params.len() as u32));
                func.signature.params.push(param);
                continue;
            }
        };
        objects.push(object);
        cx.remark(func, || Remark::note(code, format!("parameter {index} {what}")));
    }
    edits.apply(func);
    func.map_all_mems(|mem| match mem.object {
        Object::Argument(index) => match objects[index as usize] {
            object @ Object::Argument(_) => Mem { object, ..mem },
            object @ Object::Slot(_) => Mem { object, read_only: false, ..mem },
            object => Mem { object, private: false, ..mem },
        },
        _ => mem,
    });
    Changed::Instructions
}

/// Takes fields as parameters, and stores them in a slot that stands for the aggregate, for `split-slots` to remove.
fn rebuild_aggregate(
    func: &mut Function,
    edits: &mut EditCursor,
    pointer: Reg,
    (size, align): (u32, u32),
    fields: &[(i64, Mode)],
) -> Object {
    let (slot, entry) = (func.new_slot(size.into(), align), func.entry());
    let base = func.slot_address(func[pointer].mode(), slot);
    edits.prepend(func, entry, Inst::set(pointer, base));
    for &(offset, mode) in fields {
        let field = func.named_reg(mode, "field");
        func.signature.params.push(Param::new(field));
        let mem = func.intern_mem(Mem { object: Object::Slot(slot), align, ..Mem::default() }.at_offset(offset as u64));
        let store = Inst::store(func.with_offset(base, offset), mem, func.reg(field));
        edits.prepend(func, entry, store);
    }
    Object::Slot(slot)
}

/// Makes every call in a function suit its callee's new parameters. `fates` has them by the index of each symbol.
pub(crate) fn rewrite_calls(func: &mut Function, cx: &mut Context<'_>, fates: &[Option<Vec<Fate>>]) -> Changed {
    let mut edits = EditCursor::default();
    for id in func.all_insts().map(|(_, id)| id).collect::<Vec<_>>() {
        let Some(fates) = func.direct_callee(&func[id]).and_then(|callee| fates[callee.index()].as_ref()) else {
            continue;
        };
        let InstKind::Call(mut call) = func[id].kind.clone() else { continue };
        for (argument, fate) in std::mem::take(&mut call.arguments).into_iter().zip(fates) {
            match fate {
                Fate::Kept => call.arguments.push(argument),
                Fate::Fields(fields) => {
                    let read = |&field| read_field(func, &mut edits, id, argument.value, field);
                    call.arguments.extend(fields.iter().map(read));
                }
                // What the callee touches through a constant is no longer an argument's object.
                Fate::Constant(leaf) => call.effects.only_arguments &= leaf.mode != cx.target.pointer_mode(),
                Fate::Unused => {}
            }
        }
        edits.replace(func, id, InstKind::Call(call));
    }
    cx.finish(func, edits)
}

fn read_field(func: &mut Function, edits: &mut EditCursor, call: InstId, base: ExprId, field: (i64, Mode)) -> Argument {
    let (address, reg) = (func.with_offset(base, field.0), func.new_reg(field.1));
    let load = func.load(field.1, address, Mem::default());
    edits.insert_before(func, call, Inst::set(reg, load));
    Argument { value: func.reg(reg), passing: Passing::default() }
}
