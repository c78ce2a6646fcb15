/* cgc for C. The calls mirror those of <cgc/runtime.hpp>, <cgc/jit.hpp> and <cgc/cpu.hpp>.
 * An object may be destroyed before those that were made from it, and destroying NULL does nothing. */
#ifndef CGC_CGC_H
#define CGC_CGC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum cgc_status {
    CGC_SUCCESS = 0,
    CGC_ERROR_PROGRAM = 1, /* A fault in the graph or in its arguments. */
    CGC_ERROR_USAGE = 2,
    CGC_ERROR_MACHINE = 3
} cgc_status;

/* The message of this thread's latest failure, valid until its next one. */
const char* cgc_last_error(void);

struct CUgraph_st;
struct CUgraphNode_st;

typedef struct cgc_program cgc_program;
typedef struct cgc_device cgc_device;
typedef struct cgc_memory cgc_memory;
typedef struct cgc_graph cgc_graph;
typedef struct CUstream_st* cgc_stream; /* A cudaStream_t or a CUstream. */

/* Programs. */

typedef enum cgc_type_kind { CGC_OPAQUE, CGC_BOOL, CGC_INT, CGC_UINT, CGC_FLOAT, CGC_BFLOAT } cgc_type_kind;

typedef struct cgc_type {
    cgc_type_kind kind;
    uint32_t size; /* In bytes, all lanes together. */
    uint32_t lanes;
} cgc_type;

typedef enum cgc_parameter_kind {
    CGC_FIXED_SIZE,
    CGC_BOUNDED_SIZE,
    CGC_SCALAR,
    CGC_IN,
    CGC_OUT,
    CGC_INOUT
} cgc_parameter_kind;

/* Its pointers last as long as the program. */
typedef struct cgc_parameter {
    const char* name;
    cgc_parameter_kind kind;
    const char* type_name;
    cgc_type type;
    int host;
    size_t rank;
    const int64_t* shape; /* With every bounded size at its bound. */
    int64_t size;         /* A fixed size's value, or a bounded size's bound. */
    int has_default;
} cgc_parameter;

cgc_status cgc_program_load(const char* path, cgc_program** program);
cgc_status cgc_program_from_bytes(const void* bytes, size_t size, cgc_program** program);
void cgc_program_destroy(cgc_program* program);
cgc_status cgc_program_describe(const cgc_program* program, const char** name, size_t* parameter_count);
cgc_status cgc_program_parameter(const cgc_program* program, size_t index, cgc_parameter* parameter);

/* The JIT, in the library cgc::jit. */

/* Each list ends with NULL, or is NULL. */
typedef struct cgc_jit_options {
    const char* const* values; /* "NAME=VALUE" */
    const char* graph;
    const char* const* include_directories;
    const char* const* definitions;
    const char* const* architectures;
    int level;
    uint32_t alignment;
    int fmad;
    int fast_math;
    int line_info;
} cgc_jit_options;

#define CGC_JIT_DEFAULTS {NULL, NULL, NULL, NULL, NULL, 2, 16, 1, 0, 0}

/* The options may be NULL. Diagnostics for `text` count lines from `line` of `file`. */
cgc_status cgc_jit(const char* path, const cgc_jit_options* options, cgc_program** program);
cgc_status cgc_jit_source(const char* text, const char* file, uint32_t line, const cgc_jit_options* options,
                          cgc_program** program);
/* With a file that `cgc tune` wrote. If that is stale or damaged, a warning goes to standard error. */
cgc_status cgc_jit_scheduled(const char* path, const cgc_jit_options* options, const char* schedule,
                             cgc_program** program);

/* Devices and their memory. */

typedef struct cgc_device_info {
    const char* name; /* Lasts as long as the device. */
    int is_gpu;
    int index;
    int architecture;
    int multiprocessors;
    size_t memory_bytes;
} cgc_device_info;

cgc_status cgc_device_current(cgc_device** device);
cgc_status cgc_device_gpu(int index, cgc_device** device);
/* In the library cgc::cpu. */
cgc_status cgc_device_cpu(uint64_t seed, int check, cgc_device** device);
void cgc_device_destroy(cgc_device* device);
cgc_status cgc_device_describe(const cgc_device* device, cgc_device_info* info);

cgc_status cgc_memory_create(const cgc_device* device, size_t bytes, int pinned_host, cgc_memory** memory);
void cgc_memory_destroy(cgc_memory* memory);
void* cgc_memory_data(const cgc_memory* memory);
cgc_status cgc_memory_upload(cgc_memory* memory, const void* from, size_t bytes, size_t offset);
cgc_status cgc_memory_download(const cgc_memory* memory, void* to, size_t bytes, size_t offset);

/* Graphs. */

typedef enum cgc_node_kind {
    CGC_KERNEL,
    CGC_MEMCPY,
    CGC_MEMSET,
    CGC_HOST,
    CGC_EXTERN_GRAPH,
    CGC_IF_ELSE,
    CGC_WHILE_LOOP
} cgc_node_kind;

typedef struct cgc_node {
    uint32_t index;
    int parent;
    cgc_node_kind kind;
    const char* name;
    struct CUgraphNode_st* handle;
    int64_t grid[3];
    uint32_t block[3];
    uint32_t static_shared_bytes;
    uint32_t dynamic_shared_bytes;
    uint32_t registers;
    uint32_t local_bytes;
} cgc_node;

/* Cast to this from `int function(void* stream, void* user, parameters...)`. */
typedef void (*cgc_extern)(void);

/* With no device: the current context, else GPU 0. */
cgc_status cgc_graph_create(const cgc_program* program, const cgc_device* device, cgc_graph** graph);
void cgc_graph_destroy(cgc_graph* graph);
cgc_status cgc_graph_device(const cgc_graph* graph, cgc_device** device);
cgc_status cgc_graph_bind(cgc_graph* graph, const char* name, const void* data, size_t count, cgc_type type);
cgc_status cgc_graph_bind_bytes(cgc_graph* graph, const char* name, const void* data, size_t bytes);
cgc_status cgc_graph_set_int(cgc_graph* graph, const char* name, int64_t value);
cgc_status cgc_graph_set_double(cgc_graph* graph, const char* name, double value);
cgc_status cgc_graph_set_bytes(cgc_graph* graph, const char* name, const void* value, size_t bytes);
cgc_status cgc_graph_provide(cgc_graph* graph, const char* name, cgc_extern function, void* user);
cgc_status cgc_graph_launch(cgc_graph* graph, cgc_stream stream);
cgc_status cgc_graph_launch_stepwise(cgc_graph* graph, cgc_stream stream);
cgc_status cgc_graph_synchronize(cgc_graph* graph);
cgc_status cgc_graph_reset(cgc_graph* graph);
/* The list lasts until the next call of this function on the graph. */
cgc_status cgc_graph_nodes(cgc_graph* graph, const cgc_node** nodes, size_t* count);
cgc_status cgc_graph_raw(cgc_graph* graph, struct CUgraph_st** raw);

#ifdef __cplusplus
}
#endif

#endif
