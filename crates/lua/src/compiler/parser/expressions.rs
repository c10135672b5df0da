//! Parsing expressions, by precedence climbing.

use super::Parser;
use crate::compiler::ast::{
    Arithmetic, Binary, Call, Comparison, Expr, Field, Name, Operation, Suffix, Unary,
};
use crate::compiler::lexer::Token;
use crate::compiler::{Parsed, syntax_error};

const UNARY_PRECEDENCE: u8 = 6;

fn binary_operator(text: &str) -> Option<(Binary, u8)> {
    Some(match text {
        "or" => (Binary::Or, 1),
        "and" => (Binary::And, 2),
        "==" => (Binary::Compare(Comparison::Equal), 3),
        "~=" => (Binary::Compare(Comparison::NotEqual), 3),
        "<" => (Binary::Compare(Comparison::Less), 3),
        "<=" => (Binary::Compare(Comparison::LessOrEqual), 3),
        ">" => (Binary::Compare(Comparison::Greater), 3),
        ">=" => (Binary::Compare(Comparison::GreaterOrEqual), 3),
        ".." => (Binary::Concat, 4),
        "+" => (Binary::Arithmetic(Arithmetic::Add), 5),
        "-" => (Binary::Arithmetic(Arithmetic::Subtract), 5),
        "*" => (Binary::Arithmetic(Arithmetic::Multiply), 6),
        "/" => (Binary::Arithmetic(Arithmetic::Divide), 6),
        "%" => (Binary::Arithmetic(Arithmetic::Modulo), 6),
        "^" => (Binary::Arithmetic(Arithmetic::Power), 7),
        _ => return None,
    })
}

