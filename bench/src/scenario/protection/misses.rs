//! How many loads a miss or an expiry causes.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::crowd::{Application, Crowd, LOAD_TIME, ROW};
use super::{KINDS, at_most, start};
use crate::application::{HOUR, PREFIX, Style, cached_key};
use crate::bench::{Bench, STEADY_ROUNDS};
use crate::caller::{Answer, Caller};
use crate::reply::Expect;
use crate::report::{Figure, Row, Table};
use crate::scenario::pauses::milliseconds;
use crate::server::{Kind, Server};
use crate::target::{Baseline, Target};
use crate::workload::sweep;

const STAMPEDE: usize = 1000;
const READERS: usize = 50;

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    stampede(bench, table)?;
    end_of_life(bench, table)?;
    failing_loader(bench, table)?;
    jitter(bench, table)?;
    missing_row(bench, table)?;
    cold_start(bench, table)
}

fn stampede(bench: &Bench, table: &mut Table) -> Result<()> {
    for style in Style::ALL {
        let row = at_most(format!("Stampede of {STAMPEDE} by {}: loads", style.name()), 1.0);
        bench.measure(table, row, KINDS, STEADY_ROUNDS, |kind| {
            let server = start(bench, kind, style.option())?;
            let application = Application::new(style, &server);
            let asked = Barrier::new(STAMPEDE);
            Crowd::connect(&server, STAMPEDE, STAMPEDE)?
                .run(|_, caller| application.read_together(caller, &cached_key(0), &asked))?;
            Ok(application.all_served()?.loads.into())
        })?;
    }
    Ok(())
}

