#include "runtime/profiler/counters.hpp"

#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <algorithm>

#include "runtime/gpu/driver.hpp"
#include "runtime/profiler/library.hpp"

/// The parameters of a CUPTI call: `type`, with its size filled in, and then the fields given.
#define CGC_PARAMETERS(type, ...) \
    type { .structSize = type##_STRUCT_SIZE __VA_OPT__(, ) __VA_ARGS__ }
#define CGC_CALL(function, type, ...)                        \
    [&] {                                                    \
        auto parameters = CGC_PARAMETERS(type, __VA_ARGS__); \
        CGC_CUPTI(function, &parameters);                    \
        return parameters;                                   \
    }()

namespace cgc::profiler {
namespace {

using Kind = NodeInfo::Kind;

/// Nsight Compute's DRAM throughput and "Compute (SM) Throughput".
enum Metric { bytes_read, bytes_written, nanoseconds, compute_percent, metric_count };
const char* metric_names[metric_count] = {"dram__bytes_read.sum", "dram__bytes_write.sum", "gpu__time_duration.sum",
                                          "sm__throughput.avg.pct_of_peak_sustained_elapsed"};

class RangeProfiler {
public:
    RangeProfiler(CUcontext context, int device_index) {
        CGC_CALL(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params);
        const char* chip = CGC_CALL(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params,
                                    .deviceIndex = static_cast<size_t>(device_index))
                               .pChipName;
        std::vector<uint8_t> available(
            CGC_CALL(cuptiProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability_Params, .ctx = context)
                .counterAvailabilityImageSize);
        CGC_CALL(cuptiProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability_Params, .ctx = context,
                 .counterAvailabilityImageSize = available.size(), .pCounterAvailabilityImage = available.data());
        host_.reset(CGC_CALL(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params,
                             .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER, .pChipName = chip,
                             .pCounterAvailabilityImage = available.data())
                        .pHostObject);
        CGC_CALL(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params,
                 .pHostObject = host_.get(), .ppMetricNames = metric_names, .numMetrics = metric_count);
        configuration_.resize(CGC_CALL(cuptiProfilerHostGetConfigImageSize,
                                       CUpti_Profiler_Host_GetConfigImageSize_Params, .pHostObject = host_.get())
                                  .configImageSize);
        CGC_CALL(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params, .pHostObject = host_.get(),
                 .configImageSize = configuration_.size(), .pConfigImage = configuration_.data());
        target_.reset(
            CGC_CALL(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params, .ctx = context).pRangeProfilerObject);
        data_.resize(CGC_CALL(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params,
                              .pRangeProfilerObject = target_.get(), .pMetricNames = metric_names,
                              .numMetrics = metric_count, .maxNumOfRanges = 1, .maxNumRangeTreeNodes = 1)
                         .counterDataSize);
    }

    /// `launch` launches one kernel, which CUPTI replays as often as the counters need.
    std::array<double, metric_count> measure(const std::function<void()>& launch) {
        CUpti_RangeProfiler_Object* target = target_.get();
        CGC_CALL(cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize_Params,
                 .pRangeProfilerObject = target, .counterDataSize = data_.size(), .pCounterData = data_.data());
        CGC_CALL(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params, .pRangeProfilerObject = target,
                 .configSize = configuration_.size(), .pConfig = configuration_.data(),
                 .counterDataImageSize = data_.size(), .pCounterDataImage = data_.data(), .range = CUPTI_AutoRange,
                 .replayMode = CUPTI_KernelReplay, .maxRangesPerPass = 1, .numNestingLevels = 1, .minNestingLevel = 1,
                 .passIndex = 0, .targetNestingLevel = 1);
        CGC_CALL(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params, .pRangeProfilerObject = target);
        launch();
        CGC_CALL(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params, .pRangeProfilerObject = target);
        CGC_CALL(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params, .pRangeProfilerObject = target);
        std::array<double, metric_count> values{};
        CGC_CALL(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params,
                 .pHostObject = host_.get(), .pCounterDataImage = data_.data(), .counterDataImageSize = data_.size(),
                 .rangeIndex = 0, .ppMetricNames = metric_names, .numMetrics = metric_count,
                 .pMetricValues = values.data());
        return values;
    }

private:
    struct Release {
        void operator()(CUpti_Profiler_Host_Object* host) const {
            auto parameters = CGC_PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, .pHostObject = host);
            CGC_SYMBOL(cupti_symbol, cuptiProfilerHostDeinitialize)(&parameters);
        }
        void operator()(CUpti_RangeProfiler_Object* target) const {
            auto parameters = CGC_PARAMETERS(CUpti_RangeProfiler_Disable_Params, .pRangeProfilerObject = target);
            CGC_SYMBOL(cupti_symbol, cuptiRangeProfilerDisable)(&parameters);
        }
    };

    std::vector<uint8_t> configuration_;
    std::vector<uint8_t> data_;
    std::unique_ptr<CUpti_Profiler_Host_Object, Release> host_;
    std::unique_ptr<CUpti_RangeProfiler_Object, Release> target_;
};

void launch_kernel(CUgraphNode handle, const format::Node& node) {
    CUDA_KERNEL_NODE_PARAMS kernel{};
    CGC_DRIVER(cuGraphKernelNodeGetParams, handle, &kernel);
    std::vector<CUlaunchAttribute> attributes;
    if (node.cooperative)
        attributes.emplace_back(CUlaunchAttribute{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE}).value.cooperative = 1;
    if (node.cluster_blocks != 0) {
        attributes.emplace_back(CUlaunchAttribute{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}).value.clusterDim = {
            node.cluster_blocks, 1, 1};
    }
    const CUlaunchConfig shape{kernel.gridDimX,       kernel.gridDimY,
                               kernel.gridDimZ,       kernel.blockDimX,
                               kernel.blockDimY,      kernel.blockDimZ,
                               kernel.sharedMemBytes, nullptr,
                               attributes.data(),     static_cast<unsigned>(attributes.size())};
    CGC_DRIVER(cuLaunchKernelEx, &shape, kernel.func, kernel.kernelParams, nullptr);
    gpu::check(gpu::driver().cuCtxSynchronize(), "run", node.name);
}

void transfer(CUgraphNode handle, Kind kind) {
    if (kind == Kind::memcpy) {
        CUDA_MEMCPY3D copy{};
        CGC_DRIVER(cuGraphMemcpyNodeGetParams, handle, &copy);
        CGC_DRIVER(cuMemcpy3D, &copy);
        return;
    }
    CUDA_MEMSET_NODE_PARAMS fill{};
    CGC_DRIVER(cuGraphMemsetNodeGetParams, handle, &fill);
    if (fill.elementSize == 1) CGC_DRIVER(cuMemsetD8, fill.dst, fill.value, fill.width);
    if (fill.elementSize == 2) CGC_DRIVER(cuMemsetD16, fill.dst, fill.value, fill.width);
    if (fill.elementSize == 4) CGC_DRIVER(cuMemsetD32, fill.dst, fill.value, fill.width);
}

bool needs_graph(const format::Node& node, const format::Variant& variant) {
    for (const format::Argument& argument : node.arguments) {
        for (const format::Argument::Field& field : argument.fields) {
            if (variant.expressions[field.value].op == format::Op::condition) return true;
        }
    }
    return node.kind > format::NodeKind::memset;
}

}  // namespace

void read_counters(Profile& profile, const format::Variant& variant, CUcontext context, int device_index) {
    RangeProfiler profiler(context, device_index);
    // Until the first conditional node, positions in the list are node indices.
    for (uint32_t index = 0; index < variant.nodes.size(); ++index) {
        const format::Node& source = variant.nodes[index];
        ProfiledNode& node = profile.nodes[index];
        if (needs_graph(source, variant)) {
            profile.notes.push_back("No counters from '" + source.name +
                                    "' on: device control flow and externs can't be replayed.");
            return;
        }
        if (std::none_of(profile.runs.begin(), profile.runs.end(),
                         [&](const NodeRun& run) { return run.node == index; }))
            continue;
        if (node.info.kind != Kind::kernel) {
            transfer(node.info.handle, node.info.kind);
            continue;
        }
        const auto values = profiler.measure([&] { launch_kernel(node.info.handle, source); });
        if (!(values[nanoseconds] > 0)) continue;
        node.dram_gigabytes_per_second = (values[bytes_read] + values[bytes_written]) / values[nanoseconds];
        node.compute_percent = values[compute_percent];
    }
}

}  // namespace cgc::profiler
