//! The proxy finds the same replies in any bytes from a server, whether they arrive whole or
//! trickle in.
#![no_main]

use levee_proxy::framing::{Form, Framer};

const FORMS: [Form; 6] =
    [Form::Resp, Form::Line, Form::Values, Form::Meta, Form::Fenced, Form::Binary];

/// Where each reply ends, and whether what follows them is malformed.
fn frame(stream: &[u8], form: Form, step: usize) -> (Vec<usize>, bool) {
    let (mut framer, mut ends, mut start, mut arrived) = (Framer::default(), Vec::new(), 0, 0);
    loop {
        match framer.reply_len(form, &stream[start..arrived]) {
            Ok(Some(len)) => {
                assert!(len > 0 && start + len <= arrived);
                start += len;
                ends.push(start);
            }
            Ok(None) if arrived < stream.len() => arrived += step.min(stream.len() - arrived),
            found => return (ends, found.is_err()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [form, step, stream @ ..] = data else { return };
    let form = FORMS[usize::from(*form) % FORMS.len()];
    assert_eq!(frame(stream, form, usize::MAX), frame(stream, form, usize::from(*step) + 1));
});
