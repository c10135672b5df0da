//! What a server with no cluster answers. Clients probe with these commands.

use super::prelude::*;
use crate::command::Arity;

pub(super) const OF_CONNECTIONS: &[Command] = &[READONLY, READWRITE, ASKING];
pub(super) const OF_THE_SERVER: &[Command] = &[CLUSTER];

const NO_CLUSTER: CommandError =
    CommandError::Fixed("ERR This instance has cluster support disabled");

/// A command of a cluster. It is declared in full, so that ACLs and arities are checked first.
const fn refused(name: &'static str, syntax: &'static str, arity: Arity, flags: Flags) -> Command {
    Command {
        name,
        syntax,
        summary: "Fails, as cluster support is disabled.",
        arity,
        flags,
        run: Handler::Server(|_, _, _| Err(NO_CLUSTER)),
        ..Command::DEFAULT
    }
}

const fn varying(command: Command) -> Command {
    Command { tips: &[tips::VARIES], ..command }
}

const ANY_TIME: Flags = Flags::of(&[Loading, Stale]);
const ASKS: Flags = Flags::of(&[Stale]);
const INSPECTS: Flags = ASKS.and(Admin);
const CHANGES: Flags = INSPECTS.and(NoAsyncLoading);

const READONLY: Command = refused("readonly", "", Exactly(1), ANY_TIME.and(Fast));
const READWRITE: Command = refused("readwrite", "", Exactly(1), ANY_TIME.and(Fast));
const ASKING: Command = refused("asking", "", Exactly(1), Flags::of(&[Fast]));

const CLUSTER: Command = Command {
    name: "cluster",
    summary: "Fails, as cluster support is disabled.",
    arity: AtLeast(2),
    subcommands: &[
        refused("cluster|addslots", "slot ...", AtLeast(3), CHANGES),
        refused("cluster|addslotsrange", "<first last> ...", AtLeast(4), CHANGES),
        varying(refused("cluster|bumpepoch", "", Exactly(2), CHANGES)),
        varying(refused("cluster|count-failure-reports", "node", Exactly(3), INSPECTS)),
        refused("cluster|countkeysinslot", "slot", Exactly(3), ASKS),
        refused("cluster|delslots", "slot ...", AtLeast(3), CHANGES),
        refused("cluster|delslotsrange", "<first last> ...", AtLeast(4), CHANGES),
        refused("cluster|failover", "[FORCE | TAKEOVER]", AtLeast(2), CHANGES),
        refused("cluster|flushslots", "", Exactly(2), CHANGES),
        refused("cluster|forget", "node", Exactly(3), CHANGES),
        varying(refused("cluster|getkeysinslot", "slot count", Exactly(4), ASKS)),
        varying(refused("cluster|info", "", Exactly(2), ASKS)),
        refused("cluster|keyslot", "key", Exactly(3), ASKS),
        varying(refused("cluster|links", "", Exactly(2), ASKS)),
        refused("cluster|meet", "ip port [bus-port]", AtLeast(4), CHANGES),
        refused("cluster|myid", "", Exactly(2), ASKS),
        varying(refused("cluster|myshardid", "", Exactly(2), ASKS)),
        varying(refused("cluster|nodes", "", Exactly(2), ASKS)),
        varying(refused("cluster|replicas", "node", Exactly(3), INSPECTS)),
        refused("cluster|replicate", "node", Exactly(3), CHANGES),
        refused("cluster|reset", "[HARD | SOFT]", AtLeast(2), INSPECTS.and(NoScript)),
        refused("cluster|saveconfig", "", Exactly(2), CHANGES),
        refused("cluster|set-config-epoch", "epoch", Exactly(3), CHANGES),
        refused("cluster|setslot", "slot state [node]", AtLeast(4), CHANGES),
        varying(refused("cluster|shards", "", Exactly(2), ANY_TIME)),
        varying(refused("cluster|slaves", "node", Exactly(3), INSPECTS)),
        varying(refused("cluster|slots", "", Exactly(2), ANY_TIME)),
        refused("cluster|help", "", Exactly(2), ANY_TIME),
    ],
    ..Command::DEFAULT
};
