//! What the catalogue says of a followed table, and whether all its changes would reach the feed.

use levee_config::Follow;

use super::wire::{Format, Row, Wire, text};
use crate::fault::{Fault, Result};
use crate::spelling::Spelling;

/// It takes no lock on the table, so it never waits for a migration.
const DESCRIBE: &str = "
WITH RECURSIVE family(oid) AS (
    SELECT to_regclass($1)::oid
    UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = family.oid
), member AS (SELECT m.* FROM pg_class m JOIN family USING (oid))
SELECT c.oid, c.oid::regclass, a.attname, quote_ident(a.attname),
    b.oid, b.typname, format_type(b.oid, -1), b.typtype = 'e', o.collisdeterministic IS NOT false,
    CASE
        WHEN c.relkind NOT IN ('r', 'p') THEN 'it is not a table'
        WHEN c.relispartition THEN 'it is a partition; follow the table that it is part of'
        WHEN a.attgenerated <> '' THEN 'the column is generated'
        WHEN c.relkind = 'r' AND (SELECT count(*) FROM member) > 1 THEN 'other tables inherit from it'
        WHEN EXISTS (SELECT FROM member WHERE relkind = 'f') THEN 'it has a foreign partition'
    END,
    (SELECT min(oid::regclass::text) FROM member WHERE relpersistence <> 'p'),
    (SELECT min(m.oid::regclass::text) FROM member m
        WHERE m.relkind = 'r' AND m.relreplident <> 'f' AND NOT EXISTS (
            SELECT FROM pg_index i JOIN pg_attribute k ON k.attrelid = m.oid AND k.attname = a.attname
            WHERE i.indrelid = m.oid AND i.indimmediate
                AND k.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
                AND CASE m.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END)),
    (SELECT p.pubname FROM pg_publication p
        LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
        WHERE p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate
            AND (p.pubviaroot OR c.relkind <> 'p') AND p.puballtables = (r.oid IS NULL)
            AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL
        ORDER BY p.pubname <> 'levee', p.puballtables, p.oid LIMIT 1),
    EXISTS (SELECT FROM pg_publication WHERE pubname = 'levee'),
    -- Whatever changes the rows without a word to the feed changes one of these.
    concat(
        (SELECT string_agg(oid || ':' || relfilenode, ',' ORDER BY oid) FROM member WHERE relispartition),
        (SELECT string_agg(xmin::text, ',' ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0),
        (SELECT string_agg(e.xmin::text, ',' ORDER BY e.oid) FROM pg_enum e
            JOIN pg_attribute ON atttypid = enumtypid WHERE attrelid = c.oid),
        (SELECT string_agg(xmin::text, ',' ORDER BY oid) FROM pg_publication_rel WHERE prrelid = c.oid))
FROM pg_class c
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = (parse_ident($2))[1]
    AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
LEFT JOIN pg_collation o ON o.oid = a.attcollation
WHERE c.oid = to_regclass($1)";

const HINT: &str = r#"; a name with capitals is written '"Name"'"#;

/// The types, beside enumerations, that the feed writes just as a cast to text does.
const ID_TYPES: [&str; 10] =
    ["int2", "int4", "int8", "uuid", "text", "varchar", "bpchar", "citext", "numeric", "date"];

/// How ids of a type are spelt, if no other spelling can be equal to one.
pub(super) fn spelling_of(type_oid: u32) -> Option<Spelling> {
    let integer = |bits| Some(Spelling::Integer { bits, is_signed: true });
    match type_oid {
        20 => integer(64),
        21 => integer(16),
        23 => integer(32),
        25 | 1043 => Some(Spelling::Text),
        2950 => Some(Spelling::Uuid),
        _ => None,
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Table {
    pub(super) oid: u32,
    pub(super) column: String,
    pub(super) spelling: Option<Spelling>,
    /// Whether the feed gives ids with spaces after them.
    pub(super) is_padded: bool,
    /// The publication that has all its changes, or else why there can be none yet.
    pub(super) publication: Result<String, String>,
    /// These are as SQL writes them.
    name: String,
    quoted_column: String,
    type_name: String,
    version: String,
}

impl Table {
    pub(super) async fn find(wire: &mut Wire, follow: &Follow) -> Result<Self> {
        Self::prepare(wire, "").await?;
        Ok(Self::find_with(wire, "", std::slice::from_ref(follow)).await?.remove(0))
    }

    /// Readies a statement for [`find_with`](Self::find_with).
    pub(super) async fn prepare(wire: &mut Wire, statement: &str) -> Result {
        wire.prepare(statement, DESCRIBE, &[]).await.map(drop)
    }

    pub(super) async fn find_with(
        wire: &mut Wire,
        statement: &str,
        all: &[Follow],
    ) -> Result<Vec<Self>> {
        let bindings = all.iter().map(|it| vec![it.table.as_bytes(), it.column.as_bytes()]);
        let results = wire.execute(statement, bindings.collect(), Format::Text).await?;
        let table = |(Follow { table, column }, rows): (&Follow, Vec<Row>)| match rows.first() {
            None => Err(Fault::not_set_up(format_args!("there is no table {table}{HINT}"))),
            Some(row) if text(row, 2).is_empty() => Err(Fault::not_set_up(format_args!(
                "the table {table} has no column {column}{HINT}"
            ))),
            Some(row) => Ok(Self::of(row)),
        };
        all.iter().zip(results).map(table).collect()
    }

    fn of(row: &Row) -> Self {
        let [
            oid,
            name,
            column,
            quoted_column,
            type_oid,
            base_type,
            type_name,
            is_enum,
            is_deterministic,
            objection,
            unlogged,
            without_identity,
            publication,
            has_own_publication,
            version,
        ] = std::array::from_fn(|column| text(row, column));
        let publication = if !objection.is_empty() {
            Err(format!("{name} cannot be followed: {objection}"))
        } else if is_enum != "t" && !ID_TYPES.contains(&base_type) {
            Err(format!("{name} cannot be followed by a column of the type {type_name}"))
        } else if !unlogged.is_empty() {
            Err(format!(
                "changes to {name} are not logged. Run: ALTER TABLE {unlogged} SET LOGGED;"
            ))
        } else if !without_identity.is_empty() {
            Err(format!(
                "a deletion from {name} would not tell its {column}. \
                 Run: ALTER TABLE {without_identity} REPLICA IDENTITY FULL;"
            ))
        } else if publication.is_empty() {
            let option =
                "(publish = 'insert, update, delete, truncate', publish_via_partition_root)";
            let statement = match has_own_publication {
                "t" => format!(
                    "ALTER PUBLICATION levee ADD TABLE {name}; ALTER PUBLICATION levee SET {option}"
                ),
                _ => format!(
                    "CREATE PUBLICATION levee FOR TABLE {name} WITH (publish_via_partition_root)"
                ),
            };
            Err(format!("no publication has all the changes of {name}. Run: {statement};"))
        } else {
            Ok(publication.to_owned())
        };
        Self {
            oid: oid.parse().unwrap_or(0),
            column: column.into(),
            spelling: type_oid
                .parse()
                .ok()
                .and_then(spelling_of)
                .filter(|_| is_deterministic == "t"),
            is_padded: base_type == "bpchar",
            publication,
            name: name.into(),
            quoted_column: quoted_column.into(),
            type_name: type_name.into(),
            version: version.into(),
        }
    }

    /// A condition that some row's id is spelt just as a parameter is.
    pub(super) fn has_exactly(&self, parameter: &str) -> String {
        let Self { name, quoted_column: column, type_name, .. } = self;
        format!(
            "EXISTS (SELECT FROM {name} levee_table \
             WHERE levee_table.{column} = {parameter}::text::{type_name} \
             AND levee_table.{column}::text = {parameter}::text COLLATE \"C\")"
        )
    }
}
