//! Publishing to many subscribers.
//!
//! A message counts once a subscriber has received it. Every publisher sends one pipeline, and no
//! more is sent until every subscriber has all of those, so no server gains by putting off delivery.

use std::io::{Read, Write};
use std::iter;
use std::time::Instant;

use anyhow::{Result, ensure};
use mio::net::TcpStream;
use mio::{Events, Poll};

use super::speed::{self, CONNECTIONS};
use crate::bench::Bench;
use crate::load::{Load, Traffic};
use crate::reply::Expect;
use crate::report::{Figure, Table};
use crate::request::{Template, array, value};
use crate::server::{PATIENCE, Server, Setup};
use crate::socket::{READ_BYTES, drain, register, wait};
use crate::workload::SMALL_VALUE_BYTES;

const SUBSCRIBERS: usize = 100;
const CHANNEL: &str = "news";

pub fn run(bench: &Bench) -> Result<Table> {
    let mut table = speed::table(&format!(
        "An operation is a message of {SMALL_VALUE_BYTES} bytes that a subscriber has received. \
         {CONNECTIONS} connections publish to one channel."
    ));
    let name = format!("{SUBSCRIBERS} subscribers");
    let start = |kind| bench.start(kind, Setup::Unbounded);
    let turn = |server: &Server, traffic| turn(bench, server, traffic);
    speed::with_and_without_pipeline(bench, &name, 1.5, &mut table, start, turn)?;
    Ok(table)
}

fn turn(bench: &Bench, server: &Server, traffic: Traffic) -> Result<Figure> {
    // The last turn's subscribers may not all have been closed yet.
    let (channel, text) =
        (format!("{CHANNEL}:{:08x}", fastrand::u32(..)), value(SMALL_VALUE_BYTES));
    let publish = format!("PUBLISH {channel} {text}");
    let publish = Template::command(&publish, Expect::integer(SUBSCRIBERS as i64));
    let mut audience = Audience::subscribe(server, &channel, &text)?;
    let mut publishers = Load::connect(server, traffic)?;
    let mut round = || {
        let count = traffic.connections * traffic.pipeline;
        publishers.run(iter::repeat_n(publish.keyless(), count))?;
        audience.receive(count)?;
        Ok((count * SUBSCRIBERS) as u64)
    };
    speed::repeat_until(Instant::now() + bench.options.turn / speed::TURN_PER_WARM_UP, &mut round)?;
    speed::rate(server, || speed::repeat_until(Instant::now() + bench.options.turn, round))
}

/// Subscribers, who must each receive the same message over and over.
struct Audience {
    poll: Poll,
    events: Events,
    streams: Vec<TcpStream>,
    message_bytes: usize,
    /// The message, repeated often enough to compare any one read with.
    expected: Vec<u8>,
    buffer: Vec<u8>,
}

impl Audience {
    fn subscribe(server: &Server, channel: &str, text: &str) -> Result<Self> {
        let poll = Poll::new()?;
        let confirmation =
            format!("*3\r\n$9\r\nsubscribe\r\n${}\r\n{channel}\r\n:1\r\n", channel.len());
        let subscribe = |index| {
            let mut stream = server.connect()?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all(&array(&["SUBSCRIBE", channel]))?;
            let mut reply = vec![0; confirmation.len()];
            stream.read_exact(&mut reply)?;
            ensure!(reply == confirmation.as_bytes(), "SUBSCRIBE gave {}", reply.escape_ascii());
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            register(&poll, &mut stream, index)?;
            Ok(stream)
        };
        let streams = (0..SUBSCRIBERS).map(subscribe).collect::<Result<_>>()?;
        let message = array(&["message", channel, text]);
        Ok(Self {
            poll,
            events: Events::with_capacity(SUBSCRIBERS),
            streams,
            message_bytes: message.len(),
            expected: message.repeat(READ_BYTES / message.len() + 2),
            buffer: vec![0; READ_BYTES],
        })
    }

    /// Returns once each subscriber has received `count` more messages.
    fn receive(&mut self, count: usize) -> Result<()> {
        let (due_bytes, mut received_bytes) = (count * self.message_bytes, [0; SUBSCRIBERS]);
        while received_bytes.iter().any(|&bytes| bytes < due_bytes) {
            wait(&mut self.poll, &mut self.events, Some(PATIENCE))?;
            ensure!(!self.events.is_empty(), "no message came for {PATIENCE:?}");
            for index in self.events.iter().map(|event| event.token().0) {
                let received = &mut received_bytes[index];
                drain(&mut self.streams[index], &mut self.buffer, |bytes| {
                    ensure!(!bytes.is_empty(), "the server closed a subscriber");
                    let expected = &self.expected[*received % self.message_bytes..];
                    *received += bytes.len();
                    ensure!(expected.starts_with(bytes), "a subscriber got a wrong message");
                    ensure!(*received <= due_bytes, "a subscriber got too many messages");
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}
