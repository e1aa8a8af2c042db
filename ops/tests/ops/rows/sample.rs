use tilepipe::ndarray::{Array1, Array2, ArrayView1, Ix2, aview1};
use tilepipe::{Device, Float, sample};

use crate::support::{Random, on_every_device, property, refusal};

#[derive(Clone, Copy, Debug)]
struct Options {
    temperature: f32,
    top_k: i32,
    top_p: f32,
}

/// The tokens that are kept, in order, with their probabilities. `slack` is added to `top_p`.
fn distribution(logits: ArrayView1<'_, f64>, options: Options, slack: f64) -> Vec<(i32, f64)> {
    let mut order: Vec<usize> = (0..logits.len()).collect();
    order.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
    if options.temperature == 0.0 {
        return vec![(order[0] as i32, 1.0)];
    }
    if options.top_k > 0 {
        order.truncate(options.top_k as usize);
    }
    let weight =
        |token: usize| ((logits[token] - logits[order[0]]) / f64::from(options.temperature)).exp();
    let total: f64 = order.iter().map(|&token| weight(token)).sum();
    let (mut kept, mut sum) = (Vec::new(), 0.0);
    for &token in &order {
        kept.push((token as i32, weight(token)));
        sum += weight(token);
        if options.top_p < 1.0 && sum >= (f64::from(options.top_p) + slack) * total {
            break;
        }
    }
    kept.into_iter()
        .map(|(token, weight)| (token, weight / sum))
        .collect()
}

/// Whether `token` is the right draw, if sums may be off by a few roundings.
fn is_drawn(logits: ArrayView1<'_, f64>, options: Options, uniform: f64, token: i32) -> bool {
    const SLACK: f64 = 1e-5;
    [-SLACK, 0.0, SLACK].into_iter().any(|slack| {
        let mut end = 0.0;
        distribution(logits, options, slack)
            .into_iter()
            .any(|(kept, probability)| {
                end += probability;
                kept == token
                    && probability > 0.0
                    && (end - probability - SLACK..end + SLACK).contains(&uniform)
            })
    })
}

fn check<T: Float>(random: &mut Random, device: &impl Device, [rows, tokens]: [usize; 2]) {
    // Coarse logits make ties, and flat ones draw from far down the order.
    let (limit, is_coarse) = (random.pick(&[0.5, 4.0, 20.0]), random.one_in(2));
    let logits = random.tensor_of(&[rows, tokens], |random| {
        let logit = (2.0 * random.0.f32() - 1.0) * limit;
        let is_banned = tokens > 100 && random.one_in(50);
        T::narrow(if is_banned {
            f32::NEG_INFINITY
        } else if is_coarse {
            logit.round()
        } else {
            logit
        })
    });
    let options: Array1<Options> = Array1::from_shape_simple_fn(rows, || Options {
        temperature: random.pick(&[0.0, 0.3, 1.0, 1.0, 1.0, 2.5]),
        top_k: [0, 0, random.length(tokens + 2) as i32][random.below(3)],
        top_p: [1.0, random.0.f32()][random.below(2)],
    });
    let uniform = Array1::from_shape_simple_fn(rows, || random.0.f32());
    let found = sample(logits.view(), &uniform)
        .temperature(&options.mapv(|row| row.temperature))
        .top_k(&options.mapv(|row| row.top_k))
        .top_p(&options.mapv(|row| row.top_p))
        .run_on(device)
        .unwrap();
    let logits = logits.exact().into_dimensionality::<Ix2>().unwrap();
    for (row, logits) in logits.outer_iter().enumerate() {
        let (options, token) = (options[row], found[row]);
        let is_right = match logits.iter().any(|logit| logit.is_finite()) {
            true => is_drawn(logits, options, uniform[row].into(), token),
            false => token == 0,
        };
        assert!(is_right, "row {row} of {tokens}, {options:?}: {token}");
    }
}

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let shape = [random.length(6), random.length(3_000)];
    check::<T>(random, device, shape);
}

