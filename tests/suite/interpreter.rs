//! The interpreter's library against the system's, its limits, and its interface. The meaning of
//! instructions is tested in `tests/filetests/interp`.

use std::fmt::Write;
use std::process::Command;

use loophoist::interp::{Effect, Host, Interpreter, Options, Request, Stop, Stream, Value};
use loophoist::rtl::{self, Mode};

use crate::random::{target, targets};

fn output_of(text: &str, target_name: &str) -> (Result<i32, Stop>, String) {
    let module = rtl::parse(text).unwrap_or_else(|error| panic!("{error}"));
    let mut interpreter = Interpreter::new(&module, target(target_name), Options::default()).unwrap();
    let status = interpreter.run_main(&["program", "17"]);
    (status, String::from_utf8(interpreter.output(Stream::Out).to_vec()).unwrap())
}

#[test]
fn printf_agrees_with_the_c_library() {
    let flags = ["", "-", "+", " ", "#", "0", "#0", "-+"];
    let shapes = ["", "1", "12", ".0", ".3", "14.5", ".17"];
    let specs = || flags.iter().flat_map(|flag| shapes.map(|shape| format!("%{flag}{shape}")));
    let mut calls: Vec<(String, String, String)> = Vec::new();
    for spec in specs() {
        let format = |letters: &str| letters.split(' ').map(|letter| format!("{spec}{letter}|")).collect::<String>();
        for value in [0, 7, -1, 300, i32::MIN + 1] {
            calls.push((
                format("d u x X o hhd hu"),
                vec![value.to_string(); 7].join(", "),
                vec![format!("{value}:i32"); 7].join(", "),
            ));
        }
        calls.push((format("ld llx zu"), ["-5000000000L"; 3].join(", "), ["-5000000000:i64"; 3].join(", ")));
        for value in ["0.0", "-0.5", "2.5", "0.00001234", "12345678.5", "1e100", "0.1", "5e-324"] {
            calls.push((format("f e g G a"), [value; 5].join(", "), vec![format!("{value}:f64"); 5].join(", ")));
        }
        calls.push((format("f E"), "INFINITY, NAN".into(), "inf:f64, nan:f64".into()));
    }
    calls.push((
        "%s|%8s|%-8.2s|%c|%%|%*d|%.*f|%p".into(),
        "s, s, s, 65, -4, 1, 2, 0.5, (void *) 0".into(),
        "@s, @s, @s, 65:i32, -4:i32, 1:i32, 2:i32, 0.5:f64, 0:i64".into(),
    ));

    let mut c = "#include <math.h>\n#include <stdio.h>\nint main(void) { const char *s = \"word\";\n".to_owned();
    let (mut data, mut body) = ("rtl 1\ndata @s = [\"word\\0\"]\n".to_owned(), String::new());
    for (index, (format, c_arguments, arguments)) in calls.iter().enumerate() {
        writeln!(c, "printf(\"{format}\\n\", {c_arguments});").unwrap();
        writeln!(data, "data @format{index} = [\"{format}\\n\\0\"]").unwrap();
        writeln!(body, "call @printf(@format{index}, ..., {arguments})").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("formats.c"), c + "}").unwrap();
    assert!(
        Command::new("cc").args(["-w", "formats.c", "-o", "formats"]).current_dir(&folder).status().unwrap().success()
    );
    let expected = String::from_utf8(Command::new(folder.path().join("formats")).output().unwrap().stdout).unwrap();
    let (status, found) = output_of(&format!("{data}function @main() -> i32 {{\n{body}return 0\n}}"), "x86_64");
    assert_eq!((status, found.lines().count()), (Ok(0), calls.len()));
    found
        .lines()
        .zip(expected.lines())
        .zip(&calls)
        .for_each(|((found, expected), call)| assert_eq!(found, expected, "{call:?}"));
}

