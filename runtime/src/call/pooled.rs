//! Reusing the buffers of bindings, so that a warm call allocates nothing.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use crate::plan::bindings::Bindings;

/// How many executors a thread can hold at once before a new one allocates.
const MAX_SPARE: usize = 1024;

/// Bindings, and the next in the list while they are spare.
#[derive(Default)]
struct Node {
    bindings: Bindings,
    /// The bits of the streams that every slot's storage is known to have.
    stamps: u64,
    next: Link,
}

/// Only the [`Sweeper`] frees a list.
type Link = Option<ManuallyDrop<Box<Node>>>;

struct Spare {
    first: Cell<Link>,
    /// How many more it may take. That is none until the thread has a sweeper, and none after the sweep.
    room: Cell<usize>,
}

/// Frees the list when the thread ends. It is apart from the list, whose uses then need no check of its state.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        SPARE.with(|spare| {
            while spare.pop().is_some() {}
            spare.room.set(0);
        });
    }
}

thread_local! {
    static SPARE: Spare = const { Spare { first: Cell::new(None), room: Cell::new(0) } };
    static SWEEPER: Sweeper = {
        SPARE.with(|spare| spare.room.set(MAX_SPARE));
        Sweeper
    };
}

impl Spare {
    #[inline(always)]
    fn pop(&self) -> Option<Box<Node>> {
        let mut first = ManuallyDrop::into_inner(self.first.take()?);
        self.first.set(first.next.take());
        self.room.set(self.room.get() + 1);
        Some(first)
    }

    #[inline(always)]
    fn push(&self, mut node: Box<Node>) {
        let Some(room) = self.room.get().checked_sub(1) else { return free(node) };
        self.room.set(room);
        node.next = self.first.take();
        self.first.set(Some(ManuallyDrop::new(node)));
    }
}

#[cold]
fn new_node() -> Box<Node> {
    // A thread that is ending gets no sweeper, and so keeps nothing.
    let _ = SWEEPER.try_with(|_| ());
    Box::default()
}

#[cold]
fn free(node: Box<Node>) {
    drop(node);
}

/// Bindings whose buffers go back to the thread for the next call.
pub(crate) struct Pooled(ManuallyDrop<Box<Node>>);

impl Pooled {
    /// Empty ones.
    #[inline(always)]
    pub(super) fn take() -> Self {
        Self(ManuallyDrop::new(SPARE.try_with(Spare::pop).ok().flatten().unwrap_or_else(new_node)))
    }

    /// Says that every slot has a storage with these bits, which it never loses. Any change to the bindings undoes this.
    #[inline(always)]
    pub(super) fn note_stamps(&mut self, stamps: u64) {
        self.0.stamps = stamps;
    }

    /// As [`Bindings::stamp`]. Most calls find all their memory stamped by earlier ones.
    #[inline(always)]
    pub(crate) fn stamp(&self, stream: u64) -> bool {
        self.0.stamps & stream != 0 || self.0.bindings.stamp(stream)
    }
}

impl Deref for Pooled {
    type Target = Bindings;

    #[inline]
    fn deref(&self) -> &Bindings {
        &self.0.bindings
    }
}

impl DerefMut for Pooled {
    #[inline]
    fn deref_mut(&mut self) -> &mut Bindings {
        self.0.stamps = 0;
        &mut self.0.bindings
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut node = unsafe { ManuallyDrop::take(&mut self.0) };
        node.bindings.clear();
        // It has no destructor, so this cannot fail. Unlike `with`, it is always inlined.
        let _ = SPARE.try_with(|spare| spare.push(node));
    }
}
