//! From addresses back to tags, traps and roots, and unwinding through added code.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;

use loophoist::jit::Jit;
use loophoist::pipeline::Level;
use loophoist::rtl::Mode;

use super::{LEVELS, add, call, function, try_add};

static JIT: LazyLock<Jit> = LazyLock::new(|| Jit::new().unwrap());

thread_local! {
    static SEEN: RefCell<Vec<String>> = RefCell::default();
}

#[test]
fn frames_have_their_functions_tags_and_positions() {
    extern "C" fn look() {
        for frame in JIT.frames() {
            let (name, site) = (&frame.map.function(frame.return_address - 1).unwrap().name, frame.site().unwrap());
            let file = site.file.as_deref().unwrap_or("-");
            SEEN.with_borrow_mut(|seen| seen.push(format!("{name} {} {file}:{}:{}", site.tag, site.line, site.column)));
        }
    }
    JIT.bind("look", look as *const u8);
    for level in LEVELS {
        let inner = function("looker", "call @look() tag 1\ncall @look() at \"a.x\":3:4 tag 2\nreturn %x");
        let _inner = try_add(&JIT, &inner, level).unwrap();
        let outer = try_add(&JIT, &function("f", "%y:i64 = call @looker(%x) tag 9\nreturn add %y, %x"), level).unwrap();
        assert_eq!(call(&outer, "f", 2), 4);
        assert_eq!(SEEN.take(), ["looker 1 -:0:0", "f 9 -:0:0", "looker 2 a.x:3:4", "f 9 -:0:0"]);
        assert!(outer.map().site(0).is_none() && outer.map().function(usize::MAX).is_none());
    }
}

fn program_counter(context: &libc::ucontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
    #[cfg(target_arch = "riscv64")]
    return context.uc_mcontext.__gregs[0] as usize;
}

#[test]
fn a_signal_handler_finds_the_trap_site() {
    /// It unwinds with the tag.
    extern "C-unwind" fn on_fault(_: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
        let address = program_counter(context);
        panic::resume_unwind(Box::new(JIT.map_at(address).unwrap().trap(address).unwrap().tag));
    }
    let set_action = |signal, action: libc::sigaction| unsafe {
        let mut old = std::mem::zeroed();
        libc::sigaction(signal, &action, &mut old);
        (signal, old)
    };
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (on_fault as *const () as usize, libc::SA_SIGINFO | libc::SA_NODEFER);
    let text =
        "function @traps(%from:i64, %to:i64) -> i64 {\n%a = load.i64 [%from] precise tag 1\n%b = mul %a, %a tag 2
        store.i64 [%to], %b precise tag 3\n%c = udiv 100:i64, %a precise tag 4\nreturn add %c, %b tag 5\n}";
    for level in LEVELS {
        let code = try_add(&JIT, text, level).unwrap();
        let sites = code.map().sites();
        assert!(sites.iter().any(|site| site.tag == 2) && sites.iter().all(|site| site.tag != 2 || !site.is_trap));
        let traps = unsafe { code.function::<extern "C-unwind" fn(Option<&i64>, Option<&mut i64>) -> i64>("traps") };
        let traps = traps.unwrap();
        let run = |from, to| {
            panic::catch_unwind(AssertUnwindSafe(|| traps(from, to))).map_err(|tag| *tag.downcast().unwrap())
        };

        let usual = [libc::SIGSEGV, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP].map(|signal| set_action(signal, action));
        let [mut first, mut second] = [0; 2];
        let outcomes =
            [run(None, None), run(Some(&5), None), run(Some(&0), Some(&mut first)), run(Some(&5), Some(&mut second))];
        usual.into_iter().for_each(|(signal, action)| _ = set_action(signal, action));
        assert_eq!(outcomes, [Err(1u32), Err(3), Err(4), Ok(45)], "{level:?}");
    }
}

