//! Products of `i8`, against a plain reference on every device.

use tilepipe_ascendc::AscendC;
use tilepipe_cpu::{Cpu, Emulator, Isa};
use tilepipe_tile::Scale;
use tilepipe_tile::ndarray::{Array1, Array2};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{MatmulStage, ToVector};

/// Neither side is whole squares, and a step of the inner length takes two slices of L0.
const TILE: [usize; 3] = [48, 352, 80];

/// `bias + a · b`, taken out of the accumulator in every way.
#[derive(Clone, Copy, Debug)]
struct Product {
    transposes_a: bool,
    transposes_b: bool,
    /// Whether `halves` has a scale for each column and `bytes` one for all, or the reverse.
    halves_by_column: bool,
    /// With it, `crossed` is also scaled by Fixpipe and not by the vector side.
    has_relu: bool,
}

const PRODUCTS: [Product; 4] = [
    Product::new([false, false], true, false),
    Product::new([false, true], false, false),
    Product::new([true, false], false, true),
    Product::new([true, true], true, true),
];

fn swapped<X>(is_swapped: bool, [first, second]: [X; 2]) -> [X; 2] {
    if is_swapped {
        [second, first]
    } else {
        [first, second]
    }
}

impl Kernel for Product {
    type Plan = ();

    fn name(&self) -> &str {
        "integer_product"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let [m, k, n] = TILE;
        let (a, b) = (pipe.input::<i8>("a")?, pipe.input::<i8>("b")?);
        let (bias, scales) = (pipe.input::<i32>("bias")?, pipe.input::<f32>("scales")?);
        let (sums, crossed) = (pipe.output::<i32>("sums")?, pipe.output::<f32>("crossed")?);
        let (halves, bytes) = (pipe.output::<f16>("halves")?, pipe.output::<i8>("bytes")?);
        let inner = swapped(self.transposes_a, a.matrix_shape())[1];
        let left = pipe.queue::<i8, A1>("left", swapped(self.transposes_a, [m, k]));
        let right = pipe.queue::<i8, B1>("right", swapped(self.transposes_b, [k, n]));
        let staged = pipe.queue::<i32, C1>("staged", Buffers::single([1, n]));
        let table = pipe.queue::<i32, C2>("table", Buffers::single([1, n]));
        let stage = MatmulStage::<B, i8>::new(pipe, TILE);
        let crossing = ToVector::<B, i32>::of(pipe, "crossing", Buffers::double([m, n]), 1);
        let scaled = ToVector::<B, f16>::of(pipe, "scaled", Buffers::single([m, n]), 1);
        let output = pipe.queue::<f32, VecOut>("output", [m, n]);
        let (for_halves, for_bytes) = match self.halves_by_column {
            true => (Some(pipe.column_scales("words", &scales, n)?), None),
            false => (None, Some(pipe.column_scales("words", &scales, n)?)),
        };

        let blocks = sums.blocks([m, n]);
        pipe.mixed_phase(blocks.count(), |core| {
            core.for_tiles(blocks, |core, block| {
                core.cube(|cube| {
                    let row = cube.fetch(&staged, bias.matrix(0).cols(block.cols()));
                    let bias = cube.fetch(&table, &row);
                    cube.free(row);
                    let total = stage.accumulator(cube, block.shape());
                    cube.for_each(inner.tiles(k), |cube, step| {
                        let [rows, cols] = swapped(self.transposes_a, [block.rows(), step]);
                        let a = cube.fetch(&left, a.matrix(0).rows(rows).cols(cols));
                        let [rows, cols] = swapped(self.transposes_b, [step, block.cols()]);
                        let b = cube.fetch(&right, b.matrix(0).rows(rows).cols(cols));
                        let start = Start::bias(&bias).when(step.start().equals(0));
                        let (left, right) = (a.t_if(self.transposes_a), b.t_if(self.transposes_b));
                        stage.accumulate(cube, total.view(), left, right, start);
                        cube.free(a);
                        cube.free(b)
                    });
                    cube.free(bias);
                    let total = cube.deque(cube.enque(total));
                    match self.has_relu {
                        true => cube.copy_relu(sums.tile(block), &total),
                        false => cube.copy(sums.tile(block), &total),
                    }
                    let first = cube.read(&scales, [0.into()]);
                    let scale = for_halves
                        .as_ref()
                        .map_or(Scale::from(first), |it| it.fetch(cube, block.cols()));
                    cube.copy_scaled(halves.tile(block), &total, scale.after_relu(self.has_relu));
                    let scale = for_bytes
                        .as_ref()
                        .map_or(Scale::from(first), |it| it.fetch(cube, block.cols()));
                    cube.copy_scaled(bytes.tile(block), &total, scale.after_relu(self.has_relu));
                    match self.has_relu {
                        true => scaled.send_scaled(cube, total, 0.3),
                        false => crossing.send(cube, total),
                    }
                });
                core.vector(|vector| {
                    let mine = crossed.tile(block).rows(vector.share(block.rows().len()));
                    if self.has_relu {
                        let total = scaled.receive(vector, block.shape());
                        vector.store(&output, mine, &total);
                        vector.free(total)
                    } else {
                        let total = crossing.receive(vector, block.shape());
                        vector.store(&output, mine, total.to_float() * 0.3);
                        vector.free(total)
                    }
                });
            })
        })
    }
}

struct Inputs {
    a: Array2<i8>,
    b: Array2<i8>,
    bias: Array1<i32>,
    scales: Array1<f32>,
}

#[derive(Debug, PartialEq)]
struct Outputs {
    sums: Array2<i32>,
    crossed: Array2<f32>,
    halves: Array2<f16>,
    bytes: Array2<i8>,
}