#[test]
fn a_va_list_reaches_vprintf_under_each_abi() {
    for (name, list) in [("x86_64", "#0"), ("aarch64", "#0"), ("riscv64", "load.i64 [#0]")] {
        let text = format!(
            "rtl 1
            data @format = [\"%d %.1f %s\\0\"]
            function @say(%format:i64, ...) {{
              slot #0 size 32 align 8
              va_start #0
              call @vprintf(%format, {list})
              return
            }}
            function @main() -> i32 {{
              call @say(@format, ..., -3:i32, 2.5:f64, @format)
              return 0
            }}"
        );
        assert_eq!(output_of(&text, name), (Ok(0), "-3 2.5 %d %.1f %s".into()), "{name}");
    }
}

#[test]
fn constructors_main_and_exit_handlers_run_in_order() {
    let says = |name: &str| format!("function @{name}() {{\ncall @putchar({}:i32)\nreturn\n}}\n", name.as_bytes()[0]);
    let text = format!(
        "rtl 1
        constructor @b priority 9
        constructor @a priority 2
        destructor @e priority 1
        destructor @d priority 5
        {}
        function @main(%count:i32, %words:i64) -> i32 {{
          call @atexit(@c)
          %number:i32 = call @atoi(load.i64 [%words + 8])
          call @exit((add %number, %count))
          unreachable
        }}",
        ["a", "b", "c", "d", "e"].map(says).concat()
    );
    assert_eq!(output_of(&text, "x86_64"), (Ok(19), "abcde".into()));
}

const HUNGRY: &str = "rtl 1
function @spin() {
  jump again
again:
  jump again
}
function @descend(%depth:i32) -> i32 {
  branch %depth, deeper, bottom
deeper:
  %below:i32 = call @descend((sub %depth, 1))
  return (add %below, 1)
bottom:
  return 0
}
function @hoard() {
  jump again
again:
  %block:i64 = call @malloc(1000:i64)
  jump again
}";

#[test]
fn limits_end_a_run_and_deep_calls_need_no_native_stack() {
    let (module, mut options) = (rtl::parse(HUNGRY).unwrap(), Options::default());
    (options.fuel, options.memory, options.depth) = (1_000_000, 1 << 25, 150_000);
    let mut interpreter = Interpreter::new(&module, &targets()[0], options.clone()).unwrap();
    let mut call = |name, depth| {
        interpreter.reset(options.clone()).unwrap();
        interpreter
            .call(name, &[Value::int(Mode::I32, depth)])
            .map(|results| (results, interpreter.counts().instructions))
    };
    assert_eq!(call("spin", 0), Err(Stop::OutOfFuel));
    assert_eq!(call("hoard", 0), Err(Stop::OutOfMemory));
    assert_eq!(call("descend", 150_000), Err(Stop::TooDeep));
    assert_eq!(call("descend", 149_999), Ok((vec![Value::int(Mode::I32, 149_999)], 3 * 149_999 + 2)));
    assert_eq!(call("absent", 0), Err(Stop::UnknownFunction("absent".into())));
}

struct Fetcher;

impl Host for Fetcher {
    fn opaque(&mut self, request: &mut Request<'_>) -> Result<(), Stop> {
        request.outputs[0] = request.memory.load(request.inputs[0].bits().unwrap(), Mode::I32)?;
        Ok(())
    }
}

#[test]
fn a_host_gives_opaque_instructions_their_meaning() {
    let text = "rtl 1
    function @f(%p:i64) -> i32 {
      %v:i32 = opaque fetch(%p) cost 4 effects(reads, writes)
      store.i32 [%p] {volatile}, (add %v, 1)
      return %v
    }";
    let (module, mut options) = (rtl::parse(text).unwrap(), Options::default());
    options.trace_length = 10;
    let mut interpreter = Interpreter::new(&module, target("tiny"), options).unwrap();
    interpreter.set_host(Fetcher);
    let address = interpreter.memory_mut().allocate(&41i32.to_le_bytes()).unwrap();
    assert_eq!(interpreter.call("f", &[Value::from_bits(Mode::I64, address)]), Ok(vec![Value::int(Mode::I32, 41)]));
    let [Effect::Request { name, .. }, store] = &interpreter.trace().effects[..] else {
        panic!("{:?}", interpreter.trace())
    };
    assert_eq!((name.as_str(), store), ("fetch", &Effect::Store { address, value: Value::int(Mode::I32, 42) }));
}

#[test]
fn a_limit_is_given_with_its_number() {
    let mut options = Options::default();
    (options.fuel, options.memory, options.depth) = (11, 22, 33);
    let messages = [Stop::OutOfFuel, Stop::OutOfMemory, Stop::TooDeep].map(|stop| stop.with_limit(&options));
    for (message, limit) in messages.iter().zip(["is 11 instructions", "is 22 bytes", "is 33 calls"]) {
        assert!(message.ends_with(limit), "{message}");
    }
}

#[test]
fn large_objects_fit_while_they_are_within_the_limit() {
    let last_byte = |data: u64, heap: u64| {
        let module = rtl::parse(&format!(
            "rtl 1
             data @large size {data}
             function @f() -> i8 {{
               %block:i64 = call @malloc({heap}:i64)
               %errno:i64 = call @__errno_location()
               store.i8 [@large + {}], 3
               store.i8 [%block + {}], 4
               %sum = add (load.i8 [@large + {0}]), (load.i8 [%block + {1}])
               call @free(%block)
               return %sum
             }}",
            data - 1,
            heap - 1
        ));
        Interpreter::new(&module.unwrap(), &targets()[0], Options::default())?.call("f", &[])
    };
    for (data, heap) in [(800_000_000, 200_000_000), (1_070_000_000, 1), (1, 1_000_000_000)] {
        assert_eq!(last_byte(data, heap), Ok(vec![Value::int(Mode::I8, 7)]), "{data} {heap}");
    }
    assert_eq!(last_byte(800_000_000, 300_000_000), Err(Stop::OutOfMemory));
}
