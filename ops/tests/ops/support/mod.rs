//! Seeded property tests over shapes, strides, element types, thread counts and devices.

mod devices;
mod strided;

pub(crate) use devices::on_every_device;
pub use devices::{Unreachable, cpu};
use fastrand::Rng;
pub use strided::Strided;
use tilepipe::error::{ArgumentError, ErrorKind};
use tilepipe::ndarray::{ArrayD, ArrayViewD, Dimension};
use tilepipe::{DType, Element, Float};

/// Makes a module of tests from `fn name<T: Float>(random: &mut Random, device: &impl Device)`,
/// which checks one random case. Its name and seed are printed when it fails.
macro_rules! property {
    ($name:ident) => {
        mod $name {
            #[test]
            fn cpu() {
                $crate::support::property!(@ $name, 0..150, $crate::support::cpu);
            }

            #[test]
            #[cfg(feature = "emulator")]
            fn emulator() {
                $crate::support::property!(@ $name, 1000..1030, |_| tilepipe::Emulator::new());
            }

            #[test]
            #[cfg(feature = "ascendc")]
            fn ascendc() {
                $crate::support::property!(@ $name, 2000..2003, |_| tilepipe::AscendC::host_model());
            }
        }
    };
    (@ $name:ident, $seeds:expr, $device:expr) => {
        $crate::support::for_seeds($seeds, [
            &|random, turn| super::$name::<f32>(random, &$device(turn)),
            &|random, turn| super::$name::<tilepipe::f16>(random, &$device(turn)),
            &|random, turn| super::$name::<tilepipe::bf16>(random, &$device(turn)),
        ])
    };
}
pub(crate) use property;

type Case<'a> = &'a (dyn Fn(&mut Random, u64) + Sync);

/// Takes the 3 element types and 4 thread counts in turn, and tells each case how many times all 12
/// pairs have been through. `TILEPIPE_TEST_ROUNDS=10` runs ten times as many seeds.
pub fn for_seeds(seeds: std::ops::Range<u64>, cases: [Case<'_>; 3]) {
    let rounds = std::env::var("TILEPIPE_TEST_ROUNDS").map_or(1, |text| text.parse().unwrap());
    let pools = [1, 2, 3, 5].map(pool);
    for seed in (0..rounds).flat_map(|round: u64| seeds.clone().map(move |at| round * 10_000 + at))
    {
        let random = &mut Random(Rng::with_seed(seed));
        let run =
            || pools[seed as usize % 4].install(|| cases[seed as usize % 3](random, seed / 12));
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_err() {
            panic!("the case with seed {seed} failed");
        }
    }
}

pub fn pool(threads: usize) -> rayon::ThreadPool {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
    builder.stack_size(8 << 20).build().unwrap()
}

/// The source of one case's choices.
pub struct Random(pub Rng);

impl Random {
    pub fn seeded(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.usize(..end)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<V: Copy>(&mut self, values: &[V]) -> V {
        values[self.below(values.len())]
    }

    /// A length from 1 to `most`: often short, or next to a power of two.
    pub fn length(&mut self, most: usize) -> usize {
        let power = 1 << self.0.u32(..=most.ilog2());
        match self.below(3) {
            0 => power + self.below(3) - 1,
            1 => power + self.below(power),
            _ => 1 + self.below(most),
        }
        .clamp(1, most)
    }

    /// A shape of at most `elements`, now and then with an empty axis.
    pub fn shape(&mut self, rank: usize, mut elements: usize) -> Vec<usize> {
        let mut shape = vec![1; rank];
        for length in &mut shape {
            *length = self.length(elements);
            elements /= *length;
        }
        if rank > 0 && self.one_in(20) {
            shape[rank - 1] = 0;
        }
        self.0.shuffle(&mut shape);
        shape
    }

    /// Values between `-limit` and `limit`, with random strides.
    pub fn tensor<T: Float>(&mut self, shape: &[usize], limit: f32) -> Strided<T> {
        self.tensor_of(shape, |random| {
            T::narrow((2.0 * random.0.f32() - 1.0) * limit)
        })
    }

    /// Values from `value`, with random strides: transposed, stepped, reversed or broadcast.
    pub fn tensor_of<T: Element>(
        &mut self,
        shape: &[usize],
        value: impl FnMut(&mut Self) -> T,
    ) -> Strided<T> {
        Strided::new(self, shape, true, value)
    }

    /// Room for an output, with random strides and guard values in every gap.
    pub fn output<T: Float>(&mut self, shape: &[usize]) -> Strided<T> {
        self.output_of(shape, T::narrow(-12345.0))
    }

    pub fn output_of<T: Element>(&mut self, shape: &[usize], guard: T) -> Strided<T> {
        Strided::guarded(self, shape, guard)
    }
}

/// Half the distance between neighbouring values, relative to their size; for f32, an allowance
/// for a few dozen roundings.
pub fn precision<T: Element>() -> f64 {
    match T::DTYPE {
        DType::F32 => 4e-6,
        DType::F16 => 2f64.powi(-11) + 4e-6,
        DType::Bf16 => 2f64.powi(-8) + 4e-6,
        _ => 0.0,
    }
}

/// Asserts `|found - expected| <= absolute + precision * |expected|`; infinities and NaNs must match.
#[track_caller]
pub fn assert_close<T: Element>(found: ArrayViewD<'_, T>, expected: &ArrayD<f64>, absolute: f64) {
    assert_eq!(found.shape(), expected.shape());
    let subnormal_step = if T::DTYPE == DType::F16 { 6e-8 } else { 0.0 };
    for (position, (found, &wanted)) in found.iter().zip(expected).enumerate() {
        let found = found.as_f64();
        let allowed = absolute + subnormal_step + precision::<T>() * wanted.abs();
        let is_close = wanted.is_finite() && (found - wanted).abs() <= allowed;
        if !(is_close || found == wanted || (found.is_nan() && wanted.is_nan())) {
            let (index, _) = expected.indexed_iter().nth(position).unwrap();
            let (index, shape) = (index.slice(), expected.shape());
            panic!(
                "{} {shape:?} at {index:?}: found {found}, expected {wanted}",
                T::DTYPE
            );
        }
    }
}

/// The typed error of a call that must be refused for its arguments.
#[track_caller]
pub fn refusal<R>(result: tilepipe::Result<R>) -> ArgumentError {
    match result.as_ref().map_err(tilepipe::Error::kind) {
        Err(ErrorKind::Argument(error)) => error.clone(),
        Err(other) => panic!("not an argument error: {other}"),
        Ok(_) => panic!("the call was not refused"),
    }
}
