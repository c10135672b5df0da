//! Keeps the tables in `docs/configuration.md` true. `UPDATE_DOCS=1 cargo test` rewrites them.

use std::{env, fs};

use crate::table::{self, Access, Role, Setting, Trigger, UNUSED};
use crate::{Config, Machine};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");

fn names(setting: &Setting) -> String {
    setting.names().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ")
}

fn code(value: &str) -> String {
    if value.is_empty() { "`\"\"`".into() } else { format!("`{value}`") }
}

fn table(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = [heading.join(" | "), vec!["---"; heading.len()].join(" | ")]
        .into_iter()
        .chain(rows.map(|cells| cells.join(" | ")));
    rows.map(|row| format!("| {row} |\n")).collect()
}

fn honoured() -> String {
    let small = Config::new(Machine { cores: 1, memory_bytes: 1 << 30 });
    let large = Config::new(Machine { cores: 8, memory_bytes: 1 << 40 });
    let rows = table::all().filter_map(|setting| {
        let Role::Honoured(field) = &setting.role else { return None };
        let default = match setting.get(&small) {
            value if value == setting.get(&large) => code(&String::from_utf8_lossy(&value)),
            _ => "by machine".into(),
        };
        let live = if setting.access == Access::Changeable { "yes" } else { "no" };
        let about = field.about.trim().into();
        Some(vec![names(setting), (field.describe)(), default, live.into(), about])
    });
    table(&["Setting", "Takes", "Default", "`CONFIG SET`", "Meaning"], rows)
}

fn refused() -> String {
    let rows = table::all().filter_map(|setting| {
        let Role::Refused(text, trigger, missing) = &setting.role else { return None };
        let when = match trigger {
            Trigger::NotDefault => format!("unless {}", code(text.default)),
            Trigger::Always if setting.name == "loadmodule" => "unless RedisBloom".into(),
            Trigger::Always => "always".into(),
        };
        Some(vec![names(setting), when, missing.feature.into(), missing.advice.into()])
    });
    table(&["Setting", "Refused", "levee has no", "What to do"], rows)
}

fn unused() -> String {
    let rows = UNUSED.iter().map(|&(topic, settings)| {
        vec![topic.into(), settings.iter().map(names).collect::<Vec<_>>().join(", ")]
    });
    table(&["What they tune", "Settings"], rows)
}

#[test]
fn the_reference_page_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut current = page.clone();
    for (name, table) in [("honoured", honoured()), ("refused", refused()), ("unused", unused())] {
        let opening = format!("<!-- generated: {name} -->\n");
        let start = current.find(&opening).expect(&opening) + opening.len();
        let length = current[start..].find("<!-- end -->").expect("a closing marker");
        current.replace_range(start..start + length, &table);
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, current).unwrap();
    } else {
        assert!(page == current, "{PAGE} is stale: run `UPDATE_DOCS=1 cargo test -p levee-config`");
    }
}
