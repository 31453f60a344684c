//! The example shaders on `r300`: what they gain, and what their listings mean.

use loophoist::check::{CheckOptions, compare};
use loophoist::interp::{Interpreter, Value};
use loophoist::pipeline::{Level, Options, optimise};
use loophoist::rtl::{Mode, Module, parse};
use loophoist::target::Target;

fn shader(name: &str) -> Module {
    parse(&std::fs::read_to_string(format!("examples/shaders/{name}.rtl")).unwrap()).unwrap()
}

fn selected(module: &Module, target: &Target, level: Level) -> Module {
    let (mut module, mut options) = (module.clone(), Options::at_level(level));
    (options.select, options.verify_each) = (true, true);
    optimise(&mut module, target, &options).unwrap();
    module
}

/// The outputs and the number of instructions executed, for one pixel or vertex.
fn run(module: &Module, target: &Target, name: &str) -> (Vec<Value>, u64) {
    let func = module.function(name).unwrap();
    let input = |(index, mode)| match mode {
        Mode::V4F32 => Value::vector([0.25, 0.5 + index as f32, -0.75, 0.125]),
        _ => Value::int(mode, 0x0302_0103),
    };
    let inputs: Vec<Value> =
        func.signature.params.iter().map(|param| func[param.reg].mode()).enumerate().map(input).collect();
    let mut interpreter = Interpreter::new(module, target, Default::default()).unwrap();
    (interpreter.call(name, &inputs).unwrap(), interpreter.counts().instructions)
}

#[test]
fn each_shader_executes_a_quarter_fewer_instructions_as_the_manual_says() {
    let target = Target::builtin("r300").unwrap();
    let mut table = String::new();
    for name in ["blur", "fog", "lighting", "skinning", "water"] {
        let written = shader(name);
        let (outputs, before) = run(&written, &target, name);
        let [scalar, full] = [Level::O1, Level::O2].map(|level| {
            let optimised = selected(&written, &target, level);
            assert!(compare(&written, &optimised, &target, &CheckOptions::default()).passed(), "{name}");
            let (same, count) = run(&optimised, &target, name);
            assert_eq!(same, outputs, "{name}");
            count
        });
        assert!(full * 4 <= before * 3, "{name}: {before} to {full}");
        table += &format!("| `{name}` | {before} | {scalar} | {full} |\n");
    }
    let manual = std::fs::read_to_string("docs/passes/lanes.md").unwrap();
    assert!(manual.contains(&table), "docs/passes/lanes.md should have these rows:\n{table}");
}

#[cfg(feature = "backend")]
mod listing {
    use loophoist::backend::{BackendError, compile};

    use super::*;

    fn listing(module: &Module, target: &Target, level: Level) -> Result<String, BackendError> {
        compile(&selected(module, target, level), target, &Default::default())
    }

    /// Puts `%` before each register of a listing, and spells its other operands as RTL does.
    fn as_rtl_operands(text: &str) -> String {
        let mut rtl = String::new();
        for (offset, letter) in text.char_indices() {
            let starts_word = !text[..offset].ends_with(|before: char| before.is_alphanumeric() || before == '.');
            if starts_word
                && "rcvo".contains(letter)
                && text[offset + 1..].starts_with(|next: char| next.is_ascii_digit())
            {
                rtl.push('%');
            }
            rtl.push(letter);
        }
        rtl.replace("none", "<0.0>").replace("(1-", "(fsub <1.0>, ")
    }

