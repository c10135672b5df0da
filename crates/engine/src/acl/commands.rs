//! The commands that a selector allows.
//!
//! Rules are kept twice: as a bit for each command, to check requests, and as they were given, to
//! describe them. One that names something levee lacks sets no bit, and is still kept.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use levee_protocol::Args;

use super::rules::{RuleError, Word, check_room, is_word};
use crate::command::{CATEGORIES, CommandTable, Flag, MAX_COMMANDS, Target, absent};

/// Several times the number of commands and categories. Only first arguments can reach it.
const MAX_RULES: usize = 4096;

/// Commands, by their numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct CommandSet([u64; MAX_COMMANDS / 64]);

impl CommandSet {
    const ALL: Self = Self([u64::MAX; _]);

    #[inline]
    fn contains(&self, number: usize) -> bool {
        self.0[number / 64] & 1 << (number % 64) != 0
    }

    fn insert(&mut self, numbers: Range<usize>) {
        numbers.for_each(|number| self.0[number / 64] |= 1 << (number % 64));
    }

    fn change(&mut self, others: &Self, are_included: bool) {
        for (word, other) in self.0.iter_mut().zip(others.0) {
            *word = if are_included { *word | other } else { *word & !other };
        }
    }
}

/// What a rule may name.
#[derive(Default)]
struct Meaning {
    /// A container stands for its subcommands too.
    commands: CommandSet,
    has_subcommands: bool,
}

/// Every command, `container|subcommand` and `@category`, by the name that it was declared with.
static NAMES: LazyLock<HashMap<Word, Meaning>> = LazyLock::new(|| {
    let mut names: HashMap<Word, Meaning> = HashMap::new();
    for category in CATEGORIES.iter().copied().chain(absent::categories()) {
        names.entry(format!("@{category}").into()).or_default();
    }
    for name in absent::commands() {
        if let Some((container, _)) = name.split_once('|') {
            names.entry(container.into()).or_default().has_subcommands = true;
        }
        names.entry(name.into()).or_default();
    }
    for (number, (family, command)) in CommandTable::all().enumerate() {
        let numbers = number..number + 1 + command.subcommands.len();
        names.entry(command.name.into()).or_default().has_subcommands = numbers.len() > 1;
        let categories = command.categories(family).map(|category| format!("@{category}"));
        for name in categories.chain([command.name.to_owned()]) {
            names.entry(name.into()).or_default().commands.insert(numbers.clone());
        }
    }
    names
});

#[derive(Clone, Default)]
pub(super) struct CommandRules {
    allowed: CommandSet,
    /// Commands that are allowed with just these first arguments.
    first_args: Vec<(&'static CommandSet, Word)>,
    /// Whether the `steps` start from `+@all`, and not from `-@all`.
    starts_from_all: bool,
    /// The latest rule for each name, in lower case: whether it allows, and the name.
    steps: Vec<(bool, Word)>,
}

impl CommandRules {
    pub(super) fn all() -> Self {
        Self { allowed: CommandSet::ALL, starts_from_all: true, ..Self::default() }
    }

    pub(super) fn are_all(&self) -> bool {
        self.allowed == CommandSet::ALL
    }

    #[inline]
    pub(super) fn allow(&self, target: &Target, args: Args) -> bool {
        self.allowed.contains(target.number)
            || target.command.has(Flag::NoAuth)
            || args.get(1).is_some_and(|first| self.allow_first_arg(target.number, first))
    }

    fn allow_first_arg(&self, number: usize, given: &[u8]) -> bool {
        let mut allowed = self.first_args.iter();
        allowed
            .any(|(command, first)| command.contains(number) && first.eq_ignore_ascii_case(given))
    }

    /// Applies `+name` or `-name`.
    pub(super) fn change(&mut self, allows: bool, name: &[u8]) -> Result<(), RuleError> {
        let name = name.to_ascii_lowercase();
        check_room(self.steps.len(), MAX_RULES, "command rules")?;
        match (NAMES.get(&name), name.iter().rposition(|&byte| byte == b'|')) {
            (Some(Meaning { commands, .. }), _) => {
                self.allowed.change(commands, allows);
                self.first_args.retain(|(command, _)| {
                    command.0.iter().zip(commands.0).all(|(own, changed)| own & changed == 0)
                });
            }
            (None, None) if absent::is_of_a_module(&name) => {}
            (None, Some(bar)) if allows => self.add_first_arg(&name[..bar], &name[bar + 1..])?,
            (None, _) => return Err(RuleError::UnknownName),
        }
        let is_superseded =
            |older: &[u8]| matches!(older.strip_prefix(&*name), Some([] | [b'|', ..]));
        self.steps.retain(|(_, older)| !is_superseded(older));
        self.steps.push((allows, name));
        Ok(())
    }

    fn add_first_arg(&mut self, command: &[u8], first: &[u8]) -> Result<(), RuleError> {
        let meaning = NAMES.get(command).filter(|_| !command.starts_with(b"@"));
        let meaning = meaning.ok_or(RuleError::UnknownName)?;
        if command.contains(&b'|') {
            return Err(RuleError::ArgumentOfSubcommand);
        } else if first.is_empty() || !is_word(first) {
            return Err(RuleError::Syntax);
        } else if meaning.has_subcommands {
            return Err(RuleError::UnknownName);
        }
        let entry = (&meaning.commands, first.to_vec());
        if !self.first_args.contains(&entry) {
            self.first_args.push(entry);
        }
        Ok(())
    }

    pub(super) fn describe(&self) -> Vec<Word> {
        let steps = self.steps.iter().map(|(allows, name)| (*allows, name.as_slice()));
        let rules = [(self.starts_from_all, &b"@all"[..])].into_iter().chain(steps);
        rules.map(|(allows, name)| [if allows { b"+" } else { b"-" }, name].concat()).collect()
    }
}
