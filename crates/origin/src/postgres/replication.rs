//! Following PostgreSQL by logical replication.
//!
//! Invariant: the slot is temporary. The server drops it when the connection ends, and ends a
//! connection that has stopped answering, so it never keeps the log for a levee that has gone.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut};
use levee_config::Follow;
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, CopyData};
use tokio::time::{sleep, timeout_at};

use super::Connection;
use super::pgoutput::{Decoder, Malformed};
use super::tables::Table;
use super::wire::{Wire, fault_of, text};
use crate::fault::{Fault, Result};
use crate::feed::{self, Changes, Feed};
use crate::origin::{Origin, within};

/// The server drops a levee that has been silent for so many times `feed-timeout`.
const SERVER_TIMEOUTS: u32 = 4;

/// A new slot waits for every transaction that is writing to end. The server does not notice
/// meanwhile if levee has gone, so it is told to wait for none for longer than the first of these.
const MAX_LOCK_WAIT: &str = "60s";
const MAX_SLOT_WAIT: Duration = Duration::from_secs(600);

const TRANSACTIONS_INTERVAL: Duration = Duration::from_millis(20);

const DESCRIBE: &str = "levee_describe";

pub(crate) struct Replication {
    wire: Wire,
    decoder: Decoder,
    /// How much of the log has been read.
    position: u64,
    report_interval: Duration,
    next_report: Instant,
}

pub(crate) struct Monitor {
    connection: Connection,
    follows: Vec<Follow>,
    tables: Vec<Table>,
}

impl Feed for Replication {
    /// The low half of a transaction's id.
    type Mark = u32;
    type Monitor = Monitor;

    async fn open(origin: &Origin, follows: &[Follow]) -> Result<(Self, Monitor)> {
        let limit = origin.options.feed_timeout;
        let mut monitor = within(limit, Monitor::open(origin, follows)).await?;
        let publications = monitor.tables.iter().map(|table| table.publication.as_ref());
        let publications =
            publications.collect::<Result<BTreeSet<_>, _>>().map_err(Fault::not_set_up)?;
        let names =
            Vec::from_iter(publications.into_iter().map(|it| escape_identifier(it))).join(",");

        monitor.outwait_transactions(origin).await?;
        let mut wire = within(limit, connect(origin, &monitor.connection.identity)).await?;
        let slot = format!("levee_{:016x}", fastrand::u64(..));
        let create =
            format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT");
        within(MAX_SLOT_WAIT, wire.row(&create)).await?;
        let options =
            format!("proto_version '1', publication_names '{}'", names.replace('\'', "''"));
        frontend::query(
            &format!("START_REPLICATION SLOT {slot} LOGICAL 0/0 ({options})"),
            &mut wire.output,
        )?;
        wire.flush().await?;

        let (decoder, report_interval) =
            (Decoder::new(monitor.tables.clone()), origin.sign_interval());
        let next_report = Instant::now() + report_interval;
        Ok((Self { wire, decoder, position: 0, report_interval, next_report }, monitor))
    }

    async fn next(&mut self) -> Result<Option<(u32, Changes)>> {
        loop {
            if Instant::now() >= self.next_report {
                self.report().await?;
            }
            let Ok(message) = timeout_at(self.next_report.into(), self.wire.next()).await else {
                continue;
            };
            return match message? {
                Message::CopyData(body) => self
                    .take(body.data())
                    .map_err(|Malformed| Fault::unreachable("the feed has sent a strange message")),
                Message::ErrorResponse(body) => Err(fault_of(&body)),
                _ => Err(Fault::unreachable("the server has ended the feed")),
            };
        }
    }
}

async fn connect(origin: &Origin, identity: &str) -> Result<Wire> {
    let timeout_ms = (origin.options.feed_timeout * SERVER_TIMEOUTS).as_millis().to_string();
    let settings = [
        ("replication", "database"),
        ("wal_sender_timeout", &*timeout_ms),
        ("statement_timeout", "0"),
        ("lock_timeout", MAX_LOCK_WAIT),
    ];
    let mut wire = Wire::connect(origin, &settings).await.map_err(|fault| {
        let statement =
            format!("ALTER ROLE {} REPLICATION;", escape_identifier(&origin.address.user));
        match fault.has_state("42501") {
            true => Fault::not_set_up(format_args!("the role may not replicate. Run: {statement}")),
            false => fault,
        }
    })?;
    // A change carries its whole row, however large.
    wire.max_message_bytes = usize::MAX;
    if wire.identity().await? != identity {
        return Err(Fault::several_servers());
    }
    Ok(wire)
}

