//! Lists what the field table lacks against Talos's `config.schema.json`. `cargo xtask schema-check` runs it.

mod gaps;

use std::{env, fs, path::Path, process::ExitCode};

fn main() -> ExitCode {
    let file = env::args_os().nth(1).ok_or_else(|| "give the path of a config.schema.json".to_owned());
    match file.and_then(|file| check(Path::new(&file))) {
        Ok(gaps) => {
            gaps.missing.iter().for_each(|line| println!("missing: {line}"));
            println!("{} fields checked, {} missing", gaps.fields, gaps.missing.len());
            ExitCode::from(u8::from(!gaps.missing.is_empty()))
        }
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}

fn check(file: &Path) -> Result<gaps::Gaps, String> {
    let name = file.display();
    let text = fs::read_to_string(file).map_err(|error| format!("reading {name}: {error}"))?;
    let gaps = gaps::find(&serde_json::from_str(&text).map_err(|error| format!("{name} is not JSON: {error}"))?);
    if gaps.fields == 0 && gaps.missing.is_empty() {
        return Err(format!("{name} describes no document, so it is not Talos's config.schema.json"));
    }
    Ok(gaps)
}
