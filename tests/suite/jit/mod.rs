//! Compiling into memory: names, pages and lifetimes.

#![allow(unsafe_code, reason = "the tests call what they compile")]

#[cfg(feature = "cli")]
mod command;
mod maps;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Barrier, Mutex, OnceLock};

use loophoist::jit::{Code, Error, Jit, process_symbol};
use loophoist::pipeline::Level;
use loophoist::rtl::{self, Mode, Op};
use loophoist::target::Target;

const LEVELS: [Level; 4] = [Level::O0, Level::O1, Level::O2, Level::Os];

fn try_add(jit: &Jit, text: &str, level: Level) -> Result<Code, Error> {
    jit.add(rtl::parse(&format!("rtl 1\n{text}")).unwrap(), level)
}

fn add(jit: &Jit, text: &str) -> Code {
    try_add(jit, text, Level::O1).unwrap()
}

fn refusal(jit: &Jit, text: &str) -> String {
    try_add(jit, text, Level::O1).unwrap_err().to_string()
}

/// The text of `fn name(x: i64) -> i64`.
fn function(name: &str, body: &str) -> String {
    format!("function @{name}(%x:i64) -> i64 {{\n{body}\n}}\n")
}

fn call(code: &Code, name: &str, argument: i64) -> i64 {
    unsafe { code.function::<extern "C-unwind" fn(i64) -> i64>(name).unwrap()(argument) }
}

extern "C" fn triple(x: i64) -> i64 {
    3 * x
}

fn protection(address: *const u8) -> String {
    let holds = |line: &&str| {
        let ends: Vec<usize> =
            line.split(['-', ' ']).take(2).map(|end| usize::from_str_radix(end, 16).unwrap()).collect();
        (ends[0]..ends[1]).contains(&address.addr())
    };
    fs::read_to_string("/proc/self/maps").unwrap().lines().find(holds).unwrap().split(' ').nth(1).unwrap().into()
}

/// Another test may map the address again, so its contents tell whether it was freed.
fn holds(address: *const u8, text: &[u8; 8]) -> bool {
    let mut bytes = [0; 8];
    File::open("/proc/self/mem").unwrap().read_exact_at(&mut bytes, address.addr() as u64).is_ok() && bytes == *text
}

#[test]
fn loops_and_switches_run_at_every_level() {
    let body = "%sum:i64 = 0\n%i:i64 = 0\njump head\nhead:\nbranch (lt %i, %x), body, done\nbody:
        %sum = add %sum, sext.i64 (load.i32 [@table + (and %i, 3) * 4])\n%i = add %i, 1\njump head\ndone:\nreturn %sum";
    let cases: String = (0..6).map(|case| format!("c{case}:\nreturn mul %x, {}\n", case * case + 3)).collect();
    let switch = format!("switch %x, [1: c1, 2: c2, 3: c3, 4: c4, 5: c5, default: c0]\n{cases}");
    let text = format!("data @table = [i32 1, -2, 30, 400]\n{}{}", function("sum", body), function("pick", &switch));
    let jit = Jit::new().unwrap();
    for level in LEVELS {
        let code = try_add(&jit, &text, level).unwrap();
        assert_eq!([0, 3, 1001].map(|count| call(&code, "sum", count)), [0, 29, 250 * 429 + 1]);
        assert_eq!([1, 3, 5, 9].map(|case| call(&code, "pick", case)), [4, 36, 140, 27]);
    }
}

#[test]
fn no_page_is_both_writable_and_executable() {
    let data = "data @text constant = [\"abc\"]\ndata @pointers constant = [i64 @text, @f]\ndata @counter = [i64 5]
        data @zeros size 100000 align 65536\n";
    let body = "store.i64 [@counter], (add %x, load.i64 [@zeros + 99992])\nreturn load.i64 [@pointers]";
    let code = add(&Jit::new().unwrap(), &(data.to_owned() + &function("f", body)));
    let address = |name| code.address(name).unwrap();
    let protections = ["f", "text", "pointers", "counter", "zeros"].map(|name| protection(address(name)));
    assert_eq!(protections, ["r-xp", "r--p", "r--p", "rw-p", "rw-p"]);
    assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains(" rwx"));
    assert_eq!(call(&code, "f", 7) as usize, address("text").addr());
    assert_eq!(unsafe { *address("counter").cast::<i64>() }, 7);
    assert_eq!(address("zeros").addr() % 65536, 0);

    let mixed = "data @d section \"both\" = [i64 1]\nfunction @f() section \"both\" {\nreturn\n}";
    assert!(refusal(&Jit::new().unwrap(), mixed).contains("both writable and executable"));
}

