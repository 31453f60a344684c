//! `string.h`, `ctype.h`, and numbers read from strings.

use super::{Answer, Call, Procedure, give};
use crate::interp::{Cause, Stop, Value};
use crate::rtl::Mode;

const ERANGE: i64 = 34;

pub(super) fn find(name: &str) -> Option<Procedure> {
    Some(match name {
        "memcpy" | "memmove" => |call| {
            let (to, from, size) = (call.bits(0)?, call.bits(1)?, call.bits(2)?);
            call.memory_mut().copy(to, from, size)?;
            call.work(size).and(give(to))
        },
        "memset" => |call| fill(call, call.bits(1)? as u8, call.bits(2)?),
        "bzero" => |call| fill(call, 0, call.bits(1)?),
        "memcmp" | "bcmp" => |call| {
            let size = call.bits(2)?;
            let order = compare(call.memory().read(call.bits(0)?, size)?, call.memory().read(call.bits(1)?, size)?);
            call.work(size).and(order)
        },
        "memchr" => |call| {
            let (start, size) = (call.bits(0)?, call.bits(2)?);
            let before = call.memory().read_until(start, call.bits(1)? as u8, size)?.len();
            found_at(call, Some(before).filter(|&before| (before as u64) < size))
        },
        "strlen" => |call| {
            let length = call.string(0)?.len() as u64;
            call.work(length).and(give(length))
        },
        "strnlen" => |call| give(prefix(call, 0, 1)?.len() as u64),
        "strcmp" | "strcoll" => |call| compare(call.string(0)?, call.string(1)?),
        "strncmp" => |call| compare(prefix(call, 0, 2)?, prefix(call, 1, 2)?),
        "strcasecmp" => |call| compare(&call.string(0)?.to_ascii_lowercase(), &call.string(1)?.to_ascii_lowercase()),
        "strncasecmp" => {
            |call| compare(&prefix(call, 0, 2)?.to_ascii_lowercase(), &prefix(call, 1, 2)?.to_ascii_lowercase())
        }
        "strcpy" => |call| put(call, 0, call.string(1)?.to_vec()).and(give(call.bits(0)?)),
        "stpcpy" => |call| give(put(call, 0, call.string(1)?.to_vec())?),
        "strcat" => |call| put(call, call.string(0)?.len(), call.string(1)?.to_vec()).and(give(call.bits(0)?)),
        "strncat" => |call| put(call, call.string(0)?.len(), prefix(call, 1, 2)?.to_vec()).and(give(call.bits(0)?)),
        "strncpy" => |call| {
            let (to, text) = (call.bits(0)?, prefix(call, 1, 2)?.to_vec());
            fill(call, 0, call.bits(2)?)?;
            call.memory_mut().write(to, &text)?;
            give(to)
        },
        "strdup" => |call| duplicate(call, call.string(0)?.to_vec()),
        "strndup" => |call| duplicate(call, prefix(call, 0, 1)?.to_vec()),
        "strchr" => |call| {
            let (text, wanted) = (call.string(0)?, call.bits(1)? as u8);
            found_at(call, text.iter().chain(&[0]).position(|&byte| byte == wanted))
        },
        "strrchr" => |call| {
            let (text, wanted) = (call.string(0)?, call.bits(1)? as u8);
            found_at(call, if wanted == 0 { Some(text.len()) } else { text.iter().rposition(|&byte| byte == wanted) })
        },
        "strstr" => |call| {
            let (text, wanted) = (call.string(0)?, call.string(1)?);
            found_at(call, (0..=text.len()).find(|&start| text[start..].starts_with(wanted)))
        },
        "strspn" => |call| give(span(call, true)? as u64),
        "strcspn" => |call| give(span(call, false)? as u64),
        "strpbrk" => |call| {
            let (before, length) = (span(call, false)?, call.string(0)?.len());
            found_at(call, (before < length).then_some(before))
        },
        "atoi" | "atol" | "atoll" => |call| give(signed(scan_integer(call.string(0)?, 10).0) as u64),
        "strtol" | "strtoll" | "__isoc23_strtol" | "__isoc23_strtoll" => |call| read_integer(call, true),
        "strtoul" | "strtoull" | "__isoc23_strtoul" | "__isoc23_strtoull" => |call| read_integer(call, false),
        "atof" => |call| give(scan_float::<f64>(call.string(0)?).0.to_bits()),
        "strtod" => |call| {
            let (value, length) = scan_float::<f64>(call.string(0)?);
            report_end(call, length).and(give(value.to_bits()))
        },
        "strtof" => |call| {
            let (value, length) = scan_float::<f32>(call.string(0)?);
            report_end(call, length).and(give(value.to_bits().into()))
        },
        "toupper" => |call| convert_case(call, u8::to_ascii_uppercase),
        "tolower" => |call| convert_case(call, u8::to_ascii_lowercase),
        "isalpha" => |call| classify(call, u8::is_ascii_alphabetic),
        "isdigit" => |call| classify(call, u8::is_ascii_digit),
        "isxdigit" => |call| classify(call, u8::is_ascii_hexdigit),
        "isalnum" => |call| classify(call, u8::is_ascii_alphanumeric),
        "isupper" => |call| classify(call, u8::is_ascii_uppercase),
        "islower" => |call| classify(call, u8::is_ascii_lowercase),
        "ispunct" => |call| classify(call, u8::is_ascii_punctuation),
        "iscntrl" => |call| classify(call, u8::is_ascii_control),
        "isgraph" => |call| classify(call, u8::is_ascii_graphic),
        "isprint" => |call| classify(call, is_printable),
        "isspace" => |call| classify(call, is_space),
        "__ctype_b_loc" => |call| character_table(call, 0, Mode::I16, class_bits),
        "__ctype_toupper_loc" => |call| character_table(call, 1, Mode::I32, |byte| byte.to_ascii_uppercase().into()),
        "__ctype_tolower_loc" => |call| character_table(call, 2, Mode::I32, |byte| byte.to_ascii_lowercase().into()),
        _ => return None,
    })
}

