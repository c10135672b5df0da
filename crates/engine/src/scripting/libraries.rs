//! Libraries, and the functions that they have registered.
//!
//! Invariant: no two functions have names that differ only in case, and a change that fails leaves
//! every library as it was.

use std::collections::{BTreeMap, BTreeSet};

use levee_lua::Kept;
use smallvec::SmallVec;

use super::flags::split_library;
use super::interpreter::{Interpreter, NO_ROOM};
use super::run::Program;
use super::{Holding, Kind, ScriptFlags, registration};
use crate::error::{CommandError, Result};
use crate::worker::Worker;

/// About what the entries for a library or a function take.
const RECORD_BYTES: usize = 256;

/// What becomes of the libraries that are here when others are restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clash {
    /// One of the same name is an error.
    Refuse,
    /// One of the same name goes.
    Replace,
    /// They all go.
    Flush,
}

pub(crate) struct Libraries {
    /// The part of `script-max-memory` that scripts have left.
    pub(super) room_bytes: usize,
    interpreter: Interpreter,
    by_name: BTreeMap<String, Library>,
    functions: Functions,
    source_bytes: usize,
}

/// By name, in lower case.
pub(super) type Functions = BTreeMap<Box<[u8]>, Function>;

pub(crate) struct Library {
    pub(crate) text: Box<[u8]>,
    /// Keys of [`Functions`].
    functions: Vec<Box<[u8]>>,
    bytes: usize,
}

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) description: Option<Box<[u8]>>,
    pub(crate) flags: ScriptFlags,
    pub(super) code: Kept,
}

impl Function {
    pub(super) fn bytes(&self) -> usize {
        RECORD_BYTES + 3 * self.name.len() + self.description.as_ref().map_or(0, |it| it.len())
    }
}

/// Libraries that have been run, and are yet to be accepted.
#[derive(Default)]
struct Draft {
    by_name: BTreeMap<String, Library>,
    functions: Functions,
    bytes: usize,
}

impl Default for Libraries {
    fn default() -> Self {
        Self {
            room_bytes: 0,
            interpreter: Interpreter::new(Kind::Function),
            by_name: BTreeMap::new(),
            functions: Functions::new(),
            source_bytes: 0,
        }
    }
}

impl Libraries {
    #[inline]
    pub(super) fn holding(&self) -> Holding {
        let (count, interpreter_bytes) = (self.functions.len(), self.interpreter.used_bytes());
        Holding { count, interpreter_bytes, source_bytes: self.source_bytes }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Library)> {
        self.by_name.iter().map(|(name, library)| (name.as_str(), library))
    }

    pub(crate) fn functions_of(
        &self,
        library: &Library,
    ) -> impl ExactSizeIterator<Item = &Function> {
        library.functions.iter().map(|key| &self.functions[key])
    }

    pub(crate) fn flags(&self, name: &[u8]) -> Option<ScriptFlags> {
        Some(self.functions.get(&*lower_case(name))?.flags)
    }

