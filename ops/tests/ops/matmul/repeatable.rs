//! What the bits of a result must not depend on.

use tilepipe::ndarray::{Array, Array2, Array3, Dimension, ShapeBuilder, s};
use tilepipe::prelude::{Arguments, Backend, Kernel, Pipe, Shapes};
use tilepipe::{Chip, Cpu, Device, Float, Isa, Result, bf16};

use crate::support::Random;

/// The CPU, with the plans of a process that may use another number of cores.
struct WithCores(Cpu, Chip);

impl WithCores {
    fn new(isa: Isa, cores: usize) -> Self {
        let cpu = Cpu::new().with_isa(isa);
        let chip = cpu.chip().clone().with_host_cores(cores);
        Self(cpu, chip)
    }
}

impl Device for WithCores {
    fn name(&self) -> &str {
        "cpu"
    }

    fn chip(&self) -> &Chip {
        &self.1
    }

    fn launch<K: Kernel>(&self, kernel: &K, arguments: Arguments<'_>) -> Result<()> {
        self.0.launch(&PlannedFor(kernel, &self.1), arguments)
    }
}

struct PlannedFor<'a, K>(&'a K, &'a Chip);

impl<K: Kernel> Kernel for PlannedFor<'_, K> {
    type Plan = K::Plan;

    fn name(&self) -> &str {
        self.0.name()
    }

    fn plan(&self, _: &Chip, shapes: &Shapes) -> Result<K::Plan> {
        self.0.plan(self.1, shapes)
    }

    fn run<B: Backend>(&self, plan: &K::Plan, pipe: &Pipe<B>) -> Result<()> {
        self.0.run(plan, pipe)
    }
}

fn noise<T: Float, D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<T, D> {
    let mut random = Random::seeded(5);
    Array::from_shape_simple_fn(shape, || T::narrow(random.0.f32() - 0.5))
}

/// Halving these shapes would leave thin tiles, or tiles of few enough rows for another method.
#[test]
fn the_number_of_cores_changes_no_bit() -> Result<()> {
    for (isa, [rows, inner, cols]) in Isa::available().into_iter().cycle().zip([
        [70, 530, 130],
        [12, 600, 385],
        [35, 520, 257],
        [1100, 520, 3],
    ]) {
        let a: Array2<f32> = noise((rows, inner));
        let (plain, turned): (Array2<f32>, Array2<f32>) =
            (noise((inner, cols)), noise((inner, cols).f()));
        let packed = tilepipe::pack_matrix(&plain).run()?;
        for op in [
            tilepipe::matmul(&a, &plain),
            tilepipe::matmul(&a, &turned),
            tilepipe::matmul_packed(&a, &packed),
        ] {
            let [one, many] = [1, 64].map(|cores| op.run_on(&WithCores::new(isa, cores)));
            assert!(one? == many?, "{isa} {rows} x {inner} x {cols}");
        }
    }
    Ok(())
}

fn assert_rows_are_independent<T: Float, W: Float>(device: &impl Device) -> Result<()> {
    let (a, bias): (Array2<T>, _) = (noise((23, 601)), noise(130));
    let weights: Array3<W> = noise((2, 601, 65));
    let packed = tilepipe::pack_matrix(&weights).run()?;
    let product = |first, end| tilepipe::matmul_packed(a.slice(s![first..end, ..]), &packed);
    let (all, biased) = (
        product(0, 23).run_on(device)?,
        product(0, 23).bias(&bias).run_on(device)?,
    );
    for (first, end) in [(0, 1), (5, 7), (2, 18)] {
        assert!(product(first, end).run_on(device)? == all.slice(s![first..end, ..]));
        let some = product(first, end).bias(&bias).run_on(device)?;
        assert!(some == biased.slice(s![first..end, ..]));
    }
    let grouped = tilepipe::grouped_matmul_packed(&a, &packed, &[0, 1, 23]).run_on(device)?;
    assert!(grouped.slice(s![..1, ..]) == all.slice(s![..1, ..65]));
    assert!(grouped.slice(s![1.., ..]) == all.slice(s![1.., 65..]));
    Ok(())
}

#[test]
fn with_packed_weights_a_row_does_not_depend_on_the_others() -> Result<()> {
    for cpu in Isa::available()
        .into_iter()
        .map(|isa| Cpu::new().with_isa(isa))
    {
        assert_rows_are_independent::<f32, f32>(&cpu)?;
        assert_rows_are_independent::<f32, bf16>(&cpu)?;
        assert_rows_are_independent::<bf16, bf16>(&cpu)?;
    }
    Ok(())
}
