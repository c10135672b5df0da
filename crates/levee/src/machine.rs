//! How much of the machine this process may use.

use std::num::NonZero;
use std::thread;

use levee_config::Machine;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// The cores and the memory, within any container's limits.
pub(crate) fn measure() -> Result<Machine, sysinfo::Error> {
    let mut system = System::new()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let container_bytes = sysinfo::get_current_pid().ok().and_then(|pid| {
        let only_us = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(only_us, false, ProcessRefreshKind::nothing());
        Some(system.process(pid)?.cgroup_limits()?.total_memory)
    });
    Ok(Machine {
        cores: thread::available_parallelism().map_or(1, NonZero::get),
        memory_bytes: system.total_memory().min(container_bytes.unwrap_or(u64::MAX)),
    })
}
