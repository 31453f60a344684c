//! `loophoist compile`.

use std::io::{self, IsTerminal};
use std::mem;
use std::path::{Path, PathBuf};

use super::input::{Input, Positions};
use super::options::PipelineArgs;
use super::{Failure, Status, assembler, output, refusals};
use crate::backend::binary::Assembler;
use crate::backend::{self, BackendError, BackendOptions, Unit};
use crate::check::Validation;
use crate::pipeline::{Compilation, Level, Options};
use crate::rtl::{Function, Globals, Module, SourceUnit};
use crate::target::Target;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  loophoist compile prog.ll -o prog.s && cc prog.s -lm\n  loophoist compile prog.ll -o prog.o && cc prog.o -lm\n  loophoist compile -t r300 shader.rtl"
)]
pub(super) struct Args {
    /// LLVM IR text or RTL text; `-` is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where to write the result [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What to write [default: `obj` if OUT ends in `.o`, else `asm`]
    #[arg(long, value_name = "KIND")]
    emit: Option<Emit>,
    /// Write line tables even if the input asks for none. Code without a position gets its line in IN
    #[arg(short = 'g', long)]
    lines: bool,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// Text for the GNU assembler
    Asm,
    /// An ELF object
    Obj,
}

/// What to make of a module.
#[derive(Clone, Copy)]
pub(super) enum Format<'a> {
    Assembly,
    /// It may record the name of its source. A module with inline assembly still becomes text.
    Object {
        source: Option<&'a [u8]>,
    },
}

pub(super) enum Code {
    Assembly(String),
    Object(Vec<u8>),
}

pub(super) fn run(args: &Args) -> Status {
    let path = args.output.as_deref().filter(|&path| path != Path::new("-"));
    let is_named_object = path.and_then(Path::extension).is_some_and(|extension| extension == "o");
    let wants_object = args.emit.map_or(is_named_object, |emit| emit == Emit::Obj);
    if wants_object && path.is_none() && io::stdout().is_terminal() {
        return Err(Failure::usage("an object is not written to a terminal").with_note("name a file with `-o`"));
    }
    let options = args.pipeline.options()?;
    let positions =
        if args.lines || args.pipeline.shows_positions() { Positions::FromText } else { Positions::AsWritten };
    let Input { mut module, target, source } = Input::load_to_compile(&args.input, &args.pipeline.target, positions)?;
    if args.lines && module.globals.source.is_none() {
        let directory = std::env::current_dir().map_err(|error| Failure::io("find the current directory", &error))?;
        module.globals.source = Some(SourceUnit::new(&source.name, directory.to_string_lossy()));
    }
    drop(source);
    if args.lines && target.abi().is_none() {
        return Err(Failure::new(format_args!(
            "target `{}` has no machine code, and so no line tables",
            target.name()
        )));
    }
    if wants_object && target.abi().is_none() {
        return Err(Failure::new(format_args!("target `{}` has no machine code, and so no objects", target.name())));
    }
    let format = if wants_object { Format::Object { source: None } } else { Format::Assembly };
    let bytes = match (code(&mut module, &target, &args.pipeline, options, format)?, target.abi()) {
        (Code::Assembly(text), Some(abi)) if wants_object => assembler::assemble(&text, abi)?,
        (Code::Assembly(text), _) => text.into_bytes(),
        (Code::Object(bytes), _) => bytes,
    };
    // The process is about to end, and freeing takes time.
    mem::forget((module, target));
    output::write(path, &bytes)
}

/// Takes a module through the passes and the backend, which use it up.
pub(super) fn code(
    module: &mut Module,
    target: &Target,
    pipeline: &PipelineArgs,
    mut options: Options,
    format: Format<'_>,
) -> Result<Code, Failure> {
    (options.select, options.simd) = (true, true);
    let backend = BackendOptions {
        check_allocation: options.verify_each,
        threads: options.threads,
        for_size: options.level == Level::Os,
    };
    if pipeline.validate || target.abi().is_none() {
        pipeline.optimise(module, target, &options)?;
        let code = match format {
            Format::Object { source } if !has_inline_assembly(module) => {
                backend::binary::object_of(module, target, &backend, source).map(Code::Object)
            }
            _ => backend::compile(module, target, &backend).map(Code::Assembly),
        };
        return code.map_err(|error| refusals::by_backend(vec![error]));
    }
    let mut compilation = Compilation::new(target, &options);
    compilation.module_stage(module).map_err(refusals::by_pass)?;
    let needs_assembler = matches!(format, Format::Object { .. }) && has_inline_assembly(module);
    let Module { globals, functions } = module;
    let unit = Unit::new(globals, functions.iter().map(|func| func.symbol), target, &backend)?;
    match format {
        Format::Object { source } if !needs_assembler => {
            let assembler = Assembler::new(&unit)?;
            let encoded = finish(compilation, pipeline, globals, functions, |_, func| assembler.encode(func))?;
            Ok(Code::Object(assembler.object(encoded, source)?))
        }
        _ => {
            let compiled =
                finish(compilation, pipeline, globals, functions, |number, func| unit.compile(number, func))?;
            Ok(Code::Assembly(unit.join(&compiled)))
        }
    }
}

fn has_inline_assembly(module: &Module) -> bool {
    let has_any = |func: &Function| func.all_insts().any(|(_, inst)| func[inst].assembly().is_some());
    !module.globals.assembly.is_empty() || module.functions.iter().any(has_any)
}

/// Takes each function through its passes, and then through the backend.
fn finish<T: Send>(
    mut compilation: Compilation<'_>,
    pipeline: &PipelineArgs,
    globals: &Globals,
    functions: &mut [Function],
    compile: impl Fn(usize, &Function) -> Result<T, BackendError> + Sync,
) -> Result<Vec<T>, Failure> {
    // Each function's memory is used again for the next, as fresh pages are slow to get.
    let each = |number, func: &mut Function| compile(number, &mem::replace(func, Function::new(func.symbol)));
    let results = compilation.finish_each(globals, functions, each).map_err(refusals::by_pass)?;
    pipeline.report(&compilation.outcome, Validation::default(), globals)?;
    if results.iter().any(Result::is_err) {
        return Err(refusals::by_backend(results.into_iter().filter_map(Result::err).collect()));
    }
    Ok(results.into_iter().flatten().collect())
}
