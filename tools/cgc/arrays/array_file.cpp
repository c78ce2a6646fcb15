#include "tools/cgc/arrays/array_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cgc/error.hpp>

#include "tools/cgc/arrays/files.hpp"
#include "tools/cgc/arrays/picture.hpp"
#include "tools/cgc/arrays/pnm.hpp"

namespace cgc::arrays {
namespace {

enum class FileKind { npy, raw, picture };

FileKind kind_of(const std::string& name, const std::string& path) {
    const std::string extension = extension_of(path);
    if (extension == ".npy") return FileKind::npy;
    if (extension == ".bin" || extension == ".raw") return FileKind::raw;
    for (const char* picture : {".png", ".jpg", ".jpeg", ".bmp", ".tga", ".gif", ".pgm", ".ppm"}) {
        if (extension == picture) return FileKind::picture;
    }
    throw Error(Error::Kind::usage,
                fmt::format("{}={}: an array takes a .npy, .bin, .png, .jpg, .bmp, .tga, .pgm or .ppm file, "
                            "or 'random' or 'zeros'",
                            name, path));
}

void check_holds_pictures(const std::string& name, const std::string& path, const format::ElementType& type,
                          size_t rank) {
    if (type.scalar == format::ScalarType::u8 && (rank == 2 || (rank == 3 && type.lanes == 1))) return;
    throw Error(Error::Kind::program,
                fmt::format("{}: an image needs an array such as uint8_t[h][w], uint8_t[h][w][3] or uchar4[h][w], "
                            "but '{}' is {}{}",
                            path, name, type.name, fmt::join(std::vector<std::string>(rank, "[]"), "")));
}

PictureSize picture_size_of(const std::string& name, const std::string& path, const format::ElementType& type,
                            const Shape& shape) {
    check_holds_pictures(name, path, type, shape.size());
    const int64_t channels = shape.size() == 3 ? shape[2] : type.lanes;
    const int64_t count = element_count(shape) * type.lanes;
    if (channels > 4 || count == 0 || count >= int64_t{1} << 30) {
        throw Error(Error::Kind::program,
                    fmt::format("{}: an image has 1 to 4 channels, at least a pixel and under 1 GiB, but '{}' is {}{}",
                                path, name, type.name, describe(shape)));
    }
    return {static_cast<int>(shape[0]), static_cast<int>(shape[1]), static_cast<int>(channels)};
}

}  // namespace

ArrayFile::ArrayFile(std::string name, std::string path, format::ElementType type)
    : name_(std::move(name)), path_(std::move(path)), type_(std::move(type)) {
    if (const FileKind kind = kind_of(name_, path_); kind != FileKind::npy) {
        contents_ = kind == FileKind::picture ? with_8_bit_samples(read_file(path_), path_) : read_file(path_);
        return;
    }
    npy_ = decode_npy(read_file(path_), path_);
    const Dtype expected = Dtype::of(type_);
    const bool as_complex = type_.lanes == 2 && expected.kind == 'f' && npy_->dtype == Dtype{'c', 2 * expected.size};
    if (as_complex) return;
    if (npy_->dtype != expected) refuse(fmt::format("{} ({})", type_.name, expected.name()), npy_->dtype.name());
    if (type_.lanes == 1) return;
    if (npy_->shape.empty() || npy_->shape.back() != type_.lanes) {
        refuse(fmt::format("{}, so a last extent of {}", type_.name, type_.lanes), describe(npy_->shape));
    }
    npy_->shape.pop_back();
}

void ArrayFile::refuse(const std::string& expected, const std::string& found) const {
    throw Error(Error::Kind::program,
                fmt::format("{}: '{}' needs {}, but the file holds {}", path_, name_, expected, found));
}

std::optional<Shape> ArrayFile::shape(const std::vector<std::optional<int64_t>>& known) const {
    if (known.empty()) return Shape{};
    if (npy_) {
        if (npy_->shape.size() == known.size()) return npy_->shape;
        refuse(fmt::format("a {}-dimensional array", known.size()), describe(npy_->shape));
    }
    if (kind_of(name_, path_) == FileKind::picture) {
        check_holds_pictures(name_, path_, type_, known.size());
        const PictureSize size = picture_size(contents_, path_);
        Shape shape{size.height, size.width};
        if (known.size() == 3) shape.push_back(known[2].value_or(size.channels));
        return shape;
    }
    const auto unknown = std::ranges::find(known, std::optional<int64_t>());
    if (std::ranges::count(known, std::optional<int64_t>()) != 1) return std::nullopt;
    Shape shape;
    int64_t step = type_.size;
    for (const auto& extent : known) {
        shape.push_back(extent.value_or(1));
        if (__builtin_mul_overflow(step, shape.back(), &step) || step <= 0) return std::nullopt;
    }
    const auto size = static_cast<int64_t>(contents_.size());
    if (size % step != 0) refuse(fmt::format("a multiple of {} bytes", step), fmt::to_string(size));
    shape[unknown - known.begin()] = size / step;
    return shape;
}

void ArrayFile::flatten() {
    if (npy_) npy_->shape = {element_count(npy_->shape)};
}

Array ArrayFile::take(const Shape& shape) && {
    if (npy_) {
        const bool single = shape.empty() && element_count(npy_->shape) == 1;
        if (npy_->shape != shape && !single) refuse(describe(shape), describe(npy_->shape));
        return {type_, shape, std::move(npy_->bytes)};
    }
    if (kind_of(name_, path_) == FileKind::picture) {
        const PictureSize expected = picture_size_of(name_, path_, type_, shape);
        const PictureSize found = picture_size(contents_, path_);
        if (found.height != expected.height || found.width != expected.width) {
            refuse(fmt::format("{} rows of {} pixels", expected.height, expected.width),
                   fmt::format("{} rows of {}", found.height, found.width));
        }
        return {type_, shape, decode_picture(contents_, expected.channels, path_)};
    }
    const size_t size = element_count(shape) * type_.size;
    if (contents_.size() != size) {
        refuse(fmt::format("{} bytes, for {} of {}", size, describe(shape), type_.name),
               fmt::to_string(contents_.size()));
    }
    const auto* first = reinterpret_cast<const std::byte*>(contents_.data());
    return {type_, shape, {first, first + size}};
}

void check_can_save(const std::string& name, const std::string& path, const format::ElementType& type,
                    const Shape& shape) {
    if (kind_of(name, path) != FileKind::picture) return;
    const std::string extension = extension_of(path);
    const std::string refused = why_not_encoded(picture_size_of(name, path, type, shape), extension);
    if (refused.empty()) return;
    throw Error(Error::Kind::usage, fmt::format("{}: can't write {} as {}; use .png", path, refused, extension));
}

void save(const std::string& name, const std::string& path, const Array& array) {
    check_can_save(name, path, array.type, array.shape);
    switch (kind_of(name, path)) {
        case FileKind::npy: return write_file(path, encode_npy(array));
        case FileKind::raw:
            return write_file(path, {reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()});
        case FileKind::picture:
            return write_file(path, encode_picture(array.bytes, picture_size_of(name, path, array.type, array.shape),
                                                   extension_of(path)));
    }
}

}  // namespace cgc::arrays
