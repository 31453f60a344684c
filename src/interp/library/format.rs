//! The conversions of `printf`.

use crate::interp::varargs::Layout;
use crate::interp::{Cause, Memory, Stop, Value};
use crate::rtl::Mode;

/// The longest text that one call may make.
const LONGEST: usize = 1 << 26;
/// No double has a digit but 0 this far after its point.
const MOST_DIGITS: usize = 1100;

/// Where the values come from.
pub(super) enum Arguments<'a> {
    Values(std::slice::Iter<'a, Value>),
    /// From this address on.
    List(Layout, u64),
}

impl Arguments<'_> {
    fn next(&mut self, mode: Mode, memory: &Memory) -> Result<u64, Cause> {
        let value = match self {
            Arguments::Values(values) => *values.next().ok_or(Cause::Other("`printf` has too few arguments"))?,
            Arguments::List(layout, next) => {
                let address = layout.align(*next, mode);
                *next = address.wrapping_add(mode.bytes().into());
                memory.load(address, mode)?
            }
        };
        Ok(value.bits().ok_or(Cause::Poison("a value to print"))? & mode.mask())
    }
}

/// What stands between `%` and the conversion's letter.
#[derive(Default)]
struct Spec {
    left: bool,
    zeros: bool,
    alternate: bool,
    /// What a number that is not negative starts with.
    plus: &'static str,
    width: usize,
    precision: Option<usize>,
}

struct Formatter<'a, 'b> {
    rest: &'a [u8],
    arguments: Arguments<'b>,
    pointer: Mode,
    memory: &'a mut Memory,
    out: Vec<u8>,
}

pub(super) fn format(
    template: &[u8],
    arguments: Arguments<'_>,
    pointer: Mode,
    memory: &mut Memory,
) -> Result<Vec<u8>, Stop> {
    let mut formatter = Formatter { rest: template, arguments, pointer, memory, out: Vec::new() };
    while let Some(&byte) = formatter.rest.split_off_first() {
        if byte == b'%' {
            formatter.conversion()?;
        } else {
            formatter.out.push(byte);
        }
    }
    Ok(formatter.out)
}

impl Formatter<'_, '_> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn argument(&mut self, mode: Mode) -> Result<u64, Cause> {
        self.arguments.next(mode, self.memory)
    }

    /// A width or a precision.
    fn count(&mut self) -> Result<i64, Cause> {
        if self.eat("*") {
            return Ok((self.argument(Mode::I32)? as i32).into());
        }
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        Ok(digits.iter().fold(0, |count, digit| (count * 10 + i64::from(digit - b'0')).min(i32::MAX.into())))
    }

    fn spec(&mut self) -> Result<Spec, Cause> {
        let mut spec = Spec::default();
        loop {
            match self.rest.first() {
                Some(b'-') => spec.left = true,
                Some(b'0') => spec.zeros = true,
                Some(b'#') => spec.alternate = true,
                Some(b'+') => spec.plus = "+",
                Some(b' ') if spec.plus.is_empty() => spec.plus = " ",
                Some(b' ' | b'\'') => {}
                _ => break,
            }
            self.rest = &self.rest[1..];
        }
        let width = self.count()?;
        spec.left |= width < 0;
        spec.width = width.unsigned_abs() as usize;
        if self.eat(".") {
            spec.precision = self.count()?.try_into().ok();
        }
        Ok(spec)
    }

    fn conversion(&mut self) -> Result<(), Stop> {
        let mut spec = self.spec()?;
        let pointer = self.pointer;
        let sizes = [("hh", Mode::I8), ("h", Mode::I16), ("ll", Mode::I64), ("j", Mode::I64), ("q", Mode::I64)];
        let mut sizes = sizes.into_iter().chain(["l", "z", "t"].map(|name| (name, pointer)));
        let mode = sizes.find(|(name, _)| self.eat(name)).map_or(Mode::I32, |(_, mode)| mode);
        let letter = self.rest.split_off_first().copied().unwrap_or(0);
        let digits = if letter == b's' { 0 } else { spec.precision.unwrap_or(0) };
        if self.out.len().saturating_add(spec.width.max(digits)) > LONGEST {
            return Err(Stop::OutOfMemory);
        }
        match letter {
            b'%' => self.out.push(b'%'),
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' => {
                let bits = self.argument(mode.max(Mode::I32))? & mode.mask();
                self.integer(spec, letter, mode, bits);
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                let value = f64::from_bits(self.argument(Mode::F64)?);
                self.float(spec, letter, value);
            }
            b'c' => {
                let byte = self.argument(Mode::I32)? as u8;
                self.pad(&Spec { zeros: false, ..spec }, "", &[byte]);
            }
            b's' => {
                let limit = spec.precision.map_or(u64::MAX, |limit| limit as u64);
                let text = match self.argument(pointer)? {
                    0 => if limit < 6 { &b""[..] } else { b"(null)" }.to_vec(),
                    address => self.memory.read_until(address, 0, limit)?.to_vec(),
                };
                self.pad(&Spec { zeros: false, ..spec }, "", &text);
            }
            b'p' => match self.argument(pointer)? {
                0 => self.pad(&Spec { zeros: false, ..spec }, "", b"(nil)"),
                address => {
                    spec.alternate = true;
                    self.integer(spec, b'x', pointer, address);
                }
            },
            b'n' => {
                let address = self.argument(pointer)?;
                self.memory.store(address, Value::int(mode, self.out.len() as i64))?;
            }
            b'L' => return Err(Cause::Other("the interpreter cannot print a `long double`, which is asked for").into()),
            _ => return Err(Cause::Other("`printf` has a conversion that the interpreter does not know").into()),
        }
        Ok(())
    }

    fn pad(&mut self, spec: &Spec, prefix: &str, body: &[u8]) {
        let room = spec.width.saturating_sub(prefix.len() + body.len());
        let fill = |byte: u8, wanted: bool| std::iter::repeat_n(byte, if wanted { room } else { 0 });
        self.out.extend(fill(b' ', !spec.left && !spec.zeros));
        self.out.extend(prefix.bytes().chain(fill(b'0', !spec.left && spec.zeros)));
        self.out.extend(body.iter().copied().chain(fill(b' ', spec.left)));
    }

    fn integer(&mut self, mut spec: Spec, letter: u8, mode: Mode, bits: u64) {
        let signed = mode.wrap(bits as i64);
        let marked = |prefix| if spec.alternate && bits != 0 { prefix } else { "" };
        let (prefix, digits) = match letter {
            b'd' | b'i' => (if signed < 0 { "-" } else { spec.plus }, signed.unsigned_abs().to_string()),
            b'o' => ("", format!("{bits:o}")),
            b'x' => (marked("0x"), format!("{bits:x}")),
            b'X' => (marked("0X"), format!("{bits:X}")),
            b'b' => (marked("0b"), format!("{bits:b}")),
            _ => ("", bits.to_string()),
        };
        let digits = digits.trim_start_matches('0');
        let leading = spec.precision.unwrap_or(1).saturating_sub(digits.len());
        let leading = leading.max((letter == b'o' && spec.alternate).into());
        spec.zeros &= spec.precision.is_none();
        self.pad(&spec, prefix, ("0".repeat(leading) + digits).as_bytes());
    }

    fn float(&mut self, mut spec: Spec, letter: u8, value: f64) {
        let mut prefix = if value.is_sign_negative() { "-" } else { spec.plus }.to_owned();
        let (value, precision) = (value.abs(), spec.precision.unwrap_or(6));
        spec.zeros &= value.is_finite();
        let (mut digits, exponent) = match letter.to_ascii_lowercase() {
            _ if value.is_nan() => ("nan".to_owned(), String::new()),
            _ if value.is_infinite() => ("inf".to_owned(), String::new()),
            b'f' => (fixed(value, precision), String::new()),
            b'e' => with_exponent(scientific(value, precision)),
            b'g' => general(value, precision.max(1), spec.alternate),
            _ => {
                prefix += "0x";
                hexadecimal(value, spec.precision)
            }
        };
        if spec.alternate && value.is_finite() && !digits.contains('.') {
            digits.push('.');
        }
        digits += &exponent;
        if letter.is_ascii_uppercase() {
            prefix.make_ascii_uppercase();
            digits.make_ascii_uppercase();
        }
        self.pad(&spec, &prefix, digits.as_bytes());
    }
}

