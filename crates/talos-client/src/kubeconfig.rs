//! Unpacking the archive in which a node sends a kubeconfig.

use std::io::Read as _;

use flate2::read::GzDecoder;

use crate::connection::MAX_MESSAGE;
use crate::error::Cause;

pub(crate) fn unpack(archive: &[u8]) -> Result<String, Cause> {
    first_file(archive).ok_or(Cause::Malformed("is not an archive of a whole kubeconfig"))
}

// Talos writes neither padding nor an end marker, so reading past the first file would fail.
fn first_file(archive: &[u8]) -> Option<String> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive).take(MAX_MESSAGE as u64));
    let mut file = archive.entries().ok()?.next()?.ok()?;
    let mut text = String::new();
    file.read_to_string(&mut text).ok()?;
    (!text.is_empty() && text.len() as u64 == file.size()).then_some(text)
}

#[cfg(test)]
mod tests {
    use std::io::Write as _;

    use flate2::write::GzEncoder;

    use super::*;

    fn archive(declared_size: u64, contents: &str) -> Vec<u8> {
        let mut header = tar::Header::new_ustar();
        header.set_path("kubeconfig").unwrap();
        header.set_size(declared_size);
        header.set_cksum();
        let mut gzip = GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(header.as_bytes()).unwrap();
        gzip.write_all(contents.as_bytes()).unwrap();
        gzip.finish().unwrap()
    }

    #[test]
    fn an_archive_without_padding_or_end_marker_is_read() {
        assert_eq!(unpack(&archive(12, "kind: Config")).unwrap(), "kind: Config");
    }

    #[test]
    fn a_partial_kubeconfig_is_an_error() {
        for archive in [archive(13, "kind: Config"), archive(0, ""), b"kind: Config".to_vec(), Vec::new()] {
            assert!(matches!(unpack(&archive), Err(Cause::Malformed(_))));
        }
    }
}
