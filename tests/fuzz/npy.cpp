// Any bytes either decode to as much data as the header describes, or are refused.
#include "tools/cgc/arrays/npy.hpp"

#include <cgc/error.hpp>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    try {
        const cgc::arrays::Npy npy = cgc::arrays::decode_npy({reinterpret_cast<const char*>(data), size}, "fuzz.npy");
        size_t bytes = npy.dtype.size;
        for (const int64_t extent : npy.shape) bytes *= extent;
        if (bytes != npy.bytes.size()) std::abort();
    } catch (const cgc::Error&) {
        return 0;
    }
    return 0;
}
