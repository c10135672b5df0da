//! A connection to a database, through its maker's own command-line client.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::process::Process;

/// Selected after each request, since a client does not say where its output ends.
const END: &str = "end of output";

pub struct Sql {
    input: PipeWriter,
    output: BufReader<PipeReader>,
    _client: Process,
}

impl Sql {
    /// `client` must end at its first error.
    pub fn open(mut client: Command) -> Result<Self> {
        let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        client.stdin(stdin).stdout(stdout.try_clone()?).stderr(stdout);
        Ok(Self { input, output: BufReader::new(output), _client: Process::spawn(&mut client)? })
    }

    /// Returns the last line that `statements` print, if any. A client's warnings come before it.
    pub fn run(&mut self, statements: &str) -> Result<String> {
        self.send(statements)?;
        self.receive().with_context(|| format!("{statements:.60}"))
    }

    /// The number in the last column of the last row.
    pub fn count(&mut self, query: &str) -> Result<u32> {
        let line = self.run(query)?;
        let column = line.rsplit('\t').next().unwrap_or_default();
        column.parse().with_context(|| format!("{query:.60} gave {line:?}"))
    }

    pub fn send(&mut self, statements: &str) -> io::Result<()> {
        self.input.write_all(format!("{statements};\nSELECT '{END}';\n").as_bytes())
    }

    pub fn receive(&mut self) -> Result<String> {
        let mut lines = Vec::new();
        for line in (&mut self.output).lines() {
            match line? {
                line if line == END => return Ok(lines.pop().unwrap_or_default()),
                line => lines.push(line),
            }
        }
        bail!("the database's client ended:\n{}", lines.join("\n"))
    }
}
