//! Requests that go to several servers, and the one reply that is made of theirs.

use levee_protocol::{Item, Items};

use super::commands::{Command, Split};
use super::{Outcome, Refusal, Request, write_array, write_header};
use crate::exchange::{Exchange, Expected, Groups, NO_SERVER};
use crate::framing::{Form, Framer};
use crate::pool::Wire;
use crate::replies;

pub(crate) enum Merge {
    /// The part that each key went in.
    Values(Vec<u32>),
    Sum,
    /// Each part says the same.
    All,
    /// The reply of any server that has not failed. One that has will ask for its script later.
    Any,
    /// Arrays of flags, of which one is set if it is on every server that has not failed.
    Everywhere,
    /// The replies to `MULTI`, to each command and to `EXEC`.
    Transaction,
}

pub(super) fn forward(
    kind: Split,
    command: &Command,
    request: Request,
    wire: Wire,
    to: &mut Exchange,
) -> Result<Outcome, Refusal> {
    let (rest, step) = (request.args.skip(1), if kind == Split::Pairs { 2 } else { 1 });
    if rest.is_empty() || rest.len() % step != 0 {
        return Err(Refusal::Arity(command.name));
    }
    let groups =
        Groups::of(rest.iter().step_by(step), to).ok_or(Refusal::Unavailable(NO_SERVER))?;
    if let [server] = groups.servers[..] {
        to.forward(server, wire, Expected::Resp, |out| request.write(out));
        return Ok(Outcome::Taken);
    }
    let merge = match kind {
        Split::Values => Merge::Values(groups.parts.clone()),
        Split::Count => Merge::Sum,
        Split::Pairs => Merge::All,
    };
    let (place, order) =
        (to.split(groups.servers.len(), replies::Merge::Redis(merge)), groups.order());
    for (part, keys) in order.chunk_by(|&a, &b| groups.parts[a] == groups.parts[b]).enumerate() {
        let positions = keys.iter().flat_map(|key| 1 + key * step..=(key + 1) * step);
        let args = [0].into_iter().chain(positions).map(|at| request.arg(at));
        let write = |out: &mut _| write_array(out, 1 + keys.len() * step, args);
        to.forward_part(place.part(part), groups.servers[part], wire, Expected::Resp, write);
    }
    Ok(Outcome::Taken)
}

pub(super) fn broadcast(
    merge: Merge,
    request: Request,
    wire: Wire,
    to: &mut Exchange,
) -> Result<(), Refusal> {
    let servers = to.live_servers();
    if servers.is_empty() {
        return Err(Refusal::Unavailable(NO_SERVER));
    }
    let place = to.split(servers.len(), replies::Merge::Redis(merge));
    for (part, server) in servers.into_iter().enumerate() {
        to.forward_part(place.part(part), server, wire, Expected::Resp, |out| request.write(out));
    }
    Ok(())
}

impl Merge {
    pub(crate) fn apply(&self, parts: &[Vec<u8>]) -> Vec<u8> {
        let is_error = |part: &&Vec<u8>| part.starts_with(b"-");
        let (error, mut good) =
            (parts.iter().find(is_error), parts.iter().filter(|it| !is_error(it)));
        let merged = match (self, error) {
            (Self::Transaction, _) => transaction(parts, error),
            (Self::Any | Self::Everywhere, Some(error)) if good.clone().next().is_none() => {
                Some(error.clone())
            }
            (Self::Any, _) | (Self::All, None) => good.next().cloned(),
            (Self::Everywhere, _) => everywhere(good),
            (_, Some(error)) => Some(error.clone()),
            (Self::Values(order), None) => values(order, parts),
            (Self::Sum, None) => sum(parts),
        };
        merged.unwrap_or_else(|| b"-ERR a server's reply is not of the expected type\r\n".into())
    }
}

/// The client was told that each command was queued, so it hears now why one was not.
fn transaction(parts: &[Vec<u8>], first_error: Option<&Vec<u8>>) -> Option<Vec<u8>> {
    let last = parts.last()?;
    Some(match first_error {
        Some(error) if last.starts_with(b"-EXECABORT") && error != last => {
            [b"-EXECABORT Transaction discarded because of: ", &error[1..]].concat()
        }
        // The request may have been sent as far as `EXEC`, whose own error says whether it was.
        _ => last.clone(),
    })
}

/// What follows an array's header.
fn elements(reply: &[u8]) -> Option<&[u8]> {
    let mut items = Items::new(reply);
    matches!(items.next()?, Item::Array(_)).then(|| items.rest())
}

fn values(order: &[u32], parts: &[Vec<u8>]) -> Option<Vec<u8>> {
    let mut rests = parts.iter().map(|part| elements(part)).collect::<Option<Vec<_>>>()?;
    let mut merged = Vec::with_capacity(parts.iter().map(Vec::len).sum::<usize>() + 8);
    write_header(&mut merged, b'*', order.len());
    for &part in order {
        let rest = &mut rests[part as usize];
        let len = Framer::default().reply_len(Form::Resp, rest).ok()??;
        merged.extend_from_slice(rest.split_off(..len)?);
    }
    Some(merged)
}

fn sum(parts: &[Vec<u8>]) -> Option<Vec<u8>> {
    let add = |total: i64, part: &Vec<u8>| match Items::new(part).next()? {
        Item::Integer(count) => total.checked_add(count),
        _ => None,
    };
    let mut merged = Vec::new();
    write_header(&mut merged, b':', parts.iter().try_fold(0, add)?);
    Some(merged)
}

/// Each is `:0` or `:1`, so the arrays differ only in those digits.
fn everywhere<'a>(mut parts: impl Iterator<Item = &'a Vec<u8>>) -> Option<Vec<u8>> {
    let first = parts.next()?.clone();
    parts.try_fold(first, |all, part| {
        let lesser =
            |(&a, &b): (&u8, &u8)| (a == b || [a.min(b), a.max(b)] == *b"01").then_some(a.min(b));
        (all.len() == part.len()).then(|| all.iter().zip(part).map(lesser).collect())?
    })
}
