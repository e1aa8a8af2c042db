//! In the emulator, a gather may read the written part of a table whose other part is not.

use std::cell::Cell;

/// Which elements of a gather's table have been written, and the first other one that was read.
pub struct PartialTable {
    /// The table's place among the statement's inputs.
    pub slot: usize,
    /// By row, of which there may be one for all.
    pub is_written: Vec<Vec<bool>>,
    pub unwritten_read: Cell<Option<[usize; 2]>>,
}

impl PartialTable {
    /// Notes that row `row` of a statement reads `columns`. One out of range is another fault.
    #[cold]
    pub fn note_reads(&self, row: usize, columns: &[i32]) {
        let row = row.min(self.is_written.len() - 1);
        let mut columns = columns.iter().filter_map(|&it| usize::try_from(it).ok());
        let unwritten = columns.find(|&column| self.is_written[row].get(column) == Some(&false));
        (self.unwritten_read).update(|first| first.or(unwritten.map(|column| [row, column])));
    }
}
