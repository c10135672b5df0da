//! `CLIENT LIST`, `INFO` and `KILL`: seeing and closing connections, on any thread.

use std::sync::Arc;

use levee_protocol::parse_i64;

use super::client::{ANYONE, OPERATOR};
use super::prelude::*;
use crate::acl::Account;
use crate::clients::{Activity, Door, Profile, seconds_since};
use crate::session::Status;

pub(super) const CLIENT_INFO: Command = Command {
    name: "client|info",
    summary: "Describes this connection, as a line of `CLIENT LIST`.",
    arity: Exactly(2),
    flags: ANYONE,
    tips: &[tips::VARIES],
    run: Handler::Server(info),
    ..Command::DEFAULT
};

fn info(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    write_list(call, std::slice::from_ref(&call.client.profile), out);
    Ok(())
}

pub(super) const CLIENT_LIST: Command = Command {
    name: "client|list",
    syntax: "[TYPE type | ID id ...]",
    summary: "Describes the connections, one to a line.",
    arity: AtLeast(2),
    flags: OPERATOR,
    tips: &[tips::VARIES],
    run: Handler::Server(list),
    ..Command::DEFAULT
};

fn list(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let clients = &call.worker.engine.clients;
    let listed = match (args.keyword().as_deref(), args.len()) {
        (None, _) => clients.all(),
        (Some(b"TYPE"), 1) => {
            let kind = Kind::parse(args)?;
            clients.all().into_iter().filter(|client| Kind::of(client) == kind).collect()
        }
        (Some(b"ID"), 1..) => {
            let ids: Option<Vec<i64>> = args.rest().iter().map(parse_i64).collect();
            let ids = ids.ok_or(CommandError::InvalidClientId)?;
            ids.into_iter().filter_map(|id| clients.get(id as u64)).collect()
        }
        _ => return Err(CommandError::Syntax),
    };
    write_list(call, &listed, out);
    Ok(())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Normal,
    Subscriber,
    Primary,
    Replica,
}

impl Kind {
    fn parse(args: &mut Args) -> Result<Self> {
        let name = args.keyword().ok_or(CommandError::Syntax)?;
        match &*name {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"MASTER" => Ok(Self::Primary),
            b"REPLICA" | b"SLAVE" => Ok(Self::Replica),
            _ => Err(CommandError::unknown_client_type(name.given)),
        }
    }

    fn of(client: &Profile) -> Self {
        match client.details.lock().activity {
            _ if client.peer.door == Door::Primary => Self::Primary,
            Activity { is_replica: true, .. } => Self::Replica,
            Activity { subscriptions: [0, 0, 0], .. } => Self::Normal,
            _ => Self::Subscriber,
        }
    }
}

fn write_list(call: &Call, clients: &[Arc<Profile>], out: &mut Reply) {
    call.client.publish(out.resp);
    let text: String = clients.iter().map(|client| client.describe(call.worker.now_ms())).collect();
    out.verbatim(text.as_bytes());
}

pub(super) const CLIENT_KILL: Command = Command {
    name: "client|kill",
    syntax: "<address | <ID id | TYPE type | USER username | ADDR address | LADDR address | SKIPME yes-or-no | MAXAGE seconds> ...>",
    summary: "Closes the connections that match every filter, and returns how many.",
    arity: AtLeast(3),
    flags: OPERATOR.and(Alone),
    run: Handler::Server(kill),
    ..Command::DEFAULT
};

fn kill(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let is_bare_address = args.len() == 1;
    let victims = if is_bare_address {
        Victims { address: args.optional(), includes_caller: true, ..Victims::default() }
    } else {
        Victims::parse(call, args)?
    };

    let (engine, now_ms, mut count) = (call.worker.engine, call.worker.now_ms(), 0);
    for client in engine.clients.all().iter().filter(|client| victims.include(client, now_ms)) {
        if client.id != call.client.profile.id {
            engine.clients.kill(client, &*engine.host);
            count += 1;
        } else if victims.includes_caller {
            call.client.status = Status::Finished;
            count += 1;
        }
    }
    match (is_bare_address, count) {
        (true, 0) => return Err(CommandError::NoSuchClient),
        (true, _) => out.ok(),
        (false, _) => out.integer(count),
    }
    Ok(())
}

#[derive(Default)]
struct Victims<'a> {
    id: Option<i64>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    min_age_seconds: i64,
    kind: Option<Kind>,
    account: Option<Arc<Account>>,
    includes_caller: bool,
}

impl<'a> Victims<'a> {
    fn parse(call: &Call, args: &mut Args<'a>) -> Result<Self> {
        let mut victims = Self::default();
        while let Some(filter) = args.keyword() {
            match &*filter {
                b"ID" => {
                    let id = parse_i64(args.bytes()?).filter(|&id| id > 0);
                    victims.id = Some(id.ok_or(CommandError::NotPositive("client-id"))?);
                }
                b"MAXAGE" => match parse_i64(args.bytes()?) {
                    None => return Err(CommandError::NamedNotAnInteger("maxage")),
                    Some(..=0) => return Err(CommandError::NotPositive("maxage")),
                    Some(seconds) => victims.min_age_seconds = seconds,
                },
                b"TYPE" => victims.kind = Some(Kind::parse(args)?),
                b"ADDR" => victims.address = Some(args.bytes()?),
                b"LADDR" => victims.local_address = Some(args.bytes()?),
                b"USER" => {
                    let name = args.bytes()?;
                    let account = call.worker.engine.accounts.get(name);
                    victims.account =
                        Some(account.ok_or_else(|| CommandError::no_such_user(name))?);
                }
                b"SKIPME" => match args.keyword().as_deref() {
                    Some(b"YES") => victims.includes_caller = false,
                    Some(b"NO") => victims.includes_caller = true,
                    _ => return Err(CommandError::Syntax),
                },
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(victims)
    }

    fn include(&self, client: &Profile, now_ms: i64) -> bool {
        self.kind.is_none_or(|kind| kind == Kind::of(client))
            && self.account.as_ref().is_none_or(|it| Arc::ptr_eq(it, &client.account()))
            && self.id.is_none_or(|id| id as u64 == client.id)
            && self.address.is_none_or(|it| it == client.peer.address.as_bytes())
            && self.local_address.is_none_or(|it| it == client.peer.local_address.as_bytes())
            && seconds_since(client.connected_ms, now_ms) >= self.min_age_seconds
    }
}
