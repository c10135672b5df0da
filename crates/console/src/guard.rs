//! Keeping other sites' pages out.
//!
//! A server on loopback often has no password, and any page that its operator opens can send it
//! requests. A browser says where each one comes from, and under which name it found the server.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use levee_config::Config;

use crate::App;
use crate::error::{Error, Result};

/// Trusted types make the browser refuse to parse any string as HTML.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The names that the operator has vouched for. Whoever owns any other could point it here.
pub(crate) struct Hosts(Vec<String>);

impl Hosts {
    pub(crate) fn new(config: &Config) -> Self {
        let bound = config.console_bind.iter().map(|address| &address.host);
        Self(bound.chain(&config.console_hosts).cloned().chain(["localhost".into()]).collect())
    }

    fn include(&self, host: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.0.iter().any(|name| name.eq_ignore_ascii_case(host))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub(crate) async fn check_host(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response> {
    // Every browser sends one, and some load balancers' checks do not.
    match text(request.headers(), "host").map(str::parse::<Authority>) {
        Some(Ok(authority)) if !app.hosts.include(authority.host()) => {
            let host = authority.host();
            let advice = format!("If {host} is your name for this server, add it to console-hosts");
            Err(Error::new(StatusCode::FORBIDDEN, advice))
        }
        Some(Err(_)) => Err(Error::bad_request("The Host header is malformed")),
        _ => Ok(next.run(request).await),
    }
}

pub(crate) async fn check_origin(request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    // The first is sent only to loopback and over HTTPS, but stays true behind any proxy.
    let is_own = match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, "host"))
        }
        (None, None) => true,
    };
    if !is_own {
        return Err(Error::new(
            StatusCode::FORBIDDEN,
            "This request comes from another site's page",
        ));
    }
    Ok(next.run(request).await)
}

/// Tells the browser to let no other page frame, embed or keep a response.
pub(crate) async fn confine(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", CONTENT_POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
