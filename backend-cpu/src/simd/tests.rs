//! Every primitive on every instruction set, against scalar code.

use half::{bf16, f16};
use tilepipe_tile::expr::Rounding;

use super::*;
use crate::matrix::testing::{FLOATS, Random};

const COMPARISONS: [Comparison; 6] = [
    Comparison::Less,
    Comparison::LessOrEqual,
    Comparison::Greater,
    Comparison::GreaterOrEqual,
    Comparison::Equal,
    Comparison::NotEqual,
];

const EDGES: [f32; 16] = [
    0.0,
    -0.0,
    1.0,
    -2.5,
    1e-40,
    f32::MIN_POSITIVE,
    65520.0,
    1.003_906_3,
    1.011_718_8,
    2_147_483_648.0,
    -3e9,
    f32::MAX,
    f32::MIN,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

/// Defines a test whose body runs once for each instruction set.
macro_rules! on_every_isa {
    (fn $name:ident<$set:ident>($simd:ident) $body:block) => {
        #[test]
        fn $name() {
            struct Test;
            impl Task for Test {
                type Output = ();
                #[inline(always)]
                fn run<$set: Simd>(self, $simd: $set) $body
            }
            for isa in Isa::available() {
                println!("{isa}");
                isa.dispatch(Test);
            }
        }
    };
}

/// Edge values mixed with random bit patterns.
fn awkward(random: &mut Random) -> [f32; MAX_WIDTH] {
    std::array::from_fn(|_| match random.bits() % 3 {
        0 => f32::from_bits(random.bits()),
        _ => random.pick(&EDGES),
    })
}

#[track_caller]
fn assert_lanes<S: Simd>(simd: S, actual: S::Float, expected: impl Fn(usize) -> f32) {
    for (lane, &actual) in simd.to_array(actual)[..S::WIDTH].iter().enumerate() {
        let expected = expected(lane);
        let same = actual == expected || (actual.is_nan() && expected.is_nan());
        assert!(same, "lane {lane}: {actual:e}, not {expected:e}");
    }
}

#[track_caller]
fn assert_ints<S: Simd>(simd: S, actual: S::Int, expected: impl Fn(usize) -> i32) {
    let expected: Vec<_> = (0..S::WIDTH).map(expected).collect();
    assert_eq!(simd.to_int_array(actual)[..S::WIDTH], expected);
}

#[track_caller]
fn assert_mask<S: Simd>(simd: S, actual: S::Mask, expected: impl Fn(usize) -> bool) {
    let ones = simd.select_int(actual, simd.splat_int(1), simd.splat_int(0));
    assert_ints(simd, ones, |lane| expected(lane).into());
    let bits = (0..S::WIDTH).map(|lane| u32::from(expected(lane)) << lane);
    assert_eq!(simd.bits(actual), bits.sum::<u32>());
    assert_eq!(simd.any(actual), (0..S::WIDTH).any(expected));
}

fn unless_nan(choose: fn(f32, f32) -> f32) -> impl Fn(f32, f32) -> f32 {
    move |a, b| match a.is_nan() || b.is_nan() {
        true => f32::NAN,
        false => choose(a, b),
    }
}

on_every_isa! { fn float_arithmetic_matches<S>(simd) {
    let mut random = Random::new(4);
    for _ in 0..500 {
        let (a, b) = (awkward(&mut random), awkward(&mut random));
        let (x, y) = (simd.load_array(&a), simd.load_array(&b));
        assert_lanes(simd, simd.add(x, y), |i| a[i] + b[i]);
        assert_lanes(simd, simd.sub(x, y), |i| a[i] - b[i]);
        assert_lanes(simd, simd.mul(x, y), |i| a[i] * b[i]);
        assert_lanes(simd, simd.div(x, y), |i| a[i] / b[i]);
        assert_lanes(simd, simd.mul_add(x, simd.splat(-1.0), y), |i| b[i] - a[i]);
        assert_lanes(simd, simd.max(x, y), |i| unless_nan(f32::max)(a[i], b[i]));
        assert_lanes(simd, simd.min(x, y), |i| unless_nan(f32::min)(a[i], b[i]));
        assert_lanes(simd, simd.abs(x), |i| a[i].abs());
        assert_lanes(simd, simd.neg(x), |i| -a[i]);
        assert_lanes(simd, simd.sqrt(x), |i| a[i].sqrt());
        assert_ints(simd, simd.float_to_int(x), |i| a[i] as i32);
        // Halves, so that there are ties.
        let halves = a.map(|value| (value.to_bits() % 41) as f32 / 2.0 - 10.0);
        for values in [a, halves] {
            let x = simd.load_array(&values);
            assert_lanes(simd, simd.round(Rounding::Nearest, x), |i| values[i].round_ties_even());
            assert_lanes(simd, simd.round(Rounding::Down, x), |i| values[i].floor());
            assert_lanes(simd, simd.round(Rounding::Up, x), |i| values[i].ceil());
        }
        for comparison in COMPARISONS {
            let mask = simd.compare(comparison, x, y);
            let holds = |i: usize| comparison.holds(a[i], b[i]);
            assert_mask(simd, mask, holds);
            assert_lanes(simd, simd.select(mask, x, y), |i| if holds(i) { a[i] } else { b[i] });
        }
        let lanes = a[..S::WIDTH].iter().copied();
        let largest = lanes.reduce(unless_nan(f32::max)).unwrap();
        assert_lanes(simd, simd.splat(simd.reduce_max(x)), |_| largest);
    }
}}

on_every_isa! { fn integer_and_mask_arithmetic_matches<S>(simd) {
    let mut random = Random::new(5);
    for round in 0..500 {
        let a = awkward(&mut random).map(|value| value.to_bits() as i32);
        let b = awkward(&mut random).map(|value| value.to_bits() as i32);
        let (x, y) = (simd.load_int_array(&a), simd.load_int_array(&b));
        assert_ints(simd, simd.add_int(x, y), |i| a[i].wrapping_add(b[i]));
        assert_ints(simd, simd.sub_int(x, y), |i| a[i].wrapping_sub(b[i]));
        assert_ints(simd, simd.mul_int(x, y), |i| a[i].wrapping_mul(b[i]));
        assert_ints(simd, simd.max_int(x, y), |i| a[i].max(b[i]));
        assert_ints(simd, simd.min_int(x, y), |i| a[i].min(b[i]));
        assert_lanes(simd, simd.int_to_float(x), |i| a[i] as f32);
        assert_ints(simd, simd.and_int(x, y), |i| a[i] & b[i]);
        assert_ints(simd, simd.or_int(x, y), |i| a[i] | b[i]);
        assert_ints(simd, simd.xor_int(x, y), |i| a[i] ^ b[i]);
        let counts = b.map(|_| (random.bits() % 33) as i32);
        let by = simd.load_int_array(&counts);
        assert_ints(simd, simd.shift_left(x, by), |i| (i64::from(a[i]) << counts[i]) as i32);
        assert_ints(simd, simd.shift_right(x, by), |i| (i64::from(a[i]) >> counts[i]) as i32);
        let count = round % (S::WIDTH + 1);
        let first = simd.first_lanes(count);
        for comparison in COMPARISONS {
            let mask = simd.compare_int(comparison, x, y);
            let holds = |i: usize| comparison.holds(a[i], b[i]);
            assert_mask(simd, simd.not(mask), |i| !holds(i));
            assert_mask(simd, simd.and(mask, first), |i| holds(i) && i < count);
            assert_mask(simd, simd.or(mask, first), |i| holds(i) || i < count);
        }
    }
    assert_ints(simd, simd.iota(), |i| i as i32);
    let sum = simd.reduce_sum(simd.int_to_float(simd.iota()));
    assert_eq!(sum, (0..S::WIDTH).sum::<usize>() as f32);
}}

#[repr(align(64))]
struct Memory([u8; 128]);

on_every_isa! { fn floats_round_to_even_and_tails_stay_in_bounds<S>(simd) {
    let mut random = Random::new(6);
    for (round, dtype) in FLOATS.into_iter().cycle().take(3000).enumerate() {
        let values = awkward(&mut random);
        let rounded = values.map(|value| match dtype {
            DType::F16 => f16::from_f32(value).to_f32(),
            DType::Bf16 => bf16::from_f32(value).to_f32(),
            _ => value,
        });
        let mut memory = Memory([0xaa; 128]);
        let (pointer, register) = (memory.0.as_mut_ptr(), simd.load_array(&values));
        let count = random.bits() as usize % (S::WIDTH + 1);
        // SAFETY: the memory is aligned, and holds two of the widest register.
        unsafe {
            simd.store_float_partial(pointer, dtype, register, count);
            let loaded = simd.load_float_partial(pointer, dtype, count);
            assert_lanes(simd, loaded, |i| if i < count { rounded[i] } else { 0.0 });
            assert!((count * dtype.size()..128).all(|at| *pointer.add(at) == 0xaa));
            if round % 2 == 0 {
                simd.store_float(pointer, dtype, register);
            } else {
                simd.stream_float(pointer, dtype, register);
                simd.fence();
            }
            assert_lanes(simd, simd.load_float(pointer, dtype), |i| rounded[i]);
            assert!((S::WIDTH * dtype.size()..128).all(|at| *pointer.add(at) == 0xaa));
            if dtype != DType::F32 {
                simd.store_halves(pointer, dtype, [simd.splat(3.0), register], round % 2 == 0);
                simd.fence();
                assert_lanes(simd, simd.load_float(pointer, dtype), |_| 3.0);
                assert_lanes(simd, simd.load_float(pointer.add(2 * S::WIDTH), dtype), |i| rounded[i]);
                assert!((4 * S::WIDTH..128).all(|at| *pointer.add(at) == 0xaa));
            }
        }
    }
}}

on_every_isa! { fn integers_and_masks_are_stored_exactly<S>(simd) {
    let mut random = Random::new(7);
    for count in (0..=S::WIDTH).cycle().take(200) {
        let values = awkward(&mut random).map(|value| value.to_bits() as i32);
        let register = simd.load_int_array(&values);
        let mask = simd.compare_int(Comparison::Less, register, simd.splat_int(0));
        let (mut integers, mut bytes) = ([7i32; 17], [7u8; 17]);
        // SAFETY: both arrays are longer than the widest register.
        unsafe {
            simd.store_int_partial(integers.as_mut_ptr().cast(), register, count);
            let loaded = simd.load_int(integers.as_ptr().cast());
            assert_ints(simd, loaded, |i| if i < count { values[i] } else { 7 });
            simd.store_mask_partial(bytes.as_mut_ptr(), mask, count);
            let loaded = simd.load_mask_partial(bytes.as_ptr(), count);
            assert_mask(simd, loaded, |i| i < count && values[i] < 0);
            assert_eq!((integers[count], bytes[count]), (7, 7));
            simd.store_mask(bytes.as_mut_ptr(), mask);
            assert_mask(simd, simd.load_mask(bytes.as_ptr()), |i| values[i] < 0);
        }
        assert!((0..S::WIDTH).all(|i| bytes[i] == u8::from(values[i] < 0)));
        assert_eq!(bytes[S::WIDTH], 7);
    }
}}

on_every_isa! { fn integers_of_every_width_saturate_and_stay_in_bounds<S>(simd) {
    let mut random = Random::new(9);
    let types = [(DType::I8, -128, 127), (DType::U8, 0, 255), (DType::I64, i32::MIN, i32::MAX)];
    for (dtype, least, most) in types.into_iter().cycle().take(600) {
        let values = std::array::from_fn(|_| random.bits() as i32 >> (random.bits() % 32));
        let count = random.bits() as usize % (S::WIDTH + 1);
        let mut memory = Memory([0xaa; 128]);
        let pointer = memory.0.as_mut_ptr();
        // SAFETY: the memory is aligned, and holds the widest register as `i64`.
        let loaded = unsafe {
            integers::store(simd, pointer, dtype, simd.load_int_array(&values), count);
            integers::load(simd, pointer, dtype, count)
        };
        assert_ints(simd, loaded, |i| if i < count { values[i].clamp(least, most) } else { 0 });
        assert!(memory.0[count * dtype.size()..].iter().all(|&byte| byte == 0xaa));
    }
}}

on_every_isa! { fn nibbles_are_read_from_any_start<S>(simd) {
    let mut random = Random::new(10);
    for (first, count) in (0..4).flat_map(|first| (1..=S::WIDTH).map(move |count| (first, count))) {
        let bytes = Vec::from_iter((0..(first + count).div_ceil(2)).map(|_| random.bits() as u8));
        let nibble = |at: usize| i32::from((bytes[at / 2] >> (at % 2 * 4) & 15) ^ 8) - 8;
        // SAFETY: the bytes hold these numbers.
        let loaded = unsafe { integers::load_nibbles(simd, bytes.as_ptr(), first, count) };
        let expected = Vec::from_iter((first..first + count).map(nibble));
        assert_eq!(simd.to_int_array(loaded)[..count], expected);
    }
}}

/// The error in units of the last place of the exact result.
fn ulps(actual: f32, exact: f64) -> f64 {
    let nearest = exact as f32;
    if !nearest.is_finite() || !actual.is_finite() {
        let same = actual == nearest || (actual.is_nan() && nearest.is_nan());
        return if same { 0.0 } else { f64::INFINITY };
    }
    let below = nearest.abs().next_down().max(0.0);
    (f64::from(actual) - exact).abs() / f64::from(nearest.abs() - below).max(1e-45)
}

/// Registers of edge values, of every magnitude, and spread evenly between `-span` and `span`.
fn sweep(span: f32) -> impl Iterator<Item = [f32; MAX_WIDTH]> {
    let mut random = Random::new(8);
    (0..30_000).map(move |round| match round % 3 {
        0 => awkward(&mut random),
        _ => std::array::from_fn(|_| random.float() * span),
    })
}

on_every_isa! { fn exp_is_accurate_and_never_subnormal<S>(simd) {
    let mut worst = 0.0f64;
    for values in sweep(92.0) {
        let results = simd.to_array(simd.exp(simd.load_array(&values)));
        for (&x, actual) in values[..S::WIDTH].iter().zip(results) {
            let exact = f64::from(x).exp();
            assert!(!actual.is_subnormal(), "exp({x:e})");
            if !(exact < 2e-38 && actual == 0.0) {
                worst = worst.max(ulps(actual, exact));
                assert!(worst <= 2.0, "exp({x:e}) = {actual:e}, not {exact:e}");
            }
        }
    }
    println!("{worst} ulp");
    assert_lanes(simd, simd.exp(simd.splat(0.0)), |_| 1.0);
    assert_lanes(simd, simd.exp(simd.splat(f32::NEG_INFINITY)), |_| 0.0);
}}

on_every_isa! { fn ln_is_accurate<S>(simd) {
    let mut worst = 0.0f64;
    for values in sweep(4.0) {
        let results = simd.to_array(simd.ln(simd.load_array(&values)));
        for (&x, actual) in values[..S::WIDTH].iter().zip(results) {
            worst = worst.max(ulps(actual, f64::from(x).ln()));
            assert!(worst <= 2.0, "ln({x:e}) = {actual:e}");
        }
    }
    println!("{worst} ulp");
}}

#[test]
fn names_parse_or_say_why_not() {
    for isa in Isa::available() {
        assert_eq!(isa.name().parse(), Ok(isa));
    }
    let foreign = if cfg!(target_arch = "aarch64") {
        "avx2"
    } else {
        "neon"
    };
    assert!(matches!(
        foreign.parse::<Isa>(),
        Err(IsaError::Unavailable { .. })
    ));
    let message = "sse".parse::<Isa>().unwrap_err().to_string();
    let expected = "unknown instruction set `sse`; TILEPIPE_ISA takes avx512, avx2, neon, portable";
    assert_eq!(message, expected);
    assert_eq!(cfg!(target_arch = "aarch64"), "neon".parse::<Isa>().is_ok());
}
