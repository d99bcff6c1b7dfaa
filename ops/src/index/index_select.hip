using oparg::View;

// out[i, j, k] = input[i, ids[j], k], with k in vectors of Width elements.
template <class Bits, int Width, class Id, class Index>
__global__ void index_select(View<const Bits, 3, Index> input, View<const Id, 1, Index> ids, View<Bits, 3, Index> out,
                             long long* fault) {
    oparg::await_prior_kernels();
    // A CPU thread moves whole rows, and a GPU thread one vector of a row.
    const Index columns = out.dims[2] / Width;
    const Index per_task = oparg::warp_size == 1 ? columns : 1;
    auto tasks = out;
    tasks.dims[2] = oparg::warp_size == 1 ? 1 : columns;
    for (Index i : oparg::indices(tasks.size())) {
        const auto at = tasks.position(i);
        const long long id = ids(at[1]);
        const bool valid = (unsigned long long)id < input.dims[1];
        if (!valid && at[0] == 0 && at[2] == 0) oparg::report(fault, id);
        for (Index step = 0; step < per_task; ++step) {
            const Index column = (at[2] + step) * Width;
            oparg::Vector<Bits, Width> values{};
            if (valid) values = oparg::load<Width>(&input(at[0], id, column));
            oparg::store(&out(at[0], at[1], column), values);
        }
    }
}
