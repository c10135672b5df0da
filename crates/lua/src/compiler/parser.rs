//! Tokens to a syntax tree: statements here, and expressions in the module below. Errors are
//! worded as Lua 5.1 words them, and the first one in the source is the one reported.

mod expressions;

use std::mem;

use super::ast::{Block, Expr, Function, Line, Name, Program, Statement, Suffix, Varargs};
use super::lexer::{END, Lexer, Token};
use super::scopes::{HIDDEN, Scopes};
use super::{Parsed, syntax_error};

/// Bounds the stack that parsing, generating code and dropping the tree all need.
const MAX_NESTING: u32 = 200;

/// Bounds the time and memory of one compilation. It is a few megabytes of dense source.
const MAX_TOKENS: u32 = 1 << 20;

pub fn parse(source: &[u8]) -> Parsed<Program<'_>> {
    let mut parser = Parser {
        lexer: Lexer::new(source),
        token: Token::Fixed(END),
        last_line: 1,
        tokens: 0,
        nesting: 0,
        scopes: Scopes::default(),
    };
    parser.advance()?;
    parser.scopes.open_function(0);
    parser.scopes.function().takes_varargs = true;
    let body = parser.block()?;
    parser.expect(END)?;
    let main = Function {
        parameters: 0,
        varargs: Varargs::Plain,
        upvalues: Vec::new(),
        own_variable: None,
        body,
        line: 0,
    };
    Ok(Program { main, assigned: parser.scopes.assigned })
}

struct Parser<'s> {
    lexer: Lexer<'s>,
    token: Token<'s>,
    /// Where the token before `token` ended.
    last_line: Line,
    tokens: u32,
    nesting: u32,
    scopes: Scopes<'s>,
}

