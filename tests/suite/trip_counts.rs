//! Every claim of the trip-count analysis about 8-bit counters, against counting by hand.

use loophoist::analysis::induction::{ExitCount, Induction};
use loophoist::cfg::Flow;
use loophoist::dataflow::Chains;
use loophoist::rtl::{self, Cond, Function, Mode};

const STEPS: [i64; 14] = [1, -1, 2, -2, 3, -3, 4, 6, -8, 17, -100, 64, 127, -128];

#[derive(Clone, Copy, Debug)]
struct Shape {
    cond: Cond,
    step: i64,
    flag: &'static str,
    /// Whether the test reads the counter after its step.
    tests_next: bool,
    /// Whether the same test, on the start, guards the loop.
    guarded: bool,
}

impl Shape {
    fn all() -> impl Iterator<Item = Shape> {
        let conds = Cond::ALL.iter().copied().filter(|cond| !cond.is_float());
        let variants = [(false, false), (true, false), (true, true)];
        conds.flat_map(move |cond| {
            STEPS.into_iter().flat_map(move |step| {
                ["", ".nsw", ".nuw"].into_iter().flat_map(move |flag| {
                    variants.map(|(tests_next, guarded)| Shape { cond, step, flag, tests_next, guarded })
                })
            })
        })
    }

    fn function(self, start: &str, bound: &str, prologue: &str) -> Function {
        let Shape { step, flag, .. } = self;
        let (cond, tested) = (self.cond.name(), if self.tests_next { "%next" } else { "%i" });
        let enter =
            if self.guarded { format!("branch ({cond} {start}, {bound}), before, done") } else { "jump before".into() };
        let text = format!(
            "rtl 1\nfunction @f(%a:i8, %b:i8) {{\nentry:\n{prologue}\n{enter}\nbefore:\n%c:i8 = {start}\njump loop\n\
             loop:\n%i:i8 = %c\n%next:i8 = add{flag} %i, {step}\n%c = %next\n\
             branch ({cond} {tested}, {bound}), loop, done\ndone:\nreturn\n}}\n"
        );
        rtl::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}")).functions.remove(0)
    }

    /// The back edges taken; `Some(None)` for a loop that never ends, and `None` for one that is
    /// not entered or that branches on poison.
    fn execute(self, start: i8, bound: i8) -> Option<Option<u64>> {
        let holds = |value: i8| self.cond.holds(Mode::I8, (value as u8).into(), (bound as u8).into());
        if self.guarded && !holds(start) {
            return None;
        }
        let (mut counter, step) = (Some(start), self.step as i8);
        for taken in 0..=256 {
            let next = counter.and_then(|now| match self.flag {
                ".nsw" => now.checked_add(step),
                ".nuw" => (now as u8).checked_add(step as u8).map(|sum| sum as i8),
                _ => Some(now.wrapping_add(step)),
            });
            if !holds(if self.tests_next { next } else { counter }?) {
                return Some(Some(taken));
            }
            counter = next;
        }
        Some(None)
    }

    /// Checks what the analysis says of `func` on each input, and tells whether it gave an exact count.
    fn check(self, func: &Function, inputs: impl Iterator<Item = (i8, i8)>) -> bool {
        let flow = Flow::new(func);
        let chains = Chains::new(func, &flow);
        let mut induction = Induction::new(func, &flow, &chains);
        let trips = induction.trips(func, flow.loops.all().next().expect("there is a loop"));
        let Some(ExitCount { exact, max, max_or_zero, multiple, .. }) = trips.only_exit() else { return false };
        for (start, bound) in inputs {
            let Some(taken) = self.execute(start, bound) else { continue };
            let case = || format!("{self:?} from {start} to {bound}");
            let taken = taken.unwrap_or_else(|| panic!("{} never ends", case()));
            assert!(taken <= *max, "{}: {taken} is above {max}", case());
            assert!(!max_or_zero || taken == 0 || taken == *max, "{}: {taken} is not 0 or {max}", case());
            assert_eq!((taken + 1) % multiple, 0, "{}", case());
            let value_of = |leaf| Some(if func[func.as_reg(leaf)?].name() == Some("a") { start } else { bound }.into());
            let claimed = exact.as_ref().map(|exact| induction.evaluate(func, exact, &value_of));
            assert!(
                claimed.is_none_or(|claimed| claimed == Some(taken as i64)),
                "{}: {claimed:?}, not {taken}",
                case()
            );
        }
        exact.is_some()
    }
}

