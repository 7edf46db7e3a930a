//! A machine's disks and links.

use ichor_api::machine::{Disk, Inventory, SeenLink};
use maud::{Markup, html};

use crate::widgets::state::{Tone, badge};
use crate::widgets::{card, code, table};
use crate::words::bytes;

pub(super) fn cards(Inventory { model, system_disk, disks, links }: &Inventory) -> Markup {
    let disk = |(index, disk): (usize, &Disk)| {
        let path = html! { (code(&disk.dev_path)) @if system_disk.as_ref() == Some(&disk.dev_path) { " " (badge(Tone::Idle, "Talos")) } };
        (format!("disk-{index}"), [path, html! { (bytes(disk.size)) }, html! { (disk.model) }, code(&disk.serial)])
    };
    let link = |(index, link): (usize, &SeenLink)| {
        let state = if link.up { badge(Tone::Good, "Up") } else { badge(Tone::Idle, "Down") };
        (format!("link-{index}"), [code(&link.name), state, code(&link.mac), code(&link.addresses.join(", "))])
    };
    let body = html! {
        @if !model.is_empty() { p { (model) } }
        (table(["Disk", "Size", "Model", "Serial"], disks.iter().enumerate().map(disk)))
        (table(["Link", "State", "MAC", "Addresses"], links.iter().enumerate().map(link)))
    };
    card("Hardware", body)
}