/// The string in one argument, cut to the length in another.
fn prefix<'a>(call: &'a Call<'_, '_>, string: usize, limit: usize) -> Result<&'a [u8], Cause> {
    call.memory().read_until(call.bits(string)?, 0, call.bits(limit)?)
}

fn fill(call: &mut Call<'_, '_>, byte: u8, size: u64) -> Answer {
    let to = call.bits(0)?;
    call.memory_mut().overwrite(to, size)?.fill(byte);
    call.work(size).and(give(to))
}

fn compare(left: &[u8], right: &[u8]) -> Answer {
    let mut pairs = left.iter().chain(&[0]).zip(right.iter().chain(&[0]));
    give(pairs.find(|(left, right)| left != right).map_or(0, |(&left, &right)| i64::from(left) - i64::from(right))
        as u64)
}

fn found_at(call: &Call<'_, '_>, offset: Option<usize>) -> Answer {
    let start = call.bits(0)?;
    give(offset.map_or(0, |offset| start + offset as u64))
}

/// Writes a string at an offset from the first argument, and returns the address of its terminator.
fn put(call: &mut Call<'_, '_>, offset: usize, mut text: Vec<u8>) -> Result<u64, Stop> {
    let to = call.bits(0)?.wrapping_add(offset as u64);
    text.push(0);
    call.memory_mut().write(to, &text)?;
    call.work((offset + text.len()) as u64).and(Ok(to + text.len() as u64 - 1))
}

fn duplicate(call: &mut Call<'_, '_>, mut text: Vec<u8>) -> Answer {
    text.push(0);
    let copy = call.allocate(text.len() as u64, 16)?;
    call.memory_mut().write(copy, &text)?;
    give(copy)
}

