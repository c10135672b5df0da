//! Programs written for memcached, run unchanged.

use std::path::Path;

use super::wire::{Wire, levee};
use crate::applications::application;
use crate::real_clients::{command, output_of, run};

#[test]
fn memccapable_passes() {
    let (_levee, port) = levee("");
    let report = run(Path::new("memccapable"), &format!("-h 127.0.0.1 -p {port} -t 30"), "");
    assert!(report.contains("binary") && report.ends_with("All tests passed\n"), "{report}");
}

#[test]
fn pymemcache_works() {
    let (levee, port) = levee("");
    output_of(application("use_pymemcache.py", &levee).arg(port.to_string()));
}

#[test]
fn php_logs_in_and_keeps_values_and_sessions_in_the_binary_protocol() {
    let (_levee, port) = levee("--requirepass secret");
    let program =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/applications/use_memcached.php");
    let output = output_of(command(Path::new("php")).arg(program).arg(port.to_string()));
    assert_eq!(output, "done\n");
}

#[test]
fn monitoring_tools_read_the_statistics() {
    let (_levee, port) = levee("");
    Wire::to(port).text("set k 0 0 1\r\na\r\nget k k none\r\n");
    let tool = "/usr/share/memcached/scripts/memcached-tool";
    for (program, args) in [
        ("memcstat", format!("--servers=127.0.0.1:{port}")),
        ("memcstat", format!("--servers=127.0.0.1:{port} --binary")),
        (tool, format!("127.0.0.1:{port} stats")),
    ] {
        let report = run(Path::new(program), &args, "").replace(':', " ");
        let rows = Vec::from_iter(report.lines().map(|it| Vec::from_iter(it.split_whitespace())));
        for row in [["curr_items", "1"], ["cmd_get", "3"], ["get_hits", "2"], ["cmd_set", "1"]] {
            assert!(rows.contains(&row.to_vec()), "{program} {args}: no {row:?} in {report}");
        }
    }
}
