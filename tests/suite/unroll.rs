//! The library calls that unroll, peel and unswitch a loop, judged by the interpreter.

use loophoist::interp::{self, Interpreter, Value};
use loophoist::passes::peel::peel_loop;
use loophoist::passes::unroll::{Factor, Remainder, UnrollOptions, Unrolled, unroll_loop};
use loophoist::passes::unswitch::unswitch_loop;
use loophoist::passes::{Context, Settings};
use loophoist::rtl::{self, BlockId, Function, Mode, Module};
use loophoist::target::Target;

/// A loop whose result depends on every value of its counter, in order.
struct Counted {
    mode: Mode,
    step: i64,
    /// How the counter compares with `%end` while the loop goes on.
    condition: &'static str,
    tested_first: bool,
}

impl Counted {
    fn module(&self) -> Module {
        let Counted { mode, step, condition, .. } = *self;
        let widened = if mode == Mode::I64 { "%i" } else { "sext.i64 %i" };
        let (head, tail) = if self.tested_first {
            (format!("branch ({condition} %i, %end), body, done"), "jump loop".to_owned())
        } else {
            ("jump body".to_owned(), format!("branch ({condition} %next, %end), loop, done"))
        };
        let text = format!(
            "rtl 1
            function @f(%start:{mode}, %end:{mode}) -> i64 {{
            entry:
              %counter:{mode} = %start
              %hash:i64 = 1
              jump loop
            loop:
              %i:{mode} = %counter
              {head}
            body:
              %wide:i64 = {widened}
              %hash = mul %hash, 1000003
              %hash = add %hash, %wide
              %next:{mode} = add %i, {step}
              %counter = %next
              {tail}
            done:
              return %hash
            }}"
        );
        rtl::parse(&text).unwrap()
    }

    /// Starts and ends for 0 to 20 trips, from the middle and against each limit of the counter's type.
    fn ranges(&self) -> Vec<[Value; 2]> {
        let mode = self.mode;
        let mut ranges = Vec::new();
        for span in (0..=20).map(|trips| trips * self.step) {
            // A `!=` test that follows the increment would go all the way round.
            if span == 0 && self.condition == "ne" && !self.tested_first && mode != Mode::I8 {
                continue;
            }
            for limit in [0, -1, 50, mode.signed_min(), mode.signed_max()] {
                ranges.push([limit, limit.wrapping_add(span)]);
                ranges.push([limit.wrapping_sub(span), limit]);
            }
        }
        ranges.into_iter().map(|range| range.map(|end| Value::int(mode, end))).collect()
    }
}

/// The result for each range, or `None` where the loop does not end soon.
fn results(module: &Module, target: &Target, ranges: &[[Value; 2]], fuel: u64) -> Vec<Option<Vec<Value>>> {
    let mut options = interp::Options::default();
    options.fuel = fuel;
    let mut interpreter = Interpreter::new(module, target, options.clone()).unwrap();
    let run = |range: &[Value; 2]| {
        interpreter.reset(options.clone()).unwrap();
        interpreter.call("f", range).ok()
    };
    ranges.iter().map(run).collect()
}

fn block(func: &Function, name: &str) -> BlockId {
    *func.layout().iter().find(|&&block| func[block].name.as_deref() == Some(name)).unwrap()
}

