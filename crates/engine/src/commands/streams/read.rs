//! Reading what is new in several streams, alone or in a group, and waiting for it.

use std::ops::Range;

use levee_protocol::Resp;
use levee_store::types::stream::{ConsumerNumber, Group, Id, Log, Stream};
use levee_store::{Key, Type, View};

use super::effects::Visit;
use super::entries::{write_each, write_entries, write_entry};
use super::ids::{self, write_id};
use super::{consume, count_or_all, integer_or, no_such_key_or_group, view};
use crate::args::Keyword;
use crate::command::{Begin, Extent, KeyFlag};
use crate::commands::elements::deadline_after_ms;
use crate::commands::prelude::*;
use crate::waiting::{Intent, Manner, OwnedKey, Wait};

pub(super) const COMMANDS: &[Command] = &[XREAD, XREADGROUP];

const GROUP_IN_XREAD: CommandError = CommandError::Fixed(
    "ERR The GROUP option is only supported by XREADGROUP. You called XREAD instead.",
);
const NOACK_IN_XREAD: CommandError = CommandError::Fixed(
    "ERR The NOACK option is only supported by XREADGROUP. You called XREAD instead.",
);
const NEW_IN_XREAD: CommandError = CommandError::Fixed(
    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
     <consumer> option.",
);
const MISSING_GROUP: CommandError = CommandError::Fixed("ERR Missing GROUP option for XREADGROUP");

/// What `>` is read as. There could be no history after it.
const UNDELIVERED: Id = Id::MAX;

const XREAD: Command = Command {
    name: "xread",
    syntax: "[COUNT count] [BLOCK milliseconds] STREAMS <key ...> <id ...>",
    summary: "Returns the entries after an id in each of some streams, and may wait for them.",
    arity: AtLeast(4),
    flags: Flags::of(&[ReadOnly, Blocking]),
    keys: &[keys_after_streams(1)],
    find_keys: Some(find_keys),
    run: Handler::Keys(xread),
    ..Command::DEFAULT
};

fn xread(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let options = Options::parse(args, Manner::Read, db.now_ms())?;
    read(db, args, options, out)
}

const XREADGROUP: Command = Command {
    name: "xreadgroup",
    syntax: "<GROUP group consumer> [COUNT count] [BLOCK milliseconds] [NOACK] STREAMS <key ...> <id ...>",
    summary: "Gives a consumer its group's next entries, which it may wait for, or its own pending ones.",
    arity: AtLeast(7),
    flags: Flags::of(&[Write, Blocking]),
    keys: &[keys_after_streams(4)],
    find_keys: Some(find_keys),
    run: Handler::Keys(xreadgroup),
    ..Command::DEFAULT
};

fn xreadgroup(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let options = Options::parse(args, Manner::ReadGroup, db.now_ms())?;
    options.reader.member.ok_or(MISSING_GROUP)?;
    read(db, args, options, out)
}

const KEY_FLAGS: &[KeyFlag] = &[Reads, Access];

const fn keys_after_streams(position: usize) -> KeySpec {
    KeySpec {
        begin: Begin::AfterKeyword("STREAMS", position),
        extent: Extent::Range { last: -1, step: 1, limit: 2 },
        ..KeySpec::at(position, KEY_FLAGS)
    }
}

fn find_keys(args: levee_protocol::Args, visit: &mut dyn FnMut(usize, &'static [KeyFlag])) {
    key_positions(args).for_each(|position| visit(position, KEY_FLAGS));
}

/// Steps over the values of options, since a group or a consumer may be called `STREAMS`.
fn key_positions(args: levee_protocol::Args) -> Range<usize> {
    let mut position = 1;
    while let Some(word) = args.get(position) {
        position += 1;
        match &*Keyword::new(word) {
            b"STREAMS" => return position..position + (args.len() - position) / 2,
            b"COUNT" | b"BLOCK" => position += 1,
            b"GROUP" => position += 2,
            _ => {}
        }
    }
    0..0
}

struct Options<'a> {
    reader: Reader<&'a [u8]>,
    /// Only if it may wait.
    intent: Option<Intent>,
}

