//! The `redis` table, which is also named `server`.

use std::ffi::CStr;

use levee_lua::{Error, Host, HostFunction, Lua, Native, NumberText, Slot, Type, truncate};
use levee_protocol::Resp;

use super::to_lua::push_error;
use super::to_reply::without_line_ends;
use super::{Kind, Sha};
use crate::REDIS_VERSION;
use crate::error::excerpt;

/// The outcome of a function that Lua calls.
pub(super) type Raised<T> = levee_lua::Result<T>;

const LOG_LEVELS: [&CStr; 4] = [c"LOG_DEBUG", c"LOG_VERBOSE", c"LOG_NOTICE", c"LOG_WARNING"];
const REPLICATION_MODES: [(&CStr, u8); 5] = [
    (c"REPL_NONE", 0),
    (c"REPL_AOF", 1),
    (c"REPL_SLAVE", 2),
    (c"REPL_REPLICA", 2),
    (c"REPL_ALL", 3),
];

const MAX_LOGGED_BYTES: usize = 16 * 1024;

/// What a running script can ask of the server.
pub(super) trait Server {
    /// Runs the command in the arguments, pushes its reply, and says whether it succeeded.
    fn call(&mut self, lua: &mut Lua) -> Raised<bool>;

    /// Whether the user may run the command in the arguments.
    fn is_allowed(&mut self, lua: &mut Lua) -> Raised<bool>;

    /// Chooses the version that commands reply to the script in.
    fn set_resp(&mut self, resp: Resp);

    fn should_stop(&mut self) -> bool;
}

pub(super) struct Running;

impl Host for Running {
    type Context<'c> = dyn Server + 'c;

    fn should_stop(server: &mut Self::Context<'_>) -> bool {
        server.should_stop()
    }
}

/// Pushes the table that running scripts or functions see.
pub(super) fn push_table(lua: &mut Lua, kind: Kind) {
    lua.push_table(0, 32);
    add_basics(lua);
    let with_server: [(_, HostFunction<Running>); _] = [
        (c"call", |lua, server| if server.call(lua)? { Ok(1) } else { Err(Error::Top) }),
        (c"pcall", |lua, server| server.call(lua).map(|_| 1)),
        (c"acl_check_cmd", acl_check_cmd),
        (c"setresp", setresp),
    ];
    for (name, function) in with_server {
        lua.push_host_function::<Running>(name, function);
        lua.set_field(-2, name);
    }
    add_function(lua, c"error_reply", error_reply);
    add_function(lua, c"status_reply", status_reply);
    add_function(lua, c"sha1hex", sha1hex);
    add_function(lua, c"set_repl", set_repl);
    REPLICATION_MODES.into_iter().for_each(|(name, mode)| add_number(lua, name, mode));
    if kind == Kind::Script {
        // It is always a script's effects that count, and there is no debugger to stop in.
        add_function(lua, c"replicate_commands", |lua| answer(lua, true));
        add_function(lua, c"breakpoint", |lua| answer(lua, false));
        add_function(lua, c"debug", |_| Ok(0));
    }
}

/// Adds to the table on top what even a library that is loading may use.
pub(super) fn add_basics(lua: &mut Lua) {
    add_function(lua, c"log", log);
    (0..).zip(LOG_LEVELS).for_each(|(level, name)| add_number(lua, name, level));
    lua.push_bytes(REDIS_VERSION.as_bytes());
    lua.set_field(-2, c"REDIS_VERSION");
    let parts = REDIS_VERSION.split('.').filter_map(|part| part.parse::<u32>().ok());
    add_number(lua, c"REDIS_VERSION_NUM", parts.fold(0, |number, part| number << 8 | part));
}

/// Pops a table into `globals`, under both of its names.
pub(super) fn name_table(lua: &mut Lua, globals: Slot) {
    lua.push_copy(-1);
    lua.set_field(globals, c"redis");
    lua.set_field(globals, c"server");
}

pub(super) fn add_function(lua: &mut Lua, name: &CStr, function: Native) {
    lua.push_function(name, function);
    lua.set_field(-2, name);
}

fn add_number(lua: &mut Lua, name: &CStr, number: impl Into<f64>) {
    lua.push_number(number.into());
    lua.set_field(-2, name);
}

/// An error that reaches the client as it is, with no position before it.
#[cold]
pub(super) fn raise(lua: &mut Lua, message: &str) -> Error {
    push_error(lua, message.as_bytes());
    Error::Top
}

