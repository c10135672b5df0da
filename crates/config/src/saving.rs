//! The values of the settings that say when data is saved.

use crate::error::ValueError;
use crate::quantity::{self, items};
use crate::syntax::{Syntax, shown};

/// A snapshot is due once this long has passed since the last, if there have been so many changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

pub(crate) struct SavePoints;

impl Syntax<Vec<SavePoint>> for SavePoints {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], _: &Vec<SavePoint>) -> Result<Vec<SavePoint>, ValueError> {
        let words: Vec<&[u8]> = items(text).collect();
        let point = |&[seconds, changes]: &[&[u8]; 2]| {
            let seconds = quantity::time(seconds, quantity::SECOND, quantity::SECOND).ok()?;
            let seconds = u64::try_from(seconds).ok().filter(|&seconds| seconds > 0)?;
            Some(SavePoint { seconds, changes: quantity::integer(changes).ok()?.try_into().ok()? })
        };
        let (pairs, rest) = words.as_chunks();
        let points = pairs.iter().map(point).collect::<Option<_>>();
        points.filter(|_| rest.is_empty()).ok_or(ValueError::NotSavePoints)
    }

    fn show(&self, value: &Vec<SavePoint>) -> Vec<u8> {
        let numbers = value.iter().flat_map(|point| [point.seconds, point.changes]);
        numbers.map(shown).collect::<Vec<_>>().join(&b' ')
    }

    fn describe(&self) -> String {
        "pairs of seconds and changes, or `\"\"`".into()
    }
}

/// How to stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stop {
    /// Whether to save a snapshot first. By default, if `save` is set.
    pub saves: Option<bool>,
    /// Not to wait for replicas.
    pub is_immediate: bool,
    /// Even if the data cannot be put on disk.
    pub is_forced: bool,
}

pub(crate) struct StopWords;

const STOP_WORDS: &[&str] = &["default", "save", "nosave", "now", "force"];

impl Syntax<Stop> for StopWords {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], _: &Stop) -> Result<Stop, ValueError> {
        let mut stop = Stop::default();
        for word in items(text) {
            match (STOP_WORDS[quantity::choice(word, STOP_WORDS)?], stop.saves) {
                ("save", Some(false)) | ("nosave", Some(true)) => {
                    return Err(ValueError::SaveAndNot);
                }
                (word @ ("save" | "nosave"), _) => stop.saves = Some(word == "save"),
                ("now", _) => stop.is_immediate = true,
                ("force", _) => stop.is_forced = true,
                _ => {}
            }
        }
        Ok(stop)
    }

    fn show(&self, stop: &Stop) -> Vec<u8> {
        let Stop { saves, is_immediate, is_forced } = *stop;
        let is_default = *stop == Stop::default();
        let chosen =
            [is_default, saves == Some(true), saves == Some(false), is_immediate, is_forced];
        let words = STOP_WORDS.iter().zip(chosen).filter(|(_, is_chosen)| *is_chosen);
        words.map(|(word, _)| shown(word)).collect::<Vec<_>>().join(&b' ')
    }

    fn describe(&self) -> String {
        format!("any of `{}`", STOP_WORDS.join("`, `"))
    }
}
