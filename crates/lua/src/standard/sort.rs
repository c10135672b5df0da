//! `table.sort`: a quicksort on the median of three.
//!
//! It is not stable, and scripts can see the order that it leaves equal items in, so it compares
//! and swaps in the same order as Lua 5.1. Every comparison is a step that can be interrupted.

use super::table::check_length;
use crate::{Error, Lua, Result, Slot, Type};

pub fn sort(lua: &mut Lua) -> Result<usize> {
    let length = check_length(lua)?;
    let has_order = !lua.is_absent(2);
    if has_order {
        lua.check_type(2, Type::Function)?;
    }
    let mut sorter = Sorter { lua, has_order };
    // The smaller part goes first, so few are ever waiting.
    let mut waiting = vec![(1, length)];
    while let Some((low, high)) = waiting.pop() {
        if let Some(split) = sorter.partition(low, high)? {
            let (below, above) = ((low, split - 1), (split + 1, high));
            waiting.extend(if split - low < high - split {
                [above, below]
            } else {
                [below, above]
            });
        }
    }
    Ok(0)
}

struct Sorter<'a, 'call> {
    lua: &'a mut Lua<'call>,
    has_order: bool,
}

impl Sorter<'_, '_> {
    fn push(&mut self, index: i32) -> Slot {
        self.lua.get_item(1, index);
        self.lua.top()
    }

    fn is_less(&mut self, a: Slot, b: Slot) -> bool {
        self.lua.step();
        if !self.has_order {
            return self.lua.is_less(a, b);
        }
        for slot in [2, a, b] {
            self.lua.push_copy(slot);
        }
        self.lua.call(2, 1);
        let is_less = self.lua.is_truthy(-1);
        self.lua.pop(1);
        is_less
    }

    fn swap(&mut self, a: i32, b: i32) {
        self.push(a);
        self.push(b);
        self.lua.set_item(1, a);
        self.lua.set_item(1, b);
    }

    /// Swaps two items if they are out of order, and says whether they were.
    fn order(&mut self, first: i32, second: i32) -> bool {
        let (a, b) = (self.push(first), self.push(second));
        let is_reversed = self.is_less(b, a);
        self.lua.pop(2);
        if is_reversed {
            self.swap(first, second);
        }
        is_reversed
    }

    /// Returns where the pivot ends up, unless the range was small enough to sort outright.
    fn partition(&mut self, low: i32, high: i32) -> Result<Option<i32>> {
        let middle = low.midpoint(high);
        if high > low {
            self.order(low, high);
        }
        if high > low + 1 && !self.order(low, middle) {
            self.order(middle, high);
        }
        if high <= low + 2 {
            return Ok(None);
        }
        let pivot = self.push(middle);
        self.swap(middle, high - 1);
        let (mut up, mut down) = (low, high - 1);
        loop {
            up = self.scan(up + 1..=high + 1, |sorter, item| sorter.is_less(item, pivot))?;
            down = self.scan((low - 1..down).rev(), |sorter, item| sorter.is_less(pivot, item))?;
            if down < up {
                break;
            }
            self.swap(up, down);
        }
        self.lua.pop(1);
        self.swap(high - 1, up);
        Ok(Some(up))
    }

    /// Finds the first item that is on the wrong side. A consistent order always has one.
    fn scan(
        &mut self,
        mut indices: impl Iterator<Item = i32>,
        is_in_place: impl Fn(&mut Self, Slot) -> bool,
    ) -> Result<i32> {
        let found = indices.find(|&index| {
            let item = self.push(index);
            let is_in_place = is_in_place(self, item);
            self.lua.pop(1);
            !is_in_place
        });
        found.ok_or_else(|| Error::message("invalid order function for sorting"))
    }
}
