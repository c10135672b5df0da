//! A request's parameters and body, with faults reported as any other error is.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::error::{Error, Result};

const BODY_TIME: Duration = Duration::from_secs(120);

/// From the query string.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Query(params) =
            Query::try_from_uri(&parts.uri).map_err(|it| Error::bad_request(it.body_text()))?;
        Ok(Self(params))
    }
}

/// From a body of the type `application/json`, which no form can send.
pub(crate) struct Payload<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Payload<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        match in_time(Json::from_request(request, state)).await? {
            Ok(Json(payload)) => Ok(Self(payload)),
            Err(rejection) => Err(Error::new(rejection.status(), rejection.body_text())),
        }
    }
}

/// Waits for a body to arrive.
pub(crate) async fn in_time<T>(body: impl Future<Output = T>) -> Result<T> {
    let late =
        |_| Error::new(StatusCode::REQUEST_TIMEOUT, "The request has taken too long to send");
    timeout(BODY_TIME, body).await.map_err(late)
}
