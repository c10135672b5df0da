//! A connection that keeps what replies say, for when the next request depends on it.
//!
//! Threads may share one, as the requests of a Node.js program do: each writes without waiting for
//! the others' replies, and they read in the order in which they wrote.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::{Condvar, Mutex};

use crate::request::array;
use crate::server::{PATIENCE, Server};

/// Too short to leave a server holding large client buffers.
pub const BULK_PIPELINE: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Nil,
    Integer(i64),
    Text(String),
    Array(Vec<Answer>),
}

impl Answer {
    pub fn ok() -> Self {
        Self::Text("OK".into())
    }

    pub fn integer(self) -> Result<i64> {
        let Self::Integer(integer) = self else { bail!("expected an integer, but got {self:?}") };
        Ok(integer)
    }

    pub fn text(self) -> Result<String> {
        let Self::Text(text) = self else { bail!("expected text, but got {self:?}") };
        Ok(text)
    }

    pub fn items(self) -> Result<Vec<Self>> {
        let Self::Array(items) = self else { bail!("expected an array, but got {self:?}") };
        Ok(items)
    }

    pub fn tuple<const N: usize>(self) -> Result<[Self; N]> {
        self.items()?.try_into().or_else(|items| bail!("expected {N} items, but got {items:?}"))
    }

    fn read(input: &mut impl BufRead) -> Result<Self> {
        let mut line = String::new();
        input.read_line(&mut line).context("waiting for a reply")?;
        Ok(
            match line.trim_end().split_at_checked(1).context("the server closed the connection")? {
                ("$" | "*", "-1") => Self::Nil,
                (":", digits) => Self::Integer(digits.parse()?),
                ("+", text) => Self::Text(text.into()),
                ("$", digits) => {
                    let mut bytes = vec![0; digits.parse()?];
                    input.read_exact(&mut bytes)?;
                    input.read_exact(&mut [0; 2])?;
                    Self::Text(bytes.try_into()?)
                }
                ("*", digits) => {
                    let len: usize = digits.parse()?;
                    Self::Array((0..len).map(|_| Self::read(input)).collect::<Result<_>>()?)
                }
                _ => bail!("the server replied {line:?}"),
            },
        )
    }
}

pub struct Caller {
    /// With how many pipelines have been written.
    output: Mutex<(TcpStream, u64)>,
    /// With how many have been answered.
    input: Mutex<(BufReader<TcpStream>, u64)>,
    answered: Condvar,
}

/// A pipeline whose replies have not been read.
#[must_use]
pub struct Sent {
    turn: u64,
    commands: usize,
}

impl Caller {
    pub fn connect(server: &Server) -> Result<Self> {
        let stream = server.connect()?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let input = Mutex::new((BufReader::new(stream.try_clone()?), 0));
        Ok(Self { output: Mutex::new((stream, 0)), input, answered: Condvar::new() })
    }

    /// Runs a command, written as words.
    pub fn call(&self, command: &str) -> Result<Answer> {
        let answers = self.receive(self.send([command])?);
        Ok(answers.with_context(|| format!("{command:.60}"))?.remove(0))
    }

    pub fn expect(&self, command: &str, expected: Answer) -> Result<()> {
        let answer = self.call(command)?;
        ensure!(answer == expected, "{command:.60} gave {answer:?} instead of {expected:?}");
        Ok(())
    }

    /// Runs any number of commands that answer with integers.
    pub fn integers(&self, commands: impl Iterator<Item = String>) -> Result<Vec<i64>> {
        let mut answers = Vec::new();
        for pipeline in commands.collect::<Vec<_>>().chunks(BULK_PIPELINE) {
            answers.extend(self.receive(self.send(pipeline)?)?);
        }
        answers.into_iter().map(Answer::integer).collect()
    }

    /// Returns the digest that `EVALSHA` takes.
    pub fn load_script(&self, script: &str) -> Result<String> {
        self.receive(self.write(&array(&["SCRIPT", "LOAD", script]), 1)?)?.remove(0).text()
    }

    pub fn send(&self, commands: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Sent> {
        let render = |command: &str| array(&command.split_whitespace().collect::<Vec<_>>());
        let rendered: Vec<_> = commands.into_iter().map(|text| render(text.as_ref())).collect();
        self.write(&rendered.concat(), rendered.len())
    }

    pub fn receive(&self, sent: Sent) -> Result<Vec<Answer>> {
        let mut input = self.input.lock();
        self.answered.wait_while(&mut input, |(_, answered)| *answered < sent.turn);
        let answers = (0..sent.commands).map(|_| Answer::read(&mut input.0)).collect();
        input.1 += 1;
        self.answered.notify_all();
        answers
    }

    fn write(&self, bytes: &[u8], commands: usize) -> Result<Sent> {
        let (stream, written) = &mut *self.output.lock();
        stream.write_all(bytes)?;
        *written += 1;
        Ok(Sent { turn: *written - 1, commands })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_whole_and_an_error_or_a_part_fails() {
        let read = |wire: &str| Answer::read(&mut wire.as_bytes()).ok();
        let items =
            vec![Answer::ok(), Answer::Text("a\r\n".into()), Answer::Nil, Answer::Integer(-7)];
        assert_eq!(read("*4\r\n+OK\r\n$3\r\na\r\n\r\n$-1\r\n:-7\r\n"), Some(Answer::Array(items)));
        for wire in ["", "-ERR no\r\n", "$3\r\na", "*2\r\n:1\r\n"] {
            assert_eq!(read(wire), None, "{wire:?}");
        }
    }
}
