//! What a statement in the binary log may have done. Changes to rows are not logged in this way,
//! unless a session asks for that.

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// It is part of a transaction, and changes no row.
    Nothing,
    /// It ends a transaction, or is one that changes no followed table.
    Commit,
    /// It has changed any rows of the followed tables that it names.
    Truncate,
    /// It has changed any rows of any of them.
    Anything,
    /// It may have changed what they are.
    Alter,
}

fn words(statement: &str) -> impl Iterator<Item = &str> {
    statement.split(|it: char| !is_in_word(it)).filter(|word| !word.is_empty())
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || "_$".contains(character)
}

/// Whether a statement in lower case, run in the `current` schema, may name a table or its schema.
pub(super) fn names(statement: &str, current: &str, (schema, table): (&str, &str)) -> bool {
    let has =
        |name: &str| words(&name.to_lowercase()).all(|part| words(statement).any(|it| it == part));
    has(table) && (has(schema) || current.eq_ignore_ascii_case(schema))
        || has(schema) && (has("database") || has("schema"))
}

/// What follows a comment at the start. One that begins `/*!` is code.
fn after_comment(text: &str) -> Option<&str> {
    let is_code = text.starts_with("/*!") || text.starts_with("/*m!");
    let end = match text.as_bytes() {
        [b'/', b'*', ..] if !is_code => "*/",
        [b'-', b'-', ..] | [b'#', ..] => "\n",
        _ => return None,
    };
    Some(text.split_once(end)?.1)
}

/// For a statement in lower case, which `names_followed` tables or not.
pub(super) fn effect(statement: &str, names_followed: bool) -> Effect {
    let mut rest = statement.trim_start();
    while let Some(after) = after_comment(rest) {
        rest = after.trim_start();
    }
    let mut words = words(rest).skip_while(|word| word.parse::<u32>().is_ok());
    match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
        // Its rows were logged when it was prepared, which may have been before the feed began.
        ("xa", "commit") => Effect::Anything,
        ("begin" | "savepoint" | "release" | "xa", _) | ("rollback", "to") => Effect::Nothing,
        ("commit" | "rollback", _) => Effect::Commit,
        ("analyze" | "optimize" | "flush" | "grant" | "revoke", _) => Effect::Commit,
        ("set", "password" | "default") => Effect::Commit,
        ("truncate", _) => Effect::Truncate,
        ("create" | "alter" | "drop" | "rename" | "repair", _) if !names_followed => Effect::Commit,
        _ if names_followed => Effect::Alter,
        // It may reach one through a trigger, a view or a function.
        _ => Effect::Anything,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_touch_a_followed_table_is_passed_over() {
        for (statement, expected) in [
            ("begin", Effect::Nothing),
            ("rollback to `products`", Effect::Nothing),
            ("/* app */ /* v2 */ create table products_old (id int)", Effect::Commit),
            ("/*!40000 alter table `products` disable keys */", Effect::Alter),
            ("rename table other to shop.products", Effect::Alter),
            ("drop database shop", Effect::Alter),
            ("drop database other", Effect::Commit),
            ("-- release 2\n# begin\ntruncate products", Effect::Truncate),
            ("update other set price = 1", Effect::Anything),
            ("xa commit x'01',x'',1", Effect::Anything),
        ] {
            assert_eq!(
                effect(statement, names(statement, "shop", ("shop", "Products"))),
                expected,
                "{statement}"
            );
        }
    }
}
