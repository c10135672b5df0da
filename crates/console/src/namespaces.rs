//! Reading every namespace that a user may see.

use axum::http::StatusCode;
use serde::Serialize;

use crate::client::{Client, command};
use crate::error::Result;
use crate::reply::Reply;

#[derive(Debug, Serialize)]
pub(crate) struct Namespace {
    pub(crate) name: String,
    pub(crate) options: Reply,
    pub(crate) stats: Reply,
}

pub(crate) async fn all(client: &mut Client) -> Result<Vec<Namespace>> {
    let names = client.call(command!("CACHE.NAMESPACE", "LIST")).await?;
    let names = || names.items().iter().map(Reply::bytes);
    let options = client.all(names().map(|name| command!("CACHE.NAMESPACE", "GET", name))).await?;
    let stats = client.all(names().map(|name| command!("CACHE.STATS", name))).await?;
    let mut all = Vec::new();
    for ((name, options), stats) in names().zip(options).zip(stats) {
        let (name, options) = (String::from_utf8_lossy(name).into_owned(), options?);
        // It may have been deleted meanwhile.
        if !options.is_null() && !stats.as_ref().is_err_and(|it| it.status == StatusCode::NOT_FOUND)
        {
            all.push(Namespace { name, options, stats: stats? });
        }
    }
    Ok(all)
}
