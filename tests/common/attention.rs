//! Attention and its gradients in f64, straight from the definitions. Arrays are row-major.

/// One call, but for the values of its query, key and value.
pub(crate) struct Attention<'a> {
    /// Batch, heads, key heads, value heads, queries, keys, head size and value size.
    pub sizes: [usize; 8],
    pub scale: f64,
    pub left: Option<usize>,
    pub right: Option<usize>,
    pub bottom_right: bool,
    /// For each batch entry, its live queries and keys.
    pub lengths: Vec<[usize; 2]>,
    /// What is added to the score at an index.
    pub bias: &'a dyn Fn(&[usize]) -> f64,
    pub changes: Changes<'a>,
}

/// What few calls do to scores and weights.
#[derive(Clone, Copy)]
pub(crate) struct Changes<'a> {
    pub softcap: Option<f64>,
    /// One for each head, or none.
    pub sinks: &'a [f64],
    /// Dropout's factor for the weight at an index.
    pub kept: &'a dyn Fn(&[usize]) -> f64,
    /// What becomes of `exp(score - highest score)` before it meets a value.
    pub round: &'a dyn Fn(f64) -> f64,
}

impl Changes<'_> {
    pub(crate) const NONE: Self = Self { softcap: None, sinks: &[], kept: &|_| 1.0, round: &|weight| weight };
}

/// Whether hipDNN's dropout keeps the weight at `index`, among scores of these dims.
pub(crate) fn dropout_keeps(share: f32, [seed, offset]: [u64; 2], dims: [usize; 4], index: &[usize]) -> bool {
    let query = (index[0] * dims[1] + index[1]) * dims[2] + index[2];
    let counter = offset.wrapping_add((query * dims[3].div_ceil(4) + index[3] / 4) as u64);
    let mut words = [counter as u32, (counter >> 32) as u32, 0, 0];
    for round in 0..10u32 {
        let low_key = (seed as u32).wrapping_add(round.wrapping_mul(0x9E37_79B9));
        let high_key = ((seed >> 32) as u32).wrapping_add(round.wrapping_mul(0xBB67_AE85));
        let (left, right) = (u64::from(words[0]) * 0xD251_1F53, u64::from(words[2]) * 0xCD9E_8D57);
        let high = |product: u64| (product >> 32) as u32;
        words = [high(right) ^ words[1] ^ low_key, right as u32, high(left) ^ words[3] ^ high_key, left as u32];
    }
    f64::from(words[index[3] % 4] as i32) > f64::from(share - 0.5) * 4_294_967_296.0
}

pub(crate) struct Results {
    pub out: Vec<f64>,
    pub logsumexp: Vec<f64>,
    pub max_score: Vec<f64>,
}

/// A key that a query sees.
struct Seen {
    index: [usize; 4],
    /// Where its rows start.
    key: usize,
    value: usize,
    score: f64,
    /// The score's derivative by the product.
    slope: f64,
}

