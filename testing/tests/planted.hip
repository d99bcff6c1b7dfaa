template <class T> __global__ void double_in_fours(const T* x, T* out, long long n, bool bug) {
    const long long end = bug && n > 4 ? n / 4 * 4 : n;
    for (long long i = 0; i < end; ++i) out[i] = T(2 * float(x[i]));
}

template <class T> __global__ void double_in_pairs(const T* x, T* out, long long n, bool bug) {
    for (long long i = 0; i < n; ++i) out[i] = T(2 * float(x[i]));
    if (bug && n % 2) out[n] = T(0);
}

// Past the end it writes what it read there, and a NaN keeps its bits through a product.
template <class T> __global__ void double_unbounded(const T* x, T* out, long long n, bool bug) {
    const long long end = (n + blockDim.x - 1) / blockDim.x * blockDim.x;
    for (long long i = threadIdx.x; i < (bug ? end : n); i += blockDim.x) out[i] = 2 * x[i];
}

template <class T> __global__ void double_from_before(const T* x, T* out, long long n, bool bug) {
    for (long long i = bug ? -1 : 0; i < n; ++i) out[i] = 2 * x[i];
}

template <class T> __global__ void double_and_spoil(const T* x, T* out, long long n, bool bug) {
    for (long long i = 0; i < n; ++i) out[i] = 2 * x[i];
    if (bug && n > 2) const_cast<T*>(x)[2] = 0;
}

// One warp counts the elements.
template <class T> __global__ void count_by_votes(const T*, T* out, long long n, bool bug) {
    int count = 0;
    for (long long first = 0; first < n; first += warpSize) {
        const unsigned long long votes = __ballot(first + threadIdx.x < n);
        count += bug ? __popc(unsigned(votes)) : __popcll(votes);
    }
    if (threadIdx.x == 0) *out = T(count);
}

template <class T> __global__ void reverse(const T* x, T* out, long long n, bool) {
    for (long long i = 0; i < n; ++i) out[i] = x[n - 1 - i];
}

template <class T> __global__ void sum_in_cell(const T* x, T* out, T* cell, long long n) {
    for (long long i = 0; i < n; ++i) *cell += x[i];
    *out = *cell;
}

template <class T> __global__ void peak_in_cell(const T* x, T* out, T* cell, long long n) {
    for (long long i = 0; i < n; ++i) *cell = fmaxf(*cell, fabsf(x[i]));
    *out = *cell;
}

template <class T> __global__ void scale(const T* x, float factor, T* out, long long n) {
    for (long long i = 0; i < n; ++i) out[i] = factor * x[i];
}

template <class T> __global__ void double_strided(const T* x, T* out, long long n, long long stride) {
    for (long long i = 0; i < n; ++i) out[i] = 2 * x[i * stride];
}

template <class In, class Out> __global__ void scale_and_cast(const In* x, Out* out, long long n, bool bug) {
    for (long long i = 0; i < n; ++i) out[i] = Out(float(x[i]) * (bug ? 1.6f : 1.5f));
}
