// The texture objects of one instance. Launches in flight, and captures, go on using those that a later launch
// replaces.
#pragma once

#include <map>

#include "runtime/format/texture.hpp"
#include "runtime/gpu/driver.hpp"

namespace cgc::gpu {

/// Its context must be current for every call, and when it is destroyed.
class Textures {
public:
    Textures() = default;
    Textures(const Textures&) = delete;
    ~Textures();

    /// The object that an expression now stands for. Arrays that are bound in turn make each only once.
    CUtexObject use(format::ExprIndex expression, const format::Texture& texture);
    /// The objects now in use will last as long as this does.
    void keep();

    bool has_many_unused() const;
    /// No launch may be in flight.
    void destroy_unused();

private:
    struct Object {
        CUtexObject handle = 0;
        bool is_kept = false;
    };

    std::map<format::Texture, Object> objects_;
    std::map<format::ExprIndex, Object*> in_use_;
    size_t kept_ = 0;
};

}  // namespace cgc::gpu
