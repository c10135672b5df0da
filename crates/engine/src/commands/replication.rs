//! Choosing a primary, being a replica's, and waiting for replicas.

use levee_config::Address;
use levee_protocol::parse_i64;

use super::elements::deadline_after_ms;
use super::prelude::*;
use crate::persistence::ChangeLog;
use crate::replication::{Durability, Failover, LinkStage, Order, Upstream, Wish};

pub(super) const OF_CONNECTIONS: &[Command] = &[WAIT, WAITAOF];
pub(super) const OF_THE_SERVER: &[Command] =
    &[ROLE, REPLICAOF, SLAVEOF, FAILOVER, REPLCONF, PSYNC, SYNC];

fn fails(message: &'static str) -> Result {
    Err(CommandError::other(message))
}

const ROLE: Command = Command {
    name: "role",
    summary: "Returns a primary's offset and replicas, or a replica's primary, state and offset.",
    arity: Exactly(1),
    flags: Flags::of(&[NoScript, Loading, Stale, Fast, Dangerous]),
    categories: &["admin"],
    run: Handler::Server(role),
    ..Command::DEFAULT
};

fn role(Call { worker, .. }: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let stage = worker.upstream().map(|upstream| (upstream, upstream.status.lock().stage));
    let stream = worker.engine.replication.lock();
    if let Some((upstream, stage)) = stage {
        out.array(5);
        out.bulk("slave");
        out.bulk(&upstream.primary.host);
        out.integer(upstream.primary.port);
        out.bulk(match stage {
            LinkStage::Connecting | LinkStage::Holding => "connect",
            LinkStage::Receiving | LinkStage::Loading => "sync",
            LinkStage::Following => "connected",
        });
        out.integer(if stage == LinkStage::Following { stream.offset as i64 } else { -1 });
        return Ok(());
    }
    let online = Vec::from_iter(stream.replicas.iter().filter(|replica| replica.is_online()));
    out.array(3);
    out.bulk("master");
    out.integer(stream.offset);
    out.array(online.len());
    for replica in online {
        let (Address { host, port }, offset) = (&replica.address, replica.applied.unwrap_or(0));
        out.bulks([host.clone(), port.to_string(), offset.to_string()].iter());
    }
    Ok(())
}

const REPLICAOF: Command = Command {
    name: "replicaof",
    syntax: "<host port | NO ONE>",
    summary: "Makes this server a [replica](replication.md) of another, or a primary.",
    arity: Exactly(3),
    flags: Flags::of(&[Admin, NoScript, Stale, NoAsyncLoading, Alone]),
    run: Handler::Server(replicaof),
    ..Command::DEFAULT
};

const SLAVEOF: Command =
    Command { name: "slaveof", summary: "The same as `REPLICAOF`.", ..REPLICAOF };

fn replicaof(Call { worker, .. }: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    if worker.is_failing_over() {
        return fails("REPLICAOF not allowed while failing over.");
    }
    let is_member = worker.config().group.is_some();
    match Address::parse(args.bytes()?, args.bytes()?) {
        Ok(None) if is_member => match worker.upstream() {
            Some(_) if worker.is_in_touch() => {
                return fails("the group has a primary. To change it, run FAILOVER there");
            }
            Some(_) => *worker.engine.replication.order.lock() = Some(Order::TakeOver),
            None => {}
        },
        Ok(None) => worker.become_primary(),
        Ok(Some(primary)) => match worker.upstream().filter(|it| it.primary == primary) {
            Some(upstream) => {
                let mut status = upstream.status.lock();
                status.is_ordered |= status.stage == LinkStage::Holding;
                out.simple("OK Already connected to specified master");
                return Ok(());
            }
            None if is_member => return fails("a member of a group follows the group's primary"),
            None => worker.become_replica(Upstream::new(primary, None, true)),
        },
        Err(levee_config::ValueError::NotAHost) => return fails("Invalid master host"),
        Err(_) => return fails("Invalid master port"),
    }
    out.ok();
    Ok(())
}

