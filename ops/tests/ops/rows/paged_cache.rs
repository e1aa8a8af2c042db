use std::collections::BTreeSet;

use tilepipe::error::ArgumentError;
use tilepipe::ndarray::{Array3, s};
use tilepipe::{Cpu, Device, PagedKvCache, PagedShape, SequenceId, f16};

use crate::support::{Random, on_every_device, refusal};

const SHAPE: PagedShape = PagedShape {
    layers: 2,
    pages: 12,
    page_size: 3,
    heads: 2,
    key_size: 3,
    value_size: 2,
};

/// A token's key or value in one layer. Every element tells all three apart.
fn rows(tokens: &[usize], layer: usize, size: usize) -> Array3<f32> {
    Array3::from_shape_fn((tokens.len(), SHAPE.heads, size), |(row, head, col)| {
        (tokens[row] * 100 + layer * 50 + size * 10 + head * 3 + col) as f32
    })
}

/// The cache, and beside it the tokens that each sequence should hold.
struct Trial {
    cache: PagedKvCache<f32>,
    sequences: Vec<(SequenceId, Vec<usize>)>,
    next_token: usize,
    refusals: usize,
}

impl Trial {
    fn step(&mut self, random: &mut Random, device: &impl Device) {
        if self.sequences.is_empty() || random.one_in(12) {
            return self.sequences.push((self.cache.add_sequence(), Vec::new()));
        }
        let at = random.below(self.sequences.len());
        let (id, tokens) = self.sequences[at].clone();
        match random.below(9) {
            0 | 1 => self.sequences.push((self.cache.fork(id).unwrap(), tokens)),
            2 | 3 => self.cache.free(self.sequences.swap_remove(at).0).unwrap(),
            4 => {
                let len = random.below(tokens.len() + 2);
                self.cache.truncate(id, len).unwrap();
                self.sequences[at].1.truncate(len);
            }
            _ => self.append(random, device),
        }
    }

    fn append(&mut self, random: &mut Random, device: &impl Device) {
        random.0.shuffle(&mut self.sequences);
        let chosen = 1 + random.below(self.sequences.len().min(4));
        let counts: Vec<_> = (self.sequences[..chosen].iter())
            .map(|(id, _)| (*id, random.below(5)))
            .collect();
        let free_before = self.cache.free_pages();
        let batch = match self.cache.append(device, &counts) {
            Ok(batch) => batch,
            refused => {
                let ArgumentError::OutOfPages { needed, free, .. } = refusal(refused) else {
                    panic!("only exhaustion may refuse this");
                };
                assert!(needed > free && free == free_before && free == self.cache.free_pages());
                self.refusals += 1;
                return;
            }
        };
        let (mut new, mut positions, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for ((_, tokens), (_, count)) in self.sequences.iter_mut().zip(counts) {
            for _ in 0..count {
                positions.push(tokens.len() as i32);
                tokens.push(self.next_token);
                new.push(self.next_token);
                self.next_token += 1;
            }
            starts.push(new.len() as i32);
        }
        assert_eq!(
            (batch.positions(), batch.q_starts()),
            (&positions[..], &starts[..])
        );
        for layer in 0..SHAPE.layers {
            let [keys, values] =
                [SHAPE.key_size, SHAPE.value_size].map(|size| rows(&new, layer, size));
            self.cache
                .write(device, layer, &batch, &keys, &values)
                .unwrap();
        }
    }

    /// Every sequence reads back as its tokens, and every page is either held or free.
    fn check(&mut self) {
        let all: Vec<_> = self.sequences.iter().map(|(id, _)| (*id, 0)).collect();
        let batch = self.cache.append(&Cpu::new(), &all).unwrap();
        for (number, (_, tokens)) in self.sequences.iter().enumerate() {
            assert_eq!(batch.kv_lens()[number] as usize, tokens.len());
            for (layer, place) in tilepipe::ndarray::indices((SHAPE.layers, tokens.len())) {
                let page = batch.block_table()[[number, place / SHAPE.page_size]];
                let (keys, values) = self.cache.layer(layer).unwrap();
                for held in [keys, values] {
                    let found = held.slice(s![page..=page, place % SHAPE.page_size, .., ..]);
                    assert_eq!(found, rows(&tokens[place..=place], layer, held.dim().3));
                }
            }
        }
        let held: BTreeSet<i32> = batch
            .block_table()
            .into_iter()
            .copied()
            .filter(|&page| page >= 0)
            .collect();
        assert_eq!(held.len() + self.cache.free_pages(), SHAPE.pages);
    }
}

on_every_device!(random_forks_appends_and_frees_match_a_plain_model);
fn random_forks_appends_and_frees_match_a_plain_model(device: &impl Device) {
    let (random, cache) = (&mut Random::seeded(1), PagedKvCache::new(SHAPE).unwrap());
    let mut trial = Trial {
        cache,
        sequences: Vec::new(),
        next_token: 0,
        refusals: 0,
    };
    let is_fast = device.chip().is_cpu();
    for _ in 0..if is_fast { 600 } else { 15 } {
        trial.step(random, device);
        trial.check();
    }
    assert!(
        trial.refusals > 10 || !is_fast,
        "the pages ran out only {} times",
        trial.refusals
    );
}

#[test]
fn the_last_holder_of_a_shared_page_keeps_it() {
    let (cpu, shape) = (Cpu::new(), PagedShape { pages: 2, ..SHAPE });
    let mut cache = PagedKvCache::<f16>::new(shape).unwrap();
    let parent = cache.add_sequence();
    cache.append(&cpu, &[(parent, 1)]).unwrap();
    let child = cache.fork(parent).unwrap();
    assert_eq!(cache.free_pages(), 1);
    let batch = cache.append(&cpu, &[(parent, 1), (child, 2)]).unwrap();
    assert_eq!(batch.slots(), [4, 1, 2]);
}

#[test]
fn misuse_is_refused() {
    let (cpu, mut cache) = (Cpu::new(), PagedKvCache::<f32>::new(SHAPE).unwrap());
    let (id, [keys, values]) = (cache.add_sequence(), [3, 2].map(|size| rows(&[1], 0, size)));
    let error = refusal(cache.append(&cpu, &[(id, 1), (id, 1)]));
    assert!(matches!(error, ArgumentError::Repeated { .. }));
    let error = refusal(cache.append(&cpu, &[(id, usize::MAX)]));
    assert!(matches!(error, ArgumentError::OutOfPages { free: 12, .. }));

    let batch = cache.append(&cpu, &[(id, 1)]).unwrap();
    let error = refusal(cache.write(&cpu, 0, &batch, &keys, &keys));
    assert_eq!(
        error.to_string(),
        "`values` has shape [1, 2, 3], but needs [1, 2, 2]"
    );
    refusal(cache.write(&cpu, 2, &batch, &keys, &values));
    cache.free(id).unwrap();
    refusal(cache.write(&cpu, 0, &batch, &keys, &values));
    assert!(cache.layer(0).unwrap().0.iter().all(|&key| key == 0.0));
    refusal(cache.fork(id));
    refusal(PagedKvCache::<f32>::new(PagedShape {
        page_size: 0,
        ..SHAPE
    }));
    refusal(PagedKvCache::<f32>::new(PagedShape {
        pages: usize::MAX,
        ..SHAPE
    }));
}
