//! Publishing and subscribing.
