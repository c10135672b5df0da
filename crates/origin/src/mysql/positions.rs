//! How far a server has got with making its commits visible.
//!
//! Both servers write a transaction to the log before queries can see it. MySQL then adds it to its
//! set of executed transactions, and MariaDB advances the position that a new snapshot would have.

use std::collections::HashMap;

use mysql_async::binlog::events::GtidEvent;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStreamRequest, Conn, Sid};

use crate::fault::{Fault, Result};

/// Names a transaction.
#[derive(Clone)]
pub(crate) enum Mark {
    /// Its server and any tag, and its number.
    Gtid(String, u64),
    /// The number of the file that it is in, and where it ends.
    End(u64, u64),
}

impl Mark {
    pub(super) fn of(event: &GtidEvent) -> Self {
        let server = format!("{:032x}", u128::from_be_bytes(event.sid()));
        Self::Gtid(source(&server, event.tag().map(|tag| tag.as_str())), event.gno())
    }
}

fn source(server: &str, tag: Option<&str>) -> String {
    format!("{}:{}", server.replace('-', ""), tag.unwrap_or_default())
}

pub(super) fn file_number(name: &str) -> u64 {
    name.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

pub(super) enum Visible {
    Executed(Vec<Stretch>),
    UpTo { file: String, position: u64 },
}

/// Transactions of one server and tag, with consecutive numbers.
pub(super) struct Stretch {
    server: String,
    tag: Option<String>,
    first: u64,
    last: u64,
}

impl Visible {
    pub(super) async fn now(conn: &mut Conn, is_mariadb: bool) -> Result<Self> {
        if !is_mariadb {
            let set: String = super::first(conn, "SELECT @@GLOBAL.gtid_executed").await?;
            return Ok(Self::Executed(stretches(&set)));
        }
        let rows: Vec<(String, String)> =
            conn.query("SHOW STATUS LIKE 'Binlog\\_snapshot\\_%'").await?;
        let mut status: HashMap<_, _> = rows.into_iter().collect();
        let position = status.get("Binlog_snapshot_position").and_then(|it| it.parse().ok());
        let (file, position) = (status.remove("Binlog_snapshot_file").zip(position))
            .ok_or_else(|| Fault::not_set_up("it does not say how far its binary log has got"))?;
        Ok(Self::UpTo { file, position })
    }

    pub(super) fn has(&self, mark: &Mark) -> bool {
        match (self, mark) {
            (Self::Executed(all), Mark::Gtid(wanted, number)) => all.iter().any(|it| {
                (it.first..=it.last).contains(number)
                    && source(&it.server, it.tag.as_deref()) == *wanted
            }),
            (Self::UpTo { file, position }, &Mark::End(number, end)) => {
                (number, end) <= (file_number(file), *position)
            }
            _ => false,
        }
    }

    /// Whether it has all that was visible `earlier`, as it has unless the log has been reset.
    pub(super) fn follows(&self, earlier: &Self) -> bool {
        match earlier {
            Self::Executed(all) => all
                .iter()
                .all(|it| self.has(&Mark::Gtid(source(&it.server, it.tag.as_deref()), it.last))),
            Self::UpTo { file, position } => self.has(&Mark::End(file_number(file), *position)),
        }
    }

    /// Asks for every other transaction.
    pub(super) fn request_rest(&self) -> Result<BinlogStreamRequest<'_>> {
        // A server hangs up on a replica when another comes with the same number.
        let request = BinlogStreamRequest::new(fastrand::u32(1 << 30..));
        match self {
            Self::UpTo { file, position } => {
                Ok(request.with_filename(file.as_bytes()).with_pos(*position))
            }
            Self::Executed(all) => {
                let sid = |of_one: &[Stretch]| {
                    let name = [Some(&of_one[0].server), of_one[0].tag.as_ref()]
                        .into_iter()
                        .flatten()
                        .cloned();
                    let ranges = of_one.iter().map(|it| format!("{}-{}", it.first, it.last));
                    Vec::from_iter(name.chain(ranges)).join(":").parse::<Sid>()
                };
                let sids = all.chunk_by(|a, b| (&a.server, &a.tag) == (&b.server, &b.tag)).map(sid);
                Ok(request.with_gtid().with_gtid_set(sids.collect::<Result<Vec<_>, _>>()?))
            }
        }
    }
}

/// Reads a set such as `server:1-5:7:tag:1-3, server:1`.
fn stretches(set: &str) -> Vec<Stretch> {
    let mut all = Vec::new();
    for of_server in set.split(',') {
        let mut parts = of_server.trim().split(':');
        let (server, mut tag) = (parts.next().unwrap_or_default(), None);
        for part in parts {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.parse(), last.parse()) {
                (Ok(first), Ok(last)) => {
                    all.push(Stretch { server: server.into(), tag: tag.clone(), first, last })
                }
                _ => tag = Some(part.to_owned()),
            }
        }
    }
    all
}
