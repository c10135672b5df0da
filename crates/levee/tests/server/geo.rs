//! Places, where the comparison with Redis does not reach.

use crate::harness::{Client, Server};

fn names(client: &mut Client, request: &str) -> String {
    Vec::from_iter(client.call(request).items().iter().map(|name| name.text())).join(" ")
}

#[test]
fn a_search_crosses_a_pole_and_the_antimeridian() {
    let server = Server::start();
    let mut client = server.connect();
    client.call("GEOADD k 45 65 near -135 85.05 beyond 179.9 0 east -179.9 0 west");
    for (request, expected) in [
        ("GEORADIUSBYMEMBER k near 5009431 m", "near beyond"),
        ("GEOSEARCH k FROMMEMBER west BYBOX 50 1 km DESC", "east west"),
        ("GEOSEARCH k FROMMEMBER east BYRADIUS 0 m", "east"),
        ("GEOSEARCH k FROMLONLAT -0.1 0 BYRADIUS inf mi ASC", "near beyond west east"),
    ] {
        assert_eq!(names(&mut client, request), expected, "{request}");
    }
}

#[test]
fn a_search_of_a_large_set_finds_what_geodist_says_is_near() {
    let server = Server::start();
    let mut client = server.connect();
    let degrees = |step: usize| step as f64 / 100.0 - 0.25;
    client.for_each(0..2500, |n| format!("GEOADD k {} {} {n}", degrees(n % 50), degrees(n / 50)));
    let distances = client.pipeline((0..2500).map(|n| format!("GEODIST k 1234 {n}")));
    let near = distances.iter().filter(|m| m.text().parse::<f64>().unwrap() <= 15_000.0).count();
    let stored = client.integer("GEOSEARCHSTORE k k FROMMEMBER 1234 BYRADIUS 15 km STOREDIST");
    assert_eq!(stored, near as i64);
    assert_eq!(names(&mut client, "ZRANGE k 0 0 WITHSCORES"), "1234 0");
}

#[test]
fn only_the_last_destination_is_written() {
    let server = Server::with("--threads 4");
    server.connect().check(&[
        ("GEOADD k 1 1 a", ":1\r\n"),
        ("GEORADIUS k 1 1 1 km STORE x STOREDIST y STORE store", ":1\r\n"),
        ("EXISTS x y", ":0\r\n"),
        ("GEORADIUS missing 1 1 1 km STORE store", ":0\r\n"),
        ("EXISTS store", ":0\r\n"),
    ]);
}

mod beyond_redis {
    use super::*;

    #[test]
    fn places_at_the_limits_of_the_grid_are_found() {
        let server = Server::start();
        let mut client = server.connect();
        client.call("GEOADD k 180 0 east 0 85.05112878 north 180 85.05112878 corner 80 -85 south");
        for (request, expected) in [
            ("GEORADIUS k 179.999 0 1 km", "east"),
            ("GEORADIUS k -180 0 1 m", "east"),
            ("GEORADIUS k 0 85.05 1 km", "north"),
            ("GEOSEARCH k FROMLONLAT -179.99 85.05 BYBOX 1 1 km", "corner"),
            ("GEORADIUS k 20 -85.05 600 km", "south"),
        ] {
            assert_eq!(names(&mut client, request), expected, "{request}");
        }
    }
}
