// Copying between any two layouts.

#pragma once

#include "steps.h"

struct Dimension {
    Int size, from, to;  // the strides are in bytes
};

// `across` and `down` are the dimensions with the least strides on either side, and are copied in tiles.
struct Copy {
    Operand x, y;
    Int bytes;  // that are adjacent on both sides
    Dimension across, down;
    const Dimension* outer;
    Int outer_count;
};

// BYTES is the size of an item, or 0 for any.
template <int BYTES>
static void copy_tile(const char* x, char* y, Dimension inner, Dimension outer, Int bytes) {
    if (inner.size < 8 && outer.size > inner.size) std::swap(inner, outer);
    for (Int i = 0; i < outer.size; i++, x += outer.from, y += outer.to) {
#pragma GCC unroll 4
        for (Int j = 0; j < inner.size; j++) std::memcpy(y + j * inner.to, x + j * inner.from, BYTES ? BYTES : bytes);
    }
}

// N planes into pixels, as the compiler vectorises it.
template <class T, int N>
static void interleave(const char* x, char* y, Dimension across, Dimension down, Int) {
    const T* __restrict from = reinterpret_cast<const T*>(x);
    T* __restrict to = reinterpret_cast<T*>(y);
    const Int plane = across.from / sizeof(T), count = down.size;
#pragma omp simd
    for (Int i = 0; i < count; i++) UNROLL for (int c = 0; c < N; c++) to[i * N + c] = from[c * plane + i];
}

// For words that are adjacent `down` in the source and `across` in the target.
static void transpose(const char* x, char* y, Dimension across, Dimension down, Int) {
    for (Int i = 0; i < down.size; i += LANES)
        for (Int j = 0; j < across.size; j += LANES) {
            const Int height = std::min<Int>(down.size - i, LANES), width = std::min<Int>(across.size - j, LANES);
            Words rows[LANES], next[LANES];
            UNROLL for (int r = 0; r < LANES; r++) rows[r] = r < width ? Words(load<F32>(x + 4 * i + (j + r) * across.from, height)) : Words{};
            UNROLL for (int round = 1; round < LANES; round *= 2) {
                UNROLL for (int r = 0; r < LANES / 2; r++) {
                    next[2 * r] = zip(rows[r], rows[r + LANES / 2], 0);
                    next[2 * r + 1] = zip(rows[r], rows[r + LANES / 2], 1);
                }
                UNROLL for (int r = 0; r < LANES; r++) rows[r] = next[r];
            }
            UNROLL for (int r = 0; r < LANES; r++)
                if (r < height) store<F32>(y + (i + r) * down.to + 4 * j, Vec(rows[r]), width);
        }
}

using CopyTile = void (*)(const char*, char*, Dimension, Dimension, Int);

static CopyTile fastest_for(const Copy& job) {
    const bool transposes = job.down.from == job.bytes && job.across.to == job.bytes;
    CopyTile found = copy_tile<0>;
    with_constant<7>(__builtin_ctzll(job.bytes) + 1, [&](auto N) {
        if (job.bytes == 1 << (N - 1)) found = copy_tile<1 << (N - 1)>;
    });
    if (transposes && job.bytes == 4 && std::min(job.across.size, job.down.size) >= 4) found = transpose;
    if (transposes && job.down.to == job.across.size * job.bytes)
        with_constant<3>(job.across.size, [&](auto N) {
            if (job.bytes == 1) found = interleave<uint8_t, N>;
            if (job.bytes == 2) found = interleave<uint16_t, N>;
            if (job.bytes == 4) found = interleave<uint32_t, N>;
        });
    return found;
}

extern "C" void copy(const Copy& job, Context& context) {
    const CopyTile copy_items = fastest_for(job);
    const Int items = std::clamp<Int>(16384 / job.bytes, 1, 4096), side = std::min<Int>(items, 32);
    const Int width = std::min(job.across.size, std::max(side, items / job.down.size)), height = std::max<Int>(items / width, 1);
    const Int columns = ceil_div(job.across.size, width), tiles = columns * ceil_div(job.down.size, height);
    Int tasks = tiles;
    for (Int d = 0; d < job.outer_count; d++) tasks *= job.outer[d].size;
    context.share(tasks, [&](Int task) {
        const Int left = task % columns * width, top = task % tiles / columns * height;
        Dimension across = job.across, down = job.down;
        const char* x = context.at(job.x) + left * across.from + top * down.from;
        char* y = context.at(job.y) + left * across.to + top * down.to;
        task /= tiles;
        for (Int d = job.outer_count - 1; d >= 0; task /= job.outer[d--].size)
            x += task % job.outer[d].size * job.outer[d].from, y += task % job.outer[d].size * job.outer[d].to;
        across.size = std::min(width, across.size - left), down.size = std::min(height, down.size - top);
        copy_items(x, y, across, down, job.bytes);
    });
}

struct Clear {
    Operand y;
    Int bytes, value;
};

extern "C" void clear(const Clear& job, Context& context) { std::memset(context.at(job.y), job.value, job.bytes); }
