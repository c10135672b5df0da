//! Following MySQL or MariaDB by the rows in its binary log.

use futures_util::StreamExt;
use levee_config::Follow;
use mysql_async::BinlogStream;
use mysql_async::binlog::events::{Event, EventData, RowsEventData};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;
use mysql_async::prelude::Queryable;

use super::positions::{Mark, Visible, file_number};
use super::settings::{check_coverage, check_settings, denial, is_denial};
use super::statements::{self, Effect};
use super::tables::Table;
use super::{Connection, connect, identify};
use crate::fault::{Fault, Result};
use crate::feed::{self, Changes, Feed};
use crate::origin::{Origin, within};

/// The most that a server ever sends at once.
const MAX_EVENT_BYTES: usize = 1 << 30;

/// Events that the driver does not know, and that change no row: MySQL's newer heartbeat, and
/// MariaDB's annotations, checkpoints, ids of transactions and start of encryption.
const HARMLESS_EVENTS: [u8; 6] = [41, 160, 161, 162, 163, 164];

pub(crate) struct Binlog {
    stream: BinlogStream,
    tables: Vec<Table>,
    is_mariadb: bool,
    /// The number of the file that is being read.
    file: u64,
    /// MySQL's name for the transaction that is being read.
    gtid: Option<Mark>,
    changes: Changes,
}

pub(crate) struct Monitor {
    connection: Connection,
    tables: Vec<Table>,
    /// As of the last inspection.
    visible: Visible,
}

impl Feed for Binlog {
    type Mark = Mark;
    type Monitor = Monitor;

    async fn open(origin: &Origin, follows: &[Follow]) -> Result<(Self, Monitor)> {
        within(origin.options.feed_timeout, Self::start(origin, follows)).await
    }

    async fn next(&mut self) -> Result<Option<(Mark, Changes)>> {
        let event = self.stream.next().await;
        let event = event.ok_or_else(|| Fault::unreachable("the server has ended the feed"))??;
        if !self.take(&event)? {
            return Ok(None);
        }
        let end = Mark::End(self.file, event.header().log_pos().into());
        let mark = if self.is_mariadb { Some(end) } else { self.gtid.clone() };
        match (mark, self.changes.take()) {
            (None, Some(_)) => Err(Fault::unreachable("a transaction has no GTID")),
            (mark, changes) => Ok(mark.zip(changes)),
        }
    }
}

impl Binlog {
    async fn start(origin: &Origin, follows: &[Follow]) -> Result<(Self, Monitor)> {
        let limit = origin.options.feed_timeout;
        let mut connection = Connection::open(origin, limit).await?;
        let Connection { conn, is_mariadb, identity, .. } = &mut connection;
        let is_mariadb = *is_mariadb;
        check_settings(conn, is_mariadb, &[]).await?;
        // Tables are looked at after this, so that the feed shows any change that is missed here.
        let visible = Visible::now(conn, is_mariadb).await?;
        let mut tables = Vec::new();
        for follow in follows {
            let table = Table::find(conn, follow).await?;
            table.check(conn).await?;
            tables.push(table);
        }
        check_coverage(conn, is_mariadb, &tables).await?;

        let mut replica = connect(origin, MAX_EVENT_BYTES).await?;
        if identify(&mut replica).await?.0 != *identity {
            return Err(Fault::several_servers());
        }
        let period_ns = origin.sign_interval().as_nanos();
        let wishes = format!(
            "SET @master_heartbeat_period = {period_ns}, @source_heartbeat_period = {period_ns}, \
             @mariadb_slave_capability = 4"
        );
        replica.query_drop(wishes).await?;
        let mut stream = match replica.get_binlog_stream(visible.request_rest()?).await {
            Err(mysql_async::Error::Server(error)) if is_denial(&error) => {
                return Err(denial(conn).await?);
            }
            result => result?,
        };
        // Only now does the server say whether it can start from there.
        let rotation = stream.next().await.transpose()?;
        let (changes, gtid) = Default::default();
        let mut binlog =
            Self { stream, tables: tables.clone(), is_mariadb, file: 0, gtid, changes };
        rotation.map(|event| binlog.take(&event)).transpose()?;
        if let Visible::UpTo { file, .. } = &visible {
            binlog.file = file_number(file);
        }
        Ok((binlog, Monitor { connection, tables, visible }))
    }

