//! A connection to an origin of any kind.

use std::time::Duration;

use bytes::Bytes;

use crate::address::Protocol;
use crate::fault::Result;
use crate::origin::Origin;
use crate::supplier::Supplier;
use crate::{http, mysql, postgres};

pub(crate) const MAX_VALUE_BYTES: usize = 64 << 20;

/// What an origin has for one id: a value, nothing, or a fault that concerns no other id.
pub(crate) type Found = Result<Option<Bytes>>;

/// Takes each id that `keys-query` gives, and says whether to go on.
pub(crate) type TakeId<'a> = &'a mut (dyn FnMut(&[u8]) -> bool + Send);

pub(crate) enum Connection {
    Postgres(postgres::Connection),
    Mysql(mysql::Connection),
    Http(http::Connection),
}

impl Connection {
    /// A database is told to cancel any query of it that runs for longer than `timeout`.
    pub(crate) async fn open(origin: &Origin, timeout: Duration) -> Result<Self> {
        Ok(match origin.address.protocol {
            Protocol::Postgres => {
                Self::Postgres(postgres::Connection::open(origin, timeout).await?)
            }
            Protocol::Mysql => Self::Mysql(mysql::Connection::open(origin, timeout).await?),
            Protocol::Http => Self::Http(http::Connection::open(origin).await?),
        })
    }

    /// What tells this server from another at the same address.
    pub(crate) fn identity(&self) -> &str {
        match self {
            Self::Postgres(connection) => &connection.identity,
            Self::Mysql(connection) => &connection.identity,
            Self::Http(_) => "",
        }
    }

    /// Whether it can be used again, now that its last question has been dealt with.
    pub(crate) fn is_usable(&self) -> bool {
        match self {
            Self::Postgres(connection) => connection.is_usable(),
            Self::Mysql(connection) => connection.is_usable(),
            Self::Http(connection) => connection.is_usable(),
        }
    }

    /// With no ids, a database only prepares the query.
    pub(crate) async fn fetch(&mut self, supplier: &Supplier, ids: &[&[u8]]) -> Result<Vec<Found>> {
        match self {
            Self::Postgres(connection) => connection.fetch(supplier, ids).await,
            Self::Mysql(connection) => connection.fetch(supplier, ids).await,
            Self::Http(connection) => connection.fetch(supplier, ids).await,
        }
    }

    pub(crate) async fn list(&mut self, keys_query: &str, take: TakeId<'_>) -> Result {
        match self {
            Self::Postgres(connection) => connection.list(keys_query, take).await,
            Self::Mysql(connection) => connection.list(keys_query, take).await,
            Self::Http(_) => unreachable!("a namespace that asks for it is refused"),
        }
    }
}

/// A query as a table to select from. It may end in a semicolon or a comment.
pub(crate) fn subquery(query: &str) -> String {
    format!("({}\n)", query.trim_end().trim_end_matches(';'))
}
