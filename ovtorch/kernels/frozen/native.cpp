// Convolutions, matrix products and pools on channels-last f32 tensors. `native.py` packs the weights, checks every
// size and mirrors these structs. The vectors are the compiler's own, so one source serves AVX-512, AVX2 and NEON.

#include <algorithm>
#include <cfloat>
#include <cstdint>
#include <cstring>
#include <memory>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int LANES = 16, VECTORS = 4;
#elif defined(__AVX__)
constexpr int LANES = 8, VECTORS = 2;
#elif defined(__aarch64__)
constexpr int LANES = 4, VECTORS = 4;
#else
constexpr int LANES = 4, VECTORS = 2;
#endif

constexpr int TILE = 6;     // rows whose sums stay in registers, each VECTORS wide
constexpr int BLOCK = 96;   // rows whose sums stay in the first cache
constexpr int DEPTH = 256;  // weights of one channel that all rows of a block take in turn
constexpr int LINE = 16;    // floats in a cache line

using Int = int64_t;
typedef float Vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Words __attribute__((vector_size(4 * LANES), aligned(4)));

enum Op : Int { ADD, MUL, CLAMP_MIN, CLAMP_MAX, PRELU, ROUND, HARDSWISH };

struct Stage {
    Op op;
    const float* operand;  // a value for each channel; null for the call's other tensor
};

struct Axis {
    Int input, output, kernel, stride, dilation, pad;
    Int start(Int position) const { return position * stride - pad; }
    bool holds(Int position) const { return 0 <= position && position < input; }
};

struct Layer {
    const float* weights;  // [group, panel, tap and input, vectors * LANES]; codes share words along the third axis
    const float* grids;    // of codes: [panel, input / grid_size, scale or zero point, vectors * LANES]
    const float* scales;   // of integer sums, if each word of the input and the weights holds four channels' codes
    const float* offsets;  // int32: where those sums start, which takes out the input's zero point
    const float* bias;
    const Stage* stages;
    Int stage_count, bits, grid_size;
    Int padding;                  // the bits of a word outside the input
    Int groups, inputs, outputs;  // the channels are those of one group
    Int vectors;                  // in a panel: the output channels that are computed together
    Int batch;
    Axis h, w;
};

// A block of one panel's sums, and where it belongs in the output.
struct Sums {
    alignas(64) Vec at[BLOCK * VECTORS];
    Int first_row, rows, first_channel, channels;
};

static Int ceil_div(Int a, Int b) { return (a + b - 1) / b; }
static Vec load(const float* from) { return *reinterpret_cast<const Vec*>(from); }

// The last vector of a row may hold fewer than LANES channels.
#if defined(__AVX512F__)
static __mmask16 first(Int count) { return (1u << std::clamp<Int>(count, 0, LANES)) - 1; }
static Vec load(const float* from, Int count) { return _mm512_maskz_loadu_ps(first(count), from); }
static void store(float* to, Vec value, Int count) { _mm512_mask_storeu_ps(to, first(count), value); }
#else
static Vec load(const float* from, Int count) {
    if (count >= LANES) return load(from);
    Vec value{};
    for (Int lane = 0; lane < count; lane++) value[lane] = from[lane];
    return value;
}
static void store(float* to, Vec value, Int count) {
    if (count >= LANES) return void(*reinterpret_cast<Vec*>(to) = value);
    for (Int lane = 0; lane < count; lane++) to[lane] = value[lane];
}
#endif

// Both keep a NaN in `x`, as torch does.
static Vec at_least(Vec x, Vec bound) { return x < bound ? bound : x; }
static Vec at_most(Vec x, Vec bound) { return x > bound ? bound : x; }

// Calls `body` with a count from 1 to MOST as a constant, so that its loops unroll into registers.
template <int MOST, class Body>
static void with_constant(Int count, Body body) {
    if (count == MOST) return body(std::integral_constant<int, MOST>());
    if constexpr (MOST > 1) with_constant<MOST - 1>(count, body);
}

