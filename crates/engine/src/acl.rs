//! Users, and what each may do.
//!
//! A [`User`] is a value that never changes. An [`Account`] is the name that clients log in to,
//! and holds that name's present user. Each client keeps a [`Login`], a copy that it reads with
//! no lock.
//!
//! Invariant: an account changes only while one worker is alone, and a client brings its copy up
//! to date before each command. So a change holds for every command after it, on every thread.

mod accounts;
mod commands;
mod declarations;
mod denial;
mod log;
mod password;
mod patterns;
mod rules;
mod selector;
mod user;

pub(crate) use self::accounts::{Account, Accounts, DEFAULT_USER, Login, MAX_USERS};
pub(crate) use self::declarations::{Declared, lines_for_config, lines_for_file};
pub(crate) use self::denial::{Denial, HeldRequest, Reason};
pub(crate) use self::log::{Incident, Log, Origin};
pub(crate) use self::password::hex;
pub(crate) use self::patterns::Rights;
pub(crate) use self::rules::is_word;
pub(crate) use self::selector::Selector;
pub(crate) use self::user::User;

/// What stands in for a password.
pub(crate) const REDACTED: &[u8] = b"(redacted)";
