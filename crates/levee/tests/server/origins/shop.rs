//! A database with a table of products, and a levee in front of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::{Client, Database, Launch, Product, Server, Sql, wait_until, words};

pub const QUERY: &str = "query 'SELECT name FROM products WHERE id = ?'";
pub const FOLLOW: &str = "follow products id";
pub const KEYS: &str = "keys-query 'SELECT id FROM products'";

pub struct Shop {
    pub sql: Sql,
    pub name: String,
    pub product: Product,
    /// Where levee is told that it is.
    pub port: u16,
    pub database: Arc<Database>,
}

impl Shop {
    pub fn new(product: Product) -> Self {
        Self::on(Database::shared(product))
    }

    /// On a server that no other test uses.
    pub fn private(product: Product) -> Self {
        Self::on(Arc::new(Database::new(product)))
    }

    fn on(database: Arc<Database>) -> Self {
        static LAST: AtomicUsize = AtomicUsize::new(0);
        let name = format!("shop{}", LAST.fetch_add(1, Ordering::Relaxed));
        database.sql("").run(&format!("CREATE DATABASE {name}"));
        let (sql, product, port) = (database.sql(&name), database.product, database.port);
        let mut shop = Self { sql, name, product, port, database };
        shop.run("CREATE TABLE products (id bigint PRIMARY KEY, name varchar(100))");
        shop.run("INSERT INTO products VALUES (1, 'one'), (2, 'two'), (3, 'three')");
        if shop.is_postgres() {
            shop.run("CREATE PUBLICATION levee FOR ALL TABLES WITH (publish_via_partition_root)");
        }
        shop
    }

    pub fn is_postgres(&self) -> bool {
        self.product == Product::Postgres
    }

    pub fn either<'a>(&self, postgres: &'a str, others: &'a str) -> &'a str {
        if self.is_postgres() { postgres } else { others }
    }

    #[track_caller]
    pub fn run(&mut self, statements: &str) -> String {
        self.sql.run(statements)
    }

    pub fn reconnect(&mut self) {
        self.sql = self.database.sql(&self.name);
    }

    /// Adds products from 1000 on, each named as its id.
    pub fn stock(&mut self, count: usize) {
        for ids in Vec::from_iter(1000..1000 + count).chunks(2000) {
            let rows = Vec::from_iter(ids.iter().map(|id| format!("({id}, '{id}')")));
            self.run(&format!("INSERT INTO products VALUES {}", rows.join(",")));
        }
    }

    /// A query for a name that takes some seconds.
    pub fn slow_query(&self, seconds: f64) -> String {
        let sleep = self
            .either("pg_sleep(#)::text = \"\"", "SLEEP(#) = 0")
            .replace('#', &seconds.to_string());
        format!("query \"SELECT name FROM products WHERE id = ? AND {}\"", sleep.replace('"', "'"))
    }

    /// How many of those are running.
    pub fn sleepers(&mut self) -> usize {
        let sql = self.either(
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()",
            "SELECT count(*) FROM information_schema.PROCESSLIST WHERE STATE = 'User sleep' AND DB = DATABASE()",
        );
        self.run(sql).parse().unwrap()
    }

    /// With an origin `shop`, whose URL is followed by some text, and a namespace `n` with options.
    pub fn config(&self, after_url: &str, options: &str) -> String {
        let (scheme, Self { port, name, .. }) = (self.either("postgres", "mysql"), self);
        let options = options.replace('?', self.either("$1", "?"));
        format!(
            "origin shop {scheme}://levee:${{PASSWORD}}@127.0.0.1:{port}/{name}{after_url}\n\
             namespace n prefix n: origin shop wait 20s {options}"
        )
    }

    /// A busy machine makes nothing time out.
    pub fn launch(&self, origin_options: &str, options: &str) -> Launch {
        let config =
            self.config(&format!(" timeout 20s feed-timeout 20s {origin_options}"), options);
        Launch::levee().env("PASSWORD", Database::PASSWORD).config(&config)
    }

    pub fn levee(&self, options: &str) -> Cache {
        Cache::of(self.launch("", options).load())
    }

    /// The same, once it is following.
    pub fn follower(&self, options: &str) -> Cache {
        let mut cache = self.levee(options);
        cache.until_figure("following", 1);
        cache
    }
}

pub struct Cache {
    pub client: Client,
    pub server: Server,
}

impl Cache {
    pub fn of(server: Server) -> Self {
        Self { client: server.connect(), server }
    }

    pub fn restart(&mut self) {
        self.server.restart_with("");
        self.client = self.server.connect();
    }

    /// The words of the replies to some requests, which are sent as one pipeline.
    pub fn ask(&mut self, requests: &str) -> String {
        Vec::from_iter(self.client.pipeline(requests.split("; ")).iter().map(words)).join("; ")
    }

    #[track_caller]
    pub fn check(&mut self, rows: &[(&str, &str)]) {
        rows.iter().for_each(|(requests, expected)| {
            assert_eq!(self.ask(requests), *expected, "{requests}")
        });
    }

    #[track_caller]
    pub fn until(&mut self, requests: &str, expected: &str) {
        wait_until(&format!("{requests} is {expected}"), || self.ask(requests) == expected);
    }

    pub fn figure(&mut self, name: &str) -> usize {
        self.client.call("CACHE.STATS n").field(name).integer() as usize
    }

    #[track_caller]
    pub fn until_figure(&mut self, name: &str, expected: usize) {
        wait_until(&format!("{name} is {expected}"), || self.figure(name) == expected);
    }

    #[track_caller]
    pub fn until_logged(&self, text: &str) {
        wait_until(&format!("the log says {text}"), || self.server.output().contains(text));
    }
}
