use std::alloc::Layout;
use std::fmt;
use std::ptr::NonNull;

use oparg_tensor::{Error, ErrorKind, Result};

use crate::arena::Arena;
use crate::group::GROUPS;
use crate::pack::Shape;
use crate::{FromArg, Group, Groups, Kind, OpArg};

/// The arguments of one call, by group.
///
/// It borrows tensors, and keeps everything else in an arena that the next context reuses.
pub struct OpArgContext<'a> {
    /// In the arena, sorted by group. Some point into the arena too, so none is lent for `'a`.
    entries: NonNull<OpArg<'a>>,
    capacity: usize,
    starts: [u32; GROUPS + 1],
    shape: &'static Shape,
    arena: Arena,
}

impl<'a> OpArgContext<'a> {
    /// Packs one group or a tuple of groups, in any order. A group given twice is joined.
    #[inline(always)]
    pub fn new<G: Groups<'a>>(groups: G) -> Self {
        let shape = const { &G::SHAPE };
        let (starts, len) = const { (G::SHAPE.starts, G::SHAPE.starts[GROUPS] as usize) };
        let arena = Arena::take();
        // SAFETY: only the entries point into the arena, and they are lent for no longer than `self`.
        let space = unsafe { arena.space() };
        // An empty context is made to be pushed to.
        let capacity = if len == 0 { 32 } else { len };
        let entries = space.allocate(capacity);
        groups.write_groups(entries, &mut { starts }, &space);
        Self { entries: NonNull::from(entries).cast(), capacity, starts, shape, arena }
    }

    /// Adds one argument to the end of its group, if the group can hold its kind.
    #[inline]
    pub fn push(&mut self, group: Group, arg: OpArg<'a>) -> Result<()> {
        if !group.holds(arg.kind()) {
            return Err(refuse_kind(group, arg.kind()));
        }
        let (len, at) = (self.len(), self.starts[group as usize + 1] as usize);
        if len == self.capacity {
            self.grow()?;
        }
        // SAFETY: `at <= len < capacity`, so both ranges are inside the block.
        unsafe {
            let slot = self.entries.add(at);
            if at < len {
                slot.copy_to(slot.add(1), len - at);
            }
            slot.write(arg);
        }
        for (index, start) in self.starts.iter_mut().enumerate() {
            *start += u32::from(index > group as usize);
        }
        self.arena.note_push(group);
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let len = self.len();
        if len == u32::MAX as usize {
            return Err(Error::invalid("a context cannot hold 2^32 arguments"));
        }
        self.capacity = (2 * len).clamp(16, u32::MAX as usize);
        let layout = Layout::array::<OpArg<'_>>(self.capacity).expect("a context has under 2^32 entries");
        let grown = self.arena.spill(layout).cast();
        // SAFETY: the old block holds `len` entries, and the new one is larger and apart from it.
        unsafe { self.entries.copy_to_nonoverlapping(grown, len) };
        self.entries = grown;
        Ok(())
    }

    /// The number of arguments in all groups.
    #[inline]
    pub fn len(&self) -> usize {
        self.starts[GROUPS] as usize
    }

    /// Whether there are no arguments.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the group has any argument.
    #[inline]
    pub fn has(&self, group: Group) -> bool {
        !self.group(group).is_empty()
    }

    /// The arguments of a group, in order. An absent group is empty.
    #[inline]
    pub fn group(&self, group: Group) -> &[OpArg<'_>] {
        let (entries, starts) = entries(self);
        &entries[starts[group as usize] as usize..starts[group as usize + 1] as usize]
    }

    /// One argument as a `T`, with its position in any error.
    pub fn get<'c, T: FromArg<'c>>(&'c self, group: Group, index: usize) -> Result<T> {
        let args = self.group(group);
        let arg = args
            .get(index)
            .ok_or_else(|| Error::invalid(format!("there is no {group} {index}: the group has {}", args.len())))?;
        arg.get().map_err(|error| error.context(format_args!("{group} {index}")))
    }

    /// Every argument with its group, in the order written.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Group, &OpArg<'_>)> {
        let (entries, &(mut cursors)) = entries(self);
        let (mut macro_calls, mut pushed) = (self.shape.macro_calls().iter(), self.arena.pushed().iter());
        let (mut group, mut left) = (Group::Input, 0);
        std::iter::from_fn(move || {
            while left == 0 {
                (group, left) = macro_calls.next().copied().or_else(|| Some((*pushed.next()?, 1)))?;
            }
            left -= 1;
            let cursor = &mut cursors[group as usize];
            *cursor += 1;
            Some((group, &entries[*cursor as usize - 1]))
        })
    }
}

#[cold]
fn refuse_kind(group: Group, kind: Kind) -> Error {
    Error::new(ErrorKind::WrongType, format!("the {group} group cannot hold a value of the kind {kind}"))
}

/// All arguments sorted by group, and where each group starts.
#[inline]
pub fn entries<'c>(context: &'c OpArgContext<'_>) -> (&'c [OpArg<'c>], &'c [u32; GROUPS + 1]) {
    // SAFETY: the first `len` entries are initialised, and the arena lives as long as the context.
    (unsafe { std::slice::from_raw_parts(context.entries.as_ptr(), context.len()) }, &context.starts)
}

impl Default for OpArgContext<'_> {
    /// An empty context, to be built with [`OpArgContext::push`].
    #[inline]
    fn default() -> Self {
        Self::new(())
    }
}

impl fmt::Debug for OpArgContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = Group::ALL.iter().filter(|&&group| self.has(group));
        f.debug_map().entries(groups.map(|&group| (group, self.group(group)))).finish()
    }
}
