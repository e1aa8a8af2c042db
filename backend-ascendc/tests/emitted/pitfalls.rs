//! Faults that emitted code of other tile languages has had.

use tilepipe_ascendc::toolchain::{Sources, Toolchain};
use tilepipe_ascendc::{AscendC, emit};
use tilepipe_kernels::Add;
use tilepipe_tile::ndarray::{Array2, Array4, array, s};
use tilepipe_tile::prelude::*;

use crate::support::{all_give, assert_has, kernel, of_pair, sum_shapes, whole_numbers};

#[test]
fn a_live_tile_keeps_its_memory() {
    let kernel = kernel!(|pipe, x, out| {
        let queue = pipe.queue::<f32, VecIn>("queue", [1, 64]);
        let output = pipe.queue::<f32, VecOut>("output", [1, 64]);
        pipe.vector_phase(1, |core| {
            let kept = core.fetch(&queue, x.matrix(0).row(0));
            core.for_each(x.matrix_shape()[0], |core, row| {
                core.free(core.fetch(&queue, x.matrix(0).row(row)))
            });
            core.store(&output, out.matrix(0), &kept);
            core.free(kept)
        })
    });
    all_give(&kernel, &whole_numbers(6, 64), &whole_numbers(1, 64));
}

#[test]
fn ragged_rows_leave_their_neighbours_alone() {
    macro_rules! negated {
        ($element:ty, $convert:expr, $widths:expr) => {{
            let kernel = kernel!("test", None, $element, |pipe, x, out| {
                let input = pipe.queue::<$element, VecIn>("input", [1, 128]);
                let output = pipe.queue::<$element, VecOut>("output", [1, 128]);
                pipe.vector_phase(2, |core| {
                    let (row, width) = (core.block_index(), x.matrix_shape()[1]);
                    let tile = core.fetch(&input, x.matrix(0).row(row));
                    core.store(
                        &output,
                        out.matrix(0).row(row + 1).cols(Span::new(1, width)),
                        &tile - 20.0,
                    );
                    core.free(tile)
                })
            });
            for width in $widths {
                let (x, mut guarded) = (whole_numbers(2, width), Array2::zeros([4, width + 2]));
                guarded.slice_mut(s![1..3, 1..=width]).assign(&(&x - 20.0));
                all_give(&kernel, &x.mapv($convert), &guarded.mapv($convert));
            }
        }};
    }
    negated!(f32, |value| value, [126, 1]);
    negated!(f16, f16::from_f32, [100]);
}

#[test]
fn a_value_for_each_long_row_is_narrowed_in_place() {
    let kernel = kernel!("test", None, f16, |pipe, x, out| {
        let values = pipe.scratch::<f16>("values", [1, 2]);
        let output = pipe.queue::<f16, VecOut>("output", [2, 1000]);
        pipe.vector_phase(1, |core| {
            core.copy(&values, x.matrix(0));
            core.store(&output, out.matrix(0), values.per_row() * 2.0 + 1.0);
        })
    });
    let expected = Array2::from_shape_fn([2, 1000], |(row, _)| [7.0, 9.0][row]);
    let [x, expected] = [array![[3.0, 4.0]], expected].map(|it| it.mapv(f16::from_f32));
    all_give(&kernel, &x, &expected);
}

#[test]
fn one_source_serves_every_tail() {
    let kernel = kernel!(|pipe, x, out| {
        let input = pipe.queue::<f32, VecIn>("input", [1, 256]);
        let output = pipe.queue::<f32, VecOut>("output", [1, 256]);
        let blocks = x.blocks([1, 256]);
        pipe.vector_phase(blocks.count(), |core| {
            core.for_tiles(blocks, |core, block| {
                let tile = core.fetch(&input, x.tile(block));
                core.store(&output, out.tile(block), &tile + &tile);
                core.free(tile)
            })
        })
    });
    let sources = [1, 257, 1000].map(|len| {
        all_give(
            &kernel,
            &whole_numbers(1, len),
            &(whole_numbers(1, len) * 2.0),
        )
    });
    assert!(sources.iter().all(|source| *source == sources[0]));
}

