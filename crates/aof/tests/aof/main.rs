//! The formats of the append-only folder, through the crate's interface.

mod damage;
mod files;
mod manifests;
mod model;

/// Commands in RESP, from words that spaces separate and commands that commas do.
fn resp(commands: &str) -> Vec<u8> {
    let mut text = String::new();
    for command in commands.split(", ") {
        text += &format!("*{}\r\n", command.split(' ').count());
        for word in command.split(' ') {
            text += &format!("${}\r\n{word}\r\n", word.len());
        }
    }
    text.into_bytes()
}
