// Copies matrices through shared memory, a square for each block. `to` is contiguous along its last dim, and `from`
// along the one before. The threads along x span the square.
template <class T, int Side, int Down>
__global__ void __launch_bounds__(Side * Down)
transpose(oparg::View<const T, 3, unsigned> from, oparg::View<T, 3, unsigned> to) {
    oparg::await_prior_kernels();
    const unsigned rows = to.dims[1], columns = to.dims[2];
    auto squares = to;
    squares.dims[1] = (rows + Side - 1) / Side;
    squares.dims[2] = (columns + Side - 1) / Side;
    const auto at = squares.position(blockIdx.x);
    const unsigned top = at[1] * Side, left = at[2] * Side;
    // The padding spreads a column over the banks.
    __shared__ T square[Side][Side + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];

    // Past an edge it loads the last element again, so that no load waits for a branch.
    const T* source = from.data + (at[0] * from.strides[0] + min(top + threadIdx.x, rows - 1));
    T loaded[Side / Down];
#pragma unroll
    for (int item = 0; item < Side / Down; ++item) {
        loaded[item] = source[min(left + threadIdx.y + item * Down, columns - 1) * from.strides[2]];
    }
#pragma unroll
    for (int item = 0; item < Side / Down; ++item) square[threadIdx.x][threadIdx.y + item * Down] = loaded[item];
    __syncthreads();

    if (left + threadIdx.x >= columns) return;
    T* target = to.data + (at[0] * to.strides[0] + left + threadIdx.x);
#pragma unroll
    for (int item = 0; item < Side / Down; ++item) {
        const unsigned row = threadIdx.y + item * Down;
        if (top + row < rows) target[(top + row) * to.strides[1]] = square[row][threadIdx.x];
    }
}
