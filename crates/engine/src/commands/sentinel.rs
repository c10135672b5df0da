//! What clients ask of Sentinel, which every member of a group answers.

use super::help::help;
use super::prelude::*;
use crate::replication::{Member, View};

pub(super) const COMMANDS: &[Command] = &[SENTINEL];

const NO_GROUP: CommandError = CommandError::Fixed("ERR this server is in no group");
const NO_SUCH_PRIMARY: CommandError = CommandError::Fixed("ERR No such master with that name");

const ASKS: Command = Command {
    syntax: "group",
    arity: Exactly(3),
    flags: Flags::of(&[NoScript, Loading, Stale]),
    ..Command::DEFAULT
};

const REPLICAS: Command = Command {
    name: "sentinel|replicas",
    summary: "Describes the replicas that are in sync.",
    run: Handler::Server(replicas),
    ..ASKS
};

const SENTINEL: Command = Command {
    name: "sentinel",
    summary: "Tells a Sentinel-aware client about this server's [group](groups.md).",
    arity: AtLeast(2),
    subcommands: &[
        Command {
            name: "sentinel|get-master-addr-by-name",
            summary: "Returns the primary's host and port.",
            run: Handler::Server(address),
            ..ASKS
        },
        Command {
            name: "sentinel|master",
            summary: "Describes the primary.",
            run: Handler::Server(primary),
            ..ASKS
        },
        Command {
            name: "sentinel|masters",
            syntax: "",
            summary: "The same, as a list of one.",
            arity: Exactly(2),
            run: Handler::Server(primaries),
            ..ASKS
        },
        REPLICAS,
        Command {
            name: "sentinel|slaves",
            summary: "The same as `SENTINEL REPLICAS`.",
            ..REPLICAS
        },
        Command {
            name: "sentinel|sentinels",
            summary: "Describes the other members that are in sync, which answer these commands too.",
            run: Handler::Server(others),
            ..ASKS
        },
        help("sentinel|help"),
    ],
    ..Command::DEFAULT
};

struct Group {
    name: String,
    primary: Member,
    view: View,
}

/// `None` if `args` name another group, or this member cannot tell who the primary is.
fn group(call: &Call, args: &mut Args) -> Result<Option<Group>> {
    let name = call.worker.config().group.clone().ok_or(NO_GROUP)?;
    let view = call.worker.engine.replication.view.lock().clone();
    let is_named = args.optional().is_none_or(|asked| asked == name.as_bytes());
    let is_known = view.etcd_error.is_none() || call.worker.is_in_touch();
    Ok(view.primary.clone().filter(|_| is_named && is_known).map(|primary| Group {
        name,
        primary,
        view,
    }))
}

fn describe(member: &Member, name: &str, flags: &str, more: &[(&str, String)], out: &mut Reply) {
    out.map(5 + more.len());
    out.field("name").bulk(name);
    out.field("ip").bulk(&member.address.host);
    out.field("port").bulk(member.address.port.to_string());
    out.field("runid").bulk(&member.id);
    out.field("flags").bulk(flags);
    more.iter().for_each(|(name, value)| out.field(name).bulk(value));
}

fn describe_primary(Group { name, primary, view }: &Group, out: &mut Reply) {
    let more = [
        ("role-reported", "master".into()),
        ("config-epoch", view.epoch.to_string()),
        ("num-slaves", view.in_sync.len().to_string()),
        ("num-other-sentinels", view.in_sync.len().to_string()),
        ("quorum", "1".into()),
    ];
    describe(primary, name, "master", &more, out);
}

fn address(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    match group(call, args)?.map(|group| group.primary.address) {
        Some(address) => out.bulks([address.host, address.port.to_string()].iter()),
        None => out.null_array(),
    }
    Ok(())
}

fn primary(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    describe_primary(&group(call, args)?.ok_or(NO_SUCH_PRIMARY)?, out);
    Ok(())
}

fn primaries(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let group = group(call, args)?;
    out.array(group.iter().len());
    group.iter().for_each(|group| describe_primary(group, out));
    Ok(())
}

fn replicas(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let Group { primary, view, .. } = group(call, args)?.ok_or(NO_SUCH_PRIMARY)?;
    let more = [
        ("role-reported", "slave".into()),
        ("master-link-status", "ok".into()),
        ("master-host", primary.address.host),
        ("master-port", primary.address.port.to_string()),
    ];
    out.array(view.in_sync.len());
    view.in_sync.iter().for_each(|it| describe(it, &it.address.to_string(), "slave", &more, out));
    Ok(())
}

fn others(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let Group { primary, view, .. } = group(call, args)?.ok_or(NO_SUCH_PRIMARY)?;
    let is_other = |member: &&Member| member.id != call.worker.engine.run_id;
    let others = Vec::from_iter([&primary].into_iter().chain(&view.in_sync).filter(is_other));
    out.array(others.len());
    others.into_iter().for_each(|member| describe(member, &member.id, "sentinel", &[], out));
    Ok(())
}
