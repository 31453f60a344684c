//! The `loophoist` command.

// Passes make many short-lived tables, which this allocator serves faster than the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default, freed pages go back to the system within milliseconds. The next pass then asks for them
/// again, which doubles the page faults of a large function and costs it up to a tenth of its time.
#[expect(unsafe_code, reason = "the allocator has no safe way to set an option")]
fn keep_freed_pages() {
    // The bindings have no name for `mi_option_purge_delay`.
    const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    const NEVER: std::ffi::c_long = -1;
    // SAFETY: the call only stores a number, and no other thread has started.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, NEVER) }
}

fn main() -> std::process::ExitCode {
    keep_freed_pages();
    loophoist::cli::main()
}
