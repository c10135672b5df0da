//! Lists of keys, as people paste and save them.

use super::web::{Console, Response, send};
use crate::harness::{Database, Product, wait_until, words};

fn upload(console: &Console, list: &[u8]) -> Response {
    send(console.port, "PUT /api/warm?namespace=product", &console.headers, list)
}

fn figure(console: &Console, name: &str) -> u64 {
    console.get("namespaces")[0]["stats"][name].as_u64().unwrap()
}

#[test]
fn an_untidy_list_warms_the_same_keys_as_a_clean_one() {
    let database = Database::shared(Product::Postgres);
    let mut console = Console::with_origin(&database, "");
    let utf16 = "\u{feff}product:1\r\nproduct:2\r\nproduct:3\r\n".encode_utf16();
    for (db, list) in (1..).zip([
        &b"product:1\nproduct:2\nproduct:3\n"[..],
        b"product:1\r\nproduct:2\r\nproduct:3",
        b"product:1\rproduct:2\rproduct:3\r",
        b"\xef\xbb\xbfproduct:1\r\n\xef\xbb\xbfproduct:2\r\nproduct:3\r\n",
        b"\n\n  product:1 \n\t\n\tproduct:2\xc2\xa0\r\n\r\nproduct:3\nproduct:1\n \n",
        &Vec::from_iter(utf16.flat_map(u16::to_le_bytes)),
    ]) {
        let response =
            send(console.port, &format!("PUT /api/warm?namespace=product&db={db}"), &[], list);
        assert_eq!(response.json()["keys"], 3, "{db}");
        wait_until("it is warm", || figure(&console, "warming") == 0);
        console.client.ok(&format!("SELECT {db}"));
        let held = console.client.pipeline([
            "DBSIZE",
            "GETRANGE product:1 0 9",
            "GETRANGE product:2 0 9",
            "GETRANGE product:3 0 9",
        ]);
        assert_eq!(Vec::from_iter(held.iter().map(words)), ["3", "1", "4", "9"], "{db}");
    }
    assert_eq!(["absences", "load_errors"].map(|name| figure(&console, name)), [0, 0]);
}

#[test]
fn a_faulty_list_warms_nothing_and_a_long_one_all_of_its_keys() {
    let database = Database::shared(Product::Postgres);
    let mut console = Console::with_origin(&database, "");
    upload(&console, b"\xef\xbb\xbf \r\n\r\n").assert_error(400, "no keys");
    upload(&console, b"product:1\r\n\r\n42\r\n").assert_error(400, "Line 3 is '42'");
    upload(&console, b"product:1\nproduct:caf\xe9\n").assert_error(400, "Line 2 is not UTF-8");
    console.headers.push("Content-Length: 70000000".into());
    upload(&console, b"").assert_error(413, "64 MB");
    console.headers.clear();
    assert_eq!(figure(&console, "loads"), 0);

    let list: String = (1..=5000).map(|id| format!("product:{id}\n")).collect();
    assert_eq!(upload(&console, list.as_bytes()).json()["keys"], 5000);
    wait_until("it is warm", || figure(&console, "warming") == 0);
    assert_eq!(["keys", "absences"].map(|name| figure(&console, name)), [2000, 3000]);
}
