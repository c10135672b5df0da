//! Generating code for the values of expressions.
//!
//! Invariant: an expression works in the registers from `free` up, and leaves `free` as it was.
//! Any lower destination is written last, so `a = f(a) + a` reads the old `a` throughout.

use super::ast::{
    Arithmetic, Binary, Call, Expr, Field, Function, Line, Operation, Place, Register, Suffix,
    Unary,
};
use super::code::{Count, Naming, Op};
use super::statements::{self, Generator};

/// How many items of a table constructor wait in registers before they are stored.
const ITEMS_PER_BATCH: u32 = 50;

/// Luau's inline versions of library functions. They handle the usual arguments just as ours do,
/// and leave all others to the call that follows them. Scripts cannot redefine a global.
pub mod builtin {
    pub const SELECT_FROM_VARARGS: u32 = 57;
    pub const RAW_LENGTH: u32 = 58;

    pub fn find(library: &[u8], name: &[u8]) -> Option<u32> {
        Some(match (library, name) {
            (b"", b"assert") => 1,
            (b"math", b"abs") => 2,
            (b"math", b"ceil") => 7,
            (b"math", b"floor") => 12,
            (b"math", b"max") => 18,
            (b"math", b"min") => 19,
            (b"", b"type") => 40,
            (b"string", b"byte") => 41,
            (b"string", b"len") => 43,
            (b"string", b"sub") => 45,
            (b"", b"rawget") => 50,
            (b"table", b"insert") => 52,
            (b"", b"tonumber") => 62,
            (b"", b"tostring") => 63,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub enum Key {
    /// A string constant.
    Field(u32),
    /// One less than an index from 1 to 256.
    Item(u32),
    Register(Register),
}

impl Expr<'_> {
    pub fn naming(&self) -> Naming<'_> {
        match self {
            Self::Variable(variable) => match variable.place {
                Place::Local(_) => Some(("local", variable.name)),
                Place::Upvalue(_) => Some(("upvalue", variable.name)),
            },
            Self::Global(name, _) => Some(("global", name)),
            Self::Parenthesised(inner) => inner.naming(),
            Self::Path(_, suffixes) => suffixes.last()?.naming(),
            _ => None,
        }
    }
}

impl Suffix<'_> {
    pub fn naming(&self) -> Naming<'_> {
        match self {
            Self::Index(Expr::String(name), _) => Some(("field", name)),
            Self::Index(..) => Some(("field", b"?")),
            Self::Call(_) => None,
        }
    }
}

