// Kernels test themselves: each failed EXPECT leaves its line in `failed`, which starts as 0.
#pragma once

#define EXPECT(condition) do { if (!(condition)) atomicMax(failed, __LINE__); } while (0)
