//! URLs split as Go splits them. The `url` crate would add a slash and drop a default port, which changes the config.

use std::fmt;

/// The parts of a URL; an absent one is empty.
#[derive(Clone, Copy, Default)]
pub(crate) struct Url<'a> {
    pub(crate) scheme: &'a str,
    user: &'a str,
    /// With the port.
    host: &'a str,
    pub(crate) path: &'a str,
    query: &'a str,
    fragment: &'a str,
}

impl<'a> Url<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (scheme, rest) = match rest.split_once(':') {
            Some((scheme, rest)) if !scheme.contains('/') => is_scheme(scheme).then_some((scheme, rest))?,
            _ => ("", rest),
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let url = Self { scheme, user, host, path, query, fragment };
        let is_valid = !text.contains(char::is_control)
            && !authority.contains([' ', '{', '}', '\\', '^', '`', '|'])
            && host.starts_with('[') == host.contains(']')
            && url.port().bytes().all(|b| b.is_ascii_digit());
        is_valid.then_some(url)
    }

    /// The host without port or brackets.
    pub(crate) fn hostname(&self) -> &'a str {
        self.host_and_port().0.trim_matches(['[', ']'])
    }

    pub(crate) fn port(&self) -> &'a str {
        self.host_and_port().1
    }

    /// Whether it has no user, query or fragment.
    pub(crate) fn is_bare(&self) -> bool {
        self.user.is_empty() && self.query.is_empty() && self.fragment.is_empty()
    }

    fn host_and_port(&self) -> (&'a str, &'a str) {
        self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((self.host, ""))
    }

    /// This URL, with the parts that it lacks taken from another.
    pub(crate) fn or(self, other: Self) -> Self {
        // Without a host, as in `name:6443`, the parts do not line up.
        if self.host.is_empty() && !self.scheme.is_empty() {
            return self;
        }
        let pick = |own: &'a str, other: &'a str| if own.is_empty() { other } else { own };
        Self {
            scheme: pick(self.scheme, other.scheme),
            user: pick(self.user, other.user),
            host: pick(self.host, other.host),
            path: pick(self.path, other.path),
            query: pick(self.query, other.query),
            fragment: pick(self.fragment, other.fragment),
        }
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

impl fmt::Display for Url<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = |part: &str, mark| if part.is_empty() { "" } else { mark };
        let Self { scheme, user, host, path, query, fragment } = *self;
        let is_rooted = path.starts_with('/');
        let has_authority =
            !host.is_empty() || !user.is_empty() || path.starts_with("//") || (is_rooted && !scheme.is_empty());
        write!(f, "{}{}", scheme.to_ascii_lowercase(), mark(scheme, ":"))?;
        if has_authority {
            write!(f, "//{user}{}{host}{}", mark(user, "@"), if is_rooted { "" } else { mark(path, "/") })?;
        }
        write!(f, "{path}{}{query}{}{fragment}", mark(query, "?"), mark(fragment, "#"))
    }
}
