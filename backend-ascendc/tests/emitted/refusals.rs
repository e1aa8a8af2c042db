//! A kernel that the chip cannot run is refused with its Rust line and the numbers.

use tilepipe_ascendc::{emit, emit_for};
use tilepipe_cpu::Emulator;
use tilepipe_kernels::Add;
use tilepipe_tile::ndarray::Array2;
use tilepipe_tile::prelude::*;

use crate::support::{all_give, assert_has, kernel, launch, project_of, sum_shapes, whole_numbers};

const UB_FLOATS: usize = 188_160 / 4;

/// The emitter blames the line of this file that holds `code`, and the emulator refuses too.
#[track_caller]
fn assert_refused(kernel: &impl Kernel, code: &str, words: &[&str]) {
    let x = whole_numbers(4, 64);
    let error = project_of(kernel, &x, &x).unwrap_err();
    let site = error.site().unwrap_or_else(|| panic!("{error}"));
    assert_eq!(site.file(), file!(), "{error}");
    assert_has(
        include_str!("refusals.rs")
            .lines()
            .nth(site.line() as usize - 1)
            .unwrap(),
        &[code],
    );
    assert_has(&error.to_string(), words);
    let emulated = launch(&Emulator::new(), kernel, &x, &x).unwrap_err();
    assert_has(&emulated.to_string(), words);
}

#[test]
fn an_overflow_lists_every_buffer() {
    let kernel = kernel!(|pipe, _, _| {
        let _ = pipe.queue::<f32, VecIn>("a", [1, 16384]);
        let _ = pipe.queue::<f32, VecIn>("b", [1, 16384]);
        let _ = pipe.queue::<f32, VecOut>("c", [1, 16384]);
        pipe.vector_phase(1, |_| ())
    });
    let words = [
        "393216 are wanted and 188160 are available",
        "`a`: 2 x 65536",
        "`b`: 2 x 65536",
        "`c`: 2 x 65536",
    ];
    assert_refused(&kernel, "\"b\"", &words);
}

#[test]
fn ub_can_be_filled_exactly_and_no_further() {
    macro_rules! filling {
        ($floats:expr) => {
            kernel!(|pipe, x, out| {
                let whole = pipe.scratch::<f32>("whole", [1, $floats]);
                pipe.vector_phase(1, |core| {
                    let end = whole.cols($floats - 64..$floats);
                    core.copy(end, x.matrix(0).row(0));
                    core.copy(out.matrix(0).row(0), end);
                })
            })
        };
    }
    all_give(
        &filling!(UB_FLOATS),
        &whole_numbers(1, 64),
        &whole_numbers(1, 64),
    );
    assert_refused(&filling!(UB_FLOATS + 8), "", &["overflows by 32 bytes"]);
}

#[test]
fn hidden_scratch_is_counted() {
    macro_rules! summing {
        ($spare:expr) => {
            kernel!(|pipe, _, out| {
                let _ = pipe.scratch::<f32>("filler", [1, UB_FLOATS - 8192 - 8 - $spare]);
                let row = pipe.scratch::<f32>("row", [1, 8192]);
                let total = pipe.scratch::<f32>("total", [1, 1]);
                pipe.vector_phase(1, |core| {
                    core.set(&row, 1.0);
                    core.row_sum(&total, &row);
                    core.copy(out.element([0.into(); 2]), &total);
                })
            })
        };
    }
    assert_refused(&summing!(0), "", &["UB overflows", "temporaries"]);
    all_give(
        &summing!(8192),
        &whole_numbers(1, 1),
        &Array2::from_elem([1, 1], 8192.0),
    );
}

#[test]
fn a_misaligned_tile_is_refused_with_its_offset() {
    let kernel = kernel!(|pipe, x, _| {
        let tile = pipe.scratch::<f32>("tile", [1, 128]);
        pipe.vector_phase(1, |core| {
            core.copy(tile.cols(1..65), x.matrix(0).row(0).cols(0..64));
        })
    });
    assert_refused(
        &kernel,
        "tile.cols(1..65)",
        &["`tile` starts at byte 4", "multiple of 32"],
    );
}

#[test]
fn a_queue_must_balance_across_a_branch() {
    let kernel = kernel!(|pipe, x, _| {
        let input = pipe.queue::<f32, VecIn>("input", [1, 64]);
        pipe.vector_phase(1, |core| {
            let (row, has_rows) = (x.matrix(0).row(0), x.matrix_shape()[0].gt(0));
            core.when(has_rows, |core| core.prefetch(&input, row));
            core.receive(&input, [1, 64], |tile| core.free(tile))
        })
    });
    assert_refused(&kernel, "core.when", &["`input`"]);
}

#[test]
fn prefetching_past_the_buffers_is_refused() {
    let kernel = kernel!(|pipe, x, _| {
        let input = pipe.queue::<f32, VecIn>("input", Buffers::double([1, 64]).depth(2));
        pipe.vector_phase(1, |core| {
            core.pipeline(
                x.matrix_shape()[0],
                2,
                |core, row| core.prefetch(&input, x.matrix(0).row(row)),
                |core, _| core.receive(&input, [1, 64], |tile| core.free(tile)),
            )
        })
    });
    assert_refused(&kernel, "core.p", &["`input`", "2"]);
}

#[test]
fn phases_need_a_kernel_type_that_can_wait() {
    let kernel = kernel!("test", Some(KernelType::AivOnly), f32, |pipe, _, _| {
        pipe.vector_phase(1, |_| ())?;
        pipe.vector_phase(2, |_| ())
    });
    assert_refused(&kernel, "vector_phase(2", &["AIV_ONLY"]);
}

#[test]
fn only_an_atlas_a2_can_be_emitted() {
    let shapes = sum_shapes(DType::F32, &[4, 64]);
    for chip in [Chip::ascend_310p(), tilepipe_cpu::Cpu::new().chip().clone()] {
        let error = emit_for(&Add::<f32>::new(), &chip, &shapes).unwrap_err();
        assert_has(&error.to_string(), &[chip.name(), "only Atlas A2"]);
    }
}

#[test]
fn shapes_that_the_kernel_cannot_take_are_refused_at_once() {
    let shapes = Shapes::new()
        .input("a", DType::F32, &[4, 64])
        .input("b", DType::F32, &[4, 65]);
    let error = emit(
        &Add::<f32>::new(),
        &shapes.output("out", DType::F32, &[4, 64]),
    )
    .unwrap_err();
    assert_has(&error.to_string(), &["axis 1 of `b` is 65", "64"]);
}
