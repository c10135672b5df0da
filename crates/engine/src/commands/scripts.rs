//! `EVAL` and `SCRIPT`.

use levee_protocol::parse_i64;

use super::help::help;
use super::prelude::*;
use crate::scripting::{Invocation, Kind, Programs, Retention, Scripts, Sha, split_script};

pub(super) const COMMANDS: &[Command] = &[EVAL, EVAL_RO, EVALSHA, EVALSHA_RO, SCRIPT];

const NO_SUCH_SCRIPT: CommandError =
    CommandError::Fixed("NOSCRIPT No matching script. Please use EVAL.");
const NEGATIVE_KEYS: CommandError = CommandError::Fixed("ERR Number of keys can't be negative");
const TOO_MANY_KEYS: CommandError =
    CommandError::Fixed("ERR Number of keys can't be greater than number of args");
const BAD_FLUSH_MODE: CommandError =
    CommandError::Fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option");
const BAD_DEBUG_MODE: CommandError = CommandError::Fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO");
const DEBUG_IN_TRANSACTION: CommandError =
    CommandError::Fixed("ERR SCRIPT DEBUG must be called outside a pipeline");
const NO_DEBUGGER: CommandError = CommandError::Fixed("ERR levee has no Lua debugger");

/// What the commands that run Lua have in common.
pub(super) const RUNS_LUA: Command = Command {
    arity: AtLeast(3),
    flags: Flags::of(&[NoScript, Stale, ShownFirst, NoMandatoryKeys, Alone]),
    keys: &[KeySpec::counted(2, &[Changes, Access, Update])],
    ..Command::DEFAULT
};

pub(super) const RUNS_READ_ONLY_LUA: Command = Command {
    flags: RUNS_LUA.flags.and(ReadOnly),
    keys: &[KeySpec::counted(2, &[Reads, Access])],
    ..RUNS_LUA
};

/// Reads the name of what is to run, the number of keys, and the rest.
#[inline]
pub(super) fn invocation<'a>(
    args: &mut Args<'a>,
    bad_count: fn() -> CommandError,
) -> Result<Invocation<'a>> {
    let words = (args.given_name(), args.rest());
    args.bytes()?;
    let count = parse_i64(args.bytes()?).ok_or_else(bad_count)?;
    let count = usize::try_from(count).map_err(|_| NEGATIVE_KEYS)?;
    let Some(keys) = args.some(count) else { return Err(TOO_MANY_KEYS) };
    Ok(Invocation { command: args.command(), words, keys, args: args.rest() })
}

/// The first argument, without moving past it.
#[inline]
pub(super) fn peek<'a>(args: &Args<'a>) -> &'a [u8] {
    args.rest().get(0).unwrap_or_default()
}

#[inline]
pub(super) fn with_programs<T>(
    call: &mut Call,
    work: impl FnOnce(&mut Call, &mut Programs) -> T,
) -> T {
    let (engine, max_bytes) = (call.worker.engine, call.worker.config().script_max_memory);
    engine.scripting.with(max_bytes, |programs| work(call, programs))
}

/// Whether what is left is nothing, `SYNC` or `ASYNC`, which all mean the same here.
pub(super) fn is_flush_mode(args: &mut Args) -> bool {
    args.keyword().is_none_or(|mode| matches!(&*mode, b"SYNC" | b"ASYNC")) && args.is_empty()
}

const EVAL: Command = Command {
    name: "eval",
    syntax: "script numkeys [key ...] [arg ...]",
    summary: "Runs a Lua script, atomically.",
    may_write: |engine, args| {
        engine.scripting.may_write(|_| split_script(args.get(1)?).ok().and_then(|(flags, _)| flags))
    },
    run: Handler::Server(eval),
    ..RUNS_LUA
};

const EVAL_RO: Command = Command {
    name: "eval_ro",
    syntax: EVAL.syntax,
    summary: "Runs a Lua script that may not write.",
    run: Handler::Server(eval),
    ..RUNS_READ_ONLY_LUA
};

fn eval(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let text = peek(args);
    let invocation = invocation(args, || CommandError::NotAnInteger)?;
    with_programs(call, |call, programs| {
        let sha = programs.scripts.load(text, Retention::UntilEvicted, call.worker.counters)?;
        run(call, programs, &sha, &invocation, out)
    })
}

