//! Running a library's own code, which can do little but call `redis.register_function`.

use levee_lua::{Cursor, FailureKind, Host, Lua, Slot, Type};

use super::api::{self, Raised, raise};
use super::flags::{BAD_NAME, valid_name};
use super::interpreter::{self, GLOBALS, Interpreter, NO_ROOM};
use super::libraries::{Function, Functions};
use super::{Kind, ScriptFlags, to_reply};
use crate::error::{CommandError, Result};
use crate::worker::Worker;

const MAX_LOAD_MS: i64 = 500;

/// A library from a file has been accepted once, and a busy machine must not keep the data out.
const MAX_RELOAD_MS: i64 = 60_000;

const NO_FUNCTIONS: CommandError = CommandError::Fixed("ERR No functions registered");

/// Stops a library that takes too long to load.
struct Deadline;

impl Host for Deadline {
    type Context<'c> = dyn FnMut() -> bool + 'c;

    fn should_stop(has_passed: &mut Self::Context<'_>) -> bool {
        has_passed()
    }
}

/// What has been registered so far. The interpreter holds one just while a library loads.
#[derive(Default)]
struct Registered {
    functions: Functions,
    bytes: usize,
}

/// Runs a library, and gives the functions that it registers.
pub(super) fn run(
    interpreter: &mut Interpreter,
    code: &[u8],
    limit_bytes: usize,
    worker: &Worker,
) -> Result<Functions> {
    let host = &worker.engine.host;
    let max_ms = if worker.is_replaying() { MAX_RELOAD_MS } else { MAX_LOAD_MS };
    interpreter.enter(limit_bytes, |lua| {
        let own_globals = push_globals(lua);
        interpreter::compile(lua, Kind::Function, code, own_globals, limit_bytes)?;

        let deadline_ms = host.now_ms() + max_ms;
        *lua.vm_state() = Some(Registered::default());
        let outcome = lua.run::<Deadline>(&mut || host.now_ms() > deadline_ms, 0, 0);
        let Registered { functions, .. } = lua.vm_state::<Option<_>>().take().unwrap_or_default();

        let failed = |why: &[u8]| CommandError::quoting("Error registering functions: ", why, "");
        let error = match outcome.map_err(|failure| failure.kind) {
            Ok(()) if functions.is_empty() => NO_FUNCTIONS,
            Ok(()) => {
                open_globals(lua, own_globals);
                return Ok(functions);
            }
            Err(FailureKind::Stopped) => failed(b"ERR FUNCTION LOAD timeout"),
            Err(FailureKind::OutOfMemory) => NO_ROOM,
            Err(FailureKind::Raised) => failed(&to_reply::raised_message(lua)),
        };
        functions.into_values().for_each(|function| lua.release(function.code));
        Err(error)
    })
}

/// Pushes the globals of one library, which for now are only a small `redis` table.
fn push_globals(lua: &mut Lua) -> Slot {
    let push_strict_table = |lua: &mut Lua| {
        lua.push_table(0, 8);
        lua.push_metatable(GLOBALS);
        lua.set_metatable(-2);
    };
    push_strict_table(lua);
    let globals = lua.top();
    push_strict_table(lua);
    api::add_basics(lua);
    api::add_function(lua, c"register_function", register_function);
    api::name_table(lua, globals);
    lua.freeze(globals);
    globals
}

/// Gives a library that has loaded all the usual globals.
fn open_globals(lua: &mut Lua, own_globals: Slot) {
    lua.set_read_only(own_globals, false);
    let mut cursor = Cursor::default();
    while lua.next(GLOBALS, &mut cursor) {
        lua.set(own_globals);
    }
    lua.set_read_only(own_globals, true);
}

/// The arguments of `register_function`.
#[derive(Default)]
struct Declaration {
    name: Option<Vec<u8>>,
    callback: Option<Slot>,
    description: Option<Vec<u8>>,
    flags: ScriptFlags,
}

type Refusal<T> = std::result::Result<T, &'static str>;

