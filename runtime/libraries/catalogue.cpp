#include "runtime/libraries/catalogue.hpp"

#include <algorithm>

#include "runtime/core/types.hpp"

namespace cgc::libraries {
namespace {

bool matches(const Catalogue::Parameter& ours, const format::Parameter& declared) {
    using enum Catalogue::Parameter::Use;
    constexpr auto in = format::ParameterKind::in;
    const auto use = declared.kind < in ? value : declared.kind == in ? read : written;
    return ours.use == use && core::compatible(core::data_type(declared.type), ours.type);
}

class Libraries final : public core::Libraries {
public:
    explicit Libraries(const Device& device) : session_(device) {}

    core::ProvidedExtern find(const format::Extern& declared) override {
        const Catalogue::Entry* entry = catalogue().find(declared);
        if (!entry) return {};
        bindings_.push_back({session_, declared.name});
        return {entry->function, &bindings_.back()};
    }

private:
    Session session_;
    std::list<Binding> bindings_;
};

}  // namespace

const Catalogue::Entry* Catalogue::find(const format::Extern& declared) const {
    const auto found = entries_.find(declared.name);
    if (found == entries_.end() || declared.host) return nullptr;
    return std::ranges::equal(found->second.parameters, declared.parameters, matches) ? &found->second : nullptr;
}

void Catalogue::fail(const Binding& binding, const Error& error) {
    throw Error(error.kind(), "extern '" + binding.name + "': " + error.what());
}

const Catalogue& catalogue() {
    static const Catalogue all = [] {
        Catalogue result;
        for (const auto add : {add_blas, add_cub, add_fft, add_nccl, add_sparse}) add(result);
        return result;
    }();
    return all;
}

}  // namespace cgc::libraries

cgc::core::Libraries* cgc_open_libraries(const cgc::Device& device) { return new cgc::libraries::Libraries(device); }
