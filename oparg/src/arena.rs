//! Each live context has an arena to itself, from a free list of its thread.
//!
//! An arena starts with a fixed block, in which the compiler can work out most offsets. What does
//! not fit there spills to a `Bump`.

use std::alloc::Layout;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use bumpalo::Bump;

use crate::Group;

const BLOCK_BYTES: usize = 2048;

#[repr(C, align(16))]
struct Node {
    block: [MaybeUninit<u8>; BLOCK_BYTES],
    next: Option<NonNull<Node>>,
    /// Whether returning the node takes more than linking it.
    dirty: bool,
    extras: Extras,
}

#[derive(Default)]
struct Extras {
    spill: Bump,
    /// The group of each argument that was added one at a time, in order.
    pushed: Vec<Group>,
}

/// Frees the list when the thread ends. It is apart from the list, whose uses then need no check of its state.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        while let Some(node) = FREE.get() {
            // SAFETY: the list owns its nodes, and each came from a `Box`.
            FREE.set(unsafe { Box::from_raw(node.as_ptr()) }.next);
        }
    }
}

thread_local! {
    static FREE: Cell<Option<NonNull<Node>>> = const { Cell::new(None) };
    static SWEEPER: Sweeper = const { Sweeper };
}

fn has_sweeper() -> bool {
    SWEEPER.try_with(|_| ()).is_ok()
}

/// Owns a node through a pointer, so that moving it leaves references into the node valid.
pub(crate) struct Arena(NonNull<Node>);

impl Arena {
    #[inline(always)]
    pub(crate) fn take() -> Self {
        let node = FREE.get().unwrap_or_else(new_node);
        // SAFETY: the node is the list's first, or a new one.
        FREE.set(unsafe { (*node.as_ptr()).next });
        Self(node)
    }

    /// All of its memory.
    ///
    /// # Safety
    /// It is called at most once, and nothing from the result is used after the arena is dropped.
    #[inline(always)]
    pub(crate) unsafe fn space<'a>(&self) -> Space<'a> {
        Space { node: self.0, used: Cell::new(0), lifetime: PhantomData }
    }

    /// Memory that lasts until the arena is dropped, apart from all that it gave before.
    pub(crate) fn spill(&mut self, layout: Layout) -> NonNull<u8> {
        // SAFETY: this arena owns the node.
        unsafe { spill(self.0, layout) }
    }

    #[inline]
    pub(crate) fn pushed(&self) -> &[Group] {
        // SAFETY: this arena owns the node.
        unsafe { &(*self.0.as_ptr()).extras.pushed }
    }

    #[inline]
    pub(crate) fn note_push(&mut self, group: Group) {
        // SAFETY: this arena owns the node, and borrows of its block do not cover these fields.
        unsafe {
            (*self.0.as_ptr()).dirty = true;
            (*self.0.as_ptr()).extras.pushed.push(group);
        }
    }
}

impl Drop for Arena {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this arena owns the node, and nothing borrowed from it is used again.
        unsafe {
            if (*self.0.as_ptr()).dirty {
                return clean_and_return(self.0);
            }
            (*self.0.as_ptr()).next = FREE.replace(Some(self.0));
        }
    }
}

#[cold]
fn new_node() -> NonNull<Node> {
    let node = Node { block: [MaybeUninit::uninit(); _], next: None, dirty: !has_sweeper(), extras: Extras::default() };
    NonNull::from(Box::leak(Box::new(node)))
}

/// # Safety
/// The caller owns the node, and gives it up.
#[cold]
unsafe fn clean_and_return(node: NonNull<Node>) {
    // SAFETY: every node came from a `Box`.
    let mut node = unsafe { Box::from_raw(node.as_ptr()) };
    if has_sweeper() {
        node.extras.spill.reset();
        node.extras.pushed.clear();
        (node.dirty, node.next) = (false, FREE.get());
        FREE.set(Some(Box::leak(node).into()));
    }
}

/// # Safety
/// The node belongs to a live arena of this thread.
#[cold]
unsafe fn spill(node: NonNull<Node>, layout: Layout) -> NonNull<u8> {
    // SAFETY: borrows of the node's block do not cover these fields.
    unsafe {
        (*node.as_ptr()).dirty = true;
        (*node.as_ptr()).extras.spill.alloc_layout(layout)
    }
}

/// Hands out an arena's memory while a context is made.
pub struct Space<'a> {
    node: NonNull<Node>,
    used: Cell<usize>,
    lifetime: PhantomData<&'a ()>,
}

impl<'a> Space<'a> {
    /// Room for as many values as an existing slice has, or as a context has entries.
    #[inline(always)]
    pub(crate) fn allocate<T>(&self, len: usize) -> &'a mut [MaybeUninit<T>] {
        const { assert!(align_of::<T>() <= align_of::<Node>()) };
        let (start, bytes) = (self.used.get().next_multiple_of(align_of::<T>()), len * size_of::<T>());
        // SAFETY: the arena outlives `'a`. The block is the node's first field, no part of it is
        // handed out twice, and `start` is aligned. The length bounds `bytes` as a layout needs.
        unsafe {
            let memory = if start + bytes <= BLOCK_BYTES {
                self.used.set(start + bytes);
                self.node.cast::<u8>().add(start)
            } else {
                spill(self.node, Layout::from_size_align_unchecked(bytes, align_of::<T>()))
            };
            std::slice::from_raw_parts_mut(memory.cast().as_ptr(), len)
        }
    }

    #[inline(always)]
    pub(crate) fn copy<T: Copy>(&self, values: &[T]) -> &'a [T] {
        self.allocate(values.len()).write_copy_of_slice(values)
    }
}
