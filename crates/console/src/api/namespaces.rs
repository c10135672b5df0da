//! Listing, creating, changing and deleting namespaces.

use std::collections::BTreeMap;

use axum::http::StatusCode;

use super::prelude::*;
use crate::namespaces::{self, Namespace};

pub(super) async fn list(mut client: Client) -> Result<Json<Vec<Namespace>>> {
    namespaces::all(&mut client).await.map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Definition {
    name: String,
    options: BTreeMap<String, Name>,
}

pub(super) async fn create(mut client: Client, Payload(new): Payload<Definition>) -> Answer {
    // The command would move the one that there is.
    if !client.call(command!("CACHE.NAMESPACE", "GET", &new.name)).await?.is_null() {
        let message = format!("There is already a namespace '{}'", new.name);
        return Err(Error::new(StatusCode::CONFLICT, message));
    }
    set(client, new).await
}

pub(super) async fn change(mut client: Client, Payload(changes): Payload<Definition>) -> Answer {
    options_of(&mut client, &changes.name).await?;
    set(client, changes).await
}

async fn set(mut client: Client, Definition { name, options }: Definition) -> Answer {
    if options.is_empty() {
        return Err(Error::bad_request("No option has been given"));
    }
    let words = options.iter().flat_map(|(option, value)| [option.as_bytes(), value.as_ref()]);
    client.patiently().call(command!("CACHE.NAMESPACE", "SET", name).args(words)).await?;
    done()
}

pub(super) async fn options_of(client: &mut Client, name: &str) -> Result<Reply> {
    let options = client.call(command!("CACHE.NAMESPACE", "GET", name)).await?;
    if options.is_null() { Err(no_such(name)) } else { Ok(options) }
}

fn no_such(name: &str) -> Error {
    Error::not_found(format!("No such namespace '{name}'"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    name: String,
}

pub(super) async fn delete(mut client: Client, Params(Named { name }): Params<Named>) -> Answer {
    let deleted = client.patiently().call(command!("CACHE.NAMESPACE", "DEL", &name)).await?;
    if deleted.integer() == 0 { Err(no_such(&name)) } else { done() }
}

pub(super) async fn save(mut client: Client) -> Answer {
    client.patiently().call(command!("CONFIG", "REWRITE")).await?;
    done()
}
