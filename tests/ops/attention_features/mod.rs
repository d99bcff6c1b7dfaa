//! The attention ops beyond `attention`: modified scores, packed sequences and pages.

/// As `cases!`. These ops compile several kernels for each call, so unless everything is tried or a GPU is there, each
/// shape runs only once, in f32, and the host devices take turns. `try_on_matrix_cores` compiles for GPUs.
macro_rules! sparing_cases {
    ($($name:ident: $case:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn matches_reference() -> Result<()> {
                check_sparingly(&$case, stringify!($name))
            }
        }
    )*};
}

mod extended;
mod faults;
mod paged;
mod varlen;

use oparg::DataType::{self, Bool, F8E4M3, F16, F32, F64, I32, I64, U8};
use oparg::testing::{Array, Data, Layout, Trial};
use oparg::{Device, ErrorKind, Result};
use oparg_testing::internal::{decode, encode, tries_everything};

use crate::attention_reference::{Attention, Changes, dropout_keeps};
use crate::common::{devices, is_emulated, is_gpu, skip_for_missing_tool, with_amd_gpus};
use crate::harness::Case;

/// A shape is the heads, key heads, head size, value size, page size, window and options, and then the queries and keys
/// of each sequence.
type Shapes = &'static [&'static [usize]];

const ALL: usize = usize::MAX;
// Options, which add up.
const CAUSAL: usize = 1;
const SOFTCAP: usize = 2;
const ALIBI: usize = 4;
const SINKS: usize = 8;
const DROPOUT: usize = 16;
const DROPOUT_MASK: usize = 32;
const BLOCKS: usize = 64;
/// Keys and values in fp8, with factors.
const FP8: usize = 128;
/// With `FP8`, the queries too, and weights are rounded. The result is scaled, and has an amax.
const ALL_FP8: usize = 256;
const BIAS: usize = 512;
/// Sequences have equally many queries, and no offsets.
const EVEN: usize = 1024;
const SCORES: usize = SOFTCAP + ALIBI + SINKS;

const CAP: f64 = 1.5;
const SHARE: f32 = 0.25;
const SEED: [u64; 2] = [0x1234_5678_9abc_def0, u32::MAX as u64 - 5];
/// Powers of two, so that the reference can apply them to its inputs.
const FACTORS: [f64; 3] = [0.5, 2.0, 0.25];
const WEIGHT_FACTORS: [f64; 2] = [512.0, 1.0 / 256.0];

/// One call's values, as if each sequence were padded with NaN.
struct Problem {
    sizes: [usize; 8],
    page_size: usize,
    window: Option<usize>,
    options: usize,
    lengths: Vec<[usize; 2]>,
    /// The query, key, value and the result's gradient, with the dtypes that they are rounded to.
    heads: [Array; 4],
    dtypes: [DataType; 4],
    slopes: Option<Data>,
    sinks: Option<Data>,
    block_mask: Option<Data>,
    dropout_mask: Option<Data>,
    bias: Option<Data>,
    /// Those of the query, key and value. Later key heads have later ones of `FACTORS`.
    factors: [Option<Data>; 3],
}

