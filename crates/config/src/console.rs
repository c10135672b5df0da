//! Where the console listens.

use std::net::IpAddr;

use crate::error::ValueError;
use crate::quantity::items;
use crate::syntax::{Integer, Syntax, shown};
use crate::table::Config;
use crate::values::BindAddress;

const PORT_OFFSET: u16 = 1000;

impl Config {
    /// The console speaks plain HTTP. So it is never on by default where that would be a way round
    /// TLS or a Unix socket's permissions.
    pub fn console_port_in_use(&self) -> Option<u16> {
        let is_plain = self.port != 0 && self.bind.iter().any(takes_loopback);
        let automatic = self.port.checked_add(PORT_OFFSET).filter(|_| is_plain);
        self.console_port.or(automatic).filter(|&port| port != 0)
    }
}

fn takes_loopback(BindAddress { host, .. }: &BindAddress) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// `None` is `auto`.
pub(crate) struct PortOrAuto;

impl Syntax<Option<u16>> for PortOrAuto {
    fn read(&self, text: &[u8], _: &Option<u16>) -> Result<Option<u16>, ValueError> {
        let is_given = !text.eq_ignore_ascii_case(b"auto");
        is_given.then(|| Integer(0, u16::MAX.into()).read(text, &0)).transpose()
    }

    fn show(&self, value: &Option<u16>) -> Vec<u8> {
        value.map_or_else(|| shown("auto"), shown)
    }

    fn describe(&self) -> String {
        "0 to 65535, or `auto`".into()
    }
}

pub(crate) struct HostNames;

impl Syntax<Vec<String>> for HostNames {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], _: &Vec<String>) -> Result<Vec<String>, ValueError> {
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
        let read = |name: &[u8]| match name.iter().all(in_name) {
            true => Ok(String::from_utf8_lossy(name).into_owned()),
            false => Err(ValueError::NotAHostName),
        };
        items(text).map(read).collect()
    }

    fn show(&self, value: &Vec<String>) -> Vec<u8> {
        value.join(" ").into()
    }

    fn describe(&self) -> String {
        "host names, separated by spaces".into()
    }
}
