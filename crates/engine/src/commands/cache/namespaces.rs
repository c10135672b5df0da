//! Defining namespaces, and seeing how they are doing.

use levee_config::{Namespace as Options, NamespacesDraft};

use super::super::help::help;
use super::super::prelude::*;
use crate::acl::Rights;
use crate::cache::{Namespace, Tally};
use crate::census::Holdings;
use crate::error::excerpt;
use crate::worker::Worker;

pub(super) const COMMANDS: &[Command] = &[CACHE_NAMESPACE, CACHE_STATS];

const HAS_ORIGIN: CommandError = CommandError::Fixed(
    "ERR only the configuration may change the keys or the max-loads of a namespace with an origin",
);

const HOLDS_ITEMS: CommandError =
    CommandError::Fixed("ERR the namespace of memcached's items can be neither moved nor deleted");

/// Whether it has an origin, or lies within a namespace that has.
fn is_fixed(worker: &Worker, options: &Options) -> bool {
    options.supply.origin.is_some()
        || worker.config().namespaces.iter().any(|it| options.intrudes_on(it))
}

/// The namespace that the next argument names, if the client has these rights to its keys.
fn find_if_any<'a>(
    call: &'a Call,
    args: &mut Args,
    rights: Rights,
) -> Result<Option<&'a Namespace>> {
    let namespace = call.worker.namespaces().named(args.bytes()?);
    if let Some(Namespace { options, .. }) = namespace {
        call.worker.authorize_under(call.client, args, &options.scope.prefix, rights)?;
    }
    Ok(namespace)
}

/// The same, where there must be one.
pub(super) fn find<'a>(call: &'a Call, args: &mut Args, rights: Rights) -> Result<&'a Namespace> {
    let name = excerpt(args.rest().get(0).unwrap_or_default(), 128);
    find_if_any(call, args, rights)?
        .ok_or_else(|| CommandError::quoting("No such namespace '", name, "'"))
}

const CACHE_NAMESPACE: Command = Command {
    name: "cache.namespace",
    summary: "Reads and changes the namespaces.",
    subcommands: &[
        NAMESPACE_SET,
        NAMESPACE_GET,
        NAMESPACE_DEL,
        NAMESPACE_LIST,
        help("cache.namespace|help"),
    ],
    ..Command::DEFAULT
};

const NAMESPACE_SET: Command = Command {
    name: "cache.namespace|set",
    syntax: "name <option value> ...",
    summary: "Creates a namespace, or changes some of its options.",
    arity: AtLeast(5),
    flags: Flags::of(&[Admin, NoScript, Alone, MovesKeys]),
    tips: &[tips::TO_ALL_NODES, tips::ALL_MUST_SUCCEED],
    run: Handler::Server(set),
    ..Command::DEFAULT
};

fn set(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    call.worker.check_writable()?;
    let words: Vec<&[u8]> = args.rest().iter().collect();
    let old = find_if_any(call, args, Rights::WRITE)?.map(|it| it.options.clone());
    let Call { worker, client } = call;
    let mut draft = NamespacesDraft::of(&worker.config().namespaces);
    draft.apply(&words).map_err(CommandError::other)?;
    let changed = draft.as_slice().iter().find(|it| it.name.as_bytes() == words[0]);
    let new = changed.expect("it was just set").clone();
    worker.authorize_under(client, args, &new.scope.prefix, Rights::WRITE)?;
    let moves_keys = old.as_ref().is_none_or(|old| old.scope != new.scope);
    if moves_keys && old.iter().chain([&new]).any(|it| is_fixed(worker, it))
        || old
            .as_ref()
            .is_some_and(|old| old.supply.origin.is_some() && old.max_loads != new.max_loads)
    {
        return Err(HAS_ORIGIN);
    }
    if moves_keys && old.as_ref().is_some_and(|old| worker.config().holds_items(old)) {
        return Err(HOLDS_ITEMS);
    }
    let all = draft.finish(worker.config().all_databases()).map_err(CommandError::other)?;

    if !worker.is_caching() {
        // What the files hold under the prefix is about to become a cache.
        worker.withdraw(true).map_err(CommandError::other)?;
    }
    if old.is_none() {
        worker.engine.cache.undeclared.lock().insert(new.name);
    }
    worker.set_namespaces(all);
    worker.record_namespaces(client);
    // A modest cut in a quota has then taken effect by the time it is acknowledged.
    (0..8).take_while(|_| worker.reclaim_in_background()).count();
    out.ok();
    Ok(())
}

