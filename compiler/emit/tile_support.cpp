#include "compiler/emit/code.hpp"

namespace cgc::emit {

const std::string_view tile_support_code = R"cuda(namespace cgc_support {
#define CGC_INLINE __device__ __forceinline__
template <class Router> CGC_INLINE void* route(const void* router, int site, unsigned long address) {
    return (*static_cast<const Router*>(router))(site, address);
}
CGC_INLINE bool within(int value, int low, int high) { return (unsigned)(value - low) <= (unsigned)(high - low); }
template <int Low, int Period> CGC_INLINE int wrapped(int value) {
    return (unsigned)(value - Low + (256 / Period + 1) * Period) % Period + Low;
}
template <int Low, int High> CGC_INLINE int clamped(int cell, int offset) {
    return offset < 0 ? max(offset, Low - cell) : offset > 0 ? min(offset, High - cell) : 0;
}
// What is worked out from the result can't be moved into the branches that use it.
template <class T> CGC_INLINE T* once(T* pointer) {
    asm("" : "+l"(pointer));
#ifdef __CUDACC_RTC__
    __builtin_assume(__isGlobal(pointer));
#endif
    return pointer;
}
template <int Period> CGC_INLINE int shorter_way(int offset) {
    return 2 * offset > Period ? offset - Period : 2 * offset < -Period ? offset + Period : offset;
}

// One thread's X * Y * Z cells of a field, in a block of Across * Down threads.
template <class Word, int Bytes, int X, int Y, int Z, int Across, int Down> struct Brick {
    alignas(16) char held[Z][Y][X][Bytes];

    // What no result depends on is still a value that the compiler can't reason about.
    template <int FirstPlane = 0> CGC_INLINE void clear() {
#pragma unroll
        for (int i = X * Y * FirstPlane * Bytes; i < X * Y * Z * Bytes; i += Bytes % 4 == 0 ? 4 : 1) {
            const unsigned nothing = opaque(0u);
            memcpy(&held[0][0][0][0] + i, &nothing, Bytes % 4 == 0 ? 4 : 1);
        }
    }
    CGC_INLINE void load(int x, int y, int z, const char* from) { cgc_support::load<Word>(held[z][y][x], from); }
    // A checked run knows this name, and doesn't mind if nothing has written the cell.
    CGC_INLINE void cgc_load_speculatively(int x, int y, int z, const char* from) {
        cgc_expect_aligned(from, sizeof(Word));
#pragma unroll
        for (int i = 0; i < Bytes; i += sizeof(Word)) put(held[z][y][x] + i, *(const Word*)(from + i));
    }
    CGC_INLINE void store(int x, int y, int z, char* to) const { cgc_support::store<Word>(held[z][y][x], to); }
    struct Words { Word at[Bytes / sizeof(Word)]; };
    CGC_INLINE Words words(int x, int y, int z) const {
        Words all;
        store(x, y, z, (char*)&all);
        return all;
    }
    CGC_INLINE void put_back(int x, int y, int z, const Words& old) { load(x, y, z, (const char*)&old); }
    // The bytes in shared memory from a thread's first cell to another.
    static CGC_INLINE int distance(int x, int y, int z) {
        return Bytes * ((x & (X - 1)) * Across + (x - (x & (X - 1))) / X + X * Across * (y + Y * Down * z));
    }
    static CGC_INLINE bool has(int x, int y, int z) { return (unsigned)x < X && (unsigned)y < Y && (unsigned)z < Z; }
    // Each plane takes the place of the one before.
    CGC_INLINE void advance() {
#pragma unroll
        for (int i = 0; i < X * Y * (Z - 1) * Bytes; i += sizeof(Word)) {
            Word word;
            memcpy(&word, &held[0][0][0][0] + i + X * Y * Bytes, sizeof word);
            memcpy(&held[0][0][0][0] + i, &word, sizeof word);
        }
    }
};
#undef CGC_INLINE
}  // namespace cgc_support
)cuda";

}  // namespace cgc::emit
