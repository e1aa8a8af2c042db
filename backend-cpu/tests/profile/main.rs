//! The clock, its reports, and the tuner.

mod calibration;
mod causes;
mod inputs;
mod kernels;
mod reports;
mod tuner;
