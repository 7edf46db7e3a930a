//! Shows what a command is waiting for: a spinner and bars on a terminal, and a line for each change elsewhere.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::output;

pub(crate) struct Progress {
    screen: MultiProgress,
    spinner: ProgressBar,
    bars: RefCell<BTreeMap<String, ProgressBar>>,
    last_warning: RefCell<String>,
}

/// One machine that is being worked on.
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) percent: u64,
    pub(crate) doing: String,
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    bar.set_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

impl Progress {
    pub(crate) fn start() -> Self {
        let screen = MultiProgress::new();
        let spinner = styled(screen.add(ProgressBar::new_spinner()), "{spinner} {wide_msg} {elapsed}");
        Self { screen, spinner, bars: RefCell::default(), last_warning: RefCell::default() }
    }

    pub(crate) fn report(&self, doing: &str) {
        let (before, doing) = (self.spinner.message(), output::printable(doing));
        if before == doing {
            return;
        }
        if self.screen.is_hidden() {
            output::note(&doing);
        } else if !before.is_empty() {
            self.spinner.println(format!("  {before}"));
        }
        self.spinner.set_message(doing);
    }

    /// Shows these rows under what was last reported, in place of the earlier ones.
    pub(crate) fn show_rows(&self, rows: Vec<Row>) {
        let mut earlier = self.bars.take();
        for Row { name, percent, doing } in rows {
            let bar = earlier.remove(&name).unwrap_or_else(|| {
                let bar = self.screen.add(ProgressBar::new(100).with_prefix(output::printable(&name)));
                styled(bar, "    {prefix} [{bar:20}] {wide_msg} {elapsed}")
            });
            let doing = output::printable(&doing).replace('\n', " ");
            if self.screen.is_hidden() && bar.message() != doing {
                output::note(&format!("  {name}: {doing}"));
            }
            bar.set_position(percent);
            bar.set_message(doing);
            self.bars.borrow_mut().insert(name, bar);
        }
        earlier.values().for_each(ProgressBar::finish_and_clear);
    }

    /// A warning that only repeats the last one is left out.
    pub(crate) fn warn(&self, warning: &str) {
        if self.last_warning.replace(warning.to_owned()) != warning {
            self.suspend(|| output::note(&format!("warning: {warning}")));
        }
    }

    /// Clears the spinner and bars for as long as something else uses the terminal.
    pub(crate) fn suspend<T>(&self, work: impl FnOnce() -> T) -> T {
        self.screen.suspend(work)
    }

    /// Returns what was last reported, with the rows under it.
    pub(crate) fn stop(self) -> String {
        let rows: String =
            self.bars.borrow().iter().map(|(name, bar)| format!("; {name}: {}", bar.message())).collect();
        self.show_rows(vec![]);
        self.spinner.finish_and_clear();
        self.spinner.message() + &rows
    }
}
