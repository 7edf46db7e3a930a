//! Random patches, made from the field table.

use serde_json::{Value as Json, json};

use crate::{
    Config, Contract,
    format::Format,
    schema::{API_VERSION, Field, Kind, LEGACY, Merge, Type, kinds},
};

/// Few, so that patches meet. Those without quotes are text only to a reader who knows the field.
const TEXTS: &[&str] = &["a", "b", "c", "'a'", "''", "1.10", "010", "true", "off", "'x: y'", r#""l1\nl2\n""#, "é"];
const QUOTED_TEXTS: &[&str] = &["'a'", "'b'", "''", "'1.10'", "'off'", "'x: y'"];
const KEYS: &[&str] = &["a", "b", "example.com/c"];
const FREE_SCALARS: &[&str] = &["a", "b", "''", "0", "7", "0x10", "1.5", "2.0", "true", "false", "'7'", "null"];
const WRONG_VALUES: &[&str] = &["[[a]]", "{noSuchKey: [{}]}"];

/// Words of a choice that are younger than their field, and fields that came with a patch release.
const LATE_WORDS: &[(&str, u32)] =
    &[("virtiofs", 13), ("external", 13), ("swapi", 13), ("btrfs", 14), ("strictCgroupClassOrdering", 13)];

/// A kind of document, and the names of the fields that lead to one of its fields.
pub(super) type Target = (&'static Kind, Vec<&'static str>);

/// Every field that a release knows.
pub(super) fn targets(talos: Contract) -> Vec<Target> {
    fn below(ty: Type, (kind, path): &Target, talos: Contract, all: &mut Vec<Target>) {
        if let Type::List(inner) | Type::Map(inner) = ty {
            return below(*inner, &(*kind, path.clone()), talos, all);
        }
        for field in ty.fields().iter().filter(|field| is_drawn(field, talos)) {
            let target = (*kind, [path, &[field.name][..]].concat());
            below(field.ty, &target, talos, all);
            all.push(target);
        }
    }
    let mut all = Vec::new();
    for kind in kinds().chain([&LEGACY]).filter(|kind| kind.since <= talos) {
        below(kind.body, &(kind, Vec::new()), talos, &mut all);
    }
    all
}

fn is_drawn(field: &Field, talos: Contract) -> bool {
    field.since <= talos && field.name != "version" && is_known(field.name, talos)
}

fn is_known(word: &str, talos: Contract) -> bool {
    LATE_WORDS.iter().all(|(late, since)| *late != word || talos.has(*since))
}

pub(super) struct Draw {
    state: u64,
    talos: Contract,
    /// Values pass through JSON, as in an RFC 6902 patch, and so hold no directive and keep no spelling.
    is_json: bool,
}

/// The text of a patch, and the kind and name of each of its documents.
#[derive(Default)]
pub(super) struct Drawn {
    pub(super) text: String,
    pub(super) documents: Vec<DrawnDocument>,
}

pub(super) struct DrawnDocument {
    pub(super) kind: &'static str,
    pub(super) name: Option<&'static str>,
    pub(super) deletes: bool,
}

impl Draw {
    pub(super) fn new(seed: u64, talos: Contract) -> Self {
        Self { state: seed, talos, is_json: false }
    }

    /// SplitMix64, so that a seed means the same stack for as long as the table does.
    pub(super) fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    pub(super) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub(super) fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    fn word(&mut self, choices: &[&str]) -> String {
        (*self.pick(choices)).to_owned()
    }

    fn several(&mut self, mut one: impl FnMut(&mut Self) -> String) -> Vec<String> {
        (0..*self.pick(&[0, 1, 1, 1, 2, 2, 3])).map(|_| one(self)).collect()
    }

    /// Documents to merge, which set most of the targets and some of their neighbours.
    pub(super) fn strategic(&mut self, targets: &[&Target]) -> Drawn {
        self.is_json = false;
        let mut drawn = Drawn::default();
        for (kind, _) in targets {
            let name = kind.named.then(|| *self.pick(&["a", "a", "a", "b"]));
            let is_repeat = drawn.documents.iter().any(|other| (other.kind, other.name) == (kind.name, name));
            if (is_repeat && !self.one_in(60)) || self.one_in(6) {
                continue;
            }
            let paths: Vec<_> =
                targets.iter().filter(|(of, _)| of.name == kind.name).map(|(_, path)| &path[..]).collect();
            let mut entries = self.fields(kind.body, &paths, &[]);
            if kind.name != LEGACY.name {
                if self.one_in(25) {
                    entries = vec!["$patch: delete".to_owned()];
                }
                let header = [format!("apiVersion: {API_VERSION}"), format!("kind: {}", kind.name)];
                entries.splice(0..0, header.into_iter().chain(name.map(|name| format!("name: {name}"))));
            }
            let text = entries.join("\n");
            drawn.documents.push(DrawnDocument { kind: kind.name, name, deletes: text.contains("$patch") });
            drawn.text += &format!("---\n{text}\n");
        }
        drawn
    }

    /// RFC 6902 operations on places that the legacy document has, or could have.
    pub(super) fn operations(&mut self, config: &Config) -> Drawn {
        self.is_json = true;
        let document = config.document(LEGACY.name, None).unwrap();
        let operations = (0..=self.below(2)).map(|_| {
            let (path, ty) = self.pointer(&document);
            let rest = match *self.pick(&["add", "add", "add", "replace", "replace", "remove", "test", "copy", "move"])
            {
                "remove" => "op: remove".to_owned(),
                "test" => format!("op: test, value: {}", document.pointer(&path).unwrap_or(&json!("a"))),
                op @ ("copy" | "move") => format!("op: {op}, from: '{}'", self.pointer(&document).0),
                op => format!("op: {op}, value: {}", self.value(ty, &[], &[])),
            };
            format!("- {{path: '{path}', {rest}}}\n")
        });
        Drawn { text: operations.collect(), documents: Vec::new() }
    }

    fn pointer(&mut self, document: &Json) -> (String, Type) {
        let mut path = self.word(&["/machine", "/cluster"]);
        let mut ty = LEGACY.body.child(&path[1..]);
        loop {
            let step = match document.pointer(&path) {
                Some(Json::Array(items)) => {
                    ty = ty.item();
                    if self.one_in(3) { "-".to_owned() } else { self.below(items.len() + 1).to_string() }
                }
                Some(Json::Object(entries)) => {
                    let known = ty.fields().iter().filter(|field| is_drawn(field, self.talos)).map(|field| field.name);
                    let free = KEYS.iter().copied().filter(|_| !matches!(ty, Type::Struct(_)));
                    let keys: Vec<_> = entries.keys().map(String::as_str).chain(known).chain(free).collect();
                    if keys.is_empty() {
                        return (path, ty);
                    }
                    let key = *self.pick(&keys);
                    ty = ty.child(key);
                    key.replace('/', "~1")
                }
                _ => return (path, ty),
            };
            path = format!("{path}/{step}");
            if self.one_in(4) {
                return (path, ty);
            }
        }
    }

    fn fields(&mut self, ty: Type, paths: &[&[&str]], keys: &[&str]) -> Vec<String> {
        let mut entries = Vec::new();
        for field in ty.fields() {
            let onward: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&[field.name])).collect();
            let is_key = keys.contains(&field.name);
            let is_wanted = match () {
                () if is_key => self.one_in(keys.len()) || self.one_in(2),
                () if !onward.is_empty() => !self.one_in(12),
                () => self.one_in(ty.fields().len() / 2 + 2),
            };
            if is_wanted && is_drawn(field, self.talos) {
                let value = match field.ty {
                    Type::Text if is_key => self.word(&["a", "b"]),
                    Type::Int(..) if is_key => self.word(&["1", "2"]),
                    _ => self.field(field, &onward),
                };
                entries.push(format!("{}: {value}", field.name));
            }
        }
        entries
    }

    fn field(&mut self, field: &Field, paths: &[&[&str]]) -> String {
        let keys = match field.merge {
            Merge::ByKey(keys) | Merge::ReplaceByKey(keys) => keys,
            Merge::ByType | Merge::Replace => &[],
        };
        match (self.below(200), field.ty) {
            (0, _) => self.word(WRONG_VALUES),
            (1..6, _) => "null".to_owned(),
            (6..16, _) if !self.is_json => "{$patch: delete}".to_owned(),
            (_, Type::Text) if is_cel(field.name) => self.word(expressions(field.name)),
            (_, Type::Text) if field.name == "type" && paths.is_empty() => self.word(&["ssd", "worker"]),
            (_, ty) => self.value(ty, paths, keys),
        }
    }

    fn value(&mut self, ty: Type, paths: &[&[&str]], keys: &[&str]) -> String {
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        let map = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
        match ty {
            Type::Bool if self.is_json => self.word(&["true", "false"]),
            Type::Bool => self.word(&["true", "false", "true", "false", "yes", "'off'"]),
            Type::Int(_, max) if self.one_in(30) => self.word(&["-1", "'7'", &max.min(1 << 32).to_string(), "65536"]),
            Type::Int(..) => self.word(&["0", "1", "7", "0x10", "0o17", "200"]),
            Type::Argument if self.talos.has(13) && self.one_in(3) => self.value(Type::List(&Type::Text), &[], &[]),
            Type::Text | Type::Argument => self.word(if self.is_json { QUOTED_TEXTS } else { TEXTS }),
            Type::Choice(words) => {
                let words: Vec<_> = words.iter().copied().filter(|word| is_known(word, self.talos)).collect();
                format!("'{}'", self.pick(&words))
            }
            Type::Formatted(format) => self.word(spellings(format)),
            Type::Any | Type::Unknown => match self.below(7) {
                0 => self.value(Type::List(&Type::Any), &[], &[]),
                1 => self.value(Type::Map(&Type::Any), &[], &[]),
                _ => self.word(FREE_SCALARS),
            },
            Type::List(item) => list(self.several(|draw| draw.item(*item, paths, keys))),
            Type::Map(values) => {
                let keys: Vec<_> = KEYS.iter().filter(|_| self.one_in(2)).collect();
                let entry = |key| match self.below(30) {
                    0 | 1 if !self.is_json => format!("{key}: {{$patch: delete}}"),
                    _ => format!("{key}: {}", self.value(*values, paths, &[])),
                };
                map(keys.into_iter().map(entry).collect())
            }
            Type::Struct(_) => map(self.fields(ty, paths, keys)),
        }
    }

    fn item(&mut self, ty: Type, paths: &[&[&str]], keys: &[&str]) -> String {
        match ty.fields().iter().find(|field| matches!(field.ty, Type::Text)) {
            Some(field) if !self.is_json && self.one_in(6) => {
                format!("{{{}: {}, $patch: delete}}", field.name, self.pick(&["a", "b"]))
            }
            _ => self.value(ty, paths, keys),
        }
    }
}

