use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array1, Array2, ArrayD, IxDyn, array};
use tilepipe::prelude::Arguments;
use tilepipe::{Device, Float, in_place, kernels};

use crate::support::{Random, Unreachable, assert_close, on_every_device, property, refusal};

property!(grouping_is_a_stable_sort);
fn grouping_is_a_stable_sort<T: Float>(random: &mut Random, device: &impl Device) {
    let (count, choices) = (random.length(300), random.length(8));
    let shape = [
        random.length(300) * usize::from(!random.one_in(20)),
        choices,
    ];
    let experts = random.tensor_of(&shape, |random| random.below(count) as i32);
    let wide = experts.view().mapv(i64::from);
    // The element type only picks the width of the indices.
    let op = match size_of::<T>() {
        4 => tilepipe::group_by_expert(&wide, count),
        _ => tilepipe::group_by_expert(experts.view(), count),
    };
    let (starts, (tokens, places)) = op.run_on(device).unwrap();

    let experts: Vec<_> = wide.iter().map(|&expert| expert as usize).collect();
    let mut order: Vec<_> = (0..experts.len()).collect();
    order.sort_by_key(|&pair| experts[pair]);
    let before = |expert| experts.iter().filter(|&&other| other < expert).count() as i32;
    assert_eq!(starts, Array1::from_iter((0..=count).map(before)));
    for (row, pair) in order.into_iter().enumerate() {
        assert_eq!(tokens[row] as usize, pair / choices);
        assert_eq!(places[[pair / choices, pair % choices]] as usize, row);
    }
}

property!(combining_matches_the_reference);
fn combining_matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let [count, tokens, choices] = [30, 20, 9].map(|most| random.length(most));
    let cols = random.length(5000 / tokens);
    let rows = random.tensor::<T>(&[count, cols], 1.0);
    let places = random.tensor_of(&[tokens, choices], |random| random.below(count) as i32);
    let weights = random.tensor::<T>(&[tokens, choices], 1.0);
    let (exact_rows, exact_weights, exact_places) = (rows.exact(), weights.exact(), places.view());
    let expected = ArrayD::from_shape_fn(IxDyn(&[tokens, cols]), |at| {
        let row = |choice| exact_places[[at[0], choice]] as usize;
        let term = |choice| exact_weights[[at[0], choice]] * exact_rows[[row(choice), at[1]]];
        (0..choices).map(term).sum::<f64>()
    });
    let op = tilepipe::combine_experts(rows.view(), places.view(), weights.view());
    if random.one_in(2) {
        assert_close(
            op.run_on(device).unwrap().into_dyn().view(),
            &expected,
            2e-6,
        );
    } else {
        let residual = random.tensor::<T>(&[tokens, cols], 2.0);
        let mut out = residual.view().to_owned();
        op.residual(in_place(&out))
            .run_into(device, &mut out)
            .unwrap();
        assert_close(out.view(), &(expected + residual.exact()), 2e-6);
    }
}

#[test]
fn experts_and_places_out_of_range_are_refused_before_a_launch() {
    let (device, indices) = (&Unreachable::new(), array![[0, 3]]);
    let rows = Array2::<f32>::ones((3, 2));
    let errors = [
        refusal(tilepipe::group_by_expert(&indices, 3).run_on(device)),
        refusal(tilepipe::combine_experts(&rows, &indices, &array![[1.0, 1.0]]).run_on(device)),
    ];
    for error in errors {
        assert!(
            matches!(error, ArgumentError::OutOfRange { value: 3, .. }),
            "{error}"
        );
    }
}

on_every_device!(the_kernel_itself_stops_at_an_unknown_expert);
fn the_kernel_itself_stops_at_an_unknown_expert(device: &impl Device) {
    let is_taken = |expert: i32| {
        let (experts, mut starts) = (array![0, expert], Array1::<i32>::zeros(4));
        let (mut tokens, mut places) = (Array2::<i32>::zeros((2, 1)), Array1::<i32>::zeros(2));
        let arguments = Arguments::new()
            .input("experts", experts.view())
            .output("starts", starts.view_mut())
            .output("tokens", tokens.view_mut())
            .output("places", places.view_mut());
        device
            .launch(&kernels::GroupByExpert::new(2), arguments)
            .is_ok()
    };
    assert_eq!([-1, 2, 3, 4].map(is_taken), [false, true, false, false]);
}
