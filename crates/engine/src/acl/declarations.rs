//! Users as lines of a file: the configuration file, or the ACL file.

use std::collections::BTreeMap;

use levee_config::{Config, Directive};

use super::accounts::{Account, Accounts, DEFAULT_USER, MAX_USERS};
use super::rules::{Word, is_word};
use super::user::User;
use crate::host::Host;

/// How many faulty lines are reported at once.
const MAX_FAULTS: usize = 20;

/// Users by name, with the default one among them.
pub(crate) struct Declared(pub(crate) BTreeMap<Box<[u8]>, User>);

impl Declared {
    /// Reads the ACL file if there is one, and otherwise the `user` lines of the settings. The
    /// error has a sentence for each faulty line.
    pub(crate) fn load(config: &Config, host: &dyn Host) -> Result<Self, Vec<String>> {
        match (&config.aclfile, config.users.first()) {
            (None, _) => Self::read(&config.users, config),
            (Some(path), None) => {
                Self::read(&host.read_users(path).map_err(|error| vec![error])?, config)
            }
            (Some(_), Some(line)) => Err(vec![format!(
                "{}: users are declared either here or in the aclfile, and not in both",
                line.place
            )]),
        }
    }

    fn read(lines: &[Directive], config: &Config) -> Result<Self, Vec<String>> {
        let (mut users, mut faults) = (BTreeMap::new(), Vec::new());
        for line in lines {
            let fault = match parse(line.words(), config) {
                Ok(_) if users.len() == MAX_USERS => format!("There are over {MAX_USERS} users"),
                Ok((name, user)) => match users.insert(Box::from(name), user) {
                    Some(_) => format!("Duplicate user '{}' found", name.escape_ascii()),
                    None => continue,
                },
                Err(fault) => fault,
            };
            faults.push(format!("{}: {fault}", line.place));
            if faults.len() == MAX_FAULTS {
                break;
            }
        }
        if !faults.is_empty() {
            return Err(faults);
        }
        let default = users.entry(DEFAULT_USER.into());
        let default = default.or_insert_with(|| User::implied_default(config));
        if config.requirepass.is_some() && default.is_open() {
            tracing::warn!("requirepass has no effect: the default user is declared with nopass");
        }
        Ok(Self(users))
    }
}

fn parse<'a>(
    mut words: impl Iterator<Item = &'a [u8]>,
    config: &Config,
) -> Result<(&'a [u8], User), String> {
    let keyword = words.next().filter(|word| word.eq_ignore_ascii_case(b"user"));
    let Some(name) = keyword.and(words.next()) else {
        return Err("A line should start with user keyword followed by the username".into());
    };
    if !is_word(name) {
        return Err("Usernames can't contain spaces or null characters".into());
    }
    Ok((name, User::new(config).with_rules(words, config).map_err(|rule| rule.in_file())?))
}

/// What a line would be described as once it had been read.
fn read_back<'a>(words: impl Iterator<Item = &'a [u8]>, config: &Config) -> Option<Vec<Word>> {
    parse(words, config).ok().map(|(name, user)| user.describe(name))
}

/// The line for an account. A few odd users, such as one with no name, cannot be written down.
fn line(account: &Account, config: &Config) -> Result<Vec<Word>, String> {
    let line = account.user().describe(&account.name);
    let words = line.iter().map(Vec::as_slice).filter(|word| !word.is_empty());
    if read_back(words, config).as_ref() != Some(&line) {
        let name = account.name.escape_ascii();
        return Err(format!("the user '{name}' would not load back with its present rules"));
    }
    Ok(line)
}

/// The lines of an ACL file that holds every user.
pub(crate) fn lines_for_file(
    accounts: &Accounts,
    config: &Config,
) -> Result<Vec<Vec<Word>>, String> {
    accounts.all().iter().map(|account| line(account, config)).collect()
}

/// The `user` lines that the configuration file should have. A user that has not changed keeps
/// its own spelling, and a default user that `requirepass` describes is given no line.
pub(crate) fn lines_for_config(
    accounts: &Accounts,
    config: &Config,
) -> Result<Vec<Vec<Word>>, String> {
    if config.aclfile.is_some() {
        return Ok(Vec::new());
    }
    let given: BTreeMap<_, _> = config.users.iter().map(|it| (it.words().nth(1), it)).collect();
    let implied = User::implied_default(config).describe(DEFAULT_USER);
    let mut lines = Vec::new();
    for account in accounts.all() {
        let line = line(&account, config)?;
        match given.get(&Some(&*account.name)) {
            Some(given) if read_back(given.words(), config).as_ref() == Some(&line) => {
                lines.push(given.words().map(Word::from).collect());
            }
            None if line == implied => {}
            _ => lines.push(line),
        }
    }
    Ok(lines)
}
