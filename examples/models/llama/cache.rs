//! The keys and values of a batch, in pages.

use oparg::{Device, Result, Tensor};

use crate::weights::Weights;

const PAGE_SIZE: usize = 64;

pub(crate) struct Cache {
    /// Each layer's keys and values, as `[pages, key heads, page size, head size]`.
    pub layers: Vec<[Tensor; 2]>,
    /// A row of page numbers for each sequence, which all layers share.
    pub page_table: Tensor,
}

impl Cache {
    /// With room for sequences of these lengths. Each gets only the pages that it needs.
    pub(crate) fn new(device: &Device, weights: &Weights, lengths: &[usize]) -> Result<Self> {
        let widest = lengths.iter().max().map_or(0, |length| length.div_ceil(PAGE_SIZE));
        let (mut table, mut pages) = (vec![-1; lengths.len() * widest], 0);
        // They are dealt in turn, as they would be to sequences that grow together.
        for column in 0..widest {
            for (row, _) in lengths.iter().enumerate().filter(|&(_, &length)| length > column * PAGE_SIZE) {
                table[row * widest + column] = pages;
                pages += 1;
            }
        }
        let dims = [pages as usize, weights.config.key_heads, PAGE_SIZE, weights.config.head_size];
        let pool = || device.zeros(weights.dtype(), &dims);
        let layers = weights.layers.iter().map(|_| Ok([pool()?, pool()?])).collect::<Result<_>>()?;
        Ok(Self { layers, page_table: device.tensor::<i32>(&[lengths.len(), widest], &table)? })
    }
}
