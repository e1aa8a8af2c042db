//! The clock, its reports, and the tuner.

mod calibration;
mod causes;
mod inputs;
mod kernels;
mod mixed;
mod reports;
mod tuner;
