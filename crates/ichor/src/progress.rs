//! Shows what a command is waiting for: a spinner on a terminal, and a line for each change elsewhere.

use std::cell::RefCell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::output;

pub(crate) struct Progress {
    spinner: ProgressBar,
    last_warning: RefCell<String>,
}

impl Progress {
    pub(crate) fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}");
        let spinner = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        spinner.enable_steady_tick(Duration::from_millis(100));
        Self { spinner, last_warning: RefCell::default() }
    }

    pub(crate) fn report(&self, doing: &str) {
        let (before, doing) = (self.spinner.message(), output::printable(doing));
        if before == doing {
            return;
        }
        if self.spinner.is_hidden() {
            output::note(&doing);
        } else if !before.is_empty() {
            self.spinner.println(format!("  {before}"));
        }
        self.spinner.set_message(doing);
    }

    /// A warning that only repeats the last one is left out.
    pub(crate) fn warn(&self, warning: &str) {
        if self.last_warning.replace(warning.to_owned()) != warning {
            self.spinner.suspend(|| output::note(&format!("warning: {warning}")));
        }
    }

    /// Clears the spinner for as long as something else uses the terminal.
    pub(crate) fn suspend<T>(&self, work: impl FnOnce() -> T) -> T {
        self.spinner.suspend(work)
    }

    /// Returns what was last reported.
    pub(crate) fn stop(self) -> String {
        self.spinner.finish_and_clear();
        self.spinner.message()
    }
}
