//! What an open console costs. A thread asks for what each page asks for, as often as it does: a
//! browser would take the load's core.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use super::million_keys;
use super::speed::{self, CONNECTIONS};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::load::Traffic;
use crate::report::{Figure, Row, Table};
use crate::request::{Dialect, Operation};
use crate::server::{Kind, Server, Setup};
use crate::target::{Baseline, Better, Target};
use crate::workload::{SMALL_VALUE_BYTES, Workload};

const TRAFFIC: Traffic = Traffic { connections: CONNECTIONS, pipeline: 16 };
const SECOND: Duration = Duration::from_secs(1);

/// The cost is a small difference, so it takes many turns to show.
const ROUNDS: usize = 31;

/// A path, and how often it is asked for.
type Poll = (&'static str, Duration);

/// What every page asks for.
const FRAME: [Poll; 2] = [("/api/overview", SECOND), ("/api/advice", Duration::from_secs(3))];

fn namespaces_poll(count: u64) -> Poll {
    ("/api/namespaces", Duration::from_millis(1000 + 4 * count))
}

pub fn run(bench: &Bench) -> Result<Table> {
    let keys = million_keys(bench);
    let caption = format!(
        "The rows with a pipeline are thousands of operations per second of server CPU, with the \
         overview open and, for plain levee, closed: {CONNECTIONS} connections, {keys} keys and 10 \
         namespaces. The others are the percentage of a core that an idle server then uses."
    );
    let mut table = Table::new(caption, Better::Higher).with_ratios_to(Some(Baseline::Plain));
    let (get, set) =
        (Operation::Get { value_bytes: SMALL_VALUE_BYTES }, Operation::set(SMALL_VALUE_BYTES));
    let site = Site::start(bench, 10)?;
    Workload::new(set, keys).sweep(&site.server)?;

    for (command, operation) in [("GET", get), ("SET", set)] {
        let row =
            Row::new(format!("{command}, pipeline 16"), &[Target::at_least(0.98, Baseline::Plain)]);
        let requests = Workload::new(operation, keys).render(Dialect::Resp);
        bench.measure(&mut table, row, &[Kind::Levee, Kind::Plain], ROUNDS, |kind| {
            let turn = || speed::turn(&site.server, TRAFFIC, SECOND, || requests.random_keys());
            if kind == Kind::Levee { site.with_page(namespaces_poll(10), turn) } else { turn() }
        })?;
    }

    let mut idle = |name: &str, site: &Site, poll: Poll| {
        let row = Row::new(name, &[Target::at_most(2.0, Baseline::Absolute)]);
        let watch = || site.with_page(poll, || site.cpu_percent(poll.1.max(3 * SECOND)));
        bench.measure(&mut table, row, &[Kind::Levee], STEADY_ROUNDS, |_| watch())
    };
    idle("The overview, with 10 namespaces", &site, namespaces_poll(10))?;
    idle("Hot keys", &site, ("/api/hot-keys", SECOND))?;
    let clients = (0..5000).map(|_| site.server.connect()).collect::<Result<Vec<_>, _>>()?;
    idle("5,000 clients", &site, ("/api/clients", 8 * SECOND))?;
    drop((clients, site));
    let site = Site::start(bench, 1000)?;
    idle("1,000 namespaces", &site, namespaces_poll(1000))?;
    idle("Their metrics, every 5 s", &site, ("/metrics", 5 * SECOND))?;
    Ok(table)
}

struct Site {
    server: Server,
    console: SocketAddr,
}

impl Site {
    fn start(bench: &Bench, namespaces: usize) -> Result<Self> {
        let console = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let lines: String =
            (0..namespaces).map(|it| format!("namespace n{it} prefix n{it}:\n")).collect();
        let configuration = format!("console-port {}\n{lines}", console.port());
        Ok(Self { server: bench.start_configured(Setup::Unbounded, &configuration)?, console })
    }

    /// Does some work while a page that makes this poll is open.
    fn with_page(&self, poll: Poll, work: impl FnOnce() -> Result<Figure>) -> Result<Figure> {
        let console = self.console;
        thread::scope(|scope| {
            let start = |(path, period): Poll| {
                let (open, closing) = mpsc::channel::<()>();
                let poller = scope.spawn(move || {
                    // The first comes early, so that work that lasts a period pays for it.
                    let mut delay = SECOND / 2;
                    while closing.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
                        get(console, path)?;
                        delay = period;
                    }
                    anyhow::Ok(())
                });
                (open, poller)
            };
            let (page, pollers): (Vec<_>, Vec<_>) =
                FRAME.into_iter().chain([poll]).map(start).unzip();
            let figure = work();
            drop(page);
            pollers.into_iter().try_for_each(|poller| poller.join().expect("it does not panic"))?;
            figure
        })
    }

    fn cpu_percent(&self, length: Duration) -> Result<Figure> {
        let (before, started) = (self.server.process.cpu_time()?, Instant::now());
        thread::sleep(length);
        Ok((100.0 * (self.server.process.cpu_time()? - before).div_duration_f64(started.elapsed()))
            .into())
    }
}

fn get(console: SocketAddr, path: &str) -> Result<()> {
    // A page asks only for the history that it lacks.
    let after_ms = (SystemTime::UNIX_EPOCH.elapsed()? - SECOND).as_millis();
    let query = if path == FRAME[0].0 { format!("?after_ms={after_ms}") } else { String::new() };
    let (mut stream, mut response) = (TcpStream::connect(console)?, Vec::new());
    stream.write_all(format!("GET {path}{query} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.read_to_end(&mut response)?;
    ensure!(response.starts_with(b"HTTP/1.0 200"), "{path}: {}", response.escape_ascii());
    Ok(())
}