#[test]
fn host_symbols_may_be_far() {
    static VALUES: [i64; 2] = [1, 1000];
    let jit = Jit::new().unwrap();
    jit.bind("triple", triple as *const u8);
    jit.bind("values", VALUES.as_ptr().cast());
    let declarations = "declare @triple dso_local\nextern @values dso_local\n";
    let text = [
        declarations,
        &function("f", "%y:i64 = call @triple(%x)\nreturn add %y, load.i64 [@values + 8]"),
        &function("tail", "%y:i64 = call @triple(%x)\nreturn %y"),
        &function("address", "return @triple"),
    ];
    for level in LEVELS {
        let code = try_add(&jit, &text.concat(), level).unwrap();
        assert!(code.address("f").unwrap().addr().abs_diff(VALUES.as_ptr().addr()) > 1 << 32);
        assert_eq!([call(&code, "f", 5), call(&code, "tail", 5)], [1015, 15]);
        assert_eq!(call(&code, "address", 0) as *const u8, triple as *const u8);
    }
    let message = refusal(&jit, "extern @values\ndata @distance = [i32 @values - @distance]");
    assert!(message.starts_with("`values` cannot be loaded: its address, or the distance"), "{message}");
}

#[test]
fn missing_symbols_are_all_named() {
    let jit = Jit::new().unwrap();
    let text = "extern @unused\nextern @\"b\\n\"\n".to_owned() + &function("f", "call @puts()\nreturn @\"b\\n\"");
    assert_eq!(refusal(&jit, &text), "nothing defines `b\\n`, `puts`");
    assert_eq!(refusal(&jit, &function("g", "call @f()\nreturn 0")), "nothing defines `f`");

    let code =
        add(&jit, &("extern @maybe weak\ndata @own internal = [i8 1]\n".to_owned() + &function("f", "return @maybe")));
    assert_eq!(call(&code, "f", 1), 0);
    assert!(matches!(code.address("own"), Err(Error::Undefined { .. })));
}

#[test]
fn the_resolver_is_asked_last_and_may_add_code() {
    static JIT: OnceLock<Jit> = OnceLock::new();
    static LAZY: OnceLock<Code> = OnceLock::new();
    let mut jit = Jit::new().unwrap();
    jit.set_resolver(|name| match name {
        "lazy" => {
            LAZY.get_or_init(|| add(JIT.get().unwrap(), &function("lazy", "return sub %x, 1"))).address(name).ok()
        }
        _ => process_symbol(name),
    });
    jit.bind("llabs", triple as *const u8);
    let body = "%a:i64 = call @labs(%x)\n%b:i64 = call @llabs(%a)\n%c:i64 = call @lazy(%b)\nreturn %c";
    assert_eq!(call(&add(JIT.get_or_init(|| jit), &function("f", body)), "f", -4), 11);
}

#[test]
fn library_calls_need_no_binding() {
    static ASKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut jit = Jit::new().unwrap();
    jit.set_resolver(|name| {
        ASKED.lock().unwrap().insert(name.into());
        None
    });
    let _own = add(&jit, &function("exp2", "return 0"));
    let fill = "%i:i64 = 0\njump head\nhead:\nstore.i8 [@bytes + %i], 7\n%i = add %i, 1
        branch (lt %i, %x), head, done\ndone:\nreturn ftos.i64 (exp2 (stof.f64 (load.i8 [@bytes + 299])))";
    let code = try_add(&jit, &("data @bytes size 300\n".to_owned() + &function("f", fill)), Level::O2).unwrap();
    assert_eq!([call(&code, "f", 299), call(&code, "f", 300)], [1, 128]);
    assert_eq!(*ASKED.lock().unwrap(), ["exp2", "memset"].map(String::from).into());
}

#[test]
fn memory_lasts_while_a_later_addition_uses_it() {
    let jit = Jit::new().unwrap();
    let first = add(&jit, &("data @mark = [\"first...\"]\n".to_owned() + &function("inner", "return add %x, 1")));
    let (mark, inner) = (first.address("mark").unwrap(), first.address("inner").unwrap().addr());
    let user = function("outer", "%y:i64 = call @inner(%x)\nreturn mul %y, 2");
    let second = add(&jit, &user);
    drop(first);
    assert_eq!(refusal(&jit, &user), "nothing defines `inner`");
    assert!(holds(mark, b"first...") && jit.map_at(inner).is_some());
    assert_eq!(call(&second, "outer", 4), 10);
    drop(second);
    assert!(!holds(mark, b"first...") && jit.map_at(inner).is_none());

    let last = add(&jit, &function("f", "return neg %x"));
    drop(jit);
    assert_eq!(call(&last, "f", 4), -4);
}

#[test]
fn a_new_definition_hides_the_old_one_from_later_additions() {
    let jit = Jit::new().unwrap();
    let user = || add(&jit, &function("user", "%y:i64 = call @f(%x)\nreturn %y"));
    jit.bind("f", triple as *const u8);
    let (old, of_old) = (add(&jit, &function("f", "return 1")), user());
    let (new, of_new) = (add(&jit, &function("f", "return 2")), user());
    drop(new);
    let of_old_again = user();
    drop(old);
    assert_eq!([of_old, of_new, of_old_again, user()].map(|code| call(&code, "user", 5)), [1, 2, 1, 15]);
}

