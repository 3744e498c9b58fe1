// Enough of CUDA C for g++ to run generated kernels. It takes the place of the prelude's one include.
// A thread is a coroutine that gives way at each barrier. No system header is read, for speed.

#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define memcpy __builtin_memcpy

struct Index {
    unsigned x;
};
static Index blockIdx, blockDim, threadIdx;

#define OF_ONE(name) extern "C" double name(double); extern "C" float name##f(float);
#define OF_TWO(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
OF_ONE(fabs) OF_ONE(floor) OF_ONE(ceil) OF_ONE(trunc) OF_ONE(rint) OF_ONE(sqrt) OF_ONE(exp)
OF_ONE(expm1) OF_ONE(log) OF_ONE(log1p) OF_ONE(log2) OF_ONE(log10) OF_ONE(sin) OF_ONE(cos)
OF_ONE(tan) OF_ONE(asin) OF_ONE(acos) OF_ONE(atan) OF_ONE(sinh) OF_ONE(cosh) OF_ONE(tanh)
OF_ONE(asinh) OF_ONE(acosh) OF_ONE(atanh) OF_ONE(erf) OF_ONE(erfc) OF_ONE(lgamma)
OF_TWO(copysign) OF_TWO(fmod) OF_TWO(pow) OF_TWO(atan2) OF_TWO(hypot)

static inline float __half2float(_Float16 x) { return x; }
static inline _Float16 __float2half_rn(float x) { return x; }
static inline _Float16 __ushort_as_half(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
static inline unsigned short __half_as_ushort(_Float16 x) { return __builtin_bit_cast(unsigned short, x); }

template <class T> static void atomicAdd(T* place, T value) { *place += value; }

template <class T> static T atomicCAS(T* place, T expected, T wanted) {
    T seen = *place;
    if (seen == expected) *place = wanted;
    return seen;
}

namespace std {
template <class Result, class...> struct coroutine_traits {
    using promise_type = typename Result::promise_type;
};

template <class Promise = void> struct coroutine_handle {
    void* frame;
    static coroutine_handle from_address(void* frame) noexcept { return {frame}; }
    void* address() const noexcept { return frame; }
    operator coroutine_handle<>() const noexcept { return {frame}; }
};
}  // namespace std

struct Pause {
    bool await_ready() noexcept { return false; }
    template <class Handle> void await_suspend(Handle) noexcept {}
    void await_resume() noexcept {}
};

extern "C" void* malloc(__SIZE_TYPE__);
extern "C" void free(void*);

struct Thread {
    void* frame;
    struct promise_type {
        static void* operator new(__SIZE_TYPE__ size) { return malloc(size); }
        static void operator delete(void* frame) { free(frame); }
        Thread get_return_object() { return {__builtin_coro_promise(this, 1, true)}; }
        Pause initial_suspend() { return {}; }
        Pause final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
};

#define __syncthreads() co_await Pause()

// Blocks and threads run backwards, so that code which counts on their order goes wrong.
template <class Start> static int run_plain(unsigned blocks, unsigned threads, Start start) {
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = threads; threadIdx.x--;) start();
    return 0;
}

// Returns 1 if only some of a block's threads reach a barrier.
template <class Start> static int run_with_barriers(unsigned blocks, unsigned threads, Start start) {
    Thread all[1024];
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x--;) {
        for (unsigned at = 0; at < threads; at++) all[at] = start();
        for (unsigned done = 0; done < threads;) {
            for (threadIdx.x = threads; threadIdx.x--;) {
                __builtin_coro_resume(all[threadIdx.x].frame);
                done += __builtin_coro_done(all[threadIdx.x].frame);
            }
            if (done % threads) return 1;
        }
        for (unsigned at = 0; at < threads; at++) __builtin_coro_destroy(all[at].frame);
    }
    return 0;
}
