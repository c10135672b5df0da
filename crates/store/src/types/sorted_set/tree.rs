//! A B+tree of members, with counts for finding ranks.
//!
//! Nodes are numbered, and each knows its parent, so a leaf can be reached by its number alone and
//! its rank worked out from below. Branches keep only scores. A tie is broken by reading the first
//! member under the child.
//!
//! Sparse leaves merge, but a branch goes only once it is empty. The height is still logarithmic,
//! in the number of members that were ever added.
//!
//! Invariant: a branch has the count and the first score of each child, and no leaf is empty unless
//! it is the only one.

use std::ops::Range;

use triomphe::Arc;

use super::branch::{Branch, Child, Parent};
use super::leaf::{ARC_BYTES, Leaf, Meter};
use super::locator::Locator;
use super::run::{self, LongMembers, Record, Run, Stored};
use super::{Cut, Scored};
use crate::heap::allocation_bytes;
use crate::types::dict::Field;
use crate::types::orphans;
use crate::types::pack::Element;
use crate::types::paged::Numbered;

/// A longer member lives apart from its leaf.
pub(super) const MAX_INLINE_MEMBER_BYTES: usize = 255;

/// Where a member is, or would go. It is good until the tree is changed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub(super) leaf: u32,
    pub(super) index: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Tree {
    leaves: Numbered<Leaf>,
    branches: Numbered<Branch>,
    long: LongMembers,
    root: u32,
    len: usize,
    /// What the leaves and the long members hold.
    chunk_bytes: Meter,
}

impl Default for Tree {
    fn default() -> Self {
        let (mut leaves, mut branches, mut chunk_bytes) = (Numbered::new(), Numbered::new(), 0);
        let id = leaves.add(Leaf::new(&mut chunk_bytes));
        let root = branches.add(Branch::above(Child { id, count: 0, first_score: 0.0 }, 0));
        Self { leaves, branches, long: Numbered::new(), root, len: 0, chunk_bytes }
    }
}

/// Reading.
impl Tree {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The most leaves that it has ever had.
    pub(super) fn leaf_capacity(&self) -> usize {
        self.leaves.capacity()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.chunk_bytes
            + self.leaves.heap_bytes()
            + self.branches.heap_bytes()
            + self.long.heap_bytes()
    }

    #[inline]
    pub(super) fn run(&self, leaf: u32) -> Run<'_> {
        Run::with_long_members(self.leaf(leaf).bytes(), &self.long)
    }

    #[inline]
    pub(super) fn rank(&self, place: Place) -> usize {
        let (mut rank, mut parent) = (place.index, Some(self.leaf(place.leaf).parent));
        while let Some(Parent { branch, slot }) = parent {
            let branch = self.branch(branch);
            (rank, parent) = (rank + branch.count_before(slot as usize), branch.parent);
        }
        rank
    }

    /// The place of the member with a rank, which there must be.
    pub(super) fn place_of(&self, mut rank: usize) -> Place {
        let leaf = self.descend(self.root, |branch| {
            let (child, rest) = branch.child_with(rank);
            rank = rest;
            child
        });
        Place { leaf, index: rank }
    }

    pub(super) fn seek(&self, cut: Cut) -> Place {
        let leaf = self.descend(self.root, |branch| {
            // The first child takes whatever comes before the second.
            let slot = cut.count_before(
                branch.len() - 1,
                |slot| branch.first_score(slot + 1),
                |slot| self.first_member(branch, slot + 1),
            );
            branch.ids()[slot]
        });
        self.leaf(leaf).prefetch();
        Place { leaf, index: self.run(leaf).count_before(cut) }
    }

    /// Visits every member, and lets go of each leaf as soon as it can: see [`orphans`].
    pub(super) fn drain<E>(self, mut visit: impl FnMut(Scored) -> Result<(), E>) -> Result<(), E> {
        let mut ids = vec![self.root];
        for _ in 0..=self.branch(self.root).level {
            ids = ids.iter().flat_map(|&id| self.branch(id).ids()).copied().collect();
        }
        let in_order = ids.into_iter().map(|id| self.leaf(id).clone()).collect();
        drop((self.leaves, self.branches));
        orphans::drain(in_order, Leaf::is_orphan, |leaf| {
            leaf.prefetch();
            let run = Run::with_long_members(leaf.bytes(), &self.long);
            (0..run.len()).try_for_each(|index| visit(run.get(index)))
        })
    }

    fn first_member(&self, branch: &Branch, slot: usize) -> Element<'_> {
        let child = branch.ids()[slot];
        let leaf = if branch.level == 0 { child } else { self.descend(child, |it| it.ids()[0]) };
        self.run(leaf).member(0)
    }

    /// Goes down from a branch to a leaf, through the child that `choose` picks at each level.
    #[inline]
    fn descend(&self, mut id: u32, mut choose: impl FnMut(&Branch) -> u32) -> u32 {
        loop {
            let branch = self.branch(id);
            id = choose(branch);
            if branch.level == 0 {
                return id;
            }
        }
    }

    #[inline]
    pub(super) fn leaf(&self, id: u32) -> &Leaf {
        &self.leaves[id]
    }

    #[inline]
    fn branch(&self, id: u32) -> &Branch {
        &self.branches[id]
    }
}

