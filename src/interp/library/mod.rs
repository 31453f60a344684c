//! The common functions of the C library, as glibc has them in the "C" locale.

mod format;
mod maths;
mod search;
mod stdio;
mod strings;

pub(super) use search::Search;
pub(super) use stdio::stream_handle;

use super::memory::Area;
use super::{Cause, Interpreter, Memory, Stop, Stream, Value};
use crate::rtl::Mode;

/// Sizes from here on can never be had, so asking for one gives a null pointer and no limit is at fault.
const IMPOSSIBLE_SIZE: u64 = 1 << 47;

type Answer = Result<Reply, Stop>;
type Procedure = fn(&mut Call<'_, '_>) -> Answer;

/// A function of the library.
#[derive(Clone, Copy)]
pub(super) enum Routine {
    Procedure(Procedure),
    Maths(maths::Formula, Mode),
}

/// What a library function asks of the interpreter.
pub(super) enum Reply {
    /// To return these results.
    Bits([u64; 2]),
    Poison,
    Search(Box<Search>),
    SetJump(u64),
    LongJump(u64, i32),
}

/// What the library remembers between calls.
#[derive(Default)]
pub(super) struct Private {
    /// The addresses of functions, the first to run last.
    pub(super) at_exit: Vec<u64>,
    errno: Option<u64>,
    character_tables: [Option<u64>; 3],
}

/// One call of a library function.
pub(super) struct Call<'a, 'module> {
    interpreter: &'a mut Interpreter<'module>,
    arguments: &'a [Value],
}

fn give(bits: u64) -> Answer {
    Ok(Reply::Bits([bits, 0]))
}

/// The function with this name.
pub(super) fn find(name: &str) -> Option<Routine> {
    let procedure = general(name).or_else(|| strings::find(name)).or_else(|| stdio::find(name));
    procedure.map(Routine::Procedure).or_else(|| maths::find(name))
}

pub(super) fn call(routine: Routine, interpreter: &mut Interpreter<'_>, arguments: &[Value]) -> Answer {
    let mut call = Call { interpreter, arguments };
    match routine {
        Routine::Procedure(procedure) => procedure(&mut call),
        Routine::Maths(formula, mode) => formula.apply(mode, &mut call),
    }
}

fn general(name: &str) -> Option<Procedure> {
    Some(match name {
        "malloc" => |call| give(call.allocate(call.bits(0)?, 16)?),
        "calloc" => calloc,
        "realloc" => realloc,
        "aligned_alloc" | "memalign" => |call| give(call.allocate(call.bits(1)?, call.bits(0)?)?),
        "posix_memalign" => |call| {
            let address = call.allocate(call.bits(2)?, call.bits(1)?)?;
            call.store_pointer(call.bits(0)?, address)?;
            give(if address == 0 { 12 } else { 0 })
        },
        "free" => |call| call.free(call.bits(0)?).and(give(0)),
        "exit" => |call| Err(Stop::Exit(call.int(0)? as i32)),
        "_exit" | "_Exit" => |call| {
            call.interpreter.state.library.at_exit.clear();
            Err(Stop::Exit(call.int(0)? as i32))
        },
        "abort" => |_| Err(Stop::Abort),
        "__assert_fail" => |call| {
            let message = [b"assertion failed: ", call.string(0)?, b"\n"].concat();
            call.interpreter.write(Stream::Error, &message).and(Err(Stop::Abort))
        },
        "atexit" => |call| {
            let handler = call.bits(0)?;
            call.memory_mut().charge(8)?;
            call.interpreter.state.library.at_exit.push(handler);
            give(0)
        },
        "__errno_location" => |call| give(call.errno()?),
        "getenv" => |_| give(0),
        "setjmp" | "_setjmp" | "__sigsetjmp" | "sigsetjmp" => |call| Ok(Reply::SetJump(call.bits(0)?)),
        "longjmp" | "_longjmp" | "siglongjmp" => |call| Ok(Reply::LongJump(call.bits(0)?, call.int(1)? as i32)),
        "qsort" => search::qsort,
        "bsearch" => search::bsearch,
        _ => return None,
    })
}

fn calloc(call: &mut Call<'_, '_>) -> Answer {
    let size = call.bits(0)?.saturating_mul(call.bits(1)?);
    let address = call.allocate(size, 16)?;
    if address != 0 {
        call.memory_mut().overwrite(address, size)?.fill(0);
    }
    give(address)
}

fn realloc(call: &mut Call<'_, '_>) -> Answer {
    let (old, size) = (call.bits(0)?, call.bits(1)?);
    let kept = if old == 0 { 0 } else { call.memory().heap_size(old)?.min(size) };
    let new = if old != 0 && size == 0 { 0 } else { call.allocate(size, 16)? };
    if new != 0 || size == 0 {
        call.memory_mut().copy(new, old, kept)?;
        call.free(old)?;
    }
    give(new)
}

impl Call<'_, '_> {
    fn memory(&self) -> &Memory {
        &self.interpreter.state.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.interpreter.state.memory
    }

    /// Uses fuel for work on so many bytes.
    fn work(&mut self, bytes: u64) -> Result<(), Stop> {
        self.interpreter.state.burn(bytes / 64)
    }

    fn argument(&self, index: usize) -> Result<Value, Cause> {
        self.arguments.get(index).copied().ok_or(Cause::Other("a call has too few arguments"))
    }

    fn bits(&self, index: usize) -> Result<u64, Cause> {
        self.argument(index)?.bits().ok_or(Cause::Poison("an argument of a library function"))
    }

    fn int(&self, index: usize) -> Result<i64, Cause> {
        Ok(self.argument(index)?.mode().wrap(self.bits(index)? as i64))
    }

    fn string(&self, index: usize) -> Result<&[u8], Cause> {
        self.memory().read_string(self.bits(index)?)
    }

    fn store_pointer(&mut self, at: u64, pointer: u64) -> Result<(), Cause> {
        let value = Value::from_bits(self.interpreter.state.pointer_mode, pointer);
        self.memory_mut().store(at, value)
    }

    fn allocate(&mut self, size: u64, align: u64) -> Result<u64, Stop> {
        match u32::try_from(align) {
            Ok(align) if size < IMPOSSIBLE_SIZE && align.is_power_of_two() => {
                let address = self.memory_mut().add(Area::Heap, size, align)?;
                self.work(size).and(Ok(address))
            }
            _ => Ok(0),
        }
    }

    fn free(&mut self, address: u64) -> Result<(), Stop> {
        if address == 0 { Ok(()) } else { Ok(self.memory_mut().free(address)?) }
    }

    /// The address of `errno`.
    fn errno(&mut self) -> Result<u64, Stop> {
        let state = &mut self.interpreter.state;
        let address = state.library.errno.map_or_else(|| state.memory.add(Area::Data, 4, 4), Ok)?;
        Ok(*state.library.errno.insert(address))
    }
}
