use tilepipe::{Device, Float};

use crate::support::{Random, assert_close, property, refusal};

property!(matches_the_reference);
fn matches_the_reference<T: Float>(random: &mut Random, device: &impl Device) {
    let (shape, eps) = (random.shape(1, 3_000), random.pick(&[1e-5, 0.5]));
    let [weight, bias, mean] = [(); 3].map(|()| random.tensor::<T>(&shape, 2.0));
    let variance = random.tensor_of(&shape, |random| T::narrow(0.1 + random.0.f32()));
    let op = tilepipe::fold_batch_norm(weight.view(), bias.view(), mean.view(), variance.view());
    let (scale, shift) = op.eps(eps).run_on(device).unwrap();
    let factor = weight.exact() / (variance.exact() + f64::from(eps)).sqrt();
    assert_close(scale.view().into_dyn(), &factor, 0.0);
    assert_close(
        shift.view().into_dyn(),
        &(bias.exact() - mean.exact() * factor),
        1e-5,
    );
}

#[test]
fn unequal_lengths_and_a_negative_eps_are_refused() {
    let (one, two) = ([1.0f32], [1.0; 2]);
    let error = refusal(tilepipe::fold_batch_norm(&one, &one, &two, &one).run());
    assert_eq!(error.to_string(), "`mean` has shape [2], but needs [1]");
    let error = refusal(
        tilepipe::fold_batch_norm(&one, &one, &one, &one)
            .eps(-1.0)
            .run(),
    );
    assert_eq!(
        error.to_string(),
        "eps is -1, but must be finite and not negative"
    );
}
