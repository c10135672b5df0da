//! Saving, rewriting the log, reloading and shutting down.

use levee_config::{DebugAccess, Stop};

use super::client::OPERATOR;
use super::prelude::*;
use crate::persistence::Job;
use crate::session::Status;
use crate::worker::{Access as Gate, Busy};

pub(super) const COMMANDS: &[Command] = &[SAVE, BGSAVE, BGREWRITEAOF, LASTSAVE, SHUTDOWN, DEBUG];

const WRITES_FILES: Flags = Flags::of(&[Admin, NoScript, NoAsyncLoading, Alone]);

const ALREADY_SAVING: CommandError = CommandError::Fixed("ERR Background save already in progress");
const ALREADY_REWRITING: CommandError =
    CommandError::Fixed("ERR Background append only file rewriting already in progress");
const BUSY_REWRITING: CommandError = CommandError::Fixed(
    "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in \
     order to schedule a BGSAVE whenever possible.",
);
const CANNOT_STOP: CommandError = CommandError::Fixed("ERR Errors trying to SHUTDOWN. Check logs.");
const NO_DEBUG: CommandError = CommandError::Fixed(
    "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can \
     run it from a local connection, otherwise you need to set this option in the configuration \
     file, and then restart the server.",
);

const SAVE: Command = Command {
    name: "save",
    summary: "Writes a snapshot while every client waits.",
    arity: Exactly(1),
    flags: WRITES_FILES.and(NoMulti),
    run: Handler::Server(save),
    ..Command::DEFAULT
};

fn save(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    if running_job(call) == Some(Job::Save) {
        return Err(ALREADY_SAVING);
    }
    call.worker.run_job(Job::Save).map_err(CommandError::other)?;
    out.ok();
    Ok(())
}

const BGSAVE: Command = Command {
    name: "bgsave",
    syntax: "[SCHEDULE]",
    summary: "Starts writing a snapshot of this instant, or with `SCHEDULE` as soon as a rewrite ends.",
    arity: AtLeast(1),
    flags: WRITES_FILES,
    run: Handler::Server(bgsave),
    ..Command::DEFAULT
};

fn bgsave(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let may_wait = match (args.keyword().as_deref(), args.is_empty()) {
        (None, _) => call.client.is_nested(),
        (Some(b"SCHEDULE"), true) => true,
        _ => return Err(CommandError::Syntax),
    };
    match running_job(call) {
        Some(Job::Save) => return Err(ALREADY_SAVING),
        Some(Job::Rewrite) if !may_wait => return Err(BUSY_REWRITING),
        _ if start_or_schedule(call, Job::Save) => out.simple("Background saving started"),
        _ => out.simple("Background saving scheduled"),
    }
    Ok(())
}

const BGREWRITEAOF: Command = Command {
    name: "bgrewriteaof",
    summary: "Starts replacing the append-only folder's files with a snapshot.",
    arity: Exactly(1),
    flags: WRITES_FILES,
    run: Handler::Server(bgrewriteaof),
    ..Command::DEFAULT
};

fn bgrewriteaof(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    if running_job(call) == Some(Job::Rewrite) {
        return Err(ALREADY_REWRITING);
    }
    let state = if start_or_schedule(call, Job::Rewrite) { "started" } else { "scheduled" };
    out.simple(&format!("Background append only file rewriting {state}"));
    Ok(())
}

fn running_job(call: &Call) -> Option<Job> {
    call.worker.with_schedule(|schedule| schedule.running_job())
}

/// Says whether the job has started. None does in a transaction, half of which it would hold.
fn start_or_schedule(call: &mut Call, job: Job) -> bool {
    let can_start = running_job(call).is_none() && !call.client.is_nested();
    if can_start {
        call.worker.start(job);
    } else {
        call.worker.with_schedule(|schedule| schedule.history(job).is_wanted = true);
    }
    can_start
}

const LASTSAVE: Command = Command {
    name: "lastsave",
    summary: "Returns the Unix time of the last successful save, or of start-up.",
    arity: Exactly(1),
    flags: Flags::of(&[Loading, Stale, Fast, Dangerous]),
    categories: &["admin"],
    tips: &[tips::VARIES],
    run: Handler::Server(lastsave),
    ..Command::DEFAULT
};

fn lastsave(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.integer(call.worker.with_schedule(|schedule| schedule.saved_ms / 1000));
    Ok(())
}

const SHUTDOWN: Command = Command {
    name: "shutdown",
    syntax: "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
    summary: "Syncs the log, saves if `save` is set, and stops. Without `FORCE`, it stops only if that works.",
    arity: AtLeast(1),
    flags: OPERATOR.and(NoMulti).and(AllowBusy).and(Alone),
    run: Handler::Server(shutdown),
    ..Command::DEFAULT
};

fn shutdown(call: &mut Call, args: &mut Args, _: &mut Reply) -> Result {
    let (mut how, mut abort, mut other_options) = (Stop::default(), false, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"SAVE" if how.saves != Some(false) => how.saves = Some(true),
            b"NOSAVE" if how.saves != Some(true) => how.saves = Some(false),
            b"FORCE" => how.is_forced = true,
            b"NOW" => how.is_immediate = true,
            b"ABORT" => abort = true,
            _ => return Err(CommandError::Syntax),
        }
        other_options |= &*option != b"ABORT";
    }
    match (abort, call.worker.access) {
        (true, _) if other_options => return Err(CommandError::Syntax),
        (true, _) => return Err(CommandError::NoShutdownInProgress),
        (_, Gate::ShutOut(busy)) if how.saves != Some(false) => return Err(Busy::error(busy)),
        _ => {}
    }
    tracing::info!("Shutting down, as the client at {} asked", call.client.profile.peer.address);
    call.worker.stop(how).map_err(|_| CANNOT_STOP)?;
    // The caller gets no reply, and takes the closing of its connection for success.
    call.client.status = Status::Finished;
    Ok(())
}

const DEBUG: Command = Command {
    name: "debug",
    syntax: "<RELOAD | LOADAOF>",
    summary: "Saves a snapshot and loads it again, or loads the append-only folder again. It needs `enable-debug-command`.",
    flags: OPERATOR.and(Alone),
    run: Handler::Server(debug),
    ..Command::DEFAULT
};

fn debug(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let Call { worker, client } = call;
    match worker.config().enable_debug_command {
        DebugAccess::Yes => {}
        DebugAccess::Local if client.profile.peer.is_local => {}
        _ => return Err(NO_DEBUG),
    }
    let job = match (args.keyword().as_deref(), args.is_empty()) {
        (Some(b"RELOAD"), true) => Job::Save,
        (Some(b"LOADAOF"), true) => Job::Rewrite,
        _ => return Err(args.misused()),
    };
    if client.is_nested() {
        return Err(CommandError::NotInTransaction);
    }
    worker.check_loaded()?;
    worker.prepare_reload(job).map_err(CommandError::other)?;
    worker.reload(job);
    out.ok();
    Ok(())
}
