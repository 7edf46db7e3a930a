//! A bound on the work and memory of an evaluation, which the `cel` crate lacks.
//!
//! Compiling wraps each operand in a call that charges for its size before anything copies or compares it, and each
//! loop's range in one that pays for all its rounds in advance. So an error that CEL absorbs buys no further work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cel::common::types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelMapKey, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext};
use regex::{Regex, RegexBuilder};

/// The functions that compiling adds. No expression can spell their names.
pub(super) const OPERAND: &str = "@operand";
pub(super) const RANGE: &str = "@range";
pub(super) const MATCHES: &str = "@matches";

/// A unit pays for one step, one value, or this much text.
pub(super) const BYTES_PER_UNIT: usize = 16;

const LONGEST_PATTERN: usize = 1024;
/// The sizes that a compiled pattern is tried at. Matching takes up to the size times the text's length.
const PATTERN_SIZES: [usize; 3] = [4 << 10, 64 << 10, 1 << 20];
const PATTERNS_KEPT: usize = 16;

type Outcome<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;
type Function = Box<dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Meter(Arc<Mutex<Account>>);

#[derive(Default)]
struct Account {
    /// Nothing once it is overdrawn.
    left: Option<usize>,
    patterns: HashMap<String, (Regex, usize)>,
}

impl Meter {
    pub(super) fn install(&self, context: &mut Context) -> Result<(), cel::DeclarationError> {
        let (operands, patterns, ranges) = (self.clone(), self.clone(), self.clone());
        let functions: [(_, Function); 3] = [
            (OPERAND, Box::new(move |call| operands.account().operand(call))),
            (RANGE, Box::new(move |call| ranges.account().range(call))),
            (MATCHES, Box::new(move |call| patterns.account().matches(call))),
        ];
        functions.into_iter().try_for_each(|(name, function)| context.add_function(name, function))
    }

    pub(super) fn fill(&self, units: usize) {
        self.account().left = Some(units);
    }

    pub(super) fn left(&self) -> Option<usize> {
        self.account().left
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Account {
    fn charge(&mut self, units: impl FnOnce() -> usize) -> Result<(), ExecutionError> {
        self.left = self.left.and_then(|left| left.checked_sub(units()));
        self.left.map(drop).ok_or_else(|| ExecutionError::function_error(OPERAND, "over budget"))
    }

    fn operand<'a, 'v>(&mut self, call: &mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> {
        let value = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
        self.charge(|| weight(value.as_ref()))?;
        Ok(value)
    }

    fn range<'a, 'v>(&mut self, call: &mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> {
        let [steps, range] = call.args.as_slice() else { return Err(ExecutionError::MissingArgumentOrTarget) };
        let steps = steps.downcast_ref::<CelInt>().map_or(0, |steps| *steps.inner());
        self.charge(|| {
            let rounds = range.as_sizer().map_or(0, |range| *range.size().inner());
            usize::try_from(rounds.saturating_mul(steps)).unwrap_or(usize::MAX)
        })?;
        self.operand(call)
    }

    fn matches<'a, 'v>(&mut self, call: &mut FunctionContext<'a, 'v>) -> Outcome<'a, 'v> {
        let texts: Option<Vec<_>> = call.args.iter().map(|it| it.downcast_ref::<CelString>()).collect();
        let Some([text, pattern]) = texts.as_deref() else {
            let types = call.args.iter().map(|it| it.get_type().name().to_owned());
            return Err(ExecutionError::no_such_overload("matches", types.collect()));
        };
        let (regex, size) = self.compile(pattern.inner())?;
        self.charge(|| text.len().saturating_mul(size >> 10))?;
        Ok(CowVal::owned(CelBool::from(regex.is_match(text.inner()))))
    }

    fn compile(&mut self, pattern: &str) -> Result<(Regex, usize), ExecutionError> {
        if let Some(known) = self.patterns.get(pattern) {
            return Ok(known.clone());
        }
        for size in PATTERN_SIZES.into_iter().filter(|_| pattern.len() <= LONGEST_PATTERN) {
            self.charge(|| size / BYTES_PER_UNIT + 200 * pattern.len())?;
            match RegexBuilder::new(pattern).size_limit(size).build() {
                Ok(regex) => {
                    if self.patterns.len() >= PATTERNS_KEPT {
                        self.patterns.clear();
                    }
                    self.patterns.insert(pattern.into(), (regex.clone(), size));
                    return Ok((regex, size));
                }
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(_) => break,
            }
        }
        Err(ExecutionError::function_error(MATCHES, "bad pattern"))
    }
}

fn weight(value: &dyn Val) -> usize {
    let key_weight = |key: &CelMapKey| weight(key.inner());
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text.len() / BYTES_PER_UNIT
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.len() / BYTES_PER_UNIT
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| key_weight(key) + weight(item.as_ref())).sum()
    } else {
        0
    }
}
