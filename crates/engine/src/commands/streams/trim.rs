//! The options with which `XADD` and `XTRIM` remove old entries.

use levee_config::Config;
use levee_store::types::stream::{Threshold, Trim};

use super::ids;
use crate::commands::prelude::*;

const TWO_STRATEGIES: CommandError = CommandError::Fixed(
    "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
);
const NEGATIVE_MAXLEN: CommandError = CommandError::Fixed("ERR The MAXLEN argument must be >= 0.");
const NEGATIVE_LIMIT: CommandError = CommandError::Fixed("ERR The LIMIT argument must be >= 0.");
const LIMIT_WITHOUT_STRATEGY: CommandError = CommandError::Fixed(
    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
);
const LIMIT_WITHOUT_TILDE: CommandError =
    CommandError::Fixed("ERR syntax error, LIMIT cannot be used without the special ~ option");
const NO_STRATEGY: CommandError =
    CommandError::Fixed("ERR syntax error, XTRIM must be called with a trimming strategy");

pub(super) struct TrimOptions {
    /// Logs have forms that clients may not use.
    is_from_log: bool,
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
}

impl TrimOptions {
    #[inline]
    pub(super) fn new(db: &Keyspace) -> Self {
        Self { is_from_log: db.is_loading(), threshold: None, is_approximate: false, limit: None }
    }

    /// Reads what goes with `keyword`, and says whether that is one of these options.
    #[inline]
    pub(super) fn read(&mut self, keyword: &[u8], args: &mut Args) -> Result<bool> {
        let size = |args: &mut Args, error| usize::try_from(args.integer()?).map_err(|_| error);
        match keyword {
            // Redis 8's name for what every trim does: pending entries stay pending.
            b"KEEPREF" if self.is_from_log => {}
            b"DELREF" | b"ACKED" | b"IDMP" | b"IDMPAUTO" if self.is_from_log => {
                return Err(CommandError::unsupported_option(keyword));
            }
            _ if args.is_empty() => return Ok(false),
            b"MAXLEN" | b"MINID" if self.threshold.is_some() => return Err(TWO_STRATEGIES),
            b"MAXLEN" | b"MINID" => {
                if args.len() >= 2 && matches!(args.rest().get(0), Some(b"~" | b"=")) {
                    self.is_approximate = args.bytes()? == b"~";
                }
                self.threshold = Some(match keyword {
                    b"MAXLEN" => Threshold::MaxLen(size(args, NEGATIVE_MAXLEN)?),
                    _ => Threshold::MinId(ids::parse(args.bytes()?)?),
                });
            }
            b"LIMIT" => self.limit = Some(size(args, NEGATIVE_LIMIT)?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn optional(self, config: &Config) -> Result<Option<Trim>> {
        let whole_nodes_up_to = match (self.limit, self.is_approximate) {
            (Some(1..), _) if self.threshold.is_none() => return Err(LIMIT_WITHOUT_STRATEGY),
            // Redis leaves the limit in when it logs a trim as an exact one.
            (Some(_), false) if !self.is_from_log => return Err(LIMIT_WITHOUT_TILDE),
            (_, false) => None,
            (None, true) => Some(default_limit(config)),
            (Some(0), true) => Some(usize::MAX),
            (limit, true) => limit,
        };
        Ok(self.threshold.map(|threshold| Trim { threshold, whole_nodes_up_to }))
    }

    pub(super) fn required(self, config: &Config) -> Result<Trim> {
        if self.threshold.is_none() && self.limit == Some(0) {
            return Err(NO_STRATEGY);
        }
        self.optional(config)?.ok_or(NO_STRATEGY)
    }
}

/// A hundred nodes, within reason.
fn default_limit(config: &Config) -> usize {
    match config.stream_node_max_entries {
        0 => 10_000,
        entries => entries.min(10_000) * 100,
    }
}
