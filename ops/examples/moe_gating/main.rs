//! A kernel of your own: times expert routing beside the built-in top-k, profiles and emits it.
//!
//! ```text
//! cargo run --release --example moe_gating [-- FOLDER]
//! ```

mod kernel;
#[path = "../common/tour.rs"]
mod tour;

use kernel::MoeGating;
use tilepipe::ndarray::Array2;
use tilepipe::{Arguments, Cpu, Device, KernelCall, Op};

const KERNEL: MoeGating = MoeGating { k: 8 };

fn random_logits(tokens: usize, experts: usize) -> Array2<f32> {
    let mut random = fastrand::Rng::with_seed(0);
    Array2::from_shape_simple_fn((tokens, experts), || random.f32() * 20.0 - 10.0)
}

/// The weights, and the experts that they belong to.
fn route(
    device: &impl Device,
    logits: &Array2<f32>,
) -> tilepipe::Result<(Array2<f32>, Array2<i32>)> {
    let shape = (logits.nrows(), KERNEL.k);
    let (mut weights, mut experts) = (Array2::zeros(shape), Array2::zeros(shape));
    let arguments = Arguments::new()
        .input("logits", logits.view())
        .output("weights", weights.view_mut())
        .output("experts", experts.view_mut());
    device.launch(&KERNEL, arguments)?;
    Ok((weights, experts))
}

fn call(logits: &Array2<f32>) -> impl Op {
    let shape = [logits.nrows(), KERNEL.k];
    KernelCall::new(&KERNEL)
        .input("logits", logits)
        .output::<f32>("weights", &shape)
        .output::<i32>("experts", &shape)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let logits = random_logits(4096, 256);
    tour::race([
        ("routing 4096 tokens to 8 of 256", &mut || {
            route(&Cpu::new(), &logits).map(drop)
        }),
        ("built-in top-k", &mut || {
            tilepipe::top_k(&logits, KERNEL.k).run().map(drop)
        }),
    ])?;
    tour::profile_and_emit(&call(&logits))
}

#[cfg(test)]
mod tests {
    use tilepipe::{AscendC, Emulator};

    use super::*;

    /// Softmax, top-k and scaling, step by step in f64.
    fn check(device: &impl Device, logits: &Array2<f32>) {
        let (weights, experts) = route(device, logits).unwrap();
        for (token, logits) in logits.outer_iter().enumerate() {
            let odds = logits.mapv(f64::from).exp();
            let mut ranked: Vec<_> = (&odds / odds.sum()).into_iter().zip(0..).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            ranked.truncate(KERNEL.k);
            let total: f64 = ranked.iter().map(|pair| pair.0).sum();
            for (rank, (probability, expert)) in ranked.into_iter().enumerate() {
                assert_eq!(experts[[token, rank]], expert, "on {}", device.name());
                let error = f64::from(weights[[token, rank]]) - probability / total;
                assert!(error.abs() < 1e-6, "{error} on {}", device.name());
            }
        }
    }

    #[test]
    fn matches_f64_on_every_device() {
        let mut masked = random_logits(3, 8);
        masked.column_mut(2).fill(f32::NEG_INFINITY);
        let tied = random_logits(301, 60).round();
        for logits in [random_logits(64, 256), masked, tied] {
            check(&Cpu::new(), &logits);
            check(&Emulator::new(), &logits);
            check(&AscendC::host_model(), &logits);
        }
    }

    #[test]
    fn few_tokens_still_use_most_cores() {
        let profile = tilepipe::profile(&call(&random_logits(64, 256))).unwrap();
        assert!(profile.vector_cores >= 32, "{profile}");
    }

    #[test]
    fn the_plan_leaves_room_to_sort_thousands_of_experts() {
        let row = random_logits(1, 4000);
        tilepipe::emit(&call(&row.broadcast((480, 4000)).unwrap().to_owned())).unwrap();
    }

    #[test]
    fn too_few_experts_are_refused() {
        let error = route(&Cpu::new(), &random_logits(2, 7)).unwrap_err();
        assert!(error.to_string().contains("experts"), "{error}");
    }
}
