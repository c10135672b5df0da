//! `get`, `gets`, `gat` and `gats`, whose keys may be on many servers.

use levee_protocol::memcached::{self, MAX_KEY_BYTES};
use levee_protocol::{Args, Span};

use super::{Expected, MAX_LINE_BYTES, write_line};
use crate::exchange::{self, Exchange, Groups, NO_SERVER};
use crate::framing::{Form, value_block};
use crate::pool::Wire;
use crate::replies;

const VALUES: exchange::Expected = exchange::Expected::Memcached(Expected::Text {
    form: Form::Values,
    is_silent: false,
    has_value: false,
});

const END: &[u8] = b"END\r\n";

/// `first` is the position of the first key.
#[inline]
pub(super) fn forward(args: Args, first: usize, to: &mut Exchange) {
    let (verb, keys) = (args.get(0).unwrap_or_default(), args.skip(first));
    // It may have been padded with any number of zeros.
    let time = args.get(1).filter(|_| first == 2).and_then(memcached::number::<i64>);
    let time = time.map(|time| time.to_string());
    let opening = || [verb].into_iter().chain(time.as_deref().map(str::as_bytes));
    let key = |number| keys.get(number).unwrap_or_default();

    if keys.is_empty() {
        return to.replies.answer(END);
    }
    if keys.len() == 1 {
        let Some(server) = to.locate(key(0)) else { return to.fail(VALUES, NO_SERVER) };
        let write = |out: &mut _| write_line(out, opening().chain([key(0)]));
        return to.forward(server, Wire::Text, VALUES, write);
    }
    let Some(mut groups) = Groups::of(keys.iter(), to) else { return to.fail(VALUES, NO_SERVER) };
    if time.is_some() {
        shorten(&mut groups, keys);
    }
    let (mut text, mut spans, order) = (Vec::new(), Vec::new(), groups.order());
    keys.copy_to(&mut text, &mut spans);
    let merge = Merge { text, spans, parts: groups.parts.clone() };
    let place = to.split(groups.servers.len(), replies::Merge::Memcached(merge));
    for (part, numbers) in order.chunk_by(|&a, &b| groups.parts[a] == groups.parts[b]).enumerate() {
        let write =
            |out: &mut _| write_line(out, opening().chain(numbers.iter().map(|&it| key(it))));
        to.forward_part(place.part(part), groups.servers[part], Wire::Text, VALUES, write);
    }
}

/// Divides the parts whose lines would be too long.
fn shorten(groups: &mut Groups, keys: Args) {
    const FULL_BYTES: usize = MAX_LINE_BYTES - MAX_KEY_BYTES - 32;
    // For each server, the part that is being filled and its length.
    let mut open = Vec::from_iter((0..groups.servers.len() as u32).map(|part| (part, 0)));
    for (part, key) in groups.parts.iter_mut().zip(keys.iter()) {
        let filling = &mut open[*part as usize];
        if filling.1 > FULL_BYTES {
            *filling = (groups.servers.len() as u32, 0);
            groups.servers.push(groups.servers[*part as usize]);
        }
        filling.1 += key.len() + 1;
        *part = filling.0;
    }
}

pub(crate) struct Merge {
    /// The keys, and the part that each went in.
    text: Vec<u8>,
    spans: Vec<Span>,
    parts: Vec<u32>,
}

impl Merge {
    /// The values in the order of their keys. Those of a server that has failed are misses, so that
    /// it does not take the other servers' keys with it.
    pub(crate) fn apply(&self, replies: &[Vec<u8>]) -> Vec<u8> {
        if !replies.iter().any(|reply| reply.ends_with(END)) {
            return replies[0].clone();
        }
        let mut merged = Vec::with_capacity(replies.iter().map(Vec::len).sum());
        let mut rests = Vec::from_iter(replies.iter().map(Vec::as_slice));
        for (key, &part) in Args::new(&self.text, &self.spans).iter().zip(&self.parts) {
            let rest = &mut rests[part as usize];
            if let Some([b' ', ..]) =
                rest.strip_prefix(b"VALUE ").and_then(|it| it.strip_prefix(key))
                && let Ok(Some(len)) = value_block(rest, 3)
            {
                merged.extend_from_slice(&rest[..len]);
                *rest = &rest[len..];
            }
        }
        merged.extend_from_slice(END);
        merged
    }
}
