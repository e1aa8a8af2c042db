//! The clock's constants for an Atlas A2 (910B1). Times are in cycles.
//!
//! Each is *published* by the vendor, *fitted* to the vendor's measurements of the cause that it
//! stands for, or *assumed*. `docs/profiling.md` says how well they do together.

/// A point or a length of time.
pub type Cycles = f64;

/// Published.
pub const CYCLES_PER_MICROSECOND: f64 = 1850.0;

/// Bytes per cycle.
const fn terabytes_per_second(rate: f64) -> f64 {
    rate * 1e6 / CYCLES_PER_MICROSECOND
}

/// From the launch to a core's first instruction. Fitted: tasks outlast their cores by 0.5 to 9 µs.
pub const LAUNCH: Cycles = 2.0 * CYCLES_PER_MICROSECOND;

// The scalar unit.

/// The instructions and flags that wait in front of a pipe. Published for MTE1 and the cube, and
/// assumed for the others.
pub const PIPE_QUEUE: usize = 32;
/// Posting an instruction or a flag. Fitted: a loop of 4 instructions and 8 flags takes 26 cycles.
pub const POST: Cycles = 2.0;
/// The bookkeeping of a queue operation. Assumed.
pub const QUEUE_OPERATION: Cycles = 8.0;
/// A loop's step, with its address arithmetic. Assumed.
pub const LOOP_STEP: Cycles = 4.0;
/// The line of the scalar unit's data cache, in bytes. Published.
pub const SCALAR_LINE: i64 = 64;
/// From setting a cross-core flag until the other core sees it. Assumed: a trip to L2 and back.
pub const CROSS_CORE_LATENCY: Cycles = 2.0 * GM_LATENCY;

// The vector unit.

/// Fitted: adds of 32 to 128 repeats take 22 to 26 cycles more than their repeats.
pub const VECTOR_START: Cycles = 23.0;
/// Published, as are the next two: elements per cycle of `Exp`, `Ln`, `Sqrt` and `Div`.
pub const TRANSCENDENTAL_RATE: f64 = 32.0;
pub const GATHER_RATE: f64 = 5.0;
/// For each repeat of a `WholeReduce`, and of a 16-bit `BlockReduce`.
pub const REDUCTION_REPEAT: Cycles = 7.0;
/// Published, as is the next: records per cycle of `Sort32` and `MrgSort`.
pub const SORT_RATE: f64 = 2.0;
/// Elements of 32 bits per cycle of `GatherMask`.
pub const PACK_RATE: f64 = 32.0;
/// Published: each repeat of `TransDataTo5HD`.
pub const TRANSPOSE_REPEAT: Cycles = 2.0;
/// Working out the 32 addresses of a `TransDataTo5HD`. Assumed.
pub const ADDRESS_LISTS: Cycles = 64.0;

// The cube.

/// Fitted: `Mmad`s of 512 cycles take 522 back to back, and 575 alone.
pub const CUBE_START: Cycles = 10.0;
pub const CUBE_LATENCY: Cycles = 52.0;
/// Published, as are the next three: bytes per cycle from L1.
pub const L0A_RATE: f64 = 256.0;
pub const L0B_RATE: f64 = 128.0;
pub const BIAS_RATE: f64 = 32.0;
/// Elements per cycle out of L0C.
pub const L0C_RATE: f64 = 64.0;
/// Fitted: a pair of loads into L0 takes 47 cycles more than its bytes.
pub const MTE1_START: Cycles = 4.0;
pub const MTE1_LATENCY: Cycles = 39.0;

// One core's way to GM.

/// From a copy's last request to its end. Fitted to copies of 8 KiB on one core.
pub const GM_LATENCY: Cycles = 185.0;
/// The least time from one copy to the next. Fitted to copies of 128 bytes.
pub const COPY_START: Cycles = 21.0;
/// Published, as are the next three: bytes per cycle that one core reads from HBM.
pub const CORE_HBM_RATE: f64 = 32.0;
pub const CORE_L2_READ_RATE: f64 = 110.0;
pub const CORE_L2_WRITE_RATE: f64 = 86.0;
pub const UB_STORE_RATE: f64 = 64.0;
/// The least time for a request, however short. Both are fitted to rows of 128 bytes.
pub const L2_REQUEST: Cycles = 3.7;
pub const HBM_REQUEST: Cycles = 5.3;
/// How much longer a read takes while another core reads the same bytes. Published: 10 to 20%.
pub const SAME_ADDRESS_FACTOR: f64 = 1.15;
/// How much longer an atomic store takes, which reads and writes. Assumed.
pub const ATOMIC_FACTOR: f64 = 2.0;

// What all cores share.

/// Assumed: the largest A2.
pub const HBM_GIBIBYTES: f64 = 64.0;
/// Fitted to long reads, which reach this much of the published 1.6 to 1.8 TB/s.
pub const HBM_RATE: f64 = terabytes_per_second(1.48);
/// Published, as are the next four.
pub const L2_READ_RATE: f64 = terabytes_per_second(5.2);
pub const L2_MIXED_RATE: f64 = terabytes_per_second(7.0);
pub const L2_BYTES: usize = 192 << 20;
/// The longest request.
pub const LINE: i64 = 512;
/// The shortest request.
pub const SECTOR: i64 = 128;
/// Read requests per cycle. Fitted to products that load rows of 128 and 256 bytes.
pub const L2_REQUEST_RATE: f64 = 6.5;
