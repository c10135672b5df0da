//! The last hour, a second at a time. It is kept whether or not anybody is looking.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use levee_engine::Handle;
use levee_engine::vitals::{Durations, Kind, State, Vitals};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::{self, MissedTickBehavior};

const PERIOD: Duration = Duration::from_secs(1);
const SPAN_MS: u64 = 3600 * 1000;

/// Percentiles cover this many periods, since few calls are timed in one.
const LATENCY_PERIODS: usize = 10;

/// An event loop that takes longer than this to report is held up by a command.
const REPORT_TIME: Duration = Duration::from_secs(1);

/// Counts are for each second since the point before.
#[derive(Clone, Serialize)]
pub(crate) struct Point {
    time_ms: u64,
    reads: f32,
    writes: f32,
    others: f32,
    hits: f32,
    misses: f32,
    evictions: f32,
    expirations: f32,
    loads: f32,
    loads_saved: f32,
    shed: f32,
    p50_us: Option<f32>,
    p99_us: Option<f32>,
    p999_us: Option<f32>,
    used_bytes: usize,
    max_bytes: u64,
}

#[derive(Default)]
pub(crate) struct History(Mutex<Record>);

#[derive(Default)]
struct Record {
    points: VecDeque<Point>,
    last: Option<(Instant, Vitals)>,
    /// The times of the calls in each of the latest periods.
    durations: VecDeque<Durations>,
}

impl History {
    pub(crate) async fn keep(&self, engine: &Handle) {
        let mut periods = time::interval(PERIOD);
        periods.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            periods.tick().await;
            let Some(vitals) = observe(engine).await else { return };
            let time_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as u64);
            self.0.lock().add(vitals, Instant::now(), time_ms);
        }
    }

    pub(crate) fn after(&self, time_ms: u64) -> Vec<Point> {
        let points = &self.0.lock().points;
        points.range(points.partition_point(|it| it.time_ms <= time_ms)..).cloned().collect()
    }

    /// The times of all calls until the latest point, in the order of [`Kind::ALL`].
    pub(crate) fn durations(&self) -> [Durations; Kind::ALL.len()] {
        self.0.lock().last.as_ref().map(|(_, it)| it.durations.clone()).unwrap_or_default()
    }
}

impl Record {
    fn add(&mut self, vitals: Vitals, now: Instant, time_ms: u64) {
        // What is replayed from a log is not traffic.
        let earlier = self.last.take().filter(|(_, it)| it.state != State::Loading);
        let (_, vitals) = self.last.insert((now, vitals));
        let Some((then, earlier)) = earlier else { return };

        let mut in_period = Durations::default();
        let pairs = vitals.durations.iter().zip(&earlier.durations);
        pairs.for_each(|(all, earlier)| in_period += &all.since(earlier));
        self.durations.truncate(LATENCY_PERIODS - 1);
        self.durations.push_front(in_period);
        let mut recent = Durations::default();
        self.durations.iter().for_each(|it| recent += it);
        let percentile_us = |percent| recent.percentile_ns(percent).map(|ns| ns as f32 / 1000.0);

        let (counts, seconds) = (vitals.counts - earlier.counts, (now - then).as_secs_f32());
        let rate = |count| count as f32 / seconds;
        // The clock may have been set back.
        while self.points.pop_back_if(|it| it.time_ms >= time_ms).is_some() {}
        while self.points.pop_front_if(|it| it.time_ms + SPAN_MS < time_ms).is_some() {}
        self.points.push_back(Point {
            time_ms,
            reads: rate(counts.reads),
            writes: rate(counts.writes),
            others: rate(counts.others),
            hits: rate(counts.hits),
            misses: rate(counts.misses),
            evictions: rate(counts.evictions),
            expirations: rate(counts.expirations),
            loads: rate(counts.loads),
            loads_saved: rate(counts.loads_saved),
            shed: rate(counts.shed),
            p50_us: percentile_us(50.0),
            p99_us: percentile_us(99.0),
            p999_us: percentile_us(99.9),
            used_bytes: vitals.used_bytes,
            max_bytes: vitals.max_bytes,
        });
    }
}

/// Those of every event loop together.
async fn observe(engine: &Handle) -> Option<Vitals> {
    let (sender, mut reports) = mpsc::unbounded_channel();
    for (thread, sender) in vec![sender; engine.threads()].into_iter().enumerate() {
        engine.observe(thread, move |vitals| _ = sender.send(vitals));
    }
    let mut sum = reports.recv().await?;
    while let Some(vitals) = reports.recv().await {
        sum = sum.with(vitals);
    }
    Some(sum)
}

/// The state that the server is in now, unless some event loop is held up.
pub(crate) async fn health(engine: &Handle) -> Option<State> {
    Some(time::timeout(REPORT_TIME, observe(engine)).await.ok()??.state)
}

#[cfg(test)]
mod tests {
    use levee_engine::vitals::Counts;

    use super::*;

    #[test]
    fn an_hour_of_rates_is_kept_in_order_through_resets_and_changes_of_the_clock() {
        let (history, start) = (History::default(), Instant::now());
        let add = |second: u64, clock_second: u64, reads| {
            let (counts, durations) = (Counts { reads, ..Counts::default() }, Default::default());
            let vitals =
                Vitals { state: State::Serving, used_bytes: 0, max_bytes: 0, counts, durations };
            history.0.lock().add(vitals, start + Duration::from_secs(second), clock_second * 1000);
        };
        let after = |second: u64| {
            Vec::from_iter(
                history.after(second * 1000).iter().map(|it| (it.time_ms / 1000, it.reads)),
            )
        };
        (0..=5000).for_each(|second| add(second, second, 7 * second));
        assert_eq!((after(0).len(), after(0)[0]), (3601, (1400, 7.0)));
        add(5001, 5001, 2);
        add(5005, 5005, 42);
        assert_eq!(after(4999), [(5000, 7.0), (5001, 0.0), (5005, 10.0)]);
        add(5006, 4999, 45);
        assert_eq!(after(4997), [(4998, 7.0), (4999, 3.0)]);
    }
}
