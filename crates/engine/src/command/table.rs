//! Finding a command by its name.

use std::collections::HashSet;
use std::sync::LazyLock;

use levee_config::Directive;
use levee_protocol::Args;

use super::{Command, Family, Flag, Handler, KeysHandler, renaming};
use crate::commands::FAMILIES;
use crate::error::CommandError;

/// Several times the number of commands, so that most are found at the first try.
const SLOTS: usize = 1024;

/// With the subcommands.
pub(crate) const MAX_COMMANDS: usize = 768;

/// An open-addressed table whose hash ignores letter case.
pub(crate) struct CommandTable {
    slots: Box<[Option<(Digest, Target)>; SLOTS]>,
}

/// The command that a request names.
pub(crate) struct Target {
    pub(crate) command: &'static Command,
    /// Its first argument, in lower case, which is a secret if it has been renamed.
    name: Box<[u8]>,
    is_renamed: bool,
    /// How many arguments name it: two for a subcommand.
    pub(crate) name_args: usize,
    /// Its position among [`CommandTable::all`].
    pub(crate) number: usize,
    pub(crate) leading_key: Option<LeadingKey>,
    /// Whether it works on the elements of a collection.
    pub(crate) is_on_elements: bool,
    subcommands: Box<[Target]>,
}

/// For a command that works on one key, or on every argument from that one on.
#[derive(Clone, Copy)]
pub(crate) struct LeadingKey {
    position: usize,
    may_have_more: bool,
    pub(crate) handler: KeysHandler,
}

impl Target {
    /// Where the key is, if a request with this many arguments has just one.
    #[inline]
    pub(crate) fn only_key(&self, args: usize) -> Option<usize> {
        let key = self.leading_key?;
        (!key.may_have_more || args == key.position + 1).then_some(key.position)
    }

    #[inline]
    pub(crate) fn is_renamed(&self) -> bool {
        self.is_renamed
    }

    /// For a command of another protocol, which passes for the one of ours that has its name.
    pub(crate) fn standing_in(command: &'static Command) -> Self {
        let mut all = CommandTable::all().enumerate();
        let (number, (family, _)) =
            all.find(|(_, (_, own))| own.name == command.name).expect("it is named after one");
        Self::new(family, command, command.container_name().as_bytes(), number)
    }

    fn new(family: &Family, command: &'static Command, name: &[u8], number: usize) -> Self {
        let name_args = command.name.split('|').count();
        let subcommands = (number + 1..).zip(command.subcommands);
        let subcommands =
            subcommands.map(|(number, sub)| Self::new(family, sub, name, number)).collect();
        let is_usual = ![Flag::Blocking, Flag::AllShards, Flag::Unhurried]
            .into_iter()
            .any(|it| command.has(it));
        let leading_key = match (command.keys, command.run) {
            ([only], Handler::Keys(handler)) if is_usual => {
                only.fixed_range().and_then(|range| match range {
                    (position, -1, 1) => {
                        Some(LeadingKey { position, may_have_more: true, handler })
                    }
                    (position, last, _) if position.cast_signed() == last => {
                        Some(LeadingKey { position, may_have_more: false, handler })
                    }
                    _ => None,
                })
            }
            _ => None,
        };
        let is_on_elements = matches!(
            family.category,
            Some("hash" | "list" | "set" | "sortedset" | "stream" | "geo")
        );
        Self {
            command,
            name: name.into(),
            is_renamed: name != command.container_name().as_bytes(),
            name_args,
            number,
            is_on_elements,
            leading_key,
            subcommands,
        }
    }

    #[inline(never)]
    fn subcommand(&self, name: &[u8]) -> Option<&Self> {
        let mut subcommands = self.subcommands.iter();
        subcommands.find(|sub| name.eq_ignore_ascii_case(sub.command.own_name().as_bytes()))
    }
}

impl CommandTable {
    /// The error says which of the `renamings` is at fault.
    pub(crate) fn new(renamings: &[Directive]) -> Result<Self, String> {
        let names = renaming::names(renamings)?;
        let (mut slots, mut number) = (Box::new([const { None }; SLOTS]), 0);
        for (family, command) in Self::top_level() {
            if let Some((name, _)) = names.iter().find(|(_, declared)| **declared == command.name) {
                let digest = Digest::of(name);
                let free = (digest.slot()..SLOTS).chain(0..).find(|&slot| slots[slot].is_none());
                let free = free.expect("there are more slots than commands");
                slots[free] = Some((digest, Target::new(family, command, name, number)));
            }
            number += 1 + command.subcommands.len();
        }
        assert!(number <= MAX_COMMANDS);
        Ok(Self { slots })
    }

