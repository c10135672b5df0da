//! A worker's part in a script: the commands that it calls, its memory and its statistics.

use levee_protocol::{Args, Reply};

use super::Worker;
use crate::args::{KeyArg, Request};
use crate::command::Target;
use crate::error::CommandError;
use crate::keyspace::Keyspace;
use crate::session::Client;
use crate::stats::Counter;

impl Worker<'_> {
    /// The request that some arguments make, if they name a command. Its keys go in `keys`.
    #[inline]
    pub(crate) fn request_from_script<'a>(
        &self,
        args: Args<'a>,
        len_bytes: usize,
        client: &Client,
        keys: &'a mut Vec<KeyArg>,
    ) -> Option<Request<'a>> {
        let target = self.engine.commands.target(args)?;
        Some(self.request_for(target, args, len_bytes, client, keys))
    }

    #[inline]
    pub(super) fn request_for<'a>(
        &self,
        target: &'static Target,
        args: Args<'a>,
        len_bytes: usize,
        client: &Client,
        keys: &'a mut Vec<KeyArg>,
    ) -> Request<'a> {
        keys.clear();
        if target.command.accepts(args.len()) {
            let mut add = |position| keys.push(self.key_arg(args, position, client.db));
            match target.only_key(args.len()) {
                Some(position) => add(position),
                None => target.command.for_each_key(args, |position, _| add(position)),
            }
        }
        Request { target, args, keys, len_bytes, buffer: None }
    }

    /// Like [`execute`](Self::execute), but quicker for a command with one key.
    #[inline]
    pub(crate) fn execute_for_script(
        &mut self,
        client: &mut Client,
        request: &Request,
        out: &mut Reply,
    ) {
        if request.target.only_key(request.args.len()).is_none() {
            return self.execute(client, request, out);
        }
        let store = &self.engine.store;
        let mut shard = store.lock(store.shard_of(request.keys[0].hash));
        let mut keyspace = Keyspace::of_shard(self, client, &mut shard);
        self.execute_locked(&mut keyspace, client, request, out);
    }

    #[cold]
    pub(crate) fn refuse_to_script(&self, request: &Request, error: CommandError, out: &mut Reply) {
        self.calls(request).rejected.add(1);
        self.write_error(&error.into_message(), out);
    }

    /// Makes room before or after a script, and says whether there is any. No key is evicted in
    /// the middle of a transaction, so there it is enough that some may be later.
    #[inline]
    pub(crate) fn make_room_for_script(&mut self, client: &Client, keys: Args) -> bool {
        if client.is_nested() {
            return self.has_room(0) || self.can_fit(0);
        }
        let writer = self.writer_of(keys.iter().map(|key| self.find_home(client.db, key)));
        self.make_room(0, writer).is_ok()
    }

    /// Counts an error that a script has made up.
    pub(crate) fn count_error(&self, message: &[u8]) {
        self.count(Counter::ErrorReplies, 1);
        self.command_stats.count_error(message);
    }

    /// Counts a call as failed, though its handler has written the error itself.
    #[cold]
    pub(crate) fn count_failure_of(&self, given_name: &[u8]) {
        let whole = [(0..given_name.len()).into()];
        let target = self.engine.commands.target(Args::new(given_name, &whole));
        target.into_iter().for_each(|target| self.calls[target.number].failed.add(1));
    }
}
