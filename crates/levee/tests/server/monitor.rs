//! `MONITOR`.