/// A string, or the text of a number.
pub(super) fn text(lua: &Lua, slot: Slot) -> Option<Vec<u8>> {
    let string = lua.bytes(slot).map(<[u8]>::to_vec);
    string.or_else(|| lua.to_number(slot).map(|number| NumberText::new(number).to_vec()))
}

fn answer(lua: &mut Lua, yes: bool) -> Raised<usize> {
    lua.push_boolean(yes);
    Ok(1)
}

/// The only argument, as an integer. Anything but a number counts as zero.
fn only_integer(lua: &mut Lua, otherwise: &str) -> Raised<i64> {
    if lua.argument_count() != 1 {
        return Err(raise(lua, otherwise));
    }
    Ok(lua.to_number(1).map_or(0, truncate))
}

fn acl_check_cmd(lua: &mut Lua, server: &mut (dyn Server + '_)) -> Raised<usize> {
    let is_allowed = server.is_allowed(lua)?;
    answer(lua, is_allowed)
}

fn setresp(lua: &mut Lua, server: &mut (dyn Server + '_)) -> Raised<usize> {
    server.set_resp(match only_integer(lua, "ERR redis.setresp() requires one argument.")? {
        2 => Resp::Two,
        3 => Resp::Three,
        _ => return Err(raise(lua, "ERR RESP version must be 2 or 3.")),
    });
    Ok(0)
}

/// The mode is only checked: a log that left effects out would load as other data.
fn set_repl(lua: &mut Lua) -> Raised<usize> {
    const INVALID: &str =
        "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
    match only_integer(lua, "ERR redis.set_repl() requires one argument.")? {
        0..=3 => Ok(0),
        _ => Err(raise(lua, INVALID)),
    }
}

/// The only argument, if it is a string. Otherwise an error is pushed, to be the result.
fn only_string<'call>(lua: &mut Lua<'call>) -> Option<&'call [u8]> {
    let string = lua.argument_bytes(1).filter(|_| lua.argument_count() == 1);
    if string.is_none() {
        push_error(lua, b"ERR wrong number or type of arguments");
    }
    string
}

/// The first word is the error's code, unless it is the only one.
fn error_reply(lua: &mut Lua) -> Raised<usize> {
    let Some(given) = only_string(lua) else { return Ok(1) };
    let given = excerpt(given.strip_prefix(b"-").unwrap_or(given), usize::MAX);
    let (code, message) = match given.iter().position(|&byte| byte == b' ') {
        Some(space) => given.split_at(space + 1),
        None => (&b"ERR "[..], given),
    };
    let start = message.iter().take_while(|byte| b"\r\n".contains(byte)).count();
    push_error(lua, &[code, without_line_ends(&message[start..])].concat());
    Ok(1)
}

fn status_reply(lua: &mut Lua) -> Raised<usize> {
    if only_string(lua).is_some() {
        lua.push_table(0, 1);
        lua.push_copy(1);
        lua.set_field(-2, c"ok");
    }
    Ok(1)
}

fn sha1hex(lua: &mut Lua) -> Raised<usize> {
    if lua.argument_count() != 1 {
        return Err(raise(lua, "ERR wrong number of arguments"));
    }
    let sha = Sha::of(lua.argument_text(1).unwrap_or_default());
    lua.push_bytes(sha.as_bytes());
    Ok(1)
}

fn log(lua: &mut Lua) -> Raised<usize> {
    if lua.argument_count() < 2 {
        return Err(raise(lua, "ERR redis.log() requires two arguments or more."));
    }
    match lua.to_number(1).map(truncate) {
        Some(0) => tracing::trace!("{}", log_line(lua)),
        Some(1) => tracing::debug!("{}", log_line(lua)),
        Some(2) => tracing::info!("{}", log_line(lua)),
        Some(3) => tracing::warn!("{}", log_line(lua)),
        Some(_) => return Err(raise(lua, "ERR Invalid log level.")),
        None => return Err(raise(lua, "ERR First argument must be a number (log level).")),
    }
    Ok(0)
}

/// The words of a message, with control characters escaped so that it cannot forge another line.
fn log_line(lua: &Lua) -> String {
    let mut words = Vec::new();
    for slot in 2..=lua.argument_count() {
        let room = MAX_LOGGED_BYTES.saturating_sub(words.len());
        match lua.bytes(slot) {
            Some(word) => words.extend(word.iter().take(room)),
            None if lua.type_of(slot) == Type::Number => {
                words.extend(text(lua, slot).unwrap_or_default())
            }
            None => continue,
        }
        words.push(b' ');
    }
    words.pop();
    let mut line = String::new();
    for character in String::from_utf8_lossy(&words).chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}
