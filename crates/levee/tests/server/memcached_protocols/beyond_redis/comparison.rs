//! The same random requests go to levee and to memcached, and must get the same replies.
//!
//! The two give out different CAS numbers, so each is replaced by its rank among those that its key
//! has had. Their clocks tick apart, so lifetimes are thousands of seconds and are rounded up.

use std::collections::HashMap;
use std::time::SystemTime;

use fastrand::Rng;

use super::wire::{Memcached, Packet, Wire, levee};
use crate::harness::seeds_or;

const STEPS: usize = 1500;

/// Each is also valid base 64.
const KEYS: [&str; 3] = ["YWFh", "YmJi", "Y2Nj"];
/// No number reaches 2^63, beyond which memcached sometimes says that it is not one.
const VALUES: [&str; 10] =
    ["", "0", "7", "99", "100", "12 ", "-1 ", "4000000000000000000", "text", "a\r\nb"];

/// In a request, these stand for the latest CAS seen on its key, and for the one before.
const LATEST: u64 = 777_000;
const EARLIER: u64 = 777_001;

/// Higher than any that a server gives out.
const UNKNOWN_CAS: u64 = 1 << 60;

/// One of the two servers.
struct Side {
    port: u16,
    text: Wire,
    binary: Wire,
    seen: HashMap<String, Vec<u64>>,
}

impl Side {
    fn new(port: u16) -> Self {
        Self { port, text: Wire::to(port), binary: Wire::to(port), seen: HashMap::new() }
    }

    fn cas(&self, key: &str, which: u64) -> u64 {
        let seen = self.seen.get(key).and_then(|it| it.iter().nth_back((which - LATEST) as usize));
        seen.copied().unwrap_or(UNKNOWN_CAS)
    }

    fn rank(&mut self, key: &str, cas: u64) -> u64 {
        if cas == 0 {
            return 0;
        }
        let seen = self.seen.entry(key.into()).or_default();
        if !seen.contains(&cas) {
            seen.push(cas);
        }
        1 + seen.iter().position(|&it| it == cas).unwrap() as u64
    }

    fn ask_text(&mut self, key: &str, request: &str) -> Vec<String> {
        let request = [LATEST, EARLIER].iter().fold(request.to_owned(), |request, &which| {
            request.replace(&which.to_string(), &self.cas(key, which).to_string())
        });
        self.text.text(&request).split("\r\n").map(|line| self.normalise(key, line)).collect()
    }

    fn normalise(&mut self, key: &str, line: &str) -> String {
        let words = Vec::from_iter(line.split(' '));
        let normal = |word: &&str| match (word.get(..1), word.get(1..).map(str::parse::<u64>)) {
            (Some("c"), Some(Ok(cas))) => format!("c{}", self.rank(key, cas)),
            (Some("t"), Some(Ok(seconds))) => format!("t{}", seconds.next_multiple_of(1000)),
            _ => word.to_string(),
        };
        match words[..] {
            ["VALUE", key, flags, len, cas] => {
                format!("VALUE {key} {flags} {len} {}", self.rank(key, cas.parse().unwrap()))
            }
            _ => Vec::from_iter(words.iter().map(normal)).join(" "),
        }
    }

    fn ask_binary(&mut self, mut request: Packet) -> (Vec<Packet>, bool) {
        if request.cas != 0 {
            request.cas = self.cas(&request.key, request.cas);
        }
        let (mut replies, is_open) = self.binary.binary(&request.encode());
        replies.iter_mut().for_each(|reply| reply.cas = self.rank(&request.key, reply.cas));
        if !is_open {
            self.binary = Wire::to(self.port);
        }
        (replies, is_open)
    }
}

#[derive(Debug)]
enum Request {
    Text(String),
    Binary(Packet),
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn exptime(rng: &mut Rng) -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    pick(rng, &[0, 0, 0, 1000, 2000, 2000, 2_592_000, 2_592_001, now + 2900, -1])
}

