//! Products against f64.
