//! Compiles into memory, to call at once. `docs/jit.md` is the guide.
//!
//! ```
//! use loophoist::jit::Jit;
//! use loophoist::pipeline::Level;
//! use loophoist::rtl::{Mode, Op};
//!
//! let jit = Jit::new()?;
//! let code = jit.add_function("square", &[Mode::I64], Level::O1, |b| {
//!     let x = b.param(Mode::I64, "x");
//!     let product = b.binary(Op::Mul, x, x);
//!     b.ret(&[product.into()]);
//! })?;
//! // SAFETY: that is its signature, and it touches no memory.
//! let square = unsafe { code.function::<extern "C" fn(i64) -> i64>("square")? };
//! assert_eq!(square(12), 144);
//! # Ok::<(), loophoist::jit::Error>(())
//! ```

mod code;
mod error;
mod layout;
mod link;
mod map;
mod perf;
mod symbols;
#[expect(unsafe_code, reason = "making memory executable and calling it cannot be done safely")]
mod sys;

use std::fmt;
use std::sync::Arc;

pub use code::{Code, Function};
pub use error::Error;
pub use map::{CodeMap, FunctionRange, Site, StackMap};
pub use sys::process_symbol;
#[cfg(feature = "cli")]
pub(crate) use sys::program;

use self::code::Registry;
use self::perf::PerfMap;
use self::symbols::{Linker, Resolver};
use crate::backend::{BackendOptions, binary};
use crate::pipeline::{self, Level, Options, Outcome};
use crate::rtl::{Builder, Mode, Module};
use crate::target::{Abi, Target};

/// The built-in target of the machine that this program runs on, and its calling convention.
const HOST: Option<(&str, Abi)> =
    if !cfg!(all(target_os = "linux", target_env = "gnu", target_endian = "little", target_pointer_width = "64")) {
        None
    } else if cfg!(target_arch = "x86_64") {
        Some(("x86_64", Abi::SysV))
    } else if cfg!(target_arch = "aarch64") {
        Some(("aarch64", Abi::Aapcs64))
    } else if cfg!(target_arch = "riscv64") {
        Some(("riscv64", Abi::Lp64d))
    } else {
        None
    };

/// A compiler for this machine, and the names that its code can use.
///
/// Making one reads the target's files, so keep it. Any number of threads may add code at once.
pub struct Jit {
    target: Target,
    registry: Arc<Registry>,
    resolver: Option<Box<Resolver>>,
    perf_map: Option<PerfMap>,
    has_unwind_tables: bool,
}

/// Setting up.
impl Jit {
    /// A JIT that uses all the instructions that this processor has.
    pub fn new() -> Result<Jit, Error> {
        let target = Target::builtin(Jit::host_name()?)?;
        let has_cpus = target.cpu_names().next().is_some();
        Jit::with_target(if has_cpus { target.with_cpu("native")? } else { target })
    }

    /// A JIT for a target of your choice, which must have this machine's calling convention. The processor is not
    /// asked whether it has the target's instructions.
    pub fn with_target(target: Target) -> Result<Jit, Error> {
        let (host, abi) = HOST.ok_or(Error::UnsupportedHost)?;
        if target.abi() != Some(abi) {
            return Err(Error::OtherMachine { target: target.name().into(), host });
        }
        Ok(Jit { target, registry: Arc::default(), resolver: None, perf_map: None, has_unwind_tables: true })
    }

    /// The name of the built-in target for this machine.
    pub fn host_name() -> Result<&'static str, Error> {
        HOST.map(|(name, _)| name).ok_or(Error::UnsupportedHost)
    }

    /// What it compiles for.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Gives later additions the address of a function or datum of yours, at any distance from their code.
    pub fn bind(&self, name: &str, address: *const u8) {
        self.registry.bind(name, address.expose_provenance());
    }

    /// Sets what is asked for names that are neither defined nor bound, such as [`process_symbol`]. No lock is held
    /// meanwhile, so it may add code itself.
    pub fn set_resolver(&mut self, resolver: impl Fn(&str) -> Option<*const u8> + Send + Sync + 'static) {
        self.resolver = Some(Box::new(resolver));
    }

    /// Lists later additions in `/tmp/perf-PID.map`, where `perf report` finds their names.
    pub fn enable_perf_map(&mut self) -> Result<(), Error> {
        self.perf_map = Some(PerfMap::open()?);
        Ok(())
    }

    /// Whether the unwinder is told of later additions, as it is by default. If not, a panic or an exception that
    /// reaches their frames aborts. It is always told of those that have a handler or a safepoint.
    pub fn set_unwind_tables(&mut self, are_wanted: bool) {
        self.has_unwind_tables = are_wanted;
    }
}

