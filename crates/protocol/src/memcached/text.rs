//! Text requests: a line of words, and for some a value after it.

use super::{Broken, Fault, ITEM_HEADER_BYTES, Kind, MAX_KEY_BYTES, Progress, number};
use crate::args::{Args, ArgsTable};

/// The longest line that names keys to get, and the longest of any other.
pub const MAX_RETRIEVAL_BYTES: usize = 16 * 1024 * 1024;
pub const MAX_LINE_BYTES: usize = 16 * 1024;

/// The most words in a meta command.
const MAX_META_WORDS: usize = 19;

const MAX_VALUE_BYTES: usize = i32::MAX as usize - 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Get,
    Gets,
    Gat,
    Gats,
    Set,
    Add,
    Replace,
    Append,
    Prepend,
    Cas,
    Delete,
    Incr,
    Decr,
    Touch,
    FlushAll,
    Stats,
    Version,
    Verbosity,
    Quit,
    Shutdown,
    MetaGet,
    MetaSet,
    MetaDelete,
    MetaArithmetic,
    MetaDebug,
    MetaNoop,
}

impl Verb {
    #[inline]
    pub fn named(word: &[u8]) -> Option<Self> {
        Some(match word {
            b"get" => Self::Get,
            b"gets" => Self::Gets,
            b"gat" => Self::Gat,
            b"gats" => Self::Gats,
            b"set" => Self::Set,
            b"add" => Self::Add,
            b"replace" => Self::Replace,
            b"append" => Self::Append,
            b"prepend" => Self::Prepend,
            b"cas" => Self::Cas,
            b"delete" => Self::Delete,
            b"incr" => Self::Incr,
            b"decr" => Self::Decr,
            b"touch" => Self::Touch,
            b"flush_all" => Self::FlushAll,
            b"stats" => Self::Stats,
            b"version" => Self::Version,
            b"verbosity" => Self::Verbosity,
            b"quit" => Self::Quit,
            b"shutdown" => Self::Shutdown,
            b"mg" => Self::MetaGet,
            b"ms" => Self::MetaSet,
            b"md" => Self::MetaDelete,
            b"ma" => Self::MetaArithmetic,
            b"me" => Self::MetaDebug,
            b"mn" => Self::MetaNoop,
            _ => return None,
        })
    }

    /// Whether it has a key, and then flags.
    pub fn is_meta(self) -> bool {
        use Verb::*;
        matches!(self, MetaGet | MetaSet | MetaDelete | MetaArithmetic | MetaDebug)
    }

    /// Which word is its first key, if it takes any number of them.
    #[inline]
    pub fn first_of_keys(self) -> Option<usize> {
        match self {
            Self::Get | Self::Gets => Some(1),
            Self::Gat | Self::Gats => Some(2),
            _ => None,
        }
    }

    /// Which word is the length of its value, if it has one.
    #[inline]
    pub fn length_at(self) -> Option<usize> {
        use Verb::*;
        match self {
            Set | Add | Replace | Append | Prepend | Cas => Some(4),
            MetaSet => Some(2),
            _ => None,
        }
    }

    /// Whether a request with these words wants no reply, not even an error.
    #[inline]
    pub fn is_silenced_by(self, words: Args) -> bool {
        use Verb::*;
        let first = match self {
            Set | Add | Replace | Append | Prepend | Cas | Delete | Incr | Decr | Touch => 2,
            FlushAll | Verbosity => 1,
            _ => return false,
        };
        words.len() > first && words.get(words.len() - 1) == Some(b"noreply")
    }

    /// How many words it may have, with itself.
    fn accepts(self, count: usize) -> bool {
        use Verb::*;
        match self {
            Get | Gets | Gat | Gats | MetaGet | MetaSet | MetaDelete | MetaArithmetic => count >= 2,
            Set | Add | Replace | Append | Prepend => matches!(count, 5 | 6),
            Cas => matches!(count, 6 | 7),
            Delete => matches!(count, 2..=4),
            Incr | Decr | Touch => matches!(count, 3 | 4),
            FlushAll => count <= 3,
            Verbosity => matches!(count, 2 | 3),
            Stats | Version | Quit | Shutdown | MetaDebug | MetaNoop => true,
        }
    }
}

/// A request's arguments without its value.
#[inline]
pub fn words(verb: Verb, args: Args) -> Args {
    args.first(args.len() - usize::from(verb.length_at().is_some())).unwrap_or(args)
}

