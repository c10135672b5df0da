//! An HTTP service as an origin.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, HOST, LOCATION, USER_AGENT};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use levee_config::{Secret, Supply};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tokio::task::JoinSet;
use url::{Position, Url};

use crate::address::{self, Address, Encryption};
use crate::connection::{Found, MAX_VALUE_BYTES};
use crate::fault::{Fault, Kind, Result};
use crate::origin::Origin;
use crate::supplier::Supplier;
use crate::tls::{self, Stream};

const MAX_REDIRECTS: usize = 5;

/// All but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Checks what a namespace asks of such an origin.
pub(crate) fn check(supply: &Supply) -> Result<(), &'static str> {
    match &supply.query {
        _ if !supply.follows.is_empty() || supply.keys_query.is_some() => {
            Err("'follow' and 'keys-query' need a database, and its origin is HTTP")
        }
        Some(path) if path.starts_with('/') && path.contains("{}") && !path.contains('#') => Ok(()),
        _ => Err("a query for HTTP is a path with {} for the id, such as /products/{}"),
    }
}

/// Those of every request.
pub(crate) struct Headers(HeaderMap);

impl Headers {
    pub(crate) fn new(address: &Address, given: &[(String, Secret)]) -> Result<Self, String> {
        let mut all = vec![
            (HOST, address.url[Position::BeforeHost..Position::AfterPort].to_owned()),
            (USER_AGENT, format!("levee/{}", levee_engine::VERSION)),
        ];
        if !address.user.is_empty() || address.password.is_some() {
            let login = format!("{}:{}", address.user, address.password.as_deref().unwrap_or(""));
            all.push((AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login))));
        }
        for (name, value) in given {
            let name = HeaderName::try_from(name).map_err(|_| "a header's name is not valid")?;
            all.push((name, address::expand(value.as_bytes())?));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in all {
            let value = HeaderValue::try_from(value).map_err(|_| format!("{name} is not valid"))?;
            headers.insert(name, value);
        }
        Ok(Self(headers))
    }
}

pub(crate) struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    /// Dropping it closes the socket.
    _driver: JoinSet<hyper::Result<()>>,
}

impl From<hyper::Error> for Fault {
    fn from(error: hyper::Error) -> Self {
        Self::unreachable(error)
    }
}

impl Connection {
    pub(crate) async fn open(Origin { address, tls, .. }: &Origin) -> Result<Self> {
        let socket = tls::dial(address).await?;
        let stream: Box<dyn Stream> = match address.encryption {
            Encryption::Off => Box::new(socket),
            _ => tls.secure(address, socket).await?,
        };
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self { sender, _driver: JoinSet::from_iter([connection]) })
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.sender.is_closed()
    }

    pub(crate) async fn fetch(&mut self, supplier: &Supplier, ids: &[&[u8]]) -> Result<Vec<Found>> {
        let mut all = Vec::new();
        for id in ids {
            all.push(match locate(&supplier.origin.address.url, supplier.query(), id) {
                Ok(url) => Ok(self.get(&supplier.origin, url).await?),
                Err(fault) => Err(fault),
            });
        }
        Ok(all)
    }

    async fn get(&mut self, origin: &Origin, mut url: Url) -> Found {
        for _ in 0..=MAX_REDIRECTS {
            let (status, headers, body) = self.exchange(origin, &url).await?;
            let brief = format!("it answered with the status {}", status.as_u16());
            match status.as_u16() {
                200 | 203 | 204
                    if headers.get(CONTENT_ENCODING).is_none_or(|it| it == "identity") =>
                {
                    return Ok(Some(body));
                }
                200 | 203 => return Err(Fault::refused("it compressed an answer unasked")),
                404 | 410 => return Ok(None),
                301..=303 | 307 | 308 => {
                    let next =
                        headers.get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
                    url = (next.filter(|next| next.origin() == url.origin()))
                        .ok_or_else(|| Fault::refused("it redirected to another server"))?;
                }
                408 | 429 | 502..=504 => return Err(Fault::new(Kind::Overloaded, brief, "")),
                _ => return Err(Fault::refused(brief)),
            }
        }
        Err(Fault::refused("it redirected too many times"))
    }

    async fn exchange(
        &mut self,
        origin: &Origin,
        url: &Url,
    ) -> Result<(StatusCode, HeaderMap, Bytes)> {
        if self.sender.ready().await.is_err() {
            *self = Self::open(origin).await?;
        }
        let request = Request::get(&url[Position::BeforePath..Position::AfterQuery]);
        let mut request =
            request.body(Empty::new()).map_err(|_| Fault::refused("the path is not valid"))?;
        *request.headers_mut() = origin.headers.0.clone();
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        match Limited::new(body, MAX_VALUE_BYTES).collect().await {
            Ok(body) => Ok((head.status, head.headers, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(Fault::too_large()),
            Err(error) => Err(Fault::unreachable(error)),
        }
    }
}

fn locate(base: &Url, template: &str, id: &[u8]) -> Result<Url> {
    // No escape keeps these from meaning another path.
    if matches!(id, b"" | b"." | b"..") {
        return Err(Fault::refused("that id cannot be a segment of a path"));
    }
    let path = template.replace("{}", &percent_encode(id, ESCAPED).to_string());
    let url = format!("{}{path}", base.as_str().trim_end_matches('/'));
    Url::parse(&url).map_err(|_| Fault::refused("the path is not valid"))
}