impl<'s> Parser<'s> {
    fn advance(&mut self) -> Parsed<Token<'s>> {
        self.tokens += 1;
        if self.tokens > MAX_TOKENS {
            return syntax_error(self.line(), format!("chunk has more than {MAX_TOKENS} tokens"));
        }
        self.last_line = self.line();
        Ok(mem::replace(&mut self.token, self.lexer.token()?))
    }

    fn line(&self) -> Line {
        self.lexer.line
    }

    fn error<T>(&self, message: &str) -> Parsed<T> {
        self.lexer.error(message, &self.token)
    }

    /// The current token if it is a keyword or punctuation, and otherwise nothing.
    fn fixed(&self) -> &'static str {
        if let Token::Fixed(text) = self.token { text } else { "" }
    }

    fn accept(&mut self, text: &str) -> Parsed<bool> {
        let found = self.fixed() == text;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.accept(text)? { Ok(()) } else { self.error(&format!("'{text}' expected")) }
    }

    fn expect_closing(&mut self, text: &str, opening: &str, line: Line) -> Parsed<()> {
        if self.fixed() != text && line != self.line() {
            return self.error(&format!("'{text}' expected (to close '{opening}' at line {line})"));
        }
        self.expect(text)
    }

    fn name(&mut self) -> Parsed<Name<'s>> {
        let Token::Name(name) = self.token else {
            return self.error("'<name>' expected");
        };
        self.advance()?;
        Ok(name)
    }

    /// Adds to a list of locals that are about to be declared.
    fn add_local(&mut self, names: &mut Vec<Name<'s>>, name: Name<'s>) -> Parsed<()> {
        names.push(name);
        self.scopes.check_room(names.len()).or_else(|problem| syntax_error(self.line(), problem))
    }

    fn add_named_local(&mut self, names: &mut Vec<Name<'s>>) -> Parsed<()> {
        let name = self.name()?;
        self.add_local(names, name)
    }

    fn declare(&mut self, names: &[Name<'s>]) {
        for name in names {
            self.scopes.declare(name);
        }
    }

    fn descend(&mut self) -> Parsed<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return syntax_error(self.line(), "chunk has too many syntax levels");
        }
        Ok(())
    }

    fn at_end_of_block(&self) -> bool {
        matches!(self.fixed(), "else" | "elseif" | "end" | "until" | END)
    }

    fn statements(&mut self) -> Parsed<Vec<(Line, Statement<'s>)>> {
        self.descend()?;
        let mut statements = Vec::new();
        while !self.at_end_of_block() {
            let (line, is_last) = (self.line(), matches!(self.fixed(), "return" | "break"));
            statements.push((line, self.statement(line)?));
            self.accept(";")?;
            if is_last {
                break;
            }
        }
        self.nesting -= 1;
        Ok(statements)
    }

    fn block(&mut self) -> Parsed<Block<'s>> {
        self.block_with(&[])
    }

    fn block_with(&mut self, locals: &[Name<'s>]) -> Parsed<Block<'s>> {
        let mark = self.scopes.open_block();
        self.declare(locals);
        let statements = self.statements()?;
        Ok(Block { statements, captures: self.scopes.close_block(mark) })
    }

    /// `do ... end`, after the head of a loop that `keyword` began on `line`.
    fn loop_body(&mut self, locals: &[Name<'s>], keyword: &str, line: Line) -> Parsed<Block<'s>> {
        self.expect("do")?;
        self.scopes.function().loop_depth += 1;
        let body = self.block_with(locals)?;
        self.scopes.function().loop_depth -= 1;
        self.expect_closing("end", keyword, line)?;
        Ok(body)
    }

    fn statement(&mut self, line: Line) -> Parsed<Statement<'s>> {
        let rest: fn(&mut Self, Line) -> Parsed<Statement<'s>> = match self.fixed() {
            "if" => Self::if_statement,
            "while" => Self::while_statement,
            "do" => Self::do_statement,
            "for" => Self::for_statement,
            "repeat" => Self::repeat_statement,
            "function" => Self::function_statement,
            "local" => Self::local_statement,
            "return" => Self::return_statement,
            "break" => Self::break_statement,
            _ => return self.call_or_assignment(),
        };
        self.advance()?;
        rest(self, line)
    }

    fn if_statement(&mut self, line: Line) -> Parsed<Statement<'s>> {
        let mut arms = Vec::with_capacity(1);
        while arms.is_empty() || self.accept("elseif")? {
            let condition = self.expression()?;
            self.expect("then")?;
            arms.push((condition, self.block()?));
        }
        let otherwise = if self.accept("else")? { self.block()? } else { Block::default() };
        self.expect_closing("end", "if", line)?;
        Ok(Statement::If { arms, otherwise })
    }

    fn while_statement(&mut self, line: Line) -> Parsed<Statement<'s>> {
        Ok(Statement::While(self.expression()?, self.loop_body(&[], "while", line)?))
    }

    fn do_statement(&mut self, line: Line) -> Parsed<Statement<'s>> {
        let block = self.block()?;
        self.expect_closing("end", "do", line)?;
        Ok(Statement::Do(block))
    }

    fn for_statement(&mut self, for_line: Line) -> Parsed<Statement<'s>> {
        let mut names = vec![HIDDEN; 3];
        self.add_named_local(&mut names)?;
        if self.accept("=")? {
            let start = self.expression()?;
            self.expect(",")?;
            let limit = self.expression()?;
            let step = if self.accept(",")? { self.expression()? } else { Expr::Number(1.0) };
            let line = self.line();
            let body = self.loop_body(&names, "for", for_line)?;
            return Ok(Statement::NumericFor {
                bounds: Box::new([start, limit, step]),
                body,
                line,
            });
        }
        if !matches!(self.fixed(), "," | "in") {
            return self.error("'=' or 'in' expected");
        }
        while self.accept(",")? {
            self.add_named_local(&mut names)?;
        }
        self.expect("in")?;
        let line = self.line();
        let values = self.expressions()?;
        let body = self.loop_body(&names, "for", for_line)?;
        Ok(Statement::GenericFor { count: names.len() as u32 - 3, values, body, line })
    }

    fn repeat_statement(&mut self, line: Line) -> Parsed<Statement<'s>> {
        let mark = self.scopes.open_block();
        self.scopes.function().loop_depth += 1;
        let statements = self.statements()?;
        self.scopes.function().loop_depth -= 1;
        self.expect_closing("until", "repeat", line)?;
        // The condition sees the body's locals.
        let condition = self.expression()?;
        let captures = self.scopes.close_block(mark);
        Ok(Statement::Repeat(Block { statements, captures }, condition))
    }

    fn function_statement(&mut self, line: Line) -> Parsed<Statement<'s>> {
        let mut target = self.variable()?;
        let (mut fields, mut is_method) = (Vec::new(), false);
        while !is_method && matches!(self.fixed(), "." | ":") {
            is_method = self.advance()? == Token::Fixed(":");
            fields.push(Suffix::Index(Expr::String(self.name()?.into()), self.last_line));
        }
        if !fields.is_empty() {
            target = Expr::Path(Box::new(target), fields);
        }
        let targets = vec![self.target(target)?];
        let values = vec![Expr::Function(self.function(is_method, line)?)];
        Ok(Statement::Assign { targets, values, line })
    }

    fn local_statement(&mut self, _: Line) -> Parsed<Statement<'s>> {
        let is_function = self.accept("function")?;
        let mut names = Vec::new();
        self.add_named_local(&mut names)?;
        if is_function {
            let own_variable = self.scopes.declare(names[0]);
            let mut function = self.function(false, self.line())?;
            function.own_variable = Some(own_variable);
            return Ok(Statement::Local { count: 1, values: vec![Expr::Function(function)] });
        }
        while self.accept(",")? {
            self.add_named_local(&mut names)?;
        }
        let values = if self.accept("=")? { self.expressions()? } else { Vec::new() };
        self.declare(&names);
        Ok(Statement::Local { count: names.len() as u32, values })
    }

    fn return_statement(&mut self, _: Line) -> Parsed<Statement<'s>> {
        let is_bare = self.at_end_of_block() || self.fixed() == ";";
        Ok(Statement::Return(if is_bare { Vec::new() } else { self.expressions()? }))
    }

    fn break_statement(&mut self, _: Line) -> Parsed<Statement<'s>> {
        if self.scopes.function().loop_depth == 0 {
            return self.error("no loop to break");
        }
        Ok(Statement::Break)
    }

    fn call_or_assignment(&mut self) -> Parsed<Statement<'s>> {
        let first = self.path()?;
        if first.is_call() {
            return Ok(Statement::Call(first));
        }
        let mut targets = vec![self.target(first)?];
        while self.accept(",")? {
            let next = self.path()?;
            targets.push(self.target(next)?);
        }
        self.expect("=")?;
        let values = self.expressions()?;
        Ok(Statement::Assign { targets, values, line: self.last_line })
    }

    /// Checks that an expression can be assigned to.
    fn target(&mut self, target: Expr<'s>) -> Parsed<Expr<'s>> {
        match &target {
            Expr::Variable(variable) => self.scopes.assigned[variable.id as usize] = true,
            Expr::Global(..) | Expr::Path(..) if !target.is_call() => {}
            _ => return self.error("syntax error"),
        }
        Ok(target)
    }

    /// From the parameters to `end`.
    fn function(&mut self, is_method: bool, line: Line) -> Parsed<Box<Function<'s>>> {
        self.scopes.open_function(line);
        let mark = self.scopes.open_block();
        let parameters = self.parameters(is_method)?;
        let arg = self.scopes.function().takes_varargs.then(|| self.scopes.declare(b"arg"));
        let statements = self.statements()?;
        self.expect_closing("end", "function", line)?;

        let body = Block { statements, captures: self.scopes.close_block(mark) };
        let scope = self.scopes.close_function();
        let varargs = match arg.map(|arg| self.scopes.mentioned[arg as usize]) {
            None => Varargs::None,
            Some(true) if !scope.uses_varargs => Varargs::TableArg,
            Some(_) => Varargs::EmptyArg,
        };
        let upvalues = scope.upvalues;
        Ok(Box::new(Function { parameters, varargs, upvalues, own_variable: None, body, line }))
    }

    fn parameters(&mut self, is_method: bool) -> Parsed<u32> {
        let mut names: Vec<Name> = if is_method { vec![b"self"] } else { Vec::new() };
        self.expect("(")?;
        let mut more = self.fixed() != ")";
        while more {
            if self.accept("...")? {
                self.scopes.function().takes_varargs = true;
                break;
            } else if !matches!(self.token, Token::Name(_)) {
                return self.error("<name> or '...' expected");
            }
            self.add_named_local(&mut names)?;
            more = self.accept(",")?;
        }
        self.expect(")")?;
        self.declare(&names);
        Ok(names.len() as u32)
    }
}
