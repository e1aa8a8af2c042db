//! The row-wise and element-wise ops that models need.

mod cast;
mod embedding;
mod kv_cache;
mod lines;
mod multiply;
mod norm;
mod reduce;
mod rope;
mod small_matrices;