    /// Says whether an event ends a transaction.
    fn take(&mut self, event: &Event) -> Result<bool> {
        match event.read_data()? {
            Some(EventData::RotateEvent(rotation)) if !rotation.is_fake() => {
                self.file = file_number(&rotation.name());
            }
            Some(EventData::GtidEvent(gtid)) => self.gtid = Some(Mark::of(&gtid)),
            Some(EventData::AnonymousGtidEvent(_)) => self.gtid = None,
            Some(EventData::RowsEvent(rows)) => self.take_rows(&rows)?,
            Some(EventData::XidEvent(_) | EventData::XaPrepareLogEvent(_)) => return Ok(true),
            Some(EventData::QueryEvent(query)) => {
                return self.take_statement(&query.query().to_lowercase(), &query.schema());
            }
            Some(EventData::ExecuteLoadQueryEvent(_)) => {
                self.changes.wholes.extend(0..self.tables.len())
            }
            Some(EventData::IncidentEvent(_)) => {
                return Err(Fault::refused("the server says that its log has a gap"));
            }
            None if !HARMLESS_EVENTS.contains(&event.header().event_type_raw()) => {
                return Err(Fault::refused("the log has an event that levee cannot read"));
            }
            _ => {}
        }
        Ok(false)
    }

    fn take_statement(&mut self, statement: &str, schema: &str) -> Result<bool> {
        let all = 0..self.tables.len();
        let is_named =
            |table: &Table| statements::names(statement, schema, (&table.schema, &table.name));
        let named = Vec::from_iter(all.clone().filter(|&at| is_named(&self.tables[at])));
        match statements::effect(statement, !named.is_empty()) {
            Effect::Nothing => return Ok(false),
            Effect::Commit => {}
            Effect::Truncate => self.changes.wholes.extend(named),
            Effect::Anything => self.changes.wholes.extend(all),
            Effect::Alter => return Err(Fault::refused("a followed table may have been altered")),
        }
        Ok(true)
    }

    fn take_rows(&mut self, rows: &RowsEventData) -> Result {
        let map = self.stream.get_tme(rows.table_id());
        // An event that only ends a statement may have no table.
        let Some(map) = map else {
            let is_empty = rows.rows_data().is_empty();
            return if is_empty {
                Ok(())
            } else {
                Err(Fault::refused("the log has rows of no table"))
            };
        };
        let is_this = |(_, table): &(usize, &Table)| {
            map.table_name().eq_ignore_ascii_case(&table.name)
                && map.database_name().eq_ignore_ascii_case(&table.schema)
        };
        for (number, table) in self.tables.iter().enumerate().filter(is_this) {
            // A session may ask for rows to be logged with only some of their columns.
            let [before, after] =
                [rows.columns_before_image(), rows.columns_after_image()].map(|present| {
                    let present =
                        present.filter(|it| it.get(table.position).is_some_and(|bit| *bit))?;
                    Some(present[..table.position].count_ones())
                });
            for pair in rows.rows(map) {
                let Ok((old, new)) = pair else {
                    self.changes.wholes.insert(number);
                    break;
                };
                let is_unchanged = old.is_some() && after.is_none();
                let mut record = |row: BinlogRow, place: Option<usize>| match place
                    .and_then(|at| row.as_ref(at))
                {
                    Some(BinlogValue::Value(id)) => table.record(number, id, &mut self.changes),
                    _ => _ = self.changes.wholes.insert(number),
                };
                old.into_iter().for_each(|row| record(row, before));
                new.filter(|_| !is_unchanged).into_iter().for_each(|row| record(row, after));
            }
        }
        Ok(())
    }
}

impl feed::Monitor<Mark> for Monitor {
    fn identity(&self) -> &str {
        &self.connection.identity
    }

    async fn visible(&mut self) -> Result<impl Fn(&Mark) -> bool + use<>> {
        let visible = Visible::now(&mut self.connection.conn, self.connection.is_mariadb).await?;
        Ok(move |mark: &Mark| visible.has(mark))
    }

    async fn inspect(&mut self) -> Result {
        let Connection { conn, is_mariadb, .. } = &mut self.connection;
        check_settings(conn, *is_mariadb, &self.tables).await?;
        // The feed would go on waiting at its old place in the new log.
        let earlier = std::mem::replace(&mut self.visible, Visible::now(conn, *is_mariadb).await?);
        if self.visible.follows(&earlier) {
            Ok(())
        } else {
            Err(Fault::refused("its log has been reset"))
        }
    }
}
