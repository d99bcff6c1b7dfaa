//! What the macros expand to, and how it is written into a context.
//!
//! The place of every entry follows from the types alone, so packing is a run of stores.

use std::mem::MaybeUninit;

use oparg_tensor::Tensor;

use crate::arena::Space;
use crate::arg::Value;
use crate::group::{GROUPS, GroupMarker, Holds};
use crate::value::Keep;
use crate::{Group, Kind, OpArg, OpArgContext};

/// One argument of a macro. A struct literal, unlike a call, keeps temporaries alive under `let`.
pub struct Item<'r, T: ?Sized, const BARE_NONE: bool> {
    /// The argument.
    pub value: &'r T,
}

impl<T: ?Sized, const BARE_NONE: bool> Clone for Item<'_, T, BARE_NONE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized, const BARE_NONE: bool> Copy for Item<'_, T, BARE_NONE> {}

/// Whether a macro argument is spelled `None`, and so has no type of its own.
pub const fn is_bare_none(source: &str) -> bool {
    matches!(source.as_bytes(), b"None")
}

/// One use of a macro.
#[derive(Clone, Copy)]
pub struct Packed<G, I> {
    /// Which macro.
    pub group: G,
    /// Its arguments, as nested tuples of [`Item`].
    pub items: I,
}

/// The arguments of one macro.
pub trait Items<'a, G> {
    const LEN: usize;
    /// Initialises all of `entries`, whose length is `LEN`.
    fn write(&self, entries: &mut [MaybeUninit<OpArg<'a>>], arena: &Space<'a>);
}

impl<'r, 'a, G: Holds<T::Kind, T>, T: Keep<'r, 'a> + ?Sized> Items<'a, G> for Item<'r, T, false> {
    const LEN: usize = 1;
    #[inline(always)]
    fn write(&self, entries: &mut [MaybeUninit<OpArg<'a>>], arena: &Space<'a>) {
        entries[0].write(OpArg(self.value.keep(arena)));
    }
}

// The only impl for `true`, which is how inference learns the type of a bare `None`.
impl<'a, G: Holds<crate::arg::kind::Tensor, Option<Tensor>>> Items<'a, G> for Item<'_, Option<&Tensor>, true> {
    const LEN: usize = 1;
    #[inline(always)]
    fn write(&self, entries: &mut [MaybeUninit<OpArg<'a>>], _: &Space<'a>) {
        entries[0].write(OpArg(Value::Absent(Kind::Tensor)));
    }
}

const MAX_MACRO_CALLS: usize = 32;

/// How many arguments each group gets, and the order they were written in.
#[derive(Clone, Copy)]
pub struct Shape {
    /// Where each group starts among the entries; the last is their number.
    pub(crate) starts: [u32; GROUPS + 1],
    macro_calls: [(Group, u32); MAX_MACRO_CALLS],
    macro_call_count: usize,
}

impl Shape {
    const EMPTY: Self =
        Self { starts: [0; GROUPS + 1], macro_calls: [(Group::Input, 0); MAX_MACRO_CALLS], macro_call_count: 0 };

    const fn with(mut self, group: Group, len: u32) -> Self {
        assert!(self.macro_call_count < MAX_MACRO_CALLS, "a context can be made from at most 32 macro calls");
        self.macro_calls[self.macro_call_count] = (group, len);
        self.macro_call_count += 1;
        let mut later = group as usize + 1;
        while later <= GROUPS {
            self.starts[later] += len;
            later += 1;
        }
        self
    }

    const fn then(mut self, other: &Self) -> Self {
        let mut index = 0;
        while index < other.macro_call_count {
            self = self.with(other.macro_calls[index].0, other.macro_calls[index].1);
            index += 1;
        }
        self
    }

    /// The group of each macro and the number of its arguments, as written.
    #[inline]
    pub(crate) fn macro_calls(&self) -> &[(Group, u32)] {
        &self.macro_calls[..self.macro_call_count]
    }
}

/// The result of one of the `op_*!` macros, or a tuple of such. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a group of op arguments",
    note = "wrap values in `op_input!`, `op_output!`, `op_attr!` or their like, and several groups in a tuple"
)]
pub trait Groups<'a>: WriteGroups<'a> {}

impl<'a, G: GroupMarker, I: Items<'a, G>> Groups<'a> for Packed<G, I> {}

pub trait WriteGroups<'a> {
    const SHAPE: Shape;
    /// Writes each argument at its group's cursor, and moves the cursor on.
    fn write_groups(&self, entries: &mut [MaybeUninit<OpArg<'a>>], cursors: &mut [u32; GROUPS + 1], arena: &Space<'a>);
}

impl<'a, G: GroupMarker, I: Items<'a, G>> WriteGroups<'a> for Packed<G, I> {
    const SHAPE: Shape = Shape::EMPTY.with(G::GROUP, I::LEN as u32);
    #[inline(always)]
    fn write_groups(&self, entries: &mut [MaybeUninit<OpArg<'a>>], cursors: &mut [u32; GROUPS + 1], arena: &Space<'a>) {
        let cursor = &mut cursors[G::GROUP as usize];
        self.items.write(&mut entries[*cursor as usize..][..I::LEN], arena);
        *cursor += I::LEN as u32;
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($part:ident)*) => {
        #[allow(non_snake_case, unused)]
        impl<'a, Marker, $($part: Items<'a, Marker>),*> Items<'a, Marker> for ($($part,)*) {
            const LEN: usize = 0 $(+ $part::LEN)*;
            #[inline(always)]
            fn write(&self, entries: &mut [MaybeUninit<OpArg<'a>>], arena: &Space<'a>) {
                let ($($part,)*) = self;
                $(
                    let (own, entries) = entries.split_at_mut($part::LEN);
                    $part.write(own, arena);
                )*
            }
        }

        impl<'a, $($part: Groups<'a>),*> Groups<'a> for ($($part,)*) {}

        #[allow(non_snake_case, unused)]
        impl<'a, $($part: Groups<'a>),*> WriteGroups<'a> for ($($part,)*) {
            const SHAPE: Shape = Shape::EMPTY $(.then(&$part::SHAPE))*;
            #[inline(always)]
            fn write_groups(&self, entries: &mut [MaybeUninit<OpArg<'a>>], cursors: &mut [u32; GROUPS + 1], arena: &Space<'a>) {
                let ($($part,)*) = self;
                $($part.write_groups(entries, cursors, arena);)*
            }
        }
    };
}

tuples!(A B C D E F G H I J K L);

/// The arguments of a call: [`Groups`], or a reference to a context. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of op arguments",
    note = "pass a tuple of `op_input!`, `op_output!`, `op_attr!` and their like, or a `&OpArgContext`"
)]
pub trait Arguments<'a>: sealed::Sealed<'a> {
    /// Calls `consume` with the arguments as a context.
    fn with_context<R>(self, consume: impl FnOnce(&OpArgContext<'a>) -> R) -> R;
}

mod sealed {
    pub trait Sealed<'a> {}
    impl<'a, G: super::Groups<'a>> Sealed<'a> for G {}
    impl<'a> Sealed<'a> for &super::OpArgContext<'a> {}
}

impl<'a, G: Groups<'a>> Arguments<'a> for G {
    #[inline(always)]
    fn with_context<R>(self, consume: impl FnOnce(&OpArgContext<'a>) -> R) -> R {
        consume(&OpArgContext::new(self))
    }
}

impl<'a> Arguments<'a> for &OpArgContext<'a> {
    #[inline(always)]
    fn with_context<R>(self, consume: impl FnOnce(&OpArgContext<'a>) -> R) -> R {
        consume(self)
    }
}
