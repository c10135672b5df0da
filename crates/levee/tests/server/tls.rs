//! TLS listeners, with real certificates and clients.
