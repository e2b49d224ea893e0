// Runs a plan: all of its steps in one parallel region, with a barrier between them.

#pragma once

#include <omp.h>

#include <atomic>
#include <vector>

#include "vectors.h"

// A tensor whose pixels, or rows, are evenly spaced, and whose channels lie side by side.
struct Operand {
    Int buffer, offset, stride;  // in bytes
    Int repeat;                  // so many pixels in a row are the same one, as in a gate for each image
    Int advance;                 // for each iteration of a loop
    Type type;
};

// How many tasks have been taken from one thread's share: from its front in the low half, from its back in the high.
struct alignas(64) Taken {
    std::atomic<uint64_t> count;
};

// What one thread knows while it runs a step.
struct Context {
    char* const* buffers;
    Taken *taken, *next_taken;  // for each thread, in this step and in the next that is shared
    Int thread, threads, iteration;
    bool saw_nan;

    char* at(const Operand& x) const { return buffers[x.buffer] + x.offset + iteration * x.advance; }

    // Calls `body` for each task on some thread. A thread's own share is the same part of each tensor, and so is in its
    // cache. It then helps from the back of the others', since cores are seldom equally fast.
    template <class Body>
    INLINE void share(Int tasks, Body body) {
        if (threads > 1) next_taken[thread].count.store(0, std::memory_order_relaxed);
        for (Int turn = 0; turn < threads; turn++) {
            const Int owner = (thread + turn) % threads;
            const Int begin = tasks * owner / threads, end = tasks * (owner + 1) / threads;
            for (uint64_t alone = 0;; alone++) {
                const uint64_t ticket = uint64_t(1) << (turn ? 32 : 0);
                const uint64_t count = threads == 1 ? alone : taken[owner].count.fetch_add(ticket, std::memory_order_relaxed);
                const Int front = uint32_t(count), back = count >> 32;
                if (front + back >= end - begin) break;
                body(turn ? end - 1 - back : begin + front);
            }
        }
        if (threads > 1) std::swap(taken, next_taken);
    }
};

// Memory of this thread's own for each type, which the next step may overwrite.
template <class T>
static T* scratch(Int count) {
    struct alignas(64) Line {
        char bytes[64];
    };
    static thread_local std::vector<Line> lines;
    lines.resize(std::max<size_t>(lines.size(), ceil_div(count * sizeof(T), sizeof(Line)) + 1));
    return reinterpret_cast<T*>(lines.data());
}

struct Step {
    void (*function)(const void* parameters, Context&);
    const void* parameters;
    Int is_parallel;
};

struct Loop {
    const Step* steps;
    Int count, iterations;
};

// Steps that are too small to share follow each other on the first thread, without a barrier.
static void run_steps(const Step* steps, Int count, Context& context) {
    const Int threads = context.threads;
    for (const Step *step = steps, *end = steps + count; step < end; step++) {
        context.threads = step->is_parallel ? threads : 1;
        if (context.thread < context.threads) step->function(step->parameters, context);
        if (threads > 1 && (step->is_parallel || step + 1 == end || step[1].is_parallel)) {
#pragma omp barrier
        }
    }
    context.threads = threads;
}

extern "C" void loop(const Loop& loop, Context& context) {
    for (context.iteration = 0; context.iteration < loop.iterations; context.iteration++)
        run_steps(loop.steps, loop.count, context);
    context.iteration = 0;
}

struct Place {
    Int base, offset;
};

struct Plan {
    const Step* steps;
    const Place* places;  // of the buffers
    Int step_count, buffer_count;
};

// Returns whether a step that can't pass on a NaN faithfully has met one.
extern "C" int run(const Plan& plan, char* const* bases, int threads) {
    std::vector<char*> buffers(plan.buffer_count);
    for (Int i = 0; i < plan.buffer_count; i++) buffers[i] = bases[plan.places[i].base] + plan.places[i].offset;
    std::vector<Taken> taken(2 * threads);
    auto work = [&](Int thread, Int threads) {
        Context context{buffers.data(), &taken[0], &taken[threads], thread, threads, 0, false};
        run_steps(plan.steps, plan.step_count, context);
        return context.saw_nan;
    };
    if (threads == 1) return work(0, 1);
    int saw_nan = 0;
#pragma omp parallel num_threads(threads) reduction(| : saw_nan)
    saw_nan |= work(omp_get_thread_num(), omp_get_num_threads());
    return saw_nan;
}