/// Returns where the request ends.
#[inline]
pub(super) fn parse(
    input: &[u8],
    start: usize,
    max_item_bytes: usize,
    progress: &mut Progress,
    table: &mut ArgsTable,
) -> Result<Option<(usize, Kind)>, Broken> {
    let Some(line_end) = find_line(&input[start..], progress)?.map(|len| start + len) else {
        return Ok(None);
    };
    let (first_arg, line) = (table.spans.len(), &input[start..line_end - 1]);
    let (line, mut word_start) = (line.strip_suffix(b"\r").unwrap_or(line), 0);
    for word_end in memchr::memchr_iter(b' ', line).chain([line.len()]) {
        if word_end > word_start {
            table.spans.push((start + word_start..start + word_end).into());
        }
        word_start = word_end + 1;
    }

    let words = Args::new(input, &table.spans[first_arg..]);
    let faulty = |fault| Ok(Some((line_end, Kind::Faulty(fault))));
    let verb = match words.get(0).and_then(Verb::named) {
        Some(verb) if verb.accepts(words.len()) => verb,
        // A web page can make a browser post to any port, with commands for a body.
        None if words.iter().last().is_some_and(|it| it.starts_with(b"HTTP/")) => {
            return Err(Broken);
        }
        _ => return faulty(Fault::Unknown),
    };
    let value_bytes = match check(verb, words) {
        Ok(Some(value_bytes)) => value_bytes,
        Ok(None) => return Ok(Some((line_end, Kind::Text(verb)))),
        Err(fault) => return faulty(fault),
    };
    if ITEM_HEADER_BYTES + words.get(1).map_or(0, <[u8]>::len) + value_bytes > max_item_bytes {
        progress.unwanted_bytes = value_bytes + 2;
        return faulty(Fault::TooLarge { replaces: matches!(verb, Verb::Set | Verb::MetaSet) });
    }
    let end = line_end + value_bytes + 2;
    Ok(match input.get(end - 2..end) {
        Some(b"\r\n") => {
            table.spans.push((line_end..end - 2).into());
            Some((end, Kind::Text(verb)))
        }
        Some(_) => Some((end, Kind::Faulty(Fault::Chunk))),
        None => {
            progress.declared_bytes = end - start;
            None
        }
    })
}

/// The length of the first line, with its break.
#[inline]
fn find_line(input: &[u8], progress: &mut Progress) -> Result<Option<usize>, Broken> {
    let searched = std::mem::take(&mut progress.searched_bytes);
    let len = memchr::memchr(b'\n', &input[searched..]).map(|at| searched + at + 1);
    if let long @ MAX_LINE_BYTES.. = len.unwrap_or(input.len()) {
        let first_word = input[..MAX_LINE_BYTES].trim_ascii_start().split(|&it| it == b' ').next();
        let has_keys = first_word.and_then(Verb::named).and_then(Verb::first_of_keys).is_some();
        if !has_keys || long > MAX_RETRIEVAL_BYTES {
            return Err(Broken);
        }
    }
    progress.searched_bytes = if len.is_none() { input.len() } else { 0 };
    Ok(len)
}

/// Checks all but a meta command's flags, and returns the length of the value if there is one.
#[inline]
fn check(verb: Verb, words: Args) -> Result<Option<usize>, Fault> {
    use Verb::*;
    let word = |position| words.get(position).unwrap_or_default();
    let require = |is_good: bool, fault| if is_good { Ok(()) } else { Err(fault) };
    let (is_key, is_time) =
        (|key: &[u8]| key.len() <= MAX_KEY_BYTES, |at| number::<i64>(word(at)).is_some());
    let others = || words.len() - usize::from(verb.is_silenced_by(words));

    if let Some(first) = verb.first_of_keys() {
        require(first == 1 || is_time(1), Fault::Exptime)?;
        return require(words.skip(first).iter().all(is_key), Fault::Format).map(|()| None);
    }
    match verb {
        FlushAll => require(others() == 1 || is_time(1), Fault::Exptime)?,
        Verbosity => require(number::<u32>(word(1)).is_some(), Fault::Format)?,
        Stats | Version | Quit | Shutdown | MetaNoop => {}
        Delete if others() > 3 || others() == 3 && word(2) != b"0" => {
            return Err(Fault::DeleteUsage);
        }
        _ => require(words.len() > 1 && is_key(word(1)), Fault::Format)?,
    }
    match verb {
        Incr | Decr => require(number::<u64>(word(2)).is_some(), Fault::Delta)?,
        Touch => require(is_time(2), Fault::Exptime)?,
        Set | Add | Replace | Append | Prepend | Cas => {
            let has_cas = verb != Cas || number::<u64>(word(5)).is_some();
            require(number::<u32>(word(2)).is_some() && is_time(3) && has_cas, Fault::Format)?;
        }
        _ => require(!verb.is_meta() || words.len() <= MAX_META_WORDS, Fault::TooManyFlags)?,
    }
    let length = |at| number(word(at)).filter(|&len| len <= MAX_VALUE_BYTES).ok_or(Fault::Format);
    verb.length_at().map(length).transpose()
}
