//! The global functions.

use std::ffi::{CStr, CString};
use std::mem;

use super::{add, has_room_for_results, protected, return_bytes, return_nil, return_number};
use crate::output::Output;
use crate::raw::Reserved;
use crate::text::{is_space, until_nul};
use crate::{Error, Lua, Native, NumberText, Result, Slot, Type};

pub fn install(lua: &mut Lua) {
    add(
        lua,
        &[
            (c"assert", protected::assert),
            (c"collectgarbage", collect_garbage),
            (c"error", protected::error),
            (c"gcinfo", |lua| return_number(lua, (lua.heap_bytes() >> 10) as f64)),
            (c"getmetatable", get_metatable),
            (c"load", load),
            (c"loadstring", load_string),
            (c"next", next),
            (c"pcall", protected::pcall),
            (c"rawequal", raw_equal),
            (c"rawget", raw_get),
            (c"rawset", raw_set),
            (c"select", select),
            (c"setmetatable", set_metatable),
            (c"tonumber", to_number),
            (c"tostring", to_string),
            (c"type", type_name),
            (c"unpack", unpack),
            (c"xpcall", protected::xpcall),
        ],
    );
    let loops: [(&CStr, Native, Native); 2] =
        [(c"pairs", pairs, next), (c"ipairs", ipairs, next_item)];
    for (name, function, iterator) in loops {
        lua.push_function(name, iterator);
        lua.push_closure(name, function, 1);
        lua.set_field(-2, name);
    }
    lua.push_bytes(b"Lua 5.1");
    lua.set_field(-2, c"_VERSION");
}

/// What a script has told the collector, which keeps its own pace because all scripts share it.
struct CollectorSettings {
    pause: i32,
    step_multiplier: i32,
}

impl Default for CollectorSettings {
    fn default() -> Self {
        Self { pause: 200, step_multiplier: 200 }
    }
}

fn collect_garbage(lua: &mut Lua) -> Result<usize> {
    let option = lua.optional_bytes(1)?.map_or(&b"collect"[..], until_nul);
    let amount = lua.optional_int(2)?.unwrap_or(0);
    let result = match option {
        b"stop" | b"restart" => 0,
        b"collect" => {
            lua.collect_garbage();
            0
        }
        b"count" => return return_number(lua, lua.heap_bytes() as f64 / 1024.0),
        b"step" => {
            let kilobytes = u16::try_from(amount).unwrap_or(u16::MAX);
            let ended = lua.collect_some_garbage(kilobytes);
            lua.step_over(usize::from(kilobytes) << 10);
            lua.push_boolean(ended);
            return Ok(1);
        }
        b"setpause" => mem::replace(&mut lua.run_state::<CollectorSettings>().pause, amount),
        b"setstepmul" => {
            mem::replace(&mut lua.run_state::<CollectorSettings>().step_multiplier, amount)
        }
        other => {
            return Err(Error::argument(
                1,
                format!("invalid option '{}'", String::from_utf8_lossy(other)),
            ));
        }
    };
    return_number(lua, result.into())
}

/// Pushes a field of a value's metatable, or nothing if there is none.
fn push_metafield(lua: &mut Lua, slot: Slot, name: &CStr) -> bool {
    if !lua.push_metatable(slot) {
        return false;
    }
    let found = lua.get_field(-1, name) != Type::Nil;
    if found {
        lua.remove(-2)
    } else {
        lua.pop(2)
    }
    found
}

fn get_metatable(lua: &mut Lua) -> Result<usize> {
    lua.check_any(1)?;
    if push_metafield(lua, 1, c"__metatable") || lua.push_metatable(1) {
        Ok(1)
    } else {
        return_nil(lua)
    }
}

fn set_metatable(lua: &mut Lua) -> Result<usize> {
    lua.check_type(1, Type::Table)?;
    if !matches!(lua.argument_type(2), Type::Nil | Type::Table) {
        return Err(Error::argument(2, "nil or table expected"));
    }
    if push_metafield(lua, 1, c"__metatable") {
        return Err(Error::message("cannot change a protected metatable"));
    }
    lua.push_copy(2);
    lua.set_metatable(1);
    lua.push_copy(1);
    Ok(1)
}

fn load_string(lua: &mut Lua) -> Result<usize> {
    let source = lua.check_bytes(1)?;
    let name = lua.optional_bytes(2)?.unwrap_or(source);
    compile(lua, name, source)
}

fn load(lua: &mut Lua) -> Result<usize> {
    let name = lua.optional_bytes(2)?.unwrap_or(b"=(load)");
    lua.check_type(1, Type::Function)?;
    let mut source = Output::new(lua);
    loop {
        let before = source.len();
        lua.step();
        lua.push_copy(1);
        let held = lua.hold(before);
        if lua.try_call(0, 1).is_err() {
            return nil_and_problem(lua);
        }
        drop(held);
        if lua.type_of(-1) != Type::Nil && !source.write_value(lua, -1)? {
            let problem = [&*lua.position_prefix(1), b"reader function must return a string"];
            lua.push_bytes(&problem.concat());
            return nil_and_problem(lua);
        }
        lua.pop(1);
        if source.len() == before {
            return compile(lua, name, source.as_bytes());
        }
    }
}

fn compile(lua: &mut Lua, name: &[u8], source: &[u8]) -> Result<usize> {
    /// Compiling a byte takes about as long as copying this many.
    const COST: usize = 256;

    lua.step_over(source.len().saturating_mul(COST));
    if !lua.push_callers_environment() {
        lua.push_reserved(Reserved::Globals);
    }
    let name = CString::new(until_nul(name)).expect("it was cut at the first zero");
    let Err(problem) = lua.load(&name, source, -1) else {
        return Ok(1);
    };
    lua.push_bytes(&problem);
    nil_and_problem(lua)
}

