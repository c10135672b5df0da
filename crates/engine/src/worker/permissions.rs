//! Holding clients to their users' rules, as they send requests and as the rules change.

use std::collections::HashSet;
use std::sync::Arc;

use levee_protocol::Args;

use super::Worker;
use crate::acl::{Account, Denial, Incident, Login, Origin, REDACTED, Reason, Rights, User};
use crate::args::{self, Request};
use crate::clients::Profile;
use crate::command::Target;
use crate::error::{CommandError, Result};
use crate::pubsub::Topic;
use crate::session::{Client, Context, Status};

impl Client {
    /// Whether its user allows a request, whose command must accept that many `args`. Nothing is
    /// logged or counted.
    #[inline]
    pub(crate) fn may_run(&self, target: &Target, args: Args) -> bool {
        self.login.user.is_unrestricted() || self.login.user.check(target, args).is_ok()
    }

    /// Whether its user allows a request to go on to every key under a prefix.
    pub(crate) fn may_reach(&self, cursor: &args::Args, prefix: &[u8], needed: Rights) -> bool {
        let &Request { target, args, .. } = cursor.request();
        self.login.user.allows_under(prefix, needed, target, args)
    }

    fn origin(&self) -> Origin {
        match self.context {
            Context::Script => Origin::Script,
            Context::Request if self.transaction.is_none() => Origin::TopLevel,
            Context::Request | Context::Transaction => Origin::Transaction,
        }
    }

    pub(crate) fn log_in_to(&mut self, account: Arc<Account>) {
        *self.profile.account.lock() = account.clone();
        self.login = Login::new(account);
    }
}

/// Requests.
impl Worker<'_> {
    #[inline]
    pub(crate) fn is_authenticated(&self, client: &Client) -> bool {
        client.authenticated || self.engine.accounts.is_open()
    }

    /// Checks a request, whose command must accept that many arguments. A denial is logged,
    /// counted and worded to suit the client's [`Context`].
    #[inline]
    pub(crate) fn authorize(&self, client: &Client, request: &Request) -> Result {
        if client.login.user.is_unrestricted() { Ok(()) } else { self.check(client, request) }
    }

    #[inline(never)]
    fn check(&self, client: &Client, &Request { target, args, .. }: &Request) -> Result {
        client.login.user.check(target, args).map_err(|denial| {
            let (name, object) = (&client.login.account.name, denial.object(target, args));
            self.report_own(client, Incident::new(denial.reason, client.origin(), object, name));
            denial.error(client.context, name, object)
        })
    }

    /// The same for the keys under a prefix, which a request reaches without naming them.
    pub(crate) fn authorize_under(
        &self,
        client: &Client,
        args: &args::Args,
        prefix: &[u8],
        needed: Rights,
    ) -> Result {
        if client.may_reach(args, prefix, needed) {
            return Ok(());
        }
        let (name, object) = (&client.login.account.name, [prefix, b"*"].concat());
        self.report_own(client, Incident::new(Reason::Key, client.origin(), &object, name));
        let context =
            if client.context == Context::Script { Context::Script } else { Context::Request };
        Err(Denial::OF_PREFIX.error(context, name, &object))
    }

    /// `command` is the one that has brought the password.
    pub(crate) fn authenticate(
        &self,
        client: &mut Client,
        command: &[u8],
        (name, password): (&[u8], &[u8]),
    ) -> Result {
        let accounts = &self.engine.accounts;
        let account = accounts.get(name);
        // A name that is unknown takes as long as a wrong password.
        let user = account.as_ref().map_or_else(Arc::default, |account| account.user());
        let is_right = user.accepts(password);
        if let Some(account) = account.as_ref().filter(|_| is_right) {
            client.log_in_to(account.clone());
            client.authenticated = true;
            return Ok(());
        }

        // What stands where the name should is a password if the two have been swapped.
        let default = accounts.default.user();
        let is_misplaced = accounts.get(password).is_some()
            || default.accepts(name) && !default.needs_no_password();
        let name = if account.is_none() && is_misplaced { REDACTED } else { name };
        let incident = Incident::new(Reason::Password, client.origin(), command, name);
        self.report_own(client, incident);
        Err(CommandError::WrongPassword)
    }

    fn report_own(&self, client: &Client, incident: Incident) {
        let resp = client.profile.details.lock().activity.resp;
        client.publish(resp);
        self.report(&client.profile, incident);
    }

    fn report(&self, client: &Profile, incident: Incident) {
        self.count(incident.reason.counter(), 1);
        let (now_ms, max_len) = (self.now_ms(), self.config().acllog_max_len);
        let client = client.describe(now_ms);
        self.engine.acl_log.lock().record(incident, client.trim_end().as_bytes(), now_ms, max_len);
    }
}