const NAMESPACE_DEL: Command = Command {
    name: "cache.namespace|del",
    syntax: "name",
    summary: "Deletes a namespace but not its keys, and returns 1 if there was one.",
    arity: Exactly(3),
    run: Handler::Server(del),
    ..NAMESPACE_SET
};

fn del(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    call.worker.check_writable()?;
    let name = match find_if_any(call, args, Rights::WRITE)? {
        Some(namespace) if is_fixed(call.worker, &namespace.options) => return Err(HAS_ORIGIN),
        Some(it) if call.worker.config().holds_items(&it.options) => return Err(HOLDS_ITEMS),
        namespace => namespace.map(|it| it.options.name.clone()),
    };
    if let Some(name) = &name {
        let mut all = call.worker.config().namespaces.clone();
        all.retain(|namespace| namespace.name != *name);
        call.worker.engine.cache.undeclared.lock().remove(name);
        call.worker.set_namespaces(all);
        call.worker.record_namespaces(call.client);
    }
    out.flag(name.is_some());
    Ok(())
}

const NAMESPACE_GET: Command = Command {
    name: "cache.namespace|get",
    syntax: "name",
    summary: "Returns a namespace's options, or nil.",
    arity: Exactly(3),
    flags: Flags::of(&[Loading, Stale]),
    run: Handler::Server(get),
    ..Command::DEFAULT
};

fn get(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    match find_if_any(call, args, Rights::READ)? {
        Some(Namespace { options, .. }) => {
            // A query is left out, since one for HTTP may hold a credential.
            let origin = options.supply.origin.iter().map(|name| ("origin", name.clone().into()));
            out.map(options.options().len() + origin.len());
            options.options().chain(origin).for_each(|(name, value)| out.field(name).bulk(value));
        }
        None => out.null(),
    }
    Ok(())
}

const NAMESPACE_LIST: Command = Command {
    name: "cache.namespace|list",
    syntax: "",
    summary: "Returns the names of the namespaces.",
    arity: Exactly(2),
    run: Handler::Server(list),
    ..NAMESPACE_GET
};

fn list(Call { worker, client }: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let all = worker.config().namespaces.iter();
    let readable = all.filter(|it| client.may_reach(args, &it.scope.prefix, Rights::READ));
    out.array_with(|out| readable.map(|namespace| out.bulk(&namespace.name)).count());
    Ok(())
}

const CACHE_STATS: Command = Command {
    name: "cache.stats",
    syntax: "name",
    summary: "Returns a namespace's size and counters.",
    arity: Exactly(2),
    flags: Flags::of(&[Loading, Stale, Alone]),
    tips: &[tips::VARIES, tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY],
    run: Handler::Server(stats),
    ..Command::DEFAULT
};

fn stats(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let namespace = find(call, args, Rights::READ)?;
    let mut figures = figures(call.worker, &[namespace]);
    figures.extend(namespace.source.iter().flat_map(|source| source.figures()));
    out.map(figures.len());
    figures.into_iter().for_each(|(name, figure)| out.field(name).integer(figure));
    Ok(())
}

/// The sums for some namespaces. No shard may be locked.
pub(in super::super) fn figures(
    worker: &Worker,
    wanted: &[&Namespace],
) -> Vec<(&'static str, u64)> {
    let mut holdings = Holdings::default();
    for shard in worker.engine.store.each_shard() {
        wanted.iter().for_each(|namespace| holdings.add(&shard, namespace.id));
    }
    let Holdings { lens: [keys, stale_values, absences], bytes, loading } = holdings;
    let sizes = [
        ("keys", keys),
        ("bytes", bytes),
        ("absences", absences),
        ("stale_values", stale_values),
        ("loading", loading),
    ];
    let counts = Tally::ALL
        .map(|(tally, name)| (name, wanted.iter().map(|it| it.tallies.total(tally)).sum()));
    sizes.into_iter().map(|(name, size)| (name, size as u64)).chain(counts).collect()
}
