//! All of the JIT's `unsafe`: pages, the unwinder, the dynamic linker, and calls of added code.

mod pages;
#[cfg(feature = "cli")]
pub(crate) mod program;

use std::ffi::{CString, c_int, c_void};
use std::marker::PhantomData;
use std::mem;

pub(super) use pages::{Pages, WritablePages, page_size};

use super::{Code, Error, Function};

impl Code {
    /// A function that it defines, as a pointer of the type `F`, such as `extern "C" fn(i64) -> i64`. Use
    /// `extern "C-unwind"` if a panic or an exception may leave it.
    ///
    /// # Safety
    ///
    /// `F` must be a function pointer with the function's signature, and must be `unsafe` unless every call is sound.
    /// No copy of the pointer may be called once the code is freed.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<Function<'_, F>, Error> {
        const { assert!(size_of::<F>() == size_of::<*const u8>(), "`F` must be a function pointer") };
        // SAFETY: the sizes are equal, and the caller answers for the type.
        Ok(Function { pointer: unsafe { mem::transmute_copy(&self.address(name)?) }, code: PhantomData })
    }

    /// Runs the module's constructors, which adding it does not.
    ///
    /// # Safety
    ///
    /// They must be sound to run now, without arguments.
    pub unsafe fn run_constructors(&self) {
        // SAFETY: the caller answers for it.
        self.constructors.iter().for_each(|&address| unsafe { call(address) });
    }

    /// Runs the module's destructors, which dropping it does not.
    ///
    /// # Safety
    ///
    /// They must be sound to run now.
    pub unsafe fn run_destructors(&self) {
        // SAFETY: the caller answers for it.
        self.destructors.iter().for_each(|&address| unsafe { call(address) });
    }
}

unsafe fn call(address: usize) {
    // SAFETY: the caller answers for what is at the address.
    unsafe { mem::transmute::<usize, extern "C-unwind" fn()>(address)() }
}

/// The address of a symbol in the shared libraries that this process has loaded, such as the C library. It suits
/// [`Jit::set_resolver`](super::Jit::set_resolver).
pub fn process_symbol(name: &str) -> Option<*const u8> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name ends in a zero.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address.cast_const().cast())
}

/// The functions that passes, the backend and the builder call of their own accord.
pub(super) fn support_function(name: &str) -> Option<*const u8> {
    macro_rules! declare_and_find {
        ($($function:ident($($parameter:ty),*) -> $result:ty;)*) => {{
            // rustc's own cleanups share this declaration of `_Unwind_Resume`. As `extern "C"` it would promise not to
            // unwind, and a panic that passed one of them would abort the process.
            unsafe extern "C-unwind" {
                $(fn $function($(_: $parameter),*) -> $result;)*
            }
            match name {
                $(stringify!($function) => Some($function as *const u8),)*
                _ => None,
            }
        }};
    }
    declare_and_find! {
        memcpy(*mut c_void, *const c_void, usize) -> *mut c_void;
        memmove(*mut c_void, *const c_void, usize) -> *mut c_void;
        memset(*mut c_void, c_int, usize) -> *mut c_void;
        ceil(f64) -> f64; ceilf(f32) -> f32;
        floor(f64) -> f64; floorf(f32) -> f32;
        exp2(f64) -> f64; exp2f(f32) -> f32;
        log2(f64) -> f64; log2f(f32) -> f32;
        fmod(f64, f64) -> f64; fmodf(f32, f32) -> f32;
        fma(f64, f64, f64) -> f64; fmaf(f32, f32, f32) -> f32;
        _Unwind_Resume(*mut c_void) -> !;
        __stack_chk_fail() -> !;
    }
}

/// The return address of each call on this thread's stack, innermost first, with the stack pointer at that call.
pub(super) fn frames() -> Vec<(usize, usize)> {
    type Frames = Vec<(usize, usize)>;
    const GO_ON: c_int = 0;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Frames) -> c_int, frames: *mut c_void) -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }
    extern "C" fn visit(context: *mut c_void, frames: &mut Frames) -> c_int {
        // SAFETY: the unwinder has given the context. Its CFA is that of the callee, and so this frame's stack pointer.
        frames.push(unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context)) });
        GO_ON
    }
    let mut frames = Frames::new();
    // SAFETY: the unwinder only hands the pointer to `visit`, before it returns.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

// In a module of its own, this would be compiled apart from the declarations that it is about.
#[test]
fn a_panic_passes_a_cleanup_that_is_compiled_with_the_support_functions() {
    fn panic_with_something_to_drop() {
        let _text = std::hint::black_box(String::from("dropped"));
        panic!("on purpose");
    }
    assert!(support_function("_Unwind_Resume").is_some());
    assert!(std::panic::catch_unwind(std::hint::black_box(panic_with_something_to_drop as fn())).is_err());
}
