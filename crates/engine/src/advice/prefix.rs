//! Guessing which part of a key is its kind, and which its id.

const MAX_PREFIX_BYTES: usize = 256;
const MAX_NAME_BYTES: usize = 48;

/// What divides a key that has no colon.
const OTHER_SEPARATORS: &[u8] = b"/|._-";

/// The parts before the first that looks like an id, and never the last unless it is the only one.
/// It errs on the long side, since a short prefix could take in keys that are not a cache.
pub(super) fn of(key: &[u8]) -> Option<&[u8]> {
    let separators = if key.contains(&b':') { b":" } else { OTHER_SEPARATORS };
    let (mut len, mut has_word) = (0, false);
    for part in key.split_inclusive(|byte| separators.contains(byte)) {
        if has_word && (len + part.len() == key.len() || is_id(&part[..part.len() - 1])) {
            break;
        }
        len += part.len();
        has_word |= part.iter().any(u8::is_ascii_alphabetic);
    }
    Some(&key[..len]).filter(|it| has_word && it.len() <= MAX_PREFIX_BYTES)
}

fn is_id(part: &[u8]) -> bool {
    let is_version = matches!(part, [b'v' | b'V', b'0'..=b'9'] | [b'v' | b'V', _, b'0'..=b'9']);
    !is_version
        && part.iter().any(|byte| byte.is_ascii_digit() || !byte.is_ascii() || *byte == b'@')
}

/// A name that a namespace of this prefix could have.
pub(crate) fn name_for(prefix: &[u8]) -> String {
    let words = prefix.split(|byte| !byte.is_ascii_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| word.iter().any(u8::is_ascii_alphabetic)));
    words.join(&b'-').into_iter().take(MAX_NAME_BYTES).map(char::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_before_the_id() {
        for (key, prefix, name) in [
            ("product:42", "product:", "product"),
            ("product:red-kettle", "product:", "product"),
            ("user:42:profile", "user:", "user"),
            ("user:zoe@example.com:profile", "user:", "user"),
            (":1:views.page:9f2c", ":1:views.page:", "views-page"),
            ("shop:v2:product:42", "shop:v2:product:", "shop-v2-product"),
            ("s3:object:9f2c", "s3:object:", "s3-object"),
            ("views/products/42-2026", "views/products/", "views-products"),
            ("top_sellers_7", "top_sellers_", "top-sellers"),
            ("user42", "user42", "user42"),
            ("homepage", "homepage", "homepage"),
        ] {
            assert_eq!(of(key.as_bytes()), Some(prefix.as_bytes()), "{key}");
            assert_eq!(name_for(prefix.as_bytes()), name);
        }
        for key in ["", "42", "7:42", &"k".repeat(300)] {
            assert_eq!(of(key.as_bytes()), None, "{key}");
        }
    }
}
