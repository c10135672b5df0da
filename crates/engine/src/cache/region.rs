//! A set of keys, described without reference to any namespace. That is how a purge is logged, so
//! that it drops the same keys when it is replayed under another configuration.

use levee_config::Scope;
use levee_store::{NamespaceId, TableId};

use super::{Namespace, Namespaces};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) scope: Scope,
    pub(crate) except: Vec<Scope>,
}

/// How much of a table something concerns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Nothing,
    /// Each key must be looked at.
    Part,
    Whole,
}

impl Region {
    /// A namespace's keys in one database.
    pub(crate) fn of(namespace: &Namespace, db: usize, all: &Namespaces) -> Self {
        let prefix = &namespace.options.scope.prefix;
        let is_inside = |scope: &&Scope| {
            scope.prefix.len() > prefix.len() && scope.prefix.starts_with(prefix) && scope.is_in(db)
        };
        let except = all.iter().map(|it| &it.options.scope).filter(is_inside).cloned().collect();
        Self { scope: Scope { prefix: prefix.clone(), db: Some(db) }, except }
    }

    pub(crate) fn contains(&self, db: usize, key: &[u8]) -> bool {
        self.scope.contains(db, key) && !self.except.iter().any(|scope| scope.contains(db, key))
    }

    pub(crate) fn extent_in(&self, TableId { space, db }: TableId, all: &Namespaces) -> Extent {
        let id = space.namespace();
        let prefix = &all.get(id).options.scope.prefix;
        // Whether the table may have keys that begin with the scope's prefix, if that is longer.
        let reaches = |scope: &Scope| scope.is_in(db) && all.find(db, &scope.prefix) == id;
        if id != NamespaceId::NONE && self.contains(db, prefix) && !self.except.iter().any(reaches)
        {
            Extent::Whole
        } else if self.contains(db, prefix) || reaches(&self.scope) {
            Extent::Part
        } else {
            Extent::Nothing
        }
    }
}

#[cfg(test)]
mod tests {
    use levee_config::Namespace as Options;
    use levee_store::Shelf;
    use proptest::collection::{btree_set, vec};
    use proptest::strategy::Strategy;
    use proptest::{option, prop_assert, prop_assert_eq, proptest};

    use super::*;
    use crate::cache::Cache;

    fn namespaces() -> impl Strategy<Value = Vec<Options>> {
        let named = |(name, (prefix, db)): (char, _)| Options {
            name: name.into(),
            scope: Scope { prefix, db },
            ..Options::default()
        };
        btree_set((vec(0..2_u8, 0..4), option::of(0..2_usize)), 0..6)
            .prop_map(move |scopes| ('a'..).zip(scopes).map(named).collect())
    }

    proptest! {
        #[test]
        fn a_region_means_the_same_keys_under_any_namespaces(
            then in namespaces(),
            now in namespaces(),
            keys in vec((0..2_usize, vec(0..2_u8, 0..5)), 30),
        ) {
            let [then, now] = [then, now].map(|all| Namespaces::new(&all, 1, &Cache::new(1, [].into())));
            for (db, first) in &keys {
                let namespace = then.get(then.find(*db, first));
                let region = Region::of(namespace, *db, &then);
                let own_table = namespace.id.space(Shelf::Values).in_db(*db);
                prop_assert!(
                    namespace.id == NamespaceId::NONE
                        || region.extent_in(own_table, &then) == Extent::Whole
                );
                for (key_db, key) in &keys {
                    let is_in = region.contains(*key_db, key);
                    prop_assert_eq!(is_in, key_db == db && then.find(*db, key) == namespace.id);
                    let table = now.find(*key_db, key).space(Shelf::Values).in_db(*key_db);
                    let wrong = if is_in { Extent::Nothing } else { Extent::Whole };
                    prop_assert!(region.extent_in(table, &now) != wrong);
                }
            }
        }
    }
}
