//! From an expression's text to a tree that refers to nothing unknown and pays for its work.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::parser::Parser;

use super::cost::{BYTES_PER_UNIT, MATCHES, OPERAND, RANGE};
use super::on_large_stack;

const LONGEST: usize = 4096;
const DEEPEST: u16 = 32;
const REMEMBERED: usize = 1024;

const VARIABLES: [&str; 2] = ["object", "status"];
const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
const FUNCTIONS: &str = "bool bytes double duration dyn int matches size string timestamp type uint";
const METHODS: &str = "contains endsWith matches size startsWith getDate getDayOfMonth getDayOfWeek getDayOfYear \
                       getFullYear getHours getMilliseconds getMinutes getMonth getSeconds";

pub(super) struct Program {
    pub(super) tree: IdedExpr,
    /// The fields and strings that the expression spells out, which a message may therefore quote.
    pub(super) words: BTreeSet<String>,
}

/// Every turn asks again, and parsing takes a thread and milliseconds, so results are remembered.
pub(super) fn compile(text: &str) -> Result<Arc<Program>, String> {
    static KNOWN: Mutex<BTreeMap<String, Result<Arc<Program>, String>>> = Mutex::new(BTreeMap::new());
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);

    if text.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes"));
    } else if let Some(result) = known().get(text) {
        return result.clone();
    }
    let result = on_large_stack(|| translate(text).map(Arc::new))?;
    let mut known = known();
    if known.len() >= REMEMBERED {
        known.clear();
    }
    known.insert(text.into(), result.clone());
    result
}

fn translate(text: &str) -> Result<Program, String> {
    let parser = Parser::new().max_recursion_depth(DEEPEST).error_recovery_limit(1);
    let mut tree = parser.parse(text).map_err(|failure| {
        if failure
            .errors
            .iter()
            .any(|error| format!("{} {:?}", error.msg, error.source).to_lowercase().contains("recursion limit"))
        {
            return format!("it nests more than {DEEPEST} deep");
        }
        let first = failure.errors.iter().find(|error| error.pos.0 > 0).or(failure.errors.first());
        first.map_or_else(String::new, |it| format!("line {}, column {}: {}", it.pos.0, it.pos.1, it.msg))
    })?;
    let mut walk = Walk { scope: VARIABLES.map(String::from).into(), words: BTreeSet::new() };
    walk.visit(&mut tree)?;
    Ok(Program { tree, words: walk.words })
}

struct Walk {
    scope: Vec<String>,
    words: BTreeSet<String>,
}

impl Walk {
    /// Returns the steps that evaluating `node` takes, its loops' rounds aside.
    fn visit(&mut self, node: &mut IdedExpr) -> Result<usize, String> {
        let within = match &mut node.expr {
            Expr::Ident(name) if self.scope.contains(name) || TYPES.contains(&name.as_str()) => {
                name.len() / BYTES_PER_UNIT
            }
            Expr::Ident(name) => return Err(format!("{name} is not declared: the variables are object and status")),
            Expr::Literal(literal) => {
                if let LiteralValue::String(text) = literal {
                    self.words.insert(text.inner().into());
                }
                0
            }
            Expr::Select(select) => {
                self.words.insert(select.field.clone());
                self.visit(&mut select.operand)? + select.field.len() / BYTES_PER_UNIT
            }
            Expr::Call(call) => self.visit_call(call)?,
            Expr::List(list) => list.elements.iter_mut().map(|it| self.visit_operand(it)).sum::<Result<_, _>>()?,
            Expr::Map(map) => {
                let mut steps = 0;
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { return Err("a map has a field".into()) };
                    steps += self.visit_operand(&mut entry.key)? + self.visit_operand(&mut entry.value)?;
                }
                steps
            }
            Expr::Comprehension(it) => {
                let (once, outer) =
                    (self.visit(&mut it.iter_range)? + self.visit(&mut it.accu_init)?, self.scope.len());
                self.scope.extend([it.iter_var.clone(), it.accu_var.clone()]);
                let round = self.visit(&mut it.loop_cond)? + self.visit(&mut it.loop_step)?;
                let result = self.visit(&mut it.result)?;
                self.scope.truncate(outer);
                let round = i64::try_from(round + it.iter_var.len() / BYTES_PER_UNIT).unwrap_or(i64::MAX);
                let round = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(round.into())) };
                it.iter_range = call_of(RANGE, vec![round, mem::take(&mut it.iter_range)]);
                once + result
            }
            Expr::Struct(_) | Expr::Unspecified => return Err("there are no message types".into()),
        };
        Ok(1 + within)
    }

    fn visit_call(&mut self, call: &mut CallExpr) -> Result<usize, String> {
        let name = call.func_name.as_str();
        let is_operator = name.starts_with(['@', '!', '-']) || name.starts_with('_') && name.contains(is_symbol);
        let known = if call.target.is_some() { METHODS } else { FUNCTIONS };
        if !is_operator && !known.split(' ').any(|known| known == name) {
            return Err(format!("standard CEL has no function {name} that is called this way"));
        }
        // These only look at their first so many operands, or hand one on as it is.
        let free = match name {
            operators::CONDITIONAL | operators::LOGICAL_AND | operators::LOGICAL_OR => 3,
            operators::INDEX | operators::LOGICAL_NOT | operators::NOT_STRICTLY_FALSE => 1,
            _ => 0,
        };
        if name == "matches" {
            call.func_name = MATCHES.into();
            call.args.splice(..0, call.target.take().map(|target| *target));
        }
        let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args).enumerate();
        operands.map(|(place, it)| if place < free { self.visit(it) } else { self.visit_operand(it) }).sum()
    }

    fn visit_operand(&mut self, node: &mut IdedExpr) -> Result<usize, String> {
        let steps = self.visit(node)?;
        // A list's elements pay for themselves. The interpreter appends to a loop's result without copying it, as long
        // as it finds the two in the shape that the macro gave them.
        let is_paid =
            matches!(&node.expr, Expr::List(_)) || matches!(&node.expr, Expr::Ident(it) if it.starts_with('@'));
        if !is_paid {
            *node = call_of(OPERAND, vec![mem::take(node)]);
        }
        Ok(steps)
    }
}

fn is_symbol(character: char) -> bool {
    character != '_' && character.is_ascii_punctuation()
}

fn call_of(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: function.into(), target: None, args }) }
}
