//! Threads of the caller's pool that help it with a phase, and wait a moment for the next.
//!
//! A model launches hundreds of phases of a few microseconds each. Waking a thread takes longer
//! than that, so a helper spins between phases, and the caller never waits for one to arrive.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, ptr, thread};

use super::forecast::Forecast;

/// How long a helper waits for another phase once it has nothing to prefetch. Other work in the pool
/// is held up meanwhile, so it is about what waking a thread for that would take.
const PATIENCE: Duration = Duration::from_micros(100);

/// After this long a helper returns to the pool between two phases, so that a caller that never
/// pauses cannot keep the pool to itself.
const TURN: Duration = Duration::from_millis(2);

/// No thread has the seat.
const VACANT: u8 = 0;
/// A helper has it, or is on its way, and there is nothing to do.
const IDLE: u8 = 1;
/// There is a job, which the helper may take and the caller may withdraw.
const OFFERED: u8 = 2;
/// The helper is running the job.
const BUSY: u8 = 3;

type Work<'a> = &'a (dyn Fn(usize) + Sync);

struct Job<'a> {
    work: Work<'a>,
    threads: usize,
    /// What to prefetch afterwards.
    forecast: &'a Forecast,
}

/// Where one caller hands jobs to one helper. It has a cache line to itself.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    state: AtomicU8,
    /// Points to a [`Job`] while the state is `OFFERED` or `BUSY`.
    job: AtomicPtr<()>,
}

thread_local!(static SEATS: Cell<Vec<Arc<Seat>>> = const { Cell::new(Vec::new()) });

/// Runs `work(0)` on this thread, and meanwhile each of `work(1)` to `work(threads - 1)` on a helper,
/// if that arrives in time. The same number tends to go to the same thread, and so to its cache.
pub fn with_helpers(threads: usize, forecast: &Forecast, work: Work<'_>) {
    let panicked = Mutex::new(None::<Box<dyn Any + Send>>);
    let work: Work<'_> = &|thread| {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| work(thread))) {
            *panicked.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    };
    let job = Job {
        work,
        threads,
        forecast,
    };
    // A nested launch finds no seats, and makes its own.
    let mut seats = SEATS.try_with(Cell::take).unwrap_or_default();
    seats.resize_with(seats.len().max(threads - 1), Arc::default);
    let offers = Offers(&seats[..threads - 1]);
    for (seat, thread) in offers.0.iter().zip(1..) {
        (seat.job).store(ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        if seat.state.swap(OFFERED, AcqRel) == VACANT {
            let (seat, caller) = (Arc::clone(seat), rayon::current_thread_index());
            // A caller that comes to its own summons has nothing to wait for.
            rayon::spawn(move || seat.serve(thread, rayon::current_thread_index() != caller));
        }
    }
    work(0);
    drop(offers);
    let _ = SEATS.try_with(|kept| kept.set(seats));
    if let Ok(Some(payload)) = panicked.into_inner() {
        panic::resume_unwind(payload);
    }
}

/// Once it is dropped, no helper of these seats runs the job or ever will.
struct Offers<'a>(&'a [Arc<Seat>]);

impl Drop for Offers<'_> {
    fn drop(&mut self) {
        for seat in self.0 {
            if !seat.change(OFFERED, IDLE) {
                while !spin_until(TURN, || seat.state.load(Acquire) != BUSY) {
                    thread::sleep(PATIENCE);
                }
            }
        }
    }
}

impl Seat {
    fn change(&self, from: u8, to: u8) -> bool {
        (self.state.compare_exchange(from, to, AcqRel, Acquire)).is_ok()
    }

    /// Runs the jobs that are offered, as number `thread`, until none comes or the turn is over.
    fn serve(&self, thread: usize, waits: bool) {
        let start = Instant::now();
        loop {
            let is_offered = || self.state.load(Relaxed) == OFFERED;
            if self.change(OFFERED, BUSY) {
                // SAFETY: the caller stored this pointer before it made the offer, and keeps the
                // job alive until `Offers` has seen the seat leave `BUSY`. The job cannot unwind.
                let job = unsafe { &*self.job.load(Relaxed).cast::<Job<'_>>() };
                let (forecast, threads) = (job.forecast.clone(), job.threads);
                (job.work)(thread);
                self.state.store(IDLE, Release);
                forecast.prefetch([thread, threads], || !waits || is_offered());
            }
            let stays = waits && start.elapsed() < TURN && spin_until(PATIENCE, is_offered);
            if !stays && self.change(IDLE, VACANT) {
                return;
            }
        }
    }
}

/// Whether `condition` came to hold within about `limit`.
fn spin_until(limit: Duration, condition: impl Fn() -> bool) -> bool {
    /// A few microseconds' worth.
    const SPINS: usize = 256;
    let mut start = None;
    loop {
        for _ in 0..SPINS {
            if condition() {
                return true;
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
        // With more threads than cores, the one that is waited for may need this core.
        thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;

    use rayon::ThreadPoolBuilder;
    use rayon::prelude::*;

    use super::*;

    fn in_pool<R: Send>(threads: usize, body: impl FnOnce() -> R + Send) -> R {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(body)
    }

    #[test]
    fn every_helper_comes_to_a_job_that_waits_for_it_and_is_done_on_return() {
        in_pool(3, || {
            for round in 0..20 {
                let (all, sum) = (Barrier::new(3), AtomicUsize::new(0));
                with_helpers(3, &Forecast::default(), &|thread| {
                    all.wait();
                    thread::sleep(PATIENCE * thread as u32);
                    sum.fetch_add(1 << thread, Relaxed);
                });
                assert_eq!(sum.into_inner(), 0b111);
                thread::sleep(PATIENCE * (round % 4));
            }
        });
    }

    #[test]
    fn callers_share_a_busy_pool_and_nest() {
        let count = |job: &(dyn Fn() + Sync)| {
            let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
            with_helpers(3, &Forecast::default(), &|_| {
                while next.fetch_add(1, Relaxed) < 4 {
                    job();
                    done.fetch_add(1, Relaxed);
                }
            });
            assert_eq!(done.into_inner(), 4);
        };
        let nested = |_| count(&|| count(&|| ()));
        in_pool(3, || (0..20).into_par_iter().for_each(nested));
    }

    #[test]
    fn a_helper_s_panic_reaches_the_caller_and_the_next_job_runs() {
        in_pool(2, || {
            let both = Barrier::new(2);
            let job = |thread| {
                both.wait();
                assert!(thread == 0, "helper");
            };
            let payload =
                panic::catch_unwind(|| with_helpers(2, &Forecast::default(), &job)).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&"helper"));
            with_helpers(2, &Forecast::default(), &|_| _ = both.wait());
        });
    }
}
