//! From source text to a function.

use std::ffi::{CStr, CString};

use crate::{Lua, Slot, compiler};

/// The room that Lua 5.1 has for a chunk's name, with its terminator, in each kind of error.
const NAME_BYTES_AT_RUN_TIME: usize = 60;
const NAME_BYTES_IN_SYNTAX_ERRORS: usize = 80;

impl Lua<'_> {
    /// Compiles text and pushes it as a function whose globals are the table `environment`.
    /// With the name `@user_script`, an error reads `user_script:1: ...`.
    pub fn load(&mut self, name: &CStr, source: &[u8], environment: Slot) -> Result<(), Vec<u8>> {
        let name = name.to_bytes();
        let bytecode = compiler::compile(name, source).map_err(|error| {
            let line = format!(":{}: ", error.line).into_bytes();
            [short_name(name, NAME_BYTES_IN_SYNTAX_ERRORS), line, error.message].concat()
        })?;
        // Luau shows what follows `=` as it is.
        let shown = [b"=", &*short_name(name, NAME_BYTES_AT_RUN_TIME)].concat();
        let shown = CString::new(shown).expect("it is cut from a C string");
        self.load_bytecode(&shown, &bytecode, environment)
    }
}

fn short_name(name: &[u8], room: usize) -> Vec<u8> {
    match name {
        [b'=', name @ ..] => name[..name.len().min(room - 1)].to_vec(),
        [b'@', path @ ..] if path.len() <= room - 8 => path.to_vec(),
        [b'@', path @ ..] => [b"...", &path[path.len() - (room - 8)..]].concat(),
        source => {
            let shown = source.iter().take(room - 17).take_while(|byte| !b"\r\n".contains(byte));
            let shown = &source[..shown.count()];
            let more: &[u8] = if shown.len() < source.len() { b"..." } else { b"" };
            [b"[string \"", shown, more, b"\"]"].concat()
        }
    }
}
