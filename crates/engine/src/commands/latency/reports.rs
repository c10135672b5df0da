//! The latency monitor's spikes, for people to read.

use std::fmt::Write as _;

use levee_config::Config;

use crate::latency::{Event, History, LatencyMonitor, Spike};

const GRAPH_COLUMNS: usize = 80;
const GRAPH_ROWS: usize = 4;

/// The top of a bar, by how much of its row it fills.
const TOPS: &[u8] = b"_o#";

/// A bar for each spike, with its age written downwards below it.
pub(super) fn graph(event: Event, history: &History, now_seconds: i64) -> String {
    let low_ms = history.durations_ms().min().unwrap_or(0);
    let high_ms = history.durations_ms().max().unwrap_or(0);
    let column = |spike: &Spike| {
        let levels = GRAPH_ROWS * TOPS.len();
        let level = (spike.duration_ms - low_ms) * levels as i64 / (high_ms - low_ms).max(1);
        let level = (level as usize).min(levels - 1);
        let bar = format!("{}{}", TOPS[level % TOPS.len()] as char, "|".repeat(level / TOPS.len()));
        format!("{bar:>GRAPH_ROWS$} {}", age(spike, now_seconds)).into_bytes()
    };
    let columns: Vec<_> = history.spikes.iter().map(column).collect();
    let panels: Vec<_> = columns.chunks(GRAPH_COLUMNS).map(side_by_side).collect();
    format!(
        "{} - high {high_ms} ms, low {low_ms} ms (all time high {} ms)\n{}\n{}",
        event.name(),
        history.longest_ms,
        "-".repeat(GRAPH_COLUMNS),
        panels.join("\n"),
    )
}

fn side_by_side(columns: &[Vec<u8>]) -> String {
    let mut text = String::new();
    for row in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
        text.extend(columns.iter().map(|column| column.get(row).map_or(' ', |&it| it as char)));
        text.push('\n');
    }
    text
}

fn age(spike: &Spike, now_seconds: i64) -> String {
    match (now_seconds - spike.unix_seconds).max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A paragraph for each event that has had spikes.
pub(super) fn diagnosis(monitor: &LatencyMonitor, config: &Config, now_seconds: i64) -> String {
    let mut report = String::new();
    for (event, history) in monitor.histories() {
        let (name, count, longest_ms) = (event.name(), history.spikes.len(), history.longest_ms);
        let mean_ms = history.durations_ms().sum::<i64>() / count as i64;
        let (age, advice) = (age(&history.latest(), now_seconds), advice(event));
        _ = writeln!(
            report,
            "{name}: spikes {count}, mean {mean_ms} ms, longest {longest_ms} ms, latest {age} ago.\n\
             {advice}\n"
        );
    }
    match config.latency_monitor_threshold {
        0 => report += "The monitor is off. Set latency-monitor-threshold to turn it on.\n",
        ms if report.is_empty() => _ = writeln!(report, "Nothing has taken {ms} ms or longer."),
        ms => {
            _ = writeln!(report, "A spike is a second in which something took {ms} ms or longer.")
        }
    }
    report
}

fn advice(event: Event) -> &'static str {
    match event {
        Event::Command => {
            "SLOWLOG GET shows which commands. Look for long scripts, for KEYS, and for commands \
             that go through the whole of a large collection."
        }
        Event::FastCommand => {
            "These take time only in proportion to the request. Unless requests are very large, \
             the machine is short of processors or is swapping."
        }
        Event::ExpireCycle => {
            "Keys expire in short steps, so the machine is probably short of processors or is \
             swapping."
        }
        Event::EvictionCycle => {
            "A large write had to wait for many small keys to be evicted. Raise maxmemory, or \
             store smaller values."
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_has_a_bar_and_an_age_for_each_spike() {
        let mut monitor = LatencyMonitor::default();
        for (unix_seconds, duration_ms) in [(0, 20), (7000, 1100), (7188, 1300), (7200, 1000)] {
            monitor.record(Event::Command, Spike { unix_seconds, duration_ms });
        }
        let text = graph(Event::Command, monitor.history(Event::Command).unwrap(), 7200);
        let lines = Vec::from_iter(text.lines());
        assert_eq!(lines[0], "command - high 1300 ms, low 20 ms (all time high 1300 ms)");
        assert_eq!(lines[2..], [" o#_", " |||", " |||", "_|||", "    ", "2310", "hm2s", "  s "]);
    }
}
