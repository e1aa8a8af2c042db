//! Sharing a phase's blocks among the threads of the caller's pool.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tilepipe_tile::{Error, Result};

use super::forecast::Forecast;
use super::helpers::with_helpers;

/// What one thread does: it runs blocks for as long as it is given one.
type Work<'a> = &'a (dyn Fn(&mut dyn FnMut() -> Option<usize>) -> Result<()> + Sync);

/// The blocks that are left of one thread's share, on a cache line of their own.
#[repr(align(128))]
struct BlockRange {
    next: AtomicUsize,
    end: usize,
}

/// Each thread starts on its own range of neighbouring blocks, which tend to share data, and then
/// steals from the others. The calling thread works too, so it need not wait for one to wake.
pub fn distribute(blocks: usize, forecast: &Forecast, work: Work<'_>) -> Result<()> {
    let threads = if blocks > 1 {
        rayon::current_num_threads().min(blocks)
    } else {
        1
    };
    if threads == 1 {
        let mut all = 0..blocks;
        return work(&mut || all.next());
    }
    let range = |thread: usize| BlockRange {
        next: (thread * blocks / threads).into(),
        end: (thread + 1) * blocks / threads,
    };
    let ranges: Vec<BlockRange> = (0..threads).map(range).collect();
    let (has_failed, fault) = (AtomicBool::new(false), Mutex::new(None::<Error>));
    let worker = |thread: usize| {
        let mut order = ranges[thread..].iter().chain(&ranges[..thread]).peekable();
        let mut next = || loop {
            let range = order.peek().filter(|_| !has_failed.load(Relaxed))?;
            match range.next.fetch_add(1, Relaxed) {
                block if block < range.end => return Some(block),
                _ => order.next(),
            };
        };
        if let Err(error) = work(&mut next) {
            has_failed.store(true, Relaxed);
            fault
                .lock()
                .unwrap_or_else(|poisoned| poisoned.into_inner())
                .get_or_insert(error);
        }
    };
    with_helpers(threads, forecast, &worker);
    fault
        .into_inner()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
        .map_or(Ok(()), Err)
}
