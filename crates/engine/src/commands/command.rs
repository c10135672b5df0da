//! `COMMAND`: the declarations, as clients read them.

use super::help::help;
use super::module::BLOOM_NAME;
use super::prelude::*;
use crate::command::syntax::{self, Argument, Shape};
use crate::command::{Begin, CommandTable, Extent, Family};
use crate::glob;

pub(super) const COMMANDS: &[Command] = &[COMMAND];

const ANY_TIME: Flags = Flags::of(&[Loading, Stale]);

const COMMAND: Command = Command {
    name: "command",
    summary: "Describes every command.",
    arity: AtLeast(1),
    flags: ANY_TIME,
    tips: &[tips::ANY_ORDER],
    subcommands: &[
        COMMAND_COUNT,
        COMMAND_LIST,
        COMMAND_INFO,
        COMMAND_DOCS,
        COMMAND_GETKEYS,
        COMMAND_GETKEYSANDFLAGS,
        help("command|help"),
    ],
    run: Handler::Server(info),
    ..Command::DEFAULT
};

const COMMAND_COUNT: Command = Command {
    name: "command|count",
    summary: "Returns the number of commands.",
    arity: Exactly(2),
    flags: ANY_TIME,
    run: Handler::Server(count),
    ..Command::DEFAULT
};

fn count(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.integer(top_level(call.worker.engine.commands).count());
    Ok(())
}

const COMMAND_LIST: Command = Command {
    name: "command|list",
    syntax: "[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]",
    summary: "Returns the names of the commands and subcommands.",
    arity: AtLeast(2),
    flags: ANY_TIME,
    tips: &[tips::ANY_ORDER],
    run: Handler::Server(list),
    ..Command::DEFAULT
};

fn list(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let mut commands: Vec<_> = call.worker.engine.commands.offered().collect();
    match (args.keyword().as_deref(), args.keyword().as_deref(), args.optional()) {
        (None, ..) => {}
        (Some(b"FILTERBY"), Some(b"MODULE"), Some(module)) => {
            commands.retain(|(family, _)| {
                module == BLOOM_NAME.as_bytes() && family.group == BLOOM_NAME
            });
        }
        (Some(b"FILTERBY"), Some(b"PATTERN"), Some(pattern)) => {
            commands.retain(|(_, command)| glob::matches_name(pattern, command.name));
        }
        (Some(b"FILTERBY"), Some(b"ACLCAT"), Some(wanted)) => {
            commands.retain(|(family, command)| {
                command.categories(family).any(|name| wanted.eq_ignore_ascii_case(name.as_bytes()))
            })
        }
        _ => return Err(CommandError::Syntax),
    }
    args.finish()?;
    out.bulks(commands.iter().map(|(_, command)| command.name));
    Ok(())
}

type Listed = (&'static Family, &'static Command);

fn top_level(table: &CommandTable) -> impl Iterator<Item = Listed> {
    table.offered().filter(|(_, command)| !command.name.contains('|'))
}

/// The commands that the arguments name, or all of them if there are no arguments.
fn named(call: &Call, args: &mut Args) -> Vec<Option<Listed>> {
    let table = call.worker.engine.commands;
    if args.is_empty() {
        return top_level(table).map(Some).collect();
    }
    args.rest().iter().map(|name| CommandTable::all().nth(table.named(name)?.number)).collect()
}

const COMMAND_INFO: Command = Command {
    name: "command|info",
    syntax: "[name ...]",
    summary: "Returns the arity, flags and key positions of commands.",
    arity: AtLeast(2),
    flags: ANY_TIME,
    tips: &[tips::ANY_ORDER],
    run: Handler::Server(info),
    ..Command::DEFAULT
};

fn info(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let commands = named(call, args);
    out.array(commands.len());
    for found in commands {
        match found {
            Some((family, command)) => write_info(family, command, out),
            None => out.null(),
        }
    }
    Ok(())
}

fn write_info(family: &Family, command: &Command, out: &mut Reply) {
    out.array(10);
    out.bulk(command.name);
    out.integer(match command.arity {
        Exactly(count) => count as i64,
        AtLeast(count) => -(count as i64),
    });
    write_words(command.flags.names().chain(command.is_movable().then_some("movablekeys")), out);

    // Older clients know keys only as one range.
    let ranges = command.keys.iter().filter_map(KeySpec::fixed_range);
    let joined = ranges.reduce(|(first, _, step), (_, last, _)| (first, last, step));
    let (first, last, step) = joined.unwrap_or_default();
    out.integer(first);
    out.integer(last);
    out.integer(step);

    write_words(command.categories(family).map(|name| format!("@{name}")), out);
    out.set(command.tips.len());
    command.tips.iter().for_each(|tip| out.bulk(tip));
    out.set(command.keys.len());
    command.keys.iter().for_each(|spec| write_key_spec(spec, out));
    match command.subcommands.len() {
        0 => out.set(0),
        count => out.array(count),
    }
    command.subcommands.iter().for_each(|subcommand| write_info(family, subcommand, out));
}

