//! Reciprocals are made in the same way at any width, so they are checked for every pair of bytes.

use super::reciprocal::{Code, Method, Reciprocal};
use crate::analysis::induction::Emitter;
use crate::check::algebra::{Area, Checker, Shape};
use crate::rtl::{Function, Inst, Mode, Op};

/// Makes a reciprocal of the second operand of the function's one operation, and uses it if that is a division.
fn rewrite(func: &mut Function, method: Method, word: Mode, has_quotient: bool) {
    let (entry, mut emitter) = (func.entry(), Emitter::default());
    let first = func[entry].insts.remove(0);
    let (dest, src) = func[first].as_set().unwrap();
    let expr = func[src];
    let mut code = Code { func, emitter: &mut emitter };
    let reciprocal = Reciprocal::new(&mut code, method, expr.operand(1), word);
    let result = match expr.op {
        Op::SDiv | Op::UDiv => reciprocal.quotient(&mut code, expr.operand(0)),
        Op::SRem | Op::URem => reciprocal.remainder(&mut code, expr.operand(0), has_quotient),
        _ => src,
    };
    for inst in emitter.code.into_iter().chain([Inst::set(dest, result)]) {
        func.push_before_terminator(entry, inst);
    }
}

#[test]
fn every_reciprocal_is_right_and_can_always_be_made() {
    use Mode::{I8, I16, I32, I64};
    let mut checker = Checker::new();
    for (mode, word) in [(I8, I8), (I8, I16), (I32, I32), (I32, I64), (I64, I64)] {
        for method in [Method::Unsigned, Method::Signed, Method::WideUnsigned, Method::WideSigned] {
            if mode == word && matches!(method, Method::WideUnsigned | Method::WideSigned) {
                continue;
            }
            checker = checker.with_only(move |func, _| rewrite(func, method, word, false));
            if method == Method::WideUnsigned {
                checker = checker.with(move |func, _| rewrite(func, method, word, true));
            }
            let is_signed = matches!(method, Method::Signed | Method::WideSigned);
            let divisions = if is_signed { "{sdiv srem} %x, %y" } else { "{udiv urem} %x, %y" };
            // An `xor` has a result for every divisor, so making the reciprocal must not fail for any.
            for shape in [divisions, "xor 1, %y"].iter().flat_map(|template| Shape::parse(template, [mode; 2])) {
                checker.check(&shape, 1);
            }
        }
    }
    checker.finish(Area::Reciprocal);
}
