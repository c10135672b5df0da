//! Libraries of functions.
