//! A scalar client of the split, which makes each statement for a whole group before the next, as vectors do.

use super::{Split, Tail};
use crate::analysis::dependence::Dependences;
use crate::analysis::induction::{Induction, Reading};
use crate::interp::{self, Interpreter, Value};
use crate::passes::loops::body::finish_copying;
use crate::passes::loops::guard::Predicates;
use crate::passes::{Context, Settings};
use crate::rtl::{self, Inst, Mem, Mode, Module, Op};
use crate::target::Target;

/// `f` copies elements within one array and sums them, and `probe` hashes all that it leaves.
fn copy_loop(load_step: i64, store_step: i64) -> Module {
    let text = format!(
        "rtl 1
        function @f(%from:i64, %to:i64, %n:i8) -> i64 {{
        entry:
          %ci:i8 = 0
          %ck:i64 = 0
          %csum:i32 = 0
          jump loop
        loop:
          %i:i8 = %ci
          %k:i64 = %ck
          %sum:i32 = %csum
          %x:i32 = load.i32 [add %from, (mul %k, {load_step})]
          store.i32 [add %to, (mul %k, {store_step})], %x
          %total:i32 = add %sum, %x
          %next:i8 = add %i, 1
          %step:i64 = add %k, 1
          %ci = %next
          %ck = %step
          %csum = %total
          branch (ne %next, %n), loop, done
        done:
          return add (add (mul %k, 1000003), (sext.i64 %next)), (sext.i64 (xor %total, (shl %x, 3)))
        }}
        function @probe(%gap:i64, %n:i8) -> i64 {{
          slot #0 size 512 align 8
        entry:
          %at:i64 = 0
          jump fill
        fill:
          store.i64 [#0 + %at], (mul (add %at, 1), 0x1234567890abcdef)
          %at = add %at, 8
          branch (lt %at, 512), fill, go
        go:
          %hash:i64 = call @f((add #0, 256), (add (add #0, 256), %gap), %n)
          jump hash
        hash:
          %at = add %at, -8
          %hash = add (mul %hash, 31), load.i64 [#0 + %at]
          branch (gt %at, 0), hash, done
        done:
          return %hash
        }}"
    );
    rtl::parse(&text).unwrap()
}

/// Runs the trips of `f` in groups. Returns whether its overlap test is by distance.
fn run_in_groups(module: &mut Module, target: &Target, size: u32, tail: Tail) -> bool {
    let (settings, func) = (Settings::default(), &mut module.functions[0]);
    let mut cx = Context::new(target, &module.globals, &settings);
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let (mut induction, id) = (Induction::new(func, &flow, &chains), flow.loops.all().next().unwrap());
    let dependences = Dependences::new(func, &mut induction, cx.alias(&flow, &chains), id).unwrap();
    assert_eq!(dependences.barrier(func), None);
    let tests = dependences.tests_for_group(func, &induction, size, |place| place).ok().unwrap();
    let trips = induction.trips(func, id);
    let split = Split::new(func, &mut induction, id, &trips).unwrap();
    let mut phis = induction.header_registers(func, id);
    phis.retain(|&reg| induction.counter(func, id, reg, Reading::Wrapping).is_none());
    let [sum] = phis[..] else { panic!("{phis:?}") };
    let [(first_sum, _), (next_sum, _)] = induction.merged_leaves(func, id, sum).unwrap();
    assert_eq!(split.wanted(tail).all(|reg| func.reg(reg) == next_sum), tail == Tail::AtLeastOne);

    let (mut predicates, atoms) = (Predicates::new(split.body.origin(func)), &induction.atoms);
    tests.iter().for_each(|test| predicates.require_passes(func, atoms, &dependences, test));
    let mut groups = split.insert(func, atoms, size, tail, predicates, 20.0);
    let (total, lanes) = (func.new_reg(Mode::I32), Vec::from_iter((0..size).map(|_| func.new_reg(Mode::I32))));
    func.push_before_terminator(groups.preheader, Inst::set(total, first_sum));
    for reference in &dependences.references {
        let address = dependences.address(reference).unwrap();
        let first = groups.counter(func, atoms, &address, Mode::I64);
        for (trip, &lane) in (0..).zip(&lanes) {
            let address = func.with_offset(first, trip * address.step.constant);
            if reference.access.is_store {
                func.push_before_terminator(groups.body, Inst::store(address, reference.access.mem, func.reg(lane)));
            } else {
                let load = func.load(Mode::I32, address, Mem::default());
                let added = func.binary(Op::Add, func.reg(total), func.reg(lane));
                func.push_before_terminator(groups.body, Inst::set(lane, load));
                func.push_before_terminator(groups.body, Inst::set(total, added));
            }
        }
    }
    groups.finish(func, atoms, |func, reg| {
        func.reg(if func.reg(reg) == next_sum { total } else { lanes[lanes.len() - 1] })
    });
    finish_copying(func, &mut cx);
    tests[0].harmful_gaps.is_some()
}

#[test]
fn groups_are_right_for_every_count_and_every_overlap() {
    let target = Target::builtin("x86_64").unwrap();
    let cases = [(4, 4, 4, Tail::MayBeEmpty), (-4, -4, 3, Tail::AtLeastOne), (4, -4, 2, Tail::MayBeEmpty)];
    for (load_step, store_step, size, tail) in cases {
        let before = copy_loop(load_step, store_step);
        let mut after = before.clone();
        assert_eq!(run_in_groups(&mut after, &target, size, tail), load_step == store_step);
        rtl::verify(&after).unwrap();
        let mut runs =
            [&before, &after].map(|module| Interpreter::new(module, &target, interp::Options::default()).unwrap());
        for (gap, trips) in (-20..=20).chain([-100, 100]).flat_map(|gap| (1..=9).map(move |trips| (gap, trips))) {
            let arguments = [Value::int(Mode::I64, gap), Value::int(Mode::I8, trips)];
            let [expected, found] = runs.each_mut().map(|run| run.call("probe", &arguments).unwrap());
            assert_eq!(found, expected, "gap {gap}, {trips} trips\n{after}");
        }
    }
}
