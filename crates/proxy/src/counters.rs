//! Statistics. Each thread writes to a row of its own, and a reader adds the rows up.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

#[derive(Debug, Clone, Copy)]
pub(crate) enum PoolStat {
    ClientEof,
    ClientErr,
    ClientConnections,
    ServerEjects,
    ForwardError,
    Fragments,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum ServerStat {
    Eof,
    Err,
    TimedOut,
    Connections,
    Requests,
    RequestBytes,
    Responses,
    ResponseBytes,
    InQueue,
    InQueueBytes,
    OutQueue,
    OutQueueBytes,
}

pub(crate) trait Stat: Copy {
    fn column(self) -> usize;
}

impl Stat for PoolStat {
    fn column(self) -> usize {
        self as usize
    }
}

impl Stat for ServerStat {
    fn column(self) -> usize {
        self as usize
    }
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct Row([AtomicI64; 16]);

#[derive(Debug)]
pub(crate) struct Counters<S>(Box<[Row]>, std::marker::PhantomData<S>);

impl<S: Stat> Counters<S> {
    pub(crate) fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| Row::default()).collect(), std::marker::PhantomData)
    }

    /// Only `worker` itself may call this.
    #[inline]
    pub(crate) fn add(&self, worker: usize, stat: S, amount: i64) {
        let cell = &self.0[worker].0[stat.column()];
        cell.store(cell.load(Relaxed) + amount, Relaxed);
    }

    pub(crate) fn total(&self, stat: S) -> i64 {
        self.0.iter().map(|row| row.0[stat.column()].load(Relaxed)).sum()
    }
}

/// What belongs to no pool. None of it changes with each request.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    /// To clients and to servers, since the start.
    pub(crate) connections: AtomicI64,
    /// In the large buffers of clients.
    pub(crate) buffered_bytes: AtomicI64,
    pub(crate) reloads: AtomicI64,
    pub(crate) failed_reloads: AtomicI64,
}
