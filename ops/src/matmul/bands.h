// The order in which blocks take the tiles of a result.
#pragma once

struct TilePlace {
    unsigned row, column;
};

// Tiles go down a band and then across, so those that run together read few rows and few columns.
OPARG_INLINE TilePlace in_bands(unsigned number, unsigned down, unsigned across) {
    constexpr unsigned band = 8;
    const unsigned first = number / (band * across) * band;
    const unsigned height = min(down - first, band), rest = number - first * across;
    return {first + rest % height, rest / height};
}
