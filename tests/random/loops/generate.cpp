#include "tests/random/loops/generate.hpp"

#include <fmt/ranges.h>

#include "tests/random/dice.hpp"
#include "tests/random/stencils/text.hpp"

namespace cgc::test::random::loops {
namespace {

using stencils::block;

/// Every matrix has this many rows and columns for each layer, or fewer.
constexpr int side = 72;

class Generator {
public:
    explicit Generator(uint64_t seed) : dice_(seed) {}

    stencils::Program generate() && {
        program_.gpu = dice_.pick<std::string>({"tiny", "tiny", "tiny_node", "slow_memory", ""});
        type_ = note("type", {"unsigned", "unsigned", "float", "double", "unsigned short"});
        layers_ = dice_.pick({1, 1, 1, 3});
        columns_ = dice_.pick({64, 64, 48, 61, 70});
        pitch_ = dice_.chance(70) ? columns_ : side;
        rows_ = dice_.pick({64, 64, 40, 67});
        const bool is_bounded = dice_.chance(15);
        std::string steps;
        std::vector<std::string> ready{"a", "b"};
        for (const std::string result : {"t", "c", "d"}) {
            const std::string left = dice_.pick(ready), right = dice_.pick(ready);
            steps += launch(left, right, result);
            if (dice_.chance(30)) steps += pointwise(result);
            ready.push_back(result);
        }
        if (dice_.chance(20)) steps = block("for (int trip = 0; trip < trips; trip++)", steps);
        const std::string arrays = fmt::format("in {0} a[{1}], in {0} b[{1}], inout {0} c[{1}], inout {0} d[{1}]",
                                               type_, layers_ * side * side);
        program_.text +=
            block(fmt::format("graph g(size rows {} {}, {}, int trips = 2)", is_bounded ? "<=" : "=", rows_, arrays),
                  fmt::format("{} t[{}];\nfill(t, 1);\n{}", type_, layers_ * side * side, steps));
        for (const char* name : {"a", "b", "c", "d"})
            program_.arrays[name] = {dice_.odd_number(), 7, 0, is_real() ? 0.3 : 1};
        program_.launches = {{{"trips", 1}}, {{"trips", 2}}};
        if (is_bounded) {
            program_.launches[0]["rows"] = rows_;
            program_.launches[1]["rows"] = dice_.below(rows_);
        }
        return std::move(program_);
    }

private:
    std::string note(const std::string& part, std::initializer_list<std::string> options) {
        std::string chosen = dice_.pick(options);
        program_.idioms.insert(part + ": " + chosen);
        return chosen;
    }
    bool is_real() const { return type_ == "float" || type_ == "double"; }

    std::string pointwise(const std::string& array) {
        program_.idioms.insert("a pointwise consumer");
        return fmt::format("forall (e < {0} * rows * {1}) {2}[e] = {2}[e] / 2 + b[e % {1}];\n", layers_, pitch_, array);
    }

    /// An update of `sum` whose result depends on the order of its terms.
    std::string trip(const std::string& sum) {
        const std::string left = fmt::format("x[layer * rows * {0} + row * {0} + k]", side - 8);
        const std::string right = dice_.pick<std::string>(
            {fmt::format("y[k * {} + column]", columns_), fmt::format("y[k * {} + column]", columns_),
             fmt::format("y[column * {} + k]", side), fmt::format("y[unsigned(x[k]) % 8 * {} + column]", side)});
        const std::string update = fmt::format("{0} = {0} {1} + {2} * {3}{4};\n", sum, is_real() ? "/ 2" : "* 3", left,
                                               right, is_real() ? " / 64" : "");
        const std::string kind =
            note("trip", {"plain", "plain", "plain", "continue", "branch on data", "inner loop", "break"});
        if (kind == "continue") return "if (k % 5 == 2) continue;\n" + update;
        if (kind == "branch on data") return fmt::format("if ({} > 1) {}", left, update);
        if (kind == "inner loop") return "for (int again = 0; again < 3; again++)\n" + update;
        return kind == "break" ? update + fmt::format("if ({} > 5) break;\n", left) : update;
    }