/// Changing. The `locator` is told of members that move from leaf to leaf, but not of those that
/// come and go.
impl Tree {
    /// Adds a member that is not there, and returns its leaf.
    pub(super) fn insert(&mut self, member: Field, score: f64, locator: &mut Locator) -> u32 {
        let place = loop {
            let place = self.seek(Cut::BeforeEntry(score, member.bytes));
            if !self.leaf(place.leaf).is_full() {
                break place;
            }
            self.split_leaf(place, locator);
        };
        let stored = if member.bytes.len() > MAX_INLINE_MEMBER_BYTES {
            self.chunk_bytes += long_bytes(member.bytes);
            Stored::Apart(self.long.add(Arc::from(member.bytes)))
        } else {
            Stored::of(member.bytes)
        };
        let record = Record::new(member, stored, score);
        self.leaves[place.leaf].insert(place.index, &record, &mut self.chunk_bytes);
        self.len += 1;
        self.recount(place.leaf, 1);
        place.leaf
    }

    /// Adds as many of `records` after the last member as one leaf will take, which is at least
    /// one. Returns that leaf, and how many.
    pub(super) fn append(&mut self, records: &[Record], locator: &mut Locator) -> (u32, usize) {
        let place = loop {
            let leaf = self.descend(self.root, |branch| branch.ids()[branch.len() - 1]);
            let place = Place { leaf, index: self.run(leaf).len() };
            if !self.leaf(leaf).is_full() {
                break place;
            }
            self.split_leaf(place, locator);
        };
        let count = self.leaf(place.leaf).room_for(records);
        let bytes = records[..count].iter().map(Record::bytes).sum::<usize>();
        let run = run::of(&records[..count], Run::new(&[]).used_bytes() + bytes);
        let meter = &mut self.chunk_bytes;
        self.leaves[place.leaf].insert_from(place.index, Run::new(&run), 0..count, meter);
        self.len += count;
        self.recount(place.leaf, count as i32);
        (place.leaf, count)
    }

    pub(super) fn remove(&mut self, leaf: u32, indexes: Range<usize>, locator: &mut Locator) {
        if self.long.len() > 0 {
            let run = Run::new(self.leaves[leaf].bytes());
            for index in indexes.clone() {
                if let Stored::Apart(number) = run.stored(index) {
                    self.chunk_bytes -= long_bytes(&self.long.remove(number));
                }
            }
        }
        let count = indexes.len();
        self.leaves[leaf].remove(indexes, &mut self.chunk_bytes);
        self.len -= count;
        self.recount(leaf, -(count as i32));
        if self.leaf(leaf).is_sparse() && self.leaves.len() > 1 {
            self.merge_leaf(leaf, locator);
        }
    }

    /// Frees about `bytes`. The tree is good for nothing else afterwards.
    pub(super) fn discard(&mut self, bytes: usize) {
        let target = self.heap_bytes().saturating_sub(bytes);
        while self.heap_bytes() > target {
            let (leaf, long) = (self.leaves.discard_last(), self.long.discard_last());
            self.chunk_bytes -= leaf.map_or(0, |leaf| leaf.heap_bytes());
            self.chunk_bytes -= long.map_or(0, |member| long_bytes(&member));
            self.branches.discard_last();
        }
    }

    /// Tells the branches above a leaf that it has changed.
    #[inline]
    fn recount(&mut self, leaf: u32, gain: i32) {
        let leaf = self.leaf(leaf);
        self.adjust_from(Some(leaf.parent), gain, leaf.first_score());
    }

    #[inline(always)]
    fn adjust_from(&mut self, mut parent: Option<Parent>, gain: i32, mut first_score: f64) {
        while let Some(Parent { branch, slot }) = parent {
            let branch = &mut self.branches[branch];
            branch.adjust(slot as usize, gain, first_score);
            (parent, first_score) = (branch.parent, branch.first_score(0));
        }
    }

    #[inline]
    fn leaf_as_child(&self, id: u32) -> Child {
        Child { id, count: self.run(id).len() as u32, first_score: self.leaf(id).first_score() }
    }