fn classic(rng: &mut Rng, key: &str) -> Request {
    let (value, time, other) = (pick(rng, &VALUES), exptime(rng), pick(rng, &KEYS));
    let item = format!("{key} {} {time} {}", pick(rng, &[0, 1, u32::MAX]), value.len());
    let end = pick(rng, &["\r\n", "\r\n", "\n", " noreply\r\n"]);
    Request::Text(match rng.u8(..40) {
        0..8 => format!("{} {key} {other}\r\n", pick(rng, &["get", "gets"])),
        8..11 => format!("{} {time} {key} {other}\r\n", pick(rng, &["gat", "gats"])),
        11..23 => {
            let verb = pick(rng, &["set", "set", "add", "replace", "append", "prepend"]);
            format!("{verb} {item}{end}{value}\r\n")
        }
        23..28 => {
            format!("cas {item} {}{end}{value}\r\n", pick(rng, &[LATEST, LATEST, EARLIER, 0]))
        }
        28..34 => {
            let delta = pick(rng, &[0, 1, 95, 1_u64 << 40]);
            format!("{} {key} {delta}{end}", pick(rng, &["incr", "decr"]))
        }
        34..37 => format!("touch {key} {time}{end}"),
        37..39 => format!("delete {key}{}{end}", pick(rng, &["", " 0"])),
        _ => format!("flush_all{}{end}", pick(rng, &["", " 0"])),
    })
}

fn meta(rng: &mut Rng, key: &str) -> Request {
    let (value, cas) = (pick(rng, &VALUES), pick(rng, &[LATEST, LATEST, EARLIER]));
    let time = pick(rng, &[0, 1000, 2000]);
    let (verb, flags) = match rng.u8(..10) {
        0..4 => ("mg", format!("c c f h s t u v N1000 R1500 T{time}")),
        4..7 => ("ms", format!("c C{cas} F9 I T{time} M{}", pick(rng, &["S", "E", "R", "A", "P"]))),
        7 => ("md", format!("C{cas} I I T{time}")),
        // There is no `T`, which memcached forgets whenever the number grows longer.
        _ => ("ma", format!("c t v C{cas} D95 J8 N1000 M{}", pick(rng, &["I", "+", "D", "-"]))),
    };
    let mut flags = Vec::from_iter(flags.split(' ').chain(["k", "q", "Otag"]));
    flags.retain(|_| rng.u8(..3) == 0);
    flags.dedup();
    rng.shuffle(&mut flags);
    let flags = flags.join(" ");
    Request::Text(match verb {
        "ms" => format!("ms {key} {} {flags}\r\n{value}\r\n", value.len()),
        _ => format!("{verb} {key} {flags}\r\n"),
    })
}

fn binary(rng: &mut Rng, key: &str) -> Request {
    let (value, time) = (pick(rng, &VALUES), (exptime(rng).max(0) as u32).to_be_bytes());
    let packet = match rng.u8(..40) {
        0..8 => Packet::new(pick(rng, &[0x00, 0x09, 0x0c, 0x0d]), &[], key, ""),
        8..12 => Packet::new(pick(rng, &[0x1c, 0x1d, 0x1e, 0x23, 0x24]), &time, key, ""),
        12..22 => {
            let extras = [rng.u32(..).to_be_bytes(), time].concat();
            Packet::new(pick(rng, &[0x01, 0x02, 0x03, 0x11, 0x12, 0x13]), &extras, key, value)
        }
        22..26 => Packet::new(pick(rng, &[0x0e, 0x0f, 0x19, 0x1a]), &[], key, value),
        26..33 => {
            let [delta, initial] =
                [(); 2].map(|()| pick(rng, &[0, 1, 95, 1_u64 << 40]).to_be_bytes());
            let extras = [&delta[..], &initial, &pick(rng, &[time, [0xff; 4]])].concat();
            Packet::new(pick(rng, &[0x05, 0x06, 0x15, 0x16]), &extras, key, "")
        }
        33..36 => Packet::new(pick(rng, &[0x04, 0x14]), &[], key, ""),
        36 => Packet::new(pick(rng, &[0x08, 0x18]), &vec![0; pick(rng, &[0, 4])], "", ""),
        // The last two do not exist. If they had a body, memcached would skip twice its length.
        37 => Packet::new(pick(rng, &[0x07, 0x0a, 0x17, 0x1b, 0x50]), &[], "", ""),
        _ => {
            // Parts that the command may not take.
            let opcode = pick(rng, &[0, 1, 4, 5, 7, 9, 0x0a, 0x0e, 0x11]);
            let (extras, long_key) = (vec![0; pick(rng, &[0, 4, 8, 20])], "k".repeat(251));
            Packet::new(opcode, &extras, pick(rng, &[key, "", &long_key]), value)
        }
    };
    let cas = pick(rng, &[0, 0, 0, LATEST, EARLIER]);
    Request::Binary(Packet { cas, opaque: rng.u32(..1000), ..packet })
}

