//! Real database servers, and how each is started.

use std::fmt;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::bench::Bench;
use crate::process::Process;
use crate::server::wait_until;
use crate::sql::Sql;

const NOBODY: u32 = 65534;
const LOG_FILE: &str = "output";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Postgres,
    Mysql,
    Mariadb,
}

impl Product {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Mysql, Self::Mariadb];

    /// Chooses between what PostgreSQL is told and what the other two are.
    pub fn either<T>(self, postgres: T, mysql: T) -> T {
        if self == Self::Postgres { postgres } else { mysql }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Postgres => "PostgreSQL",
            Self::Mysql => "MySQL",
            Self::Mariadb => "MariaDB",
        })
    }
}

/// A running server with an empty database `shop`, and a user `levee` who may read and replicate.
/// Dropping it kills it.
pub struct Database {
    process: Process,
    site: Site,
}

impl Database {
    pub fn start(bench: &Bench, product: Product) -> Result<Self> {
        let site = Site {
            product,
            port: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(),
            tools: bench.options.tools.canonicalize().context("finding the folder of tools")?,
            folder: TempDir::with_prefix("levee-bench-")?,
        };
        let output = site.initializer()?.output().context("making its files")?;
        ensure!(output.status.success(), "making its files gave {output:?}");

        let log_path = site.folder.path().join(LOG_FILE);
        let (log, mut server) = (File::create(&log_path)?, site.server()?);
        server.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Process::confine(&mut server, bench.both_cores());
        let mut this = Self { process: Process::spawn(&mut server)?, site };

        let administer = |site: &Site| Sql::open(site.client(product.either("postgres", "mysql")));
        wait_until("it answers", || {
            if let Some(status) = this.process.exit_status()? {
                bail!("it ended with {status}:\n{}", fs::read_to_string(&log_path)?);
            }
            Ok(administer(&this.site)?.run("SELECT 1").is_ok())
        })?;
        administer(&this.site)?.run(product.either(
            "CREATE DATABASE shop; CREATE ROLE levee LOGIN REPLICATION IN ROLE pg_read_all_data",
            "CREATE DATABASE shop; DELETE FROM mysql.user WHERE User = ''; FLUSH PRIVILEGES; \
             CREATE USER levee@'127.0.0.1'; \
             GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO levee@'127.0.0.1'",
        ))?;
        Ok(this)
    }

    pub fn product(&self) -> Product {
        self.site.product
    }

    pub fn url(&self) -> String {
        let scheme = self.product().either("postgres", "mysql");
        format!("{scheme}://levee@127.0.0.1:{}/shop?sslmode=disable", self.site.port)
    }

    /// A connection as the administrator.
    pub fn sql(&self) -> Result<Sql> {
        Sql::open(self.site.client("shop"))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // This is as abrupt for PostgreSQL, but takes its children and shared memory with it.
        self.process.end_by(self.product().either(Signal::QUIT, Signal::KILL));
    }
}

/// Where one server lives, and the commands that concern it.
struct Site {
    product: Product,
    port: u16,
    tools: PathBuf,
    folder: TempDir,
}

impl Site {
    fn initializer(&self) -> Result<Command> {
        let (mut command, options) = match self.product {
            Product::Postgres => {
                (self.postgres("initdb")?, "-U root -E UTF8 --no-locale --no-sync -A trust data")
            }
            Product::Mysql => {
                (self.mysql(&self.tools.join("mysql/bin/mysqld")), "--initialize-insecure")
            }
            Product::Mariadb => (
                self.mysql(Path::new("mariadb-install-db")),
                "--auth-root-authentication-method=normal",
            ),
        };
        command.args(options.split_whitespace());
        Ok(command)
    }

    /// Commits are not synced, so that no figure depends on the disk.
    fn server(&self) -> Result<Command> {
        let port = self.port;
        let mysql = format!(
            "--port={port} --bind-address=127.0.0.1 --socket=socket --character-set-server=utf8mb4 \
             --log-bin=log --server-id=1 --binlog-format=ROW --sync-binlog=0 \
             --innodb-flush-log-at-trx-commit=2 --innodb-buffer-pool-size=256M"
        );
        let (mut command, options) = match self.product {
            Product::Postgres => (
                self.postgres("postgres")?,
                format!(
                    "-D data -p {port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off \
                     -c wal_level=logical -c shared_buffers=256MB \
                     -c shared_preload_libraries=pg_stat_statements"
                ),
            ),
            Product::Mysql => (
                self.mysql(&self.tools.join("mysql/bin/mysqld")),
                format!("{mysql} --mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency=ON"),
            ),
            Product::Mariadb => (self.mysql(Path::new("/usr/sbin/mariadbd")), mysql),
        };
        command.args(options.split_whitespace());
        Ok(command)
    }

    /// It prints bare rows at once, and ends at the first error.
    fn client(&self, database: &str) -> Command {
        let port = self.port;
        let mysql = format!("--no-defaults -h127.0.0.1 -P{port} -uroot -BNnr {database}");
        let (program, options) = match self.product {
            Product::Postgres => (
                self.tools.join("postgresql/bin/psql"),
                format!("-XAtq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p {port} -U root {database}"),
            ),
            Product::Mysql => (self.tools.join("mysql/bin/mysql"), mysql),
            Product::Mariadb => ("mariadb".into(), mysql),
        };
        let mut command = Command::new(program);
        command.args(options.split_whitespace());
        command
    }

    fn mysql(&self, program: &Path) -> Command {
        let folder = self.folder.path().display();
        let mut command = Command::new(program);
        command.args(["--no-defaults", "--innodb-use-native-aio=0"]);
        command.args([format!("--datadir={folder}/data"), format!("--tmpdir={folder}")]);
        command.args(geteuid().is_root().then_some("--user=root"));
        command
    }

    /// PostgreSQL refuses to run as root.
    fn postgres(&self, program: &str) -> Result<Command> {
        let program = self.tools.join("postgresql/bin").join(program);
        let is_public =
            |path: &Path| path.metadata().is_ok_and(|it| it.permissions().mode() & 1 == 1);
        let mut command = Command::new(&program);
        if geteuid().is_root() && program.ancestors().all(is_public) {
            chown(&self.folder, Some(NOBODY), None)?;
            command.uid(NOBODY);
        } else if geteuid().is_root() {
            // No other user could reach the program, so root only takes another's name.
            command = Command::new("unshare");
            command.arg(format!("--map-user={NOBODY}")).arg(program);
        }
        command.current_dir(&self.folder);
        Ok(command)
    }
}
