//! The command that each request runs as. It has the name of the nearest of Redis's, whose
//! permission it needs and under which it is counted.

use std::sync::LazyLock;

use levee_protocol::Args;
use levee_protocol::memcached::binary::Opcode;
use levee_protocol::memcached::meta::flag_words;
use levee_protocol::memcached::text::Verb;
use levee_protocol::memcached::{Fault, Kind};

use super::{binary, meta, server, stats, text};
use crate::command::Arity::AtLeast;
use crate::command::Flag::{self, *};
use crate::command::KeyFlag::{Access, Changes, Delete, Reads, Removes, Update};
use crate::command::{Command, Flags, Handler, KeySpec, KeysHandler, Target};

const READ: Flags = Flags::of(&[ReadOnly, Fast, ReadsThrough]);
const CHANGE: Flags = Flags::of(&[Write, Fast]);
const GROW: Flags = CHANGE.and(DenyOom);

const READS: &[KeySpec] = &[KeySpec::at(1, &[Reads, Access])];
const READS_ALL: &[KeySpec] = &[KeySpec::from(1, &[Reads, Access])];
const WRITES: &[KeySpec] = &[KeySpec::at(1, &[Changes, Update])];
const REVISES: &[KeySpec] = &[KeySpec::at(1, &[Changes, Access, Update])];
const REVISES_REST: &[KeySpec] = &[KeySpec::from(2, &[Changes, Access, Update])];
const REMOVES: &[KeySpec] = &[KeySpec::at(1, &[Removes, Delete])];

const fn on_keys(
    name: &'static str,
    flags: Flags,
    keys: &'static [KeySpec],
    run: KeysHandler,
) -> Command {
    Command { name, flags, keys, run: Handler::Keys(run), ..Command::DEFAULT }
}

const fn on_server(name: &'static str, flags: &[Flag], run: Handler) -> Command {
    Command { name, flags: Flags::of(flags), arity: AtLeast(1), run, ..Command::DEFAULT }
}

const fn login(run: Handler) -> Command {
    Command { is_secret: |_, position| position > 0, ..on_server("auth", ANY_TIME, run) }
}

const ANY_TIME: &[Flag] = &[NoAuth, Loading, Stale, AllowBusy, Fast];

macro_rules! target {
    ($command:expr) => {{
        static COMMAND: Command = $command;
        static TARGET: LazyLock<Target> = LazyLock::new(|| Target::standing_in(&COMMAND));
        &*TARGET
    }};
}

/// There is none for a faulty request that needs only its error.
#[inline]
pub(crate) fn target_for(
    kind: Kind,
    args: Args,
    is_authenticated: bool,
) -> Option<&'static Target> {
    use Handler::Server;
    let any_flag =
        |letters: &[u8]| flag_words(Verb::MetaGet, args).iter().any(|it| letters.contains(&it[0]));
    Some(match kind {
        Kind::Text(Verb::Get | Verb::Gets) => target!(on_keys("get", READ, READS_ALL, text::get)),
        Kind::Text(Verb::Set) if !is_authenticated => target!(login(Server(server::text_login))),
        Kind::Text(Verb::Set | Verb::Add | Verb::Replace | Verb::Cas) => {
            target!(on_keys("set", GROW, WRITES, text::store))
        }
        Kind::Text(Verb::Append | Verb::Prepend) => {
            target!(on_keys("append", GROW, WRITES, text::store))
        }
        Kind::Text(Verb::Delete) => target!(on_keys("del", CHANGE, REMOVES, text::delete)),
        Kind::Text(Verb::Incr | Verb::Decr) => {
            target!(on_keys("incrby", GROW, REVISES, text::count))
        }
        Kind::Text(Verb::Touch) => target!(on_keys("expire", CHANGE, WRITES, text::touch)),
        Kind::Text(Verb::Gat | Verb::Gats) if args.len() > 2 => {
            target!(on_keys("getex", CHANGE, REVISES_REST, text::get_and_touch))
        }

        Kind::Text(Verb::MetaGet) if any_flag(b"NT") => {
            target!(on_keys("getex", GROW, REVISES, meta::get))
        }
        Kind::Text(Verb::MetaGet) => target!(on_keys("get", READ, READS, meta::get)),
        Kind::Text(Verb::MetaSet) => target!(on_keys("set", GROW, WRITES, meta::set)),
        Kind::Text(Verb::MetaDelete) => target!(on_keys("del", CHANGE, REMOVES, meta::delete)),
        Kind::Text(Verb::MetaArithmetic) => target!(on_keys("incrby", GROW, REVISES, meta::count)),
        Kind::Text(Verb::MetaDebug) => {
            target!(on_keys("ttl", Flags::of(&[ReadOnly, Fast]), READS, meta::debug))
        }

        Kind::Binary(Opcode::Get | Opcode::GetWithKey) => {
            target!(on_keys("get", READ, READS, binary::get))
        }
        Kind::Binary(Opcode::Set | Opcode::Add | Opcode::Replace) => {
            target!(on_keys("set", GROW, WRITES, binary::store))
        }
        Kind::Binary(Opcode::Append | Opcode::Prepend) => {
            target!(on_keys("append", GROW, WRITES, binary::store))
        }
        Kind::Binary(Opcode::Delete) => target!(on_keys("del", CHANGE, REMOVES, binary::delete)),
        Kind::Binary(Opcode::Increment | Opcode::Decrement) => {
            target!(on_keys("incrby", GROW, REVISES, binary::count))
        }
        Kind::Binary(Opcode::Touch) => target!(on_keys("expire", CHANGE, WRITES, binary::touch)),
        Kind::Binary(Opcode::Gat | Opcode::GatWithKey) => {
            target!(on_keys("getex", CHANGE, REVISES, binary::touch))
        }
        Kind::Binary(Opcode::Authenticate) => target!(login(Server(server::binary_login))),

        Kind::Text(Verb::FlushAll) | Kind::Binary(Opcode::Flush) => {
            target!(on_server("flushdb", &[Write, Alone, OnlyPurges], Server(server::flush)))
        }
        Kind::Text(Verb::Stats) | Kind::Binary(Opcode::Stat) => match args.get(1) {
            Some(b"reset") => {
                target!(on_server("config|resetstat", &[Admin, Alone], Server(stats::reset)))
            }
            _ => target!(on_server("info", &[Loading, Stale, Alone], Server(stats::report))),
        },
        Kind::Text(_) => target!(on_server("ping", ANY_TIME, Server(server::text_trivia))),
        Kind::Binary(_) => target!(on_server("ping", ANY_TIME, Server(server::binary_trivia))),
        Kind::Faulty(Fault::TooLarge { replaces: true }) => {
            target!(on_keys("set", CHANGE.and(Unhurried), WRITES, server::drop_replaced))
        }
        Kind::Faulty(_) => return None,
    })
}
