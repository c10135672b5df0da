//! The latency monitor: a short history of whatever took `latency-monitor-threshold` or longer.

use std::collections::VecDeque;

/// How many spikes are kept of each event.
const MAX_SPIKES: usize = 160;

/// Something that clients may have had to wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    Command,
    /// A command in the `@fast` category.
    FastCommand,
    /// A step of removing expired keys in the background.
    ExpireCycle,
    /// Making room under `maxmemory`.
    EvictionCycle,
}

impl Event {
    const ALL: [Self; 4] =
        [Self::Command, Self::FastCommand, Self::ExpireCycle, Self::EvictionCycle];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::FastCommand => "fast-command",
            Self::ExpireCycle => "expire-cycle",
            Self::EvictionCycle => "eviction-cycle",
        }
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|event| event.name().as_bytes() == name)
    }
}

/// The longest that an event took during one second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Spike {
    pub(crate) unix_seconds: i64,
    pub(crate) duration_ms: i64,
}

#[derive(Default)]
pub(crate) struct History {
    /// Oldest first, and never empty.
    pub(crate) spikes: VecDeque<Spike>,
    /// Of all spikes, including those that have been dropped.
    pub(crate) longest_ms: i64,
}

impl History {
    pub(crate) fn latest(&self) -> Spike {
        *self.spikes.back().expect("a history begins with a spike")
    }

    pub(crate) fn durations_ms(&self) -> impl Iterator<Item = i64> {
        self.spikes.iter().map(|spike| spike.duration_ms)
    }
}

#[derive(Default)]
pub(crate) struct LatencyMonitor([Option<History>; Event::ALL.len()]);

impl LatencyMonitor {
    pub(crate) fn record(&mut self, event: Event, spike: Spike) {
        let History { spikes, longest_ms } = self.0[event as usize].get_or_insert_default();
        *longest_ms = spike.duration_ms.max(*longest_ms);
        if let Some(latest) = spikes.back_mut().filter(|it| it.unix_seconds == spike.unix_seconds) {
            latest.duration_ms = latest.duration_ms.max(spike.duration_ms);
            return;
        }
        if spikes.len() == MAX_SPIKES {
            spikes.pop_front();
        }
        spikes.push_back(spike);
    }

    pub(crate) fn history(&self, event: Event) -> Option<&History> {
        self.0[event as usize].as_ref()
    }

    /// The events that have had a spike.
    pub(crate) fn histories(&self) -> impl Iterator<Item = (Event, &History)> {
        Event::ALL.into_iter().filter_map(|event| Some((event, self.history(event)?)))
    }

    /// Drops the histories of the events that are `unwanted`, and returns how many there were.
    pub(crate) fn forget(&mut self, unwanted: impl Fn(Event) -> bool) -> usize {
        let events = Event::ALL.into_iter().filter(|&event| unwanted(event));
        events.filter_map(|event| self.0[event as usize].take()).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_spike_of_each_of_the_latest_seconds_is_kept() {
        let mut monitor = LatencyMonitor::default();
        for unix_seconds in 0..200 {
            for duration_ms in [1, 1000 - unix_seconds, 2] {
                monitor.record(Event::Command, Spike { unix_seconds, duration_ms });
            }
        }
        let history = monitor.history(Event::Command).unwrap();
        assert!(history.durations_ms().eq((801..=960).rev()));
        assert_eq!((history.latest().unix_seconds, history.longest_ms), (199, 1000));
    }
}
