//! The `loophoist` command.

fn main() -> std::process::ExitCode {
    loophoist::cli::main()
}
