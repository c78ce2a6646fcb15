// What the libraries' functions mean in a graph. Host code that calls one runs the function of the same linker name
// in `cgc_models`, which the other files here define. They are compiled only as the end of the host's prelude, and are
// evaluated like the user's code.

// nvcc gives the host these too. As templates they yield to the program's own.
template <class A, class B,
          class R = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>>
R min(A a, B b) {
    if constexpr (std::is_floating_point_v<R>) return R(std::fmin(R(a), R(b)));
    return R(b) < R(a) ? R(b) : R(a);
}
template <class A, class B,
          class R = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>>
R max(A a, B b) {
    if constexpr (std::is_floating_point_v<R>) return R(std::fmax(R(a), R(b)));
    return R(a) < R(b) ? R(b) : R(a);
}
template <class = void>
float rsqrtf(float x) {
    return float(1 / std::sqrt(double(x)));
}
template <class = void>
double rsqrt(double x) {
    return 1 / std::sqrt(x);
}

template <class A, class B>
constexpr auto cgc_ceil_div(A a, B b) -> decltype(a / b) {
    return a / b + (a % b != 0 && (a % b > 0) == (b > 0));
}

// A row of a graph's array.
template <class T>
T* cgc_row(T* first) {
    return first;
}
template <long Length, class T>
T (&cgc_fixed_row(T* first))
[Length] { return *reinterpret_cast<T(*)[Length]>(first); }

struct cgc_graph_statement {};

// The evaluator's own: see elaborate/host_code/primitives.cpp.
extern "C" {
void* cgc_allocate_host(size_t bytes);
void* cgc_allocate_pinned(size_t bytes);
void* cgc_allocate_device(size_t bytes);
void cgc_pin(void* pointer);
void cgc_free(void* pointer);
void* cgc_new_handle();
/// Gives the value, and refuses a launch in which it is out of the range.
long cgc_fitted(long value, long least, long most);
void cgc_copy(void* to, const void* from, size_t bytes);
void cgc_move(void* to, const void* from, size_t bytes);
void cgc_fill(void* to, int byte, size_t bytes);
void cgc_copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height);
void cgc_fill_rows(void* to, size_t pitch, int byte, size_t width, size_t height);
/// A graph's text has been run, and the destructors of its temporary objects come next.
void cgc_end_of_call();
void cgc_push(size_t value);
size_t cgc_pop();
void cgc_launch(const void* kernel, void** arguments, size_t shared_bytes, unsigned grid_x, unsigned grid_y,
                unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z);
/// Takes every argument of the graph or extern. One that it reads, of one element, may be a value or a pointer.
void cgc_call_library(const char* file, const char* name, ...);
/// The pitch is 0 for a linear texture.
size_t cgc_make_texture(void* memory, size_t width, size_t height, size_t pitch, int kind, int bits, int channels,
                        int address_x, int address_y, int filters, int normalises_coordinates, int normalises_values);
void cgc_reject_surface();
/// 0 if it has none.
int cgc_launch_bound(const void* kernel);
void* cgc_on_device(void* pointer);
long cgc_is_on_host(const void* pointer);
/// 0 at compile time, 1 at launch, 2 on the device.
long cgc_when_known(double value);
float cgc_parse_float(const char* text, char** end);
double cgc_parse_double(const char* text, char** end);
void cgc_print_list(const char* format, void* list);
int cgc_format_list(char* to, size_t room, const char* format, void* list);
void cgc_check_stream(const void* stream);
long cgc_device_figure(const char* name);
/// A value that may be computed with, but only printed.
long cgc_unknown(const char* what);
/// An error unless the condition is known to hold at compile time.
void cgc_demand(bool condition, const char* message);
}

/// An address may be just past the end.
inline long cgc_checked_index(long index, long extent) {
    if (cgc_when_known(index) == 0) cgc_demand(index >= 0 && index <= extent, "an index is out of bounds of its row");
    return index;
}
