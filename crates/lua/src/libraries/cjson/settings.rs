//! The settings of `cjson`, and the functions that read and change them.
//!
//! Invariant: no script sees another's changes. Those to the shared library are dropped when the
//! run ends, and those to a copy from `cjson.new` are in a table that only its functions hold.

use std::ops::RangeInclusive;

use crate::text::until_nul;
use crate::{Error, Lua, Result, Slot, Type};

/// The significant digits of Lua's own number text.
pub(super) const FULL_PRECISION: i32 = 14;

#[derive(Clone, Copy)]
pub(super) enum Setting {
    SparseConvert,
    SparseRatio,
    SparseSafe,
    EncodeMaxDepth,
    DecodeMaxDepth,
    NumberPrecision,
    /// It has no effect, since no script could tell whether a buffer is kept.
    KeepBuffer,
    EncodeInvalidNumbers,
    DecodeInvalidNumbers,
}

const COUNT: usize = Setting::DecodeInvalidNumbers as usize + 1;

/// The values of a switch, which are the places of their names in [`SWITCH_NAMES`].
pub(super) const OFF: i32 = 0;
pub(super) const ON: i32 = 1;
const NULL: i32 = 2;

const SWITCH_NAMES: [&[u8]; 3] = [b"off", b"on", b"null"];

enum Values {
    /// The positions from [`OFF`] up to this one.
    Switch(i32),
    Integers(RangeInclusive<i32>),
}

impl Setting {
    fn default(self) -> i32 {
        match self {
            Self::SparseConvert | Self::EncodeInvalidNumbers => OFF,
            Self::KeepBuffer | Self::DecodeInvalidNumbers => ON,
            Self::SparseRatio => 2,
            Self::SparseSafe => 10,
            Self::EncodeMaxDepth | Self::DecodeMaxDepth => 1000,
            Self::NumberPrecision => FULL_PRECISION,
        }
    }

    fn values(self) -> Values {
        match self {
            Self::SparseConvert | Self::KeepBuffer | Self::DecodeInvalidNumbers => {
                Values::Switch(ON)
            }
            Self::EncodeInvalidNumbers => Values::Switch(NULL),
            Self::SparseRatio | Self::SparseSafe => Values::Integers(0..=i32::MAX),
            Self::EncodeMaxDepth | Self::DecodeMaxDepth => Values::Integers(1..=i32::MAX),
            Self::NumberPrecision => Values::Integers(1..=FULL_PRECISION),
        }
    }
}

/// The settings that have been changed.
#[derive(Clone, Copy, Default)]
pub(super) struct Settings([Option<i32>; COUNT]);

impl Settings {
    /// Those of the library that the running function belongs to.
    pub fn of_library(lua: &mut Lua) -> Self {
        lua.push_upvalue(1);
        let settings = if lua.type_of(-1) == Type::Table {
            Self(std::array::from_fn(|index| {
                lua.get_item(-1, index as i32 + 1);
                let value = lua.to_number(-1).map(|value| value as i32);
                lua.pop(1);
                value
            }))
        } else {
            *lua.run_state()
        };
        lua.pop(1);
        settings
    }

    pub fn get(&self, setting: Setting) -> i32 {
        self.0[setting as usize].unwrap_or(setting.default())
    }
}

fn store(lua: &mut Lua, setting: Setting, value: i32) {
    lua.push_upvalue(1);
    if lua.type_of(-1) == Type::Table {
        lua.push_number(value.into());
        lua.set_item(-2, setting as i32 + 1);
    } else {
        lua.run_state::<Settings>().0[setting as usize] = Some(value);
    }
    lua.pop(1);
}

pub(super) fn encode_sparse_array(lua: &mut Lua) -> Result<usize> {
    configure(lua, &[Setting::SparseConvert, Setting::SparseRatio, Setting::SparseSafe])
}

pub(super) fn encode_max_depth(lua: &mut Lua) -> Result<usize> {
    configure(lua, &[Setting::EncodeMaxDepth])
}

pub(super) fn decode_max_depth(lua: &mut Lua) -> Result<usize> {
    configure(lua, &[Setting::DecodeMaxDepth])
}

pub(super) fn encode_number_precision(lua: &mut Lua) -> Result<usize> {
    configure(lua, &[Setting::NumberPrecision])
}

pub(super) fn encode_keep_buffer(lua: &mut Lua) -> Result<usize> {
    configure(lua, &[Setting::KeepBuffer])
}

pub(super) fn encode_invalid_numbers(lua: &mut Lua) -> Result<usize> {
    configure(lua, &[Setting::EncodeInvalidNumbers])
}

pub(super) fn decode_invalid_numbers(lua: &mut Lua) -> Result<usize> {
    configure(lua, &[Setting::DecodeInvalidNumbers])
}

/// Changes each setting whose argument is not nil, and returns them all.
fn configure(lua: &mut Lua, settings: &[Setting]) -> Result<usize> {
    let most = settings.len() as Slot;
    if lua.argument_count() > most {
        return Err(Error::argument(most + 1, "found too many arguments"));
    }
    for (position, &setting) in (1..).zip(settings) {
        if !lua.is_absent(position) {
            let value = match setting.values() {
                Values::Switch(last) => check_switch(lua, position, last)?,
                Values::Integers(range) => check_integer(lua, position, range)?,
            };
            store(lua, setting, value);
        }
        match (setting.values(), Settings::of_library(lua).get(setting)) {
            (Values::Switch(_), NULL) => lua.push_bytes(SWITCH_NAMES[NULL as usize]),
            (Values::Switch(_), value) => lua.push_boolean(value == ON),
            (Values::Integers(_), value) => lua.push_number(value.into()),
        }
    }
    Ok(settings.len())
}

fn check_switch(lua: &mut Lua, position: Slot, last: i32) -> Result<i32> {
    if lua.type_of(position) == Type::Boolean {
        return Ok(lua.is_truthy(position).into());
    }
    let name = until_nul(lua.check_bytes(position)?);
    (OFF..=last).find(|&value| SWITCH_NAMES[value as usize] == name).ok_or_else(|| {
        Error::argument(position, format!("invalid option '{}'", String::from_utf8_lossy(name)))
    })
}

fn check_integer(lua: &Lua, position: Slot, range: RangeInclusive<i32>) -> Result<i32> {
    let value = lua.check_integer(position)? as i32;
    if !range.contains(&value) {
        let (min, max) = range.into_inner();
        // Redis blames the first argument, whichever it was.
        return Err(Error::argument(1, format!("expected integer between {min} and {max}")));
    }
    Ok(value)
}
