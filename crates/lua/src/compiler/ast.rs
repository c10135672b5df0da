//! The syntax tree, with its names resolved.
//!
//! Invariant: the tree is no deeper than the parser's limit on nesting. Runs such as `a + b + c`
//! and `a.b.c`, which may be of any length, are lists.

use std::borrow::Cow;

pub type Line = u32;
pub type Name<'s> = &'s [u8];
pub type Register = u32;

/// Numbers each declaration of a local in the program.
pub type VariableId = u32;

pub struct Program<'s> {
    pub main: Function<'s>,
    /// For each variable, whether anything assigns to it after its declaration.
    pub assigned: Vec<bool>,
}

pub struct Function<'s> {
    pub parameters: u32,
    pub varargs: Varargs,
    pub upvalues: Vec<Variable<'s>>,
    /// The variable that `local function` declared for it.
    pub own_variable: Option<VariableId>,
    pub body: Block<'s>,
    pub line: Line,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Varargs {
    None,
    /// The main function's.
    Plain,
    /// A local named `arg` follows the parameters, and holds nil.
    EmptyArg,
    /// `arg` holds the extra arguments, as it does if the function never says `...`.
    TableArg,
}

#[derive(Clone, Copy)]
pub struct Variable<'s> {
    pub id: VariableId,
    pub name: Name<'s>,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub enum Place {
    Local(Register),
    Upvalue(u32),
}

#[derive(Default)]
pub struct Block<'s> {
    pub statements: Vec<(Line, Statement<'s>)>,
    /// Whether a closure made within it may refer to one of its locals.
    pub captures: bool,
}

pub enum Statement<'s> {
    Call(Expr<'s>),
    Local {
        count: u32,
        values: Vec<Expr<'s>>,
    },
    Assign {
        targets: Vec<Expr<'s>>,
        values: Vec<Expr<'s>>,
        line: Line,
    },
    Do(Block<'s>),
    If {
        arms: Vec<(Expr<'s>, Block<'s>)>,
        otherwise: Block<'s>,
    },
    While(Expr<'s>, Block<'s>),
    Repeat(Block<'s>, Expr<'s>),
    /// The start, the limit and the step.
    NumericFor {
        bounds: Box<[Expr<'s>; 3]>,
        body: Block<'s>,
        line: Line,
    },
    GenericFor {
        count: u32,
        values: Vec<Expr<'s>>,
        body: Block<'s>,
        line: Line,
    },
    Return(Vec<Expr<'s>>),
    Break,
}

pub enum Expr<'s> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(Cow<'s, [u8]>),
    Varargs,
    Variable(Variable<'s>),
    Global(Name<'s>, Line),
    Function(Box<Function<'s>>),
    Table(Vec<Field<'s>>),
    Parenthesised(Box<Expr<'s>>),
    Unary(Unary, Box<Expr<'s>>, Line),
    /// Applied from left to right, so no operator binds more tightly than the one before it.
    Chain(Box<Expr<'s>>, Vec<Operation<'s>>),
    Path(Box<Expr<'s>>, Vec<Suffix<'s>>),
}

impl Expr<'_> {
    pub fn is_call(&self) -> bool {
        matches!(self, Self::Path(_, suffixes) if matches!(suffixes.last(), Some(Suffix::Call(_))))
    }

    /// Whether it gives any number of values when it ends a list.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Varargs) || self.is_call()
    }
}

pub enum Field<'s> {
    Item(Expr<'s>),
    Keyed { key: Expr<'s>, value: Expr<'s>, line: Line },
}

pub enum Suffix<'s> {
    Index(Expr<'s>, Line),
    Call(Call<'s>),
}

pub struct Call<'s> {
    pub method: Option<Name<'s>>,
    pub arguments: Vec<Expr<'s>>,
    pub line: Line,
}

pub struct Operation<'s> {
    pub operator: Binary,
    pub right: Expr<'s>,
    pub line: Line,
}

#[derive(Clone, Copy)]
pub enum Unary {
    Not,
    Minus,
    Length,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Arithmetic(Arithmetic),
    Concat,
    Compare(Comparison),
    And,
    Or,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}
