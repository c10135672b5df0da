//! Readers on threads of their own, in front of a slow database that counts its loads.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::application::{Found, HOUR, Style};
use crate::caller::Caller;
use crate::server::Server;

pub const LOAD_TIME: Duration = Duration::from_millis(200);
pub const ROW: &str = "row";
/// Between one reader's requests.
const THINKING_TIME: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub loads: u32,
    pub first_load: Option<Instant>,
    loading: u32,
    pub most_loading: u32,
    pub busy: u32,
    /// Reads that took over half as long as a load, whoever did the loading.
    pub slow_reads: u32,
}

pub struct Application {
    pub style: Style,
    /// What the database has for every key.
    pub row: Option<&'static str>,
    pub life: Duration,
    pub tally: Mutex<Tally>,
}

impl Application {
    pub fn new(style: Style, server: &Server) -> Self {
        Self { style: style.on(server.kind), row: Some(ROW), life: HOUR, tally: Mutex::default() }
    }

    /// Reads `key` through the cache.
    pub fn read(&self, caller: &Caller, key: &str) -> Result<()> {
        let started = Instant::now();
        self.act_on(self.style.look(caller, key)?, caller, key)?;
        self.tally.lock().slow_reads += u32::from(started.elapsed() > LOAD_TIME / 2);
        Ok(())
    }

    /// The same, but no load begins until all who share `asked` have sent their requests.
    pub fn read_together(&self, caller: &Caller, key: &str, asked: &Barrier) -> Result<()> {
        let sent = caller.send([self.style.request(key)]);
        asked.wait();
        self.act_on(self.style.understand(caller.receive(sent?)?.remove(0))?, caller, key)
    }

    fn act_on(&self, found: Found, caller: &Caller, key: &str) -> Result<()> {
        match found {
            Found::Value(value) => ensure!(self.row == Some(&value), "{key} held {value}"),
            Found::Absent => ensure!(self.row.is_none(), "{key} was said to be absent"),
            Found::Busy => self.tally.lock().busy += 1,
            Found::Load(lease) => {
                self.load();
                let answer = caller.call(&lease.fill(key, self.row, self.life))?;
                ensure!(self.style.accepted(answer)?, "the fill of {key} was refused");
            }
        }
        Ok(())
    }

    pub fn read_until(&self, caller: &Caller, key: &str, end: Instant) -> Result<()> {
        while Instant::now() < end {
            self.read(caller, key)?;
            thread::sleep(THINKING_TIME);
        }
        Ok(())
    }

    /// What has happened since the last call, in which no reader may have been turned away.
    pub fn all_served(&self) -> Result<Tally> {
        let tally = std::mem::take(&mut *self.tally.lock());
        ensure!(tally.busy == 0, "{} readers were told busy", tally.busy);
        Ok(tally)
    }

    fn load(&self) {
        let mut tally = self.tally.lock();
        tally.first_load.get_or_insert_with(Instant::now);
        tally.loads += 1;
        tally.loading += 1;
        tally.most_loading = tally.most_loading.max(tally.loading);
        drop(tally);
        thread::sleep(LOAD_TIME);
        self.tally.lock().loading -= 1;
    }
}

pub struct Crowd {
    readers: usize,
    callers: Vec<Caller>,
}

impl Crowd {
    pub fn connect(server: &Server, readers: usize, connections: usize) -> Result<Self> {
        let connect = |_| {
            let caller = Caller::connect(server)?;
            // An answer shows that the server has accepted the connection.
            caller.call("PING")?.text()?;
            Ok(caller)
        };
        Ok(Self { readers, callers: (0..connections).map(connect).collect::<Result<_>>()? })
    }

    /// Starts every reader at once, with its number and its connection.
    pub fn run(&self, read: impl Fn(u64, &Caller) -> Result<()> + Sync) -> Result<()> {
        let (start, read) = (&Barrier::new(self.readers), &read);
        thread::scope(|scope| {
            let spawn = |(reader, caller)| {
                scope.spawn(move || {
                    start.wait();
                    read(reader, caller)
                })
            };
            let readers = (0..).zip(self.callers.iter().cycle()).take(self.readers);
            let threads: Vec<_> = readers.map(spawn).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("a reader panicked"))
        })
    }
}
