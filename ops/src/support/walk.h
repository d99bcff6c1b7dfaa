// A pass over a row of any length and alignment, in vectors of 16 bytes.
#pragma once

using Size = unsigned long long;

template <class Values> constexpr int width_of = sizeof(Values) / sizeof(Values::data[0]);

// Calls `visit(column, values)` for this thread's share of a row, which the threads along x share. `values` is a
// vector, of one element at the row's two ends.
template <class T, class Visit> OPARG_INLINE void walk_row(const T* row, Size length, Visit visit) {
    constexpr int width = 16 / sizeof(T);
    const Size head = min(Size((0 - uintptr_t(row)) / sizeof(T) % width), length);
    const Size end = head + (length - head) / width * width, step = blockDim.x * width;
    for (Size column = head + threadIdx.x * width; column < end; column += 2 * step) {
        // Two loads are in flight. Past the end the second repeats the first, so that it waits for no branch.
        const bool has_second = column + step < end;
        const auto first = oparg::load<width>(row + column);
        const auto second = oparg::load<width>(row + (has_second ? column + step : column));
        visit(column, first);
        if (has_second) visit(column + step, second);
    }
    for (Size single = threadIdx.x; single < head + (length - end); single += blockDim.x) {
        const Size column = single < head ? single : single - head + end;
        visit(column, oparg::load<1>(row + column));
    }
}
