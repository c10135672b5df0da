//! `LATENCY`, and the statistics of commands.