fn dot(a: &[f64], b: &[f64], len: usize) -> f64 {
    a[..len].iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64], len: usize) {
    sums[..len].iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

impl Attention<'_> {
    /// The dims of the query, key, value and result.
    pub(crate) fn dims(sizes: [usize; 8]) -> [[usize; 4]; 4] {
        let [batch, heads, key_heads, value_heads, queries, keys, size, value_size] = sizes;
        [
            [batch, heads, queries, size],
            [batch, key_heads, keys, size],
            [batch, value_heads, keys, value_size],
            [batch, heads, queries, value_size],
        ]
    }

    /// For each query in turn, the keys that it sees.
    fn rows(&self, query: &[f64], key: &[f64]) -> impl Iterator<Item = Vec<Seen>> {
        let [batch, heads, key_heads, value_heads, queries, keys, size, value_size] = self.sizes;
        (0..batch * heads * queries).map(move |row| {
            let (entry, head, i) = (row / queries / heads, row / queries % heads, row % queries);
            let [live_queries, live_keys] = self.lengths[entry];
            let diagonal = i as i128 + if self.bottom_right { live_keys as i128 - live_queries as i128 } else { 0 };
            let is_in_band = |&j: &usize| {
                self.left.is_none_or(|left| j as i128 >= diagonal - left as i128)
                    && self.right.is_none_or(|right| j as i128 <= diagonal + right as i128)
            };
            let seen = |j: usize| {
                let position = |count: usize| (entry * count + head * count / heads) * keys + j;
                let (index, at) = ([entry, head, i, j], position(key_heads) * size);
                let scaled = dot(&query[row * size..], &key[at..], size) * self.scale;
                let capped = self.changes.softcap.map_or(scaled, |cap| cap * (scaled / cap).tanh());
                let slope = self.scale / self.changes.softcap.map_or(1.0, |cap| (scaled / cap).cosh().powi(2));
                let score = capped + (self.bias)(&index);
                Seen { index, key: at, value: position(value_heads) * value_size, score, slope }
            };
            let live = 0..if i < live_queries { live_keys } else { 0 };
            live.filter(is_in_band).map(seen).filter(|seen| seen.score != f64::NEG_INFINITY).collect()
        })
    }

    /// The score of the sink that a row has, which is -inf if it has none.
    fn sink(&self, row: usize) -> f64 {
        let [_, heads, _, _, queries, ..] = self.sizes;
        let is_live = row % queries < self.lengths[row / queries / heads][0];
        self.changes.sinks.get(row / queries % heads).copied().filter(|_| is_live).unwrap_or(f64::NEG_INFINITY)
    }

    fn total(&self, at: usize, row: &[Seen]) -> f64 {
        row.iter().map(|seen| seen.score.exp()).sum::<f64>() + self.sink(at).exp()
    }

    pub(crate) fn forward(&self, [query, key, value]: [&[f64]; 3]) -> Results {
        let mut results = Results { out: Vec::new(), logsumexp: Vec::new(), max_score: Vec::new() };
        for (at, row) in self.rows(query, key).enumerate() {
            let (total, mut sums) = (self.total(at, &row), vec![0.0; self.sizes[7]]);
            let highest = row.iter().map(|seen| seen.score).fold(self.sink(at), f64::max);
            for seen in &row {
                let weight = (self.changes.round)((seen.score - highest).exp()) * highest.exp() / total;
                add_scaled(&mut sums, weight * (self.changes.kept)(&seen.index), &value[seen.value..], self.sizes[7]);
            }
            results.out.extend(sums);
            results.logsumexp.push(total.ln());
            results.max_score.push(highest);
        }
        results
    }

    /// The gradients of the query, key and value, and of a bias with the dims `bias_dims`.
    pub(crate) fn backward(
        &self,
        inputs: [&[f64]; 3],
        out: &[f64],
        grad_out: &[f64],
        bias_dims: &[usize],
    ) -> [Vec<f64>; 4] {
        let ([query, key, value], [.., size, value_size]) = (inputs, self.sizes);
        let [mut grad_query, mut grad_key, mut grad_value] = inputs.map(|input| vec![0.0; input.len()]);
        let mut grad_bias = vec![0.0; bias_dims.iter().product()];
        for (at, row) in self.rows(query, key).enumerate() {
            let (total, grad_out) = (self.total(at, &row), &grad_out[at * value_size..]);
            let delta = dot(grad_out, &out[at * value_size..], value_size);
            for seen in row {
                let (weight, kept) = (seen.score.exp() / total, (self.changes.kept)(&seen.index));
                let grad_score = weight * (kept * dot(grad_out, &value[seen.value..], value_size) - delta);
                add_scaled(&mut grad_query[at * size..], grad_score * seen.slope, &key[seen.key..], size);
                add_scaled(&mut grad_key[seen.key..], grad_score * seen.slope, &query[at * size..], size);
                add_scaled(&mut grad_value[seen.value..], weight * kept, grad_out, value_size);
                grad_bias[broadcast_offset(bias_dims, &seen.index)] += grad_score;
            }
        }
        [grad_query, grad_key, grad_value, grad_bias]
    }

    /// The gradient of the sinks.
    pub(crate) fn grad_sinks(&self, [query, key, _]: [&[f64]; 3], out: &[f64], grad_out: &[f64]) -> Vec<f64> {
        let [_, heads, _, _, queries, .., size] = self.sizes;
        let mut sums = vec![0.0; heads];
        for (at, row) in self.rows(query, key).enumerate().filter(|(_, row)| !row.is_empty()) {
            let delta = dot(&grad_out[at * size..], &out[at * size..], size);
            sums[at / queries % heads] -= self.sink(at).exp() / self.total(at, &row) * delta;
        }
        sums
    }
}

/// Where an array of these dims has the element that is broadcast to `index`.
pub(crate) fn broadcast_offset(dims: &[usize], index: &[usize]) -> usize {
    dims.iter().zip(&index[index.len() - dims.len()..]).fold(0, |offset, (&dim, &at)| offset * dim + at % dim)
}
