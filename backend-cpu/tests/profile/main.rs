//! The clock, its reports, and the tuner.

mod calibration;
mod kernels;
