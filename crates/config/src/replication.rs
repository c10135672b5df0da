//! The settings that name other servers.

use std::fmt;

use crate::error::ValueError;
use crate::quantity::{integer, items, within};
use crate::syntax::{Syntax, shown};

const MAX_HOST_BYTES: usize = 255;

/// Where a server listens.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Primary {
    pub host: String,
    pub port: u16,
}

impl Primary {
    /// `None` for `NO ONE`.
    pub fn parse(host: &[u8], port: &[u8]) -> Result<Option<Self>, ValueError> {
        if host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one") {
            return Ok(None);
        }
        Ok(Some(Self { host: Self::parse_host(host)?, port: within(integer(port)?, 0, 65_535)? }))
    }

    /// Nothing that it lets through could forge a field of `INFO`.
    pub fn parse_host(text: &[u8]) -> Result<String, ValueError> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte);
        let is_host = (1..=MAX_HOST_BYTES).contains(&text.len()) && text.iter().all(is_plain);
        is_host.then(|| String::from_utf8_lossy(text).into()).ok_or(ValueError::NotAHost)
    }
}

impl fmt::Display for Primary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(crate) struct HostAndPort;

impl Syntax<Option<Primary>> for HostAndPort {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], _: &Option<Primary>) -> Result<Option<Primary>, ValueError> {
        match Vec::from_iter(items(text))[..] {
            [] => Ok(None),
            [host, port] => Primary::parse(host, port),
            _ => Err(ValueError::NotAPrimary),
        }
    }

    fn show(&self, value: &Option<Primary>) -> Vec<u8> {
        value.iter().flat_map(|Primary { host, port }| shown(format!("{host} {port}"))).collect()
    }

    fn describe(&self) -> String {
        "a host and a port, or `no one`".into()
    }
}

pub(crate) struct OptionalHost;

impl Syntax<Option<String>> for OptionalHost {
    fn read(&self, text: &[u8], _: &Option<String>) -> Result<Option<String>, ValueError> {
        (!text.is_empty()).then(|| Primary::parse_host(text)).transpose()
    }

    fn show(&self, value: &Option<String>) -> Vec<u8> {
        value.iter().flat_map(shown).collect()
    }

    fn describe(&self) -> String {
        "a name or an address".into()
    }
}
