//! The `loophoist` command.

// Passes make many short-lived tables, which this allocator serves faster than the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    loophoist::cli::main()
}
