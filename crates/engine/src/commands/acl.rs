//! `ACL`: users and their rules.

mod files;
mod log;
mod users;

use super::client::{ANYONE, OPERATOR};
use super::help::help;
use super::prelude::*;
use crate::acl::hex;
use crate::command::CATEGORIES;

pub(super) const COMMANDS: &[Command] = &[ACL];

const ON_EVERY_NODE: &[&str] = &[tips::TO_ALL_NODES, tips::ALL_MUST_SUCCEED];

const ACL: Command = Command {
    name: "acl",
    summary: "Manages users, and what each may do.",
    arity: AtLeast(2),
    subcommands: &[
        users::ACL_SETUSER,
        users::ACL_GETUSER,
        users::ACL_DELUSER,
        users::ACL_LIST,
        users::ACL_USERS,
        ACL_WHOAMI,
        ACL_CAT,
        ACL_GENPASS,
        ACL_DRYRUN,
        log::ACL_LOG,
        files::ACL_LOAD,
        files::ACL_SAVE,
        help("acl|help"),
    ],
    ..Command::DEFAULT
};

/// The one argument of a subcommand that may have none.
fn only_option<'a>(args: &mut Args<'a>) -> Result<Option<&'a [u8]>> {
    if args.len() > 1 { Err(args.misused()) } else { Ok(args.optional()) }
}

const ACL_WHOAMI: Command = Command {
    name: "acl|whoami",
    summary: "Returns the name of the connection's user.",
    arity: Exactly(2),
    flags: ANYONE,
    run: Handler::Server(whoami),
    ..Command::DEFAULT
};

fn whoami(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.bulk(&call.client.login.account.name);
    Ok(())
}

const ACL_CAT: Command = Command {
    name: "acl|cat",
    syntax: "[category]",
    summary: "Returns the categories, or the commands in one.",
    arity: AtLeast(2),
    flags: ANYONE,
    run: Handler::Server(cat),
    ..Command::DEFAULT
};

fn cat(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let Some(given) = only_option(args)? else {
        out.bulks(CATEGORIES.iter());
        return Ok(());
    };
    let wanted = CATEGORIES.iter().find(|name| given.eq_ignore_ascii_case(name.as_bytes()));
    let wanted = wanted.ok_or_else(|| CommandError::quoting("Unknown category '", given, "'"))?;
    let mut commands: Vec<_> = call.worker.engine.commands.offered().collect();
    commands.retain(|(family, command)| command.categories(family).any(|name| name == *wanted));
    out.bulks(commands.iter().map(|(_, command)| command.name));
    Ok(())
}

const ACL_GENPASS: Command = Command {
    name: "acl|genpass",
    syntax: "[bits]",
    summary: "Returns a random password in hexadecimal, of 256 bits by default.",
    arity: AtLeast(2),
    flags: ANYONE,
    run: Handler::Server(genpass),
    ..Command::DEFAULT
};

const BAD_BITS: CommandError = CommandError::Fixed(
    "ERR ACL GENPASS argument must be the number of bits for the output password, a positive \
     number up to 4096",
);

fn genpass(_: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let bits @ 1..=4096 = only_option(args)?.map_or(Ok(256), crate::args::integer)? else {
        return Err(BAD_BITS);
    };
    let mut bytes = vec![0; (bits as usize).div_ceil(8)];
    getrandom::fill(&mut bytes).map_err(CommandError::other)?;
    out.bulk(&hex(&bytes)[..(bits as usize).div_ceil(4)]);
    Ok(())
}

const ACL_DRYRUN: Command = Command {
    name: "acl|dryrun",
    syntax: "username command [arg ...]",
    summary: "Says whether a user may run a command, without running it.",
    arity: AtLeast(4),
    flags: OPERATOR,
    // The command may have a secret name, and any of its arguments may be a password.
    is_secret: |_, position| position > 2,
    run: Handler::Server(dryrun),
    ..Command::DEFAULT
};

fn dryrun(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (engine, name, request) = (call.worker.engine, args.bytes()?, args.rest());
    let not_found = |kind, name| CommandError::quoting(kind, name, "' not found");
    let account = engine.accounts.get(name).ok_or_else(|| not_found("User '", name))?;
    let Some(target) = engine.commands.target(request) else {
        return Err(not_found("Command '", args.bytes()?));
    };
    if !target.command.accepts(request.len()) {
        return Err(CommandError::WrongArity(target.command.name));
    }
    match account.user().check(target, request) {
        Ok(()) => out.ok(),
        Err(denial) => out.bulk(denial.explain(name, denial.object(target, request))),
    }
    Ok(())
}
