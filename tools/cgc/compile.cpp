// `cgc compile` and `cgc explain`.
#include <fmt/format.h>

#include <filesystem>

#include "compiler/emit/header.hpp"
#include "tools/cgc/arrays/files.hpp"
#include "tools/cgc/commands.hpp"
#include "tools/cgc/depfile.hpp"
#include "tools/cgc/job.hpp"
#include "tools/cgc/json.hpp"

namespace cgc::command {
namespace {

namespace fs = std::filesystem;
using Report = format::Request::Report;

format::Compilation compile_with_report(Job& job, Report report) {
    if (report != Report::none && job.is_compiled()) {
        throw Error(Error::Kind::usage, "explanations, plots and the IR need the .cg file, not " + job.request().path);
    }
    job.request().report = report;
    return job.compile();
}

/// To standard output if there is no path.
void write_output(const std::string& path, const std::string& contents, const format::Compilation& compilation) {
    if (path.empty() || path == "-") return fmt::print("{}", contents);
    refuse_to_overwrite(path, compilation.files);
    arrays::write_file(path, contents);
}

std::string render(const std::string& emit, const Options& options, const format::Compilation& compilation) {
    if (emit == "header") return emit_header(compilation.image, options.class_name);
    if (emit == "cgb") return format::serialize(compilation.image);
    if (emit == "json") return graph_json(compilation.image);
    if (emit == "dot" || emit == "ir") return compilation.report;
    std::string source;
    for (const format::Module& module : compilation.image.variants.front().modules) source += module.source;
    return source;
}

}  // namespace

int compile_command(const Options& options) {
    const std::string emit = options.json ? "json" : options.emit;
    std::string output = options.output;
    if (output.empty() && emit == "cgb") output = fs::path(options.request.path).filename().replace_extension(".cgb");
    if (output.empty() && !options.depfile.empty()) throw Error(Error::Kind::usage, "-MF needs -o, to name its rule");
    if (emit != "ir" && !options.request.after_pass.empty()) throw Error(Error::Kind::usage, "--after needs --emit ir");

    Job job(options);
    if (job.is_compiled() && emit == "cgb") {
        throw Error(Error::Kind::usage,
                    fmt::format("{0} is compiled already; did you mean 'cgc run {0}'?", options.request.path));
    }
    job.request().source_only = emit != "cgb" && emit != "header";
    const format::Compilation compilation = compile_with_report(job, emit == "dot"  ? Report::dot
                                                                     : emit == "ir" ? Report::ir
                                                                                    : Report::none);
    if (!options.depfile.empty())
        write_output(options.depfile, dependency_rule(output, compilation.files, options.depfile), compilation);
    write_output(output, render(emit, options, compilation), compilation);
    return 0;
}

int explain_command(const Options& options) {
    Job job(options);
    job.request().source_only = true;
    const format::Compilation compilation =
        compile_with_report(job, options.full ? Report::full_explanation : Report::explanation);
    write_output(options.output, compilation.report, compilation);
    return 0;
}

}  // namespace cgc::command