fn span(call: &Call<'_, '_>, inside: bool) -> Result<usize, Cause> {
    let set = call.string(1)?;
    Ok(call.string(0)?.iter().take_while(|byte| set.contains(byte) == inside).count())
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn is_printable(byte: &u8) -> bool {
    (b' '..=b'~').contains(byte)
}

fn classify(call: &Call<'_, '_>, test: fn(&u8) -> bool) -> Answer {
    give(u8::try_from(call.int(0)?).is_ok_and(|byte| test(&byte)).into())
}

fn convert_case(call: &Call<'_, '_>, convert: fn(&u8) -> u8) -> Answer {
    let character = call.int(0)?;
    give(u8::try_from(character).map_or(character as u64, |byte| convert(&byte).into()))
}

/// An entry of glibc's table of character classes.
fn class_bits(byte: u8) -> u64 {
    let tests: [fn(&u8) -> bool; 12] = [
        u8::is_ascii_uppercase,
        u8::is_ascii_lowercase,
        u8::is_ascii_alphabetic,
        u8::is_ascii_digit,
        u8::is_ascii_hexdigit,
        is_space,
        is_printable,
        u8::is_ascii_graphic,
        |byte| matches!(byte, b' ' | b'\t'),
        u8::is_ascii_control,
        u8::is_ascii_punctuation,
        u8::is_ascii_alphanumeric,
    ];
    tests.iter().enumerate().fold(0u16, |bits, (bit, test)| bits | u16::from(test(&byte)) << bit).swap_bytes().into()
}

/// The address of a pointer to entry 0 of a table for the characters from -128 to 255, which is
/// what glibc's `ctype.h` macros read.
fn character_table(call: &mut Call<'_, '_>, which: usize, mode: Mode, entry: fn(u8) -> u64) -> Answer {
    if let Some(address) = call.interpreter.state.library.character_tables[which] {
        return give(address);
    }
    let width = u64::from(mode.bytes());
    let address = call.allocate(8 + 384 * width, 8)?;
    let zero = address + 8 + 128 * width;
    call.store_pointer(address, zero)?;
    for character in -128..256i64 {
        let is_end_of_file = character == -1 && mode == Mode::I32;
        let value = Value::from_bits(mode, if is_end_of_file { u64::MAX } else { entry(character as u8) });
        call.memory_mut().store(zero.wrapping_add_signed(character * width as i64), value)?;
    }
    call.interpreter.state.library.character_tables[which] = Some(address);
    give(address)
}

fn signed(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// The integer at the start of the text, and how many bytes it takes.
fn scan_integer(text: &[u8], base: u32) -> (i128, usize) {
    let mut at = text.iter().take_while(|byte| is_space(byte)).count();
    let negative = text.get(at) == Some(&b'-');
    at += usize::from(matches!(text.get(at), Some(b'-' | b'+')));
    let base = match (base, &text[at..]) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => {
            at += 2;
            16
        }
        (0, [b'0', ..]) => 8,
        (0, _) => 10,
        (2..=36, _) => base,
        _ => return (0, 0),
    };
    let digits = text[at..].iter().map_while(|&byte| char::from(byte).to_digit(base));
    let (value, count) = digits.fold((0i128, 0), |(value, count), digit| {
        (value.saturating_mul(base.into()).saturating_add(digit.into()), count + 1)
    });
    (if negative { -value } else { value }, if count == 0 { 0 } else { at + count })
}

fn read_integer(call: &mut Call<'_, '_>, is_signed: bool) -> Answer {
    let (value, length) = scan_integer(call.string(0)?, call.bits(2)? as u32);
    let fits = if is_signed { i64::try_from(value).is_ok() } else { u64::try_from(value.abs()).is_ok() };
    if !fits {
        let errno = call.errno()?;
        call.memory_mut().store(errno, Value::int(Mode::I32, ERANGE))?;
    }
    report_end(call, length)?;
    give(if fits {
        value as u64
    } else if is_signed {
        signed(value) as u64
    } else {
        u64::MAX
    })
}

/// The decimal float at the start of the text, and how many bytes it takes.
fn scan_float<T: std::str::FromStr + Default>(text: &[u8]) -> (T, usize) {
    let start = text.iter().take_while(|byte| is_space(byte)).count();
    let word =
        text[start..].iter().take(1100).take_while(|&&byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    let parsed = |end: usize| Some((str::from_utf8(&text[start..end]).ok()?.parse().ok()?, end));
    (start..=start + word.count()).rev().find_map(parsed).unwrap_or_default()
}

/// Sets the `endptr` of `strtol` and its kin.
fn report_end(call: &mut Call<'_, '_>, length: usize) -> Result<(), Stop> {
    match call.bits(1)? {
        0 => Ok(()),
        at => Ok(call.store_pointer(at, call.bits(0)? + length as u64)?),
    }
}
