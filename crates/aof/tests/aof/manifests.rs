//! Reading and writing manifests.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use levee_aof::{MAX_MANIFEST_BYTES, Manifest, ManifestError, ManifestProblem, Part};

use crate::files::saved;

fn part(name: &str, sequence: u64) -> Part {
    Part { name: name.into(), sequence }
}

#[test]
fn comments_quotes_and_unknown_keys_are_understood() {
    let text = "# A comment\nseq 7 TYPE b File \"a b\\x21\"\r\nfile old seq 1 type h\n\
                file 'c' seq 3 type i startoffset 0 endoffset 9\nfile d seq 5 type i\n";
    let manifest = Manifest::parse(text.as_bytes()).unwrap();
    assert!(manifest.parts().eq(&[part("a b!", 7), part("c", 3), part("d", 5)]));
    assert_eq!(manifest.history, [part("old", 1)]);
}

#[test]
fn a_fault_is_given_with_its_line() {
    use ManifestProblem::*;
    let long = format!("#{}\n", " ".repeat(MAX_MANIFEST_BYTES));
    for (last_line, problem) in [
        ("file c seq 3 type i", Unfinished),
        ("\n", Malformed),
        ("file c seq 3\n", Malformed),
        ("file c seq 3 type i more\n", Malformed),
        ("file \"c seq 3 type i\n", Malformed),
        ("file c seq 3 type x\n", Malformed),
        ("file ../c seq 3 type i\n", Name),
        ("file \"\\x2fc\" seq 3 type h\n", Name),
        ("file c\\d seq 3 type i\n", Name),
        ("file .. seq 3 type i\n", Name),
        ("file \"\" seq 3 type i\n", Name),
        ("file \"c\\x00\" seq 3 type i\n", Name),
        ("file a seq 1 type h\n", RepeatedName),
        ("file c seq 0 type i\n", Sequence),
        ("file c seq 99999999999999999999 type i\n", Sequence),
        ("file c seq 2 type i\n", OutOfOrder),
        ("file c seq 3 type b\n", SecondBase),
        (&long, TooLong),
    ] {
        let text = format!("file a seq 1 type b\nfile b seq 2 type i\n{last_line}");
        assert_eq!(Manifest::parse(text.as_bytes()), Err(ManifestError { line: 3, problem }));
    }
    for text in ["", "# Nothing\n", "file a seq 1 type h\n"] {
        let error = ManifestError { line: 1, problem: Empty };
        assert_eq!(Manifest::parse(text.as_bytes()), Err(error));
    }
}

#[test]
fn files_are_named_and_listed_as_redis_does() {
    let mut manifest = Manifest::default();
    for _ in 0..2 {
        manifest.base = Some(manifest.next_base("appendonly.aof"));
        manifest.increments = vec![manifest.next_increment("appendonly.aof")];
    }
    assert_eq!(manifest.to_text().as_bytes(), saved("redis-7.4/appendonly.aof.manifest"));
}

#[test]
fn a_new_file_never_takes_a_listed_name() {
    let manifest = Manifest { history: vec![part("a.1.incr.aof", 1)], ..Manifest::default() };
    assert_eq!(manifest.next_increment("a"), part("a.2.incr.aof", 2));
}

#[test]
fn any_plain_name_is_read_back() {
    for byte in (1..=u8::MAX).filter(|byte| !b"/\\".contains(byte)) {
        let name = OsString::from_vec(vec![byte, b'a', byte]);
        let manifest = Manifest { base: Some(Part { name, sequence: 1 }), ..Manifest::default() };
        assert_eq!(Manifest::parse(manifest.to_text().as_bytes()), Ok(manifest));
    }
}
