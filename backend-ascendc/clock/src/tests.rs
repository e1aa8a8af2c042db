//! Programs that the lowering never makes, and limits that a test cannot wait for.

use tilepipe_lowering::{Signal, Statement};
use tilepipe_tile::prelude::*;

use super::{ProfileError, Program, Workload, engine, lower, time};

struct TwoPhases;

impl Kernel for TwoPhases {
    type Plan = ();

    fn name(&self) -> &str {
        "two_phases"
    }

    fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
        Ok(())
    }

    fn run<B: Backend>(&self, _: &(), pipe: &Pipe<B>) -> Result<()> {
        let out = pipe.output::<f32>("out")?;
        let queue = pipe.queue::<f32, VecOut>("queue", [1, 64]);
        [0.0, 1.0].into_iter().try_for_each(|value: f32| {
            pipe.vector_phase(4, |core| {
                core.for_tiles(out.blocks([1, 64]), |core, block| {
                    core.store(&queue, out.tile(block), value)
                })
            })
        })
    }
}

fn lowered() -> (Program, Workload<'static>) {
    let shapes = Shapes::new().output("out", DType::F32, &[64, 64]);
    let program = lower(&TwoPhases, &Chip::atlas_a2(), &shapes).unwrap();
    (program, Workload::from(&shapes))
}

#[test]
fn a_flag_that_nothing_sets_is_a_deadlock() {
    let (mut program, workload) = lowered();
    assert!(time(&program, &workload).is_ok());
    let Some(Statement::Sync(barrier)) = program.phases[0].vector.last_mut() else {
        panic!("a phase ends with the all-core barrier")
    };
    barrier.signal = Signal::CrossCoreWait { id: 3 };
    let site = barrier.site;
    let error = time(&program, &workload).unwrap_err();
    let deadlock = ProfileError::Deadlock {
        pipe: "S".into(),
        awaited: "cross-core flag 3".into(),
    };
    assert_eq!(ProfileError::of(&error), Some(&deadlock));
    assert_eq!(
        (error.kernel(), error.site()),
        (Some("two_phases"), Some(site))
    );
    assert!(error.core().is_some());
}

#[test]
fn the_clock_gives_up_at_its_limit() {
    let (program, workload) = lowered();
    let error = engine::run(&program, &workload, 100).err().unwrap();
    assert_eq!(
        ProfileError::of(&error),
        Some(&ProfileError::TooLong { steps: 100 })
    );
}
