//! A table of products, and levee in front of it.

use anyhow::{Context, Result};

use crate::application::{NAMESPACE, PREFIX};
use crate::bench::Bench;
use crate::caller::{Answer, Caller};
use crate::database::{Database, Product};
use crate::reply::Expect;
use crate::request::{FIRST_ID, Template};
use crate::server::{Server, Setup, wait_until};
use crate::sql::Sql;

/// They are numbered from 0, and [`id`] gives the id of each.
pub const ROWS: u64 = 100_000;
pub const MAX_LOADS: u32 = 16;
const ROWS_PER_INSERT: u64 = 1000;

/// Starts its database only once a row of the report needs it.
pub struct Shop<'a> {
    pub product: Product,
    bench: &'a Bench,
    database: Option<Database>,
}

impl<'a> Shop<'a> {
    pub fn new(bench: &'a Bench, product: Product) -> Self {
        Self { product, bench, database: None }
    }

    pub fn database(&mut self) -> Result<&Database> {
        let database = match self.database.take() {
            Some(database) => database,
            None => self.stock().with_context(|| format!("starting {}", self.product))?,
        };
        Ok(self.database.insert(database))
    }

    pub fn kill_database(&mut self) {
        self.database = None;
    }

    fn stock(&self) -> Result<Database> {
        let database = Database::start(self.bench, self.product)?;
        let mut sql = database.sql()?;
        sql.run(
            "CREATE TABLE products (id bigint PRIMARY KEY, name varchar(60), \
             category varchar(30), price_cents int, stock int)",
        )?;
        let values = |row| {
            let (category, price_cents, stock) = (row % 40, 99 + row % 9000, row % 500);
            format!("({}, 'Product {row}', 'Category {category}', {price_cents}, {stock})", id(row))
        };
        for first in (0..ROWS).step_by(ROWS_PER_INSERT as usize) {
            let rows: Vec<_> = (first..first + ROWS_PER_INSERT).map(values).collect();
            sql.run(&format!("INSERT INTO products VALUES {}", rows.join(", ")))?;
        }
        sql.run(self.product.either(
            "CREATE EXTENSION pg_stat_statements; VACUUM ANALYZE products; \
             CREATE PUBLICATION levee FOR TABLE products WITH (publish_via_partition_root)",
            "ANALYZE TABLE products",
        ))?;
        Ok(database)
    }

    /// What finds one product.
    pub fn query(&self) -> String {
        let parameter = self.product.either("$1", "?");
        format!("SELECT name, category, price_cents, stock FROM products WHERE id = {parameter}")
    }

    /// An empty levee, whose namespace has this query and these options.
    pub fn levee(&mut self, setup: Setup, query: &str, options: &str) -> Result<Server> {
        let configuration = format!(
            "origin shop {} max-loads {MAX_LOADS}\n\
             namespace {NAMESPACE} prefix {PREFIX} origin shop query \"{query}\" {options}\n",
            self.database()?.url()
        );
        self.bench.start_configured(setup, &configuration)
    }

    /// An empty levee that is following the table, and has built its guard.
    pub fn follower(&mut self, setup: Setup) -> Result<Server> {
        let options = "ttl 1h follow products id keys-query \"SELECT id FROM products\"";
        let server = self.levee(setup, &self.query(), options)?;
        let caller = Caller::connect(&server)?;
        wait_until("levee follows the table and has its guard", || {
            Ok(statistic(&caller, "following")? == 1 && statistic(&caller, "guard_keys")? > 0)
        })?;
        Ok(server)
    }

    /// How often the database has run a query for a product. MySQL and MariaDB count every
    /// prepared statement, so the feed's look at the table every few seconds is among them.
    pub fn queries(&self, sql: &mut Sql) -> Result<u32> {
        sql.count(self.product.either(
            "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements \
             WHERE userid = 'levee'::regrole AND query LIKE '%price_cents%'",
            "SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'",
        ))
    }
}

pub fn id(row: u64) -> u64 {
    FIRST_ID + row
}

pub fn key(row: u64) -> String {
    format!("{PREFIX}{}", id(row))
}

/// A `GET` whose element is the number of a row.
pub fn get(expect: Expect) -> Template {
    Template::command(&format!("GET {PREFIX}{{id}}"), expect)
}

/// What the key of `row` should hold, by the database's own account.
pub fn value(sql: &mut Sql, row: u64) -> Result<Answer> {
    let json = r#"concat('{"name":"', name, '","category":"', category,
        '","price_cents":', price_cents, ',"stock":', stock, '}')"#;
    sql.run(&format!("SELECT {json} FROM products WHERE id = {}", id(row))).map(Answer::Text)
}

pub fn is_cached(caller: &Caller, row: u64) -> Result<bool> {
    Ok(caller.call(&format!("EXISTS {}", key(row)))?.integer()? == 1)
}

pub fn statistic(caller: &Caller, name: &str) -> Result<i64> {
    let (items, wanted) =
        (caller.call(&format!("CACHE.STATS {NAMESPACE}"))?.items()?, Answer::Text(name.into()));
    let figure = items.into_iter().skip_while(|item| *item != wanted).nth(1);
    figure.with_context(|| format!("CACHE.STATS has no {name}"))?.integer()
}
