//! Each live context has an arena to itself, from a free list of its thread.

use std::cell::Cell;
use std::ptr::NonNull;

use bumpalo::Bump;

use crate::Group;

#[derive(Default)]
struct Node {
    bump: Bump,
    pushed: Vec<Group>,
    next: Option<NonNull<Node>>,
}

struct FreeList(Cell<Option<NonNull<Node>>>);

impl Drop for FreeList {
    fn drop(&mut self) {
        while let Some(node) = self.0.get() {
            // SAFETY: the list owns its nodes, and each came from a `Box`.
            self.0.set(unsafe { Box::from_raw(node.as_ptr()) }.next);
        }
    }
}

thread_local! {
    static FREE: FreeList = const { FreeList(Cell::new(None)) };
}

/// Owns a node through a pointer, so that moving it leaves references into the node valid.
pub(crate) struct Arena(NonNull<Node>);

impl Arena {
    #[inline(always)]
    pub(crate) fn take() -> Self {
        let reused = FREE.try_with(|free| {
            let node = free.0.get()?;
            // SAFETY: the list owns its nodes.
            free.0.set(unsafe { node.as_ref() }.next);
            Some(node)
        });
        Self(reused.ok().flatten().unwrap_or_else(new_node))
    }

    /// # Safety
    /// Nothing from the result may be used after this arena is dropped, and the result itself not
    /// after [`Arena::pushed_mut`].
    #[inline(always)]
    pub(crate) unsafe fn bump<'a>(&self) -> &'a Bump {
        // SAFETY: this arena owns the node; the caller bounds the lifetime.
        unsafe { &self.0.as_ref().bump }
    }

    /// The group of each argument that was added one at a time, in order.
    pub(crate) fn pushed(&self) -> &[Group] {
        // SAFETY: this arena owns the node.
        unsafe { &self.0.as_ref().pushed }
    }

    pub(crate) fn pushed_mut(&mut self) -> &mut Vec<Group> {
        // SAFETY: this arena owns the node.
        unsafe { &mut self.0.as_mut().pushed }
    }
}

#[cold]
fn new_node() -> NonNull<Node> {
    NonNull::from(Box::leak(Box::default()))
}

#[cold]
unsafe fn free_node(node: NonNull<Node>) {
    // SAFETY: the caller owns the node, which came from a `Box`.
    drop(unsafe { Box::from_raw(node.as_ptr()) });
}

impl Drop for Arena {
    #[inline(always)]
    fn drop(&mut self) {
        let pointer = self.0;
        // SAFETY: this arena owns the node, and nothing borrowed from it is used again.
        let node = unsafe { self.0.as_mut() };
        node.bump.reset();
        node.pushed.clear();
        if FREE.try_with(|free| node.next = free.0.replace(Some(pointer))).is_err() {
            // SAFETY: the thread is ending and its list is gone, so the node is still ours.
            unsafe { free_node(pointer) };
        }
    }
}
