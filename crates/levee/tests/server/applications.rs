//! Real applications, unchanged.
