//! Postgres as people really run it. `tests/pooler` covers PgBouncer.

mod encodings;
mod restores;
mod set_ups;
