//! Making a filter, and describing one.

use std::num::NonZeroU16;

use levee_config::{Config, MAX_BLOOM_EXPANSION};
use levee_protocol::parse_i64;
use levee_store::Collection;
use levee_store::types::bloom::{Bloom, MIN_ERROR_RATE, Spec};

use super::{NOT_FOUND, find};
use crate::commands::prelude::*;
use crate::double;
use crate::persistence::Effects;

pub(in crate::commands) const COMMANDS: &[Command] = &[BF_RESERVE, BF_INFO, BF_CARD];

const EXISTS: CommandError = CommandError::Fixed("ERR item exists");
const BAD_ERROR_RATE: CommandError = CommandError::Fixed("ERR bad error rate");
const ERROR_RATE_OUT_OF_RANGE: CommandError = CommandError::Fixed("ERR (0 < error rate range < 1)");
const ERROR_RATE_TOO_LOW: CommandError = CommandError::Fixed("ERR error rate is below 1e-18");
const BAD_CAPACITY: CommandError = CommandError::Fixed("ERR bad capacity");
const NO_CAPACITY: CommandError = CommandError::Fixed("ERR (capacity should be larger than 0)");
const BAD_EXPANSION: CommandError = CommandError::Fixed("ERR bad expansion");
const CANNOT_EXPAND: CommandError = CommandError::Fixed("ERR Nonscaling filters cannot expand");
const UNKNOWN_FIGURE: CommandError = CommandError::Fixed("ERR Invalid information value");

/// What a request says about a new filter. The settings supply the rest.
#[derive(Default)]
pub(super) struct Wishes {
    pub(super) error_rate: Option<f64>,
    pub(super) capacity: Option<u64>,
    expansion: Option<u16>,
    is_non_scaling: bool,
}

impl Wishes {
    pub(super) fn read_error_rate(&mut self, args: &mut Args) -> Result {
        self.error_rate = match double::parse(args.bytes()?).ok_or(BAD_ERROR_RATE)? {
            ..=0.0 | 1.0.. => return Err(ERROR_RATE_OUT_OF_RANGE),
            ..MIN_ERROR_RATE => return Err(ERROR_RATE_TOO_LOW),
            rate => Some(rate),
        };
        Ok(())
    }

    pub(super) fn read_capacity(&mut self, args: &mut Args) -> Result {
        self.capacity = match parse_i64(args.bytes()?).ok_or(BAD_CAPACITY)? {
            ..=0 => return Err(NO_CAPACITY),
            capacity => Some(capacity.cast_unsigned()),
        };
        Ok(())
    }

    /// Reads one of the options that say how a filter grows.
    pub(super) fn read_scaling(&mut self, option: &[u8], args: &mut Args) -> Result {
        match option {
            b"NONSCALING" => self.is_non_scaling = true,
            b"EXPANSION" => {
                let times = parse_i64(args.bytes()?).and_then(|times| times.try_into().ok());
                let times = times.filter(|&times| times <= MAX_BLOOM_EXPANSION);
                self.expansion = Some(times.ok_or(BAD_EXPANSION)?);
            }
            _ => return Err(CommandError::Syntax),
        }
        if self.is_non_scaling && self.expansion > Some(0) { Err(CANNOT_EXPAND) } else { Ok(()) }
    }

    pub(super) fn create(&self, config: &Config, fits: impl Fn(usize) -> bool) -> Result<Bloom> {
        let expansion = self.expansion.unwrap_or(config.bf_expansion_factor);
        let spec = Spec {
            error_rate: self.error_rate.unwrap_or(config.bf_error_rate),
            capacity: self.capacity.unwrap_or(config.bf_initial_size),
            expansion: NonZeroU16::new(expansion).filter(|_| !self.is_non_scaling),
        };
        Ok(Bloom::new(spec, fits)?)
    }
}

/// Logs the making of a filter, with nothing left to the settings.
pub(super) fn log_creation(key: &[u8], spec: Spec, log: &mut Effects) {
    let mut reserve = log.command("BF.RESERVE");
    reserve.arg(key).arg(spec.error_rate.to_string()).number(spec.capacity);
    match spec.expansion {
        Some(times) => reserve.arg("EXPANSION").number(times.get()),
        None => reserve.arg("NONSCALING"),
    };
}

const BF_RESERVE: Command = Command {
    name: "bf.reserve",
    syntax: "key error-rate capacity [EXPANSION expansion] [NONSCALING]",
    summary: "Creates an empty Bloom filter.",
    arity: AtLeast(4),
    flags: Flags::of(&[Write, DenyOom]),
    keys: &[KeySpec::at(1, &[Changes, Insert])],
    run: Handler::Keys(reserve),
    ..Command::DEFAULT
};

fn reserve(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, config, mut wishes) = (args.key()?, db.config(), Wishes::default());
    wishes.read_error_rate(args)?;
    wishes.read_capacity(args)?;
    while let Some(option) = args.keyword() {
        wishes.read_scaling(&option, args)?;
    }
    let (fits, mut created) = (db.fits_alone(), None);
    db.edit(key, None, |body| {
        let bloom: &mut Bloom = body.large();
        if !bloom.is_spent() {
            return Err(EXISTS);
        }
        *bloom = wishes.create(config, fits)?;
        created = Some(bloom.spec());
        Ok(true)
    })?;
    db.log_as(|log| created.into_iter().for_each(|spec| log_creation(key.bytes, spec, log)));
    out.ok();
    Ok(())
}

const BF_INFO: Command = Command {
    name: "bf.info",
    syntax: "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]",
    summary: "Describes a Bloom filter.",
    arity: AtLeast(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(info),
    ..Command::DEFAULT
};

fn info(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    let (key, only) = (args.key()?, args.keyword());
    if !args.is_empty() {
        return Err(CommandError::WrongArity(BF_INFO.name));
    }
    let bloom = find(db, key)?.ok_or(NOT_FOUND)?;
    let figures = [
        ("CAPACITY", "Capacity", Some(bloom.capacity())),
        ("SIZE", "Size", Some(bloom.heap_bytes() as u64)),
        ("FILTERS", "Number of filters", Some(bloom.layer_count() as u64)),
        ("ITEMS", "Number of items inserted", Some(bloom.item_count())),
        ("EXPANSION", "Expansion rate", bloom.spec().expansion.map(|times| times.get().into())),
    ];
    let chosen = match only {
        None => &figures[..],
        Some(only) => {
            let position = figures.iter().position(|(option, ..)| *option.as_bytes() == *only);
            &figures[position.ok_or(UNKNOWN_FIGURE)?..][..1]
        }
    };

    // In RESP2, a figure that was asked for alone comes without its name.
    let is_named = chosen.len() > 1 || out.resp == levee_protocol::Resp::Three;
    if is_named {
        out.map(chosen.len())
    } else {
        out.array(1)
    }
    for &(_, name, figure) in chosen {
        if is_named {
            out.simple(name);
        }
        match figure {
            Some(figure) => out.integer(figure),
            None => out.null(),
        }
    }
    Ok(())
}

const BF_CARD: Command = Command {
    name: "bf.card",
    syntax: "key",
    summary: "Returns how many items a Bloom filter has taken as new.",
    arity: Exactly(2),
    flags: Flags::of(&[ReadOnly, Fast]),
    keys: &[KeySpec::at(1, &[Reads, Access])],
    run: Handler::Keys(card),
    ..Command::DEFAULT
};

fn card(db: &mut Keyspace, args: &mut Args, out: &mut Reply) -> Result {
    out.integer(find(db, args.key()?)?.map_or(0, Bloom::item_count));
    Ok(())
}
