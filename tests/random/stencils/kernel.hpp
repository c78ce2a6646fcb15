// A kernel while it is being written. It gains parameters as its body names them, and spells its accesses one way.
#pragma once

#include <string>
#include <vector>

#include "tests/random/stencils/draft.hpp"

namespace cgc::test::random::stencils {

class Kernel {
public:
    Kernel(Draft& draft, const std::string& stem);

    std::string read(const Field& field, const Point& at) { return cell(field, at, false); }
    std::string written(const Field& field, const Point& at) { return cell(field, at, true); }
    /// The cell at a distance from x, y, z. An empty offset is 0.
    std::string neighbour(const Field& field, const Point& offset);
    /// What `neighbour` needs, to go after the definitions of x, y and z.
    std::string centre() const;

    /// Adds a parameter, unless it is there, and gives its name.
    std::string parameter(const std::string& type, const std::string& name, const std::string& argument);

    /// Adds the kernel to the draft, and gives a statement that launches it.
    std::string finish(const std::string& shape, const std::string& body);

private:
    enum class Spelling { plain, strides, macro, function, accessor, accessor_argument };
    struct Pointer {
        Field field;
        std::string name;
        bool is_written = false;
    };

    Pointer& pointer_to(const Field& field);
    std::string cell(const Field& field, const Point& at, bool is_written);

    Draft& draft_;
    std::string name_;
    Spelling spelling_;
    bool is_restricted_;
    bool has_centre_ = false;
    std::vector<Pointer> pointers_;
    std::vector<std::string> parameters_;
    std::vector<std::string> arguments_;
};

}  // namespace cgc::test::random::stencils