impl<'a> Generator<'_, 'a> {
    /// Takes the first free register.
    pub fn reserve(&mut self) -> Register {
        self.free += 1;
        self.free - 1
    }

    /// Evaluates into the first free register, and takes it.
    pub fn push(&mut self, value: &'a Expr) -> Register {
        self.store(value, self.free);
        self.reserve()
    }

    /// Like `push`, but a local is used where it is.
    pub fn operand(&mut self, value: &'a Expr) -> Register {
        match value {
            Expr::Variable(variable) if let Place::Local(register) = variable.place => register,
            Expr::Parenthesised(inner) => self.operand(inner),
            _ => self.push(value),
        }
    }

    /// Pushes a list, with every value of a call or `...` at its end.
    pub fn push_all(&mut self, values: &'a [Expr]) -> Count {
        match self.push_until_open(values) {
            Some(last) => {
                self.open_expression(last, None);
                None
            }
            None => Some(values.len() as u32),
        }
    }

    /// Pushes a list, cut or padded with nil to `count` values.
    pub fn push_exactly(&mut self, values: &'a [Expr], count: u32) {
        let end = self.free + count;
        match self.push_until_open(values) {
            Some(last) => self.open_expression(last, Some(end.saturating_sub(self.free))),
            None => (self.free..end).for_each(|register| self.store(&Expr::Nil, register)),
        }
        self.free = end;
    }

    /// Pushes a list, except for a call or `...` at its end, which it returns.
    fn push_until_open(&mut self, values: &'a [Expr]) -> Option<&'a Expr<'a>> {
        let open = values.last().filter(|last| last.is_open());
        for value in &values[..values.len() - usize::from(open.is_some())] {
            self.push(value);
        }
        open
    }

    /// Evaluates a call or `...` into the free registers, without taking them.
    pub fn open_expression(&mut self, value: &'a Expr, count: Count) {
        if let Expr::Path(first, suffixes) = value {
            self.path(first, suffixes, self.free, count);
        } else {
            let count = self.code.run(self.free, count);
            self.code.emit(Op::GetVarargs, self.free, count, 0);
        }
    }

    pub fn store(&mut self, value: &'a Expr, to: Register) {
        match value {
            Expr::Nil => self.code.emit(Op::LoadNil, to, 0, 0),
            Expr::Boolean(value) => self.code.emit(Op::LoadBoolean, to, (*value).into(), 0),
            Expr::Number(number) => {
                let constant = self.code.number(*number);
                self.code.load(to, constant);
            }
            Expr::String(text) => {
                let constant = self.code.string(text);
                self.code.load(to, constant);
            }
            Expr::Varargs => self.code.emit(Op::GetVarargs, to, 2, 0),
            Expr::Variable(variable) => match variable.place {
                Place::Local(register) => self.code.copy(to, register),
                Place::Upvalue(index) => self.code.emit(Op::GetUpvalue, to, index, 0),
            },
            Expr::Global(name, line) => {
                self.code.line = *line;
                self.global(Op::GetGlobal, to, name);
            }
            Expr::Function(function) => self.closure(function, to),
            Expr::Table(fields) => self.table(fields, to),
            Expr::Parenthesised(inner) => self.store(inner, to),
            Expr::Unary(operator, operand, line) => self.unary(*operator, operand, *line, to),
            Expr::Chain(first, operations) => self.chain(first, operations, to),
            Expr::Path(first, suffixes) => self.path(first, suffixes, to, Some(1)),
        }
    }

    pub fn global(&mut self, op: Op, register: Register, name: &[u8]) {
        let name = self.code.string(name);
        self.code.emit(op, register, 0, 0);
        self.code.extra(name);
    }

    fn closure(&mut self, function: &'a Function, to: Register) {
        const BY_VALUE: u32 = 0;
        const BY_REFERENCE: u32 = 1;
        const FROM_UPVALUE: u32 = 2;

        let id = statements::function(self.code.chunk, self.program, function);
        self.code.closure(to, id);
        for upvalue in &function.upvalues {
            let (kind, source) = match (upvalue.place, self.program.assigned[upvalue.id as usize]) {
                (Place::Local(register), false) => (BY_VALUE, register),
                (Place::Local(register), true) => (BY_REFERENCE, register),
                (Place::Upvalue(index), _) => (FROM_UPVALUE, index),
            };
            self.code.emit_plain(Op::Capture, kind, source, 0);
        }
    }

    fn table(&mut self, fields: &'a [Field], to: Register) {
        let open = match fields.last() {
            Some(Field::Item(last)) if last.is_open() => Some(last),
            _ => None,
        };
        let fields = &fields[..fields.len() - usize::from(open.is_some())];
        let items = fields.iter().filter(|field| matches!(field, Field::Item(_))).count() as u32;
        let table = self.reserve();
        self.new_table(table, items, fields.len() as u32 - items);

        let (mut stored, mut waiting) = (0, 0);
        for field in fields {
            match field {
                Field::Item(value) => {
                    self.push(value);
                    waiting += 1;
                }
                Field::Keyed { key, value, line } => {
                    let (key, value) = (self.key(key, Self::operand), self.operand(value));
                    self.code.line = *line;
                    self.set_entry(table, key, value);
                }
            }
            if waiting == ITEMS_PER_BATCH {
                self.set_list(table, Some(waiting), stored + 1);
                (stored, waiting) = (stored + waiting, 0);
            }
            self.free = table + 1 + waiting;
        }
        if let Some(open) = open {
            self.open_expression(open, None);
            self.set_list(table, None, stored + 1);
        } else if waiting > 0 {
            self.set_list(table, Some(waiting), stored + 1);
        }
        self.free = table;
        self.code.copy(to, table);
    }

    pub fn new_table(&mut self, to: Register, items: u32, fields: u32) {
        let size_class = if fields == 0 { 0 } else { fields.next_power_of_two().ilog2() + 1 };
        self.code.emit(Op::NewTable, to, size_class, 0);
        self.code.extra(items);
    }

    /// Stores the registers above `table` in it.
    pub fn set_list(&mut self, table: Register, count: Count, first_index: u32) {
        let count = self.code.run(table + 1, count);
        self.code.emit(Op::SetList, table, table + 1, count);
        self.code.extra(first_index);
    }

    pub fn key(&mut self, key: &'a Expr, evaluate: fn(&mut Self, &'a Expr) -> Register) -> Key {
        match key {
            Expr::String(name) => Key::Field(self.code.string(name)),
            Expr::Number(index) if index.fract() == 0.0 && (1.0..=256.0).contains(index) => {
                Key::Item(*index as u32 - 1)
            }
            _ => Key::Register(evaluate(self, key)),
        }
    }

    pub fn set_entry(&mut self, table: Register, key: Key, value: Register) {
        self.entry([Op::SetField, Op::SetItem, Op::SetTable], value, table, key);
    }

    fn get_entry(&mut self, to: Register, (table, naming): (Register, Naming), key: Key) {
        self.entry([Op::GetField, Op::GetItem, Op::GetTable], to, table, key);
        self.code.note(&[(table, naming)]);
    }

    fn entry(&mut self, [field, item, any]: [Op; 3], value: Register, table: Register, key: Key) {
        match key {
            Key::Field(constant) => {
                self.code.emit(field, value, table, 0);
                self.code.extra(constant);
            }
            Key::Item(index) => self.code.emit(item, value, table, index),
            Key::Register(key) => self.code.emit(any, value, table, key),
        }
    }

    /// `results` is for a call at the end. Unless it is one, `to` must be the first free register.
    pub fn path(&mut self, first: &'a Expr, suffixes: &'a [Suffix], to: Register, results: Count) {
        let base = self.free;
        let mut value = (self.operand(first), first.naming());
        for (index, suffix) in suffixes.iter().enumerate() {
            let (to, results) =
                if index + 1 == suffixes.len() { (to, results) } else { (base, Some(1)) };
            match suffix {
                Suffix::Index(key, line) => {
                    let key = self.key(key, Self::operand);
                    self.code.line = *line;
                    self.get_entry(to, value, key);
                }
                Suffix::Call(call) => {
                    self.call(base, value, find_builtin(first, &suffixes[..index]), call, results);
                    self.code.copy(to, base);
                }
            }
            value = (base, suffix.naming());
            self.free = base + 1;
        }
        self.free = base;
    }

    fn call(
        &mut self,
        base: Register,
        (callee, mut naming): (Register, Naming<'a>),
        builtin: Option<u32>,
        call: &'a Call,
        results: Count,
    ) {
        self.free = base + 1;
        if let Some(method) = call.method {
            let (object, key) = (self.reserve(), Key::Field(self.code.string(method)));
            self.code.copy(object, callee);
            self.code.line = call.line;
            self.get_entry(base, (object, naming), key);
            naming = Some(("method", method));
        } else {
            self.code.copy(base, callee);
        }
        let arguments = self.push_all(&call.arguments).map(|_| self.free - base - 1);
        let (arguments, results) =
            (self.code.run(base + 1, arguments), self.code.run(base, results));
        self.code.line = call.line;
        if let Some(builtin) = builtin.filter(|_| call.method.is_none()) {
            self.code.emit_plain(Op::FastCall, builtin, 0, 0);
        }
        self.code.emit(Op::Call, base, arguments, results);
        self.code.note(&[(base, naming)]);
    }

    fn unary(&mut self, operator: Unary, operand: &'a Expr, line: Line, to: Register) {
        let base = self.free;
        let from = self.operand(operand);
        self.free = base;
        self.code.line = line;
        match operator {
            Unary::Not => self.code.emit(Op::Not, to, from, 0),
            Unary::Minus => {
                self.code.emit(Op::Minus, to, from, 0);
                self.code.note(&[(from, operand.naming())]);
            }
            Unary::Length => {
                // Lua 5.1 ignores a table's `__len`, so `Length` is left only the errors. The call
                // never runs: it tells the builtin where its result goes.
                self.code.emit_plain(Op::FastCallWithOne, builtin::RAW_LENGTH, from, 2);
                self.code.emit(Op::Length, to, from, 0);
                self.code.note(&[(from, operand.naming())]);
                self.code.emit_plain(Op::Jump, 0, 1, 0);
                self.code.emit(Op::Call, to, 2, 2);
            }
        }
    }

    /// Evaluates the start of a chain, which may be just its first operand, as `operand` does.
    pub fn chain_operand(
        &mut self,
        first: &'a Expr,
        operations: &'a [Operation],
    ) -> (Register, Naming<'a>) {
        if operations.is_empty() {
            return (self.operand(first), first.naming());
        }
        self.chain(first, operations, self.free);
        (self.reserve(), None)
    }

    fn chain(&mut self, first: &'a Expr, operations: &'a [Operation], to: Register) {
        let base = self.free;
        let mut left = (self.operand(first), first.naming());
        for (index, operation) in operations.iter().enumerate() {
            let to = if index + 1 == operations.len() { to } else { base };
            match operation.operator {
                Binary::Arithmetic(operator) => self.arithmetic(operator, left, operation, to),
                Binary::Concat => self.concat(base, left, operation, to),
                Binary::Compare(comparison) => {
                    let holds = self.compare(comparison, left.0, operation, true);
                    self.code.emit(Op::LoadBoolean, to, 0, 1);
                    self.code.land([holds]);
                    self.code.emit(Op::LoadBoolean, to, 1, 0);
                }
                Binary::And | Binary::Or => {
                    let op =
                        if operation.operator == Binary::Or { Op::JumpIf } else { Op::JumpIfNot };
                    self.code.copy(base, left.0);
                    let decided = self.code.jump(op, base);
                    self.free = base;
                    self.store(&operation.right, base);
                    self.code.land([decided]);
                    self.code.copy(to, base);
                }
            }
            left = (base, None);
            self.free = base + 1;
        }
        self.free = base;
    }

    fn arithmetic(
        &mut self,
        operator: Arithmetic,
        left: (Register, Naming),
        operation: &'a Operation,
        to: Register,
    ) {
        let (op, with_constant) = match operator {
            Arithmetic::Add => (Op::Add, Some(Op::AddConstant)),
            Arithmetic::Subtract => (Op::Subtract, Some(Op::SubtractConstant)),
            Arithmetic::Multiply => (Op::Multiply, Some(Op::MultiplyConstant)),
            Arithmetic::Divide => (Op::Divide, Some(Op::DivideConstant)),
            Arithmetic::Modulo => (Op::Modulo, Some(Op::ModuloConstant)),
            // Luau's shortcuts for constant powers round differently from `pow`.
            Arithmetic::Power => (Op::Power, None),
        };
        if let (Some(op), Expr::Number(number)) = (with_constant, &operation.right)
            && let constant @ ..=0xff = self.code.number(*number)
        {
            self.code.line = operation.line;
            self.code.emit(op, to, left.0, constant);
            self.code.note(&[left]);
        } else {
            let right = self.operand(&operation.right);
            self.code.line = operation.line;
            self.code.emit(op, to, left.0, right);
            self.code.note(&[left, (right, operation.right.naming())]);
        }
    }

    /// Joins all of `a .. b .. c` in one instruction.
    fn concat(
        &mut self,
        base: Register,
        left: (Register, Naming<'a>),
        operation: &'a Operation,
        to: Register,
    ) {
        self.code.copy(base, left.0);
        self.free = base + 1;
        let mut operands = vec![(base, left.1)];
        let mut right = &operation.right;
        while let Expr::Chain(first, operations) = right
            && let [start @ .., last] = &operations[..]
            && last.operator == Binary::Concat
        {
            let register = self.free;
            let (from, naming) = self.chain_operand(first, start);
            self.code.copy(register, from);
            self.free = register + 1;
            operands.push((register, naming));
            right = &last.right;
        }
        operands.push((self.push(right), right.naming()));
        self.code.line = operation.line;
        self.code.emit(Op::Concat, to, base, self.free - 1);
        self.code.note(&operands);
    }
}

fn find_builtin(first: &Expr, path: &[Suffix]) -> Option<u32> {
    match (first, path) {
        (Expr::Global(name, _), []) => builtin::find(b"", name),
        (Expr::Global(library, _), [Suffix::Index(Expr::String(name), _)]) => {
            builtin::find(library, name)
        }
        _ => None,
    }
}
