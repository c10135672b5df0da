//! What following needs of a database.

use std::collections::BTreeSet;

use bytes::Bytes;
use levee_config::Follow;

use crate::fault::Result;
use crate::origin::Origin;

/// Past this, a transaction is taken to have changed the whole of a table.
const MAX_IDS: usize = 100_000;

/// A database's committed changes, in order.
pub(crate) trait Feed: Sized {
    /// Names a transaction.
    type Mark;
    type Monitor: Monitor<Self::Mark>;

    /// Every change that queries cannot see by the time this returns is still to come.
    async fn open(origin: &Origin, follows: &[Follow]) -> Result<(Self, Self::Monitor)>;

    /// Returns whenever the database shows that it is there, which it is asked to do often.
    async fn next(&mut self) -> Result<Option<(Self::Mark, Changes)>>;
}

/// An ordinary connection to the server that a feed is on.
pub(crate) trait Monitor<Mark> {
    fn identity(&self) -> &str;

    /// Tells which transactions queries can see now. A commit may reach the feed before they do.
    async fn visible(&mut self) -> Result<impl Fn(&Mark) -> bool + use<Self, Mark>>;

    /// Fails if something has changed that the feed would not show.
    async fn inspect(&mut self) -> Result;
}

/// What one transaction has done. A table is given by its place among those that are followed.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) ids: Vec<(usize, Bytes)>,
    /// Those in which any row may have changed.
    pub(crate) wholes: BTreeSet<usize>,
}

impl Changes {
    pub(crate) fn add(&mut self, table: usize, id: &[u8]) {
        if self.ids.len() == MAX_IDS {
            self.wholes.insert(table);
        } else if self.ids.last().is_none_or(|last| (last.0, &*last.1) != (table, id)) {
            self.ids.push((table, Bytes::copy_from_slice(id)));
        }
    }

    /// Ends a transaction, and returns what it did if that was anything.
    pub(crate) fn take(&mut self) -> Option<Self> {
        (!self.ids.is_empty() || !self.wholes.is_empty()).then(|| std::mem::take(self))
    }
}
