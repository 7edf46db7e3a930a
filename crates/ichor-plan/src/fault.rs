use std::error::Error;

use talos_config::Position;

use crate::report::ObjectName;

/// Something wrong in an object, which only its author can mend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The object.
    pub object: ObjectName,
    /// The field of the object (`spec.role`) or of the Talos config (`machine.ca`) at fault. It may be empty.
    pub path: String,
    /// What is wrong there. It quotes no secret.
    pub problem: String,
    /// Where in the text of a patch.
    pub position: Option<Position>,
    pub(crate) reason: &'static str,
}

impl Fault {
    pub(crate) fn new(object: &ObjectName, reason: &'static str, problem: impl Into<String>) -> Self {
        Self { object: object.clone(), path: String::new(), problem: problem.into(), position: None, reason }
    }

    pub(crate) fn at(self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self }
    }

    /// A bad value in the object's own `spec`.
    pub(crate) fn in_spec(object: &ObjectName, field: &str, problem: impl std::fmt::Display) -> Self {
        Self::new(object, "InvalidSpec", problem.to_string()).at(&format!("spec.{field}"))
    }

    /// A patch that could not be read or applied.
    pub(crate) fn of_patch(object: &ObjectName, reason: &'static str, error: &talos_config::Error) -> Self {
        let (whole, position) = (error.to_string(), error.position());
        let problem = whole.strip_prefix(&format!("{}: ", error.path())).unwrap_or(&whole);
        let problem = position.and_then(|it| problem.strip_suffix(&format!(" ({it})"))).unwrap_or(problem);
        Self { position, ..Self::new(object, reason, problem).at(error.path()) }
    }

    /// The path and the problem.
    pub fn message(&self) -> String {
        if self.path.is_empty() { self.problem.clone() } else { format!("{}: {}", self.path, self.problem) }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.object, self.message())?;
        self.position.iter().try_for_each(|position| write!(formatter, " ({position})"))
    }
}

impl Error for Fault {}

/// An error with its causes, on one line.
pub fn with_causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
