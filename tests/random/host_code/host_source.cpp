#include "tests/random/host_code/host_source.hpp"

namespace cgc::test::random::host_code {
namespace {

bool is_allocated(const Buffer& buffer) {
    return buffer.role == Role::temporary || buffer.role == Role::swapped || buffer.role == Role::variable;
}

std::string offset(const std::string& array, int index) {
    return index == 0 ? array : fmt::format("{} + {}", array, index);
}

}  // namespace

Holder HostSource::holder_of(int id) const {
    // The two that are swapped need one type.
    int first = id;
    while (program.buffers[first].role == Role::swapped) --first;
    const Buffer& buffer = program.buffers[first == id ? id : id - (id - first - 1) % 2];
    // A global that owns memory would keep it for the next call.
    const bool outlives_call = style.frame == HostStyle::Frame::globals && buffer.holder >= Holder::owned;
    return is_allocated(buffer) && !outlives_call ? buffer.holder : Holder::plain;
}

bool HostSource::is_on_host(int id) const {
    const Role role = program.buffers[id].role;
    if (role == Role::variable) return holder_of(id) == Holder::plain || holder_of(id) == Holder::in_vector;
    return role == Role::scalar_parameter || role == Role::counter;
}

std::string HostSource::length(const Buffer& buffer) const {
    std::string product;
    for (const std::string& extent : extents(buffer)) product += (product.empty() ? "(" : " * (") + extent + ")";
    return product.empty() ? "1" : product;
}

Variable HostSource::variable(int id) {
    const Buffer& buffer = program.buffers[id];
    const std::string type = layout_of(buffer.type).name;
    if (!is_allocated(buffer)) return {.type = is_on_host(id) ? type : type + "*", .can_be_copied = true};
    if (is_on_host(id) && holder_of(id) == Holder::plain)
        return {type, fmt::format("{} = {}u;\n", buffer.name, buffer.initial)};
    if (is_on_host(id))
        return {"std::vector<unsigned>", fmt::format("{}.assign(2, {}u);\n", buffer.name, buffer.initial)};

    // {0} is the name, {1} the element, {2} their number, and {3} the stream.
    constexpr const char* texts[][3] = {
        {"{1}*", "CHECK(cudaMalloc(&{0}, {2} * sizeof({1})));\n", "CHECK(cudaFree({0}));\n"},
        {"{1}*", "CHECK(cudaMallocAsync(&{0}, sizeof(*{0}) * {2}, {3}));\n", "CHECK(cudaFreeAsync({0}, {3}));\n"},
        {"{1}*", "CHECK(cudaMallocManaged(&{0}, {2} * sizeof({1})));\n", "CHECK(cudaFree({0}));\n"},
        {"DeviceArray<{1}>", "{0} = DeviceArray<{1}>({2});\n", ""},
        {"std::unique_ptr<{1}, DeviceFree>", "{0}.reset(device_new<{1}>({2}));\n", ""},
        {"std::vector<{1}*>", "{0}.push_back(device_new<{1}>({2}));\n",
         "for ({1}* each : {0}) CHECK(cudaFree(each));\n"},
    };
    const auto text = [&](int part) {
        return fmt::format(fmt::runtime(texts[static_cast<int>(holder_of(id))][part]), buffer.name, type,
                           length(buffer), stream());
    };
    const std::string first_value = buffer.is_scalar ? assign(id, 0, fmt::format("{}u", buffer.initial)) + "\n" : "";
    return {text(0), text(1) + first_value, text(2), holder_of(id) < Holder::owned && buffer.role != Role::swapped};
}

std::string HostSource::address(int id) {
    // The copy goes back when the statement that names it ends.
    if (is_on_host(id)) return fmt::format("Mirror({}).device", scalar(id));
    switch (holder_of(id)) {
        case Holder::owned: return name(id) + ".data()";
        case Holder::unique: return name(id) + ".get()";
        case Holder::in_vector: return name(id) + ".back()";
        default: return name(id);
    }
}

/// Empty unless the host can use it in place.
std::string HostSource::element(int id, int index) {
    if (is_on_host(id)) return holder_of(id) == Holder::in_vector ? name(id) + "[1]" : name(id);
    const bool is_shared = holder_of(id) == Holder::managed && program.buffers[id].type == Type::u32;
    return is_shared ? fmt::format("synchronised({})", offset(name(id), index)) : "";
}

std::string HostSource::scalar(int id) {
    const std::string place = element(id, 0);
    return place.empty() ? load(address(id), 0) : place;
}

std::string HostSource::assign(int id, int index, const std::string& value) {
    const std::string place = element(id, index);
    return place.empty() ? store(address(id), index, value) : fmt::format("{} = {};", place, value);
}

std::string HostSource::declare_cell(const char* type, const std::string& cell) {
    cells_.insert(cell);
    return fmt::format("DeviceArray<{0}> {1}_owner(1); {0}* {1} = {1}_owner.data();", type, cell);
}

std::string HostSource::load(const std::string& array, int index) {
    if (!copies_back || cells_.contains(array)) return fmt::format("download({})", offset(array, index));
    std::string value = new_name("seen");
    *copies_back += fmt::format("std::decay_t<decltype(*{})> {};\n", array, value);
    const std::string arguments =
        fmt::format("&{0}, {1}, sizeof {0}, cudaMemcpyDeviceToHost", value, offset(array, index));
    *copies_back += forms.next(2) == 0
                        ? fmt::format("CHECK(cudaMemcpy({}));\n", arguments)
                        : fmt::format("CHECK(cudaMemcpyAsync({0}, {1}));\nCHECK(cudaStreamSynchronize({1}));\n",
                                      arguments, stream());
    return value;
}

std::string HostSource::store(const std::string& array, int index, const std::string& value) {
    return fmt::format("{}({}, {});", forms.next(3) == 2 ? "put<<<1, 1>>>" : "upload", offset(array, index), value);
}

std::string HostSource::launch(const std::string& kernel, const std::string& shape, const std::string& arguments) {
    constexpr const char* launchers[] = {"LAUNCH", "launch_forwarding", "launch_by_addresses", "launch_configured"};
    const int form = forms.next(6) - 2;
    if (form < 0) return Source::launch(kernel, shape, arguments);
    return fmt::format("{}({}, Shape({}), {}, {});", launchers[form], kernel, shape, stream(), arguments);
}

}  // namespace cgc::test::random::host_code