#[test]
fn stale_lanes_stay_out_of_a_sum() {
    let kernel = kernel!("test", None, f16, |pipe, x, out| {
        let input = pipe.queue::<f16, VecIn>("input", Buffers::single([1, 128]));
        let output = pipe.queue::<f16, VecOut>("output", [1, 1]);
        let total = pipe.scratch::<f32>("total", [1, 1]);
        pipe.vector_phase(1, |core| {
            core.for_each(Int::from(2), |core, row| {
                let tile = core.fetch(
                    &input,
                    x.matrix(0)
                        .row(row)
                        .cols(Span::new(0, Int::from(128) - row * 123)),
                );
                core.store(&output, out.matrix(0), core.row_sum(&total, &tile));
                core.free(tile)
            })
        })
    });
    let x = Array2::from_shape_fn([2, 128], |(row, _)| f16::from_f32([60000.0, 1.0][row]));
    all_give(&kernel, &x, &array![[f16::from_f32(5.0)]]);
}

#[test]
fn a_barrier_in_a_branch_is_not_relied_on() {
    let kernel = kernel!(|pipe, x, out| {
        let [a, other] = ["a", "other"].map(|name| pipe.scratch::<f32>(name, [1, 64]));
        pipe.vector_phase(1, |core| {
            core.set(&a, 2.0);
            core.when(x.matrix_shape()[0].gt(0), |core| {
                core.copy(&other, x.matrix(0).row(0));
                core.set(&other, &other * &other);
                core.set(&other, &other + 1.0);
                core.copy(out.matrix(0).row(1), &other);
            });
            core.set(&a, &a + 1.0);
            core.copy(out.matrix(0).row(0), &a);
        })
    });
    all_give(
        &kernel,
        &whole_numbers(0, 64),
        &Array2::from_elem([1, 64], 3.0),
    );
}

#[test]
fn a_double_buffered_add_has_no_barrier() {
    let project = emit(&Add::<f32>::new(), &sum_shapes(DType::F32, &[4096, 4096])).unwrap();
    let source = project.kernel_source();
    assert_has(
        source,
        &[
            "InitBuffer(a_queue, 2, ",
            "// CopyIn",
            "// Compute",
            "// CopyOut",
        ],
    );
    assert!(
        !source.contains("PipeBarrier") && !source.contains("SyncPipes"),
        "{source}"
    );
}

#[test]
fn adjacent_scalars_from_sixteen_cores_all_arrive() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 1]);
        pipe.vector_phase(16, |core| {
            let index = core.block_index();
            core.store(
                &output,
                out.element([0.into(), index]),
                (index + 1).to_float(),
            );
        })
    });
    all_give(
        &kernel,
        &whole_numbers(1, 1),
        &Array2::from_shape_fn([1, 16], |(_, col)| col as f32 + 1.0),
    );
}

#[test]
fn special_values_fill_16_bit_tiles() {
    macro_rules! filled {
        ($element:ident) => {{
            let kernel = kernel!("test", None, $element, |pipe, _, out| {
                let output = pipe.queue::<$element, VecOut>("output", [1, 20]);
                pipe.vector_phase(1, |core| {
                    for (row, value) in [f32::NEG_INFINITY, f32::NAN, $element::MIN.to_f32()]
                        .into_iter()
                        .enumerate()
                    {
                        core.store(&output, out.matrix(0).row(row), value);
                    }
                })
            });
            let values = [$element::NEG_INFINITY, $element::NAN, $element::MIN];
            let expected = Array2::from_shape_fn([3, 20], |(row, _)| values[row]);
            let source = all_give(&kernel, &expected, &expected);
            assert!(
                !source.contains("INFINITY") && !source.contains("static_cast<bfloat16_t>"),
                "{source}"
            );
        }};
    }
    filled!(f16);
    filled!(bf16);
}

/// The chip's own `NE` is false for NaN.
#[test]
fn nan_is_unequal_to_everything() {
    let kernel = kernel!(|pipe, x, out| {
        let tile = pipe.scratch::<f32>("tile", [1, 3]);
        let output = pipe.queue::<f32, VecOut>("output", [1, 3]);
        pipe.vector_phase(1, |core| {
            core.copy(&tile, x.matrix(0));
            let (x, out) = (tile.expr(), out.matrix(0));
            core.store(&output, out.row(0), select(x.differs(0.0), 1.0, 0.0));
            core.store(
                &output,
                out.row(1),
                select(x.differs(x) & x.differs(2.0), 1.0, 0.0),
            );
        })
    });
    let expected = array![[1.0, 0.0, 1.0], [1.0, 0.0, 0.0]];
    let source = all_give(&kernel, &array![[f32::NAN, 0.0, 2.0]], &expected);
    assert!(!source.contains("CMPMODE::NE"), "{source}");
}

