//! Requests that are about the connection or the server, in either protocol.

use levee_protocol::memcached::binary::{Opcode, Status};
use levee_protocol::memcached::text::Verb;
use levee_protocol::memcached::{Dialect, Fault};

use super::VERSION;
use super::binary::{conclude, extra, header};
use super::operations::lifetime;
use super::prelude::*;
use crate::acl::DEFAULT_USER;
use crate::error::CommandError;
use crate::session::Status as SessionStatus;
use crate::worker::Worker;

/// Those that change nothing, and that any user may send.
pub(super) fn text_trivia(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    match Verb::named(word(args, 0)) {
        Some(Verb::Quit) => call.client.status = SessionStatus::Finished,
        _ if !call.worker.is_authenticated(call.client) => {
            return Err(CommandError::NotAuthenticated);
        }
        Some(Verb::Version) => out.raw("VERSION ").text_line(VERSION),
        Some(Verb::MetaNoop) => out.text_line("MN"),
        Some(Verb::Shutdown) => out.text_line("ERROR: shutdown not enabled"),
        Some(Verb::Gat | Verb::Gats) => out.text_line("END"),
        _ => out.text_line("OK"),
    }
    Ok(())
}

pub(super) fn binary_trivia(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let header = header(args)?;
    let value = match header.opcode {
        Opcode::Version => VERSION,
        Opcode::ListMechanisms => "PLAIN",
        _ => "",
    };
    if header.opcode == Opcode::Quit {
        call.client.status = SessionStatus::Finished;
    }
    conclude(header, Ok((0, value.as_bytes())), out);
    Ok(())
}

/// Until a text client has logged in, its `set` has a user and a password for a value.
pub(super) fn text_login(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let token = word(args, args.len());
    let Some(space) = token.iter().position(|&byte| byte == b' ') else {
        out.text_line("CLIENT_ERROR bad authentication token format");
        return Ok(());
    };
    log_in(call, &token[..space], &token[space + 1..]).map(|()| out.text_line("STORED"))
}

/// SASL's PLAIN, whose message is an identity to act as, a user and a password.
pub(super) fn binary_login(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let parts = Vec::from_iter(word(args, 3).splitn(3, |&byte| byte == 0));
    let (b"PLAIN", &[_, user, password]) = (word(args, 1), &*parts) else {
        return Err(CommandError::WrongPassword);
    };
    log_in(call, user, password).map(|()| out.binary(Status::Ok, 0, b"Authenticated"))
}

fn log_in(Call { worker, client }: &mut Call, user: &[u8], password: &[u8]) -> Result {
    worker.count_stat(Stat::Logins);
    let user = if user.is_empty() { DEFAULT_USER } else { user };
    let result = worker.authenticate(client, b"AUTH", (user, password));
    result.inspect_err(|_| worker.count_stat(Stat::FailedLogins))
}

/// An operator who has hidden either of Redis's flushes does not want it offered by another name.
pub(super) fn offers_flush(worker: &Worker) -> bool {
    [b"flushdb", &b"flushall"[..]].iter().all(|name| worker.engine.commands.named(name).is_some())
}

pub(super) fn flush(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    if !offers_flush(call.worker) {
        match out.dialect {
            Dialect::Binary { .. } => out.binary_failure(Status::Denied),
            _ => out.text_line("CLIENT_ERROR flush_all not allowed"),
        }
        return Ok(());
    }
    let delay = match out.dialect {
        Dialect::Binary { .. } => {
            conclude(header(args)?, Ok((0, b"")), out);
            u32::from_be_bytes(extra(args, 0)).into()
        }
        _ => {
            out.text_line("OK");
            number(word(args, 1)).unwrap_or(0)
        }
    };
    call.worker.count_stat(Stat::Flushes);
    match lifetime(delay, call.worker.now_ms()) {
        Ttl::Until(at_ms) if at_ms > call.worker.now_ms() => call.worker.flush_items_at(at_ms),
        _ => call.worker.flush_items(),
    }
    Ok(())
}

/// For a `set` whose value is too large. What it would have replaced is out of date.
pub(super) fn drop_replaced(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    db.remove_item(args.first_key());
    db.count_stat(Stat::TooLarge);
    out.fault(Fault::TooLarge { replaces: true });
    Ok(())
}
