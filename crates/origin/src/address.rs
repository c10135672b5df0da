//! Where an origin is, and who levee is to it.

use std::env;
use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Host, Url};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Postgres,
    Mysql,
    Http,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encryption {
    Off,
    /// If the server offers it, with any certificate.
    Preferred,
    /// With any certificate.
    Required,
    Verified,
}

pub(crate) struct Address {
    pub(crate) protocol: Protocol,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    pub(crate) password: Option<String>,
    pub(crate) database: String,
    pub(crate) encryption: Encryption,
    pub(crate) ca_file: Option<PathBuf>,
    /// Without the user and the password.
    pub(crate) url: Url,
}

impl Address {
    /// No error repeats any part of the URL.
    pub(crate) fn parse(text: &str, ca_file: Option<PathBuf>) -> Result<Self, String> {
        let mut url = Url::parse(text).map_err(|error| {
            format!("its URL is not valid ({error}); in a password, write / ? # as %2F %3F %23")
        })?;
        let (protocol, port, encryption) = match url.scheme() {
            "postgres" | "postgresql" => (Protocol::Postgres, 5432, Encryption::Preferred),
            "mysql" | "mariadb" => (Protocol::Mysql, 3306, Encryption::Preferred),
            "http" => (Protocol::Http, 80, Encryption::Off),
            "https" => (Protocol::Http, 443, Encryption::Verified),
            _ => return Err("its URL must begin postgres://, mysql://, http:// or https://".into()),
        };
        let host = match url.host().ok_or("its URL has no host")? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let decoded = |part: &str| {
            let text = percent_decode_str(part).decode_utf8().ok().filter(|it| !it.contains('\0'));
            text.map(String::from).ok_or("its URL has an escape that is not text")
        };
        let (user, password) = (decoded(url.username())?, url.password().map(decoded).transpose()?);
        let database = decoded(url.path().trim_start_matches('/'))?;
        _ = (url.set_username(""), url.set_password(None));
        let port = url.port().unwrap_or(port);
        let mut address =
            Self { protocol, host, port, user, password, database, encryption, ca_file, url };
        match protocol {
            _ if address.url.fragment().is_some() => Err("its URL has a #; write it as %23".into()),
            Protocol::Http if address.url.query().is_some() => {
                Err("its URL has a ?, which belongs in a namespace's query".into())
            }
            Protocol::Http => Ok(address),
            _ if address.user.is_empty() => Err("its URL has no user before the host".into()),
            _ => address.apply_parameters().map(|()| address),
        }
    }

    fn apply_parameters(&mut self) -> Result<(), String> {
        for (name, value) in self.url.query_pairs() {
            match &*name {
                "sslmode" | "ssl-mode" => self.encryption = encryption(&value)?,
                "sslrootcert" | "ssl-ca" => self.ca_file = Some(PathBuf::from(&*value)),
                _ => return Err("its URL may have only sslmode and sslrootcert after the ?".into()),
            }
        }
        if self.ca_file.is_some() && self.encryption != Encryption::Off {
            self.encryption = Encryption::Verified;
        }
        Ok(())
    }
}

/// By PostgreSQL's name or MySQL's.
fn encryption(mode: &str) -> Result<Encryption, &'static str> {
    match &*mode.to_ascii_lowercase().replace('_', "-") {
        "disable" | "disabled" => Ok(Encryption::Off),
        "prefer" | "preferred" => Ok(Encryption::Preferred),
        "require" | "required" => Ok(Encryption::Required),
        "verify-ca" | "verify-full" | "verify-identity" => Ok(Encryption::Verified),
        _ => Err("sslmode is disable, prefer, require or verify-full"),
    }
}

/// Replaces each `${NAME}` from the environment.
pub(crate) fn expand(template: &[u8]) -> Result<String, String> {
    let template = str::from_utf8(template).map_err(|_| "it is not UTF-8 text")?;
    expand_with(template, |name| env::var(name).ok())
}

/// One that stands for a URL's user or password is escaped, so that any character may be in it.
fn expand_with(template: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("${") {
        let is_name = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let (name, after) = (after.split_once('}').filter(|(name, _)| is_name(name)))
            .ok_or("a ${ must be followed by the name of a variable, and a }")?;
        let value = lookup(name).ok_or_else(|| format!("the variable {name} is not set"))?;
        expanded.push_str(before);
        if expanded.contains("://") && after.contains('@') {
            expanded.extend(utf8_percent_encode(&value, NON_ALPHANUMERIC));
        } else {
            expanded.push_str(&value);
        }
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_from_the_environment_may_hold_any_character() {
        let lookup =
            |name: &str| Some(if name == "PASSWORD" { "p@s/s#%41 é" } else { "db:7" }.into());
        let url = expand_with("postgres://me:${PASSWORD}@${HOST}/shop", lookup).unwrap();
        let Address { password, host, port, .. } = Address::parse(&url, None).unwrap();
        assert_eq!((password.as_deref(), &*host, port), (Some("p@s/s#%41 é"), "db", 7));
    }
}
