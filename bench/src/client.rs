//! One blocking connection, for when the replies matter more than their rate.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};

use crate::reply::{Replies, Reply};
use crate::request::{Dialect, Operation, Request, Template};
use crate::server::{PATIENCE, Server};
use crate::socket::READ_BYTES;

pub struct Client {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Client {
    pub fn connect(server: &Server) -> Result<Self> {
        let stream = server.connect()?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, buffer: vec![0; READ_BYTES] })
    }

    /// Sends a short pipeline in one write, and returns its replies.
    pub fn exchange<'a>(
        &mut self,
        requests: impl IntoIterator<Item = Request<'a>>,
    ) -> Result<Vec<Reply>> {
        let (mut output, mut replies) = (Vec::new(), Replies::default());
        for request in requests {
            replies.expect(request.write(&mut output));
        }
        self.stream.write_all(&output)?;

        let mut received = Vec::with_capacity(replies.awaited());
        while replies.awaited() > 0 {
            let read = self.stream.read(&mut self.buffer).context("waiting for a reply")?;
            replies.feed(&self.buffer[..read], |reply| received.push(reply))?;
        }
        Ok(received)
    }

    pub fn key_count(&mut self) -> Result<u64> {
        let dbsize = Template::new(Operation::DbSize, Dialect::Resp);
        match self.exchange([dbsize.keyless()])?[..] {
            [Reply::Integer(count)] => Ok(count.try_into()?),
            _ => unreachable!("replies are checked against their requests"),
        }
    }

    pub fn expect_keys(&mut self, expected: u64) -> Result<()> {
        let held = self.key_count()?;
        ensure!(held == expected, "the server holds {held} keys instead of {expected}");
        Ok(())
    }
}