/// Compiling. A failure leaves the JIT as it was.
impl Jit {
    /// Optimises, compiles and loads a module. It may use the visible symbols of earlier additions.
    pub fn add(&self, module: Module, level: Level) -> Result<Code, Error> {
        self.add_with(module, Options::at_level(level)).map(|(code, _)| code)
    }

    /// As [`Jit::add`], for one function with results of these modes.
    pub fn add_function(
        &self,
        name: &str,
        results: &[Mode],
        level: Level,
        build: impl FnOnce(&mut Builder<'_>),
    ) -> Result<Code, Error> {
        let mut module = Module::default();
        let mut builder = Builder::new(&mut module, name, results);
        build(&mut builder);
        builder.finish()?;
        self.add(module, level)
    }

    /// As [`Jit::add`], with your choice of passes, and with their remarks and statistics.
    pub fn add_with(&self, module: Module, options: Options) -> Result<(Code, Outcome), Error> {
        let host = Jit::host_name()?;
        if let Some(target) = module.globals.target.as_ref().filter(|&own| own != host && own != self.target.name()) {
            return Err(Error::OtherMachine { target: target.clone(), host });
        }
        self.add_through(module, options, |module, options| Ok(pipeline::optimise(module, &self.target, options)?))
    }

    /// As [`Jit::add_with`], with `optimise` in place of [`pipeline::optimise`].
    pub(crate) fn add_through<E: From<Error>>(
        &self,
        mut module: Module,
        mut options: Options,
        optimise: impl FnOnce(&mut Module, &Options) -> Result<Outcome, E>,
    ) -> Result<(Code, Outcome), E> {
        let linker = Linker::new(&self.registry, self.resolver.as_deref(), &mut module)?;
        (options.select, options.simd) = (true, true);
        let outcome = optimise(&mut module, &options)?;
        Ok((self.load(&module, &options, linker)?, outcome))
    }

    fn load(&self, module: &Module, options: &Options, mut linker: Linker<'_>) -> Result<Code, Error> {
        let backend = BackendOptions {
            check_allocation: options.verify_each,
            threads: options.threads,
            for_size: options.level == Level::Os,
        };
        let image = binary::assemble(module, &self.target, &backend)?;
        let linked = link::link(image, &module.globals, &mut linker, self.has_unwind_tables)?;
        if let Some(perf_map) = &self.perf_map {
            perf_map.write(linked.map.functions())?;
        }
        Ok(Code::new(&self.registry, linked, linker.into_used()))
    }
}

/// Walking the stack.
impl Jit {
    /// The map of the addition whose code holds this address. This takes a lock; the map's own methods do not.
    pub fn map_at(&self, address: usize) -> Option<Arc<CodeMap>> {
        self.registry.map_at(address)
    }

    /// The return addresses on this thread's stack that lie in added code, innermost first, each with the stack pointer
    /// at its call. The walk ends at a frame that has no unwind table.
    pub fn frames(&self) -> Vec<Frame> {
        let in_added_code = |(return_address, stack_pointer): (usize, usize)| {
            Some(Frame { return_address, stack_pointer, map: self.map_at(return_address.checked_sub(1)?)? })
        };
        sys::frames().into_iter().filter_map(in_added_code).collect()
    }
}

/// A call that added code has made, and that has not returned.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// Where it returns to.
    pub return_address: usize,
    /// As it was at the call.
    pub stack_pointer: usize,
    /// That of its addition.
    pub map: Arc<CodeMap>,
}

impl Frame {
    /// The tag and position of the call.
    pub fn site(&self) -> Option<&Site> {
        self.map.site(self.return_address - 1)
    }

    /// The words that hold its references, for a collector to update. Only a safepoint has any.
    pub fn roots(&self) -> impl Iterator<Item = *mut usize> {
        self.map.stack_map(self.return_address).into_iter().flat_map(|map| map.roots(self.stack_pointer))
    }
}

impl fmt::Debug for Jit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Jit").field("target", &self.target.name()).field("cpu", &self.target.cpu()).finish()
    }
}
