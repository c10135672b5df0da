//! `MODULE`, by which clients find out that the `BF` commands are there.

use super::help::help;
use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[MODULE];

/// RedisBloom's name for itself, and the version whose `BF` commands these are.
pub(super) const BLOOM_NAME: &str = "bf";
const BLOOM_VERSION: u32 = 20_800;

const MODULE: Command = Command {
    name: "module",
    summary: "Describes the modules that are built in.",
    arity: AtLeast(2),
    subcommands: &[MODULE_LIST, help("module|help")],
    ..Command::DEFAULT
};

const MODULE_LIST: Command = Command {
    name: "module|list",
    summary: "Lists the modules whose commands are built in.",
    arity: Exactly(2),
    flags: Flags::of(&[Admin, NoScript]),
    tips: &[tips::ANY_ORDER],
    run: Handler::Server(list),
    ..Command::DEFAULT
};

fn list(_: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.array(1);
    out.map(4);
    out.field("name").bulk(BLOOM_NAME);
    out.field("ver").integer(BLOOM_VERSION);
    out.field("path").bulk("");
    out.field("args").array(0);
    Ok(())
}
