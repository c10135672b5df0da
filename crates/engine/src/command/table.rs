//! Finding a command by its name.

use levee_protocol::Args;

use super::{Command, Family};
use crate::commands::FAMILIES;
use crate::error::CommandError;

/// Several times the number of commands, so that most are found at the first try.
const SLOTS: usize = 1024;

/// An open-addressed table whose hash ignores letter case.
pub(crate) struct CommandTable {
    slots: Box<[Option<Target>; SLOTS]>,
}

/// The command that a request names.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) command: &'static Command,
    /// How many arguments name it: two for a subcommand.
    pub(crate) name_args: u8,
    /// Its position among [`CommandTable::all`].
    pub(crate) number: u16,
}

impl CommandTable {
    pub(crate) fn new() -> Self {
        let mut slots = Box::new([None; SLOTS]);
        let mut number = 0;
        for (_, command) in Self::top_level() {
            let free = probe(command.name.as_bytes()).find(|&slot| slots[slot].is_none());
            slots[free.expect("there are more slots than commands")] =
                Some(Target { command, name_args: 1, number });
            number += 1 + command.subcommands.len() as u16;
        }
        Self { slots }
    }

    /// Every command but the subcommands.
    pub(crate) fn top_level() -> impl Iterator<Item = (&'static Family, &'static Command)> {
        FAMILIES.iter().flat_map(|family| {
            family.commands.iter().copied().flatten().map(move |command| (family, command))
        })
    }

    /// Every command, each followed by its subcommands.
    pub(crate) fn all() -> impl Iterator<Item = (&'static Family, &'static Command)> {
        Self::top_level().flat_map(|(family, command)| {
            [command].into_iter().chain(command.subcommands).map(move |command| (family, command))
        })
    }

    #[inline]
    pub(crate) fn get(&self, name: &[u8]) -> Option<&'static Command> {
        self.find(name).map(|target| target.command)
    }

    #[inline]
    fn find(&self, name: &[u8]) -> Option<Target> {
        probe(name)
            .map_while(|slot| self.slots[slot])
            .find(|target| name.eq_ignore_ascii_case(target.command.name.as_bytes()))
    }

    /// The command or subcommand that `args` begin with, whether or not it accepts that many.
    #[inline]
    pub(crate) fn target(&self, args: Args) -> Option<Target> {
        let outer = self.find(args.get(0)?)?;
        if outer.command.subcommands.is_empty() || args.len() == 1 {
            return Some(outer);
        }
        let (name, mut subcommands) =
            (args.get(1)?, (outer.number + 1..).zip(outer.command.subcommands));
        let (number, command) = subcommands
            .find(|(_, command)| name.eq_ignore_ascii_case(command.own_name().as_bytes()))?;
        Some(Target { command, name_args: 2, number })
    }

    /// Why `args` have no [`target`](Self::target).
    pub(crate) fn unknown(&self, args: Args) -> CommandError {
        match (args.get(0).and_then(|name| self.get(name)), args.get(1)) {
            (Some(container), Some(given)) => {
                CommandError::unknown_subcommand(container.name, given)
            }
            _ => CommandError::unknown_command(args),
        }
    }
}

/// The slots that a name may be in, in order.
#[inline]
fn probe(name: &[u8]) -> impl Iterator<Item = usize> {
    let fold = |hash: usize, byte: &u8| hash.wrapping_mul(31).wrapping_add((byte | 0x20).into());
    let hash = name.iter().take(24).fold(0, fold) % SLOTS;
    (hash..hash + SLOTS).map(|slot| slot % SLOTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_declared_once_and_found_in_any_case() {
        let table = CommandTable::new();
        for (_, command) in CommandTable::top_level() {
            let found = table.get(command.name.to_ascii_uppercase().as_bytes()).unwrap();
            assert!(std::ptr::eq(found, command), "{}", command.name);
            assert!(command.subcommands.iter().all(|sub| sub.container_name() == command.name));
        }
        assert!(table.get(b"gett").is_none());
    }
}
