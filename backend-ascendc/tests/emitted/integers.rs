//! Integer tiles and their arithmetic, on all three devices against plain Rust.

use tilepipe_ascendc::AscendC;
use tilepipe_cpu::{Cpu, Emulator};
use tilepipe_tile::ndarray::{Array1, Array2, Array3, Axis, arr1, arr2, s};
use tilepipe_tile::prelude::*;

/// A kernel without a plan, in which `$body` is one vector core's work.
macro_rules! on_one_core {
    (|$pipe:ident| { $($declaration:stmt;)* } |$core:ident| $body:expr) => {{
        struct Test;

        impl Kernel for Test {
            type Plan = ();

            fn name(&self) -> &str {
                "integers"
            }

            fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
                Ok(())
            }

            fn run<B: Backend>(&self, (): &(), $pipe: &Pipe<'_, B>) -> Result<()> {
                $($declaration)*
                $pipe.vector_phase(1, |$core| $body)
            }
        }
        Test
    }};
}

/// Checks expressions of a tile `$x` of `$From`, each stored as `$To`, against functions of one
/// element. `$n` is a run-time integer that holds `$number`. They share one kernel.
macro_rules! check_each {
    ($input:expr, $number:expr, |$x:ident: $From:ty, $n:ident| -> $To:ty { $($expression:expr => $expected:expr,)* }) => {{
        let kernel = on_one_core!(|pipe| {
            let (x, n) = (pipe.input::<$From>("x")?, pipe.input::<i64>("n")?);
            let out = pipe.output::<$To>("out")?;
            let input = pipe.queue::<$From, VecIn>("input", TILE);
            let output = pipe.queue::<$To, VecOut>("output", TILE);
        } |core| {
            let $n = core.read(&n, [Int::from(0)]);
            let tile = core.fetch(&input, x.matrix(0));
            let ($x, mut matrices) = (&tile, (0..).map(|index: usize| out.matrix(index)));
            $(core.store(&output, matrices.next().unwrap(), $expression);)*
            let _ = $n;
            core.free(tile)
        });
        let (input, number): (Array2<$From>, i64) = ($input, $number);
        let expected = [$((stringify!($expression), input.mapv(|$x| -> $To {
            let $n = number as i32;
            let _ = ($x, $n);
            $expected
        })),)*];
        let shape = [expected.len(), input.nrows(), input.ncols()];
        for (device, out) in on_all::<_, $To>(&kernel, &input, number, shape) {
            for (found, (text, expected)) in out.unwrap().outer_iter().zip(&expected) {
                for ((x, found), expected) in input.iter().zip(found).zip(expected) {
                    // Unlike `==`, the text tells the zeros apart, and a NaN's equals itself.
                    let [found, expected] = [found, expected].map(|value| format!("{value:?}"));
                    assert_eq!(found, expected, "`{text}` of {x:?} and {number} on {device}");
                }
            }
        }
    }};
}

const TILE: [usize; 2] = [4, 320];

/// Ragged on every device, and wide enough for the CPU to align its stores.
const SHAPE: [usize; 2] = [3, 299];

