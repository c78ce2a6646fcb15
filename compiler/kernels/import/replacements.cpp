#include "compiler/kernels/import/replacements.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgc::kernels {
namespace {

using enum Replacement::Kind;

/// `__ldg` loses its hint, which is outside the memory model. `__ldcv` isn't here, since it is a volatile load.
constexpr Replacement replacements[] = {
    {"__ldg", "cgc_ldg", load},
    {"__ldca", "cgc_ldca", load, "ca"},
    {"__ldcg", "cgc_ldcg", load, "cg"},
    {"__ldcs", "cgc_ldcs", load, "cs"},
    {"__ldlu", "cgc_ldlu", load, "lu"},
    {"__stwb", "cgc_stwb", store, "wb"},
    {"__stcg", "cgc_stcg", store, "cg"},
    {"__stcs", "cgc_stcs", store, "cs"},
    {"__stwt", "cgc_stwt", store, "wt"},
    {"cudaGridDependencySynchronize", "cgc_nothing"},
    {"cudaTriggerProgrammaticLaunchCompletion", "cgc_nothing"},
};

/// How a value of some size is moved: in `count` registers of a type.
struct Width {
    int bytes = 0;
    std::string_view suffix, type;
    char constraint = 0;
    int count = 1;
};

constexpr Width widths[] = {{1, "u8", "unsigned short", 'h'},
                            {2, "u16", "unsigned short", 'h'},
                            {4, "u32", "unsigned", 'r'},
                            {8, "u64", "unsigned long", 'l'},
                            {16, "v4.u32", "unsigned", 'r', 4}};

/// Unlike CUDA's own, this assembly stays in order with ordinary accesses, barriers and waits.
std::string hinted_access(const Replacement& access, const Width& width) {
    const bool loads = access.kind == load;
    std::string registers = width.count == 1 ? "%0" : "{%0, %1, %2, %3}", operands;
    for (int i = 0; i < width.count; ++i)
        operands += fmt::format(R"({}"{}{}"(w[{}]))", i == 0 ? "" : ", ", loads ? "=" : "", width.constraint, i);
    const std::string statements =
        loads ? fmt::format(R"(asm volatile("ld.global.{}.{} {}, [%{}];" : {} : "l"(p) : "memory"); )"
                            "memcpy((void*)&value, w, sizeof(T));",
                            access.hint, width.suffix, registers, width.count, operands)
              : fmt::format(
                    "memcpy(w, &value, sizeof(T)); "
                    R"(asm volatile("st.global.{}.{} [%{}], {};" :: {}, "l"(p) : "memory");)",
                    access.hint, width.suffix, width.count, registers, operands);
    return fmt::format("    if constexpr (sizeof(T) == {}) {{ {} w[{}] = {{}}; {} }}\n", width.bytes, width.type,
                       width.count, statements);
}

std::string hinted_accesses(const Replacement& access) {
    std::string text = "    static_assert(sizeof(T) <= 16 && alignof(T) == sizeof(T));\n";
    for (const Width& width : widths) text += hinted_access(access, width);
    return text;
}

std::string define_load(const Replacement& access) {
    constexpr std::string_view hinted = R"(
#ifdef CGC_PROBE
    {}
    return *p;
#else
    if (!__isGlobal(p)) return *p;
    T value;
{}    return value;
#endif
)";
    // A loop can watch memory through loads that bypass the first cache.
    const std::string body =
        access.hint.empty() ? " return *p; "
                            : fmt::format(hinted, access.hint == "cg" ? "cgc_poll();" : "", hinted_accesses(access));
    return fmt::format(R"(template <class T> __device__ __forceinline__ T {0}(const T* p) {{{1}}}
template <int Site, class T> __device__ __forceinline__ T {0}(cgc_private::Context context, const T* p) {{
    const T& element = cgc_at<Site>(context, *p);
    if (context.moved >> Site & 1) return element;
    return {0}(__builtin_addressof(element));
}}
)",
                       access.name, body);
}

std::string define_store(const Replacement& access) {
    // Such a store may be read as another type.
    return fmt::format(R"(template <class T> __device__ __forceinline__ void {0}(T* p, cgc_same<T> value) {{
#ifdef CGC_PROBE
    *p = value;
#else
    if (!__isGlobal(p)) {{ asm volatile("" ::: "memory"); *p = value; asm volatile("" ::: "memory"); return; }}
{1}#endif
}}
template <int Site, class T> __device__ __forceinline__ void {0}(cgc_private::Context context, T* p, cgc_same<T> value) {{
    T& element = cgc_at<Site>(context, *p);
    if (context.moved >> Site & 1) element = value; else {0}(__builtin_addressof(element), value);
}}
)",
                       access.name, hinted_accesses(access));
}

}  // namespace

const Replacement* replacement_of(std::string_view original) {
    const Replacement* found = std::ranges::find(replacements, original, &Replacement::original);
    return found == std::end(replacements) ? nullptr : found;
}

std::string define_replacements(const std::set<std::string, std::less<>>& names) {
    std::string text, stores;
    for (const Replacement& replacement : replacements) {
        if (!names.contains(replacement.name)) continue;
        if (replacement.kind == load) text += define_load(replacement);
        if (replacement.kind == store) stores += define_store(replacement);
    }
    if (!stores.empty()) {
        text +=
            "template <class T> struct cgc_identity { using type = T; };\n"
            "template <class T> using cgc_same = typename cgc_identity<T>::type;\n" +
            stores;
    }
    if (names.contains("cgc_nothing")) text += "__device__ __forceinline__ void cgc_nothing() {}\n";
    return text;
}

}  // namespace cgc::kernels
