//! The host's caches, and the host as a [`Chip`].

use std::fs;
use std::sync::OnceLock;

use tilepipe_tile::Chip;

struct Caches {
    chip: Chip,
    second_level: usize,
    near: usize,
}

pub fn host_chip() -> &'static Chip {
    &caches().chip
}

/// One core's second-level cache.
pub fn second_level_bytes() -> usize {
    caches().second_level
}

/// How much data the cores can read so fast that prefetching it only gets in the way.
pub fn near_bytes() -> usize {
    caches().near
}

fn caches() -> &'static Caches {
    static CACHES: OnceLock<Caches> = OnceLock::new();
    CACHES.get_or_init(|| {
        let size = |level| x86::data_cache(level).or_else(|| linux_data_cache(level));
        let first_level = size(1).unwrap_or(32 << 10).clamp(16 << 10, 128 << 10);
        // A larger second level is shared among cores, so one core cannot count on all of it.
        let second_level = size(2).unwrap_or(1 << 20).clamp(256 << 10, 2 << 20);
        // AMD's third level lies beside a few cores. Intel's servers spread theirs over the chip,
        // and one core reads it little faster than memory.
        let near = size(3).filter(|_| x86::is_amd());
        Caches {
            chip: Chip::cpu(first_level, second_level).with_host_cores(cores()),
            second_level,
            near: near.map_or(second_level, |bytes| bytes / 4 * 3),
        }
    })
}

/// All of the machine's if Linux says, so that pinning a process does not change its results.
fn cores() -> usize {
    let listed = fs::read_to_string("/sys/devices/system/cpu/online").ok();
    let last = listed.and_then(|list| list.trim().rsplit(['-', ',']).next()?.parse::<usize>().ok());
    let allowed = || std::thread::available_parallelism().map_or(1, usize::from);
    last.map_or_else(allowed, |last| last.saturating_add(1))
}

/// The bytes of the first core's data cache at `level`.
fn linux_data_cache(level: u32) -> Option<usize> {
    (0..4).find_map(|index| {
        let folder = format!("/sys/devices/system/cpu/cpu0/cache/index{index}");
        let read = |file| fs::read_to_string(format!("{folder}/{file}")).ok();
        if read("level")?.trim().parse() != Ok(level) || read("type")?.trim() == "Instruction" {
            return None;
        }
        let kilobytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        kilobytes.checked_mul(1024)
    })
}

#[cfg(all(target_arch = "x86_64", not(miri)))]
mod x86 {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    /// Only AMD's cores have SSE4a.
    pub fn is_amd() -> bool {
        is_x86_feature_detected!("sse4a")
    }

    /// Intel lists its caches under leaf 4, and AMD in the same form under an extended leaf.
    pub fn data_cache(level: u32) -> Option<usize> {
        const INSTRUCTIONS: u32 = 2;
        let exists = |leaf: &u32| __cpuid(leaf & 0x8000_0000).eax >= *leaf;
        let leaves = [4, 0x8000_001d].into_iter().filter(exists);
        let cache = leaves
            .flat_map(|leaf| (0..4).map(move |index| __cpuid_count(leaf, index)))
            .find(|cache| (cache.eax >> 5) & 7 == level && cache.eax & 31 != INSTRUCTIONS)?;
        let (ways, partitions) = (cache.ebx >> 22, (cache.ebx >> 12) & 0x3ff);
        let factors = [ways, partitions, cache.ebx & 0xfff, cache.ecx];
        let factors = factors.map(|less_one| less_one as usize + 1);
        factors.into_iter().try_fold(1, usize::checked_mul)
    }
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
mod x86 {
    pub fn is_amd() -> bool {
        false
    }

    pub fn data_cache(_level: u32) -> Option<usize> {
        None
    }
}
