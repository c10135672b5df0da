//! Users and their rules.
