//! Starting the console, or saying why there is none.

use std::io;

use levee_config::Config;
use levee_console::Console;
use levee_net::{Server, listen_for_service};

/// The cache must have its own ports already, in case one of them is the console's default.
pub fn bind(config: &Config) -> anyhow::Result<Option<Console>> {
    let Some(port) = config.console_port_in_use() else {
        if config.console_port.is_none() {
            tracing::info!("The console is off. To have it, add: --console-port PORT");
        }
        return Ok(None);
    };
    match listen_for_service(&config.console_bind, port, "console-port") {
        Ok(listeners) if listeners.is_empty() => Ok(None),
        Ok(listeners) => Ok(Some(Console::new(listeners, config)?)),
        // Nobody has asked for it, so it is no reason to go without the cache.
        Err(error) if config.console_port.is_none() => {
            tracing::warn!("The console is off: {error}. To have it, add: --console-port PORT");
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

pub fn start(console: Console, server: &Server) -> io::Result<()> {
    let addresses = console.addresses();
    let urls = Vec::from_iter(addresses.iter().map(|address| format!("http://{address}")));
    tracing::info!("The console, /metrics and /healthz are at {}", urls.join(" and "));
    if !addresses.iter().all(|address| address.ip().is_loopback()) {
        tracing::warn!(
            "The console has no TLS, so passwords for it cross the network in the clear"
        );
    }
    console.start(server.handle())
}
