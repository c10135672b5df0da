//! Loading keys from PostgreSQL, MySQL, MariaDB and HTTP, following changes, and warming.
//!
//! It runs on threads of its own. The engine reaches it through each namespace's `Source`, and it
//! reaches the engine through a `Handle`.
//!
//! Invariant: an origin never has more than `max-loads` of levee's queries at once, and an id
//! reaches it only as a bound parameter or as one escaped path segment.

mod address;
mod breaker;
mod check;
mod connection;
mod fault;
mod feed;
mod following;
mod guard;
mod hottest;
mod http;
mod loading;
mod mysql;
mod origin;
mod postgres;
mod spelling;
mod supplier;
mod tls;
mod warming;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use levee_config::Config;
use levee_engine::Handle;
use levee_engine::origin::{Desk, Source};
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;

pub use crate::check::Finding;
use crate::origin::Origin;
use crate::supplier::{Inbox, Supplier};

/// A lookup of a host's name cannot be interrupted, and is not waited for beyond this.
const STOP_TIME: Duration = Duration::from_millis(200);

/// What is wrong with an origin's declaration. It never repeats the URL.
#[derive(Debug, thiserror::Error)]
#[error("the {subject} '{name}': {problem}")]
pub struct SetupError {
    subject: &'static str,
    name: String,
    problem: String,
}

/// The origins of a configuration. Nothing is connected to until they are started.
pub struct Origins {
    origins: Vec<Arc<Origin>>,
    suppliers: Vec<(Arc<Supplier>, Inbox)>,
    threads: usize,
    hot_keys_path: PathBuf,
}

impl Origins {
    pub fn new(config: &Config) -> Result<Self, SetupError> {
        let error = |subject, name: &str| {
            let name = name.to_owned();
            move |problem| SetupError { subject, name, problem }
        };
        let origin = |it: &levee_config::Origin| {
            Origin::new(it).map(Arc::new).map_err(error("origin", &it.name))
        };
        let origins = config.origins.iter().map(origin).collect::<Result<Vec<_>, _>>()?;
        let mut suppliers = Vec::new();
        for namespace in &config.namespaces {
            let name = namespace.supply.origin.as_ref();
            if let Some(origin) = origins.iter().find(|it| Some(&it.options.name) == name) {
                let supplier = Supplier::new(suppliers.len(), namespace, origin.clone());
                suppliers.push(supplier.map_err(error("namespace", &namespace.name))?);
            }
        }
        let threads = (config.threads / 4).clamp(1, 4);
        Ok(Self { origins, suppliers, threads, hot_keys_path: hottest::path(config) })
    }

    /// By the name of their namespace.
    pub fn sources(&self) -> BTreeMap<String, Arc<dyn Source>> {
        self.suppliers.iter().map(|(it, _)| (it.name.clone(), it.clone() as _)).collect()
    }

    /// Starts their threads, if any namespace has a use for them.
    pub fn start(self, engine: Handle) -> io::Result<Running> {
        let suppliers: Vec<_> = self.suppliers.iter().map(|(it, _)| it.clone()).collect();
        let mut running = Running { runtime: None, suppliers, hot_keys_path: self.hot_keys_path };
        if running.suppliers.is_empty() {
            return Ok(running);
        }
        let runtime = running.runtime.insert(new_runtime(self.threads)?);
        hottest::restore(&running.hot_keys_path, &running.suppliers);
        runtime.spawn(hottest::keep(running.hot_keys_path.clone(), running.suppliers.clone()));
        for (supplier, Inbox { orders, warmings }) in self.suppliers {
            runtime.spawn(loading::serve(supplier.clone(), orders, engine.clone()));
            runtime.spawn(warming::serve(supplier, warmings, engine.clone()));
        }
        for origin in self.origins {
            let followers = followers_of(&origin, running.suppliers.iter());
            if !followers.is_empty() {
                runtime.spawn(following::follow(origin, followers, engine.clone()));
            }
        }
        Ok(running)
    }
}

/// Origins that have been started.
pub struct Running {
    runtime: Option<Runtime>,
    suppliers: Vec<Arc<Supplier>>,
    hot_keys_path: PathBuf,
}

impl Running {
    /// Abandons whatever is under way, and records the hottest keys for the next start.
    pub fn stop(self) {
        self.runtime.into_iter().for_each(|runtime| runtime.shutdown_timeout(STOP_TIME));
        hottest::save(&self.hot_keys_path, &self.suppliers);
    }
}

fn new_runtime(threads: usize) -> io::Result<Runtime> {
    let mut builder = runtime::Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("levee-origin").enable_all().build()
}

fn followers_of<'a>(
    origin: &Arc<Origin>,
    suppliers: impl Iterator<Item = &'a Arc<Supplier>>,
) -> Vec<Arc<Supplier>> {
    suppliers.filter(|it| Arc::ptr_eq(&it.origin, origin) && it.is_following()).cloned().collect()
}

/// Has an event loop do some work, and returns the result. If the server stops first, it never does.
async fn at_desk<T: Send + 'static>(
    engine: &Handle,
    work: impl FnOnce(&mut Desk) -> T + Send + 'static,
) -> T {
    let (reply, result) = oneshot::channel();
    engine.send(fastrand::usize(..), move |desk| _ = reply.send(work(desk)));
    match result.await {
        Ok(result) => result,
        Err(_) => std::future::pending().await,
    }
}
