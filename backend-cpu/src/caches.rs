//! The host's caches, and the host as a [`Chip`].

use std::fs;
use std::sync::LazyLock;

use tilepipe_tile::Chip;

use crate::Isa;
use crate::multiply::register_block;

/// The host with this instruction set, or else with its best.
pub fn host_chip(isa: Option<Isa>) -> &'static Chip {
    static CHIPS: LazyLock<Vec<(Isa, Chip)>> = LazyLock::new(|| {
        let first_level = data_cache(1).unwrap_or(32 << 10).clamp(16 << 10, 128 << 10);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let chip = Chip::cpu(first_level, second_level_bytes()).with_host_cores(cores);
        let with_isa = |isa| {
            let chip = chip.clone().with_multiply_block(register_block(isa));
            (isa, chip.with_fast_bf16(isa.has_pairs()))
        };
        Isa::available().into_iter().map(with_isa).collect()
    });
    let found = CHIPS.iter().find(|(other, _)| Some(*other) == isa);
    &found.unwrap_or(&CHIPS[0]).1
}

/// One core's second-level cache.
pub fn second_level_bytes() -> usize {
    // A larger second level is shared among cores, so one core cannot count on all of it.
    static BYTES: LazyLock<usize> =
        LazyLock::new(|| data_cache(2).unwrap_or(1 << 20).clamp(256 << 10, 2 << 20));
    *BYTES
}

/// How much data the cores can read so fast that prefetching it only gets in the way.
pub fn near_bytes() -> usize {
    // AMD's third level lies beside a few cores. Intel's servers spread theirs over the chip, and
    // one core reads it little faster than memory.
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let near = data_cache(3).filter(|_| x86::is_amd());
        near.map_or_else(second_level_bytes, |bytes| bytes / 4 * 3)
    });
    *BYTES
}

fn data_cache(level: u8) -> Option<usize> {
    x86::data_cache(level).or_else(|| linux_data_cache(level))
}

/// The bytes of the first core's data cache at `level`.
fn linux_data_cache(level: u8) -> Option<usize> {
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
    use raw_cpuid::{CacheType, CpuId};

    /// Only AMD's cores have SSE4a.
    pub fn is_amd() -> bool {
        is_x86_feature_detected!("sse4a")
    }

    pub fn data_cache(level: u8) -> Option<usize> {
        let mut caches = CpuId::new().get_cache_parameters()?;
        let cache =
            caches.find(|it| it.level() == level && it.cache_type() != CacheType::Instruction)?;
        let lines = cache.sets() * cache.associativity() * cache.physical_line_partitions();
        Some(lines * cache.coherency_line_size())
    }
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
mod x86 {
    pub fn is_amd() -> bool {
        false
    }

    pub fn data_cache(_level: u8) -> Option<usize> {
        None
    }
}
