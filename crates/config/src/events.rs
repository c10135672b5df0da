//! `notify-keyspace-events`: which keyspace events are published, and on which channels.

use crate::error::ValueError;
use crate::syntax::Syntax;

/// What one letter of the setting stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventClass {
    Generic,
    String,
    List,
    Set,
    Hash,
    SortedSet,
    Expired,
    Evicted,
    Stream,
    Module,
    New,
    /// Events go to a channel that is named for their key.
    ByKey,
    /// Events go to a channel that is named for the event.
    ByEvent,
    Miss,
}

/// In the order of [`EventClass`], which is the order that they are shown in.
const LETTERS: &[u8] = b"g$lshzxetdnKEm";

/// What `A` stands for: every class before `New`.
const ALL: u16 = (1 << EventClass::New as u16) - 1;

/// A set of [`EventClass`]es.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventClasses(u16);

impl EventClasses {
    #[inline]
    pub fn has(self, class: EventClass) -> bool {
        self.0 & 1 << class as u16 != 0
    }

    /// Whether events have any channel to go to.
    #[inline]
    pub fn are_published(self) -> bool {
        self.has(EventClass::ByKey) || self.has(EventClass::ByEvent)
    }
}

pub(crate) struct EventLetters;

impl Syntax<EventClasses> for EventLetters {
    fn read(&self, text: &[u8], _: &EventClasses) -> Result<EventClasses, ValueError> {
        let bits = |letter: &u8| match LETTERS.iter().position(|known| known == letter) {
            Some(position) => Ok(1 << position),
            None if *letter == b'A' => Ok(ALL),
            None => Err(ValueError::NotAnEventClass),
        };
        text.iter().try_fold(0, |set, letter| Ok(set | bits(letter)?)).map(EventClasses)
    }

    fn show(&self, &EventClasses(set): &EventClasses) -> Vec<u8> {
        let (all, rest) = if set & ALL == ALL { (Some(b'A'), set & !ALL) } else { (None, set) };
        let letters = (0..).zip(LETTERS).filter(|(position, _)| rest & 1 << position != 0);
        all.into_iter().chain(letters.map(|(_, letter)| *letter)).collect()
    }

    fn describe(&self) -> String {
        "letters from `KEAg$lshzxetdnm`".into()
    }
}
