//! One function's instructions, as Luau's `Bytecode.h` defines them.
//!
//! Invariant: the frame grows to hold every register that an instruction names. An operand that
//! does not fit its field makes the whole chunk an error, so nothing is ever truncated and run.

use std::collections::HashMap;

use super::ast::{Function, Line, Register, Varargs};
use super::chunk::{Chunk, FunctionId, StringId, Writer};

/// Lua 5.1 allows 250. A few more make up for the places where this compiler needs another.
const MAX_REGISTERS: u32 = 254;
const MAX_CONSTANTS: usize = 1 << 23;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    LoadNil = 2,
    LoadBoolean = 3,
    LoadConstant = 5,
    Move = 6,
    GetGlobal = 7,
    SetGlobal = 8,
    GetUpvalue = 9,
    SetUpvalue = 10,
    CloseUpvalues = 11,
    GetTable = 13,
    SetTable = 14,
    GetField = 15,
    SetField = 16,
    GetItem = 17,
    SetItem = 18,
    NewClosure = 19,
    Call = 21,
    Return = 22,
    Jump = 23,
    JumpBack = 24,
    JumpIf = 25,
    JumpIfNot = 26,
    JumpIfEqual = 27,
    JumpIfLessOrEqual = 28,
    JumpIfLess = 29,
    JumpIfNotEqual = 30,
    JumpIfNotLessOrEqual = 31,
    JumpIfNotLess = 32,
    Add = 33,
    Subtract = 34,
    Multiply = 35,
    Divide = 36,
    Modulo = 37,
    Power = 38,
    AddConstant = 39,
    SubtractConstant = 40,
    MultiplyConstant = 41,
    DivideConstant = 42,
    ModuloConstant = 43,
    Concat = 49,
    Not = 50,
    Minus = 51,
    Length = 52,
    NewTable = 53,
    SetList = 55,
    PrepareNumericFor = 56,
    NumericFor = 57,
    GenericFor = 58,
    PrepareIpairs = 59,
    PreparePairs = 61,
    GetVarargs = 63,
    PrepareVarargs = 65,
    LoadFarConstant = 66,
    JumpFar = 67,
    FastCall = 68,
    Capture = 70,
    FastCallWithOne = 73,
    PrepareGenericFor = 76,
    JumpIfIsNil = 77,
    JumpIfIsBoolean = 78,
    JumpIfIsNumber = 79,
    JumpIfIsString = 80,
}

/// How far jumps can go: 2^15 instructions, or 2^23 by way of a second jump.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Near,
    Far,
}

/// A jump that has yet to be given its target.
#[must_use]
pub struct Jump(usize);

#[derive(Clone, Copy)]
pub struct Label(usize);

/// How many values a call takes or gives. `None` is all that there are.
pub type Count = Option<u32>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Constant {
    Number { bits: u64 },
    String(StringId),
}

/// What an error calls an operand, such as `field 'name'`.
pub type Naming<'a> = Option<(&'static str, &'a [u8])>;

/// Stored as a local that lives for one instruction, which is how Luau can be asked for it.
struct Note {
    text: StringId,
    at: usize,
    words: usize,
    register: Register,
}

pub struct Code<'c> {
    pub chunk: &'c mut Chunk,
    /// The line of the instructions that follow.
    pub line: Line,
    words: Vec<u32>,
    lines: Vec<Line>,
    /// Where the latest instruction starts.
    latest: usize,
    frame_size: u32,
    constants: Vec<Constant>,
    constant_indices: HashMap<Constant, u32>,
    children: Vec<FunctionId>,
    notes: Vec<Note>,
}

impl<'c> Code<'c> {
    pub fn new(chunk: &'c mut Chunk, line: Line) -> Self {
        Self {
            chunk,
            line,
            words: Vec::new(),
            lines: Vec::new(),
            latest: 0,
            frame_size: 1,
            constants: Vec::new(),
            constant_indices: HashMap::new(),
            children: Vec::new(),
            notes: Vec::new(),
        }
    }

    fn require(&mut self, condition: bool, problem: &'static str) {
        if !condition {
            self.chunk.refuse(self.line, problem);
        }
    }

    /// Makes the frame hold every register below `end`.
    pub fn cover(&mut self, end: Register) {
        self.require(end <= MAX_REGISTERS, "function or expression too complex");
        self.frame_size = self.frame_size.max(end);
    }

    /// An instruction whose first operand is not a register.
    pub fn emit_plain(&mut self, op: Op, a: u32, b: u32, c: u32) {
        self.require(a | b | c <= 0xff, "function or expression too complex");
        self.latest = self.words.len();
        self.extra(op as u32 | a << 8 | b << 16 | c << 24);
    }

    /// Registers in `b` and `c` need no covering: each was `a` to the instruction that filled it.
    pub fn emit(&mut self, op: Op, a: Register, b: u32, c: u32) {
        self.cover(a + 1);
        self.emit_plain(op, a, b, c);
    }

    /// The second word of the latest instruction.
    pub fn extra(&mut self, word: u32) {
        self.words.push(word);
        self.lines.push(self.line);
    }

    /// Covers a run of registers, and encodes its length.
    pub fn run(&mut self, first: Register, count: Count) -> u32 {
        self.cover(first + count.unwrap_or(0));
        count.map_or(0, |count| count + 1)
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        if to != from {
            self.emit(Op::Move, to, from, 0);
        }
    }

