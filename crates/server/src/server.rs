//! Starting the threads, feeding them connections, and stopping them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use levee_config::{Config, Machine};
use levee_engine::{AccessError, Engine, Host};
use mio::{Events, Poll, Token, Waker};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::host::Shared;
use crate::listeners::{ListenError, Listeners};
use crate::mailbox::{Letter, Mailbox};
use crate::tls::{Tls, TlsError};
use crate::{event_loop, process};

const TICK: Duration = Duration::from_millis(100);

/// Descriptors for the standard streams, the listeners and the log, beyond two for each loop.
const RESERVED_DESCRIPTORS: u64 = 16;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("there is nothing to listen on: set port or tls-port with bind, or a unixsocket")]
    NoListeners,
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

/// A server that is listening, but has no threads yet.
pub struct Server {
    engine: Engine,
    shared: Arc<Shared>,
    accepting: Poll,
    loops: Vec<Poll>,
}

impl Server {
    pub fn bind(config: Config, machine: Machine) -> Result<Self, StartError> {
        let descriptors = process::raise_open_file_limit();
        let room = descriptors.saturating_sub(RESERVED_DESCRIPTORS + 2 * config.threads as u64);
        if room < config.maxclients as u64 {
            tracing::warn!(
                "The limit of {descriptors} open files leaves room for about {room} clients, which \
                 is fewer than maxclients. Raise it with 'ulimit -n' or LimitNOFILE"
            );
        }

        let accepting = Poll::new()?;
        let loops: Vec<Poll> =
            (0..config.threads).map(|_| Poll::new()).collect::<Result<_, _>>()?;
        let mailboxes = loops.iter().map(Mailbox::new).collect::<Result<_, _>>()?;
        let waker = Waker::new(accepting.registry(), Token(1))?;
        let stopping = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGTERM, stopping.clone())?;
        signal_hook::flag::register(SIGINT, stopping.clone())?;
        // Even without TLS: closing the terminal, or rotating the log, must not empty the cache.
        let must_reload = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGHUP, must_reload.clone())?;

        let tls = Tls::load(&config)?;
        let listeners = Listeners::open(&config, tls, accepting.registry().try_clone()?)?;
        if listeners.addresses().is_empty() {
            return Err(StartError::NoListeners);
        }
        let listeners = Mutex::new(listeners);
        let shared = Arc::new(Shared { listeners, mailboxes, stopping, must_reload, waker });
        Ok(Self { engine: Engine::new(config, machine, shared.clone())?, shared, accepting, loops })
    }

    /// Where it listens, for people to read.
    pub fn addresses(&self) -> Vec<String> {
        self.shared.listeners.lock().addresses()
    }

    pub fn is_loopback_only(&self) -> bool {
        self.shared.listeners.lock().is_loopback_only()
    }

    /// Whether protected mode turns other machines away.
    pub fn is_protected(&self) -> bool {
        self.engine.is_protected()
    }

    /// Serves until `SHUTDOWN` or a signal.
    pub fn run(self) -> Result<(), StartError> {
        let Self { engine, shared, accepting, loops } = self;
        let result = thread::scope(|scope| {
            let (engine, shared) = (&engine, &*shared);
            let mut loops = loops.into_iter().zip(&shared.mailboxes).enumerate();
            let started = loops.try_for_each(|(number, (poll, mailbox))| {
                let run = move || event_loop::run(poll, mailbox, engine, number);
                thread::Builder::new()
                    .name(format!("levee-{number}"))
                    .spawn_scoped(scope, run)
                    .map(drop)
            });
            if started.is_ok() {
                accept_until_stopped(accepting, shared);
            }
            shared.shut_down();
            shared.mailboxes.iter().for_each(|mailbox| mailbox.send(Letter::Stop));
            started
        });
        // The process is about to end, which frees gigabytes of keys faster than dropping them.
        std::mem::forget(engine);
        Ok(result?)
    }
}

fn accept_until_stopped(mut poll: Poll, shared: &Shared) {
    let deal = |accepted| {
        let mailboxes = shared.mailboxes.iter();
        let least_busy = mailboxes.min_by_key(|it| it.connections.load(Ordering::Relaxed));
        least_busy.expect("there is at least one loop").send(Letter::Accepted(accepted));
    };
    let (mut events, mut next_tick) = (Events::with_capacity(16), Instant::now());
    while !shared.stopping.load(Ordering::Relaxed) {
        if Instant::now() >= next_tick {
            shared.mailboxes.iter().for_each(|mailbox| mailbox.send(Letter::Tick));
            if let Some(tls) = &mut shared.listeners.lock().tls {
                tls.refresh(shared.must_reload.swap(false, Ordering::Relaxed));
            }
            next_tick = Instant::now() + TICK;
        }
        if !shared.listeners.lock().accept(deal) {
            // A signal interrupts the wait, and that is all that can go wrong with it.
            _ = poll.poll(&mut events, Some(next_tick.saturating_duration_since(Instant::now())));
        }
    }
}
