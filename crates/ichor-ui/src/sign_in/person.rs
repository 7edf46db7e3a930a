//! From a token's claims to the names that Kubernetes is told.

use serde_json::Value;

use crate::Oidc;

#[derive(Debug, PartialEq)]
pub(crate) struct Person {
    pub(crate) name: String,
    pub(crate) groups: Vec<String>,
}

impl Person {
    pub(super) fn from_claims(claims: &Value, oidc: &Oidc) -> Result<Self, String> {
        let Oidc { username_claim, groups_claim, prefix, .. } = oidc;
        let name =
            claims[username_claim].as_str().ok_or_else(|| format!("the ID token has no claim {username_claim}"))?;
        // Anyone can type in an address. A provider that says nothing of it is trusted, as Kubernetes trusts it.
        if username_claim == "email" && !matches!(claims["email_verified"], Value::Null | Value::Bool(true)) {
            return Err(format!("the provider has not verified the address {name:?}"));
        }
        let groups = match &claims[groups_claim] {
            Value::Null => &[],
            Value::Array(groups) => groups.as_slice(),
            one => std::slice::from_ref(one),
        };
        let group = |group: &Value| {
            prefixed(prefix, group.as_str().ok_or_else(|| format!("the claim {groups_claim} is not a list of names"))?)
        };
        Ok(Self { name: prefixed(prefix, name)?, groups: groups.iter().map(group).collect::<Result<_, _>>()? })
    }
}

fn prefixed(prefix: &str, name: &str) -> Result<String, String> {
    let whole = format!("{prefix}{name}");
    // HTTP drops the space around a header's value, which would make another name of it.
    if name.is_empty() || name.trim() != name || whole.trim() != whole || whole.contains(char::is_control) {
        return Err(format!("{name:?} cannot be a name in Kubernetes"));
    }
    if [name, &whole].iter().any(|it| it.to_lowercase().starts_with("system:")) {
        return Err(format!("{name:?} is refused, since names that begin with system: are Kubernetes's own"));
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn person(prefix: &str, claims: Value) -> Result<Person, String> {
        let oidc = Oidc {
            public_url: "https://ichor.example.com".parse().unwrap(),
            issuer: "https://id.example.com".into(),
            client_id: "ichor".into(),
            client_secret: None,
            scopes: vec![],
            username_claim: "email".into(),
            groups_claim: "groups".into(),
            prefix: prefix.into(),
        };
        Person::from_claims(&claims, &oidc)
    }

    #[test]
    fn names_get_the_prefix_and_one_group_needs_no_list() {
        let expected = Person { name: "oidc:a@example.com".into(), groups: vec!["oidc:on call".into()] };
        assert_eq!(person("oidc:", json!({"email": "a@example.com", "groups": "on call"})), Ok(expected));
    }

    #[test]
    fn no_spelling_reaches_a_system_name() {
        for (prefix, name) in [
            ("", "system:masters"),
            ("", "SYSTEM:masters"),
            ("", " system:masters"),
            ("", "a\r\nImpersonate-Group: system:masters"),
            ("oidc:", "system:masters"),
            ("system:", "masters"),
            ("sys", "tem:masters"),
            (" system", ":masters"),
            ("", ""),
        ] {
            assert!(person(prefix, json!({"email": name})).is_err(), "{prefix}{name}");
            assert!(person(prefix, json!({"email": "a", "groups": ["b", name]})).is_err(), "{prefix}{name}");
        }
    }

    #[test]
    fn an_unverified_address_and_odd_claims_are_refused() {
        for (claims, cause) in [
            (json!({"email": "a", "email_verified": false}), "not verified"),
            (json!({"email": "a", "email_verified": "false"}), "not verified"),
            (json!({"sub": "a"}), "no claim email"),
            (json!({"email": "a", "groups": [1]}), "not a list of names"),
        ] {
            assert!(person("", claims).unwrap_err().contains(cause), "{cause}");
        }
    }
}
