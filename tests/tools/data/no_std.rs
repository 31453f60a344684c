//! A crate without the standard library, whose IR has what rustc adds to plain loops.
#![no_std]
#![no_main]

use core::ffi::{c_char, c_int};
use core::hint::black_box;

#[link(name = "c")]
unsafe extern "C" {
    fn printf(format: *const c_char, ...) -> c_int;
    fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { abort() }
}

#[derive(Clone, Copy)]
enum Step {
    Add(u8),
    Scale(f32),
    Stop,
}

#[inline(never)]
fn dot(left: &[i32], right: &[i32]) -> Option<i64> {
    left.iter().zip(right).try_fold(0i64, |sum, (&a, &b)| sum.checked_add(i64::from(a) * i64::from(b)))
}

#[inline(never)]
fn blur(out: &mut [u8], pixels: &[u8], width: usize) {
    for index in width..pixels.len() - width {
        out[index] = (pixels[index - width] / 2).saturating_add(pixels[index + width]);
    }
}

#[inline(never)]
fn follow(steps: &[Step]) -> (u8, bool) {
    let mut level = 1u8;
    for step in steps {
        match *step {
            Step::Add(amount) => level = level.wrapping_add(amount).rotate_left(1),
            Step::Scale(factor) => level = (f32::from(level) * factor).max(2.0) as u8,
            Step::Stop => return (level, true),
        }
    }
    (level, false)
}

#[inline(never)]
fn power(base: u128, count: u32) -> u64 {
    let product = (0..count).fold(1u128, |product, _| product.checked_mul(base).unwrap_or(product % 1_000_003));
    (product >> 40) as u64 ^ product.cmp(&base) as u64
}

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    let (mut numbers, mut pixels, mut out) = ([0; 40], [0; 40], [0; 40]);
    for index in 0..40 {
        numbers[index] = black_box(index as i32 * 1001 - 7000);
        pixels[index] = (index * 37) as u8;
    }
    blur(&mut out, &pixels, black_box(8));
    let brightness: u32 = out.iter().map(|&pixel| u32::from(pixel)).sum();
    let (level, stopped) = follow(black_box(&[Step::Add(9), Step::Scale(40.0), Step::Add(3), Step::Stop]));
    let sum = dot(&numbers, &numbers[3..]).unwrap_or(-1);
    let format = c"%lld %u %d %d %llx\n".as_ptr();
    unsafe { printf(format, sum, brightness, c_int::from(level), c_int::from(stopped), power(black_box(987_654_321), 11)) };
    0
}
