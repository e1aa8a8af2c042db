//! The ops, one to a file.

mod activation;
mod add;
mod attention;
mod softmax;

pub use activation::{Activate, activation};
pub use add::{Add, add};
pub use attention::{Attention, AttentionWithLse, attention};
pub use softmax::{Softmax, softmax};
