//! The `tilepipe` command. It lives in the library so that it can take any op by name.

mod catalogue;
mod failure;
mod names;
mod options;
mod request;
