//! `CLIENT`: a connection's own settings, and pausing everyone.

use levee_protocol::parse_i64;

use super::client_list::{CLIENT_INFO, CLIENT_KILL, CLIENT_LIST};
use super::elements::deadline_after_ms;
use super::help::help;
use super::prelude::*;
use super::tracking::{CLIENT_CACHING, CLIENT_GETREDIR, CLIENT_TRACKING, CLIENT_TRACKINGINFO};
use crate::args::integer;
use crate::engine::Pause;
use crate::session::Replies;

pub(super) const COMMANDS: &[Command] = &[CLIENT];

pub(super) const ANYONE: Flags = Flags::of(&[NoScript, Loading, Stale]);
pub(super) const OPERATOR: Flags = ANYONE.and(Admin);

/// Names are held for as long as the connection, and copied into the slow log.
const MAX_NAME_BYTES: usize = 64 * 1024;

const CLIENT: Command = Command {
    name: "client",
    summary: "Inspects and controls connections.",
    arity: AtLeast(2),
    subcommands: &[
        CLIENT_ID,
        CLIENT_GETNAME,
        CLIENT_SETNAME,
        CLIENT_SETINFO,
        CLIENT_INFO,
        CLIENT_LIST,
        CLIENT_KILL,
        CLIENT_REPLY,
        CLIENT_NO_EVICT,
        CLIENT_NO_TOUCH,
        CLIENT_PAUSE,
        CLIENT_UNPAUSE,
        CLIENT_UNBLOCK,
        CLIENT_TRACKING,
        CLIENT_CACHING,
        CLIENT_GETREDIR,
        CLIENT_TRACKINGINFO,
        help("client|help"),
    ],
    ..Command::DEFAULT
};

const CLIENT_ID: Command = Command {
    name: "client|id",
    summary: "Returns the connection's number, which is never reused.",
    arity: Exactly(2),
    flags: ANYONE,
    run: Handler::Server(id),
    ..Command::DEFAULT
};

fn id(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.integer(call.client.profile.id);
    Ok(())
}

const CLIENT_GETNAME: Command = Command {
    name: "client|getname",
    summary: "Returns the connection's name, or nil.",
    arity: Exactly(2),
    flags: ANYONE,
    run: Handler::Server(getname),
    ..Command::DEFAULT
};

fn getname(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let details = call.client.profile.details.lock();
    out.bulk_or_null(Some(&details.name).filter(|name| !name.is_empty()));
    Ok(())
}