/// Changes, for which the worker must be alone. `caller` is the client that has asked for them.
impl Worker<'_> {
    /// Adds users, or replaces those of the same names.
    pub(crate) fn set_users<N: AsRef<[u8]>>(
        &self,
        caller: &mut Client,
        users: impl IntoIterator<Item = (N, User)>,
    ) {
        let (accounts, mut has_replaced, mut has_narrowed) = (&self.engine.accounts, false, false);
        for (name, user) in users {
            let Some(account) = accounts.get(name.as_ref()) else {
                accounts.add(name.as_ref(), user);
                continue;
            };
            let old = account.replace(user);
            has_narrowed |= !account.user().has_channels_of(&old);
            has_replaced = true;
        }
        caller.login.refresh();
        if has_narrowed {
            self.close_forbidden_subscribers(caller);
        }
        if has_replaced {
            self.engine.clients.all().iter().for_each(|client| self.end_forbidden_wait(client));
        }
    }

    /// Deletes users, and closes their clients.
    pub(crate) fn delete_users(&self, caller: &mut Client, accounts: &[Arc<Account>]) {
        accounts.iter().for_each(|account| self.engine.accounts.remove(account));
        caller.login.refresh();
        let deleted: HashSet<_> = accounts.iter().map(Arc::as_ptr).collect();
        for client in self.engine.clients.all() {
            if deleted.contains(&Arc::as_ptr(&client.account())) {
                self.dismiss(caller, &client);
            }
        }
    }

    fn close_forbidden_subscribers(&self, caller: &mut Client) {
        let mut forbidden = HashSet::new();
        for topic in Topic::ALL {
            self.engine.hub.inspect(topic, |audiences| {
                for (name, audience) in audiences {
                    let is_forbidden = |client: &&Profile| {
                        !client.account().user().allows_channel(name, topic == Topic::Pattern)
                    };
                    forbidden.extend(audience.iter().filter(is_forbidden).map(|client| client.id));
                }
            });
        }
        for client in forbidden.into_iter().filter_map(|id| self.engine.clients.get(id)) {
            self.dismiss(caller, &client);
        }
    }

    /// The caller is closed only once it has its reply.
    fn dismiss(&self, caller: &mut Client, client: &Profile) {
        if client.id == caller.profile.id {
            self.retire(caller);
            caller.status = Status::Finished;
        } else {
            self.engine.clients.kill(client, &*self.engine.host);
        }
    }

    fn end_forbidden_wait(&self, client: &Profile) {
        let blocked = {
            let details = client.details.lock();
            details.waiter.clone().zip(details.blocked_on.clone())
        };
        let Some((waiter, request)) = blocked else { return };
        let (account, target, args) = (client.account(), request.target, request.args());
        let Err(denial) = account.user().check(target, args) else { return };
        let (name, object) = (&account.name, denial.object(target, args));
        let is_ended = waiter.answer(|_, out| {
            self.write_error(&denial.error(Context::Request, name, object).into_message(), out);
            true
        });
        if is_ended {
            self.calls[target.number].rejected.add(1);
            self.report(client, Incident::new(denial.reason, Origin::TopLevel, object, name));
            self.engine.host.wake(client.address);
        }
    }
}
