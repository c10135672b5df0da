//! The kinds of argument that a grammar can name.
//!
//! Invariant: no reply depends on the instant at which a request runs. A deadline has either long
//! passed or lies hours ahead, and no two lifetimes end within an hour of each other, so `GT` and
//! `LT` decide alike on both servers.

use fastrand::Rng;

/// Deadlines given as Unix times are no earlier than this. Every lifetime ends before it.
pub const FIXED_DEADLINES_FROM_SECONDS: i64 = 9_000_000_000;

const NOT_INTEGERS: &[&str] = &["", "x", "1.5", "+1", "01", "-0", " 1", "1 ", "1e3", "0x10"];
const BEYOND_INTEGERS: &[&str] = &["9223372036854775808", "-9223372036854775809"];
const EXTREME_INTEGERS: &[&str] = &[
    "9223372036854775807",
    "9223372036854775806",
    "-9223372036854775807",
    "-9223372036854775808",
    "2147483648",
    "-2147483649",
    "4294967296",
];
const FLOATS: &[&str] =
    &["0", "1", "-1", "0.5", "-0.25", "0.1", "10.50", "3.0e3", "1E-5", ".5", "5.", "+2", "-0"];
const ODD_FLOATS: &[&str] =
    &["", "x", " 1", "1 ", "1e", ".", "inf", "-inf", "nan", "1e30", "1e-30", "1e5000", "0x10"];

/// Lengths at which one server or the other changes how it stores a string.
const LENGTH_BOUNDARIES: &[usize] = &[44, 44, 44, 255, 255, 255, 14 * 1024, 64 * 1024];

const GLOB_PIECES: &[&str] = &[
    "*", "*", "*", "?", "a", "b", "k", ":", "1", "[ab]", "[^a]", "[a-k]", "[k-a]", "[]", "[\\]]",
    "\\*", "\\", "[", "]", "^", "-",
];

pub struct Arguments {
    pub rng: Rng,
    /// Few enough that commands keep meeting what others left.
    keys: Vec<Vec<u8>>,
    last_key: usize,
    lifetimes_drawn: i64,
}

impl Arguments {
    pub fn new(rng: Rng) -> Self {
        let short: [&[u8]; _] = [b"a", b"b", b"A", b"ab", b"k:1", b"[a]*", b"", b"\0\xff\r\n "];
        let long = [300, 70_000].map(|len| vec![b'k'; len]);
        let keys = short.into_iter().map(Vec::from).chain(long).collect();
        Self { rng, keys, last_key: 0, lifetimes_drawn: 0 }
    }

    pub fn keys(&self) -> &[Vec<u8>] {
        &self.keys
    }

    pub fn is_key(&self, arg: &[u8]) -> bool {
        self.keys.iter().any(|key| key == arg)
    }

    pub fn draw(&mut self, kind: &str) -> Vec<u8> {
        match kind {
            "key" => {
                self.last_key = self.rng.usize(..self.keys.len());
                self.draw("same-key")
            }
            "same-key" => self.keys[self.last_key].clone(),
            "value" => self.value(),
            "pattern" => (0..self.rng.usize(..5)).flat_map(|_| self.pick(GLOB_PIECES)).collect(),
            "name" => self.pick(&["web", "worker-1", "7.4.0", "", "two words", "a\nb", "é"]),
            "default-user" => "default".into(),
            // Never a number, so that it cannot be taken for a short lifetime.
            "junk" => self.pick(&["junk", "", "two words", "a\r\nb", "it's", &"long".repeat(50)]),
            "not-integer" => self.pick(&[NOT_INTEGERS, BEYOND_INTEGERS].concat()),

            "integer" => self.number(|this| this.between(-20, 20), EXTREME_INTEGERS),
            "index" => self.number(|this| this.between(-50, 50), EXTREME_INTEGERS),
            "offset" => self.number(
                |this| this.between(0, 60),
                &["-1", "255", "14334", "65536", "1048576", "4294967296", "9223372036854775807"],
            ),
            "float" if self.rng.u8(..5) == 0 => self.pick(ODD_FLOATS),
            "float" => self.pick(FLOATS),
            "db" => self.number(
                |this| this.pick(&["0", "0", "0", "1", "15"]),
                &["16", "-1", "2147483648", "9223372036854775807"],
            ),

            "seconds" => self.number(
                |this| this.lifetime(1),
                &["0", "-1", "9223372036854775", "9223372036854775807", "-9223372036854775808"],
            ),
            "millis" => self.number(
                |this| this.lifetime(1000),
                &["0", "-1", "9223372036854775807", "-9223372036854775808"],
            ),
            "unix-seconds" => self.number(
                |this| this.deadline(1, 2),
                &["0", "-1", "9223372036854775", "9223372036854776", "-9223372036854775808"],
            ),
            "unix-millis" => self.number(
                |this| this.deadline(1000, 1000),
                &["0", "-1", "9000000000000", "9223372036854775000", "-9223372036854775808"],
            ),
            // In the past, whether as seconds or as milliseconds.
            "long-ago" => self.pick(&["1", "1000000000"]),
            _ => panic!("no kind of argument is called {kind}"),
        }
    }

    /// Mostly a usual number, but sometimes one at an edge, or no number at all.
    pub fn number(&mut self, usual: fn(&mut Self) -> Vec<u8>, edges: &[&str]) -> Vec<u8> {
        match self.rng.u8(..16) {
            0 => self.draw("not-integer"),
            1 | 2 => self.pick(edges),
            _ => usual(self),
        }
    }

    fn value(&mut self) -> Vec<u8> {
        match self.rng.u8(..10) {
            0..3 => self.draw("integer"),
            3 => self.draw("float"),
            // A small alphabet gives `LCS` something to find.
            4..7 => (0..self.rng.usize(..24)).map(|_| self.rng.u8(b'a'..=b'd')).collect(),
            _ => {
                let boundary = *self.rng.choice(LENGTH_BOUNDARIES).unwrap();
                let spread = if self.rng.bool() { 1 } else { 32 };
                let mut value = vec![0; self.rng.usize(boundary - spread..=boundary + spread)];
                self.rng.fill(&mut value);
                value
            }
        }
    }

    fn lifetime(&mut self, units_per_second: i64) -> Vec<u8> {
        // An odd stride visits each of a million hours once, in no particular order.
        self.lifetimes_drawn += 1;
        let hours = 24 + self.lifetimes_drawn * 648_055 % (1 << 20);
        (hours * 3600 * units_per_second).to_string().into()
    }

    fn deadline(&mut self, units_per_second: i64, spread: i64) -> Vec<u8> {
        let first = FIXED_DEADLINES_FROM_SECONDS * units_per_second;
        self.between(first, first + spread)
    }

    pub fn between(&mut self, low: i64, high: i64) -> Vec<u8> {
        self.rng.i64(low..=high).to_string().into()
    }

    pub fn pick(&mut self, among: &[&str]) -> Vec<u8> {
        among[self.rng.usize(..among.len())].into()
    }
}
