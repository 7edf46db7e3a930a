//! Bytes to text. The encoding is told from the first bytes, as YAML specifies.

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum EncodingError {
    #[error("line {0} is not UTF-8; save the file as UTF-8")]
    NotUtf8(usize),
    #[error("it begins as UTF-16, but is cut short or goes on in another encoding; save it as UTF-8")]
    BrokenUtf16,
    #[error("it is UTF-32; save it as UTF-8")]
    Utf32,
    #[error("line {0} holds a NUL byte, so it is not text or mixes encodings; save it as UTF-8")]
    Nul(usize),
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<String, EncodingError> {
    let mut text = match bytes.as_slice() {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] | [1..=255, 0, 0, 0, ..] | [0, 0, 0, 1..=255, ..] => {
            return Err(EncodingError::Utf32);
        }
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes)
            .map_err(|error| EncodingError::NotUtf8(line_at(error.as_bytes(), error.utf8_error().valid_up_to())))?,
    };
    // YAML parsers take a NUL for the end of the text, and drop the rest.
    if let Some(offset) = text.find('\0') {
        return Err(EncodingError::Nul(line_at(text.as_bytes(), offset)));
    }
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, EncodingError> {
    let (pairs, []) = bytes.as_chunks() else { return Err(EncodingError::BrokenUtf16) };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().or(Err(EncodingError::BrokenUtf16))
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf8_and_utf16_give_the_same_text_with_or_without_a_mark() {
        let text = "a: é 𝄞\r\n";
        for saved in [text.to_owned(), format!("\u{feff}{text}")] {
            let utf16 = |order: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(order).collect();
            for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), saved.clone().into_bytes()] {
                assert_eq!(decode(bytes).unwrap(), text);
            }
        }
    }

    #[test]
    fn another_encoding_is_refused_by_name_or_line() {
        for (bytes, error) in [
            (&b"a: b\nc: \xe9\n"[..], EncodingError::NotUtf8(2)),
            (b"\xff\xfea\0:", EncodingError::BrokenUtf16),
            (b"\xff\xfe\0\xd8a\0", EncodingError::BrokenUtf16),
            (b"\xff\xfe\0\0a\0\0\0", EncodingError::Utf32),
            (b"a: b\n\nc\0:\0", EncodingError::Nul(3)),
        ] {
            assert_eq!(decode(bytes.to_vec()), Err(error));
        }
    }
}
