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

#[cfg(target_arch = "x86_64")]
#[test]
fn a_signal_handler_finds_the_trap_site() {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use std::sync::{Arc, Mutex};

    static MAP: Mutex<Option<Arc<loophoist::jit::CodeMap>>> = Mutex::new(None);
    static TAGS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn skip(_: i32, _: *mut libc::siginfo_t, context: &mut libc::ucontext_t) {
        let (next, map) = (&mut context.uc_mcontext.gregs[libc::REG_RIP as usize], MAP.lock().unwrap());
        let site = map.as_ref().unwrap().trap(*next as usize).unwrap();
        TAGS.store(TAGS.load(Relaxed) * 10 + site.tag, Relaxed);
        *next = site.addresses.end as i64;
    }
    let body = "%a = load.i64 [%x] precise tag 1\n%b = mul %a, %a tag 2\nstore.i64 [%x + 8], %b precise tag 3
        %c = udiv %b, %x precise tag 4\nreturn add %c, %a tag 5";
    for level in LEVELS {
        let code = try_add(&JIT, &function("traps", body), level).unwrap();
        let mut traps: Vec<u32> = code.map().sites().iter().filter(|site| site.is_trap).map(|site| site.tag).collect();
        traps.dedup();
        assert_eq!(traps, [1, 3, 4]);
        *MAP.lock().unwrap() = Some(code.map().clone());
        unsafe {
            let [mut action, mut on_access, mut on_division]: [libc::sigaction; 3] = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (skip as *const () as usize, libc::SA_SIGINFO);
            libc::sigaction(libc::SIGSEGV, &action, &mut on_access);
            libc::sigaction(libc::SIGFPE, &action, &mut on_division);
            call(&code, "traps", 0);
            libc::sigaction(libc::SIGSEGV, &on_access, &mut action);
            libc::sigaction(libc::SIGFPE, &on_division, &mut action);
        }
        assert_eq!(TAGS.swap(0, Relaxed), 134, "{level:?}");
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