/// Talos parses these as it reads them.
pub(super) fn is_cel(field: &str) -> bool {
    field == "match" || field.ends_with("Expression")
}

fn expressions(field: &str) -> &'static [&'static str] {
    if field == "cgroupRankingExpression" { &["'1.5'", "'2.5'"] } else { &["'true'", "'1 < 2'"] }
}

fn spellings(format: Format) -> &'static [&'static str] {
    match format {
        Format::Address => &["192.0.2.1", "192.0.2.2", "'2001:DB8:0::1'"],
        Format::AddressAndPort => &["'192.0.2.1:7'", "'[2001:db8::1]:8'"],
        Format::Base64 => &["YQ==", "YmM=", "''"],
        Format::Duration => &["90s", "1h30m", "1500ms", "0s"],
        Format::FileMode => &["0o644", "0600", "420", "0"],
        Format::HexBytes => &["'02:00:00:00:00:01'", "'02:00:00:00:00:AB'"],
        Format::Manifest => &["a", r#""\nb: c\n""#, "''"],
        Format::PartitionSize => &["1GiB", "25 GB", "1000000000", "0"],
        Format::PortRange => &["80", "8000-8080", "5-5"],
        Format::Prefix => &["192.0.2.0/24", "192.0.2.9/28", "'2001:DB8::/64'"],
        Format::RoutingTable => &["main", "local", "'7'", "unspec"],
        Format::Size => &["1GiB", "25 GB", "'1000'"],
        Format::SizeCondition => &["'>= 1TB'", "4GB"],
        Format::SizeOrShare => &["2GiB", "30GB", "50%"],
        Format::Url => &["'https://a.example:6443/p'", "'https://b.example'", "'tcp://u:v@c.example:5?q=1'"],
    }
}