impl Replication {
    fn take(&mut self, mut data: &[u8]) -> Result<Option<(u32, Changes)>, Malformed> {
        let (kind, position) = (data.try_get_u8()?, data.try_get_u64()?);
        self.position = self.position.max(position);
        match kind {
            b'w' => self.decoder.take(data.get(16..).ok_or(Malformed)?),
            b'k' => {
                if data.last() == Some(&1) {
                    self.next_report = Instant::now();
                }
                Ok(None)
            }
            _ => Err(Malformed),
        }
    }

    /// Lets the server forget what has been read, which nobody will ask for again, and asks it for
    /// a sign of life.
    async fn report(&mut self) -> Result {
        let mut status = vec![b'r'];
        [self.position, self.position, self.position, 0]
            .into_iter()
            .for_each(|it| status.put_u64(it));
        status.put_u8(1);
        CopyData::new(&*status)?.write(&mut self.wire.output);
        self.next_report = Instant::now() + self.report_interval;
        self.wire.flush().await
    }
}

impl Monitor {
    async fn open(origin: &Origin, follows: &[Follow]) -> Result<Self> {
        let mut connection = Connection::open(origin, origin.options.feed_timeout).await?;
        check_settings(&mut connection.wire).await?;
        Table::prepare(&mut connection.wire, DESCRIBE).await?;
        let tables = Table::find_with(&mut connection.wire, DESCRIBE, follows).await?;
        Ok(Self { connection, follows: follows.to_vec(), tables })
    }

    /// Waits until the transactions that are writing now have ended. A slot would wait for them
    /// too, but would hold the log back for as long as that took.
    async fn outwait_transactions(&mut self, origin: &Origin) -> Result {
        let (wire, limit) = (&mut self.connection.wire, origin.options.feed_timeout);
        // A snapshot leaves out those that began after the last one that has ended.
        let sql = "SELECT string_agg(transactionid::text, ',') FROM pg_locks \
                   WHERE locktype = 'transactionid' AND granted";
        let mut open = async || {
            let row = within(limit, wire.row(sql)).await?;
            Ok::<_, Fault>(BTreeSet::from_iter(
                text(&row, 0).split_terminator(',').map(String::from),
            ))
        };
        let (first, mut delay, mut patience) =
            (open().await?, TRANSACTIONS_INTERVAL, Some(Instant::now() + limit));
        while !first.is_disjoint(&open().await?) {
            if patience.take_if(|until| Instant::now() > *until).is_some() {
                origin.warn("following cannot start until its open transactions have ended");
                delay = origin.sign_interval();
            }
            sleep(delay).await;
        }
        Ok(())
    }
}

async fn check_settings(wire: &mut Wire) -> Result {
    let sql = "SELECT current_setting('server_version_num')::int >= 130000, \
               current_setting('wal_level'), current_setting('synchronous_standby_names')";
    let row = wire.row(sql).await?;
    Err(Fault::not_set_up(match [0, 1, 2].map(|column| text(&row, column)) {
        ["f", ..] => "following needs PostgreSQL 13 or later",
        [_, level, _] if level != "logical" => {
            "it does not log enough. Run this, and restart it: ALTER SYSTEM SET wal_level = logical;"
        }
        [.., standbys] if standbys.contains('*') => {
            "it would take levee for a synchronous standby, which keeps nothing. Name the real \
             ones: ALTER SYSTEM SET synchronous_standby_names = '...'; SELECT pg_reload_conf();"
        }
        _ => return Ok(()),
    }))
}

impl feed::Monitor<u32> for Monitor {
    fn identity(&self) -> &str {
        &self.connection.identity
    }

    async fn visible(&mut self) -> Result<impl Fn(&u32) -> bool + use<>> {
        // The oldest that is running, the first that has not ended, and those running between.
        let row = self.connection.wire.row("SELECT pg_current_snapshot()").await?;
        let ids = text(&row, 0).split([':', ',']).filter_map(|id| id.parse::<u64>().ok());
        let mut ids = ids.map(|id| id as u32).skip(1);
        let next = ids.next().ok_or_else(|| Fault::unreachable("its snapshot cannot be read"))?;
        let running = BTreeSet::from_iter(ids);
        Ok(move |xid: &u32| xid.wrapping_sub(next).cast_signed() < 0 && !running.contains(xid))
    }

    async fn inspect(&mut self) -> Result {
        let wire = &mut self.connection.wire;
        check_settings(wire).await?;
        let is_same = Table::find_with(wire, DESCRIBE, &self.follows).await? == self.tables;
        if is_same { Ok(()) } else { Err(Fault::refused("a followed table has been altered")) }
    }
}
