//! Reads programs, and settles which target they are for.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::options::TargetArgs;
use super::{Failure, refusals};
use crate::llvm;
use crate::rtl::{self, Module};
use crate::source::{self, Diagnostic, Kind, MAX_FILE_SIZE};
use crate::target::Target;

/// The text of a file.
pub(super) struct Source {
    /// What messages call it.
    pub(super) name: String,
    pub(super) text: String,
}

impl Source {
    /// Reads a file, or standard input for `-`.
    pub(super) fn read(path: &Path) -> Result<Source, Failure> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let unreadable = |error: io::Error| Failure::io(format_args!("read `{name}`"), &error);
        let mut bytes = Vec::new();
        let reader: Box<dyn Read> = if is_stdin {
            Box::new(io::stdin())
        } else {
            let file = File::open(path).map_err(unreadable)?;
            let size = file.metadata().map_err(unreadable)?.len();
            if size > MAX_FILE_SIZE as u64 {
                return Err(Failure::in_file(&name, "", &source::too_large()));
            }
            bytes.try_reserve_exact(size as usize + 1).map_err(|error| unreadable(error.into()))?;
            Box::new(file)
        };
        // A pipe has no size. One byte over the limit is enough for `decode` to refuse it.
        reader.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        let text = match source::decode(&bytes).map_err(|error| Failure::in_file(&name, "", &error))? {
            Cow::Borrowed(text) if text.len() == bytes.len() => String::from_utf8(bytes).map_err(Failure::new)?,
            text => text.into_owned(),
        };
        Ok(Source { name, text })
    }

    /// A fault in this text.
    pub(super) fn failure(&self, diagnostic: &Diagnostic) -> Failure {
        Failure::in_file(&self.name, &self.text, diagnostic)
    }
}

/// Whether RTL instructions without a source position get their place in the RTL text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Positions {
    /// No, as when RTL is written out again.
    AsWritten,
    /// Yes, so that messages can point at them.
    FromText,
}

/// A verified program and its target.
pub(super) struct Input {
    pub(super) source: Source,
    pub(super) module: Module,
    pub(super) target: Target,
}

impl Input {
    pub(super) fn load(path: &Path, args: &TargetArgs, positions: Positions) -> Result<Input, Failure> {
        Input::load_with(path, args, positions, llvm::Options::default())
    }

    /// As [`Input::load`], keeping the instructions that only our own backend knows.
    pub(super) fn load_to_compile(path: &Path, args: &TargetArgs, positions: Positions) -> Result<Input, Failure> {
        Input::load_with(path, args, positions, llvm::Options { builtins: true, ..llvm::Options::default() })
    }

    fn load_with(
        path: &Path,
        args: &TargetArgs,
        positions: Positions,
        options: llvm::Options,
    ) -> Result<Input, Failure> {
        let asked = args.asked()?;
        let source = Source::read(path)?;
        let kind = source::kind_of(&source.text).map_err(|error| source.failure(&error))?;
        let file = (positions == Positions::FromText).then_some(source.name.as_str());
        let module = match (kind, file) {
            (Kind::Llvm, _) => llvm::import_reporting_all(&source.text, &llvm::Options { file, ..options })
                .map_err(|error| refusals::in_ir(&source, &error))?,
            (Kind::Rtl, Some(file)) => {
                rtl::parse_with_origins(&source.text, file).map_err(|error| source.failure(&error))?
            }
            (Kind::Rtl, None) => rtl::parse(&source.text).map_err(|error| source.failure(&error))?,
        };
        Input::new(source, module, kind, asked, args)
    }

    /// Checks a module that has been read from `source`.
    pub(super) fn new(
        source: Source,
        mut module: Module,
        kind: Kind,
        asked: Option<Target>,
        args: &TargetArgs,
    ) -> Result<Input, Failure> {
        if kind == Kind::Llvm {
            rtl::verify(&module)
                .map_err(|error| source.failure(&Diagnostic::whole(format!("the IR is not valid {error}"))))?;
        }
        let target = choose_target(asked, module.globals.target.as_deref(), kind);
        let target = args.limit(target.map_err(|error| source.failure(&error))?)?;
        for func in module.functions.iter_mut().filter(|func| func.selected) {
            let target = target.for_function(func, &module.globals).map_err(Failure::new)?;
            let is_legal = func.all_insts().all(|(_, inst)| target.is_legal(func, &module.globals, &func[inst]));
            func.selected = is_legal;
        }
        Ok(Input { source, module, target })
    }
}

fn choose_target(asked: Option<Target>, own: Option<&str>, kind: Kind) -> Result<Target, Diagnostic> {
    // The input names only built-in targets: it must not make the command open other files.
    let own_abi = |own| Target::builtin(own).ok().and_then(|target| target.abi());
    match (asked, own) {
        (Some(target), Some(own))
            if kind == Kind::Llvm && target.abi().is_some() && target.name() != own && target.abi() != own_abi(own) =>
        {
            let message = format!("this LLVM IR was made for `{}`, not for `{}`", own.escape_debug(), target.name());
            Err(Diagnostic::whole(message).with_help("calls and sizes differ; make it again with clang's `--target`"))
        }
        (Some(target), _) => Ok(target),
        (None, own) => Target::builtin(own.unwrap_or(Target::DEFAULT_NAME)).map_err(|error| {
            Diagnostic::whole(format!("the input asks for an {}", error.cause)).with_help("choose one with `-t`")
        }),
    }
}
