//! libFuzzer's entry, for `cargo xtask fuzz`.

#![no_main]

use std::sync::LazyLock;

use ichor_fuzz::Target;

static TARGET: LazyLock<&Target> =
    LazyLock::new(|| Target::named(&std::env::var("FUZZ_TARGET").unwrap_or_default()).expect("FUZZ_TARGET names one"));

fn prepare_if_asked() {
    if std::env::var_os("FUZZ_PREPARE").is_some() {
        TARGET.prepare().expect("the working folder can be written to");
        std::process::exit(0);
    }
}

libfuzzer_sys::fuzz_target!(init: prepare_if_asked(), |input: &[u8]| {
    TARGET.accepts(input);
});
