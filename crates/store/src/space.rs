//! Which table a key belongs in. What a namespace means is for the store's user to say.

/// One of the sets of keys that are counted, evicted and dropped apart from each other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamespaceId(u16);

impl NamespaceId {
    /// For the keys that are in none.
    pub const NONE: Self = Self(0);
    pub const COUNT: usize = 1024;

    pub fn new(number: usize) -> Self {
        assert!(number < Self::COUNT);
        Self(number as u16)
    }

    #[inline]
    pub fn number(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub fn space(self, shelf: Shelf) -> Space {
        Space(self.0 * Shelf::ALL.len() as u16 + shelf as u16)
    }
}

/// What a namespace keeps under a key. A key is on at most one shelf.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    /// The keys that commands see.
    Values,
    /// Values that have expired, and may yet stand in while they are reloaded.
    Stale,
    /// Keys that are known to have no value.
    Absences,
}

impl Shelf {
    pub const ALL: [Self; 3] = [Self::Values, Self::Stale, Self::Absences];
}

/// One shelf of one namespace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Space(u16);

impl Space {
    /// The values in no namespace. Every other space is a cache.
    pub const PLAIN: Self = Self(0);
    pub(crate) const COUNT: usize = NamespaceId::COUNT * Shelf::ALL.len();

    #[inline]
    pub fn is_cache(self) -> bool {
        self != Self::PLAIN
    }

    #[inline]
    pub fn namespace(self) -> NamespaceId {
        NamespaceId(self.0 / Shelf::ALL.len() as u16)
    }

    #[inline]
    pub fn shelf(self) -> Shelf {
        Shelf::ALL[self.number() % Shelf::ALL.len()]
    }

    #[inline]
    pub fn in_db(self, db: usize) -> TableId {
        TableId { space: self, db }
    }

    #[inline]
    pub(crate) fn number(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId {
    pub space: Space,
    pub db: usize,
}

impl TableId {
    /// The same keys' table on another shelf.
    pub fn on(self, shelf: Shelf) -> Self {
        self.space.namespace().space(shelf).in_db(self.db)
    }
}

/// Where a key's value belongs, with what that was worked out for. By default it is for nothing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Route {
    pub db: u32,
    /// Which arrangement of namespaces, never 0.
    pub epoch: u16,
    pub space: Space,
}

impl Route {
    #[inline]
    pub fn table(self) -> TableId {
        self.space.in_db(self.db as usize)
    }
}
