#include "compiler/elaborate/elaborate.hpp"

#include "compiler/elaborate/elaborator.hpp"

namespace cgc::elaborate {
namespace {

ir::Graph elaborate_graph(Program& program, const format::Request& request, const kernels::Target& target,
                          Diagnostics& diagnostics) {
    for (Plans plans;;) {
        try {
            return Elaborator(program, plans, request, target).run(diagnostics);
        } catch (const Retry&) {
            continue;
        }
    }
}

}  // namespace

Elaboration::Elaboration(format::Request request, kernels::Target target, Sources& sources)
    : parsed_request_(std::move(request)), target_(std::move(target)), sources_(sources) {}

Elaboration::~Elaboration() = default;

Elaborated Elaboration::run(const format::Request& request, Diagnostics& diagnostics) {
    try {
        if (!program_) {
            program_ = load_program(parsed_request_, target_, sources_);
            imported_count_ = program_->modules.size();
        }
        for (Module& module : program_->modules) {
            // The other things that a module remembers are true whatever the sizes.
            module.host_calls.clear();
            module.needs_constants.clear();
        }
        Elaborated result{elaborate_graph(*program_, request, target_, diagnostics)};
        for (const Module& module : program_->modules) {
            result.graph.units.push_back(module.unit);
            // Host code loads some of our own files. Which ones depends on the sizes so far, and a schedule must not.
            if (module.index >= imported_count_)
                sources_.consult(sources_.name(module.file));
            else if (module.index > 0 || !request.text)
                result.files.push_back(sources_.name(module.file));
            if (module.host_unit)
                std::ranges::copy(module.host_unit->included_files(), std::back_inserter(result.files));
        }
        return result;
    } catch (const Rejection& rejection) {
        diagnostics.report(rejection);
        return {};
    }
}

std::vector<format::DeclaredParameter> signature(const format::Request& request, const kernels::Target& target,
                                                 Sources& sources, Diagnostics& diagnostics) {
    try {
        const std::unique_ptr<Program> program = load_program(request, target, sources);
        Plans plans;
        return Elaborator(*program, plans, request, target).signature();
    } catch (const Rejection& rejection) {
        diagnostics.report(rejection);
        return {};
    }
}

}  // namespace cgc::elaborate
