//! Threads and interruption.
//!
//! The calling thread works through the jobs itself, helped by a private rayon pool. So a small
//! call does not wait for a thread to start it, and the caller, which alone can see Python's
//! signals, looks for them between jobs. Results are repeatable as long as the jobs are cut by the
//! size of the data and never by the number of threads.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::simd::{self, ByteDot, Level};

/// More threads than this only take memory, whatever was asked for.
const MAX_THREADS_PER_CORE: usize = 4;
/// A helper's stack in bytes, as is Rust's default. Were it not given, starting a thread would read
/// `RUST_MIN_STACK` while another thread may be changing the environment.
const STACK_BYTES: usize = 2 << 20;
/// How often the caller looks for an interrupt.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a thread spins for another. Falling asleep costs about as much.
const SPIN: Duration = Duration::from_micros(100);
/// How long helpers stay awake for a further call.
const LINGER: Duration = Duration::from_micros(200);

/// The values in one job of a loop that does little with each: some tens of microseconds.
pub const JOB_VALUES: usize = 1 << 16;

/// The number of parallel calls so far.
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// How one call runs: on how many threads, at which SIMD level, and who may stop it.
pub struct Runner<'a> {
    threads: usize,
    level: Level,
    byte_dot: ByteDot,
    interrupt: Option<Interrupt<'a>>,
}

struct Interrupt<'a> {
    requested: &'a (dyn Fn() -> bool + Sync),
    caller: ThreadId,
    last_poll: Mutex<Instant>,
    stopped: AtomicBool,
}

impl Default for Runner<'_> {
    fn default() -> Self {
        Self::new(default_threads())
    }
}

impl<'a> Runner<'a> {
    /// A runner with this many threads, the caller's included.
    pub fn new(threads: usize) -> Self {
        Self {
            threads: threads.max(1),
            level: simd::active_level().1,
            byte_dot: simd::active_byte_dot(),
            interrupt: None,
        }
    }

    /// A runner for scikit-learn's `n_jobs`: −1 is every core, −2 all but one.
    /// Like [`Self::new`] and [`Self::default`], it may read the environment.
    pub fn for_jobs(n_jobs: Option<isize>) -> Result<Self> {
        Ok(Self::new(match n_jobs {
            None => default_threads(),
            Some(0) => return Err(Error::invalid("n_jobs must not be 0")),
            Some(n @ 1..) => n.unsigned_abs().min(MAX_THREADS_PER_CORE * cores()),
            Some(n) => (cores() + 1).saturating_sub(n.unsigned_abs()),
        }))
    }

    /// The same runner held to one SIMD level.
    pub fn with_level(self, level: Level) -> Self {
        Self {
            level,
            byte_dot: ByteDot::at(level),
            ..self
        }
    }

    /// The same runner with or without the [extension](ByteDot::Extension) of its level.
    pub fn with_extension(self, wanted: bool) -> Self {
        let way = if wanted { ByteDot::best } else { ByteDot::at };
        Self {
            byte_dot: way(self.level),
            ..self
        }
    }

