//! The tensors of one launch.

mod arguments;
mod shapes;
mod staging;

pub use arguments::{Argument, Arguments};
pub use shapes::{Shapes, TensorInfo};
