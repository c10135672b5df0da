//! The server's clock, and its commands as they run.

use super::client::OPERATOR;
use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[TIME, MONITOR];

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
