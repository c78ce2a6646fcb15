// The functions behind the externs that cgc/*.cg declare.
#pragma once

#include <cgc/runtime.hpp>
#include <map>
#include <string>
#include <vector>

#include "runtime/format/image.hpp"
#include "runtime/libraries/call.hpp"
#include "runtime/libraries/elements.hpp"

namespace cgc::libraries {

/// What an extern gets as its `user` pointer.
struct Binding {
    Session& session;
    std::string name;
};

class Catalogue {
public:
    struct Parameter {
        enum class Use { value, read, written };
        Use use;
        DataType type;
    };

    struct Entry {
        void (*function)();
        std::vector<Parameter> parameters;
    };

    /// `Function` is `void(const Call&, parameters…)`.
    template <auto Function>
    void add(const std::string& name) {
        entries_.emplace(name, entry<Function>(Function));
    }
    /// `T` gives the name its ending.
    template <auto Function, class T>
    void add(const std::string& stem) {
        add<Function>(stem + "_" + suffix<T>());
    }

    /// Null unless both the name and the parameters match, so an application's own extern is never mistaken for one.
    const Entry* find(const format::Extern& declared) const;
    size_t size() const { return entries_.size(); }

private:
    template <class T>
    static Parameter describe() {
        using Element = std::remove_pointer_t<T>;
        using enum Parameter::Use;
        return {!std::is_pointer_v<T> ? value : std::is_const_v<Element> ? read : written, DataType::of<Element>()};
    }

    template <auto Function, class... Arguments>
    static Entry entry(void (*)(const Call&, Arguments...)) {
        const auto function = +[](void* stream, void* user, Arguments... arguments) {
            const Binding& binding = *static_cast<Binding*>(user);
            try {
                Function({binding.session, static_cast<Stream>(stream), core::ReadWatcher::current}, arguments...);
            } catch (const Error& error) {
                fail(binding, error);
            }
            return 0;
        };
        return {reinterpret_cast<void (*)()>(function), {describe<Arguments>()...}};
    }

    [[noreturn]] static void fail(const Binding& binding, const Error& error);

    std::map<std::string, Entry> entries_;
};

const Catalogue& catalogue();

void add_blas(Catalogue& catalogue);
void add_cub(Catalogue& catalogue);
void add_fft(Catalogue& catalogue);
void add_nccl(Catalogue& catalogue);
void add_sparse(Catalogue& catalogue);

}  // namespace cgc::libraries