fn register_function(lua: &mut Lua) -> Raised<usize> {
    register(lua).map_err(|message| raise(lua, message))?;
    let bytes = lua.vm_state::<Option<Registered>>().as_ref().map_or(0, |it| it.bytes);
    lua.check_room(bytes).map(|()| 0)
}

fn register(lua: &mut Lua) -> Refusal<()> {
    if lua.vm_state::<Option<Registered>>().is_none() {
        return Err("ERR redis.register_function can only be called on FUNCTION LOAD command");
    }
    let Declaration { name, callback, description, flags } = match lua.argument_count() {
        1 => read_named(lua)?,
        2 => read_positional(lua)?,
        _ => return Err("ERR wrong number of arguments to redis.register_function"),
    };
    let name = name.ok_or("ERR redis.register_function must get a function name argument")?;
    let callback = callback.ok_or("ERR redis.register_function must get a callback argument")?;
    let name = valid_name(&name).ok_or(BAD_NAME)?.to_owned();
    let key = name.to_ascii_lowercase().into_bytes().into();
    if registered(lua).functions.contains_key(&key) {
        return Err("ERR Function already exists in the library");
    }
    lua.push_copy(callback);
    let function =
        Function { name, description: description.map(Into::into), flags, code: lua.keep() };
    registered(lua).bytes += function.bytes();
    registered(lua).functions.insert(key, function);
    Ok(())
}

fn registered<'a>(lua: &'a mut Lua) -> &'a mut Registered {
    lua.vm_state::<Option<Registered>>().get_or_insert_default()
}

fn read_positional(lua: &mut Lua) -> Refusal<Declaration> {
    let name = api::text(lua, 1)
        .ok_or("ERR first argument to redis.register_function must be a string")?;
    if lua.type_of(2) != Type::Function {
        return Err("ERR second argument to redis.register_function must be a function");
    }
    Ok(Declaration { name: Some(name), callback: Some(2), ..Declaration::default() })
}

fn read_named(lua: &mut Lua) -> Refusal<Declaration> {
    if lua.type_of(1) != Type::Table {
        return Err("ERR calling redis.register_function with a single argument is only \
                    applicable to Lua table (representing named arguments).");
    }
    let (mut declaration, mut cursor) = (Declaration::default(), Cursor::default());
    while lua.next(1, &mut cursor) {
        let key = api::text(lua, -2)
            .ok_or("ERR named argument key given to redis.register_function is not a string")?;
        match &*key.to_ascii_lowercase() {
            b"function_name" => {
                declaration.name = Some(api::text(lua, -1).ok_or(
                    "ERR function_name argument given to redis.register_function must be a string",
                )?);
            }
            b"description" => {
                declaration.description = Some(api::text(lua, -1).ok_or(
                    "ERR description argument given to redis.register_function must be a string",
                )?);
            }
            b"callback" if lua.type_of(-1) == Type::Function => {
                declaration.callback = Some(lua.top());
                continue;
            }
            b"callback" => {
                return Err(
                    "ERR callback argument given to redis.register_function must be a function",
                );
            }
            b"flags" => declaration.flags = read_flags(lua, lua.top())?,
            _ => return Err("ERR unknown argument given to redis.register_function"),
        }
        lua.pop(2);
    }
    Ok(declaration)
}

fn read_flags(lua: &mut Lua, table: Slot) -> Refusal<ScriptFlags> {
    if lua.type_of(table) != Type::Table {
        return Err("ERR flags argument to redis.register_function must be a table representing \
                    function flags");
    }
    let (mut flags, mut index) = (ScriptFlags::default(), 1);
    while lua.get_item(table, index) != Type::Nil {
        let name = lua.bytes(-1).unwrap_or_default().to_ascii_lowercase();
        flags = flags.and(&name).ok_or("ERR unknown flag given")?;
        lua.pop(1);
        lua.step();
        index += 1;
    }
    lua.pop(1);
    Ok(flags)
}