/// `$` is a key, `#` is one that is too long, and `|` ends a line.
const MALFORMED: &str = "
    ; bogus ; GET $ ; get ; gets ; get # ; get $ # ; gat ; gat 1000 ; gat x $ ; gats 1000 # ;
    set ; set $ 0 0 ; set $ 0 0 1 noreply more|a ; set $ 0 0 1 other|a ; set # 0 0 1|a ;
    set $ x 0 1|a ; set $ -1 0 1|a ; set $ 0 x 1|a ; set $ 0 0 x|a ; set $ 0 0 -1|a ;
    set $ 0 0 2147483648|a ; set $ 0 0 1|abc ; set $ 0 0 3|a| ; set $ 0 0 1 noreply|abc ;
    set $ x 0 1 noreply|a ; set   $  +1  0  01|a ; cas $ 0 0 1|a ; cas $ 0 0 1 x|a ;
    append $ 0 0 1|abc ; incr $ ; incr $ x ; incr $ -1 ; incr $ 18446744073709551616 ; incr # 1 ;
    decr $ 1x ; decr $ 1 2 3 ; incr $ noreply ; touch $ ; touch $ x ; touch # 0 ; touch $ x noreply ;
    delete ; delete # ; delete $ 5 ; delete $ 0 0 ; delete $ 5 noreply ; delete $ 0 noreply x ;
    flush_all x ; flush_all x noreply ; flush_all 0 0 0 ; verbosity ; verbosity 0 ; verbosity x ;
    stats bogus ; shutdown ; mg ; mg # v ; mg $ v v ; mg $ ! ; mg $ Tx ; mg $ Nx ; mg $ Rx ;
    mg $ O123456789012345678901234567890123 ; mg $ b k v ; mg ! b ; mg $ Pa Lb v ; mx $ ;
    ms ; ms $ ; ms # 1|a ; ms $ x|a ; ms $ -1|a ; ms $ 1|abc ; ms $ 1 q|abc ; ms $ 1 !|a ;
    ms $ 1 Tx|a ; ms $ 1 Fx|a ; ms $ 1 Cx|a ; ms $ 1 MX|a ; ms $ 1 MSS|a ; ms $ 1 q q|a ;
    ms $ 1 b k|a ; ms ! 1 b|a ; md ; md # ; md $ ! ; md $ q q ; md $ Cx ; md $ b k ; md ! b ;
    ma ; ma # ; ma $ ! ; ma $ Dx ; ma $ Jx ; ma $ MX ; ma $ MII ; ma ! b ; me ; me # ; me none";

fn malformed(rng: &mut Rng, key: &str) -> Request {
    let line = pick(rng, &Vec::from_iter(MALFORMED.split(';'))).trim();
    let line = line.replace('$', key).replace('#', &"k".repeat(251)).replace('|', "\r\n");
    Request::Text(line + "\r\n")
}

fn pipeline(rng: &mut Rng, key: &str) -> Request {
    // Whether memcached pads a number depends on whether it has yet sent the replies before.
    let is_count = |text: &str| ["incr", "decr", "ma"].iter().any(|it| text.starts_with(it));
    let texts = (0..8).filter_map(|_| match pick(rng, &[classic, classic, meta])(rng, key) {
        Request::Text(text) if !is_count(&text) => Some(text),
        _ => None,
    });
    Request::Text(texts.collect())
}

fn compare(kinds: &[fn(&mut Rng, &str) -> Request]) {
    for seed in seeds_or(0..2) {
        let (memcached, (_levee, port)) = (Memcached::start(), levee(""));
        let (mut sides, mut rng) = ([port, memcached.port].map(Side::new), Rng::with_seed(seed));
        for _ in 0..STEPS {
            let key = pick(&mut rng, &KEYS);
            let request = pick(&mut rng, kinds)(&mut rng, key);
            // A difference in what is stored shows at once, and not at some later read.
            let look = format!("mg {key} u f t v\r\n");
            let [ours, theirs] = sides.each_mut().map(|side| {
                let reply = match &request {
                    Request::Text(text) => format!("{:?}", side.ask_text(key, text)),
                    Request::Binary(packet) => format!("{:?}", side.ask_binary(packet.clone())),
                };
                (reply, side.ask_text(key, &look))
            });
            assert_eq!(ours, theirs, "seed {seed}: {request:?}");
        }
    }
}

#[test]
fn text_commands_agree_with_memcached() {
    compare(&[classic]);
}

#[test]
fn meta_commands_agree_with_memcached() {
    compare(&[meta]);
}

#[test]
fn binary_commands_agree_with_memcached() {
    compare(&[binary]);
}

#[test]
fn malformed_requests_get_memcacheds_errors() {
    compare(&[malformed, malformed, classic]);
}

#[test]
fn the_three_protocols_share_their_items_as_in_memcached() {
    compare(&[classic, meta, binary, pipeline]);
}
