mod clients;
mod comparison;
mod replies;
mod wire;
