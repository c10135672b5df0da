//! Real database servers, and their makers' own clients.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};

use rustix::process::{Pid, Signal, geteuid, kill_process, kill_process_group};
use tempfile::TempDir;

use super::{Certificates, free_port, tool, wait_until};

const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Postgres,
    Mysql,
    Mariadb,
}

/// A running server, with TLS and a user `levee` who may read and replicate.
pub struct Database {
    pub product: Product,
    pub port: u16,
    pub certificates: Certificates,
    child: Mutex<Option<Child>>,
    dir: TempDir,
}

impl Database {
    pub const PASSWORD: &str = "s3cret/@#word";

    /// One that tests which run at the same time share, each in a database of its own.
    pub fn shared(product: Product) -> Arc<Self> {
        static RUNNING: [Mutex<Weak<Database>>; 3] = [const { Mutex::new(Weak::new()) }; 3];
        let mut running = RUNNING[product as usize].lock().unwrap_or_else(|it| it.into_inner());
        running.upgrade().unwrap_or_else(|| {
            let database = Arc::new(Self::new(product));
            *running = Arc::downgrade(&database);
            database
        })
    }

    pub fn new(product: Product) -> Self {
        let (dir, certificates) = (TempDir::new().unwrap(), Certificates::standard());
        let this = Self { product, port: free_port(), certificates, child: None.into(), dir };
        for file in ["server.crt", "server.key"] {
            fs::copy(this.certificates.path(file), this.path(file)).unwrap();
        }
        let data = this.path("data").display().to_string();
        let mut command = match product {
            Product::Postgres => this.postgres("initdb"),
            Product::Mysql => Command::new(tool("mysql/bin/mysqld")),
            Product::Mariadb => Command::new("mariadb-install-db"),
        };
        command.args(
            match product {
                Product::Postgres => {
                    format!("-U root -E UTF8 --no-locale --no-sync -A trust {data}")
                }
                Product::Mysql => format!("{} --initialize-insecure", this.mysql_options()),
                Product::Mariadb => {
                    format!("{} --auth-root-authentication-method=normal", this.mysql_options())
                }
            }
            .split(' '),
        );
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        if product == Product::Postgres {
            let rules =
                "host all root 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
            fs::write(this.path("data/pg_hba.conf"), rules).unwrap();
        }
        this.start("");
        let password = Self::PASSWORD;
        this.sql("").run(&match product {
            Product::Postgres => {
                format!("CREATE ROLE levee LOGIN REPLICATION PASSWORD '{password}' IN ROLE pg_read_all_data")
            }
            _ => format!(
                "DELETE FROM mysql.user WHERE User = ''; FLUSH PRIVILEGES; \
                 CREATE USER levee@'127.0.0.1' IDENTIFIED BY '{password}'; \
                 GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO levee@'127.0.0.1'"
            ),
        });
        this
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Starts it again, with further options.
    pub fn start(&self, options: &str) {
        let (port, dir) = (self.port, self.dir.path().display());
        let mysql = format!(
            "{} --port={port} --bind-address=127.0.0.1 --socket={dir}/socket \
             --log-bin=log --server-id=1 --binlog-format=ROW --sync-binlog=0 \
             --ssl-cert={dir}/server.crt --ssl-key={dir}/server.key --character-set-server=utf8mb4",
            self.mysql_options()
        );
        let (mut command, usual) = match self.product {
            Product::Postgres => (
                self.postgres("postgres"),
                format!(
                    "-D {dir}/data -p {port} -h 127.0.0.1 -k {dir} -F -c wal_level=logical -c ssl=on \
                     -c ssl_cert_file={dir}/server.crt -c ssl_key_file={dir}/server.key -c TimeZone=UTC \
                     -c max_replication_slots=40 -c max_wal_senders=40 -c max_prepared_transactions=4 \
                     -c shared_preload_libraries=pg_stat_statements"
                ),
            ),
            Product::Mysql => (
                Command::new(tool("mysql/bin/mysqld")),
                format!(
                    "{mysql} --mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency=ON --performance-schema=OFF"
                ),
            ),
            Product::Mariadb => (Command::new("/usr/sbin/mariadbd"), mysql),
        };
        let log = File::create(self.path("output")).unwrap();
        command.args(usual.split_whitespace()).args(options.split_whitespace());
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).process_group(0);
        // What is left of a killed PostgreSQL keeps a new one from starting for a moment.
        wait_until("the database answers", || {
            let mut child = self.child.lock().unwrap();
            if child.as_mut().is_none_or(|child| child.try_wait().unwrap().is_some()) {
                *child = Some(command.spawn().unwrap());
            }
            self.client("")
                .args([self.statement_flag(), "SELECT 1"])
                .output()
                .unwrap()
                .status
                .success()
        });
    }