    /// Makes room in a leaf for a member that belongs at `place`.
    #[cold]
    fn split_leaf(&mut self, place: Place, locator: &mut Locator) {
        if self.branch(self.leaf(place.leaf).parent.branch).is_full() {
            self.split_branch(self.leaf(place.leaf).parent.branch);
        }
        let len = self.run(place.leaf).len();
        // Members that arrive in order, as timestamps do, leave full leaves behind them.
        // So do those in reverse order, which is how Redis saves them.
        let kept = match self.rank(place) {
            rank if rank == self.len => len - 1,
            0 => 1,
            _ => len / 2,
        };
        let new = self.leaves.add(Leaf::new(&mut self.chunk_bytes));
        self.move_members(place.leaf, kept..len, Place { leaf: new, index: 0 }, locator);
        let halves = [place.leaf, new].map(|id| self.leaf_as_child(id));
        self.replace_child(self.leaf(place.leaf).parent, halves);
    }

    fn split_branch(&mut self, id: u32) {
        match self.branch(id).parent {
            None => {
                let root = Branch::above(self.branch(id).as_child(id), self.branch(id).level + 1);
                self.root = self.branches.add(root);
                self.adopt(self.root, 0);
            }
            Some(parent) if self.branch(parent.branch).is_full() => {
                self.split_branch(parent.branch);
            }
            Some(_) => {}
        }
        let later = self.branches[id].split_off();
        let new = self.branches.add(later);
        self.adopt(new, 0);
        let halves = [id, new].map(|id| self.branch(id).as_child(id));
        self.replace_child(self.branch(id).parent.expect("it was just given one"), halves);
    }

    fn replace_child(&mut self, parent: Parent, [earlier, later]: [Child; 2]) {
        let (branch, slot) = (&mut self.branches[parent.branch], parent.slot as usize);
        branch.set(slot, earlier);
        branch.insert(slot + 1, later);
        self.adopt(parent.branch, slot + 1);
    }

    /// Tells a branch's children, from `first_slot` on, where they now hang.
    fn adopt(&mut self, branch: u32, first_slot: usize) {
        for slot in first_slot..self.branch(branch).len() {
            let child = self.branch(branch).ids()[slot];
            let parent = Parent { branch, slot: slot as u32 };
            match self.branch(branch).level {
                0 => self.leaves[child].parent = parent,
                _ => self.branches[child].parent = Some(parent),
            }
        }
    }

    /// Does away with a leaf, if it is empty or a sibling has room for its members.
    fn merge_leaf(&mut self, id: u32, locator: &mut Locator) {
        let (leaf, len) = (self.leaf(id), self.run(id).len());
        if len > 0 {
            let (siblings, slot) =
                (self.branch(leaf.parent.branch).ids(), leaf.parent.slot as usize);
            let with_room =
                |slot| siblings.get(slot).filter(|&&it| self.leaf(it).has_room_for(leaf));
            let to = match (with_room(slot.wrapping_sub(1)), with_room(slot + 1)) {
                (Some(&earlier), _) => Place { leaf: earlier, index: self.run(earlier).len() },
                (_, Some(&later)) => Place { leaf: later, index: 0 },
                (None, None) => return,
            };
            self.move_members(id, 0..len, to, locator);
            self.recount(id, -(len as i32));
            self.recount(to.leaf, len as i32);
        }
        let leaf = self.leaves.remove(id);
        self.chunk_bytes -= leaf.heap_bytes();
        self.remove_child(leaf.parent);
    }

    /// Forgets a child that has no members, and then any branch that is no longer needed.
    fn remove_child(&mut self, parent: Parent) {
        let branch = &mut self.branches[parent.branch];
        branch.remove(parent.slot as usize);
        let (above, first_score) = (branch.parent, branch.first_score(0));
        if branch.len() == 0 {
            self.branches.remove(parent.branch);
            return self.remove_child(above.expect("the root keeps a leaf"));
        }
        self.adopt(parent.branch, parent.slot as usize);
        self.adjust_from(above, 0, first_score);
        while let &[only] = self.branch(self.root).ids()
            && self.branch(self.root).level > 0
        {
            self.branches.remove(self.root);
            self.branches[only].parent = None;
            self.root = only;
        }
    }

    /// Leaves the branches for the caller to put right.
    fn move_members(&mut self, from: u32, indexes: Range<usize>, to: Place, locator: &mut Locator) {
        let run = self.run(from);
        locator.relocate_all(indexes.clone().map(|index| run.hash(index)), from, to.leaf);
        let (source, meter) = (self.leaves[from].clone(), &mut self.chunk_bytes);
        self.leaves[to.leaf].insert_from(
            to.index,
            Run::new(source.bytes()),
            indexes.clone(),
            meter,
        );
        drop(source);
        self.leaves[from].remove(indexes, meter);
    }
}

fn long_bytes(member: &[u8]) -> usize {
    allocation_bytes(ARC_BYTES + member.len())
}
