//! The pages, which are part of the binary.

use axum::http::{Uri, header};
use axum::response::IntoResponse;
use rust_embed::Embed;

use crate::error::{Error, Result};

#[derive(Embed)]
#[folder = "web"]
struct Web;

pub(crate) async fn serve(uri: Uri) -> Result<impl IntoResponse> {
    let path = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    let file = Web::get(path).ok_or_else(|| Error::not_found("There is nothing at this path"))?;
    let kind = match path.rsplit_once('.') {
        Some((_, "html")) => "text/html; charset=utf-8",
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, kind)], file.data))
}
