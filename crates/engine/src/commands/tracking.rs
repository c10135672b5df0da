//! `CLIENT TRACKING` and its kin: asking to hear when keys change.

use std::sync::Arc;

use super::client::ANYONE;
use super::prelude::*;
use crate::clients::Profile;
use crate::tracking::{Mode, Prefixes, Route, Tracking};

const SECOND_REDIRECT: CommandError =
    CommandError::Fixed("ERR A client can only redirect to a single other client");
const NO_SUCH_REDIRECT: CommandError =
    CommandError::Fixed("ERR The client ID you want redirect to does not exist");
const PREFIX_WITHOUT_BCAST: CommandError =
    CommandError::Fixed("ERR PREFIX option requires BCAST mode to be enabled");
const OPTING_WITH_BCAST: CommandError =
    CommandError::Fixed("ERR OPTIN and OPTOUT are not compatible with BCAST");
const OPTING_BOTH_WAYS: CommandError =
    CommandError::Fixed("ERR You can't specify both OPTIN mode and OPTOUT mode");
const NOT_TRACKING: CommandError = CommandError::Fixed(
    "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or \
     OPTOUT mode enabled",
);

fn cannot_switch(what: &str) -> CommandError {
    CommandError::other(format_args!(
        "You can't switch {what} before disabling tracking for this client, and then re-enabling \
         it with a different mode."
    ))
}

fn overlap(prefix: &[u8], which: &str, other: &[u8]) -> CommandError {
    let both = [prefix, b"' overlaps with ", which.as_bytes(), b" prefix '", other].concat();
    CommandError::quoting("Prefix '", &both, "'. Prefixes for a single client must not overlap.")
}

pub(super) const CLIENT_TRACKING: Command = Command {
    name: "client|tracking",
    syntax: "<ON | OFF> [REDIRECT id] [PREFIX prefix] ... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
    summary: "Starts or stops telling the connection when keys that it may have cached change.",
    arity: AtLeast(3),
    flags: ANYONE,
    run: Handler::Server(tracking),
    ..Command::DEFAULT
};

#[derive(Default)]
struct Options<'a> {
    redirect: Option<Arc<Profile>>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

fn tracking(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let (switch, mut options) = (args.keyword(), Options::default());
    while let Some(option) = args.keyword() {
        match (&*option, args.is_empty()) {
            (b"REDIRECT", false) if options.redirect.is_some() => return Err(SECOND_REDIRECT),
            (b"REDIRECT", false) => {
                let other = call.worker.engine.clients.get(args.integer()? as u64);
                options.redirect = Some(other.ok_or(NO_SUCH_REDIRECT)?);
            }
            (b"PREFIX", false) => options.prefixes.push(args.bytes()?),
            (b"BCAST", _) => options.broadcast = true,
            (b"OPTIN", _) => options.opt_in = true,
            (b"OPTOUT", _) => options.opt_out = true,
            (b"NOLOOP", _) => options.no_loop = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    match switch.as_deref() {
        Some(b"ON") => start(call, options)?,
        Some(b"OFF") => call.worker.stop_tracking(call.client),
        _ => return Err(CommandError::Syntax),
    }
    out.ok();
    Ok(())
}

impl Options<'_> {
    fn mode(&self, current: Option<Mode>) -> Result<Mode> {
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(PREFIX_WITHOUT_BCAST);
        } else if current.is_some_and(|mode| (mode == Mode::Broadcast) != self.broadcast) {
            return Err(cannot_switch("BCAST mode on/off"));
        }
        match (self.broadcast, self.opt_in, self.opt_out, current) {
            (true, false, false, _) => Ok(Mode::Broadcast),
            (true, ..) => Err(OPTING_WITH_BCAST),
            (_, true, true, _) => Err(OPTING_BOTH_WAYS),
            (_, true, _, Some(Mode::OptOut)) | (_, _, true, Some(Mode::OptIn)) => {
                Err(cannot_switch("OPTIN/OPTOUT mode"))
            }
            (_, true, ..) => Ok(Mode::OptIn),
            (_, _, true, _) => Ok(Mode::OptOut),
            _ => Ok(Mode::Reads),
        }
    }

    fn check_prefixes(&self, existing: Option<&Prefixes>) -> Result {
        let mut earlier = Prefixes::default();
        for prefix in &self.prefixes {
            if let Some(other) = earlier.overlapping(prefix) {
                return Err(overlap(other, "another provided", prefix));
            } else if let Some(other) = existing.and_then(|it| it.overlapping(prefix)) {
                return Err(overlap(prefix, "an existing", other));
            }
            earlier.add(prefix);
        }
        Ok(())
    }
}