impl Problem {
    fn new(trial: &mut Trial) -> Self {
        let (&[heads, key_heads, size, value_size, page_size, window, options], lengths) =
            trial.shape.split_first_chunk().unwrap();
        let lengths = lengths.as_chunks::<2>().0.to_vec();
        let [queries, keys] = [0, 1].map(|side| lengths.iter().map(|both| both[side]).max().unwrap());
        let (batch, has) = (lengths.len(), |option: usize| options & option != 0);
        let sizes = [batch, heads, key_heads, key_heads, queries, keys, size, value_size];
        let stored = |option| if has(option) { F8E4M3 } else { trial.dtype };
        let dtypes = [stored(ALL_FP8), stored(FP8), stored(FP8), trial.dtype];
        let tensors = [(0, 0), (1, 1), (2, 1), (3, 0)].map(|(tensor, side)| {
            Array::from_fn(&Attention::dims(sizes)[tensor], |at| match at[2] < lengths[at[0]][side] {
                true => round(dtypes[tensor], trial.random.between(-2.0, 2.0)),
                false => f64::NAN,
            })
        });
        let slopes = Array::from_fn(&[batch, heads], |at| 0.02 / (1 + at[0] + at[1]) as f64);
        // The second tile of keys is hidden from the first of queries, and head 1 sees only that.
        let bits =
            Array::from_fn(&[1, heads, queries.div_ceil(128), 1], |at| [[5., 3.], [2., 2.]][at[1] % 2][at[2] % 2]);
        let factors = [(ALL_FP8, 0), (FP8, 1), (FP8, 2)].map(|(option, first)| {
            has(option).then(|| trial.input_from(F32, &Array::from_fn(&[key_heads], |at| FACTORS[(first + at[0]) % 3])))
        });
        Self {
            sizes,
            page_size,
            window: (window != ALL).then_some(window),
            options,
            lengths,
            heads: tensors,
            dtypes,
            slopes: has(ALIBI).then(|| trial.input_from(F32, &slopes)),
            sinks: has(SINKS).then(|| trial.input_of(wide(trial.dtype), &[heads])),
            block_mask: has(BLOCKS).then(|| trial.input_from(U8, &bits)),
            dropout_mask: has(DROPOUT_MASK).then(|| trial.input_of(Bool, &[heads, queries, keys])),
            bias: has(BIAS).then(|| trial.input_of(F32, &[queries, keys])),
            factors,
        }
    }

    fn has(&self, option: usize) -> bool {
        self.options & option != 0
    }

    fn softcap(&self) -> Option<f64> {
        self.has(SOFTCAP).then_some(CAP)
    }

    fn dropout_p(&self) -> f64 {
        if self.has(DROPOUT) { SHARE.into() } else { 0.0 }
    }

    fn keeps(&self, at: &[usize]) -> bool {
        let [batch, heads, _, _, queries, keys, ..] = self.sizes;
        !self.has(DROPOUT) || dropout_keeps(SHARE, SEED, [batch, heads, queries, keys], at)
    }

    /// Calls `ask` with the reference, and what the query, key and value stand for.
    fn reference<T>(&self, ask: impl FnOnce(&Attention, [&[f64]; 3]) -> T) -> T {
        let bias = |at: &[usize]| {
            let [queries, keys] = self.lengths[at[0]];
            let distance = (at[3] + queries).abs_diff(at[2] + keys) as f64;
            let byte = self.block_mask.as_ref().map_or(255.0, |bits| bits.array.at(&[0, at[1], at[2] / 128, 0]));
            let hidden = f64::from(byte as u8 >> (at[3] / 128) & 1).ln();
            let slope = self.slopes.as_ref().map_or(0.0, |slopes| slopes.array.at(&at[..2]));
            hidden - slope * distance + self.bias.as_ref().map_or(0.0, |bias| bias.array.at(at))
        };
        let kept = |at: &[usize]| {
            let masked = self.dropout_mask.as_ref().map_or(1.0, |mask| mask.array.at(at));
            masked * f64::from(self.keeps(at)) / (1.0 - self.dropout_p())
        };
        let rounded = |weight: f64| match self.has(ALL_FP8) {
            true => round(F8E4M3, (weight * WEIGHT_FACTORS[0]).min(448.0)) * WEIGHT_FACTORS[1],
            false => weight,
        };
        let sinks = self.sinks.as_ref().map_or(&[][..], |sinks| &sinks.array.values);
        let reference = Attention {
            sizes: self.sizes,
            scale: (self.sizes[6] as f64).powf(-0.5),
            left: self.window,
            right: self.has(CAUSAL).then_some(0),
            bottom_right: true,
            lengths: self.lengths.clone(),
            bias: &bias,
            changes: Changes { softcap: self.softcap(), sinks, kept: &kept, round: &rounded },
        };
        let scaled = [0, 1, 2].map(|tensor| {
            let (own, factors) = (&self.heads[tensor], self.factors[tensor].as_ref());
            let factor = |head: usize| factors.map_or(1.0, |all| all.array.values[head * all.len() / own.dims[1]]);
            Array::from_fn(&own.dims, |at| own.at(at) * factor(at[1])).values
        });
        ask(&reference, [&scaled[0], &scaled[1], &scaled[2]])
    }

    /// The lengths of the queries, or of the keys.
    fn lengths_of(&self, trial: &mut Trial, side: usize) -> Data {
        let lengths = Array::from_fn(&[self.lengths.len()], |at| self.lengths[at[0]][side] as f64);
        trial.input_from([I32, I64][(trial.turn + side) % 2], &lengths)
    }

