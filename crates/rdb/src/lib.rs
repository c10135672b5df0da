//! Values to and from Redis's snapshot format.
