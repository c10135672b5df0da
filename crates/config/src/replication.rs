//! The settings that name other servers.

use std::fmt;

use crate::error::ValueError;
use crate::quantity::{integer, items, within};
use crate::syntax::{Syntax, shown};
use crate::table::Config;

const MAX_HOST_BYTES: usize = 255;

/// Where a server listens.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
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

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

impl Config {
    /// The port on which other servers can reach this one.
    pub fn announced_port(&self) -> u16 {
        match self.replica_announce_port {
            0 if self.tls_replication && self.tls_port != 0 => self.tls_port,
            0 => self.port,
            announced => announced,
        }
    }
}

pub(crate) struct HostAndPort;

impl Syntax<Option<Address>> for HostAndPort {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], _: &Option<Address>) -> Result<Option<Address>, ValueError> {
        match Vec::from_iter(items(text))[..] {
            [] => Ok(None),
            [host, port] => Address::parse(host, port),
            _ => Err(ValueError::NotAPrimary),
        }
    }

    fn show(&self, value: &Option<Address>) -> Vec<u8> {
        value.iter().flat_map(|Address { host, port }| shown(format!("{host} {port}"))).collect()
    }

    fn describe(&self) -> String {
        "a host and a port, or `no one`".into()
    }
}

pub(crate) struct OptionalHost;

impl Syntax<Option<String>> for OptionalHost {
    fn read(&self, text: &[u8], _: &Option<String>) -> Result<Option<String>, ValueError> {
        (!text.is_empty()).then(|| Address::parse_host(text)).transpose()
    }

    fn show(&self, value: &Option<String>) -> Vec<u8> {
        value.iter().flat_map(shown).collect()
    }

    fn describe(&self) -> String {
        "a name or an address".into()
    }
}

pub(crate) struct GroupName;

impl Syntax<Option<String>> for GroupName {
    fn read(&self, text: &[u8], _: &Option<String>) -> Result<Option<String>, ValueError> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
        let is_name = text.len() <= MAX_HOST_BYTES && text.iter().all(is_plain);
        let name = (!text.is_empty()).then(|| String::from_utf8_lossy(text).into());
        is_name.then_some(name).ok_or(ValueError::NotAName)
    }

    fn show(&self, value: &Option<String>) -> Vec<u8> {
        value.iter().flat_map(shown).collect()
    }

    fn describe(&self) -> String {
        "a name".into()
    }
}

pub(crate) struct EtcdUrls;

impl Syntax<Vec<Address>> for EtcdUrls {
    const IS_LIST: bool = true;

    /// etcd's own tools separate them with commas.
    fn read(&self, text: &[u8], _: &Vec<Address>) -> Result<Vec<Address>, ValueError> {
        let read = |url: &[u8]| {
            let place = str::from_utf8(url).ok()?.strip_prefix("http://")?.trim_end_matches('/');
            let (host, port) = place.rsplit_once(':')?;
            Address::parse(host.trim_matches(['[', ']']).as_bytes(), port.as_bytes()).ok()?
        };
        let urls = items(text).flat_map(|item| item.split(|&byte| byte == b','));
        urls.filter(|url| !url.is_empty()).map(|url| read(url).ok_or(ValueError::NotEtcd)).collect()
    }

    fn show(&self, value: &Vec<Address>) -> Vec<u8> {
        Vec::from_iter(value.iter().map(|address| format!("http://{address}"))).join(" ").into()
    }

    fn describe(&self) -> String {
        "URLs such as `http://10.0.0.1:2379`".into()
    }
}
