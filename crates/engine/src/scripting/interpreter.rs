//! A Lua interpreter with the `redis` table, and the care of its memory.

use levee_lua::{Kept, Lua, Slot, Vm};

use super::{Kind, api};
use crate::error::{CommandError, Result};

pub(super) const NO_ROOM: CommandError =
    CommandError::Fixed("OOM scripts and functions would take too much of 'script-max-memory'.");
const FAULT: CommandError = CommandError::Fixed("ERR the script's values are beyond Lua's limits");

/// Where a task finds the table of globals.
pub(super) const GLOBALS: Slot = 1;

/// Garbage is collected as scripts allocate, so that of the last one might count as used memory
/// for ever. More than this, and more than there is live data, is collected at once.
const MAX_LEFT_GARBAGE_BYTES: usize = 1024 * 1024;

/// The compiler's own memory is a multiple of the text's size, and no limit sees it.
const ROOM_PER_SOURCE_BYTE: usize = 8;

pub(super) struct Interpreter {
    pub(super) kind: Kind,
    /// With its globals. A server that runs no scripts has none.
    vm: Option<(Vm, Kept)>,
    /// What the last full collection left.
    live_bytes: usize,
}

impl Interpreter {
    pub(super) fn new(kind: Kind) -> Self {
        Self { kind, vm: None, live_bytes: 0 }
    }

    #[inline]
    pub(super) fn used_bytes(&self) -> usize {
        self.vm.as_ref().map_or(0, |(vm, _)| vm.used_bytes())
    }

    /// Does a task on a stack that holds [`GLOBALS`]. Lua code that it runs fails if it would take
    /// the interpreter past `limit_bytes`.
    #[inline]
    pub(super) fn enter<T>(
        &mut self,
        limit_bytes: usize,
        task: impl FnOnce(&mut Lua) -> Result<T>,
    ) -> Result<T> {
        let (vm, globals) = self.vm.get_or_insert_with(|| start(self.kind));
        vm.set_memory_limit(limit_bytes);
        let outcome = vm.enter(|lua| {
            lua.push_kept(globals);
            task(lua)
        });
        // Luau cannot collect when an allocation fails, so the next script needs its room now.
        let half_full_bytes = self.live_bytes.midpoint(limit_bytes);
        if vm.used_bytes() > half_full_bytes.min(2 * self.live_bytes + MAX_LEFT_GARBAGE_BYTES) {
            self.collect_garbage();
        }
        outcome.unwrap_or(Err(FAULT))
    }

    /// Frees all garbage, including the last script's arguments.
    #[cold]
    pub(super) fn collect_garbage(&mut self) {
        let Some((vm, globals)) = &mut self.vm else { return };
        _ = vm.enter(|lua| {
            lua.push_kept(globals);
            for name in [c"KEYS", c"ARGV"] {
                lua.push_nil();
                lua.force_field(GLOBALS, name);
            }
            lua.collect_garbage();
        });
        self.live_bytes = vm.used_bytes();
    }

    /// Lets go of some values, which are freed in due course.
    pub(super) fn release(&mut self, values: impl IntoIterator<Item = Kept>) {
        if let Some((vm, _)) = &mut self.vm {
            _ = vm.enter(|lua| values.into_iter().for_each(|value| lua.release(value)));
        }
    }

    /// Whether what is live fits in `max_bytes`.
    pub(super) fn fits(&mut self, max_bytes: usize) -> bool {
        if self.used_bytes() > max_bytes {
            self.collect_garbage();
        }
        self.used_bytes() <= max_bytes
    }
}

#[cold]
fn start(kind: Kind) -> (Vm, Kept) {
    let mut vm = Vm::new();
    let globals = vm.enter(|lua| {
        lua.push_environment();
        api::push_table(lua, kind);
        api::name_table(lua, GLOBALS);
        lua.freeze(GLOBALS);
        lua.keep()
    });
    (vm, globals.expect("building the globals raises no error"))
}

/// Compiles `code` and pushes it as a function whose globals are in the slot `globals`.
pub(super) fn compile(
    lua: &mut Lua,
    kind: Kind,
    code: &[u8],
    globals: Slot,
    room_bytes: usize,
) -> Result {
    if code.len() > room_bytes / ROOM_PER_SOURCE_BYTE {
        return Err(NO_ROOM);
    }
    let (name, preface) = match kind {
        Kind::Script => (c"@user_script", "Error compiling script (new function): "),
        Kind::Function => (c"@user_function", "Error compiling function: "),
    };
    lua.load(name, code, globals).map_err(|problem| CommandError::quoting(preface, &problem, ""))
}
