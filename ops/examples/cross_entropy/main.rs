//! A kernel of your own: times cross-entropy beside the built-in softmax, profiles and emits it.
//!
//! ```text
//! cargo run --release --example cross_entropy [-- FOLDER]
//! ```

mod kernel;
#[path = "../common/tour.rs"]
mod tour;

use kernel::CrossEntropy;
use tilepipe::ndarray::{Array1, Array2};
use tilepipe::{Arguments, Cpu, Device, KernelCall, Op};

const KERNEL: CrossEntropy = CrossEntropy { smoothing: 0.1 };

struct Batch {
    logits: Array2<f32>,
    labels: Array1<i32>,
}

impl Batch {
    fn random(rows: usize, classes: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        Self {
            logits: Array2::from_shape_simple_fn((rows, classes), || random.f32() * 20.0 - 10.0),
            labels: Array1::from_shape_simple_fn(rows, || random.i32(0..classes as i32)),
        }
    }

    fn loss(&self) -> tilepipe::Result<Array1<f32>> {
        let mut loss = Array1::zeros(self.labels.len());
        let arguments = Arguments::new()
            .input("logits", self.logits.view())
            .input("labels", self.labels.view())
            .output("loss", loss.view_mut());
        Cpu::new().launch(&KERNEL, arguments)?;
        Ok(loss)
    }

    fn call(&self) -> impl Op {
        KernelCall::new(&KERNEL)
            .input("logits", &self.logits)
            .input("labels", &self.labels)
            .output::<f32>("loss", self.labels.shape())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let batch = Batch::random(256, 32_000);
    let mut probabilities = batch.logits.clone();
    let softmax = tilepipe::softmax(&batch.logits);
    tour::race([
        ("cross-entropy of 256 x 32000", &mut || {
            batch.loss().map(drop)
        }),
        ("built-in softmax", &mut || {
            softmax.run_into(&Cpu::new(), &mut probabilities)
        }),
    ])?;
    tour::profile_and_emit(&batch.call())
}

#[cfg(test)]
mod tests {
    use tilepipe::{AscendC, Emulator, Tolerance, compare_within};

    use super::*;

    #[test]
    fn matches_f64_on_every_device() {
        for (rows, classes) in [(3, 1), (70, 101), (2, 50_257)] {
            let batch = Batch::random(rows, classes);
            for (row, found) in batch.loss().unwrap().into_iter().enumerate() {
                let x = batch.logits.row(row).mapv(f64::from);
                let target = 0.9 * x[batch.labels[row] as usize] + 0.1 * x.mean().unwrap();
                let error = f64::from(found) - (x.exp().sum().ln() - target);
                assert!(error.abs() < 1e-5, "row {row} of {classes}: {error}");
            }
            let tolerance = Tolerance::exact().absolute(1e-5);
            compare_within(&batch.call(), &Cpu::new(), &Emulator::new(), tolerance).unwrap();
            compare_within(
                &batch.call(),
                &Cpu::new(),
                &AscendC::host_model(),
                tolerance,
            )
            .unwrap();
        }
    }

    #[test]
    fn a_label_that_is_no_class_gives_nan() {
        let mut batch = Batch::random(3, 5);
        batch.labels = vec![-1, 4, 5].into();
        let is_nan = batch.loss().unwrap().mapv(f32::is_nan);
        assert_eq!(is_nan.to_vec(), [true, false, true]);
    }
}
