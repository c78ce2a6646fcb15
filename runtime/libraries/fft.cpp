// cgc/fft.cg
#include <algorithm>

#include "runtime/gpu/recording.hpp"
#include "runtime/libraries/catalogue.hpp"
#include "runtime/libraries/fourier.hpp"
#include "runtime/libraries/shared_library.hpp"

namespace cgc::libraries {
namespace {

/// `batch` transforms of [h][w] points. One in one dimension has an `h` of 1.
struct Shape {
    int64_t batch, h, w;

    int64_t points() const { return batch * h * w; }
    int64_t half_spectrum() const { return batch * h * (w / 2 + 1); }
    auto operator<=>(const Shape&) const = default;
};

template <class T>
constexpr bool is_real = std::is_floating_point_v<T>;

struct CufftKind {
    int type;  ///< A cufftType.
    const char* execute;
};

template <class From, class To>
CufftKind cufft_kind() {
    if constexpr (is_real<From>)
        return sizeof(From) == 4 ? CufftKind{0x2a, "cufftExecR2C"} : CufftKind{0x6a, "cufftExecD2Z"};
    if constexpr (is_real<To>)
        return sizeof(To) == 4 ? CufftKind{0x2c, "cufftExecC2R"} : CufftKind{0x6c, "cufftExecZ2D"};
    return sizeof(To) == 8 ? CufftKind{0x29, "cufftExecC2C"} : CufftKind{0x69, "cufftExecZ2Z"};
}

class Plan {
public:
    Plan(const SharedLibrary& library, Shape shape, int type) : key(shape, type), library_(library) {
        check("cufftCreate", library_.call("cufftCreate", &handle_));
    }
    Plan(const Plan&) = delete;
    ~Plan() { library_.call("cufftDestroy", handle_); }

    template <class... Arguments>
    void call(const char* function, Arguments... arguments) const {
        check(function, library_.call(function, handle_, arguments...));
    }

    void make() {
        const auto& [shape, type] = key;
        int64_t extents[] = {shape.h, shape.w};
        const int rank = shape.h == 1 ? 1 : 2;
        // With no embedding the arrays are dense, and the strides and distances are ignored.
        int64_t* const embedding = nullptr;
        const int64_t stride = 1, distance = 0;
        call("cufftSetAutoAllocation", 0);
        call("cufftMakePlanMany64", rank, extents + 2 - rank, embedding, stride, distance, embedding, stride, distance,
             type, shape.batch, &work_bytes);
    }

    const std::pair<Shape, int> key;
    size_t work_bytes = 0;
    Users users;

private:
    static void check(const char* function, int status) {
        constexpr int allocation_failed = 2, internal_error = 5, invalid_size = 8;
        if (status == invalid_size) refuse("cuFFT has no transform of this size");
        if (status == 0) return;
        std::string message = function + (" failed with cufftResult " + std::to_string(status));
        if (status == allocation_failed) message += ", for lack of memory";
        if (status == internal_error) message += "; if a stream is being captured, launch this graph once before that";
        throw Error(Error::Kind::machine, message);
    }

    const SharedLibrary& library_;
    int handle_ = 0;
};

class Cufft {
public:
    /// For the work that is being recorded on `stream`.
    Plan& plan(Shape shape, int type, Stream stream) {
        const auto known = std::ranges::find(plans_, std::pair(shape, type), &Plan::key);
        if (known != plans_.end()) {
            plans_.splice(plans_.begin(), plans_, known);
        } else {
            size_t idle = 0;
            plans_.remove_if([&](const Plan& plan) { return !plan.users.any() && ++idle > idle_plans_kept; });
            std::list<Plan> made;
            // For a length with a large prime factor, cuFFT waits for the whole context.
            gpu::between_recordings([&] { made.emplace_back(library_, shape, type).make(); });
            plans_.splice(plans_.begin(), made);
        }
        plans_.front().users.add(stream);
        return plans_.front();
    }

private:
    /// A bounded size may come back to an earlier value, and a plan takes milliseconds to make.
    static constexpr size_t idle_plans_kept = 16;

