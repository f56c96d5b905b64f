//! The compute pool: one budget of cores that all jobs share, with cooperative preemption by priority.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use super::Kernel;

/// The priority of a job, highest first. A job blocks at its next pause point while any higher priority has a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// The first pass of live audio, whose captions somebody is waiting to read. It is never preempted.
    Realtime,
    /// The second pass of live audio.
    Background,
    /// Audio that an API client streams.
    ApiStream,
    /// A short file or the second pass of an API stream, which must not wait for a long file.
    ShortBatch,
    /// Any other file.
    Batch,
}

/// The prefix of the worker threads' names for each [`Priority`], in order.
const THREAD_NAMES: [&str; 5] = ["realtime", "background", "api-stream", "short-batch", "batch"];

/// One budget of cores. Each priority has its own worker threads, so a preempted job can block with its stack intact.
pub struct ComputePool {
    kernel: Kernel,
    /// Indexed by [`Priority`].
    levels: Vec<PriorityLevel>,
}

struct PriorityLevel {
    workers: ThreadPool,
    preemption: Preemption,
}

/// Blocks the jobs of one priority while jobs of higher priorities run.
#[derive(Default)]
struct Preemption {
    /// The number of running jobs that have a higher priority.
    preempting_jobs: AtomicUsize,
    mutex: Mutex<()>,
    job_finished: Condvar,
}

/// Counts as one preempting job until it is dropped.
struct PreemptionGuard<'a>(&'a Preemption);

impl Preemption {
    fn acquire_guard(&self) -> PreemptionGuard<'_> {
        self.preempting_jobs.fetch_add(1, Ordering::Relaxed);
        PreemptionGuard(self)
    }

    #[inline]
    fn is_active(&self) -> bool {
        self.preempting_jobs.load(Ordering::Relaxed) > 0
    }
}

impl Drop for PreemptionGuard<'_> {
    fn drop(&mut self) {
        let _guard = self.0.mutex.lock();
        self.0.preempting_jobs.fetch_sub(1, Ordering::Relaxed);
        self.0.job_finished.notify_all();
    }
}

/// The context of a running job: its kernel and its pause points. Rayon calls inside the job use the pool's threads.
#[derive(Clone, Copy)]
pub struct Compute<'a> {
    pub kernel: Kernel,
    /// `None` for a job that is never preempted.
    preemption: Option<&'a Preemption>,
}

impl ComputePool {
    /// Starts `thread_count` workers for each priority. Zero means one for each core.
    pub fn new(kernel: Kernel, thread_count: usize) -> Result<Self, ThreadPoolBuildError> {
        let mut levels = Vec::new();
        for name in THREAD_NAMES {
            let builder = ThreadPoolBuilder::new().num_threads(thread_count);
            let workers = builder.thread_name(move |index| format!("{name}-{index}")).build()?;
            levels.push(PriorityLevel { workers, preemption: Preemption::default() });
        }
        Ok(Self { kernel, levels })
    }

    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// Returns the number of threads that one job can use.
    pub fn thread_count(&self) -> usize {
        self.levels[0].workers.current_num_threads()
    }

    /// Runs `job` on the workers of `priority` and blocks until it returns. It preempts all lower priorities.
    pub fn run<R: Send>(&self, priority: Priority, job: impl FnOnce(Compute) -> R + Send) -> R {
        let level = &self.levels[priority as usize];
        let lower_levels = &self.levels[priority as usize + 1..];
        let _guards: Vec<_> = lower_levels.iter().map(|lower| lower.preemption.acquire_guard()).collect();
        let preemption = (priority != Priority::Realtime).then_some(&level.preemption);
        let compute = Compute { kernel: self.kernel, preemption };
        level.workers.install(|| job(compute))
    }
}

impl Compute<'_> {
    /// Creates a context for work outside any pool, which is never preempted.
    pub fn without_pool(kernel: Kernel) -> Self {
        Self { kernel, preemption: None }
    }

    /// Blocks while a job of a higher priority runs. Jobs must call this about once a millisecond, or more often.
    #[inline]
    pub fn pause_point(&self) {
        if let Some(preemption) = self.preemption
            && preemption.is_active()
        {
            preemption.job_finished.wait_while(&mut preemption.mutex.lock(), |()| preemption.is_active());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::atomic::AtomicBool, thread, time::Duration};

    use super::*;

    /// Returns how many iterations a loop at priority `lower` makes during a job at priority `higher`. Returns only
    /// once the loop has resumed.
    fn count_iterations_while_preempted(pool: &ComputePool, higher: Priority, lower: Priority) -> usize {
        let iterations = AtomicUsize::new(0);
        let is_stopped = AtomicBool::new(false);
        let get_count = || iterations.load(Ordering::SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| {
                pool.run(lower, |compute| {
                    while !is_stopped.load(Ordering::SeqCst) {
                        compute.pause_point();
                        iterations.fetch_add(1, Ordering::SeqCst);
                    }
                })
            });
            while get_count() == 0 {}
            let (count_before, count_after) = pool.run(higher, |_| {
                let count_before = get_count();
                thread::sleep(Duration::from_millis(50));
                (count_before, get_count())
            });
            while get_count() < count_after + 10 {}
            is_stopped.store(true, Ordering::SeqCst);
            count_after - count_before
        })
    }

    #[test]
    fn each_priority_preempts_the_next_which_then_resumes() {
        let pool = ComputePool::new(Kernel::detect_best(), 2).unwrap();
        let priorities =
            [Priority::Realtime, Priority::Background, Priority::ApiStream, Priority::ShortBatch, Priority::Batch];
        for &[higher, lower] in priorities.array_windows() {
            let count = count_iterations_while_preempted(&pool, higher, lower);
            assert!(count <= 1, "{count} iterations at {lower:?} ran during a job at {higher:?}");
        }
    }
}
