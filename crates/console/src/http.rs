//! Accepting connections, and the limits on them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::client::SLOW_ANSWER_TIME;

/// More wait to be accepted.
const MAX_CONNECTIONS: usize = 256;

/// For the headers of a request, and so also for a connection that is idle.
const HEADER_TIME: Duration = Duration::from_secs(20);

/// A connection is closed after its first request that ends later than this. So a peer that has
/// vanished, or that reads nothing, does not keep its place for ever.
const LIFETIME: Duration = Duration::from_secs(300);

const RETRY_DELAY: Duration = Duration::from_millis(100);

/// The two ends of a request's connection.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    pub(crate) visitor: SocketAddr,
    pub(crate) console: SocketAddr,
}

/// Spawns a task for each listener.
pub(crate) fn serve(listeners: Vec<TcpListener>, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    for listener in listeners {
        tokio::spawn(accept(listener, routes.clone(), places.clone()));
    }
}

async fn accept(listener: TcpListener, routes: Router, places: Arc<Semaphore>) {
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, visitor)) => {
                let routes = routes.clone();
                tokio::spawn(async move {
                    converse(stream, visitor, routes).await;
                    drop(place);
                });
            }
            // The process may have no descriptors left.
            Err(_) => sleep(RETRY_DELAY).await,
        }
    }
}

async fn converse(stream: TcpStream, visitor: SocketAddr, routes: Router) {
    let Ok(console) = stream.local_addr() else { return };
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(Ends { visitor, console });
        routes.call(request)
    });
    let mut options = http1::Builder::new();
    options.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
    let mut connection = pin!(options.serve_connection(TokioIo::new(stream), service));
    if timeout(LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(SLOW_ANSWER_TIME + HEADER_TIME, connection).await;
    }
}
