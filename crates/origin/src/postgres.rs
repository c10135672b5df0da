//! PostgreSQL as an origin.
//!
//! It speaks the protocol itself, since following needs a temporary replication slot, and warming a
//! pipeline of queries in one round trip. No driver offers both.

mod pgoutput;
mod replication;
mod tables;
mod wire;

use std::collections::HashMap;
use std::time::Duration;

pub(crate) use self::replication::Replication;
use self::tables::Table;
use self::wire::{Description, Format, Wire, text};
use crate::connection::{Found, TakeId, subquery};
use crate::fault::{Fault, Result};
use crate::origin::Origin;
use crate::spelling::Spelling;
use crate::supplier::Supplier;

const BYTEA: u32 = 17;

pub(crate) struct Connection {
    wire: Wire,
    pub(crate) identity: String,
    /// By the number of their supplier.
    plans: HashMap<usize, Plan>,
}

/// A namespace's query, as this connection has prepared it.
struct Plan {
    statement: String,
    spellings: Vec<Spelling>,
    /// How many times the id is bound.
    parameters: usize,
    format: Format,
}

impl Connection {
    pub(crate) async fn open(origin: &Origin, timeout: Duration) -> Result<Self> {
        let timeout_ms = timeout.as_millis().to_string();
        let mut wire = Wire::connect(origin, &[("statement_timeout", &timeout_ms)]).await?;
        Ok(Self { identity: wire.identity().await?, wire, plans: HashMap::new() })
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.wire.is_ready
    }

    pub(crate) async fn fetch(&mut self, supplier: &Supplier, ids: &[&[u8]]) -> Result<Vec<Found>> {
        if !self.plans.contains_key(&supplier.number) {
            let plan = self.plan(supplier).await?;
            self.plans.insert(supplier.number, plan);
        }
        let Plan { statement, spellings, parameters, format } = &self.plans[&supplier.number];
        let may_exist = |id: &[u8]| spellings.iter().all(|spelling| spelling.allows(id));
        let bindings = ids.iter().filter(|id| may_exist(id)).map(|&id| vec![id; *parameters]);
        let mut results =
            self.wire.execute(statement, bindings.collect(), *format).await?.into_iter();
        let found = |id: &&[u8]| match may_exist(id).then(|| results.next()).flatten() {
            Some(rows) if rows.len() > 1 => Err(Fault::several_rows()),
            rows => Ok(rows.into_iter().flatten().flatten().flatten().next()),
        };
        Ok(ids.iter().map(found).collect())
    }

    /// The database itself writes the row as text, and so is exact for every type.
    async fn plan(&mut self, supplier: &Supplier) -> Result<Plan> {
        let query = subquery(supplier.query());
        let Description { parameters, columns } =
            self.wire.prepare("", &query, &[]).await.map_err(|fault| {
                fault.with_hint_for(
                    "42601",
                    "it must be one SELECT that can stand in brackets, with $1 for the id",
                )
            })?;
        let [parameter] = parameters[..] else {
            return Err(Fault::not_set_up("the query must have one parameter, $1"));
        };
        let (selected, format) = match columns[..] {
            [BYTEA] => (format!("levee_value FROM {query} levee_row(levee_value)"), Format::Binary),
            [_] => (format!("levee_value::text FROM {query} levee_row(levee_value)"), Format::Text),
            _ => (format!("row_to_json(levee_row.*)::text FROM {query} levee_row"), Format::Text),
        };

        // Where levee cannot tell how an id is spelt, the database is asked in the same query.
        let mut spellings = vec![Spelling::Text];
        spellings.extend(tables::spelling_of(parameter));
        let condition = match supplier.supply.follows.first() {
            Some(follow) => {
                let table = Table::find(&mut self.wire, follow).await?;
                spellings.extend(table.spelling);
                // The query itself may ignore the case of text.
                matches!(table.spelling, None | Some(Spelling::Text))
                    .then(|| table.has_exactly("$2"))
            }
            None => (spellings.len() == 1).then(|| r#"$1::text = $2::text COLLATE "C""#.to_owned()),
        };
        let parameters = 1 + usize::from(condition.is_some());
        let sql =
            format!("SELECT {selected} WHERE {} LIMIT 2", condition.as_deref().unwrap_or("true"));
        let statement = format!("levee_{}", supplier.number);
        self.wire.prepare(&statement, &sql, &[parameter]).await?;
        Ok(Plan { statement, spellings, parameters, format })
    }

    pub(crate) async fn list(&mut self, keys_query: &str, take: TakeId<'_>) -> Result {
        // It is then cancelled if levee goes away. Version 13 lacks the setting.
        _ = self.wire.row("SET client_connection_check_interval = '1s'").await;
        let query = subquery(keys_query);
        if self.wire.prepare("", &query, &[]).await?.columns.len() != 1 {
            return Err(Fault::not_set_up("keys-query must give one column"));
        }
        let sql = format!("SELECT levee_id::text FROM {query} levee_row(levee_id)");
        self.wire.for_each_row(&sql, |row| row[0].is_none() || take(text(&row, 0).as_bytes())).await
    }
}
