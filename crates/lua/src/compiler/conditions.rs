//! Generating code for expressions whose truth decides a jump.

use super::ast::{Binary, Comparison, Expr, Operation, Register, Unary};
use super::code::{Jump, Op};
use super::statements::Generator;

/// Makes a comparison with a constant jump when the two differ.
const NEGATED: u32 = 1 << 31;

impl<'a> Generator<'_, 'a> {
    /// Returns the jumps that are taken if the condition's truth is `when`.
    pub fn branch(&mut self, condition: &'a Expr, when: bool) -> Vec<Jump> {
        match condition {
            Expr::Boolean(value) if *value != when => Vec::new(),
            Expr::Parenthesised(inner) => self.branch(inner, when),
            Expr::Unary(Unary::Not, inner, _) => self.branch(inner, !when),
            Expr::Chain(first, operations) => self.branch_on_chain(first, operations, when),
            _ => self.branch_on_value(condition, &[], when),
        }
    }

    fn branch_on_value(
        &mut self,
        first: &'a Expr,
        operations: &'a [Operation],
        when: bool,
    ) -> Vec<Jump> {
        let base = self.free;
        let (value, _) = self.chain_operand(first, operations);
        self.free = base;
        vec![self.code.jump(if when { Op::JumpIf } else { Op::JumpIfNot }, value)]
    }

    fn branch_on_chain(
        &mut self,
        first: &'a Expr,
        operations: &'a [Operation],
        when: bool,
    ) -> Vec<Jump> {
        let Some((last, start)) = operations.split_last() else {
            return self.branch(first, when);
        };
        match last.operator {
            Binary::Compare(comparison) => {
                let base = self.free;
                let (left, _) = self.chain_operand(first, start);
                let jump = self.compare(comparison, left, last, when);
                self.free = base;
                vec![jump]
            }
            Binary::And | Binary::Or => {
                // In a run of `or`, one true operand decides it, and in a run of `and` one false.
                let deciding = last.operator == Binary::Or;
                let run =
                    start.iter().rev().take_while(|each| each.operator == last.operator).count();
                let (head, run) = start.split_at(start.len() - run);
                let mut decided = self.branch_on_chain(first, head, deciding);
                for operation in run {
                    decided.extend(self.branch(&operation.right, deciding));
                }
                let mut jumps = self.branch(&last.right, when);
                if when == deciding {
                    jumps.extend(decided);
                } else {
                    self.code.land(decided);
                }
                jumps
            }
            Binary::Arithmetic(_) | Binary::Concat => self.branch_on_value(first, operations, when),
        }
    }

    /// Jumps if the outcome of comparing `left` with the operation's right side is `when`.
    pub fn compare(
        &mut self,
        comparison: Comparison,
        left: Register,
        operation: &'a Operation,
        when: bool,
    ) -> Jump {
        use Comparison::*;

        let when = when != (comparison == NotEqual);
        let (op, a, extra) = if matches!(comparison, Equal | NotEqual)
            && let Some((op, constant)) = self.constant_test(&operation.right)
        {
            (op, left, if when { constant } else { constant | NEGATED })
        } else {
            let right = self.operand(&operation.right);
            let [if_not, if_so] = match comparison {
                Equal | NotEqual => [Op::JumpIfNotEqual, Op::JumpIfEqual],
                Less | Greater => [Op::JumpIfNotLess, Op::JumpIfLess],
                LessOrEqual | GreaterOrEqual => [Op::JumpIfNotLessOrEqual, Op::JumpIfLessOrEqual],
            };
            let op = if when { if_so } else { if_not };
            if matches!(comparison, Greater | GreaterOrEqual) {
                (op, right, left)
            } else {
                (op, left, right)
            }
        };
        self.code.line = operation.line;
        let jump = self.code.jump(op, a);
        self.code.extra(extra);
        jump
    }

    fn constant_test(&mut self, value: &Expr) -> Option<(Op, u32)> {
        Some(match value {
            Expr::Nil => (Op::JumpIfIsNil, 0),
            Expr::Boolean(value) => (Op::JumpIfIsBoolean, (*value).into()),
            Expr::Number(number) => (Op::JumpIfIsNumber, self.code.number(*number)),
            Expr::String(text) => (Op::JumpIfIsString, self.code.string(text)),
            _ => return None,
        })
    }
}
