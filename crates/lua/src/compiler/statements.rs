//! Generating code for functions and statements.
//!
//! Invariant: between statements, the registers in use are exactly the live locals.

use super::ast::{
    Block, Call, Expr, Function, Line, Place, Program, Register, Statement, Suffix, Varargs,
};
use super::chunk::{Chunk, FunctionId};
use super::code::{Code, Jump, Label, Naming, Op};
use super::expressions::{Key, builtin};

/// Marks a `GenericFor` as one that stops at the first nil.
const IPAIRS_FLAG: u32 = 1 << 31;

pub struct Generator<'c, 'a> {
    pub code: Code<'c>,
    pub program: &'a Program<'a>,
    function: &'a Function<'a>,
    /// The first register that is not in use.
    pub free: Register,
    loops: Vec<Loop>,
    start: Label,
}

struct Loop {
    base: Register,
    captures: bool,
    breaks: Vec<Jump>,
}

/// The left side of an assignment, with its table and key already evaluated.
enum Target<'a> {
    Variable(Place),
    Global(&'a [u8]),
    Entry(Register, Naming<'a>, Key),
}

pub fn function<'a>(chunk: &mut Chunk, program: &'a Program, function: &'a Function) -> FunctionId {
    let code = Code::new(chunk, function.line.max(1));
    let (start, free) = (code.here(), function.parameters);
    let mut generator = Generator { code, program, function, free, loops: Vec::new(), start };
    generator.prologue();
    generator.statements(&function.body);
    generator.return_statement(&[]);
    generator.code.finish(function)
}