    /// A function that is about to be run.
    #[inline]
    pub(crate) fn program(&mut self, name: &[u8]) -> Option<Program<'_>> {
        let function = self.functions.get(&*lower_case(name))?;
        Some(Program {
            interpreter: &mut self.interpreter,
            limit_bytes: self.room_bytes.saturating_sub(self.source_bytes),
            code: &function.code,
            name: function.name.as_bytes(),
            flags: Some(function.flags),
        })
    }

    /// Adds a library, and gives its name.
    pub(crate) fn load(&mut self, text: &[u8], clash: Clash, worker: &Worker) -> Result<String> {
        let (name, _) = split_library(text)?;
        if clash == Clash::Refuse && self.by_name.contains_key(&name) {
            return Err(library_exists(&name));
        }
        self.restore(&[text], clash, worker).map(|()| name)
    }

    /// Adds all of some libraries, or none.
    pub(crate) fn restore(
        &mut self,
        texts: &[impl AsRef<[u8]>],
        clash: Clash,
        worker: &Worker,
    ) -> Result {
        let mut draft = Draft::default();
        let outgoing = texts
            .iter()
            .try_for_each(|text| self.add_to(&mut draft, text.as_ref(), worker))
            .and_then(|()| self.make_way_for(&draft, clash));
        match outgoing {
            Ok(outgoing) => {
                outgoing.iter().for_each(|name| _ = self.remove(name));
                self.by_name.extend(draft.by_name);
                self.functions.extend(draft.functions);
                self.source_bytes += draft.bytes;
                Ok(())
            }
            Err(error) => {
                self.interpreter.release(draft.functions.into_values().map(|it| it.code));
                Err(error)
            }
        }
    }

    /// Deletes a library, and says whether there was one.
    pub(crate) fn remove(&mut self, name: &str) -> bool {
        let Some(library) = self.by_name.remove(name) else { return false };
        let functions = library.functions.iter().filter_map(|key| self.functions.remove(key));
        self.interpreter.release(functions.map(|function| function.code));
        self.source_bytes -= library.bytes;
        true
    }

    fn add_to(&mut self, draft: &mut Draft, text: &[u8], worker: &Worker) -> Result {
        let (name, code) = split_library(text)?;
        if draft.by_name.contains_key(&name) {
            return Err(library_exists(&name));
        }
        let limit_bytes = self.room_bytes.saturating_sub(self.source_bytes + draft.bytes);
        let functions = registration::run(&mut self.interpreter, code, limit_bytes, worker)?;
        if let Some((_, twin)) = functions.iter().find(|it| draft.functions.contains_key(it.0)) {
            let error = function_exists(twin);
            self.interpreter.release(functions.into_values().map(|function| function.code));
            return Err(error);
        }
        let bytes =
            RECORD_BYTES + text.len() + functions.values().map(Function::bytes).sum::<usize>();
        let library =
            Library { text: text.into(), functions: functions.keys().cloned().collect(), bytes };
        draft.by_name.insert(name, library);
        draft.functions.extend(functions);
        draft.bytes += bytes;
        Ok(())
    }

    /// The names of the libraries that must go, if the draft can be accepted. Libraries may fill
    /// half of the room, and the rest is to run in.
    fn make_way_for(&mut self, draft: &Draft, clash: Clash) -> Result<Vec<String>> {
        let mut same = draft.by_name.keys().filter(|&name| self.by_name.contains_key(name));
        let outgoing: Vec<String> = match clash {
            Clash::Refuse if let Some(name) = same.next() => {
                return Err(CommandError::other(format_args!("Library {name} already exists")));
            }
            Clash::Refuse | Clash::Replace => same.cloned().collect(),
            Clash::Flush => self.by_name.keys().cloned().collect(),
        };
        let libraries = || outgoing.iter().map(|name| &self.by_name[name]);
        let freed: BTreeSet<_> = libraries().flat_map(|library| &library.functions).collect();
        let is_taken = |key| self.functions.contains_key(key) && !freed.contains(key);
        if let Some((_, twin)) = draft.functions.iter().find(|&(key, _)| is_taken(key)) {
            return Err(function_exists(twin));
        }
        let freed_bytes: usize = libraries().map(|library| library.bytes).sum();
        let source_bytes = self.source_bytes - freed_bytes + draft.bytes;
        let fits = self.interpreter.fits((self.room_bytes / 2).saturating_sub(source_bytes));
        if fits { Ok(outgoing) } else { Err(NO_ROOM) }
    }
}

#[inline]
fn lower_case(name: &[u8]) -> SmallVec<[u8; 64]> {
    let mut name = SmallVec::from_slice(name);
    name.make_ascii_lowercase();
    name
}

fn library_exists(name: &str) -> CommandError {
    CommandError::other(format_args!("Library '{name}' already exists"))
}

fn function_exists(function: &Function) -> CommandError {
    CommandError::other(format_args!("Function {} already exists", function.name))
}
