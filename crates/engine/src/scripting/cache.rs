//! The scripts that have been compiled.
//!
//! Invariant: a script that `SCRIPT LOAD` has named stays until a flush. Those that only `EVAL` has
//! brought make way for newer ones, least recently used first.

use std::collections::BTreeMap;

use levee_lua::Kept;
use twox_hash::XxHash3_64;

use super::interpreter::{self, GLOBALS, Interpreter, NO_ROOM};
use super::run::Program;
use super::{Holding, Kind, ScriptFlags, Sha, split_script};
use crate::error::Result;
use crate::stats::{Counter, Counters};

const MAX_EVICTABLE_SCRIPTS: usize = 500;

/// About what a script's entries in the three maps take.
const RECORD_BYTES: usize = 320;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retention {
    UntilEvicted,
    UntilFlushed,
}

pub(crate) struct Scripts {
    /// The part of `script-max-memory` that functions have left.
    pub(super) room_bytes: usize,
    interpreter: Interpreter,
    by_sha: BTreeMap<Sha, Script>,
    /// By a quick hash of the text, which spares `EVAL` a SHA-1. It is only a guess.
    by_text: BTreeMap<u64, Sha>,
    /// By the time of a use that may not be the last, so that a use need not touch it.
    evictable: BTreeMap<u64, Sha>,
    /// Time, counted in uses.
    clock: u64,
    source_bytes: usize,
}

struct Script {
    text: Box<[u8]>,
    flags: Option<ScriptFlags>,
    code: Kept,
    used_at: u64,
    /// Its key in `evictable`.
    queued_at: Option<u64>,
}

impl Default for Scripts {
    fn default() -> Self {
        Self {
            room_bytes: 0,
            interpreter: Interpreter::new(Kind::Script),
            by_sha: BTreeMap::new(),
            by_text: BTreeMap::new(),
            evictable: BTreeMap::new(),
            clock: 0,
            source_bytes: 0,
        }
    }
}

impl Scripts {
    #[inline]
    pub(super) fn holding(&self) -> Holding {
        let (count, interpreter_bytes) = (self.by_sha.len(), self.interpreter.used_bytes());
        Holding { count, interpreter_bytes, source_bytes: self.source_bytes }
    }

    pub(crate) fn contains(&self, sha: &Sha) -> bool {
        self.by_sha.contains_key(sha)
    }

    pub(crate) fn flags(&self, sha: &Sha) -> Option<ScriptFlags> {
        self.by_sha.get(sha)?.flags
    }

    /// A script that is about to be run.
    #[inline]
    pub(crate) fn program<'a>(&'a mut self, sha: &'a Sha) -> Option<Program<'a>> {
        let script = self.by_sha.get_mut(sha)?;
        self.clock += 1;
        script.used_at = self.clock;
        Some(Program {
            interpreter: &mut self.interpreter,
            limit_bytes: self.room_bytes.saturating_sub(self.source_bytes),
            code: &script.code,
            name: sha.as_bytes(),
            flags: script.flags,
        })
    }

    /// Makes sure that a script is here, and gives its name.
    pub(crate) fn load(
        &mut self,
        text: &[u8],
        retention: Retention,
        counters: &Counters,
    ) -> Result<Sha> {
        let hash = XxHash3_64::oneshot(text);
        let sha = match self.by_text.get(&hash) {
            Some(sha) if *self.by_sha[sha].text == *text => *sha,
            _ => Sha::of(text),
        };
        let is_new = !self.contains(&sha);
        if is_new {
            self.compile(sha, text)?;
            self.by_text.insert(hash, sha);
        }
        let is_newly_kept =
            retention == Retention::UntilFlushed && self.by_sha[&sha].queued_at.is_some();
        if is_new || is_newly_kept {
            self.settle(sha, retention, counters)?;
        }
        Ok(sha)
    }

    fn compile(&mut self, sha: Sha, text: &[u8]) -> Result {
        let (flags, code) = split_script(text)?;
        let code = self.interpreter.enter(self.room_bytes, |lua| {
            interpreter::compile(lua, Kind::Script, code, GLOBALS, self.room_bytes)?;
            Ok(lua.keep())
        })?;
        self.clock += 1;
        let (used_at, queued_at) = (self.clock, Some(self.clock));
        self.by_sha.insert(sha, Script { text: text.into(), flags, code, used_at, queued_at });
        self.evictable.insert(used_at, sha);
        self.source_bytes += text.len() + RECORD_BYTES;
        Ok(())
    }

    /// Evicts other scripts until there is room to keep this one, or else drops it. What stays for
    /// good may fill half of the room, and all of them three quarters: the rest is to run in.
    fn settle(&mut self, sha: Sha, retention: Retention, counters: &Counters) -> Result {
        let script = self.by_sha.get_mut(&sha).expect("it has been compiled");
        script.queued_at.take().and_then(|queued_at| self.evictable.remove(&queued_at));
        let (max_bytes, max_others) = match retention {
            Retention::UntilFlushed => (self.room_bytes / 2, MAX_EVICTABLE_SCRIPTS),
            Retention::UntilEvicted => (self.room_bytes / 4 * 3, MAX_EVICTABLE_SCRIPTS - 1),
        };
        self.evict_down_to(max_others, counters);
        while !self.interpreter.fits(max_bytes.saturating_sub(self.source_bytes)) {
            if self.evictable.is_empty() {
                self.remove(sha);
                self.interpreter.collect_garbage();
                return Err(NO_ROOM);
            }
            // Many at a time, since it takes a full collection to see what that has freed.
            self.evict_down_to(self.evictable.len() * 3 / 4, counters);
        }
        if retention == Retention::UntilEvicted {
            self.enqueue(sha);
        }
        Ok(())
    }

    fn enqueue(&mut self, sha: Sha) {
        let script = self.by_sha.get_mut(&sha).expect("it is in the cache");
        script.queued_at = Some(script.used_at);
        self.evictable.insert(script.used_at, sha);
    }

    fn evict_down_to(&mut self, count: usize, counters: &Counters) {
        while self.evictable.len() > count
            && let Some((queued_at, sha)) = self.evictable.pop_first()
        {
            if self.by_sha[&sha].used_at > queued_at {
                self.enqueue(sha);
            } else {
                self.remove(sha);
                counters.add(Counter::EvictedScripts, 1);
            }
        }
    }

    fn remove(&mut self, sha: Sha) {
        let Script { text, code, .. } = self.by_sha.remove(&sha).expect("it is in the cache");
        self.by_text.remove(&XxHash3_64::oneshot(&text));
        self.source_bytes -= text.len() + RECORD_BYTES;
        self.interpreter.release([code]);
    }
}
