#include "tests/random/library.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tests/random/dice.hpp"

namespace cgc::test::random {
namespace {

/// Each is included if the text before it is found in the program, or in a later one that is included.
constexpr std::pair<const char*, const char*> helpers[] = {
    {"Tagged", "struct alignas(8) Tagged { uint8_t tag; unsigned value; };"},
    {"Particle", "struct Particle { float mass; unsigned id; int16_t charge; };"},
    {"Sample", "struct Sample { uint16_t level; uint8_t flags; int16_t phase; };"},
    {"Pair", "struct Pair { float parts[2]; };"},
    {"Span<", R"(template <class T> struct Span {
        int tag;
        T* data;
        __device__ T& operator[](long i) const { return data[i]; }
    };)"},
    {"Plane<", R"(template <class T> struct Plane {
        T* data;
        long pitch;
        __device__ T& operator()(long y, long x) const { return data[y * pitch + x]; }
        __device__ Span<T> operator[](long y) const { return {0, data + y * pitch}; }
    };)"},
    {"Volume<", R"(template <class T> struct Volume {
        T* data;
        long strides[2];
        __device__ Plane<T> operator[](long z) const { return {data + z * strides[0], strides[1]}; }
    };)"},
    {"Bundle<", "template <class T> struct Bundle { char kind; Span<T> inner; };"},
    {"Cursor<", R"(template <class T> class Cursor {
        T* at_;
    public:
        __device__ explicit Cursor(T* at) : at_(at) {}
        __device__ T& operator*() const { return *at_; }
        __device__ friend Cursor operator+(Cursor from, long by) { return Cursor(from.at_ + by); }
    };)"},
    {"Slot ",
     "struct Slot { int j; __device__ Slot(int from) : j(from) {} __device__ operator int() const { return j; } };"},
    {"at(", "template <class T> __device__ T& at(T* p, long i) { return *(p + i); }"},
    {"global_index(", "__device__ int global_index() { return threadIdx.x + __mul24(blockDim.x, blockIdx.x); }"},
    {"rank_in(", "__device__ unsigned rank_in(cooperative_groups::thread_group group) { return group.thread_rank(); }"},
    {"release_and_wait(", R"(__device__ void release_and_wait() {
#if __CUDA_ARCH__ >= 900
        cudaTriggerProgrammaticLaunchCompletion();
        cudaGridDependencySynchronize();
#endif
    })"},
    {"call_through(", R"(template <class F, class T> __device__ T as_function(T a, T b) { return F()(a, b); }
    template <class T, class A, class B> __device__ T call_through(T (*f)(T, T), A a, B b) { return f(a, b); })"},
    {"Place(", R"(struct Place {
        __device__ unsigned get(int which) const {
            return which == 0 ? threadIdx.x : which == 1 ? blockIdx.x : which == 2 ? blockDim.x : gridDim.x;
        }
    };)"},
    {"apply_at(", "template <class I, class F> __device__ void apply_at(I i, F f) { f(i); }"},
    {"Constant<", "template <unsigned N> struct Constant { static constexpr unsigned value = N; };"},
    {"Plus<", "template <class T> struct Plus { __device__ T operator()(T a, T b) const { return a + b; } };"},
    {"Minus<", "template <class T> struct Minus { __device__ T operator()(T a, T b) const { return a - b; } };"},
    {"Times<", "template <class T> struct Times { __device__ T operator()(T a, T b) const { return a * b; } };"},
    {"math::Boxed<", R"(namespace math {
    template <class T> struct Boxed {
        T value;
        __device__ Boxed operator*(const Boxed& other) const { return {value * other.value}; }
        __device__ friend Boxed operator-(const Boxed& a, const Boxed& b) { return {a.value - b.value}; }
    };
    template <class T> __device__ Boxed<T> operator+(Boxed<T> a, Boxed<T> b) { return {a.value + b.value}; }
    })"},
    {"atomicMultiply(", R"(__device__ unsigned atomicMultiply(unsigned* p, unsigned by) {
        unsigned old = atomicOr(p, 0u), assumed;
        do { assumed = old; old = atomicCAS(p, assumed, assumed * (by | 1u)); } while (old != assumed);
        return old;
    })"},
    {"storage_for<",
     "template <int N, class F> __device__ unsigned* storage_for(F) { static unsigned kept[N]; return kept; }"},
    {"Storage<", R"(template <class Tag, int N> struct Storage {
        __device__ static unsigned* get() { static unsigned kept[N]; return kept; }
    };)"},
    {"publish<<<", "__global__ void publish(uintptr_t* cell, const void* p) { *cell = (uintptr_t)p; }"},
};

constexpr const char* namespace_names[] = {"", "app", "app::detail"};

std::string within(const std::string& name, const std::string& code) {
    return name.empty() ? code : fmt::format("namespace {} {{ {} }}", name, code);
}

struct Overload {
    int rank;  ///< How well it takes an int: the lower, the better.
    int scope;
    enum class Place { there, brought_in, elsewhere, after_the_caller } place;
};

/// No two have one rank, so no call is ambiguous. The first can be seen from the caller.
std::vector<Overload> choose_overloads(const Library::Caller& caller, Dice& dice) {
    using enum Overload::Place;
    std::vector<int> ranks = {0, 1, 2, 3};
    std::vector<Overload> overloads;
    for (int count = 2 + dice.below(3); count > 0; --count) {
        Overload overload{dice.pick(ranks), dice.below(caller.namespaces + 1), dice.pick({there, there, brought_in})};
        if (!overloads.empty() && dice.chance(25)) {
            // A forall, and a lookup by the arguments in a template, would see later declarations.
            overload.place =
                caller.is_forall || is_class(caller.type) || dice.chance(30) ? elsewhere : after_the_caller;
        }
        std::erase(ranks, overload.rank);
        overloads.push_back(overload);
    }
    return overloads;
}

