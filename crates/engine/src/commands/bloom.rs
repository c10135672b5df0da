//! The `BF` commands of RedisBloom. As there, they have no keyspace events of their own.

pub(super) mod dump;
pub(super) mod filters;
pub(super) mod items;

use levee_store::types::bloom::{Bloom, NoRoom};
use levee_store::{Key, View};

use super::prelude::*;

const NOT_FOUND: CommandError = CommandError::Fixed("ERR not found");

fn find<'a>(db: &'a mut Keyspace, key: Key) -> Result<Option<&'a Bloom>> {
    Ok(match db.view::<Bloom>(key)? {
        Some(View::Large(bloom)) => Some(bloom),
        Some(View::Packed(_)) | None => None,
    })
}

impl From<NoRoom> for CommandError {
    fn from(reason: NoRoom) -> Self {
        match reason {
            NoRoom::NotScaling => Self::Fixed("ERR non scaling filter is full"),
            NoRoom::TooLarge => Self::Fixed("ERR filter would exceed the maximum size"),
            NoRoom::Refused => Self::OutOfMemory,
        }
    }
}
