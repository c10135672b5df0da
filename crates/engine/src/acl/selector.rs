//! One set of commands, keys and channels. A request must fit wholly within one.

use levee_protocol::Args;

use super::commands::CommandRules;
use super::denial::{Denial, Reason};
use super::patterns::{Patterns, Rights};
use super::rules::{RuleError, Word};
use crate::command::{Channels, KeyFlag, Target};

#[derive(Clone, Default)]
pub(crate) struct Selector {
    commands: CommandRules,
    keys: Patterns,
    channels: Patterns,
}

impl Selector {
    /// One that allows nothing, but perhaps for channels.
    pub(super) fn new(has_all_channels: bool) -> Self {
        let channels = if has_all_channels { Patterns::All } else { Patterns::default() };
        Self { channels, ..Self::default() }
    }

    pub(super) fn unrestricted() -> Self {
        Self { commands: CommandRules::all(), keys: Patterns::All, channels: Patterns::All }
    }

    pub(super) fn is_unrestricted(&self) -> bool {
        self.commands.are_all() && self.keys.are_all() && self.channels.are_all()
    }

    pub(super) fn apply(&mut self, rule: &[u8]) -> Result<(), RuleError> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (b"allkeys" | b"~*", _) => self.keys = Patterns::All,
            (b"resetkeys", _) => self.keys = Patterns::default(),
            (b"allchannels" | b"&*", _) => self.channels = Patterns::All,
            (b"resetchannels", _) => self.channels = Patterns::default(),
            (b"allcommands" | b"+@all", _) => self.commands = CommandRules::all(),
            (b"nocommands" | b"-@all", _) => self.commands = CommandRules::default(),
            (_, [b'~' | b'%', ..]) if self.keys.are_all() => return Err(RuleError::AfterAllKeys),
            (_, [b'~', pattern @ ..]) => self.keys.add(pattern, Rights::ALL)?,
            (_, [b'%', rest @ ..]) => {
                let mut parts = rest.splitn(2, |&byte| byte == b'~');
                let rights = Rights::parse(parts.next().unwrap_or_default())?;
                self.keys.add(parts.next().unwrap_or_default(), rights)?;
            }
            (_, [b'&', ..]) if self.channels.are_all() => return Err(RuleError::AfterAllChannels),
            (_, [b'&', pattern @ ..]) => self.channels.add(pattern, Rights::ALL)?,
            (_, [sign @ (b'+' | b'-'), name @ ..]) => self.commands.change(*sign == b'+', name)?,
            _ => return Err(RuleError::Syntax),
        }
        Ok(())
    }

    /// The command must accept that many `args`.
    pub(super) fn check(&self, target: &Target, args: Args) -> Result<(), Denial> {
        let (command, arg) = (target.command, |position| args.get(position).unwrap_or_default());
        if !self.commands.allow(target, args) {
            return Err(Denial { reason: Reason::Command, position: 0 });
        }
        if !self.keys.are_all() {
            let mut denial = None;
            command.for_each_key(args, |position, flags| {
                if denial.is_none()
                    && !self.keys.allow(arg(position), Rights::needed_for(flags))
                    && !flags.contains(&KeyFlag::NotKey)
                {
                    denial = Some(Denial { reason: Reason::Key, position });
                }
            });
            denial.map_or(Ok(()), Err)?;
        }
        let mut channels = match command.channels {
            Channels::None => return Ok(()),
            Channels::First => 1..2,
            Channels::All | Channels::Patterns => 1..args.len(),
        };
        let are_patterns = command.channels == Channels::Patterns;
        let denied = channels.find(|&position| !self.allows_channel(arg(position), are_patterns));
        denied.map_or(Ok(()), |position| Err(Denial { reason: Reason::Channel, position }))
    }

    /// Whether a command on one key is allowed, whatever it would do with that key.
    #[inline]
    pub(super) fn allows_freely(&self, target: &Target, args: Args, key: &[u8]) -> bool {
        self.commands.allow(target, args) && self.keys.allow(key, Rights::ALL)
    }

    /// A pattern is allowed only by a rule with the very same pattern.
    pub(super) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        if is_pattern {
            self.channels.include(name, Rights::NONE)
        } else {
            self.channels.allow(name, Rights::NONE)
        }
    }

    pub(super) fn has_channels_of(&self, other: &Self) -> bool {
        self.channels.are_all() || self.channels == other.channels
    }

    pub(super) fn may_read(&self, key: &[u8]) -> bool {
        self.keys.allow(key, Rights::READ)
    }

    pub(super) fn allows_under(&self, prefix: &[u8], needed: Rights) -> bool {
        self.keys.allow_under(prefix, needed)
    }

    pub(super) fn may_read_every_key(&self) -> bool {
        self.keys.include(b"*", Rights::READ)
    }

    pub(crate) fn command_rules(&self) -> Vec<Word> {
        self.commands.describe()
    }

    pub(crate) fn key_rules(&self) -> Vec<Word> {
        let rule = |(pattern, rights): (&[u8], _)| match rights {
            Rights::READ => [b"%R~", pattern].concat(),
            Rights::WRITE => [b"%W~", pattern].concat(),
            _ => [b"~", pattern].concat(),
        };
        self.keys.listed().into_iter().map(rule).collect()
    }

    pub(crate) fn channel_rules(&self) -> Vec<Word> {
        self.channels.listed().into_iter().map(|(pattern, _)| [b"&", pattern].concat()).collect()
    }

    /// The rules that make this selector, whatever `acl-pubsub-default` is.
    pub(super) fn describe(&self) -> Vec<Word> {
        let reset = Vec::from_iter((!self.channels.are_all()).then(|| b"resetchannels".to_vec()));
        [self.key_rules(), reset, self.channel_rules(), self.command_rules()].concat()
    }
}
