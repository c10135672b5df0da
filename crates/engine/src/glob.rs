//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and backslash escapes.

/// Whether all of `text` matches. Only the latest `*` is ever retried, so no pattern can take
/// more than the product of the two lengths.
pub(crate) fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    if text.is_empty() {
        return matches!(pattern, b"" | b"*");
    }
    let mut retry = None;
    while let [byte, rest @ ..] = text {
        if let [b'*', after @ ..] = pattern {
            if after.is_empty() {
                return true;
            }
            (pattern, retry) = (after, Some((after, rest)));
        } else if let Some(after) = match_one(pattern, *byte) {
            (pattern, text) = (after, rest);
        } else if let Some((after_star, later)) = retry {
            (pattern, text) = (after_star, later);
            retry = later.get(1..).map(|later| (after_star, later));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Whether `name`, which is in lower case, matches in any case.
pub(crate) fn matches_name(pattern: &[u8], name: &str) -> bool {
    matches(&pattern.to_ascii_lowercase(), name.as_bytes())
}

/// The pattern after its first element, if that matches `byte`.
#[inline]
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (listed, rest) = match_class(class, byte);
            (!listed, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// Whether a class lists `byte`, and the pattern after it. One that is never closed ends with
/// the pattern.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut listed = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (listed, class),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [b']', rest @ ..] => return (listed, rest),
            [low, b'-', high, rest @ ..] => (low, high, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        // Redis compares these as C's signed characters.
        let [low, high, byte] = [*low, *high, byte].map(u8::cast_signed);
        listed |= (low.min(high)..=low.max(high)).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_matches_what_it_should() {
        for (pattern, matching, other) in [
            ("user:*:name", "user:1:2:name", "user:1:names"),
            ("*a*b", "xaab", "xaba"),
            ("h?llo**", "hello", "hllo"),
            ("[a-c][^x]", "by", "bx"),
            ("[c-a]", "b", "d"),
            (r"\*[\]]", "*]", "a]"),
            ("[ab", "b", "bb"),
            ("a\\", "a\\", "a"),
        ] {
            assert!(matches(pattern.as_bytes(), matching.as_bytes()), "{pattern} {matching}");
            assert!(!matches(pattern.as_bytes(), other.as_bytes()), "{pattern} {other}");
        }
    }

    #[test]
    fn many_stars_do_not_backtrack_exponentially() {
        assert!(!matches(("a*".repeat(500) + "b").as_bytes(), &[b'a'; 5000]));
    }
}
