// A block's tile of some images, and its copies between global and shared memory. `tiling.rs` gives the defines.
//
// If CHANNELS is 0 the images are planar, and a tile lies within one run of memory, which is copied as it is. Otherwise
// channels are innermost: each pixel of a tile has room for CHANNELS of them, and the padding is filled in.
#pragma once

#include "divisor.h"
#include "packed.h"

using oparg::use_here;
using oparg::Vector;
using oparg::View;

// A GPU keeps an array in registers only if its loops are unrolled. On the host that would only slow the compiler.
#ifdef OPARG_HOST
#define UNROLL
#else
#define UNROLL _Pragma("unroll")
#endif

constexpr bool is_planar = CHANNELS == 0;
// How far apart the columns of a staged tile are.
constexpr int column_pitch = is_planar ? 1 : CHANNELS;

// [images, rows, columns, channels]
template <class T> using Images = View<T, 4, unsigned>;

extern __shared__ uint4 staging_memory[];

template <class T> OPARG_INLINE T* shared_at(int byte) { return (T*)((char*)staging_memory + byte); }

struct Span { int first, count; };

// The part of a span that lies in `0..size`.
OPARG_INLINE Span clipped(int first, int count, int size) {
    const int start = min(max(first, 0), size);
    return {start, max(min(first + count, size) - start, 0)};
}

struct Tile {
    int image;
    Span rows, columns, channels;

    template <class T> OPARG_INLINE T* start(const Images<T>& images) const {
        return &images(image, rows.first, columns.first, channels.first);
    }

    // The elements from its first to its last, in planar images.
    template <class T> OPARG_INLINE int run(const Images<T>& images) const {
        if (rows.count == 0 || columns.count == 0) return 0;
        return ((channels.count - 1) * images.dims[1] + rows.count - 1) * images.dims[2] + columns.count;
    }
};

// Where a tile's first element is kept, and how far apart its rows and channels are there.
template <class T> struct Staged {
    T* data;
    int row_pitch, channel_pitch;
};

// What padding reads as: zero, or minus infinity.
enum class Padding { zero, lowest };

template <Padding Kind, class T, int Width> OPARG_INLINE Packed<T, Width> padding_vector() {
    Packed<T, Width> vector{};
    if constexpr (Kind == Padding::lowest) {
        UNROLL
        for (auto& word : vector.words.data) {
            if constexpr (sizeof(T) == 4) word = -INFINITY;
            else word = (std::is_same_v<T, oparg::bf16> ? 0xff80u : 0xfc00u) * (Width == 1 ? 1 : 0x10001);
        }
    }
    return vector;
}

// `address + count`, in global memory. NVIDIA's compiler would take a chain of these apart, and spend more on each.
template <class T> OPARG_INLINE T* advanced(T* address, unsigned count) {
    address += count;
#ifdef OPARG_NVIDIA
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
#endif
    return address;
}

// Only `finish_staging` makes sure that the vector has arrived.
template <int Width, class T> OPARG_INLINE void start_copy(int byte, const T* from) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
    constexpr int bytes = Width * sizeof(T);
    const unsigned address = unsigned(__cvta_generic_to_shared(staging_memory)) + byte;
    if constexpr (bytes == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
    } else if constexpr (bytes >= 4) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(bytes) : "memory");
    } else
#endif
    {
        oparg::store(shared_at<T>(byte), oparg::load<Width>(from));
    }
}

// A run of global memory, as aligned vectors of 16 bytes and the loose elements at its ends.
template <class T> struct Run {
    static constexpr int width = 16 / sizeof(T);
    // The elements before the first vector, before the end of the last, and in all.
    int head, body, count;

    OPARG_INLINE Run(const T* start, int elements) : count(elements) {
        head = min(int(-uintptr_t(start) % 16 / sizeof(T)), count);
        body = head + (count - head) / width * width;
    }

    // The place for its copy, at which the vectors are aligned too.
    static OPARG_INLINE int place(int byte, const T* start) { return byte + uintptr_t(start) % 16; }

    // The loose element that this thread takes, or `count` or more if none.
    OPARG_INLINE int loose() const { return int(threadIdx.x) < head ? threadIdx.x : body + threadIdx.x - head; }
};

// An element on its way to shared memory. Storing it at once would hold up the copies that follow.
template <class T> struct Loose {
    T* to;
    T value;
    bool exists;
};

