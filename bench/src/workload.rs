//! Mixes of operations over a range of keys.

use std::iter;
use std::ops::Range;

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::load::{Load, Traffic};
use crate::reply::Expect;
use crate::request::{Dialect, Expiry, Operation, Request, Template};
use crate::server::Server;

/// The size of a value wherever a scenario does not vary it.
pub const SMALL_VALUE_BYTES: usize = 32;

#[derive(Clone)]
pub struct Workload {
    /// Each is as likely as any other.
    pub operations: Vec<Operation>,
    pub keys: u64,
}

impl Workload {
    pub fn new(operation: Operation, keys: u64) -> Self {
        Self { operations: vec![operation], keys }
    }

    pub fn render(&self, dialect: Dialect) -> Rendered {
        let render = |&operation| Template::new(operation, dialect);
        Rendered { templates: self.operations.iter().map(render).collect(), keys: self.keys }
    }

    /// Sends `server` one request for each key.
    pub fn sweep(&self, server: &Server) -> Result<()> {
        let rendered = self.render(server.dialect);
        let largest_bytes = rendered.templates.iter().map(Template::len).fold(1, usize::max);
        Load::connect(server, Traffic::bulk(largest_bytes))?.run(rendered.each_key())?;
        Ok(())
    }
}

/// A workload in one server's dialect.
pub struct Rendered {
    templates: Vec<Template>,
    keys: u64,
}

impl Rendered {
    pub fn each_key(&self) -> impl Iterator<Item = Request<'_>> {
        self.on(0..self.keys)
    }

    /// Endless requests for uniformly random keys.
    pub fn random_keys(&self) -> impl Iterator<Item = Request<'_>> {
        // A fixed seed would make a later turn rewrite just the keys that a cache still holds.
        let mut random = Rng::new();
        self.on(iter::repeat_with(move || random.u64(..self.keys)))
    }

    pub fn on(&self, keys: impl Iterator<Item = u64>) -> impl Iterator<Item = Request<'_>> {
        let mut random = Rng::with_seed(0);
        keys.map(move |key| self.templates[random.usize(..self.templates.len())].on(key))
    }
}

/// Sends `server` a [command](Template::command) for each of `keys`.
pub fn sweep(server: &Server, pattern: &str, expect: Expect, keys: u64) -> Result<()> {
    let template = Template::command(pattern, expect);
    let mut load = Load::connect(server, Traffic::bulk(template.len()))?;
    load.run((0..keys).map(|key| template.on(key))).with_context(|| format!("{pattern:.40}"))?;
    Ok(())
}

/// `SET`s of sizes spread evenly on a log scale, so mostly small ones, and the mean of those sizes.
pub fn mixed_sets(value_bytes: Range<usize>, expiry: Expiry) -> (Vec<Operation>, usize) {
    const SIZES: usize = 64;
    let (smallest, largest) = (value_bytes.start as f64, value_bytes.end as f64);
    let size = |step| (smallest * (largest / smallest).powf(step as f64 / SIZES as f64)) as usize;
    let sizes = (0..SIZES).map(size);
    let mean_bytes = sizes.clone().sum::<usize>() / SIZES;
    (sizes.map(|value_bytes| Operation::Set { value_bytes, expiry }).collect(), mean_bytes)
}
