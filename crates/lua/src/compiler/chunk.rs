//! The container that Luau loads: a table of strings, then the functions, inner ones first.

use std::collections::HashMap;

use super::ast::Line;
use super::code::Reach;
use super::{Parsed, syntax_error};

/// Luau keeps reading old versions, and later ones add nothing that is used here.
const VERSION: u8 = 6;
const TYPES_VERSION: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StringId(pub u32);

#[derive(Clone, Copy)]
pub struct FunctionId(pub u32);

#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    /// A count, and then each item.
    pub fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        self.varint(items.len() as u32);
        items.iter().for_each(|item| write(self, item));
    }
}

pub struct Chunk {
    pub name: StringId,
    pub reach: Reach,
    string_ids: HashMap<Vec<u8>, StringId>,
    strings: Writer,
    function_count: u32,
    functions: Writer,
    /// The first limit that was passed. What is written after that is thrown away.
    problem: Option<(Line, &'static str)>,
}

impl Chunk {
    pub fn new(name: &[u8], reach: Reach) -> Self {
        let mut chunk = Self {
            name: StringId(0),
            reach,
            string_ids: HashMap::new(),
            strings: Writer::default(),
            function_count: 0,
            functions: Writer::default(),
            problem: None,
        };
        chunk.name = chunk.string(name);
        chunk
    }

    pub fn refuse(&mut self, line: Line, problem: &'static str) {
        self.problem.get_or_insert((line, problem));
    }

    pub fn string(&mut self, text: &[u8]) -> StringId {
        if let Some(&id) = self.string_ids.get(text) {
            return id;
        }
        let id = StringId(self.string_ids.len() as u32 + 1);
        self.string_ids.insert(text.to_vec(), id);
        self.strings.varint(text.len() as u32);
        self.strings.bytes(text);
        id
    }

    pub fn add_function(&mut self) -> (FunctionId, &mut Writer) {
        self.function_count += 1;
        (FunctionId(self.function_count - 1), &mut self.functions)
    }

    pub fn finish(self, main: FunctionId) -> Parsed<Vec<u8>> {
        if let Some((line, problem)) = self.problem {
            return syntax_error(line, problem);
        }
        // Luau measures a chunk's parts in 32 bits.
        if self.strings.0.len() + self.functions.0.len() > i32::MAX as usize {
            return syntax_error(1, "chunk is too large");
        }
        let mut out = Writer(vec![VERSION, TYPES_VERSION]);
        out.varint(self.string_ids.len() as u32);
        out.bytes(&self.strings.0);
        out.varint(self.function_count);
        out.bytes(&self.functions.0);
        out.varint(main.0);
        Ok(out.0)
    }
}
