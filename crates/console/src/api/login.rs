//! Exchanging a password for a token.

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;

use super::prelude::*;
use crate::App;
use crate::http::Ends;
use crate::logins::Credentials;

/// Credentials are kept in memory, and a user without a password is let in with any.
const MAX_PASSWORD_BYTES: usize = 16 * 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Login {
    #[serde(default)]
    user: String,
    password: String,
}

pub(super) async fn begin(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    login: Result<Payload<Login>>,
) -> Answer {
    // The parser's own message could quote the password.
    let malformed =
        |error: Error| Error::new(error.status, "A login is JSON, with a user and a password");
    let Payload(Login { user, password }) = login.map_err(malformed)?;
    if password.len() > MAX_PASSWORD_BYTES {
        return Err(Error::bad_request("A password may be at most 16 kB"));
    }
    let credentials = Credentials::new(user.as_bytes(), password.as_bytes());
    Client::connect(&app, ends, Some(&credentials)).await?;
    let user = String::from_utf8_lossy(&credentials.user).into_owned();
    Ok(Json(json!({ "user": user, "token": app.logins.begin(credentials)? })))
}

pub(super) async fn end(State(app): State<App>, headers: HeaderMap) -> Answer {
    app.logins.end(&headers);
    done()
}