#[test]
fn a_collector_moves_the_roots_of_every_frame() {
    /// Each collection moves every object up by one word.
    extern "C" fn collect() {
        for root in JIT.frames().iter().flat_map(|frame| frame.roots()) {
            unsafe { *root += 8 };
        }
    }
    JIT.bind("collect", collect as *const u8);
    let inner = "references %x\ncall @collect() safepoint\ncall @collect() safepoint\nreturn load.i64 [%x]";
    let outer =
        "references %x\n%field = add %x, 8\n%y:i64 = call @collects(%x) safepoint\nreturn add %y, load.i64 [%field]";
    let heap: [i64; 4] = [1, 10, 100, 1000];
    for level in LEVELS {
        let inner = try_add(&JIT, &function("collects", inner), level).unwrap();
        let outer = try_add(&JIT, &function("g", outer), level).unwrap();
        assert_eq!(inner.map().stack_maps().iter().map(|map| map.count).collect::<Vec<_>>(), [1, 1]);
        assert_eq!(call(&outer, "g", heap.as_ptr() as i64), 1100);
    }
}

#[test]
fn a_panic_passes_through_and_runs_clean_ups() {
    extern "C-unwind" fn fail(x: i64) {
        panic::resume_unwind(Box::new(x));
    }
    unsafe extern "C" {
        fn __gcc_personality_v0();
    }
    let mut jit = Jit::new().unwrap();
    jit.bind("fail", fail as *const u8);
    jit.bind("personality", __gcc_personality_v0 as *const u8);
    let _plain = add(&jit, &function("plain", "call @fail(%x)\nreturn %x"));
    // A handler needs tables, wanted or not.
    jit.set_unwind_tables(false);
    let body = "%y:i64 = call @plain(%x) handler(%threw, %e, %s) @personality [cleanup]\nbranch %threw, thrown, done
        thrown:\nstore.i64 [@cleaned], %x\ncall @_Unwind_Resume(%e, %s) resume\nunreachable\ndone:\nreturn %y";
    let code = add(&jit, &("declare @personality\ndata @cleaned size 8\n".to_owned() + &function("f", body)));
    let payload = panic::catch_unwind(AssertUnwindSafe(|| call(&code, "f", 42))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&42i64));
    assert_eq!(unsafe { *code.address("cleaned").unwrap().cast::<i64>() }, 42);
}

#[test]
fn the_unwinder_knows_only_live_code_that_wants_it() {
    unsafe extern "C" {
        fn _Unwind_Find_FDE(address: usize, bases: &mut [usize; 3]) -> usize;
    }
    // The last of the bases is the entry of the function that was found.
    let is_known = |entry: usize| {
        let mut bases = [0; 3];
        unsafe { _Unwind_Find_FDE(entry, &mut bases) != 0 && bases[2] == entry }
    };
    let mut jit = Jit::new().unwrap();
    // No function of another test starts at such an offset in its page.
    let text = "function @f() patchable_prefix 777 {\nreturn\n}";
    let code = add(&jit, text);
    let entry = code.address("f").unwrap().addr();
    assert!(is_known(entry));
    drop(code);
    assert!(!is_known(entry));
    jit.set_unwind_tables(false);
    assert!(!is_known(add(&jit, text).address("f").unwrap().addr()));
}

#[test]
fn any_name_stays_text_in_the_perf_map() {
    let mut jit = Jit::new().unwrap();
    jit.enable_perf_map().unwrap();
    let name = "List.add(int,int)@2\n1000 10 forged";
    let code = jit.add_function(name, &[Mode::I64], Level::O1, |b| _ = b.ret(&[7.into()]));
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let code = code.unwrap();
    assert_eq!(call(&code, name, 0), 7);
    let (entry, size) = (code.address(name).unwrap().addr(), code.map().functions()[0].addresses.len());
    assert_eq!(text, format!("{entry:x} {size:x} List.add(int,int)@2\\n1000 10 forged\n"));
}
