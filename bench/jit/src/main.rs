//! Times loophoist's JIT beside Cranelift's, from the builder to callable code, and then times that code.
//!
//! `cargo run --release` prints the table. `cargo run -- NAME` prints the RTL of one function.

mod cranelift;
mod kernels;
mod ours;

use std::time::{Duration, Instant};

use loophoist::jit::{Code, Jit};
use loophoist::pipeline::Level;

use crate::cranelift::Cranelift;
use crate::kernels::{Kernel, Type};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Entry = unsafe extern "C" fn(*mut u8, *mut u8, *mut u8, i64) -> i64;

/// Cranelift, and then our level.
const CONTENDERS: [Option<Level>; 3] = [None, Some(Level::O1), Some(Level::O2)];
/// In each round every contender takes a turn. The median counts.
const ROUNDS: usize = 201;
const CALLS_PER_TURN: u32 = 50;
const BUFFER_BYTES: usize = 10_000;

extern "C" fn out_of_bounds(index: i64, length: i64) -> ! {
    panic!("index {index} is outside an array of {length}");
}

struct Compilers {
    cranelift: Cranelift,
    jit: Jit,
    /// Neither compiler frees anything while it is timed.
    kept: Vec<Code>,
}

impl Compilers {
    fn compile(&mut self, contender: Option<Level>, kernel: Kernel) -> Result<Entry> {
        let address = match contender {
            None => self.cranelift.compile(kernel)?,
            Some(level) => {
                let code = self.jit.add(ours::module(kernel), level)?;
                let address = code.address(kernel.name())?;
                self.kept.push(code);
                address
            }
        };
        // SAFETY: every kernel has this signature.
        Ok(unsafe { std::mem::transmute::<*const u8, Entry>(address) })
    }
}

#[derive(Clone, PartialEq)]
#[repr(align(64))]
struct Buffers([[u8; BUFFER_BYTES]; 3]);

impl Buffers {
    fn new(kernel: Kernel) -> Box<Buffers> {
        let (mut buffers, mut state) = (Box::new(Buffers([[0; BUFFER_BYTES]; 3])), 1u64);
        for buffer in &mut buffers.0 {
            for element in buffer.chunks_exact_mut(kernel.element().bytes() as usize) {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                let random = state >> 40;
                let bits = match kernel.element() {
                    Type::F32 => (random as f32 / 1e7).to_bits().into(),
                    Type::F64 => (random as f64 / 1e7).to_bits(),
                    _ => random,
                };
                element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
            }
            if kernel == Kernel::Smooth {
                buffer[..8].copy_from_slice(&(kernel.count() + 2).to_le_bytes());
            }
        }
        buffers
    }

    fn call(&mut self, entry: Entry, count: i64) -> i64 {
        let [a, b, c] = self.0.each_mut().map(|buffer| buffer.as_mut_ptr());
        // SAFETY: the buffers hold what each kernel touches for counts up to its own.
        unsafe { entry(a, b, c, count) }
    }
}

/// The median time of each contender's turn, in microseconds. They take turns at going first.
fn medians(mut turn: impl FnMut(usize) -> Result<()>) -> Result<[f64; 3]> {
    let mut times: [Vec<Duration>; 3] = Default::default();
    for round in 0..ROUNDS {
        for contender in (0..3).map(|place| (place + round) % 3) {
            let start = Instant::now();
            turn(contender)?;
            times[contender].push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() * 1e6))
}

/// The times to compile, and the times of one call.
fn measure(compilers: &mut Compilers, kernel: Kernel) -> Result<[[f64; 3]; 2]> {
    let mut entries = Vec::new();
    for contender in CONTENDERS {
        entries.push(compilers.compile(contender, kernel)?);
    }
    let mut buffers = Buffers::new(kernel);
    for count in (0..34).chain([kernel.count()]) {
        let outcome = |entry| {
            let mut buffers = buffers.clone();
            (buffers.call(entry, count), buffers)
        };
        if entries[1..].iter().any(|&entry| outcome(entry) != outcome(entries[0])) {
            return Err(format!("the results of `{}` differ for n = {count}", kernel.name()).into());
        }
    }
    let compiling = medians(|contender| compilers.compile(CONTENDERS[contender], kernel).map(drop))?;
    let running = medians(|contender| {
        (0..CALLS_PER_TURN).for_each(|_| _ = buffers.call(entries[contender], kernel.count()));
        Ok(())
    })?;
    Ok([compiling, running.map(|time| time / f64::from(CALLS_PER_TURN))])
}

fn print_table(title: &str, rows: &[[f64; 3]]) {
    println!("{title:<16}{:>10}{:>10}{:>10}{:>12}{:>12}", "Cranelift", "-O1", "-O2", "-O1 ratio", "-O2 ratio");
    for (kernel, [theirs, first, second]) in Kernel::ALL.iter().zip(rows) {
        let (name, ratios) = (kernel.name(), [first / theirs, second / theirs]);
        println!("{name:<16}{theirs:>10.2}{first:>10.2}{second:>10.2}{:>12.2}{:>12.2}", ratios[0], ratios[1]);
    }
    let ratios = [1, 2].map(|contender| rows.iter().map(move |row| row[contender] / row[0]));
    let means = ratios.clone().map(|ratios| ratios.product::<f64>().powf(1.0 / rows.len() as f64));
    let worst = ratios.map(|ratios| ratios.fold(0.0, f64::max));
    for (name, [first, second]) in [("geometric mean", means), ("worst", worst)] {
        println!("{name:<46}{first:>12.2}{second:>12.2}");
    }
    println!();
}

fn main() -> Result<()> {
    if let Some(name) = std::env::args().nth(1) {
        let kernel = Kernel::ALL.into_iter().find(|kernel| kernel.name() == name);
        let names = Kernel::ALL.map(Kernel::name).join(", ");
        print!("{}", ours::module(kernel.ok_or(format!("the functions are {names}"))?));
        return Ok(());
    }
    let jit = Jit::new()?;
    jit.bind("out_of_bounds", out_of_bounds as *const u8);
    let mut compilers = Compilers { cranelift: Cranelift::new()?, jit, kept: Vec::new() };
    let (mut compiling, mut running) = (Vec::new(), Vec::new());
    for kernel in Kernel::ALL {
        let [to_compile, to_run] = measure(&mut compilers, kernel)?;
        compiling.push(to_compile);
        running.push(to_run);
    }
    print_table("compile, in µs", &compiling);
    print_table("run, in µs", &running);
    println!("The results agree.");
    Ok(())
}
