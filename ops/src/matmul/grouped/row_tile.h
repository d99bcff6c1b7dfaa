#pragma once

// The rows from `top` up to `end`, which are all in one group, or in none if `group` is negative.
struct alignas(16) RowTile {
    int group;
    unsigned top, end;
};
