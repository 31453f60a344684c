//! Gives this process over to a program, for `loophoist run --native`.
//!
//! The user has asked for that code to run, so what it and its libraries do is theirs to answer for.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use super::process_symbol;
use crate::jit::{Code, Error, Jit};
use crate::pipeline::Level;

/// What a shell reports for a program that aborts.
const ABORTED: c_int = 128 + libc::SIGABRT;

/// What `cc` or `c++` would link a program with, besides the libraries that this process has.
const USUAL_LIBRARIES: [&CStr; 3] = [c"libm.so.6", c"libstdc++.so.6", c"libatomic.so.1"];

/// Calls `main` or a constructor, to which glibc gives the same arguments. It gets no unwind table, so an exception
/// or `pthread_exit` finds the end of the stack here, and never meets Rust's frames.
const ENTER: &str = "rtl 1
function @loophoist.enter(%count:i32, %words:i64, %environment:i64, %entry:i64) -> i32 {
    %status:i32 = call %entry(%count, %words, %environment) no_tail
    return %status
}";

type Enter = extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char, usize) -> c_int;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
    fn __cxa_atexit(function: usize, argument: *mut c_void, library: *mut c_void) -> c_int;
    fn at_quick_exit(function: extern "C" fn()) -> c_int;
}

/// Makes the symbols of a shared library part of the process.
pub(crate) fn open_library(name: &CStr) -> Result<(), String> {
    // SAFETY: the name ends in a zero, and so does the message that a failure leaves.
    unsafe {
        if libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL).is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
        }
    }
    Ok(())
}

/// The address that the system's linkers would give a symbol. A library is loaded only if those before it lack it.
pub(crate) fn library_symbol(name: &str) -> Option<*const u8> {
    static HANDLE: usize = 0;
    // These are in no shared library, as each program gets its own.
    match name {
        "atexit" => Some(libc::atexit as *const u8),
        "at_quick_exit" => Some(at_quick_exit as *const u8),
        "pthread_atfork" => Some(libc::pthread_atfork as *const u8),
        "__dso_handle" => Some((&raw const HANDLE).cast()),
        _ => process_symbol(name).or_else(|| {
            USUAL_LIBRARIES.iter().filter(|library| open_library(library).is_ok()).find_map(|_| process_symbol(name))
        }),
    }
}

/// The process that started the program, and not one that the program has forked.
static FIRST_PROCESS: AtomicU32 = AtomicU32::new(0);

/// As in the interpreter, what was printed before an abort is not lost. In a child, `abort` goes on to raise it again.
extern "C" fn on_abort(_: c_int) {
    if std::process::id() != FIRST_PROCESS.load(Ordering::Relaxed) {
        return;
    }
    // SAFETY: `abort` raises the signal on its own thread, whose locks on streams may be taken again.
    unsafe {
        libc::fflush(ptr::null_mut());
        libc::_exit(ABORTED);
    }
}

/// Runs the constructors and `main`, and ends the process through the C library's `exit`.
pub(crate) fn run(
    mut jit: Jit,
    code: &Code,
    arguments: Vec<CString>,
    main_has_result: bool,
) -> Result<Infallible, Error> {
    let main = code.address("main")?.expose_provenance();
    jit.set_unwind_tables(false);
    let outermost = jit.add(crate::rtl::parse(ENTER).expect("it is RTL"), Level::O0)?;
    FIRST_PROCESS.store(std::process::id(), Ordering::Relaxed);
    let count = arguments.len() as c_int;
    let mut words: Vec<*mut c_char> = arguments.into_iter().map(CString::into_raw).chain([ptr::null_mut()]).collect();
    // SAFETY: `exit` does not return, so the code and the arguments stay for as long as the process does.
    unsafe {
        // Rust's runtime has changed these three.
        for signal in [libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t);
        // What is registered first runs last, so these follow the program's own handlers.
        for &destructor in code.destructors.iter().rev() {
            __cxa_atexit(destructor, ptr::null_mut(), ptr::null_mut());
        }
        let call = outermost.function::<Enter>("loophoist.enter")?;
        let mut enter = |address| call(count, words.as_mut_ptr(), environ, address);
        code.constructors.iter().for_each(|&constructor| _ = enter(constructor));
        let status = enter(main);
        libc::exit(if main_has_result { status } else { 0 })
    }
}
