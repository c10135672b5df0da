//! Seeded values of every type, built as commands would build them.

use std::num::NonZeroU16;

use fastrand::Rng;
use levee_rdb::Limits;
use levee_store::types::bloom::{Bloom, Item, Spec};
use levee_store::types::hash::{Hash, MAX_EXPIRY_MS, OldExpiry};
use levee_store::types::list::{End, List, ListpackLimit};
use levee_store::types::set::{self, Set};
use levee_store::types::sorted_set::SortedSet;
use levee_store::types::stream::{Id, NodeLimits, Progress, Stream};
use levee_store::{Body, NewValue, PackLimits};

pub struct Samples {
    pub rng: Rng,
    /// The most elements in a collection, and about a fiftieth of the bytes in the longest of them.
    pub scale: usize,
}

impl Samples {
    pub fn limits(&mut self) -> Limits {
        let max_elements = self.pick([0, 4, 128, 512, 100_000]);
        let pack = PackLimits { max_elements, max_element_bytes: self.pick([3, 64, 100_000]) };
        let set = set::Limits { max_integers: self.pick([0, 512]), texts: pack };
        Limits { hash: pack, list: ListpackLimit(self.pick([-2, -5, 3])), set, sorted_set: pack }
    }

    pub fn value<'b>(&mut self, buffer: &'b mut Vec<u8>) -> NewValue<'b> {
        let (limits, most) = (self.limits(), self.pick([3, 20, self.scale]).min(self.scale));
        let (count, only_integers) = (self.rng.usize(1..=most), self.rng.u8(..5) == 0);
        let texts = Vec::from_iter((0..count).map(|_| self.text(only_integers)));
        let value = match self.rng.u8(..13) {
            0 => {
                *buffer = texts.concat();
                Some(NewValue::string(buffer))
            }
            1 | 2 => self.list(&texts, limits).into_value(buffer),
            3 | 4 => {
                let mut set = Body::<Set>::default();
                set.insert(texts.iter().map(Vec::as_slice), limits.set);
                set.into_value(buffer)
            }
            5 | 6 => self.sorted_set(&texts, limits.sorted_set).into_value(buffer),
            7..=9 => self.hash(&texts, limits.hash).into_value(buffer),
            10 | 11 => Body::Large(Box::new(self.stream(&texts))).into_value(buffer),
            _ => Body::Large(Box::new(self.bloom(count))).into_value(buffer),
        };
        value.unwrap()
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn integer(&mut self) -> i64 {
        let shift = self.rng.u32(..64);
        self.pick([self.rng.clone().i64(..) >> shift, i64::MAX >> shift, i64::MIN >> shift])
    }

    fn text(&mut self, is_integer: bool) -> Vec<u8> {
        let len = match self.rng.u8(..100) {
            kind if is_integer || kind < 30 => return self.integer().to_string().into(),
            0..96 => self.rng.usize(..12),
            96..99 => self.rng.usize(60..130),
            _ => self.rng.usize(..50 * self.scale),
        };
        let alphabet = self.pick([b'0'..=b'1', 0..=u8::MAX]);
        (0..len).map(|_| self.rng.u8(alphabet.clone())).collect()
    }

    fn list(&mut self, texts: &[Vec<u8>], limits: Limits) -> Body<List> {
        let mut list = Body::<List>::default();
        texts.iter().for_each(|text| list.push(self.pick([End::Front, End::Back]), &text[..]));
        list.settle(limits.list);
        list
    }

    fn sorted_set(&mut self, texts: &[Vec<u8>], limits: PackLimits) -> Body<SortedSet> {
        let mut set = Body::<SortedSet>::default();
        for text in texts {
            let (whole, any) = (self.integer() as f64, f64::from_bits(self.rng.u64(..)));
            let score = self.pick([whole, whole / 100.0, any, 1.0, -0.0, f64::NEG_INFINITY]);
            set.insert(text, if score.is_nan() { f64::INFINITY } else { score }, limits);
        }
        set
    }

    fn hash(&mut self, texts: &[Vec<u8>], limits: PackLimits) -> Body<Hash> {
        let (mut hash, expires) = (Body::<Hash>::default(), self.rng.bool());
        for field in texts {
            hash.set(field, &self.text(false), OldExpiry::Keep, limits);
            if expires && self.rng.bool() {
                let any = self.rng.i64(1..MAX_EXPIRY_MS);
                hash.set_expiry(field, Some(self.pick([any, 1000, MAX_EXPIRY_MS])));
            }
        }
        hash
    }

    fn stream(&mut self, texts: &[Vec<u8>]) -> Stream {
        let (mut stream, mut names) = (Stream::default(), vec![self.text(false)]);
        let limits = NodeLimits { max_entries: self.pick([0, 3, 100]), max_bytes: 0 };
        for (now_ms, value) in (1..).zip(texts) {
            let last = stream.log.last_id;
            let later =
                Id { ms: last.ms + 1 + self.rng.u64(..1 << 40), sequence: self.rng.u64(..) };
            let id = self.pick([last.next().unwrap(), later]);
            stream.log.push(id, names.iter().map(|name| (&name[..], &value[..])), limits);
            let (group, consumer) = ([self.rng.u8(..3)], [self.rng.u8(b'0'..b'3')]);
            match self.rng.u8(..8) {
                0 => names = (0..self.rng.u8(1..4)).map(|_| self.text(false)).collect(),
                1 => _ = stream.log.delete(self.pick([last, id])),
                2 | 3 => _ = stream.create_group(&group, Progress::default()),
                _ => {
                    stream.edit_group(&group, |group, log| {
                        let owner = group.see_consumer(&consumer, now_ms);
                        group.deliver(log, Some(owner), now_ms).take(self.rng.usize(..4)).count()
                    });
                }
            }
        }
        stream
    }

    fn bloom(&mut self, count: usize) -> Bloom {
        let capacity = self.pick([2, 20 * self.scale as u64]);
        let spec = Spec { error_rate: 0.001, capacity, expansion: NonZeroU16::new(2) };
        let mut bloom = Bloom::new(spec, |_| true).unwrap();
        (0..count).for_each(|item| _ = bloom.insert(Item::of(&[item as u8]), |_| true).unwrap());
        bloom
    }
}
