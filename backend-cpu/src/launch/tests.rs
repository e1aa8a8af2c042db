//! Claims and coverage against a plain record of each element.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;

use fastrand::Rng;
use tilepipe_tile::Atomic;

use super::claims::{Access, Claim, Claimant, Claims, Refusal};
use super::coverage::Coverage;
use super::window::{Steps, Window, whole};

/// The coordinates of each element, in row-major order.
fn elements(window: &Window, rank: usize) -> Vec<Vec<usize>> {
    window[..rank].iter().fold(vec![vec![]], |outer, along| {
        let extend = |index: Vec<_>| along.iter().map(move |at| [&index[..], &[at]].concat());
        outer.into_iter().flat_map(extend).collect()
    })
}

fn random_shape(rng: &mut Rng) -> Vec<usize> {
    let rank = rng.usize(1..=4);
    let most = [9000, 90, 20, 9][rank - 1];
    (0..rank).map(|_| rng.usize(1..=most)).collect()
}

/// Mostly a tile of a grid of `tile`, and now and then one that is off the grid or strided.
fn random_window(rng: &mut Rng, shape: &[usize], tile: &[usize]) -> Window {
    let mut window = whole(shape);
    for (axis, (&extent, &len)) in shape.iter().zip(tile).enumerate() {
        let (start, len, step) = match rng.usize(..20) {
            0 => (rng.usize(..extent), rng.usize(1..=len), 1),
            1 => (rng.usize(..extent), rng.usize(1..=len), rng.usize(2..70)),
            _ => (rng.usize(..extent) / len * len, len, 1),
        };
        window[axis] = Steps::new(start, len.min((extent - start).div_ceil(step)), step);
    }
    window
}

fn random_tile(rng: &mut Rng, shape: &[usize]) -> Vec<usize> {
    let len = |&extent: &usize| (extent >> rng.u32(..8)).max(1);
    shape.iter().map(len).collect()
}

fn conflicts(a: &Claim, b: &Claim) -> bool {
    let is_shared = a.access == b.access && matches!(a.access, Access::Read | Access::Atomic(_));
    [a.access, b.access] == [Access::Scatter; 2] || a.claimant != b.claimant && !is_shared
}

#[test]
fn a_claim_is_refused_if_and_only_if_it_conflicts() {
    let sites = [Location::caller(), Location::caller()];
    let accesses = [
        Access::Read,
        Access::Write,
        Access::Scatter,
        Access::Atomic(Atomic::Add),
        Access::Atomic(Atomic::Max),
    ];
    let mut verdicts = [0; 2];
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let shape = random_shape(rng);
        let (tile, usual) = (random_tile(rng, &shape), accesses[rng.usize(..5)]);
        let (mut claims, mut model) = (Claims::default(), BTreeMap::<_, Vec<Claim>>::new());
        for _ in 0..30 {
            let window = random_window(rng, &shape, &tile);
            let claimant = Claimant {
                block: rng.usize(..2),
                sub_core: None,
                task: [None, Some(0), Some(1), Some(1025)][rng.usize(..=seed as usize % 4)],
            };
            let claim = Claim {
                claimant,
                access: [usual, accesses[rng.usize(..5)]][rng.usize(..4) / 3],
                site: sites[rng.usize(..2)],
            };
            let outcome = claims.claim(&shape, (&window).into(), claim);
            verdicts[usize::from(outcome.is_ok())] += 1;
            let elements = elements(&window, shape.len());
            match outcome {
                Ok(()) => {
                    for index in elements {
                        let earlier = model.entry(index).or_default();
                        assert!(!earlier.iter().any(|it| conflicts(it, &claim)), "{seed}");
                        earlier.push(claim);
                    }
                }
                Err(Refusal::Conflict { index, earlier }) => {
                    assert!(elements.contains(&index), "{seed}");
                    assert!(model[&index].contains(&earlier), "{seed}");
                    assert!(conflicts(&earlier, &claim), "{seed}");
                }
                Err(Refusal::OutOfMemory) => panic!("{seed}"),
            }
        }
    }
    assert!(verdicts.iter().all(|&count| count > 500), "{verdicts:?}");
}

#[test]
fn coverage_knows_each_unwritten_element() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let shape = random_shape(rng);
        let tile = random_tile(rng, &shape);
        let (mut coverage, mut model) = (Coverage::new(&shape), BTreeSet::new());
        for _ in 0..20 {
            let [written, read] = [(); 2].map(|()| random_window(rng, &shape, &tile));
            coverage.mark((&written).into()).unwrap();
            model.extend(elements(&written, shape.len()));
            let mut wanted = elements(&read, shape.len()).into_iter();
            let gap = wanted.find(|index| !model.contains(index));
            assert_eq!(coverage.first_gap((&read).into()).unwrap(), gap, "{seed}");
        }
        assert_eq!(coverage.written_count(), model.len(), "{seed}");
    }
}

/// Task `n` of one core writes window `n`. Returns the record's bytes, having checked that each
/// window still belongs to its task.
fn bytes_for(shape: &[usize], windows: impl Iterator<Item = [Steps; 2]> + Clone) -> usize {
    let mut claims = Claims::default();
    let mut claim = |(task, sides): (i64, [Steps; 2]), block| {
        let mut window = whole(shape);
        window[..2].copy_from_slice(&sides);
        let claim = Claim {
            claimant: Claimant {
                block,
                sub_core: None,
                task: Some(task),
            },
            access: Access::Write,
            site: Location::caller(),
        };
        claims.claim(shape, (&window).into(), claim)
    };
    let tasks = (0..).zip(windows);
    tasks.clone().for_each(|task| claim(task, 0).unwrap());
    for task in tasks.step_by(37) {
        let Err(Refusal::Conflict { earlier, .. }) = claim(task, 1) else {
            panic!("task {} has lost its claim", task.0);
        };
        assert_eq!(earlier.claimant.task, Some(task.0));
    }
    claims.bytes()
}

#[test]
fn the_record_takes_a_few_bytes_for_each_tile() {
    const TILES: usize = 20_000;
    let (tiles, all) = (0..TILES, Steps::new(0, 1000, 1));
    let rows = tiles.clone().map(|row| [Steps::single(row), all]);
    assert!(bytes_for(&[TILES, 1000], rows) < TILES);
    let strips = tiles.clone().map(|n| [all, Steps::new(3 * n, 3, 1)]);
    assert!(bytes_for(&[1000, 3 * TILES], strips) < TILES);
    let scattered = tiles
        .clone()
        .map(|n| [Steps::single(n * 7919 % TILES), all]);
    assert!(bytes_for(&[TILES, 1000], scattered) < 5 * TILES);
    let strided = tiles.map(|n| [Steps::new(n / 2 * 4 + n % 2, 2, 2), all]);
    assert!(bytes_for(&[2 * TILES, 1000], strided) < 10 * TILES);
}
