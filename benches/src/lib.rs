//! Benchmarks of tilepipe. Each is a function that prints a Markdown table.

mod case;
pub mod fresh;
pub mod fusion;
pub mod growth;
pub mod latency;
mod limits;
mod peers;
pub mod scaling;
pub mod shares;
mod timing;
mod workload;

pub use case::{Case, Op};
pub use workload::Workload;

/// A benchmark's outcome.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
