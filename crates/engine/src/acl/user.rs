//! How one user logs in, and what it may then do.

use levee_config::{Config, Secret};
use levee_protocol::{Args, split_words};

use super::denial::Denial;
use super::password::{Hash, Passwords};
use super::patterns::Rights;
use super::rules::{self, BadRule, RuleError, Word, check_room};
use super::selector::Selector;
use crate::command::Target;

/// Each may be tried for every request.
const MAX_SELECTORS: usize = 1024;

/// By default it is off, has no password and may do nothing.
#[derive(Clone, Default)]
pub(crate) struct User {
    is_on: bool,
    /// Only kept, since levee checks every payload of `RESTORE`.
    skips_sanitizing: bool,
    passwords: Passwords,
    /// The rules outside any parentheses.
    pub(crate) root: Selector,
    pub(crate) selectors: Vec<Selector>,
    /// Whether no request needs checking.
    is_unrestricted: bool,
}

impl User {
    /// What a user is before its first rule.
    pub(crate) fn new(config: &Config) -> Self {
        Self { root: Selector::new(config.acl_pubsub_default), ..Self::default() }
    }

    /// The default user, where none is declared.
    pub(super) fn implied_default(config: &Config) -> Self {
        let root = Selector::unrestricted();
        let user = Self { is_on: true, root, is_unrestricted: true, ..Self::default() };
        user.with_only_password(config.requirepass.as_ref())
    }

    /// What `requirepass` does.
    pub(crate) fn with_only_password(self, password: Option<&Secret>) -> Self {
        let only = |password: &Secret| Passwords::OneOf(vec![Hash::of(password.as_bytes())]);
        Self { passwords: password.map_or(Passwords::Any, only), ..self }
    }

    pub(crate) fn with_rules<'a>(
        mut self,
        words: impl Iterator<Item = &'a [u8]>,
        config: &Config,
    ) -> Result<Self, BadRule> {
        for rule in rules::group(words)? {
            self.apply(&rule, config).map_err(|error| BadRule::new(&rule, error))?;
        }
        let is_unrestricted = self.all_selectors().any(Selector::is_unrestricted);
        Ok(Self { is_unrestricted, ..self })
    }

    fn apply(&mut self, rule: &[u8], config: &Config) -> Result<(), RuleError> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (b"", _) => {}
            (b"on", _) => self.is_on = true,
            (b"off", _) => self.is_on = false,
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"nopass", _) => self.passwords = Passwords::Any,
            (b"resetpass", _) => self.passwords = Passwords::default(),
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = Self::new(config),
            (_, [b'>', password @ ..]) => self.passwords.add(Hash::of(password))?,
            (_, [b'<', password @ ..]) => self.passwords.remove(Hash::of(password))?,
            (_, [b'#', hash @ ..]) => self.passwords.add(Hash::parse(hash)?)?,
            (_, [b'!', hash @ ..]) => self.passwords.remove(Hash::parse(hash)?)?,
            (_, [b'(', inner @ .., b')']) => {
                check_room(self.selectors.len(), MAX_SELECTORS, "selectors")?;
                let mut selector = Selector::new(config.acl_pubsub_default);
                let rules = split_words(inner).map_err(|_| RuleError::Syntax)?;
                rules.iter().try_for_each(|rule| selector.apply(rule))?;
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        [&self.root].into_iter().chain(&self.selectors)
    }

    pub(crate) fn needs_no_password(&self) -> bool {
        matches!(self.passwords, Passwords::Any)
    }

    /// Whether anyone may be this user.
    pub(super) fn is_open(&self) -> bool {
        self.is_on && self.needs_no_password()
    }

    pub(crate) fn accepts(&self, password: &[u8]) -> bool {
        self.passwords.accept(password) && self.is_on
    }

    #[inline]
    pub(crate) fn is_unrestricted(&self) -> bool {
        self.is_unrestricted
    }

    /// If no selector allows a request, the denial is that of the one that came nearest.
    pub(crate) fn check(&self, target: &Target, args: Args) -> Result<(), Denial> {
        let Err(mut nearest) = self.root.check(target, args) else { return Ok(()) };
        for selector in &self.selectors {
            let Err(denial) = selector.check(target, args) else { return Ok(()) };
            nearest = nearest.max(denial);
        }
        Err(nearest)
    }

    /// [`check`](Self::check), with a short cut for a command on one key.
    #[inline]
    pub(crate) fn allows_on(&self, key: &[u8], target: &Target, args: Args) -> bool {
        self.root.allows_freely(target, args, key) || self.check(target, args).is_ok()
    }

    /// Whether a request may go on to read keys that it has not declared.
    pub(crate) fn allows_on_any_key(&self, target: &Target, args: Args) -> bool {
        self.all_selectors().any(|it| it.may_read_every_key() && it.check(target, args).is_ok())
    }

    /// Whether a request may go on to every key under a prefix.
    pub(crate) fn allows_under(
        &self,
        prefix: &[u8],
        needed: Rights,
        target: &Target,
        args: Args,
    ) -> bool {
        self.all_selectors()
            .any(|it| it.allows_under(prefix, needed) && it.check(target, args).is_ok())
    }

    pub(crate) fn may_read(&self, key: &[u8]) -> bool {
        self.all_selectors().any(|selector| selector.may_read(key))
    }

    pub(crate) fn may_read_every_key(&self) -> bool {
        self.all_selectors().any(Selector::may_read_every_key)
    }

    pub(crate) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.all_selectors().any(|selector| selector.allows_channel(name, is_pattern))
    }

    /// Whether it plainly has every channel that `other` has.
    pub(crate) fn has_channels_of(&self, other: &Self) -> bool {
        other.all_selectors().all(|old| self.all_selectors().any(|own| own.has_channels_of(old)))
    }

    pub(crate) fn flags(&self) -> Vec<&'static str> {
        let flags = [
            Some(if self.is_on { "on" } else { "off" }),
            self.needs_no_password().then_some("nopass"),
            Some(if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" }),
        ];
        flags.into_iter().flatten().collect()
    }

    pub(crate) fn password_hashes(&self) -> Vec<String> {
        self.passwords.in_hex()
    }

    /// The words of a line that declares this user.
    pub(crate) fn describe(&self, name: &[u8]) -> Vec<Word> {
        let mut words = vec![b"user".to_vec(), name.to_vec()];
        words.extend(self.flags().into_iter().map(Word::from));
        words.extend(self.password_hashes().iter().map(|hash| format!("#{hash}").into_bytes()));
        words.extend(self.root.describe());
        for selector in &self.selectors {
            let (first, rules) = (words.len(), selector.describe());
            let last = first + rules.len() - 1;
            words.extend(rules);
            words[first].insert(0, b'(');
            words[last].push(b')');
        }
        words
    }
}
