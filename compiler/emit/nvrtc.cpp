#include "compiler/emit/nvrtc.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "compiler/emit/ptx_errors.hpp"
#include "compiler/kernels/device_ir.hpp"
#include "compiler/support/diagnostics.hpp"
#include "compiler/support/nvrtc_headers.hpp"
#include "compiler/support/toolkit.hpp"

namespace cgc::emit {
namespace {

/// From a line such as `a.cu(3): error: text`, or `  instantiation of "f<int>" at line 3 of a.cu`.
SourceRange place_in(const std::string& line, const SourceMap& map) {
    const size_t mark = std::min(line.find("): error"), std::min(line.find("): Error"), line.find("): catastrophic")));
    if (const size_t open = line.rfind('(', mark); mark != std::string::npos && open != std::string::npos) {
        return map.at(line.substr(0, open), std::strtoul(&line[open + 1], nullptr, 10));
    }
    const size_t number = line.rfind(" at line "), file = line.find(" of ", number);
    if (file == std::string::npos) return {};
    return map.at(line.substr(file + 4), std::strtoul(&line[number + 9], nullptr, 10));
}

/// An error in a header is placed where the user's code instantiated it.
std::vector<Diagnostic> nvrtc_errors(const std::string& log, const SourceMap& map) {
    std::vector<Diagnostic> errors;
    std::istringstream lines(log);
    for (std::string line; std::getline(lines, line);) {
        const size_t located = line.find("): "),
                     from = line.starts_with("error") || located == std::string::npos ? 0 : located;
        const size_t text = line.find(": ", std::min(line.find("error", from), line.find("Error", from)));
        if (!line.starts_with(' ') && text != std::string::npos) errors.push_back({{}, line.substr(text + 2)});
        if (!errors.empty() && errors.back().range.file == 0) errors.back().range = place_in(line, map);
    }
    return errors;
}

/// Clang has accepted the code already, so these are the rare things that only NVRTC or ptxas refuses.
[[noreturn]] void reject_errors(std::vector<Diagnostic> errors, const std::string& log, const SourceMap& map) {
    if (errors.empty())
        errors.push_back({{}, "NVRTC failed: " + log.substr(0, log.find_first_of(std::string("\n", 2)))});
    // The others usually follow from those that have a place.
    const auto is_unplaced = [](const Diagnostic& error) { return error.range.file == 0; };
    if (!std::ranges::all_of(errors, is_unplaced)) std::erase_if(errors, is_unplaced);
    if (is_unplaced(errors[0])) {
        errors.resize(1);
        errors[0].range = map.nearest_to(errors[0].message);
        errors[0].message = "the code that this needs doesn't compile for the GPU: " + errors[0].message;
    }
    throw Rejection{std::move(errors)};
}

std::vector<std::string> options_for(const format::Variant& variant, const format::Request& request) {
    const std::filesystem::path include = toolkit_root() / "include";
    std::vector<std::string> options{"-arch=" + variant.target_name(),
                                     "-std=c++20",
                                     "-default-device",
                                     "--device-int128",
                                     "-w",
                                     "-I" + include.string(),
                                     "-I" + (include / "cccl").string()};
    if (request.fast_math) options.emplace_back("--use_fast_math");
    if (!request.fmad) options.emplace_back("--fmad=false");
    if (request.line_info) options.emplace_back("-lineinfo");
    return options;
}

std::unique_ptr<NvrtcProgram> compile_or_reject(const SourceMap& map, std::vector<std::string> options,
                                                const std::vector<std::string>& addresses) {
    if (auto program = compile_with_kept_headers(map.text_for_nvrtc(), options, addresses)) return program;
    auto program = std::make_unique<NvrtcProgram>(map.text_for_nvrtc());
    if (program->compile(options, addresses)) return program;
    const std::string log = program->log();
    if (!log.starts_with("ptxas") && log.find("\nptxas") == std::string::npos)
        reject_errors(nvrtc_errors(log, map), log, map);
    // Only PTX with line information can be traced to the source.
    if (std::ranges::count(options, "-lineinfo") == 0) options.emplace_back("-lineinfo");
    NvrtcProgram traced(map.text_for_nvrtc());
    const NvrtcProgram& failed = traced.compile(options, addresses) ? *program : traced;
    reject_errors(ptx_errors(failed.log(), failed.ptx(), map), log, map);
}

}  // namespace

size_t compile_modules(format::Variant& variant, const format::Request& request, Sources& sources,
                       const CompiledModules& earlier, CompiledModules& compiled,
                       const std::set<size_t>& with_variables) {
    size_t reused = 0;
    for (uint32_t position = 0, count = variant.modules.size(); position < count; ++position) {
        std::vector<std::string> options = options_for(variant, request);
        std::ranges::move(kernels::precompiled_definitions(variant.modules[position].source),
                          std::back_inserter(options));
        reused += earlier.lend(variant, position, options);
        format::Module& module = variant.modules[position];
        if (!module.code.empty()) continue;

        std::vector<format::Symbol*> unnamed = symbols_of(variant, position);
        std::erase_if(unnamed, [](const format::Symbol* symbol) { return !symbol->name.empty(); });
        std::vector<std::string> addresses(unnamed.size()), all_options = options;
        std::ranges::transform(unnamed, addresses.begin(), &format::Symbol::expression);
        // A program that is compiled again has someone waiting for it. A build has other jobs for the processors.
        if (!earlier.empty()) all_options.emplace_back("--split-compile=8");
        const auto program = compile_or_reject(SourceMap(module.source, sources), all_options, addresses);

        const std::string ptx = program->ptx();
        module.code = variant.is_ptx ? ptx : program->cubin();
        for (format::Symbol* symbol : unnamed) symbol->name = program->name_of(symbol->expression);
        compiled.add(variant, position, options, ptx, with_variables);
    }
    return reused;
}

}  // namespace cgc::emit
