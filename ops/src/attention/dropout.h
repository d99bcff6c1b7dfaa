// Random dropout, as hipDNN draws it. `dropout.rs` is the planner's side.
#pragma once

#include "philox.h"

// Each four keys of a query share a counter, and those count from the offset.
struct Dropout {
    const long long *seed_tensor, *offset_tensor;
    long long seed, offset;
    // The counters of one query, and the queries of one head.
    unsigned long long groups, queries;
    int threshold;

    // `head` counts over the whole batch.
    OPARG_INLINE bool keeps(unsigned long long head, unsigned long long query, unsigned long long key) const {
        Philox random = Philox::from(seed_tensor, seed, offset_tensor, offset);
        random.offset += (head * queries + query) * groups + key / 4;
        const auto words = random.words(0);
        return int(key & 2 ? (key & 1 ? words[3] : words[2]) : key & 1 ? words[1] : words[0]) > threshold;
    }
};
