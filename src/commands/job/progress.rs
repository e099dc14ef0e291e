//! The progress bar of a command that waits for tasks.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rankwise_exec::JobStatus;
use rankwise_report::state_counts;

use crate::output;

/// Returns a bar that draws only on a terminal.
pub fn progress_bar(tasks: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>3} [{bar:24}] {pos}/{len} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(tasks as u64).with_style(style.progress_chars("=> "));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_secs(1));
    }
    bar
}

/// Returns a function that shows each status on `bar`, and warns when the scheduler stops answering.
pub fn status_updater(bar: &ProgressBar) -> impl FnMut(&JobStatus) {
    let mut has_warned = false;
    move |status| {
        let ended = status.tasks.iter().filter(|task| task.outcome.state.is_final()).count();
        bar.set_position(ended as u64);
        bar.set_message(state_counts(&status.tasks));
        if !has_warned && let Some(warning) = &status.scheduler_warning {
            bar.suspend(|| output::note(warning));
        }
        has_warned = status.scheduler_warning.is_some();
    }
}