    /// Records the latest instruction's operands, for the message if it fails.
    pub fn note(&mut self, operands: &[(Register, Naming)]) {
        if let [(_, None)] = operands {
            return;
        }
        for &(register, naming) in operands {
            let text = naming.map(|(kind, name)| [kind.as_bytes(), b" '", name, b"'"].concat());
            let text = self.chunk.string(&text.unwrap_or_default());
            let (at, words) = (self.latest, self.words.len() - self.latest);
            self.notes.push(Note { text, at, words, register });
        }
    }

    pub fn number(&mut self, number: f64) -> u32 {
        self.constant(Constant::Number { bits: number.to_bits() })
    }

    pub fn string(&mut self, text: &[u8]) -> u32 {
        let id = self.chunk.string(text);
        self.constant(Constant::String(id))
    }

    fn constant(&mut self, constant: Constant) -> u32 {
        self.require(self.constants.len() < MAX_CONSTANTS, "constant table overflow");
        *self.constant_indices.entry(constant).or_insert_with(|| {
            self.constants.push(constant);
            self.constants.len() as u32 - 1
        })
    }

    pub fn load(&mut self, to: Register, constant: u32) {
        if i16::try_from(constant).is_ok() {
            self.emit(Op::LoadConstant, to, constant & 0xff, constant >> 8);
        } else {
            self.emit(Op::LoadFarConstant, to, 0, 0);
            self.extra(constant);
        }
    }

    /// A `Capture` for each of the function's upvalues must follow.
    pub fn closure(&mut self, to: Register, function: FunctionId) {
        let index = self.children.len() as u32;
        self.require(i16::try_from(index).is_ok(), "function has more than 32768 inner functions");
        self.children.push(function);
        self.emit(Op::NewClosure, to, index & 0xff, index >> 8);
    }

    pub fn here(&self) -> Label {
        Label(self.words.len())
    }

    pub fn jump(&mut self, op: Op, a: Register) -> Jump {
        if self.chunk.reach == Reach::Near {
            self.emit(op, a, 0, 0);
            return Jump(self.latest);
        }
        // Step over a far jump, and let the instruction jump back to it.
        self.emit_plain(Op::Jump, 0, 1, 0);
        self.emit_plain(Op::JumpFar, 0, 0, 0);
        let far = Jump(self.latest);
        let [low, high] = (-2_i16).to_le_bytes();
        self.emit(op, a, low.into(), high.into());
        far
    }

    pub fn aim(&mut self, Jump(from): Jump, Label(to): Label) {
        let offset = to as i64 - from as i64 - 1;
        let bits = if self.chunk.reach == Reach::Near { 16 } else { 24 };
        self.require(offset.abs() < 1 << (bits - 1), "control structure too long");
        self.words[from] |= (offset as u32) << (32 - bits);
    }

    /// Aims jumps at the next instruction.
    pub fn land(&mut self, jumps: impl IntoIterator<Item = Jump>) {
        for jump in jumps {
            self.aim(jump, self.here());
        }
    }

    /// Adds the function to the chunk. Its last instruction must be a `Return`.
    pub fn finish(self, function: &Function) -> FunctionId {
        let name = self.chunk.name;
        let (id, out) = self.chunk.add_function();
        let (parameters, upvalues) = (function.parameters as u8, function.upvalues.len() as u8);
        let takes_varargs = u8::from(function.varargs != Varargs::None);
        let (flags, type_info_size) = (0, 0);
        out.bytes(&[
            self.frame_size as u8,
            parameters,
            upvalues,
            takes_varargs,
            flags,
            type_info_size,
        ]);
        out.list(&self.words, |out, word| out.bytes(&word.to_ne_bytes()));
        out.list(&self.constants, |out, constant| match constant {
            Constant::Number { bits } => {
                out.bytes(&[2]);
                out.bytes(&bits.to_ne_bytes());
            }
            Constant::String(id) => {
                out.bytes(&[3]);
                out.varint(id.0);
            }
        });
        out.list(&self.children, |out, child| out.varint(child.0));
        out.varint(function.line);
        out.varint(name.0);

        out.bytes(&[1]); // Lines follow.
        write_lines(out, &self.lines);
        out.bytes(&[1]); // Locals and the names of upvalues follow.
        out.list(&self.notes, |out, note| {
            out.varint(note.text.0);
            out.varint(note.at as u32);
            out.varint((note.at + note.words) as u32);
            out.bytes(&[note.register as u8]);
        });
        out.list(&function.upvalues, |out, _| out.varint(0));
        id
    }
}

/// Each span of instructions has a base line, and each instruction a byte to add to that. Both
/// are written as differences from the one before.
fn write_lines(out: &mut Writer, lines: &[Line]) {
    let lowest = |span: &[Line]| span.iter().copied().min().unwrap_or(0);
    let fits = |span: &[Line]| span.iter().max().is_some_and(|most| most - lowest(span) <= 0xff);
    let span_log2 = [12, 6, 3].into_iter().find(|log2| lines.chunks(1 << log2).all(fits));
    let span_log2: u8 = span_log2.unwrap_or(0);
    out.bytes(&[span_log2]);

    let mut previous = 0;
    for span in lines.chunks(1 << span_log2) {
        let base = lowest(span);
        for offset in span.iter().map(|line| (line - base) as u8) {
            out.bytes(&[offset.wrapping_sub(previous)]);
            previous = offset;
        }
    }
    let mut previous = 0;
    for base in lines.chunks(1 << span_log2).map(lowest) {
        out.bytes(&base.wrapping_sub(previous).to_ne_bytes());
        previous = base;
    }
}
