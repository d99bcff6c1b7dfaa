//! Cache hints, vectors, and the standard headers.

use super::table::{OfRow, Table};

const HEADER: &str = "#include <hip/hip_fp16.h>
    #include <array>
    #include <initializer_list>
    #include <tuple>
    struct Odd { short x, y, z; };
    template <class T> __device__ T* own_cell() {
        static __device__ T cells[4];
        return cells + threadIdx.x;
    }
    __device__ double sum(std::initializer_list<double> values) {
        double total = 0;
        for (double value : values) total += value;
        return total;
    }
    __device__ std::tuple<int, double> split(double x) { return {int(x), x - int(x)}; }";

const CASES: &[(&str, OfRow)] = &[
    ("float4(a, b, c, 1).z", |[.., c]| c),
    ("double3(b).z", |[_, b, _]| b),
    ("[&] { int2 pair(a, b); return pair.y; }()", |[_, b, _]| b.trunc()),
    ("[&] { float4 some = {float(a), 2}; return some.x + some.y + some.w; }()", |[a, ..]| a + 2.0),
    ("(make_float2(a, b) * 2.0f - float2(c, c) / make_float2(1, 2)).y", |[_, b, c]| 2.0 * b - c / 2.0),
    ("(~(make_int4(1, 2, 3, a) << 2 & 60 | 1) ^ make_int4(0, 0, 0, 2)).w % 7", |[a, ..]| {
        f64::from((!((a as i32) << 2 & 60 | 1) ^ 2) % 7)
    }),
    ("(make_float2(a, b) == make_float2(a, c)) + 2 * (make_uchar2(1, 2) != make_uchar2(1, 3))", |[_, b, c]| {
        f64::from(b == c) + 2.0
    }),
    ("std::max({a, b, c}) - std::min({a, b, c})", |[a, b, c]| a.max(b).max(c) - a.min(b).min(c)),
    ("sum({a, b, c})", |[a, b, c]| a + b + c),
    (
        "[&] { std::array<double, 3> all{a, b, c}; auto [x, y, z] = all; return all.back() + y * all.size(); }()",
        |[_, b, c]| c + 3.0 * b,
    ),
    ("[&] { std::array all{a, b}; all.fill(c); return all == std::array<double, 2>{c, c}; }()", |_| 1.0),
    ("[&] { const auto [whole, part] = split(a); return whole - part; }()", |[a, ..]| a.trunc() - a.fract()),
    ("[&] { int whole; std::tie(whole, std::ignore) = split(b); return whole; }()", |[_, b, _]| b.trunc()),
    ("std::get<1>(std::make_tuple(1, c)) * std::tuple_size_v<std::tuple<int, int, char>>", |[.., c]| 3.0 * c),
    ("[&] { std::tuple_element_t<0, std::tuple<int>> whole = a; return whole; }()", |[a, ..]| a.trunc()),
    ("__builtin_assume(a == a), __nanosleep(1), _Float16(a)", |[a, ..]| a),
];

pub(super) fn table() -> Table {
    let mut table = Table::new(HEADER, "", [[1.5, -2.25, 4.0], [7.75, 3.0, 3.0]]);
    CASES.iter().for_each(|(code, reference)| table.add(*code, reference));
    let values = [("uint8_t", "uint8_t(c)", ""), ("__half2", "__floats2half2_rn(a, c)", ".y"), ("double", "c", "")];
    let more = [("float4", "make_float4(a, a, a, c)", ".w"), ("Odd", "(Odd{1, 2, short(c)})", ".z")];
    for (ty, value, part) in values.into_iter().chain(more) {
        // `__ldg` is for what the kernel does not write.
        for (store, load) in [("wb", "ca"), ("cg", "cg"), ("cs", "cs"), ("wt", "cv"), ("wb", "lu")] {
            let cell = format!("own_cell<{ty}>()");
            let code = format!(
                "memset({cell}, 0, sizeof({ty})), __st{store}({cell}, {value}), __threadfence(), __ld{load}({cell}){part}"
            );
            table.add(code, |[.., c]| c);
        }
    }
    table.add("__ldg(rows + 3 * threadIdx.x) + __ldg((const Odd*)rows).x", |[a, ..]| a);
    let cell = "own_cell<float>()";
    table.add(
        format!("__builtin_nontemporal_store(float(b), {cell}), __builtin_nontemporal_load({cell})"),
        |[_, b, _]| b,
    );
    table
}

#[test]
fn cache_hints_vectors_and_standard_headers() {
    table().check();
}