impl<'s> Parser<'s> {
    pub(super) fn expressions(&mut self) -> Parsed<Vec<Expr<'s>>> {
        let mut list = vec![self.expression()?];
        while self.accept(",")? {
            list.push(self.expression()?);
        }
        Ok(list)
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr<'s>> {
        self.expression_above(0)
    }

    /// Stops at the first operator whose precedence is not above `floor`.
    fn expression_above(&mut self, floor: u8) -> Parsed<Expr<'s>> {
        self.descend()?;
        let first = match self.fixed() {
            "not" => self.unary(Unary::Not),
            "-" => self.unary(Unary::Minus),
            "#" => self.unary(Unary::Length),
            _ => self.operand(),
        }?;
        let mut operations = Vec::new();
        while let Some((operator, precedence)) = binary_operator(self.fixed())
            && precedence > floor
        {
            let groups_to_the_right = matches!(self.advance()?, Token::Fixed(".." | "^"));
            let right = self.expression_above(precedence - u8::from(groups_to_the_right))?;
            operations.push(Operation { operator, right, line: self.last_line });
        }
        self.nesting -= 1;
        operations.shrink_to_fit();
        Ok(if operations.is_empty() { first } else { Expr::Chain(Box::new(first), operations) })
    }

    fn unary(&mut self, operator: Unary) -> Parsed<Expr<'s>> {
        self.advance()?;
        Ok(match (operator, self.expression_above(UNARY_PRECEDENCE)?) {
            (Unary::Minus, Expr::Number(number)) => Expr::Number(-number),
            (_, operand) => Expr::Unary(operator, Box::new(operand), self.last_line),
        })
    }

    fn operand(&mut self) -> Parsed<Expr<'s>> {
        let literal = match &mut self.token {
            Token::Number(number) => Expr::Number(*number),
            Token::String(text) => Expr::String(std::mem::take(text)),
            Token::Fixed("nil") => Expr::Nil,
            Token::Fixed("true") => Expr::Boolean(true),
            Token::Fixed("false") => Expr::Boolean(false),
            Token::Fixed("...") => {
                if !self.scopes.function().takes_varargs {
                    return self.error("cannot use '...' outside a vararg function");
                }
                self.scopes.function().uses_varargs = true;
                Expr::Varargs
            }
            Token::Fixed("{") => return self.table(),
            Token::Fixed("function") => {
                self.advance()?;
                return self.function(false, self.line()).map(Expr::Function);
            }
            _ => return self.path(),
        };
        self.advance()?;
        Ok(literal)
    }

    pub(super) fn variable(&mut self) -> Parsed<Expr<'s>> {
        let name = self.name()?;
        match self.scopes.resolve(name) {
            Ok(Some(variable)) => Ok(Expr::Variable(variable)),
            Ok(None) => Ok(Expr::Global(name, self.last_line)),
            Err(problem) => syntax_error(self.line(), problem),
        }
    }

    /// A name or a parenthesised expression, and the indexing and calls that follow it.
    pub(super) fn path(&mut self) -> Parsed<Expr<'s>> {
        let first = match self.token {
            Token::Name(_) => self.variable(),
            Token::Fixed("(") => self.parenthesised(),
            _ => self.error("unexpected symbol"),
        }?;
        let mut suffixes = Vec::new();
        while let Some(suffix) = self.suffix()? {
            suffixes.push(suffix);
        }
        suffixes.shrink_to_fit();
        Ok(if suffixes.is_empty() { first } else { Expr::Path(Box::new(first), suffixes) })
    }

    fn parenthesised(&mut self) -> Parsed<Expr<'s>> {
        let line = self.line();
        self.advance()?;
        let inner = self.expression()?;
        self.expect_closing(")", "(", line)?;
        Ok(Expr::Parenthesised(Box::new(inner)))
    }

    fn suffix(&mut self) -> Parsed<Option<Suffix<'s>>> {
        let key = match self.token {
            Token::Fixed(".") => {
                self.advance()?;
                Expr::String(self.name()?.into())
            }
            Token::Fixed("[") => self.bracketed_key()?,
            Token::Fixed(":") => {
                self.advance()?;
                let method = self.name()?;
                return self.call(Some(method));
            }
            Token::Fixed("(" | "{") | Token::String(_) => return self.call(None),
            _ => return Ok(None),
        };
        Ok(Some(Suffix::Index(key, self.last_line)))
    }

    fn bracketed_key(&mut self) -> Parsed<Expr<'s>> {
        self.advance()?;
        let key = self.expression()?;
        self.expect("]")?;
        Ok(key)
    }

    fn call(&mut self, method: Option<Name<'s>>) -> Parsed<Option<Suffix<'s>>> {
        let line = self.line();
        let arguments = match self.token {
            Token::Fixed("(") if line != self.last_line => {
                return self.error("ambiguous syntax (function call x new statement)");
            }
            Token::Fixed("(") => {
                self.advance()?;
                let arguments = if self.fixed() == ")" { Vec::new() } else { self.expressions()? };
                self.expect_closing(")", "(", line)?;
                arguments
            }
            Token::Fixed("{") | Token::String(_) => vec![self.operand()?],
            _ => return self.error("function arguments expected"),
        };
        Ok(Some(Suffix::Call(Call { method, arguments, line })))
    }

    fn table(&mut self) -> Parsed<Expr<'s>> {
        let line = self.line();
        self.advance()?;
        let mut fields = Vec::new();
        while self.fixed() != "}" {
            fields.push(self.field()?);
            if !self.accept(",")? && !self.accept(";")? {
                break;
            }
        }
        self.expect_closing("}", "{", line)?;
        fields.shrink_to_fit();
        Ok(Expr::Table(fields))
    }

    fn field(&mut self) -> Parsed<Field<'s>> {
        let key = match self.token {
            Token::Name(_) if self.lexer.clone().token()? == Token::Fixed("=") => {
                Expr::String(self.name()?.into())
            }
            Token::Fixed("[") => self.bracketed_key()?,
            _ => return self.expression().map(Field::Item),
        };
        self.expect("=")?;
        Ok(Field::Keyed { key, value: self.expression()?, line: self.last_line })
    }
}
