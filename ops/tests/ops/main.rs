//! The ops against plain f64 references, on every device.

mod activation;
mod add;
mod attention;
mod compare;
mod every_op;
mod ragged;
mod rows;
mod softmax;
mod support;
