// CUDA's runtime: see primitives.cuh.

namespace cgc_models {

// A call that succeeds and has no meaning in a graph, where program order says it all.
#define CGC_IGNORED(NAME) \
    inline int NAME(...) { return 0; }
#define CGC_MAKES_HANDLE(NAME) \
    inline int NAME(void** handle, ...) { return *handle = cgc_new_handle(), 0; }

CGC_IGNORED(cudaDeviceSynchronize);
CGC_IGNORED(cudaThreadSynchronize);
CGC_IGNORED(cudaGetLastError);
CGC_IGNORED(cudaPeekAtLastError);
CGC_IGNORED(cudaStreamSynchronize);
CGC_IGNORED(cudaStreamDestroy);
CGC_IGNORED(cudaStreamQuery);
CGC_IGNORED(cudaStreamWaitEvent);
CGC_IGNORED(cudaStreamSetAttribute);
CGC_IGNORED(cudaStreamAttachMemAsync);
CGC_IGNORED(cudaEventRecord);
CGC_IGNORED(cudaEventRecordWithFlags);
CGC_IGNORED(cudaEventSynchronize);
CGC_IGNORED(cudaEventQuery);
CGC_IGNORED(cudaEventDestroy);
CGC_IGNORED(cudaFuncSetAttribute);
CGC_IGNORED(cudaFuncSetCacheConfig);
CGC_IGNORED(cudaFuncSetSharedMemConfig);
CGC_IGNORED(cudaDeviceSetCacheConfig);
CGC_IGNORED(cudaDeviceSetSharedMemConfig);
CGC_IGNORED(cudaSetDeviceFlags);
CGC_IGNORED(cudaMemPrefetchAsync);
CGC_IGNORED(cudaMemAdvise);
CGC_IGNORED(cudaHostUnregister);
CGC_IGNORED(cudaProfilerStart);
CGC_IGNORED(cudaProfilerStop);
CGC_IGNORED(cudaDeviceReset);
CGC_IGNORED(nvtx);
CGC_MAKES_HANDLE(cudaStreamCreate);
CGC_MAKES_HANDLE(cudaStreamCreateWithFlags);
CGC_MAKES_HANDLE(cudaStreamCreateWithPriority);
CGC_MAKES_HANDLE(cudaEventCreate);
CGC_MAKES_HANDLE(cudaEventCreateWithFlags);

inline const char* cudaGetErrorString(int) { return "no error"; }
inline const char* cudaGetErrorName(int) { return "cudaSuccess"; }
inline int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { return *least = *greatest = 0; }

// Launches.

inline unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void*) {
    cgc_push(grid.x), cgc_push(grid.y), cgc_push(grid.z), cgc_push(block.x), cgc_push(block.y), cgc_push(block.z);
    return cgc_push(shared_bytes), 0;
}
inline int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void**) {
    *shared_bytes = cgc_pop();
    block->z = cgc_pop(), block->y = cgc_pop(), block->x = cgc_pop();
    grid->z = cgc_pop(), grid->y = cgc_pop(), grid->x = cgc_pop();
    return 0;
}
inline int cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, void*) {
    return cgc_launch(kernel, arguments, shared_bytes, grid.x, grid.y, grid.z, block.x, block.y, block.z), 0;
}
inline int cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t bytes,
                                       void*) {
    return cgc_launch(kernel, arguments, bytes, grid.x, grid.y, grid.z, block.x, block.y, block.z), 0;
}
inline int cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* kernel, void** arguments) {
    for (unsigned i = 0; i < how->numAttrs; ++i) {
        cgc_demand(how->attrs[i].id != cudaLaunchAttributeClusterDimension,
                   "a graph's launch can't be given a cluster; declare the kernel with __cluster_dims__");
    }
    return cgc_models::cudaLaunchKernel(kernel, how->gridDim, how->blockDim, arguments, how->dynamicSmemBytes, nullptr);
}

// Memory. Every pointer knows which side it is on, so a copy's direction is of no use.

