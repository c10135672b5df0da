//! What the system knows about this process.

use std::time::Duration;
use std::{env, fs};

use levee_engine::Process;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::heap;

pub(crate) fn describe() -> Process {
    let system = rustix::system::uname();
    let os = [system.sysname(), system.release(), system.machine()].map(|it| it.to_string_lossy());
    let [heap_allocated_bytes, heap_active_bytes, heap_resident_bytes] = heap::totals();
    let [user_cpu, system_cpu] = cpu_times();
    Process {
        id: std::process::id(),
        os: os.join(" "),
        executable: env::current_exe().unwrap_or_default(),
        user_cpu,
        system_cpu,
        resident_bytes: resident_bytes().unwrap_or(0),
        heap_allocated_bytes,
        heap_active_bytes,
        heap_resident_bytes,
    }
}

/// Allows the process as many open files as it may have, and returns how many that is.
pub fn raise_open_file_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

fn resident_bytes() -> Option<usize> {
    let pages: usize =
        fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}

#[allow(unsafe_code)]
fn cpu_times() -> [Duration; 2] {
    // SAFETY: the struct is only integers, for which zero is valid, and the call only fills it in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    [duration(usage.ru_utime), duration(usage.ru_stime)]
}
