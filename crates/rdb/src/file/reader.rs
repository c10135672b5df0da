//! Reading a snapshot, a record at a time.

use std::io::BufRead;

use levee_store::NewValue;

use super::{Metadata, Sizes};
use crate::error::{Error, Problem, Result, prerelease_function, unsupported};
use crate::format::{Version, opcode, tag};
use crate::input::Input;
use crate::values::{self, Decoder, Limits, module};

/// It borrows from its reader, so a small string key costs no allocation.
#[derive(Debug)]
pub enum Record<'a> {
    /// Nothing checks that a key comes only once, or that there is such a database.
    Key {
        db: u64,
        key: &'a [u8],
        value: NewValue<'a>,
        metadata: Metadata,
    },
    /// A collection with no elements, which old servers could save by mistake, and all now skip.
    EmptyKey {
        db: u64,
        key: &'a [u8],
    },
    Sizes {
        db: u64,
        sizes: Sizes,
    },
    Auxiliary {
        db: u64,
        name: &'a [u8],
        value: &'a [u8],
    },
    /// The source of a library.
    Function(&'a [u8]),
    /// The name of a module that saved data outside any key, which has been passed over.
    ModuleData(String),
}

/// What has been read of a record.
enum Head {
    /// The value, which has this tag, is yet to be read.
    Key(u8, Metadata),
    Sizes(Sizes),
    Auxiliary,
    Function,
    ModuleData(String),
    End,
}

/// Nothing that it yields is known to be undamaged until it has reached the checksum at the end.
/// It has then consumed the snapshot and nothing after it, so give it `&mut source` to read on.
pub struct Reader<R> {
    input: Input<R>,
    decoder: Decoder,
    db: u64,
    name: Vec<u8>,
    value: Vec<u8>,
    has_ended: bool,
    had_checksum: bool,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header. Collections will be built under `limits`.
    pub fn new(source: R, limits: Limits) -> Result<Self, Error> {
        let mut input = Input::summed(source);
        let version = input.array().and_then(Version::from_header);
        let version = version.map_err(|problem| Error { offset: 0, key: None, problem })?;
        let (decoder, name, value) = (Decoder::new(version, limits), Vec::new(), Vec::new());
        Ok(Self { input, decoder, db: 0, name, value, has_ended: false, had_checksum: false })
    }

    pub fn version(&self) -> Version {
        self.decoder.version
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// Whether the end has been read, and any checksum has matched.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether it has ended in a checksum, which old formats and `rdbchecksum no` leave out.
    pub fn had_checksum(&self) -> bool {
        self.had_checksum
    }

    /// For reading what follows the snapshot, once it has ended.
    pub fn source_mut(&mut self) -> &mut R {
        &mut self.input.source
    }

    /// `None` at the end, once the checksum has matched. After an error, the rest means nothing.
    // Inlined into a loop, the record can be taken apart and moved a byte at a time.
    #[inline(never)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        let head =
            self.head().map_err(|problem| Error { offset: self.offset(), key: None, problem })?;
        let (db, key) = (self.db, &*self.name);
        let in_key = |problem, input: &Input<R>| Error {
            offset: input.offset(),
            key: Some(key.to_vec()),
            problem,
        };
        Ok(Some(match head {
            Head::Key(tag::STRING, metadata) => {
                self.input.string(&mut self.value).map_err(|it| in_key(it, &self.input))?;
                Record::Key { db, key, value: values::string(&mut self.value), metadata }
            }
            Head::Key(tag, metadata) => {
                match self.decoder.read(tag, &mut self.input, &mut self.value) {
                    Ok(Some(value)) => Record::Key { db, key, value, metadata },
                    Ok(None) => Record::EmptyKey { db, key },
                    Err(problem) => return Err(in_key(problem, &self.input)),
                }
            }
            Head::Sizes(sizes) => Record::Sizes { db, sizes },
            Head::Auxiliary => Record::Auxiliary { db, name: &self.name, value: &self.value },
            Head::Function => Record::Function(&self.value),
            Head::ModuleData(name) => Record::ModuleData(name),
            Head::End => return Ok(None),
        }))
    }

    #[inline]
    fn head(&mut self) -> Result<Head> {
        let mut metadata = Metadata::default();
        while !self.has_ended {
            let input = &mut self.input;
            match input.byte()? {
                tag @ ..opcode::EXTENSION => {
                    input.string(&mut self.name)?;
                    return Ok(Head::Key(tag, metadata));
                }
                opcode::EXPIRY_MS => metadata.expiry_ms = Some(input.time_ms()?),
                opcode::EXPIRY_S => {
                    metadata.expiry_ms = Some(1000 * i64::from(u32::from_le_bytes(input.array()?)));
                }
                opcode::IDLE_S => metadata.idle_s = Some(input.length()?),
                opcode::FREQUENCY => metadata.frequency = Some(input.byte()?),
                opcode::DATABASE => self.db = input.length()?,
                opcode::SLOT_SIZES => (0..3).try_for_each(|_| input.length().map(drop))?,
                opcode::SIZES => {
                    let (keys, expiring_keys) = (input.length()?, input.length()?);
                    return Ok(Head::Sizes(Sizes { keys, expiring_keys }));
                }
                opcode::AUXILIARY => {
                    input.string(&mut self.name)?;
                    return input.string(&mut self.value).map(|()| Head::Auxiliary);
                }
                opcode::FUNCTION => return input.string(&mut self.value).map(|()| Head::Function),
                opcode::PRERELEASE_FUNCTION => return Err(prerelease_function()),
                opcode::MODULE_DATA => {
                    return module::skip(input, &mut self.value).map(Head::ModuleData);
                }
                opcode::EXTENSION => {
                    return Err(unsupported(match self.version() {
                        Version::VALKEY_9 => "a slot that was being imported",
                        _ => "a key with a module's metadata",
                    }));
                }
                opcode::END => self.end()?,
            }
        }
        Ok(Head::End)
    }

    #[cold]
    fn end(&mut self) -> Result<()> {
        if self.version() >= Version::FIRST_WITH_CHECKSUM {
            let (actual, declared) = (self.input.checksum()?, self.input.array()?);
            // A server with `rdbchecksum no` writes zero.
            self.had_checksum = declared != [0; 8];
            if self.had_checksum && actual != Some(u64::from_le_bytes(declared)) {
                return Err(Problem::Checksum);
            }
        }
        self.has_ended = true;
        self.input.settle()
    }
}
