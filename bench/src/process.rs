//! Child processes, and what Linux can say about them.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone, Copy)]
pub struct Core(usize);

impl Core {
    /// The first and last of the cores that this process may use.
    pub fn two_allowed() -> Result<[Self; 2]> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(Self);
        let pair = cores.next().zip(cores.next_back());
        pair.map(Into::into).context("the benchmark needs two cores")
    }

    /// Confines the calling thread, and whatever it goes on to start, to this core.
    pub fn pin_caller(self) -> io::Result<()> {
        let mut set = CpuSet::new();
        set.set(self.0);
        Ok(sched_setaffinity(None, &set)?)
    }
}

/// Lets this process and its children open as many sockets as the system allows.
pub fn raise_file_limit() -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// A child that runs on one core, and ends when this is dropped or the benchmark dies.
pub struct Process(Child);

impl Process {
    #[expect(unsafe_code, reason = "only the child itself can ask to die with its parent")]
    pub fn spawn(command: &mut Command, core: Core) -> io::Result<Self> {
        let prepare = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            core.pin_caller()
        };
        // SAFETY: `prepare` makes two system calls. It neither allocates nor takes a lock, so it
        // may run between fork and exec.
        unsafe { command.pre_exec(prepare) }.spawn().map(Self)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    /// User and system time of all threads, past and present, to the nanosecond.
    #[expect(unsafe_code, reason = "rustix cannot read another process's CPU clock")]
    pub fn cpu_time(&self) -> Result<Duration> {
        let pid = self.id().try_into()?;
        let (mut clock, mut time) = (0, libc::timespec::default());
        // SAFETY: each call writes only through its pointer, which is to a local of the right type.
        let read = unsafe {
            libc::clock_getcpuclockid(pid, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        ensure!(read, "cannot read the CPU clock of process {pid}");
        Ok(Duration::new(time.tv_sec.try_into()?, time.tv_nsec.try_into()?))
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.status_bytes("VmRSS:")
    }

    /// The kernel's own high-water mark, which catches the peaks that sampling would miss.
    pub fn peak_resident_bytes(&self) -> Result<u64> {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let kilobytes = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))
            .with_context(|| format!("process {} reports no {field}", self.id()))?;
        Ok(kilobytes.trim().parse::<u64>()? * 1024)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if the child has gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