// Runs the stages on a block of sums, and writes it out.
template <int V>
static void finish(const Layer& layer, Sums& sums, const float* other, float* y) {
    const Int stride = layer.groups * layer.outputs, corner = sums.first_row * stride + sums.first_channel;
    const Int rows = sums.rows, channels = sums.channels;
    auto each = [&](auto body) {
        for (Int row = 0; row < rows; row++)
            for (int v = 0; v < V; v++) body(sums.at[row * V + v], corner + row * stride + v * LANES, v);
    };
    for (const Stage* stage = layer.stages; stage < layer.stages + layer.stage_count; stage++) {
        Vec operand[V];
        for (int v = 0; v < V && stage->operand; v++) operand[v] = load(stage->operand + sums.first_channel + v * LANES);
        auto map = [&](auto f) { each([&](Vec& x, Int, int v) { x = f(x, operand[v]); }); };
        auto zip = [&](auto f) {
            if (stage->operand) return map(f);
            each([&](Vec& x, Int place, int v) { x = f(x, load(other + place, channels - v * LANES)); });
        };
        switch (stage->op) {
            case ADD: zip([](Vec x, Vec c) { return x + c; }); break;
            case MUL: zip([](Vec x, Vec c) { return x * c; }); break;
            case CLAMP_MIN: map([](Vec x, Vec c) { return at_least(x, c); }); break;
            case CLAMP_MAX: map([](Vec x, Vec c) { return at_most(x, c); }); break;
            case PRELU: map([](Vec x, Vec c) { return x > 0 ? x : x * c; }); break;
            case ROUND: map([](Vec x, Vec) { return (x + 0x1.8p23f) - 0x1.8p23f; }); break;  // exact below 2^22
            case HARDSWISH: map([](Vec x, Vec) { return x * at_most(at_least(x + 3, Vec{}), Vec{} + 6) / 6; }); break;
        }
    }
    each([&](Vec& x, Int place, int v) { store(y + place, x, channels - v * LANES); });
}

static Vec multiply_add(Vec sum, const float* x, Vec weight) { return sum + *x * weight; }

// Four unsigned codes times four signed ones in each lane. Without VNNI, a sum of two products stops at 16 bits.
static Words multiply_add(Words sum, const float* x, Words weight) {
    int32_t word;
    std::memcpy(&word, x, sizeof word);
    const Words codes = Words{} + word;
#if defined(__AVX512VNNI__)
    return Words(_mm512_dpbusd_epi32(__m512i(sum), __m512i(codes), __m512i(weight)));
#elif defined(__AVX512BW__)
    return sum + Words(_mm512_madd_epi16(_mm512_maddubs_epi16(__m512i(codes), __m512i(weight)), _mm512_set1_epi16(1)));
#elif defined(__AVX512F__) || !defined(__AVX2__)
    __builtin_trap();  // see largest_code
#elif defined(__AVXVNNI__)
    return Words(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(codes), __m256i(weight)));
#else
    return sum + Words(_mm256_madd_epi16(_mm256_maddubs_epi16(__m256i(codes), __m256i(weight)), _mm256_set1_epi16(1)));
#endif
}

// The largest magnitude of a weight for which the above is exact, or 0 if this CPU has no such instruction.
extern "C" int largest_code() {
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
    return 128;
#elif defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
    return 64;
#else
    return 0;
#endif
}

// sums += rows[:, from : from + depth] @ weights, while the lines from `ahead` on are fetched for later.
template <int R, int V, class T>
static void tile(const float* const* rows, Int from, Int depth, const T* weights, Vec* sums, const float* ahead) {
    const float* row[R];
    T sum[R][V] = {};
    for (int r = 0; r < R; r++) row[r] = rows[r] + from;
    for (Int k = 0; k < depth; k++, weights += V) {
        __builtin_prefetch(ahead + k * (LINE / 2), 0, 2);
        for (int r = 0; r < R; r++)
            for (int v = 0; v < V; v++) sum[r][v] = multiply_add(sum[r][v], row[r] + k, weights[v]);
    }
    for (int r = 0; r < R; r++)
        for (int v = 0; v < V; v++) sums[r * V + v] = Vec(T(sums[r * V + v]) + sum[r][v]);
}

// Few rows would wait for their weights to come from memory, so the tiles share out the fetching of the next ones.
template <int V, class T = Vec>
static void accumulate(const float* const* rows, Int from, Int depth, const float* weights, Sums& sums) {
    const float *next = weights + depth * V * LANES, *ahead = next;
    for (Int row = 0; row < sums.rows; row += TILE) {
        with_constant<TILE>(std::min<Int>(sums.rows - row, TILE), [&](auto R) {
            tile<R, V>(rows + row, from, depth, reinterpret_cast<const T*>(weights), sums.at + row * V, ahead);
        });
        ahead = std::min(ahead + depth * (LINE / 2), next + depth * V * LANES);
    }
}