/// Who is reading, and how. Its names are borrowed unless it has to wait.
struct Reader<Name> {
    /// The group and the consumer.
    member: Option<[Name; 2]>,
    count: usize,
    acknowledges: bool,
}

impl<'a> Options<'a> {
    /// Reads up to the keys.
    fn parse(args: &mut Args<'a>, manner: Manner, now_ms: i64) -> Result<Self> {
        let mut reader = Reader { member: None, count: usize::MAX, acknowledges: true };
        let (mut intent, is_alone) = (None, manner == Manner::Read);
        loop {
            match (&*Keyword::new(args.bytes()?), args.len()) {
                (b"COUNT", 1..) => reader.count = count_or_all(args.integer()?),
                (b"BLOCK", 1..) => {
                    let timeout_ms = integer_or(args, CommandError::NamedNotAnInteger("timeout"))?;
                    let deadline_ms = deadline_after_ms(timeout_ms, now_ms)?;
                    intent = Some(Intent { awaits: Type::Stream, manner, deadline_ms });
                }
                (b"GROUP", 2..) if is_alone => return Err(GROUP_IN_XREAD),
                (b"GROUP", 2..) => reader.member = Some([args.bytes()?, args.bytes()?]),
                (b"NOACK", _) if is_alone => return Err(NOACK_IN_XREAD),
                (b"NOACK", _) => reader.acknowledges = false,
                (b"STREAMS", left @ 1..) if left % 2 == 0 => return Ok(Self { reader, intent }),
                (b"STREAMS", 1..) => {
                    let (name, symbol) = (args.command().name, if is_alone { '$' } else { '>' });
                    return Err(CommandError::other(format_args!(
                        "Unbalanced '{name}' list of streams: for each stream key an ID or \
                         '{symbol}' must be specified."
                    )));
                }
                _ => return Err(CommandError::Syntax),
            }
        }
    }
}

fn read(db: &mut Keyspace, args: &mut Args, options: Options, out: &mut Reply) -> Result {
    let Options { reader, intent } = options;
    let texts = args.rest().skip(args.len() / 2);
    let mut source = |text| {
        let key = args.key()?;
        Ok((key, reader.starting_point(key, view(db, key)?, text)?))
    };
    // Most requests name one stream, and need not allocate.
    let sources: &[(Key, Id)] = match (texts.len(), texts.get(0)) {
        (1, Some(text)) => &[source(text)?],
        _ => &texts.iter().map(source).collect::<Result<Vec<_>>>()?,
    };
    if reader.answer(db, sources.iter().copied(), out)? {
        return Ok(());
    }
    let Some(intent) = intent else {
        out.null_array();
        return Ok(());
    };

    let keys = Vec::from_iter(sources.iter().map(|&(key, _)| key));
    let sources = Vec::from_iter(sources.iter().map(|&(key, id)| (OwnedKey::from(key), id)));
    let Reader { member, count, acknowledges } = reader;
    let member = member.map(|names| names.map(Box::<[u8]>::from));
    let reader = Reader { member, count, acknowledges };
    Err(Wait::on(&keys, intent, move |db: &mut Keyspace, changed: Key, out: &mut Reply| {
        // A transaction may have added to others of the streams too, and then it holds them.
        let sources = sources.iter().map(|(key, id)| (key.key(), *id));
        let held = sources.filter(|(key, _)| key.bytes == changed.bytes || db.holds(*key));
        let held = Vec::from_iter(held);
        for &(key, _) in &held {
            reader.check_group(key, db.view_for_write(key)?.and_then(View::stream))?;
        }
        reader.answer(db, held.into_iter(), out)
    }))
}

impl<Name: AsRef<[u8]>> Reader<Name> {
    fn check_group(&self, key: Key, stream: Option<&Stream>) -> Result {
        match self.member.as_ref().map(|[group, _]| group.as_ref()) {
            Some(group) if stream.and_then(|stream| stream.group(group)).is_none() => {
                Err(no_such_key_or_group(key, group, " in XREADGROUP with GROUP option"))
            }
            _ => Ok(()),
        }
    }

