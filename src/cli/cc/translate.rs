//! Does the job that makes assembly: clang's front end writes IR that no pass has touched, and we do the rest.

use std::ffi::OsStr;
use std::path::Path;

use clap::Parser;

use super::job::Job;
use super::{Log, OWN_OPTION, Session};
use crate::cli::compile::{self, Code, Format};
use crate::cli::input::{Input, Positions, Source};
use crate::cli::options::PipelineArgs;
use crate::cli::{Failure, output, refusals};
use crate::llvm;
use crate::source::Kind;

const FOR_LINES: &str = "-debug-info-kind=line-tables-only";
const FOR_MESSAGES: &str = "-debug-info-kind=constructor";

/// The options of `loophoist compile` that stand for a job's flags, and then the user's own.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct OwnOptions {
    #[command(flatten)]
    pipeline: PipelineArgs,
}

/// Writes the job's assembly. Given the path of an object, it writes that instead if it can, and says so.
pub(super) fn run(session: &Session<'_>, job: &Job, object: Option<&Path>, log: &mut Log) -> Result<bool, Failure> {
    let pipeline = pipeline_args(session, job)?;
    let options = pipeline.options()?;
    let file = Path::new(job.arguments.last().map_or(OsStr::new("-"), |last| last));
    let is_ir_text = job.value("-x") == Some("ir".as_ref()) && file.extension().is_some_and(|end| end == "ll");
    let Input { mut module, target, source } = if is_ir_text {
        let positions = if pipeline.shows_positions() { Positions::FromText } else { Positions::AsWritten };
        Input::load_to_compile(file, &pipeline.target, positions)?
    } else {
        parse(session, job, file, &pipeline, log)?
    };
    let Source { name, text } = source;
    drop(text);
    let file = job.value("-main-file-name").unwrap_or(file.as_os_str());
    let format =
        if object.is_some() { Format::Object { source: Some(file.as_encoded_bytes()) } } else { Format::Assembly };
    let code = compile::code(&mut module, &target, &pipeline, options, format)
        .map_err(|failure| failure.with_note(format_args!("while compiling `{name}`")))?;
    match code {
        Code::Object(bytes) => output::write(object, &bytes).map(|_| true),
        Code::Assembly(text) => {
            let text = file_directive(file) + &text;
            output::write(job.value("-o").map(Path::new), text.as_bytes()).map(|_| false)
        }
    }
}

fn pipeline_args(session: &Session<'_>, job: &Job) -> Result<PipelineArgs, Failure> {
    let mut words = vec!["--target", job.machine()];
    let levels = ["-O0", "-O1", "-O2", "-O3", "-Ofast", "-Og", "-Os", "-Oz"];
    match job.words().rfind(|word| levels.contains(word)) {
        // Clang marks every function `noinline` here, but for those that must be inlined.
        None | Some("-O0") => words.extend(["-O0", "--passes=inline,dead-functions"]),
        Some("-O1" | "-Og") => words.push("-O1"),
        Some("-Os" | "-Oz") => words.push("-Os"),
        Some(_) => words.push("-O2"),
    }
    if !job.has("-vectorize-loops") {
        words.push("--disable=vectorize,vectorize-outer");
    }
    if !job.has("-vectorize-slp") {
        words.push("--disable=slp");
    }
    words.extend(&session.own_options);
    let parsed = OwnOptions::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        Failure::usage(format_args!("in `{OWN_OPTION}`: {cause}"))
            .with_note("`loophoist compile --help` lists the options")
    })?;
    Ok(parsed.pipeline)
}

fn parse(
    session: &Session<'_>,
    job: &Job,
    file: &Path,
    pipeline: &PipelineArgs,
    log: &mut Log,
) -> Result<Input, Failure> {
    let name = if file == Path::new("-") { "<stdin>".to_owned() } else { file.display().to_string() };
    let options = llvm::Options { builtins: true, ..llvm::Options::default() };
    // Types and variables take time and only messages use them, so a file that can be read again first goes without.
    let (wants_lines, is_for_messages) =
        (job.words().any(is_debug_kind), pipeline.shows_positions() || !file.is_file());
    let kind = if is_for_messages { Some(FOR_MESSAGES) } else { wants_lines.then_some(FOR_LINES) };
    let text = front_end(session, job, kind, log)?;
    let error = match llvm::import_reporting_all(&text, &options) {
        Ok(mut module) => {
            if !wants_lines {
                module.globals.source = None;
            }
            return Input::new(
                Source { name, text: String::new() },
                module,
                Kind::Llvm,
                pipeline.target.asked()?,
                &pipeline.target,
            );
        }
        Err(error) if is_for_messages => error,
        // Clang's warnings have been shown already.
        Err(error) => {
            let text = front_end(session, job, Some(FOR_MESSAGES), &mut Log::new())?;
            llvm::import_reporting_all(&text, &options).err().unwrap_or(error)
        }
    };
    Err(refusals::in_source(&name, &error))
}

/// Every form of `-g` but `-g0` reaches the front end as this.
fn is_debug_kind(flag: &str) -> bool {
    flag.starts_with("-debug-info-kind=")
}

/// The job's file as IR. The level stays, as it decides macros, type tags and the marks of lifetimes.
fn front_end(session: &Session<'_>, job: &Job, debug_kind: Option<&str>, log: &mut Log) -> Result<String, Failure> {
    let ir = tempfile::NamedTempFile::new_in(session.folder);
    let ir = ir.map_err(|error| Failure::io("make a temporary file", &error))?;
    let mut job = job.without(|flag| flag == "-S" || is_debug_kind(flag));
    job.arguments.extend(["-emit-llvm", "-disable-llvm-passes", "-o"].map(Into::into));
    job.arguments.push(ir.path().into());
    job.arguments.extend(debug_kind.map(Into::into));
    job.run(session, log)?;
    Ok(Source::read(ir.path())?.text)
}

/// Names the source in the object. Without it the linker would record the name of a temporary file.
fn file_directive(name: &OsStr) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\t.file \"{}\"\n", name.as_encoded_bytes().iter().map(escape).collect::<String>())
}
