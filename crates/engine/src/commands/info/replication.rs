//! `INFO replication`, which is what Sentinel goes by.

use std::sync::atomic::Ordering;

use levee_config::Address;

use super::{Facts, Report};
use crate::clients::seconds_since;
use crate::replication::{LinkStage, Member, Upstream};
use crate::worker::Worker;

pub(super) fn report(Facts { worker, engine, .. }: &Facts, report: &mut Report) {
    report.add("role", if worker.is_replica() { "slave" } else { "master" });
    worker.upstream().into_iter().for_each(|upstream| link(worker, upstream, report));

    worker.config().group.iter().for_each(|name| group(worker, name, report));

    let (config, stream) = (worker.config(), engine.replication.lock());
    report.add("connected_slaves", stream.replicas.len());
    if config.min_replicas_to_write > 0 && config.min_replicas_max_lag > 0 {
        let good_replicas = engine.replication.good_replicas.load(Ordering::Relaxed);
        report.add("min_slaves_good_slaves", good_replicas);
    }
    for (number, replica) in stream.replicas.iter().enumerate() {
        let (Address { host, port }, state) = (&replica.address, replica.state_name());
        let (offset, lag) = (replica.applied.unwrap_or(0), replica.lag_seconds(worker.now_ms()));
        let line = format!("ip={host},port={port},state={state},offset={offset},lag={lag}");
        report.add(format_args!("slave{number}"), line);
    }
    let failover_state = match (worker.is_failing_over(), worker.is_replica()) {
        (false, _) => "no-failover",
        (true, false) => "waiting-for-sync",
        (true, true) => "failover-in-progress",
    };
    report.add("master_failover_state", failover_state);

    // Redis numbers the stream's bytes from 1.
    let former = stream.former.clone().map(|(id, end)| (id, end as i64 + 1));
    let (former_id, first_own) = former.unwrap_or(("0".repeat(stream.id.len()), -1));
    let start = stream.backlog.as_ref().map(|backlog| backlog.start());
    report.add("master_replid", &stream.id);
    report.add("master_replid2", former_id);
    report.add("master_repl_offset", stream.offset);
    report.add("second_repl_offset", first_own);
    report.add("repl_backlog_active", u8::from(start.is_some()));
    report.add("repl_backlog_size", config.repl_backlog_size);
    report.add("repl_backlog_first_byte_offset", start.map_or(0, |start| start + 1));
    report.add("repl_backlog_histlen", start.map_or(0, |start| stream.offset - start));
}

fn group(worker: &Worker, name: &str, report: &mut Report) {
    let view = worker.engine.replication.view.lock().clone();
    let is_own = |member: &Member| member.id == worker.engine.run_id;
    report.add("group_name", name);
    report.add("group_epoch", view.epoch);
    report
        .add("group_primary", view.primary.as_ref().map_or("".into(), |it| it.address.to_string()));
    report.add("group_in_sync_replicas", view.in_sync.len());
    report.add("group_in_sync", u8::from(view.primary.iter().chain(&view.in_sync).any(is_own)));
    report.add("group_etcd_status", if view.etcd_error.is_some() { "down" } else { "up" });
    view.etcd_error.iter().for_each(|error| report.add("group_etcd_error", error));
}

fn link(worker: &Worker, upstream: &Upstream, report: &mut Report) {
    let offset = worker.engine.replication.lock().offset;
    let (config, status) = (worker.config(), upstream.status.lock());
    let (is_up, ago) =
        (status.stage == LinkStage::Following, |ms| seconds_since(ms, worker.now_ms()));
    let is_syncing = matches!(status.stage, LinkStage::Receiving | LinkStage::Loading);
    report.add("master_host", &upstream.primary.host);
    report.add("master_port", upstream.primary.port);
    report.add("master_link_status", if is_up { "up" } else { "down" });
    report.add("master_last_io_seconds_ago", if is_up { ago(status.heard_ms) } else { -1 });
    report.add("master_sync_in_progress", u8::from(is_syncing));
    report.add("slave_read_repl_offset", offset);
    report.add("slave_repl_offset", offset);
    if !is_up {
        report.add("master_link_down_since_seconds", status.down_since_ms.map_or(-1, ago));
    }
    report.add("master_lost_data", u8::from(status.stage == LinkStage::Holding));
    status.error.iter().for_each(|error| report.add("master_link_error", error));
    report.add("slave_priority", config.replica_priority);
    report.add("slave_read_only", u8::from(config.replica_read_only));
    report.add("replica_announced", u8::from(config.replica_announced));
}
