// A program's data, and the directives that give it to a file test.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "tests/random/program.hpp"

namespace cgc::test::random {
namespace {

constexpr int expected_values = 64;

/// A file test sees a record as its bytes.
Type viewed_type(const Buffer& array) { return is_record(array.type) ? Type::u8 : array.type; }

/// Keep in step with `first_formula`. In a record, any four of these bytes make a float of modest size.
double first_value(const Buffer& array, uint32_t index) {
    const uint32_t hash = (index + 1) * array.initial >> 5;
    if (is_record(array.type)) return 60 + (hash >> 16) % 7;
    return is_integer(array.type) ? hash : rounded(array.type, hash % 2039 / 16.0 - 60);
}

std::string first_formula(const Buffer& array) {
    const char* form = is_record(array.type)    ? "60 + ({} >> 16) % 7"
                       : is_integer(array.type) ? "{}"
                                                : "{} % 2039 / 16.0 - 60";
    return fmt::format(fmt::runtime(form), fmt::format("(uint32((i + 1) * {}) >> 5)", array.initial));
}

std::string value_text(Type type, const uint8_t* bytes) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes, layout_of(type).size);
    if (!is_integer(type)) return fmt::format("{:#}", decode(type, bits));
    return type == Type::i16 || type == Type::i32
               ? fmt::to_string(static_cast<int32_t>(static_cast<uint32_t>(decode(type, bits))))
               : fmt::to_string(bits);
}

/// One directive for each run of known values among the first.
std::string expectations(const Buffer& array, const Contents& contents, int length) {
    const Type type = viewed_type(array);
    const int size = layout_of(type).size;
    const int count = std::min(expected_values, length * layout_of(array.type).size / size);
    std::string text;
    std::vector<std::string> run;
    for (int at = 0; at <= count; ++at) {
        if (at < count && contents.is_known[at * size] != 0) {
            run.push_back(value_text(type, &contents.bytes[at * size]));
        } else if (!run.empty()) {
            text +=
                fmt::format("//! expect {}[{}..{}] == {{{}}}\n", array.name, at - run.size(), at, fmt::join(run, ", "));
            run.clear();
        }
    }
    return text;
}

}  // namespace

std::vector<uint8_t> first_bytes(const Program& program, const Buffer& array) {
    const Type type = viewed_type(array);
    const size_t size = layout_of(type).size;
    std::vector<uint8_t> bytes(program.length(array, program.h) * layout_of(array.type).size);
    for (size_t at = 0; at < bytes.size(); at += size) {
        const uint64_t bits = encode(type, first_value(array, at / size));
        std::memcpy(&bytes[at], &bits, size);
    }
    return bytes;
}

std::string as_file_test(const Program& program) {
    std::string text = print(program);
    const size_t start = text.find("graph generated(");
    const std::string signature = text.substr(start, text.find('\n', start) - start);
    std::vector<Buffer> parameters = program.buffers;
    std::erase_if(parameters, [&](const Buffer& buffer) {
        return std::ranges::none_of(std::string_view("[,)"), [&](char end) {
            return signature.find(" " + buffer.name + end) != std::string::npos;
        });
    });
    const std::vector<Results> expected = evaluate(program);
    text += fmt::format("//! options --fmad=false{}\n", program.gpu.empty() ? "" : " --gpu=" + program.gpu);
    if (program.host && program.host->frame == HostStyle::Frame::globals)
        text += "//! warning@* \"only its own copy\"\n";
    if (program.bounded) text += fmt::format("//! set h = {}\n", program.h);
    for (const Buffer& buffer : parameters) {
        if (buffer.role > Role::inout) continue;
        const auto has_unknown_bytes = [&](const Results& results) {
            return std::ranges::count(results.at(buffer.name).is_known, 0) != 0;
        };
        text += "//! ";
        if (is_record(buffer.type)) text += fmt::format("view {} as uint8; ", buffer.name);
        if (std::ranges::any_of(expected, has_unknown_bytes)) text += fmt::format("unordered {}; ", buffer.name);
        text += fmt::format("set {} = {}\n", buffer.name, first_formula(buffer));
    }
    for (size_t step = 0; step < program.launches.size(); ++step) {
        const Launch& launch = program.launches[step];
        text += program.bounded ? fmt::format("//! set h = {}; ", launch.h) : "//! ";
        for (const Buffer& buffer : parameters) {
            if (buffer.role == Role::scalar_parameter)
                text += fmt::format("set {} = {}; ", buffer.name, scalar_value(buffer, launch));
        }
        text += fmt::format("launch {}\n", launch.repeats);
        for (const Buffer& buffer : parameters) {
            if (buffer.role != Role::out && buffer.role != Role::inout) continue;
            text += expectations(buffer, expected[step].at(buffer.name),
                                 program.length(buffer, program.bounded ? launch.h : program.h));
        }
    }
    return text;
}

}  // namespace cgc::test::random
