//! `loophoist cc`, which stands in for the C and C++ compilers. `docs/cc.md` describes it.
//!
//! We keep no table of a compiler's options. Clang's driver reads the command line and prints, under `-###`, the
//! jobs that it would run. We run them, but for those that make code:
//!
//! ```text
//! clang -cc1 -S -O2 a.c -o a.s      =>    clang -cc1 -emit-llvm -disable-llvm-passes -O2 a.c, and then our passes
//! as a.s -o a.o                           we write a.o ourselves, unless a.c has inline assembly
//! ld ... a.o -o a.out                     as it is
//! ```

mod driver;
mod flags;
mod job;
mod link;
mod schedule;
mod translate;

use std::ffi::{OsStr, OsString};
use std::num::NonZero;
use std::path::Path;
use std::process::ExitCode;

use rayon::prelude::*;

use super::{Failure, Status, output};
use driver::{Driver, Plan};
use job::Job;
use schedule::Schedule;

/// What starts an argument that is for our own passes.
const OWN_OPTION: &str = "-Xloophoist=";
/// A file that is compiled beside others gets as much stack as the main thread has.
const STACK_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  loophoist cc -O2 main.c util.c -o prog -lm
  make CC='loophoist cc' CXX='loophoist c++'
  loophoist cc -O2 -c prog.c -Xloophoist=--stats    with an option of `loophoist compile`

It needs clang 14 to 22: $LOOPHOIST_CLANG, else `clang`, else the newest `clang-N` on the path.")]
pub(super) struct Args {
    /// Options and files, as for clang
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    pub(super) arguments: Vec<OsString>,
}

/// Which of the two compilers we stand in for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cxx,
}

/// What the jobs of one command share.
struct Session<'a> {
    /// It holds every temporary file, and goes when the command ends.
    folder: &'a Path,
    /// Options of `loophoist compile`.
    own_options: Vec<&'a str>,
    is_verbose: bool,
}

/// What jobs have written to standard error. It is held back so that the messages of two files never mix.
type Log = Vec<u8>;

pub(super) fn run(args: &Args, language: Language) -> Status {
    fn own_option(argument: &OsStr) -> Option<&str> {
        argument.to_str()?.strip_prefix(OWN_OPTION)
    }
    let own_options = args.arguments.iter().filter_map(|argument| own_option(argument)).collect();
    let arguments: Vec<&OsStr> =
        args.arguments.iter().map(OsString::as_os_str).filter(|argument| own_option(argument).is_none()).collect();
    flags::check_arguments(&arguments)?;

    let folder = tempfile::Builder::new().prefix("loophoist").tempdir();
    let folder = folder.map_err(|error| Failure::io("make a temporary folder", &error))?;
    let is_verbose = has_option(&arguments, "-v") || has_option(&arguments, "--verbose");
    let session = Session { folder: folder.path(), own_options, is_verbose };
    let driver = Driver::find(&arguments, session.folder)?;
    let plan = driver.plan(language)?;
    if plan.jobs.is_empty() && !plan.has_failed {
        return answer_query(&driver, &plan, &arguments, language);
    }
    let is_dry_run = has_option(&arguments, "-###");
    output::note(&plan.messages(is_verbose || is_dry_run));
    if plan.has_failed {
        return Err(Failure::already_told());
    }
    plan.jobs.iter().try_for_each(flags::check_job)?;
    if is_dry_run {
        plan.jobs.iter().for_each(|job| output::note(&format!("{job}\n")));
        return Ok(ExitCode::SUCCESS);
    }

    let Schedule { chains, link, is_parallel } = Schedule::new(plan.jobs);
    session.run_chains(&chains, is_parallel)?;
    if let Some(mut link) = link {
        if language == Language::C && link::has_cxx_object(&link) {
            link = link::as_cxx(link, &driver, session.folder)?;
        }
        session.run_chains(&[vec![link]], false)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the option is given, and not merely handed on as in `-Xlinker -v`.
fn has_option(arguments: &[&OsStr], option: &str) -> bool {
    let is_handed_on = |index: usize| index > 0 && arguments[index - 1].as_encoded_bytes().starts_with(b"-X");
    (0..arguments.len()).any(|index| arguments[index] == option && !is_handed_on(index))
}

/// With nothing to build, clang answers. Build systems that look for its version find it first.
fn answer_query(driver: &Driver<'_>, plan: &Plan, arguments: &[&OsStr], language: Language) -> Status {
    if !has_option(arguments, "--version") {
        return driver.run(language);
    }
    let text = format!("loophoist cc with {}Optimiser: loophoist {}\n", plan.answer, env!("CARGO_PKG_VERSION"));
    output::write(None, text.as_bytes())
}

impl Session<'_> {
    /// Runs every chain, even if one fails, and shows their messages in order.
    fn run_chains(&self, chains: &[Vec<Job>], is_parallel: bool) -> Result<(), Failure> {
        let run = |chain: &Vec<Job>| {
            let mut log = Log::new();
            let result = self.run_chain(chain, &mut log);
            (log, result)
        };
        let mut has_failed = false;
        let show = |(log, result): (Log, Result<(), Failure>)| {
            output::note(&String::from_utf8_lossy(&log));
            if let Err(failure) = result {
                failure.report();
                has_failed = true;
            }
        };
        if is_parallel && chains.len() > 1 {
            let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(chains.len());
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build()?;
            let results: Vec<_> = pool.install(|| chains.par_iter().with_max_len(1).map(run).collect());
            results.into_iter().for_each(show);
        } else {
            chains.iter().map(run).for_each(show);
        }
        if has_failed { Err(Failure::already_told()) } else { Ok(()) }
    }

    fn run_chain(&self, chain: &[Job], log: &mut Log) -> Result<(), Failure> {
        let mut is_ours = false;
        let mut jobs = chain.iter().peekable();
        while let Some(job) = jobs.next() {
            if job.makes_assembly() {
                // With `-save-temps` the text is wanted too.
                let text = job.value("-o").filter(|text| Path::new(text).starts_with(self.folder));
                let object = text.and_then(|text| jobs.peek()?.plain_object_of(text));
                if translate::run(self, job, object, log)? {
                    jobs.next();
                }
                is_ours = true;
                continue;
            }
            // The assembler would describe the lines of a temporary file.
            let job = job.without(|argument| is_ours && (argument == "-g" || argument.starts_with("-gdwarf")));
            if !job.is_front_end() && job.is_for_one_file() && job.value("-o") == Some("-".as_ref()) {
                self.assemble_to_standard_output(job, log)?;
            } else {
                job.run(self, log)?;
            }
        }
        Ok(())
    }

    /// The assembler needs a file in which it can seek.
    fn assemble_to_standard_output(&self, mut job: Job, log: &mut Log) -> Result<(), Failure> {
        let object = self.folder.join("stdout.o");
        job.arguments.extend(["-o".into(), object.clone().into()]);
        job.run(self, log)?;
        let bytes = std::fs::read(&object).map_err(|error| Failure::io("read the object", &error))?;
        output::write(None, &bytes).map(drop)
    }
}