    /// The lines of RTL for one line of a listing without branches or indexing.
    fn as_rtl(line: &str) -> String {
        const OPERATIONS: [(&str, &str); 8] = [
            ("MOV", ""),
            ("DP3", "dot3"),
            ("MIN", "fmin"),
            ("MAX", "fmax"),
            ("EX2", "exp2"),
            ("LG2", "log2"),
            ("NEG", "fneg"),
            ("ABS", "fabs"),
        ];
        if let Some((slots, contents)) = line.strip_prefix("; c").and_then(|rest| rest.split_once(" = ")) {
            let (first, last) = slots.split_once("..c").unwrap_or((slots, slots));
            let value = |index| match contents.strip_prefix('[') {
                Some(lanes) => format!("<{}", lanes.replace(']', ">")),
                None => format!("load.v4f32 [{contents} + {}]", index * 16),
            };
            let slots = first.parse::<u32>().unwrap()..=last.parse().unwrap();
            return slots.enumerate().map(|(index, slot)| format!("%c{slot} = {}\n", value(index))).collect();
        }
        let Some(instruction) = line.strip_prefix("    ") else { return String::new() };
        let (mnemonic, operands) = instruction.split_once(' ').unwrap_or((instruction, ""));
        let (mnemonic, saturate) = mnemonic.strip_suffix("_SAT").map_or((mnemonic, ""), |plain| (plain, "sat "));
        let operands = as_rtl_operands(operands);
        let (dest, sources) = operands.split_once(',').unwrap_or_default();
        let operation =
            OPERATIONS.iter().find(|row| row.0 == mnemonic).map_or(mnemonic.to_lowercase(), |row| row.1.to_owned());
        match mnemonic {
            "END" => "return %o0\n".to_owned(),
            "KIL" => format!("opaque kil({operands}) effects(writes)\n"),
            "TEX" => format!("{dest} = opaque tex({sources})\n"),
            _ => format!("{saturate}{dest} = {operation} {sources}\n"),
        }
    }

    #[test]
    fn a_listing_computes_what_its_shader_does() {
        let target = Target::builtin("r300").unwrap();
        for (name, level) in [("fog", Level::O0), ("fog", Level::O2), ("blur", Level::O2), ("lighting", Level::O2)] {
            let written = shader(name);
            let listing = listing(&written, &target, level).unwrap();
            let declarations = written.to_string().split("function").next().unwrap().to_owned();
            let named = |prefix, count| {
                (0..count).map(|index| format!("%{prefix}{index}:v4f32")).collect::<Vec<_>>().join(", ")
            };
            let (inputs, temporaries) = (named("v", written.functions[0].signature.params.len()), named("r", 32));
            let body: String = listing.lines().map(as_rtl).collect();
            let text = format!(
                "{declarations}function @{name}({inputs}) -> v4f32 {{\nregs %o0:v4f32, {temporaries}\n{body}}}"
            );
            let read_back = parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
            let comparison = compare(&written, &read_back, &target, &CheckOptions::default());
            assert!(comparison.passed(), "{comparison:?}\n{listing}");
        }
    }

    #[test]
    fn a_shader_that_needs_too_many_temporaries_is_refused() {
        let target = Target::builtin("r300").unwrap().with_register_limit(2);
        let error = listing(&shader("lighting"), &target, Level::O2).unwrap_err().to_string();
        assert!(error.contains("does not fit") && error.contains("the target has 2"), "{error}");
    }

    #[test]
    fn hoisting_never_keeps_a_shader_from_fitting() {
        for name in ["blur", "lighting", "skinning", "water"] {
            for limit in 3..12 {
                let target = Target::builtin("r300").unwrap().with_register_limit(limit);
                let [without, with] = [&["unroll", "licm"][..], &["unroll"]].map(|disabled| {
                    let (mut module, mut options) = (shader(name), Options::default());
                    disabled.iter().for_each(|pass| options.disable(pass).unwrap());
                    optimise(&mut module, &target, &options).unwrap();
                    compile(&module, &target, &Default::default())
                });
                assert!(with.is_ok() || without.is_err(), "{name} in {limit} registers: {with:?}");
            }
        }
    }

    #[test]
    fn hoisting_stops_where_the_temporaries_run_out() {
        let step = |k| format!("%t = mul %a, {k}.25\n%s = mad %s, %s, %t\n");
        let body: String = (1..=12).map(step).collect();
        let text = format!(
            "rtl 1\nfunction @f(%a:v4f32, %s:v4f32, %n:i32) -> v4f32 {{\njump head\nhead: unroll disable\n{body}%n = sub %n, 1\nbranch gt %n, 0, head, exit\nexit:\nreturn %s\n}}"
        );
        for limit in [4, 8, 32] {
            let target = Target::builtin("r300").unwrap().with_register_limit(limit);
            let listing = listing(&parse(&text).unwrap(), &target, Level::O2).unwrap();
            let hoisted = listing.split("head:").next().unwrap().matches("MUL").count();
            assert!(hoisted > 0 && (hoisted == 12) == (limit == 32), "{listing}");
        }
    }
}