const EVALSHA: Command = Command {
    name: "evalsha",
    syntax: "sha1 numkeys [key ...] [arg ...]",
    summary: "Runs a cached script.",
    may_write: |engine, args| {
        engine.scripting.may_write(|programs| programs.scripts.flags(&Sha::parse(args.get(1)?)?))
    },
    run: Handler::Server(evalsha),
    ..RUNS_LUA
};

const EVALSHA_RO: Command = Command {
    name: "evalsha_ro",
    syntax: EVALSHA.syntax,
    summary: "Runs a cached script that may not write.",
    run: Handler::Server(evalsha),
    ..RUNS_READ_ONLY_LUA
};

fn evalsha(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let Some(sha) = Sha::parse(peek(args)) else { return Err(NO_SUCH_SCRIPT) };
    let invocation = invocation(args, || CommandError::NotAnInteger)?;
    with_programs(call, |call, programs| run(call, programs, &sha, &invocation, out))
}

#[inline]
fn run(
    call: &mut Call,
    Programs { scripts, buffers, .. }: &mut Programs,
    sha: &Sha,
    invocation: &Invocation,
    out: &mut Reply,
) -> Result {
    let Some(program) = scripts.program(sha) else { return Err(NO_SUCH_SCRIPT) };
    program.run(call, invocation, buffers, out)
}

const SCRIPT: Command = Command {
    name: "script",
    summary: "Manages the cache of scripts.",
    subcommands: &[LOAD, EXISTS, FLUSH, KILL, DEBUG, help("script|help")],
    ..Command::DEFAULT
};

const LOAD: Command = Command {
    name: "script|load",
    syntax: "script",
    summary: "Compiles a script, keeps it until `SCRIPT FLUSH`, and returns its SHA-1.",
    arity: Exactly(3),
    flags: Flags::of(&[NoScript, Stale]),
    tips: &[tips::TO_ALL_NODES, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(load),
    ..Command::DEFAULT
};

fn load(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let sha = with_programs(call, |call, programs| {
        programs.scripts.load(args.bytes()?, Retention::UntilFlushed, call.worker.counters)
    })?;
    out.bulk(sha.as_bytes());
    Ok(())
}

const EXISTS: Command = Command {
    name: "script|exists",
    syntax: "sha1 ...",
    summary: "Returns whether each script is in the cache.",
    arity: AtLeast(3),
    flags: Flags::of(&[NoScript]),
    tips: &[tips::TO_ALL_SHARDS, "response_policy:agg_logical_and"],
    run: Handler::Server(exists),
    ..Command::DEFAULT
};

fn exists(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    out.array(args.len());
    with_programs(call, |_, programs| {
        for name in args.rest().iter() {
            out.flag(Sha::parse(name).is_some_and(|sha| programs.scripts.contains(&sha)));
        }
    });
    Ok(())
}

const FLUSH: Command = Command {
    name: "script|flush",
    syntax: "[ASYNC | SYNC]",
    summary: "Empties the cache.",
    flags: Flags::of(&[NoScript]),
    tips: &[tips::TO_ALL_NODES, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(flush),
    ..Command::DEFAULT
};

fn flush(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    if !is_flush_mode(args) {
        return Err(BAD_FLUSH_MODE);
    }
    with_programs(call, |_, programs| programs.scripts = Scripts::default());
    out.ok();
    Ok(())
}

pub(super) const KILL: Command = Command {
    name: "script|kill",
    summary: "Stops the script that is running, unless it has written.",
    arity: Exactly(2),
    flags: Flags::of(&[NoScript, AllowBusy]),
    tips: &[tips::TO_ALL_SHARDS, "response_policy:one_succeeded"],
    run: Handler::Server(|call, _, out| kill(call, Kind::Script, out)),
    ..Command::DEFAULT
};

pub(super) fn kill(call: &mut Call, kind: Kind, out: &mut Reply) -> Result {
    call.worker.engine.scripting.overdue.kill(kind).map(|()| out.ok())
}

const DEBUG: Command = Command {
    name: "script|debug",
    syntax: "(YES | SYNC | NO)",
    summary: "Accepts only `NO`, since there is no debugger.",
    arity: Exactly(3),
    flags: Flags::of(&[NoScript]),
    run: Handler::Server(debug),
    ..Command::DEFAULT
};

fn debug(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    match args.keyword().as_deref() {
        _ if call.client.is_nested() => return Err(DEBUG_IN_TRANSACTION),
        Some(b"NO") => out.ok(),
        Some(b"YES" | b"SYNC") => return Err(NO_DEBUGGER),
        _ => return Err(BAD_DEBUG_MODE),
    }
    Ok(())
}