impl<'a> Generator<'_, 'a> {
    fn prologue(&mut self) {
        self.code.cover(self.free);
        if self.function.varargs != Varargs::None {
            self.code.emit_plain(Op::PrepareVarargs, self.function.parameters, 0, 0);
        }
        match self.function.varargs {
            Varargs::None | Varargs::Plain => {}
            Varargs::EmptyArg => drop(self.push(&Expr::Nil)),
            Varargs::TableArg => self.push_arg_table(),
        }
    }

    /// `{n = select('#', ...), ...}`
    fn push_arg_table(&mut self) {
        let (table, scratch) = (self.free, self.free + 1);
        self.new_table(table, 0, 1);
        self.code.emit(Op::GetVarargs, scratch, 0, 0);
        self.set_list(table, None, 1);
        let (hash, n) = (self.code.string(b"#"), self.code.string(b"n"));
        self.code.emit(Op::LoadNil, scratch, 0, 0);
        self.code.load(scratch + 1, hash);
        self.code.emit_plain(Op::FastCall, builtin::SELECT_FROM_VARARGS, 0, 0);
        self.code.emit(Op::Call, scratch, 2, 2);
        self.set_entry(table, Key::Field(n), scratch);
        self.free += 1;
    }

    fn statements(&mut self, block: &'a Block) {
        for (line, statement) in &block.statements {
            self.code.line = *line;
            self.statement(statement);
        }
    }

    fn block(&mut self, block: &'a Block) {
        let base = self.free;
        self.statements(block);
        self.leave(base, block.captures);
        self.free = base;
    }

    /// Gives closures their own copies of the locals from `base` up.
    fn leave(&mut self, base: Register, captures: bool) {
        if captures && self.free > base {
            self.code.emit(Op::CloseUpvalues, base, 0, 0);
        }
    }

    fn statement(&mut self, statement: &'a Statement) {
        match statement {
            Statement::Call(call) => self.open_expression(call, Some(0)),
            Statement::Local { count, values } => self.push_exactly(values, *count),
            Statement::Assign { targets, values, line } => self.assign(targets, values, *line),
            Statement::Do(block) => self.block(block),
            Statement::If { arms, otherwise } => self.if_statement(arms, otherwise),
            Statement::While(condition, body) => self.while_loop(condition, body),
            Statement::Repeat(body, condition) => self.repeat_loop(body, condition),
            Statement::NumericFor { bounds, body, line } => self.numeric_for(bounds, body, *line),
            Statement::GenericFor { count, values, body, line } => {
                self.generic_for(*count, values, body, *line);
            }
            Statement::Return(values) => self.return_statement(values),
            Statement::Break => self.break_statement(),
        }
    }

    fn assign(&mut self, targets: &'a [Expr], values: &'a [Expr], line: Line) {
        let base = self.free;
        if let ([target], [value]) = (targets, values) {
            match self.target(target, Self::operand) {
                Target::Variable(Place::Local(register)) => self.store(value, register),
                target => {
                    let value = self.operand(value);
                    self.set(target, value, line);
                }
            }
        } else {
            // Tables and keys are copied, because one of the other targets may be their variable.
            let targets: Vec<_> =
                targets.iter().map(|each| self.target(each, Self::push)).collect();
            self.push_exactly(values, targets.len() as u32);
            for target in targets.into_iter().rev() {
                self.free -= 1;
                self.set(target, self.free, line);
            }
        }
        self.free = base;
    }

    fn target(
        &mut self,
        target: &'a Expr,
        evaluate: fn(&mut Self, &'a Expr) -> Register,
    ) -> Target<'a> {
        match target {
            Expr::Variable(variable) => Target::Variable(variable.place),
            Expr::Global(name, _) => Target::Global(name),
            Expr::Path(first, suffixes)
                if let [path @ .., Suffix::Index(key, _)] = &suffixes[..] =>
            {
                let (table, naming) = match path {
                    [] => (evaluate(self, first), first.naming()),
                    [.., last] => {
                        self.path(first, path, self.free, Some(1));
                        (self.reserve(), last.naming())
                    }
                };
                Target::Entry(table, naming, self.key(key, evaluate))
            }
            _ => unreachable!("the parser accepts no other target"),
        }
    }

    fn set(&mut self, target: Target, value: Register, line: Line) {
        self.code.line = line;
        match target {
            Target::Variable(Place::Local(register)) => self.code.copy(register, value),
            Target::Variable(Place::Upvalue(index)) => {
                self.code.emit(Op::SetUpvalue, value, index, 0)
            }
            Target::Global(name) => self.global(Op::SetGlobal, value, name),
            Target::Entry(table, naming, key) => {
                self.set_entry(table, key, value);
                self.code.note(&[(table, naming)]);
            }
        }
    }

    fn if_statement(&mut self, arms: &'a [(Expr, Block)], otherwise: &'a Block) {
        let mut done = Vec::new();
        for (index, (condition, block)) in arms.iter().enumerate() {
            let next_arm = self.branch(condition, false);
            self.block(block);
            if index + 1 < arms.len() || !otherwise.statements.is_empty() {
                done.push(self.code.jump(Op::Jump, 0));
            }
            self.code.land(next_arm);
        }
        self.block(otherwise);
        self.code.land(done);
    }

    /// Generates a body whose first `variables` locals the loop sets, and returns its `break`s.
    /// Its locals are still in use afterwards.
    fn loop_body(&mut self, body: &'a Block, variables: u32) -> Vec<Jump> {
        self.loops.push(Loop { base: self.free, captures: body.captures, breaks: Vec::new() });
        self.free += variables;
        self.statements(body);
        self.loops.pop().expect("it was pushed above").breaks
    }

    fn jump_back(&mut self, op: Op, register: Register, to: Label) {
        let jump = self.code.jump(op, register);
        self.code.aim(jump, to);
    }

    fn while_loop(&mut self, condition: &'a Expr, body: &'a Block) {
        let (base, start) = (self.free, self.code.here());
        let done = self.branch(condition, false);
        let breaks = self.loop_body(body, 0);
        self.leave(base, body.captures);
        self.jump_back(Op::JumpBack, 0, start);
        self.code.land(done.into_iter().chain(breaks));
        self.free = base;
    }

    fn repeat_loop(&mut self, body: &'a Block, condition: &'a Expr) {
        let (base, start) = (self.free, self.code.here());
        let breaks = self.loop_body(body, 0);
        // Only `JumpBack` can be interrupted, so the condition does not jump to the start itself.
        let done = self.branch(condition, true);
        self.leave(base, body.captures);
        self.jump_back(Op::JumpBack, 0, start);
        self.code.land(done);
        self.leave(base, body.captures);
        self.code.land(breaks);
        self.free = base;
    }

    fn numeric_for(&mut self, bounds: &'a [Expr; 3], body: &'a Block, line: Line) {
        let base = self.free;
        let [limit, step, index, variable] = [base, base + 1, base + 2, base + 3];
        self.free = variable;
        for (bound, register) in bounds.iter().zip([index, limit, step]) {
            self.store(bound, register);
        }
        // This only checks the types. Lua 5.1 then takes a step back and one forward, which rounds.
        self.code.line = line;
        self.code.emit(Op::PrepareNumericFor, base, 0, 0);
        self.code.emit(Op::Subtract, index, index, step);
        let enter = self.code.jump(Op::Jump, 0);

        let start = self.code.here();
        self.code.copy(variable, index);
        let breaks = self.loop_body(body, 1);
        self.leave(variable, body.captures);
        self.code.land([enter]);
        self.code.line = line;
        self.jump_back(Op::NumericFor, base, start);
        self.code.land(breaks);
        self.free = base;
    }

    fn generic_for(&mut self, count: u32, values: &'a [Expr], body: &'a Block, line: Line) {
        let base = self.free;
        self.push_exactly(values, 3);
        let variables = self.free;
        // The iterator is called from the variables' registers, with two arguments.
        self.code.cover(variables + count.max(3));

        self.code.line = line;
        let mut enter = Vec::new();
        let (prepare, flag) = match called_global(values) {
            Some(b"pairs") => (Op::PreparePairs, 0),
            Some(b"ipairs") if count <= 2 => (Op::PrepareIpairs, IPAIRS_FLAG),
            _ => {
                // Luau would walk a bare table. Its preparation is left only nil and false to refuse.
                enter.push(self.code.jump(Op::JumpIf, base));
                (Op::PrepareGenericFor, 0)
            }
        };
        enter.push(self.code.jump(prepare, base));

        let start = self.code.here();
        let breaks = self.loop_body(body, count);
        self.leave(variables, body.captures);
        self.code.land(enter);
        self.code.line = line;
        self.jump_back(Op::GenericFor, base, start);
        self.code.extra(count | flag);
        self.code.land(breaks);
        self.free = base;
    }

    fn break_statement(&mut self) {
        let mut inner = self.loops.pop().expect("the parser refuses a break outside a loop");
        self.leave(inner.base, inner.captures);
        inner.breaks.push(self.code.jump(Op::Jump, 0));
        self.loops.push(inner);
    }

    fn return_statement(&mut self, values: &'a [Expr]) {
        let (base, captures) = (self.free, self.function.body.captures);
        if let Some(arguments) = self.call_to_self(values) {
            // Luau has no tail calls. This kind, which is how scripts loop, can be a jump.
            self.push_exactly(arguments, self.function.parameters);
            self.free = base;
            self.leave(0, captures);
            for parameter in 0..self.function.parameters {
                self.code.copy(parameter, base + parameter);
            }
            return self.jump_back(Op::JumpBack, 0, self.start);
        }
        let (first, count) = match values {
            [value] if !value.is_open() => (self.operand(value), Some(1)),
            _ => (base, self.push_all(values)),
        };
        self.free = base;
        self.leave(0, captures);
        let count = self.code.run(first, count);
        self.code.emit(Op::Return, first, count, 0);
    }

    /// The arguments, if `values` is one call to a variable that can only hold this function.
    fn call_to_self(&self, values: &'a [Expr]) -> Option<&'a [Expr<'a>]> {
        let (Expr::Variable(callee), arguments) = single_call(values)? else {
            return None;
        };
        let is_self = Some(callee.id) == self.function.own_variable
            && !self.program.assigned[callee.id as usize];
        (is_self && self.function.varargs == Varargs::None).then_some(arguments)
    }
}

/// The callee and arguments of `f(...)`, if that is the whole list.
fn single_call<'a>(values: &'a [Expr]) -> Option<(&'a Expr<'a>, &'a [Expr<'a>])> {
    let [Expr::Path(callee, suffixes)] = values else {
        return None;
    };
    match &suffixes[..] {
        [Suffix::Call(Call { method: None, arguments, .. })] => Some((callee, arguments)),
        _ => None,
    }
}

fn called_global<'a>(values: &'a [Expr]) -> Option<&'a [u8]> {
    if let (Expr::Global(name, _), _) = single_call(values)? { Some(name) } else { None }
}
