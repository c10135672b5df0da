//! Keyspace events: the name and class of each, and the channels that they go to.
//!
//! Invariant: a command's events are published together, before its keys are unlocked. So they come
//! in an order in which one thread could have run the commands, with no other message among them.

use std::ops::Range;

use levee_config::EventClass;
use smallvec::SmallVec;

use crate::pubsub::Topic;
use crate::worker::Worker;

/// A command whose events take more than this has them published in parts.
const MAX_GATHERED_BYTES: usize = 4 * 1024 * 1024;

/// The most that is kept between commands, for each of the buffers in [`Events`].
const MAX_SPARE_BYTES: usize = 16 * 1024;

macro_rules! events {
    ($($class:ident { $($event:ident = $name:literal,)+ })+) => {
        /// Something that has happened to a key.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Event {
            $($($event,)+)+
        }

        impl Event {
            fn class_and_name(self) -> (EventClass, &'static str) {
                match self {
                    $($(Self::$event => (EventClass::$class, $name),)+)+
                }
            }
        }
    };
}

events! {
    Generic {
        CopyTo = "copy_to",
        Del = "del",
        Expire = "expire",
        MoveFrom = "move_from",
        MoveTo = "move_to",
        Persist = "persist",
        RenameFrom = "rename_from",
        RenameTo = "rename_to",
        Restore = "restore",
    }
    String {
        Append = "append",
        IncrBy = "incrby",
        IncrByFloat = "incrbyfloat",
        PfAdd = "pfadd",
        Set = "set",
        SetBit = "setbit",
        SetRange = "setrange",
    }
    List {
        LInsert = "linsert",
        LPop = "lpop",
        LPush = "lpush",
        LRem = "lrem",
        LSet = "lset",
        LTrim = "ltrim",
        RPop = "rpop",
        RPush = "rpush",
        SortStore = "sortstore",
    }
    Set {
        SAdd = "sadd",
        SDiffStore = "sdiffstore",
        SInterStore = "sinterstore",
        SPop = "spop",
        SRem = "srem",
        SUnionStore = "sunionstore",
    }
    Hash {
        HDel = "hdel",
        HExpire = "hexpire",
        HExpired = "hexpired",
        HIncrBy = "hincrby",
        HIncrByFloat = "hincrbyfloat",
        HPersist = "hpersist",
        HSet = "hset",
    }
    SortedSet {
        GeoRadiusStore = "georadiusstore",
        GeoSearchStore = "geosearchstore",
        ZAdd = "zadd",
        ZDiffStore = "zdiffstore",
        ZIncr = "zincr",
        ZInterStore = "zinterstore",
        ZPopMax = "zpopmax",
        ZPopMin = "zpopmin",
        ZRangeStore = "zrangestore",
        ZRem = "zrem",
        ZRemRangeByLex = "zremrangebylex",
        ZRemRangeByRank = "zremrangebyrank",
        ZRemRangeByScore = "zremrangebyscore",
        ZUnionStore = "zunionstore",
    }
    Stream {
        XAdd = "xadd",
        XDel = "xdel",
        XGroupCreate = "xgroup-create",
        XGroupCreateConsumer = "xgroup-createconsumer",
        XGroupDelConsumer = "xgroup-delconsumer",
        XGroupDestroy = "xgroup-destroy",
        XGroupSetId = "xgroup-setid",
        XSetId = "xsetid",
        XTrim = "xtrim",
    }
    Expired { Expired = "expired", }
    Evicted { Evicted = "evicted", }
    Miss { KeyMiss = "keymiss", }
    New { New = "new", }
}

/// Events that have happened, in order.
#[derive(Default)]
pub(crate) struct Events {
    records: Vec<Record>,
    /// Their keys, end to end.
    keys: Vec<u8>,
}

struct Record {
    event: Event,
    db: usize,
    key: Range<usize>,
}

impl Worker<'_> {
    /// Gathers an event, if the settings ask for it. Its key must stay locked until
    /// [`publish_events`](Self::publish_events), which dropping a `Keyspace` calls.
    #[inline(always)]
    pub(crate) fn announce(&self, db: usize, key: &[u8], event: Event) {
        if self.publishes_events {
            self.gather_event(db, key, event);
        }
    }

    #[inline(always)]
    pub(crate) fn publish_events(&self) {
        if self.publishes_events {
            self.publish_gathered();
        }
    }

    #[cold]
    #[inline(never)]
    fn gather_event(&self, db: usize, key: &[u8], event: Event) {
        if !self.config().notify_keyspace_events.has(event.class_and_name().0) {
            return;
        }
        let gathered_bytes = {
            let Events { records, keys } = &mut *self.events.borrow_mut();
            records.push(Record { event, db, key: keys.len()..keys.len() + key.len() });
            keys.extend_from_slice(key);
            keys.len() + size_of_val(&records[..])
        };
        if gathered_bytes > MAX_GATHERED_BYTES {
            self.publish_gathered();
        }
    }

    #[cold]
    #[inline(never)]
    fn publish_gathered(&self) {
        let Events { records, keys } = &mut *self.events.borrow_mut();
        if records.is_empty() {
            return;
        }
        let wanted = self.config().notify_keyspace_events;
        let publish = self.engine.hub.publisher(&*self.engine.host);
        let mut channel = SmallVec::<[u8; 128]>::new();
        for Record { event, db, key } in records.drain(..) {
            let (key, name) = (&keys[key], event.class_and_name().1.as_bytes());
            for (class, prefix, subject, text) in [
                (EventClass::ByKey, b"__keyspace@", key, name),
                (EventClass::ByEvent, b"__keyevent@", name, key),
            ] {
                if wanted.has(class) {
                    channel.clear();
                    for part in [prefix, itoa::Buffer::new().format(db).as_bytes(), b"__:", subject]
                    {
                        channel.extend_from_slice(part);
                    }
                    publish(Topic::Channel, &channel, text);
                }
            }
        }
        keys.clear();
        keys.shrink_to(MAX_SPARE_BYTES);
        records.shrink_to(MAX_SPARE_BYTES / size_of::<Record>());
    }
}
