//! Disk selectors: the legacy fields, and the part of CEL that selectors are written in.

use serde_json::{Value, json};

use super::Disk;

const MAX_DEPTH: usize = 32;

/// Whether `machine.install.diskSelector` picks the disk.
pub(super) fn matches_legacy(selector: &Value, disk: &Disk) -> bool {
    let holds = |(key, wanted): (&String, &Value)| match (key.as_str(), wanted.as_str().unwrap_or_default()) {
        ("size", "") => wanted.as_u64().is_none_or(|size| size == disk.size),
        (_, "") => true,
        ("size", condition) => has_size(condition, disk.size),
        ("type", "ssd") => !disk.rotational,
        ("type", "hdd") => disk.rotational,
        ("busPath", pattern) => glob(pattern, &disk.bus_path),
        (key, pattern) => field(disk, key).is_some_and(|value| glob(pattern, value.as_str().unwrap_or_default())),
    };
    !disk.cdrom && selector.as_object().is_some_and(|fields| fields.iter().all(holds))
}

/// Whether a CEL expression over `disk` holds.
pub(super) fn evaluate(expression: &str, disk: &Disk) -> Result<bool, String> {
    let mut reader = Reader { rest: expression, disk, depth: 0 };
    let value = reader.any()?;
    if !reader.rest.trim().is_empty() {
        return Err(reader.stuck());
    }
    truth(&value)
}

fn field(disk: &Disk, name: &str) -> Option<Value> {
    Some(match name {
        "dev_path" => json!(disk.path()),
        "size" => json!(disk.size),
        "model" => json!(disk.model),
        "modalias" => json!(disk.modalias),
        "transport" => json!(disk.transport),
        "serial" => json!(disk.serial),
        "wwid" => json!(disk.wwid),
        "uuid" => json!(""),
        "bus_path" => json!(disk.bus_path),
        "symlinks" => json!(disk.symlinks),
        "rotational" => json!(disk.rotational),
        "cdrom" | "readonly" => json!(disk.cdrom),
        _ => return None,
    })
}

fn unit(name: &str) -> Option<u64> {
    let name = name.to_ascii_lowercase();
    let power = "kmgtp".find(name.chars().next()?)? as u32 + 1;
    match name.get(1..)? {
        "b" => Some(1000_u64.pow(power)),
        "ib" => Some(1024_u64.pow(power)),
        _ => None,
    }
}

/// Reads a condition such as `>= 1.5TB`.
fn has_size(condition: &str, size: u64) -> bool {
    let (operator, amount) = condition.split_at(condition.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
    let (number, suffix) = amount.split_at(amount.find(char::is_alphabetic).unwrap_or(amount.len()));
    let Ok(number) = number.trim().parse::<f64>() else { return false };
    compare(operator.trim(), size, (number * unit(suffix.trim()).unwrap_or(1) as f64) as u64)
}

fn compare(operator: &str, left: u64, right: u64) -> bool {
    match operator {
        ">=" => left >= right,
        "<=" => left <= right,
        ">" => left > right,
        "<" => left < right,
        _ => left == right,
    }
}

/// Matches with `*` as the only wildcard.
pub(super) fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, more)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = more.rsplit_once('*').unwrap_or(("", more));
    let inner = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

fn truth(value: &Value) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| "expected a boolean".to_owned())
}

