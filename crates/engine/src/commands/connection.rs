//! Greeting, authenticating and leaving.

use levee_protocol::{Resp, parse_i64};
use subtle::ConstantTimeEq;

use super::client::printable;
use super::prelude::*;
use crate::REDIS_VERSION;
use crate::args::Keyword;
use crate::session::{Context, Replies, Status};
use crate::stats::Counter;

pub(super) const COMMANDS: &[Command] = &[PING, ECHO, SELECT, AUTH, HELLO, RESET, QUIT];

/// The only user that there is.
pub(super) const DEFAULT_USER: &[u8] = b"default";

/// For the commands that a client may send at any time.
const ALWAYS: Flags = Flags::of(&[NoScript, Loading, Stale, Fast, NoAuth, AllowBusy]);

const PING: Command = Command {
    name: "ping",
    syntax: "[message]",
    summary: "Returns `PONG`, or the message.",
    arity: AtLeast(1),
    flags: Flags::of(&[Fast, WhileSubscribed]),
    tips: &[tips::TO_ALL_SHARDS, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(ping),
    ..Command::DEFAULT
};

fn ping(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let is_among_messages = call.client.is_subscribed() && out.resp == Resp::Two;
    match (args.optional(), args.is_empty()) {
        (message, true) if is_among_messages && call.client.context != Context::Script => {
            out.bulks([b"pong", message.unwrap_or_default()].into_iter())
        }
        (None, _) => out.simple("PONG"),
        (Some(message), true) => out.bulk(message),
        (Some(_), false) => return Err(CommandError::WrongArity(PING.name)),
    }
    Ok(())
}

const ECHO: Command = Command {
    name: "echo",
    syntax: "message",
    summary: "Returns the message.",
    arity: Exactly(2),
    flags: Flags::of(&[Loading, Stale, Fast]),
    run: Handler::Server(|_, args, out| args.bytes().map(|message| out.bulk(message))),
    ..Command::DEFAULT
};

const SELECT: Command = Command {
    name: "select",
    syntax: "db",
    summary: "Switches the connection to another database.",
    arity: Exactly(2),
    flags: Flags::of(&[Loading, Stale, Fast]),
    run: Handler::Server(select),
    ..Command::DEFAULT
};

fn select(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    call.client.db = args.database(call.worker.config().databases)?;
    out.ok();
    Ok(())
}

const AUTH: Command = Command {
    name: "auth",
    syntax: "[username] password",
    summary: "Authenticates the connection with the `requirepass` password.",
    arity: AtLeast(2),
    flags: ALWAYS,
    is_secret: |_, position| position > 0,
    run: Handler::Server(auth),
    ..Command::DEFAULT
};

fn auth(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (user, password) = match (args.bytes()?, args.optional()) {
        (user, Some(password)) => (user, password),
        _ if call.worker.config().requirepass.is_none() => return Err(CommandError::NoPasswordSet),
        (password, None) => (DEFAULT_USER, password),
    };
    args.finish()?;
    authenticate(call, user, password)?;
    out.ok();
    Ok(())
}

fn authenticate(call: &mut Call, user: &[u8], password: &[u8]) -> Result {
    let required = call.worker.config().requirepass.as_ref();
    if user != DEFAULT_USER || required.is_some_and(|it| it.as_bytes().ct_ne(password).into()) {
        call.worker.count(Counter::FailedAuthentications, 1);
        return Err(CommandError::WrongPassword);
    }
    call.client.authenticated = true;
    Ok(())
}

const HELLO: Command = Command {
    name: "hello",
    syntax: "[version [AUTH username password] [SETNAME name]]",
    summary: "Chooses RESP2 or RESP3, and returns facts about the server.",
    arity: AtLeast(1),
    flags: ALWAYS,
    is_secret: follows_auth,
    run: Handler::Server(hello),
    ..Command::DEFAULT
};

fn follows_auth(request: levee_protocol::Args, position: usize) -> bool {
    let before = request.iter().take(position).skip(position.saturating_sub(2));
    before.map(Keyword::new).any(|word| &*word == b"AUTH")
}

fn hello(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let resp = match args.optional().map(parse_i64) {
        None => out.resp,
        Some(Some(2)) => Resp::Two,
        Some(Some(3)) => Resp::Three,
        Some(Some(_)) => return Err(CommandError::UnsupportedProtocol),
        Some(None) => return Err(CommandError::NamedNotAnInteger("Protocol version")),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = args.keyword() {
        match (&*option, args.len()) {
            (b"AUTH", 2..) => credentials = Some((args.bytes()?, args.bytes()?)),
            (b"SETNAME", 1..) => {
                name = Some(printable(args.bytes()?).ok_or(CommandError::InvalidClientName)?);
            }
            _ => return Err(CommandError::bad_hello_option(option.given)),
        }
    }
    if let Some((user, password)) = credentials {
        authenticate(call, user, password)?;
    }
    if !call.worker.is_authenticated(call.client) {
        return Err(CommandError::HelloNotAuthenticated);
    }
    if let Some(name) = name {
        call.client.profile.details.lock().name = name;
    }

    out.resp = resp;
    out.map(7);
    out.field("server").bulk("redis");
    out.field("version").bulk(REDIS_VERSION);
    out.field("proto").integer(resp as u8);
    out.field("id").integer(call.client.profile.id);
    out.field("mode").bulk("standalone");
    out.field("role").bulk("master");
    out.field("modules").array(0);
    Ok(())
}

const RESET: Command = Command {
    name: "reset",
    summary: "Returns the connection to the state of a new one.",
    arity: Exactly(1),
    flags: ALWAYS.and(Unqueued).and(WhileSubscribed),
    run: Handler::Server(reset),
    ..Command::DEFAULT
};

fn reset(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let Call { worker, client } = call;
    worker.unwatch(client);
    worker.stop_listening(client);
    client.transaction = None;
    client.db = 0;
    client.replies = Replies::On;
    (client.no_touch, client.no_evict) = (false, false);
    client.authenticated = worker.config().requirepass.is_none();
    client.profile.details.lock().name.clear();
    out.resp = Resp::Two;
    out.simple("RESET");
    Ok(())
}

const QUIT: Command = Command {
    name: "quit",
    summary: "Closes the connection once its replies have been sent.",
    arity: AtLeast(1),
    flags: ALWAYS.and(Unqueued).and(WhileSubscribed),
    run: Handler::Server(quit),
    ..Command::DEFAULT
};

fn quit(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    call.worker.retire(call.client);
    call.client.status = Status::Finished;
    out.ok();
    Ok(())
}
