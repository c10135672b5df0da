//! `MULTI` and `EXEC`: several commands as one.

use super::prelude::*;
use crate::args::Request;
use crate::session::{Client, Context};
use crate::transaction::{Transaction, Watches};
use crate::worker::{Access, Worker};

pub(super) const COMMANDS: &[Command] = &[MULTI, DISCARD, EXEC, WATCH, UNWATCH];

const MULTI: Command = Command {
    name: "multi",
    summary: "Starts a transaction: later commands are queued until `EXEC`.",
    arity: Exactly(1),
    flags: Flags::of(&[NoScript, Loading, Stale, Fast, AllowBusy, Unqueued]),
    run: Handler::Server(multi),
    ..Command::DEFAULT
};

fn multi(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    if call.client.transaction.is_some() {
        return Err(CommandError::NestedMulti);
    }
    call.client.transaction = Some(call.worker.spare_transaction.take().unwrap_or_default());
    out.ok();
    Ok(())
}

const DISCARD: Command = Command {
    name: "discard",
    summary: "Abandons the transaction, and ends all watches.",
    arity: Exactly(1),
    flags: Flags::of(&[NoScript, Loading, Stale, Fast, AllowBusy, Unqueued]),
    run: Handler::Server(discard),
    ..Command::DEFAULT
};

fn discard(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    call.client.transaction.take().ok_or(CommandError::WithoutMulti("DISCARD"))?;
    unwatch(call, args, out)
}

const EXEC: Command = Command {
    name: "exec",
    summary: "Runs the queued commands as one, unless a watched key has changed.",
    arity: Exactly(1),
    flags: Flags::of(&[NoScript, Loading, Stale, SkipSlowLog, Unqueued]),
    run: Handler::Server(exec),
    ..Command::DEFAULT
};

fn exec(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let Call { worker, client } = call;
    let transaction = client.transaction.take().ok_or(CommandError::WithoutMulti("EXEC"))?;
    if transaction.spoiled {
        worker.unwatch(client);
        return Err(CommandError::TransactionSpoiled);
    }
    if transaction.reaches_beyond_keys {
        exec_alone(worker, client, &transaction, out);
    } else {
        exec_locked(worker, client, &transaction, out);
    }
    // Whether it has run shows whether the watched keys have changed.
    if client.watches.is_some() {
        worker.await_everything(client);
    }
    worker.unwatch(client);
    worker.spare_transaction = transaction.recycled();
    Ok(())
}

/// Runs commands that only work on keys, under the locks of all those keys.
fn exec_locked(worker: &Worker, client: &mut Client, transaction: &Transaction, out: &mut Reply) {
    let watched = client.watches.iter().flat_map(|watches| watches.keys()).map(|(_, key)| key);
    let queued = transaction.requests().flat_map(|request| request.declared_keys());
    let mut db = Keyspace::lock_for(worker, client, transaction.flags, queued.chain(watched));
    if client.watches.as_ref().is_some_and(|watches| has_changed(&mut db, watches)) {
        return out.null_array();
    }
    db.context = Context::Transaction;
    run_all(client, transaction, out, |client, request, out| {
        worker.execute_locked(&mut db, client, request, out)
    });
    worker.serve_waiters(&mut db);
}

/// Runs any commands, each taking its own locks, while no other thread runs.
fn exec_alone(
    worker: &mut Worker,
    client: &mut Client,
    transaction: &Transaction,
    out: &mut Reply,
) {
    if let Some(watches) = &client.watches
        && has_changed(&mut Keyspace::lock(worker, client, watches.key_hashes()), watches)
    {
        return out.null_array();
    }
    run_all(client, transaction, out, |client, request, out| worker.execute(client, request, out));
}

fn run_all(
    client: &mut Client,
    transaction: &Transaction,
    out: &mut Reply,
    mut execute: impl FnMut(&mut Client, &Request, &mut Reply),
) {
    client.context = Context::Transaction;
    out.array(transaction.len());
    for request in transaction.requests() {
        // A client whose replies are over its limit is closed, but its transaction must be whole.
        let unwanted = out.overflowed().then(|| out.mark());
        execute(client, &request, out);
        unwanted.into_iter().for_each(|start| out.rewind(start));
    }
    client.context = Context::Request;
}

fn has_changed(db: &mut Keyspace, watches: &Watches) -> bool {
    // Looking a key up is what notices that it has expired, and so changed.
    for (number, key) in watches.keys() {
        db.in_db(number, |db| db.contains(key));
    }
    watches.alarm.is_raised()
}

const WATCH: Command = Command {
    name: "watch",
    syntax: "key ...",
    summary: "Makes the next `EXEC` fail if any of these keys changes first.",
    arity: AtLeast(2),
    flags: Flags::of(&[NoScript, Loading, Stale, Fast, AllowBusy, Unqueued]),
    keys: &[KeySpec::from(1, &[Reads])],
    run: Handler::Server(watch),
    ..Command::DEFAULT
};

fn watch(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    if call.client.transaction.is_some() {
        return Err(CommandError::WatchInsideMulti);
    }
    let mut keyspace =
        Keyspace::lock(call.worker, call.client, args.declared_keys().map(|key| key.hash));
    let (db, watches) = (call.client.db, call.client.watches.get_or_insert_default());
    for key in args.keys() {
        // A key that has already expired goes now, so that its going is not taken for a change.
        if !matches!(call.worker.access, Access::ShutOut(_)) {
            keyspace.contains(key);
        }
        if keyspace.annex(key).watchers.add(db, key.bytes, &watches.alarm) {
            watches.push(db, key);
        }
    }
    out.ok();
    Ok(())
}

const UNWATCH: Command = Command {
    name: "unwatch",
    summary: "Ends all of the connection's watches.",
    arity: Exactly(1),
    flags: Flags::of(&[NoScript, Loading, Stale, Fast, AllowBusy]),
    run: Handler::Server(unwatch),
    ..Command::DEFAULT
};

fn unwatch(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    call.worker.unwatch(call.client);
    out.ok();
    Ok(())
}
