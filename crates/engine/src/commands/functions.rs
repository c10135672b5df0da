//! `FCALL` and `FUNCTION`.

use levee_rdb::Problem;

use super::help::help;
use super::prelude::*;
use super::scripts::{self, RUNS_LUA, RUNS_READ_ONLY_LUA, peek, with_programs};
use crate::glob;
use crate::scripting::{Clash, Kind, Libraries, Programs};

pub(super) const COMMANDS: &[Command] = &[FCALL, FCALL_RO, FUNCTION];

const NO_SUCH_FUNCTION: CommandError = CommandError::Fixed("ERR Function not found");
const NO_SUCH_LIBRARY: CommandError = CommandError::Fixed("ERR Library not found");
const BAD_KEY_COUNT: CommandError = CommandError::Fixed("ERR Bad number of keys provided");
const NO_PATTERN: CommandError = CommandError::Fixed("ERR library name argument was not given");
const BAD_FLUSH_MODE: CommandError =
    CommandError::Fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
const BAD_POLICY: CommandError = CommandError::Fixed(
    "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
);

const ENGINE: &str = "LUA";

const FCALL: Command = Command {
    name: "fcall",
    syntax: "function numkeys [key ...] [arg ...]",
    summary: "Runs a function, atomically.",
    may_write: |engine, args| {
        engine.scripting.may_write(|programs| programs.libraries.flags(args.get(1)?))
    },
    run: Handler::Server(fcall),
    ..RUNS_LUA
};

const FCALL_RO: Command = Command {
    name: "fcall_ro",
    syntax: FCALL.syntax,
    summary: "Runs a function that has the `no-writes` flag.",
    run: Handler::Server(fcall),
    ..RUNS_READ_ONLY_LUA
};

fn fcall(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    with_programs(call, |call, Programs { libraries, buffers, .. }| {
        let Some(program) = libraries.program(peek(args)) else { return Err(NO_SUCH_FUNCTION) };
        program.run(call, &scripts::invocation(args, || BAD_KEY_COUNT)?, buffers, out)
    })
}

const FUNCTION: Command = Command {
    name: "function",
    summary: "Manages libraries of functions.",
    subcommands: &[LOAD, DELETE, FLUSH, LIST, STATS, KILL, DUMP, RESTORE, help("function|help")],
    ..Command::DEFAULT
};

const CHANGES_LIBRARIES: Command = Command {
    flags: Flags::of(&[Write, NoScript, Alone]),
    tips: &[tips::TO_ALL_SHARDS, tips::ALL_MUST_SUCCEED],
    ..Command::DEFAULT
};

const LOAD: Command = Command {
    name: "function|load",
    syntax: "[REPLACE] code",
    summary: "Adds a library, and returns its name.",
    arity: AtLeast(3),
    flags: CHANGES_LIBRARIES.flags.and(DenyOom),
    run: Handler::Server(load),
    ..CHANGES_LIBRARIES
};

fn load(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let mut clash = Clash::Refuse;
    while args.len() > 1
        && let Some(option) = args.keyword()
    {
        if &*option != b"REPLACE" {
            return Err(CommandError::quoting("Unknown option given: ", option.given, ""));
        }
        clash = Clash::Replace;
    }
    out.bulk(with_programs(call, |call, programs| {
        programs.libraries.load(args.bytes()?, clash, call.worker)
    })?);
    call.worker.count_change();
    Ok(())
}

const DELETE: Command = Command {
    name: "function|delete",
    syntax: "library",
    summary: "Deletes a library and its functions.",
    arity: Exactly(3),
    run: Handler::Server(delete),
    ..CHANGES_LIBRARIES
};

fn delete(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let name = str::from_utf8(args.bytes()?).map_err(|_| NO_SUCH_LIBRARY)?;
    if !with_programs(call, |_, programs| programs.libraries.remove(name)) {
        return Err(NO_SUCH_LIBRARY);
    }
    call.worker.count_change();
    out.ok();
    Ok(())
}

const FLUSH: Command = Command {
    name: "function|flush",
    syntax: "[ASYNC | SYNC]",
    summary: "Deletes every library.",
    run: Handler::Server(flush),
    ..CHANGES_LIBRARIES
};

fn flush(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    if args.len() > 1 {
        return Err(args.misused());
    } else if !scripts::is_flush_mode(args) {
        return Err(BAD_FLUSH_MODE);
    }
    with_programs(call, |_, programs| programs.libraries = Libraries::default());
    call.worker.count_change();
    out.ok();
    Ok(())
}

