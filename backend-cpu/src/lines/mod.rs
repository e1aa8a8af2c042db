//! The arithmetic of sorts and cumulative sums.

mod scan;
mod sort;

pub use scan::Scan;
pub use sort::Sort;