    fn mysql_options(&self) -> String {
        let dir = self.dir.path().display();
        let user = if geteuid().is_root() { " --user=root" } else { "" };
        let log =
            if self.product == Product::Mysql { "redo-log-capacity" } else { "log-file-size" };
        format!(
            "--no-defaults --datadir={dir}/data --tmpdir={dir}{user} --innodb-buffer-pool-size=32M \
             --innodb-{log}=16M --innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=OFF \
             --innodb-use-native-aio=0"
        )
    }

    /// PostgreSQL refuses to run as root.
    fn postgres(&self, program: &str) -> Command {
        let program = tool("postgresql/bin").join(program).canonicalize().unwrap();
        let is_public = |dir: &Path| dir.metadata().unwrap().permissions().mode() & 1 == 1;
        let mut command = Command::new(&program);
        if geteuid().is_root() && program.ancestors().all(is_public) {
            for name in ["", "server.crt", "server.key"] {
                chown(self.path(name), Some(NOBODY), None).unwrap();
            }
            command.uid(NOBODY);
        } else if geteuid().is_root() {
            command = Command::new("unshare");
            command.arg(format!("--map-user={NOBODY}")).arg(program);
        }
        command.current_dir(&self.dir);
        command
    }

    /// Ends it without warning.
    pub fn kill(&self) {
        let Some(mut child) = self.child.lock().unwrap_or_else(|it| it.into_inner()).take() else {
            return;
        };
        // PostgreSQL's other processes are in groups of their own, and end when this tells them to.
        _ = match self.product {
            Product::Postgres => kill_process(Pid::from_child(&child), Signal::QUIT),
            _ => kill_process_group(Pid::from_child(&child), Signal::KILL),
        };
        _ = child.wait();
    }

    fn statement_flag(&self) -> &str {
        if self.product == Product::Postgres { "-c" } else { "-e" }
    }

    fn client(&self, name: &str) -> Command {
        let port = self.port;
        let mysql = format!(
            "--no-defaults -h127.0.0.1 -P{port} -uroot -BNnrf --default-character-set=utf8mb4"
        );
        let (program, flags) = match self.product {
            Product::Postgres => {
                let name = if name.is_empty() { "postgres" } else { name };
                let url = format!(
                    "postgres://root@127.0.0.1:{port}/{name}?sslmode=disable&client_encoding=UTF8"
                );
                (tool("postgresql/bin/psql"), format!("-XAtq -F \t {url}"))
            }
            Product::Mysql => (tool("mysql/bin/mysql"), format!("{mysql} {name}")),
            Product::Mariadb => ("mariadb".into(), format!("{mysql} {name}")),
        };
        let mut command = Command::new(program);
        command.args(flags.split(' ').filter(|flag| !flag.is_empty()));
        command
    }

    /// The administrator's connection to a database, or to none.
    pub fn sql(&self, name: &str) -> Sql {
        let (output, writer) = std::io::pipe().unwrap();
        let mut client = self.client(name);
        client.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let mut child = client.spawn().unwrap();
        Sql { input: child.stdin.take().unwrap(), output: BufReader::new(output), child }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = fs::read_to_string(self.path("output")).unwrap_or_default();
            eprintln!(
                "--- output of {:?} ---\n{}",
                self.product,
                &output[output.floor_char_boundary(output.len().saturating_sub(3000))..]
            );
        }
    }
}

pub struct Sql {
    input: ChildStdin,
    output: BufReader<std::io::PipeReader>,
    child: Child,
}

impl Sql {
    /// Returns the lines that some statements print, none of which may fail.
    #[track_caller]
    pub fn run(&mut self, statements: &str) -> String {
        self.send(statements);
        self.finish().unwrap_or_else(|output| panic!("{statements}: {output}"))
    }

    pub fn send(&mut self, statements: &str) {
        _ = writeln!(self.input, "{statements};\nSELECT 'that is all';");
    }

    /// Waits for what has been sent.
    pub fn finish(&mut self) -> Result<String, String> {
        let mut lines = Vec::new();
        for line in (&mut self.output).lines().map_while(Result::ok) {
            if line.contains("ERROR") {
                return Err(line);
            } else if line == "that is all" {
                return Ok(lines.join("\n"));
            }
            lines.push(line);
        }
        Err(lines.join("\n"))
    }
}

impl Drop for Sql {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}
