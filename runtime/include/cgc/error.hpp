#pragma once

#include <stdexcept>
#include <string>

namespace cgc {

/// What every failure of cgc throws.
class Error : public std::runtime_error {
public:
    /// Whose fault it is. The values are the command's exit statuses.
    enum class Kind { program = 1, usage = 2, machine = 3 };

    Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

    Kind kind() const { return kind_; }

private:
    Kind kind_;
};

}  // namespace cgc
