//! How other threads reach an event loop.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use levee_config::{Config, Stop};
use mio::{Poll, Token, Waker};
use parking_lot::Mutex;

use crate::listeners::Accepted;

/// The token of the event that says there is mail.
pub(crate) const MAIL: Token = Token(usize::MAX);

pub(crate) enum Letter {
    Accepted(Accepted),
    /// Look at the connection with this token again.
    Wake(usize),
    /// It is time for housekeeping. A loop has no timer of its own to set on every wait.
    Tick,
    /// There may be housekeeping to do, or replies that need be held back no longer.
    Rouse,
    Errands,
    /// The process has been asked to stop, and the setting that this picks says how.
    Signal(fn(&Config) -> Stop),
    Stop,
}

pub(crate) struct Mailbox {
    letters: Mutex<Vec<Letter>>,
    waker: Waker,
    /// How many connections the loop has, counting those still in the mail.
    pub(crate) connections: AtomicUsize,
}

impl Mailbox {
    pub(crate) fn new(poll: &Poll) -> io::Result<Self> {
        let waker = Waker::new(poll.registry(), MAIL)?;
        Ok(Self { letters: Mutex::default(), waker, connections: AtomicUsize::new(0) })
    }

    pub(crate) fn send(&self, letter: Letter) {
        if matches!(letter, Letter::Accepted(..)) {
            self.connections.fetch_add(1, Ordering::Relaxed);
        }
        let mut letters = self.letters.lock();
        letters.push(letter);
        let is_first = letters.len() == 1;
        drop(letters);
        if is_first {
            self.waker.wake().expect("an event descriptor can always be written to");
        }
    }

    pub(crate) fn collect(&self) -> Vec<Letter> {
        std::mem::take(&mut self.letters.lock())
    }
}
