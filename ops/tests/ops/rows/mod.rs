//! The row-wise and element-wise ops that models need.

mod cast;
mod embedding;
mod kv_cache;
mod lines;
mod mixed_types;
mod multiply;
mod norm;
mod paged_cache;
mod reduce;
mod rope;
mod sample;
mod scatter_rows;
mod small_matrices;
