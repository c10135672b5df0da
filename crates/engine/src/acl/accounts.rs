//! The names that clients log in to.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use super::declarations::Declared;
use super::user::User;

/// Who a client is until it logs in. It cannot be deleted.
pub(crate) const DEFAULT_USER: &[u8] = b"default";

pub(crate) const MAX_USERS: usize = 100_000;

pub(crate) struct Account {
    pub(crate) name: Box<[u8]>,
    user: RwLock<Arc<User>>,
    /// Advances with each change of `user`.
    version: AtomicU64,
}

impl Account {
    fn new(name: &[u8], user: User) -> Arc<Self> {
        let user = RwLock::new(Arc::new(user));
        Arc::new(Self { name: name.into(), user, version: AtomicU64::new(0) })
    }

    pub(crate) fn user(&self) -> Arc<User> {
        self.user.read().clone()
    }

    /// Returns the user that it had.
    pub(crate) fn replace(&self, user: User) -> Arc<User> {
        let old = mem::replace(&mut *self.user.write(), Arc::new(user));
        self.version.fetch_add(1, Ordering::Release);
        old
    }
}

/// One client's view of its account.
pub(crate) struct Login {
    pub(crate) account: Arc<Account>,
    pub(crate) user: Arc<User>,
    version: u64,
}

impl Login {
    pub(crate) fn new(account: Arc<Account>) -> Self {
        let version = account.version.load(Ordering::Acquire);
        Self { user: account.user(), account, version }
    }

    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        self.account.version.load(Ordering::Relaxed) == self.version
    }

    #[inline]
    pub(crate) fn refresh(&mut self) {
        if !self.is_current() {
            *self = Self::new(self.account.clone());
        }
    }
}

pub(crate) struct Accounts {
    pub(crate) default: Arc<Account>,
    by_name: RwLock<BTreeMap<Box<[u8]>, Arc<Account>>>,
}

impl Accounts {
    pub(crate) fn new(Declared(users): Declared) -> Self {
        let by_name: BTreeMap<_, _> = users
            .into_iter()
            .map(|(name, user)| (name.clone(), Account::new(&name, user)))
            .collect();
        Self { default: by_name[DEFAULT_USER].clone(), by_name: RwLock::new(by_name) }
    }

    /// Whether a client need not log in.
    pub(crate) fn is_open(&self) -> bool {
        self.default.user.read().is_open()
    }

    pub(crate) fn len(&self) -> usize {
        self.by_name.read().len()
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<Arc<Account>> {
        self.by_name.read().get(name).cloned()
    }

    /// In order of name.
    pub(crate) fn all(&self) -> Vec<Arc<Account>> {
        self.by_name.read().values().cloned().collect()
    }

    /// There must be none of that name.
    pub(crate) fn add(&self, name: &[u8], user: User) {
        self.by_name.write().insert(name.into(), Account::new(name, user));
    }

    /// Whoever still holds the account is left with a user that may do nothing.
    pub(crate) fn remove(&self, account: &Account) {
        self.by_name.write().remove(&account.name);
        account.replace(User::default());
    }
}
