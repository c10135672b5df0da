//! Keeps `docs/commands.md` true. `UPDATE_DOCS=1 cargo test` rewrites it.

use std::fmt::Write;
use std::{env, fs, ptr};

use super::{CommandTable, Handler};
use crate::commands::FAMILIES;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");

const INTRODUCTION: &str = "\
# Commands

<!-- Generated from the declarations in crates/engine/src/commands. -->

Every command that levee has. Each takes the options and gives the replies of Redis 7.4, apart from
the differences in [compatibility.md](compatibility.md).

`WORD` is typed as it stands, in any letter case, and `word` is a value. `[...]` is optional,
`<...>` is a group, `|` separates choices, and `...` repeats what precedes it.
";

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for family in FAMILIES {
        write!(page, "\n## {}\n\n| Command | What it does |\n| --- | --- |\n", family.title)
            .unwrap();
        let mut commands: Vec<_> = CommandTable::all()
            .filter(|(own, command)| {
                ptr::eq(*own, family) && !matches!(command.run, Handler::Container)
            })
            .map(|(_, command)| (command.usage().replace('|', "\\|"), command.summary))
            .collect();
        commands.sort();
        for (usage, summary) in commands {
            writeln!(page, "| `{usage}` | {summary} |").unwrap();
        }
    }
    page
}

#[test]
fn the_reference_page_is_current() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, page()).unwrap();
    }
    let is_current = fs::read_to_string(PAGE).unwrap() == page();
    assert!(is_current, "{PAGE} is stale: run `UPDATE_DOCS=1 cargo test -p levee-engine`");
}
