//! One origin: its connections, and the limits that spare it.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use levee_engine::origin::Failure;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};

use crate::address::{self, Address, Protocol};
use crate::breaker::Breaker;
use crate::connection::{Connection, Found, TakeId};
use crate::fault::{Fault, Kind, Result};
use crate::http::Headers;
use crate::supplier::Supplier;
use crate::tls::Tls;

/// After this a connection is replaced, so that a change of address or of schema is noticed.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(300);

pub(crate) const KEYS_QUERY_TIMEOUT: Duration = Duration::from_secs(600);

/// The log has at most one failed load for each such span.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// Warming takes at most one in this many of `max-loads`.
const WARMING_SHARE: usize = 4;

const SIGNS_PER_TIMEOUT: u32 = 5;

pub(crate) struct Origin {
    pub(crate) options: levee_config::Origin,
    pub(crate) address: Address,
    pub(crate) tls: Tls,
    pub(crate) headers: Headers,
    /// A query needs one of these, and one that nobody is waiting for needs one of the next first.
    pub(crate) slots: Semaphore,
    pub(crate) warming_slots: Semaphore,
    /// How many of those there are.
    pub(crate) warming_lanes: usize,
    /// Loads that readers have asked for, whether running or queued.
    pub(crate) pending: AtomicUsize,
    pub(crate) breaker: Mutex<Breaker>,
    /// Whether every change to the followed tables is being seen.
    pub(crate) is_followed: watch::Sender<bool>,
    /// Raised when a connection has reached another server than the feed's.
    pub(crate) has_moved: Notify,
    followed_identity: Mutex<Option<String>>,
    /// Advances when all connections are to be replaced.
    generation: AtomicU64,
    idle: Mutex<Vec<Pooled>>,
    logged_at: Mutex<Option<Instant>>,
}

struct Pooled {
    connection: Connection,
    generation: u64,
    opened: Instant,
}

impl Origin {
    pub(crate) fn new(options: &levee_config::Origin) -> Result<Self, String> {
        let url = address::expand(options.url.as_bytes())?;
        let address = Address::parse(&url, options.ca_file.clone())?;
        if address.protocol != Protocol::Http && !options.headers.is_empty() {
            return Err("'header' is for HTTP".into());
        }
        let warming_lanes = options.max_loads.div_ceil(WARMING_SHARE);
        Ok(Self {
            tls: Tls::new(&address)?,
            headers: Headers::new(&address, &options.headers)?,
            address,
            slots: Semaphore::new(options.max_loads),
            warming_slots: Semaphore::new(warming_lanes),
            warming_lanes,
            pending: AtomicUsize::new(0),
            breaker: Mutex::default(),
            is_followed: watch::Sender::new(false),
            has_moved: Notify::new(),
            followed_identity: Mutex::default(),
            generation: AtomicU64::new(0),
            idle: Mutex::default(),
            logged_at: Mutex::default(),
            options: options.clone(),
        })
    }

    /// How often its feed is asked for a sign of life.
    pub(crate) fn sign_interval(&self) -> Duration {
        self.options.feed_timeout / SIGNS_PER_TIMEOUT
    }

    /// From now on, loads are to come from the server that the feed is on.
    pub(crate) fn follow(&self, identity: &str) {
        *self.followed_identity.lock() = Some(identity.to_owned());
        self.generation.fetch_add(1, Ordering::SeqCst);
        self.idle.lock().clear();
    }

    pub(crate) fn stop_following(&self) {
        self.is_followed.send_replace(false);
        *self.followed_identity.lock() = None;
    }

    pub(crate) async fn connect(&self, timeout: Duration) -> Result<Connection> {
        let connection = Connection::open(self, timeout).await.map_err(Fault::while_connecting)?;
        if self.followed_identity.lock().take_if(|it| it != connection.identity()).is_some() {
            self.is_followed.send_replace(false);
            self.has_moved.notify_one();
        }
        Ok(connection)
    }

    /// The caller must hold a slot.
    pub(crate) async fn fetch(&self, supplier: &Supplier, ids: &[&[u8]]) -> Result<Vec<Found>> {
        let generation = self.generation.load(Ordering::SeqCst);
        loop {
            let reused = self.take_idle(generation);
            let is_reused = reused.is_some();
            let mut pooled = match reused {
                Some(pooled) => pooled,
                None => {
                    let connection = self.connect(self.options.timeout).await?;
                    Pooled { connection, generation, opened: Instant::now() }
                }
            };
            match pooled.connection.fetch(supplier, ids).await {
                // It may have been closed while it was idle.
                Err(Fault { kind: Kind::Unreachable, .. }) if is_reused => {}
                result => {
                    self.idle.lock().extend(pooled.connection.is_usable().then_some(pooled));
                    return result;
                }
            }
        }
    }

    fn take_idle(&self, generation: u64) -> Option<Pooled> {
        let mut idle = self.idle.lock();
        idle.retain(|it| it.generation == generation && it.opened.elapsed() < MAX_CONNECTION_AGE);
        idle.pop()
    }

    /// Runs a `keys-query`, on a connection of its own.
    pub(crate) async fn list(&self, keys_query: &str, take: TakeId<'_>) -> Result {
        let _slots = (self.warming_slots.acquire().await, self.slots.acquire().await);
        let mut connection = within(self.options.timeout, self.connect(KEYS_QUERY_TIMEOUT)).await?;
        within(KEYS_QUERY_TIMEOUT, connection.list(keys_query, take)).await
    }

    /// Tells the breaker how a query has gone.
    pub(crate) fn record(&self, fault: Option<&Fault>) {
        let failure = fault.filter(|fault| fault.kind != Kind::Refused);
        if self.breaker.lock().record(failure.is_some(), Instant::now()) {
            match failure {
                Some(fault) => self.warn(format_args!("loads are refused for now, since {fault}")),
                None => tracing::info!("Origin '{}': it answers again", self.options.name),
            }
        }
    }

    /// What clients are told.
    pub(crate) fn failure(&self, brief: &str, is_shed: bool) -> Failure {
        Failure { message: format!("{}: {brief}", self.options.name).into(), is_shed }
    }

    /// For what may happen thousands of times a second.
    pub(crate) fn warn_sparingly(&self, message: impl Display) {
        let mut logged_at = self.logged_at.lock();
        if logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            self.warn(message);
        }
    }

    pub(crate) fn warn(&self, message: impl Display) {
        tracing::warn!("Origin '{}': {}", self.options.name, printable(message));
    }
}

/// A message that may quote a client's key, or whatever the origin has said, as one safe line.
pub(crate) fn printable(message: impl Display) -> String {
    message
        .to_string()
        .chars()
        .map(|it| if it.is_control() { ' ' } else { it })
        .take(1000)
        .collect()
}

pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(Fault::timed_out()))
}
