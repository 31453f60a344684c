//! Extends a loaded value as it is loaded, when it has narrow readers too. They take the low bits.
//!
//! ```text
//! %n = load.i16 [%p]            %t = sext.i64 (load.i16 [%p])
//! %w = sext.i64 %n        =>    %n = trunc.i16 %t
//!                               %w = %t
//! ```

use crate::cfg::EditCursor;
use crate::passes::Context;
use crate::rtl::{Function, IdMap, Inst, InstId, Mode, Op};

/// How far after the load its extension may be.
const REACH: usize = 12;

/// Returns whether anything changed.
pub(super) fn widen(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let pairs: Vec<(InstId, InstId)> = func
        .layout()
        .iter()
        .flat_map(|&block| (1..func[block].insts.len()).map(move |place| (block, place)))
        .filter_map(|(block, place)| extended_load(func, cx, &func[block].insts[place.saturating_sub(REACH)..=place]))
        .collect();
    if pairs.is_empty() {
        return false;
    }
    let mut reads = IdMap::filled(func.reg_bound(), 0u32);
    func.all_insts().for_each(|(_, id)| func.for_each_use(&func[id], |reg, _| reads[reg] += 1));

    let mut edits = EditCursor::default();
    for (load, extension) in pairs {
        let (Some((narrow, loaded)), Some((dest, extended))) = (func[load].as_set(), func[extension].as_set()) else {
            continue;
        };
        // Folding takes care of a load with one reader.
        if reads[narrow] < 2 || !matches!(func[loaded].op, Op::Load(_)) {
            continue;
        }
        // The extension loses its promises, which the narrow readers never made.
        let mode = func[extended].mode;
        let tree = func.convert(func[extended].op, mode, loaded);
        if cx.target.is_legal(func, cx.globals, &Inst::set(dest, tree)) && cx.allow("widened loads") {
            let wide = func.new_reg(mode);
            edits.insert_before(func, load, Inst::set(wide, tree).at(func[load].origin));
            let value = func.reg(wide);
            func[load].kind = Inst::set(narrow, func.convert(Op::Trunc, func[loaded].mode, value)).kind;
            func[extension].kind = Inst::set(dest, value).kind;
        }
    }
    edits.apply(func)
}

/// The load whose value the last of these instructions extends, and that one, unless it is free.
fn extended_load(func: &Function, cx: &Context<'_>, insts: &[InstId]) -> Option<(InstId, InstId)> {
    let (&extension, before) = insts.split_last()?;
    let expr = &func[func[extension].as_plain_set()?.1];
    let narrow = matches!(expr.op, Op::SExt | Op::ZExt).then(|| func.as_reg(expr.operand(0)))??;
    let from = func[narrow].mode();
    // A short load fills its register with zeros anyway.
    let is_free = (expr.op == Op::ZExt && from < Mode::I32) || cx.target.extension_is_free(expr.op, from, expr.mode);
    if is_free || !cx.target.has_pattern(Op::Trunc, from, expr.mode) {
        return None;
    }
    // The search also ends at a call that returns twice, after which the register may hold a later value.
    let &load = before.iter().rfind(|&&id| {
        let mut writes = func[id].effects().is_some_and(|effects| effects.returns_twice);
        func.for_each_write(&func[id], |reg, _| writes |= reg == narrow);
        writes
    })?;
    let (_, loaded) = func[load].as_plain_set()?;
    (matches!(func[loaded].op, Op::Load(_)) && !func.has_volatile(loaded)).then_some((load, extension))
}
