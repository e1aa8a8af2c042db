//! Bank conflicts in UB.
//!
//! Consecutive blocks lie in 16 groups in turn, and each group has a bank for every 64 KiB. In one
//! cycle a group serves one read and one write, but not in the same bank.

use tilepipe_lowering::Stride;

const GROUPS: usize = 16;
const BANKS: usize = 3 * GROUPS;
const BLOCKS_PER_LAYER: usize = 2048;

/// The blocks that one operand covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    pub first: usize,
    pub per_repeat: usize,
    pub stride: Stride,
}

impl Walk {
    /// A block that is broadcast is fetched once, within a repeat and from repeat to repeat.
    fn banks(self, repeat: usize) -> impl Iterator<Item = usize> {
        let count = match self.stride {
            Stride { repeat: 0, .. } if repeat > 0 => 0,
            Stride { block: 0, .. } => 1,
            _ => self.per_repeat,
        };
        let start = self.first + repeat * self.stride.repeat;
        (0..count).map(move |index| {
            let block = start + index * self.stride.block;
            (block % GROUPS + block / BLOCKS_PER_LAYER * GROUPS) % BANKS
        })
    }
}

/// The cycles of `repeats` repeats that take `fastest` each without a conflict.
pub fn cycles(reads: &[Walk], write: Option<Walk>, repeats: usize, fastest: f64) -> f64 {
    // The hardware holds writes back by one repeat where that avoids a conflict.
    let with_delay = |delay: usize| {
        let each = (0..repeats).map(|repeat| {
            let read = count(reads.iter().flat_map(|walk| walk.banks(repeat)));
            let write = write.zip(repeat.checked_sub(delay));
            let written = count(write.into_iter().flat_map(|(walk, at)| walk.banks(at)));
            f64::from(turns(&read, &written)).max(fastest)
        });
        each.sum::<f64>()
    };
    with_delay(0).min(with_delay(1))
}

fn count(banks: impl Iterator<Item = usize>) -> [u8; BANKS] {
    let mut counts = [0; BANKS];
    banks.for_each(|bank| counts[bank] += 1);
    counts
}

fn turns(read: &[u8; BANKS], written: &[u8; BANKS]) -> u8 {
    let in_group = |counts: &[u8; BANKS], group| counts[group..].iter().step_by(GROUPS).sum();
    let groups = (0..GROUPS).flat_map(|group| [in_group(read, group), in_group(written, group)]);
    let banks = read
        .iter()
        .zip(written)
        .map(|(read, written)| read + written);
    groups.chain(banks).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::a2::VECTOR_START;

    fn walk(address: usize, block: usize, repeat: usize) -> Walk {
        Walk {
            first: address / 32,
            per_repeat: 8,
            stride: Stride { block, repeat },
        }
    }

    /// The vendor timed 1000 adds of 64 repeats for each layout, on a 50 MHz counter.
    #[test]
    fn adds_take_about_what_the_vendor_measured() {
        let plain = |address| walk(address, 1, 8);
        let layouts = [
            (plain(0), 0x10100, 0x20000, 2390.0),
            (plain(0), 0x4000, 0x10000, 4167.0),
            (plain(0), 0x10000, 0x14100, 4167.0),
            (plain(0), 0x10100, 0x4000, 2389.0),
            (plain(0), 0x10100, 0x4020, 3751.0),
            (plain(0), 0x10100, 0x10100, 2390.0),
            (walk(0, 0, 1), 0x10100, 0x10100, 3584.0),
            (walk(0, 0, 8), 0x10100, 0x10100, 2389.0),
        ];
        for (first, second, result, ticks) in layouts {
            let found =
                VECTOR_START + cycles(&[first, plain(second)], Some(plain(result)), 64, 1.0);
            let ratio = found / (ticks * 1850.0 / 50.0 / 1000.0);
            assert!((0.88..1.12).contains(&ratio), "{result:#x}: {ratio}");
        }
    }

    #[test]
    fn an_even_block_pitch_serialises_a_repeat() {
        let found = [16, 8, 17].map(|pitch| cycles(&[walk(0, pitch, 1)], None, 1, 1.0));
        assert_eq!(found, [8.0, 4.0, 1.0]);
    }
}
