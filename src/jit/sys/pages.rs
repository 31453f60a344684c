//! Memory that is first writable and then executable, and never both.

use std::ffi::c_int;
use std::io;
use std::ops::Range;

use memmap2::{MmapMut, MmapRaw};

unsafe extern "C" {
    fn __register_frame(table: *const u8);
    fn __deregister_frame(table: *const u8);
}

pub(in crate::jit) fn page_size() -> usize {
    // SAFETY: it only reads a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Fresh zeros.
pub(in crate::jit) struct WritablePages {
    mapping: MmapMut,
    /// How many bytes are skipped for alignment.
    start: usize,
}

/// Finished code and data. Dropping them unmaps them.
pub(in crate::jit) struct Pages {
    mapping: MmapRaw,
    /// The offset in the mapping of what the unwinder has been given.
    unwind_table: Option<usize>,
}

impl WritablePages {
    /// `align` is a multiple of the size of a page.
    pub(in crate::jit) fn new(size: usize, align: usize) -> io::Result<WritablePages> {
        let mapping = MmapMut::map_anon(size + (align - page_size()))?;
        let address = mapping.as_ptr().addr();
        Ok(WritablePages { mapping, start: address.next_multiple_of(align) - address })
    }

    pub(in crate::jit) fn address(&mut self) -> usize {
        self.bytes().as_mut_ptr().expose_provenance()
    }

    pub(in crate::jit) fn bytes(&mut self) -> &mut [u8] {
        &mut self.mapping[self.start..]
    }

    /// Makes some whole pages executable and some read-only, and shows the unwinder the `.eh_frame` at an offset.
    pub(in crate::jit) fn seal(
        mut self,
        code: Range<usize>,
        constants: Range<usize>,
        unwind_table: Option<usize>,
    ) -> io::Result<Pages> {
        for (range, protection) in [(code.clone(), libc::PROT_READ | libc::PROT_EXEC), (constants, libc::PROT_READ)] {
            let bytes = &mut self.bytes()[range];
            if !bytes.is_empty() {
                // SAFETY: the pages are ours, and nothing writes them after this.
                check(unsafe { libc::mprotect(bytes.as_mut_ptr().cast(), bytes.len(), protection) })?;
            }
        }
        flush_instruction_cache(&self.mapping[self.start..][code])?;
        let pages =
            Pages { mapping: self.mapping.into(), unwind_table: unwind_table.map(|offset| self.start + offset) };
        if let Some(offset) = pages.unwind_table {
            // SAFETY: the backend wrote the table, and it stays until `drop` withdraws it.
            unsafe { __register_frame(pages.mapping.as_ptr().add(offset)) };
        }
        Ok(pages)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Some(offset) = self.unwind_table {
            // SAFETY: `seal` registered it, and it is still mapped.
            unsafe { __deregister_frame(self.mapping.as_ptr().add(offset)) };
        }
    }
}

fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Makes new code visible to every core that runs a thread of this process.
#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
fn flush_instruction_cache(code: &[u8]) -> io::Result<()> {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    // SAFETY: the range is mapped.
    unsafe { __clear_cache(code.as_ptr_range().start, code.as_ptr_range().end) };
    // Another core may have fetched ahead from freed code at the same address.
    [libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE]
        .into_iter()
        // SAFETY: the call takes no address.
        .try_for_each(|command| check(unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } as c_int))
}

#[cfg(all(target_os = "linux", target_arch = "riscv64"))]
fn flush_instruction_cache(code: &[u8]) -> io::Result<()> {
    const ALL_THREADS: std::ffi::c_ulong = 0;
    unsafe extern "C" {
        fn __riscv_flush_icache(start: *const u8, end: *const u8, flags: std::ffi::c_ulong) -> c_int;
    }
    // SAFETY: the range is mapped.
    check(unsafe { __riscv_flush_icache(code.as_ptr_range().start, code.as_ptr_range().end, ALL_THREADS) })
}

/// x86 keeps its caches coherent.
#[cfg(not(all(target_os = "linux", any(target_arch = "aarch64", target_arch = "riscv64"))))]
fn flush_instruction_cache(_: &[u8]) -> io::Result<()> {
    Ok(())
}
