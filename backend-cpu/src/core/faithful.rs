//! The emulator's checks on each access to a tile.

use tilepipe_tile::error::AccessError;
use tilepipe_tile::{Memory, Result};

use super::CpuCore;
use super::tiles::{Part, Slot};
use crate::statement::PartialTable;

/// Vector instructions and copies address on-chip memory in blocks of this many bytes.
const BLOCK: usize = 32;

impl CpuCore {
    pub(super) fn check_read(&self, slot: &Slot, part: &Part<'_>) -> Result<()> {
        check_alignment(part)?;
        Self::check_written(slot, part)
    }

    /// All that the scalar unit demands, since it can read at any offset.
    pub(super) fn check_written(slot: &Slot, part: &Part<'_>) -> Result<()> {
        let Some(index) = find(slot, part, |writer| writer == 0) else {
            return Ok(());
        };
        Err(AccessError::Unwritten {
            name: part.info.name.to_string(),
            index,
        }
        .into())
    }

    /// What has been written of a gather's table, unless all has. Only the elements that are picked
    /// must be.
    pub(super) fn partial_table(
        &self,
        slot: &Slot,
        part: &Part<'_>,
        input: usize,
    ) -> Result<Option<PartialTable>> {
        check_alignment(part)?;
        let [rows, cols] = part.rectangle.0.clone();
        let is_written = |row, col| {
            slot.writers
                .get(row * part.whole[1] + col)
                .is_some_and(|&it| it != 0)
        };
        let of_row = |row: usize| {
            cols.clone()
                .map(|col: usize| is_written(row, col))
                .collect()
        };
        Ok(
            find(slot, part, |writer| writer == 0).map(|_| PartialTable {
                slot: input,
                is_written: rows.map(of_row).collect(),
                unwritten_read: None.into(),
            }),
        )
    }

    pub(super) fn note_write(&self, slot: &mut Slot, part: &Part<'_>) -> Result<()> {
        check_alignment(part)?;
        if part.rectangle.is_empty() {
            return Ok(());
        }
        let writer = 1 + self.current.get().sub_core.unwrap_or(0) as u8;
        let is_cross_core = part.info.place.memory().is_none();
        if is_cross_core
            && let Some(index) = find(slot, part, |other| other != 0 && other != writer)
        {
            return Err(AccessError::SharedRows {
                queue: part.info.name.to_string(),
                index,
            }
            .into());
        }
        let ([rows, cols], [height, width]) = (part.rectangle.0.clone(), part.whole);
        slot.writers.resize(height * width, 0);
        rows.for_each(|row| slot.writers[row * width..][cols.clone()].fill(writer));
        Ok(())
    }
}

/// The first element of `part` whose writer is `wanted`.
fn find(slot: &Slot, part: &Part<'_>, wanted: impl Fn(u8) -> bool) -> Option<Vec<usize>> {
    let [mut rows, cols] = part.rectangle.0.clone();
    if part.rectangle.is_empty() {
        return None;
    }
    if slot.writers.is_empty() {
        return wanted(0).then(|| vec![rows.start, cols.start]);
    }
    let writers = |row: usize| &slot.writers[row * part.whole[1]..][cols.clone()];
    // A fold vectorises, where a search that can stop early does not.
    let row = rows.find(|&row| {
        writers(row)
            .iter()
            .fold(false, |any, &writer| any | wanted(writer))
    })?;
    Some(vec![
        row,
        cols.start + writers(row).iter().position(|&writer| wanted(writer))?,
    ])
}

fn check_alignment(part: &Part<'_>) -> Result<()> {
    let offset = part.rectangle.0[1].start * part.info.dtype.size();
    match part.info.place.memory() {
        Some(Memory::Ub | Memory::L1) if !offset.is_multiple_of(BLOCK) => {
            let name = part.info.name.to_string();
            Err(AccessError::Misaligned {
                name,
                offset,
                alignment: BLOCK,
            }
            .into())
        }
        _ => Ok(()),
    }
}
