//! The field table: what Talos's Go types say about each field, and what we add to that.
//!
//! It is constant data, so it costs nothing to start. Fields stand in the order in which Talos writes them.
//! `secret`, `bundle`, `immediate` and `impact` hold for everything below the field that has them.

mod cluster;
mod interfaces;
mod kubernetes;
mod machine;
mod network;
mod runtime;
mod storage;
#[cfg(test)]
mod tests;

use crate::{Contract, format::Format, node::Value};

/// What it takes for a change to come into effect, from least to most disruptive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Impact {
    /// Read only when Talos is installed or a volume is first made.
    InstallOnly,
    /// In effect at once.
    Live,
    /// In effect at once, and may cut the machine off.
    Network,
    /// Restarts the Kubernetes API server on a control plane.
    ApiServerRestart,
    /// Needs a reboot, or is not known not to.
    Reboot,
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Bool,
    Int(i64, u64),
    /// Any scalar, as it was spelled.
    Text,
    /// One of some words in any case. The first is the zero value.
    Choice(&'static [&'static str]),
    /// A scalar with a syntax of its own.
    Formatted(Format),
    /// A command-line argument: text, or from Talos 1.13 a list of texts.
    Argument,
    /// Free-form content that Talos passes on.
    Any,
    /// Content of a field or kind that this table lacks.
    Unknown,
    List(&'static Type),
    Map(&'static Type),
    Struct(&'static [Field]),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Merge {
    /// Scalars are overwritten, maps merged and lists appended.
    ByType,
    Replace,
    /// A list whose items merge with the first that agrees in the first of these fields that they have.
    ByKey(&'static [&'static str]),
    /// A list whose items replace the last that agreed in this field before the patch.
    ReplaceByKey(&'static [&'static str]),
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) ty: Type,
    /// Talos tells its zero value from its absence: a pointer in Go.
    pub(crate) optional: bool,
    /// Written even when unset.
    pub(crate) always: bool,
    /// Validation fails without it.
    pub(crate) required: bool,
    pub(crate) merge: Merge,
    pub(crate) secret: bool,
    /// Comes from the secrets bundle; of a list, the first item does.
    pub(crate) bundle: bool,
    /// On the list of legacy fields that Talos up to 1.13 changes without a reboot.
    pub(crate) immediate: bool,
    pub(crate) since: Contract,
    pub(crate) impact: Option<Impact>,
}

/// A kind of document. `apiVersion`, `kind` and `name` are not among its fields.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub(crate) name: &'static str,
    pub(crate) body: Type,
    pub(crate) since: Contract,
    pub(crate) impact: Impact,
    pub(crate) named: bool,
    /// The order of the documents of this kind matters.
    pub(crate) ordered: bool,
    pub(crate) control_plane_only: bool,
    /// Kinds in one namespace cannot use the same name.
    pub(crate) namespace: Option<&'static str>,
}

pub(crate) const API_VERSION: &str = "v1alpha1";

/// The document with `machine` and `cluster`, which has no `kind` in Talos.
pub(crate) static LEGACY: Kind = single(
    "Config",
    0,
    Impact::Reboot,
    &[
        plain("version", Type::Text).always(),
        flag("debug").live(),
        flag("persist"),
        optional("machine", Type::Struct(machine::FIELDS)).always().required(),
        optional("cluster", Type::Struct(cluster::FIELDS)).always().required().immediate(),
    ],
);

/// Every kind but the legacy one.
pub(crate) fn kinds() -> impl Iterator<Item = &'static Kind> {
    [kubernetes::KINDS, network::KINDS, runtime::KINDS, storage::KINDS].into_iter().flatten()
}

impl Type {
    pub(crate) fn fields(&self) -> &'static [Field] {
        match self {
            Self::Struct(fields) => fields,
            _ => &[],
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&'static Field> {
        self.fields().iter().find(|field| field.name == name)
    }

    /// The type of the value under a key.
    pub(crate) fn child(&self, key: &str) -> Self {
        match self {
            Self::Map(value) => **value,
            Self::Any => Self::Any,
            _ => self.field(key).map_or(Self::Unknown, |field| field.ty),
        }
    }

