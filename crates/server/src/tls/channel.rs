//! One connection's encryption.
//!
//! Records are decrypted and encrypted in the loop's [`Scratch`], so a turn still makes one read
//! and one write, and an idle connection holds no buffer.
//!
//! Invariant: between turns a channel holds only the start of a message whose end has not arrived,
//! and what the socket would not take of one write. No request waits here unseen by the loop.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use levee_engine::Session;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, EncryptError, UnbufferedStatus, WriteTraffic,
};
use rustls::{CertificateError, Error, InvalidMessage};
use socket2::Socket;

use super::Offer;
use crate::connection::{Transfer, waiting_bytes};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The most plain text in a record.
const RECORD_BYTES: usize = 16 * 1024;

/// The most plain text that is encrypted for one write.
const WRITE_BYTES: usize = 8 * RECORD_BYTES;

/// The most that is held of an unfinished message. One of the handshake's may have 64 kB.
const MAX_UNFINISHED_BYTES: usize = 128 * 1024;

/// Also the most that is held unsent.
const SCRATCH_BYTES: usize = 2 * MAX_UNFINISHED_BYTES;

/// Working space, which all of a loop's channels share. It takes no memory until one does.
#[derive(Default)]
pub(crate) struct Scratch {
    wire: Vec<u8>,
    /// Short pieces of output, gathered so as not to take a record each.
    gathered: Vec<u8>,
}

impl Scratch {
    #[inline]
    fn parts(&mut self) -> (&mut [u8], &mut Vec<u8>) {
        self.wire.resize(SCRATCH_BYTES, 0);
        (&mut self.wire, &mut self.gathered)
    }
}

pub(crate) struct Channel {
    tls: UnbufferedServerConnection,
    unfinished: Vec<u8>,
    unsent: Vec<u8>,
    opened_at: Instant,
    /// The client has said that it will send no more.
    is_ended: bool,
}

impl Channel {
    pub(crate) fn new(offer: Offer) -> Box<Self> {
        Box::new(Self {
            tls: UnbufferedServerConnection::new(offer).expect("records have the default size"),
            unfinished: Vec::new(),
            unsent: Vec::new(),
            opened_at: Instant::now(),
            is_ended: false,
        })
    }

    /// How much longer the handshake may take, unless it is over.
    #[inline]
    pub(crate) fn handshake_time_left(&self) -> Option<Duration> {
        let time_left = || HANDSHAKE_TIMEOUT.saturating_sub(self.opened_at.elapsed());
        self.is_handshaking().then(time_left)
    }

    #[inline]
    pub(crate) fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    /// Whether a write would have anything to send.
    #[inline]
    pub(crate) fn has_output(&self, session: &Session) -> bool {
        !self.unsent.is_empty() || (session.output.unsent_bytes() > 0 && !self.is_handshaking())
    }

    /// Reads once, and adds what that decrypts to the session's input.
    pub(crate) fn read(
        &mut self,
        socket: &Socket,
        session: &mut Session,
        scratch: &mut Scratch,
    ) -> Result<Transfer, Errno> {
        if self.handshake_time_left() == Some(Duration::ZERO) {
            return Err(Errno::TIMEDOUT);
        }
        // Reading no more than the input has room for lets a long request get a buffer to itself.
        let buffer = session.input.buffer_to_fill(|| waiting_bytes(socket));
        let (held, room) = (self.unfinished.len(), buffer.capacity() - buffer.len());
        let wire = &mut scratch.parts().0[..room.clamp(held + RECORD_BYTES, SCRATCH_BYTES)];
        let (count, _) = rustix::net::recv(socket, &mut wire[held..], RecvFlags::empty())?;
        let is_short = held + count < wire.len();
        wire[..held].copy_from_slice(&self.unfinished);

        let len_before = buffer.len();
        if let Err(error) = self.receive(&mut wire[..held + count], buffer) {
            report(socket, &error);
            self.send_alert(socket);
            return Err(Errno::PROTO);
        }
        let bytes = buffer.len() - len_before;
        self.account(session);
        Ok(Transfer { bytes, is_short, is_last: count == 0 || self.is_ended })
    }

    /// Writes once: what is left of an earlier write, or else more of the session's output.
    pub(crate) fn write(
        &mut self,
        socket: &Socket,
        session: &mut Session,
        scratch: &mut Scratch,
    ) -> Result<Transfer, Errno> {
        let mut bytes = 0;
        self.unsent = if self.unsent.is_empty() {
            let (wire, gathered) = scratch.parts();
            let mut records =
                Records { traffic: self.traffic().ok_or(Errno::PROTO)?, wire, len: 0 };
            bytes = records.add_output(session, gathered).map_err(|_| Errno::PROTO)?;
            session.output.advance(bytes);
            send(socket, &records.wire[..records.len])?.to_vec()
        } else {
            send(socket, &self.unsent)?.to_vec()
        };
        self.account(session);
        Ok(Transfer { bytes, is_short: !self.unsent.is_empty(), is_last: false })
    }

    /// Sends `close_notify`, if that can be done at once.
    pub(crate) fn close(&mut self, socket: &Socket) {
        let mut wire = [0; 256];
        if self.unsent.is_empty()
            && let Some(mut traffic) = self.traffic()
            && let Ok(len) = traffic.queue_close_notify(&mut wire)
        {
            _ = send(socket, &wire[..len]);
        }
    }

