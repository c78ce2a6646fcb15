#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

namespace cgc::test {

/// A new folder, removed with its contents by the destructor.
class Scratch {
public:
    Scratch() : path_(std::filesystem::temp_directory_path() / "cgc-test-XXXXXX") {
        if (!mkdtemp(path_.data())) throw std::runtime_error("can't make " + path_);
    }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() { std::filesystem::remove_all(path_); }

    std::string operator/(const std::string& name) const { return path_ + "/" + name; }

    /// Returns the file's path.
    std::string write(const std::string& name, const std::string& contents) const {
        std::ofstream(*this / name, std::ios::binary) << contents;
        return *this / name;
    }

private:
    std::string path_;
};

}  // namespace cgc::test
