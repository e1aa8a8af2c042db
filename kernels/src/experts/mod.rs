//! Routing tokens to the experts of a mixture, and their results back.

mod combine;
mod group;

pub use combine::CombineExperts;
pub use group::GroupByExpert;