    /// How a side's sequences are packed. Unless they are even, some spare rows come before and after them.
    fn packing(&self, side: usize) -> Packing {
        let spare = if self.has(EVEN) { 0 } else { 2 };
        let ends = self.lengths.iter().scan(spare, |end, both| {
            *end += both[side];
            Some(*end)
        });
        let offsets: Vec<_> = [spare].into_iter().chain(ends).collect();
        Packing { rows: offsets[self.lengths.len()] + spare, offsets }
    }
}

struct Packing {
    offsets: Vec<usize>,
    rows: usize,
}

impl Packing {
    fn offsets(&self, trial: &mut Trial) -> Data {
        let offsets = Array::from_fn(&[self.offsets.len()], |at| self.offsets[at[0]] as f64);
        trial.input_from([I64, I32][trial.turn % 2], &offsets)
    }

    /// The sequence that has a row, and its position there.
    fn owner(&self, row: usize) -> Option<(usize, usize)> {
        let sequence = self.offsets.windows(2).position(|ends| (ends[0]..ends[1]).contains(&row))?;
        Some((sequence, row - self.offsets[sequence]))
    }

    /// `[rows, heads, columns]`, from padded heads. Rows that are no sequence's get `spare`.
    fn pack(&self, padded: &Array, spare: f64) -> Array {
        Array::from_fn(&[self.rows, padded.dims[1], padded.dims[3]], |at| {
            self.owner(at[0]).map_or(spare, |(sequence, position)| padded.at(&[sequence, at[1], position, at[2]]))
        })
    }
}

fn round(dtype: DataType, value: f64) -> f64 {
    decode(dtype, &encode(dtype, value)[..dtype.bytes(1)])
}

fn wide(dtype: DataType) -> DataType {
    if dtype == F64 { F64 } else { F32 }
}

fn expect(trial: &mut Trial, output: &Data, expected: &Array) {
    // Padding gives zeros, which would shrink the root mean square by which the rounding of weights is judged. And a
    // short sequence's results are several times those of a long one.
    let live = expected.values.iter().filter(|&&value| value != 0.0).count();
    let dilution = 2.0 * (expected.values.len() as f64 / live.max(1) as f64).sqrt();
    let tolerance = match output.dtype() {
        F64 => 1e-12,
        F32 => 2e-5,
        F16 => 2e-3 * dilution,
        _ => 1.6e-2 * dilution,
    };
    trial.expect_within(output, expected, tolerance);
}

fn is_thorough(device: &Device) -> bool {
    tries_everything() || is_gpu(device) && !is_emulated(device)
}

fn check_sparingly(case: &Case, name: &str) -> Result<()> {
    if tries_everything() {
        case.compile(name);
    }
    if devices().iter().any(is_thorough) {
        case.check(name);
        return Ok(());
    }
    case.check_listing(name);
    let mut turns = case.shapes.iter().zip(devices().iter().step_by(2).cycle()).enumerate();
    turns.try_for_each(|(turn, (shape, &device))| case.try_with(device, turn, F32, Layout::Stepped, shape))
}

/// Tries shapes in halves and aligned rows. Each compiles several kernels, so a device that is not tried thoroughly gets
/// only the one that `usual` has for its name, if any. `host-warp32` stands for Hopper.
fn try_on_matrix_cores(shapes: Shapes, usual: &[(&str, usize)], call: fn(&mut Trial) -> Result<()>) -> Result<()> {
    let case = Case { dtypes: &[], shapes: &[], rounds: 1, call };
    let hopper = Device::new("null:sm_90")?;
    for device in with_amd_gpus().into_iter().chain([hopper]).filter(|device| device.info().warp_size > 1) {
        let takes_all = tries_everything() || device != hopper && is_thorough(&device);
        for turn in (0..shapes.len()).filter(|&turn| takes_all || usual.contains(&(device.name(), turn))) {
            match case.try_with(device, turn, [DataType::BF16, F16][turn % 2], Layout::Padded, shapes[turn]) {
                Err(error) if error.kind() == ErrorKind::Unavailable => skip_for_missing_tool(&error.to_string()),
                result => result?,
            }
        }
    }
    Ok(())
}