inline int cudaMalloc(void** to, size_t bytes) { return *to = cgc_allocate_device(bytes), 0; }
inline int cudaMallocAsync(void** to, size_t bytes, ...) { return *to = cgc_allocate_device(bytes), 0; }
inline int cudaMallocFromPoolAsync(void** to, size_t bytes, ...) { return *to = cgc_allocate_device(bytes), 0; }
inline int cudaMallocPitch(void** to, size_t* pitch, size_t width, size_t height) {
    *pitch = (width + 511) / 512 * 512;
    return *to = cgc_allocate_device(*pitch * height), 0;
}
inline int cudaMallocHost(void** to, size_t bytes) { return *to = cgc_allocate_pinned(bytes), 0; }
inline int cudaHostAlloc(void** to, size_t bytes, ...) { return *to = cgc_allocate_pinned(bytes), 0; }
inline int cudaMallocManaged(void** to, size_t bytes, ...) { return *to = cgc_allocate_pinned(bytes), 0; }
inline int cudaHostRegister(void* pointer, ...) { return cgc_pin(pointer), 0; }
inline int cudaHostGetDevicePointer(void** to, void* pointer, ...) { return *to = cgc_on_device(pointer), 0; }
inline int cudaGetSymbolAddress(void** to, void* symbol) { return *to = symbol, 0; }
inline int cudaFree(void* pointer) { return cgc_free(pointer), 0; }
inline int cudaFreeAsync(void* pointer, ...) { return cgc_free(pointer), 0; }
inline int cudaFreeHost(void* pointer) { return cgc_free(pointer), 0; }

#define CGC_WITH_ASYNC(NAME, PARAMETERS, CALL)     \
    inline int NAME PARAMETERS { return CALL, 0; } \
    inline int NAME##Async PARAMETERS { return CALL, 0; }
CGC_WITH_ASYNC(cudaMemcpy, (void* to, const void* from, size_t bytes, ...), cgc_copy(to, from, bytes));
CGC_WITH_ASYNC(cudaMemcpyToSymbol, (char* to, const void* from, size_t bytes, size_t offset, ...),
               cgc_copy(to + offset, from, bytes));
CGC_WITH_ASYNC(cudaMemcpyFromSymbol, (void* to, const char* from, size_t bytes, size_t offset, ...),
               cgc_copy(to, from + offset, bytes));
CGC_WITH_ASYNC(cudaMemset, (void* to, int byte, size_t bytes, ...), cgc_fill(to, byte, bytes));
CGC_WITH_ASYNC(cudaMemcpy2D,
               (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height, ...),
               cgc_copy_rows(to, to_pitch, from, from_pitch, width, height));
CGC_WITH_ASYNC(cudaMemset2D, (void* to, size_t pitch, int byte, size_t width, size_t height, ...),
               cgc_fill_rows(to, pitch, byte, width, height));

// Textures. A CUDA array is a temporary with pitched rows.

struct Array {
    cudaChannelFormatDesc format;
    size_t width, height, pitch;
    char* memory;

    size_t row_bytes() const { return width * (format.x + format.y + format.z + format.w) / 8; }
    char* at(size_t x, size_t y) const { return memory + y * pitch + x; }
};

inline cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}
inline int cudaMallocArray(Array** to, const cudaChannelFormatDesc* format, size_t width, size_t height, ...) {
    Array* array = *to = new Array{*format, width, max(height, 1UL), 0, nullptr};
    array->pitch = (array->row_bytes() + 31) / 32 * 32;
    return array->memory = static_cast<char*>(cgc_allocate_device(array->pitch * array->height)), 0;
}
inline int cudaFreeArray(Array* array) { return array ? cgc_free(array->memory), delete array, 0 : 0; }
inline int cudaGetChannelDesc(cudaChannelFormatDesc* format, Array* array) { return *format = array->format, 0; }
inline size_t whole_rows(const Array* array, size_t x, size_t bytes) {
    cgc_demand(x == 0 && bytes % array->row_bytes() == 0,
               "a graph copies only whole rows of a CUDA array this way; use the 2-D form of the call");
    return bytes / array->row_bytes();
}
CGC_WITH_ASYNC(cudaMemcpy2DToArray,
               (Array * to, size_t x, size_t y, const void* from, size_t pitch, size_t width, size_t height, ...),
               cgc_copy_rows(to->at(x, y), to->pitch, from, pitch, width, height));
CGC_WITH_ASYNC(cudaMemcpy2DFromArray,
               (void* to, size_t pitch, Array* from, size_t x, size_t y, size_t width, size_t height, ...),
               cgc_copy_rows(to, pitch, from->at(x, y), from->pitch, width, height));