    std::string loop(const std::string& sum) {
        const std::string kind =
            note("loop", {"up", "up", "up", "down", "outer counter", "by two", "triangular", "none"});
        if (kind == "none") return fmt::format("{} += x[row] + y[column * {}];\n", sum, dice_.pick({1, side}));
        if (kind == "down") return block("for (int k = depth; k-- > 0;)", trip(sum));
        if (kind == "by two") return block("for (long k = 1; k < depth; k += 2)", trip(sum));
        if (kind == "triangular") return block("for (int k = row / 2; k < depth; k++)", trip(sum));
        if (kind == "outer counter")
            return "int k;\n" + block("for (k = 0; k < depth; k++)", trip(sum)) + sum + " += k;\n";
        return (dice_.chance(20) ? "#pragma unroll 2\n" : "") + block("for (int k = 0; k < depth; ++k)", trip(sum));
    }

    std::string work() {
        const std::string place = dice_.chance(85) ? fmt::format("z[(layer * rows + row) * {} + column]", pitch_)
                                                   : fmt::format("z[(layer * {} + column) * rows + row]", columns_);
        const std::string kind = note("sum", {"local", "local", "in memory", "in memory", "scaled", "stored if large"});
        if (kind == "in memory") return place + " = 0;\n" + loop(place);
        if (kind == "scaled") return place + " /= 2;\n" + loop(place);
        const std::string start = type_ + " sum = 0;\n" + loop("sum");
        return start + (kind == "local" ? "" : "if (sum > 2) ") + place + " = sum;\n";
    }

    /// Adds a kernel, and gives its launch.
    std::string launch(const std::string& left, const std::string& right, const std::string& result) {
        const bool is_turned = note("along x", {"columns", "columns", "rows"}) == "rows";
        const std::string guard = note("guard", {"box", "box", "box", "corner", "triangle"});
        std::string test = fmt::format("row < rows && column < {}", columns_);
        if (guard == "corner") test += fmt::format(" && row >= {} && column > {}", dice_.below(40), dice_.below(40));
        if (guard == "triangle") test += " && column >= row";
        const std::string indices = fmt::format(
            "{0} column = blockIdx.{1} * blockDim.{1} + threadIdx.{1};\n"
            "{0} row = blockIdx.{2} * blockDim.{2} + threadIdx.{2}, layer = {3};\n",
            dice_.pick({"int", "const int", "unsigned", "long"}), is_turned ? 'y' : 'x', is_turned ? 'x' : 'y',
            layers_ == 1 ? "0" : "blockIdx.z");
        const std::string body =
            dice_.chance(50) ? block("if (" + test + ")", work()) : "if (!(" + test + ")) return;\n" + work();
        const std::string name = "to_" + result;
        program_.text += block(fmt::format("{0}kernel {1}(const {2}* x, const {2}* y, {2}* z, int rows, int depth)",
                                           dice_.chance(20) ? "template <int Unused = 0>\n" : "", name, type_),
                               indices + body);

        const auto [width, height] =
            dice_.pick<std::pair<int, int>>({{32, 8}, {16, 16}, {4, 4}, {1, 1}, {5, 3}, {64, 1}});
        const std::string spare = dice_.pick({"", "", " * 3"});
        const std::string columns = std::to_string(columns_) + spare, rows = "rows" + spare;
        return fmt::format(
            "{}<<<dim3(ceil_div({}, {}), ceil_div({}, {}), {}), dim3({}, {})>>>({}, {}, {}, rows, {});\n", name,
            is_turned ? rows : columns, width, is_turned ? columns : rows, height, layers_, width, height, left, right,
            result, dice_.pick({"32", "19", "40", "20 + trips"}));
    }

    Dice dice_;
    stencils::Program program_;
    std::string type_;
    int layers_ = 1;
    int rows_ = 0;
    int columns_ = 0;
    int pitch_ = 0;
};

}  // namespace

stencils::Program generate(uint64_t seed) { return Generator(seed).generate(); }

}  // namespace cgc::test::random::loops