    /// The id after which it asks to read.
    fn starting_point(&self, key: Key, stream: Option<&Stream>, text: &[u8]) -> Result<Id> {
        self.check_group(key, stream)?;
        let last_id = stream.map_or(Id::ZERO, |stream| stream.log.last_id);
        match (text, &self.member) {
            (b"$", None) => Ok(last_id),
            (b"+", None) => {
                let last_entry = stream.and_then(|stream| stream.log.last());
                Ok(last_entry.and_then(|entry| entry.id.previous()).unwrap_or(last_id))
            }
            (b">", None) => Err(NEW_IN_XREAD),
            (b">", Some(_)) => Ok(UNDELIVERED),
            (&[symbol @ (b'$' | b'+')], Some(_)) => Err(meaningless_in_a_group(symbol.into())),
            _ => ids::parse(text),
        }
    }

    /// Answers with the streams that have something for it, and says whether any has.
    fn answer<'k>(
        &self,
        db: &mut Keyspace,
        sources: impl Iterator<Item = (Key<'k>, Id)>,
        out: &mut Reply,
    ) -> Result<bool> {
        let (start, mut answered) = (out.mark(), 0);
        for (key, after) in sources {
            let own_start = out.mark();
            if out.resp == Resp::Two {
                out.array(2);
            }
            out.bulk(key.bytes);
            if self.write_stream(db, key, after, out)? {
                answered += 1;
            } else {
                out.rewind(own_start);
            }
        }
        if answered > 0 {
            out.insert_header(start, |out| match out.resp {
                Resp::Two => out.array(answered),
                Resp::Three => out.map(answered),
            });
        }
        Ok(answered > 0 || out.overflowed())
    }

    /// Writes one stream's entries, and says whether they belong in the reply.
    fn write_stream(
        &self,
        db: &mut Keyspace,
        key: Key,
        after: Id,
        out: &mut Reply,
    ) -> Result<bool> {
        let Some([group, consumer]) = &self.member else {
            // Redis too looks each key up twice, and counts both.
            let stream = view(db, key)?;
            let mut write = |log: &Log| write_entries(log.after(after).take(self.count), out);
            return Ok(stream.is_some_and(|stream| write(&stream.log) > 0));
        };
        let (now_ms, mut visit) = (db.now_ms(), Visit::new(db));
        let belongs = consume(db, key, group.as_ref(), |group, log| {
            visit.begin(group);
            let consumer = group.see_consumer(consumer.as_ref(), now_ms);
            if after != UNDELIVERED {
                let redeliver = |group: &mut Group, id| {
                    group.redeliver(id, now_ms);
                    visit.note(id);
                };
                self.write_history(group, log, consumer, after, redeliver, out);
                return Ok(true);
            }
            let entries = group.deliver(log, self.acknowledges.then_some(consumer), now_ms);
            let entries = entries.inspect(|entry| {
                if self.acknowledges {
                    visit.note(entry.id);
                }
            });
            Ok(write_entries(entries.take(self.count), out) > 0)
        });
        visit.log(db, key, group.as_ref(), consumer.as_ref());
        Ok(belongs? == Some(true))
    }

    /// Delivers again what a consumer has pending.
    fn write_history(
        &self,
        group: &mut Group,
        log: &Log,
        consumer: ConsumerNumber,
        after: Id,
        mut redeliver: impl FnMut(&mut Group, Id),
        out: &mut Reply,
    ) {
        let mut next = after.next();
        let ids = std::iter::from_fn(|| {
            let id = group.owned_from(group.consumer(consumer), next?).next()?.id;
            next = id.next();
            Some((id, log.get(id).inspect(|_| redeliver(group, id))))
        });
        write_each(ids.take(self.count), out, |(id, entry), out| match entry {
            Some(entry) => write_entry(&entry, out),
            None => {
                out.array(2);
                write_id(id, out);
                out.null_array();
            }
        });
    }
}

fn meaningless_in_a_group(symbol: char) -> CommandError {
    CommandError::other(format_args!(
        "The {symbol} ID is meaningless in the context of XREADGROUP: you want to read the \
         history of this consumer by specifying a proper ID, or use the > ID to get new messages. \
         The {symbol} ID would just return an empty result set."
    ))
}
