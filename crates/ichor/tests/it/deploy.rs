use crate::ichor;

#[test]
fn the_kustomize_base_is_what_install_applies() {
    let is_current = ichor("install --print").stdout == include_bytes!("../../../../deploy/base/api.yaml");
    assert!(is_current, "run: cargo run -p ichor -- install --print > deploy/base/api.yaml");
}