const CLIENT_SETNAME: Command = Command {
    name: "client|setname",
    syntax: "name",
    summary: "Names the connection, for `CLIENT LIST` and the slow log.",
    arity: Exactly(3),
    flags: ANYONE,
    tips: &[tips::TO_ALL_NODES, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(setname),
    ..Command::DEFAULT
};

fn setname(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let name = printable(args.bytes()?).ok_or(CommandError::InvalidClientName)?;
    call.client.profile.details.lock().name = name;
    out.ok();
    Ok(())
}

/// Text that cannot break a line of `CLIENT LIST` into more fields or more lines.
pub(super) fn printable(text: &[u8]) -> Option<String> {
    let is_printable = text.len() <= MAX_NAME_BYTES && text.iter().all(u8::is_ascii_graphic);
    is_printable.then(|| String::from_utf8_lossy(text).into_owned())
}

const CLIENT_SETINFO: Command = Command {
    name: "client|setinfo",
    syntax: "<LIB-NAME name | LIB-VER version>",
    summary: "Records which library the client uses.",
    arity: Exactly(4),
    flags: ANYONE,
    tips: &[tips::TO_ALL_NODES, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(setinfo),
    ..Command::DEFAULT
};

fn setinfo(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let attribute = args.keyword().ok_or(CommandError::Syntax)?;
    let details = &mut *call.client.profile.details.lock();
    let field = match &*attribute {
        b"LIB-NAME" => &mut details.library_name,
        b"LIB-VER" => &mut details.library_version,
        _ => return Err(CommandError::unrecognized_option(attribute.given)),
    };
    let invalid = || CommandError::invalid_client_attribute(attribute.given);
    *field = printable(args.bytes()?).ok_or_else(invalid)?;
    out.ok();
    Ok(())
}

const CLIENT_REPLY: Command = Command {
    name: "client|reply",
    syntax: "<ON | OFF | SKIP>",
    summary: "Turns replies on or off, or off for the next command.",
    arity: Exactly(3),
    flags: ANYONE,
    run: Handler::Server(reply),
    ..Command::DEFAULT
};

fn reply(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    call.client.replies = match (args.keyword().as_deref(), call.client.replies) {
        (Some(b"ON"), _) => Replies::On,
        (Some(b"OFF"), _) | (Some(b"SKIP"), Replies::Off) => Replies::Off,
        (Some(b"SKIP"), _) => Replies::SkipNext,
        _ => return Err(CommandError::Syntax),
    };
    out.ok();
    Ok(())
}

const CLIENT_NO_EVICT: Command = Command {
    name: "client|no-evict",
    syntax: "<ON | OFF>",
    summary: "Exempts the connection from being closed for `maxmemory-clients`.",
    arity: Exactly(3),
    flags: OPERATOR,
    run: Handler::Server(|call, args, out| switch(&mut call.client.no_evict, args, out)),
    ..Command::DEFAULT
};

const CLIENT_NO_TOUCH: Command = Command {
    name: "client|no-touch",
    syntax: "<ON | OFF>",
    summary: "Keeps the connection's commands from counting as uses of keys.",
    arity: Exactly(3),
    flags: ANYONE,
    run: Handler::Server(|call, args, out| switch(&mut call.client.no_touch, args, out)),
    ..Command::DEFAULT
};

fn switch(setting: &mut bool, args: &mut Args, out: &mut Reply) -> Result {
    *setting = match args.keyword().as_deref() {
        Some(b"ON") => true,
        Some(b"OFF") => false,
        _ => return Err(CommandError::Syntax),
    };
    out.ok();
    Ok(())
}

const CLIENT_PAUSE: Command = Command {
    name: "client|pause",
    syntax: "milliseconds [WRITE | ALL]",
    summary: "Holds back all commands, or only writes, for a time.",
    arity: AtLeast(3),
    flags: OPERATOR.and(Alone),
    run: Handler::Server(pause),
    ..Command::DEFAULT
};

fn pause(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let timeout = args.bytes()?;
    let reads_too = match (args.keyword().as_deref(), args.is_empty()) {
        (_, false) => return Err(args.misused()),
        (None | Some(b"ALL"), _) => true,
        (Some(b"WRITE"), _) => false,
        _ => return Err(CommandError::InvalidPauseMode),
    };
    let (ms, now_ms) = (parse_i64(timeout), call.worker.now_ms());
    let ms = ms.ok_or(CommandError::NamedNotAnInteger("timeout"))?;
    let until_ms = deadline_after_ms(ms, now_ms)?.unwrap_or(now_ms);
    // A second pause can only lengthen or widen the first.
    let first = call.worker.pause().unwrap_or(Pause { until_ms, reads_too });
    let pause =
        Pause { until_ms: until_ms.max(first.until_ms), reads_too: reads_too || first.reads_too };
    call.worker.change_rules(|rules| rules.pause = Some(pause));
    out.ok();
    Ok(())
}

const CLIENT_UNPAUSE: Command = Command {
    name: "client|unpause",
    summary: "Ends a pause early.",
    arity: Exactly(2),
    flags: OPERATOR.and(Alone),
    run: Handler::Server(unpause),
    ..Command::DEFAULT
};

fn unpause(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    call.worker.change_rules(|rules| rules.pause = None);
    out.ok();
    Ok(())
}

const CLIENT_UNBLOCK: Command = Command {
    name: "client|unblock",
    syntax: "id [TIMEOUT | ERROR]",
    summary: "Ends another connection's blocking command, and returns 1 if it had one.",
    arity: AtLeast(3),
    flags: OPERATOR,
    run: Handler::Server(unblock),
    ..Command::DEFAULT
};

fn unblock(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (engine, id) = (call.worker.engine, args.bytes()?);
    let with_error = match (args.keyword().as_deref(), args.is_empty()) {
        (_, false) => return Err(args.misused()),
        (None | Some(b"TIMEOUT"), _) => false,
        (Some(b"ERROR"), _) => true,
        _ => return Err(CommandError::InvalidUnblockReason),
    };
    let client = engine.clients.get(integer(id)? as u64);
    let waiter = client.and_then(|client| client.details.lock().waiter.clone()).filter(|waiter| {
        // Only its own thread can tell a reader what to do without the key.
        if let Some(reader) = waiter.reader.as_ref().filter(|_| !with_error) {
            reader.holder.set_impatient(true);
            return waiter.is_waiting();
        }
        waiter.answer(|_, out| {
            if with_error {
                call.worker.command_stats.commands[waiter.command].failed.add(1);
                call.worker.write_error(&CommandError::Unblocked.into_message(), out)
            } else {
                waiter.write_timeout(call.worker, out)
            }
            true
        })
    });
    out.flag(waiter.inspect(|waiter| engine.host.wake(waiter.client.address)).is_some());
    Ok(())
}
