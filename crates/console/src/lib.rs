//! The web console, its JSON API, `/metrics` and `/healthz`.
//!
//! Invariant: the console has no rights of its own. Each request gets a new client of the server,
//! logged in with the credentials that the request brought, and does its work by commands.
//!
//! It runs on one thread, so it can never take more than a core from the cache.

mod api;
mod assets;
mod client;
mod error;
mod extract;
mod guard;
mod history;
mod http;
mod info;
mod key_list;
mod logins;
mod metrics;
mod namespaces;
mod reply;
mod text;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::{io, thread};

use axum::extract::State;
use axum::routing::get;
use axum::{Router, middleware};
use levee_config::Config;
use levee_engine::Handle;
use levee_engine::vitals::State as Health;
use tokio::runtime;

use crate::error::{Error, Result};
use crate::guard::Hosts;
use crate::history::History;
use crate::logins::Logins;

/// A console that is listening, but has no thread yet.
pub struct Console {
    listeners: Vec<TcpListener>,
    addresses: Vec<SocketAddr>,
    hosts: Hosts,
}

/// What every request shares.
struct Shared {
    engine: Handle,
    hosts: Hosts,
    history: History,
    logins: Logins,
}

type App = Arc<Shared>;

impl Console {
    /// The listeners must be non-blocking.
    pub fn new(listeners: Vec<TcpListener>, config: &Config) -> io::Result<Self> {
        let addresses = listeners.iter().map(TcpListener::local_addr).collect::<io::Result<_>>()?;
        Ok(Self { listeners, addresses, hosts: Hosts::new(config) })
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// It has nothing to save, so it simply ends with the process.
    pub fn start(self, engine: Handle) -> io::Result<()> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (history, logins) = Default::default();
        let app = Arc::new(Shared { engine, hosts: self.hosts, history, logins });
        let listeners = self.listeners.into_iter().map(tokio::net::TcpListener::from_std);
        let listeners = runtime.block_on(async { listeners.collect::<io::Result<_>>() })?;
        let run = move || {
            runtime.block_on(async {
                http::serve(listeners, routes(app.clone()));
                app.history.keep(&app.engine).await
            })
        };
        thread::Builder::new().name("levee-console".into()).spawn(run).map(drop)
    }
}

fn routes(app: App) -> Router {
    Router::new()
        .nest("/api", api::routes())
        .route("/metrics", get(metrics::scrape))
        .route("/healthz", get(health))
        .route_layer(middleware::from_fn(guard::check_origin))
        // Any site may link to the pages, which hold no data.
        .fallback(get(assets::serve))
        .layer(middleware::from_fn_with_state(app.clone(), guard::check_host))
        .layer(middleware::map_response(guard::confine))
        .with_state(app)
}

async fn health(State(app): State<App>) -> Result<&'static str> {
    match history::health(&app.engine).await {
        Some(Health::Serving) => Ok("ok\n"),
        Some(Health::Loading) => Err(Error::unavailable("The server is loading its data")),
        Some(Health::Busy) => Err(Error::unavailable("The server is busy with a script")),
        None => Err(Error::unavailable("The server is busy with a slow command")),
    }
}
