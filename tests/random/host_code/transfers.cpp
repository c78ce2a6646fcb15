// Fills and copies.
#include "tests/random/host_code/host_source.hpp"
#include "tests/random/print_launch.hpp"

namespace cgc::test::random::host_code {
namespace {

/// A host array is set an element at a time, so a long one would be slow to compile.
constexpr int longest_host_array = 200;

/// Whether the low byte of the value is every byte of the element.
bool repeats_one_byte(Type type, const Expr& value) {
    if (type == Type::u8) return true;
    if (value.op != Expr::Op::constant || is_record(type)) return false;
    return value.value == 0 || (value.value == 0x01010101 && is_integer(type) && type != Type::u64);
}

}  // namespace

std::string HostSource::transferred(const Statement& statement) const {
    const Buffer& buffer = buffer_of(statement.target);
    return buffer.rows == 0 || buffer.rank > 1 ? length(buffer) : count_of(statement.kernel);
}

void HostSource::fill(const Statement& statement, CodePrinter& code) {
    const Buffer& buffer = buffer_of(statement.target);
    const Type type = program.element_type(statement.target);
    const std::string to = pointer(statement.target), count = transferred(statement);
    const std::string bytes = fmt::format("{} * sizeof({})", count, type_of(statement.target));
    const std::string value = code.text(statement.value), element = code.whole_element(type, Type::u32, value);
    const bool is_short =
        buffer.rows == 0 || (!program.bounded && program.length(buffer, program.h) <= longest_host_array);
    const int form = forms.next(4);
    if (form == 1 && is_short) {
        const std::string values = new_name("values");
        code.line("const std::vector<{0}> {1}((size_t)({2}), {3});", type_of(statement.target), values, count, element);
        code.line("CHECK(cudaMemcpy({}, {}.data(), {}, cudaMemcpyHostToDevice));", to, values, bytes);
    } else if (!repeats_one_byte(type, statement.value)) {
        code.line("{}",
                  launch(fmt::format("set_all<{}>", type_of(statement.target)), fmt::format("{} / 128 + 1, 128", count),
                         fmt::format("{}, ({}), {}", to, element, count)));
    } else if (form == 2) {
        code.line("CHECK(cudaMemsetAsync({}, {}, {}, {}));", to, value, bytes, stream());
    } else if (form == 3 && count == "n") {
        code.line("CHECK(cudaMemset2D({0}, {1}, {2}, {1}, h));", to,
                  fmt::format("w * sizeof({})", type_of(statement.target)), value);
    } else {
        code.line("CHECK(cudaMemset({}, {}, {}));", to, value, bytes);
    }
}

void HostSource::copy(const Statement& statement, CodePrinter& code) {
    const std::string to = pointer(statement.target), from = code.pointer(0), count = transferred(statement);
    const std::string size = fmt::format("sizeof({})", type_of(statement.target)), bytes = count + " * " + size;
    const int form = forms.next(4);
    if (form == 1) {
        code.line("CHECK(cudaMemcpyAsync({}, {}, {}, cudaMemcpyDefault, {}));", to, from, bytes, stream());
    } else if (form == 2) {
        const std::string staging = new_name("staging");
        code.line("char* {} = new char[{}];", staging, bytes);
        code.line("CHECK(cudaMemcpy({}, {}, {}, cudaMemcpyDeviceToHost));", staging, from, bytes);
        code.line("CHECK(cudaMemcpy({}, {}, {}, cudaMemcpyHostToDevice));", to, staging, bytes);
        code.line("delete[] {};", staging);
    } else if (form == 3 && count == "n") {
        // The left and the right of each row.
        for (const auto& [first, width] : {std::pair("0", "w / 2"), std::pair("w / 2", "w - w / 2")}) {
            code.line(
                "CHECK(cudaMemcpy2D({0} + {2}, w * {4}, {1} + {2}, w * {4}, ({3}) * {4}, h, "
                "cudaMemcpyDeviceToDevice));",
                to, from, first, width, size);
        }
    } else {
        code.line("CHECK(cudaMemcpy({}, {}, {}, cudaMemcpyDeviceToDevice));", to, from, bytes);
    }
}

}  // namespace cgc::test::random::host_code
