//! Convolution and pooling nodes, with random settings.

use oparg::DataType::{self, BF16, F8E4M3, F16, F32, F64, I8, I32};
use oparg::Result;
use oparg::graph::node::{
    ConvMode, ConvolutionBwd, ConvolutionFwd, ConvolutionWrw, PaddingMode, ResampleBwd, ResampleFwd, ResampleMode,
};
use oparg::graph::{GraphAttributes, GraphBuilder, GraphOp, RunOptions, TensorAttributes, Uid};

use crate::common::{Random, assert_refused};
use crate::sliding::{Convolution, Reached, Role, Sliding};
use crate::support::{assert_compiles_for_gpus, assert_outputs, check, graph_devices, random_inputs};

fn signed(list: &[usize]) -> Vec<i64> {
    list.iter().map(|&entry| entry as i64).collect()
}

fn tensor(graph: &mut GraphBuilder, name: &str, dtype: DataType, dims: &[usize], channels_last: bool) -> Uid {
    let tensor = TensorAttributes::new(name, &signed(dims)).with_dtype(dtype);
    let mut strides = tensor.strides.clone();
    if channels_last {
        strides[1] = 1;
        strides[2..].iter_mut().for_each(|stride| *stride *= dims[1] as i64);
    }
    graph.tensor(tensor.with_strides(&strides))
}

/// `dtypes` are those of the two operands, the result and the arithmetic.
fn check_convolution(problem: &Convolution, role: Role, dtypes: [DataType; 4], channels_last: bool) -> Result<()> {
    let mut graph = GraphBuilder::new(GraphAttributes::new().with_compute_dtype(dtypes[3]));
    let mut operands = [("a", dtypes[0]), ("b", dtypes[1])].into_iter();
    let [x, w, y] = [Role::Input, Role::Weight, Role::Output].map(|own| {
        let (name, dtype) = if own == role { ("result", dtypes[2]) } else { operands.next().unwrap() };
        tensor(&mut graph, name, dtype, &problem.dims()[own as usize], channels_last)
    });
    let (window, mode) =
        (&problem.window, if problem.flip { ConvMode::Convolution } else { ConvMode::CrossCorrelation });
    macro_rules! add {
        ($node:expr) => {{
            let node = $node.pre_padding(signed(&window.before)).post_padding(signed(&window.after));
            graph.add(node.stride(signed(&window.stride)).dilation(signed(&window.dilation)).conv_mode(mode))?;
        }};
    }
    match role {
        Role::Output => add!(ConvolutionFwd::new(x, w).y(y)),
        Role::Input => add!(ConvolutionBwd::new(y, w).dx(x)),
        Role::Weight => add!(ConvolutionWrw::new(x, y).dw(w)),
    }
    check(graph.finish()?, |given| vec![("result", problem.result(role, [&given["a"], &given["b"]]))]);
    Ok(())
}

fn random_convolution(random: &mut Random, space: &[usize], [groups, reads, writes]: [usize; 3]) -> Convolution {
    let (window, flip) = (Sliding::random(random, space, 2), random.below(2) == 0);
    Convolution { window, batch: 2, groups, reads, writes, flip }
}

#[test]
fn convolutions_follow_every_setting() -> Result<()> {
    let mut random = Random::new(1);
    for turn in 0..36 {
        let space = [&[9][..], &[6, 5], &[3, 4, 2]][turn / 3 % 3];
        let problem = random_convolution(&mut random, space, [1 + turn % 2, 3, 5]);
        let role = [Role::Output, Role::Input, Role::Weight][turn % 3];
        check_convolution(&problem, role, [F32; 4], turn >= 18)?;
    }
    Ok(())
}

#[test]
fn a_convolution_of_many_channels_is_a_matrix_product() -> Result<()> {
    let problem = random_convolution(&mut Random::new(2), &[4, 5], [1, 8, 12]);
    check_convolution(&problem, Role::Output, [F32; 4], true)
}

#[test]
fn convolutions_take_any_mix_of_dtypes() -> Result<()> {
    let problem = random_convolution(&mut Random::new(3), &[6, 5], [1, 3, 5]);
    let mixes = [[F16, F16, F32, F32], [F32, F8E4M3, F32, F32], [F64, F32, F64, F64], [I8, I8, I32, I32]];
    mixes.into_iter().try_for_each(|dtypes| check_convolution(&problem, Role::Output, dtypes, false))
}

