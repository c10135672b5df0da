//! `MIGRATE`.
