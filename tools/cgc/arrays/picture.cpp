#include "tools/cgc/arrays/picture.hpp"

#include <fmt/format.h>
#include <stb_image.h>
#include <stb_image_write.h>

#include <algorithm>
#include <cgc/error.hpp>
#include <climits>
#include <memory>

namespace cgc::arrays {
namespace {

const stbi_uc* data_of(std::string_view file) { return reinterpret_cast<const stbi_uc*>(file.data()); }
int length_of(std::string_view file) { return static_cast<int>(std::min<size_t>(file.size(), INT_MAX)); }

[[noreturn]] void unreadable(const std::string& origin) {
    throw Error(Error::Kind::program, fmt::format("{}: can't decode the image: {}", origin, stbi_failure_reason()));
}

}  // namespace

PictureSize picture_size(std::string_view file, const std::string& origin) {
    PictureSize size;
    if (!stbi_info_from_memory(data_of(file), length_of(file), &size.width, &size.height, &size.channels)) {
        unreadable(origin);
    }
    size.height = std::abs(size.height);  // negative for a BMP file stored top row first
    return size;
}

std::vector<std::byte> decode_picture(std::string_view file, int channels, const std::string& origin) {
    PictureSize size;
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load_from_memory(data_of(file), length_of(file), &size.width, &size.height, &size.channels, channels),
        stbi_image_free);
    if (!pixels) unreadable(origin);
    const auto* first = reinterpret_cast<const std::byte*>(pixels.get());
    return {first, first + static_cast<size_t>(size.height) * size.width * channels};
}

bool can_encode_picture(const std::string& extension, int channels) {
    if (extension == ".pgm") return channels == 1;
    if (extension == ".ppm") return channels == 3;
    return extension != ".gif";
}

std::string encode_picture(const std::vector<std::byte>& pixels, PictureSize size, const std::string& extension) {
    const auto [height, width, channels] = size;
    std::string file;
    const auto append = [](void* text, void* data, int count) {
        static_cast<std::string*>(text)->append(static_cast<const char*>(data), count);
    };
    constexpr int jpeg_quality = 95;
    int written = 1;
    if (extension == ".pgm" || extension == ".ppm") {
        file = fmt::format("P{}\n{} {}\n255\n", channels == 1 ? 5 : 6, width, height);
        file.append(reinterpret_cast<const char*>(pixels.data()), pixels.size());
    } else if (extension == ".png") {
        written = stbi_write_png_to_func(append, &file, width, height, channels, pixels.data(), 0);
    } else if (extension == ".bmp") {
        written = stbi_write_bmp_to_func(append, &file, width, height, channels, pixels.data());
    } else if (extension == ".tga") {
        written = stbi_write_tga_to_func(append, &file, width, height, channels, pixels.data());
    } else {
        written = stbi_write_jpg_to_func(append, &file, width, height, channels, pixels.data(), jpeg_quality);
    }
    if (!written) throw Error(Error::Kind::machine, "can't encode the image as " + extension);
    return file;
}

}  // namespace cgc::arrays