    SharedLibrary library_ = SharedLibrary::open("libcufft.so.12");
    std::list<Plan> plans_;  ///< The latest used is first.
};

template <class From, class To>
void record(const Call& call, Shape shape, bool inverse, const From* x, size_t x_bytes, To* y, size_t y_bytes) {
    const auto [type, execute] = cufft_kind<From, To>();
    Plan& plan = call.session.state<Cufft>().plan(shape, type, call.stream);

    // cuFFT overwrites the input of a transform to reals, and wants reals aligned as complex numbers are.
    const auto is_odd = [](const auto* data) { return reinterpret_cast<uintptr_t>(data) % (2 * sizeof *data) != 0; };
    const bool stages_x = is_real<To> || (is_real<From> && is_odd(x)), stages_y = is_real<To> && is_odd(y);
    const auto padded = [](size_t bytes) { return (bytes + 255) / 256 * 256; };
    // Even an empty work area may not be where the input is.
    const size_t x_offset = padded(plan.work_bytes + 1), y_offset = x_offset + (stages_x ? padded(x_bytes) : 0);
    std::byte* workspace = call.workspace(y_offset + (stages_y ? y_bytes : 0));
    const void* from = stages_x ? static_cast<const void*>(workspace + x_offset) : x;
    void* to = stages_y ? static_cast<void*>(workspace + y_offset) : y;

    plan.call("cufftSetWorkArea", workspace);
    plan.call("cufftSetStream", call.stream);
    if (stages_x) call.copy(workspace + x_offset, x, x_bytes);
    if constexpr (is_real<From> || is_real<To>) {
        plan.call(execute, from, to);
    } else {
        plan.call(execute, from, to, inverse ? 1 : -1);
    }
    call.copy(y, to, y_bytes);
}

template <class From, class To>
void transform_on_cpu(Shape shape, bool inverse, const From* x, To* y) {
    const auto [batch, h, w] = shape;
    const int64_t x_width = is_real<To> ? w / 2 + 1 : w, y_width = is_real<From> ? w / 2 + 1 : w;
    Fourier along_rows(w, inverse), along_columns(h, inverse);
    std::vector<Fourier::Complex> points(h * w);
    for (int64_t item = 0; item < batch; ++item) {
        for (int64_t i = 0; i < h; ++i, x += x_width) std::copy_n(x, x_width, &points[i * w]);
        for (int64_t j = 0; j < x_width; ++j) along_columns.transform(&points[j], w);
        for (int64_t i = 0; i < h; ++i) {
            Fourier::Complex* row = &points[i * w];
            for (int64_t j = x_width; j < w; ++j) row[j] = std::conj(row[w - j]);
            along_rows.transform(row, 1);
            for (int64_t j = 0; j < y_width; ++j) {
                if constexpr (is_real<To>) {
                    *y++ = static_cast<To>(row[j].real());
                } else {
                    *y++ = static_cast<To>(row[j]);
                }
            }
        }
    }
}

template <class From, class To, bool Inverse>
void transform_2d(const Call& call, int64_t batch, int64_t h, int64_t w, const From* x, To* y) {
    const Shape shape{batch, h, w};
    const Array input("x", x, is_real<To> ? shape.half_spectrum() : shape.points());
    const Array output("y", y, is_real<From> ? shape.half_spectrum() : shape.points());
    if constexpr (std::is_same_v<From, To>) {
        output.require_same_or_apart(input);
    } else {
        output.require_apart(input);
    }
    // Even no reals have one frequency.
    if (shape.points() == 0) return call.zero(y, output.bytes);
    if (call.on_gpu()) return record(call, shape, Inverse, x, input.bytes, y, output.bytes);
    call.note_read(x, input.bytes / sizeof(From));
    transform_on_cpu(shape, Inverse, x, y);
}

template <class From, class To, bool Inverse>
void transform_1d(const Call& call, int64_t batch, int64_t n, const From* x, To* y) {
    transform_2d<From, To, Inverse>(call, batch, 1, n, x, y);
}

template <class T, class From, class To, bool Inverse>
void add_transform(Catalogue& catalogue, const std::string& stem) {
    catalogue.add<transform_1d<From, To, Inverse>, T>(stem + "_1d");
    catalogue.add<transform_2d<From, To, Inverse>, T>(stem + "_2d");
}

template <class T>
void add_transforms(Catalogue& catalogue) {
    using Complex = std::complex<T>;
    add_transform<T, Complex, Complex, false>(catalogue, "fft_forward");
    add_transform<T, Complex, Complex, true>(catalogue, "fft_inverse");
    add_transform<T, T, Complex, false>(catalogue, "fft_real_forward");
    add_transform<T, Complex, T, true>(catalogue, "fft_real_inverse");
}

}  // namespace

void add_fft(Catalogue& catalogue) {
    add_transforms<float>(catalogue);
    add_transforms<double>(catalogue);
}

}  // namespace cgc::libraries
