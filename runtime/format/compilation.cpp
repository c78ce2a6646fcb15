#include "runtime/format/compilation.hpp"

#include <algorithm>

namespace cgc::format {

std::string member_name(std::string_view list, size_t position) {
    return std::string(list) + "[" + std::to_string(position) + "]";
}

size_t member_count(const Image& image, std::string_view list) {
    return std::ranges::count_if(image.parameters,
                                 [&](const Parameter& parameter) { return declared_name(parameter.name) == list; });
}

std::vector<DeclaredParameter> signature_of(const Image& image) {
    std::vector<DeclaredParameter> signature;
    for (const Parameter& parameter : image.parameters) {
        DeclaredParameter declared{std::string(declared_name(parameter.name)),
                                   parameter.kind,
                                   parameter.type,
                                   !parameter.value.empty(),
                                   {},
                                   parameter.host};
        for (const ExprIndex index : parameter.extents) {
            const Expression& extent = image.extents[index];
            declared.extents.push_back(extent.op == Op::parameter ? image.parameters[extent.index].name : "");
        }
        if (declared.name != parameter.name) declared.list_length = "";
        if (signature.empty() || signature.back().name != declared.name || !declared.list_length) {
            signature.push_back(std::move(declared));
            continue;
        }
        std::vector<std::string>& common = signature.back().extents;
        for (size_t axis = 0; axis < common.size(); ++axis) {
            if (axis >= declared.extents.size() || common[axis] != declared.extents[axis]) common[axis].clear();
        }
    }
    return signature;
}

}  // namespace cgc::format