    /// Every command under its own name.
    pub(crate) fn unrenamed() -> &'static Self {
        static TABLE: LazyLock<CommandTable> =
            LazyLock::new(|| CommandTable::new(&[]).expect("only a renaming can be at fault"));
        &TABLE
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

    /// Those of [`all`](Self::all) that have not been renamed to nothing.
    pub(crate) fn offered(&self) -> impl Iterator<Item = (&'static Family, &'static Command)> {
        let names: HashSet<_> =
            self.slots.iter().flatten().map(|(_, it)| it.command.name).collect();
        Self::all().filter(move |(_, command)| names.contains(command.container_name()))
    }

    /// The command that was declared with this name, whatever clients call it.
    pub(crate) fn get(&self, name: &[u8]) -> Option<&'static Command> {
        Self::top_level().map(|(_, command)| command).find(|it| it.name.as_bytes() == name)
    }

    /// What clients call `command` or `container|subcommand`.
    pub(crate) fn named(&self, name: &[u8]) -> Option<&Target> {
        let mut parts = name.splitn(2, |&byte| byte == b'|');
        let outer = self.find(parts.next()?)?;
        parts.next().map_or(Some(outer), |own| outer.subcommand(own))
    }

    #[inline(always)]
    fn find(&self, name: &[u8]) -> Option<&Target> {
        let digest = Digest::of(name);
        let mut slot = digest.slot();
        loop {
            let (known, target) = self.slots[slot].as_ref()?;
            let known_name = &*target.name;
            if *known == digest
                && name.len() == known_name.len()
                && (name.len() <= Digest::BYTES || name.eq_ignore_ascii_case(known_name))
            {
                return Some(target);
            }
            slot = (slot + 1) % SLOTS;
        }
    }

    /// The command or subcommand that `args` begin with, whether or not it accepts that many.
    #[inline(always)]
    pub(crate) fn target(&self, args: Args) -> Option<&Target> {
        let outer = self.find(args.get(0)?)?;
        if outer.subcommands.is_empty() {
            return Some(outer);
        }
        args.get(1).map_or(Some(outer), |name| outer.subcommand(name))
    }

    /// Why `args` have no [`target`](Self::target).
    pub(crate) fn unknown(&self, args: Args) -> CommandError {
        match (args.get(0).filter(|name| self.find(name).is_some()), args.get(1)) {
            (Some(container), Some(given)) => {
                CommandError::unknown_subcommand(&String::from_utf8_lossy(container), given)
            }
            _ => CommandError::unknown_command(args),
        }
    }
}

/// The first and last few bytes of a name, in lower case. With the length, that is the whole of
/// all but the longest names, and it takes no loop to read.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Digest(u128);

impl Digest {
    const BYTES: usize = 16;

    #[inline]
    fn of(name: &[u8]) -> Self {
        let (head, tail) = match *name {
            [] => (0, 0),
            [first] | [first, _] | [first, _, _] => (
                u16::from_le_bytes([first, name[name.len() / 2]]).into(),
                name[name.len() - 1].into(),
            ),
            _ if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) => {
                (u64::from_le_bytes(*head), u64::from_le_bytes(*tail))
            }
            _ => {
                let word = |at: usize| {
                    u32::from_le_bytes([name[at], name[at + 1], name[at + 2], name[at + 3]])
                };
                (word(0).into(), word(name.len() - 4).into())
            }
        };
        Self(u128::from(lower_case(tail)) << 64 | u128::from(lower_case(head)))
    }

    /// The first slot that the name may be in.
    #[inline]
    fn slot(self) -> usize {
        let mixed = (self.0 as u64 ^ (self.0 >> 61) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (64 - SLOTS.ilog2())) as usize
    }
}

/// Sets bit 5 of each byte that has bit 6. Besides capitals that changes a few punctuation marks,
/// so `_` is the same here as the control character DEL.
#[inline]
fn lower_case(bytes: u64) -> u64 {
    bytes | (bytes & 0x4040_4040_4040_4040) >> 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_declared_once_and_found_in_any_case() {
        let table = CommandTable::new(&[]).unwrap();
        for (_, command) in CommandTable::top_level() {
            let found = table.find(command.name.to_ascii_uppercase().as_bytes()).unwrap().command;
            assert!(std::ptr::eq(found, command), "{}", command.name);
            assert!(command.subcommands.iter().all(|sub| sub.container_name() == command.name));
        }
        assert!(table.find(b"gett").is_none());
    }
}
