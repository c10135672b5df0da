//! What a replica learns of a snapshot as it arrives, before it gives up its own data for it.

use levee_protocol::parse_i64;
use levee_rdb::Record;

use super::Position;
use crate::cache::Annotation;

#[derive(Debug, Clone, Default)]
pub struct Preview {
    pub(crate) id: String,
    pub(crate) offset: u64,
    pub(crate) keys: u64,
    pub(crate) highest_db: u64,
    /// The database that the stream has selected.
    pub(crate) stream_db: usize,
    pub(crate) run_id: Option<String>,
    pub(crate) began_empty: bool,
}

impl Preview {
    /// For one that was taken at this place in the stream.
    pub fn new(id: String, offset: u64) -> Self {
        Self { id, offset, ..Self::default() }
    }

    pub fn note(&mut self, record: &Record) {
        match *record {
            Record::Key { db, .. } => {
                (self.keys, self.highest_db) = (self.keys + 1, self.highest_db.max(db));
            }
            Record::Auxiliary { name, value, .. } => match str::from_utf8(name) {
                Ok(Position::DATABASE) => {
                    self.stream_db = parse_i64(value).unwrap_or(0).max(0) as usize;
                    self.highest_db = self.highest_db.max(self.stream_db as u64);
                }
                Ok(Position::RUN) => self.run_id = String::from_utf8(value.into()).ok(),
                Ok(Position::BEGAN_EMPTY) => self.began_empty = value == b"1",
                Ok(Annotation::NAME) => {
                    let is_item = matches!(Annotation::decode(value), Ok(Annotation::OfItems(_)));
                    self.keys += u64::from(is_item);
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Whether it comes from a primary that has lost its data. The replica has `own_keys`, from the
    /// [`origin`](super::Stream::origin) that is given.
    ///
    /// Clients may have written to the primary since, so it need not be empty. levee says whether it
    /// began so. For other servers there is only the number of keys to go by.
    pub(crate) fn is_of_lost_data(
        &self,
        origin: Option<(&str, Option<&str>)>,
        own_keys: u64,
    ) -> bool {
        own_keys > 0
            && match origin {
                Some((_, Some(run))) if self.run_id.as_deref() == Some(run) => false,
                Some((id, _)) => id != self.id && (self.began_empty || self.keys * 2 < own_keys),
                None => self.keys == 0,
            }
    }
}
