//! The server's clock, its commands as they run, and its end.

use super::client::OPERATOR;
use super::prelude::*;
use crate::session::Status;

pub(super) const COMMANDS: &[Command] = &[TIME, MONITOR, SHUTDOWN];

const TIME: Command = Command {
    name: "time",
    summary: "Returns the Unix time, as seconds and microseconds.",
    arity: Exactly(1),
    flags: Flags::of(&[Loading, Stale, Fast]),
    tips: &[tips::VARIES],
    run: Handler::Server(time),
    ..Command::DEFAULT
};

fn time(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    // Time stands still within a transaction or a script.
    let Call { worker, client } = call;
    let now_us = if client.is_nested() { worker.now_us() } else { worker.engine.host.now_us() };
    out.bulks([now_us / 1_000_000, now_us % 1_000_000].iter().map(i64::to_string));
    Ok(())
}

const MONITOR: Command = Command {
    name: "monitor",
    summary: "Shows the connection every command that runs, except those for operators.",
    arity: Exactly(1),
    flags: OPERATOR,
    run: Handler::Server(monitor),
    ..Command::DEFAULT
};

fn monitor(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    if call.client.is_nested() {
        return Err(CommandError::Fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if !std::mem::replace(&mut call.client.is_monitor, true) {
        call.worker.engine.monitors.add(&call.client.profile);
        out.ok();
    }
    Ok(())
}

const SHUTDOWN: Command = Command {
    name: "shutdown",
    syntax: "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
    summary: "Stops the server. Nothing is saved, so `SAVE` is refused without `FORCE`.",
    arity: AtLeast(1),
    flags: Flags::of(&[Admin, NoScript, Loading, Stale, NoMulti, AllowBusy]),
    run: Handler::Server(shutdown),
    ..Command::DEFAULT
};

fn shutdown(call: &mut Call, args: &mut Args, _: &mut Reply) -> Result {
    let (mut save, mut force, mut abort, mut other_options) = (None, false, false, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"SAVE" if save != Some(false) => save = Some(true),
            b"NOSAVE" if save != Some(true) => save = Some(false),
            b"FORCE" => force = true,
            b"NOW" => {}
            b"ABORT" => abort = true,
            _ => return Err(CommandError::Syntax),
        }
        other_options |= &*option != b"ABORT";
    }
    if abort {
        return Err(if other_options {
            CommandError::Syntax
        } else {
            CommandError::NoShutdownInProgress
        });
    } else if save == Some(true) && !force {
        return Err(CommandError::CannotSave);
    }
    tracing::info!("Shutting down, as the client at {} asked", call.client.profile.peer.address);
    call.worker.engine.host.shut_down();
    // The caller gets no reply, and takes the closing of its connection for success.
    call.client.status = Status::Finished;
    Ok(())
}
