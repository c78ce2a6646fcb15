// A launch whose loads of some arrays go to a router, which runs the array's producer for the elements at that address.
#include "compiler/emit/plans.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

/// Whether the site is evaluated only for elements that the producer has.
bool stays_inside(const Graph& graph, const Touch& touch, const kernels::Site& site, const Storage& array, Expr count) {
    return touch.has_offset && touch.stray_bytes == 0 && site.condition == touch.access->condition &&
           site.size == touch.access->size && std::cmp_greater_equal(touch.begin, array.offset) &&
           touch.end <= array.offset + graph.exprs.range(count).low * array.stride;
}

void write_answer(Code& code, const Touch& touch, const kernels::Site& site, const Sequence& producer, size_t held) {
    ExprPool& exprs = code.graph.exprs;
    const Storage& array = producer.storage[held];
    const Expr count = exprs.convert(producer.elements.count, ScalarType::u32);
    code.line("if (cgc_site == {}) {{", site.number);
    code.line("const unsigned long cgc_byte = cgc_address - (unsigned long){};",
              code.pointer(exprs.offset(exprs.address(array.buffer), exprs.integer(array.offset))));
    for (uint32_t byte = 0; byte < site.size; byte += array.bytes) {
        const std::string element = fmt::format("(cgc_byte + {}) / {}", byte, array.bytes);
        const bool is_inside = stays_inside(code.graph, touch, site, array, producer.elements.count);
        code.add_line(is_inside ? "{" : fmt::format("if ({} < {}) {{", element, code.value(count)));
        code.line(R"(cgc_expect(cgc_byte % {} == 0, "this subscript names whole elements");)", array.bytes);
        code.line("const unsigned cgc_e = {};", element);
        code.line("__builtin_assume(cgc_e < {});", code.value(count));
        write_element(code, producer);
        code.line("memcpy(cgc_answer{} + {}, cgc_held{}, {});", site.number, byte, held, array.bytes);
        code.line("}}");
    }
    code.line("return cgc_answer{};", site.number);
    code.line("}}");
}

}  // namespace

void write_recomputation(Code& code, const Recomputation& recomputation, const Host& host) {
    const auto& reader = std::get<Launch>(recomputation.parts.back().work);
    const std::vector<kernels::Site>& sites = code.graph.kernels[reader.kernel].summary->sites;
    std::map<uint32_t, const Touch*> answered;
    for (const Touch& touch : reader.footprint->touches) {
        if (std::ranges::count(recomputation.storage, *touch.buffer, &Storage::buffer) != 0)
            answered.try_emplace(*touch.access->site, &touch);
    }
    uint64_t routed = 0;
    for (const auto& [site, touch] : answered) {
        code.line("alignas(16) char cgc_answer{}[{}] = {{}};", sites[site].number, sites[site].size);
        routed |= uint64_t{1} << sites[site].number;
    }
    code.has_tiles = true;
    code.line(
        "const auto cgc_router = [&](int cgc_site, unsigned long cgc_address) __attribute__((always_inline)) -> void* "
        "{{");
    for (const auto& [site, touch] : answered) {
        for (const Node& part : std::span(recomputation.parts).first(recomputation.parts.size() - 1)) {
            const Sequence& producer = *thread_sequence(part);
            const auto array = std::ranges::find(producer.storage, *touch->buffer, &Storage::buffer);
            if (array != producer.storage.end())
                write_answer(code, *touch, sites[site], producer, array - producer.storage.begin());
        }
    }
    code.line("return (void*)cgc_address;");
    code.line("}};");
    write_launch(code, reader, host,
                 {.sites = fmt::format("{:#x}ul, (void* const*)&cgc_router", routed),
                  .route = "cgc_support::route<decltype(cgc_router)>"});
}

}  // namespace cgc::emit
