//! The built-in tilepipe kernels and their tiling.