/// Evaluates while it reads, by recursive descent.
struct Reader<'a> {
    rest: &'a str,
    disk: &'a Disk,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn stuck(&self) -> String {
        format!("talos-sim cannot read the expression at {:?}", self.rest.chars().take(20).collect::<String>())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.stuck()) }
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn any(&mut self) -> Result<Value, String> {
        let mut value = self.all()?;
        while self.eat("||") {
            value = json!(truth(&value)? | truth(&self.all()?)?);
        }
        Ok(value)
    }

    fn all(&mut self) -> Result<Value, String> {
        let mut value = self.relation()?;
        while self.eat("&&") {
            value = json!(truth(&value)? & truth(&self.relation()?)?);
        }
        Ok(value)
    }

    fn relation(&mut self) -> Result<Value, String> {
        let left = self.product()?;
        let Some(operator) = ["==", "!=", ">=", "<=", ">", "<", "in"].into_iter().find(|token| self.eat(token)) else {
            return Ok(left);
        };
        let right = self.product()?;
        let same_type = std::mem::discriminant(&left) == std::mem::discriminant(&right);
        match (operator, left.as_u64().zip(right.as_u64()), right.as_array()) {
            ("in", _, Some(items)) => Ok(json!(items.contains(&left))),
            ("==" | "!=", ..) if same_type => Ok(json!((left == right) == (operator == "=="))),
            (">=" | "<=" | ">" | "<", Some((left, right)), _) => Ok(json!(compare(operator, left, right))),
            _ => Err(format!("found no matching overload for {operator}")),
        }
    }

    fn product(&mut self) -> Result<Value, String> {
        let mut value = self.term()?;
        while self.eat("*") {
            let factors = value.as_u64().zip(self.term()?.as_u64());
            value = json!(factors.and_then(|(a, b)| a.checked_mul(b)).ok_or("cannot multiply")?);
        }
        Ok(value)
    }

    fn term(&mut self) -> Result<Value, String> {
        if self.depth == MAX_DEPTH {
            return Err(format!("nested deeper than {MAX_DEPTH}"));
        }
        self.depth += 1;
        let value = if self.eat("!") {
            json!(!truth(&self.term()?)?)
        } else if self.eat("(") {
            self.argument(")")?
        } else if let Some(quote) = ['"', '\''].into_iter().find(|quote| self.eat(&quote.to_string())) {
            json!(self.string(quote).ok_or("malformed string")?)
        } else {
            self.name()?
        };
        self.depth -= 1;
        Ok(value)
    }

    fn argument(&mut self, end: &str) -> Result<Value, String> {
        let value = self.any()?;
        self.expect(end).map(|()| value)
    }

    fn text_argument(&mut self, end: &str) -> Result<String, String> {
        Ok(self.argument(end)?.as_str().ok_or("expected a string")?.to_owned())
    }

    fn name(&mut self) -> Result<Value, String> {
        match self.word() {
            "true" => Ok(json!(true)),
            "false" => Ok(json!(false)),
            "glob" if self.eat("(") => Ok(json!(glob(&self.text_argument(",")?, &self.text_argument(")")?))),
            "disk" if self.eat(".") => {
                let name = self.word();
                let value = field(self.disk, name).ok_or_else(|| format!("undefined field '{name}'"))?;
                let Some(text) = value.as_str().filter(|_| self.eat(".")) else { return Ok(value) };
                let method = self.word();
                self.expect("(")?;
                let part = self.text_argument(")")?;
                match method {
                    "startsWith" => Ok(json!(text.starts_with(&part))),
                    "endsWith" => Ok(json!(text.ends_with(&part))),
                    "contains" => Ok(json!(text.contains(&part))),
                    _ => Err(format!("talos-sim does not know the method {method}")),
                }
            }
            word => (word.trim_end_matches('u').parse().ok().or_else(|| unit(word)).map(Value::from))
                .ok_or_else(|| format!("undeclared reference to '{word}'")),
        }
    }

    /// Reads up to the closing quote.
    fn string(&mut self, quote: char) -> Option<String> {
        fn coded(chars: &mut std::str::Chars<'_>, digits: usize, radix: u32, start: u32) -> Option<char> {
            (0..digits)
                .try_fold(start, |code, _| Some(code * radix + chars.next()?.to_digit(radix)?))
                .and_then(char::from_u32)
        }
        let (mut chars, mut text) = (self.rest.chars(), String::new());
        loop {
            text.push(match chars.next()? {
                end if end == quote => break,
                '\n' => return None,
                '\\' => match chars.next()? {
                    plain @ ('\\' | '"' | '\'' | '`' | '?') => plain,
                    'x' | 'X' => coded(&mut chars, 2, 16, 0)?,
                    'u' => coded(&mut chars, 4, 16, 0)?,
                    'U' => coded(&mut chars, 8, 16, 0)?,
                    first @ '0'..='3' => coded(&mut chars, 2, 8, first.to_digit(8)?)?,
                    // These stand for the control characters 7 to 13.
                    letter => char::from(7 + "abtnvfr".find(letter)? as u8),
                },
                plain => plain,
            });
        }
        self.rest = chars.as_str();
        Some(text)
    }
}
