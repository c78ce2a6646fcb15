#include <cerrno>
#include <cgc/runtime.hpp>
#include <cstdio>
#include <cstring>

#include "runtime/core/evaluator.hpp"
#include "runtime/core/types.hpp"
#include "runtime/format/validate.hpp"

namespace cgc {
namespace {

int64_t largest_value(const format::Parameter& size) {
    if (size.kind == format::ParameterKind::bounded_size) return size.bound;
    return format::Scalar::from_bytes(format::ScalarType::i64, size.value.data()).as_integer();
}

std::vector<Parameter> describe_parameters(const format::Image& image) {
    core::Evaluator extents(image.extents);
    extents.update([&](const format::Expression& leaf) {
        const int64_t size = largest_value(image.parameters[leaf.index]);
        return format::Scalar::from_bytes(leaf.type, reinterpret_cast<const std::byte*>(&size) + leaf.immediate).bits;
    });
    std::vector<Parameter> described;
    for (const auto& declared : image.parameters) {
        Parameter& parameter = described.emplace_back(Parameter{.name = declared.name,
                                                                .kind = static_cast<Parameter::Kind>(declared.kind),
                                                                .type_name = declared.type.name,
                                                                .type = core::data_type(declared.type),
                                                                .host = declared.host,
                                                                .has_default = !declared.value.empty()});
        if (parameter.kind < Parameter::Kind::scalar) parameter.size = largest_value(declared);
        for (const auto extent : declared.extents) {
            parameter.shape.push_back(std::max<int64_t>(0, static_cast<int64_t>(extents.values()[extent])));
        }
    }
    return described;
}

}  // namespace

struct Program::Data {
    format::Image image;
    std::vector<Parameter> parameters;
};

Program Program::load(const std::string& path) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
    std::string bytes;
    char block[1 << 14];
    while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
        bytes.append(block, std::fread(block, 1, sizeof block, file.get()));
    }
    if (!file || std::ferror(file.get())) {
        throw Error(Error::Kind::program, "can't read " + path + ": " + std::strerror(errno));
    }
    return from_bytes(bytes.data(), bytes.size(), path);
}

Program Program::from_bytes(const void* bytes, size_t size, const std::string& origin) {
    return Program(format::deserialize({static_cast<const std::byte*>(bytes), size}, origin));
}

Program::Program(format::Image image) {
    format::validate(image, "'" + image.name + "'");
    auto parameters = describe_parameters(image);
    data_ = std::make_shared<const Data>(Data{std::move(image), std::move(parameters)});
}

const std::string& Program::name() const { return data_->image.name; }
const std::vector<Parameter>& Program::parameters() const { return data_->parameters; }
std::string Program::bytes() const { return format::serialize(data_->image); }
const format::Image& Program::image() const { return data_->image; }

const Parameter& Program::parameter(std::string_view name) const {
    for (const auto& parameter : parameters()) {
        if (parameter.name == name) return parameter;
    }
    std::string known;
    for (const auto& parameter : parameters()) known += (known.empty() ? "; it has " : ", ") + parameter.name;
    throw Error(Error::Kind::program,
                "graph '" + this->name() + "' has no parameter '" + std::string(name) + "'" + known);
}

}  // namespace cgc