on_every_device!(rows_too_long_for_a_chip_to_sort_are_drawn_from);
fn rows_too_long_for_a_chip_to_sort_are_drawn_from(device: &impl Device) {
    for seed in 0..4 {
        check::<f32>(&mut Random::seeded(seed), device, [4, 4_500]);
    }
}

on_every_device!(extreme_rows_and_draws_give_the_defined_token);
fn extreme_rows_and_draws_give_the_defined_token(device: &impl Device) {
    for tokens in [64, 8_192] {
        let mut logits = Array2::from_elem((7, tokens), f32::NEG_INFINITY);
        logits.row_mut(0).fill(1.0);
        for (row, logit) in [
            (1, 3.0),
            (2, 3.0),
            (3, f32::INFINITY),
            (4, f32::NAN),
            (5, -3e38),
        ] {
            (logits[[row, 9]], logits[[row, tokens - 2]]) = (logit, logit);
        }
        let last = 1f32.next_down();
        let found = sample(&logits, &[0.5, 0.0, last, last, last, last, last]).run_on(device);
        let (middle, late) = (tokens as i32 / 2, tokens as i32 - 2);
        assert_eq!(found.unwrap().to_vec(), [middle, 9, late, 9, 9, late, 0]);
    }
}

#[test]
fn draws_follow_the_distribution() {
    const DRAWS: usize = 4_000;
    let random = &mut Random::seeded(7);
    let logits = Array1::from_shape_simple_fn(12, || 2.0 * random.0.f32());
    for (temperature, top_k, top_p) in [(1.0, 0, 1.0), (0.7, 9, 0.8)] {
        let uniform = Array1::from_shape_simple_fn(DRAWS, || random.0.f32());
        let drawn = sample(logits.broadcast((DRAWS, 12)).unwrap(), &uniform)
            .temperature(&[temperature; DRAWS])
            .top_k(&[top_k; DRAWS])
            .top_p(&[top_p; DRAWS])
            .run()
            .unwrap();
        let options = Options {
            temperature,
            top_k,
            top_p,
        };
        let (mut chi_square, mut seen) = (0.0, 0);
        for (token, probability) in distribution(logits.mapv(f64::from).view(), options, 0.0) {
            let (count, expected) = (
                drawn.iter().filter(|&&one| one == token).count(),
                probability * DRAWS as f64,
            );
            chi_square += (count as f64 - expected).powi(2) / expected;
            seen += count;
        }
        assert_eq!(seen, DRAWS, "a token that was cut has been drawn");
        // With 11 degrees of freedom or fewer, chance passes this less than once in a thousand.
        assert!(chi_square < 31.3, "{options:?}: {chi_square}");
    }
}

#[test]
fn options_out_of_range_are_refused() {
    let logits = Array2::<f32>::zeros((2, 3));
    let op = || sample(&logits, &[0.0, 0.5]);
    let empty = Array2::<f32>::zeros((2, 0));
    for (op, message) in [
        (
            sample(&logits, &[0.0, 1.0]),
            "`uniform`[1] is 1, but must be at least 0 and below 1",
        ),
        (
            sample(&logits, aview1(&[0.0])),
            "`uniform` has shape [1], but needs [2]",
        ),
        (
            op().temperature(&[f32::NAN, 1.0]),
            "`temperature`[0] is NaN, but must be finite and not negative",
        ),
        (
            op().top_p(&[1.0, 1.5]),
            "`top_p`[1] is 1.5, but must be from 0 to 1",
        ),
        (
            op().top_k(&[-1, 0]),
            "`top_k`[0] is -1, but must be at least 0",
        ),
        (
            sample(&empty, &[0.0, 0.0]),
            "the length of a row of `logits` is 0",
        ),
    ] {
        let error = refusal(op.run()).to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
