use std::ops::Range;

/// Asks the processor to bring some memory into its cache, and does not wait for it. It is only a
/// hint, for code that knows early which parts of a large table it will visit.
///
/// ```
/// let table = vec![0_u64; 1000];
/// tickwright_engine::prefetch(table[500..520].as_ptr_range());
/// ```
#[inline(always)]
pub fn prefetch<T>(items: Range<*const T>) {
    const CACHE_LINE: usize = 64;
    let mut line = items.start.cast::<i8>().map_addr(|address| address & !(CACHE_LINE - 1));
    while line < items.end.cast() {
        fetch(line);
        line = line.wrapping_add(CACHE_LINE);
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[expect(unsafe_code, reason = "a plain load would wait, and there is no portable prefetch")]
fn fetch(line: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and no address makes it fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line) }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch(_: *const i8) {}