CGC_WITH_ASYNC(cudaMemcpyToArray, (Array * to, size_t x, size_t y, const void* from, size_t bytes, ...),
               cgc_copy_rows(to->at(0, y), to->pitch, from, to->row_bytes(), to->row_bytes(),
                             whole_rows(to, x, bytes)));
CGC_WITH_ASYNC(cudaMemcpyFromArray, (void* to, Array* from, size_t x, size_t y, size_t bytes, ...),
               cgc_copy_rows(to, from->row_bytes(), from->at(0, y), from->pitch, from->row_bytes(),
                             whole_rows(from, x, bytes)));

inline int cudaCreateTextureObject(size_t* texture, const cudaResourceDesc* resource, const cudaTextureDesc* how,
                                   const void* view) {
    cgc_demand(!view && resource->resType != cudaResourceTypeMipmappedArray,
               "a graph's texture can't have a view or mipmaps");
    cgc_demand(
        !how->sRGB && !how->borderColor[0] && !how->borderColor[1] && !how->borderColor[2] && !how->borderColor[3],
        "a graph's texture can't set 'sRGB' or 'borderColor'; apply it in the kernel");
    const auto& [linear, pitched] = std::pair(resource->res.linear, resource->res.pitch2D);
    Array array{linear.desc, 1, 1, 0, static_cast<char*>(linear.devPtr)};
    if (resource->resType == cudaResourceTypeLinear) array.width = linear.sizeInBytes / array.row_bytes();
    if (resource->resType == cudaResourceTypeArray) array = *reinterpret_cast<Array*>(resource->res.array.array);
    if (resource->resType == cudaResourceTypePitch2D)
        array = {pitched.desc, pitched.width, pitched.height, pitched.pitchInBytes, static_cast<char*>(pitched.devPtr)};
    const auto [x, y, z, w, kind] = array.format;
    cgc_demand(kind <= cudaChannelFormatKindFloat && (y == 0 || y == x) && (z == 0 || z == y) && (w == 0 || w == z),
               "a graph's texture must have channels of one size, of integers or floats");
    *texture = cgc_make_texture(array.memory, array.width, array.height, array.pitch, kind, x,
                                1 + (y != 0) + (z != 0) + (w != 0), how->addressMode[0], how->addressMode[1],
                                how->filterMode, how->normalizedCoords, how->readMode);
    return 0;
}
CGC_IGNORED(cudaDestroyTextureObject);
inline int cudaCreateSurfaceObject(...) { return cgc_reject_surface(), 0; }

// The device that the graph is compiled for.

inline int cudaGetDeviceCount(int* count) { return *count = 1, 0; }
inline int cudaGetDevice(int* device) { return *device = 0; }
inline int cudaSetDevice(int device) {
    return cgc_demand(device == 0, "a graph runs on one device, which host code sees as number 0"), 0;
}
inline int cudaDriverGetVersion(int* version) { return *version = cgc_unknown("the driver's version"), 0; }
inline int cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, 0; }
inline int cudaMemGetInfo(size_t* free, size_t* total) {
    return *free = cgc_unknown("the device's free memory"), *total = cgc_unknown("the device's memory"), 0;
}

inline int cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
    switch (attribute) {
        case cudaDevAttrMaxThreadsPerBlock:
        case cudaDevAttrMaxBlockDimX:
        case cudaDevAttrMaxBlockDimY: *value = 1024; break;
        case cudaDevAttrMaxBlockDimZ: *value = 64; break;
        case cudaDevAttrMaxGridDimX: *value = 2147483647; break;
        case cudaDevAttrMaxGridDimY:
        case cudaDevAttrMaxGridDimZ: *value = 65535; break;
        case cudaDevAttrMaxSharedMemoryPerBlock: *value = 48 << 10; break;
        case cudaDevAttrMaxRegistersPerBlock:
        case cudaDevAttrTotalConstantMemory: *value = 64 << 10; break;
        case cudaDevAttrWarpSize: *value = 32; break;
        case cudaDevAttrComputeMode: *value = cudaComputeModeDefault; break;
        case cudaDevAttrConcurrentKernels:
        case cudaDevAttrCanMapHostMemory:
        case cudaDevAttrUnifiedAddressing:
        case cudaDevAttrManagedMemory:
        case cudaDevAttrCooperativeLaunch:
        case cudaDevAttrMemoryPoolsSupported: *value = 1; break;
        case cudaDevAttrComputeCapabilityMajor: *value = cgc_device_figure("architecture") / 10; break;
        case cudaDevAttrComputeCapabilityMinor: *value = cgc_device_figure("architecture") % 10; break;
        case cudaDevAttrMultiProcessorCount: *value = cgc_device_figure("multiprocessors"); break;
        case cudaDevAttrMaxThreadsPerMultiProcessor: *value = cgc_device_figure("threads"); break;
        case cudaDevAttrMaxBlocksPerMultiprocessor: *value = cgc_device_figure("blocks"); break;
        case cudaDevAttrMaxRegistersPerMultiprocessor: *value = cgc_device_figure("registers"); break;
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor: *value = cgc_device_figure("shared_bytes"); break;
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = cgc_device_figure("block_shared_bytes"); break;
        case cudaDevAttrL2CacheSize: *value = cgc_device_figure("cache_bytes"); break;
        default: *value = cgc_unknown("a property of the device that cgc doesn't know");
    }
    return 0;
}