template <class T> OPARG_INLINE T* stage_run(int byte, const T* from, int count, Loose<T>& loose) {
    const Run<T> run(from, count);
    T* const to = shared_at<T>(run.place(byte, from));
#pragma unroll 2
    for (int at = run.head + threadIdx.x * run.width; at < run.body; at += blockDim.x * run.width) {
        start_copy<Run<T>::width>(run.place(byte, from) + at * sizeof(T), from + at);
    }
    loose.to = to + run.loose();
    loose.exists = run.loose() < count;
    if (loose.exists) loose.value = from[run.loose()];
    return to;
}

// Copies the vectors `inside` of a column of `rows`, and pads the rest. `pitch` is in bytes.
template <int Width, Padding Kind, class T>
OPARG_INLINE void stage_column(int byte, int pitch, int rows, const T* from, unsigned stride, Span inside) {
    constexpr int at_once = 4;
    int next = byte + inside.first * pitch;
#pragma unroll 1
    for (int left = inside.count; left > 0; left -= at_once) {
        UNROLL
        for (int row = 0; row < at_once; ++row, next += pitch, from = advanced(from, stride)) {
            if (row < left) start_copy<Width>(next, from);
        }
    }
    const auto padding = padding_vector<Kind, T, Width>();
    const auto pad = [&](int first, int end) {
#pragma unroll 1
        for (int at = first * pitch; at < end * pitch; at += pitch) {
            if constexpr (sizeof(T) * Width == 2) shared_at<T>(byte + at)->bits = padding.words[0];
            else *shared_at<Packed<T, Width>>(byte + at) = padding;
        }
    };
    pad(0, inside.first);
    pad(inside.first + inside.count, rows);
}

// The whole block starts to copy a tile. If its channels are innermost, they can be moved in vectors of Width, and it
// may reach past the images.
template <int Width, Padding Kind, class T>
OPARG_INLINE Staged<T> stage(int byte, const Images<const T>& images, const Tile& tile, Loose<T>& loose) {
    if constexpr (is_planar) {
        const int columns = images.dims[2];
        return {stage_run(byte, tile.start(images), tile.run(images), loose), columns, int(images.dims[1]) * columns};
    } else {
        constexpr unsigned vectors = CHANNELS / Width;
        const int row_pitch = tile.columns.count * CHANNELS, channel = threadIdx.x % vectors * Width;
        const Span inside = clipped(-tile.rows.first, images.dims[1], tile.rows.count);
        const int columns = channel < tile.channels.count ? tile.columns.count : 0;
        // A thread goes down a column, which takes the least arithmetic.
#pragma unroll 1
        for (int own = threadIdx.x / vectors; own < columns; own += blockDim.x / vectors) {
            const unsigned column = tile.columns.first + own;
            const T* from = &images(tile.image, tile.rows.first + inside.first, column, tile.channels.first + channel);
            const int to = byte + (own * CHANNELS + channel) * sizeof(T);
            const Span rows = column < images.dims[2] ? inside : Span{0, 0};
            stage_column<Width, Kind>(to, row_pitch * sizeof(T), tile.rows.count, from, images.strides[1], rows);
        }
        return {shared_at<T>(byte), row_pitch, 1};
    }
}

// Completes the copies, and is a barrier for the block.
template <class... T> OPARG_INLINE void finish_staging(const Loose<T>&... loose) {
    ((loose.exists ? void(*loose.to = loose.value) : void()), ...);
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// Where threads put a tile of results. Planar ones are gathered in shared memory, as neighbouring threads do not make
// neighbouring results.
template <class T> OPARG_INLINE Staged<T> results_of(int byte, const Images<T>& images, const Tile& tile) {
    if constexpr (is_planar) {
        const int columns = images.dims[2];
        return {shared_at<T>(Run<T>::place(byte, tile.start(images))), columns, int(images.dims[1]) * columns};
    } else {
        return {tile.start(images), int(images.strides[1]), 1};
    }
}

// The whole block writes out what was gathered at `results_of`.
template <class T> OPARG_INLINE void write_results(int byte, const Images<T>& images, const Tile& tile) {
    if constexpr (is_planar) {
        __syncthreads();
        T* const to = tile.start(images);
        const Run<T> run(to, tile.run(images));
        const T* const from = shared_at<T>(run.place(byte, to));
#pragma unroll 2
        for (int at = run.head + threadIdx.x * run.width; at < run.body; at += blockDim.x * run.width) {
            oparg::store(to + at, oparg::load<Run<T>::width>(from + at));
        }
        if (run.loose() < run.count) to[run.loose()] = from[run.loose()];
    }
}
