// The parts of XLA's foreign function interface that a handler needs, laid out as in xla/ffi/api/c_api.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cgc::python::xla {

/// The newest version that this was checked against. A test compares it with the installed jaxlib's header.
constexpr int major_version = 0, minor_version = 6;

struct Context;
struct Error;

struct Extension {
    enum Type : int32_t { metadata = 1 };

    size_t size;
    Type type;
    Extension* next;
};

/// Each of the structs below starts with this.
struct Head {
    size_t size;
    Extension* extensions = nullptr;
};

struct Version {
    Head head;
    int major, minor;
};

/// Asks a handler to describe itself rather than run.
struct MetadataExtension : Extension {
    struct Metadata {
        size_t size;
        Version version;
        uint32_t traits;
    }* metadata;
};

enum class DataType : int32_t {
    boolean = 1,
    s8,
    s16,
    s32,
    s64,
    u8,
    u16,
    u32,
    u64,
    f16,
    f32,
    f64,
    c64 = 15,
    bf16 = 16,
    c128 = 18,
    f8e5m2 = 19,
    f8e4m3fn = 20,
};

struct Buffer {
    Head head;
    DataType type;
    void* data;
    int64_t rank;
    int64_t* extents;
};

struct Buffers {
    Head head;
    int64_t count;
    const int32_t* kinds;
    Buffer** buffers;
};

struct ScalarAttribute {
    DataType type;
    const void* value;
};

struct Attributes {
    enum Kind : int32_t { scalar = 3 };

    Head head;
    int64_t count;
    const Kind* kinds;
    void** names;
    void** values;
};

struct CreateError {
    enum Code : int32_t { unknown = 2 };

    Head head;
    const char* message;
    Code code;
};

template <class Answer>
struct Query {
    Head head{sizeof(Query)};
    Context* context;
    Answer answer;
};

struct Api {
    Head head;
    Version version;
    const void* internal;
    Error* (*create_error)(CreateError*);
    void (*unused_1[3])();
    Error* (*stream)(Query<void*>*);
    void (*unused_2[12])();
    Error* (*device_ordinal)(Query<int32_t>*);
};

struct CallFrame {
    Head head;
    const Api* api;
    Context* context;
    int32_t stage;
    Buffers operands;
    Buffers results;
    Attributes attributes;
};

}  // namespace cgc::python::xla