fn bytes() -> impl Iterator<Item = i8> + Clone {
    i8::MIN..=i8::MAX
}

#[test]
fn symbolic_counts_hold_for_every_start_and_bound() {
    let pairs = || bytes().flat_map(|start| bytes().map(move |bound| (start, bound)));
    let counted = Shape::all().filter(|shape| shape.check(&shape.function("%a", "%b", ""), pairs())).count();
    assert!(counted >= 200, "only {counted} shapes were counted");
}

#[test]
fn counts_hold_with_one_end_constant() {
    let mut counted = 0;
    for shape in Shape::all() {
        for fixed in [-128, -127, -2, -1, 0, 1, 5, 100, 126, 127i8] {
            let constant = format!("{fixed}:i8");
            counted +=
                usize::from(shape.check(&shape.function(&constant, "%b", ""), bytes().map(|bound| (fixed, bound))));
            counted +=
                usize::from(shape.check(&shape.function("%a", &constant, ""), bytes().map(|start| (start, fixed))));
        }
    }
    assert!(counted >= 5000, "only {counted} loops were counted");
}

#[test]
fn constant_counts_hold() {
    let ends = [-128, -127, -7, -1, 0, 1, 12, 126, 127i8];
    let mut counted = 0;
    for shape in Shape::all() {
        for (start, bound) in ends.into_iter().flat_map(|start| ends.map(|bound| (start, bound))) {
            let func = shape.function(&format!("{start}:i8"), &format!("{bound}:i8"), "");
            counted += usize::from(shape.check(&func, std::iter::once((start, bound))));
        }
    }
    assert!(counted >= 20_000, "only {counted} loops were counted");
}

#[test]
fn a_bound_a_fixed_way_from_the_start_gives_the_maximum_or_zero() {
    for shape in Shape::all() {
        for gap in [0, 1, 4, 100, -1, -9i8] {
            let func = shape.function("%a", "%end", &format!("%end:i8 = add %a, {gap}"));
            shape.check(&func, bytes().map(|start| (start, start.wrapping_add(gap))));
        }
    }
    let shape = Shape { cond: Cond::Lt, step: 1, flag: "", tests_next: false, guarded: false };
    let func = shape.function("%a", "%end", "%end:i8 = add %a, 4");
    let flow = Flow::new(&func);
    let chains = Chains::new(&func, &flow);
    let trips = Induction::new(&func, &flow, &chains).trips(&func, flow.loops.all().next().expect("there is a loop"));
    assert_eq!(trips.only_exit().map(|exit| (exit.max, exit.max_or_zero)), Some((4, true)));
}

#[test]
fn counters_and_counts_are_printable() {
    let text = "rtl 1\nfunction @f(%n:i32) {\nentry:\n%end:i32 = shl.nsw %n, 2\nbranch (lt 0, %end), before, done\n\
                before:\n%c:i32 = 0\njump loop\nloop:\n%i:i32 = %c\n%next:i32 = add.nsw %i, 1\n%c = %next\n\
                branch (lt %next, %end), loop, done\ndone:\nreturn\n}\n";
    let module = rtl::parse(text).expect("it parses");
    let func = &module.functions[0];
    let flow = Flow::new(func);
    let chains = Chains::new(func, &flow);
    let id = flow.loops.all().next().expect("there is a loop");
    assert_eq!(
        Induction::new(func, &flow, &chains).describe(func, &module.globals, id),
        "%i = {0, +, 1} nsw nuw\n\
         exit at loop after 4*sext(%n) - 1, at most 2147483646 back edges, in a multiple of 4 trips\n"
    );
}
