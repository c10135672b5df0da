//! `SLOWLOG`.

use levee_protocol::parse_i64;

use super::help::help;
use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[SLOWLOG];

const SLOWLOG: Command = Command {
    name: "slowlog",
    summary: "Reads the log of slow commands.",
    arity: AtLeast(2),
    subcommands: &[SLOWLOG_GET, SLOWLOG_LEN, SLOWLOG_RESET, help("slowlog|help")],
    ..Command::DEFAULT
};

const SLOWLOG_GET: Command = Command {
    name: "slowlog|get",
    syntax: "[count]",
    summary: "Returns the latest slow commands: ten of them, or with -1 all.",
    arity: AtLeast(2),
    flags: Flags::of(&[Admin, Loading, Stale]),
    tips: &[tips::TO_ALL_NODES, tips::VARIES],
    run: Handler::Server(get),
    ..Command::DEFAULT
};

fn get(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let count = match (args.optional().map(parse_i64), args.is_empty()) {
        (_, false) => return Err(args.misused()),
        (None, _) => 10,
        (Some(Some(-1)), _) => usize::MAX,
        (Some(Some(count @ 0..)), _) => count as usize,
        _ => return Err(CommandError::InvalidSlowLogCount),
    };
    let slowlog = call.worker.engine.slowlog.lock();
    out.array(count.min(slowlog.entries.len()));
    for entry in slowlog.entries.iter().take(count) {
        out.array(6);
        out.integer(entry.id);
        out.integer(entry.unix_seconds);
        out.integer(entry.duration_us);
        out.bulks(entry.args.iter());
        out.bulk(&entry.client_address);
        out.bulk(&entry.client_name);
    }
    Ok(())
}

const SLOWLOG_LEN: Command = Command {
    name: "slowlog|len",
    summary: "Returns how many commands are in the log.",
    arity: Exactly(2),
    flags: Flags::of(&[Admin, Loading, Stale]),
    tips: &[tips::TO_ALL_NODES, tips::SUM_REPLIES, tips::VARIES],
    run: Handler::Server(len),
    ..Command::DEFAULT
};

fn len(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.integer(call.worker.engine.slowlog.lock().entries.len());
    Ok(())
}

const SLOWLOG_RESET: Command = Command {
    name: "slowlog|reset",
    summary: "Empties the log.",
    arity: Exactly(2),
    flags: Flags::of(&[Admin, Loading, Stale]),
    tips: &[tips::TO_ALL_NODES, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(reset),
    ..Command::DEFAULT
};

fn reset(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    call.worker.engine.slowlog.lock().entries.clear();
    out.ok();
    Ok(())
}
