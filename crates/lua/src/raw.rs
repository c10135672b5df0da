//! Luau's C API behind safe types. All of the crate's `unsafe` is under this module.
//!
//! Invariant: a [`Lua`] is the only way to its frame, and knows that frame's height. Every slot
//! and count is checked against the height, and every table against its type, before Luau sees
//! it. Luau itself grows the stack on each push.

mod calls;
mod frames;
mod interrupt;
mod number;
mod shared;
mod stack;
mod tables;
mod threads;
mod vm;

pub use calls::{Host, HostFunction, Native};
pub(crate) use frames::Frame;
pub use number::NumberText;
pub(crate) use number::{Printed, clock, frexp, ldexp, parse_number, print_number};
pub use stack::{Lua, Slot, Type};
pub(crate) use tables::Reserved;
pub use tables::{Cursor, Kept};
pub use vm::Vm;