fn end_of_life(bench: &Bench, table: &mut Table) -> Result<()> {
    /// Its last tenth, the default `refresh-early`, is twice as long as a load.
    const LIFE: Duration = LOAD_TIME.saturating_mul(20);
    for connections in [READERS, 1] {
        let sharing = if connections == 1 { "one shared connection" } else { "a connection each" };
        let name = format!("Hot key expires under {READERS} readers by GET, {sharing}");
        let rows = [
            at_most(format!("{name}: loads"), 1.0),
            at_most(format!("{name}: readers that wait, besides one loader"), 0.0),
        ];
        bench.measure_together(table, rows, KINDS, STEADY_ROUNDS, |kind| {
            let server = start(bench, kind, Style::Plain.option())?;
            let application = Application { life: LIFE, ..Application::new(Style::Plain, &server) };
            let key = cached_key(0);
            application.read(&Caller::connect(&server)?, &key)?;
            application.all_served()?;
            let end = Instant::now() + LIFE + 2 * LOAD_TIME;
            Crowd::connect(&server, READERS, connections)?
                .run(|_, caller| application.read_until(caller, &key, end))?;
            let tally = application.all_served()?;
            ensure!(tally.loads > 0, "the value outlived its expiry");
            Ok([tally.loads, tally.slow_reads - 1].map(Figure::from))
        })?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Fate {
    Dies,
    Hangs,
    Releases,
}

fn failing_loader(bench: &Bench, table: &mut Table) -> Result<()> {
    for (verb, fate, style) in [
        ("dies", Fate::Dies, Style::Tokens),
        ("hangs", Fate::Hangs, Style::Tokens),
        ("releases", Fate::Releases, Style::Tokens),
        ("dies", Fate::Dies, Style::Plain),
        ("hangs", Fate::Hangs, Style::Plain),
    ] {
        let name = format!(
            "Loader {verb} with a lease of 1s, {READERS} readers by {}: loads (ms to the first)",
            style.name()
        );
        let kinds = if style == Style::Plain { KINDS } else { &[Kind::Levee] };
        bench.measure(table, at_most(name, 1.0), kinds, STEADY_ROUNDS, |kind| {
            let server = start(bench, kind, &format!("lease 1s wait 5s {}", style.option()))?;
            take_over(&server, style, fate)
        })?;
    }
    Ok(())
}

fn take_over(server: &Server, style: Style, fate: Fate) -> Result<Figure> {
    let (application, key) = (Application::new(style, server), cached_key(0));
    let (crowd, loader) = (Crowd::connect(server, READERS, READERS)?, Caller::connect(server)?);
    let lease = style.look(&loader, &key)?.lease()?;
    let (failed, loader) = thread::scope(|scope| {
        let readers = scope.spawn(|| crowd.run(|_, caller| application.read(caller, &key)));
        thread::sleep(LOAD_TIME / 2);
        let failed = Instant::now();
        if let (Fate::Releases, Some(token)) = (fate, &lease.token) {
            loader.expect(&format!("CACHE.RELEASE {key} {token}"), Answer::Integer(1))?;
        }
        let loader = Some(loader).filter(|_| !matches!(fate, Fate::Dies));
        readers.join().expect("a reader panicked").map(|()| (failed, loader))
    })?;
    if let (Some(loader), Style::Tokens) = (loader, style) {
        loader.expect(&lease.fill(&key, Some(ROW), HOUR), Answer::Integer(0))?;
    }
    let tally = application.all_served()?;
    let delay = tally.first_load.context("nobody loaded")?.saturating_duration_since(failed);
    Ok(Figure { value: tally.loads.into(), aside: Some(milliseconds(delay).value) })
}

fn jitter(bench: &Bench, table: &mut Table) -> Result<()> {
    const KEYS: u64 = 100_000;
    const SLICES: usize = 20;
    const LIFE_MS: i64 = HOUR.as_millis() as i64;
    const JITTER_MS: i64 = LIFE_MS / 10;
    let now_ms = || anyhow::Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64);
    let name = format!("Jitter, {KEYS} expiries: percent in the fullest twentieth (the emptiest)");
    // An even share is 5, and chance alone gives up to 5.3.
    bench.measure(table, at_most(name, 5.5), KINDS, STEADY_ROUNDS, |kind| {
        let server = start(bench, kind, "jitter 10%")?;
        // Servers read their clocks coarsely.
        let earliest = now_ms()? + LIFE_MS - JITTER_MS - 100;
        sweep(&server, &format!("SET {PREFIX}{{key}} {ROW} PX {LIFE_MS}"), Expect::OK, KEYS)?;
        let window = earliest..now_ms()? + LIFE_MS + 100;

        let mut slices = [0_u32; SLICES];
        let commands = (0..KEYS).map(|key| format!("PEXPIRETIME {}", cached_key(key)));
        for expiry in Caller::connect(&server)?.integers(commands)? {
            ensure!(window.contains(&expiry), "the expiry {expiry} is outside {window:?}");
            slices[((expiry - earliest) * SLICES as i64 / (window.end - earliest)) as usize] += 1;
        }
        slices.sort_unstable();
        let percent = |count| 100.0 * f64::from(count) / KEYS as f64;
        Ok(Figure { value: percent(slices[SLICES - 1]), aside: Some(percent(slices[0])) })
    })
}

fn missing_row(bench: &Bench, table: &mut Table) -> Result<()> {
    const SECONDS: u32 = 3;
    let row = at_most(format!("Missing row, {READERS} readers: loads per absent-ttl of 1s"), 1.0);
    bench.measure(table, row, KINDS, STEADY_ROUNDS, |kind| {
        let server = start(bench, kind, "absent-ttl 1s")?;
        let life = Duration::from_secs(1);
        let application =
            Application { row: None, life, ..Application::new(Style::Tokens, &server) };
        let end = Instant::now() + Duration::from_secs(SECONDS.into());
        Crowd::connect(&server, READERS, READERS)?
            .run(|_, caller| application.read_until(caller, &cached_key(0), end))?;
        let loads = application.all_served()?.loads;
        ensure!(loads > 1, "the absence outlived absent-ttl");
        Ok((f64::from(loads) / f64::from(SECONDS)).into())
    })
}

fn cold_start(bench: &Bench, table: &mut Table) -> Result<()> {
    let name = format!("Cold start of {STAMPEDE} keys with max-loads 16");
    let rows = [
        at_most(format!("{name}: most loads at once"), 16.0),
        Row::new(format!("{name}: told busy"), &[Target::at_least(1.0, Baseline::Absolute)]),
    ];
    bench.measure_together(table, rows, KINDS, STEADY_ROUNDS, |kind| {
        let server = start(bench, kind, "max-loads 16")?;
        let application = Application::new(Style::Tokens, &server);
        Crowd::connect(&server, STAMPEDE, STAMPEDE)?
            .run(|reader, caller| application.read(caller, &cached_key(reader)))?;
        let tally = application.tally.into_inner();
        ensure!(tally.loads + tally.busy == STAMPEDE as u32, "a reader found what nobody loaded");
        Ok([tally.most_loading, tally.busy].map(Figure::from))
    })
}
