//! `machine.install`, whose disk becomes a CEL expression.

use serde_json::Value as Json;

use crate::migrate::{
    draft::{Draft, Stay, stay},
    tree::{entries, get, size_comparison, text},
};

pub(in crate::migrate) fn install(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let is_patch = draft.subject.is_patch;
    // Talos no longer reads the first, and the second is off unless it is set.
    draft.take("machine.install.bootloader");
    if get(&draft.legacy, "machine.install.legacyBIOSSupport") == false {
        draft.take("machine.install.legacyBIOSSupport");
    }
    let uses_uki = draft.take_value("machine.install.grubUseUKICmdline")?;
    let (disk, selector) =
        (draft.take_value("machine.install.disk")?, draft.take_value("machine.install.diskSelector")?);
    if entries(get(&draft.legacy, "machine.install")).next().is_some() {
        // What is left has no successor, which is the reason to give.
        return Ok(());
    }
    if uses_uki == false || (uses_uki.is_null() && !is_patch) {
        return stay("UnattendedInstallConfig implies `grubUseUKICmdline: true`, which is not set here");
    }
    let expression = match disk.as_str() {
        _ if !selector.is_null() => conditions(&selector)?.join(" && "),
        // A JSON string is also a CEL string.
        Some(path) if path.starts_with("/dev/disk/") => format!("{disk} in disk.symlinks"),
        Some(_) => format!("disk.dev_path == {disk}"),
        None if is_patch => {
            draft.note("talosctl, unlike Ichor, clears the disk selector when a patch to this document lacks it");
            return Ok(());
        }
        None => return stay("UnattendedInstallConfig needs a disk, and none is named"),
    };
    if !selector.is_null() && !disk.is_null() {
        draft.note("`disk` is left out: Talos ignores it beside `diskSelector`");
    }
    draft.put("provisioning.diskSelector.match", expression);
    draft.put("provisioning.wipe", false);
    draft.note("`wipe` is written out, because the document wipes the disk by default");
    Ok(())
}

fn conditions(selector: &Json) -> Result<Vec<String>, Stay> {
    let condition = |(key, value): (&String, &Json)| {
        let condition = match (key.as_str(), text(value)) {
            _ if !value.is_string() => None,
            ("size", size) => size_comparison(size).map(|(operator, bytes)| format!("disk.size {operator} {bytes}u")),
            ("uuid" | "wwid" | "model" | "serial" | "modalias", _) => Some(format!("glob({value}, disk.{key})")),
            ("busPath", _) => Some(format!("glob({value}, disk.bus_path)")),
            ("type", "nvme") => Some(r#"disk.transport == "nvme""#.to_owned()),
            ("type", "sd") => Some(r#"disk.transport == "mmc""#.to_owned()),
            ("type", "hdd") => Some("disk.rotational".to_owned()),
            ("type", "ssd") => Some("!disk.rotational".to_owned()),
            _ => None,
        };
        condition.ok_or_else(|| Stay(format!("no CEL expression says what machine.install.diskSelector.{key} says")))
    };
    let implied = [r#"disk.transport != """#, "!disk.readonly", "!disk.cdrom"].map(|it| Ok(it.to_owned()));
    entries(selector).map(condition).chain(implied).collect()
}
