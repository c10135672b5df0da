//! Each namespace's most read keys, which are loaded again after a restart or a purge.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, mem};

use bytes::Bytes;
use levee_config::Config;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::supplier::Supplier;

/// So many are kept when twice as many have gathered.
const MAX_KEYS: usize = 10_000;
const MAX_ID_BYTES: usize = 256;

/// A key that has been read only once is not hot.
const MIN_READS: u64 = 2;

/// Every so often they are saved, and a namespace that has been read forgets a tenth of each count.
const PERIOD: Duration = Duration::from_secs(60);

const HEADING: &str = "levee hot keys 1";

/// Estimated reads, by database and id.
#[derive(Default)]
pub(crate) struct Hottest {
    reads: HashMap<(usize, Bytes), u64>,
    has_changed: bool,
}

impl Hottest {
    pub(crate) fn add(&mut self, db: usize, id: &[u8], reads: u64) {
        if id.len() <= MAX_ID_BYTES && self.reads.len() < 2 * MAX_KEYS {
            let count = self.reads.entry((db, Bytes::copy_from_slice(id))).or_default();
            (*count, self.has_changed) = (count.saturating_add(reads), true);
        }
    }

    /// Makes room for newcomers. It takes too long for an event loop to do.
    fn trim(&mut self) {
        if self.reads.len() > MAX_KEYS + MAX_KEYS / 2 {
            let mut all: Vec<_> = self.reads.drain().collect();
            all.select_nth_unstable_by_key(MAX_KEYS, |&(_, reads)| u64::MAX - reads);
            self.reads.extend(all.into_iter().take(MAX_KEYS));
        }
    }

    /// Hottest first.
    fn ranking(&self) -> Vec<((usize, Bytes), u64)> {
        let hot = self.reads.iter().filter(|&(_, &reads)| reads >= MIN_READS);
        let mut ranking: Vec<_> = hot.map(|(key, &reads)| (key.clone(), reads)).collect();
        ranking.sort_unstable_by_key(|&(_, reads)| u64::MAX - reads);
        ranking.truncate(MAX_KEYS);
        ranking
    }

    pub(crate) fn by_database(&self) -> BTreeMap<usize, Vec<Bytes>> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        self.ranking().into_iter().for_each(|((db, id), _)| lists.entry(db).or_default().push(id));
        lists
    }
}

/// Beside the snapshot, whose name servers that share a folder must already keep apart.
pub(crate) fn path(config: &Config) -> PathBuf {
    Path::new(&config.dbfilename).with_added_extension("hot")
}

pub(crate) async fn keep(path: PathBuf, suppliers: Vec<Arc<Supplier>>) {
    loop {
        for _ in 0..PERIOD.as_secs() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            suppliers.iter().for_each(|supplier| supplier.hottest.lock().trim());
        }
        let (path, suppliers) = (path.clone(), suppliers.clone());
        _ = tokio::task::spawn_blocking(move || save(&path, &suppliers)).await;
    }
}

/// Writes the file, unless nothing has been read since the last time.
pub(crate) fn save(path: &Path, suppliers: &[Arc<Supplier>]) {
    if suppliers.iter().any(|it| it.hottest.lock().has_changed)
        && let Err(error) = write(path, suppliers)
    {
        tracing::warn!("Cannot record the hottest keys in {}: {error}", path.display());
    }
}

fn write(path: &Path, suppliers: &[Arc<Supplier>]) -> io::Result<()> {
    // Only its owner can read it.
    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(".")?);
    writeln!(file, "{HEADING}")?;
    for supplier in suppliers {
        let mut hottest = supplier.hottest.lock();
        let ranking = hottest.ranking();
        if mem::take(&mut hottest.has_changed) {
            hottest.reads.retain(|_, reads| {
                *reads -= reads.div_ceil(10);
                *reads > 0
            });
        }
        drop(hottest);
        for ((db, id), reads) in ranking {
            writeln!(
                file,
                "{} {db} {reads} {}",
                supplier.name,
                percent_encode(&id, NON_ALPHANUMERIC)
            )?;
        }
    }
    file.into_inner()?.persist(path)?;
    Ok(())
}

/// The file is only advice, so a line that makes no sense is passed over.
pub(crate) fn restore(path: &Path, suppliers: &[Arc<Supplier>]) {
    let text = fs::read_to_string(path).unwrap_or_default();
    let by_name: HashMap<_, _> = suppliers.iter().map(|it| (&*it.name, it)).collect();
    let restore = |line: &str| {
        let [name, db, reads, id] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (mut hottest, id) = (by_name.get(name)?.hottest.lock(), percent_decode_str(id));
        hottest.add(db.parse().ok()?, &id.collect::<Vec<_>>(), reads.parse().ok()?);
        hottest.has_changed = false;
        Some(())
    };
    let mut lines = text.lines();
    if lines.next() == Some(HEADING) {
        lines.for_each(|line| _ = restore(line));
    }
}
