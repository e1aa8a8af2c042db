use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array4, ArrayD, Axis};
use tilepipe::{Device, Float, KvCache};

use crate::support::{Random, assert_close, on_every_device, property, refusal};

const TOKENS: Axis = Axis(2);

property!(holds_what_was_appended);
fn holds_what_was_appended<T: Float>(random: &mut Random, device: &impl Device) {
    let [batch, heads, capacity] = [3, 4, 60].map(|most| random.length(most));
    let sizes = [(); 2].map(|()| random.length(70));
    let mut cache =
        KvCache::<T>::with_value_size([batch, heads, capacity, sizes[0]], sizes[1]).unwrap();
    let mut expected = sizes.map(|size| ArrayD::zeros(vec![batch, heads, 0, size]));
    for _ in 0..3 {
        let count = random.below(capacity - cache.len() + 1);
        let new = sizes.map(|size| random.tensor::<f32>(&[batch, heads, count, size], 9.0));
        cache.append(device, new[0].view(), new[1].view()).unwrap();
        let dropped = random.pick(&[0, count / 2]);
        cache.truncate(cache.len() - dropped);
        for ((expected, new), found) in expected
            .iter_mut()
            .zip(new)
            .zip([cache.keys(), cache.values()])
        {
            let new = new.exact();
            expected
                .append(TOKENS, new.slice_axis(TOKENS, (..count - dropped).into()))
                .unwrap();
            assert_close(found.into_dyn(), expected, 0.0);
        }
    }
}

on_every_device!(a_refused_append_changes_nothing);
fn a_refused_append_changes_nothing(device: &impl Device) {
    let mut cache = KvCache::<f32>::new([1, 2, 3, 4]).unwrap();
    let [one, two] = [1, 2].map(|count| Array4::from_elem((1, 2, count, 4), count as f32));
    cache.append(device, &two, &two).unwrap();
    let error = refusal(cache.append(device, &two, &two));
    assert!(matches!(
        error,
        ArgumentError::Requirement {
            found: 4,
            wanted: 3,
            ..
        }
    ));
    let error = refusal(cache.append(device, &one, &two));
    assert!(matches!(error, ArgumentError::Shape { tensor, .. } if tensor == "values"));
    let error = refusal(cache.append_with(usize::MAX, |_, _| Ok(())));
    assert!(matches!(error, ArgumentError::Requirement { .. }));
    assert_eq!((cache.keys(), cache.values()), (two.view(), two.view()));
}

#[test]
fn a_cache_too_large_to_count_or_to_allocate_is_an_error() {
    for capacity in [1 << 50, usize::MAX] {
        let error = refusal(KvCache::<f32>::new([1, 8, capacity, 64]));
        assert!(matches!(error, ArgumentError::Allocation { .. }));
    }
}

#[test]
fn a_clone_copies_only_the_tokens_held() {
    let (cpu, mut cache) = (
        tilepipe::Cpu::new(),
        KvCache::<f32>::new([1, 2, 3, 4]).unwrap(),
    );
    let tokens = Array4::from_elem((1, 2, 3, 4), 7.0f32);
    cache.append(&cpu, &tokens, &tokens).unwrap();
    cache.truncate(1);
    let mut copy = cache.clone();
    assert_eq!((copy.keys(), copy.values()), (cache.keys(), cache.values()));
    // The forgotten tokens are still in the original's memory, and would show here.
    let slots = copy.append_with(2, |keys, values| {
        assert!(keys.iter().chain(&values).all(|&value| value == 0.0));
        Ok(())
    });
    slots.unwrap();
}
