//! What the log holds replays as what happened.
