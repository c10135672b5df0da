//! A native function's arguments, converted and refused as Lua 5.1 does it.

use crate::{Error, Lua, Result, Slot, Type};

impl<'call> Lua<'call> {
    /// `bad argument #1 to 'name' (table expected, got nil)`.
    #[cold]
    pub fn type_error(&self, position: Slot, expected: &str) -> Error {
        let found = self.argument_type(position).name();
        Error::argument(position, format!("{expected} expected, got {found}"))
    }

    /// [`Type::None`] past the last argument, whatever has been pushed since.
    #[inline]
    pub fn argument_type(&self, position: Slot) -> Type {
        if position > self.argument_count() { Type::None } else { self.type_of(position) }
    }

    /// Whether an argument is nil or was left out.
    #[inline]
    pub fn is_absent(&self, position: Slot) -> bool {
        matches!(self.argument_type(position), Type::None | Type::Nil)
    }

    #[inline]
    pub fn check_any(&self, position: Slot) -> Result<()> {
        if position > self.argument_count() {
            return Err(Error::argument(position, "value expected"));
        }
        Ok(())
    }

    #[inline]
    pub fn check_type(&self, position: Slot, expected: Type) -> Result<()> {
        if self.argument_type(position) != expected {
            return Err(self.type_error(position, expected.name()));
        }
        Ok(())
    }

    /// A string, or a number, which becomes a string.
    #[inline]
    pub fn check_bytes(&mut self, position: Slot) -> Result<&'call [u8]> {
        self.argument_text(position).ok_or_else(|| self.type_error(position, "string"))
    }

    /// A number, or a string that spells one.
    #[inline]
    pub fn check_number(&self, position: Slot) -> Result<f64> {
        let number = self.to_number(position).filter(|_| position <= self.argument_count());
        number.ok_or_else(|| self.type_error(position, "number"))
    }

    #[inline]
    pub fn check_integer(&self, position: Slot) -> Result<i64> {
        self.check_number(position).map(truncate)
    }

    /// Where Lua 5.1 wants a C `int`, it keeps the low 32 bits.
    #[inline]
    pub fn check_int(&self, position: Slot) -> Result<i32> {
        self.check_integer(position).map(|integer| integer as i32)
    }

    #[inline]
    pub fn optional_int(&self, position: Slot) -> Result<Option<i32>> {
        Ok(self.optional_integer(position)?.map(|integer| integer as i32))
    }

    #[inline]
    pub fn optional_bytes(&mut self, position: Slot) -> Result<Option<&'call [u8]>> {
        if self.is_absent(position) { Ok(None) } else { self.check_bytes(position).map(Some) }
    }

    #[inline]
    pub fn optional_integer(&self, position: Slot) -> Result<Option<i64>> {
        if self.is_absent(position) { Ok(None) } else { self.check_integer(position).map(Some) }
    }
}

/// Drops the fraction as a C cast does on x86-64, where whatever does not fit becomes the minimum.
#[inline]
pub fn truncate(number: f64) -> i64 {
    if number < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}
