//! Every op on every instruction set against the portable one, with guard values around the output.
//!
//! Each input fills its allocation, so that a memory checker sees any read beyond it. `.ci/neon`
//! builds this file on its own, so it uses nothing but `tilepipe`.

use tilepipe::ndarray::{Array, Array1, ArrayViewMutD, Dimension, ShapeBuilder, s};
use tilepipe::{Activation, Causal, Cpu, Float, Isa, Quantization, Reduction, Result, bf16, f16};

const GUARD: f32 = -512.0;
/// Odd, so that the output is not aligned.
const MARGIN: usize = 37;

fn noise<T: Float, D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<T, D> {
    let mut state = 1_u32;
    Array::from_shape_simple_fn(shape, || {
        state = state.wrapping_mul(747_796_405).wrapping_add(1);
        T::narrow((state >> 16) as f32 / 65536.0 - 0.5)
    })
}

type Run<'a, T> = &'a dyn Fn(&Cpu, ArrayViewMutD<'_, T>) -> Result<()>;

/// What `run` writes to an output of `shape`, having touched nothing around it.
#[track_caller]
fn between_guards<T: Float>(isa: Isa, shape: &[usize], run: Run<'_, T>) -> Vec<f32> {
    let end = MARGIN + shape.iter().product::<usize>();
    let mut memory = Array1::from_elem(end + MARGIN, T::narrow(GUARD));
    let output = memory.slice_mut(s![MARGIN..end]);
    run(
        &Cpu::new().with_isa(isa),
        output.into_shape_with_order(shape).unwrap(),
    )
    .unwrap();
    let values: Vec<f32> = memory.iter().map(|value| value.widen()).collect();
    let mut guards = values[..MARGIN].iter().chain(&values[end..]);
    assert!(guards.all(|&value| value == GUARD), "{isa} wrote outside");
    values[MARGIN..end].to_vec()
}

#[track_caller]
fn assert_sets_agree<T: Float>(shape: &[usize], run: Run<'_, T>) {
    let tolerance = if size_of::<T>() == 4 { 1e-5 } else { 2e-2 };
    let mut sets = Isa::available();
    let expected = between_guards(sets.pop().unwrap(), shape, run);
    assert!(!expected.contains(&GUARD), "an element was not written");
    for isa in sets {
        let pairs = between_guards(isa, shape, run).into_iter().zip(&expected);
        for (at, (found, expected)) in pairs.enumerate() {
            let is_close = (found - expected).abs() <= tolerance * (1.0 + expected.abs());
            assert!(
                is_close,
                "{isa}, {}: {found} for {expected} at {at}",
                T::DTYPE
            );
        }
    }
}

macro_rules! check {
    ($($shape:expr => $op:expr;)*) => {$(
        assert_sets_agree::<T>(&$shape, &|cpu, out| $op.run_into(cpu, out));
    )*};
}

macro_rules! for_each_float {
    (fn $name:ident() $body:block) => {
        #[test]
        fn $name() {
            fn typed<T: Float>() $body
            typed::<f32>();
            typed::<f16>();
            typed::<bf16>();
        }
    };
}

for_each_float! { fn row_ops() {
    for (rows, cols) in [(1, 1), (3, 47), (2, 301)] {
        let (x, row) = (noise::<T, _>((rows, cols)), noise::<T, _>(cols));
        let wide = noise::<f32, _>((rows, cols));
        check! {
            [rows, cols] => tilepipe::add(&x, &row);
            [rows, cols] => tilepipe::swiglu(&x, &x);
            [rows, cols] => tilepipe::activation(&x, Activation::Gelu);
            [rows, cols] => tilepipe::softmax(&x);
            [rows, cols] => tilepipe::softmax(&x).axis(0);
            [rows, cols] => tilepipe::layer_norm(&x, &row).bias(&row).residual(&x);
            [rows, cols] => tilepipe::rms_norm(&x, &row);
            [rows, cols] => tilepipe::cast::<T, _, _>(&wide);
            [rows] => tilepipe::reduce(&x, Reduction::Max);
            [cols] => tilepipe::mean(&x).axis(0);
            [2, cols] => tilepipe::embedding(&x, &[rows as i32 - 1, 0]);
        }
    }
}}

for_each_float! { fn products() {
    for (rows, inner, cols) in [(1, 67, 131), (5, 66, 70), (19, 35, 83)] {
        let (a, bias) = (noise::<T, _>((rows, inner)), noise::<T, _>(cols));
        let (b, columns) = (noise::<T, _>((inner, cols)), noise::<T, _>((cols, inner)));
        let packed = tilepipe::pack_matrix(&b).run().unwrap();
        check! {
            [rows, cols] => tilepipe::matmul(&a, &b);
            [rows, cols] => tilepipe::matmul(&a, &columns).transpose_b(true);
            [rows, cols] => tilepipe::matmul_packed(&a, &packed).bias(&bias);
        }
    }
}}

for_each_float! { fn quantized_products() {
    let (int4, int8) = (Quantization::int4(), Quantization::int8());
    for (rows, inner, cols, format) in [
        (1, 576, 141, int4.clone().zero_points(true)),
        (1, 576, 141, int8.clone()),
        (5, 384, 70, int4.group(128)),
        (19, 192, 42, int8.group(64).zero_points(true)),
    ] {
        // Whole numbers with a 127 in every 32 round to themselves on each set.
        let mut a = noise::<f32, _>((rows, inner)).mapv(|x| T::narrow((x * 250.0).round()));
        a.slice_mut(s![.., ..;32]).fill(T::narrow(127.0));
        let b = noise::<f32, _>((inner, cols)) / 1024.0;
        let packed = tilepipe::pack_matrix(&b).quantized(format).run().unwrap();
        let (codes, scales, bits) = (packed.codes(), packed.scales(), packed.format().bits());
        check! {
            [rows, cols] => tilepipe::matmul_packed(&a, &packed);
            [rows, cols] => tilepipe::matmul_packed(&a, &packed).round_activations(true);
            [rows, cols] => tilepipe::matmul_quantized(&a, &codes, &scales, bits).round_activations(true);
            [2, inner] => tilepipe::embedding_packed::<T, _, _>(&packed, &[cols as i32 - 1, 0]);
        }
    }
}}

for_each_float! { fn attention_and_rope() {
    for (queries, keys, size) in [(1, 70, 64), (19, 35, 22)] {
        let (q, kv) = (noise::<T, _>((1, 4, queries, size)), noise::<T, _>((1, 2, keys, size)));
        let (mask, table) = (noise::<T, _>((queries, keys)), noise::<T, _>((queries, size / 2)));
        check! {
            [1, 4, queries, size] => tilepipe::attention(&q, &kv, &kv).causal(Causal::BottomRight);
            [1, 4, queries, size] => tilepipe::attention(&q, &kv, &kv).mask(&mask).softcap(2.0);
            [1, 4, queries, size] => tilepipe::rope(&q, &table, &table);
            [1, 4, queries, size] => tilepipe::rope(&q, &table, &table).interleaved(true);
        }
    }
}}

for_each_float! { fn images() {
    let x = noise::<T, _>((1, 3, 7, 19));
    let (filters, depthwise) = (noise::<T, _>((5, 3, 3, 3)), noise::<T, _>((3, 1, 3, 3)));
    check! {
        [1, 5, 7, 19] => tilepipe::conv2d(&x, &filters).padding([1; 4]);
        [1, 5, 3, 9] => tilepipe::conv2d(&x, &filters).stride([2; 2]);
        [1, 3, 7, 19] => tilepipe::conv2d(&x, &depthwise).groups(3).padding([1; 4]);
        [1, 3, 3, 9] => tilepipe::max_pool2d(&x, [2; 2]);
    }
}}

/// Outputs of 8 MB and more bypass the caches, which takes aligned stores.
#[test]
fn large_outputs_are_streamed_exactly() {
    fn check<T: Float>() {
        let shape = [(8 << 20) / size_of::<T>() / 1001 + 1, 1001];
        let row = noise::<T, _>(shape[1]);
        let (x, zero) = (row.broadcast(shape).unwrap(), [T::narrow(0.0)]);
        let expected: Vec<f32> = row.iter().map(|value| value.widen()).collect();
        let mut sets = Isa::available();
        // The portable set has only plain stores.
        sets.pop();
        for isa in sets {
            let run: Run<'_, T> = &|cpu, out| tilepipe::add(&x, &zero).run_into(cpu, out);
            let found = between_guards(isa, &shape, run);
            assert!(found.chunks(shape[1]).all(|row| row == expected), "{isa}");
        }
    }
    check::<f32>();
    check::<bf16>();
}
