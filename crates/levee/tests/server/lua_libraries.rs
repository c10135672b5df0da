//! `cjson`, `cmsgpack`, `struct` and `bit`, compared with Redis's.
