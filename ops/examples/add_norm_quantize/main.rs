//! A kernel with integer results: times fused add, RMS norm and int8 quantisation beside the
//! built-in RMS norm, profiles and emits it.
//!
//! ```text
//! cargo run --release --example add_norm_quantize [-- FOLDER]
//! ```

mod kernel;
#[path = "../common/tour.rs"]
mod tour;

use kernel::AddNormQuantize;
use tilepipe::ndarray::{Array, Array1, Array2, Dimension, IntoDimension};
use tilepipe::{Arguments, Cpu, Device, KernelCall, Op, bf16};

const KERNEL: AddNormQuantize = AddNormQuantize { eps: 1e-6 };

struct Inputs {
    x: Array2<bf16>,
    residual: Array2<bf16>,
    weight: Array1<bf16>,
}

struct Outputs {
    sum: Array2<bf16>,
    codes: Array2<i8>,
    scale: Array1<f32>,
}

fn random<D: Dimension>(seed: u64, shape: impl IntoDimension<Dim = D>) -> Array<bf16, D> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || bf16::from_f32(random.f32() * 4.0 - 2.0))
}

impl Inputs {
    fn random(rows: usize, width: usize) -> Self {
        Self {
            x: random(0, [rows, width]),
            residual: random(1, [rows, width]),
            weight: random(2, width),
        }
    }

    fn outputs(&self) -> Outputs {
        Outputs {
            sum: Array::default(self.x.dim()),
            codes: Array::default(self.x.dim()),
            scale: Array::default(self.x.nrows()),
        }
    }

    fn run_into(&self, device: &impl Device, outputs: &mut Outputs) -> tilepipe::Result<()> {
        let arguments = Arguments::new()
            .input("x", self.x.view())
            .input("residual", self.residual.view())
            .input("weight", self.weight.view())
            .output("sum", outputs.sum.view_mut())
            .output("codes", outputs.codes.view_mut())
            .output("scale", outputs.scale.view_mut());
        device.launch(&KERNEL, arguments)
    }

    fn call(&self) -> impl Op {
        KernelCall::new(&KERNEL)
            .input("x", &self.x)
            .input("residual", &self.residual)
            .input("weight", &self.weight)
            .output::<bf16>("sum", self.x.shape())
            .output::<i8>("codes", self.x.shape())
            .output::<f32>("scale", [self.x.nrows()])
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let inputs = Inputs::random(512, 8192);
    let (mut outputs, mut normalised) = (inputs.outputs(), inputs.x.clone());
    let norm = tilepipe::rms_norm(&inputs.x, &inputs.weight);
    tour::race([
        ("add, RMS norm and quantisation of 512 x 8192", &mut || {
            inputs.run_into(&Cpu::new(), &mut outputs)
        }),
        ("built-in RMS norm alone", &mut || {
            norm.run_into(&Cpu::new(), &mut normalised)
        }),
    ])?;
    tour::profile_and_emit(&inputs.call())
}

#[cfg(test)]
mod tests {
    use tilepipe::{AscendC, Emulator};

    use super::*;

    fn check(device: &impl Device, inputs: &Inputs) {
        let mut found = inputs.outputs();
        inputs.run_into(device, &mut found).unwrap();
        let sums = inputs.x.mapv(f64::from) + inputs.residual.mapv(f64::from);
        assert_eq!(found.sum, sums.mapv(bf16::from_f64));
        for (row, sum) in sums.rows().into_iter().enumerate() {
            let root = (sum.pow2().mean().unwrap() + f64::from(KERNEL.eps)).sqrt();
            let y = &sum / root * inputs.weight.mapv(f64::from);
            let scale = y.fold(0.0, |peak, y| y.abs().max(peak)) / 127.0;
            let place = format!("row {row} of {:?} on {}", sums.dim(), device.name());
            assert!(
                (f64::from(found.scale[row]) - scale).abs() <= 1e-6 * scale,
                "{place}"
            );
            // The nearest code, but for a near tie, which `f32` may round either way.
            for (y, &code) in y.iter().zip(found.codes.row(row)) {
                let exact = if scale == 0.0 { 0.0 } else { y / scale };
                assert!(
                    (f64::from(code) - exact).abs() < 0.5001,
                    "{place}: {code} for {exact}"
                );
            }
        }
    }

    #[test]
    fn matches_f64_on_every_device() {
        for (rows, width) in [(2, 1), (70, 101), (3, 8192)] {
            let mut inputs = Inputs::random(rows, width);
            inputs.residual.row_mut(1).assign(&-&inputs.x.row(1));
            check(&Cpu::new(), &inputs);
            check(&Emulator::new(), &inputs);
            check(&AscendC::host_model(), &inputs);
        }
    }
}
