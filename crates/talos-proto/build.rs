//! Compiles `proto/` without `protoc`.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let roots = ["cosi.proto", "machine.proto", "resource.proto", "storage.proto", "upgrade.proto"];
    let files = protox::compile(roots, ["proto"])?;
    tonic_prost_build::configure()
        .codec_path("crate::codec::Frugal")
        .generate_default_stubs(true)
        .compile_fds(files)?;
    Ok(())
}
