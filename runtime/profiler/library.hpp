// Calls into CUPTI, and into the parts of the driver that only the profiler needs.
#pragma once

#include <cupti_result.h>

namespace cgc::profiler {

/// These load the library when they are first called, and throw Error if it or the function is missing.
void* cupti_symbol(const char* name);
void* driver_symbol(const char* name);

/// Throws Error, saying what to do about it where there is something.
void check(CUptiResult result, const char* function);

}  // namespace cgc::profiler

// The extra step expands cuda.h's renames, such as cuMemcpy3D to cuMemcpy3D_v2.
#define CGC_NAME_OF(function) #function
#define CGC_SYMBOL(find, function) reinterpret_cast<decltype(&::function)>(find(CGC_NAME_OF(function)))
#define CGC_CUPTI(function, ...) \
    cgc::profiler::check(CGC_SYMBOL(cgc::profiler::cupti_symbol, function)(__VA_ARGS__), #function)
#define CGC_DRIVER(function, ...) \
    cgc::gpu::check(CGC_SYMBOL(cgc::profiler::driver_symbol, function)(__VA_ARGS__), "call", #function)
