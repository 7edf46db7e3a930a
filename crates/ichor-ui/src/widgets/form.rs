//! Fields, buttons, and the page that asks before something is done.

use maud::{Markup, html};
use serde::Deserialize;

use super::heading;
use crate::page::Page;
use crate::problem::Problem;
use crate::words::sentence;

pub(crate) fn field(label: &str, name: &str, value: &str, hint: &str) -> Markup {
    html! {
        label.field {
            span { (label) }
            input name=(name) value=(value) placeholder=[(!hint.is_empty()).then_some(hint)]
                autocomplete="off" autocapitalize="none" spellcheck="false";
        }
    }
}

pub(crate) fn select(
    label: &str,
    name: &str,
    chosen: &str,
    options: impl IntoIterator<Item = (String, &'static str)>,
) -> Markup {
    html! {
        label.field {
            span { (label) }
            select name=(name) { @for (value, title) in options { option value=(value) selected[value == chosen] { (title) } } }
        }
    }
}

/// One of several, of which one must be taken.
pub(crate) fn choice(name: &str, value: &str, is_chosen: bool, about: Markup) -> Markup {
    html! { label.choice { input type="radio" name=(name) value=(value) checked[is_chosen] required; span { (about) } } }
}

/// `kept` are the other parts of the page's query.
pub(crate) fn search(label: &str, text: &str, kept: &[(&str, &str)]) -> Markup {
    html! {
        form #search role="search" {
            input type="search" name="q" value=(text) aria-label=(label) placeholder=(label) autocomplete="off" spellcheck="false";
            @for (name, value) in kept { @if !value.is_empty() { (hidden(name, value)) } }
        }
    }
}

pub(crate) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

/// A button that acts at once.
pub(crate) fn post(url: &str, label: &str, values: &[(&str, &str)]) -> Markup {
    html! { form method="post" action=(url) { @for (name, value) in values { (hidden(name, value)) } button { (label) } } }
}

pub(crate) fn error(why: Option<&str>) -> Markup {
    html! { @if let Some(why) = why { div.note.bad role="alert" { (sentence(why)) } } }
}

pub(crate) fn name_to_type(name: &str) -> Markup {
    html! {
        label.field {
            span { "To go ahead, type " code { (name) } }
            input name="confirm" data-expects=(name) required autocomplete="off" autocapitalize="none" spellcheck="false";
        }
    }
}

pub(crate) fn check_typed(typed: &str, name: &str) -> Result<(), Problem> {
    let refusal = || Problem::Refused(format!("the name that was typed is not {name}, so nothing was done"));
    (typed.trim() == name).then_some(()).ok_or_else(refusal)
}

/// A page that says what will happen, and takes the answer at its own address.
pub(crate) struct Question<'a> {
    pub(crate) title: &'a str,
    /// The name that must be typed, if the action destroys something.
    pub(crate) to_type: Option<&'a str>,
    /// Stands for all that the answer is about.
    pub(crate) shown: &'a str,
    pub(crate) button: &'a str,
    pub(crate) back: &'a str,
}

impl Question<'_> {
    pub(crate) fn page(&self, consequences: Markup) -> Page {
        self.framed(html! { (consequences) (self.ending()) })
    }

    /// For something that exists only to be asked about, so that saying no must remove it.
    pub(crate) fn page_undone_by(&self, url: &str, consequences: Markup) -> Page {
        self.framed(
            html! { (consequences) (self.ending_with(html! { button formaction=(url) formnovalidate { "Cancel" } })) },
        )
    }

    fn framed(&self, fields: Markup) -> Page {
        let body = html! {
            div.narrow {
                (heading(self.title, html! {}, html! {}))
                form.card.stack method="post" { (fields) }
            }
        };
        Page::still(self.title, body)
    }

    pub(crate) fn ending(&self) -> Markup {
        self.ending_with(html! { a.button href=(self.back) { "Cancel" } })
    }

    fn ending_with(&self, cancel: Markup) -> Markup {
        html! {
            (hidden("shown", self.shown))
            @if let Some(name) = self.to_type { (name_to_type(name)) }
            div.actions {
                button.danger[self.to_type.is_some()].primary[self.to_type.is_none()] { (self.button) }
                (cancel)
            }
        }
    }
}

/// What comes back from a [`Question`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Answer {
    pub(crate) confirm: String,
    pub(crate) shown: String,
}

impl Answer {
    /// Passes if `name` was typed, and what was shown of it is what there is `now`.
    pub(crate) fn check(&self, name: &str, now: &str) -> Result<(), Problem> {
        check_typed(&self.confirm, name)?;
        (self.shown == now).then_some(()).ok_or_else(|| Problem::Outdated(name.to_owned()))
    }
}