impl Inputs {
    fn random(rng: &mut fastrand::Rng, [m, k, n]: [usize; 3]) -> Self {
        let mut code = || [rng.i8(..), rng.i8(..), -128][rng.usize(..3)];
        let a = Array2::from_shape_simple_fn([m, k], &mut code);
        let b = Array2::from_shape_simple_fn([k, n], &mut code);
        Self {
            a,
            b,
            bias: Array1::from_shape_simple_fn(n, || rng.i32(-50_000..50_000) - 1850 * k as i32),
            scales: Array1::from_shape_simple_fn(n, || (rng.f32() - 0.3) / 200.0),
        }
    }
}

impl Product {
    const fn new(
        [transposes_a, transposes_b]: [bool; 2],
        halves_by_column: bool,
        has_relu: bool,
    ) -> Self {
        Self {
            transposes_a,
            transposes_b,
            halves_by_column,
            has_relu,
        }
    }

    fn on(&self, device: &impl Device, inputs: &Inputs) -> Result<Outputs> {
        let stored = |matrix: &Array2<i8>, is_transposed| match is_transposed {
            true => matrix.t().as_standard_layout().into_owned(),
            false => matrix.clone(),
        };
        let (a, b) = (
            stored(&inputs.a, self.transposes_a),
            stored(&inputs.b, self.transposes_b),
        );
        let shape = [inputs.a.nrows(), inputs.b.ncols()];
        let mut out = Outputs {
            sums: Array2::default(shape),
            crossed: Array2::default(shape),
            halves: Array2::default(shape),
            bytes: Array2::default(shape),
        };
        let arguments = Arguments::new()
            .input("a", a.view())
            .input("b", b.view())
            .input("bias", inputs.bias.view())
            .input("scales", inputs.scales.view())
            .output("sums", out.sums.view_mut())
            .output("crossed", out.crossed.view_mut())
            .output("halves", out.halves.view_mut())
            .output("bytes", out.bytes.view_mut());
        device.launch(self, arguments).map(|()| out)
    }

    fn reference(&self, inputs: &Inputs) -> Outputs {
        let total = inputs.a.mapv(i32::from).dot(&inputs.b.mapv(i32::from)) + &inputs.bias;
        let sums = total.mapv(|sum| if self.has_relu { sum.max(0) } else { sum });
        let truncated = |scale: f32| f32::from_bits(scale.to_bits() >> 13 << 13);
        let scaled = |by_column: bool| {
            Array2::from_shape_fn(sums.dim(), |(row, col)| {
                let scale = inputs.scales[if by_column { col } else { 0 }];
                sums[[row, col]] as f32 * truncated(scale)
            })
        };
        Outputs {
            crossed: total.mapv(|sum| match self.has_relu {
                true => f16::from_f32(sum as f32 * truncated(0.3)).into(),
                false => sum as f32 * 0.3,
            }),
            halves: scaled(self.halves_by_column).mapv(f16::from_f32),
            bytes: scaled(!self.halves_by_column).mapv(|value| value.round_ties_even() as i8),
            sums,
        }
    }

    fn check(&self, inputs: &Inputs) {
        let (expected, shapes) = (self.reference(inputs), (inputs.a.dim(), inputs.b.dim()));
        let on_cpu = |isa: Isa| (isa.name(), self.on(&Cpu::new().with_isa(isa), inputs));
        let others = [
            ("emulator", self.on(&Emulator::new(), inputs)),
            ("ascendc", self.on(&AscendC::host_model(), inputs)),
        ];
        for (device, outcome) in Isa::available().into_iter().map(on_cpu).chain(others) {
            let found =
                outcome.unwrap_or_else(|error| panic!("{device} {self:?} {shapes:?}: {error}"));
            assert_eq!(found, expected, "{device} {self:?} {shapes:?}");
        }
    }
}

#[test]
fn ragged_products_are_exact_in_every_layout() {
    let mut rng = fastrand::Rng::with_seed(12);
    for product in PRODUCTS {
        let random = [rng.usize(1..60), rng.usize(1..100), rng.usize(1..100)];
        for shape in [
            [1, 1, 1],
            [1, 700, 90],
            [49, 37, 97],
            [17, 353, 33],
            [40, 130, 2],
            random,
        ] {
            product.check(&Inputs::random(&mut rng, shape));
        }
    }
}

#[test]
fn the_largest_sum_is_exact_and_the_emulator_reports_one_more() {
    let mut inputs = Inputs::random(&mut fastrand::Rng::with_seed(13), [2, 400, 3]);
    inputs.a.fill(-128);
    inputs.b.fill(-128);
    inputs.bias[2] = i32::MAX - 400 * 128 * 128;
    PRODUCTS[0].check(&inputs);
    inputs.bias[2] += 1;
    let error = PRODUCTS[0].on(&Emulator::new(), &inputs).unwrap_err();
    assert_has(
        &error.to_string(),
        &["[0, 2]", "`accumulator`", "2147483648"],
    );
}

#[test]
fn every_device_refuses_a_scale_that_fixpipe_cannot_take() {
    let mut inputs = Inputs::random(&mut fastrand::Rng::with_seed(14), [2, 5, 3]);
    for (col, scale) in [
        (0, f32::NAN),
        (2, f32::INFINITY),
        (1, f32::MIN_POSITIVE / 2.0),
    ] {
        inputs.scales.fill(0.0);
        inputs.scales[col] = scale;
        let outcomes = [
            PRODUCTS[0].on(&Cpu::new(), &inputs),
            PRODUCTS[0].on(&Emulator::new(), &inputs),
            PRODUCTS[0].on(&AscendC::host_model(), &inputs),
        ];
        for outcome in outcomes {
            assert_has(
                &outcome.unwrap_err().to_string(),
                &[&format!("scale of column {col}")],
            );
        }
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}
