//! The sockets that clients connect to.

use std::fs::{self, File, Permissions};
use std::io;
use std::net::{self, SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use levee_config::{BindAddress, Config};
use levee_engine::{Door, Peer, Refusal};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::connection::turn_away;
use crate::tls::{Offer, Tls};

const SERVICE_BACKLOG: i32 = 511;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {error}")]
pub struct ListenError {
    /// The setting that is most likely at fault.
    pub(crate) setting: &'static str,
    address: String,
    error: io::Error,
}

/// A new connection.
pub(crate) struct Accepted {
    pub(crate) socket: Socket,
    pub(crate) peer: Peer,
    /// `Some` if it came to the TLS port.
    pub(crate) offer: Option<Offer>,
}

/// An address to listen on, as the settings give it.
#[derive(PartialEq)]
struct Endpoint {
    bind: BindAddress,
    port: u16,
    service: Service,
}

#[derive(Clone, Copy, PartialEq)]
enum Service {
    Plain,
    Tls,
    Memcached,
}

impl Service {
    fn setting(self) -> &'static str {
        match self {
            Self::Plain => "port",
            Self::Tls => "tls-port",
            Self::Memcached => "memcached-port",
        }
    }
}

struct TcpListener {
    socket: Socket,
    address: SocketAddr,
    endpoint: Endpoint,
}

pub(crate) struct Listeners {
    /// `Some` whenever there is a TLS port.
    pub(crate) tls: Option<Tls>,
    registry: Registry,
    tcp: Vec<TcpListener>,
    unix: Option<(Socket, PathBuf)>,
    /// Given up when there are no descriptors left, to have one to refuse a client with.
    spare: Option<File>,
}

impl Listeners {
    pub(crate) fn open(
        config: &Config,
        tls: Option<Tls>,
        registry: Registry,
    ) -> Result<Self, ListenError> {
        let mut listeners =
            Self { tls, registry, tcp: Vec::new(), unix: None, spare: spare_descriptor() };
        listeners.open_tcp(config)?;
        if let Some(path) = &config.unixsocket {
            let failed = |error| ListenError {
                setting: "unixsocket",
                address: path.display().to_string(),
                error,
            };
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
        let tcp =
            self.tcp.iter().map(|TcpListener { address, endpoint, .. }| match endpoint.service {
                Service::Plain => address.to_string(),
                Service::Tls => format!("{address} (TLS)"),
                Service::Memcached => format!("{address} (memcached)"),
            });
        tcp.chain(self.unix.iter().map(|(_, path)| path.display().to_string())).collect()
    }

    pub(crate) fn is_loopback_only(&self) -> bool {
        self.tcp.iter().all(|listener| listener.address.ip().is_loopback())
    }

    /// Accepts a waiting connection on each socket, and says whether more may be waiting.
    pub(crate) fn accept(&mut self, mut accepted: impl FnMut(Accepted)) -> bool {
        let tcp = self.tcp.iter().map(|it| (&it.socket, None, it.endpoint.service));
        let unix = self.unix.iter().map(|(socket, path)| (socket, Some(&**path), Service::Plain));
        let mut any = false;
        for (listener, path, service) in tcp.chain(unix) {
            let is_tls = service == Service::Tls;
            let door = match path {
                Some(_) => Door::Unix,
                None if service == Service::Memcached => Door::Memcached,
                None => Door::Tcp,
            };
            match listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) {
                Ok((socket, address)) => {
                    let peer = describe(&socket, &address, path, door);
                    let offer = is_tls.then(|| self.tls.as_ref().expect("it has a port").offer());
                    accepted(Accepted { socket, peer, offer });
                    any = true;
                }
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::MFILE | Errno::NFILE) => {
                        self.spare = None;
                        let refused = listener.accept().map(|(socket, _)| {
                            if !is_tls {
                                turn_away(socket, door, Refusal::TooManyClients);
                            }
                        });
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
        let ports = [
            (config.port, Service::Plain),
            (config.tls_port, Service::Tls),
            (config.memcached_port, Service::Memcached),
        ];
        let on_each_address = |(port, service)| {
            config.bind.iter().map(move |bind| Endpoint { bind: bind.clone(), port, service })
        };
        let ports = ports.into_iter().filter(|&(port, _)| port != 0);
        let mut wanted: Vec<Endpoint> = ports.flat_map(on_each_address).collect();
        // The old addresses may overlap the new ones, so they are closed first.
        self.tcp.retain(|open| wanted.contains(&open.endpoint));
        wanted.retain(|endpoint| self.tcp.iter().all(|open| open.endpoint != *endpoint));
        for endpoint in wanted {
            let setting = endpoint.service.setting();
            let listen = |socket| self.listen(socket, config);
            if let Some((socket, address)) =
                open_tcp(&endpoint.bind, endpoint.port, setting, listen)?
            {
                self.tcp.push(TcpListener { socket, address, endpoint });
            }
        }
        Ok(())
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

/// Non-blocking listeners for a service, whose port the `setting` gives.
pub fn listen_for_service(
    addresses: &[BindAddress],
    port: u16,
    setting: &'static str,
) -> Result<Vec<net::TcpListener>, ListenError> {
    let listen = |socket: Socket| {
        socket.set_nonblocking(true)?;
        socket.listen(SERVICE_BACKLOG).map(|()| socket)
    };
    let opened =
        addresses.iter().filter_map(|bind| open_tcp(bind, port, setting, listen).transpose());
    opened.map(|it| it.map(|(socket, _)| socket.into())).collect()
}

/// There is none for an optional address that this machine lacks.
fn open_tcp(
    bind: &BindAddress,
    port: u16,
    setting: &'static str,
    listen: impl FnOnce(Socket) -> io::Result<Socket>,
) -> Result<Option<(Socket, SocketAddr)>, ListenError> {
    let open = || {
        // As in Redis, a name means its IPv4 address.
        let addresses = (&*bind.host, port).to_socket_addrs()?;
        let address = addresses.min_by_key(SocketAddr::is_ipv6).ok_or(Errno::ADDRNOTAVAIL)?;
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit this.
        socket.set_tcp_nodelay(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.bind(&address.into())?;
        Ok((listen(socket)?, address))
    };
    match open() {
        Ok(opened) => Ok(Some(opened)),
        Err(error) if bind.optional && is_not_on_this_machine(&error) => Ok(None),
        Err(error) => {
            Err(ListenError { setting, address: format!("{} {setting} {port}", bind.host), error })
        }
    }
}

fn spare_descriptor() -> Option<File> {
    File::open("/dev/null").ok()
}

fn is_not_on_this_machine(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT))
}

fn describe(socket: &Socket, remote: &SockAddr, unix_path: Option<&Path>, door: Door) -> Peer {
    let text = |address: Option<SocketAddr>| match (address, unix_path) {
        (Some(address), _) => address.to_string(),
        (None, path) => format!("{}:0", path.unwrap_or("?".as_ref()).display()),
    };
    Peer {
        address: text(remote.as_socket()),
        local_address: text(socket.local_addr().ok().and_then(|local| local.as_socket())),
        fd: socket.as_raw_fd(),
        door,
        is_local: remote.as_socket().is_none_or(|remote| remote.ip().is_loopback()),
    }
}
