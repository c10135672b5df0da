//! `ACL LOAD` and `ACL SAVE`: users to and from the ACL file.

use super::{ON_EVERY_NODE, OPERATOR};
use crate::acl::{Declared, lines_for_file};
use crate::commands::prelude::*;

const NO_FILE: CommandError = CommandError::Fixed(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users \
     via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis \
     configuration file set) in order to store users in the Redis configuration.",
);

const NOT_SAVED: CommandError = CommandError::Fixed(
    "ERR There was an error trying to save the ACLs. Please check the server logs for more \
     information",
);

pub(super) const ACL_LOAD: Command = Command {
    name: "acl|load",
    summary: "Replaces the users with those of the ACL file, unless it has any error.",
    arity: Exactly(2),
    flags: OPERATOR.and(Alone),
    run: Handler::Server(load),
    ..Command::DEFAULT
};

fn load(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let (engine, config) = (call.worker.engine, call.worker.config());
    config.aclfile.as_ref().ok_or(NO_FILE)?;
    let Declared(users) = Declared::load(config, &*engine.host).map_err(|faults| {
        CommandError::other(format_args!(
            "{}. WARNING: ACL errors detected, no change to the previously active ACL rules was \
             performed",
            faults.join(". ")
        ))
    })?;
    let mut gone = engine.accounts.all();
    gone.retain(|account| !users.contains_key(&account.name));
    call.worker.delete_users(call.client, &gone);
    call.worker.set_users(call.client, users);
    out.ok();
    Ok(())
}

pub(super) const ACL_SAVE: Command = Command {
    name: "acl|save",
    summary: "Writes the users to the ACL file.",
    arity: Exactly(2),
    flags: OPERATOR,
    tips: ON_EVERY_NODE,
    run: Handler::Server(save),
    ..Command::DEFAULT
};

fn save(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let (engine, config) = (call.worker.engine, call.worker.config());
    let path = config.aclfile.as_ref().ok_or(NO_FILE)?;
    let lines = lines_for_file(&engine.accounts, config);
    if let Err(error) = lines.and_then(|lines| engine.host.write_users(path, &lines)) {
        tracing::warn!("Cannot save the users to {}: {error}", path.display());
        return Err(NOT_SAVED);
    }
    out.ok();
    Ok(())
}
