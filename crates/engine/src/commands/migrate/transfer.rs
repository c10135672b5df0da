//! What `MIGRATE` says to the target, and what it makes of the replies.
//!
//! Invariant: no value is sent until the target has accepted the password and the database. So a
//! key never lands in the wrong database, and a server that is sent to itself, and cannot answer,
//! is left no `RESTORE` to run once it has timed out.

use std::io::{self, BufRead, ErrorKind, Read};
use std::time::Duration;

use levee_protocol::{Args, RequestWriter};
use levee_store::Key;

use crate::error::{CommandError, Result};
use crate::host::{Destination, Host, Link};
use crate::keyspace::{Keyspace, Ttl};

const CANNOT_CONNECT: CommandError =
    CommandError::Fixed("IOERR error or timeout connecting to the client");
const CANNOT_WRITE: CommandError =
    CommandError::Fixed("IOERR error or timeout writing to target instance");
const CANNOT_READ: CommandError =
    CommandError::Fixed("IOERR error or timeout reading to target instance");

/// Requests are sent, and their replies read, when there are this many or they are this long. That
/// bounds memory here, and the target never has so much to say that it stops reading.
const WINDOW_KEYS: usize = 512;
const WINDOW_BYTES: usize = 256 * 1024;

const MAX_REPLY_BYTES: u64 = 4096;

/// Where keys are to go, and how.
pub(super) struct Plan<'a> {
    pub(super) host: &'a [u8],
    /// `None` if what was given is no port.
    pub(super) port: Option<u16>,
    pub(super) db: i64,
    pub(super) credentials: Option<Args<'a>>,
    pub(super) timeout: Duration,
    pub(super) replaces: bool,
}

pub(super) struct Transfer<'a, 'k> {
    host: &'a dyn Host,
    plan: &'a Plan<'a>,
    /// Those that are yet to be sent.
    requests: Vec<u8>,
    acknowledged: Vec<Key<'k>>,
    /// The first reason that a key has stayed behind. The others go all the same.
    refusal: Option<CommandError>,
    /// Whether a failure may mean only that the target was closing a link that had been kept.
    may_be_stale: bool,
}

impl<'a, 'k> Transfer<'a, 'k> {
    /// Sends keys, and returns those that the target has taken, even if something has gone wrong.
    pub(super) fn run(
        host: &'a dyn Host,
        plan: &'a Plan<'a>,
        db: &mut Keyspace,
        keys: &[Key<'k>],
    ) -> (Vec<Key<'k>>, Result) {
        let mut transfer = Self {
            host,
            plan,
            requests: Vec::new(),
            acknowledged: Vec::new(),
            refusal: None,
            may_be_stale: false,
        };
        let mut result = transfer.converse(db, keys);
        if result.is_err() && transfer.may_be_stale {
            result = transfer.converse(db, keys);
        }
        (transfer.acknowledged, transfer.refusal.map_or(result, Err))
    }

    fn converse(&mut self, db: &mut Keyspace, keys: &[Key<'k>]) -> Result {
        let mut link = self.connect()?;
        self.may_be_stale = !link.is_new();
        self.greet(&mut *link)?;
        let mut window = Vec::new();
        for &key in keys {
            match self.add_restore(db, key) {
                Ok(()) => window.push(key),
                Err(error) => _ = self.refusal.get_or_insert(error),
            }
            if window.len() == WINDOW_KEYS || self.requests.len() >= WINDOW_BYTES {
                self.exchange(&mut *link, &mut window)?;
            }
        }
        self.exchange(&mut *link, &mut window)?;
        link.keep();
        Ok(())
    }

    fn connect(&self) -> Result<Box<dyn Link + 'a>> {
        let Plan { host, port, db, credentials, timeout, .. } = *self.plan;
        let (Ok(host), Some(port)) = (str::from_utf8(host), port) else {
            return Err(CANNOT_CONNECT);
        };
        let destination =
            Destination { host: host.to_owned(), port, db, logs_in: credentials.is_some() };
        self.host.connect(destination, timeout).map_err(|error| match error.kind() {
            // Redis finds this out only when it writes.
            ErrorKind::ConnectionRefused => CANNOT_WRITE,
            _ => CANNOT_CONNECT,
        })
    }

    fn greet(&mut self, link: &mut dyn Link) -> Result {
        let mut count = 0;
        if let Some(credentials) = self.plan.credentials {
            RequestWriter::new(&mut self.requests, "AUTH").args(credentials);
            count += 1;
        }
        if link.is_new() {
            RequestWriter::new(&mut self.requests, "SELECT").number(self.plan.db);
            count += 1;
        }
        self.send(link)?;
        (0..count).try_for_each(|_| self.read_reply(link)?)
    }

    fn add_restore(&mut self, db: &mut Keyspace, key: Key) -> Result {
        let ttl_ms = match db.ttl(key) {
            // Zero would be for ever.
            Some(Ttl::Until(at_ms)) => at_ms.saturating_sub(self.host.now_ms()).max(1),
            _ => 0,
        };
        let config = db.config();
        let value = db.read_for_write(key).ok_or(CommandError::NoSuchKey)?;
        let payload = crate::persistence::payload(value, config).map_err(CommandError::other)?;
        let mut restore = RequestWriter::new(&mut self.requests, "RESTORE");
        restore.arg(key.bytes).number(ttl_ms).arg(payload);
        if self.plan.replaces {
            restore.arg("REPLACE");
        }
        Ok(())
    }

    /// Sends the requests for some keys, and reads what has become of each.
    fn exchange(&mut self, link: &mut dyn Link, window: &mut Vec<Key<'k>>) -> Result {
        self.send(link)?;
        for key in window.drain(..) {
            match self.read_reply(link)? {
                Ok(()) => self.acknowledged.push(key),
                Err(error) => _ = self.refusal.get_or_insert(error),
            }
        }
        Ok(())
    }

    fn send(&mut self, link: &mut dyn Link) -> Result {
        let sent = link.send(&self.requests);
        self.requests.clear();
        self.requests.shrink_to(2 * WINDOW_BYTES);
        sent.inspect_err(|error| self.note_failure(error)).or(Err(CANNOT_WRITE))
    }

    /// The inner error is the target's. After the outer one the link is of no more use.
    fn read_reply(&mut self, link: &mut dyn Link) -> Result<Result> {
        let mut line = Vec::new();
        let read = link.replies().take(MAX_REPLY_BYTES).read_until(b'\n', &mut line);
        self.may_be_stale &= line.is_empty();
        read.inspect_err(|error| self.note_failure(error)).or(Err(CANNOT_READ))?;
        match line.strip_suffix(b"\r\n") {
            Some(b"+OK") => Ok(Ok(())),
            Some([b'-', message @ ..]) => Ok(Err(refusal(message))),
            _ => Err(CANNOT_READ),
        }
    }

    /// A target that is only slow is not given twice the time.
    fn note_failure(&mut self, error: &io::Error) {
        self.may_be_stale &= !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
    }
}

fn refusal(message: &[u8]) -> CommandError {
    let shown = |&byte: &u8| if byte.is_ascii_control() { b' ' } else { byte };
    let message: Vec<u8> = message.iter().map(shown).collect();
    CommandError::quoting("Target instance replied with error: ", &message, "")
}
