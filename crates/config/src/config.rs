//! Reading and changing the settings of a running server.

use crate::error::{Rejection, SetError};
use crate::table::{self, Access, Config, Setting};
use crate::tls::TlsReload;

impl Config {
    /// Every name and alias that `CONFIG GET` knows, with its value.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
        table::all()
            .filter(|setting| !setting.is_directive())
            .flat_map(|setting| setting.names().map(|name| (name, setting.get(self))))
    }

    /// These settings after `CONFIG SET` with pairs of name and value.
    pub fn with_changes(&self, pairs: &[(&[u8], &[u8])]) -> Result<Self, SetError> {
        // As in Redis, a fault in any name is reported before a fault in any value.
        let mut targets = Vec::new();
        for (name, _) in pairs {
            targets.push(changeable(name, &targets)?);
        }

        let mut changed = self.clone();
        changed.tls_reload = TlsReload::asked_by(targets.iter().map(|(name, _)| *name));
        for ((name, setting), (_, value)) in targets.into_iter().zip(pairs) {
            let rejected = |reason| SetError::Rejected { name: name.to_owned(), reason };
            setting.set(&mut changed, value).map_err(|error| rejected(error.into()))?;
            if let Some(missing) = setting.refusal(&changed) {
                return Err(rejected(missing.into()));
            }
        }
        Ok(changed)
    }

    /// The memory that all clients' buffers may take together, if it is limited.
    pub fn client_budget_bytes(&self) -> Option<u64> {
        self.maxmemory_clients.bytes(self.maxmemory)
    }
}

type Target = (&'static str, &'static Setting);

/// The setting called `given`, if `CONFIG SET` may change it along with the `earlier` ones.
fn changeable(given: &[u8], earlier: &[Target]) -> Result<Target, SetError> {
    let as_given = || String::from_utf8_lossy(given).into_owned();
    let (name, setting) = table::find(given).ok_or_else(|| SetError::Unknown(as_given()))?;
    let reason = match setting.access {
        Access::Hidden => return Err(SetError::Unknown(as_given())),
        Access::Immutable => Rejection::Immutable,
        Access::Protected => Rejection::Protected,
        Access::Changeable if earlier.iter().any(|(other, _)| *other == name) => {
            Rejection::Duplicate
        }
        Access::Changeable => return Ok((name, setting)),
    };
    Err(SetError::Rejected { name: as_given(), reason })
}