    /// A runner like this one for use inside one of its jobs: on one thread, and never interrupted.
    pub fn alone(&self) -> Runner<'static> {
        Runner {
            threads: 1,
            level: self.level,
            byte_dot: self.byte_dot,
            interrupt: None,
        }
    }

    /// The same runner, stopped once `requested` returns true. Only this thread calls it.
    pub fn with_interrupt(self, requested: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let interrupt = Some(Interrupt {
            requested,
            caller: thread::current().id(),
            last_poll: Mutex::new(Instant::now()),
            stopped: AtomicBool::new(false),
        });
        Self { interrupt, ..self }
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The level to dispatch kernels at.
    pub fn level(&self) -> Level {
        self.level
    }

    /// How kernels at that level take dot products of bytes.
    pub fn byte_dot(&self) -> ByteDot {
        self.byte_dot
    }

    /// Fails once the call is to stop. It runs between jobs; a long job or loop calls it too.
    pub fn check(&self) -> Result<()> {
        let Some(interrupt) = &self.interrupt else {
            return Ok(());
        };
        if thread::current().id() == interrupt.caller {
            let mut last_poll = lock(&interrupt.last_poll);
            if last_poll.elapsed() >= POLL_INTERVAL {
                let requested = (interrupt.requested)();
                interrupt.stopped.fetch_or(requested, Ordering::Relaxed);
                *last_poll = Instant::now();
            }
        }
        if interrupt.stopped.load(Ordering::Relaxed) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    /// Runs `work` on every job, in parallel. Of several errors, the earliest job's is returned.
    pub fn for_each<J>(
        &self,
        jobs: impl Iterator<Item = J> + Send,
        work: impl Fn(J) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_with(jobs, || Ok(()), |(), job| work(job))
    }

    /// Like [`Self::for_each`], with scratch space that each thread makes once.
    pub fn for_each_with<J, Scratch>(
        &self,
        jobs: impl Iterator<Item = J> + Send,
        make_scratch: impl Fn() -> Result<Scratch> + Sync,
        work: impl Fn(&mut Scratch, J) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.threads.min(jobs.size_hint().1.unwrap_or(usize::MAX));
        let queue = Mutex::new(jobs.enumerate());
        let failure = Mutex::new(None::<(usize, Error)>);
        let next = || {
            let failed = lock(&failure).is_some();
            if failed { None } else { lock(&queue).next() }
        };
        self.on_threads(threads, &|| {
            let mut scratch = None;
            while let Some((position, job)) = next() {
                let outcome = self.check().and_then(|()| match &mut scratch {
                    Some(scratch) => work(scratch, job),
                    None => work(scratch.insert(make_scratch()?), job),
                });
                if let Err(error) = outcome {
                    let mut failure = lock(&failure);
                    if failure.as_ref().is_none_or(|first| position < first.0) {
                        *failure = Some((position, error));
                    }
                }
            }
        });
        lock(&failure)
            .take()
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    /// The results of `work` on every job, in the jobs' order.
    pub fn map<J, R: Send>(
        &self,
        jobs: impl Iterator<Item = J> + Send,
        work: impl Fn(J) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results = Vec::new();
        self.reduce(
            jobs,
            || Ok(()),
            |(), job| work(job),
            |result| {
                results.push(result);
                Ok(())
            },
        )?;
        Ok(results)
    }

    /// Hands the results of `work` to `merge` in the jobs' order, as they become ready.
    pub fn reduce<J, Scratch, R: Send>(
        &self,
        jobs: impl Iterator<Item = J> + Send,
        make_scratch: impl Fn() -> Result<Scratch> + Sync,
        work: impl Fn(&mut Scratch, J) -> Result<R> + Sync,
        merge: impl FnMut(R) -> Result<()> + Send,
    ) -> Result<()> {
        let state = Mutex::new((0, BTreeMap::new(), merge));
        self.for_each_with(
            jobs.enumerate(),
            make_scratch,
            |scratch, (position, job)| {
                let result = work(scratch, job)?;
                let (turn, waiting, merge) = &mut *lock_soon(&state);
                waiting.insert(position, result);
                while let Some(result) = waiting.remove(turn) {
                    merge(result)?;
                    *turn += 1;
                }
                Ok(())
            },
        )
    }

    /// Calls `task` once on each of `threads` threads, this one included.
    fn on_threads(&self, threads: usize, task: &(dyn Fn() + Sync)) {
        let Some(pool) = (threads > 1).then(|| pool(self.threads - 1)).flatten() else {
            return task();
        };
        let busy = AtomicUsize::new(threads - 1);
        let mut call = 0;
        pool.in_place_scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|_| {
                    task();
                    busy.fetch_sub(1, Ordering::Release);
                });
            }
            call = CALLS.fetch_add(1, Ordering::Relaxed) + 1;
            task();
            let start = Instant::now();
            while busy.load(Ordering::Acquire) > 0 && start.elapsed() < SPIN {
                std::hint::spin_loop();
            }
        });
        // Calls come in runs, such as epochs, and waking a thread can take as long as a small one.
        for _ in 1..threads {
            pool.spawn(move || {
                let start = Instant::now();
                while CALLS.load(Ordering::Relaxed) == call && start.elapsed() < LINGER {
                    thread::yield_now();
                }
            });
        }
    }
}

/// Locks a mutex even if it is poisoned: rayon hands the panic behind that to the caller anyway.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// [`lock`], after spinning for a holder that is about to let go.
fn lock_soon<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
        std::hint::spin_loop();
    }
    lock(mutex)
}

fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// joblib and Dask limit their workers through `OMP_NUM_THREADS`.
fn default_threads() -> usize {
    ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"]
        .iter()
        .find_map(|name| thread_limit(&std::env::var(name).ok()?))
        .map_or_else(cores, |limit| limit.min(MAX_THREADS_PER_CORE * cores()))
}

/// OpenMP takes a list with a limit for each level of nesting, of which the first is ours.
fn thread_limit(setting: &str) -> Option<usize> {
    let outermost = setting.split(',').next()?;
    outermost.trim().parse().ok().filter(|&limit| limit > 0)
}

/// The pool of this size, or none if threads cannot be started: the caller then works alone.
///
/// A forked child inherits its parent's pools but not their threads, hence the process id.
fn pool(threads: usize) -> Option<Arc<ThreadPool>> {
    type Pools = HashMap<(u32, usize), Arc<ThreadPool>>;
    static POOLS: LazyLock<Mutex<Pools>> = LazyLock::new(Mutex::default);
    let key = (std::process::id(), threads);
    // A fork can copy the lock while another thread holds it, so never wait on it for good.
    let mut pools = (0..1000).find_map(|_| {
        let pools = POOLS.try_lock().ok();
        pools.is_none().then(thread::yield_now);
        pools
    })?;
    if let Some(pool) = pools.get(&key) {
        return Some(pool.clone());
    }
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("kohonen-{index}"));
    let pool = Arc::new(
        builder
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .build()
            .ok()?,
    );
    pools.insert(key, pool.clone());
    Some(pool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_the_order_of_the_jobs() {
        let squares = Runner::new(4).map(0..1000, |i| Ok(i * i)).unwrap();
        assert_eq!(squares, (0..1000).map(|i| i * i).collect::<Vec<_>>());
    }

    #[test]
    fn the_outermost_limit_of_openmp_counts() {
        let limits = ["3", "1,1", " 2 , 8", "0", "", "many"].map(thread_limit);
        assert_eq!(limits, [Some(3), Some(1), Some(2), None, None, None]);
    }

    #[test]
    fn an_error_stops_the_run() {
        let outcome = Runner::new(3).for_each(0.., |i| match i {
            0..50 => Ok(()),
            _ => Err(Error::invalid("too large")),
        });
        assert_eq!(outcome, Err(Error::invalid("too large")));
    }

    #[test]
    fn an_interrupt_stops_an_endless_run() {
        let runner = Runner::new(2).with_interrupt(&|| true);
        let outcome = runner.for_each(0u64.., |_| Ok(()));
        assert_eq!(outcome, Err(Error::Interrupted));
    }
}
