// What every generated kernel starts with. Nothing here can trap, whatever its operands.
#include <cuda_fp16.h>

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;  // Also the bits of a half type.
typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE static __device__ __forceinline__

// A kernel's table holds the run's addresses and scalars. Two words come before them.
#define STOPPED table[-1]  // A check has failed, so nothing more may be written.
#define SUSPECT table[-2]  // A watch has seen a NaN or an infinity.

template <class To, class From> DEVICE To bits_as(From x) {
    To result;
    memcpy(&result, &x, sizeof(To));
    return result;
}

DEVICE i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// Take the index along a dim off a row-major position.
DEVICE i64 peel(i64& position, i64 size) {
    i64 rest = (u64)position / (u64)size, index = position - rest * size;
    position = rest;
    return index;
}

DEVICE float from_float16(u16 x) { return __half2float(__ushort_as_half(x)); }
DEVICE u16 to_float16(float x) { return __half_as_ushort(__float2half_rn(x)); }
DEVICE float from_bfloat16(u16 x) { return bits_as<float>((u32)x << 16); }

DEVICE u16 to_bfloat16(float x) {
    u32 bits = bits_as<u32>(x);
    return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// A NaN wins.
template <class T> DEVICE T maximum(T x, T y) { return x != x || x > y ? x : y; }
template <class T> DEVICE T minimum(T x, T y) { return x != x || x < y ? x : y; }

// A number is 0, an infinity 1 and a NaN 2.
template <class T> DEVICE int severity(T x) { return (x != x) + (x - x != 0); }

template <class T> DEVICE T absolute(T x) { return x < (T)0 ? (T)(0 - (u64)x) : x; }
template <class T> DEVICE bool is_minus_one(T x) { return x < (T)0 && x == (T)-1; }
template <class T> DEVICE T integer_fmod(T x, T y) { return !y || is_minus_one(y) ? 0 : x % y; }

template <class T> DEVICE T quotient(T x, T y) {
    return !y ? 0 : is_minus_one(y) ? (T)(0 - (u64)x) : x / y;
}

// Wrap and clamp, so that a kernel stays in its buffer whatever a check has yet to find.
DEVICE i64 wrap_index(i64 index, i64 size) {
    return minimum((u64)(index < 0 ? index + size : index), (u64)(size - 1));
}

// A count that is negative or too large shifts every bit out.
template <class T> DEVICE T shift_left(T x, T count) {
    return (u64)count < 8 * sizeof(T) ? (T)((u64)x << count) : 0;
}

template <class T> DEVICE T shift_right(T x, T count) {
    return (u64)count < 8 * sizeof(T) ? x >> count : -(x < (T)0);
}

template <class T> DEVICE T gcd(T x, T y) {
    u64 a = absolute((i64)x), b = absolute((i64)y);
    while (b) {
        u64 rest = a % b;
        a = b;
        b = rest;
    }
    return (T)a;
}

// Neighbouring elements, which move in one instruction if they are all there and aligned.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Run {
    T at[N];
};

template <int N, class T> DEVICE Run<T, N> load_run(const T* place, i64 count) {
    if (count >= N && (u64)place % alignof(Run<T, N>) == 0) return *(const Run<T, N>*)place;
    Run<T, N> run = {};
#pragma unroll
    for (int lane = 0; lane < N; lane++)
        if (lane < count) run.at[lane] = place[lane];
    return run;
}

template <int N, class T> DEVICE void store_run(T* place, const Run<T, N>& run, i64 count) {
    if (count >= N && (u64)place % alignof(Run<T, N>) == 0) {
        *(Run<T, N>*)place = run;
        return;
    }
#pragma unroll
    for (int lane = 0; lane < N; lane++)
        if (lane < count) place[lane] = run.at[lane];
}

// Replace an element by change(element), through the Word that holds it.
template <class Word, class T, class Change> DEVICE void change_atomically(T* place, Change change) {
    u64 skip = (u64)place % sizeof(Word);
    Word* word = (Word*)((char*)place - skip);
    Word seen = *word, expected;
    do {
        Word wanted = expected = seen;
        T element;
        memcpy(&element, (char*)&wanted + skip, sizeof(T));
        element = change(element);
        memcpy((char*)&wanted + skip, &element, sizeof(T));
        seen = atomicCAS(word, expected, wanted);
    } while (seen != expected);
}

// Give every member of a team the combination of all their values, made in a fixed order.
// Members are `pitch` threads apart. `combined` is an expression in x and y.
#define COMBINE_TEAM(T, value, combined)                \
    {                                                   \
        T* own = (T*)exchange + threadIdx.x;            \
        *own = value;                                   \
        __syncthreads();                                \
        for (i64 half = team / 2; half; half /= 2) {    \
            if (member < half) {                        \
                T x = own[0], y = own[half * pitch];    \
                *own = combined;                        \
            }                                           \
            __syncthreads();                            \
        }                                               \
        value = own[-member * pitch];                   \
        __syncthreads();                                \
    }

