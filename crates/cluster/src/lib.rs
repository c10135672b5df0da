//! Groups: servers that keep one data set, and elect its primary.
//!
//! levee has no consensus of its own. etcd holds one [`Record`] for each group, and each
//! member's [`Machine`] changes it only by comparing its revision.

mod etcd;
mod machine;
mod record;

use std::net::IpAddr;
use std::time::Duration;
use std::{io, thread};

use levee_config::{Address, Config};
use levee_engine::replication::{Member, Membership, Role, View};

use crate::etcd::Etcd;
use crate::machine::Machine;
use crate::record::Record;

/// How often the server is looked at.
const STEP: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the settings 'group' and 'etcd' need each other")]
    Incomplete,
    #[error("a member of a group follows the group's primary: remove 'replicaof'")]
    HasPrimary,
    #[error("a member of a group needs a port, and for 'tls-port' alone 'tls-replication yes'")]
    NoPort,
    #[error("with 'bind' for every address, set 'replica-announce-ip' to the one that others use")]
    NoHost,
    #[error("etcd is on another machine, but this server is bound to loopback: set 'bind'")]
    OnLoopback,
}

/// One that has not been joined yet.
pub struct Group {
    name: String,
    etcd: Vec<Address>,
    /// This server's.
    address: Address,
}

impl Group {
    /// `None` if the settings name none.
    pub fn of(config: &Config) -> Result<Option<Self>, SetupError> {
        let name = match (&config.group, config.etcd.is_empty()) {
            (None, true) => return Ok(None),
            (Some(name), false) => name.clone(),
            _ => return Err(SetupError::Incomplete),
        };
        if config.replicaof.is_some() {
            return Err(SetupError::HasPrimary);
        } else if config.announced_port() == 0 {
            return Err(SetupError::NoPort);
        }
        let host = config.replica_announce_ip.clone().or_else(|| bound_host(config));
        // Members on several machines would all have the same address.
        let is_loopback = |host: &str| {
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        if config.replica_announce_ip.is_none()
            && host.as_deref().is_some_and(is_loopback)
            && !config.etcd.iter().all(|it| is_loopback(&it.host))
        {
            return Err(SetupError::OnLoopback);
        }
        let address =
            Address { host: host.ok_or(SetupError::NoHost)?, port: config.announced_port() };
        Ok(Some(Self { name, etcd: config.etcd.clone(), address }))
    }

    /// Keeps the server in the role that the group gives it, from a thread of its own.
    pub fn join(self, server: Membership) -> io::Result<()> {
        let etcd = Etcd::new(self.etcd.clone(), &self.name)?;
        tracing::info!("Joining the group '{}' as {}", self.name, self.address);
        thread::Builder::new()
            .name("levee-group".into())
            .spawn(move || self.run(&server, etcd))
            .map(drop)
    }

    fn run(self, server: &Membership, mut etcd: Etcd) {
        let me = Member { id: server.id.clone(), address: self.address };
        let (mut machine, mut role) = (Machine::new(me), Role::Detached);
        let mut view =
            View { etcd_error: Some("it has not answered yet".into()), ..View::default() };
        let mut awaited = Vec::new();
        server.show(view.clone());
        if !server.assume(&role) {
            return;
        }
        loop {
            let (wanted, request) = machine.step(&server.observe());
            if wanted != role && !server.assume(&wanted) {
                return;
            }
            role = wanted;
            let Some(request) = request else {
                thread::sleep(STEP);
                continue;
            };
            let before = view.clone();
            match etcd.send(&request) {
                Ok(answer) => {
                    report_waiting(&mut awaited, answer.record.as_ref());
                    view = answer.record.as_ref().map(Record::view).unwrap_or_default();
                    machine.hear(answer);
                }
                Err(error) => view.etcd_error = Some(error.to_string()),
            }
            if view != before {
                report(&before, &view);
                server.show(view.clone());
            }
        }
    }
}

/// The address in `bind` that reaches furthest, unless that is a wildcard.
fn bound_host(config: &Config) -> Option<String> {
    let hosts =
        Vec::from_iter(config.bind.iter().map(|it| (it.host.as_str(), it.host.parse::<IpAddr>())));
    let (host, ip) =
        hosts.iter().min_by_key(|(_, ip)| ip.as_ref().is_ok_and(IpAddr::is_loopback))?;
    (!host.ends_with('*') && !ip.as_ref().is_ok_and(IpAddr::is_unspecified)).then(|| (*host).into())
}

/// Says, when it changes, which members have yet to return to a group that has lost some.
fn report_waiting(awaited: &mut Vec<String>, record: Option<&Record>) {
    let record = record.filter(|record| !record.returned.is_empty());
    let missing = record.iter().flat_map(|record| {
        record.members().filter(|old| !record.returned.iter().any(|it| it.0.address == old.address))
    });
    let missing = Vec::from_iter(missing.map(|member| member.address.to_string()));
    if std::mem::replace(awaited, missing) != *awaited && !awaited.is_empty() {
        tracing::warn!(
            "The group has no primary, and is waiting for {}. If those are gone for good, run \
             REPLICAOF NO ONE on the member that is to take over",
            awaited.join(", ")
        );
    }
}

fn report(before: &View, view: &View) {
    match (&view.etcd_error, &view.primary) {
        (Some(error), _) => tracing::warn!("No primary can be elected while etcd is down: {error}"),
        (None, Some(primary)) => {
            let in_sync = Vec::from_iter(view.in_sync.iter().map(|it| it.address.to_string()));
            let (epoch, primary) = (view.epoch, &primary.address);
            tracing::info!(
                "In epoch {epoch} the primary is {primary}. In sync: [{}]",
                in_sync.join(", ")
            );
        }
        (None, None) if before.primary.is_some() => {
            tracing::warn!("etcd has lost the group's record")
        }
        (None, None) => {}
    }
}
