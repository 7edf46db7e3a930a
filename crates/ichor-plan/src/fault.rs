use std::error::Error;

use crate::report::ObjectName;

/// Something wrong in an object, which only its author can mend.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {message}")]
pub struct Fault {
    pub(crate) object: ObjectName,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Fault {
    pub(crate) fn new(object: &ObjectName, reason: &'static str, message: impl Into<String>) -> Self {
        Self { object: object.clone(), reason, message: message.into() }
    }

    /// A bad value in the object's own `spec`.
    pub(crate) fn in_spec(object: &ObjectName, field: &str, problem: impl std::fmt::Display) -> Self {
        Self::new(object, "InvalidSpec", format!("spec.{field}: {problem}"))
    }
}

/// An error with its causes, on one line.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
