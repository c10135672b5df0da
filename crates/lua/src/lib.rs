//! A sandboxed Lua 5.1, with the libraries that Redis scripts expect.
//!
//! The virtual machine and collector are Luau's. The compiler and the libraries are this crate's,
//! which is how the language comes to be Lua 5.1. Luau's C API is hidden behind two safe types: a
//! [`Vm`] owns a state, and a [`Lua`] is the stack of one native function, or of one [`Vm::enter`].
//!
//! ```
//! use levee_lua::{Host, Lua, Result, Vm};
//!
//! struct Counter;
//! impl Host for Counter {
//!     type Context<'c> = u32; // Or `dyn Trait + 'c`.
//!     fn should_stop(_: &mut u32) -> bool { false }
//! }
//!
//! fn add(lua: &mut Lua, total: &mut u32) -> Result<usize> {
//!     *total += lua.check_integer(1)? as u32;
//!     lua.push_number(f64::from(*total));
//!     Ok(1) // How many values, from the top, are results.
//! }
//!
//! let mut vm = Vm::new();
//! let script = vm.enter(|lua| {
//!     lua.push_environment();
//!     lua.push_host_function::<Counter>(c"add", add);
//!     lua.set_field(1, c"add");
//!     lua.freeze(1);
//!     lua.load(c"@user_script", b"return 'total ' .. add(2)", 1).unwrap();
//!     lua.keep()
//! }).unwrap();
//!
//! vm.enter(|lua| {
//!     lua.push_kept(&script);
//!     lua.run::<Counter>(&mut 40, 0, 1).unwrap();
//!     assert_eq!(lua.bytes(-1), Some(&b"total 42"[..]));
//! }).unwrap();
//! ```
//!
//! # The stack
//! Slots count from 1 at the bottom, or from -1 at the top, and the stack grows as it must. A
//! native function's arguments are its first slots. They cannot be popped or replaced, so their
//! bytes can be borrowed for the whole call. Reading a slot that does not exist gives
//! [`Type::None`]. Any other misuse, such as treating a number as a table, raises a Lua error.
//!
//! # Errors
//! A native function fails by returning an [`Error`]. The interpreter's own errors (no memory,
//! a read-only table, a failure inside [`Lua::call`]) unwind through Rust frames to the nearest
//! protected call, running destructors. The memory limit refuses nothing to a host function, or
//! outside [`Lua::run`], so a host is not unwound half way through its own work.

#[allow(unsafe_code)]
mod raw;

mod arguments;
mod compiler;
mod error;
mod libraries;
mod loading;
mod output;
mod sandbox;
mod standard;
mod text;
mod wording;

pub use arguments::truncate;
pub use error::{Error, Failure, FailureKind, Position, Result};
pub use raw::{Cursor, Host, HostFunction, Kept, Lua, Native, NumberText, Slot, Type, Vm};
