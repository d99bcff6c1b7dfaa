// Signatures as existing kernels have them.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

struct Base {
    unsigned char flag;
    void* __restrict__ in;
};

template <class Value, int Layers> struct Params : Base {
    struct Layer {
        const Value* bias;
        short offsets[2][2];
    } layers[Layers];
    const Value* __restrict__ rows[3];
    const Value* const* table;
    Value* out;
    const int count;
    double scale;
    int3 shape;
    union {
        int as_int;
        float as_float;
    };
    const Value* unset;
};

template <class Value> __device__ void fill(const Params<Value, 2>& p) {
    const Value* in = (const Value*)p.in;
    for (int i = 0; i < p.count; ++i) {
        p.out[i] = p.scale * in[i] + *p.layers[1].bias + p.rows[2][0] + p.table[1][0];
        p.out[i] += p.layers[1].offsets[1][0] + p.shape.z;
        if (!p.flag || p.unset || p.rows[1] || p.as_int) p.out[i] = -2;
    }
}
template <class Value> __global__ void by_value(char, const Params<Value, 2> p) { fill(p); }
template <class Value> __global__ void by_pointer(char, const Params<Value, 2>* __restrict__ p) { fill(*p); }

struct alignas(16) Quad {
    float values[4];
};
struct Quantized {
    __half scale;
    signed char values[14];
};
struct Opaque;

__global__ void pointees(const Quad* quads, const Quantized* blocks, const Opaque* opaque, const float (*pairs)[2],
                         float* mutable_input, const uint4* words, float* out) {
    out[0] = quads[1].values[3], out[1] = blocks[1].values[0], out[2] = ((const float*)opaque)[2];
    out[3] = pairs[1][1], out[4] = mutable_input[5], out[5] = __uint_as_float(words[1].z);
}

__global__ void gather(const float* const* rows, int count, const short* weights, float scale, float** outs) {
    float sum = 0;
    for (int row = 0; row < count; ++row) sum += rows[row] ? weights[row] * *rows[row] : 0;
    *outs[0] = sum, *outs[1] = scale * sum;
}

struct alignas(64) Wide {
    const float* in;
    float scale;
};
struct alignas(128) Wider {
    float values[32];
};

__global__ void aligned(char first, const Wide wide, short second, const Wider wider, float* out) {
    out[0] = wide.scale * wide.in[0] + first + second + wider.values[31];
}