fn write_key_spec(spec: &KeySpec, out: &mut Reply) {
    out.map(3);
    let variable = spec.exact_flags.map(|_| "variable_flags");
    write_words(spec.flags.iter().map(|flag| flag.name()).chain(variable), out.field("flags"));

    match spec.begin {
        Begin::At(position) => {
            spec_part("begin_search", "index", 1, out).field("index").integer(position);
        }
        Begin::AfterKeyword(keyword, from) => {
            spec_part("begin_search", "keyword", 2, out).field("keyword").bulk(keyword);
            out.field("startfrom").integer(from);
        }
        Begin::AfterLastKeyword(keyword) => {
            spec_part("begin_search", "keyword", 2, out).field("keyword").bulk(keyword);
            out.field("startfrom").integer(-2);
        }
        Begin::Unknown => _ = spec_part("begin_search", "unknown", 0, out),
    }
    let (kind, fields): (_, &[_]) = match (spec.begin, spec.extent) {
        (Begin::Unknown, _) => ("unknown", &[]),
        (_, Extent::Counted { step }) => {
            ("keynum", &[("keynumidx", 0), ("firstkey", 1), ("keystep", step.cast_signed())])
        }
        (_, Extent::Range { last, step, limit }) => (
            "range",
            &[("lastkey", last), ("keystep", step.cast_signed()), ("limit", limit.cast_signed())],
        ),
    };
    spec_part("find_keys", kind, fields.len(), out);
    fields.iter().for_each(|&(name, value)| out.field(name).integer(value));
}

fn spec_part<'a>(name: &str, kind: &str, fields: usize, out: &'a mut Reply) -> &'a mut Reply {
    out.field(name).map(2);
    out.field("type").bulk(kind);
    out.field("spec").map(fields);
    out
}

fn write_words(words: impl Iterator<Item = impl AsRef<str>>, out: &mut Reply) {
    let words: Vec<_> = words.collect();
    out.set(words.len());
    words.iter().for_each(|word| out.simple(word.as_ref()));
}

const COMMAND_DOCS: Command = Command {
    name: "command|docs",
    syntax: "[name ...]",
    summary: "Returns the summaries and arguments of commands.",
    arity: AtLeast(2),
    flags: ANY_TIME,
    tips: &[tips::ANY_ORDER],
    run: Handler::Server(docs),
    ..Command::DEFAULT
};

fn docs(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let commands: Vec<_> = named(call, args).into_iter().flatten().collect();
    out.map(commands.len());
    commands.into_iter().for_each(|(family, command)| write_docs(family, command, out));
    Ok(())
}

fn write_docs(family: &Family, command: &Command, out: &mut Reply) {
    let (arguments, subcommands) = (syntax::parse(command.syntax), command.subcommands);
    let fields = 2 + usize::from(!arguments.is_empty()) + usize::from(!subcommands.is_empty());
    out.field(command.name).map(fields);
    out.field("summary").bulk(command.summary);
    out.field("group").bulk(family.group);
    if !arguments.is_empty() {
        write_arguments(&arguments, out);
    }
    if !subcommands.is_empty() {
        out.field("subcommands").map(subcommands.len());
        subcommands.iter().for_each(|subcommand| write_docs(family, subcommand, out));
    }
}

fn write_arguments(arguments: &[Argument], out: &mut Reply) {
    out.field("arguments").array(arguments.len());
    for Argument { name, shape, token, optional, multiple } in arguments {
        let (kind, parts) = match shape {
            Shape::Token => ("pure-token", None),
            Shape::Value if name.split('-').any(|word| word.starts_with("key")) => ("key", None),
            Shape::Value => ("string", None),
            Shape::Sequence(parts) => ("block", Some(parts)),
            Shape::Choice(parts) => ("oneof", Some(parts)),
        };
        let flags = [optional.then_some("optional"), multiple.then_some("multiple")];
        let has_flags = *optional || *multiple;
        out.map(3 + usize::from(token.is_some()) + usize::from(has_flags));
        out.field("name").bulk(name);
        out.field("type").bulk(kind);
        if let Some(token) = token {
            out.field("token").bulk(token);
        }
        if has_flags {
            write_words(flags.into_iter().flatten(), out.field("flags"));
        }
        match parts {
            Some(parts) => write_arguments(parts, out),
            None => out.field("display_text").bulk(name),
        }
    }
}

const COMMAND_GETKEYS: Command = Command {
    name: "command|getkeys",
    syntax: "command [arg ...]",
    summary: "Returns the keys that a command would use.",
    arity: AtLeast(3),
    flags: ANY_TIME,
    is_secret: is_of_another_request,
    run: Handler::Server(|call, args, out| getkeys(call, args, false, out)),
    ..Command::DEFAULT
};

const COMMAND_GETKEYSANDFLAGS: Command = Command {
    name: "command|getkeysandflags",
    syntax: "command [arg ...]",
    summary: "Returns the keys that a command would use, and how.",
    arity: AtLeast(3),
    flags: ANY_TIME,
    is_secret: is_of_another_request,
    run: Handler::Server(|call, args, out| getkeys(call, args, true, out)),
    ..Command::DEFAULT
};

/// That command may have a secret name, and any of its arguments may be a password.
fn is_of_another_request(_: levee_protocol::Args, position: usize) -> bool {
    position > 1
}

fn getkeys(call: &mut Call, args: &mut Args, with_flags: bool, out: &mut Reply) -> Result {
    let request = args.rest();
    let target = call.worker.engine.commands.target(request);
    let command = target.ok_or(CommandError::InvalidCommand)?.command;
    if command.keys.iter().all(|spec| spec.flags.contains(&NotKey)) {
        return Err(CommandError::NoKeyArguments);
    } else if !command.accepts(request.len()) {
        return Err(CommandError::InvalidArgumentCount);
    }

    let mut keys = Vec::new();
    command.for_each_key(request, |position, flags| keys.push((request.get(position), flags)));
    // Each spec names at least one key, unless its count is wrong.
    if keys.len() < if command.find_keys.is_some() { 1 } else { command.keys.len() }
        && command.is_movable()
        && !command.has(NoMandatoryKeys)
    {
        return Err(CommandError::InvalidArguments);
    }
    out.array(keys.len());
    for (key, flags) in keys {
        if with_flags {
            out.array(2);
        }
        out.bulk_or_null(key);
        if with_flags {
            write_words(flags.iter().map(|flag| flag.name()), out);
        }
    }
    Ok(())
}
