//! CEL health checks: whether one is well formed, and whether objects satisfy it.

mod compile;
mod cost;
pub mod selector;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use cel::{Context, ExecutionError};
use ichor_api::strategy::HealthCheck;
use serde_json::Value;

use self::compile::{Program, compile};
use self::cost::{MATCHES, Meter};
use self::selector::is_word;

/// The parser takes about 100 KiB for each level of nesting when it is not optimised.
const STACK: usize = 64 << 20;

const BUDGET_PER_OBJECT: usize = 1_000_000;
const BUDGET_PER_CHECK: usize = 50_000_000;

/// Returns the first check that can never be evaluated, and why.
pub(crate) fn validate(checks: &[HealthCheck]) -> Result<(), (usize, String)> {
    checks.iter().enumerate().try_for_each(|(index, check)| Judge::new(check).map(drop).map_err(|why| (index, why)))
}

/// Judges the objects that one check selects, a page at a time. Its calls block, for a bounded time.
///
/// Its errors say why the check does not pass. They quote no value of an object, which may be a Secret.
pub struct Judge {
    check: HealthCheck,
    program: Arc<Program>,
    selector: Option<String>,
    budget: usize,
    has_seen_any: bool,
}

impl Judge {
    /// Fails if the check is not well formed.
    pub fn new(check: &HealthCheck) -> Result<Self, String> {
        let program = compile(&check.expr).map_err(|why| format!("expr: {why}"))?;
        let selector = selector::of(check).map_err(|why| format!("labelSelector: {why}"))?;
        let judge = Self { check: check.clone(), program, selector, budget: BUDGET_PER_CHECK, has_seen_any: false };
        let timeout = check.timeout.as_deref().map(crate::window::duration).transpose();

        // These three become part of a URL.
        let is_segment = |name: &str| {
            name != "." && name != ".." && name.chars().all(|it| it.is_ascii_graphic() && !"/?#%\\\"<>`".contains(it))
        };
        let flaw = if !check.api_version.splitn(2, '/').all(|part| is_word(part, 253)) {
            "apiVersion: expected a version or a group and version, such as v1 or apps/v1"
        } else if judge.namespace().is_some_and(|namespace| !is_word(namespace, 63)) {
            "namespace: no namespace can have this name"
        } else if judge.name().is_some_and(|name| !is_segment(name)) {
            "name: no object can have this name"
        } else if judge.name().is_some() && judge.selector.is_some() {
            "give name or labelSelector, not both"
        } else if timeout.map_err(|why| format!("timeout: {why}"))?.is_some_and(|timeout| timeout.is_zero()) {
            "timeout: it must be more than zero"
        } else {
            return Ok(judge);
        };
        Err(flaw.into())
    }

    /// The one object to read, if the check names one.
    pub fn name(&self) -> Option<&str> {
        self.check.name.as_deref().filter(|name| !name.is_empty())
    }

    /// The namespace to look in, if not all.
    pub fn namespace(&self) -> Option<&str> {
        self.check.namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    /// The label selector to list with.
    pub fn selector(&self) -> Option<&str> {
        self.selector.as_deref()
    }

    /// Fails at the first object that does not satisfy the expression.
    pub fn examine(&mut self, objects: &[Value]) -> Result<(), String> {
        self.has_seen_any |= !objects.is_empty();
        on_large_stack(|| {
            let (mut context, meter) = (Context::default(), Meter::default());
            meter.install(&mut context).map_err(|error| error.to_string())?;
            objects.iter().try_for_each(|object| {
                self.evaluate(object, &context, &meter).map_err(|why| {
                    let text = |field: &str| object["metadata"][field].as_str();
                    format!("{}: {why}", self.title(text("namespace"), text("name").unwrap_or_default()))
                })
            })
        })?
    }

    /// Once every object has been examined, fails if there had to be one and there was none.
    pub fn conclude(self) -> Result<(), String> {
        match (self.name(), self.selector()) {
            _ if self.has_seen_any => Ok(()),
            (Some(name), _) => Err(format!("{} does not exist", self.title(self.namespace(), name))),
            (None, Some(selector)) => Err(format!("no {} matches the selector {selector:?}", self.check.kind)),
            (None, None) => Ok(()),
        }
    }

    fn evaluate(&mut self, object: &Value, context: &Context, meter: &Meter) -> Result<(), String> {
        let mut fields: HashMap<_, _> = object.as_object().into_iter().flatten().map(field).collect();
        // The items of a list of a built-in kind come without these.
        fields.entry("apiVersion".into()).or_insert_with(|| self.check.api_version.as_str().into());
        fields.entry("kind".into()).or_insert_with(|| self.check.kind.as_str().into());
        let status = fields.get("status").filter(|status| matches!(status, cel::Value::Map(_))).cloned();
        let mut scope = context.new_inner_scope();
        scope.add_variable_from_value("status", status.unwrap_or_else(|| HashMap::<String, bool>::new().into()));
        scope.add_variable_from_value("object", fields);

        let allowance = self.budget.min(BUDGET_PER_OBJECT);
        meter.fill(allowance);
        let result = cel::Value::resolve_val(&self.program.tree, &scope);
        let Some(left) = meter.left() else {
            let whom = if allowance < BUDGET_PER_OBJECT { "all objects together" } else { "one object" };
            return Err(format!("the expression costs more than is allowed for {whom}"));
        };
        self.budget -= allowance - left;

        let result = result.map_err(|error| self.explain(&error))?;
        match result.downcast_ref::<cel::common::types::CelBool>().map(|it| *it.inner()) {
            Some(true) => Ok(()),
            Some(false) => Err("the expression is false".into()),
            None => Err(format!("the result is of type {}, not a boolean", result.get_type().name())),
        }
    }

    /// The interpreter's own messages quote values.
    fn explain(&self, error: &ExecutionError) -> String {
        use ExecutionError as E;
        match error {
            E::NoSuchKey(key) if self.program.words.contains(key.as_str()) => format!("the field {key} is missing"),
            E::NoSuchKey(_) => "a key that the expression computes is missing".into(),
            E::NoSuchOverload(overload) => {
                let name = overload.function().trim_matches(['_', '@']);
                format!("{name} does not apply to {}", overload.argument_types().join(" and "))
            }
            E::UnsupportedBinaryOperator(name, left, right) => {
                format!("{name} does not apply to {} and {}", left.type_of(), right.type_of())
            }
            E::IndexOutOfBounds(_) => "an index is out of range".into(),
            E::DivisionByZero(_) | E::RemainderByZero(_) => "it divides by zero".into(),
            E::Overflow(..) => "a number overflows".into(),
            E::FunctionError { function, .. } if function == MATCHES => {
                "a regular expression is invalid or too large".into()
            }
            E::FunctionError { function, .. } => format!("{function} cannot take the value that it is given"),
            _ => "a value is not of the type that the expression needs".into(),
        }
    }

    fn title(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{} {}{name}", self.check.kind, namespace.map(|it| format!("{it}/")).unwrap_or_default())
    }
}

fn field((name, value): (&String, &Value)) -> (String, cel::Value) {
    (name.clone(), convert(value))
}

/// The crate's own conversion makes a `uint` of a whole number, which cannot be added to a literal.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields.iter().map(field).collect::<HashMap<_, _>>().into(),
    }
}

/// Also keeps a panic in the interpreter from the caller.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("cel".into()).stack_size(STACK).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("starting a thread for the expression: {error}"))?;
        thread.join().map_err(|_| "the CEL interpreter failed on the expression".into())
    })
}
