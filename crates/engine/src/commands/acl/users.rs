//! Making, reading and deleting users.

use std::collections::BTreeSet;

use super::{ON_EVERY_NODE, OPERATOR};
use crate::acl::{DEFAULT_USER, MAX_USERS, Selector, User, is_word};
use crate::commands::prelude::*;

const BAD_NAME: CommandError =
    CommandError::Fixed("ERR Usernames can't contain spaces or null characters");
const DEFAULT_IS_NEEDED: CommandError =
    CommandError::Fixed("ERR The 'default' user cannot be removed");

pub(super) const ACL_SETUSER: Command = Command {
    name: "acl|setuser",
    syntax: "username [rule ...]",
    summary: "Makes a user or changes one, by all of the rules or on any error by none.",
    arity: AtLeast(3),
    flags: OPERATOR.and(Alone),
    tips: ON_EVERY_NODE,
    is_secret: |_, position| position > 1,
    run: Handler::Server(setuser),
    ..Command::DEFAULT
};

fn setuser(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (accounts, config) = (&call.worker.engine.accounts, call.worker.config());
    let name = Some(args.bytes()?).filter(|name| is_word(name)).ok_or(BAD_NAME)?;
    let user = match accounts.get(name) {
        Some(account) => User::clone(&account.user()),
        None if accounts.len() < MAX_USERS => User::new(config),
        None => return Err(CommandError::other(format!("There are already {MAX_USERS} users"))),
    };
    call.worker.set_users(call.client, [(name, user.with_rules(args.rest().iter(), config)?)]);
    out.ok();
    Ok(())
}

pub(super) const ACL_GETUSER: Command = Command {
    name: "acl|getuser",
    syntax: "username",
    summary: "Returns a user's flags, password hashes and rules.",
    arity: Exactly(3),
    flags: OPERATOR,
    tips: &[],
    run: Handler::Server(getuser),
    ..ACL_SETUSER
};

fn getuser(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let Some(account) = call.worker.engine.accounts.get(args.bytes()?) else {
        out.null();
        return Ok(());
    };
    let user = account.user();
    out.map(6);
    out.field("flags").set(user.flags().len());
    user.flags().into_iter().for_each(|flag| out.bulk(flag));
    out.field("passwords").bulks(user.password_hashes().iter());
    write_rules(&user.root, out);
    out.field("selectors").array(user.selectors.len());
    for selector in &user.selectors {
        out.map(3);
        write_rules(selector, out);
    }
    Ok(())
}

fn write_rules(selector: &Selector, out: &mut Reply) {
    out.field("commands").bulk(selector.command_rules().join(&b' '));
    out.field("keys").bulk(selector.key_rules().join(&b' '));
    out.field("channels").bulk(selector.channel_rules().join(&b' '));
}

pub(super) const ACL_DELUSER: Command = Command {
    name: "acl|deluser",
    syntax: "username ...",
    summary: "Deletes users and closes their connections. Returns how many there were.",
    run: Handler::Server(deluser),
    ..ACL_SETUSER
};

fn deluser(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let names: BTreeSet<&[u8]> = args.rest().iter().collect();
    if names.contains(DEFAULT_USER) {
        return Err(DEFAULT_IS_NEEDED);
    }
    let accounts = &call.worker.engine.accounts;
    let found: Vec<_> = names.into_iter().filter_map(|name| accounts.get(name)).collect();
    call.worker.delete_users(call.client, &found);
    out.integer(found.len());
    Ok(())
}

pub(super) const ACL_LIST: Command = Command {
    name: "acl|list",
    summary: "Returns every user, as a line of an ACL file.",
    arity: Exactly(2),
    flags: OPERATOR,
    run: Handler::Server(list),
    ..Command::DEFAULT
};

fn list(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let accounts = call.worker.engine.accounts.all();
    out.bulks(accounts.iter().map(|account| account.user().describe(&account.name).join(&b' ')));
    Ok(())
}

pub(super) const ACL_USERS: Command = Command {
    name: "acl|users",
    summary: "Returns the names of the users.",
    run: Handler::Server(users),
    ..ACL_LIST
};

fn users(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.bulks(call.worker.engine.accounts.all().iter().map(|account| &account.name));
    Ok(())
}
