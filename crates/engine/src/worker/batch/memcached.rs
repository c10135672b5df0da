//! Parsing a memcached client's part of a window.

use levee_protocol::ProtocolError;
use levee_protocol::memcached::{Fault, Kind, Request};

use super::{Batch, Parsed, Then, WINDOW_REQUESTS};
use crate::args::nearly_fills;
use crate::command::{Flag, Flags};
use crate::memcached::target_for;
use crate::session::{Session, Status};
use crate::worker::{Access, Worker};

/// Until a client has logged in, a value need only be large enough for a user and a password.
const MAX_UNAUTHENTICATED_ITEM_BYTES: usize = 16 * 1024;

impl Worker<'_> {
    #[inline(never)]
    pub(super) fn parse_memcached_run(&self, batch: &mut Batch, session: &mut Session) -> Then {
        let Session { input, client, .. } = session;
        let (first, is_authenticated) = (batch.requests.len(), self.is_authenticated(client));
        let max_item_bytes = match is_authenticated {
            true => self.config().memcached_max_item_size as usize,
            false => MAX_UNAUTHENTICATED_ITEM_BYTES,
        };
        if self.access == Access::Shared && self.is_flush_due() {
            client.status = Status::Exclusive;
            return Then::Unparsed;
        }
        while batch.requests.len() < WINDOW_REQUESTS {
            let Request { frame, kind } =
                match input.parse_memcached(max_item_bytes, &mut batch.args) {
                    Ok(Some(request)) => request,
                    Ok(None) => return Then::Nothing,
                    Err(_) if batch.requests.len() == first => {
                        return Then::Broken(ProtocolError::NotMemcached);
                    }
                    Err(_) => return Then::Unparsed,
                };
            let args = batch.args.args(frame, input.bytes());
            let (target, first_key) = (target_for(kind, args, is_authenticated), batch.keys.len());
            let only_key = target.and_then(|target| target.only_key(args.len()));
            let mut add_key = |position| batch.keys.push(self.key_arg(args, position, client.db));
            match (only_key, target) {
                (Some(position), _) => add_key(position),
                (None, Some(target)) => {
                    target.command.for_each_key(args, |position, _| add_key(position))
                }
                (None, None) => {}
            }
            let may_keep_buffer =
                nearly_fills(frame.bytes.len(), input.capacity()) && !frame.is_inline;
            let (keys, is_plain) =
                ((first_key..batch.keys.len()).into(), only_key.is_some() && !may_keep_buffer);
            self.add(
                batch,
                Parsed { frame, target, keys, may_keep_buffer, is_plain, memcached: Some(kind) },
            );

            // As for RESP, and a value that is passed over must not be until its request has run.
            let is_last = |flags: Flags| {
                flags.has(Flag::NoAuth) && !is_authenticated || flags.has(Flag::Alone)
            };
            let is_skipping =
                matches!(kind, Kind::Faulty(Fault::TooLarge { .. } | Fault::UnknownOpcode));
            if may_keep_buffer || is_skipping || target.is_some_and(|it| is_last(it.command.flags))
            {
                break;
            }
        }
        if input.is_all_parsed() { Then::Nothing } else { Then::Unparsed }
    }
}
