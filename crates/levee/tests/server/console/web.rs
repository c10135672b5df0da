//! A server with its console, and requests to that.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::harness::{Client, Database, Launch, PATIENCE, Product, Server, free_port};

pub struct Console {
    pub port: u16,
    /// Sent with each request.
    pub headers: Vec<String>,
    pub client: Client,
    pub server: Server,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: String,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, part: &str) {
        let error: Value = serde_json::from_str(&self.body).unwrap();
        assert!(
            self.status == status && error["error"].as_str().unwrap().contains(part),
            "{self:?}"
        );
    }
}

/// `line` is a method and a path.
pub fn send(port: u16, line: &str, headers: &[String], body: &[u8]) -> Response {
    let mut headers = headers.to_vec();
    for (name, value) in
        [("Host", format!("127.0.0.1:{port}")), ("Content-Length", body.len().to_string())]
    {
        if !headers.iter().any(|header| header.starts_with(name)) {
            headers.push(format!("{name}: {value}"));
        }
    }
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("{line} HTTP/1.0\r\n{}\r\n\r\n", headers.join("\r\n"));
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (headers, body) = response.split_once("\r\n\r\n").unwrap();
    Response { status: headers[9..12].parse().unwrap(), headers: headers.into(), body: body.into() }
}

impl Console {
    pub fn with(config: &str) -> Self {
        Self::of(Launch::levee().config(config))
    }

    pub fn of(launch: Launch) -> Self {
        let port = free_port();
        let server =
            launch.flags(&format!("--console-port {port} --console-bind 127.0.0.1")).load();
        Self { port, headers: Vec::new(), client: server.connect(), server }
    }

    /// With a namespace `product` whose ids from 1 to 2,000 are in a database, each as its square.
    pub fn with_origin(database: &Database, more_config: &str) -> Self {
        assert_eq!(database.product, Product::Postgres);
        let config = format!(
            "origin shop postgres://levee:{}@127.0.0.1:{}/postgres timeout 60s\n\
             namespace product prefix product: priority 80 origin shop wait 60s\n\
             namespace product query \"SELECT n * n FROM (SELECT $1::int) AS id (n) WHERE n <= 2000\"\n\
             namespace product keys-query \"SELECT generate_series(1, 2000)\"\n{more_config}",
            "${PASSWORD}", database.port
        );
        Self::of(Launch::levee().env("PASSWORD", Database::PASSWORD).config(&config))
    }

    /// `credentials` are a user, a colon and a password.
    pub fn log_in(&mut self, credentials: &str) {
        self.headers =
            vec![format!("Authorization: Basic {}", BASE64_STANDARD.encode(credentials))];
    }

    /// `request` is a method, a path, and perhaps JSON.
    pub fn ask(&self, request: &str) -> Response {
        self.ask_with(request, &[])
    }

    pub fn ask_with(&self, request: &str, more_headers: &[&str]) -> Response {
        let (line, body) = request.find(" {").map_or((request, ""), |at| request.split_at(at));
        let mut headers = self.headers.clone();
        headers.extend(more_headers.iter().map(|header| header.to_string()));
        if !body.is_empty() && !headers.iter().any(|header| header.starts_with("Content-Type")) {
            headers.push("Content-Type: application/json".into());
        }
        send(self.port, line, &headers, body.as_bytes())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask(&format!("GET /api/{path}")).json()
    }
}