/// What each device writes to an `out` of `shape`, given `x` and `n`.
fn on_all<From: Element, To: Element>(
    kernel: &impl Kernel,
    x: &Array2<From>,
    n: i64,
    shape: [usize; 3],
) -> [(&'static str, Result<Array3<To>>); 3] {
    let run = |launch: &dyn Fn(Arguments<'_>) -> Result<()>| {
        let (n, mut out) = (arr1(&[n]), Array3::default(shape));
        let inputs = Arguments::new().input("x", x.view()).input("n", n.view());
        launch(inputs.output("out", out.view_mut())).map(|()| out)
    };
    [
        ("cpu", run(&|all| Cpu::new().launch(kernel, all))),
        ("emulator", run(&|all| Emulator::new().launch(kernel, all))),
        (
            "ascendc",
            run(&|all| AscendC::host_model().launch(kernel, all)),
        ),
    ]
}

#[track_caller]
fn assert_all_give<From: Element, To: Element>(
    kernel: &impl Kernel,
    x: &Array2<From>,
    expected: Array3<To>,
) {
    for (device, out) in on_all::<_, To>(kernel, x, 0, expected.dim().into()) {
        assert_eq!(out.unwrap(), expected, "on {device}");
    }
}

/// Integers of every magnitude, with the ends of the range and of the narrower types among them.
fn integers(shape: [usize; 2]) -> Array2<i32> {
    let mut random = fastrand::Rng::with_seed(12);
    Array2::from_shape_simple_fn(shape, || match random.u8(..3) {
        0 => (random.choice([1i32, -1]).unwrap() << random.u32(..32))
            .wrapping_add(random.i32(-2..=2)),
        _ => random.i32(..) >> random.u32(..32),
    })
}

/// Ties, their neighbours, and floats beyond every integer type.
fn floats() -> Array2<f32> {
    let mut random = fastrand::Rng::with_seed(13);
    let edges = [
        f32::NAN,
        f32::INFINITY,
        -3e9,
        7e4,
        8_388_607.5,
        -0.0,
        1e-40,
        f32::MIN,
    ];
    Array2::from_shape_simple_fn(SHAPE, || {
        let half = random.i32(-600..600) as f32 / 2.0;
        let edge = random.choice(edges).unwrap();
        random
            .choice([half, half.next_up(), half.next_down(), edge])
            .unwrap()
    })
}

fn shifted_left(x: i32, count: i32) -> i32 {
    x.unbounded_shl(count.max(0).cast_unsigned())
}

fn shifted_right(x: i32, count: i32) -> i32 {
    x.unbounded_shr(count.max(0).cast_unsigned())
}

#[test]
fn bits_are_combined_and_shifted() {
    for count in [-3, 0, 7, 31, 32, 1000] {
        check_each!(integers(SHAPE), count, |x: i32, n| -> i32 {
            x & 0x0ff0_f00f => x & 0x0ff0_f00f,
            x | n => x | n,
            x ^ (x >> 9) => x ^ (x >> 9),
            !x => !x,
            -x => x.wrapping_neg(),
            x.abs() => x.wrapping_abs(),
            5 - x => 5i32.wrapping_sub(x),
            x << 1 => x << 1,
            x << n => shifted_left(x, n),
            x >> n => shifted_right(x, n),
            x >> (x & 63) => shifted_right(x, x & 63),
            1 << x => shifted_left(1, x),
            x.clamp(-9, n) => x.max(-9).min(n),
            select(x.lt(0) ^ (x & 1).equals(1), 1, 0) => i32::from((x < 0) ^ (x & 1 == 1)),
            (x.to_float() * 2.0).to_bits() => (x as f32 * 2.0).to_bits().cast_signed(),
        });
    }
}

#[test]
fn division_is_exact_over_the_whole_range() {
    let divisors = [
        1,
        -1,
        3,
        -7,
        1000,
        46_341,
        (1 << 30) + 1,
        i32::MAX,
        i32::MIN,
    ];
    for divisor in divisors {
        // Half of the values lie on or beside a multiple, where an estimate would go wrong.
        let mut input = integers(SHAPE);
        for (index, x) in input.iter_mut().enumerate().step_by(2) {
            *x = (*x - x.wrapping_rem(divisor)).wrapping_add(index as i32 % 3 - 1);
        }
        check_each!(input, divisor.into(), |x: i32, n| -> i32 {
            x / n => x.wrapping_div(n),
            x % n => x.wrapping_rem(n),
            x / 10 => x / 10,
            x % -10 => x % -10,
            x / 64 => x / 64,
            x % 64 => x % 64,
            x / 1 => x,
        });
    }
}

#[test]
fn one_kernel_takes_indices_of_either_width() {
    let kernel = on_one_core!(|pipe| {
        let (x, _) = (pipe.indices("x")?, pipe.indices("n")?);
        let out = pipe.output::<i32>("out")?;
        let output = pipe.queue::<i32, VecOut>("output", TILE);
    } | core
        | core.store(&output, out.matrix(0), x.read(core, [0, 1].map(Int::from))));
    let expected = Array3::from_elem([1, 1, 1], -5);
    assert_all_give(&kernel, &arr2(&[[3i32, -5]]), expected.clone());
    assert_all_give(&kernel, &arr2(&[[3i64, -5]]), expected);
}

#[test]
fn dividing_by_zero_is_a_fault() {
    let kernel = on_one_core!(|pipe| {
        let (_, n) = (pipe.input::<i32>("x")?, pipe.input::<i64>("n")?);
        let out = pipe.output::<i32>("out")?;
        let output = pipe.queue::<i32, VecOut>("output", TILE);
    } | core
        | core.store(
            &output,
            out.matrix(0),
            col_index() / core.read(&n, [Int::from(0)])
        ));
    for (device, out) in on_all::<_, i32>(&kernel, &integers([1, 1]), 0, [1, 2, 9]) {
        let message = out.unwrap_err().to_string();
        assert!(
            message.contains("divides integers by 0"),
            "{device}: {message}"
        );
    }
}

#[test]
fn floats_round_to_whole_floats() {
    check_each!(floats(), 0, |x: f32, n| -> f32 {
        x.round() => (x + 0.0).round_ties_even(),
        x.floor() => (x + 0.0).floor(),
        x.ceil() => (x + 0.0).ceil(),
        x.clamp(-2.5, 100.0) => x.clamp(-2.5, 100.0),
        (x.to_bits() & i32::MAX).bits_to_float() => x.abs(),
    });
}

#[test]
fn stores_round_once_and_saturate() {
    check_each!(floats(), 0, |x: f32, n| -> i8 {
        x.round() => x.round_ties_even() as i8,
        x.floor() => x.floor() as i8,
        x.ceil() => x.ceil() as i8,
        x.to_int() => x as i8,
        x.round().to_int() / 2 => (x.round_ties_even() as i32 / 2).clamp(-128, 127) as i8,
    });
    check_each!(integers(SHAPE), 300, |x: i32, n| -> u8 {
        x => x.clamp(0, 255) as u8,
        n => 255,
        (x.to_float() * 0.5).round() => (x as f32 * 0.5).round_ties_even() as u8,
    });
    check_each!(floats(), 0, |x: f32, n| -> i64 {
        x.floor() => (x.floor() as i32).into(),
        -7 => -7,
    });
}

#[test]
fn every_integer_type_is_read_as_i32() {
    check_each!(integers(SHAPE).mapv(|x| x as i8), 0, |x: i8, n| -> f32 {
        x.to_float() => x.into(),
        (x * x).to_float() => f32::from(x).powi(2),
    });
    check_each!(integers(SHAPE).mapv(|x| x as u8), 0, |x: u8, n| -> u8 {
        x => x,
        x + 100 => x.saturating_add(100),
    });
    let saturated = |x: i64| x.clamp(i32::MIN.into(), i32::MAX.into());
    check_each!(integers(SHAPE).mapv(|x| i64::from(x) * 5), 1 << 60, |x: i64, n| -> i64 {
        x => saturated(x),
        (n + 1) % 10 => ((1 << 60) + 1) % 10,
    });
}

#[test]
fn bytes_serve_rows_and_columns() {
    let kernel = on_one_core!(|pipe| {
        let (x, _) = (pipe.input::<i8>("x")?, pipe.input::<i64>("n")?);
        let out = pipe.output::<i8>("out")?;
        let input = pipe.queue::<i8, VecIn>("input", [2, 64]);
        let output = pipe.queue::<i8, VecOut>("output", [64, 64]);
    } | core
        | {
            let x = core.fetch(&input, x.matrix(0));
            core.store(
                &output,
                out.matrix(0),
                x.row(0).per_row() ^ x.row(1).per_col(),
            );
            core.free(x)
        });
    let x = integers([2, 37]).mapv(|x| x as i8);
    let expected = Array3::from_shape_fn([1, 37, 37], |(_, row, col)| x[[0, row]] ^ x[[1, col]]);
    assert_all_give(&kernel, &x, expected);
}

#[test]
fn integers_are_reduced_and_gathered() {
    /// The larger tile leaves so little of UB that the statements go in chunks.
    fn check(tile: [usize; 2], shape: [usize; 2]) {
        struct Reduce([usize; 2]);

        impl Kernel for Reduce {
            type Plan = ();

            fn name(&self) -> &str {
                "reduce"
            }

            fn plan(&self, _: &Chip, _: &Shapes) -> Result<()> {
                Ok(())
            }

            fn run<B: Backend>(&self, (): &(), pipe: &Pipe<'_, B>) -> Result<()> {
                let (x, _) = (pipe.input::<i32>("x")?, pipe.input::<i64>("n")?);
                let out = pipe.in_out::<i32>("out")?;
                let input = pipe.queue::<i32, VecIn>("input", Buffers::single(self.0));
                let output = pipe.queue::<i32, VecOut>("output", Buffers::single([1, self.0[1]]));
                let [rows, cols] = x.matrix_shape();
                pipe.vector_phase(1, |core| {
                    let x = core.fetch(&input, x.matrix(0));
                    let line = |index: usize, length| out.matrix(index).corner((1, length));
                    core.store_with(&output, line(0, rows), |to| _ = core.row_sum(to, &x));
                    core.store_with(&output, line(1, rows), |to| {
                        _ = core.row_max(to, &x | i32::MIN)
                    });
                    core.store_with(&output, line(2, rows), |to| _ = core.row_min(to, &x));
                    core.store_with(&output, line(3, cols), |to| _ = core.col_sum(to, &x));
                    core.store_with(&output, line(4, cols), |to| _ = core.col_max(to, &x));
                    core.store(
                        &output,
                        line(5, cols),
                        x.row(0).gather(col_index() * 7 % cols),
                    );
                    core.free(x)
                })
            }
        }

        let (x, cols) = (integers(shape), shape[1]);
        let fold = |axis, first, combine: fn(i32, i32) -> i32| {
            x.fold_axis(Axis(axis), first, |&a, &b| combine(a, b))
        };
        let lines = [
            fold(1, 0, i32::wrapping_add),
            fold(1, i32::MIN, |a, b| a.max(b | i32::MIN)),
            fold(1, i32::MAX, i32::min),
            fold(0, 0, i32::wrapping_add),
            fold(0, i32::MIN, i32::max),
            Array1::from_shape_fn(cols, |col| x[[0, col * 7 % cols]]),
        ];
        let mut expected = Array3::zeros([lines.len(), 1, shape[0].max(cols)]);
        for (index, line) in lines.iter().enumerate() {
            expected.slice_mut(s![index, 0, ..line.len()]).assign(line);
        }
        assert_all_give(&Reduce(tile), &x, expected);
    }
    check([40, 200], [37, 150]);
    check([40, 200], [1, 1]);
    check([40, 200], [19, 5]);
    check([10, 4000], [10, 3999]);
}

#[test]
fn bytes_are_reinterpreted_and_unpacked() {
    let kernel = on_one_core!(|pipe| {
        let (x, _) = (pipe.input::<u8>("x")?, pipe.input::<i64>("n")?);
        let out = pipe.in_out::<i32>("out")?;
        let input = pipe.queue::<u8, VecIn>("input", [4, 160]);
        let words = pipe.scratch::<i32>("words", [4, 40]);
        let output = pipe.queue::<i32, VecOut>("output", TILE);
        let [rows, cols] = x.matrix_shape();
    } | core
        | {
            let x = core.fetch(&input, x.matrix(0));
            let words = core.set(&words, x.reinterpret::<i32>());
            core.store(&output, out.matrix(0), x.unpack_u4());
            core.store(
                &output,
                out.matrix(1),
                words.unpack_i4().to_float().to_int(),
            );
            core.store(
                &output,
                out.matrix(2).corner([rows, cols]),
                words.reinterpret::<i8>(),
            );
            core.store(
                &output,
                out.matrix(3).corner([rows, cols / 4]),
                words.reinterpret::<f32>().to_bits(),
            );
            core.free(x)
        });
    let x = integers([3, 148]).mapv(|x| x.wrapping_mul(77) as u8);
    let expected = Array3::from_shape_fn([4, 3, 296], |(index, row, col)| {
        let nibble = i32::from(x[[row, col / 2]] >> (col % 2 * 4) & 15);
        match index {
            0 => nibble,
            1 => (nibble ^ 8) - 8,
            2 if col < 148 => x[[row, col]].cast_signed().into(),
            3 if col < 37 => i32::from_le_bytes([0, 1, 2, 3].map(|byte| x[[row, 4 * col + byte]])),
            _ => 0,
        }
    });
    assert_all_give(&kernel, &x, expected);

    for (device, out) in on_all::<_, i32>(&kernel, &Array2::<u8>::ones([3, 7]), 0, [4, 3, 14]) {
        let message = out.unwrap_err().to_string();
        assert!(message.contains("`input` has"), "{device}: {message}");
    }
}

#[test]
fn copies_keep_every_bit_of_every_integer() {
    macro_rules! check {
        ($T:ty, $x:expr) => {
            let kernel = on_one_core!(|pipe| {
                let (x, _) = (pipe.input::<$T>("x")?, pipe.input::<i64>("n")?);
                let out = pipe.in_out::<$T>("out")?;
                let queue = pipe.queue::<$T, InPlace>("queue", [3, 80]);
            } | core
                | {
                    // Strided loads and stores, and a load that ends within a block.
                    let tile = core.alloc(&queue, [3, 38]);
                    core.copy(&tile, x.matrix(0).step_by([1, 2]));
                    core.copy(tile.cols(0..5), x.matrix(0).cols(1..6));
                    let tile = core.deque(core.enque_between::<Gm, VecIn, _>(tile));
                    let tile = core.deque(core.enque_between::<VecOut, Gm, _>(tile));
                    core.copy(out.matrix(0).step_by([1, 2]), &tile);
                    core.free(tile)
                });
            let x: Array2<$T> = $x;
            let expected = Array3::from_shape_fn([1, 3, 75], |(_, row, col)| match col {
                _ if col % 2 == 1 => 0,
                ..10 => x[[row, col / 2 + 1]],
                _ => x[[row, col]],
            });
            assert_all_give(&kernel, &x, expected);
        };
    }
    check!(i8, integers([3, 75]).mapv(|x| x as i8));
    check!(
        i64,
        integers([3, 75]).mapv(|x| i64::from(x).wrapping_mul(0x1234_5678_9abc_def1))
    );
}
