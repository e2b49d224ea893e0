// Packed weights as floats, in one pass over memory. `unpacking.py` checks the sizes.

#include <cstdint>
#include <cstring>

using Int = int64_t;

// The codes lie in memory as [groups, words], in words of 32 bits. The lowest bits of a word come first.
struct Job {
    Int groups, words, bits, is_signed, threads;
};

// `body(code)` is the number that a code stands for.
template <int BITS, class Body>
void decode_groups(const Job job, const uint8_t* codes, const float* zero_point, const float* scale, float* weights,
                   const Body body) {
    constexpr int LANES = 32 / BITS;
#pragma omp parallel for schedule(static) num_threads(job.threads) firstprivate(body)
    for (Int group = 0; group < job.groups; group++) {
        const uint8_t* bytes = codes + group * job.words * 4;
        float* out = weights + group * job.words * LANES;
        const float offset = zero_point[group], factor = scale[group];
        if constexpr (BITS == 8) {
#pragma omp simd
            for (Int at = 0; at < job.words * 4; at++) out[at] = (body(bytes[at]) - offset) * factor;
        } else {
            for (Int at = 0; at < job.words; at++, out += LANES) {
                uint32_t word;
                std::memcpy(&word, bytes + at * 4, 4);
#pragma omp simd simdlen(8)
                for (int lane = 0; lane < LANES; lane++) {
                    out[lane] = (body(word >> lane * BITS & ((1 << BITS) - 1)) - offset) * factor;
                }
            }
        }
    }
}

template <int BITS>
void decode_bits(const Job job, const uint8_t* codes, const float* table, const float* zero_point, const float* scale,
                 float* weights) {
    const auto look_up = [=](int code) { return table[code]; };
    if (table) return decode_groups<BITS>(job, codes, zero_point, scale, weights, look_up);
    const int sign = job.is_signed << (BITS - 1);
    decode_groups<BITS>(job, codes, zero_point, scale, weights, [=](int code) { return float((code ^ sign) - sign); });
}

// `table` has an entry for each code, or is null for integers.
extern "C" void decode(const Job* job, const float* table, const uint8_t* codes, const float* zero_point,
                       const float* scale, float* weights) {
    const auto function = job->bits == 8 ? decode_bits<8> : job->bits == 4 ? decode_bits<4> : decode_bits<2>;
    function(*job, codes, table, zero_point, scale, weights);
}
