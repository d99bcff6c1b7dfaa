// Adds up `sums` [parts, channels, taps] to `filter` [channels, taps down, taps across].
//
// Threads along x take neighbouring entries, and those along y take the parts in turn.
template <class Out>
__global__ void add_parts(const float* sums, oparg::View<Out, 3, unsigned> filter, unsigned parts, bool is_flipped) {
    __shared__ float totals[1024];
    const unsigned entries = filter.size(), entry = blockIdx.x * blockDim.x + threadIdx.x;
    auto at = filter.position(entry);
    if (is_flipped) at = {{at[0], filter.dims[1] - 1 - at[1], filter.dims[2] - 1 - at[2]}};
    oparg::await_prior_kernels();

    constexpr unsigned at_once = 8;
    float total = 0;
    for (unsigned first = threadIdx.y; first < parts && entry < entries; first += at_once * blockDim.y) {
        float terms[at_once], sum = 0;
#pragma unroll
        for (unsigned term = 0; term < at_once; ++term) {
            const unsigned part = first + term * blockDim.y;
            terms[term] = part < parts ? sums[size_t(part) * entries + entry] : 0;
        }
#pragma unroll
        for (float term : terms) sum += term;
        total += sum;
    }
    totals[threadIdx.y * blockDim.x + threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y > 0 || entry >= entries) return;
    for (unsigned other = 1; other < blockDim.y; ++other) total += totals[other * blockDim.x + threadIdx.x];
    filter[at] = oparg::cast<Out>(total);
}
