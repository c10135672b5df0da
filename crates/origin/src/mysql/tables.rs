//! What the catalogue says of a followed table, and whether all its changes would reach the feed.

use levee_config::Follow;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row, Value};

use crate::fault::{Fault, Result};
use crate::feed::Changes;
use crate::spelling::Spelling;

const DESCRIBE: &str = "
SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, CAST(ORDINAL_POSITION AS CHAR), DATA_TYPE, COLUMN_TYPE,
    CHARACTER_SET_NAME, CAST(CHARACTER_OCTET_LENGTH AS CHAR), COLUMN_KEY, EXTRA,
    (SELECT ENGINE FROM information_schema.TABLES
        WHERE TABLE_SCHEMA = COALESCE(?, DATABASE()) AND TABLE_NAME = ?)
FROM information_schema.COLUMNS
WHERE TABLE_SCHEMA = COALESCE(?, DATABASE()) AND TABLE_NAME = ? AND COLUMN_NAME = ?";

/// The others keep their rows elsewhere, or lose them without a word.
const ENGINES: [&str; 4] = ["InnoDB", "MyISAM", "Aria", "ROCKSDB"];

#[derive(Clone)]
pub(super) struct Table {
    pub(super) schema: String,
    pub(super) name: String,
    /// That of the column, from 0.
    pub(super) position: usize,
    pub(super) spelling: Spelling,
    pub(super) is_primary: bool,
    column: String,
    data_type: String,
    character_set: String,
    octets: usize,
    is_generated: bool,
    engine: String,
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Table {
    pub(super) async fn find(conn: &mut Conn, Follow { table, column }: &Follow) -> Result<Self> {
        let (schema, name) =
            table.split_once('.').map_or((None, &**table), |it| (Some(it.0), it.1));
        let (schema, name) = (schema.map(|it| it.trim_matches('`')), name.trim_matches('`'));
        let values = (schema, name, schema, name, column.trim_matches('`'));
        let row: Row = conn.exec_first(DESCRIBE, values).await?.ok_or_else(|| {
            Fault::not_set_up(format_args!(
                "the user can see no table {table} with a column {column}"
            ))
        })?;
        let [
            schema,
            name,
            column,
            position,
            data_type,
            column_type,
            character_set,
            octets,
            key,
            extra,
            engine,
        ]: [String; _] =
            std::array::from_fn(|at| row.get_opt(at).and_then(Result::ok).unwrap_or_default());
        let integer =
            |bits| Spelling::Integer { bits, is_signed: !column_type.contains("unsigned") };
        let spelling = match &*data_type {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "binary" | "varbinary" => Spelling::Bytes,
            _ => Spelling::Text,
        };
        Ok(Self {
            position: position.parse::<usize>().unwrap_or(1) - 1,
            octets: octets.parse().unwrap_or(0),
            is_primary: key == "PRI",
            is_generated: extra.contains("VIRTUAL") || extra.contains("STORED"),
            schema,
            name,
            spelling,
            column,
            data_type,
            character_set,
            engine,
        })
    }

    fn full_name(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }

    /// A condition that some row's id is spelt just as the next two parameters are.
    pub(super) fn has_exactly(&self) -> String {
        let column = format!("levee_table.{}", quoted(&self.column));
        format!(
            "EXISTS (SELECT 1 FROM {} levee_table WHERE {column} = ? \
             AND CAST(CONVERT({column} USING utf8mb4) AS BINARY) = CAST(? AS BINARY))",
            self.full_name()
        )
    }

    /// Fails unless every change to it is in the log, with its id.
    pub(super) async fn check(&self, conn: &mut Conn) -> Result {
        let name = self.full_name();
        let refuse =
            |why: &str| Err(Fault::not_set_up(format_args!("{name} cannot be followed: {why}")));
        if self.engine.is_empty() {
            return refuse("it is a view");
        } else if !ENGINES.contains(&&*self.engine) {
            return refuse(&format!(
                "its engine is {}. Run: ALTER TABLE {name} ENGINE = InnoDB;",
                self.engine
            ));
        } else if self.spelling == Spelling::Text && !self.data_type.ends_with("char") {
            return refuse(&format!("the column is of the type {}", self.data_type));
        } else if self.is_generated {
            return refuse("the column is generated");
        } else if ["ucs2", "utf16", "utf32"].iter().any(|it| self.character_set.starts_with(it)) {
            return refuse(&format!("Run: ALTER TABLE {name} CONVERT TO CHARACTER SET utf8mb4;"));
        }
        // MariaDB shows a table's foreign keys in the catalogue only to those who may change it.
        let (_, definition): (String, String) =
            super::first(conn, &format!("SHOW CREATE TABLE {name}")).await?;
        let cascades = |line: &&str| {
            let actions = line.rsplit_once(')').map_or("", |(_, actions)| actions);
            line.starts_with("CONSTRAINT")
                && ["CASCADE", " SET "].iter().any(|it| actions.contains(it))
        };
        match definition.lines().map(str::trim_start).find(cascades) {
            Some(line) => {
                let key =
                    line["CONSTRAINT".len()..].split(" FOREIGN KEY").next().unwrap_or("").trim();
                refuse(&format!(
                    "its foreign key {key} changes rows without a word to the log. Replace that with \
                     one that has no CASCADE or SET NULL: ALTER TABLE {name} DROP FOREIGN KEY {key};"
                ))
            }
            None => Ok(()),
        }
    }

    /// Records a change to the row whose column the log gives as this.
    pub(super) fn record(&self, number: usize, value: &Value, changes: &mut Changes) {
        let raw = match *value {
            Value::Int(raw) => Some(i128::from(raw)),
            Value::UInt(raw) => Some(i128::from(raw)),
            _ => None,
        };
        match (self.spelling, value, raw) {
            (_, Value::NULL, _) => {}
            // The log need not say whether it has a sign.
            (Spelling::Integer { bits, is_signed }, _, Some(raw)) => {
                let high = raw << (128 - bits);
                let id = if is_signed { high >> (128 - bits) } else { raw & ((1 << bits) - 1) };
                changes.add(number, id.to_string().as_bytes());
            }
            // Nor does it keep the zeros at the end of this type.
            (_, Value::Bytes(id), _) if self.data_type == "binary" => {
                let mut id = id.clone();
                id.resize(self.octets, 0);
                changes.add(number, &id);
            }
            (spelling, Value::Bytes(id), _)
                if spelling == Spelling::Bytes
                    || id.is_ascii()
                    || self.character_set.starts_with("utf8") =>
            {
                changes.add(number, id);
            }
            _ => _ = changes.wholes.insert(number),
        }
    }
}
