// A tile of a product on `host`, where a block is one thread. Its user fills both factors with a step's terms, in
// whatever way they must be read, and they are then multiplied with the CPU's vectors.
#pragma once

extern __shared__ __align__(16) unsigned char cpu_tile_memory[];

template <class Sum> struct CpuTile {
    static constexpr unsigned depth = 512 / sizeof(Sum);

    Sum left[HEIGHT][depth], right[depth][WIDTH];
    double totals[HEIGHT][WIDTH];

    // The block's own, with zeros wherever so many rows and columns may reach.
    static CpuTile& cleared(unsigned rows, unsigned columns) {
        static_assert(sizeof(CpuTile) <= BYTES);
        auto& tile = *reinterpret_cast<CpuTile*>(cpu_tile_memory);
        const unsigned reached = (rows + patch_rows - 1) / patch_rows * patch_rows;
        memset(tile.left, 0, reached * sizeof(tile.left[0]));
        memset(tile.totals, 0, reached * sizeof(tile.totals[0]));
        if (columns < WIDTH) memset(tile.right, 0, sizeof(tile.right));
        return tile;
    }

    void add_product(unsigned rows, unsigned columns, unsigned terms) {
        for (unsigned top = 0; top < rows; top += patch_rows) {
            for (unsigned first = 0; first < columns; first += patch_vectors * lanes) add_patch(top, first, terms);
        }
    }

private:
    // A patch's sums fill half of the 16 registers that AVX2 has.
    static constexpr unsigned patch_rows = 4, patch_vectors = 2, lanes = 32 / sizeof(Sum);
    typedef Sum Lanes __attribute__((vector_size(32)));

    void add_patch(unsigned top, unsigned first, unsigned terms) {
        Lanes sums[patch_rows][patch_vectors] = {};
        for (unsigned term = 0; term < terms; ++term) {
            for (unsigned vector = 0; vector < patch_vectors; ++vector) {
                Lanes factors;
                memcpy(&factors, &right[term][first + vector * lanes], sizeof(factors));
                for (unsigned row = 0; row < patch_rows; ++row) sums[row][vector] += left[top + row][term] * factors;
            }
        }
        for (unsigned row = 0; row < patch_rows; ++row) {
            for (unsigned at = 0; at < patch_vectors * lanes; ++at) {
                totals[top + row][first + at] += sums[row][at / lanes][at % lanes];
            }
        }
    }
};
