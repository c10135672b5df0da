//! Lists.

mod ends;
mod middle;
mod moves;

use levee_store::types::list::{End, Item, List, ListpackLimit};
use levee_store::{Body, Key, NewValue, Object, Type};

use super::prelude::*;
use crate::events::Event;
use crate::waiting::{Intent, Manner};

pub(super) const COMMANDS: &[&[Command]] = &[ends::COMMANDS, moves::COMMANDS, middle::COMMANDS];

const ENDS: [(&[u8], End); 2] = [(b"LEFT", End::Front), (b"RIGHT", End::Back)];

/// Lets `change` work on a list, which is empty if there is no such key. It says whether it has
/// changed anything, and so does this.
#[inline]
fn edit(
    db: &mut Keyspace,
    key: Key,
    event: Event,
    change: impl FnOnce(&mut Body<List>) -> Result<bool>,
) -> Result<bool> {
    let (limit, mut is_changed) = (ListpackLimit(db.config().list_max_listpack_size), false);
    db.edit(key, event, |list: &mut Body<List>| {
        is_changed = change(list)?;
        if is_changed {
            list.settle(limit);
        }
        Ok(is_changed)
    })?;
    Ok(is_changed)
}

fn pushed(end: End) -> Event {
    if end == End::Front { Event::LPush } else { Event::RPush }
}

fn popped(end: End) -> Event {
    if end == End::Front { Event::LPop } else { Event::RPop }
}

/// An argument as an element. A long one keeps the buffer that it arrived in, where it can.
#[inline]
fn item<'a>(string: &'a NewValue) -> Item<'a> {
    match string {
        NewValue::Inline(_, text) => Item::from(*text),
        NewValue::Object(Object::String(blob)) => Item::Huge(blob),
        NewValue::Object(Object::Collection(..)) => unreachable!("an argument is a string"),
    }
}

#[inline(always)]
fn write_item(item: Item, out: &mut Reply) {
    match item {
        Item::Text(text) => out.bulk(text),
        Item::Integer(value) => out.bulk(itoa::Buffer::new().format(value)),
        Item::Huge(blob) => out.shared_bulk(blob.bytes().clone()),
    }
}

fn intent(manner: Manner, deadline_ms: Option<i64>) -> Intent {
    Intent { awaits: Type::List, manner, deadline_ms }
}
