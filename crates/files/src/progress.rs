//! Progress on standard error: a bar on a terminal, and elsewhere a line every few seconds.

use std::io::{self, Read, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use tokio::time::Instant;

const LINE_PERIOD: Duration = Duration::from_secs(5);

pub struct Progress {
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Progress {
    /// `total` is in any unit, if it is known.
    pub fn towards(total: Option<u64>) -> Self {
        let template = if total.is_some() { "{wide_bar} {percent}%  {msg}  {eta} left" } else { "{elapsed}  {msg}" };
        let style = ProgressStyle::with_template(template).expect("the templates are constant and valid");
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::stderr());
        Self { bar: bar.with_style(style).with_finish(ProgressFinish::AndClear), last_line: Mutex::new(Instant::now()) }
    }

    /// Advances by each byte that is read from `input`.
    pub fn follow<R: Read>(&self, input: R) -> impl Read + use<R> {
        self.bar.wrap_read(input)
    }

    pub fn advance(&self, amount: u64) {
        self.bar.inc(amount);
    }

    pub fn reach(&self, position: u64) {
        self.bar.set_position(position);
    }

    pub fn update(&self, message: impl FnOnce() -> String) {
        let mut last_line = self.last_line.lock();
        if !self.bar.is_hidden() {
            self.bar.set_message(message());
        } else if last_line.elapsed() >= LINE_PERIOD {
            let share = |total: u64| format!("{}%: ", (self.bar.position() * 100 / total.max(1)).min(100));
            self.say(&(self.bar.length().map(share).unwrap_or_default() + &message()));
            *last_line = Instant::now();
        }
    }

    pub fn say(&self, line: &str) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{line}"));
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
