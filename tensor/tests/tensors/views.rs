//! Chains of random views, against a model that lists the place of every element.

use std::collections::HashSet;

use oparg_tensor::{DataType, Geometry, Result, Tensor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Every index of an array, in row-major order.
fn indices(dims: &[usize]) -> Vec<Vec<usize>> {
    dims.iter().fold(vec![vec![]], |all, &dim| {
        all.iter().flat_map(|index| (0..dim).map(move |last| [index, &[last][..]].concat())).collect()
    })
}

fn dot(a: &[usize], b: &[usize]) -> usize {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The offset in bits of each element, in logical order.
#[derive(Clone, Debug, PartialEq)]
struct Model {
    dims: Vec<usize>,
    places: Vec<usize>,
}

impl Model {
    fn of(tensor: &Tensor) -> Self {
        let place =
            |index: &Vec<usize>| (tensor.storage_offset() + dot(index, tensor.strides())) * tensor.dtype().bits();
        Self { dims: tensor.dims().to_vec(), places: indices(tensor.dims()).iter().map(place).collect() }
    }

    /// The view whose element at each index is this one's at `source(index)`.
    fn gather(&self, dims: Vec<usize>, source: impl Fn(Vec<usize>) -> Vec<usize>) -> Self {
        let flat = |index: Vec<usize>| index.iter().zip(&self.dims).fold(0, |flat, (at, dim)| flat * dim + at);
        Self { places: indices(&dims).into_iter().map(|index| self.places[flat(source(index))]).collect(), dims }
    }

    /// Whether some strides give these places.
    fn is_strided(&self) -> bool {
        let step = |axis: usize| match self.dims[axis] {
            1 => Some(0),
            _ => self.places[self.dims[axis + 1..].iter().product::<usize>()].checked_sub(self.places[0]),
        };
        self.places.is_empty()
            || (0..self.dims.len()).map(step).collect::<Option<Vec<_>>>().is_some_and(|strides| {
                indices(&self.dims)
                    .iter()
                    .zip(&self.places)
                    .all(|(at, &place)| self.places[0] + dot(at, &strides) == place)
            })
    }
}

fn edited(mut list: Vec<usize>, edit: impl FnOnce(&mut Vec<usize>)) -> Vec<usize> {
    edit(&mut list);
    list
}

/// Dims of the given product, chosen by `picks`.
fn factors(mut len: usize, picks: &[usize]) -> Vec<usize> {
    let mut dims = Vec::new();
    for pick in picks {
        let divisors: Vec<_> = (1..=len.max(1)).filter(|&divisor| len.is_multiple_of(divisor)).collect();
        dims.push(divisors[pick % divisors.len()]);
        len /= dims[dims.len() - 1];
    }
    edited(dims, |dims| dims.push(len))
}

/// A view chosen by `picks`, and the model of it; `None` where the view must be refused.
fn view(x: &Tensor, [which, a, b, c, d]: [usize; 5]) -> (Result<Tensor>, Option<Model>) {
    let (model, dims, rank) = (Model::of(x), x.dims().to_vec(), x.rank());
    let axis = a % rank.max(1);
    let dim = dims.get(axis).copied().unwrap_or(0);
    match which % 8 {
        0 | 1 if rank > 0 => {
            let (start, step) = (b % dim.max(1), 1 + which % 2 * (d % 3));
            let end = dim - c % (dim - start + 1) / 2 * (c % 2);
            let kept: Vec<_> = (start..end).step_by(step).collect();
            let model = model
                .gather(edited(dims, |dims| dims[axis] = kept.len()), |at| edited(at, |at| at[axis] = kept[at[axis]]));
            (if step == 1 { x.narrow(axis, start, end - start) } else { x.slice(axis, start..end, step) }, Some(model))
        }
        2 if dim > 0 => {
            let dims = edited(dims, |dims| _ = dims.remove(axis));
            (x.select(axis, b % dim), Some(model.gather(dims, |at| edited(at, |at| at.insert(axis, b % dim)))))
        }
        3 => {
            let mut order: Vec<_> = (0..rank).collect();
            order.sort_by_key(|&axis| [a, b, c, d][axis % 4]);
            let source = |at: Vec<usize>| edited(at.clone(), |old| (0..rank).for_each(|new| old[order[new]] = at[new]));
            (x.permute(&order), Some(model.gather(order.iter().map(|&axis| dims[axis]).collect(), source)))
        }
        4 if rank > 0 => {
            let swap = |list| edited(list, |list| list.swap(axis, b % rank));
            (x.transpose(axis, b % rank), Some(model.gather(swap(dims), swap)))
        }
        5 if rank < 5 && x.len() < 100 => {
            let wide: Vec<_> =
                [1 + b % 2].into_iter().chain(dims.iter().map(|&dim| if dim == 1 { 1 + c % 2 } else { dim })).collect();
            let source = |at: Vec<usize>| at[1..].iter().zip(&dims).map(|(at, dim)| at % dim).collect();
            (x.broadcast_to(&wide), Some(model.gather(wide, source)))
        }
        6 if rank < 5 => {
            let dims = edited(dims, |dims| dims.insert(b % (rank + 1), 1));
            (x.unsqueeze(b % (rank + 1)), Some(Model { dims, ..model }))
        }
        _ => {
            let dims = factors(x.len(), &[b, c, d][..a % 4]);
            (x.reshape(&dims), Some(Model { dims, ..model }).filter(Model::is_strided))
        }
    }
}

fn assert_describes(x: &Tensor, model: &Model) {
    assert_eq!(&Model::of(x), model, "{x:?}");
    let (places, bits) = (&model.places, x.dtype().bits());
    let span = places.iter().max().map_or(0, |last| (last - places[0]) / bits + 1);
    let overlaps = places.iter().collect::<HashSet<_>>().len() < places.len();
    assert_eq!((x.len(), x.span()), (places.len(), span), "{x:?}");
    assert_eq!(x.is_contiguous(), places.windows(2).all(|pair| pair[1] == pair[0] + bits), "{x:?}");
    assert_eq!(x.is_dense(), !overlaps && span == places.len(), "{x:?}");
    assert!(x.may_overlap_itself() || !overlaps, "{x:?}");
}

fn contiguous() -> impl Strategy<Value = Tensor> {
    vec(prop_oneof![20 => 1..7usize, 1 => Just(0)], 0..4)
        .prop_map(|dims| Tensor::without_storage(Geometry::contiguous(DataType::F32, &dims).unwrap()))
}

fn strided(dtype: DataType, axes: Vec<(usize, usize)>) -> Tensor {
    let (dims, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
    Tensor::without_storage(Geometry::strided(dtype, &dims, &strides).unwrap())
}

/// Every bit of every element, in logical order.
fn bits(x: &Tensor) -> Vec<usize> {
    Model::of(x).places.into_iter().flat_map(|place| place..place + x.dtype().bits()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn views_name_the_right_elements(mut x in contiguous(), steps in vec(prop::array::uniform5(0..840usize), 1..7)) {
        for picks in steps {
            match view(&x, picks) {
                (Ok(view), Some(model)) => {
                    assert_describes(&view, &model);
                    x = view;
                }
                (Err(_), None) => {}
                (view, model) => panic!("{x:?} gave {view:?}, not {model:?}"),
            }
        }
    }

    #[test]
    fn any_strides_are_described_truly(axes in vec((0..5usize, 0..13usize), 0..5)) {
        let x = strided(DataType::U8, axes);
        assert_describes(&x, &Model::of(&x));
    }

    #[test]
    fn blocks_cut_from_a_permuted_tensor_never_count_as_overlapping(x in contiguous(), picks in any::<[u8; 4]>()) {
        let [a, b, c, d] = picks.map(usize::from);
        let mut x = view(&x, [3, a, b, c, d]).0.unwrap();
        for (axis, cut) in (0..x.rank()).zip([a, b, c]) {
            x = x.narrow(axis, 0, x.dims()[axis].div_ceil(1 + cut % 3)).unwrap();
        }
        assert!(!x.may_overlap_itself(), "{x:?}");
    }

    #[test]
    fn reinterpreting_keeps_every_bit_in_its_place(
        from in prop::sample::select(DataType::ALL),
        to in prop::sample::select(DataType::ALL),
        outer in vec((1..4usize, 0..20usize), 0..3),
        row in (1..17usize, prop_oneof![5 => Just(1usize), 1 => 0..3usize]),
    ) {
        let x = strided(from, [&outer[..], &[row]].concat());
        let is_whole = |count: usize| (count * from.bits()).is_multiple_of(to.bits());
        let rows_start_whole = outer.iter().all(|&(dim, stride)| dim == 1 || is_whole(stride));
        let is_possible = from.bits() == to.bits() || (row.0 == 1 || row.1 == 1) && is_whole(row.0) && rows_start_whole;
        let view = x.reinterpret(to);
        assert_eq!(view.is_ok(), is_possible, "{x:?} gave {view:?}");
        if let Ok(view) = view {
            assert_eq!((view.dtype(), &view.dims()[..outer.len()]), (to, &x.dims()[..outer.len()]));
            assert_eq!(bits(&view), bits(&x));
        }
    }
}