inline int cudaGetDeviceProperties(cudaDeviceProp* device, int) {
    const auto get = [](cudaDeviceAttr attribute) {
        int value = 0;
        return cgc_models::cudaDeviceGetAttribute(&value, attribute, 0), value;
    };
    for (size_t i = 0; i < sizeof *device / sizeof(int); ++i) reinterpret_cast<int*>(device)[i] = get(cudaDevAttrMax);
    for (int axis = 0; axis < 3; ++axis) {
        device->maxThreadsDim[axis] = get(cudaDeviceAttr(cudaDevAttrMaxBlockDimX + axis));
        device->maxGridSize[axis] = get(cudaDeviceAttr(cudaDevAttrMaxGridDimX + axis));
    }
    device->maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
    device->sharedMemPerBlock = get(cudaDevAttrMaxSharedMemoryPerBlock);
    device->regsPerBlock = get(cudaDevAttrMaxRegistersPerBlock);
    device->totalConstMem = get(cudaDevAttrTotalConstantMemory);
    device->warpSize = get(cudaDevAttrWarpSize);
    device->concurrentKernels = device->canMapHostMemory = device->unifiedAddressing = device->managedMemory = 1;
    device->cooperativeLaunch = device->memoryPoolsSupported = 1;
    device->major = get(cudaDevAttrComputeCapabilityMajor);
    device->minor = get(cudaDevAttrComputeCapabilityMinor);
    device->multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
    device->maxThreadsPerMultiProcessor = get(cudaDevAttrMaxThreadsPerMultiProcessor);
    device->maxBlocksPerMultiProcessor = get(cudaDevAttrMaxBlocksPerMultiprocessor);
    device->regsPerMultiprocessor = get(cudaDevAttrMaxRegistersPerMultiprocessor);
    device->sharedMemPerMultiprocessor = get(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    device->sharedMemPerBlockOptin = get(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    device->l2CacheSize = get(cudaDevAttrL2CacheSize);
    return 0;
}

// The kernel isn't compiled yet, so it is taken to have 64 registers, the most that still allow every block.
inline int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int threads, size_t shared_bytes,
                                                         ...) {
    const long whole_warps = (threads + 31) / 32 * 32;
    const long by_threads = min(cgc_device_figure("threads"), cgc_device_figure("registers") / 64) / whole_warps;
    const long by_memory = cgc_device_figure("shared_bytes") / (shared_bytes + 1024);
    return *blocks = min(min(by_threads, by_memory), cgc_device_figure("blocks")), 0;
}
inline int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                                  size_t shared_bytes, ...) {
    return cgc_models::cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes);
}
inline int cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
    for (size_t i = 0; i < sizeof *attributes / sizeof(int); ++i)
        reinterpret_cast<int*>(attributes)[i] = cgc_unknown("an attribute of a compiled kernel");
    // Even the most registers allow this many.
    const int bound = cgc_launch_bound(kernel);
    return attributes->maxThreadsPerBlock = bound != 0 ? bound : 256, 0;
}

inline int cudaEventElapsedTime(float* milliseconds, ...) { return *milliseconds = cgc_unknown("a clock"), 0; }
inline int cudaEventElapsedTime_v2(float* milliseconds, ...) { return *milliseconds = cgc_unknown("a clock"), 0; }

#undef CGC_IGNORED
#undef CGC_MAKES_HANDLE
#undef CGC_WITH_ASYNC

}  // namespace cgc_models
