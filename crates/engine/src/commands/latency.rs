//! `LATENCY`: what has been slow.

mod reports;

use super::client::OPERATOR;
use super::help::help;
use super::prelude::*;
use crate::command::CommandTable;
use crate::command_stats::{self, Histogram};
use crate::latency::Event;

pub(super) const COMMANDS: &[Command] = &[LATENCY];

const LATENCY: Command = Command {
    name: "latency",
    summary: "Tells what has been slow.",
    arity: AtLeast(2),
    subcommands: &[
        LATENCY_LATEST,
        LATENCY_HISTORY,
        LATENCY_GRAPH,
        LATENCY_DOCTOR,
        LATENCY_RESET,
        LATENCY_HISTOGRAM,
        help("latency|help"),
    ],
    ..Command::DEFAULT
};

/// What the subcommands that only read have in common.
const REPORT: Command = Command {
    flags: OPERATOR,
    tips: &[tips::VARIES, tips::TO_ALL_NODES, tips::SPECIAL_REPLY],
    ..Command::DEFAULT
};

const LATENCY_LATEST: Command = Command {
    name: "latency|latest",
    summary: "Returns each event's name, when its latest spike was, its length, and the longest.",
    arity: Exactly(2),
    run: Handler::Server(latest),
    ..REPORT
};

fn latest(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let monitor = call.worker.engine.latency.lock();
    out.array(monitor.histories().count());
    for (event, history) in monitor.histories() {
        out.array(4);
        out.bulk(event.name());
        out.integer(history.latest().unix_seconds);
        out.integer(history.latest().duration_ms);
        out.integer(history.longest_ms);
    }
    Ok(())
}

const LATENCY_HISTORY: Command = Command {
    name: "latency|history",
    syntax: "event",
    summary: "Returns the Unix time and the milliseconds of each of an event's spikes.",
    arity: Exactly(3),
    run: Handler::Server(history),
    ..REPORT
};

fn history(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let monitor = call.worker.engine.latency.lock();
    let history = Event::named(args.bytes()?).and_then(|event| monitor.history(event));
    out.array(history.map_or(0, |history| history.spikes.len()));
    for spike in history.iter().flat_map(|history| &history.spikes) {
        out.array(2);
        out.integer(spike.unix_seconds);
        out.integer(spike.duration_ms);
    }
    Ok(())
}

const LATENCY_GRAPH: Command = Command {
    name: "latency|graph",
    syntax: "event",
    summary: "Draws an event's spikes as text.",
    arity: Exactly(3),
    run: Handler::Server(graph),
    ..REPORT
};

fn graph(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (monitor, name) = (call.worker.engine.latency.lock(), args.bytes()?);
    let (event, history) = Event::named(name)
        .and_then(|event| Some((event, monitor.history(event)?)))
        .ok_or_else(|| CommandError::quoting("No samples available for event '", name, "'"))?;
    out.verbatim(reports::graph(event, history, call.worker.now_ms() / 1000).as_bytes());
    Ok(())
}

const LATENCY_DOCTOR: Command = Command {
    name: "latency|doctor",
    summary: "Describes the spikes, and what to do about them.",
    arity: Exactly(2),
    run: Handler::Server(doctor),
    ..REPORT
};

fn doctor(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let (monitor, now_seconds) = (call.worker.engine.latency.lock(), call.worker.now_ms() / 1000);
    out.verbatim(reports::diagnosis(&monitor, call.worker.config(), now_seconds).as_bytes());
    Ok(())
}

const LATENCY_RESET: Command = Command {
    name: "latency|reset",
    syntax: "[event ...]",
    summary: "Forgets the spikes of these events or of all, and returns how many had any.",
    arity: AtLeast(2),
    flags: OPERATOR,
    tips: &[tips::TO_ALL_NODES, tips::SUM_REPLIES],
    run: Handler::Server(reset),
    ..Command::DEFAULT
};

fn reset(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (wants_all, names) = (args.is_empty(), args.rest());
    let is_named = |event| wants_all || names.iter().any(|name| Event::named(name) == Some(event));
    out.integer(call.worker.engine.latency.lock().forget(is_named));
    Ok(())
}

const LATENCY_HISTOGRAM: Command = Command {
    name: "latency|histogram",
    syntax: "[command ...]",
    summary: "Returns how many calls of these commands, or of all, took up to each length of time.",
    arity: AtLeast(2),
    run: Handler::Server(histogram),
    ..REPORT
};

fn histogram(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let threads = &call.worker.engine.command_stats;
    let all: Vec<(&Command, Histogram)> = CommandTable::all()
        .enumerate()
        .filter_map(|(number, (_, it))| Some((it, command_stats::histogram(threads, number)?)))
        .collect();
    if args.is_empty() {
        write_histograms(|| all.iter(), out);
    } else {
        let (names, all) = (args.rest(), &all);
        let named = |name| all.iter().filter(move |(command, _)| stands_for(name, command));
        write_histograms(|| names.iter().flat_map(named), out);
    }
    Ok(())
}

/// The name of a command that has subcommands stands for them too.
fn stands_for(name: &[u8], command: &Command) -> bool {
    let names = [command.name, command.container_name()];
    names.iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
}

fn write_histograms<'a, I>(wanted: impl Fn() -> I, out: &mut Reply)
where
    I: Iterator<Item = &'a (&'a Command, Histogram)>,
{
    out.map(wanted().count());
    for (command, histogram) in wanted() {
        // One name may be given any number of times.
        if out.overflowed() {
            return;
        }
        let steps = histogram.cumulative();
        out.field(command.name).map(2);
        out.field("calls").integer(histogram.calls);
        out.field("histogram_usec").map(steps.len());
        for (bound_us, calls) in steps {
            out.integer(bound_us);
            out.integer(calls);
        }
    }
}
