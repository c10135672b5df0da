//! Members in no particular order: at random, and page by page.

use levee_store::types::sorted_set::SortedSet;
use levee_store::{Type, View};

use super::{Layout, view};
use crate::commands::elements::{choose_distinct, random_count_and_option, write_repeatedly};
use crate::commands::prelude::*;
use crate::commands::scan::{ScanOptions, parse_cursor, write_cursor};
use crate::double::Text;

pub(super) const COMMANDS: &[Command] = &[ZRANDMEMBER, ZSCAN];

const ZRANDMEMBER: Command = Command {
    name: "zrandmember",
    syntax: "key [count [WITHSCORES]]",
    summary: "Returns members chosen at random. A negative count allows repeats.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(zrandmember),
    ..Command::DEFAULT
};

fn zrandmember(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let key = args.key()?;
    if args.is_empty() {
        out.bulk_or_null(view(db, key)?.random().map(|(member, _)| member));
        return Ok(());
    }
    let (count, with_scores) = random_count_and_option(args, b"WITHSCORES")?;
    let (set, layout) = (view(db, key)?, Layout::new(with_scores, out));
    let random = || set.random().expect("the set has members");
    if count < 0 && !set.is_empty() {
        layout.begin(count.unsigned_abs() as usize, out);
        write_repeatedly(count.unsigned_abs(), out, |out| layout.write(random(), out))?;
    } else {
        let count = count.max(0) as usize;
        let chosen = choose_distinct(count, set.len(), set.iter(), random, |&(member, _)| member);
        layout.write_all(chosen.into_iter(), out);
    }
    Ok(())
}

const ZSCAN: Command = Command {
    name: "zscan",
    syntax: "key cursor [MATCH pattern] [COUNT count]",
    summary: "Returns some members with their scores, and a cursor for more.",
    arity: AtLeast(3),
    flags: Flags::of(&[ReadOnly]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    tips: &[tips::VARIES],
    run: Handler::Keys(zscan),
    ..Command::DEFAULT
};

fn zscan(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, cursor) = (args.key()?, parse_cursor(args.bytes()?)?);
    let Some(set) = db.view::<SortedSet>(key)? else {
        write_cursor(0, out);
        out.array(0);
        return Ok(());
    };
    let options = ScanOptions::parse(args, Some(Type::SortedSet))?;
    let mut found = Vec::new();
    let next = set.scan(cursor, options.count, |(member, score)| {
        found.extend(options.matches(&member).then_some((member, score)));
    });
    // Redis spells the scores of a large set differently here than anywhere else.
    let spell = if let View::Large(_) = set { Text::with_17_digits } else { Text::new };
    write_cursor(next, out);
    out.array(found.len() * 2);
    for (member, score) in found {
        out.bulk(member);
        out.bulk(spell(score));
    }
    Ok(())
}
