//! Reading and swapping one key, over etcd's JSON gateway.
//!
//! The gateway writes 64-bit integers as strings, and leaves out fields that are zero or empty.

use std::io;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD as BASE64;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::StatusCode;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::HOST;
use hyper_util::rt::TokioIo;
use levee_config::Address;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};

use crate::machine::{Answer, Request};
use crate::record::Record;

/// The next server is tried after this long. It doubles while none answers in time, for an etcd whose
/// disk is slow.
const MIN_TIMEOUT: Duration = Duration::from_millis(400);
const MAX_TIMEOUT: Duration = Duration::from_millis(1600);

const MAX_REPLY_BYTES: usize = 4 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("it does not answer in time")]
    TimedOut,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Http(#[from] hyper::Error),
    #[error("it has no JSON gateway: start it with enable-grpc-gateway")]
    NoGateway,
    #[error("it has answered {0}: {1:?}")]
    Refused(StatusCode, String),
    #[error("its answer cannot be read")]
    Unreadable,
    #[error("the group's record there is damaged, or from a later levee")]
    BadRecord,
}

pub(crate) struct Etcd {
    runtime: Runtime,
    /// The first is the one in use.
    servers: Vec<Address>,
    connection: Option<SendRequest<Full<Bytes>>>,
    timeout: Duration,
    /// In base 64.
    key: String,
}

impl Etcd {
    pub(crate) fn new(servers: Vec<Address>, group: &str) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let key = BASE64.encode(format!("levee/groups/{group}"));
        Ok(Self { runtime, servers, connection: None, timeout: MIN_TIMEOUT, key })
    }

    /// After an error, a write may yet take effect.
    pub(crate) fn send(&mut self, request: &Request) -> Result<Answer, Error> {
        let read = json!({"request_range": {"key": self.key}});
        let transaction = match request {
            Request::Read => json!({"success": [read]}),
            Request::Swap { revision, record } => {
                let value = BASE64.encode(record.encode());
                json!({
                    "compare": [{"key": self.key, "target": "MOD", "mod_revision": revision.to_string()}],
                    "success": [{"request_put": {"key": self.key, "value": value}}, read],
                    "failure": [read],
                })
            }
        };
        let posting = post(&self.servers[0], self.connection.take(), transaction.to_string());
        let result =
            self.runtime.block_on(async { tokio::time::timeout(self.timeout, posting).await });
        self.timeout = if result.is_ok() { MIN_TIMEOUT } else { MAX_TIMEOUT.min(self.timeout * 2) };
        let (connection, reply) =
            result.unwrap_or(Err(Error::TimedOut)).inspect_err(|_| self.servers.rotate_left(1))?;
        self.connection = Some(connection);
        answer(&reply)
    }
}

async fn post(
    server: &Address,
    kept: Option<SendRequest<Full<Bytes>>>,
    body: String,
) -> Result<(SendRequest<Full<Bytes>>, Value), Error> {
    let mut sender = match kept {
        Some(sender) => sender,
        None => {
            let socket = TcpStream::connect((server.host.as_str(), server.port)).await?;
            socket.set_nodelay(true)?;
            let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            sender
        }
    };
    let request = hyper::Request::post("/v3/kv/txn").header(HOST, server.to_string());
    sender.ready().await?;
    let response =
        sender.send_request(request.body(body.into()).map_err(io::Error::other)?).await?;
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
    let reply = serde_json::from_slice::<Value>(&body.map_err(io::Error::other)?.to_bytes());
    match (status, reply) {
        (StatusCode::OK, Ok(reply)) => Ok((sender, reply)),
        (StatusCode::NOT_FOUND, _) => Err(Error::NoGateway),
        (_, Ok(reply)) => {
            Err(Error::Refused(status, reply["message"].as_str().unwrap_or("").into()))
        }
        (_, Err(_)) => Err(Error::Unreadable),
    }
}

/// From a transaction that ends by reading the key.
fn answer(reply: &Value) -> Result<Answer, Error> {
    let last = reply["responses"].as_array().and_then(|responses| responses.last());
    let range = last.and_then(|it| it.get("response_range")).ok_or(Error::Unreadable)?;
    let Some(entry) = range["kvs"].get(0) else { return Ok(Answer { revision: 0, record: None }) };
    let revision = entry["mod_revision"].as_str().and_then(|it| it.parse().ok());
    let bytes = entry["value"].as_str().and_then(|it| BASE64.decode(it).ok());
    let record = bytes.and_then(|bytes| Record::decode(&bytes)).ok_or(Error::BadRecord)?;
    Ok(Answer { revision: revision.ok_or(Error::Unreadable)?, record: Some(record) })
}