    /// The type of a list's items.
    pub(crate) fn item(&self) -> Self {
        match self {
            Self::List(item) => **item,
            Self::Argument => Self::Text,
            Self::Any => Self::Any,
            _ => Self::Unknown,
        }
    }
}

impl Field {
    /// Whether Talos cannot tell this value from no value.
    pub(crate) fn is_unset(&self, value: &Value) -> bool {
        !self.optional
            && match (self.ty, value) {
                (Type::Choice(choices), Value::Text(text)) => choices.first() == Some(&&**text),
                (Type::Formatted(format), Value::Text(text)) => format.zero() == &**text,
                _ => value.is_zero(),
            }
    }

    const fn always(self) -> Self {
        Self { always: true, ..self }
    }

    const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    const fn merge(self, merge: Merge) -> Self {
        Self { merge, ..self }
    }

    const fn replaced(self) -> Self {
        self.merge(Merge::Replace)
    }

    const fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    const fn bundle(self) -> Self {
        Self { bundle: true, ..self }
    }

    const fn immediate(self) -> Self {
        Self { immediate: true, ..self }
    }

    const fn since(self, minor: u32) -> Self {
        Self { since: Contract::new(1, minor), ..self }
    }

    const fn impact(self, impact: Impact) -> Self {
        Self { impact: Some(impact), ..self }
    }

    /// In effect at once, on every version.
    const fn live(self) -> Self {
        self.impact(Impact::Live).immediate()
    }
}

impl Kind {
    const fn ordered(self) -> Self {
        Self { ordered: true, ..self }
    }

    const fn control_plane_only(self) -> Self {
        Self { control_plane_only: true, ..self }
    }

    const fn namespace(self, namespace: &'static str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }
}

/// A type together with what it inherits from the fields above it.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) ty: Type,
    pub(crate) merge: Merge,
    pub(crate) secret: bool,
    pub(crate) bundle: bool,
    pub(crate) immediate: bool,
    pub(crate) impact: Impact,
}

impl Place {
    /// The top of a document; `None` for a kind that the table lacks.
    pub(crate) fn root(kind: Option<&Kind>) -> Self {
        Self {
            ty: kind.map_or(Type::Unknown, |kind| kind.body),
            merge: Merge::ByType,
            secret: false,
            bundle: false,
            // The rule for rebooting looks at the legacy document alone.
            immediate: kind.is_none_or(|kind| kind.name != LEGACY.name),
            impact: kind.map_or(Impact::Reboot, |kind| kind.impact),
        }
    }

    pub(crate) fn child(self, key: &str) -> Self {
        if let Some(field) = self.ty.field(key) {
            return Self {
                ty: field.ty,
                merge: field.merge,
                secret: self.secret || field.secret,
                bundle: self.bundle || field.bundle,
                immediate: self.immediate || field.immediate,
                impact: field.impact.unwrap_or(self.impact),
            };
        }
        match self.ty.child(key) {
            // Nothing says that an unknown field is harmless.
            Type::Unknown => Self {
                ty: Type::Unknown,
                secret: self.secret || sounds_secret(key),
                impact: Impact::Reboot,
                ..self.item()
            },
            Type::Any if key == "env" => Self { ty: Type::Any, secret: true, ..self.item() },
            ty => Self { ty, secret: self.secret || sounds_secret(key), ..self.item() },
        }
    }

    /// Nothing says that an unknown field is fit to be shown.
    pub(crate) fn is_hidden(self) -> bool {
        self.secret || matches!(self.ty, Type::Unknown)
    }

    pub(crate) fn item(self) -> Self {
        Self { ty: self.ty.item(), merge: Merge::ByType, ..self }
    }
}

/// Judges keys that users choose, in arguments and free-form content.
pub(crate) fn sounds_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["secret", "password", "passphrase", "token", "authorization", "apikey", "api-key", "api_key"]
        .iter()
        .any(|word| key.ends_with(word))
}

