//! What a client has queued since `MULTI`, and the keys that it watches.

use levee_protocol::{Args, Span};
use levee_store::{Key, KeyHash};

use crate::args::{KeyArg, Request};
use crate::command::{Flags, Handler, Target};
use crate::watch::Alarm;

const MAX_SPARE_BYTES: usize = 8 * 1024;

/// Queued commands. Their arguments share a few buffers, however many there are.
#[derive(Default)]
pub(crate) struct Transaction {
    queued: Vec<Queued>,
    bytes: Vec<u8>,
    spans: Vec<Span>,
    keys: Vec<KeyArg>,
    /// Every flag that any of the commands has.
    pub(crate) flags: Flags,
    /// Whether some command does more than work on the keys that it declares.
    pub(crate) reaches_beyond_keys: bool,
    /// Whether a command was refused, so that `EXEC` must be too.
    pub(crate) spoiled: bool,
}

struct Queued {
    target: &'static Target,
    spans: Span,
    keys: Span,
    len_bytes: usize,
}

impl Transaction {
    pub(crate) fn len(&self) -> usize {
        self.queued.len()
    }

    pub(crate) fn argument_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.bytes.len()
            + size_of_val(&*self.queued)
            + size_of_val(&*self.spans)
            + size_of_val(&*self.keys)
    }

    /// Empties it for another use, unless it has grown too large to be worth keeping.
    pub(crate) fn recycled(mut self: Box<Self>) -> Option<Box<Self>> {
        (self.heap_bytes() <= MAX_SPARE_BYTES).then(|| {
            self.queued.clear();
            self.bytes.clear();
            self.spans.clear();
            self.keys.clear();
            (self.flags, self.reaches_beyond_keys, self.spoiled) = Default::default();
            self
        })
    }

    #[inline]
    pub(crate) fn push(&mut self, request: &Request) {
        let (first_span, first_key) = (self.spans.len(), self.keys.len());
        request.args.copy_to(&mut self.bytes, &mut self.spans);
        self.keys.extend_from_slice(request.keys);
        self.queued.push(Queued {
            target: request.target,
            spans: (first_span..self.spans.len()).into(),
            keys: (first_key..self.keys.len()).into(),
            len_bytes: request.len_bytes,
        });
        self.flags = self.flags.union(request.target.command.flags);
        self.reaches_beyond_keys |= !matches!(request.target.command.run, Handler::Keys(_));
    }

    pub(crate) fn requests(&self) -> impl Iterator<Item = Request<'_>> + Clone {
        self.queued.iter().map(|queued| Request {
            target: queued.target,
            args: Args::new(&self.bytes, queued.spans.of(&self.spans)),
            keys: queued.keys.of(&self.keys),
            len_bytes: queued.len_bytes,
            buffer: None,
        })
    }
}

/// The keys that one client watches.
#[derive(Default)]
pub(crate) struct Watches {
    pub(crate) alarm: Alarm,
    keys: Vec<(usize, Box<[u8]>, KeyHash)>,
    heap_bytes: usize,
}

impl Watches {
    /// Roughly what a watch costs here and in its shard, beyond two copies of the key.
    const OVERHEAD_BYTES: usize = 160;

    pub(crate) fn push(&mut self, db: usize, key: Key) {
        self.keys.push((db, key.bytes.into(), key.hash));
        self.heap_bytes += 2 * key.bytes.len() + Self::OVERHEAD_BYTES;
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    pub(crate) fn key_hashes(&self) -> impl Iterator<Item = KeyHash> {
        self.keys.iter().map(|(_, _, hash)| *hash)
    }

    /// Each key, with its database.
    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = (usize, Key<'_>)> + Clone {
        self.keys.iter().map(|(db, bytes, hash)| (*db, Key::new(bytes, *hash)))
    }
}
