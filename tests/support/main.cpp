#define CATCH_CONFIG_RUNNER
#include <cgc/device.hpp>
#include <filesystem>
#include <iostream>

#include "tests/support/catch.hpp"

namespace {

/// Names the selected [gpu] cases and takes them out of the selection. Returns whether any case is left.
bool skip_gpu_cases(Catch::Session& session) {
    const Catch::Config& config = session.config();
    const auto selected = Catch::filterTests(Catch::getAllTestCasesSorted(config), config.testSpec(), config);
    size_t skipped = 0;
    for (const auto& test : selected) {
        const auto& info = test.getTestCaseInfo();
        if (info.tagsAsString().find("[gpu]") == std::string::npos) continue;
        std::cout << "skipped, no GPU: " << info.name << "\n";
        ++skipped;
    }
    if (skipped == 0) return true;
    Catch::ConfigData data = session.configData();
    // A comma starts another alternative, and each needs the exclusion.
    for (std::string& filter : data.testsOrTags) {
        for (size_t at = filter.size(); at-- > 0;) {
            if (filter[at] == ',' && (at == 0 || filter[at - 1] != '\\')) filter.insert(at, "~[gpu]");
        }
    }
    data.testsOrTags.emplace_back("~[gpu]");
    session.useConfigData(data);
    return skipped < selected.size();
}

}  // namespace

int main(int argc, char** argv) {
    Catch::Session session;
    if (const int status = session.applyCommandLine(argc, argv)) return status;
    if (!std::filesystem::exists("tests/unit")) {
        std::cerr << "run the tests from the root of the source tree\n";
        return 2;
    }
    if (!cgc::Device::find_gpu() && !skip_gpu_cases(session)) return 0;
    return session.run();
}
