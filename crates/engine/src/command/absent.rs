//! The commands and categories of Redis and Valkey that levee does not have.
//!
//! Files written for those servers name them, mostly to forbid them. Knowing them is what lets
//! such a file load while a misspelt name is still refused.

const COMMANDS: &str = "
    clusterscan lolwut pfdebug pfselftest restore-asking trimslots
    client|capa client|import-source module|load module|loadex module|unload script|debug
    script|show
    cluster|cancelslotmigrations cluster|flushslot cluster|getslotmigrations cluster|migrateslots
    cluster|migration cluster|slot-stats cluster|syncslots
    commandlog commandlog|get commandlog|help commandlog|len commandlog|reset
    hotkeys hotkeys|get hotkeys|help hotkeys|reset hotkeys|start hotkeys|stop
    increx xackdel xcfgset xdelex xidmprecord xnack bf.debug
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset
    arnext arop arring arscan arseek arset
    vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim";

const CATEGORIES: &str = "array cms cuckoo json search tdigest timeseries topk";

/// How the commands of the modules that Redis bundles begin.
const MODULES: [&str; 7] = ["cf.", "cms.", "ft.", "json.", "tdigest.", "topk.", "ts."];

pub(crate) fn commands() -> impl Iterator<Item = &'static str> {
    COMMANDS.split_ascii_whitespace()
}

pub(crate) fn categories() -> impl Iterator<Item = &'static str> {
    CATEGORIES.split_ascii_whitespace()
}

/// `name` is in lower case.
pub(crate) fn is_of_a_module(name: &[u8]) -> bool {
    let mut ends = MODULES.iter().filter_map(|module| name.strip_prefix(module.as_bytes()));
    ends.any(|end| !end.is_empty() && end.iter().all(|&it| it.is_ascii_lowercase() || it == b'_'))
}
