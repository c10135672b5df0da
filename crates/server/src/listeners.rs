//! The sockets that clients connect to.

use std::fs::{self, File, Permissions};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use levee_config::{BindAddress, Config};
use levee_engine::{Peer, Refusal};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::connection::turn_away;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {error}")]
pub struct ListenError {
    address: String,
    error: io::Error,
}

pub(crate) struct Listeners {
    registry: Registry,
    tcp: Vec<(Socket, SocketAddr)>,
    unix: Option<(Socket, PathBuf)>,
    /// Given up when there are no descriptors left, to have one to refuse a client with.
    spare: Option<File>,
}

impl Listeners {
    pub(crate) fn open(config: &Config, registry: Registry) -> Result<Self, ListenError> {
        let mut listeners =
            Self { registry, tcp: Vec::new(), unix: None, spare: spare_descriptor() };
        listeners.open_tcp(config)?;
        if let Some(path) = &config.unixsocket {
            let failed = |error| ListenError { address: path.display().to_string(), error };
            listeners.unix =
                Some((listeners.open_unix(path, config).map_err(failed)?, path.clone()));
        }
        Ok(listeners)
    }

    /// Moves to new addresses, or back to the old ones if that fails.
    pub(crate) fn move_tcp(&mut self, old: &Config, new: &Config) -> Result<(), ListenError> {
        self.open_tcp(new).inspect_err(|_| {
            if let Err(error) = self.open_tcp(old) {
                tracing::error!("{error}");
            }
        })
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        let tcp = self.tcp.iter().map(|(_, address)| address.to_string());
        tcp.chain(self.unix.iter().map(|(_, path)| path.display().to_string())).collect()
    }

    pub(crate) fn is_loopback_only(&self) -> bool {
        self.tcp.iter().all(|(_, address)| address.ip().is_loopback())
    }

    /// Accepts a waiting connection on each socket, and says whether more may be waiting.
    pub(crate) fn accept(&mut self, mut accepted: impl FnMut(Socket, Peer)) -> bool {
        let tcp = self.tcp.iter().map(|(socket, _)| (socket, None));
        let mut any = false;
        for (listener, path) in tcp.chain(self.unix.iter().map(|(it, path)| (it, Some(&**path)))) {
            match listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) {
                Ok((socket, address)) => {
                    let peer = describe(&socket, &address, path);
                    accepted(socket, peer);
                    any = true;
                }
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::MFILE | Errno::NFILE) => {
                        self.spare = None;
                        let refused =
                            listener.accept().map(|(it, _)| turn_away(it, Refusal::TooManyClients));
                        self.spare = spare_descriptor();
                        any |= refused.is_ok();
                    }
                    // Whatever else went wrong is tried again at the next tick.
                    errno => any |= errno == Some(Errno::CONNABORTED),
                },
            }
        }
        any
    }

    /// Stops listening, and removes the Unix socket's file.
    pub(crate) fn close(&mut self) {
        self.tcp.clear();
        if let Some((_, path)) = self.unix.take() {
            _ = fs::remove_file(path);
        }
    }

    fn open_tcp(&mut self, config: &Config) -> Result<(), ListenError> {
        // The old addresses may overlap the new ones.
        self.tcp.clear();
        for BindAddress { host, optional } in config.bind.iter().filter(|_| config.port != 0) {
            match self.open_one_tcp(host, config) {
                Ok(listener) => self.tcp.push(listener),
                Err(error) if *optional && is_not_on_this_machine(&error) => {}
                Err(error) => {
                    let address = format!("{host} port {}", config.port);
                    return Err(ListenError { address, error });
                }
            }
        }
        Ok(())
    }

    fn open_one_tcp(&self, host: &str, config: &Config) -> io::Result<(Socket, SocketAddr)> {
        // As in Redis, a name means its IPv4 address.
        let address = (host, config.port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or(Errno::ADDRNOTAVAIL)?;
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit this.
        socket.set_tcp_nodelay(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.bind(&address.into())?;
        Ok((self.listen(socket, config)?, address))
    }

    fn open_unix(&self, path: &Path, config: &Config) -> io::Result<Socket> {
        // A socket that nobody answers was left by a crash. Anything else is not ours to remove.
        let is_socket = fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket());
        if is_socket && UnixStream::connect(path).is_err() {
            fs::remove_file(path)?;
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&SockAddr::unix(path)?)?;
        if config.unixsocketperm != 0 {
            fs::set_permissions(path, Permissions::from_mode(config.unixsocketperm))?;
        }
        self.listen(socket, config)
    }

    fn listen(&self, socket: Socket, config: &Config) -> io::Result<Socket> {
        socket.set_nonblocking(true)?;
        socket.listen(config.tcp_backlog.try_into().unwrap_or(i32::MAX))?;
        self.registry.register(&mut SourceFd(&socket.as_raw_fd()), Token(0), Interest::READABLE)?;
        Ok(socket)
    }
}

fn spare_descriptor() -> Option<File> {
    File::open("/dev/null").ok()
}

fn is_not_on_this_machine(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT))
}

fn describe(socket: &Socket, remote: &SockAddr, unix_path: Option<&Path>) -> Peer {
    let text = |address: Option<SocketAddr>| match (address, unix_path) {
        (Some(address), _) => address.to_string(),
        (None, path) => format!("{}:0", path.unwrap_or("?".as_ref()).display()),
    };
    Peer {
        address: text(remote.as_socket()),
        local_address: text(socket.local_addr().ok().and_then(|local| local.as_socket())),
        fd: socket.as_raw_fd(),
        is_unix: unix_path.is_some(),
        is_local: remote.as_socket().is_none_or(|remote| remote.ip().is_loopback()),
    }
}
