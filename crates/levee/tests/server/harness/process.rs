//! What the kernel knows of a server, which the server cannot misreport.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit, test_kill_process};

use super::{Fields, KB};

#[derive(Clone, Copy)]
pub struct Process {
    pub id: u32,
}

impl Process {
    pub fn signal(self, signal: Signal) {
        kill_process(self.pid(), signal).expect("the process is running");
    }

    pub fn freeze(self) -> Frozen {
        self.signal(Signal::STOP);
        super::wait_until("it stops", || self.is_stopped());
        Frozen(self)
    }

    pub fn is_running(self) -> bool {
        test_kill_process(self.pid()).is_ok()
    }

    pub fn is_stopped(self) -> bool {
        let mut threads = fs::read_dir(format!("/proc/{}/task", self.id)).unwrap().flatten();
        threads
            .all(|it| fs::read_to_string(it.path().join("stat")).is_ok_and(|it| it.contains(") T")))
    }

    pub fn limit_open_files(self, limit: u64) {
        let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
        prlimit(Some(self.pid()), Resource::Nofile, limit).unwrap();
    }

    /// No file can then grow past this, as on a full disk.
    pub fn limit_file_bytes(self, limit: Option<u64>) {
        let limit = Rlimit { current: limit, maximum: None };
        prlimit(Some(self.pid()), Resource::Fsize, limit).unwrap();
    }

    pub fn resident_bytes(self) -> usize {
        self.memory_bytes("VmRSS")
    }

    pub fn peak_resident_bytes(self) -> usize {
        self.memory_bytes("VmHWM")
    }

    /// Writable memory that the process has asked for, whether or not it has touched it.
    pub fn reserved_bytes(self) -> usize {
        self.memory_bytes("VmData")
    }

    /// Watches the process for a second, and tells whether it was at work for much of that.
    pub fn is_spinning(self) -> bool {
        let before = self.cpu_ticks();
        thread::sleep(Duration::from_secs(1));
        self.cpu_ticks() - before > rustix::param::clock_ticks_per_second() / 5
    }

    /// The IPv4 ports on which this process, and not some other, is listening.
    pub fn tcp_ports(self) -> Vec<u16> {
        const LISTENING: &str = "0A";
        let open_files = self.open_files();
        let table = BufReader::new(File::open("/proc/net/tcp").unwrap());
        // Listeners come first, ahead of what may be thousands of connections.
        table
            .lines()
            .skip(1)
            .map(|row| row.unwrap().split_whitespace().map(String::from).collect::<Vec<_>>())
            .take_while(|row| row[3] == LISTENING)
            .filter(|row| open_files.contains(&format!("socket:[{}]", row[9]).into()))
            .map(|row| u16::from_str_radix(row[1].split_once(':').unwrap().1, 16).unwrap())
            .collect()
    }

    fn open_files(self) -> Vec<PathBuf> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.id)).into_iter().flatten();
        entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect()
    }

    fn memory_bytes(self, name: &str) -> usize {
        let status = Fields::new(self.read("status").lines(), ':');
        status[name].trim().trim_end_matches(" kB").parse::<usize>().unwrap() * KB
    }

    fn cpu_ticks(self) -> u64 {
        let stat = self.read("stat");
        let (_, after_name) = stat.rsplit_once(") ").unwrap();
        let user_and_system = after_name.split(' ').skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.id)).expect("the process is running")
    }

    fn pid(self) -> Pid {
        Pid::from_raw(self.id.try_into().unwrap()).unwrap()
    }
}

/// A process that is stopped until this is dropped.
pub struct Frozen(Process);

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.signal(Signal::CONT);
    }
}
