#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "expect.cuh"

__constant__ int table[3] = {4, 5, 6};

__device__ int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
__device__ bool near(double a, double b) { return fabs(a - b) < 1e-5 * fmax(1.0, fabs(b)); }

// `one` keeps the compiler from folding.
__global__ void integers(int* failed, int one) {
    EXPECT(__mul24(-3 * one, 5) == -15 && __umulhi(one << 31, 6) == 3 && __mul64hi(-one, 5) == -1);
    EXPECT(__byte_perm(0x33221100 * one, 0x77665544, 0x7140) == 0x77114400);
    EXPECT(__funnelshift_l(0x80000000 * one, 1, 33) == 3 && __funnelshift_rc(5, 9 * one, 40) == 9);
    EXPECT(__clz(one) == 31 && __ffs(8 * one) == 4 && __popcll(-one) == 64 && __brev(one) == 0x80000000);
    EXPECT(__sad(-2 * one, 5, 1) == 8 && __fns(0xb4 * one, 3, 2) == 5 && __fns(0xb4 * one, 6, -2) == 4);
    EXPECT(__dp4a(0x01ff0203 * one, 0x02020202, 100) == 110 && __dp2a_hi(0x00020003 * one, 0x04050000, 0) == 23);
    EXPECT(__vaddus4(0xf0010203 * one, 0x20010101) == 0xff020304 && __vsadu4(0x0901 * one, 0x0105) == 12);
    EXPECT(__vcmpgts2(0xffff0002 * one, 0x00010001) == 0x0000ffff);
    EXPECT(table[one] == 5 && factorial(5 * one) == 120);

    int field, bits;
    asm("bfe.s32 %0, %1, 4, 4;" : "=r"(field) : "r"(0xe0 * one));
    asm("lop3.b32 %0, %1, 0xcc, 0xaa, 0x96;" : "=r"(bits) : "r"(0xf0 * one));
    EXPECT(field == -2 && bits == 0x96);
    asm("bfi.b32 %0, %1, %0, 8, 4; // in place" : "+r"(bits) : "r"(0xff * one));
    EXPECT(bits == 0xf96);
    int sum = 0;
    asm("{ .reg .pred more; .reg .s32 i; mov.s32 i, %1;\n"
        "again: add.s32 %0, %0, i; sub.s32 i, i, 1; setp.gt.s32 more, i, 0; @more bra again;\n"
        "@!more mad.lo.s32 %0, %0, -2, 1; }" : "+r"(sum) : "r"(4 * one));
    EXPECT(sum == -19);

    __shared__ int pair[2];
    pair[1] = 7 * one;
    asm volatile("ld.shared.s32 %0, [%1+4];" : "=r"(sum) : "r"((unsigned)__cvta_generic_to_shared(pair)) : "memory");
    EXPECT(sum == 7);
    EXPECT(atomicInc((unsigned*)&pair[1], 7) == 7 && atomicSub(&pair[1], 2) == 0 && atomicMin(&pair[1], 1) == -2);
    EXPECT(atomicCAS(&pair[1], -2, 3) == -2 && atomicAdd_block(&pair[1], 1) == 3 && atomicExch(&pair[1], 0) == 4);
}

__global__ void floats(int* failed, float one) {
    const float tiny = one / (1 << 30);
    EXPECT(__fadd_ru(one, tiny) > 1 && __fadd_rz(one, tiny) == 1 && __fsub_rd(one, tiny) < 1);
    EXPECT(__ddiv_ru(one, 3) > __ddiv_rd(one, 3) && __fsqrt_ru(2 * one) > __fsqrt_rz(2 * one));
    EXPECT(__float2int_rn(2.5f * one) == 2 && __float2int_ru(2.1f * one) == 3 && __float2uint_rz(-one) == 0);
    EXPECT(__float2int_rz(1e20f * one) == 0x7fffffff && __double2ll_rd(-0.5 * one) == -1);
    EXPECT(__int2float_ru(16777217 * (int)one) == 16777218.f && __double2float_rd(0.1 * one) < 0.1f);
    EXPECT(roundf(2.5f * one) == 3 && rintf(2.5f * one) == 2 && __saturatef(-one) == 0 && fminf(one, nanf("")) == 1);
    EXPECT(near(expf(one), 2.718281828) && near(log(10.0 * one), 2.302585093) && near(powf(2 * one, 0.5f), 1.414213562));
    EXPECT(near(sin(1e22 * one), -0.852200850) && near(cosf(1e6f * one), 0.936752128) && near(tanhf(one), 0.761594156));
    EXPECT(near(__expf(one), 2.718281828) && near(rsqrtf(4 * one), 0.5) && near(erff(one), 0.842700793));
    EXPECT(hypotf(3 * one, 4) == 5 && fmodf(7 * one, 4) == 3 && near(atan2(1.0 * one, 1.0), 0.785398163));

    const __half h = one;
    EXPECT(float(h + __half(2048)) == 2048 && float(__hfma(h, __half(3), h)) == 4 && h < __half(1.5f) && -h != h);
    EXPECT(float(__float2half_ru(2049 * one)) == 2050 && __half2int_rn(__half(2.5f * one)) == 2);
    EXPECT(float(h / __half(4)) == 0.25f && float(hexp(h)) == 2.71875f && __hisinf(__half(1e6f * one)));
    const __half2 pair = __hmul2(__floats2half2_rn(one, 2), __floats2half2_rn(3, -4));
    EXPECT(__low2float(pair) == 3 && __high2float(__habs2(pair)) == 8 && __hbgt2(__habs2(pair), __half2half2(h)));
    const __nv_bfloat16 b = 257 * one;
    EXPECT(float(b) == 256 && float(b * b) == 65536 && float(__hmax(b, -b)) == 256);
    EXPECT(__bfloat1622float2(__hadd2(__floats2bfloat162_rn(one, 2), __floats2bfloat162_rn(3, 4))).y == 6);

    __shared__ __half total;
    total = h;
    EXPECT(float(atomicAdd(&total, h)) == 1 && float(total) == 2);
}
