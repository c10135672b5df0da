//! What stands out: hot keys, big keys, slow commands, clients, and advice.

use std::cmp::Reverse;

use axum::Extension;

use super::prelude::*;
use super::search::listed;
use crate::http::Ends;

const RANKED_KEYS: &str = "50";
const SLOW_COMMANDS: &str = "256";
const MAX_CLIENTS: usize = 500;

/// Pairs of a key and a `figure`.
pub(super) fn ranking(pairs: &Reply, figure: &str) -> Value {
    let row = |pair: &Reply| {
        let mut row = listed(pair.item(0).bytes());
        row[figure] = json!(pair.item(1));
        row
    };
    pairs.items().iter().map(row).collect()
}

pub(super) async fn hot_keys(mut client: Client) -> Answer {
    Ok(Json(ranking(&client.call(command!("CACHE.HOTKEYS", RANKED_KEYS)).await?, "reads")))
}

pub(super) async fn big_keys(mut client: Client) -> Answer {
    let pairs = client.patiently().call(command!("CACHE.BIGKEYS", RANKED_KEYS)).await?;
    Ok(Json(ranking(&pairs, "bytes")))
}

pub(super) async fn slow_log(mut client: Client) -> Answer {
    let row = |entry: &Reply| {
        json!({
            "id": entry.item(0),
            "time": entry.item(1),
            "duration_us": entry.item(2),
            "args": entry.item(3),
            "address": entry.item(4),
            "name": entry.item(5),
        })
    };
    let entries = client.call(command!("SLOWLOG", "GET", SLOW_COMMANDS)).await?;
    Ok(Json(entries.items().iter().map(row).collect()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    #[serde(default)]
    containing: String,
}

/// Those that hold most memory come first, since they are the likely trouble.
pub(super) async fn clients(
    mut client: Client,
    Extension(ends): Extension<Ends>,
    Params(filter): Params<Filter>,
) -> Answer {
    let list = client.call(command!("CLIENT", "LIST")).await?;
    let text = String::from_utf8_lossy(list.bytes());
    let is_wanted = |line: &&str| {
        filter.containing.is_empty()
            || SEARCHED.iter().any(|name| field(line, name).contains(&filter.containing))
    };
    let console = ends.console.to_string();
    let others = text.lines().filter(|line| field(line, "laddr") != console);
    let mut lines = Vec::from_iter(others.filter(is_wanted));
    lines.sort_by_cached_key(|line| Reverse(number(line, "tot-mem")));
    let rows = Value::from_iter(lines.iter().take(MAX_CLIENTS).copied().map(describe));
    Ok(Json(json!({ "count": lines.len(), "clients": rows })))
}

const SEARCHED: [&str; 5] = ["addr", "name", "user", "cmd", "lib-name"];

fn describe(line: &str) -> Value {
    json!({
        "id": number(line, "id"),
        "address": field(line, "addr"),
        "name": field(line, "name"),
        "user": field(line, "user"),
        "library": field(line, "lib-name"),
        "db": number(line, "db"),
        "flags": field(line, "flags"),
        "command": Some(field(line, "cmd")).filter(|&name| name != "NULL"),
        "age_seconds": number(line, "age"),
        "idle_seconds": number(line, "idle"),
        "bytes": number(line, "tot-mem"),
    })
}

fn field<'a>(line: &'a str, name: &str) -> &'a str {
    line.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

fn number(line: &str, name: &str) -> Option<u64> {
    field(line, name).parse().ok()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Victim {
    id: u64,
}

pub(super) async fn disconnect(
    mut client: Client,
    Params(Victim { id }): Params<Victim>,
) -> Answer {
    let closed = client.patiently().call(command!("CLIENT", "KILL", "ID", id.to_string())).await?;
    if closed.integer() == 0 { Err(Error::not_found("That client has gone")) } else { done() }
}

pub(super) async fn advice(mut client: Client) -> Result<Json<Reply>> {
    client.call(command!("CACHE.ADVICE")).await.map(Json)
}