/// Every mode, on `[2, channels, space…]` with the channels last.
fn check_pooling(random: &mut Random, dtype: DataType, channels: usize, space: &[usize]) -> Result<()> {
    let modes = [ResampleMode::MaxPool, ResampleMode::AvgPoolExcludePadding, ResampleMode::AvgPoolIncludePadding];
    for (mode, padding) in modes.into_iter().flat_map(|mode| [(mode, PaddingMode::NegInf), (mode, PaddingMode::Zero)]) {
        let (window, mut graph) = (Sliding::random(random, space, 1), GraphBuilder::new(GraphAttributes::new()));
        let x = tensor(&mut graph, "x", dtype, &window.input_dims(2, channels), true);
        let dims = window.output_dims(2, channels);
        let y = tensor(&mut graph, "y", dtype, &dims, true);
        let index = (mode == ResampleMode::MaxPool).then(|| tensor(&mut graph, "index", I32, &dims, false));
        let node = ResampleFwd::new(mode, x, &signed(&window.taps)).y(y).index(index).stride(signed(&window.stride));
        graph
            .add(node.pre_padding(signed(&window.before)).post_padding(signed(&window.after)).padding_mode(padding))?;
        check(graph.finish()?, |given| {
            if mode != ResampleMode::MaxPool {
                return vec![("y", window.avg_pool(&given["x"], mode == ResampleMode::AvgPoolIncludePadding, None))];
            }
            let (maxima, offsets) = window.max_pool(&given["x"], padding == PaddingMode::Zero, f64::NEG_INFINITY);
            vec![("y", maxima), ("index", offsets)]
        });
    }
    Ok(())
}

#[test]
fn pooling_follows_every_mode() -> Result<()> {
    let mut random = Random::new(4);
    [&[7, 6][..], &[3, 4, 5], &[2, 9]].into_iter().try_for_each(|space| check_pooling(&mut random, BF16, 16, space))
}

#[test]
fn pooling_gradients_follow_every_mode() -> Result<()> {
    let mut random = Random::new(9);
    for mode in [ResampleMode::MaxPool, ResampleMode::AvgPoolExcludePadding, ResampleMode::AvgPoolIncludePadding] {
        let (window, mut graph) = (Sliding::random(&mut random, &[7, 6], 1), GraphBuilder::new(GraphAttributes::new()));
        let dy = tensor(&mut graph, "dy", BF16, &window.output_dims(2, 3), true);
        let dx = tensor(&mut graph, "dx", F32, &window.input_dims(2, 3), false);
        let index =
            (mode == ResampleMode::MaxPool).then(|| tensor(&mut graph, "index", I8, &window.output_dims(2, 3), true));
        let node = ResampleBwd::new(mode, dy, &signed(&window.taps)).dx(dx).index(index).stride(signed(&window.stride));
        graph.add(node.pre_padding(signed(&window.before)).post_padding(signed(&window.after)))?;
        let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;

        let mut inputs = random_inputs(&op, &mut random);
        let x: Vec<_> = (0..6 * 42).map(|_| random.between(-1.0, 1.0)).collect();
        inputs.insert("index".into(), window.max_pool(&x, true, 0.0).1);
        let (windows, mut expected) = (window.windows(), vec![0.0; x.len()]);
        for (at, (dy, taps)) in inputs["dy"].iter().zip(windows.iter().cycle()).enumerate() {
            let inside: Vec<_> =
                taps.iter().filter_map(|&tap| if let Reached::Input(at) = tap { Some(at) } else { None }).collect();
            for &offset in &inside {
                expected[at / windows.len() * 42 + offset] += match mode {
                    ResampleMode::MaxPool => dy * f64::from(inputs["index"][at] == offset as f64),
                    ResampleMode::AvgPoolExcludePadding => dy / inside.len() as f64,
                    _ => dy / taps.len() as f64,
                };
            }
        }
        let expected = [("dx".into(), expected)].into();
        graph_devices().iter().for_each(|device| assert_outputs(&op, device, &inputs, &expected));
    }
    Ok(())
}

#[test]
fn the_maximum_of_nothing_but_padding_is_an_integers_lowest_value() -> Result<()> {
    for (dtype, lowest) in [(I8, -128.0), (I32, -2_147_483_648.0)] {
        let mut graph = GraphBuilder::new(GraphAttributes::new().with_compute_dtype(I32));
        let x = tensor(&mut graph, "x", dtype, &[1, 1, 1, 2], false);
        let y = tensor(&mut graph, "y", dtype, &[1, 1, 1, 4], false);
        let node = ResampleFwd::new(ResampleMode::MaxPool, x, &[1, 1]).y(y).stride(vec![1, 1]);
        graph.add(node.pre_padding(vec![0, 1]).post_padding(vec![0, 1]).padding_mode(PaddingMode::NegInf))?;
        let op = check(graph.finish()?, |given| vec![("y", vec![lowest, given["x"][0], given["x"][1], lowest])]);
        if dtype == I32 {
            assert_compiles_for_gpus(&op);
        }
    }
    Ok(())
}

#[test]
fn a_window_too_large_to_count_is_invalid() {
    let (mut graph, most) = (GraphBuilder::new(GraphAttributes::new()), [i64::from(i32::MAX); 3]);
    let x = graph.input("x", &[1; 5]);
    assert_refused(graph.add(ResampleFwd::new(ResampleMode::MaxPool, x, &most).pre_padding(most)), &["window", "2^63"]);
}
