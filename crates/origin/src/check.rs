//! Trying each origin and query, for `levee check`.

use std::io;
use std::sync::Arc;

use crate::address::Protocol;
use crate::fault::{Fault, Result};
use crate::feed::Feed;
use crate::origin::{Origin, printable, within};
use crate::supplier::Supplier;
use crate::{Origins, followers_of, mysql, new_runtime, postgres};

/// What has been tried, and what is wrong with it if anything is.
pub struct Finding {
    pub subject: String,
    pub problem: Option<String>,
}

impl Origins {
    /// Changes nothing in any origin.
    pub fn check(self) -> io::Result<Vec<Finding>> {
        let suppliers: Vec<_> = self.suppliers.into_iter().map(|(supplier, _)| supplier).collect();
        let (runtime, mut findings) = (new_runtime(1)?, Vec::new());
        for origin in &self.origins {
            runtime.block_on(check(origin, &suppliers, &mut findings));
        }
        runtime.shutdown_background();
        Ok(findings)
    }
}

async fn check(origin: &Arc<Origin>, suppliers: &[Arc<Supplier>], findings: &mut Vec<Finding>) {
    let mut note = |subject, result: Result| {
        let problem = result.as_ref().err().map(printable);
        findings.push(Finding { subject, problem });
        result.is_ok()
    };
    let timeout = origin.options.timeout;
    let connected = within(timeout, origin.connect(timeout)).await.map(drop);
    if !note(format!("origin {}", origin.options.name), connected) {
        return;
    }
    for supplier in suppliers.iter().filter(|it| Arc::ptr_eq(&it.origin, origin)) {
        let (mut sample, name) = (None, &supplier.name);
        if let Some(keys_query) = &supplier.supply.keys_query {
            let mut take = |id: &[u8]| sample.replace(id.to_vec()).is_some();
            note(format!("namespace {name}, keys-query"), origin.list(keys_query, &mut take).await);
        }
        if supplier.supply.query.is_some() {
            note(format!("namespace {name}, query"), try_query(supplier, sample).await);
        }
    }
    for supplier in followers_of(origin, suppliers.iter()) {
        let follows = &supplier.supply.follows;
        let opened = match origin.address.protocol {
            Protocol::Postgres => open::<postgres::Replication>(origin, follows).await,
            _ => open::<mysql::Binlog>(origin, follows).await,
        };
        note(format!("namespace {}, follow", supplier.name), opened);
    }
}

/// With an id that exists, if one is known.
async fn try_query(supplier: &Supplier, sample: Option<Vec<u8>>) -> Result {
    let (origin, id) = (&supplier.origin, sample.as_deref().unwrap_or(b"0"));
    let timeout = origin.options.timeout;
    within(timeout, origin.fetch(supplier, &[])).await?;
    match within(timeout, origin.fetch(supplier, &[id])).await.and_then(|mut all| all.remove(0)) {
        Ok(None) if sample.is_some() => {
            Err(Fault::refused("it finds nothing for the first id that keys-query gives"))
        }
        // The made-up id may be no value of the parameter's type.
        Err(fault) if sample.is_none() && fault.has_state("22") => Ok(()),
        result => result.map(drop),
    }
}

async fn open<F: Feed>(origin: &Origin, follows: &[levee_config::Follow]) -> Result {
    let first_news = async { F::open(origin, follows).await?.0.next().await.map(drop) };
    let late =
        |_| Fault::refused("the feed has not started, perhaps for a transaction that is open");
    tokio::time::timeout(2 * origin.options.feed_timeout, first_news).await.map_err(late)?
}
