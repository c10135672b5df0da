//! The process, as the engine sees it.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use levee_config::{Config, Directive, Rejection, SetError};
use levee_engine::replication::{Following, Transfer};
use levee_engine::{
    ClientAddress, Destination, Disk, Door, Host, Link, Peer, Process, Snapshot, Worker,
};
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

use crate::disk::{Files, Loader};
use crate::listeners::{Accepted, Listeners};
use crate::mailbox::{Letter, Mailbox};
use crate::outgoing::Outgoing;
use crate::tls::Tls;
use crate::{heap, log, process, replication};

/// What the accepting thread, the loops and the engine share.
pub(crate) struct Shared {
    pub(crate) listeners: Mutex<Listeners>,
    /// One for each loop.
    pub(crate) mailboxes: Box<[Mailbox]>,
    pub(crate) files: Files,
    pub(crate) outgoing: Outgoing,
    /// How loading has ended, once it has.
    pub(crate) loaded: OnceLock<Result<(), String>>,
    pub(crate) stopping: AtomicBool,
    /// Set by `SIGHUP`, to have the TLS files read again.
    pub(crate) must_reload: Arc<AtomicBool>,
    /// Interrupts the accepting thread's wait.
    pub(crate) waker: mio::Waker,
}

impl Shared {
    /// Gives a connection to the loop that has fewest.
    pub(crate) fn deal(&self, accepted: Accepted) {
        let mailboxes = self.mailboxes.iter();
        let least_busy = mailboxes.min_by_key(|it| it.connections.load(Ordering::Relaxed));
        least_busy.expect("there is at least one loop").send(Letter::Accepted(accepted));
    }

    /// Takes a step of loading, and says whether there are more. The worker must be alone.
    pub(crate) fn load_some(&self, loader: &mut Loader, worker: &mut Worker) -> bool {
        let result = match loader.step(worker) {
            Ok(true) => return true,
            Ok(false) => loader.finish(worker),
            Err(error) => Err(error.to_string()),
        };
        _ = self.loaded.set(result);
        _ = self.waker.wake();
        false
    }
}

impl Host for Shared {
    fn now_ns(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as i64)
    }

    fn steady_ms(&self) -> i64 {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        time.tv_sec * 1000 + time.tv_nsec / 1_000_000
    }

    fn process(&self) -> Process {
        process::describe()
    }

    fn wake(&self, client: ClientAddress) {
        self.mailboxes[client.thread].send(Letter::Wake(client.token));
    }

    fn rouse(&self) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.send(Letter::Rouse));
    }

    fn announce_errands(&self, thread: usize) {
        self.mailboxes[thread].send(Letter::Errands);
    }

    fn admit_visitor(&self, visitor: SocketAddr, console: SocketAddr) -> io::Result<OwnedFd> {
        let (socket, other_end) = Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        let peer = Peer {
            address: visitor.to_string(),
            local_address: console.to_string(),
            fd: socket.as_raw_fd(),
            door: Door::Console,
            is_local: visitor.ip().is_loopback(),
        };
        self.deal(Accepted { socket, peer, offer: None });
        Ok(other_end.into())
    }

    fn disk(&self) -> &dyn Disk {
        &self.files
    }

    fn transfer(&self, snapshot: Snapshot, transfer: Transfer) {
        replication::send_snapshot(snapshot, transfer);
    }

    fn follow(&self, following: Following) {
        replication::follow(following);
    }

    #[allow(unsafe_code)]
    fn has_hung_up(&self, fd: i32) -> bool {
        let mut socket = libc::pollfd { fd, events: libc::POLLRDHUP, revents: 0 };
        // SAFETY: the pointer is to one `pollfd`, and polling has no effect on a descriptor.
        unsafe { libc::poll(&raw mut socket, 1, 0) > 0 }
    }

    fn connect(&self, to: Destination, timeout: Duration) -> io::Result<Box<dyn Link + '_>> {
        self.outgoing.connect(to, timeout)
    }

    fn kept_links(&self) -> usize {
        self.outgoing.kept()
    }

    fn reconfigure(&self, old: &Config, new: &Config) -> Result<(), SetError> {
        let rejected = |name: &str, error: &dyn Display| SetError::Rejected {
            name: name.to_owned(),
            reason: Rejection::NotApplied(error.to_string()),
        };
        let load = |name| Tls::load(new).map_err(|error| rejected(name, &error));
        let reloaded = new.tls_reload.0.map(load).transpose()?;

        let mut listeners = self.listeners.lock();
        let keeps_ports = (new.port, new.tls_port) == (old.port, old.tls_port);
        if !keeps_ports || new.bind != old.bind {
            let moved = listeners.move_tcp(old, new);
            moved.map_err(|it| rejected(if keeps_ports { "bind" } else { it.setting }, &it))?;
            tracing::info!("Now listening on {}", listeners.addresses().join(", "));
        }
        if let Some(tls) = reloaded {
            listeners.tls = tls;
        }
        if new.loglevel != old.loglevel {
            log::set_level(new.loglevel);
        }
        Ok(())
    }

    fn rewrite_config(&self, config: &Config, users: &[Vec<Vec<u8>>]) -> Result<(), String> {
        config.rewrite(users).map_err(|error| error.to_string())
    }

    fn read_users(&self, path: &Path) -> Result<Vec<Directive>, String> {
        levee_config::read_acl_file(path).map_err(|error| {
            format!("Error loading ACLs, opening file '{}': {error}", path.display())
        })
    }

    fn write_users(&self, path: &Path, users: &[Vec<Vec<u8>>]) -> Result<(), String> {
        levee_config::write_acl_file(path, users).map_err(|error| error.to_string())
    }

    fn release_free_memory(&self) {
        heap::release_free_pages();
    }

    fn shut_down(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        // Whoever asked should find the port closed as soon as their own connection is.
        self.listeners.lock().close();
        _ = self.waker.wake();
    }
}