const FAILOVER: Command = Command {
    name: "failover",
    syntax: "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
    summary: "Holds writes back until a replica has them all, and then changes places with it.",
    arity: AtLeast(1),
    flags: Flags::of(&[Admin, NoScript, Stale, Alone]),
    run: Handler::Server(failover),
    ..Command::DEFAULT
};

fn failover(Call { worker, .. }: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let mut failover = Failover { target: None, deadline_ms: None, is_forced: false };
    let is_alone = args.len() == 1;
    while let Some(option) = args.keyword() {
        match &*option {
            b"ABORT" if is_alone && !worker.is_failing_over() => {
                return fails("No failover in progress.");
            }
            b"ABORT" if is_alone => {
                worker.abort_failover();
                out.ok();
                return Ok(());
            }
            b"TIMEOUT" if failover.deadline_ms.is_none() => match args.integer()? {
                ..=0 => return fails("FAILOVER timeout must be greater than 0"),
                ms => failover.deadline_ms = deadline_after_ms(ms, worker.now_ms())?,
            },
            b"TO" if failover.target.is_none() => {
                let target = Address::parse(args.bytes()?, args.bytes()?).ok().flatten();
                failover.target = Some(target.ok_or(CommandError::Syntax)?);
            }
            b"FORCE" if !failover.is_forced => failover.is_forced = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    let stream = worker.engine.replication.lock();
    let target = failover.target.as_ref();
    match target.map(|target| stream.replicas.iter().find(|it| it.address == *target)) {
        _ if worker.is_failing_over() => fails("FAILOVER already in progress."),
        _ if worker.is_replica() => fails("FAILOVER is not valid when server is a replica."),
        _ if stream.replicas.is_empty() => fails("FAILOVER requires connected replicas."),
        _ if failover.is_forced && (target.is_none() || failover.deadline_ms.is_none()) => {
            fails("FAILOVER with force option requires both a timeout and target HOST and IP.")
        }
        Some(None) => fails("FAILOVER target HOST and PORT is not a replica."),
        Some(Some(replica)) if !replica.is_online() => {
            fails("FAILOVER target replica is not online.")
        }
        _ => Ok(()),
    }?;
    drop(stream);
    match worker.config().group {
        Some(_) => worker.order_handover(failover)?,
        None => worker.begin_failover(failover),
    }
    out.ok();
    Ok(())
}

const REPLCONF: Command = Command {
    name: "replconf",
    syntax: "[<option value> ...]",
    summary: "Tells a primary about a replica, or how far it has got.",
    arity: AtLeast(1),
    flags: Flags::of(&[Admin, NoScript, Loading, Stale, AllowBusy]),
    run: Handler::Server(replconf),
    ..Command::DEFAULT
};

fn replconf(Call { worker, client }: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    if args.len() % 2 == 1 {
        return Err(CommandError::Syntax);
    }
    let offset = |text| parse_i64(text).and_then(|it| u64::try_from(it).ok());
    while let Some(option) = args.keyword() {
        if &*option == b"ACK" {
            let applied = offset(args.bytes()?);
            let is_synced = args.keyword().as_deref() == Some(b"FACK");
            let synced = args.optional().filter(|_| is_synced).and_then(offset);
            // A server with no log says 0. Neither this nor `GETACK` is ever answered.
            let synced = synced.filter(|&offset| offset > 0);
            applied.into_iter().for_each(|applied| worker.note_ack(client, applied, synced));
            return Ok(());
        }
        let introduction = client.introduction.get_or_insert_default();
        match &*option {
            b"GETACK" => return Ok(()),
            b"LISTENING-PORT" => {
                introduction.port = args.integer()?.try_into().or(Err(CommandError::Syntax))?;
            }
            b"IP-ADDRESS" => {
                let host = Address::parse_host(args.bytes()?);
                introduction.host = Some(host.map_err(CommandError::other)?);
            }
            b"CAPA" => introduction.is_levee |= args.bytes()? == b"levee",
            b"RDB-ONLY" => introduction.wants_only_snapshot = args.integer()? == 1,
            b"MEMBER" => {
                let ids = str::from_utf8(args.bytes()?).ok().and_then(|it| it.split_once(' '));
                let (own, primary) = ids.ok_or(CommandError::Syntax)?;
                if primary != worker.engine.run_id || worker.is_replica() {
                    return fails("this server is not the primary that the group has recorded");
                }
                introduction.member =
                    Some(Address::parse_host(own.as_bytes()).or(Err(CommandError::Syntax))?);
            }
            b"VERSION" => _ = args.bytes()?,
            _ => {
                let name = crate::error::excerpt(option.given, 128);
                return Err(CommandError::quoting("Unrecognized REPLCONF option: ", name, ""));
            }
        }
    }
    out.ok();
    Ok(())
}

const PSYNC: Command = Command {
    name: "psync",
    syntax: "id offset [FAILOVER]",
    summary: "Makes this connection a replica's, which goes on from an offset if it can.",
    arity: AtLeast(3),
    flags: Flags::of(&[Admin, NoScript, NoAsyncLoading, NoMulti, Alone]),
    run: Handler::Server(psync),
    ..Command::DEFAULT
};

fn psync(Call { worker, client }: &mut Call, args: &mut Args, _: &mut Reply) -> Result {
    let (id, next) = (args.bytes()?, args.integer()?);
    if args.keyword().as_deref() == Some(b"FAILOVER") {
        if !worker.is_replica() {
            return fails("PSYNC FAILOVER can't be sent to a master.");
        } else if worker.engine.replication.lock().id.as_bytes() != id {
            return fails("PSYNC FAILOVER replid must match my replid.");
        }
        worker.become_primary();
    }
    // It names the first byte that it lacks, counting from 1.
    let offset = u64::try_from(next.saturating_sub(1)).unwrap_or(u64::MAX);
    worker.admit_replica(client, Wish::Stream, (id != b"?").then_some((id, offset)))
}

const SYNC: Command = Command {
    name: "sync",
    syntax: "",
    summary: "Sends this connection a snapshot, and then every change.",
    arity: Exactly(1),
    run: Handler::Server(|call, _, _| {
        call.worker.admit_replica(call.client, Wish::BareStream, None)
    }),
    ..PSYNC
};

const WAIT: Command = Command {
    name: "wait",
    syntax: "replicas timeout-ms",
    summary: "Waits until so many replicas have every write so far, and returns how many do.",
    arity: Exactly(3),
    flags: Flags::of(&[Blocking]),
    tips: &[tips::TO_ALL_SHARDS, "response_policy:agg_min"],
    run: Handler::Server(wait),
    ..Command::DEFAULT
};

fn wait(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    if call.worker.is_replica() {
        return fails("WAIT cannot be used with replica instances.");
    }
    let replicas = args.integer()?;
    wait_for(call, replicas, Durability::Applied, args, out)
}

const WAITAOF: Command = Command {
    name: "waitaof",
    syntax: "local replicas timeout-ms",
    summary: "The same, until the writes are in a log on disk, here and on so many replicas.",
    arity: Exactly(4),
    run: Handler::Server(waitaof),
    ..WAIT
};

fn waitaof(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let needs_own = match args.integer()? {
        local @ 0..=1 => local == 1,
        _ => return fails("value is out of range, value must between 0 and 1"),
    };
    let replicas = args.integer()?;
    if replicas < 0 {
        return fails("value is out of range, must be positive");
    } else if call.worker.is_replica() {
        return fails("WAITAOF cannot be used with replica instances.");
    } else if needs_own && !call.worker.config().appendonly {
        return fails("WAITAOF cannot be used when numlocal is set but appendonly is disabled.");
    }
    let log_end = call.worker.log().map_or(0, ChangeLog::end);
    wait_for(call, replicas, Durability::Synced { log_end, needs_own }, args, out)
}

/// The timeout is the last of `args`.
fn wait_for(
    Call { worker, client }: &mut Call,
    replicas: i64,
    durability: Durability,
    args: &mut Args,
    out: &mut Reply,
) -> Result {
    let timeout_ms = args.integer().or(Err(CommandError::NamedNotAnInteger("timeout")))?;
    let deadline_ms = deadline_after_ms(timeout_ms, worker.now_ms())?;
    worker.wait_for_acks((client, args.request().target), replicas, durability, deadline_ms, out);
    Ok(())
}
