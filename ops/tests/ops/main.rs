//! The ops against plain f64 references, on every device.

mod activation;
mod add;
mod arithmetic;
mod attention;
mod batch_norm;
mod calls;
mod compare;
mod conv2d;
mod every_op;
mod experts;
mod in_place;
mod instruction_sets;
mod matmul;
mod max_pool;
#[cfg(feature = "emulator")]
mod profile;
mod quantized;
mod ragged;
mod rows;
mod softmax;
mod support;
