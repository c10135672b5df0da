//! Readers race writers that update a row and then invalidate it.
//!
//! One thread takes every step, in an order drawn from a seed, so each server meets the same
//! schedules. For that no reader may wait: one that would is told `busy`, or gets nil, at once.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{KINDS, at_most, start};
use crate::application::{Found, HOUR, Lease, Purge, Style, TAG, cached_key, tagging};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::caller::Caller;
use crate::report::{Figure, Table};
use crate::server::Kind;

const SCHEDULES: u64 = 1000;
const READERS: usize = 3;
const WRITERS: usize = 2;
const READS_EACH: u32 = 2;

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    for style in Style::ALL {
        for purge in [None].into_iter().chain(Purge::ALL.map(Some)) {
            let name = format!(
                "Races of {} with {}, {SCHEDULES} schedules: old values left (current ones)",
                style.name(),
                purge.map_or("DEL", Purge::name),
            );
            bench.measure(table, at_most(name, 0.0), KINDS, STEADY_ROUNDS, |kind| {
                let server =
                    start(bench, kind, &format!("priority 10 wait 0ms {}", style.option()))?;
                let callers = (0..READERS + WRITERS).map(|_| Caller::connect(&server));
                let callers = callers.collect::<Result<_>>()?;
                Race { kind, style: style.on(kind), purge, callers }.run()
            })?;
        }
    }
    Ok(())
}

/// What a client will do next. It is done once it has no reads left.
enum Step {
    Look { reads_left: u32 },
    Load { reads_left: u32, lease: Lease },
    Fill { reads_left: u32, lease: Lease, version: u32 },
    Update,
    Invalidate,
}

struct Race {
    kind: Kind,
    style: Style,
    /// Without one, writers delete the key.
    purge: Option<Purge>,
    callers: Vec<Caller>,
}

impl Race {
    fn run(&self) -> Result<Figure> {
        let (mut old, mut current) = (0.0, 0.0);
        for seed in 0..SCHEDULES {
            let key = cached_key(seed);
            let version = self.schedule(&key, Rng::with_seed(seed))?;
            // Unlike `GET`, this takes no lease.
            match self.callers[0].call(&format!("GETRANGE {key} 0 -1"))?.text()?.as_str() {
                "" => {}
                cached if cached.parse::<u32>()? == version => current += 1.0,
                _ => old += 1.0,
            }
        }
        ensure!(current > 0.0, "nothing was ever left cached");
        Ok(Figure { value: old, aside: Some(current) })
    }

    /// Returns the row's last version.
    fn schedule(&self, key: &str, mut random: Rng) -> Result<u32> {
        let readers = (0..READERS).map(|_| Step::Look { reads_left: READS_EACH });
        let steps = readers.chain((0..WRITERS).map(|_| Step::Update));
        let (mut clients, mut row): (Vec<_>, _) = (self.callers.iter().zip(steps).collect(), 0);
        while !clients.is_empty() {
            let (caller, step) = clients.swap_remove(random.usize(..clients.len()));
            match self.take(step, caller, key, &mut row)? {
                Step::Look { reads_left: 0 } => {}
                next => clients.push((caller, next)),
            }
        }
        Ok(row)
    }

    fn take(&self, step: Step, caller: &Caller, key: &str, row: &mut u32) -> Result<Step> {
        Ok(match step {
            Step::Look { reads_left } => match self.style.look(caller, key)? {
                Found::Load(lease) => Step::Load { reads_left, lease },
                _ => Step::Look { reads_left: reads_left - 1 },
            },
            Step::Load { reads_left, lease } => Step::Fill { reads_left, lease, version: *row },
            Step::Fill { reads_left, lease, version } => {
                self.fill(caller, key, lease.fill(key, Some(&version.to_string()), HOUR))?;
                Step::Look { reads_left: reads_left - 1 }
            }
            Step::Update => {
                *row += 1;
                Step::Invalidate
            }
            Step::Invalidate => {
                match self.purge {
                    Some(purge) => purge.run(self.kind, caller)?,
                    None => drop(caller.call(&format!("DEL {key}"))?.integer()?),
                }
                Step::Look { reads_left: 0 }
            }
        })
    }

    fn fill(&self, caller: &Caller, key: &str, mut command: String) -> Result<()> {
        let tagged = self.purge == Some(Purge::Tag);
        if tagged && self.style == Style::Tokens {
            command += &format!(" TAGS {TAG}");
        }
        self.style.accepted(caller.call(&command)?)?;
        if tagged && self.style == Style::Plain {
            caller.call(&tagging(self.kind, key))?.integer()?;
        }
        Ok(())
    }
}