const LIST: Command = Command {
    name: "function|list",
    syntax: "[LIBRARYNAME pattern] [WITHCODE]",
    summary: "Describes the libraries and their functions.",
    flags: Flags::of(&[NoScript]),
    tips: &[tips::ANY_ORDER],
    run: Handler::Server(list),
    ..Command::DEFAULT
};

fn list(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (mut pattern, mut with_code) = (None, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                pattern = Some(args.optional().ok_or(NO_PATTERN)?)
            }
            _ => return Err(CommandError::quoting("Unknown argument ", option.given, "")),
        }
    }
    with_programs(call, |_, Programs { libraries, .. }| {
        let is_wanted = |name: &str| {
            pattern.is_none_or(|pattern| glob::matches_name(pattern, &name.to_ascii_lowercase()))
        };
        let wanted = Vec::from_iter(libraries.iter().filter(|(name, _)| is_wanted(name)));
        out.array(wanted.len());
        for (name, library) in wanted {
            out.map(3 + usize::from(with_code));
            out.field("library_name").bulk(name);
            out.field("engine").bulk(ENGINE);
            let functions = libraries.functions_of(library);
            out.field("functions").array(functions.len());
            for function in functions {
                out.map(3);
                out.field("name").bulk(&function.name);
                out.field("description").bulk_or_null(function.description.as_ref());
                out.field("flags").set(function.flags.names().count());
                function.flags.names().for_each(|flag| out.simple(flag));
            }
            if with_code {
                out.field("library_code").bulk(&library.text);
            }
        }
    });
    Ok(())
}

const STATS: Command = Command {
    name: "function|stats",
    summary: "Describes the function that is running, and counts those that are loaded.",
    tips: &[tips::VARIES, tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY],
    run: Handler::Server(stats),
    ..KILL
};

fn stats(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let (scripting, now_ms) = (&call.worker.engine.scripting, call.worker.now_ms());
    out.map(2);
    out.field("running_script");
    scripting.overdue.inspect_function(|running| {
        let Some(running) = running else { return out.null() };
        out.map(3);
        out.field("name").bulk(&running.name);
        out.field("command").bulks(running.command.iter());
        out.field("duration_ms").integer(now_ms - running.started_ms);
    })?;
    let figures = scripting.figures();
    out.field("engines").map(1);
    out.field(ENGINE).map(2);
    out.field("libraries_count").integer(figures.libraries);
    out.field("functions_count").integer(figures.functions.count);
    Ok(())
}

const KILL: Command = Command {
    name: "function|kill",
    summary: "Stops the function that is running, unless it has written.",
    run: Handler::Server(|call, _, out| scripts::kill(call, Kind::Function, out)),
    ..scripts::KILL
};

const DUMP: Command = Command {
    name: "function|dump",
    summary: "Returns every library, in the form that `FUNCTION RESTORE` takes here or in Redis.",
    arity: Exactly(2),
    flags: Flags::of(&[NoScript]),
    run: Handler::Server(dump),
    ..Command::DEFAULT
};

fn dump(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.bulk(with_programs(call, |_, programs| {
        levee_rdb::dump_functions(programs.libraries.iter().map(|(_, library)| &library.text))
    }));
    Ok(())
}

const RESTORE: Command = Command {
    name: "function|restore",
    syntax: "payload [FLUSH | APPEND | REPLACE]",
    summary: "Adds all of the libraries from `FUNCTION DUMP`, or none.",
    run: Handler::Server(restore),
    ..LOAD
};

fn restore(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let payload = args.bytes()?;
    let clash = match args.keyword().as_deref() {
        _ if !args.is_empty() => return Err(args.misused()),
        None | Some(b"APPEND") => Clash::Refuse,
        Some(b"REPLACE") => Clash::Replace,
        Some(b"FLUSH") => Clash::Flush,
        Some(_) => return Err(BAD_POLICY),
    };
    let texts = levee_rdb::restore_functions(payload).map_err(|problem| {
        CommandError::Fixed(match problem {
            Problem::Version(_) | Problem::Checksum => {
                "ERR DUMP payload version or checksum are wrong"
            }
            Problem::NotAFunction => "ERR given type is not a function",
            Problem::Unsupported(_) => "ERR Pre-GA function format not supported",
            _ => "ERR Failed loading library payload",
        })
    })?;
    with_programs(call, |call, programs| programs.libraries.restore(&texts, clash, call.worker))?;
    call.worker.count_change();
    out.ok();
    Ok(())
}
