//! What the field table says by itself: required fields, control-plane kinds, and what the running Talos knows.

use super::Check;
use crate::{
    Contract,
    cursor::Cursor,
    node::{Node, Value},
    path::Path,
    schema::Type,
};

pub(super) fn check(check: &mut Check<'_>) {
    for (id, body) in check.config.documents.iter() {
        let root = Cursor::root((id, body));
        let Some(kind) = id.spec() else {
            unknown(check, &root);
            continue;
        };
        if kind.since > check.running {
            check.refuse(&root, too_new(kind.since, check.running));
            continue;
        }
        if kind.control_plane_only && !check.is_control_plane() {
            check.refuse(&root, "is allowed only on control planes");
        }
        walk(check, kind.body, body, &Path::Root(&root.path));
    }
}

fn walk(check: &mut Check<'_>, ty: Type, node: &Node, path: &Path<'_>) {
    match ty {
        Type::Struct(fields) => {
            for field in fields.iter().filter(|field| field.required && node.get(field.name).is_none()) {
                check.refuse(&Cursor::lacking(path.key(field.name), node), "is required");
            }
            for (key, value) in node.entries() {
                let path = path.key(key);
                match ty.field(key) {
                    None => unknown(check, &Cursor::holding(path, value)),
                    Some(field) if field.since > check.running => {
                        check.refuse(&Cursor::holding(path, value), too_new(field.since, check.running));
                    }
                    Some(field) => walk(check, field.ty, value, &path),
                }
            }
        }
        Type::Map(values) => node.entries().for_each(|(key, value)| walk(check, *values, value, &path.key(key))),
        Type::List(items) => {
            node.items().iter().enumerate().for_each(|(index, item)| walk(check, *items, item, &path.index(index)));
        }
        Type::Argument if matches!(node.value(), Value::List(_)) && !check.running.has(13) => {
            let message = format!("a list of values {}", too_new(Contract::new(1, 13), check.running));
            check.refuse(&Cursor::holding(*path, node), message);
        }
        _ => {}
    }
}

/// What the table lacks is left to a newer node's dry run.
fn unknown(check: &mut Check<'_>, place: &Cursor<'_>) {
    if check.running <= Contract::LATEST {
        check.refuse(place, format!("is not known to Talos {}", check.running));
    }
}

fn too_new(since: Contract, running: Contract) -> String {
    format!("needs Talos {since} or later, and the machine runs {running}")
}
