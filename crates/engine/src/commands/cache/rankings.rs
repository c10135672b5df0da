//! The hottest keys and the largest.

use levee_store::Entry;

use super::super::prelude::*;
use crate::cache::{Findings, Survey};

pub(super) const COMMANDS: &[Command] = &[CACHE_HOTKEYS, CACHE_BIGKEYS];

const DEFAULT_COUNT: usize = 10;
const MAX_COUNT: i64 = 1000;
const BAD_COUNT: CommandError = CommandError::Fixed("ERR the count must be from 1 to 1000");

fn count(args: &mut Args) -> Result<usize> {
    match args.len() {
        0 => Ok(DEFAULT_COUNT),
        1 if let count @ 1..=MAX_COUNT = args.integer()? => Ok(count as usize),
        1 => Err(BAD_COUNT),
        _ => Err(CommandError::Syntax),
    }
}

pub(super) fn write_pairs(pairs: impl Iterator<Item = (Box<[u8]>, u64)>, out: &mut Reply) {
    out.array_with(|out| {
        let write = |(key, figure)| {
            out.array(2);
            out.bulk(key);
            out.integer(figure);
        };
        pairs.map(write).count()
    });
}

const CACHE_HOTKEYS: Command = Command {
    name: "cache.hotkeys",
    syntax: "[count]",
    summary: "Returns the keys that are read most, each with its reads a second.",
    arity: AtLeast(1),
    tips: &[tips::VARIES, tips::TO_ALL_NODES, tips::SPECIAL_REPLY],
    run: Handler::Server(hotkeys),
    ..Command::DEFAULT
};

fn hotkeys(Call { worker, client }: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (count, ranking) = (count(args)?, worker.engine.cache.hot_keys.ranking(worker.now_ms()));
    let readable = ranking.into_iter().filter(|(key, _)| client.login.user.may_read(key));
    write_pairs(readable.take(count), out);
    Ok(())
}

const CACHE_BIGKEYS: Command = Command {
    name: "cache.bigkeys",
    syntax: "[count]",
    summary: "Returns the largest keys, each with its size in bytes. Other clients are served meanwhile.",
    arity: AtLeast(1),
    flags: Flags::of(&[ReadOnly]),
    tips: &[tips::VARIES, tips::TO_ALL_SHARDS, tips::SPECIAL_REPLY],
    prepare: Some(|call, args| survey_some(call, args).unwrap_or(false)),
    run: Handler::Server(bigkeys),
    ..Command::DEFAULT
};

/// Takes a step, and says whether there are more.
fn survey_some(Call { worker, client }: &mut Call, args: &mut Args) -> Result<bool> {
    let (count, user) = (count(args)?, &client.login.user);
    let survey = client.survey.get_or_insert_with(|| Box::new(Survey::new(count)));
    let rank = |findings: &mut Findings, _, entry: &Entry| {
        findings.rank_if(entry, || worker.is_alive(entry) && user.may_read(entry.key))
    };
    Ok(survey.step(&worker.engine.store, |_, _| true, rank))
}

fn bigkeys(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    // In a transaction or a script it has not been prepared.
    while survey_some(call, &mut args.clone())? {}
    write_pairs(
        call.client.survey.take().into_iter().flat_map(|it| it.findings.into_ranking()),
        out,
    );
    Ok(())
}
