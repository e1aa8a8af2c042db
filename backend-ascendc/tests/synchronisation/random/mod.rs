//! Random nests of loops, branches, queues and bare copies. The host model finds any two accesses
//! that nothing orders, on each path that the run-time choices take.

mod cube;
mod steps;
mod vector;

use std::marker::PhantomData;
use std::ops::Range;

use fastrand::Rng;
use steps::{Block, Tiles, run_block};
use tilepipe_ascendc::AscendC;
use tilepipe_cpu::Cpu;
use tilepipe_tile::ndarray::{Array1, Array3};
use tilepipe_tile::prelude::*;

/// The matrices of 16 x 16 in GM that the steps load from and store to.
const MATRICES: usize = 6;

/// The run-time numbers that decide branches and the lengths of loops.
const CHOICES: usize = 16;

/// One side's tiles, and how it runs a phase.
trait Side: 'static + Sync {
    fn phases<B: Backend>(pipe: &Pipe<'_, B>, state: &State<B>, phases: &[Block]) -> Result<()>;
}

struct State<B: Backend> {
    matrices: Global<B, f32, ReadWrite>,
    choices: Global<B, i32>,
}

/// Each block is a phase, so that one build tries several.
struct Nests<S>(Vec<Block>, PhantomData<S>);

impl<S: Side> Kernel for Nests<S> {
    type Plan = ();

    fn name(&self) -> &str {
        "nests"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, _: &(), pipe: &Pipe<'_, B>) -> Result<()> {
        let (matrices, choices) = (pipe.in_out("matrices")?, pipe.input("choices")?);
        pipe.require_shape(&matrices, &[MATRICES, 16, 16].map(Into::into))?;
        pipe.require_shape(&choices, &[CHOICES.into()])?;
        S::phases(pipe, &State { matrices, choices }, &self.0)
    }
}

fn final_state(
    device: &impl Device,
    kernel: &impl Kernel,
    (choices, initial): (&Array1<i32>, &Array3<f32>),
) -> Result<Array3<f32>> {
    let mut matrices = initial.clone();
    let arguments = Arguments::new().input("choices", choices.view());
    device.launch(kernel, arguments.output("matrices", matrices.view_mut()))?;
    Ok(matrices)
}

/// `TILEPIPE_SEEDS=100..200` asks for other kernels.
fn seeds() -> Range<u64> {
    let text = std::env::var("TILEPIPE_SEEDS").unwrap_or("0..2".into());
    let bounds: Vec<u64> = text.split("..").map(|it| it.parse().unwrap()).collect();
    bounds[0]..bounds[1]
}

fn check<S: Side>(initial: fn(&mut Rng) -> Array3<f32>) {
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let phases = (0..10).map(|_| steps::random_block(&mut rng)).collect();
        let kernel = Nests::<S>(phases, PhantomData);
        for _ in 0..12 {
            let choices = Array1::from_shape_fn(CHOICES, |_| rng.i32(0..4));
            let start = (&choices, &initial(&mut rng));
            let [expected, found] = [
                final_state(&Cpu::new(), &kernel, start),
                final_state(&AscendC::host_model(), &kernel, start),
            ]
            .map(|state| state.unwrap_or_else(|error| panic!("seed {seed}, {choices}: {error}")));
            assert!(found == expected, "seed {seed}, {choices}");
        }
    }
}

#[test]
fn the_vector_side_is_ordered_on_every_path() {
    check::<Vector>(|rng| Array3::from_shape_fn([MATRICES, 16, 16], |_| rng.i8(..).into()));
}

/// Products of permutations stay permutations, so they are exact however many there are.
#[test]
fn the_cube_side_is_ordered_on_every_path() {
    check::<Cube>(|rng| {
        let mut matrices = Array3::zeros([MATRICES, 16, 16]);
        for mut matrix in matrices.outer_iter_mut() {
            let mut columns: Vec<usize> = (0..16).collect();
            rng.shuffle(&mut columns);
            (0..16).for_each(|row| matrix[[row, columns[row]]] = 1.0);
        }
        matrices
    });
}