const fn plain(name: &'static str, ty: Type) -> Field {
    Field {
        name,
        ty,
        optional: false,
        always: false,
        required: false,
        merge: Merge::ByType,
        secret: false,
        bundle: false,
        immediate: false,
        since: Contract::new(1, 0),
        impact: None,
    }
}

const fn optional(name: &'static str, ty: Type) -> Field {
    Field { optional: true, ..plain(name, ty) }
}

/// An optional boolean.
const fn flag(name: &'static str) -> Field {
    optional(name, Type::Bool)
}

const fn text(name: &'static str) -> Field {
    plain(name, Type::Text)
}

const fn texts(name: &'static str) -> Field {
    plain(name, Type::List(&Type::Text))
}

const fn single(name: &'static str, since: u32, impact: Impact, fields: &'static [Field]) -> Kind {
    Kind {
        name,
        body: Type::Struct(fields),
        since: Contract::new(1, since),
        impact,
        named: false,
        ordered: false,
        control_plane_only: false,
        namespace: None,
    }
}

const fn named(name: &'static str, since: u32, impact: Impact, fields: &'static [Field]) -> Kind {
    Kind { named: true, ..single(name, since, impact, fields) }
}

/// The vocabulary of the table's files.
mod terms {
    pub(super) use super::{
        Field,
        Impact::{ApiServerRestart, InstallOnly, Live, Network, Reboot},
        Kind,
        Merge::{ByKey, ReplaceByKey},
        Type::{self, Bool, Choice, Formatted, List, Map, Struct, Text},
        flag, named, optional, plain, single, text, texts,
    };
    pub(super) use crate::format::Format;

    pub(super) const INT: Type = Type::Int(i64::MIN, i64::MAX as u64);
    pub(super) const I32: Type = Type::Int(i32::MIN as i64, i32::MAX as u64);
    pub(super) const U8: Type = Type::Int(0, u8::MAX as u64);
    pub(super) const U16: Type = Type::Int(0, u16::MAX as u64);
    pub(super) const U32: Type = Type::Int(0, u32::MAX as u64);
    pub(super) const U64: Type = Type::Int(0, u64::MAX);
    pub(super) const ADDRESS: Type = Formatted(Format::Address);
    pub(super) const BASE64: Type = Formatted(Format::Base64);
    pub(super) const DURATION: Type = Formatted(Format::Duration);
    pub(super) const PREFIX: Type = Formatted(Format::Prefix);
    pub(super) const URL: Type = Formatted(Format::Url);
    pub(super) const FREE_FORM: Type = Map(&Type::Any);
    pub(super) const TEXT_MAP: Type = Map(&Text);

    pub(super) const ENV: Field = plain("env", TEXT_MAP).secret();
    pub(super) const EXTRA_ARGS: Field = plain("extraArgs", Map(&Type::Argument));
    pub(super) const RESOURCES: Type = Struct(&[plain("requests", FREE_FORM), plain("limits", FREE_FORM)]);
    /// A volume or disk selector: one CEL expression.
    pub(super) const SELECTOR: Type = Struct(&[text("match")]);
    pub(super) const BASE64_KEY: Field = plain("key", BASE64).always().secret();
    pub(super) const BASE64_CERTIFICATES: Type = List(&Struct(&[plain("crt", BASE64).always()]));
    pub(super) const PEM_PAIR: Type = Struct(&[text("cert").required(), text("key").required().secret()]);
    pub(super) const REGISTRY_CREDENTIALS: &[Field] =
        &[text("username"), text("password").secret(), text("auth").secret(), text("identityToken").secret()];
    pub(super) const HOST_DNS: Type =
        Struct(&[flag("enabled"), flag("forwardKubeDNSToHost"), flag("resolveMemberNames")]);

    /// A certificate and its key in the legacy document. A patch that gives one of them clears the other.
    pub(super) const fn base64_pair(name: &'static str) -> Field {
        const PAIR: Type = Struct(&[plain("crt", BASE64).always(), BASE64_KEY]);
        optional(name, PAIR).replaced()
    }
}
