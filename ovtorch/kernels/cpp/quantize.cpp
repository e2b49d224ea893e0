// The quantizers of a model in training, in one pass each way. `quantize.py` checks the sizes.

#include <cfloat>
#include <vector>

#include "vectors.h"

constexpr Int RUN = 4096;  // the most elements that a thread takes at a time

// The data lies in memory as [rows, channels, inner].
struct Job {
    Int rows, channels, inner;
    Type type;
    Int threads;
};

// A value for each channel, with room to read a whole vector from the last.
struct Channels : std::vector<float> {
    explicit Channels(const Job& job, const float* values = nullptr) : vector(job.channels + LANES) {
        if (values) std::copy_n(values, job.channels, begin());
    }
};

// Calls `body(element, count, of)` for each vector, on the threads of the enclosing team. `of` picks the vector's
// values from those of all channels.
template <class Body>
static INLINE void for_each(const Job job, Body body) {
    auto in_vectors = [](Int size, auto step) INLINED {
        Int at = 0;
        for (; at + LANES <= size; at += LANES) step(at, LANES);
        if (at < size) step(at, size - at);
    };
    const Int runs = ceil_div(job.inner, RUN);
#pragma omp for schedule(static) nowait
    for (Int task = 0; task < job.rows * (job.inner == 1 ? 1 : job.channels * runs); task++)
        if (job.inner == 1)
            in_vectors(job.channels, [&](Int at, Int count) INLINED {
                body(task * job.channels + at, count, [=](const float* values) { return read<Vec>(values + at); });
            });
        else {
            const Int plane = task / runs, start = task % runs * RUN, channel = plane % job.channels;
            in_vectors(std::min(RUN, job.inner - start), [&](Int at, Int count) INLINED {
                body(plane * job.inner + start + at, count, [=](const float* values) { return all(values[channel]); });
            });
        }
}

enum Outcome : int { REFUSED, ALL_INSIDE, CLIPPED };

// `ends` are the low and high ends of the input's range and then of the output's, each with a value for each channel.
extern "C" int forward(const Job& job, const float* const* ends, Int levels, const char* x, char* y, char* is_inside, float* slope) {
    const Channels lows(job, ends[0]), highs(job, ends[1]), starts(job, ends[2]);
    Channels scales(job), steps(job);
    for (Int c = 0; c < job.channels; c++) {
        const float span = highs[c] - lows[c];
        if (!(span > levels * FLT_MIN)) return REFUSED;
        scales[c] = (levels - 1) / span, steps[c] = (ends[3][c] - starts[c]) / (levels - 1);
        slope[c] = scales[c] * steps[c];
    }
    const float *low = lows.data(), *high = highs.data(), *scale = scales.data(), *start = starts.data(), *step = steps.data();
    bool has_clipped = false;
#pragma omp parallel num_threads(job.threads) reduction(|| : has_clipped)
    with_type(job.type, [&](auto type) INLINED {
        constexpr Type T = decltype(type)::value;
        Vec outside{};
        for_each(job, [=, &outside](Int at, Int count, auto of) INLINED {
            const Vec value = load<T>(x + at * T, count), clamped = at_most(at_least(value, of(low)), of(high));
            const Vec index = unfused(clamped * of(scale)) - unfused(of(low) * of(scale));
            store<T>(y + at * T, rounded(index) * of(step) + of(start), count);
            store<U8>(is_inside + at, clamped == value ? all(1) : Vec{}, count);
            outside = (count == LANES ? clamped : up_to(count, clamped, value)) == value ? outside : all(1);
        });
        has_clipped = total(outside) > 0;
    });
    return has_clipped ? CLIPPED : ALL_INSIDE;
}

extern "C" void backward(const Job& job, const float* slope, const char* given, char* passed, const char* is_inside) {
    const Channels slopes(job, slope);
    slope = slopes.data();
#pragma omp parallel num_threads(job.threads)
    with_type(job.type, [&](auto type) INLINED {
        constexpr Type T = decltype(type)::value;
        for_each(job, [=](Int at, Int count, auto of) INLINED {
            const Vec value = load<T>(given + at * T, count) * of(slope);
            store<T>(passed + at * T, load<U8>(is_inside + at, count) > 0 ? value : Vec{}, count);
        });
    });
}

// The nearest of `(code - zero_point) * scale`. Each of the job's channels is a run of weights with a scale of its own.
extern "C" void round_weight(const Job& job, const float* scale, const float* zero_point, const char* x, char* y, float low, float high) {
    const Channels scales(job, scale), zero_points(job, zero_point);
#pragma omp parallel num_threads(job.threads)
    for_each(job, [=, scale = scales.data(), zero_point = zero_points.data()](Int at, Int count, auto of) INLINED {
        const Vec position = load<F32>(x + at * F32, count) / (of(scale) == 0 ? all(1) : of(scale)) + of(zero_point);
        const Vec code = rounded(at_most(at_least(position, all(low)), all(high)));
        store<F32>(y + at * F32, (code - of(zero_point)) * of(scale), count);
    });
}
