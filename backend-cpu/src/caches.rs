//! The host as a [`Chip`].

use std::fs;
use std::sync::OnceLock;

use tilepipe_tile::Chip;

/// What to assume where the system does not say.
const USUAL: [usize; 2] = [32 << 10, 1 << 20];

pub fn host_chip() -> &'static Chip {
    static CHIP: OnceLock<Chip> = OnceLock::new();
    CHIP.get_or_init(|| {
        let [level1, level2] = [1, 2].map(|level| data_cache(level).unwrap_or(USUAL[level - 1]));
        // A larger second level is shared among cores, so one core cannot count on all of it.
        Chip::cpu(
            level1.clamp(16 << 10, 128 << 10),
            level2.clamp(256 << 10, 2 << 20),
        )
    })
}

/// The bytes of the first core's data cache at `level`, as Linux reports them.
fn data_cache(level: usize) -> Option<usize> {
    (0..4).find_map(|index| {
        let folder = format!("/sys/devices/system/cpu/cpu0/cache/index{index}");
        let read = |file| fs::read_to_string(format!("{folder}/{file}")).ok();
        if read("level")?.trim().parse() != Ok(level) || read("type")?.trim() == "Instruction" {
            return None;
        }
        read("size")?
            .trim()
            .strip_suffix('K')?
            .parse::<usize>()
            .ok()?
            .checked_mul(1024)
    })
}