template <int BITS>
static Vec code(Words words, int place) {
    return __builtin_convertvector((words >> (BITS * place)) & ((1 << BITS) - 1), Vec);
}

// The same for a panel of codes. A few rows multiply them as they are; more share a decoded copy.
template <int V, int BITS>
static void accumulate_codes(const Layer& layer, Int panel, const float* const* rows, Sums& sums) {
    constexpr int PER_WORD = 32 / BITS;
    const Words* words = reinterpret_cast<const Words*>(layer.weights) + panel * (layer.inputs / PER_WORD) * V;
    const Vec* grid = reinterpret_cast<const Vec*>(layer.grids) + panel * (layer.inputs / layer.grid_size) * 2 * V;
    for (Int end = layer.grid_size; end <= layer.inputs; end += layer.grid_size, grid += 2 * V) {
        for (Int from = end - layer.grid_size; from < end; from += DEPTH) {
            const Int depth = std::min<Int>(end - from, DEPTH);
            const Words* codes = words + from / PER_WORD * V;
            if (sums.rows > 2) {
                alignas(64) Vec decoded[DEPTH * V];
                for (Int k = 0; k < depth; k++)
                    for (int v = 0; v < V; v++)
                        decoded[k * V + v] = (code<BITS>(codes[k / PER_WORD * V + v], k % PER_WORD) - grid[V + v]) * grid[v];
                accumulate<V>(rows, from, depth, reinterpret_cast<float*>(decoded), sums);
                continue;
            }
            for (Int row = 0; row < sums.rows; row++) {
                Vec sum[V] = {};
                const float* x = rows[row] + from;
                for (const Words* word = codes; x < rows[row] + from + depth; word += V, x += PER_WORD) {
                    for (int v = 0; v < V; v++) __builtin_prefetch(word + v + 4096 / sizeof(Words), 0, 2);
#pragma GCC unroll 8
                    for (int place = 0; place < PER_WORD; place++)
                        for (int v = 0; v < V; v++) sum[v] += x[place] * (code<BITS>(word[v], place) - grid[V + v]);
                }
                for (int v = 0; v < V; v++) sums.at[row * V + v] += sum[v] * grid[v];
            }
        }
    }
}

// For each row of the kernel and each output pixel, the run of inputs that it multiplies. Most runs lie in `x` as they
// are; those that are padded, dilated or of one group among several are put together in `scratch`.
static void find_runs(const Layer& layer, const float* x, Int group, const Sums& sums, const float** runs, float* scratch) {
    const Axis &h = layer.h, &w = layer.w;
    const Int channels = layer.groups * layer.inputs, length = w.kernel * layer.inputs;
    const Vec padding = Vec(Words{} + int32_t(layer.padding));
    const bool adjacent = w.kernel == 1 || (w.dilation == 1 && layer.groups == 1);
    Int column = sums.first_row % w.output, line = sums.first_row / w.output % h.output;
    const float* image = x + sums.first_row / w.output / h.output * h.input * w.input * channels + group * layer.inputs;
    for (Int row = 0; row < sums.rows; row++) {
        for (Int i = 0, top = h.start(line), left = w.start(column); i < h.kernel; i++, top += h.dilation) {
            if (adjacent && h.holds(top) && left >= 0 && left + w.kernel <= w.input) {
                runs[i * BLOCK + row] = image + (top * w.input + left) * channels;
                continue;
            }
            runs[i * BLOCK + row] = scratch;
            for (Int j = 0, at = left; j < w.kernel; j++, at += w.dilation) {
                const float* pixel = h.holds(top) && w.holds(at) ? image + (top * w.input + at) * channels : nullptr;
                for (Int c = 0; c < layer.inputs; c += LANES)
                    store(scratch + j * layer.inputs + c, pixel ? load(pixel + c, layer.inputs - c) : padding, layer.inputs - c);
            }
            scratch += length;
        }
        if (++column < w.output) continue;
        column = 0;
        if (++line == h.output) line = 0, image += h.input * w.input * channels;
    }
}

