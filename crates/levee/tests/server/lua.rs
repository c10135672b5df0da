//! The language that scripts are written in, compared with Redis's.
