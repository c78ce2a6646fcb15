#include "runtime/format/envelope.hpp"
#include "runtime/format/validate.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/launching.hpp"
#include "tests/support/sample_image.hpp"

using namespace cgc;
using namespace cgc::format;

namespace {

Image read(const std::string& bytes) { return deserialize(std::as_bytes(std::span(bytes)), "a.cgb"); }

}  // namespace

TEST_CASE("an image survives being stored", "[format]") {
    const std::string bytes = serialize(test::sample_image());
    const Image image = read(bytes);
    CHECK(serialize(image) == bytes);
    CHECK(image.parameters[0].bound == 4);
    CHECK(image.variants[0].modules[0].code == std::string("c\0de", 4));
    CHECK(image.variants[0].nodes[1].dependencies[0].programmatic);
    const Node& inner = image.variants[0].nodes[2].bodies[0][0];
    CHECK(inner.block == std::array<uint32_t, 3>{32, 2, 1});
    CHECK(inner.effects[0].end == 16);
    CHECK(inner.arguments[1].fields[0].value == 2);
}

TEST_CASE("a truncated, altered or newer file is refused by name", "[format]") {
    const std::string bytes = serialize(test::sample_image());
    for (size_t i = 1; i < bytes.size(); ++i) {
        REQUIRE_THROWS_WITH(read(bytes.substr(0, i)), ContainsSubstring("a.cgb is truncated"));
        std::string altered = bytes;
        altered[i] ^= 1;
        REQUIRE_THROWS_WITH(read(altered), ContainsSubstring("a.cgb "));
    }
    std::string newer = bytes;
    newer[4] = file_version + 1;
    CHECK_THROWS_WITH(read(newer), ContainsSubstring("made by a newer cgc"));
    CHECK_THROWS_WITH(read(bytes + "\n"), ContainsSubstring("damaged"));
    CHECK_THROWS_WITH(read(seal("not a table")), ContainsSubstring("structure is invalid"));
    CHECK_THROWS_WITH(read("graph g() {}"), ContainsSubstring("not a compiled graph"));
    CHECK_THROWS_WITH(read(""), "a.cgb is empty");
    CHECK_THROWS_WITH(Program::load("missing.cgb"), "can't read missing.cgb: No such file or directory");
}

TEST_CASE("a file with a good checksum and a bad index is refused", "[format]") {
    const std::pair<const char*, void (*)(Variant&)> faults[] = {
        {"before its operand", [](Variant& v) { v.expressions[4].operands[0] = 4; }},
        {"unknown operation", [](Variant& v) { v.expressions[4].op = Op::load; }},
        {"unknown operation", [](Variant& v) { v.expressions[4] = {Op::math, ScalarType::f32, 1000}; }},
        {"wrong types", [](Variant& v) { v.expressions[3].type = ScalarType::i32; }},
        {"outside a scalar", [](Variant& v) { v.expressions[0].immediate = ~uint64_t{0}; }},
        {"doesn't exist", [](Variant& v) { v.expressions[1].index = 2; }},
        {"outside the graph's memory", [](Variant& v) { v.buffers[1].offset = 17; }},
        {"module doesn't exist", [](Variant& v) { v.kernels[0].module = 1; }},
        {"depends on", [](Variant& v) { v.nodes[1].dependencies[0].node = 1; }},
        {"outside its argument", [](Variant& v) { v.nodes[0].arguments[0].fields[0].offset = 1; }},
        {"kernel doesn't exist", [](Variant& v) { v.nodes[2].bodies[0][0].index = 1; }},
        {"number of bodies", [](Variant& v) { v.nodes[2].bodies.clear(); }},
        {"match its extern", [](Variant& v) { v.nodes[4].arguments.clear(); }},
        {"under device control flow", [](Variant& v) { v.nodes[2].bodies[0] = {v.nodes[4]}; }},
        {"nest too deeply", [](Variant& v) {
             v.condition_count = deepest_nesting + 1;
             Node* loop = &v.nodes[2];
             for (uint32_t i = 1; i <= deepest_nesting; ++i) {
                 loop->bodies = {{{.kind = NodeKind::while_loop, .index = i, .bodies = {{}}}}};
                 loop = loop->bodies[0].data();
             }
         }}};
    for (const auto& [message, spoil] : faults) {
        Image image = test::sample_image();
        spoil(image.variants[0]);
        CHECK_THROWS_WITH(read(serialize(image)), ContainsSubstring(message));
    }
}

TEST_CASE("a file of version 1 still runs", "[format]") {
    const Program program = Program::load("tests/data/version_1.cgb");
    for (const Device& device : test::devices()) {
        const test::Integers x(device, {1, 2, 3, 4});
        Graph graph(program, device);
        graph.bind("x", x.memory);
        graph.set("n", 3);
        graph.launch();
        CHECK(x.read() == std::vector<int>{128, 256, 384, 4});
    }
}
