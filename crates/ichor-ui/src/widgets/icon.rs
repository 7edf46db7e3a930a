//! Line drawings on a grid of 16, in the colour of the text.

use maud::{Markup, html};

fn drawn(path: &str) -> Markup {
    html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
}

pub(crate) fn theme() -> Markup {
    drawn("M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5zv12.5M8 5h5.4M8 8h6.2M8 11h5.4")
}

pub(crate) fn git() -> Markup {
    drawn("M4.5 2v8.5a1.75 1.75 0 1 0 .01 0M11.5 6a1.75 1.75 0 1 0-.01 0c0 3-3 4-5.5 5")
}

pub(crate) fn outward() -> Markup {
    drawn("M5 11l6-6M6 5h5v5")
}
