//! Which variable each name means.
//!
//! Invariant: a function's live locals are its lowest registers, in the order declared.

use std::collections::HashMap;

use super::ast::{Line, Name, Place, Register, Variable, VariableId};

const MAX_LOCALS: usize = 200;
const MAX_UPVALUES: usize = 60;

/// A name for a loop's own registers, which no script can spell.
pub const HIDDEN: Name = b"";

#[derive(Default)]
pub struct FunctionScope<'s> {
    locals: Vec<Name<'s>>,
    /// Each one's place in the enclosing function.
    pub upvalues: Vec<Variable<'s>>,
    /// How many closures have captured one of its locals.
    captures: usize,
    /// 0 for the main function.
    pub line: Line,
    pub takes_varargs: bool,
    pub uses_varargs: bool,
    pub loop_depth: u32,
}

impl FunctionScope<'_> {
    fn too_many(&self, limit: usize, what: &str) -> String {
        match self.line {
            0 => format!("main function has more than {limit} {what}"),
            line => format!("function at line {line} has more than {limit} {what}"),
        }
    }
}

#[derive(Clone, Copy)]
struct Binding {
    id: VariableId,
    depth: usize,
    register: Register,
}

/// The start of a block.
pub struct Mark {
    locals: usize,
    captures: usize,
}

#[derive(Default)]
pub struct Scopes<'s> {
    functions: Vec<FunctionScope<'s>>,
    /// The innermost is last.
    bindings: HashMap<Name<'s>, Vec<Binding>>,
    pub assigned: Vec<bool>,
    pub mentioned: Vec<bool>,
}

impl<'s> Scopes<'s> {
    pub fn function(&mut self) -> &mut FunctionScope<'s> {
        self.functions.last_mut().expect("the main function is open")
    }

    pub fn open_function(&mut self, line: Line) {
        self.functions.push(FunctionScope { line, ..FunctionScope::default() });
    }

    pub fn close_function(&mut self) -> FunctionScope<'s> {
        self.functions.pop().expect("a function is open")
    }

    pub fn open_block(&mut self) -> Mark {
        let function = self.function();
        Mark { locals: function.locals.len(), captures: function.captures }
    }

    /// Returns whether a closure captured anything since the mark.
    pub fn close_block(&mut self, mark: Mark) -> bool {
        for name in self.function().locals.split_off(mark.locals) {
            self.bindings.get_mut(name).and_then(Vec::pop);
        }
        self.function().captures != mark.captures
    }

    /// Checks that `count` more locals can be declared.
    pub fn check_room(&mut self, count: usize) -> Result<(), String> {
        let function = self.function();
        if function.locals.len() + count > MAX_LOCALS {
            return Err(function.too_many(MAX_LOCALS, "local variables"));
        }
        Ok(())
    }

    pub fn declare(&mut self, name: Name<'s>) -> VariableId {
        let id = self.assigned.len() as VariableId;
        self.assigned.push(false);
        self.mentioned.push(false);
        let (depth, register) =
            (self.functions.len() - 1, self.function().locals.len() as Register);
        self.function().locals.push(name);
        self.bindings.entry(name).or_default().push(Binding { id, depth, register });
        id
    }

    /// `None` is a global.
    pub fn resolve(&mut self, name: Name<'s>) -> Result<Option<Variable<'s>>, String> {
        let Some(&binding) = self.bindings.get(name).and_then(|bindings| bindings.last()) else {
            return Ok(None);
        };
        self.mentioned[binding.id as usize] = true;
        let place = self.place(name, binding, self.functions.len() - 1)?;
        Ok(Some(Variable { id: binding.id, name, place }))
    }

    /// Where the function at `depth` finds a variable. Each function on the way gets an upvalue.
    fn place(&mut self, name: Name<'s>, binding: Binding, depth: usize) -> Result<Place, String> {
        let Binding { id, .. } = binding;
        if depth == binding.depth {
            return Ok(Place::Local(binding.register));
        }
        let upvalues = &self.functions[depth].upvalues;
        let index = upvalues.iter().position(|upvalue| upvalue.id == id).unwrap_or(upvalues.len());
        if index == upvalues.len() {
            let place = self.place(name, binding, depth - 1)?;
            if index == MAX_UPVALUES {
                return Err(self.functions[depth].too_many(MAX_UPVALUES, "upvalues"));
            }
            self.functions[binding.depth].captures += 1;
            self.functions[depth].upvalues.push(Variable { id, name, place });
        }
        Ok(Place::Upvalue(index as u32))
    }
}
