//! `ACL LOG`: what has been denied.

use super::{OPERATOR, only_option};
use crate::args::integer;
use crate::commands::prelude::*;
use crate::double;

pub(super) const ACL_LOG: Command = Command {
    name: "acl|log",
    syntax: "[count | RESET]",
    summary: "Returns the latest denied requests and logins, ten by default, or forgets them.",
    arity: AtLeast(2),
    flags: OPERATOR,
    run: Handler::Server(log),
    ..Command::DEFAULT
};

fn log(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let mut log = call.worker.engine.acl_log.lock();
    let count = match only_option(args)? {
        Some(word) if word.eq_ignore_ascii_case(b"RESET") => {
            log.clear();
            out.ok();
            return Ok(());
        }
        Some(count) => usize::try_from(integer(count)?).unwrap_or(0),
        None => 10,
    };
    let entries = log.entries().take(count);
    out.array(entries.len());
    for entry in entries {
        let (incident, age_ms) = (&entry.incident, call.worker.now_ms() - entry.updated_ms);
        out.map(10);
        out.field("count").integer(entry.count);
        out.field("reason").bulk(incident.reason.name());
        out.field("context").bulk(incident.origin.name());
        out.field("object").bulk(&incident.object);
        out.field("username").bulk(&incident.username);
        double::write(age_ms.max(0) as f64 / 1000.0, out.field("age-seconds"));
        out.field("client-info").bulk(&entry.client);
        out.field("entry-id").integer(entry.id);
        out.field("timestamp-created").integer(entry.created_ms);
        out.field("timestamp-last-updated").integer(entry.updated_ms);
    }
    Ok(())
}
