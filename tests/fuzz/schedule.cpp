// Any text is refused, or is a schedule that reads back the same once it is written. Each is also tried with the right
// checksum, which a fuzzer would never find.
#include "runtime/tune/schedule.hpp"

#include <cgc/error.hpp>
#include <cstdlib>

namespace {

void try_reading(std::string_view text) {
    using namespace cgc::tune;
    Schedule schedule;
    try {
        schedule = read_schedule(text);
    } catch (const cgc::Error&) {
        return;
    }
    const std::string written = write_schedule(schedule);
    const Schedule again = read_schedule(written);
    if (write_schedule(again) != written || again.choices != schedule.choices || again.sizes != schedule.sizes)
        std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string text(reinterpret_cast<const char*>(data), size);
    try_reading(text);
    try_reading(cgc::tune::sealed(text.substr(0, text.rfind("checksum"))));
    return 0;
}
