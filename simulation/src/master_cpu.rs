//! The CPU time that masters take on this thread, which they share with every other process of a run.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Builder;

thread_local! {
    static USED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static BEGAN: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub fn used() -> Duration {
    USED.get()
}

/// Counts the tasks that the master's code spawns.
#[allow(unexpected_cfgs, unused_variables, reason = "Tokio's flag")]
pub fn count_tasks(builder: &mut Builder) {
    #[cfg(tokio_unstable)]
    {
        let is_masters = |task: &tokio::runtime::TaskMeta<'_>| task.spawned_at().file().starts_with("services/master/");
        builder.on_before_task_poll(move |task| is_masters(task).then(begin).unwrap_or_default());
        builder.on_after_task_poll(move |task| is_masters(task).then(end).unwrap_or_default());
    }
}

/// Counts a master's work that runs in another task.
pub async fn count<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let poll = |context: &mut std::task::Context<'_>| {
        begin();
        let polled = work.as_mut().poll(context);
        end();
        polled
    };
    poll_fn(poll).await
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn begin() {
    BEGAN.set(thread_time());
}

fn end() {
    USED.set(USED.get() + (thread_time() - BEGAN.get()));
}