fn fixed(value: f64, precision: usize) -> String {
    format!("{value:.*}{}", precision.min(MOST_DIGITS), "0".repeat(precision.saturating_sub(MOST_DIGITS)))
}

/// The digits and the decimal exponent.
fn scientific(value: f64, precision: usize) -> (String, i64) {
    let text = format!("{value:.*e}", precision.min(MOST_DIGITS));
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned() + &"0".repeat(precision.saturating_sub(MOST_DIGITS)), exponent.parse().unwrap_or(0))
}

fn with_exponent((digits, exponent): (String, i64)) -> (String, String) {
    (digits, format!("e{exponent:+03}"))
}

fn general(value: f64, significant: usize, keep_zeros: bool) -> (String, String) {
    let (digits, exponent) = scientific(value, significant - 1);
    let (digits, suffix) = if (-4..significant as i64).contains(&exponent) {
        (fixed(value, (significant as i64 - 1 - exponent) as usize), String::new())
    } else {
        with_exponent((digits, exponent))
    };
    (if keep_zeros { digits } else { without_trailing_zeros(digits) }, suffix)
}

fn without_trailing_zeros(digits: String) -> String {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').to_owned() } else { digits }
}

fn hexadecimal(value: f64, precision: Option<usize>) -> (String, String) {
    const PLACES: usize = 13;
    let (biased, fraction) = ((value.to_bits() >> 52) as i64, value.to_bits() & ((1 << 52) - 1));
    let exponent = if value == 0.0 { 0 } else { biased.max(1) - 1023 };
    let mut mantissa = fraction | u64::from(biased != 0) << 52;
    let places = precision.unwrap_or(PLACES);
    if places < PLACES {
        let dropped = 4 * (PLACES - places);
        // To the nearest, and to even from halfway.
        mantissa += (1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1);
    }
    let mut digits = format!("{mantissa:014x}")[..=places.min(PLACES)].to_owned();
    digits += &"0".repeat(places.saturating_sub(PLACES));
    if places > 0 {
        digits.insert(1, '.');
    }
    (if precision.is_some() { digits } else { without_trailing_zeros(digits) }, format!("p{exponent:+}"))
}
