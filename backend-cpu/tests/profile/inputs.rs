//! What the clock is told about tensors, and what it refuses.

use ndarray::{Array1, Array2, s};
use tilepipe_cpu::Emulator;
use tilepipe_cpu::profile::{ProfileError, Workload};
use tilepipe_tile::error::ErrorKind;
use tilepipe_tile::prelude::*;

use crate::kernels::{Add, Load, kernel};

/// Loads the first `counts[0]` rows of `x`, one by one.
struct Rows;

kernel!(Rows, |_this, pipe| {
    let (x, counts) = (pipe.input::<f32>("x")?, pipe.input::<i32>("counts")?);
    let queue = pipe.queue::<f32, VecIn>("queue", [1, 128]);
    pipe.vector_phase(1, |core| {
        core.for_each(core.read(&counts, [Int::from(1)]), |core, row| {
            core.free(core.fetch(&queue, x.matrix(0).row(row).cols(0..128)))
        })
    })
});

fn shapes() -> Shapes {
    let shapes = Shapes::new().input("x", DType::F32, &[100, 128]);
    shapes.input("counts", DType::I32, &[2])
}

/// The rows loaded, and the tensors whose values were assumed.
fn rows_of(workload: Workload<'_>) -> Result<(u64, Vec<String>)> {
    let profile = Emulator::new().profile(&Rows, workload)?;
    Ok((profile.traffic.loaded_bytes / 512, profile.assumed))
}

#[test]
fn numbers_are_given_or_assumed_or_zero() {
    let (x, counts) = (
        Array2::<f32>::zeros((100, 128)),
        Array1::from(vec![9, 70, 5]),
    );
    let backwards = counts.slice(s![..;-2]);
    let arguments = Arguments::new()
        .input("x", x.view())
        .input("counts", backwards);
    assert_eq!(rows_of((&arguments).into()).unwrap(), (9, vec![]));

    let (workload, names) = (Workload::from(&shapes()), vec!["counts".to_owned()]);
    assert_eq!(rows_of(workload.clone()).unwrap(), (0, names.clone()));
    let assumed = workload.assume("counts", |position| 40 + position as i32);
    assert_eq!(rows_of(assumed).unwrap(), (41, names));
}

#[test]
fn a_number_out_of_bounds_is_the_kernels_fault() {
    let error = rows_of(Workload::from(&shapes()).assume("counts", |_| 101)).unwrap_err();
    assert!(matches!(
        ProfileError::of(&error),
        Some(ProfileError::Fault { .. })
    ));
    assert_eq!(error.site().unwrap().file(), file!());
    assert!(
        error
            .to_string()
            .ends_with("the values of `counts` were assumed"),
        "{error}"
    );
}

#[test]
fn strides_count() {
    let x = Array2::<f16>::default((96, 1025));
    let loaded = |x| {
        let arguments = Arguments::new().input("x", x);
        let profile = Emulator::new().profile(&Load::new(Memory::Ub, [2, 256]), &arguments);
        profile.unwrap().traffic
    };
    let (row, bytes) = (x.slice(s![..1, ..1024]), 96 * 2048);
    let broadcast = loaded(row.broadcast((96, 1024)).unwrap());
    assert_eq!(
        [broadcast.loaded_bytes, broadcast.hbm_read_bytes],
        [bytes, 2048]
    );
    assert!(loaded(x.slice(s![.., ..1024])).loaded_bytes > bytes * 3 / 2);
}

#[test]
fn an_empty_launch_takes_no_time() {
    let profile = Emulator::new()
        .profile(&Add::new(0, 64, 1), &Add::shapes(0))
        .unwrap();
    assert!(profile.microseconds < 3.0, "{profile}");
    assert_eq!(profile.traffic.loaded_bytes, 0);
    assert!(!(profile.to_string() + &profile.to_svg() + &profile.to_trace()).contains("NaN"));
}

#[test]
fn what_cannot_be_timed_is_refused() {
    let refusal = |workload| rows_of(workload).map(drop).unwrap_err();
    let three = Array1::<i32>::zeros(3);
    let workload = Workload::from(&shapes());
    let huge = Shapes::new().input("x", DType::F32, &[1 << 40, 128]);
    let refusals = [
        (workload.clone().assume("count", |_| 1), "`count`"),
        (workload.clone().strides("x", &[1]), "2 strides"),
        (workload.values("counts", three.view()), "[3]"),
        ((&huge.input("counts", DType::I32, &[2])).into(), "64 GiB"),
    ];
    for (workload, words) in refusals {
        let error = refusal(workload);
        assert!(matches!(error.kind(), ErrorKind::Argument(_)), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
    let error = Emulator::new()
        .with_chip(Chip::ascend_310p())
        .profile(&Rows, &shapes())
        .unwrap_err();
    assert!(error.to_string().contains("Ascend 310P"), "{error}");
}

#[test]
fn a_smaller_a2_has_fewer_cores() {
    let emulator = Emulator::new().with_chip(Chip::atlas_a2().with_cube_cores(20));
    let profile = emulator
        .profile(&Add::new(48, 64, 1), &Add::shapes(6400))
        .unwrap();
    assert_eq!(profile.vector_cores, 40);
}