fn nil_and_problem(lua: &mut Lua) -> Result<usize> {
    lua.push_nil();
    lua.insert(-2);
    Ok(2)
}

fn next(lua: &mut Lua) -> Result<usize> {
    lua.check_type(1, Type::Table)?;
    if lua.is_absent(2) {
        lua.push_nil()
    } else {
        lua.push_copy(2)
    }
    if lua.next_after(1) { Ok(2) } else { return_nil(lua) }
}

fn next_item(lua: &mut Lua) -> Result<usize> {
    let index = lua.check_int(2)?.wrapping_add(1);
    lua.check_type(1, Type::Table)?;
    lua.push_number(index.into());
    Ok(if lua.get_item(1, index) == Type::Nil { 0 } else { 2 })
}

fn push_iterator_and_table(lua: &mut Lua) -> Result<()> {
    lua.check_type(1, Type::Table)?;
    lua.push_upvalue(1);
    lua.push_copy(1);
    Ok(())
}

fn pairs(lua: &mut Lua) -> Result<usize> {
    push_iterator_and_table(lua)?;
    lua.push_nil();
    Ok(3)
}

fn ipairs(lua: &mut Lua) -> Result<usize> {
    push_iterator_and_table(lua)?;
    lua.push_number(0.0);
    Ok(3)
}

fn raw_equal(lua: &mut Lua) -> Result<usize> {
    lua.check_any(1)?;
    lua.check_any(2)?;
    lua.push_boolean(lua.are_same(1, 2));
    Ok(1)
}

fn push_raw_key(lua: &mut Lua) -> Result<()> {
    lua.check_type(1, Type::Table)?;
    lua.check_any(2)?;
    lua.push_copy(2);
    Ok(())
}

fn raw_get(lua: &mut Lua) -> Result<usize> {
    push_raw_key(lua)?;
    lua.get(1);
    Ok(1)
}

fn raw_set(lua: &mut Lua) -> Result<usize> {
    push_raw_key(lua)?;
    lua.check_any(3)?;
    lua.push_copy(3);
    lua.set(1);
    lua.push_copy(1);
    Ok(1)
}

fn select(lua: &mut Lua) -> Result<usize> {
    let count = lua.argument_count();
    if lua.bytes(1).is_some_and(|text| text.starts_with(b"#")) {
        return return_number(lua, f64::from(count - 1));
    }
    let index = lua.check_int(1)?;
    let skipped = if index < 0 { count + index } else { index.min(count) };
    if skipped < 1 {
        return Err(Error::argument(1, "index out of range"));
    }
    Ok((count - skipped) as usize)
}

fn to_number(lua: &mut Lua) -> Result<usize> {
    let base = lua.optional_int(2)?.unwrap_or(10);
    let number = if base == 10 {
        lua.check_any(1)?;
        lua.to_number(1)
    } else {
        let text = until_nul(lua.check_bytes(1)?);
        if !(2..=36).contains(&base) {
            return Err(Error::argument(2, "base out of range"));
        }
        lua.step_over(text.len());
        parse_unsigned(text, base as u32).map(|number| number as f64)
    };
    match number {
        Some(number) => return_number(lua, number),
        None => return_nil(lua),
    }
}

/// C's `strtoul`, where a minus sign wraps around and an overflow gives the maximum.
fn parse_unsigned(text: &[u8], base: u32) -> Option<u64> {
    let start = text.iter().position(|&byte| !is_space(byte))?;
    let end = text.iter().rposition(|&byte| !is_space(byte))?;
    let (is_negative, digits) = match &text[start..=end] {
        [sign @ (b'-' | b'+'), digits @ ..] => (*sign == b'-', digits),
        digits => (false, digits),
    };
    let digits = match digits {
        [b'0', b'x' | b'X', digits @ ..] if base == 16 => digits,
        _ => digits,
    };
    let mut value = Some(0_u64);
    for &digit in digits {
        let digit = char::from(digit).to_digit(base)?;
        value = value.and_then(|value| value.checked_mul(base.into())?.checked_add(digit.into()));
    }
    let value =
        value.map_or(u64::MAX, |value| if is_negative { value.wrapping_neg() } else { value });
    (!digits.is_empty()).then_some(value)
}

fn to_string(lua: &mut Lua) -> Result<usize> {
    lua.check_any(1)?;
    if push_metafield(lua, 1, c"__tostring") {
        lua.push_copy(1);
        lua.call(1, 1);
        return Ok(1);
    }
    match lua.type_of(1) {
        Type::String => lua.push_copy(1),
        Type::Number => lua.push_bytes(&NumberText::new(lua.check_number(1)?)),
        Type::Boolean => lua.push_bytes(if lua.is_truthy(1) { b"true" } else { b"false" }),
        Type::Nil => lua.push_bytes(b"nil"),
        Type::Null => lua.push_bytes(b"userdata: (nil)"),
        other => lua.push_bytes(format!("{}: {:#x}", other.name(), lua.identity(1)).as_bytes()),
    }
    Ok(1)
}

fn type_name(lua: &mut Lua) -> Result<usize> {
    lua.check_any(1)?;
    return_bytes(lua, lua.type_of(1).name().as_bytes())
}

fn unpack(lua: &mut Lua) -> Result<usize> {
    lua.check_type(1, Type::Table)?;
    let first = lua.optional_int(2)?.unwrap_or(1);
    let last = lua.optional_int(3)?.unwrap_or_else(|| lua.len(1) as i32);
    if !has_room_for_results(lua, i64::from(last) - i64::from(first) + 1) {
        return Err(Error::message("too many results to unpack"));
    }
    for index in first..=last {
        lua.get_item(1, index);
    }
    Ok((lua.top() - lua.argument_count()) as usize)
}
