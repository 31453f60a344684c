//! Output to the standard streams and to strings.

use super::format::{Arguments, format};
use super::{Answer, Call, Procedure, give};
use crate::interp::varargs::Layout;
use crate::interp::{CODE_START, Cause, Stop, Stream};

/// The values of the `FILE` pointers. They point to no object.
const STDOUT: u64 = CODE_START - 0x100;
const STDERR: u64 = CODE_START - 0x200;

/// The value of the library's datum with this name, if it is a stream.
pub(in crate::interp) fn stream_handle(name: &str) -> Option<u64> {
    match name {
        "stdout" => Some(STDOUT),
        "stderr" => Some(STDERR),
        _ => None,
    }
}

pub(super) fn find(name: &str) -> Option<Procedure> {
    Some(match name {
        "printf" => |call| print(call, Stream::Out, 0, false),
        "vprintf" => |call| print(call, Stream::Out, 0, true),
        "fprintf" => |call| print(call, stream(call, 0)?, 1, false),
        "vfprintf" => |call| print(call, stream(call, 0)?, 1, true),
        "sprintf" => |call| print_to_string(call, u64::MAX, 1, false),
        "vsprintf" => |call| print_to_string(call, u64::MAX, 1, true),
        "snprintf" => |call| print_to_string(call, call.bits(1)?, 2, false),
        "vsnprintf" => |call| print_to_string(call, call.bits(1)?, 2, true),
        "puts" => |call| send(call, Stream::Out, [call.string(0)?, b"\n"].concat()),
        "fputs" => |call| send(call, stream(call, 1)?, call.string(0)?.to_vec()),
        "putchar" | "putchar_unlocked" => |call| put_character(call, Stream::Out),
        "putc" | "fputc" | "putc_unlocked" | "fputc_unlocked" => |call| put_character(call, stream(call, 1)?),
        "fwrite" => |call| {
            let (size, count) = (call.bits(1)?, call.bits(2)?);
            let bytes = call.memory().read(call.bits(0)?, size.saturating_mul(count))?.to_vec();
            send(call, stream(call, 3)?, bytes).and(give(if size == 0 { 0 } else { count }))
        },
        "write" => |call| {
            let stream = match call.int(0)? {
                1 => Stream::Out,
                2 => Stream::Error,
                _ => return give(u64::MAX),
            };
            send(call, stream, call.memory().read(call.bits(1)?, call.bits(2)?)?.to_vec())
        },
        "fflush" => |call| call.interpreter.flush().and(give(0)),
        "setbuf" | "setvbuf" | "ferror" => |_| give(0),
        _ => return None,
    })
}

fn stream(call: &Call<'_, '_>, index: usize) -> Result<Stream, Cause> {
    match call.bits(index)? {
        STDOUT => Ok(Stream::Out),
        STDERR => Ok(Stream::Error),
        _ => Err(Cause::Other("output to a stream that is neither `stdout` nor `stderr`")),
    }
}

fn send(call: &mut Call<'_, '_>, stream: Stream, bytes: Vec<u8>) -> Answer {
    call.interpreter.write(stream, &bytes).and(give(bytes.len() as u64))
}

fn put_character(call: &mut Call<'_, '_>, stream: Stream) -> Answer {
    let byte = call.bits(0)? as u8;
    call.interpreter.write(stream, &[byte]).and(give(byte.into()))
}

/// Formats by the argument at `index`, with the arguments after it or the `va_list` after it.
fn formatted(call: &mut Call<'_, '_>, index: usize, from_list: bool) -> Result<Vec<u8>, Stop> {
    let template = call.string(index)?.to_vec();
    let layout = Layout::of(call.interpreter.target);
    let arguments = if from_list {
        Arguments::List(layout, layout.next_argument(call.memory(), call.bits(index + 1)?)?)
    } else {
        Arguments::Values(call.arguments[index + 1..].iter())
    };
    let state = &mut call.interpreter.state;
    format(&template, arguments, state.pointer_mode, &mut state.memory)
}

fn print(call: &mut Call<'_, '_>, stream: Stream, index: usize, from_list: bool) -> Answer {
    let text = formatted(call, index, from_list)?;
    send(call, stream, text)
}

fn print_to_string(call: &mut Call<'_, '_>, room: u64, index: usize, from_list: bool) -> Answer {
    let mut text = formatted(call, index, from_list)?;
    let (to, length) = (call.bits(0)?, text.len() as u64);
    if room > 0 {
        text.truncate(length.min(room - 1) as usize);
        text.push(0);
        call.memory_mut().write(to, &text)?;
    }
    call.work(length).and(give(length))
}
