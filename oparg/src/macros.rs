/// Nests arguments eight to a tuple, which keeps long lists within the compiler's recursion limit.
#[doc(hidden)]
#[macro_export]
macro_rules! __op_items {
    ($a:expr, $b:expr, $c:expr, $d:expr, $e:expr, $f:expr, $g:expr, $h:expr, $($rest:expr),+) => {
        ($crate::__op_items!($a, $b, $c, $d, $e, $f, $g, $h), $crate::__op_items!($($rest),+))
    };
    ($($value:expr),*) => {
        ($($crate::internal::Item::<_, { $crate::internal::is_bare_none(::core::stringify!($value)) }> { value: &$value },)*)
    };
}

/// What an op or kernel reads: tensors, tensor lists and scalars.
///
/// Their addresses and values may change from call to call without a new plan.
#[macro_export]
macro_rules! op_input {
    ($($value:expr),* $(,)?) => {
        $crate::internal::Packed { group: $crate::internal::marker::Input, items: $crate::__op_items!($($value),*) }
    };
}

/// What an op or kernel writes: tensors and tensor lists.
#[macro_export]
macro_rules! op_output {
    ($($value:expr),* $(,)?) => {
        $crate::internal::Packed { group: $crate::internal::marker::Output, items: $crate::__op_items!($($value),*) }
    };
}

/// Values of any kind that a plan is specialised for.
#[macro_export]
macro_rules! op_attr {
    ($($value:expr),* $(,)?) => {
        $crate::internal::Packed { group: $crate::internal::marker::Attr, items: $crate::__op_items!($($value),*) }
    };
}

/// A kernel's scratch tensors, and [`Zeroed`](crate::Zeroed) lists of tensors to clear before its launch.
#[macro_export]
macro_rules! op_workspace {
    ($($value:expr),* $(,)?) => {
        $crate::internal::Packed { group: $crate::internal::marker::Workspace, items: $crate::__op_items!($($value),*) }
    };
}

/// An `i64` tensor that receives a data-dependent shape, then the index of the output it describes.
#[macro_export]
macro_rules! op_outshape {
    ($($value:expr),* $(,)?) => {
        $crate::internal::Packed { group: $crate::internal::marker::OutShape, items: $crate::__op_items!($($value),*) }
    };
}

/// An [`ImplMode`](crate::ImplMode), a [`MemoryFormat`](crate::MemoryFormat), or both.
#[macro_export]
macro_rules! op_option {
    ($($value:expr),* $(,)?) => {
        $crate::internal::Packed { group: $crate::internal::marker::Option, items: $crate::__op_items!($($value),*) }
    };
}

/// Outputs to fill with zeros before a launch. They are not kernel parameters.
#[macro_export]
macro_rules! op_memset {
    ($($value:expr),* $(,)?) => {
        $crate::internal::Packed { group: $crate::internal::marker::Memset, items: $crate::__op_items!($($value),*) }
    };
}
