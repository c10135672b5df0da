//! `CACHE.ADVICE`: what has been noticed, and the line that would stop it.

use std::cmp::Reverse;
use std::collections::HashSet;

use levee_config::{Namespace as Options, Scope};
use levee_store::NamespaceId;

use super::super::prelude::*;
use crate::acl::Rights;
use crate::advice::{ADVISED_JITTER_PERCENT, Finding, Record, Subject, name_for};
use crate::cache::{Namespace, Namespaces};

pub(super) const COMMANDS: &[Command] = &[CACHE_ADVICE];

const CACHE_ADVICE: Command = Command {
    name: "cache.advice",
    summary: "Returns the prefixes that suffer stampedes or expire in bursts, each with a remedy.",
    arity: Exactly(1),
    flags: Flags::of(&[Loading, Stale]),
    tips: &[tips::VARIES, tips::TO_ALL_NODES, tips::SPECIAL_REPLY],
    run: Handler::Server(advice),
    ..Command::DEFAULT
};

struct Advice<'a> {
    finding: Finding,
    /// What governs those keys now, which may be what stands for no namespace.
    current: &'a Namespace,
    advised: Options,
}

impl<'a> Advice<'a> {
    /// There is none if the namespaces have since been changed to deal with it.
    fn new(subject: Subject, mut finding: Finding, all: &'a Namespaces) -> Option<Self> {
        let current = match &subject {
            Subject::Namespace(name) => all.named(name.as_bytes())?,
            Subject::Prefix { db, prefix } => all.get(all.find(*db, prefix)),
        };
        let mut advised = current.options.clone();
        if let (NamespaceId::NONE, Subject::Prefix { db, prefix }) = (current.id, subject) {
            advised.name = name_for(&prefix);
            // Most applications have only database 0, and would not think to name it.
            advised.scope = Scope { prefix, db: Some(db).filter(|&db| db != 0) };
        }
        finding.stampedes.take_if(|_| current.stops_stampedes());
        finding.bursts.take_if(|_| advised.jitter_percent >= ADVISED_JITTER_PERCENT);
        advised.is_cache_aside |= finding.stampedes.is_some();
        if finding.bursts.is_some() {
            advised.jitter_percent = ADVISED_JITTER_PERCENT;
        }
        (finding.weight() > 0).then_some(Self { finding, current, advised })
    }

    fn write(&self, out: &mut Reply) {
        let Self { finding, current, advised } = self;
        out.map(7);
        out.field("name").bulk(&advised.name);
        out.field("is_new").flag(current.id == NamespaceId::NONE);
        out.field("prefix").bulk(&advised.scope.prefix);
        out.field("line").bulk(advised.line_beyond(&current.options));
        let options = Vec::from_iter(advised.options_beyond(&current.options));
        out.field("options").map(options.len());
        options.into_iter().for_each(|(name, value)| out.field(name).bulk(value));
        write_record(&finding.stampedes, "wasted_loads", out.field("stampedes"), |worst, out| {
            out.field("worst_loads").integer(worst.loads);
            out.field("worst_key").bulk(&worst.key);
        });
        write_record(&finding.bursts, "keys", out.field("bursts"), |worst, out| {
            out.field("worst_keys").integer(worst.keys);
            out.field("worst_seconds").integer(worst.seconds);
        });
    }
}

/// `write_worst` adds two fields.
fn write_record<T>(
    record: &Option<Record<T>>,
    total_name: &str,
    out: &mut Reply,
    write_worst: impl FnOnce(&T, &mut Reply),
) {
    let Some(Record { count, total, worst, last_ms }) = record else { return out.null() };
    out.map(5);
    out.field("count").integer(*count);
    out.field(total_name).integer(*total);
    out.field("last_time").integer(last_ms / 1000);
    write_worst(worst, out);
}

fn advice(Call { worker, client }: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (namespaces, findings) = (worker.namespaces(), worker.engine.adviser.findings());
    let all = findings.into_iter().filter_map(|(it, finding)| Advice::new(it, finding, namespaces));
    let mut all = Vec::from_iter(
        all.filter(|it| client.may_reach(args, &it.advised.scope.prefix, Rights::READ)),
    );

    // A line that took the name of another namespace would move it.
    let mut taken: HashSet<_> = namespaces.iter().map(|it| it.options.name.clone()).collect();
    for Advice { advised, .. } in all.iter_mut().filter(|it| it.current.id == NamespaceId::NONE) {
        let (stem, mut number) = (advised.name.clone(), 1);
        while !taken.insert(advised.name.clone()) {
            number += 1;
            advised.name = format!("{stem}-{number}");
        }
    }
    all.sort_by_key(|advice| Reverse(advice.finding.weight()));
    out.array(all.len());
    all.iter().for_each(|advice| advice.write(out));
    Ok(())
}
