// The CUDA driver, loaded when it is first needed, and owners for its handles.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace cgc::gpu {

// cuda.h renames most of these to the version that it declares (cuMemAlloc_v2), in the table and at each use alike,
// so the symbol that is looked up always has the signature that is called.
// clang-format off
#define CGC_DRIVER_FUNCTIONS(X) \
    X(cuInit) X(cuGetErrorString) X(cuGetErrorName) \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) \
    X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuCtxGetId) X(cuLaunchKernelEx) X(cuUserObjectCreate) X(cuGraphRetainUserObject) \
    X(cuCtxGetExecAffinity) X(cuStreamGetGreenCtx) X(cuStreamGetCtx) X(cuGreenCtxGetDevResource) \
    X(cuGreenCtxGetId) X(cuStreamGetFlags) X(cuOccupancyMaxPotentialClusterSize) X(cuOccupancyMaxActiveClusters) \
    X(cuMemAlloc) X(cuMemFree) X(cuMemAllocHost) X(cuMemFreeHost) X(cuMemGetInfo) X(cuMemFreeAsync) X(cuMemcpy) \
    X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuMemsetD16Async) X(cuMemsetD32Async) X(cuPointerGetAttributes) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamIsCapturing) X(cuStreamBeginCapture) \
    X(cuStreamEndCapture) X(cuStreamGetCaptureInfo) X(cuStreamUpdateCaptureDependencies) \
    X(cuThreadExchangeStreamCaptureMode) \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) X(cuEventElapsedTime) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuModuleGetGlobal) \
    X(cuEventQuery) X(cuStreamWaitEvent) X(cuTexObjectCreate) X(cuTexObjectDestroy) \
    X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphInstantiate) X(cuGraphExecDestroy) X(cuGraphLaunch) X(cuGraphUpload) \
    X(cuGraphAddNode) X(cuGraphAddKernelNode) X(cuGraphAddMemcpyNode) X(cuGraphAddMemsetNode) X(cuGraphAddHostNode) \
    X(cuGraphAddChildGraphNode) X(cuGraphAddEmptyNode) X(cuGraphAddDependencies) X(cuGraphConditionalHandleCreate) \
    X(cuGraphKernelNodeSetAttribute) X(cuGraphNodeSetEnabled) \
    X(cuGraphExecKernelNodeSetParams) X(cuGraphExecMemcpyNodeSetParams) X(cuGraphExecMemsetNodeSetParams) \
    X(cuGraphExecHostNodeSetParams) X(cuGraphExecChildGraphNodeSetParams)
// clang-format on

struct Driver {
#define CGC_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
    CGC_DRIVER_FUNCTIONS(CGC_DECLARE)
#undef CGC_DECLARE
};

/// Throws Error, saying what to do, if there is no usable driver or no GPU.
const Driver& driver();
/// Null where `driver` would throw.
const Driver* find_driver();

[[noreturn]] void fail(CUresult result, std::string_view action, std::string_view object = {});

/// Throws Error: "can't `action` '`object`': …".
inline void check(CUresult result, std::string_view action, std::string_view object = {}) {
    if (result != CUDA_SUCCESS) fail(result, action, object);
}

struct Destroy {
    void operator()(CUstream stream) const { driver().cuStreamDestroy(stream); }
    void operator()(CUevent event) const { driver().cuEventDestroy(event); }
    void operator()(CUmodule module) const { driver().cuModuleUnload(module); }
    void operator()(CUgraph graph) const { driver().cuGraphDestroy(graph); }
    void operator()(CUgraphExec executable) const { driver().cuGraphExecDestroy(executable); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

/// One that doesn't wait for the default stream.
Owned<CUstream> create_stream();

/// Null if the current context is an ordinary one.
CUgreenCtx current_green_context();

/// Tells the current context from all others. A handle may be used again once its context is destroyed.
using ContextId = std::pair<unsigned long long, unsigned long long>;
ContextId current_context_id();

/// An NVTX range, which does nothing except under a tool such as Nsight.
struct NamedRange {
    explicit NamedRange(const std::string& name);
    NamedRange(const NamedRange&) = delete;
    ~NamedRange();
};

/// Makes a context current for a while. If it can't, the calls that follow fail and say why.
class ContextScope {
public:
    explicit ContextScope(CUcontext context);
    ContextScope(const ContextScope&) = delete;
    ~ContextScope();

private:
    bool pushed_ = false;
};

/// Also lets this thread allocate and wait while some stream is being captured, which CUDA otherwise refuses.
class SetupScope : ContextScope {
public:
    explicit SetupScope(CUcontext context) : ContextScope(context) {
        driver().cuThreadExchangeStreamCaptureMode(&mode_);
    }
    ~SetupScope() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

private:
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace cgc::gpu
