//! The size of the cache that blocks of B live in.

use std::sync::OnceLock;

/// One core's second-level cache, or a common size if the CPU does not say.
pub fn second_level_bytes() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    *BYTES.get_or_init(|| reported_kilobytes().map_or(512, |size| size.clamp(256, 2048)) * 1024)
}

/// Intel lists its caches under leaf 4, and AMD in the same form under an extended leaf.
#[cfg(all(target_arch = "x86_64", not(miri)))]
fn reported_kilobytes() -> Option<usize> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    let exists = |leaf: &u32| __cpuid(leaf & 0x8000_0000).eax >= *leaf;
    let leaves = [4, 0x8000_001d].into_iter().filter(exists);
    let mut caches = leaves.flat_map(|leaf| (0..4).map(move |index| __cpuid_count(leaf, index)));
    let cache = caches.find(|cache| (cache.eax >> 5) & 7 == 2)?;
    let (ways, partitions, line) = (
        cache.ebx >> 22,
        (cache.ebx >> 12) & 0x3ff,
        cache.ebx & 0xfff,
    );
    let factors = [ways, partitions, line, cache.ecx].map(|less_one| less_one as usize + 1);
    Some(factors.into_iter().fold(1, usize::saturating_mul) / 1024)
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
fn reported_kilobytes() -> Option<usize> {
    None
}
