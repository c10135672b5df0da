//! Keyspace events: the name and class of each, and the channels that they go to.
//!
//! Invariant: an event is published while its key is locked, so subscribers hear of the changes to
//! a key in the order in which they were made.

use levee_config::EventClass;
use smallvec::SmallVec;

use crate::pubsub::Topic;
use crate::worker::Worker;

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

impl Worker<'_> {
    #[inline(always)]
    pub(crate) fn publishes_events(&self) -> bool {
        self.config().notify_keyspace_events.are_published()
    }

    /// Publishes an event, if the settings ask for it. The key must be locked.
    #[inline(always)]
    pub(crate) fn announce(&self, db: usize, key: &[u8], event: Event) {
        if self.publishes_events() {
            self.publish_event(db, key, event);
        }
    }

    #[cold]
    #[inline(never)]
    fn publish_event(&self, db: usize, key: &[u8], event: Event) {
        let (wanted, (class, name)) =
            (self.config().notify_keyspace_events, event.class_and_name());
        if !wanted.has(class) {
            return;
        }
        let publish = |prefix: &[u8], subject: &[u8], text: &[u8]| {
            let mut channel = SmallVec::<[u8; 128]>::from_slice(prefix);
            for part in [itoa::Buffer::new().format(db).as_bytes(), b"__:", subject] {
                channel.extend_from_slice(part);
            }
            self.engine.hub.publish(Topic::Channel, &channel, text, &*self.engine.host);
        };
        if wanted.has(EventClass::ByKey) {
            publish(b"__keyspace@", key, name.as_bytes());
        }
        if wanted.has(EventClass::ByEvent) {
            publish(b"__keyevent@", name.as_bytes(), key);
        }
    }
}
