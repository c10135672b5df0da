//! A sandboxed Lua 5.1, with the libraries that Redis scripts expect.