/// A verified copy of the module after `edit`, which is given the block called `loop`.
fn edited<T>(
    module: &Module,
    target: &Target,
    edit: impl FnOnce(&mut Function, &mut Context<'_>, BlockId) -> T,
) -> (Module, T) {
    let (mut copy, settings) = (module.clone(), Settings::default());
    let func = &mut copy.functions[0];
    let outcome = edit(func, &mut Context::new(target, &module.globals, &settings), block(func, "loop"));
    rtl::verify(&copy).unwrap();
    (copy, outcome)
}

#[test]
fn every_factor_and_remainder_is_right_for_every_count() {
    let target = Target::builtin("x86_64").unwrap();
    let kinds = [(1, "ne"), (-1, "ne"), (1, "lt"), (1, "ltu"), (-1, "gt")];
    for (mode, tested_first) in
        [Mode::I8, Mode::I32, Mode::I64].into_iter().flat_map(|mode| [(mode, false), (mode, true)])
    {
        for (step, condition) in kinds {
            let counted = Counted { mode, step, condition, tested_first };
            let (module, mut ranges) = (counted.module(), counted.ranges());
            let mut expected = results(&module, &target, &ranges, 3000).into_iter();
            ranges.retain(|_| expected.next().flatten().is_some());
            assert!(ranges.len() > 100);
            let expected = results(&module, &target, &ranges, 3000);
            for (factor, remainder) in
                (2..=8).flat_map(|factor| [(factor, Remainder::Prologue), (factor, Remainder::Epilogue)])
            {
                for unroll_remainder in [false, true] {
                    let mut options = UnrollOptions::new(Factor::By(factor));
                    (options.remainder, options.unroll_remainder) = (remainder, unroll_remainder);
                    let (after, outcome) =
                        edited(&module, &target, |func, cx, header| unroll_loop(func, cx, header, &options));
                    let Unrolled::Partial { factor: copies, remainder } = outcome else {
                        panic!("{outcome:?}\n{module}")
                    };
                    assert_eq!((copies, remainder.is_some()), (factor, !unroll_remainder), "{options:?}\n{module}");
                    assert!(results(&after, &target, &ranges, 6000) == expected, "{options:?}\n{after}");
                }
            }
        }
    }
}

#[test]
fn a_refusal_gives_its_reason() {
    let target = Target::builtin("x86_64").unwrap();
    let module = Counted { mode: Mode::I32, step: 2, condition: "ne", tested_first: false }.module();
    for (name, factor, code) in [
        ("loop", Factor::Full, "unknown-count"),
        ("loop", Factor::By(1), "factor-one"),
        ("done", Factor::By(2), "not-a-loop"),
    ] {
        let (after, outcome) = edited(&module, &target, |func, cx, _| {
            unroll_loop(func, cx, block(func, name), &UnrollOptions::new(factor))
        });
        assert!(matches!(outcome, Unrolled::Unmodified(refusal) if refusal.code == code), "{outcome:?}");
        assert_eq!(after.to_string(), module.to_string());
    }
}

#[test]
fn peeled_trips_keep_their_tests() {
    let target = Target::builtin("x86_64").unwrap();
    let counted = Counted { mode: Mode::I8, step: 1, condition: "ne", tested_first: true };
    let (module, ranges) = (counted.module(), counted.ranges());
    let (after, outcome) = edited(&module, &target, |func, cx, header| peel_loop(func, cx, header, 3));
    assert_eq!((outcome, after.to_string().matches("branch").count()), (Ok(()), 4));
    assert!(results(&after, &target, &ranges, 3000) == results(&module, &target, &ranges, 3000));
}

#[test]
fn only_a_fixed_test_is_unswitched() {
    let target = Target::builtin("x86_64").unwrap();
    let text = "rtl 1
        function @f(%n:i32, %k:i32) -> i32 {
        entry:
          jump loop
        loop:
          branch (gt %k, 0), extra, latch
        extra:
          %n = add %n, -3
          jump latch
        latch:
          %n = add %n, -2
          branch (gt %n, 0), loop, done
        done:
          return %n
        }";
    let module = rtl::parse(text).unwrap();
    let unswitch = |name: &'static str| {
        edited(&module, &target, |func, cx, header| unswitch_loop(func, cx, header, func.terminator(block(func, name))))
    };
    assert_eq!(unswitch("latch").1.unwrap_err().code, "not-invariant");
    let (after, versions) = unswitch("loop");
    assert_eq!(versions.unwrap().len(), 2);
    let inputs = [[11, 0], [11, 1]].map(|pair| pair.map(|value| Value::int(Mode::I32, value)));
    let expected = [-1, -4].map(|value| Some(vec![Value::int(Mode::I32, value)]));
    assert_eq!(results(&after, &target, &inputs, 3000), expected);
}
