//! The inner nodes of a sorted set's tree.

const MAX_CHILDREN: usize = 32;

/// Where a node hangs.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Parent {
    pub(super) branch: u32,
    pub(super) slot: u32,
}

/// What a branch knows of one of its children.
#[derive(Debug, Clone, Copy)]
pub(super) struct Child {
    pub(super) id: u32,
    /// How many members are under it.
    pub(super) count: u32,
    pub(super) first_score: f64,
}

/// Each field of its children is an array, so that a search reads few cache lines.
#[derive(Debug, Clone, Default)]
pub(super) struct Branch {
    /// `None` for the root.
    pub(super) parent: Option<Parent>,
    /// How many branches lie between it and the leaves.
    pub(super) level: u8,
    len: u8,
    ids: [u32; MAX_CHILDREN],
    counts: [u32; MAX_CHILDREN],
    first_scores: [f64; MAX_CHILDREN],
}

impl Branch {
    pub(super) fn above(child: Child, level: u8) -> Self {
        let mut branch = Self { level, ..Self::default() };
        branch.insert(0, child);
        branch
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.into()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() == MAX_CHILDREN
    }

    #[inline]
    pub(super) fn ids(&self) -> &[u32] {
        &self.ids[..self.len()]
    }

    #[inline]
    pub(super) fn first_score(&self, slot: usize) -> f64 {
        self.first_scores[slot]
    }

    /// How many members are under the children before this one.
    #[inline]
    pub(super) fn count_before(&self, slot: usize) -> usize {
        self.counts[..slot].iter().sum::<u32>() as usize
    }

    /// The child that has the member with this rank, and its rank there.
    #[inline]
    pub(super) fn child_with(&self, mut rank: usize) -> (u32, usize) {
        let mut slot = 0;
        while let Some(rest) = rank.checked_sub(self.counts[slot] as usize) {
            (slot, rank) = (slot + 1, rest);
        }
        (self.ids[slot], rank)
    }

    /// How the branch looks from above.
    pub(super) fn as_child(&self, id: u32) -> Child {
        Child { id, count: self.count_before(self.len()) as u32, first_score: self.first_scores[0] }
    }

    #[inline]
    pub(super) fn adjust(&mut self, slot: usize, gain: i32, first_score: f64) {
        self.counts[slot] = self.counts[slot].wrapping_add_signed(gain);
        self.first_scores[slot] = first_score;
    }

    pub(super) fn set(&mut self, slot: usize, child: Child) {
        self.ids[slot] = child.id;
        self.counts[slot] = child.count;
        self.first_scores[slot] = child.first_score;
    }

    pub(super) fn insert(&mut self, slot: usize, child: Child) {
        self.move_tail(slot, slot + 1);
        self.set(slot, child);
    }

    pub(super) fn remove(&mut self, slot: usize) {
        self.move_tail(slot + 1, slot);
    }

    /// Moves the later half of its children to a new branch.
    pub(super) fn split_off(&mut self) -> Self {
        let mut later = self.clone();
        self.len /= 2;
        later.move_tail(self.len(), 0);
        later
    }

    fn move_tail(&mut self, from: usize, to: usize) {
        let tail = from..self.len();
        self.len = (to + tail.len()) as u8;
        self.ids.copy_within(tail.clone(), to);
        self.counts.copy_within(tail.clone(), to);
        self.first_scores.copy_within(tail, to);
    }
}
