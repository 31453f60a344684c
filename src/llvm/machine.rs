//! What the triple and the data layout say about the machine that the IR was made for.

use super::fault::quoted;
use super::{Fault, Result};
use crate::rtl::Mode;

const RETARGET: &str = "compile for x86_64, aarch64, riscv64 or i386 Linux, as with `clang --target=x86_64-linux-gnu`";

#[derive(Clone, Copy, Debug)]
pub(super) struct Machine {
    /// The name of the target, if there is a triple.
    pub name: Option<&'static str>,
    pub pointer: Mode,
    pub va_list_size: u64,
    i64_align: u32,
    i128_align: u32,
    f64_align: u32,
    f80_align: u32,
}

impl Default for Machine {
    fn default() -> Machine {
        Machine {
            name: None,
            pointer: Mode::I64,
            va_list_size: 24,
            i64_align: 8,
            i128_align: 16,
            f64_align: 8,
            f80_align: 16,
        }
    }
}

impl Machine {
    pub fn new(triple: Option<&str>, layout: Option<&str>) -> Result<Machine> {
        let mut machine = triple.map_or(Ok(Machine::default()), Machine::from_triple)?;
        if let Some(layout) = layout.filter(|layout| !layout.is_empty()) {
            machine.apply_layout(layout)?;
        }
        Ok(machine)
    }

    fn from_triple(triple: &str) -> Result<Machine> {
        let refusal = || Fault::unsupported(format_args!("the target {}", quoted(triple)), RETARGET);
        // These systems pass arguments and lay out `va_list` in their own ways.
        if ["windows", "mingw", "cygwin", "uefi", "apple", "darwin"].iter().any(|system| triple.contains(system)) {
            return Err(refusal());
        }
        let base = Machine::default();
        Ok(match triple.split('-').next().unwrap_or_default() {
            "x86_64" | "amd64" => Machine { name: Some("x86_64"), ..base },
            "aarch64" | "arm64" => Machine { name: Some("aarch64"), va_list_size: 32, ..base },
            "riscv64" | "riscv64gc" => Machine { name: Some("riscv64"), va_list_size: 8, ..base },
            "i386" | "i486" | "i586" | "i686" => Machine {
                name: Some("i386"),
                pointer: Mode::I32,
                va_list_size: 4,
                i64_align: 4,
                f64_align: 4,
                f80_align: 4,
                ..base
            },
            _ => return Err(refusal()),
        })
    }

    fn apply_layout(&mut self, layout: &str) -> Result<()> {
        // LLVM's own defaults, for what the string leaves out.
        let (mut pointer_bits, mut i128_align) = (64, None);
        (self.i64_align, self.f64_align) = (4, 8);
        for entry in layout.split('-') {
            let mut fields = entry.split(':');
            let (key, bits) = (fields.next(), fields.next().and_then(|bits| bits.parse::<u32>().ok()));
            match (key, bits.filter(|&bits| bits >= 8 && bits.is_power_of_two())) {
                (Some("E"), _) => return Err(Fault::unsupported("a big-endian data layout", RETARGET)),
                (Some("p" | "p0"), Some(bits)) => pointer_bits = bits,
                (Some("i64"), Some(bits)) => self.i64_align = bits / 8,
                (Some("i128"), Some(bits)) => i128_align = Some(bits / 8),
                (Some("f64"), Some(bits)) => self.f64_align = bits / 8,
                (Some("f80"), Some(bits)) => self.f80_align = bits / 8,
                _ => {}
            }
        }
        self.i128_align = i128_align.unwrap_or(self.i64_align);
        if pointer_bits != self.pointer.bits() {
            return Err(Fault::unsupported(format_args!("a {pointer_bits}-bit pointer on this target"), RETARGET));
        }
        Ok(())
    }

    pub fn int_align(&self, bits: u32) -> u32 {
        match bits {
            ..=32 => bits.div_ceil(8).next_power_of_two(),
            33..=64 => self.i64_align,
            _ => self.i128_align,
        }
    }

    pub fn float_align(&self, bits: u32) -> u32 {
        match bits {
            64 => self.f64_align,
            80 => self.f80_align,
            _ => bits / 8,
        }
    }
}
