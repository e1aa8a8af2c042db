//! A mixed kernel of your own: times a gated MLP beside the built-in ops, profiles and emits it.
//!
//! ```text
//! cargo run --release --example gated_mlp [-- FOLDER]
//! ```

mod kernel;
#[path = "../common/tour.rs"]
mod tour;

use kernel::GatedMlp;
use tilepipe::ndarray::Array2;
use tilepipe::{Arguments, Cpu, Device, KernelCall, Op, Result, matmul, swiglu};

const NAMES: [&str; 4] = ["x", "gate", "up", "down"];

/// The tensors that [`NAMES`] names.
struct Layer([Array2<f32>; 4]);

impl Layer {
    fn random(tokens: usize, width: usize, inner: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let shapes = [
            (tokens, width),
            (width, inner),
            (width, inner),
            (inner, width),
        ];
        Self(shapes.map(|shape| Array2::from_shape_simple_fn(shape, || random.f32() - 0.5)))
    }

    fn fused(&self) -> Result<Array2<f32>> {
        let mut out = Array2::zeros(self.0[0].dim());
        let mut arguments = Arguments::new().output("out", out.view_mut());
        for (name, tensor) in NAMES.into_iter().zip(&self.0) {
            arguments = arguments.input(name, tensor.view());
        }
        Cpu::new().launch(&GatedMlp, arguments)?;
        Ok(out)
    }

    fn op_by_op(&self) -> Result<Array2<f32>> {
        let [x, gate, up, down] = &self.0;
        let hidden = swiglu(&matmul(x, gate).run()?, &matmul(x, up).run()?).run()?;
        matmul(&hidden, down).run()
    }

    fn call(&self) -> impl Op {
        let call = KernelCall::new(&GatedMlp).output::<f32>("out", self.0[0].shape());
        let tensors = NAMES.into_iter().zip(&self.0);
        tensors.fold(call, |call, (name, tensor)| call.input(name, tensor))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let layer = Layer::random(512, 1024, 2816);
    tour::race([
        ("gated MLP of 512 x 1024 x 2816", &mut || {
            layer.fused().map(drop)
        }),
        ("built-in matmul and swiglu", &mut || {
            layer.op_by_op().map(drop)
        }),
    ])?;
    tour::profile_and_emit(&layer.call())
}

#[cfg(test)]
mod tests {
    use tilepipe::{AscendC, Emulator, compare};

    use super::*;

    #[test]
    fn matches_f64_on_every_device() {
        for (tokens, width, inner) in [(1, 7, 3), (131, 140, 150)] {
            let layer = Layer::random(tokens, width, inner);
            let [x, gate, up, down] = layer.0.each_ref().map(|tensor| tensor.mapv(f64::from));
            let hidden = x.dot(&gate).mapv(|gate| gate / (1.0 + (-gate).exp())) * x.dot(&up);
            let errors = layer.fused().unwrap().mapv(f64::from) - hidden.dot(&down);
            assert!(errors.iter().all(|error| error.abs() < 2e-5), "{errors}");
            compare(&layer.call(), &Cpu::new(), &Emulator::new()).unwrap();
            compare(&layer.call(), &Cpu::new(), &AscendC::host_model()).unwrap();
        }
    }
}
