//! Listening sockets.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Socket, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::{StartError, Status};
use crate::config::{Address, PoolConfig};

const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Of the statistics or the metrics: how many may be read at once, and for how long.
const MAX_READERS: usize = 128;
const READER_TIME: Duration = Duration::from_secs(10);

pub(super) struct Listener {
    socket: Socket,
    address: Address,
}

impl Listener {
    pub(super) fn for_pool(pool: &PoolConfig) -> Result<Arc<Self>, StartError> {
        Self::open(&pool.listen.address, &format!("pool {}", pool.name), pool.reuse_port, |it| {
            it.adjust(pool.backlog, pool.listen.mode)
        })
    }

    pub(super) fn for_service(address: &Address, purpose: &str) -> Result<Arc<Self>, StartError> {
        Self::open(address, purpose, false, |it| it.adjust(MAX_READERS as u32, None))
    }

    fn open(
        address: &Address,
        purpose: &str,
        reuse_port: bool,
        listen: impl FnOnce(&Self) -> io::Result<()>,
    ) -> Result<Arc<Self>, StartError> {
        let bound =
            bind(address, reuse_port).map(|socket| Self { socket, address: address.clone() });
        bound.and_then(|it| listen(&it).map(|()| Arc::new(it))).map_err(|error| {
            StartError::Listen { address: address.clone(), purpose: purpose.into(), error }
        })
    }

    /// Listens, or changes how.
    pub(super) fn adjust(&self, backlog: u32, mode: Option<u32>) -> io::Result<()> {
        if let (Address::Unix(path), Some(mode)) = (&self.address, mode) {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        self.socket.listen(backlog as i32)
    }

    /// Never returns. The sockets do not block.
    pub(super) async fn accept_each(&self, mut take: impl FnMut(Socket)) {
        let mut has_warned = false;
        loop {
            let Err(error) = self.accept_until_error(&mut take, &mut has_warned).await;
            // The process may have no descriptors left.
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("Cannot accept connections on {}: {error}", self.address);
            }
            sleep(RETRY_DELAY).await;
        }
    }

    async fn accept_until_error(
        &self,
        take: &mut impl FnMut(Socket),
        has_warned: &mut bool,
    ) -> io::Result<std::convert::Infallible> {
        let acceptor = Acceptor::new(self.socket.try_clone()?, &self.address)?;
        loop {
            match acceptor.accept().await {
                Ok(socket) => take(socket),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
            *has_warned = false;
        }
    }

    /// Has each connection's `conversation` on this thread.
    pub(super) async fn serve<F: Future<Output = ()> + Send + 'static>(
        self: Arc<Self>,
        status: Arc<Status>,
        conversation: fn(TcpStream, Arc<Status>) -> F,
    ) {
        let places = Arc::new(Semaphore::new(MAX_READERS));
        self.accept_each(|socket| {
            let place = places.clone().try_acquire_owned();
            if let (Ok(place), Ok(stream)) = (place, TcpStream::from_std(socket.into())) {
                let conversation = timeout(READER_TIME, conversation(stream, status.clone()));
                tokio::spawn(async move { (conversation.await, place) });
            }
        })
        .await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            _ = fs::remove_file(path);
        }
    }
}

/// A listener's socket, while a task waits on it.
enum Acceptor {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Acceptor {
    fn new(socket: Socket, address: &Address) -> io::Result<Self> {
        match address {
            Address::Tcp { .. } => TcpListener::from_std(socket.into()).map(Self::Tcp),
            Address::Unix(_) => UnixListener::from_std(socket.into()).map(Self::Unix),
        }
    }

    async fn accept(&self) -> io::Result<Socket> {
        Ok(match self {
            Self::Tcp(listener) => listener.accept().await?.0.into_std()?.into(),
            Self::Unix(listener) => listener.accept().await?.0.into_std()?.into(),
        })
    }
}

fn bind(address: &Address, reuse_port: bool) -> io::Result<Socket> {
    let resolved = address.resolve()?;
    let socket = Socket::new(resolved.domain(), Type::STREAM.nonblocking(), None)?;
    match address {
        Address::Unix(path) => remove_if_abandoned(path),
        Address::Tcp { .. } => {
            socket.set_reuse_address(true)?;
            socket.set_reuse_port(reuse_port)?;
        }
    }
    match socket.bind(&resolved) {
        // The standby of a pair gets the shared address only when the other has failed.
        Err(error) if error.kind() == ErrorKind::AddrNotAvailable && !resolved.is_unix() => {
            tracing::warn!(
                "This machine does not have {address}: listening in case it is given it"
            );
            match resolved.is_ipv4() {
                true => socket.set_freebind_v4(true)?,
                false => socket.set_freebind_v6(true)?,
            }
            socket.bind(&resolved)?;
        }
        result => result?,
    }
    Ok(socket)
}

/// Leaves alone any other kind of file, and a socket on which something is listening.
fn remove_if_abandoned(path: &Path) {
    if fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused)
    {
        _ = fs::remove_file(path);
    }
}
