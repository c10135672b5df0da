//! `rename-command`: the names that clients must use.
//!
//! Invariant: a new name is a secret, and is used only to find its command. Everything else,
//! errors at start-up included, goes by the declared name or by none.

use std::collections::HashMap;

use levee_config::Directive;

use super::{CommandTable, absent};

/// Names in lower case, each with the declared name of its command.
pub(super) type Names = HashMap<Vec<u8>, &'static str>;

/// The name of each command that still has one after `renamings`, which are applied in order.
pub(super) fn names(renamings: &[Directive]) -> Result<Names, String> {
    let declared = CommandTable::top_level().map(|(_, command)| command.name);
    let declared = declared.chain(absent::commands().filter(|name| !name.contains('|')));
    let mut names: Names = declared.map(|name| (name.into(), name)).collect();
    for renaming in renamings {
        let fault = |problem| format!("{}: {problem}", renaming.place);
        let words: Vec<_> = renaming.words().skip(1).map(<[u8]>::to_ascii_lowercase).collect();
        let Ok([old, new]) = <[_; 2]>::try_from(words) else {
            return Err(fault(
                "'rename-command' takes a command, and a new name or \"\"; a comment needs a line \
                 of its own",
            ));
        };
        let command = match names.remove(&old) {
            Some(command) => command,
            None if absent::is_of_a_module(&old) => continue,
            None => return Err(fault("No such command in rename-command")),
        };
        if !new.is_empty() && names.insert(new, command).is_some() {
            return Err(fault("Target command name already exists"));
        }
    }
    Ok(names)
}
