//! Who a request says that it is from.
//!
//! A program sends its password each time. The pages exchange it for a token, so that no browser
//! stores it. There are no cookies, which a browser would also send to the host's other ports.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use levee_config::Secret;
use parking_lot::Mutex;

use crate::error::{Error, Result};

const LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// Past this, a user's new token ends its oldest.
const MAX_TOKENS_OF_USER: usize = 256;

#[derive(Clone)]
pub(crate) struct Credentials {
    pub(crate) user: Vec<u8>,
    pub(crate) password: Secret,
}

impl Credentials {
    /// With no name they are those of the default user, as for `requirepass`.
    pub(crate) fn new(user: &[u8], password: &[u8]) -> Self {
        let user = if user.is_empty() { b"default" } else { user };
        Self { user: user.into(), password: Secret::new(password) }
    }
}

/// By token. The password is kept and tried anew for each request, so changing it ends the token.
#[derive(Default)]
pub(crate) struct Logins(Mutex<HashMap<String, (Credentials, Instant)>>);

impl Logins {
    /// For credentials that the server has accepted.
    pub(crate) fn begin(&self, credentials: Credentials) -> Result<String> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| Error::unavailable(error.to_string()))?;
        let (token, mut all) = (BASE64_URL_SAFE_NO_PAD.encode(random), self.0.lock());
        all.retain(|_, (_, began)| began.elapsed() < LIFETIME);
        let own = Vec::from_iter(all.iter().filter(|(_, (it, _))| it.user == credentials.user));
        let oldest = own.iter().min_by_key(|(_, (_, began))| began).map(|(it, _)| it.to_string());
        if let Some(oldest) = oldest.filter(|_| own.len() >= MAX_TOKENS_OF_USER) {
            all.remove(&oldest);
        }
        all.insert(token.clone(), (credentials, Instant::now()));
        Ok(token)
    }

    pub(crate) fn end(&self, headers: &HeaderMap) {
        if let Some(token) = given(headers, "Bearer") {
            self.0.lock().remove(token);
        }
    }

    pub(crate) fn credentials(&self, headers: &HeaderMap) -> Result<Option<Credentials>> {
        if let Some(token) = given(headers, "Bearer") {
            let all = self.0.lock();
            let login = all.get(token).filter(|(_, began)| began.elapsed() < LIFETIME);
            let (credentials, _) =
                login.ok_or_else(|| Error::unauthorized("This login has ended"))?;
            return Ok(Some(credentials.clone()));
        }
        let basic = || {
            let pair = BASE64_STANDARD.decode(given(headers, "Basic")?).ok()?;
            let colon = pair.iter().position(|&byte| byte == b':')?;
            Some(Credentials::new(&pair[..colon], &pair[colon + 1..]))
        };
        let malformed = || Error::unauthorized("The Authorization header is malformed");
        headers
            .contains_key(header::AUTHORIZATION)
            .then(|| basic().ok_or_else(malformed))
            .transpose()
    }
}

fn given<'a>(headers: &'a HeaderMap, wanted_scheme: &str) -> Option<&'a str> {
    let (scheme, rest) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted_scheme).then_some(rest.trim())
}
