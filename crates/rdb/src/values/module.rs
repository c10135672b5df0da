//! What modules save: an id that spells a name and a version, and then items that each say what
//! they are. Bloom filters are saved as a module's values, so that other servers refuse them by name.
//!
//! A filter is its header, and then each run of blocks after the number at which it ends.

use std::io::{self, BufRead, Write};

use levee_store::Body;
use levee_store::types::bloom::{BadDump, Bloom, Header};

use super::Source;
use crate::error::{Problem, Result, ensure, unsupported};
use crate::format::tag;
use crate::input::Input;
use crate::output::Output;

/// Six bits of an id choose each of nine letters, and the last ten bits are the version.
const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const NAME_LEN: u32 = 9;
const VERSION_BITS: u32 = 10;

/// Version 0 of `levee-blm`.
const BLOOM_ID: u64 = 0x95eb_de7b_e6e5_9800;

/// What comes before each item.
const END: u64 = 0;
const SIGNED: u64 = 1;
const UNSIGNED: u64 = 2;
const FLOAT: u64 = 3;
const DOUBLE: u64 = 4;
const STRING: u64 = 5;

const BAD_FILTER: &str = "a damaged Bloom filter";

impl From<BadDump> for Problem {
    fn from(_: BadDump) -> Self {
        Self::Malformed(BAD_FILTER)
    }
}

fn name(id: u64) -> String {
    let letter = |place| LETTERS[(id >> (VERSION_BITS + 6 * place)) as usize % LETTERS.len()];
    (0..NAME_LEN).rev().map(letter).map(char::from).collect()
}

/// Passes over a module's data, and returns its name.
pub fn skip(input: &mut Input<impl BufRead>, scratch: &mut Vec<u8>) -> Result<String> {
    let id = input.length()?;
    loop {
        match input.length()? {
            END => return Ok(name(id)),
            SIGNED | UNSIGNED => _ = input.length()?,
            FLOAT => _ = input.array::<4>()?,
            DOUBLE => _ = input.array::<8>()?,
            STRING => input.string(scratch)?,
            _ => return Err(Problem::Malformed("a module's data of no known form")),
        }
    }
}

impl<R: BufRead> Source<'_, R> {
    pub fn module_value(&mut self, tag: u8) -> Result<Body<Bloom>> {
        match (tag, self.input.length()?) {
            (tag::MODULE, BLOOM_ID) => self.bloom().map(|bloom| Body::Large(Box::new(bloom))),
            (_, id) => Err(unsupported(format!("a value of the module type '{}'", name(id)))),
        }
    }

    fn bloom(&mut self) -> Result<Bloom> {
        self.expect_item(STRING)?;
        let header = Header::parse(self.string()?)?;
        // The filter is made only once all the bytes that it declares have come.
        let (mut runs, mut run_bytes) = (Vec::new(), 0);
        while run_bytes < header.run_bytes() {
            self.expect_item(UNSIGNED)?;
            let (_, run) = runs.push_mut((self.input.length()? as usize, Vec::new()));
            self.expect_item(STRING)?;
            self.input.string(run)?;
            ensure(!run.is_empty(), BAD_FILTER)?;
            run_bytes += run.len();
        }
        self.expect_item(END)?;
        let mut bloom = header.into_filter();
        runs.into_iter().try_for_each(|(end, run)| bloom.load_run(end, &run))?;
        Ok(bloom)
    }

    fn expect_item(&mut self, item: u64) -> Result<()> {
        ensure(self.input.length()? == item, BAD_FILTER)
    }
}

pub fn write_bloom(mut bloom: Bloom, out: &mut Output<impl Write>) -> io::Result<()> {
    out.begin(tag::MODULE)?;
    out.length(BLOOM_ID)?;
    out.length(STRING)?;
    out.string(&bloom.dump_header())?;
    let mut start = 0;
    while let Some((end, run)) = bloom.take_run(start) {
        out.length(UNSIGNED)?;
        out.count(end)?;
        out.length(STRING)?;
        out.string(&run)?;
        start = end;
    }
    out.length(END)
}
