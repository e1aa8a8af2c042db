//! Asking the system for huge pages.
#![allow(unsafe_code)]

/// Makes the first writes to fresh `memory` cheaper, where the system allows: one page fault for
/// each 2 MB instead of each 4 KB. The contents do not change.
pub fn prefer_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let bytes = memory.as_mut_ptr().cast::<u8>();
    let head = bytes.addr().wrapping_neg() % HUGE_PAGE;
    let length = size_of_val(memory).saturating_sub(head) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        #[cfg(all(target_os = "linux", not(miri)))]
        // SAFETY: the range lies within `memory`, and this advice changes no byte. If the system
        // refuses it, the pages stay small.
        unsafe {
            libc::madvise(bytes.add(head).cast(), length, libc::MADV_HUGEPAGE);
        }
    }
}