template <int V>
static void multiply(const Layer& layer, const float* x, const float* other, float* y, int threads) {
    const Int pixels = layer.batch * layer.h.output * layer.w.output, length = layer.w.kernel * layer.inputs;
    const Int panels = ceil_div(layer.outputs, V * LANES), columns = layer.groups * panels;
    // Blocks of equal size, and as many as give each thread the same share.
    Int blocks = ceil_div(pixels, BLOCK);
    if (columns < 8 * threads && blocks * columns % threads && pixels >= 2 * TILE * threads)
        blocks = ceil_div(blocks, threads) * threads;
    const Int block_rows = ceil_div(ceil_div(pixels, blocks), TILE) * TILE;
    const Int depth = ceil_div(length, ceil_div(length, DEPTH)), tasks = ceil_div(pixels, block_rows) * columns;
#pragma omp parallel num_threads(threads)
    {
        std::unique_ptr<const float*[]> runs(new const float*[layer.h.kernel * BLOCK]);
        std::unique_ptr<float[]> scratch(new float[layer.h.kernel * block_rows * length]);
        Sums sums;
        Int found = -1;
#pragma omp for schedule(static) nowait
        for (Int task = 0; task < tasks; task++) {
            const Int column = task % columns, group = column / panels, offset = column % panels * V * LANES;
            sums.first_row = task / columns * block_rows;
            sums.rows = std::min(block_rows, pixels - sums.first_row);
            sums.first_channel = group * layer.outputs + offset;
            sums.channels = layer.outputs - offset;
            if (found != task / panels) find_runs(layer, x, group, sums, runs.get(), scratch.get());
            found = task / panels;
            auto each = [&](auto body) {
                for (int v = 0; v < V; v++)
                    for (Int row = 0; row < sums.rows; row++) body(sums.at[row * V + v], sums.first_channel + v * LANES);
            };
            each([&](Vec& sum, Int channel) { sum = load((layer.scales ? layer.offsets : layer.bias) + channel); });
            if (layer.bits == 4) accumulate_codes<V, 4>(layer, column, runs.get(), sums);
            if (layer.bits == 8) accumulate_codes<V, 8>(layer, column, runs.get(), sums);
            for (Int i = 0; i < layer.h.kernel && !layer.bits; i++)
                for (Int from = 0; from < length; from += depth) {
                    const float* weights = layer.weights + ((column * layer.h.kernel + i) * length + from) * V * LANES;
                    const auto add = layer.scales ? accumulate<V, Words> : accumulate<V, Vec>;
                    add(&runs[i * BLOCK], from, std::min(depth, length - from), weights, sums);
                }
            if (layer.scales)
                each([&](Vec& sum, Int channel) {
                    sum = __builtin_convertvector(Words(sum), Vec) * load(layer.scales + channel) + load(layer.bias + channel);
                });
            finish<V>(layer, sums, other, y);
        }
    }
}

// The taps of a window that fall inside the input, as a half-open range.
static std::pair<Int, Int> inside(const Axis& axis, Int start) {
    Int begin = 0, end = axis.kernel;
    while (begin < end && !axis.holds(start + begin * axis.dilation)) begin++;
    while (begin < end && !axis.holds(start + (end - 1) * axis.dilation)) end--;
    return {begin, end};
}

