// Philox4x32-10, a counter-based generator: each seed, offset and group names four random words. Nothing is kept
// between calls, so any thread can draw any group, and every device gets the same bits. `philox.rs` is the planner's
// side.
#pragma once

struct Philox {
    unsigned long long seed, offset;

    // Each of the two is read from its tensor, if that is present. They are the kernel's parameters, in this order.
    static OPARG_INLINE Philox from(const long long* seed_tensor, long long seed, const long long* offset_tensor,
                                    long long offset) {
        using Bits = unsigned long long;
        return {Bits(seed_tensor ? *seed_tensor : seed), Bits(offset_tensor ? *offset_tensor : offset)};
    }

    // The key is the seed. The counter's low half is the offset, and its high half the group.
    OPARG_INLINE oparg::Vector<unsigned, 4> words(unsigned long long group) const {
        oparg::Vector<unsigned, 4> state{
            {unsigned(offset), unsigned(offset >> 32), unsigned(group), unsigned(group >> 32)}};
        unsigned low_key = unsigned(seed), high_key = unsigned(seed >> 32);
#pragma unroll
        for (int step = 0; step < 10; ++step) {
            const unsigned long long first = 0xD2511F53ull * state[0], second = 0xCD9E8D57ull * state[2];
            state = {{unsigned(second >> 32) ^ state[1] ^ low_key, unsigned(second),
                      unsigned(first >> 32) ^ state[3] ^ high_key, unsigned(first)}};
            low_key += 0x9E3779B9u;
            high_key += 0xBB67AE85u;
        }
        return state;
    }
};

// A multiple of 2^-24 in [0, 1), from a word's highest bits. It is exact, so it too is the same on every device.
OPARG_INLINE float unit_float(unsigned word) { return float(word >> 8) * (1.f / (1 << 24)); }

// Likewise a multiple of 2^-53, from two words.
OPARG_INLINE double unit_double(unsigned high, unsigned low) {
    return double(((unsigned long long)high << 32 | low) >> 11) * (1. / (1ull << 53));
}
