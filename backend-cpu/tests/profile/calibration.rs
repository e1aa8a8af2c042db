//! The estimates against times that the vendor measured on an Atlas A2 and published with the
//! examples of asc-devkit 9.1.0. `--nocapture` shows the tables of `docs/profiling.md`.

use tilepipe_cpu::Emulator;
use tilepipe_cpu::profile::{Profile, Unit};
use tilepipe_tile::prelude::*;

use crate::kernels::{Add, Load, Matmul};
use crate::mixed::{MatmulGelu, ScaledGroups};

/// Prints a row, and returns whether the estimate is within 20% of the `measured` time.
fn agrees(name: &str, profile: &Profile, measured: f64, pipes: &[(Unit, f64)]) -> bool {
    let error = profile.microseconds / measured - 1.0;
    let mut row = format!(
        "| {name} | {measured:.0} | {:.0} | {:+.0}% |",
        profile.microseconds,
        error * 100.0
    );
    for &(unit, measured) in pipes {
        let estimate = profile.pipe(unit).unwrap().busy_microseconds;
        row += &format!(" {measured:.0} / {estimate:.0} |");
    }
    println!("{row}");
    error.abs() <= 0.2
}

#[test]
fn adds_are_within_a_fifth() {
    let rows = [
        (Add::new(1, 4096, 1), [6909.6, 761.7, 6208.8, 2613.2]),
        (Add::new(48, 4096, 1), [306.6, 15.9, 215.5, 54.3]),
        (Add::new(48, 16384, 1), [268.5, 12.8, 184.4, 57.4]),
        // Six buffers of 16384 elements would fill the part of UB that the vendor's API reserves.
        (Add::new(48, 15360, 2), [264.0, 12.8, 250.5, 85.0]),
        (
            Add::new(48, 15360, 2).streamed(),
            [187.7, 12.8, 176.0, 160.3],
        ),
        (
            Add::new(48, 15360, 2).streamed(),
            [184.5, 7.0, 171.6, 121.4],
        ),
    ];
    let verdicts = rows.map(|(add, [whole, vector, loads, stores])| {
        let profile = Emulator::new().profile(&add, &Add::shapes(8192 * 8192));
        let pipes = [
            (Unit::Vector, vector),
            (Unit::VectorMte2, loads),
            (Unit::VectorMte3, stores),
        ];
        agrees(&format!("{add:?}"), &profile.unwrap(), whole, &pipes)
    });
    assert_eq!(verdicts, [true; 6]);
}

#[test]
fn matmuls_are_within_a_fifth() {
    let rows = [
        (256, 1, [4121.2, 3081.7, 2538.3, 3552.2, 160.4]),
        (128, 1, [5039.9, 3116.5, 2332.9, 4051.5, 44.7]),
        (64, 0, [12283.8, 3394.9, 2166.8, 8616.7, 488.8]),
    ];
    let verdicts = rows.map(|(inner, lead, [whole, pipes @ ..])| {
        let region = [2048, 1536];
        let matmul = Matmul {
            region,
            inner,
            lead,
        };
        let profile = Emulator::new().profile(&matmul, &Matmul::shapes(8192));
        let units = [Unit::Cube, Unit::Mte1, Unit::CubeMte2, Unit::Fixpipe];
        let pipes: Vec<_> = units.into_iter().zip(pipes).collect();
        agrees(&format!("{matmul:?}"), &profile.unwrap(), whole, &pipes)
    });
    assert_eq!(verdicts, [true; 3]);
}

fn mixed_agrees(name: &str, profile: &Profile, [whole, pipes @ ..]: [f64; 6]) -> bool {
    use Unit::{Cube, CubeMte2, Fixpipe, Mte1, Vector};
    let units = [Cube, Mte1, CubeMte2, Fixpipe, Vector];
    let pipes: Vec<_> = units.into_iter().zip(pipes).collect();
    agrees(name, profile, whole, &pipes)
}

#[test]
fn scaled_groups_are_within_a_fifth() {
    let rows = [
        (1, 1, [583.5, 192.0, 168.6, 141.6, 79.5, 471.7]),
        (2, 1, [353.9, 192.6, 170.0, 160.4, 107.7, 235.9]),
        (2, 4, [299.3, 193.6, 173.0, 170.2, 167.9, 235.9]),
    ];
    let verdicts = rows.map(|(vector_cores, slots, measured)| {
        let kernel = ScaledGroups {
            vector_cores,
            slots,
        };
        let profile = Emulator::new().profile(&kernel, &ScaledGroups::shapes());
        mixed_agrees(&format!("{kernel:?}"), &profile.unwrap(), measured)
    });
    assert_eq!(verdicts, [true; 3]);
}

/// A known miss: the clock takes this kernel's loads for a third slower than they are.
#[test]
fn matmul_with_gelu_is_overestimated_but_for_its_arithmetic() {
    let profile = Emulator::new().profile(&MatmulGelu, &MatmulGelu::shapes());
    let (profile, measured) = (
        profile.unwrap(),
        [4236.9, 3083.2, 2520.9, 3687.8, 193.9, 174.3],
    );
    mixed_agrees("MatmulGelu", &profile, measured);
    let cube = profile.pipe(Unit::Cube).unwrap().busy_microseconds;
    assert!((cube / measured[1] - 1.0).abs() <= 0.2, "{profile}");
}

#[test]
fn loads_are_within_a_fifth() {
    let (ub, l1) = (
        |tile| Load::new(Memory::Ub, tile),
        |tile| Load::new(Memory::L1, tile),
    );
    let rows = [
        (ub([64, 64]), 12288, 233.5),
        (ub([64, 1024]), 12288, 215.8),
        (ub([64, 1024]), 12287, 275.3),
        (ub([64, 1024]).four_times(1), 12288, 828.1),
        (ub([64, 1024]).four_times(4), 12288, 365.7),
        (l1([64, 64]), 12288, 300.7),
        (l1([64, 256]), 12288, 230.2),
        (l1([64, 256]), 12287, 438.8),
        (l1([64, 1024]).four_times(1), 12288, 899.3),
        (l1([64, 1024]).four_times(4), 12288, 415.0),
    ];
    let verdicts = rows.map(|(load, cols, whole)| {
        let shapes = Shapes::new().input("x", DType::F16, &[12288, cols]);
        let profile = Emulator::new().profile(&load, &shapes).unwrap();
        agrees(&format!("{load:?} of {cols} columns"), &profile, whole, &[])
    });
    assert_eq!(verdicts, [true; 10]);
}

/// All cores read one small matrix in short rows at a pitch of 1 KiB. The chip is slowed by more
/// than the model knows of, so that the estimate is only a lower bound.
#[test]
fn crowding_on_a_few_addresses_is_underestimated() {
    let shapes = Shapes::new().input("x", DType::F16, &[6144, 512]);
    for (memory, tile, measured) in [
        (Memory::Ub, [128, 64], 539.4),
        (Memory::L1, [256, 64], 278.6),
    ] {
        let load = Load {
            is_shared: true,
            ..Load::new(memory, tile)
        };
        let profile = Emulator::new().profile(&load, &shapes).unwrap();
        agrees(&format!("{load:?}"), &profile, measured, &[]);
        assert!((measured / 3.0..measured).contains(&profile.microseconds));
    }
}
