use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::hint::black_box;

use oparg_core::Group::{Attr, Input};
use oparg_core::{OpArg, OpArgContext, TensorList, op_attr, op_input, op_output};

use crate::tensors;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(rounds: usize, work: impl Fn()) -> usize {
    let before = ALLOCATIONS.get();
    (0..rounds).for_each(|_| work());
    ALLOCATIONS.get() - before
}

#[test]
fn a_million_contexts_use_no_more_memory_than_one() {
    let [a, out] = tensors();
    let pack = || drop(black_box(OpArgContext::new((op_input!(a), op_output!(out), op_attr!([1, 2])))));
    let on_a_new_thread =
        |rounds| std::thread::scope(|scope| scope.spawn(|| allocations(rounds, pack)).join().unwrap());
    let once = on_a_new_thread(1);
    assert!(once > 0);
    assert_eq!(on_a_new_thread(1_000_000), once);
}

#[test]
fn nested_and_pushed_contexts_stop_allocating() {
    let work = || {
        let mut outer = OpArgContext::default();
        (0..40).for_each(|_| outer.push(Attr, OpArg::new(&1)).unwrap());
        black_box((&outer, OpArgContext::new(op_attr!([0u8; 3000]))));
    };
    assert!(allocations(8, work) > 0);
    assert_eq!(allocations(1000, work), 0);
}

#[test]
fn a_context_keeps_what_its_temporaries_owned() {
    let [a] = tensors();
    let context = OpArgContext::new((op_attr!("abc".repeat(2), vec![7i64; 4]), op_input!(vec![&a; 4])));
    // These take the blocks that the temporaries had.
    black_box(("xyz".repeat(2), vec![0i64; 4], vec![1usize; 4]));
    assert_eq!(context.get(Attr, 0), Ok("abcabc"));
    assert_eq!(context.get(Attr, 1), Ok(vec![7i64; 4]));
    assert!(context.get::<TensorList>(Input, 0).unwrap().iter().all(|tensor| std::ptr::eq(tensor.unwrap(), &a)));
}

#[test]
fn contexts_nest_and_may_be_dropped_in_any_order() {
    let make = |id: usize| (id, OpArgContext::new(op_attr!(id.to_string(), vec![id; id % 200])));
    let mut live: Vec<_> = (0..20).map(make).collect();
    for id in 20..400 {
        drop(live.swap_remove(id * 7 % 20));
        live.push(make(id));
        for (id, context) in &live {
            assert_eq!(context.get(Attr, 0), Ok(id.to_string().as_str()));
            assert_eq!(context.get(Attr, 1), Ok(vec![*id; id % 200]));
        }
    }
}

#[test]
fn entries_are_aligned_after_a_string_of_odd_length() {
    let is_aligned = |context: &OpArgContext<'_>| context.group(Attr).as_ptr().is_aligned();
    let mut odd = OpArgContext::new(op_attr!(String::from("odd")));
    assert!(is_aligned(&OpArgContext::new(op_attr!(1.0))));
    odd.push(Attr, OpArg::new(&1.0)).unwrap();
    assert!(is_aligned(&odd));
    drop(odd);
    assert!(is_aligned(&OpArgContext::new(op_attr!(1.0))));
}

#[test]
fn a_context_works_while_its_thread_ends() {
    struct PacksWhenDropped(OpArgContext<'static>);
    impl Drop for PacksWhenDropped {
        fn drop(&mut self) {
            assert_eq!(OpArgContext::new(op_attr!(String::from("late"))).get(Attr, 0), Ok("late"));
            assert_eq!(self.0.get(Attr, 0), Ok("early"));
        }
    }
    thread_local! {
        static HELD: RefCell<Option<PacksWhenDropped>> = const { RefCell::new(None) };
    }
    // Used before the arena's own thread-local, this one is destroyed after it.
    let hold =
        || HELD.with_borrow_mut(|held| *held = Some(PacksWhenDropped(OpArgContext::new(op_attr!("early".to_owned())))));
    std::thread::spawn(hold).join().unwrap();
}

#[test]
fn data_of_any_size_stays_apart_and_aligned_where_the_arena_grows() {
    let [a] = tensors();
    for len in 0..4200 {
        let (text, list) = ("x".repeat(len), vec![&a; 3]);
        let context = OpArgContext::new(op_attr!(text, list, String::from("end")));
        assert_eq!((context.get(Attr, 0), context.get(Attr, 2)), (Ok(text.as_str()), Ok("end")));
        assert!(context.get::<TensorList>(Attr, 1).unwrap().iter().all(|tensor| std::ptr::eq(tensor.unwrap(), &a)));
    }
}
