//! Saying what a purge would drop.

use levee_config::Scope;
use levee_store::{Entry, NamespaceId, Shelf, Table, TableId};

use super::super::help::help;
use super::super::prelude::*;
use super::namespaces::find;
use super::purges::find_below;
use super::rankings::write_pairs;
use super::tags;
use crate::acl::Rights;
use crate::cache::{Extent, Findings, Namespace, Region, Size, Survey};
use crate::census::Holdings;

pub(super) const COMMANDS: &[Command] = &[CACHE_PREVIEW];

const NAMED_KEYS: usize = 5;

const CACHE_PREVIEW: Command = Command {
    name: "cache.preview",
    summary: "Says what a purge would drop, and drops nothing.",
    subcommands: &[
        PREVIEW_TAG,
        PREVIEW_NAMESPACE,
        PREVIEW_BELOW,
        PREVIEW_PREFIX,
        help("cache.preview|help"),
    ],
    ..Command::DEFAULT
};

const PREVIEW: Command = Command {
    arity: Exactly(3),
    flags: Flags::of(&[ReadOnly]),
    tips: &[tips::VARIES, tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY],
    ..Command::DEFAULT
};

const PREVIEW_TAG: Command = Command {
    name: "cache.preview|tag",
    syntax: "tag ...",
    summary: "Counts the keys that have one of the tags. Other clients are served meanwhile.",
    arity: AtLeast(3),
    prepare: Some(|call, args| may_read(call, args, b"") && seek_tags(call, args).unwrap_or(false)),
    run: Handler::Server(|call, args, out| finish(call, args, b"", seek_tags, out)),
    ..PREVIEW
};

fn seek_tags(call: &mut Call, args: &mut Args) -> Result<bool> {
    let mut tags = tags(args)?;
    tags.sort_unstable();
    let has_one = |entry: &Entry| entry.note.tags().iter().any(|it| tags.binary_search(it).is_ok());
    Ok(count_some(call, |_, table| table.tagged() > 0, has_one))
}

const PREVIEW_PREFIX: Command = Command {
    name: "cache.preview|prefix",
    syntax: "prefix",
    summary: "Counts the keys of the database that have a prefix. Other clients are served meanwhile.",
    prepare: Some(|call, args| {
        may_read(call, args, first(args)) && seek_prefix(call, args).unwrap_or(false)
    }),
    run: Handler::Server(|call, args, out| finish(call, args, first(args), seek_prefix, out)),
    ..PREVIEW
};

fn first<'a>(args: &Args<'a>) -> &'a [u8] {
    args.rest().get(0).unwrap_or_default()
}

fn seek_prefix(call: &mut Call, args: &mut Args) -> Result<bool> {
    let (prefix, namespaces) = (args.bytes()?, call.worker.shared_namespaces());
    let scope = Scope { prefix: prefix.to_vec(), db: Some(call.client.db) };
    let region = Region { scope, except: Vec::new() };
    let enters = |id, _: &Table| region.extent_in(id, &namespaces) != Extent::Nothing;
    Ok(count_some(call, enters, |entry| entry.key.starts_with(prefix)))
}

fn may_read(call: &Call, args: &Args, prefix: &[u8]) -> bool {
    call.client.may_reach(args, prefix, Rights::READ)
}

/// Takes a step, and says whether there are more.
fn count_some(
    Call { worker, client }: &mut Call,
    enters: impl Fn(TableId, &Table) -> bool,
    is_doomed: impl Fn(&Entry) -> bool,
) -> bool {
    let survey = client.survey.get_or_insert_with(|| Box::new(Survey::new(NAMED_KEYS)));
    survey.step(&worker.engine.store, enters, |findings, table, entry| {
        if is_doomed(entry) && worker.is_alive(entry) {
            findings.count(table, entry);
        }
    })
}

/// Ends a survey of some keys under a prefix, which in a transaction or a script has not begun.
fn finish(
    call: &mut Call,
    args: &Args,
    prefix: &[u8],
    step: fn(&mut Call, &mut Args) -> Result<bool>,
    out: &mut Reply,
) -> Result {
    let allowed = call.worker.authorize_under(call.client, args, prefix, Rights::READ);
    while allowed.is_ok() && step(call, &mut args.clone())? {}
    let survey = call.client.survey.take();
    allowed?;
    write(call, survey.expect("a step has been taken").findings, out);
    Ok(())
}

const PREVIEW_NAMESPACE: Command = Command {
    name: "cache.preview|namespace",
    syntax: "name",
    summary: "Counts a namespace's keys, in constant time.",
    run: Handler::Server(|call, args, out| {
        find(call, args, Rights::READ).map(|it| write_namespaces(call, &[it], out))
    }),
    ..PREVIEW
};

const PREVIEW_BELOW: Command = Command {
    name: "cache.preview|below",
    syntax: "priority",
    summary: "Counts the keys of every namespace of a lower priority, in constant time.",
    run: Handler::Server(|call, args, out| {
        find_below(call, args, Rights::READ).map(|all| write_namespaces(call, &all, out))
    }),
    ..PREVIEW
};

fn write_namespaces(call: &Call, namespaces: &[&Namespace], out: &mut Reply) {
    let mut findings = Survey::new(0).findings;
    for namespace in namespaces {
        let mut held = Holdings::default();
        call.worker.engine.store.each_shard().for_each(|shard| held.add(&shard, namespace.id));
        let size = Size { keys: held.lens[Shelf::Values as usize], bytes: held.bytes };
        findings.sizes.insert(namespace.id, size);
    }
    write(call, findings, out);
}

fn write(call: &Call, findings: Findings, out: &mut Reply) {
    out.map(2);
    out.field("namespaces").array(findings.sizes.len());
    for (&id, size) in &findings.sizes {
        out.array(3);
        match call.worker.namespaces().get(id) {
            Namespace { id: NamespaceId::NONE, .. } => out.null(),
            namespace => out.bulk(&namespace.options.name),
        }
        out.integer(size.keys);
        out.integer(size.bytes);
    }
    write_pairs(findings.into_ranking(), out.field("largest"));
}