#[test]
fn a_weak_definition_gives_way_to_an_earlier_one() {
    let jit = Jit::new().unwrap();
    let body = "%y = add %x, load.i64 [@total]\nstore.i64 [@total], %y\nreturn %y";
    let [first, second] =
        [(); 2].map(|()| add(&jit, &("data @total weak common size 8\n".to_owned() + &function("f", body))));
    assert_eq!([call(&first, "f", 5), call(&second, "f", 6)], [5, 11]);
    assert_eq!(first.address("total").unwrap(), second.address("total").unwrap());
}

#[test]
fn a_long_chain_is_freed_on_a_small_stack() {
    let jit = Jit::new().unwrap();
    let mut last = add(&jit, "data @link0 = [\"chain...\"]");
    let first = last.address("link0").unwrap();
    for place in 1..3000 {
        last = add(&jit, &format!("extern @link{0}\ndata @link{place} = [i64 @link{0}]", place - 1));
    }
    assert!(holds(first, b"chain..."));
    std::thread::Builder::new().stack_size(64 << 10).spawn(|| drop(last)).unwrap().join().unwrap();
    assert!(!holds(first, b"chain..."));
}

#[test]
fn threads_add_call_and_free_at_once() {
    let (jit, start) = (Jit::new().unwrap(), Barrier::new(4));
    let shared = Arc::new(add(&jit, &function("shared", "return mul %x, 10")));
    let work = |thread: i64| {
        start.wait();
        for round in 0..25 {
            let own = add(&jit, &function("f", &format!("%y:i64 = call @shared({round}:i64)\nreturn add %y, %x")));
            assert_eq!([call(&own, "f", thread), call(&shared, "shared", round)], [10 * round + thread, 10 * round]);
            assert!(Arc::ptr_eq(&jit.map_at(own.address("f").unwrap().addr()).unwrap(), own.map()));
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || work(thread))));
}

#[test]
fn constructors_and_destructors_run_when_asked() {
    let step = |digit| {
        format!(
            "function @s{digit}() internal {{\nstore.i64 [@log], (add (mul load.i64 [@log], 10), {digit})\nreturn\n}}\n"
        )
    };
    let lists = "data @log size 8\nconstructor @s3\nconstructor @s2 priority 1000\nconstructor @s1 priority 200
        destructor @s5 priority 200\ndestructor @s4\n";
    let code = add(&Jit::new().unwrap(), &((1..=5).map(step).collect::<String>() + lists));
    let log = || unsafe { code.address("log").unwrap().cast::<i64>().read_volatile() };
    assert_eq!(log(), 0);
    unsafe { code.run_constructors() };
    assert_eq!(log(), 123);
    unsafe { code.run_destructors() };
    assert_eq!(log(), 12345);
}

#[test]
fn a_section_has_symbols_for_its_ends() {
    let data = "extern @__start_set\nextern @__stop_set\ndata @a section \"set\" align 8 = [i64 1]
        data @between = [i64 2]\ndata @b constant section \"set\" retained align 8 = [i64 3, 4]\n";
    let code = add(&Jit::new().unwrap(), &(data.to_owned() + &function("f", "return sub @__stop_set, @__start_set")));
    assert_eq!(call(&code, "f", 0), 24);
}

#[test]
fn what_cannot_be_loaded_is_refused() {
    let jit = Jit::new().unwrap();
    jit.bind("outside", triple as *const u8);
    let cases = [
        ("data @own thread_local size 8".to_owned(), "`own` cannot be loaded: it is thread-local"),
        ("extern @outside thread_local\n".to_owned() + &function("f", "return @outside"), "it is thread-local"),
        (function("pick", "return 0") + "ifunc @f = @pick", "`f` cannot be loaded: it is an `ifunc`"),
        ("asm \"nop\"".to_owned(), "assembl"),
        ("target tiny".to_owned(), "code for `tiny` cannot run on this machine"),
        ("data @huge size 4611686018427387904".to_owned(), "cannot map memory"),
    ];
    for (text, expected) in cases {
        let message = refusal(&jit, &text);
        assert!(message.contains(expected), "{message}");
    }
    assert!(matches!(Jit::with_target(Target::builtin("i386").unwrap()), Err(Error::OtherMachine { .. })));
    let unfinished = jit.add_function("f", &[Mode::I64], Level::O1, |b| _ = b.binary(Op::Add, 1, 2));
    assert!(matches!(unfinished, Err(Error::Builder(_))));
    assert!(add(&jit, "").map().functions().is_empty());
}

#[cfg(target_arch = "x86_64")]
#[test]
fn an_opaque_instruction_runs_the_code_that_its_target_has() {
    let target = Target::builtin("x86_64").unwrap();
    let target = target.with_opaque("mix", "(a:tied.i64, b:rmi) -> d:r", "subq {b}, {d}; bswap {d}").unwrap();
    let jit = Jit::with_target(target).unwrap();
    let body = "%y:i64 = opaque mix(%x, 5000000000:i64)\n%z:i64 = opaque mix(%y, %x)\nreturn %z";
    let mix = |a: i64, b: i64| a.wrapping_sub(b).swap_bytes();
    for level in LEVELS {
        let code = try_add(&jit, &function("f", body), level).unwrap();
        assert_eq!(call(&code, "f", 77), mix(mix(77, 5_000_000_000), 77));
    }
}
