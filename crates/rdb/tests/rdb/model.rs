//! Values as lines of text, read in every way that commands would. The fuzzer uses this too.

use std::collections::BTreeSet;

use levee_rdb::{Error, Limits, Reader, Record, Version, dump, restore};
use levee_store::types::bloom::{Bloom, Item};
use levee_store::types::hash::Hash;
use levee_store::types::list::List;
use levee_store::types::set::Set;
use levee_store::types::sorted_set::SortedSet;
use levee_store::types::stream::{Id, Stream};
use levee_store::{NewValue, Object, Value, View};

pub fn view<'a>(value: &'a NewValue) -> Value<'a> {
    match value {
        NewValue::Inline(kind, bytes) => Value::Inline(*kind, bytes),
        NewValue::Object(object) => Value::Object(object),
    }
}

/// All that a value holds, whatever its form. It panics if the value is inconsistent.
pub fn describe(value: Value) -> String {
    let parts = if let Some(list) = View::<List>::of(value) {
        counted(list.len(), list.iter().map(|element| text(&element)))
    } else if let Some(set) = View::<Set>::of(value) {
        assert!(set.iter().all(|member| set.contains(&member)));
        counted(set.len(), BTreeSet::from_iter(set.iter().map(|member| text(&member))))
    } else if let Some(hash) = View::<Hash>::of(value) {
        let fields = hash.iter().map(|(field, value)| {
            assert_eq!(hash.get(&field), Some(value));
            let expiry = hash.expiry_ms(&field).map(|at_ms| format!("@{}", at_ms.max(1)));
            format!("{}={}{}", text(&field), text(&value), expiry.unwrap_or_default())
        });
        counted(hash.len(), BTreeSet::from_iter(fields))
    } else if let Some(set) = View::<SortedSet>::of(value) {
        assert!(set.iter().is_sorted_by(|a, b| (a.1, &*a.0) < (b.1, &*b.0)));
        let members = set.iter().enumerate().map(|(rank, (member, score))| {
            assert_eq!(set.rank(&member), Some((rank, score)));
            format!("{}={:?}", text(&member), score + 0.0)
        });
        counted(set.len(), members)
    } else if let Some(View::Large(stream)) = View::<Stream>::of(value) {
        describe_stream(stream)
    } else if let Some(View::Large(bloom)) = View::<Bloom>::of(value) {
        let found = (0..=u8::MAX).filter(|&item| bloom.contains(Item::of(&[item])));
        vec![text(&bloom.dump_header()), text(&Vec::from_iter(found))]
    } else {
        match value {
            Value::Inline(_, bytes) => vec![text(bytes)],
            Value::Object(Object::String(blob)) => vec![text(blob.bytes())],
            Value::Object(other) => panic!("{other:?} is of no known type"),
        }
    };
    format!("{} {}", value.type_of().name(), parts.join(" "))
}

fn text(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

fn counted(len: usize, parts: impl IntoIterator<Item = String>) -> Vec<String> {
    let parts = Vec::from_iter(parts);
    assert!(len > 0 && len == parts.len());
    parts
}

/// Consumers' times are left out, since no command can set them.
fn describe_stream(stream: &Stream) -> Vec<String> {
    let (log, id) = (&stream.log, |id: Id| format!("{}-{}", id.ms, id.sequence));
    let entries = Vec::from_iter(log.range(Id::ZERO, Id::MAX));
    assert!(entries.len() == log.len() && entries.is_sorted_by(|a, b| a.id < b.id));
    let mut parts = Vec::new();
    for entry in entries {
        assert!(entry.id <= log.last_id && log.get(entry.id).is_some());
        parts.push(id(entry.id));
        parts.extend(entry.fields().map(|(name, value)| text(&name) + "=" + &text(&value)));
    }
    let (last, deleted) = (id(log.last_id), id(log.max_deleted_id));
    parts.push(format!("last={last} deleted={deleted} added={}", log.entries_added));
    for group in stream.groups() {
        let (name, progress) = (text(group.name()), group.progress);
        parts.push(format!(
            "{name}:{} lag={:?}",
            id(progress.last_delivered_id),
            progress.lag(log)
        ));
        let mut owned = 0;
        for consumer in group.consumers() {
            parts.push(text(consumer.name()));
            for it in group.owned_from(consumer, Id::ZERO) {
                assert!(group.consumer(it.owner).name() == consumer.name() && it.idle_ms(1) <= 1);
                parts.push(format!("{}@{}x{}", id(it.id), it.delivered_ms, it.deliveries));
                owned += 1;
            }
        }
        assert_eq!(owned, group.pending_count());
    }
    parts
}

/// Describes a value, and checks that it comes back the same from its payload.
pub fn round_trip(value: Value, limits: Limits) -> String {
    let (description, mut buffer) = (describe(value), Vec::new());
    let restored =
        restore(&dump(value, Version::REDIS_7_4).unwrap(), limits, usize::MAX, &mut buffer)
            .unwrap();
    assert_eq!(describe(view(&restored)), description);
    description
}

/// A file's keys and libraries, in order of their text.
pub fn describe_file(source: impl std::io::BufRead) -> Result<Vec<String>, Error> {
    let (mut reader, mut lines) = (Reader::new(source, Limits::default())?, Vec::new());
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Key { db, key, value, metadata } => {
                let expiry =
                    metadata.expiry_ms.map(|at_ms| format!("@{at_ms}")).unwrap_or_default();
                let value = round_trip(view(&value), Limits::default());
                lines.push(format!("{db} {}{expiry} {value}", text(key)));
            }
            Record::Function(source) => lines.push(text(source)),
            _ => {}
        }
    }
    lines.sort();
    Ok(lines)
}

/// A payload with any body.
pub fn seal(body: &[u8], version: u16) -> Vec<u8> {
    let mut payload = [body, &version.to_le_bytes()].concat();
    payload.extend(crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Redis, &payload).to_le_bytes());
    payload
}