// Each channel on its own: `fold` takes a window's inputs, with their weights, into a sum that starts from the bias.
template <int V, class Fold>
static void slide(const Layer& layer, const float* x, const float* other, float* y, int threads, Fold fold) {
    const Int channels = layer.outputs, panels = ceil_div(channels, V * LANES);
    const Int pixels = layer.batch * layer.h.output * layer.w.output;
    const Int block_rows = std::min<Int>(ceil_div(pixels, threads), BLOCK), tasks = ceil_div(pixels, block_rows) * panels;
#pragma omp parallel for schedule(static) num_threads(threads)
    for (Int task = 0; task < tasks; task++) {
        const Axis h = layer.h, w = layer.w;  // copies stay in registers
        Sums sums;
        sums.first_row = task / panels * block_rows;
        sums.rows = std::min(block_rows, pixels - sums.first_row);
        sums.first_channel = task % panels * V * LANES;
        const Int count = sums.channels = channels - sums.first_channel;
        const Int down = h.dilation * w.input * channels, across = w.dilation * channels;
        const bool whole = count >= V * LANES;
        const Vec* weights = reinterpret_cast<const Vec*>(layer.weights) + task % panels * h.kernel * w.kernel * V;
        for (Int row = 0; row < sums.rows;) {
            const Int line = (sums.first_row + row) / w.output, top = h.start(line % h.output);
            const float* image = x + line / h.output * h.input * w.input * channels + sums.first_channel;
            const auto [first_i, end_i] = inside(h, top);
            for (Int column = sums.first_row + row - line * w.output; column < w.output && row < sums.rows; column++, row++) {
                const auto [first_j, end_j] = inside(w, w.start(column));
                const float* corner = image + (top * w.input + w.start(column)) * channels;
                Vec sum[V];
                for (int v = 0; v < V; v++) sum[v] = load(layer.bias + sums.first_channel + v * LANES);
                for (Int i = first_i; i < end_i; i++)
                    for (Int j = first_j; j < end_j; j++) {
                        const float* from = corner + i * down + j * across;
                        for (int v = 0; v < V; v++) {
                            const Vec input = whole ? load(from + v * LANES) : load(from + v * LANES, count - v * LANES);
                            sum[v] = fold(sum[v], input, weights + (i * w.kernel + j) * V + v);
                        }
                    }
                for (int v = 0; v < V; v++) sums.at[row * V + v] = sum[v];
            }
        }
        finish<V>(layer, sums, other, y);
    }
}

#define KERNEL(name, ...)                                                                                  \
    extern "C" void name(const Layer& layer, const float* x, const float* other, float* y, int threads) { \
        with_constant<VECTORS>(layer.vectors, [&](auto V) { __VA_ARGS__; });                               \
    }

static Vec weigh(Vec sum, Vec x, const Vec* weight) { return sum + x * *weight; }
static Vec keep_larger(Vec most, Vec x, const Vec*) { return x != x ? x : at_least(most, x); }

KERNEL(dense, multiply<V>(layer, x, other, y, threads))
KERNEL(depthwise, slide<V>(layer, x, other, y, threads, [](auto... args) { return weigh(args...); }))
KERNEL(max_pool, slide<V>(layer, x, other, y, threads, [](auto... args) { return keep_larger(args...); }))
KERNEL(pointwise, slide<V>(layer, x, other, y, threads, [](Vec, Vec input, const Vec*) { return input; }))

extern "C" void rms_norm(const float* x, const float* weight, float* y, Int rows, Int width, float eps, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (Int row = 0; row < rows; row++) {
        const float* from = x + row * width;
        float squares = 0;
#pragma omp simd reduction(+ : squares)
        for (Int c = 0; c < width; c++) squares += from[c] * from[c];
        const float scale = 1 / __builtin_sqrtf(squares / width + eps);
        for (Int c = 0; c < width; c++) y[row * width + c] = from[c] * scale * weight[c];
    }
}

// The codes of values that lie on a quantizer's grid.
extern "C" void encode(const float* x, uint8_t* codes, Int count, float scale, float shift, int threads) {
#pragma omp parallel for simd schedule(static) num_threads(threads)
    for (Int index = 0; index < count; index++) codes[index] = int32_t(x[index] * scale + shift);
}

// Greedy suppression among boxes that come by group and falling score, as in suppression.py.
extern "C" void suppress(const float* boxes, const Int* groups, int32_t* beaten, Int count, float threshold) {
    const float *left = boxes, *top = left + count, *right = top + count, *bottom = right + count;
    for (Int i = 0, end = 0; i < count; i++) {
        while (end < count && groups[end] == groups[i]) end++;
        if (beaten[i]) continue;
        const float area = (right[i] - left[i]) * (bottom[i] - top[i]);
#pragma omp simd
        for (Int j = i + 1; j < end; j++) {
            const float width = std::min<float>(right[i], right[j]) - std::max<float>(left[i], left[j]);
            const float height = std::min<float>(bottom[i], bottom[j]) - std::max<float>(top[i], top[j]);
            const float shared = std::max<float>(width, 0) * std::max<float>(height, 0), other = (right[j] - left[j]) * (bottom[j] - top[j]);
            beaten[j] |= shared / (std::max<float>(area, FLT_MIN) + std::max<float>(other, FLT_MIN) - shared) > threshold;
        }
    }
}

extern "C" int lanes() { return LANES; }
extern "C" int vectors() { return VECTORS; }
