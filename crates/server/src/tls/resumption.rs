//! Sessions that a client may resume, which spares both ends a signature.
//!
//! Most clients carry their session as an encrypted ticket, so the server holds nothing for them.
//! The cache is for TLS 1.2 clients that take no tickets.
//!
//! Invariant: a session ends at its timeout, and when the files are loaded again. So an authority
//! that is no longer trusted cannot live on in one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_config::Config;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::server::{
    NoServerSessionStorage, ProducesTickets, ServerSessionMemoryCache, StoresServerSessions,
};

const MAX_SESSIONS: usize = 1 << 20;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub(super) fn configure(offer: &mut ServerConfig, settings: &Config) -> Result<(), rustls::Error> {
    if !settings.tls_session_caching {
        offer.session_storage = Arc::new(NoServerSessionStorage {});
        offer.send_tls13_tickets = 0;
        return Ok(());
    }
    let timeout = settings.tls_session_cache_timeout.unwrap_or(MAX_TIMEOUT).min(MAX_TIMEOUT);
    let clock = Clock { epoch: Instant::now(), timeout };
    let size =
        Some(settings.tls_session_cache_size).filter(|size| (1..MAX_SESSIONS).contains(size));
    let cache = ServerSessionMemoryCache::new(size.unwrap_or(MAX_SESSIONS));
    offer.session_storage = Arc::new(Expiring(cache, clock));
    offer.ticketer = Arc::new(Expiring(Ticketer::new()?, clock));
    offer.send_tls13_tickets = 1;
    Ok(())
}

#[derive(Clone, Copy, Debug)]
struct Clock {
    epoch: Instant,
    timeout: Duration,
}

impl Clock {
    /// `session`, followed by the time at which it ends.
    fn stamp(self, session: &[u8]) -> Vec<u8> {
        let ends = self.epoch.elapsed() + self.timeout;
        [session, &ends.as_millis().to_le_bytes()].concat()
    }

    fn unless_ended(self, stamped: Vec<u8>) -> Option<Vec<u8>> {
        let (session, &ends_ms) = stamped.split_last_chunk()?;
        (self.epoch.elapsed().as_millis() < u128::from_le_bytes(ends_ms)).then(|| session.to_vec())
    }
}

/// A keeper of sessions, made to forget them on time.
#[derive(Debug)]
struct Expiring<T: ?Sized>(Arc<T>, Clock);

impl ProducesTickets for Expiring<dyn ProducesTickets> {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        self.0.lifetime().min(self.1.timeout.as_secs() as u32)
    }

    fn encrypt(&self, session: &[u8]) -> Option<Vec<u8>> {
        self.0.encrypt(&self.1.stamp(session))
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        self.1.unless_ended(self.0.decrypt(ticket)?)
    }
}

impl StoresServerSessions for Expiring<ServerSessionMemoryCache> {
    fn put(&self, id: Vec<u8>, session: Vec<u8>) -> bool {
        self.0.put(id, self.1.stamp(&session))
    }

    fn get(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.1.unless_ended(self.0.get(id)?)
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.1.unless_ended(self.0.take(id)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}