#[test]
fn an_empty_tensor_launches_nothing() {
    let project = emit(&Add::<f32>::new(), &sum_shapes(DType::F32, &[0, 64])).unwrap();
    let trapping = project
        .kernel_source()
        .replace("kernel.Process();", "Trap();");
    let (project, device) = (project.with_kernel_source(trapping), AscendC::host_model());
    let run = |rows| {
        of_pair(&whole_numbers(rows, 64), |arguments| {
            device.run(&project, arguments)
        })
    };
    assert_eq!(run(0).unwrap().dim(), (0, 64));
    assert_has(&run(1).unwrap_err().to_string(), &["Trap"]);
}

/// Five rows, 2³⁰ elements apart, of which the model touches only the pages that are used.
#[test]
fn offsets_pass_32_bits() {
    let main = r#"
        #include "launch.h"
        int main() {
            const int64_t stride = int64_t{1} << 30;
            aclrtStream stream;
            void* memory;
            aclInit(nullptr), aclrtSetDevice(0), aclrtCreateStream(&stream);
            if (aclrtMalloc(&memory, (4 * stride + 16) * 4, ACL_MEM_MALLOC_HUGE_FIRST) != ACL_SUCCESS) return 3;
            float* rows = static_cast<float*>(memory);
            for (int row = 0; row < 5; ++row) {
                const float values[2] = {row + 1.0f, 10.0f};
                aclrtMemcpy(rows + row * stride, 8, values, 8, ACL_MEMCPY_HOST_TO_DEVICE);
            }
            const host::Tensor x = {(uint8_t*)rows, 2, {5, 2}, {stride, 1}};
            const host::Tensor out = {(uint8_t*)(rows + 8), 2, {5, 2}, {stride, 1}};
            host::Workspace workspace(stream);
            if (!host::LaunchAdd(x, x, out, workspace, stream).Ok()) return 2;
            aclrtSynchronizeStream(stream);
            for (int row = 0; row < 5; ++row) {
                float values[2];
                aclrtMemcpy(values, 8, rows + row * stride + 8, 8, ACL_MEMCPY_DEVICE_TO_HOST);
                std::printf("%g,%g ", values[0], values[1]);
            }
        }"#;
    let folder = tempfile::tempdir().unwrap();
    emit(&Add::<f32>::new(), &sum_shapes(DType::F32, &[5, 2]))
        .unwrap()
        .write(&folder)
        .unwrap();
    let sources = Sources::from_folder(&folder)
        .unwrap()
        .file("main.cpp", main);
    let output = Toolchain::host_model()
        .unwrap()
        .build(&sources)
        .unwrap()
        .run::<&str>([]);
    assert_eq!(output.unwrap().stdout(), "2,20 4,20 6,20 8,20 10,20 ");
}

#[test]
fn views_of_any_strides_are_read_and_written_in_place() {
    let stored = Array4::from_shape_fn([1, 3, 2, 8], |(_, a, b, c)| (a * 100 + b * 10 + c) as f32);
    let (a, row) = (
        stored.view().permuted_axes([0, 2, 1, 3]),
        whole_numbers(1, 8),
    );
    let b = row.broadcast([1, 2, 3, 8]).unwrap();
    let mut guarded = Array4::from_elem([1, 2, 5, 11], -1.0);
    let mut expected = guarded.clone();
    let part = s![.., ..;-1, 1..4;-1, 2..10];
    expected.slice_mut(part).assign(&(&a + &b));
    let arguments = Arguments::new()
        .input("a", a)
        .input("b", b)
        .output("out", guarded.slice_mut(part));
    AscendC::host_model()
        .launch(&Add::<f32>::new(), arguments)
        .unwrap();
    assert_eq!(guarded, expected);
}

#[test]
fn a_fault_leaves_the_output_as_it_was() {
    let kernel = kernel!(|pipe, _, out| {
        let output = pipe.queue::<f32, VecOut>("output", [1, 8]);
        pipe.vector_phase(2, |core| core.store(&output, out.matrix(0).row(0), 1.0))
    });
    let (x, mut out) = (whole_numbers(1, 8), whole_numbers(1, 8));
    let arguments = Arguments::new()
        .input("x", x.view())
        .output("out", out.view_mut());
    let error = AscendC::host_model()
        .launch(&kernel, arguments)
        .unwrap_err();
    assert_has(&error.to_string(), &["kernel.asc:"]);
    assert_eq!(out, x);
}
