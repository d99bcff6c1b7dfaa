//! The launches of a kernel that applies what it has summed. It takes two where several blocks share a sum.

pub(super) const HEADER: (&str, &str) = ("stage.h", SOURCE);

crate::support::shared_enum! {
    SOURCE =
    /// What one launch does.
    pub(super) enum Stage { OnlySum, MergeAndApply, SumAndApply, OnlyApply, }
}
