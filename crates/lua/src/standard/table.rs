//! The `table` library. As in Lua 5.1, it ignores metamethods.

use super::{add, return_number, sort};
use crate::output::Output;
use crate::{Cursor, Error, Lua, Result, Type};

pub fn install(lua: &mut Lua) {
    add(
        lua,
        &[
            (c"concat", concat),
            (c"foreach", for_each),
            (c"foreachi", for_each_item),
            (c"getn", |lua| return_number(lua, check_length(lua)?.into())),
            (c"maxn", largest_key),
            (c"insert", insert),
            (c"remove", remove),
            (c"setn", |lua| check_length(lua).and(Err(Error::message("'setn' is obsolete")))),
            (c"sort", sort::sort),
        ],
    );
}

/// The length of the table that is the first argument.
pub fn check_length(lua: &Lua) -> Result<i32> {
    lua.check_type(1, Type::Table)?;
    Ok(lua.len(1) as i32)
}

fn concat(lua: &mut Lua) -> Result<usize> {
    let separator = lua.optional_bytes(2)?.unwrap_or_default();
    let length = check_length(lua)?;
    let (first, last) = (lua.optional_int(3)?.unwrap_or(1), lua.optional_int(4)?.unwrap_or(length));
    let mut joined = Output::new(lua);
    for index in first..=last {
        lua.step();
        let found = lua.get_item(1, index).name();
        if !joined.write_value(lua, -1)? {
            return Err(Error::message(format!(
                "invalid value ({found}) at index {index} in table for 'concat'"
            )));
        }
        lua.pop(1);
        if index < last {
            joined.write(lua, separator)?;
        }
    }
    joined.finish(lua);
    Ok(1)
}

/// Pops a key and a value, and passes them to the second argument. It keeps a result other than nil.
fn visit(lua: &mut Lua) -> bool {
    lua.step();
    lua.push_copy(2);
    lua.insert(-3);
    lua.call(2, 1);
    let is_done = lua.type_of(-1) != Type::Nil;
    if !is_done {
        lua.pop(1);
    }
    is_done
}

fn for_each(lua: &mut Lua) -> Result<usize> {
    lua.check_type(1, Type::Table)?;
    lua.check_type(2, Type::Function)?;
    let mut cursor = Cursor::default();
    while lua.next(1, &mut cursor) {
        if visit(lua) {
            return Ok(1);
        }
    }
    Ok(0)
}

fn for_each_item(lua: &mut Lua) -> Result<usize> {
    let length = check_length(lua)?;
    lua.check_type(2, Type::Function)?;
    let is_done = (1..=length).any(|index| {
        lua.push_number(index.into());
        lua.get_item(1, index);
        visit(lua)
    });
    Ok(is_done.into())
}

fn largest_key(lua: &mut Lua) -> Result<usize> {
    lua.check_type(1, Type::Table)?;
    let (mut cursor, mut largest) = (Cursor::default(), 0.0_f64);
    while lua.next(1, &mut cursor) {
        if lua.type_of(-2) == Type::Number {
            largest = largest.max(lua.to_number(-2).unwrap_or_default());
        }
        lua.pop(2);
        lua.step();
    }
    return_number(lua, largest)
}

fn move_item(lua: &mut Lua, from: i32, to: i32) {
    lua.step();
    lua.get_item(1, from);
    lua.set_item(1, to);
}

fn insert(lua: &mut Lua) -> Result<usize> {
    let end = check_length(lua)? + 1;
    let position = match lua.argument_count() {
        2 => end,
        3 => lua.check_int(2)?,
        _ => return Err(Error::message("wrong number of arguments to 'insert'")),
    };
    for index in (position..end).rev() {
        move_item(lua, index, index + 1);
    }
    lua.push_copy(-1);
    lua.set_item(1, position);
    Ok(0)
}

fn remove(lua: &mut Lua) -> Result<usize> {
    let length = check_length(lua)?;
    let position = lua.optional_int(2)?.unwrap_or(length);
    if !(1..=length).contains(&position) {
        return Ok(0);
    }
    lua.get_item(1, position);
    for index in position..length {
        move_item(lua, index + 1, index);
    }
    lua.push_nil();
    lua.set_item(1, length);
    Ok(1)
}
