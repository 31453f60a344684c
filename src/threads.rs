//! Threads for one piece of work.

/// Runs `work` in a pool of `count` threads, or not at all if they cannot be started. They have ended when this
/// returns, so none takes a signal that was meant for the code that runs next.
pub(crate) fn on_threads<T: Send>(count: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(count);
    builder.build_scoped(rayon::ThreadBuilder::run, |pool| pool.install(work)).ok()
}
