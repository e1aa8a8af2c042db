//! The built-in kernels on the clock. Estimates are the same on every run and every machine.

use tilepipe::kernels::{Matmul, MatmulTiling, WeightLayout};
use tilepipe::ndarray::{Array1, Array2, Dimension, IntoDimension, s};
use tilepipe::profile::{Profile, Unit};
use tilepipe::tile::Arguments;
use tilepipe::{Causal, Device, Emulator, KernelCall, Placeholder, f16, profile};

fn halves<D: Dimension>(shape: impl IntoDimension<Dim = D>) -> Placeholder<f16, D> {
    Placeholder::new(shape).unwrap()
}

/// The launch's time over the busy time of its limiting pipe.
fn slack(profile: &Profile) -> f64 {
    profile.microseconds / profile.limiting_pipe().unwrap().busy_microseconds
}

#[test]
fn matmul_is_no_slower_than_with_the_vendors_tiling() {
    let square = halves([8192, 8192]);
    let ours = profile(&tilepipe::matmul(&square, &square).transpose_b(true)).unwrap();
    // The vendor multiplies 128 × 64 × 256 at a time, and loads four such steps into L1 at once.
    let tiling = MatmulTiling::new([128, 4 * 64, 256]);
    let kernel = Matmul::<f16>::new()
        .layout(WeightLayout::Transposed)
        .tiling(tiling);
    let call = KernelCall::new(&kernel)
        .input("a", &square)
        .input("b", &square);
    let vendors = profile(&call.output::<f16>("out", [8192, 8192])).unwrap();
    assert!(
        ours.microseconds <= vendors.microseconds,
        "{ours}\n{vendors}"
    );
    assert!((ours.microseconds / 4121.2 - 1.0).abs() < 0.2, "{ours}");
    assert!(slack(&ours) < 1.1, "{ours}");
}

#[test]
fn matmul_reads_weights_larger_than_l2_once() {
    let (a, b) = (halves([512, 8192]), halves([16384, 8192]));
    let profile = profile(&tilepipe::matmul(&a, &b).transpose_b(true)).unwrap();
    assert!(
        profile.traffic.hbm_read_bytes < 2 * 8192 * (16384 + 2 * 512) + 1,
        "{profile}"
    );
}

/// The inner length is such that only four of the six blocks across fit one strip.
#[test]
fn strips_cover_each_block_once() {
    let (inner, cols) = (32_768, 1300);
    let a = Array2::from_shape_fn((2, inner), |(row, _)| row as f32 + 1.0);
    let b = Array1::from_shape_fn(cols, |col| (col % 97) as f32);
    let kernel = Matmul::<f32>::new().tiling(MatmulTiling::new([1, 128, 256]));
    let mut out = Array2::<f32>::zeros((2, cols));
    let arguments = Arguments::new()
        .input("a", a.view())
        .input("b", b.broadcast((inner, cols)).unwrap())
        .output("out", out.view_mut());
    Emulator::new().launch(&kernel, arguments).unwrap();
    let expected = |(row, col)| a[(row, 0)] * b[col] * inner as f32;
    assert_eq!(out, Array2::from_shape_fn((2, cols), expected));
}

#[test]
fn a_product_of_one_row_uses_nearly_every_core() {
    let profile = profile(&tilepipe::matmul(&halves([1, 4096]), &halves([4096, 4096])));
    assert!(profile.unwrap().cube_cores >= 22);
}

#[test]
fn attention_overlaps_cube_and_vector_work() {
    let heads = halves([1, 16, 4096, 128]);
    let profile = profile(&tilepipe::attention(&heads, &heads, &heads)).unwrap();
    assert!(profile.microseconds < 1300.0, "{profile}");
    assert!(slack(&profile) <= 1.3, "{profile}");
    let busy = |unit| profile.pipe(unit).unwrap().busy_microseconds;
    assert!(
        busy(Unit::Cube) + busy(Unit::Vector) > profile.microseconds,
        "{profile}"
    );
}

/// Other kernels than ours were measured, so this only shows that the estimates are plausible. The
/// times are for one head of 128 on an A2, by hand and through torch_npu, from pto-isa's manual.
#[test]
fn attention_is_estimated_near_measured_kernels() {
    for (tokens, by_hand, in_torch) in [
        (1024, 21.0, 58.5),
        (2048, 32.5, 70.8),
        (4096, 88.9, 118.3),
        (8192, 292.6, 353.1),
    ] {
        let x = halves([1, 1, tokens, 128]);
        let profile = profile(&tilepipe::attention(&x, &x, &x)).unwrap();
        let estimate = profile.microseconds;
        println!("| {tokens} | {by_hand} | {in_torch} | {estimate:.1} |");
        assert!((0.7 * by_hand..in_torch).contains(&estimate), "{profile}");
    }
}

#[test]
fn causal_attention_is_even_across_cores() {
    for (heads, tokens) in [(12, 1024), (24, 512), (8, 1536)] {
        let x = halves([1, heads, tokens, 64]);
        let profile = profile(&tilepipe::attention(&x, &x, &x).causal(Causal::TopLeft)).unwrap();
        let cube = profile.pipe(Unit::Cube).unwrap();
        assert!(
            cube.most_busy_microseconds < 1.05 * cube.busy_microseconds,
            "{profile}"
        );
    }
}

#[test]
fn add_is_near_the_vendors_best_and_reads_a_broadcast_row_once() {
    let x = halves([8192, 8192]);
    let plain = profile(&tilepipe::add(&x, &x)).unwrap();
    assert!((plain.microseconds / 184.5 - 1.0).abs() < 0.2, "{plain}");
    let biased = profile(&tilepipe::add(&x, &halves([8192]))).unwrap();
    assert_eq!(biased.traffic.hbm_read_bytes, 2 * 8192 * (8192 + 1));
}

#[test]
fn key_lengths_come_from_the_input_or_are_full() {
    let (q, k) = (halves([2, 8, 1, 128]), halves([2, 8, 2048, 128]));
    let op = || tilepipe::attention(&q, &k, &k);
    let read = |profile: Profile| (profile.traffic.hbm_read_bytes >> 20, profile.assumed);
    let lengths = Array1::from(vec![1024i64, 512]);
    assert_eq!(read(profile(&op().kv_lens(&lengths)).unwrap()), (6, vec![]));
    let unknown = Placeholder::<i32, _>::new([2]).unwrap();
    let assumed = vec!["kv_lens".to_owned()];
    assert_eq!(
        read(profile(&op().kv_lens(&unknown)).unwrap()),
        (16, assumed)
    );
}

#[test]
fn indices_come_from_the_input_or_are_distinct() {
    let (table, same) = (halves([1000, 256]), Array2::<i32>::from_elem((10, 20), 7));
    let rows = |profile: Profile| profile.traffic.hbm_read_bytes / 512;
    let given = profile(&tilepipe::embedding(&table, same.slice(s![.., ..9]))).unwrap();
    assert!(given.assumed.is_empty());
    assert_eq!(rows(given), 1);
    let unknown = Placeholder::<i32, _>::new([10, 9]).unwrap();
    assert_eq!(
        rows(profile(&tilepipe::embedding(&table, &unknown)).unwrap()),
        90
    );
}
