//! The database and the namespace that memcached's items are in.

use crate::namespace::{Namespace, NamespaceError, NamespacesDraft, Scope};
use crate::table::Config;

const NAME: &str = "memcached";

impl Config {
    /// How many there are with memcached's, which is numbered after Redis's last.
    pub fn all_databases(&self) -> usize {
        self.databases + usize::from(self.memcached_port != 0)
    }

    /// Whether a namespace is the one for all items that are in no other. It makes them evictable, so
    /// there must always be one.
    pub fn holds_items(&self, namespace: &Namespace) -> bool {
        self.memcached_port != 0 && namespace.scope == self.items_scope()
    }

    fn items_scope(&self) -> Scope {
        Scope { prefix: Vec::new(), db: Some(self.databases) }
    }

    /// That namespace, where nothing is said of it. Items live exactly as long as in memcached.
    pub(crate) fn items_namespace(&self) -> Namespace {
        let (name, scope) = (NAME.into(), self.items_scope());
        Namespace { name, scope, refresh_early_percent: 0, ..Namespace::default() }
    }

    /// The namespaces that have been declared, and that one. Lines for it need give no prefix.
    pub(crate) fn finish_namespaces(
        &self,
        mut draft: NamespacesDraft,
    ) -> Result<Vec<Namespace>, NamespaceError> {
        let default = self.items_namespace();
        let has_no_scope =
            |it: &Namespace| it.name == NAME && it.scope == Namespace::default().scope;
        match draft.as_slice().iter().find(|it| has_no_scope(it)) {
            // Without the port it would take in every key of Redis's databases.
            Some(_) if self.memcached_port == 0 => return Err(NamespaceError::NoMemcachedPort),
            Some(declared) => {
                let words = declared.words_beyond(&Namespace::default());
                draft.put(default);
                draft.declare(&words)?;
            }
            None if self.memcached_port == 0
                || draft.as_slice().iter().any(|it| self.holds_items(it)) => {}
            None if draft.as_slice().iter().any(|it| it.name == NAME) => {
                return Err(NamespaceError::MemcachedName);
            }
            None => draft.put(default),
        }
        draft.finish(self.all_databases())
    }
}
