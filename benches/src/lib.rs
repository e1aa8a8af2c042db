//! Benchmarks of tilepipe beside its peers and the machine's limits.