    fn account(&self, session: &mut Session) {
        session.encrypted_input_bytes = self.unfinished.len();
        session.encrypted_output_bytes = self.unsent.len();
    }

    /// Acts on every whole record in `wire`, and keeps the rest.
    fn receive(&mut self, mut wire: &mut [u8], input: &mut Vec<u8>) -> Result<(), Error> {
        let mut is_waiting = false;
        while !is_waiting {
            let UnbufferedStatus { mut discard, state } = self.tls.process_tls_records(wire);
            match state? {
                ConnectionState::ReadTraffic(mut traffic) => {
                    while let Some(record) = traffic.next_record().transpose()? {
                        discard += record.discard;
                        input.extend_from_slice(record.payload);
                    }
                }
                ConnectionState::EncodeTlsData(message) => encode(message, &mut self.unsent),
                ConnectionState::TransmitTlsData(messages) => messages.done(),
                ConnectionState::PeerClosed => self.is_ended = true,
                _ => is_waiting = true,
            }
            wire = &mut wire[discard..];
        }
        if (wire.len() > MAX_UNFINISHED_BYTES && !self.is_ended)
            || self.unsent.len() > SCRATCH_BYTES
        {
            return Err(InvalidMessage::MessageTooLarge.into());
        }
        // rustls does not look at what follows `close_notify`.
        self.unfinished = if self.is_ended { Vec::new() } else { wire.to_vec() };
        Ok(())
    }

    /// The right to encrypt, which comes once the handshake is over.
    #[inline]
    fn traffic(&mut self) -> Option<WriteTraffic<'_, ServerConnectionData>> {
        match self.tls.process_tls_records(&mut self.unfinished).state {
            Ok(ConnectionState::WriteTraffic(traffic)) => Some(traffic),
            _ => None,
        }
    }

    /// Tells the client what went wrong, if that can be done at once.
    #[cold]
    fn send_alert(&mut self, socket: &Socket) {
        while self.tls.wants_write()
            && let Ok(ConnectionState::EncodeTlsData(message)) =
                self.tls.process_tls_records(&mut []).state
        {
            encode(message, &mut self.unsent);
        }
        _ = send(socket, &self.unsent);
    }
}

/// The records of one write.
struct Records<'a> {
    traffic: WriteTraffic<'a, ServerConnectionData>,
    wire: &'a mut [u8],
    len: usize,
}

impl Records<'_> {
    /// Encrypts the start of the session's output, and returns how much of it.
    #[inline]
    fn add_output(
        &mut self,
        session: &Session,
        gathered: &mut Vec<u8>,
    ) -> Result<usize, EncryptError> {
        let bytes = session.output.unsent_bytes().min(WRITE_BYTES);
        if let Some(text) = session.output.contiguous() {
            return self.add(&text[..bytes]).map(|()| bytes);
        }
        gathered.clear();
        let (mut pieces, mut wanted) = (session.output.pieces(), bytes);
        while wanted > 0
            && let Some(piece) = pieces.next()
        {
            let piece = &piece[..piece.len().min(wanted)];
            wanted -= piece.len();
            let gap = gathered.len().next_multiple_of(RECORD_BYTES) - gathered.len();
            let (filling, rest) = piece.split_at(gap.min(piece.len()));
            gathered.extend_from_slice(filling);
            if !rest.is_empty() {
                let (whole, tail) = rest.split_at(rest.len() - rest.len() % RECORD_BYTES);
                self.add(gathered)?;
                self.add(whole)?;
                tail.clone_into(gathered);
            }
        }
        self.add(gathered).map(|()| bytes)
    }

    #[inline]
    fn add(&mut self, text: &[u8]) -> Result<(), EncryptError> {
        self.len += self.traffic.encrypt(text, &mut self.wire[self.len..])?;
        Ok(())
    }
}

fn encode(mut message: EncodeTlsData<ServerConnectionData>, unsent: &mut Vec<u8>) {
    let start = unsent.len();
    while let Err(EncodeError::InsufficientSize(lack)) = message.encode(&mut unsent[start..]) {
        unsent.resize(start + lack.required_size, 0);
    }
}

/// Returns what the socket did not take.
#[inline]
fn send<'a>(socket: &Socket, wire: &'a [u8]) -> Result<&'a [u8], Errno> {
    match rustix::io::retry_on_intr(|| rustix::net::send(socket, wire, SendFlags::NOSIGNAL)) {
        Err(Errno::AGAIN) => Ok(wire),
        result => result.map(|count| &wire[count..]),
    }
}

/// Logs why a client is lost. Only one a second is a warning, since anyone can cause them.
#[cold]
fn report(socket: &Socket, error: &Error) {
    static LAST_WARNED_SECOND: AtomicU64 = AtomicU64::new(0);

    let reason = match error {
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            "what it sent is not TLS".to_owned()
        }
        Error::InvalidCertificate(CertificateError::Other(cause)) => {
            format!("invalid peer certificate: {cause}")
        }
        error => error.to_string(),
    };
    let address = socket.peer_addr().ok().and_then(|address| address.as_socket());
    let address = address.map_or("an unknown address".to_owned(), |address| address.to_string());
    let second = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    if LAST_WARNED_SECOND.swap(second, Ordering::Relaxed) == second {
        tracing::debug!("Closing the TLS client at {address}: {reason}");
    } else {
        tracing::warn!("Closing the TLS client at {address}: {reason}");
    }
}
