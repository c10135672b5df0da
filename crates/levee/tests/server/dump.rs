//! `DUMP`, `RESTORE` and `MIGRATE`.
