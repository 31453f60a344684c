//! What the triple and the data layout say about the machine that the IR was made for.

use super::fault::quoted;
use super::{Fault, Result};
use crate::rtl::{Features, Mode};

const RETARGET: &str = "compile for x86_64, aarch64, riscv64 or i386 Linux, as with `clang --target=x86_64-linux-gnu`";

#[derive(Clone, Copy, Debug)]
pub(super) struct Machine {
    /// The name of the target, if there is a triple.
    pub name: Option<&'static str>,
    pub pointer: Mode,
    pub va_list_size: u64,
    /// The system keeps AArch64's `x18` for itself.
    reserves_x18: bool,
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
            reserves_x18: false,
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
            "aarch64" | "arm64" => {
                let reserves_x18 = ["android", "fuchsia", "ohos"].iter().any(|system| triple.contains(system));
                Machine { name: Some("aarch64"), va_list_size: 32, reserves_x18, ..base }
            }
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

    /// Whether we make code for it, and do not just optimise and interpret.
    pub fn has_backend(&self) -> bool {
        self.name != Some("i386")
    }

    pub fn has_x87(&self) -> bool {
        matches!(self.name, None | Some("x86_64" | "i386"))
    }

    pub fn has_prefetch(&self, features: &Features) -> bool {
        self.has_backend() && (self.name != Some("riscv64") || features.get("zicbop") == Some(true))
    }

    /// What a list of features means without saying so.
    pub fn implied_features(&self, listed: &Features) -> Vec<&'static str> {
        // With `+64bit`, clang's list for RISC-V is complete: older versions name nothing that is off.
        if self.name == Some("riscv64") && listed.get("64bit") == Some(true) {
            return ["-m", "-d", "-c"].into_iter().filter(|entry| listed.get(&entry[1..]).is_none()).collect();
        }
        if self.reserves_x18 { vec!["+reserve-x18"] } else { Vec::new() }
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
