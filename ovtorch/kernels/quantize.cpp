// FakeQuantize and its gradient, each in one pass. `quantize.py` checks the sizes. Build it with -ffp-contract=off: a
// product that is fused with the next subtraction breaks near-ties otherwise than the runtime.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

using Int = int64_t;

constexpr Int RUN = 4096;  // the most elements that a thread takes at a time

struct BFloat16 {
    uint16_t bits;

    BFloat16(float value) {
        uint32_t word;
        std::memcpy(&word, &value, 4);
        bits = (word + 0x7FFF + (word >> 16 & 1)) >> 16;
    }

    operator float() const {
        const uint32_t word = uint32_t(bits) << 16;
        float value;
        std::memcpy(&value, &word, 4);
        return value;
    }
};

// The data lies in memory as [rows, channels, inner].
struct Job {
    Int rows, channels, inner, is_bfloat16, threads;
};

// Calls `body(element, channel)` for each element, in loops that the compiler turns into vector instructions.
template <class Body>
void for_each(const Job job, const Body body) {
    if (job.inner == 1) {
#pragma omp parallel for schedule(static) num_threads(job.threads) firstprivate(body)
        for (Int row = 0; row < job.rows; row++) {
            const Int first = row * job.channels, channels = job.channels;
#pragma omp simd
            for (Int channel = 0; channel < channels; channel++) body(first + channel, channel);
        }
        return;
    }
#pragma omp parallel for collapse(2) schedule(static) num_threads(job.threads) firstprivate(body)
    for (Int plane = 0; plane < job.rows * job.channels; plane++) {
        for (Int start = 0; start < job.inner; start += RUN) {
            const Int first = plane * job.inner + start, last = first + std::min(RUN, job.inner - start);
            const Int channel = plane % job.channels;
#pragma omp simd
            for (Int at = first; at < last; at++) body(at, channel);
        }
    }
}

// As `torch.addcmul` rounds it.
inline float multiply_add(float a, float b, float c) {
#if defined(__FMA__) || defined(__aarch64__)
    return std::fma(a, b, c);
#else
    return a * b + c;
#endif
}

template <class T>
void quantize(const Job job, const float* table, const T* x, T* y, uint8_t* is_inside) {
    const float *low = table, *high = low + job.channels, *scale = high + job.channels;
    const float *start = scale + job.channels, *step = start + job.channels;
    for_each(job, [=](Int at, Int c) {
        const float value = x[at], bottom = low[c], top = high[c];
        const float raised = value < bottom ? bottom : value, clamped = raised > top ? top : raised;  // NaN stays
        y[at] = multiply_add(std::nearbyint(clamped * scale[c] - bottom * scale[c]), step[c], start[c]);
        is_inside[at] = clamped == value;
    });
}

template <class T>
void pass_gradient(const Job job, const float* slope, const T* given, T* passed, const uint8_t* is_inside) {
    for_each(job, [=](Int at, Int c) {
        const float value = given[at] * slope[c];
        passed[at] = is_inside[at] ? value : 0.0f;
    });
}

// `table` has a row each for the input's low and high end, its scale, the output's low end and its step.
extern "C" void forward(const Job* job, const float* table, const void* x, void* y, uint8_t* is_inside) {
    if (job->is_bfloat16) return quantize(*job, table, (const BFloat16*)x, (BFloat16*)y, is_inside);
    quantize(*job, table, (const float*)x, (float*)y, is_inside);
}

extern "C" void backward(const Job* job, const float* slope, const void* given, void* passed, const uint8_t* is_inside) {
    if (job->is_bfloat16) return pass_gradient(*job, slope, (const BFloat16*)given, (BFloat16*)passed, is_inside);
    pass_gradient(*job, slope, (const float*)given, (float*)passed, is_inside);
}
