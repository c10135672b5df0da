//! Saving, loading, and what survives a crash.