fn start(Call { worker, client }: &mut Call, mut options: Options) -> Result {
    let current = client.tracking.as_deref();
    let mode = options.mode(current.map(|it| it.mode))?;
    options.check_prefixes(current.map(|it| &it.prefixes))?;
    if options.broadcast && options.prefixes.is_empty() {
        options.prefixes.push(b"");
    }

    let tracking = client.tracking.get_or_insert_with(|| Box::new(Tracking::new(mode)));
    (tracking.mode, tracking.is_redirected) = (mode, options.redirect.is_some());
    {
        let mut route = client.profile.route.lock();
        *route = Some(Route {
            is_broadcast: options.broadcast,
            skips_own_changes: options.no_loop,
            redirect: options.redirect,
            is_broken: false,
            held: route.take().and_then(|route| route.held),
        });
    }
    for prefix in options.prefixes {
        tracking.prefixes.add(prefix);
        worker.engine.broadcasts.add(prefix, &client.profile);
    }
    Ok(())
}

pub(super) const CLIENT_CACHING: Command = Command {
    name: "client|caching",
    syntax: "<YES | NO>",
    summary: "Under `OPTIN` or `OPTOUT`, makes an exception of the next command or transaction.",
    arity: Exactly(3),
    flags: ANYONE,
    run: Handler::Server(caching),
    ..Command::DEFAULT
};

fn caching(call: &mut Call, args: &mut Args, out: &mut Reply) -> Result {
    let tracking = call.client.tracking.as_mut().ok_or(NOT_TRACKING)?;
    let (answer, needed, option) = match args.keyword().as_deref() {
        Some(b"YES") => ("YES", Mode::OptIn, "OPTIN"),
        Some(b"NO") => ("NO", Mode::OptOut, "OPTOUT"),
        _ => return Err(CommandError::Syntax),
    };
    if tracking.mode != needed {
        return Err(CommandError::other(format_args!(
            "CLIENT CACHING {answer} is only valid when tracking is enabled in {option} mode."
        )));
    }
    tracking.is_excepted = true;
    out.ok();
    Ok(())
}

pub(super) const CLIENT_GETREDIR: Command = Command {
    name: "client|getredir",
    summary: "Returns the id of the connection that gets this one's invalidations, 0 for itself, or -1.",
    arity: Exactly(2),
    flags: ANYONE,
    run: Handler::Server(getredir),
    ..Command::DEFAULT
};

fn getredir(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    out.integer(Route::redirect_id(call.client.profile.route.lock().as_ref()));
    Ok(())
}

pub(super) const CLIENT_TRACKINGINFO: Command = Command {
    name: "client|trackinginfo",
    summary: "Describes the connection's tracking.",
    arity: Exactly(2),
    flags: ANYONE,
    run: Handler::Server(trackinginfo),
    ..Command::DEFAULT
};

fn trackinginfo(call: &mut Call, _: &mut Args, out: &mut Reply) -> Result {
    let (tracking, route) = (call.client.tracking.as_deref(), call.client.profile.route.lock());
    let flags: Vec<&str> = match tracking.zip(route.as_ref()) {
        None => vec!["off"],
        Some((&Tracking { mode, is_excepted, .. }, route)) => [
            (true, "on"),
            (mode == Mode::Broadcast, "bcast"),
            (mode == Mode::OptIn, "optin"),
            (mode == Mode::OptIn && is_excepted, "caching-yes"),
            (mode == Mode::OptOut, "optout"),
            (mode == Mode::OptOut && is_excepted, "caching-no"),
            (route.skips_own_changes, "noloop"),
            (route.is_broken, "broken_redirect"),
        ]
        .into_iter()
        .filter_map(|(is_set, flag)| is_set.then_some(flag))
        .collect(),
    };
    out.map(3);
    out.field("flags").set(flags.len());
    flags.into_iter().for_each(|flag| out.bulk(flag));
    out.field("redirect").integer(Route::redirect_id(route.as_ref()));
    let none = Prefixes::default();
    out.field("prefixes").bulks(tracking.map_or(&none, |it| &it.prefixes).iter());
    Ok(())
}
