//! Remembers yes-or-no answers that depend on the patterns alone, since passes ask the same few
//! questions over and over. A lost entry only costs time, so threads need no lock.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxBuildHasher;

use crate::rtl::Mode;

const ENTRIES: usize = 1024;

/// The kinds of question. None is 0, which marks an empty entry.
#[derive(Clone, Copy)]
pub(super) enum Question {
    Address = 1,
    Immediate,
    PostIncrement,
}

/// Each entry is a question, with the answer in its lowest bit.
#[derive(Clone)]
pub(super) struct Memo(Arc<[AtomicU64]>);

impl Default for Memo {
    fn default() -> Memo {
        Memo((0..ENTRIES).map(|_| AtomicU64::new(0)).collect())
    }
}

impl std::fmt::Debug for Memo {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Memo")
    }
}

impl Memo {
    /// The answer to a question about a mode, a small `detail` and a number.
    #[inline]
    pub(super) fn answer(
        &self,
        question: Question,
        mode: Mode,
        detail: u8,
        number: i64,
        work_out: impl FnOnce() -> bool,
    ) -> bool {
        let Ok(number) = i32::try_from(number) else { return work_out() };
        let key =
            u64::from(number as u32) << 32 | u64::from(u32::from_le_bytes([0, question as u8, mode as u8, detail]));
        let entry = &self.0[FxBuildHasher.hash_one(key) as usize % ENTRIES];
        let known = entry.load(Ordering::Relaxed);
        if known & !1 == key {
            return known & 1 != 0;
        }
        let answer = work_out();
        entry.store(key | u64::from(answer), Ordering::Relaxed);
        answer
    }
}
