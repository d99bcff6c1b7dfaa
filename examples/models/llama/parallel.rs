//! `--tensor-parallel`: each process of an MPI launch has some of every layer's heads and channels.
//!
//! A rank runs a model that is narrower inside. Its two narrowing products in each layer give only a part of their sums,
//! which an all-reduce completes.

use std::env;
use std::io::{self, Write};
use std::ops::Range;

use oparg::{Communicator, DataType, Device, Platform, Tensor};

use crate::common::Result;
use crate::config::Config;

/// Unless `OPARG_DEVICE` chooses, each rank gets a GPU of its own if this machine has enough, and else the host.
pub(crate) fn join() -> Result<Communicator> {
    let number = |names: [&str; 2]| names.iter().find_map(|name| env::var(name).ok()?.parse::<usize>().ok());
    let rank = number(["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"]).unwrap_or(0);
    let ranks = number(["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"]).unwrap_or(1);
    let mut device = Device::from_env()?;
    if env::var_os("OPARG_DEVICE").is_none() && device.info().platform != Platform::Host {
        let vendor = if device.info().platform == Platform::Amd { "hip" } else { "cuda" };
        let gpu = |number: usize| Device::new(&format!("{vendor}:{number}"));
        device = if gpu(ranks.saturating_sub(1)).is_ok() { gpu(rank) } else { Device::new("host") }?;
    }
    Ok(Communicator::from_mpi(&device, None)?)
}

/// The ranks of the launch, if the model is shared.
pub(crate) type World<'w> = Option<&'w Communicator>;

pub(crate) fn is_first(world: World) -> bool {
    world.is_none_or(|world| world.rank() == 0)
}

/// Only the first rank prints.
pub(crate) fn output(world: World) -> Box<dyn Write> {
    if is_first(world) { Box::new(io::stdout()) } else { Box::new(io::sink()) }
}

/// One rank's part of a model.
pub(crate) struct Share {
    whole: Config,
    is_first: bool,
    heads: Range<usize>,
    key_heads: Range<usize>,
    channels: Range<usize>,
}

/// Part `index` of `count` things that are cut into `parts`, as evenly as can be.
fn part(count: usize, index: usize, parts: usize) -> Range<usize> {
    count * index / parts..count * (index + 1) / parts
}

fn scaled(range: &Range<usize>, factor: usize) -> Range<usize> {
    range.start * factor..range.end * factor
}

impl Share {
    pub(crate) fn new(whole: &Config, rank: usize, ranks: usize) -> Result<Self> {
        let most = whole.heads.min(whole.mlp_width);
        if ranks > most {
            return Err(format!("this model can be shared among at most {most} ranks, but there are {ranks}").into());
        }
        let group = whole.heads / whole.key_heads;
        let (heads, key_heads) = if ranks <= whole.key_heads {
            let key_heads = part(whole.key_heads, rank, ranks);
            (scaled(&key_heads, group), key_heads)
        } else {
            // Several ranks keep the same key head, and share the heads that use it.
            let sharers = |key_head| part(ranks, key_head, whole.key_heads);
            let key_head = (0..whole.key_heads).take_while(|&key_head| sharers(key_head).end <= rank).count();
            let own = part(group, rank - sharers(key_head).start, sharers(key_head).len());
            (key_head * group + own.start..key_head * group + own.end, key_head..key_head + 1)
        };
        let channels = part(whole.mlp_width, rank, ranks);
        Ok(Self { whole: whole.clone(), is_first: rank == 0, heads, key_heads, channels })
    }

    pub(crate) fn config(&self) -> Config {
        let (heads, key_heads, mlp_width) = (self.heads.len(), self.key_heads.len(), self.channels.len());
        Config { heads, key_heads, mlp_width, ..self.whole.clone() }
    }

    /// This rank's tensor of a name and some dims. `stored` gives the whole model's, from its dims.
    pub(crate) fn cut(
        &self,
        device: &Device,
        name: &str,
        dims: &[usize],
        stored: impl FnOnce(&[usize]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let Config { heads, key_heads, head_size, mlp_width, .. } = self.whole;
        let queries = (scaled(&self.heads, head_size), heads * head_size);
        let keys = (scaled(&self.key_heads, head_size), key_heads * head_size);
        let channels = (self.channels.clone(), mlp_width);
        let (axis, (own, all)) = match Vec::from_iter(name.rsplit('.'))[..] {
            [_, "q_proj", ..] => (0, queries),
            [_, "k_proj" | "v_proj", ..] => (0, keys),
            [_, "gate_proj" | "up_proj", ..] => (0, channels),
            ["weight", "o_proj", ..] => (1, queries),
            ["weight", "down_proj", ..] => (1, channels),
            // The all-reduce must add these once.
            ["bias", "o_proj" | "down_proj", ..] if !self.is_first => {
                return Ok(device.zeros(DataType::F32, dims)?);
            }
            _ => return stored(dims),
        };
        let mut dims = dims.to_vec();
        dims[axis] = all;
        Ok(stored(&dims)?.narrow(axis, own.start, own.len())?)
    }
}

#[test]
fn every_head_and_channel_has_one_rank_which_has_its_key_head() -> Result<()> {
    let config = Config { heads: 12, key_heads: 3, mlp_width: 50, ..Config::tiny() };
    for ranks in 1..=12 {
        let shares = (0..ranks).map(|rank| Share::new(&config, rank, ranks)).collect::<Result<Vec<_>>>()?;
        assert!(shares.iter().flat_map(|share| share.heads.clone()).eq(0..12), "among {ranks}");
        assert!(shares.iter().flat_map(|share| share.channels.clone()).eq(0..50), "among {ranks}");
        for Share { heads, key_heads, .. } in shares {
            assert!(!heads.is_empty() && key_heads == (heads.start / 4..heads.end.div_ceil(4)), "among {ranks}");
        }
    }
    assert!(Share::new(&config, 0, 13).is_err_and(|error| error.to_string().contains("at most 12 ranks")));
    Ok(())
}
