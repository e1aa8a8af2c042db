//! Each cause that the clock models shows in the estimate.

use tilepipe_cpu::Emulator;
use tilepipe_cpu::profile::{Profile, Unit};
use tilepipe_tile::prelude::*;
use tilepipe_tile::stages::{MatmulStage, ToVector};

use crate::kernels::{Add, Load, kernel};

fn profile(kernel: &impl Kernel, shapes: &Shapes) -> Profile {
    Emulator::new().profile(kernel, shapes).unwrap()
}

fn busy(profile: &Profile, unit: Unit) -> f64 {
    profile.pipe(unit).unwrap().busy_microseconds
}

#[test]
fn a_second_buffer_closes_the_bubbles_and_is_counted_in_ub() {
    let shapes = Add::shapes(1 << 20);
    let [one, two] = [1, 2].map(|buffers| profile(&Add::new(1, 4096, buffers), &shapes));
    assert!(two.microseconds < 0.8 * one.microseconds, "{one}\n{two}");
    let loads = one.pipe(Unit::VectorMte2).unwrap();
    assert_eq!(
        (loads.bubbles, loads.waits_for.as_deref()),
        (255.0, Some("vector"))
    );
    assert!(
        two.pipe(Unit::VectorMte2).unwrap().bubble_microseconds < 0.1,
        "{two}"
    );
    assert!(
        two.verdict()
            .starts_with("Loading from GM to UB (AIV MTE2) is the limit")
    );

    let [one, two] = [one.memories[0], two.memories[0]];
    assert_eq!(
        (one.memory, one.peak_bytes),
        (Memory::Ub, one.planned_bytes)
    );
    assert_eq!(one.planned_bytes / 8192, 3);
    // A tile is stored before the next is computed, so the second output buffer is never needed.
    assert_eq!([two.peak_bytes / 8192, two.planned_bytes / 8192], [5, 6]);
}

#[test]
fn cores_share_hbm() {
    let shapes = Add::shapes(1 << 24);
    let on = |cores| profile(&Add::new(cores, 8192, 2), &shapes);
    let [few, more, many, all] = [4, 8, 32, 48].map(on);
    assert!(few.microseconds > 1.95 * more.microseconds);
    assert!(many.microseconds < 1.05 * all.microseconds);
    assert!(all.verdict().contains("HBM"), "{all}");
    let traffic = all.traffic;
    assert_eq!(
        [traffic.hbm_read_bytes, traffic.stored_bytes],
        [4 << 24, 2 << 24]
    );
    assert_eq!(traffic.hbm_written_bytes, 0, "the output fits L2");
}

#[test]
fn a_second_reading_comes_from_l2() {
    let shapes = Shapes::new().input("x", DType::F16, &[768, 1024]);
    let traffic = profile(&Load::new(Memory::Ub, [8, 1024]).four_times(1), &shapes).traffic;
    let bytes = 768 * 1024 * 2;
    assert_eq!(
        [traffic.hbm_read_bytes, traffic.loaded_bytes],
        [bytes, 4 * bytes]
    );
}

/// Adds two halves of the rows of one scratch tile, which lie `apart` elements from each other.
struct Halves {
    apart: usize,
}

kernel!(Halves, |this, pipe| {
    let tile = pipe.scratch::<f32>("tile", [1, 32768]);
    pipe.vector_phase(1, |core| {
        let [first, second] = [0, this.apart].map(|start| tile.cols(start..start + 8192));
        core.set(first, first + second);
    })
});

#[test]
fn operands_in_the_same_banks_halve_the_vector_rate() {
    let [clashing, staggered] =
        [16384, 16384 + 64].map(|apart| profile(&Halves { apart }, &Shapes::new()));
    let repeats = 128.0 / 1850.0;
    assert_eq!(staggered.bank_conflict_microseconds, 0.0);
    assert!((clashing.bank_conflict_microseconds - repeats).abs() < 1e-9);
    let longer = busy(&clashing, Unit::Vector) - busy(&staggered, Unit::Vector);
    assert!((longer - repeats).abs() < 1e-9);
}

/// Products that go to the vector cores through a cross-core queue of `slots`.
struct Handover {
    slots: usize,
}

kernel!(Handover, |this, pipe| {
    let x = pipe.input::<f16>("x")?;
    let left = pipe.queue::<f16, A1>("left", [128, 128]);
    let right = pipe.queue::<f16, B1>("right", [128, 128]);
    let stage = MatmulStage::new(pipe, [128; 3]);
    let sums = ToVector::new(pipe, "sums", Buffers::new(this.slots, [128, 128]), 2);
    pipe.mixed_phase(1, |core| {
        core.for_each(Int::from(64), |core, _| {
            core.cube(|cube| {
                let a = cube.fetch(&left, x.matrix(0).corner((128, 128)));
                let b = cube.fetch(&right, x.matrix(0).corner((128, 128)));
                sums.send(cube, stage.product(cube, a.view(), b.view()));
                cube.free(a);
                cube.free(b)
            });
            core.vector(|vector| vector.free(sums.receive(vector, [128, 128])));
        })
    })
});

#[test]
fn one_slot_makes_the_two_sides_take_turns() {
    let shapes = Shapes::new().input("x", DType::F16, &[128, 128]);
    let [one, three] = [1, 3].map(|slots| profile(&Handover { slots }, &shapes));
    assert_eq!((one.cube_cores, one.vector_cores), (1, 2));
    let in_turn = busy(&one, Unit::Fixpipe) + busy(&one, Unit::VectorMte2);
    assert!(one.microseconds > in_turn, "{one}");
    assert!(three.microseconds < in_turn, "{three}");
    let waits_for = one.pipe(Unit::VectorMte2).unwrap().waits_for.as_deref();
    assert_eq!(waits_for, Some("other cores"));
}

/// In phase `n` only core `n` works.
struct Relay {
    phases: usize,
}

kernel!(Relay, |this, pipe| {
    let tile = pipe.scratch::<f32>("tile", [1, 16384]);
    (0..this.phases).try_for_each(|phase| {
        pipe.vector_phase(2, |core| {
            core.for_tiles(Int::from(2), |core, task| {
                core.for_each(task.equals(phase).select(200, 0), |core, _| {
                    core.set(&tile, 1.0);
                })
            })
        })
    })
});

#[test]
fn a_phase_waits_for_the_slowest_core_of_the_one_before() {
    let [one, two] = [1, 2].map(|phases| profile(&Relay { phases }, &Shapes::new()));
    let work = one.pipe(Unit::Vector).unwrap().most_busy_microseconds;
    assert!(
        (work..work + 0.5).contains(&(two.microseconds - one.microseconds)),
        "{two}"
    );
    assert!(
        one.verdict().contains("the average core has only 50%"),
        "{one}"
    );
}
