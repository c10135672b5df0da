//! The running totals that charts are drawn from. They are read without a command, so keeping a
//! history adds no client and changes no statistic.

use std::ops::{AddAssign, Sub};

use crate::cache::Tally;
use crate::command::{Command, CommandTable, Flag};
pub use crate::command_stats::Durations;
use crate::stats::Counter;
use crate::worker::{Access, Worker};

/// What one event loop has counted, and what it sees of the whole server.
pub struct Vitals {
    pub state: State,
    pub used_bytes: usize,
    pub max_bytes: u64,
    pub counts: Counts,
    /// In the order of [`Kind::ALL`].
    pub durations: [Durations; Kind::ALL.len()],
}

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Serving,
    /// A script has passed `busy-reply-threshold`.
    Busy,
    Loading,
}

/// What a request from an application does. Those about connections or the server have none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    /// Scripts, messages, and whatever else has keys.
    Other,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Other];

    fn of(command: &Command) -> Option<Self> {
        if command.has(Flag::Write) {
            Some(Self::Write)
        } else if command.has(Flag::ReadOnly) {
            Some(Self::Read)
        } else {
            (command.has(Flag::PubSub) || !command.keys.is_empty()).then_some(Self::Other)
        }
    }
}

macro_rules! counts {
    ($($field:ident),+) => {
        /// They only grow, unless the statistics are reset or a namespace is deleted.
        #[derive(Debug, Clone, Copy, Default)]
        pub struct Counts {
            $(pub $field: u64,)+
        }

        impl AddAssign for Counts {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)+
            }
        }

        /// The growth since an earlier reading. One that has fallen has none.
        impl Sub for Counts {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                Self { $($field: self.$field.saturating_sub(earlier.$field),)+ }
            }
        }
    };
}

counts!(reads, writes, others, hits, misses, evictions, expirations, loads, loads_saved, shed);

impl Vitals {
    pub(crate) fn of(worker: &Worker) -> Self {
        let (mut calls, mut durations) = ([0; 3], Kind::ALL.map(|_| Durations::default()));
        for (number, (_, command)) in CommandTable::all().enumerate() {
            if let Some(kind) = Kind::of(command) {
                calls[kind as usize] += worker.command_stats.commands[number].run.get();
                worker.command_stats.add_durations(number, &mut durations[kind as usize]);
            }
        }
        let tally = |tally| {
            let namespaces = worker.namespaces().with_none();
            namespaces.map(|it| it.tallies.of_thread(worker.number(), tally)).sum()
        };
        let [reads, writes, others] = calls;
        let counts = Counts {
            reads,
            writes,
            others,
            hits: worker.counters.get(Counter::Hits),
            misses: worker.counters.get(Counter::Misses),
            evictions: worker.counters.get(Counter::EvictedKeys),
            expirations: worker.counters.get(Counter::ExpiredKeys),
            loads: tally(Tally::Loads),
            loads_saved: tally(Tally::LoadsSaved),
            shed: tally(Tally::Shed),
        };
        let state = match worker.access {
            _ if worker.is_loading() => State::Loading,
            Access::ShutOut(_) => State::Busy,
            Access::Shared | Access::Alone => State::Serving,
        };
        let (used_bytes, max_bytes) = (worker.used_bytes(), worker.config().maxmemory);
        Self { state, used_bytes, max_bytes, counts, durations }
    }

    /// Those of two loops together.
    pub fn with(mut self, other: Self) -> Self {
        self.state = self.state.max(other.state);
        self.counts += other.counts;
        self.durations.iter_mut().zip(&other.durations).for_each(|(own, other)| *own += other);
        self
    }
}
