//! Compiles Lua 5.1 to Luau's bytecode.
//!
//! Luau's own compiler is not used. It reads another language, with other escapes, other errors
//! and another order of evaluation, and nothing bounds its time or memory. This one takes time and
//! memory in proportion to the source, and notes the names that 5.1 puts in run-time errors.
//!
//! Invariant: Luau trusts bytecode, so whatever the source, every register lies within its
//! function's frame, every jump lands on an instruction, and every constant has the type that its
//! instruction expects. [`code`] sees to that for all of the generator.

mod ast;
mod chunk;
mod code;
mod conditions;
mod expressions;
mod lexer;
mod parser;
mod scopes;
mod statements;

use ast::Line;
use chunk::Chunk;
use code::Reach;

/// The output of [`compile`], which alone can make one.
pub(crate) struct Bytecode(Vec<u8>);

impl Bytecode {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub line: Line,
    pub message: Vec<u8>,
}

type Parsed<T> = Result<T, Box<SyntaxError>>;

fn syntax_error<T>(line: Line, message: impl Into<Vec<u8>>) -> Parsed<T> {
    Err(Box::new(SyntaxError { line, message: message.into() }))
}

/// `name` becomes the debug name of every function.
pub(crate) fn compile(name: &[u8], source: &[u8]) -> Parsed<Bytecode> {
    let program = parser::parse(source)?;
    let generate = |reach| {
        let mut chunk = Chunk::new(name, reach);
        let main = statements::function(&mut chunk, &program, &program.main);
        chunk.finish(main).map(Bytecode)
    };
    // Only enormous functions need the slower jumps.
    generate(Reach::Near).or_else(|_| generate(Reach::Far))
}
