//! Talos machine configuration: schema, secrets, generation, patches, validation, diffs and redaction.
