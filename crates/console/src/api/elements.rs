//! A value of each type, a page at a time.

use super::prelude::*;
use crate::text::{Excerpt, escape};

const PAGE_ROWS: usize = 100;
const MAX_STRING_BYTES: usize = 256 * 1024;
const MAX_ELEMENT_BYTES: usize = 16 * 1024;

type Row = Vec<Excerpt>;

fn excerpt(bytes: &[u8]) -> Excerpt {
    Excerpt::new(&bytes[..bytes.len().min(MAX_ELEMENT_BYTES)], bytes.len())
}

fn row<'a>(cells: impl IntoIterator<Item = &'a Reply>) -> Row {
    let cell = |reply: &Reply| match reply {
        Reply::Integer(number) => excerpt(number.to_string().as_bytes()),
        reply => excerpt(reply.bytes()),
    };
    cells.into_iter().map(cell).collect()
}

fn page(length: &Reply, columns: &[&str], rows: Vec<Row>, cursor: Option<String>) -> Value {
    json!({ "length": length, "columns": columns, "rows": rows, "cursor": cursor })
}

pub(super) async fn read(
    client: &mut Client,
    type_name: &str,
    key: &[u8],
    cursor: Option<&str>,
) -> Result<Value> {
    match type_name {
        "string" => string(client, key).await,
        "hash" => scan(client, ["HLEN", "HSCAN"], &["field", "value"], key, cursor).await,
        "set" => scan(client, ["SCARD", "SSCAN"], &["member"], key, cursor).await,
        "list" => list(client, key, cursor).await,
        "zset" => sorted_set(client, key, cursor).await,
        "stream" => stream(client, key, cursor).await,
        _ => bloom_filter(client, key).await,
    }
}

/// `GET` could take a lease that nobody would fill, or load the key from its origin.
async fn string(client: &mut Client, key: &[u8]) -> Result<Value> {
    let beginning = command!("GETRANGE", key, "0", (MAX_STRING_BYTES - 1).to_string());
    let [length, shown] = client.each([command!("STRLEN", key), beginning]).await?;
    Ok(json!({ "length": length, "value": Excerpt::new(shown.bytes(), length.integer() as usize) }))
}

async fn scan(
    client: &mut Client,
    [count, scan]: [&'static str; 2],
    columns: &[&str],
    key: &[u8],
    cursor: Option<&str>,
) -> Result<Value> {
    let scan = command!(scan, key, cursor.unwrap_or("0"), "COUNT", PAGE_ROWS.to_string());
    let [length, step] = client.each([command!(count, key), scan]).await?;
    let rows = step.item(1).items().chunks(columns.len()).map(row).collect();
    Ok(page(&length, columns, rows, Some(escape(step.item(0).bytes())).filter(|it| it != "0")))
}

/// The positions on one page.
struct Range(i64);

impl Range {
    fn at(cursor: Option<&str>) -> Result<Self> {
        let first = cursor.map_or(Ok(0), str::parse::<u32>);
        Ok(Self(first.map_err(|_| Error::bad_request("invalid cursor"))?.into()))
    }

    fn bounds(&self) -> [String; 2] {
        [self.0, self.0 + PAGE_ROWS as i64 - 1].map(|it| it.to_string())
    }

    fn next(&self, length: &Reply) -> Option<String> {
        Some(self.0 + PAGE_ROWS as i64).filter(|&it| it < length.integer()).map(|it| it.to_string())
    }
}

async fn list(client: &mut Client, key: &[u8], cursor: Option<&str>) -> Result<Value> {
    let range = Range::at(cursor)?;
    let commands = [command!("LLEN", key), command!("LRANGE", key).args(range.bounds())];
    let [length, items] = client.each(commands).await?;
    let rows = (range.0..).zip(items.items()).map(|(at, item)| row([&Reply::Integer(at), item]));
    Ok(page(&length, &["index", "element"], rows.collect(), range.next(&length)))
}

async fn sorted_set(client: &mut Client, key: &[u8], cursor: Option<&str>) -> Result<Value> {
    let range = Range::at(cursor)?;
    let members = command!("ZRANGE", key).args(range.bounds()).arg("WITHSCORES");
    let [length, pairs] = client.each([command!("ZCARD", key), members]).await?;
    let rows = pairs.items().iter().map(|pair| row(pair.items().iter().rev())).collect();
    Ok(page(&length, &["score", "member"], rows, range.next(&length)))
}

/// Newest first, with a row for each field.
async fn stream(client: &mut Client, key: &[u8], cursor: Option<&str>) -> Result<Value> {
    let entries = command!("XREVRANGE", key, cursor.unwrap_or("+"), "-", "COUNT");
    let commands = [command!("XLEN", key), entries.arg((PAGE_ROWS + 1).to_string())];
    let [length, entries] = client.each(commands).await?;
    let rows = entries.items().iter().take(PAGE_ROWS).flat_map(|entry| {
        entry.item(1).items().chunks(2).map(|pair| row([entry.item(0)].into_iter().chain(pair)))
    });
    let cursor = entries.items().get(PAGE_ROWS).map(|next| escape(next.item(0).bytes()));
    Ok(page(&length, &["id", "field", "value"], rows.collect(), cursor))
}

/// It cannot list its items.
async fn bloom_filter(client: &mut Client, key: &[u8]) -> Result<Value> {
    let [length, info] = client.each([command!("BF.CARD", key), command!("BF.INFO", key)]).await?;
    let rows = info.entries().iter().map(|(name, value)| row([name, value])).collect();
    Ok(page(&length, &["property", "value"], rows, None))
}
