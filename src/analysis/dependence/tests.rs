use super::distance::Distance;
use super::{Dependence, Dependences, OverlapTest};
use crate::analysis::induction::Induction;
use crate::analysis::memory::Alias;
use crate::cfg::Flow;
use crate::dataflow::Chains;

/// For a loop of `%n` trips that loads four bytes and then stores four: how the two relate, and the tests
/// for four trips at once.
fn relate(load: &str, store: &str) -> (Dependence, Option<Vec<OverlapTest>>) {
    let text = format!(
        "rtl 1
        function @f(%a:i64, %b:i64, %n:i64) {{
        entry:
          %carrier:i64 = 0
          jump loop
        loop:
          %i:i64 = %carrier
          %x:i32 = load.i32 [{load}]
          store.i32 [{store}], %x
          %next:i64 = add %i, 1
          %carrier = %next
          branch (ne %next, %n), loop, done
        done:
          return
        }}"
    );
    let module = crate::rtl::parse(&text).unwrap();
    let func = &module.functions[0];
    let flow = Flow::new(func);
    let chains = Chains::new(func, &flow);
    let (mut induction, alias) =
        (Induction::new(func, &flow, &chains), Alias::new(&module.globals, &flow, &chains, true));
    let found = Dependences::new(func, &mut induction, alias, flow.loops.all().next().unwrap()).unwrap();
    let dependence = found.between(func, &induction, &found.references[0], &found.references[1]);
    (dependence, found.tests_for_group(func, &induction, 4, |place| place).ok())
}

#[test]
fn a_backward_distance_limits_the_trips_that_run_at_once() {
    for (step, bytes, trips, allowed) in [
        (4, 0, 0..=0, true),
        (4, -4, 1..=1, true),
        (4, 12, -3..=-3, false),
        (4, 15, -4..=-3, false),
        (4, 16, -4..=-4, true),
        (-4, 4, 1..=1, true),
        (-4, -4, -1..=-1, false),
        (4, 1 << 24, -1 << 22..=-1 << 22, true),
    ] {
        let found = relate(&format!("%a + %i * {step}"), &format!("add (add %a, (mul %i, {step})), {bytes}"));
        assert_eq!(found, (Dependence::Known(Distance { bytes, trips }), allowed.then(Vec::new)));
    }
}

#[test]
fn arithmetic_shows_independence() {
    for (load, store) in [
        ("%a + %i * 8", "%a + %i * 8 + 4"),
        ("%a + %i * 16", "%a + %i * 8 + 4"),
        ("%a", "%a + %i * 4 + 4"),
        ("%a + %i * 4", "%a + (add %i, %n) * 4"),
    ] {
        assert_eq!(relate(load, store), (Dependence::Independent, Some(Vec::new())), "{load} and {store}");
    }
}

#[test]
fn what_is_unknown_gets_the_cheapest_test() {
    let by_distance = OverlapTest { spans: [0, 1], harmful_gaps: Some(1..=15) };
    for (load, store, test) in [
        ("%a + %i * 4", "%b + %i * 4", Some(by_distance.clone())),
        ("%a + %i * 4", "%a + (add %i, %n) * 4 - 4", Some(OverlapTest { harmful_gaps: Some(5..=19), ..by_distance })),
        ("%a + %i * 8", "%b + %i * 4", Some(OverlapTest::disjoint(0, 1))),
        ("%a", "%a + %i * 4", None),
        ("%a + (mul %i, %i)", "%b + %i * 4", None),
    ] {
        assert_eq!(relate(load, store), (Dependence::Unknown, test.map(|test| vec![test])), "{load} and {store}");
    }
}
