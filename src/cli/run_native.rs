//! `loophoist run --native`.

use std::ffi::CString;

use super::input::{Input, Positions};
use super::options::TargetArgs;
use super::run::{Args, find_main};
use super::{Failure, Status};
use crate::jit::{Error, Jit, program};

/// Returns only if the program cannot be started.
pub(super) fn run(args: &Args) -> Status {
    let (pipeline, host) = (&args.pipeline, Jit::host_name()?);
    let options = pipeline.options()?;
    let asked = &pipeline.target;
    let target = Some(asked.target.as_deref().unwrap_or(host).into());
    let machine = TargetArgs { target, cpu: asked.cpu.clone(), registers: asked.registers };
    let positions = if pipeline.shows_positions() { Positions::FromText } else { Positions::AsWritten };
    let Input { source, module, target } = Input::load_to_compile(&args.input, &machine, positions)?;
    let main_has_result = !find_main(&module, &source)?.signature.results.is_empty();
    if let (None, Some(own)) = (&asked.target, &module.globals.target)
        && own != host
    {
        return Err(Error::OtherMachine { target: own.clone(), host }.into());
    }

    for name in &args.library {
        program::open_library(&CString::new(name.as_encoded_bytes())?)
            .map_err(|cause| Failure::new(format_args!("cannot load a library: {cause}")))?;
    }
    let mut jit = Jit::with_target(target)?;
    jit.set_resolver(program::library_symbol);
    if args.perf_map {
        jit.enable_perf_map()?;
    }
    let (code, _) =
        jit.add_through(module, options, |module, options| pipeline.optimise(module, jit.target(), options))?;
    let words = args.words().into_iter().map(CString::new).collect::<Result<_, _>>()?;
    match program::run(jit, &code, words, main_has_result)? {}
}