/// The innermost scope that has the name hides the others. But a pointer to a class, all of which are global here,
/// brings in the global ones by argument-dependent lookup.
int rank_of_winner(const std::vector<Overload>& overloads, const Library::Caller& caller) {
    int innermost = 0, best = INT32_MAX;
    const auto is_visible = [](const Overload& overload) { return overload.place <= Overload::Place::brought_in; };
    for (const Overload& overload : overloads) {
        if (is_visible(overload)) innermost = std::max(innermost, overload.scope);
    }
    for (const Overload& overload : overloads) {
        if (is_visible(overload) && (overload.scope == innermost || (overload.scope == 0 && is_class(caller.type))))
            best = std::min(best, overload.rank);
    }
    return best;
}

}  // namespace

std::string Library::kernel(int namespaces, bool is_template, const std::string& parameters, const std::string& body) {
    const std::string scope = namespace_names[namespaces];
    const std::string rest = fmt::format("({}) {{\n{}}}", parameters, body);
    const char* head = is_template ? "template <class T>\n" : "";
    const auto [entry, is_new] =
        kernel_names_.emplace(scope + head + rest, fmt::format("step{}", kernel_names_.size()));
    const std::string& name = entry->second;
    if (is_new) {
        kernels_ += scope.empty() ? fmt::format("{}kernel {}{}\n\n", head, name, rest)
                                  : fmt::format("cuda {{ namespace {} {{\n{}__global__ void {}{}\n}} }}\n\n", scope,
                                                head, name, rest);
    }
    return scope.empty() ? name : scope + "::" + name;
}

std::string Library::overloads(const Caller& caller, int spelling) {
    const auto [entry, is_new] = overload_names_.emplace(
        std::tuple(caller.namespaces, caller.is_forall, caller.type, caller.only_reads, spelling),
        fmt::format("fetch{}", overload_names_.size()));
    const std::string& name = entry->second;
    if (!is_new) return name;

    Dice dice(spelling);
    const std::vector<Overload> chosen = choose_overloads(caller, dice);
    const int winner = rank_of_winner(chosen, caller);
    const bool is_generic = !caller.only_reads || dice.chance(40);
    const std::string element = is_generic ? "T" : fmt::format("const {}", layout_of(caller.type).name);
    for (const auto& [rank, scope, place] : chosen) {
        const char* const index_types[] = {"int", "I", dice.pick({"long", "unsigned", "size_t"}), "Slot"};
        const char* const heads[2][2] = {{"", "template <class I> "},
                                         {"template <class T> ", "template <class T, class I> "}};
        std::string code =
            fmt::format("{0}__device__ {1}& {2}({1}* p, {3} j) {{ return p[j{4}]; }}", heads[is_generic][rank == 1],
                        element, name, index_types[rank], rank == winner ? "" : " / 2");
        const std::string home = fmt::format("library{}", rank);
        if (place == Overload::Place::brought_in) {
            add_declaration(within(home, code));
            code = fmt::format("using {}::{};", home, name);
        }
        code = within(place == Overload::Place::elsewhere ? home : namespace_names[scope], code);
        (place == Overload::Place::after_the_caller ? later_declarations_ : declarations_) += "    " + code + "\n";
    }
    return name;
}

std::string Library::static_array(const Buffer& buffer, int length) {
    constexpr const char* forms[] = {
        "static unsigned {0}[{1}];",
        "unsigned* {0} = storage_for<{1}>([] {{}});",
        "unsigned* {0} = storage_for<{1}>([=](int j) {{ return j + w; }});",
        "struct Tag; unsigned* {0} = Storage<Tag, {1}>::get();",
        "unsigned* {0} = [] {{ static unsigned kept[{1}]; return kept; }}();",
        "unsigned* {0} = {0}_from(0);",
    };
    const size_t form = buffer.initial / 2 % std::size(forms);
    if (form == std::size(forms) - 1 && declarations_.find(" " + buffer.name + "_from(") == std::string::npos) {
        add_declaration(fmt::format(
            fmt::runtime(buffer.initial % 7 < 3
                             ? "__device__ unsigned* {0}_from(int j) {{ static unsigned kept[{1}]; return &kept[j]; }}"
                             : "__device__ unsigned* {0}_from(int j) {{ return &storage_for<{1}>([] {{}})[j]; }}"),
            buffer.name, length));
    }
    return fmt::format(fmt::runtime(forms[form]), buffer.name, length);
}

std::string Library::text(const std::string& graphs) const {
    const auto block = [](const std::string& code) { return code.empty() ? "" : "cuda {\n" + code + "}\n\n"; };
    const std::string rest = kernels_ + block(later_declarations_);
    std::string first = declarations_;
    for (int at = std::ssize(helpers); at-- > 0;) {
        const char* use = helpers[at].first;
        const auto has_use = [&](const std::string* code) { return code->find(use) != std::string::npos; };
        if (has_use(&first) || has_use(&rest) || has_use(&graphs))
            first.insert(0, fmt::format("    {}\n", helpers[at].second));
    }
    return block(first) + rest;
}

}  // namespace cgc::test::random
